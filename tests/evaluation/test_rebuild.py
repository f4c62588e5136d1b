"""Rebuilding sequence directories from the rows of the split files in sequences/."""

import csv
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.video.clips import decode_frame_index, render_frame
from tracker import TrackerError, open_source
from training import rebuild

SPLIT_DIRECTORY = Path(__file__).parents[2] / "sequences"
ROWS = {
    row["sequence"]: row
    for path in SPLIT_DIRECTORY.glob("*.csv")
    for row in csv.DictReader(path.read_text().splitlines())
}


def make_clone_path(tmp_path, row, column):
    path = tmp_path / "clones" / row["repository"] / row[column]
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_images(directory, images):
    directory.mkdir()
    for number, image in enumerate(images, start=8):
        cv2.imwrite(directory / f"{number}.png", image)


def rebuild_sequence(tmp_path, row):
    rebuild.rebuild_sequence(row, tmp_path / "clones", tmp_path / "out")
    directory = tmp_path / "out" / row["sequence"]
    return directory, np.loadtxt(directory / "groundtruth_rect.txt", delimiter=",")


def test_frame_range_is_extracted_and_resized_with_its_boxes(tmp_path):
    row = ROWS["car16_2"] | {"first_file": "2", "frames": "3", "width": "320"}
    images = (cv2.resize(render_frame(number), (640, 480)) for number in range(5))
    write_images(make_clone_path(tmp_path, row, "path"), images)
    make_clone_path(tmp_path, row, "truth").write_text("11,21,8,6\nNaN,NaN,NaN,NaN\n" * 2)
    directory, boxes = rebuild_sequence(tmp_path, row)
    np.testing.assert_equal(boxes, [[6, 11, 4, 3], [np.nan] * 4, [6, 11, 4, 3]])
    with open_source(directory / "video.mp4") as video:
        assert video.size == (320, 240)
        assert [decode_frame_index(frame.image) for frame in video] == [1, 2, 3]


def test_masks_are_converted_to_boxes(tmp_path):
    row = ROWS["davis_dog"] | {"frames": "2", "h264": ""}
    masks = np.zeros((2, 240, 320), np.uint8)
    masks[0, 0:5, 10:30] = 255
    write_images(make_clone_path(tmp_path, row, "truth"), masks)
    write_images(make_clone_path(tmp_path, row, "path"), map(render_frame, range(3)))
    directory, boxes = rebuild_sequence(tmp_path, row)
    np.testing.assert_equal(boxes, [[11, 1, 20, 5], [np.nan] * 4])
    assert len(list(directory.glob("img/*"))) == 2


@pytest.mark.parametrize(
    ("name", "expected"), [("dudek", [29, 29, 8, 8]), ("tiger1", [9, 9, 3, 3])]
)
def test_truth_step_and_truth_scale_are_applied(name, expected, tmp_path):
    (path := tmp_path / "truth.txt").write_text("10,10,4,4\n18,18,6,6\n29,29,8,8\n")
    boxes = rebuild.read_ground_truth(path, ROWS[name] | {"frames": "2"})
    assert (boxes[1] + rebuild.ONE_BASED_OFFSET).tolist() == expected


def test_too_few_images_leave_no_output_directory(tmp_path):
    row = ROWS["bolt"] | {"frames": "3"}
    write_images(make_clone_path(tmp_path, row, "path"), map(render_frame, range(2)))
    make_clone_path(tmp_path, row, "truth").write_text("11,21,8,6\n" * 3)
    with pytest.raises(TrackerError, match=r"needs 3 images in .* there are 2"):
        rebuild_sequence(tmp_path, row)
    assert not any((tmp_path / "out").iterdir())


def test_missing_clones_are_reported(tmp_path, monkeypatch):
    (tmp_path / "boat1").mkdir()
    monkeypatch.setattr(
        sys, "argv", ["", str(SPLIT_DIRECTORY / "confirming.csv"), "clones", str(tmp_path)]
    )
    with pytest.raises(SystemExit) as exit_info:
        rebuild.main()
    errors = exit_info.value.code.splitlines()
    assert len(errors) == 29
    assert f"clone {ROWS['bolt']['repository']} at {ROWS['bolt']['commit']}" in errors[0]


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("car", "downloads/car/gt.txt"),
        ("face", "downloads/face/gt.txt"),
        *((name, "downloads/mall/cols1gt.xml") for name in ("mall", "mall_2", "mall_3")),
        ("car_chase", "annotations/tlp/groundtruth_rect.txt"),
        ("book", "annotations/vot_polygon/groundtruth.txt"),
    ],
)
def test_original_annotations_reproduce_evaluated_boxes(name, original, real_data):
    expected = np.loadtxt(real_data / "sequences" / name / "groundtruth_rect.txt", delimiter=",")
    boxes = rebuild.read_ground_truth(real_data / original, ROWS[name]) + rebuild.ONE_BASED_OFFSET
    np.testing.assert_allclose(boxes, expected, atol=0.01)


def test_video_without_h264_setting_is_copied_unchanged(real_data, tmp_path):
    shutil.copytree(real_data / "downloads/car", make_clone_path(tmp_path, ROWS["car"], "path"))
    directory, _ = rebuild_sequence(tmp_path, ROWS["car"])
    expected = real_data / "sequences/car/video.mpg"
    assert (directory / "video.mpg").read_bytes() == expected.read_bytes()
