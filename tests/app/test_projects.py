"""`l2ecm track` on projects, with no display."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.app.commands import (
    format_box_option,
    is_on_square,
    read_rows,
    start_command,
    wait_until,
)
from tests.video.clips import decode_frame_index, get_ground_truth_box, write_clip, zero_bytes
from tests.video.mjpeg import MjpegCamera
from tests.video.reading import read_all_frames
from tracker import TrackerError
from tracker.app import saved_projects
from tracker.app.positions import Seconds, parse_position
from tracker.app.summary import summarise_project
from tracker.project import load_project, new_project, save_project


def format_key_option(index, target=0, square=None):
    box = get_ground_truth_box(index, target if square is None else square)
    return "--key=" + ",".join(map(str, (target, index, *box)))


@pytest.fixture
def project_path(clip, l2ecm):
    shutil.copy(clip, "clip.mp4")
    options = (
        format_key_option(20),
        "--label=0=ball",
        "--end=30",
        "--project=clip.l2ecm",
        "--no-window",
    )
    assert not l2ecm("track", "clip.mp4", *options)
    return Path("clip.l2ecm")


def test_keyframes_are_added_to_a_project_in_any_order(project_path, l2ecm, capfd):
    capfd.readouterr()
    keyframe_options = format_key_option(5), format_key_option(8, 1), "--absent=1,25"
    assert not l2ecm("track", project_path, *keyframe_options, "--csv=a.csv", "--video=a.mp4")
    assert "Target 0 (ball) on frame 29" in capfd.readouterr().err
    rows = read_rows("a.csv")
    expected = [(i, n) for i in range(30) for n in (0, 1) if i < 25 or n == 0]
    assert [(int(row["frame"]), int(row["target"])) for row in rows] == expected
    assert all(is_on_square(row, int(row["target"])) for row in rows)
    assert len(read_all_frames("a.mp4")) == 30
    assert not l2ecm(
        "track",
        "clip.mp4",
        *keyframe_options[::-1],
        format_key_option(20),
        "--end=30",
        "--csv=b.csv",
    )
    assert read_rows("b.csv") == rows
    assert {path.suffix for path in Path().iterdir()} == {".mp4", ".csv", ".l2ecm"}


def test_keyframes_on_two_objects_give_uncertain_frames_in_the_summary(project_path, l2ecm, capfd):
    assert not l2ecm("track", project_path, format_key_option(10, 0, square=1))
    assert "Uncertain on frames 11-19." in capfd.readouterr().err


def test_the_log_is_the_same_with_and_without_a_project(clip, l2ecm):
    command = "track", clip, format_box_option(5), format_box_option(5, 1), "--step=2"
    assert not l2ecm(*command, "--start=5", "--end=25", "--csv=a.csv")
    assert not l2ecm(*command, "--start=0.2s", "--end=0:01", "--csv=b.csv")
    assert not l2ecm(*command, "--start=190ms", "--end=1s", "--csv=c.csv", "--project=c.l2ecm")
    assert Path("a.csv").read_text() == Path("b.csv").read_text() == Path("c.csv").read_text()


def test_a_moved_video_is_relinked_once_and_a_changed_one_is_rejected(project_path, l2ecm):
    Path("clip.mp4").rename("moved.mp4")
    assert "--project" in l2ecm("track", project_path)
    assert not l2ecm("track", "moved.mp4", "--project", project_path)
    assert not l2ecm("track", project_path, "--csv=a.csv")
    assert len(read_rows("a.csv")) == 30
    write_clip("moved.mp4", 30, first_index=1)
    assert "has changed" in l2ecm("track", project_path)


def test_invalid_input_is_rejected_without_modifying_the_project(project_path, l2ecm):
    before = project_path.read_bytes()
    for options, cause in [
        ("clip.l2ecm --key=0,500,1,2,9,9", "frames 0 to 99"),
        ("clip.l2ecm --key=0,50,1,2,9,9", "excluded by"),
        ("clip.l2ecm --key=0,50,1,2,9,9", "the project's span is frames 0 to"),
        ("clip.l2ecm --key=0,5,1,2,9", "TARGET,FRAME"),
        ("clip.l2ecm --key=0,5,1,2,0,9", "is empty"),
        ("clip.l2ecm --key=-1,5,1,2,9,9", "numbered from 0"),
        ("clip.l2ecm --key=0,5,1,2,9,9 --key=0,5,2,2,9,9", "two keyframes"),
        ("clip.l2ecm --absent=3,5", "no box anywhere"),
        ("clip.l2ecm --label=3=cat", "no target 3"),
        ("clip.l2ecm --label=cat", "TARGET=NAME"),
        ("clip.l2ecm --start=1.5", "neither a frame"),
        ("clip.l2ecm --start=1:00", "after the last frame"),
        ("clip.l2ecm --csv=clip.l2ecm --force", "is an input"),
        ("clip.l2ecm --record=a.mp4", "for live video"),
        ("clip.mp4 --project=clip.l2ecm --fps=10", "omit --fps"),
        ("absent.l2ecm", "no file"),
        ("clip.mp4 --box=1,2,9,9 --project=clip.l2ecm", "l2ecm track clip.l2ecm"),
        ("clip.mp4 --box=1,2,9,9 --project=a.json", "ends in .l2ecm"),
        ("clip.mp4 --box=1,2,9,9 --project=no/a.l2ecm", "no directory"),
    ]:
        assert cause in l2ecm("track", *options.split())
    assert (project_path.read_bytes(), len(list(Path().iterdir()))) == (before, 2)
    assert not l2ecm(
        "track", "clip.mp4", format_box_option(0), "--end=2", "--project", project_path, "--force"
    )
    assert Path("clip.l2ecm.old").read_bytes() == before


def test_a_keyframe_on_a_missing_frame_is_rejected(l2ecm):
    path = write_clip(Path("a.mp4"), 72, muxer_options={"movflags": "faststart"})
    zero_bytes(path, 0.4, path.stat().st_size // 8)
    missing = min({*range(72)} - {frame.index for frame in read_all_frames(path)})
    assert f"Frame {missing} is missing" in l2ecm("track", path, format_key_option(missing))


def test_a_saved_project_is_found_and_its_path_is_not_reused(project_path, monkeypatch, tmp_path):
    video, other = Path("clip.mp4"), write_clip(Path("clip.mkv"), 3)
    assert saved_projects.find_saved_project(video)[0] == project_path
    assert saved_projects.find_saved_project(other) is None
    assert saved_projects.find_unused_path(other) == Path("clip-2.l2ecm")
    save_project(new_project(other), "clip-2.l2ecm")
    assert [saved_projects.find_saved_project(path)[0].stem for path in (video, other)] == [
        "clip",
        "clip-2",
    ]
    write_clip(other, 4)
    with pytest.raises(TrackerError, match=r"has changed since clip-2\.l2ecm"):
        saved_projects.find_saved_project(other)

    def deny_current_directory(directory):  # File permissions do not apply to root.
        if directory == Path():
            raise PermissionError

    monkeypatch.setattr(saved_projects, "make_writable_directory", deny_current_directory)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert saved_projects.find_unused_path(video) == tmp_path / "home/l2ecm/clip.l2ecm"
    assert saved_projects.find_saved_project(video)[0] == project_path


def test_a_newer_empty_project_does_not_hide_a_saved_one(project_path):
    save_project(new_project("clip.mp4"), "clip-2.l2ecm")
    assert "no targets" in next(summarise_project(load_project("clip-2.l2ecm")).format_targets())
    os.utime(project_path, (0, 0))
    assert saved_projects.find_saved_project(Path("clip.mp4"))[0] == project_path


def test_a_forced_recording_keeps_the_old_project_and_an_implicit_video(project_path, clip, l2ecm):
    before = project_path.read_bytes()
    with MjpegCamera() as camera:
        options = format_box_option(0), "--project", project_path, "--end=3", "--force"
        assert "would replace clip.mp4" in l2ecm("track", camera.url, *options)
        assert Path("clip.mp4").read_bytes() == clip.read_bytes()
        options = format_box_option(0), "--record=clip.mkv", "--end=3", "--force"
        assert not l2ecm("track", camera.url, *options)
    assert Path("clip.l2ecm.old").read_bytes() == before


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_live_run_is_recorded_and_corrected_later(clip, l2ecm, name):
    if not hasattr(signal, "SIGKILL"):
        pytest.skip("needs POSIX signals")
    options = format_box_option(0), "--record=live.mp4", "--csv=a.csv"
    with MjpegCamera() as camera, start_command("track", camera.url, *options) as process:
        wait_until(lambda: len(read_rows("a.csv")) > 45)
        process.send_signal(getattr(signal, name))
        process.wait()
    frames, logged = read_all_frames("live.mp4"), read_rows("a.csv")
    if name == "SIGTERM":
        project = load_project("live.l2ecm")
        assert project.is_finished
        assert project.times_s == pytest.approx([frame.time_s for frame in frames])
        assert project.targets[0].track.boxes[:, 0].tolist() == [float(row["x"]) for row in logged]
    rendered_indices = np.array([decode_frame_index(frame.image) for frame in frames])
    key = "--key=1,5," + ",".join(map(str, get_ground_truth_box(rendered_indices[5], 1)))
    assert not l2ecm("track", "live.l2ecm", key, "--csv=b.csv")
    rows = [row for row in read_rows("b.csv") if row["target"] == "1"]
    assert len(rows) == len(frames) > 10
    assert all(
        is_on_square(row | {"frame": rendered_indices[int(row["frame"])]}, 1) for row in rows[3:8]
    )
    assert load_project("live.l2ecm").targets[0].keyframes == {0: get_ground_truth_box(0)}


def test_live_video_accepts_time_bounds(clip, l2ecm):
    with MjpegCamera() as camera:
        assert not l2ecm(
            "track", camera.url, format_box_option(0), "--start=.2s", "--end=1s", "--csv=a"
        )
        assert "at most 200" in l2ecm(
            "track", camera.url, format_box_option(0), "--end=2", "--label=0=" + "x" * 201
        )
        assert "only once" in l2ecm("track", camera.url, format_key_option(0))
    times_s = [float(row["time_s"]) for row in read_rows("a")]
    assert 0.199 < min(times_s) <= max(times_s) < 1


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("4.5s", 4.5),
        ("4,5 S", 4.5),
        ("1:30", 90),
        ("1:02:03.5", 3723.5),
        ("1m30s", 90),
        ("5ms", 0.005),
    ],
)
def test_time_formats(text, seconds):
    assert isinstance(parse_position(text), Seconds)
    assert parse_position(text) == pytest.approx(seconds)
