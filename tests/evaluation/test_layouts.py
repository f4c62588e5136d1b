"""Sequence discovery, and alignment of annotation rows with frames."""

import json
import shutil
from importlib import resources

import numpy as np
import pytest

from tests.evaluation.samples import FRAME_COUNT, make_small_scene, write_boxes, write_video
from tracker.evaluation.discovery import find_sequences
from tracker.evaluation.sequences.sequence import load_ground_truth
from tracker.video.source import open_source

TRUE_BOXES = make_small_scene().ground_truth


def create_files(directory, *paths):
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text("5,6,7,8\n" * 2)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (
            "Car/img/1.jpg Car/groundtruth_rect.txt Car/SOURCE.txt",
            [("Car", "img", "groundtruth_rect.txt")],
        ),
        (
            "J/img/1.jpg J/groundtruth_rect.1.txt J/groundtruth_rect.2.txt",
            [("J.1", "img", "groundtruth_rect.1.txt"), ("J.2", "img", "groundtruth_rect.2.txt")],
        ),
        ("list.txt ball/color/1.jpg ball/groundtruth.txt", [("ball", "color", "groundtruth.txt")]),
        ("cat/cat-1/img/1.jpg cat/cat-1/groundtruth.txt", [("cat-1", "img", "groundtruth.txt")]),
        ("val/G_1/1.jpg val/G_1/groundtruth.txt", [("G_1", "G_1", "groundtruth.txt")]),
        (
            "TRAIN_0/anno/a_0.txt TRAIN_0/anno/b_0.txt TRAIN_0/frames/a_0/0.jpg "
            "TRAIN_0/frames/b_0/0.jpg TRAIN_0/zips/a_0.zip",
            [("a_0", "a_0", "a_0.txt"), ("b_0", "b_0", "b_0.txt")],
        ),
        ("M/img1/1.jpg M/gt/gt.txt M/det/det.txt", [("M", "img1", "gt.txt")]),
        ("s/Video.MP4 s/out.mp4 s/GroundTruth.TXT", [("s", "Video.MP4", "GroundTruth.TXT")]),
        ("s/walk.mpg s/cols.xml s/README.txt", [("s", "walk.mpg", "cols.xml")]),
        ("a.mp4 a.csv b.mov b_gt.txt", [("a", "a.mp4", "a.csv"), ("b", "b.mov", "b_gt.txt")]),
        (
            "a.mp4 a.csv more/b.mp4 more/gt.txt",
            [("a", "a.mp4", "a.csv"), ("more", "b.mp4", "gt.txt")],
        ),
        (
            "x/s/v.mp4 x/s/gt.txt y/S/v.mp4 y/S/gt.txt",
            [("s~1", "v.mp4", "gt.txt"), ("S~2", "v.mp4", "gt.txt")],
        ),
    ],
)
def test_directory_layouts_are_detected(tmp_path, paths, expected):
    create_files(tmp_path, *paths.split())
    sequences, failures = find_sequences([tmp_path, tmp_path])
    actual = [(item.name, item.frames.name, item.annotation.name) for item in sequences]
    assert actual == expected
    assert not failures


def test_empty_target_file_is_skipped(tmp_path):
    create_files(tmp_path, "Human4/img/1.jpg", "Human4/groundtruth_rect.2.txt")
    (tmp_path / "Human4/groundtruth_rect.1.txt").touch()
    (sequence,), _ = find_sequences([tmp_path])
    assert (sequence.name, sequence.annotation.name) == ("Human4", "groundtruth_rect.2.txt")


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("s/img/1.jpg", "no annotation"),
        ("s/1.jpg s/2.jpg", "no annotation"),
        ("s/groundtruth.txt", "no frames"),
        ("s/v.mp4 s/a.csv s/b.csv", "a.csv or b.csv"),
        ("TRAIN_0/anno/a.txt TRAIN_0/zips/a.zip", "extract its zip"),
        ("notes.txt", "contains no sequence"),
    ],
)
def test_incomplete_sequence_is_reported(tmp_path, paths, message):
    create_files(tmp_path, *paths.split())
    sequences, (failure,) = find_sequences([tmp_path])
    assert not sequences
    assert message in failure.cause


def test_ambiguous_annotation_fails_only_its_video(tmp_path):
    create_files(tmp_path, "a.mp4", "a.csv", "a.txt", "b.mp4", "b.txt")
    (sequence,), (failure,) = find_sequences([tmp_path])
    assert (sequence.name, failure.name) == ("b", "a")


def test_trackingnet_test_sequence_is_rejected(tmp_path):
    create_files(tmp_path, "TEST/frames/a/0.jpg")
    write_boxes(tmp_path / "TEST/anno/a.txt", TRUE_BOXES[:1])
    sequences, (failure,) = find_sequences([tmp_path])
    assert not sequences
    assert "only the first box" in failure.cause


def load_frame_range(directory, image_directory, frame_count, image):
    image_directory.mkdir(parents=True)
    for number in range(frame_count):
        shutil.copy(image, image_directory / f"{number:04d}.jpg")
    (sequence,), _ = find_sequences([directory])
    with open_source(sequence.frames) as source:
        ground_truth = load_ground_truth(sequence, source)
    assert ground_truth.matches_frame_count(frame_count)
    return ground_truth.first_frame, ground_truth.end


