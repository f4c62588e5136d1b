"""Derivatives, flights, hidden time and relations, on tracks whose true values are known."""

import math
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from tests.outputs.projects import (
    add_finished_target,
    invoke_cli,
    make_trajectory_project,
    read_csv_rows,
    set_state,
)
from tests.video.clips import write_clip
from tracker import Box, State, TrackerError, measure, save_project
from tracker.outputs.measuring.summary import describe_results
from tracker.project import Calibration
from tracker.project.calibration import Angle, Distance, Line, Scale, Zone

GRAVITY_M_S2, PX_PER_M = 9.81, 200
SCALE = Scale((10, 200), (210, 200), 1)
SHELTER = Zone("shelter", ((160, 20), (320, 20), (320, 200), (160, 200)))
SEEDS = range(3)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("kinematics") / "clip.mp4", 2)


def add_noise(centres, seed, deviation_px=0.15):
    """Add a tracker's error: a slowly varying part and an uncorrelated part."""
    drift, white = np.random.default_rng(seed).normal(0, deviation_px, (2, *centres.shape))
    return centres + lfilter([0.6], [1, -0.8], drift, axis=0) + white / 2


def create_project(video, centres, fps=30, states=None, **calibration):
    project = make_trajectory_project(video, centres, np.arange(len(centres)) / fps)
    for state, frames in (states or {}).items():
        set_state(project.targets[0], frames, state)
    project.calibration = Calibration(**calibration)
    return project


def measure_centres(*arguments, **options):
    return measure(create_project(*arguments, **options), camera="still")


def simulate_bounces(fps, duration_s=2.1, restitution=0.8):
    """Return the centres, the true vy and the flight index of a ball dropped from 1.45 m."""
    times_s = np.arange(round(duration_s * fps)) / fps
    speeds = math.sqrt(2 * GRAVITY_M_S2 * 1.45) * restitution ** np.arange(5)
    starts_s = np.r_[0, np.cumsum(2 * speeds)] / GRAVITY_M_S2 - speeds[0] / GRAVITY_M_S2
    indices = starts_s.searchsorted(times_s) - 1
    elapsed_s = times_s - starts_s[indices]
    heights_m = speeds[indices] * elapsed_s - GRAVITY_M_S2 * elapsed_s**2 / 2
    centres = np.c_[50 + 60 * times_s, 350 - PX_PER_M * heights_m]
    return centres, speeds[indices] - GRAVITY_M_S2 * elapsed_s, indices


def integrate_acceleration(fps, knots_s, accelerations):
    """Return centres that start at rest, with an upward acceleration linear between the knots."""
    fine_times_s = np.arange(0, knots_s[-1], 1e-4)
    heights_m = np.interp(fine_times_s, knots_s, accelerations).cumsum().cumsum() * 1e-8
    times_s = np.arange(0, knots_s[-1], 1 / fps)
    return np.c_[50 + 40 * times_s, 200 - PX_PER_M * np.interp(times_s, fine_times_s, heights_m)]


def set_targets(project, paths, labels=("hip", "knee", "ankle")):
    """Give `project` one finished target per path of centres."""
    tracks = [[Box.from_centre(x, y, 20, 20) for x, y in path] for path in paths]
    # A new keyframe would invalidate the finished tracks of the other targets.
    project.set_keyframes((target_id, 0, boxes[0]) for target_id, boxes in enumerate(tracks))
    for target_id, (boxes, label) in enumerate(zip(tracks, labels, strict=True)):
        add_finished_target(project, target_id, boxes, label)


