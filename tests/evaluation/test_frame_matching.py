"""Alignment of annotation rows with frames in `l2ecm evaluate`."""

from pathlib import Path

import numpy as np

from tests.evaluation.samples import FRAME_COUNT, make_small_scene, write_boxes


def test_saved_results_are_matched_by_image_name(run_evaluate, dataset):
    rows = [
        f"{index + 1:06d}.jpg,{','.join(map(str, box))}"
        for index, box in enumerate(make_small_scene().ground_truth)
    ]
    Path("x.csv").write_text("\n".join(["file,x,y,w,h", *reversed(rows)]))
    scores = run_evaluate(dataset / "a", "--results", "x.csv", methods=()).summary["overall"]["x"]
    assert scores["error_mean_px"] < 0.01


def test_first_frame_aligns_annotation_with_late_start(run_evaluate, dataset):
    rows = np.c_[np.arange(6, FRAME_COUNT + 1), make_small_scene().ground_truth[5:]]
    annotation = write_boxes(Path("t.csv"), rows)
    annotation.write_text("frame,x,y,w,h\n" + annotation.read_text())
    assert (
        "--first-frame 5 " in run_evaluate(dataset / "a", "--truth", annotation, exit_code=1).stderr
    )
    sequence = run_evaluate(dataset / "a", "--truth", annotation, "--first-frame", 5).summary[
        "sequences"
    ]["a"]
    assert (sequence["first_frame"], sequence["end"]) == (5, FRAME_COUNT)
