"""Commands on a saved project lose no row, input or backup."""

import json
import os
import shutil
import sys
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from tests.app.commands import format_box_option, is_on_square, read_rows, run_command
from tests.app.test_projects import format_key_option
from tests.video.clips import get_ground_truth_box, render_frame, write_clip
from tracker import Result, State
from tracker.app import saved_projects
from tracker.app.recorders import LogRecorder
from tracker.errors import FileError
from tracker.project import Track, load_project, new_project, save_project, track_project
from tracker.project.document import MAX_ROWS

FRAME_COUNT = 30


@pytest.fixture(scope="module")
def tracked_directory(clip, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tracked")
    project = new_project(write_clip(directory / "clip.mp4", FRAME_COUNT))
    project.set_keyframe(0, 15, get_ground_truth_box(15))
    track_project(project)
    save_project(project, directory / "clip.l2ecm")
    return directory


@pytest.fixture
def original(tracked_directory):
    """The track of target 0 in clip.l2ecm, which is copied with clip.mp4 to the directory."""
    shutil.copytree(tracked_directory, ".", dirs_exist_ok=True)
    return load_track()


def load_track(target_id=0):
    return load_project("clip.l2ecm").targets[target_id].track


def list_logged_frames(path):
    return [int(row["frame"]) for row in read_rows(path)]


def remux_video(source_path, output_path):
    with av.open(source_path) as source, av.open(output_path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                output.mux(packet)


@pytest.mark.parametrize(
    ("options", "expected"),
    [("--end=10", range(10)), ("--start=20", range(20, 30)), ("--step=4", range(0, 30, 4))],
)
def test_a_span_limits_the_outputs_and_deletes_no_row(original, l2ecm, options, expected):
    assert not l2ecm("track", "clip.l2ecm", options, "--csv=a.csv")
    assert list_logged_frames("a.csv") == list(expected)
    assert load_track() == original
    assert not l2ecm("track", "clip.l2ecm", "--csv=b.csv")
    assert list_logged_frames("b.csv") == list(range(FRAME_COUNT))


@pytest.mark.parametrize("edit", ["--method=tuzel", format_key_option(18, square=1)])
def test_a_limited_run_tracks_an_edit_only_within_its_span(original, l2ecm, edit):
    assert not l2ecm("track", "clip.l2ecm", edit, "--start=15", "--end=22")
    track, inside, outside = load_track(), slice(19, 22), [*range(15), *range(22, 30)]
    assert track.select_frames(outside) == original.select_frames(outside)
    assert track.select_frames(inside) != original.select_frames(inside)
    assert track.has_row.all()
    assert not load_project("clip.l2ecm").is_finished
    assert not l2ecm("track", "clip.l2ecm")
    assert load_project("clip.l2ecm").is_finished
    assert load_track().select_frames(inside) == track.select_frames(inside)


def test_a_wider_span_extends_the_project(original, l2ecm):
    options = format_key_option(10), "--start=10", "--end=16", "--step=2", "--project=a.l2ecm"
    assert not l2ecm("track", "clip.mp4", *options)
    assert not l2ecm("track", "a.l2ecm", "--start=13", "--end=21", "--csv=a.csv")
    assert list_logged_frames("a.csv") == [14, 16, 18, 20]
    has_row = load_project("a.l2ecm").targets[0].track.has_row
    assert np.flatnonzero(has_row).tolist() == list(range(10, 21, 2))


def test_imported_rows_are_replaced_only_on_request(original, l2ecm):
    project, rows = load_project("clip.l2ecm"), Track.empty(FRAME_COUNT)
    for index in range(15):
        rows[index] = Result(np.add(get_ground_truth_box(index), 3), 1.0, State.TRACKING)
    project.import_rows(0, rows)
    save_project(project, "clip.l2ecm")
    assert not l2ecm("track", "clip.l2ecm", format_box_option(0, 1), format_key_option(20))
    assert load_track().select_frames(slice(15)) == rows.select_frames(slice(15))
    assert not l2ecm("track", "clip.l2ecm", "--retrack=0", "--start=10", "--end=12")
    is_imported = load_project("clip.l2ecm").targets[0].is_imported
    assert np.flatnonzero(~is_imported[1:15]).tolist() == [9, 10]
    assert not l2ecm("track", "clip.l2ecm", "--retrack=0,8,30", "--csv=a.csv")
    is_kept = (load_track().boxes == rows.boxes).all(axis=1)
    assert np.flatnonzero(is_kept).tolist() == list(range(8))
    assert all(is_on_square(row, int(row["target"])) for row in read_rows("a.csv"))


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.mov", "clip.mp4"])
def test_a_remuxed_video_still_opens(original, l2ecm, name):
    Path("clip.mp4").rename("first.mp4")
    remux_video("first.mp4", "second.mkv")
    remux_video("second.mkv", name)
    assert Path(name).read_bytes() != Path("first.mp4").read_bytes()
    if name.startswith("clip"):
        assert saved_projects.find_saved_project(Path(name)).path == Path("clip.l2ecm")
    assert not l2ecm("track", name, "--project=clip.l2ecm")
    assert load_track() == original
    assert not l2ecm("track", "clip.l2ecm", format_key_option(25, 1), "--csv=a.csv")
    assert all(is_on_square(row, int(row["target"])) for row in read_rows("a.csv"))


def test_another_encoding_is_accepted_only_with_relink(original, l2ecm):
    write_clip("rotated.mp4", FRAME_COUNT, rotation=180)
    write_clip("short.mp4", FRAME_COUNT - 1)
    write_clip("clip.mp4", FRAME_COUNT, options={"crf": "30"})
    assert "--relink" in l2ecm("track", "clip.l2ecm")
    assert "another video" in l2ecm("track", "rotated.mp4", "--project=clip.l2ecm")
    assert "30 frames" in l2ecm("track", "short.mp4", "--project=clip.l2ecm", "--relink")
    assert "existing project" in l2ecm("track", "clip.mp4", "--relink")
    assert not l2ecm("track", "clip.l2ecm", "--relink")
    assert not l2ecm("track", "clip.l2ecm")
    assert load_track() == original


def test_force_keeps_every_backup(original, l2ecm):
    versions = []
    for end in (2, 3):
        versions.append(Path("clip.l2ecm").read_bytes())
        options = format_box_option(0), f"--end={end}", "--project=clip.l2ecm", "--force"
        assert not l2ecm("track", "clip.mp4", *options)
    assert [Path(f"clip.l2ecm{suffix}").read_bytes() for suffix in (".old", ".old.2")] == versions
    assert "backup" in l2ecm("track", "clip.l2ecm", "--csv=clip.l2ecm.old.2", "--force")


def test_a_failed_run_leaves_the_old_outputs(original, l2ecm, monkeypatch):
    def write_until_full(recorder, tracked, write=LogRecorder.write):
        if tracked.frame.index == 5:
            raise FileError("The disk is full.")
        write(recorder, tracked)

    for name in ("a.csv", "a.mp4"):
        Path(name).write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    command = "track", "clip.mp4", format_box_option(0), "--csv=a.csv", "--video=a.mp4", "--force"
    with monkeypatch.context() as patch:
        patch.setattr(LogRecorder, "write", write_until_full)
        assert "disk is full" in l2ecm(*command)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert not l2ecm(*command, "--end=8")
    assert (set(Path().iterdir()), list_logged_frames("a.csv")) == (set(before), list(range(8)))


def test_absence_options_each_mark_a_range(l2ecm, capfd):
    Path("images").mkdir()
    other_shot = cv2.resize(
        np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8), (320, 240)
    )
    for index in range(40):
        cv2.imwrite(
            f"images/{index:02}.jpg", other_shot if 20 <= index < 30 else render_frame(index)
        )
    options = "--absent-before=0,3", "--absent=0,12,14", "--absent-shot=0,1s", "--fps=25"
    assert not l2ecm("track", "images", format_key_option(8), *options, "--csv=a.csv")
    assert "absent on frames 20-29" in capfd.readouterr().err
    assert list_logged_frames("a.csv") == [*range(3, 12), *range(14, 20), *range(30, 40)]
    assert all(is_on_square(row, 0) for row in read_rows("a.csv"))


def test_invalid_ranges_leave_the_project_unchanged(original, l2ecm):
    before = Path("clip.l2ecm").read_bytes()
    for option, cause in [
        ("--absent=0,10,20", "keyframe on frame 15"),
        ("--absent=0,20,10", "contains no frame"),
        ("--absent=0,1,2,3", "TARGET,START,END"),
        ("--absent-before=7,5", "no target 7"),
        ("--absent-before=ball,5", "TARGET,FRAME"),
        ("--absent-shot=0,99", "frames 0 to 29"),
        ("--absent-shot=0,3", "keyframe on frame 15"),
        ("--retrack=0,3", "TARGET,START,END"),
        ("--start=30", "no readable frame"),
    ]:
        assert cause in l2ecm("track", "clip.l2ecm", option)
    assert Path("clip.l2ecm").read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced address-space limit")
def test_a_project_beyond_the_memory_limit_is_an_error(original):
    import resource

    document = json.loads(Path("clip.l2ecm").read_bytes())
    document["times_s"] = list(range(100_000))
    template = document["targets"][0]
    document["targets"] = [template | {"number": index} for index in range(MAX_ROWS // 100_000)]
    Path("clip.l2ecm").write_text(json.dumps(document))
    result = run_command(
        *("export", "clip.l2ecm", "--format=csv", "--out=a.csv"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert result.returncode == 1
    assert "not enough memory to open" in result.stderr
