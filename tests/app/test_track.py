"""`l2ecm track` and `l2ecm demo` with no display."""

import json
import os
import re
import signal
from pathlib import Path
lazy import resource  # POSIX only.

import numpy as np
import pytest

from tests.app.commands import (
    TIMEOUT_S,
    format_box_option,
    is_on_square,
    read_rows,
    run_command,
    start_command,
    wait_until,
)
from tests.video.clips import get_ground_truth_box, write_clip
from tests.video.mjpeg import MjpegCamera, encode_jpeg_frame
from tests.video.reading import decode_images_strictly, read_all_frames
from tracker import Box
from tracker.evaluation.scenes import Scene
from tracker.recognition import detector
from tracker.video.live import LiveOptions
from tracker.video.source import open_source

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def test_two_targets_are_written_to_every_output(clip):
    frames = ("--start", 10, "--end", 40, "--step", 2)
    outputs = ("--csv", "a.csv", "--jsonl", "-", "--video", "a.mp4")
    result = run_command(
        "track", clip, format_box_option(10), format_box_option(10, 1), *frames, *outputs
    )
    assert result.returncode == 0
    assert re.search("no display.*Warming up.*15/15.*Tracked 15 frames", result.stderr, re.DOTALL)
    rows = read_rows("a.csv")
    assert ",".join(rows[0]) == "frame,time_s,target,x,y,width,height,confidence,state"
    assert [(int(r["frame"]), float(r["time_s"]), int(r["target"])) for r in rows] == [
        (index, index / 25, target) for index in range(10, 40, 2) for target in (0, 1)
    ]
    assert all(is_on_square(row, int(row["target"])) for row in rows)
    lines = map(json.loads, result.stdout.splitlines())
    assert [{name: str(value) for name, value in line.items()} for line in lines] == rows
    assert [frame.time_s for frame in read_all_frames("a.mp4")] == pytest.approx(
        np.arange(15) * 0.08
    )


def test_a_run_with_no_output_reports_that_nothing_was_saved(clip, l2ecm, capfd):
    for options, is_reported in (((), True), (("--csv", "-"), False), (("--csv", "a.csv"), False)):
        assert not l2ecm("track", clip, format_box_option(0), "--end", 3, *options)
        assert ("Nothing was saved" in capfd.readouterr().err) == is_reported


def test_ground_truth_gives_the_initial_box_and_the_scores(clip, l2ecm, capfd):
    np.savetxt("truth.txt", [get_ground_truth_box(index) for index in range(100)], "%d", ",")
    assert not l2ecm("track", clip, "--truth", "truth.txt", "--start", 5, "--end", 25)
    assert "Successful frames: 20 of 20" in capfd.readouterr().err


def test_ground_truth_is_validated_as_in_evaluate(clip, l2ecm, capfd):
    np.savetxt("truth.txt", [get_ground_truth_box(index) for index in range(90, 100)], "%d", ",")
    assert "--first-frame 90 " in l2ecm("track", clip, "--truth", "truth.txt", "--csv", "a.csv")
    assert not Path("a.csv").exists()
    assert not l2ecm("track", clip, "--truth", "truth.txt", "--first-frame", 90, "--start", 90)
    assert "Successful frames: 10 of 10" in capfd.readouterr().err


