"""The public Python API."""

import copy
import os
import pickle
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracker
from tests.video.clips import get_ground_truth_box, render_frame
from tracker import Box, Frame, OpenCVTracker, Result, State, Tracker, track_frames
from tracker.box import box_iou

FRAMES = [render_frame(index) for index in range(12)]
BLANK = np.zeros_like(FRAMES[0])
RESUME_SCRIPT = """
import pickle, sys
tracker, frames = pickle.load(sys.stdin.buffer)
pickle.dump([tracker.update(frame) for frame in frames], sys.stdout.buffer)
"""


def test_opencv_tracker_is_compatible_with_csrt_interface():
    csrt = OpenCVTracker.create()
    assert csrt.init(FRAMES[0], get_ground_truth_box(0))
    for index in range(1, 12):
        ok, box = csrt.update(FRAMES[index])
        assert ok is True
        assert [type(value) for value in box] == [int] * 4
        assert box_iou(box, get_ground_truth_box(index)) > 0.5
    assert cv2.rectangle(BLANK.copy(), box, (255, 0, 0)).any()
    tracking_score = csrt.getTrackingScore()
    assert [csrt.update(BLANK) for _ in range(15)][-1] == (False, (0, 0, 0, 0))
    assert csrt.getTrackingScore() < tracking_score


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        (Box(-5.2, 230.4, 20, 20), (True, (0, 230, 15, 10))),
        (Box(319.8, 10, 20, 20), (False, (0, 0, 0, 0))),
    ],
)
def test_opencv_tracker_box_is_clipped_to_image(monkeypatch, box, expected):
    monkeypatch.setattr(Tracker, "update", lambda *_: Result(box, 0.5, State.UNCERTAIN))
    assert OpenCVTracker().update(BLANK) == expected


@given(st.builds(Box, *[st.floats(-1e4, 1e4)] * 2, *[st.floats(0, 1e4)] * 2))
def test_box_corners_round_trip_and_rounding(box):
    assert Box.from_corners(*box.corners) == pytest.approx(box, abs=1e-9)
    assert Box(*box.rounded()).corners == pytest.approx(box.corners, abs=0.5 + 1e-9)


def test_box_corners_are_exclusive():
    assert Box.from_corners(*np.uint8([10, 20, 40, 60])) == (10, 20, 30, 40)
    assert Box(0.4, 0.6, 1.2, 1.8).rounded() == (0, 1, 2, 1)


def test_track_frames_accepts_arrays():
    frames = [Frame(index, index / 30, image) for index, image in enumerate(FRAMES)]
    expected = [item.results for item in track_frames(frames, [get_ground_truth_box(0)], Tracker)]
    for images in (iter(FRAMES), np.stack(FRAMES)):
        tracked = list(track_frames(images, [get_ground_truth_box(0)]))
        assert [item.results for item in tracked] == expected
        assert [item.frame.index for item in tracked] == list(range(12))


def make_running_tracker(method):
    original = Tracker(method=method)
    original.init(FRAMES[0], get_ground_truth_box(0))
    for frame in FRAMES[1:5]:
        original.update(frame)
    return original, [*FRAMES[5:8], *[BLANK] * 8, *FRAMES[8:]]


@pytest.mark.parametrize("method", ["hybrid", "l2ecm", "tuzel"])
def test_copied_tracker_gives_same_results(method):
    original, remaining_frames = make_running_tracker(method)
    copies = [copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    expected = [original.update(frame) for frame in remaining_frames]
    for duplicate in copies:
        assert [duplicate.update(frame) for frame in remaining_frames] == expected


def test_pickled_tracker_resumes_in_another_process():
    original, remaining_frames = make_running_tracker("hybrid")
    pickled = pickle.dumps((original, remaining_frames))
    process = subprocess.run(
        [sys.executable, "-c", RESUME_SCRIPT], input=pickled, stdout=subprocess.PIPE
    )
    assert pickle.loads(process.stdout) == [original.update(frame) for frame in remaining_frames]


def test_import_and_help_load_no_heavy_library():
    script = (
        "import sys, tracker; from tracker.cli.main import app;"
        "app(['--help'], standalone_mode=False);"
        "sys.exit(sorted({'cv2', 'numba', 'av'} & set(sys.modules)) or 0)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize(
    "name", ["l2ecm_image", "Tracker", "open_source", "Project", "track_frames", "Blur"]
)
@pytest.mark.parametrize("cv2_source", ["", "raise ImportError('missing')"])
def test_broken_opencv_raises_error_with_reinstall_command(tmp_path, name, cv2_source):
    (tmp_path / "cv2.py").write_text(cv2_source)
    search_path = os.pathsep.join([str(tmp_path), *sys.path])
    process = subprocess.run(
        [sys.executable, "-c", f"from tracker import {name}"],
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
    )
    assert re.search(
        r"TrackerError: Cannot import OpenCV .* --force-reinstall --no-deps opencv-python\n",
        process.stderr,
    )


def test_every_exported_name_resolves():
    assert [getattr(tracker, name).__name__ for name in tracker.__all__] == tracker.__all__


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("measure", ["."]), ("export", ["mot", "gt.txt"]), ("render", ["blur", "out.mp4"])],
)
def test_path_instead_of_project_raises_error_naming_load_project(name, arguments):
    with pytest.raises(tracker.TrackerError, match="load_project"):
        getattr(tracker, name)("clip.l2ecm", *arguments)
