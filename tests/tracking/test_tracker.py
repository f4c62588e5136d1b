"""The contract of `Tracker`, which every method must satisfy."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracker import State, Tracker, TrackerError
from tracker.box import box_iou
from tracker.config import METHODS
from tracker.evaluation.scenes import Scene

SCENE = Scene(width=320, height=240, length=12, period=150)
FRAMES = list(SCENE)
pytestmark = pytest.mark.parametrize("method", METHODS)


def track_clip(method, frames=FRAMES, box=SCENE.first_box, tracker=None):
    tracker = tracker or Tracker(method=method)
    return [tracker.init(frames[0], box), *map(tracker.update, frames[1:])]


def assert_valid_results(results):
    for box, confidence, state in results:
        assert all(type(value) is float and np.isfinite(value) for value in box)
        assert min(box.width, box.height) > 0
        assert 0 <= confidence <= 1
        assert state in ("tracking", "uncertain", "lost")


def copy_read_only(frame):
    frame = frame.copy()
    frame.flags.writeable = False
    return frame


def test_reinitialised_tracker_matches_new_tracker(method):
    tracker = Tracker(method=method)
    track_clip(method, [frame[:100].astype(np.float32) for frame in FRAMES], (5, 5, 30, 9), tracker)
    assert track_clip(method, tracker=tracker) == track_clip(method)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA),
        lambda frame: frame.astype(np.uint16) * 257,
        lambda frame: frame / 255,
        lambda frame: frame.astype(np.float32),
        lambda frame: np.repeat(frame, 2, axis=1)[:, ::2],
        lambda frame: frame[..., ::-1].copy()[..., ::-1],
        copy_read_only,
    ],
)
def test_results_are_independent_of_dtype_and_layout(method, convert):
    assert track_clip(method, list(map(convert, FRAMES[:4]))) == track_clip(method, FRAMES[:4])


@pytest.mark.parametrize(
    "convert",
    [lambda grey: grey, lambda grey: grey[..., None], lambda grey: grey.astype(np.uint16) * 16],
)
def test_grey_and_twelve_bit_frames(method, convert):
    results = track_clip(
        method, [convert(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)) for frame in FRAMES]
    )
    assert box_iou(results[-1].box, SCENE.ground_truth[-1]) > 0.6


def test_boxes_have_sub_pixel_precision(method):
    shifts = [np.float32([[1, 0, 0.4 * step], [0, 1, 0]]) for step in range(9)]
    results = track_clip(method, [cv2.warpAffine(FRAMES[0], shift, (320, 240)) for shift in shifts])
    displacements = [result.box.centre[0] - SCENE.first_box.centre[0] for result in results]
    np.testing.assert_allclose(displacements, 0.4 * np.arange(9), atol=0.9)
    assert len(set(displacements)) == 9


def test_box_is_stable_on_repeated_frame(method):
    assert box_iou(track_clip(method, FRAMES[:1] * 100)[-1].box, SCENE.first_box) > 0.85


@pytest.mark.parametrize(
    "box",
    [
        (100, 100, 4, 4),
        (10, 100, 300, 4),
        (0, 0, 320, 240),
        (-20.5, 220.25, 40, 40),
        (50, 50, 1e-3, 1e-3),
        (-1e9, -1e9, 3e9, 3e9),
    ],
)
def test_extreme_boxes_give_valid_results(method, box):
    assert_valid_results(track_clip(method, [*FRAMES[:3], FRAMES[0] * 0, FRAMES[3]], box))


@settings(max_examples=15)
@given(
    sizes=st.lists(st.tuples(st.integers(1, 90), st.integers(1, 90)), min_size=2, max_size=4),
    box=st.tuples(st.floats(-0.5, 0.9), st.floats(-0.5, 0.9), st.floats(0.6, 2), st.floats(0.6, 2)),
    elapsed=st.sampled_from([1, 3, 10**6]),
)
def test_arbitrary_frame_sizes_and_boxes(method, sizes, box, elapsed):
    frames = [cv2.resize(FRAMES[0], size) for size in sizes]
    tracker = Tracker(method=method)
    tracker.init(frames[0], np.multiply(box, sizes[0] * 2))
    assert_valid_results([tracker.update(frame, elapsed) for frame in frames[1:]])


def test_black_frames_are_lost_and_keep_box_size(method):
    results = track_clip(method, FRAMES[:3] + [FRAMES[0] * 0] * 40)
    assert {result.state for result in results[3:]} == {State.LOST}
    assert {result.box[2:] for result in results[2:]} == {results[2].box[2:]}


def test_black_and_nan_frames_give_valid_results(method):
    assert_valid_results(track_clip(method, [FRAMES[0] * 0] * 3 + [FRAMES[0] * np.nan, FRAMES[0]]))


def test_skipped_frames(method):
    scene, tracker = Scene(occluder=False), Tracker(method=method)
    tracker.init(scene.render_frame(0), scene.first_box)
    for index in range(5, 70, 5):
        result = tracker.update(scene.render_frame(index), elapsed=5)
    assert box_iou(result.box, scene.ground_truth[index]) > 0.5


def test_feature_image_and_match_map_are_exposed(method):
    tracker = Tracker(method=method)
    track_clip(method, FRAMES[:2], tracker=tracker)
    assert (tracker.feature_image.ndim, tracker.match_map.ndim) == (3, 2)
    best = np.unravel_index(tracker.match_map.argmax(), tracker.match_map.shape)
    np.testing.assert_allclose(best, np.array(tracker.match_map.shape) // 2, atol=2)


@pytest.mark.parametrize(
    ("frame", "box", "message"),
    [
        (FRAMES[0], (5, 5, 0, 10), "empty"),
        (FRAMES[0], (5, 5, 10, -3), "empty"),
        (FRAMES[0], (np.nan, 5, 10, 10), "NaN"),
        (FRAMES[0], (320, 5, 10, 10), "outside"),
        (FRAMES[0], (1, 2, 3), "four numbers"),
        (FRAMES[0], "1234", "four numbers"),
        (None, (5, 5, 10, 10), "NumPy array"),
        (np.zeros((9, 9, 2)), (5, 5, 10, 10), "grey, BGR or BGRA"),
        (np.zeros((1, 40_000), np.uint8), (0, 0, 10, 1), "pixels a side"),
    ],
)
def test_invalid_init_raises_and_preserves_track(method, frame, box, message):
    tracker = Tracker(method=method)
    tracker.init(FRAMES[0], SCENE.first_box)
    with pytest.raises(TrackerError, match=message):
        tracker.init(frame, box)
    assert tracker.update(FRAMES[1]) == track_clip(method, FRAMES[:2])[1]


def test_update_requires_init_and_positive_elapsed(method):
    tracker = Tracker(method=method)
    with pytest.raises(TrackerError, match="init before update"):
        tracker.update(FRAMES[0])
    tracker.init(FRAMES[0], SCENE.first_box)
    with pytest.raises(TrackerError, match="elapsed"):
        tracker.update(FRAMES[1], elapsed=0)


@pytest.mark.parametrize("box", [(1, 2, 3), (1, 2, 0, 4), (1, np.nan, 3, 4), "1234"])
def test_invalid_box_in_others_raises(method, box):
    tracker, frame = Tracker(method=method), np.zeros((48, 48), np.uint8)
    tracker.init(frame, (9, 9, 20, 20))
    with pytest.raises(TrackerError, match="box"):
        tracker.update(frame, others=[box])
