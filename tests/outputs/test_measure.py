from fractions import Fraction
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_filter

from benchmarks.projectile import GRAVITY_M_S2, Throw
from tests.outputs.projects import (
    LOST_FRAMES,
    invoke_cli,
    make_trajectory_project,
    read_csv_rows,
    set_state,
)
from tests.video.clips import get_ground_truth_box, write_clip
from tracker import (
    State,
    TrackerError,
    load_project,
    measure,
    new_project,
    save_project,
    track_project,
)
from tracker.outputs.measuring.smoothing import smooth_trajectory
from tracker.project import Calibration
from tracker.project.calibration import Floor, Line, Scale, Zone

SCALE_OPTION = "--scale=10,200,310,200,1.5"
GATE_LINE = Line("gate", (160, 20), (160, 200))
PEN_ZONE = Zone("pen", ((160, 20), (300, 20), (300, 200), (160, 200)))


def measure_path(clip, centres, times_s=None, lost=(), **calibration):
    project = make_trajectory_project(clip, centres, times_s)
    set_state(project.targets[0], lost, State.LOST)
    project.calibration = Calibration(**calibration)
    return measure(project).motions[0]


def make_linear_path(*x_values, frames=20, y=100):
    """Return centres that move at constant speed from each x to the next."""
    knots = np.arange(len(x_values)) * frames
    x = np.interp(np.arange(knots[-1] + 1), knots, x_values)
    return np.c_[x, np.full_like(x, y)]


def make_jitter(count, amplitude_px=2):
    return np.random.default_rng(0).uniform(-amplitude_px, amplitude_px, (count, 2))


@pytest.mark.parametrize(
    "case", [{}, {"has_variable_frame_rate": True}, {"fps": 60, "playback_fps": 15}], ids=str
)
def test_gravity_is_recovered_from_tracked_projectile(tmp_path, case):
    project = Throw(**case).create_project(tmp_path / "throw.mp4")
    track_project(project)
    motion = measure(project).motions[0]
    assert motion.parabola.ay == pytest.approx(-GRAVITY_M_S2, rel=0.02)
    assert np.nanmedian(motion.acceleration[:, 1]) == pytest.approx(-GRAVITY_M_S2, rel=0.02)


def test_tracked_counts_are_exact_and_stationary_target_has_zero_path_length(tmp_path):
    project = new_project(write_clip(tmp_path / "a.mp4", 210))
    project.set_keyframes([(0, 0, get_ground_truth_box(0)), (1, 0, (4, 110, 40, 40))])
    track_project(project)
    project.calibration = Calibration(lines=(GATE_LINE,), zones=(PEN_ZONE,))
    moving, stationary = measure(project).motions.values()
    assert [event.kind for event in moving.lines["gate"]] == ["rightward", "leftward"]
    assert moving.zones["pen"].entry_count == 1
    assert moving.zones["pen"].inside_s == pytest.approx(40 * np.pi / 25, abs=0.2)
    assert (stationary.path_length, stationary.lines["gate"]) == (0, [])


def test_smoothing_matches_scipy_savgol_filter_on_uniform_timestamps():
    points = np.random.default_rng(0).normal(size=(40, 2))
    for order, actual in enumerate(smooth_trajectory(np.arange(40) / 25, points, [range(40)], 9)):
        cubic, parabola = (savgol_filter(points, 9, n, order, 1 / 25, axis=0) for n in (3, 2))
        assert actual == pytest.approx(np.r_[parabola[:4], cubic[4:-4], parabola[-4:]])


@given(st.lists(st.floats(0.005, 0.2), min_size=3, max_size=40), st.sampled_from([3, 5, 9, 25]))
def test_parabola_derivatives_are_exact_on_irregular_timestamps(steps, window_length):
    times = 1000 + np.cumsum(steps)
    elapsed = times[:, None] - 1000
    points = (3, -2) * elapsed + (0, -4.9) * elapsed**2
    _, velocity, acceleration = smooth_trajectory(times, points, [range(len(times))], window_length)
    assert velocity == pytest.approx((3, -2) + (0, -9.8) * elapsed, abs=1e-4)
    assert acceleration == pytest.approx(np.tile((0, -9.8), (len(times), 1)), abs=1e-3)


def test_derivatives_and_path_length_do_not_span_gaps(clip):
    centres = make_linear_path(20, 60, frames=40)
    centres[15:] += (150, 50)
    times_s = np.arange(41) / 25
    times_s[30] = np.nan  # This frame is missing from the video.
    centres[31:] += (0, 30)
    motion = measure_path(clip, centres, times_s, lost=[10, 11, 13, 14])
    assert np.flatnonzero(np.isnan(motion.position[:, 0])).tolist() == [10, 11, 13, 14]
    assert np.flatnonzero(np.isnan(motion.speed)).tolist() == [10, 11, 12, 13, 14]
    assert motion.speed[np.isfinite(motion.speed)] == pytest.approx(25)
    assert motion.path_length == pytest.approx(9 + 14 + 9)


