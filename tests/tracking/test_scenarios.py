"""Synthetic scenarios: identical objects, fast motion, rotation and stationary targets."""

import numpy as np
import pytest

from tests.tracking import scenarios
from tests.tracking.scoring import compute_centre_errors, compute_success_fraction, track_scenario
from tracker import State, Tracker
from tracker.loop import track_frames
from tracker.video.frames import Frame


def compute_tracking_fraction(results):
    return np.mean([result.state == State.TRACKING for row in results for result in row])


def assert_tracked(frames, ground_truth, target_count=1):
    results = track_scenario(frames, ground_truth, target_count)
    assert compute_success_fraction(results, ground_truth) >= 0.95
    return results


@pytest.mark.parametrize(("seed", "size", "spacing"), [(0, 8, 4), (1, 14, 1.4), (2, 22, 2.5)])
def test_track_does_not_switch_to_identical_distractor(seed, size, spacing):
    assert (
        compute_tracking_fraction(
            assert_tracked(*scenarios.render_identical_dots(seed, size, spacing))
        )
        > 0.95
    )


@pytest.mark.parametrize(("seed", "size", "spacing"), [(0, 9, 4), (1, 14, 1.7), (2, 22, 2.5)])
@pytest.mark.parametrize("target_count", [1, 5])
def test_hidden_dot_is_reacquired_among_distractors(seed, size, spacing, target_count):
    results = assert_tracked(
        *scenarios.render_identical_dots(seed, size, spacing, hidden_frames=20), target_count
    )
    assert compute_tracking_fraction([row[:1] for row in results[30:50]]) <= 0.1


@pytest.mark.parametrize(
    ("seed", "size", "speed", "degrees"), [(0, 10, 0.3, 60), (1, 16, 0.1, 120), (2, 24, 0.5, 180)]
)
def test_identical_targets_keep_identities_when_crossing(seed, size, speed, degrees):
    assert_tracked(*scenarios.render_crossing(seed, size, speed, degrees), 2)


@pytest.mark.parametrize("seed", range(3))
def test_flickering_targets_keep_identities_when_crossing(seed):
    assert_tracked(*scenarios.render_flickering_crossing(seed), 2)


def test_subclass_without_others_parameter_tracks_multiple_targets():
    class CustomTracker(Tracker):
        def update(self, frame, elapsed=1):
            return super().update(frame, elapsed)

    frames, ground_truth = scenarios.render_identical_dots(0, 14, 4)
    indexed_frames = (Frame(index, index / 30, image) for index, image in enumerate(frames))
    results = [
        list(tracked.results.values())
        for tracked in track_frames(indexed_frames, ground_truth[0, :2], CustomTracker)
    ]
    assert compute_success_fraction(results, ground_truth) == 1


def test_two_targets_initialised_on_one_object_both_track_it():
    frames, ground_truth = scenarios.render_oversized_box(0, 20, 1.1)
    results = assert_tracked(frames, ground_truth.repeat(2, axis=1) + np.array([[0], [1]]), 2)
    assert compute_tracking_fraction(results) == 1


@pytest.mark.parametrize(("seed", "size", "speed"), [(0, 8, 4), (1, 12, 2), (2, 20, 3)])
@pytest.mark.parametrize("rest_frames", [0, 10])
def test_fast_ball_is_tracked(seed, size, speed, rest_frames):
    assert_tracked(*scenarios.render_ball(seed, size, speed, rest_frames))


@pytest.mark.parametrize(("seed", "size", "degrees"), [(0, 20, 2), (1, 26, -4), (2, 32, 3)])
def test_rotating_needle_tip_is_tracked(seed, size, degrees):
    assert_tracked(*scenarios.render_needle(seed, size, degrees))


@pytest.mark.parametrize(("seed", "size", "degrees"), [(0, 30, 45), (1, 45, 20), (2, 60, 35)])
def test_accelerating_and_turning_fish_is_tracked(seed, size, degrees):
    assert_tracked(*scenarios.render_fish(seed, size, degrees))


@pytest.mark.parametrize(("seed", "size", "length"), [(0, 50, 10_000), (1, 16, 300), (2, 120, 300)])
def test_stationary_target_does_not_drift(seed, size, length):
    frames, ground_truth = scenarios.render_stationary_target(seed, size, length)
    assert compute_centre_errors(track_scenario(frames, ground_truth), ground_truth).max() < 0.3


@pytest.mark.parametrize(("seed", "size", "box_ratio"), [(3, 8, 3), (1, 12, 2.5), (2, 20, 1.7)])
def test_oversized_box_keeps_its_size(seed, size, box_ratio):
    results = assert_tracked(*scenarios.render_oversized_box(seed, size, box_ratio))
    size_ratios = np.array([row[0].box[2:] for row in results]) / (size * box_ratio)
    assert abs(size_ratios - 1).max() < 0.15
    assert compute_tracking_fraction(results) >= 0.9
