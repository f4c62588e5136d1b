from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.outputs import scenes
from tracker import TrackerError, measure, new_project
from tracker.outputs.measuring.playback_speed import find_speed_changes
from tracker.project import Calibration
from tracker.video.capture_rate import CAPTURE_RATE_TAG, estimate_frame_interval

measure_still = partial(measure, camera="still")


def create_flight_project(path, times_s, capture_fps=None, noise_px=0.0, **video_options):
    images = np.zeros((len(times_s), 180, 320, 3), np.uint8)
    noise = np.random.default_rng(0).normal(0, noise_px, (len(times_s), 2))
    centres = scenes.compute_flight(times_s) + noise
    project = scenes.create_project(path, images, centres, **video_options)
    project.calibration = Calibration(capture_fps=capture_fps)
    return project


def accumulate_intervals(*intervals):
    """Return the times for runs of intervals, in units of 1/240 s."""
    return np.cumulative_sum(np.concatenate(intervals), include_initial=True) / 240


@pytest.mark.parametrize(
    ("suffix", "tag", "expected_fps"),
    [
        (".mp4", "240.000000", 240),
        (".mkv", "120", 120),
        (".mp4", "0.5", 0.5),
        (".mp4", "29.97", 30),
        (".mp4", "0", 30),
        (".mp4", "fast", 30),
    ],
)
def test_capture_rate_is_read_from_metadata(tmp_path, suffix, tag, expected_fps):
    path, tags = tmp_path / f"a{suffix}", {CAPTURE_RATE_TAG: tag}
    project = create_flight_project(path, np.arange(16) / 30, tags=tags)
    measurement = measure(project)
    assert measurement.times_s[-1] == pytest.approx(15 / expected_fps)
    expected_text = "assumed to be real time" if expected_fps == 30 else "from the video's metadata"
    assert expected_text in measurement.parameters.scene.method_lines[0]
    project.calibration = Calibration(capture_fps=60)
    assert measure(project).times_s[-1] == pytest.approx(15 / 60)


def test_dropped_frames_do_not_change_the_frame_interval(tmp_path):
    indices = [index for index in range(70) if index % 6 != 5]
    times_s = np.array(indices) / 240
    project = create_flight_project(tmp_path / "a.mkv", times_s, 240, indices=indices)
    project.video = project.video._replace(fps=25.0)  # The average, as a remuxer states it.
    assert measure_still(project).times_s == pytest.approx(times_s, abs=2e-4)


@given(
    st.sampled_from([(23.976, 1000), (30, 1000), (59.94, 90000), (120, 600), (240, 600)]),
    st.floats(0, 0.6),
    st.integers(0, 99),
)
def test_frame_interval_is_recovered_from_rounded_timestamps(rates, drop_fraction, seed):
    fps, ticks_per_s = rates
    indices = np.flatnonzero(np.random.default_rng(seed).random(600) >= drop_fraction)
    times_s = np.round(indices / fps * ticks_per_s) / ticks_per_s
    assert estimate_frame_interval(times_s, ticks_per_s) == pytest.approx(1 / fps, rel=0.003)


def test_assumed_rate_of_images_is_stated(tmp_path):
    (tmp_path / "0.pgm").write_bytes(b"P5 32 32 255\n" + bytes(1024))
    project = new_project(tmp_path)
    scenes.add_target(project, 0, [(16, 16)])
    assert "30 fps is assumed" in measure_still(project).parameters.scene.method_lines[0]


def test_real_speed_at_both_ends_has_true_times(tmp_path):
    times_s = accumulate_intervals([8] * 6, [1] * 100, [8] * 5)
    project = create_flight_project(tmp_path / "a.mp4", times_s, 240, noise_px=0.1)
    measurement = measure_still(project)
    assert measurement.times_s == pytest.approx(times_s)
    assert measurement.motions[0].parabola.ay == pytest.approx(-scenes.GRAVITY_PX, rel=0.01)
    assert measure_still(project, end=5).times_s == pytest.approx(times_s[:5])
    project.calibration = Calibration(capture_fps=240, slow_motion=(0, 112))
    assert measure_still(project).times_s == pytest.approx(np.arange(112) / 240)
    project.calibration = Calibration(slow_motion=(0, 112))
    with pytest.raises(TrackerError, match="requires `capture_fps`"):
        measure_still(project)


@pytest.mark.parametrize("ramp_length", [1, 5, 12])
def test_only_the_slowed_frames_between_gradual_changes_are_measured(tmp_path, ramp_length):
    ramp = np.linspace(8, 1, ramp_length + 2)[1:-1]
    times_s = accumulate_intervals([8] * 3, ramp, [1] * 120, ramp[::-1], [8] * 3)
    project = create_flight_project(tmp_path / "a.mp4", times_s, 240, noise_px=0.05)
    measurement = measure_still(project)
    frames = measurement.parameters.frames
    assert len(frames) > 40
    assert measurement.times_s == pytest.approx(times_s[frames] - times_s[frames[0]])
    assert "changes gradually" in " ".join(measurement.parameters.scene.method_lines)
    with pytest.raises(TrackerError, match="times are unknown"):
        measure_still(project, start=3, end=4)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("slowdown", [2, 4, 8])
def test_physical_motion_is_not_a_change_of_playback_speed(seed, slowdown):
    rng, times_s = np.random.default_rng(seed), np.arange(300) / 30 / slowdown
    speed, rate = rng.uniform(100, 1500), rng.uniform(2, 15)
    paths = {
        "throw": (rng.uniform(0, 300) * times_s, 980 * times_s**2 - speed * times_s),
        "drag": (speed / rate * np.exp(-rate * times_s), 0 * times_s),
        "swing": (100 * np.sin(rate * times_s), 10 * np.cos(2 * rate * times_s)),
        "bounce": (50 * times_s, 200 * abs(np.sin(rate * times_s))),
        "stop": (np.minimum(speed * times_s, 100), 0 * times_s),
    }
    for name, path in paths.items():
        track = np.transpose(path) + rng.normal(0, 0.2, (300, 2))
        assert find_speed_changes(times_s * slowdown, [track].copy, slowdown) == [], name


def test_second_target_distinguishes_a_collision_from_slow_motion():
    rows = np.arange(60.0)
    first = np.c_[np.minimum(8 * rows, 180 + 2 * rows), 0 * rows]
    second = np.c_[np.maximum(260, 200 + 2 * rows), 0 * rows]
    assert find_speed_changes(rows / 30, lambda: [first], 4) == [(30, 30, True)]
    assert find_speed_changes(rows / 30, lambda: [first, second], 4) == []