def make_horizontal_path(frames, x_values):
    x = np.interp(np.arange(frames[-1] + 1), frames, x_values)
    return np.c_[x, np.full_like(x, 100)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fps", [30, 60, 240])
def test_bounces_keep_their_velocities_and_each_flight_gives_g(video, fps, seed):
    centres, expected_vy, indices = simulate_bounces(fps)
    motion = measure_centres(video, add_noise(centres, seed), fps, scale=SCALE).motions[0]
    assert np.nanmax(np.abs(motion.velocity[:, 1] - expected_vy)) < 0.25
    assert np.isnan(motion.speed).sum() <= 2
    assert [indices[fit.first_frame] for fit in motion.flights] == [0, 1, 2]
    assert [indices[fit.last_frame] for fit in motion.flights] == [0, 1, 2]
    for fit in motion.flights:
        assert fit.magnitude == pytest.approx(GRAVITY_M_S2, rel=0.015)
        assert abs(fit.magnitude - GRAVITY_M_S2) < 3 * fit.magnitude_uncertainty < 0.3
    assert (motion.parabola, len(motion.jump_frames)) == (motion.flights[1], 0)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("speed_px", [1.5, 10, 40])
def test_sudden_start_and_stop_have_no_velocity_outside_the_movement(video, speed_px, seed):
    centres = make_horizontal_path([0, 20, 45, 70], np.array([0, 0, 25, 25]) * speed_px + 20)
    speed = measure_centres(video, add_noise(centres, seed, 0.05)).motions[0].speed / 30
    assert np.r_[speed[:20], speed[46:]] == pytest.approx(0, abs=0.1)
    assert speed[21:45] == pytest.approx(speed_px, abs=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_last_frame_at_rest_has_no_velocity(video, seed):
    centres = make_horizontal_path([0, 20, 59], [20, 20, 410])
    centres[21:] = add_noise(centres[21:], seed, 0.05)
    speed = measure_centres(video, centres).motions[0].speed
    assert speed[:21].tolist() == [0] * 21
    assert speed[21:] == pytest.approx(300, rel=0.01)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("fps", "frequency_hz"), [(25, 3), (30, 3), (240, 3), (30, 0.5), (240, 24)]
)
def test_oscillation_keeps_its_acceleration_and_is_not_a_flight(video, fps, frequency_hz, seed):
    angular_rate = 2 * np.pi * frequency_hz
    offsets = 40 * np.sin(angular_rate * np.arange(160) / fps + seed)
    centres = add_noise(np.c_[np.full(160, 100), 100 - offsets], seed)
    motion = measure_centres(video, centres, fps).motions[0]
    is_known = np.isfinite(motion.acceleration[:, 1])
    actual, expected = motion.acceleration[is_known, 1], -(angular_rate**2) * offsets[is_known]
    assert actual @ expected / (expected @ expected) == pytest.approx(1, abs=0.05)
    assert np.abs(actual).max() == pytest.approx(np.abs(expected).max(), rel=0.15)
    assert is_known[12:-12].all()
    assert all(motion.reasons[~is_known])
    assert (motion.flights, motion.parabola, len(motion.jump_frames)) == ([], None, 0)


@pytest.mark.parametrize("deviation_px", [0, 0.1])
def test_vibration_has_a_path_and_noise_alone_has_none(video, deviation_px):
    stationary = add_noise(np.full((121, 2), 100.0), 0, deviation_px)
    vibration = stationary + np.outer(np.sin(np.arange(121) * np.pi / 6), (2, 0))
    assert measure_centres(video, vibration).motions[0].path_length == pytest.approx(80, rel=0.06)
    assert measure_centres(video, stationary).motions[0].path_length == 0


def test_vibration_of_six_frames_a_period_has_a_path(video):
    centres = 100 + np.outer(np.sin(np.arange(121) * np.pi / 3), (2, 0))
    sampled_length = np.abs(np.diff(centres[:, 0])).sum()
    path_length = measure_centres(video, add_noise(centres, 0, 0.03)).motions[0].path_length
    assert path_length == pytest.approx(sampled_length, rel=0.15)


def test_rounding_to_whole_pixels_is_not_a_speed(video):
    centres = make_horizontal_path([0, 200], [20, 226]).round()
    assert measure_centres(video, centres).motions[0].speed == pytest.approx(30.9, rel=0.08)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 59), st.floats(6, 500), st.floats(0, 2 * math.pi), st.integers(1, 60))
def test_jump_is_never_a_speed_or_a_path(video, first_frame, length_px, direction, duration):
    centres = make_horizontal_path([0, 59], [20, 138])
    offset = length_px * np.array([math.cos(direction), math.sin(direction)])
    centres[first_frame : first_frame + duration] += offset
    motion = measure_centres(video, centres).motions[0]
    assert motion.speed[np.isfinite(motion.speed)] == pytest.approx(60, rel=0.01)
    assert 108 < motion.path_length < 118.1
    assert set(motion.reasons[np.isnan(motion.speed)]) <= {"tracker jump"}