def test_outlier_is_replaced_and_bounce_is_kept(clip):
    centres = make_linear_path(20, 140, 20)
    centres[8] += (120, 15)
    motion = measure_path(clip, centres, lines=(GATE_LINE,))
    assert (motion.outlier_frames.tolist(), motion.lines["gate"]) == ([8], [])
    assert motion.position[8, 0] == centres[8, 0]
    assert motion.speed[:15] == pytest.approx(150)


def test_path_length_excludes_jitter(clip):
    angles = np.linspace(0, 2 * np.pi, 300)
    circle = 120 + 80 * np.c_[np.cos(angles), np.sin(angles)]
    oscillation = np.c_[160 + 60 * np.sin(5 * angles), np.full(300, 100)]
    assert measure_path(clip, 100 + make_jitter(300, 1.5)).path_length == 0
    for path, length in (
        (circle, 160 * np.pi),
        (oscillation, 1200),
        (make_linear_path(20, 80, frames=299), 60),
    ):
        measured = measure_path(clip, path + make_jitter(300, 0.7)).path_length
        assert measured == pytest.approx(length, rel=0.02)


def test_jitter_at_boundary_counts_as_one_crossing(clip):
    centres = make_linear_path(100, 160, 160, 160, 220, 160, 160, 220, 160, 160, 100)
    motion = measure_path(
        clip, centres + make_jitter(len(centres)), lines=(GATE_LINE,), zones=(PEN_ZONE,)
    )
    assert [event.kind for event in motion.lines["gate"]] == ["rightward", "leftward"]
    assert [event.kind for event in motion.zones["pen"].events] == ["enters", "leaves"]


def test_crossing_times_are_interpolated_and_occupancy_includes_hidden_time(clip):
    motion = measure_path(
        clip, make_linear_path(101, 221, 101), lost=[15, 16], lines=(GATE_LINE,), zones=(PEN_ZONE,)
    )
    assert [event.time_s for event in motion.lines["gate"]] == pytest.approx([59 / 150, 181 / 150])
    assert motion.zones["pen"][:2] == (pytest.approx(21 / 25), False)


def test_passing_beyond_line_endpoint_is_not_a_crossing(clip):
    assert (
        measure_path(clip, make_linear_path(100, 220, y=220), lines=(GATE_LINE,)).lines["gate"]
        == []
    )


def test_crossing_during_gap_is_flagged(clip):
    motion = measure_path(clip, make_linear_path(100, 220), lost=range(8, 13), lines=(GATE_LINE,))
    (crossing,) = motion.lines["gate"]
    assert (crossing.frame, crossing.in_gap) == (13, True)


def test_zone_narrower_than_jitter_counts_an_entry(clip):
    zone = Zone("narrow", ((158, 20), (162, 20), (162, 200), (158, 200)))
    motion = measure_path(clip, make_linear_path(150, 170), zones=(zone,))
    assert motion.zones["narrow"].entry_count == 1


def test_floor_homography_recovers_world_coordinates(clip):
    def project_to_image(x, y):
        return 160 + 200 * (x - 1) / (y + 3), 20 + 500 / (y + 3)

    floor = Floor(
        tuple(project_to_image(*corner) for corner in ((0, 0), (2, 0), (2, 4), (0, 4))), 2, 4
    )
    world_points = np.linspace((0.2, 0.5), (1.7, 2.5), 51)
    foot_pixels = np.array([*(project_to_image(*point) for point in world_points), (160, 15)])
    motion = measure_path(clip, foot_pixels - (0, 10), floor=floor, point="bottom")
    assert motion.position[:-1] == pytest.approx(world_points, abs=1e-4)
    assert motion.speed[:-1] == pytest.approx(1.25, abs=1e-3)
    assert np.isnan(motion.position[-1]).all()  # Above the horizon.