def test_no_score_is_reported_if_the_decoded_video_is_shorter_than_the_ground_truth(
    clip, l2ecm, capfd
):
    content = write_clip(Path("a.mp4"), 30, muxer_options={"movflags": "faststart"}).read_bytes()
    Path("a.mp4").write_bytes(content[: len(content) * 2 // 3])
    np.savetxt("truth.txt", [get_ground_truth_box(index) for index in range(30)], "%d", ",")
    assert "rows for 30 frames" in l2ecm("track", "a.mp4", "--truth", "truth.txt")
    assert "Success" not in capfd.readouterr().err


def test_each_detected_person_becomes_a_target(clip, l2ecm, monkeypatch):
    people = [detector.Detection(Box(*get_ground_truth_box(0, square)), 1.0) for square in (1, 0)]
    monkeypatch.setattr(detector, "detect_people", lambda _: people)
    assert not l2ecm("track", clip, "--detect", "people", "--end", 5, "--csv", "a.csv")
    assert len(read_rows("a.csv")) == 10
    assert all(is_on_square(row, 1 - int(row["target"])) for row in read_rows("a.csv"))


def test_method_and_config_select_the_tracker(clip, l2ecm):
    Path("tuzel.yaml").write_text("method: tuzel")
    choices = {
        "default": [],
        "named": ["--method", "tuzel"],
        "file": ["--config", "tuzel.yaml"],
        "both": ["--config", "tuzel.yaml", "--method", "hybrid"],
    }
    for name, options in choices.items():
        assert not l2ecm("track", clip, format_box_option(0), "--end", 5, "--csv", name, *options)
    assert read_rows("named") == read_rows("file") != read_rows("default") == read_rows("both")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "there is no display"),
        ("--no-window", "--no-window is set"),
        ("--box 1,2,3", "four numbers"),
        ("--box 1,2,0,4", "is empty"),
        ("--box nan,2,3,4", "NaN"),
        ("--box 900,2,3,4", "entirely outside"),
        ("--box 1,2,9,9 --start 100", "no readable frame"),
        ("--box 1,2,9,9 --method magic", "Unknown method"),
        ("--box 1,2,9,9 --config absent.yaml", "absent.yaml"),
        ("--box 1,2,9,9 --resolution big", "WIDTHxHEIGHT"),
        ("--box 1,2,9,9 --resolution 64x48", "Only a camera or a stream"),
        ("--box 1,2,9,9 --timeout 0", "timeout"),
        ("--box 1,2,9,9 --video a.gif", ".mp4"),
        ("--box 1,2,9,9 --video no/a.mp4", "no directory"),
        ("--box 1,2,9,9 --jsonl old.csv", "same file"),
        ("--box 1,2,9,9 --video CLIP", "is an input"),
        ("--box 1,2,9,9 --csv a.xlsx", "the log is CSV"),
        ("--box 1,2,9,9 --csv a.XML", "the log is CSV"),
        ("--box 1,2,9,9 --jsonl a.json", "end its name in .jsonl"),
        ("--box 1,2,9,9 --first-frame 3", "--truth"),
        ("--detect people", "No person was found"),
    ],
)
def test_invalid_input_gives_a_one_line_error_and_overwrites_nothing(clip, l2ecm, options, cause):
    Path("old.csv").write_text("earlier")
    options = [clip if option == "CLIP" else option for option in options.split()]
    message = l2ecm("track", clip, "--csv", "old.csv", "--force", *options)
    assert cause in message
    assert "\n" not in message
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"old.csv": "earlier"}


def test_an_extra_argument_does_not_reveal_a_password(l2ecm, capfd):
    message = l2ecm("track", "--box", 1, 2, 3, 4, "rtsp://me:s3cret@127.0.0.1/live")
    assert "each box as one argument" in message
    assert "s3cret" not in f"{message}{capfd.readouterr()}"


def test_an_empty_source_name_is_not_the_current_directory(l2ecm):
    assert "is empty" in l2ecm("track", "", format_box_option(0))


def test_only_force_overwrites_an_output(clip, l2ecm):
    command = ("track", clip, format_box_option(0), "--csv", "a.csv")
    assert not l2ecm(*command, "--end", 9)
    assert "--force" in l2ecm(*command, "--end", 3)
    assert len(read_rows("a.csv")) == 9
    assert not l2ecm(*command, "--end", 3, "--force")
    assert len(read_rows("a.csv")) == 3


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_during_a_stall_leaves_valid_outputs(clip, name):
    with MjpegCamera(credentials="me:s3cret") as camera:
        address = camera.url.replace("//", "//me:s3cret@")
        with start_command(
            "track", address, format_box_option(0), "--csv=a.csv", "--video=a.mp4"
        ) as process:
            wait_until(lambda: len(read_rows("a.csv")) > 10)
            camera.mode = "stall"
            process.send_signal(getattr(signal, name))
            _, stderr = process.communicate(timeout=TIMEOUT_S)
    rows = read_rows("a.csv")
    assert len(rows) > 10
    assert all(row["state"] in ("tracking", "uncertain", "lost") for row in rows)
    assert b"s3cret" not in Path("a.mp4").read_bytes() + stderr.encode()
    if name != "SIGKILL":
        assert process.returncode == 128 + getattr(signal, name)
        assert len(read_all_frames("a.mp4")) == len(rows)
        assert "dropped" in stderr