def test_jump_through_an_uncertain_frame_is_not_a_speed_or_a_crossing(video):
    centres = make_horizontal_path([0, 20, 22, 42], [20, 60, 200, 240])
    options = {"states": {State.UNCERTAIN: [21]}, "lines": (Line("gate", (160, 0), (160, 200)),)}
    motion = measure_centres(video, centres, **options).motions[0]
    assert np.nanmax(motion.speed) == pytest.approx(60)
    assert (motion.jump_frames.tolist(), motion.reasons[21]) == ([21, 22], "tracker jump")
    assert [event.in_gap for event in motion.lines["gate"]] == [True]


def test_fast_movement_of_three_frames_is_not_a_jump(video):
    centres = make_horizontal_path([0, 20, 23, 43], [20, 20, 110, 110])
    motion = measure_centres(video, centres).motions[0]
    assert (len(motion.jump_frames), motion.path_length) == (0, pytest.approx(90, rel=0.1))
    assert motion.top_speed == pytest.approx(900, rel=0.2)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fps", [30, 240])
@pytest.mark.parametrize(
    ("knots_s", "accelerations"),
    [
        ([0, 0.5, 0.501, 1.1], [0, 0, -9.81, -9.81]),
        (
            [0, 0.3, 0.4, 0.5, 0.6, 1.3, 1.4, 1.5, 1.6, 2],
            [0, 0, 20, 20, -9.81, -9.81, 20, 20, 0, 0],
        ),
    ],
    ids=["drop", "throw and catch"],
)
def test_flight_excludes_the_hand(video, knots_s, accelerations, fps, seed):
    centres = add_noise(integrate_acceleration(fps, knots_s, accelerations), seed)
    (fit,) = measure_centres(video, centres, fps, scale=SCALE).motions[0].flights
    assert fit.magnitude == pytest.approx(GRAVITY_M_S2, rel=0.015)


def test_g_is_independent_of_camera_roll(video):
    rotation = np.array([[math.cos(0.25), math.sin(0.25)], [-math.sin(0.25), math.cos(0.25)]])
    motion = measure_centres(video, simulate_bounces(30)[0] @ rotation, scale=SCALE).motions[0]
    assert [fit.magnitude for fit in motion.flights] == pytest.approx([GRAVITY_M_S2] * 3, rel=1e-3)


def test_wrong_capture_rate_leaves_g_blank_with_its_reason(video):
    measurement = measure_centres(video, simulate_bounces(120)[0], fps=30, scale=SCALE)
    for columns, ay in (
        (measurement.to_columns("flights"), "ay"),
        (measurement.to_columns("summary"), "fit_ay"),
    ):
        assert np.isnan(columns["g"]).all()
        assert columns[ay][0] == pytest.approx(-GRAVITY_M_S2 / 16, rel=1e-3)
        assert "capture rate" in columns["reason"][0]


def test_uncertainty_of_a_range_fit_matches_its_error(video):
    times_s = np.arange(40) / 60
    flight = np.c_[100 * times_s, 1000 * times_s**2]
    measurement = measure_centres(video, add_noise(np.tile(flight, (50, 1)), 0, 0.4), 60)
    fits = [measurement.fit_parabola(0, start, start + 40) for start in range(0, 2000, 40)]
    error = np.sqrt(np.mean([(fit.ay + 2000) ** 2 for fit in fits]))
    assert np.mean([fit.ay_uncertainty for fit in fits]) == pytest.approx(error, rel=0.35)


def test_range_fit_skips_gaps_and_outliers_and_rejects_bad_arguments(video):
    centres, expected_vy, _ = simulate_bounces(30)
    centres[26] += 50
    measurement = measure_centres(video, centres, states={State.LOST: [33, 34]}, scale=SCALE)
    fit = measurement.fit_parabola(0, 18, 40)
    assert (fit.first_frame, fit.last_frame) == (18, 39)
    assert (fit.ay, fit.vy) == pytest.approx((-GRAVITY_M_S2, expected_vy[18]), rel=1e-3)
    expected_position = measurement.motions[0].position[[30]]
    assert fit.compute_positions(np.array([1.0])) == pytest.approx(expected_position, abs=1e-4)
    with pytest.raises(TrackerError, match="start=31 and end=37"):
        measurement.fit_parabola(0, 31, 37)
    with pytest.raises(TrackerError, match="target_id=4"):
        measurement.fit_parabola(4, 0, 20)


