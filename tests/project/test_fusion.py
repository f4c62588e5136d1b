import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tracker import State
from tracker.project.fusion import fuse_tracklets
from tracker.project.track import STATE_CODES, Track, find_true_ranges


def make_track(x, confidence=0.9, state=State.TRACKING):
    ones = np.ones(len(x))
    boxes = np.c_[x, 0 * ones, 20 * ones, 20 * ones]
    return Track(boxes, confidence * ones, np.full(len(x), STATE_CODES[state], np.uint8))


def test_drifting_tracklets_are_averaged_between_the_keyframes():
    true_x = np.linspace(0, 100, 51)
    fused = fuse_tracklets(
        make_track(true_x + np.linspace(0, 5, 51)), make_track(true_x - np.linspace(5, 0, 51))
    )
    assert np.allclose(fused.boxes[:, 0], true_x)
    assert fused.is_in_state(State.TRACKING).all()


def test_a_diverging_tracklet_is_rejected_and_its_frames_are_uncertain():
    true_x = np.arange(60.0)
    diverged = np.where(true_x < 20, true_x, 300)
    fused = fuse_tracklets(make_track(diverged), make_track(true_x))
    assert np.allclose(fused.boxes[:, 0], true_x)
    assert find_true_ranges(fused.is_in_state(State.UNCERTAIN)) == [range(20, 60)]


def test_disjoint_tracklets_switch_where_the_confidences_cross():
    forward_confidence = np.where(np.arange(60) < 40, 0.9, 0.3)
    fused = fuse_tracklets(
        make_track([0] * 60, forward_confidence), make_track([100] * 60, 1.2 - forward_confidence)
    )
    x = fused.boxes[:, 0]
    assert (x[:33] == 0).all() and (x[47:] == 100).all()
    assert abs(np.diff(x)).max() < 10
    assert fused.is_in_state(State.UNCERTAIN).all()


def test_a_target_lost_in_both_directions_stays_lost():
    lost = [make_track([x] * 9, 0.01, State.LOST) for x in (0, 99)]
    assert fuse_tracklets(*lost).is_in_state(State.LOST).all()


@given(st.lists(st.tuples(*[st.floats(0, 60)] * 2, *[st.floats(0, 1)] * 2), min_size=2))
def test_the_result_matches_both_keyframes_and_lies_between_the_tracklets(rows):
    forward_x, backward_x, *confidence = np.transpose(rows)
    x = fuse_tracklets(
        make_track(forward_x, confidence[0]), make_track(backward_x, confidence[1])
    ).boxes[:, 0]
    assert np.allclose(x[[0, -1]], (forward_x[0], backward_x[-1]))
    assert (abs(x - (forward_x + backward_x) / 2) <= abs(forward_x - backward_x) / 2 + 1e-9).all()
