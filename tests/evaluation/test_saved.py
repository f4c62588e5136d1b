"""Evaluation of saved results."""

import csv
from pathlib import Path

import numpy as np
import pytest

from tests.evaluation.samples import FRAME_COUNT, make_small_scene, write_boxes
from tracker.annotations.track_csv import CsvEncoder
from tracker.box import get_centres

TRUE_BOXES = make_small_scene().ground_truth


@pytest.fixture
def score_results(run_evaluate, dataset):
    def run_command(path, *options):
        result = run_evaluate(dataset / "a", "--results", f"other={path}", *options, methods=())
        return result.summary["overall"]["other"]

    return run_command


@pytest.mark.parametrize("layout", ["otb", "got10k", "frames"])
def test_written_results_round_trip(run_evaluate, dataset, score_results, layout):
    expected = run_evaluate(dataset / "a").summary["overall"]["l2ecm"]
    saved = score_results(f"results/{layout}/l2ecm")
    assert saved["error_mean_px"] == pytest.approx(expected["error_mean_px"], abs=2e-3)
    assert saved["success_auc"] == pytest.approx(expected["success_auc"], abs=5e-3)
    if layout != "frames":
        assert saved["mean_ms"] == pytest.approx(expected["mean_ms"], abs=1e-3)
    if layout != "otb":
        assert saved["long_term"] == pytest.approx(expected["long_term"], abs=1e-3)


@pytest.mark.parametrize("origin", [0, 1])
def test_origin_is_inferred_from_initial_box(score_results, origin):
    scores = score_results(write_boxes(Path("x.txt"), np.add(TRUE_BOXES, (origin, origin, 0, 0))))
    assert scores["error_mean_px"] < 0.01
    assert scores["mean_ms"] is None


def test_vot_results_with_status_codes_and_confidence(score_results):
    path = write_boxes(Path("vot/a/a_001.txt"), np.add(TRUE_BOXES, (1, 1, 0, 0)))
    lines = path.read_text().split()
    path.write_text("\n".join(["1", *lines[1:-1], "0"]))
    path.with_name("a_001_confidence.value").write_text("\n" + "0.25\n" * (FRAME_COUNT - 1))
    scores = score_results("vot")
    assert scores["long_term"]["threshold"] == 0.25
    assert scores["long_term"]["recall"] == pytest.approx((FRAME_COUNT - 1) / FRAME_COUNT, abs=1e-3)
    repeated_box_error = np.linalg.norm(np.diff(get_centres(TRUE_BOXES[-2:]), axis=0))
    assert scores["error_mean_px"] == pytest.approx(repeated_box_error / FRAME_COUNT, abs=0.01)


def test_changed_results_invalidate_cache(score_results):
    path = write_boxes(Path("x.txt"), TRUE_BOXES)
    assert score_results(path)["precision"] == 1
    assert (
        score_results(write_boxes(path, np.add(TRUE_BOXES, (50, 0, 0, 0))))["precision"]
        == 1 / FRAME_COUNT
    )


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("5,6,7,8\n" * 5, "data/a --results x.txt", "has 5 rows but the ground truth has 12"),
        ("frame,x,y,w,h\n0,5,6,7,8\n2,5,6,7,8\n", "data/a --results x.txt", "no row for frame 1"),
        ("1,1,5,6,7,8\n1,2,5,6,7,8\n", "data/a --results x.txt", "--results-object"),
        ("", "data --results x.txt", "pass a directory"),
        ("", "data/a --results x.txt --later 1", "one start"),
        ("", "data/a --results data", "no a.txt or a/a_001.txt"),
        ("", "data/a --results missing", "no saved results at missing"),
        ("", "data/a --results ../up=x.txt", "Invalid method name"),
        ("", "data/a --results l2ecm=x.txt", "Two methods"),
    ],
)
def test_invalid_results_are_rejected(run_evaluate, dataset, text, options, message):
    Path("x.txt").write_text(text)
    assert message in run_evaluate(*options.split(), exit_code=1).stderr


def test_saved_results_are_not_overwritten(run_evaluate, dataset):
    path = write_boxes(Path("results/otb/l2ecm/a.txt"), TRUE_BOXES)
    original_text = path.read_text()
    result = run_evaluate(dataset / "a", "--results", f"old={path.parent}", exit_code=1)
    assert "would overwrite" in result.stderr
    assert path.read_text() == original_text


def test_saved_states_are_preserved(run_evaluate, dataset):
    for uncertain_count in (2, 4):  # Only the states change, which must invalidate the cache.
        states = (
            ["tracking"] * (FRAME_COUNT - 3 - uncertain_count)
            + ["uncertain"] * uncertain_count
            + ["lost"] * 3
        )
        rows = [
            (index, index / 30, 0, *TRUE_BOXES[index].tolist(), 0.5, state)
            for index, state in enumerate(states)
        ]
        with Path("x.csv").open("w", newline="") as stream:
            CsvEncoder().write_file(stream, rows)
        summary = run_evaluate(dataset / "a", "--results", "x.csv", methods=()).summary
        assert summary["honesty"]["x"]["when_right"] == states.count("tracking") / FRAME_COUNT
        log = csv.DictReader(Path("results/frames/x/a.csv").read_text().splitlines())
        assert [row["state"] for row in log] == states