@pytest.mark.parametrize(
    ("x_values", "lost_frames", "expected_frames", "expected_events"),
    [
        ([101, 221, 221, 101], range(20, 60), (61, 40, 0), ["enters", "leaves"]),
        ([101, 221, 221, 221], range(20, 81), (71, 61, 0), ["enters"]),
        ([35, 155, 155, 35], range(21, 60), (39, 39, 0), ["enters", "leaves"]),
        ([101, 221, 40, 40], range(20, 60), (10, 0, 40), ["enters", "leaves"]),
        ([201, 321, 400, 400], range(20, 81), (20, 0, 61), []),
        ([20, 100, 100, 20], range(20, 60), (0, 0, 0), []),
    ],
    ids=["returns", "stays", "at boundary", "reappears outside", "leaves image", "outside"],
)
def test_hidden_time_counts_as_inside(
    video, x_values, lost_frames, expected_frames, expected_events
):
    centres = make_horizontal_path([0, 20, 60, 80], x_values)
    measurement = measure_centres(
        video, centres, states={State.LOST: lost_frames}, zones=(SHELTER,)
    )
    columns = measurement.to_columns("zones")
    frame_counts = [30 * columns[name][0] for name in ("inside_s", "hidden_s", "undetermined_s")]
    assert frame_counts == pytest.approx(expected_frames)
    assert measurement.to_columns("events")["event"] == expected_events


def create_leg_project(video, side=1):
    """Return a project of a moving hip, knee and ankle, and the knee's true angle and rate."""
    phases = 2 * np.pi * np.arange(60) / 30
    degrees, rates = 110 + 50 * np.sin(phases), 100 * np.pi * np.cos(phases)
    knee, thigh = 100 + 100j + np.arange(60), np.exp(0.3j * np.sin(phases / 2))
    project = create_project(video, np.zeros((60, 2)), scale=SCALE)
    joints = knee + 80 * thigh, knee, knee + 60 * thigh * np.exp(1j * side * np.radians(degrees))
    set_targets(project, [np.c_[joint.real, joint.imag] for joint in joints])
    return project, degrees, rates


@pytest.mark.parametrize("side", [1, -1])
def test_angle_and_distance_match_the_geometry(video, side):
    project, degrees, rates = create_leg_project(video, side)
    set_state(project.targets[2], [30], State.LOST)
    angles, distances = (Angle("knee", ("hip", "knee", "2")),), (Distance("gap", ("0", "Ankle")),)
    project.calibration = project.calibration.changed(angles=angles, distances=distances)
    measurement = measure(project, targets="hip", camera="still")
    assert list(measurement.motions) == [0]
    lengths = np.sqrt(0.25 - 0.24 * np.cos(np.radians(degrees)))
    length_rates = 0.12 * np.sin(np.radians(degrees)) * np.radians(rates) / lengths
    for relation, expected_values, expected_rates in (
        (measurement.angles["knee"], degrees, rates),
        (measurement.distances["gap"], lengths, length_rates),
    ):
        has_value, has_rate = np.isfinite([relation.values, relation.rates])
        assert relation.values[has_value] == pytest.approx(expected_values[has_value], rel=1e-3)
        tolerance = 0.03 * expected_rates.max()
        assert relation.rates[has_rate] == pytest.approx(expected_rates[has_rate], abs=tolerance)
        assert (has_value.sum(), relation.reasons[30]) == (59, "target 2: lost")
        assert has_rate.sum() >= 55
        assert (relation.reasons.astype(bool) == ~has_rate).all()


def test_coincident_targets_have_no_angle(video):
    project = create_project(video, np.zeros((20, 2)), angles=(Angle("a", ("0", "1", "2")),))
    set_targets(project, [[(20, 20)] * 20, [(90, 20)] * 20, [(90.5, 20)] * 20])
    angle = measure(project, camera="still").angles["a"]
    assert np.isnan(angle.values).all()
    assert set(angle.reasons) == {"the targets coincide"}