def test_tracking_continues_after_a_reconnection(clip):
    with (
        MjpegCamera(encode_frame=lambda _: encode_jpeg_frame(0)) as camera,
        start_command(
            "track", camera.url, format_box_option(0), "--csv=a.csv", "--end=40"
        ) as process,
    ):
        wait_until(lambda: len(read_rows("a.csv")) > 3)
        camera.connection_count += 1  # Makes the server close its current connection.
        _, stderr = process.communicate(timeout=TIMEOUT_S)
    assert process.returncode == 0
    assert "reconnecting" in stderr
    assert "UnusedOption" not in stderr
    last = read_rows("a.csv")[-1]
    assert int(last["frame"]) == 39
    assert is_on_square(last | {"frame": 0}, 0)


@posix_only
@pytest.mark.parametrize(("output", "limit"), [("--csv=a.csv", 2000), ("--video=a.mp4", 100_000)])
def test_a_full_disk_is_an_error_and_leaves_valid_outputs(clip, output, limit):
    Path(output.partition("=")[2]).touch()
    result = run_command(
        *("track", clip, format_box_option(0), output, "--force"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert result.returncode == 1
    assert re.search(r"Error: Cannot write a\.\w+: File too large\.\n$", result.stderr)
    if "mp4" in output:
        assert 10 <= len(decode_images_strictly("a.mp4")) < 100
    else:
        assert Path("a.csv").read_text().endswith("tracking\n")


def test_a_closed_pipe_causes_no_traceback(clip):
    with start_command("track", clip, format_box_option(0), "--jsonl", "-") as process:
        process.stdout.close()
        stderr = process.stderr.read()
    assert "Warming up" in stderr
    assert "Traceback" not in stderr
    assert "Error" not in stderr


def test_an_unreachable_display_does_not_abort_the_run(clip):
    environment = os.environ | {"DISPLAY": "none", "QT_QPA_PLATFORM": "offscreen"}
    result = run_command("track", clip, format_box_option(0), "--end", 3, env=environment)
    assert result.returncode == 0


def test_the_help_states_the_default_timeouts():
    text = run_command("track", "--help", env=os.environ | {"COLUMNS": "200"}).stdout
    assert f"stall ({LiveOptions.timeout_s:g} s)" in text
    assert f"reconnect ({LiveOptions.reconnect_s:g} s)" in text


def test_the_demo_prints_its_scores_and_keeps_an_existing_video(l2ecm, capfd):
    Path("demo.mp4").write_text("earlier")
    assert not l2ecm("demo")
    assert float(re.search(r"Distance error: +([\d.]+)", capfd.readouterr().out)[1]) < 10
    assert len(read_all_frames("demo-2.mp4")) == 300
    assert Path("demo.mp4").read_text() == "earlier"


def test_the_demo_records_the_unannotated_scene_with_its_project(l2ecm):
    assert not l2ecm("demo", "--record=clip.mp4")
    assert {path.name for path in Path().iterdir()} == {"clip.mp4", "clip.l2ecm"}
    with open_source("clip.mp4") as source:
        error = (next(source).image.astype(int) - Scene().render_frame(0)).mean(axis=2)
    assert np.abs(error).max() < 60  # Black text on a label would differ by more.
    assert not l2ecm("export", "clip.l2ecm", "--format=csv", "--out=a.csv")
    assert len(read_rows("a.csv")) == 300
    assert "clip.mp4 exists already" in l2ecm("demo", "--record=clip.mp4")