def test_scale_accounts_for_pixel_aspect_ratio(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", 2, pixel_aspect=Fraction(2))
    motion = measure_path(clip, make_linear_path(100, 150), scale=Scale((0, 0), (0, 100), 1))
    assert motion.path_length == pytest.approx(1)


def test_command_writes_world_units_and_saves_calibration(project_path, tmp_path):
    invoke_cli(
        "measure", project_path, SCALE_OPTION, "--unit", "m", "--origin=60,80", "--out", "a/b"
    )
    rows = [row for row in read_csv_rows(tmp_path / "a/b/motion.csv") if row["target"] == "0"]
    assert [int(row["frame"]) for row in rows] == list(range(50))
    x, y, _, _ = get_ground_truth_box(12)
    time_and_position = [float(rows[12][name]) for name in ("time_s", "x", "y")]
    assert time_and_position == pytest.approx([0.48, (x - 40) / 200, (60 - y) / 200])
    columns = ("x", "y", "vx", "vy", "speed", "ax", "ay")
    assert {rows[frame][name] for frame in LOST_FRAMES for name in columns} == {""}
    geometry_options = "--zone=pen=0,0,100,100", "--line=100,0,100,240"
    output = invoke_cli(
        "measure",
        project_path,
        "--unit=Centimetres",
        "--target=BALL",
        *geometry_options,
        "--out=cm",
    )
    assert "Scale: 150 cm over 300.0 px." in output
    assert float(read_csv_rows(tmp_path / "cm/motion.csv")[12]["x"]) == pytest.approx((x - 40) / 2)
    assert [row["crossings"] for row in read_csv_rows(tmp_path / "cm/lines.csv")] == ["1", "0"]
    assert load_project(project_path).calibration.zones[0].name == "pen"
    invoke_cli(
        "measure", project_path, "--reset", "--start=10", "--end=0.6s", "--out=cm", "--force"
    )
    assert load_project(project_path).calibration == Calibration()
    assert [row["unit"] for row in read_csv_rows(tmp_path / "cm/motion.csv")] == ["px"] * 10
    assert not (tmp_path / "cm/lines.csv").exists()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (f"{SCALE_OPTION} --unit=kg", "not a unit of length"),
        ("--unit=m", "without --scale"),
        ("--scale=10,10,10,10,1", "no length"),
        ("--scale=10,10,90,10,0", "above zero"),
        ("--scale=10,10,90,10,nan", "above zero"),
        ("--scale=10,10,90,10,1,5", "LENGTH"),
        ("--floor=0,0,9,0,0,9,9,9,1,1", "in order"),
        (f"{SCALE_OPTION} --floor=0,0,9,0,9,9,0,9,1,1", "not both"),
        ("--origin=inf,0", "point of .* is invalid"),
        ("--capture-fps=0", "above zero"),
        ("--zone=a=0,0,0,5", "no area"),
        ("--line=a=1,1,9,9 --line=a=2,2,9,9", "called 'a'"),
        ("--target=7", r"no target '7'.* 0 \(ball\), 1 \(cube\)"),
        ("--smooth=4", "odd"),
        ("--start=soon", "neither a frame"),
        ("--start=90", "frame"),
    ],
)
def test_invalid_option_raises_and_writes_nothing(
    project_path, tmp_path, options, expected_message
):
    before = project_path.read_bytes()
    with pytest.raises(TrackerError, match=expected_message):
        invoke_cli("measure", project_path, *options.split(), "--out=results")
    assert project_path.read_bytes() == before
    assert not (tmp_path / "results").exists()


def test_names_are_escaped_and_absent_target_has_zero_occupancy(project, tmp_path):
    name = '=1+1;@A1<script>alert("$x$")</script>\0'
    project.rename(0, name)
    project.calibration = Calibration(zones=(Zone(name, PEN_ZONE.corners),), lines=(GATE_LINE,))
    project.set_keyframe(2, 0, None)
    measure(project, tmp_path)
    (row, _, absent_row) = read_csv_rows(tmp_path / "zones.csv")
    assert row["zone"] == row["label"] == "'=1+1;'@A1<script>alert(\"$x$\")</script>\\x00"
    assert absent_row["inside_s"] == "0"
    parser, tags = HTMLParser(), set()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed((tmp_path / "motion.html").read_text("utf-8"))
    assert {"svg", "image", "polyline", "img"} <= tags
    assert "script" not in tags


@pytest.mark.parametrize(
    ("command", "output_path"),
    [
        ("measure --out=.", "motion.csv"),
        ("export --format=coco --out=set", "set/notes.txt"),
        ("render --effect=blur --out=out.mp4", "out.mp4"),
    ],
)
def test_existing_output_or_missing_video_fails_without_overwriting(
    project_path, tmp_path, command, output_path
):
    (tmp_path / output_path).parent.mkdir(exist_ok=True)
    (tmp_path / output_path).write_text("existing content")
    with pytest.raises(TrackerError, match="--force"):
        invoke_cli(*command.split(), project_path)
    project = load_project(project_path)
    project.video = project.video._replace(path=tmp_path / "missing.mp4")
    save_project(project, project_path)
    with pytest.raises(TrackerError, match=r"missing\.mp4, does not exist"):
        invoke_cli(*command.split(), project_path, "--force")
    assert (tmp_path / output_path).read_text() == "existing content"