@pytest.mark.parametrize(
    ("names", "expected_message"),
    [(("hip", "toe"), "no target 'toe'"), (("hip", "0"), "different"), (("0", "leg"), "2 targets")],
)
def test_relation_needs_distinct_unambiguous_targets(video, names, expected_message):
    project, _, _ = create_leg_project(video)
    project.rename(1, "leg")
    project.rename(2, "leg")
    project.calibration = Calibration(distances=(Distance("gap", names),))
    with pytest.raises(TrackerError, match=expected_message):
        measure(project, camera="still")


def test_command_writes_flights_and_relations_with_their_plots(project, tmp_path):
    project.targets.clear()
    set_targets(project, [simulate_bounces(25, duration_s=2)[0], [(20, 20)] * 50, [(20, 200)] * 50])
    project.calibration = Calibration(scale=SCALE)
    save_project(project, tmp_path / "a.l2ecm")
    options = r"--angle=<script>$\x$膝=0,1,2", "--distance=gap=1,2", "--camera=still"
    output = invoke_cli("measure", tmp_path / "a.l2ecm", *options, "--out", tmp_path)
    assert output.count("g = 9.810 ± 0.035 m/s²") == 3
    assert [row["first_frame"] for row in read_csv_rows(tmp_path / "flights.csv")] == [
        "0",
        "14",
        "36",
    ]
    assert {
        (row["distance"], row["rate"]) for row in read_csv_rows(tmp_path / "distances.csv")
    } == {("0.9", "0")}
    assert float(read_csv_rows(tmp_path / "angles.csv")[0]["angle_deg"]) == pytest.approx(
        36.87, abs=0.01
    )
    parser, elements = HTMLParser(), []
    parser.handle_starttag = lambda tag, attributes: elements.append(
        dict(attributes).get("class", tag)
    )
    parser.feed((tmp_path / "motion.html").read_text("utf-8"))
    assert [elements.count(name) for name in ("fit", "img", "script")] == [3, 3, 0]


def test_tables_convert_to_dataframes_and_repr_is_short(video, monkeypatch):
    measurement = measure_centres(video, simulate_bounces(30)[0], states={State.LOST: [3]})
    table = measurement.to_dataframe()
    np.testing.assert_array_equal(table[["vx", "vy"]].to_numpy(), measurement.motions[0].velocity)
    assert (table.loc[3, "reason"], table["frame"].dtype) == ("lost", int)
    assert measurement.to_dataframe("angles").shape == (0, 7)
    assert max(len(repr(measurement)), len(repr(measurement.motions[0]))) < 120
    with pytest.raises(TrackerError, match="choose from motion, summary"):
        measurement.to_dataframe("speeds")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(TrackerError, match="pip install pandas"):
        measurement.to_dataframe()


@pytest.mark.parametrize("frame_count", range(1, 12))
def test_every_blank_of_a_short_track_has_a_reason(video, frame_count):
    centres = np.random.default_rng(frame_count).uniform(20, 200, (frame_count, 2))
    motion = measure_centres(video, centres, zones=(SHELTER,)).motions[0]
    assert (motion.reasons.astype(bool) == np.isnan(motion.acceleration[:, 0])).all()


def test_overwriting_removes_only_stale_tables_of_a_measurement(video, tmp_path):
    measure(create_project(video, simulate_bounces(30)[0]), tmp_path, camera="still")
    assert (tmp_path / "flights.csv").exists()
    (tmp_path / "angles.csv").write_text("joint,degrees\n")
    measure(create_project(video, np.full((9, 2), 50)), tmp_path, camera="still", overwrite=True)
    assert not (tmp_path / "flights.csv").exists()
    assert (tmp_path / "angles.csv").read_text() == "joint,degrees\n"


def test_path_length_is_blank_without_consecutive_frames(video):
    centres = np.c_[20 + 3.0 * np.arange(40), np.full(40, 100)]
    measurement = measure_centres(video, centres, states={State.LOST: range(1, 40, 2)})
    summary = measurement.to_dataframe("summary").iloc[0]
    assert summary.isna()["path_length"]
    assert summary["reason"] == "no two consecutive frames are measured"
    assert "no path" in describe_results(measurement)[0]