@pytest.mark.parametrize(
    ("name", "row_count", "frame_count", "expected"),
    [
        ("David", 471, 770, (299, 770)),
        ("David", 471, 471, (0, 471)),
        ("Football1", 74, 81, (0, 74)),
    ],
)
def test_otb_frame_ranges(dataset, tmp_path, name, row_count, frame_count, expected):
    directory = tmp_path / "otb" / name
    write_boxes(directory / "groundtruth_rect.txt", [TRUE_BOXES[0]] * row_count)
    assert (
        load_frame_range(directory, directory / "img", frame_count, dataset / "a/img/000001.jpg")
        == expected
    )


def test_uav123_part_frame_range(dataset, tmp_path):
    root = tmp_path / "uav"
    write_boxes(root / "anno/UAV123/car16_2.txt", TRUE_BOXES)
    images = root / "data_seq/UAV123/car16"
    assert load_frame_range(root, images, 430, dataset / "a/img/000001.jpg") == (
        414,
        414 + FRAME_COUNT,
    )


def test_uav123_first_frames_match_got10k(tmp_path):
    metadata = json.loads(resources.files("got10k.datasets").joinpath("uav123.json").read_text())
    create_files(
        tmp_path, "data_seq/UAV123/x", *(f"anno/UAV123/{name}.txt" for name in metadata["UAV123"])
    )
    sequences, _ = find_sequences([tmp_path])
    actual = {item.name: (item.frames.name, item.published_first_frame + 1) for item in sequences}
    expected = {
        name: (entry["folder_name"], entry["start_frame"])
        for name, entry in metadata["UAV123"].items()
    }
    assert actual == expected


@pytest.mark.parametrize("source", ["a/img", "clip.mp4", "clip.mkv"])
def test_row_count_mismatch_is_resolved_by_suggested_option(run_evaluate, dataset, source):
    frames = (
        dataset / source if "/" in source else write_video(dataset / source, make_small_scene())
    )
    partial = write_boxes(dataset / "late.txt", TRUE_BOXES[4:])
    stderr = run_evaluate(frames, "--truth", partial, exit_code=1).stderr
    assert "--end 8 " in stderr
    assert "--first-frame 4 " in stderr
    (sequence,) = (
        run_evaluate(frames, "--truth", partial, "--first-frame", 4).summary["sequences"].values()
    )
    assert (sequence["first_frame"], sequence["end"]) == (4, FRAME_COUNT)
    assert sequence["methods"]["l2ecm"]["error_mean_px"] < 5
    assert "Only frames 0 to 7" in run_evaluate(frames, "--truth", partial, "--end", 8).stdout

    too_long = write_boxes(dataset / "long.txt", np.r_[TRUE_BOXES, TRUE_BOXES])
    assert "--end 12 " in run_evaluate(frames, "--truth", too_long, exit_code=1).stderr
    assert "/12" in run_evaluate(frames, "--truth", too_long, "--end", 12).stdout


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ((100, 60, 150, 110), "--format corners"),
        ((300, 200, 20, 20), "outside the 160x120 frames"),
        ((np.nan,) * 4, "in no frame"),
    ],
)
def test_boxes_inconsistent_with_frames_are_rejected(run_evaluate, dataset, box, message):
    truth = write_boxes(dataset / "t.txt", [box] * FRAME_COUNT)
    assert message in run_evaluate(dataset / "a", "--truth", truth, exit_code=1).stderr


def test_empty_lines_between_rows_are_reported(run_evaluate, dataset):
    (dataset / "t.csv").write_text("x,y,w,h\n" + "5,6,7,8\n" * 5 + "\n" * 2 + "5,6,7,8\n" * 5)
    stderr = run_evaluate(dataset / "a", "--truth", dataset / "t.csv", exit_code=1).stderr
    assert "2 empty line(s)" in stderr
    assert "--end" not in stderr


@pytest.mark.parametrize("first_number", [0, 1, 4, 5])
def test_first_frame_overrides_frame_number_of_first_row(run_evaluate, dataset, first_number):
    rows = np.c_[first_number + np.arange(3), TRUE_BOXES[4:7]]
    np.savetxt(dataset / "t.csv", rows, "%g", ",", header="frame,x,y,w,h", comments="")
    result = run_evaluate(dataset / "a", "--truth", dataset / "t.csv", "--first-frame", 4)
    sequence = result.summary["sequences"]["a"]
    assert (sequence["first_frame"], sequence["end"]) == (4, 7)


def test_tracking_starts_at_first_box_and_scores_only_labelled_frames(run_evaluate, dataset):
    boxes = TRUE_BOXES.copy()
    boxes[:2], boxes[3:6] = np.nan, 0
    result = run_evaluate(dataset / "a", "--truth", write_boxes(dataset / "t.txt", boxes))
    assert result.summary["sequences"]["a"]["first_frame"] == 2
    assert result.summary["overall"]["l2ecm"]["frames"] == FRAME_COUNT - 5
    assert "not scored: 3" in result.stdout


def test_unreadable_frame_is_excluded_and_reported(run_evaluate, dataset):
    (dataset / "a/img/000005.jpg").write_bytes(b"broken")
    result = run_evaluate(dataset / "a")
    assert result.summary["overall"]["l2ecm"]["frames"] == FRAME_COUNT - 1
    assert "excluded from the scores: 1" in result.stdout
