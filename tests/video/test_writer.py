"""The video writer: timing, playback, and recovery from a kill or a full disk."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from tests.video.clips import FRAME_SIZE, decode_frame_index, render_frame, write_clip
from tests.video.reading import decode_images_strictly
from tracker.app.recorders import VideoRecorder
from tracker.errors import FileError, InputError
from tracker.loop import TrackedFrame
from tracker.video.source import open_source
from tracker.video.writer import CONTAINER_FORMATS, VideoWriter

PLAYER_HTML = """<video src="a.mp4" muted></video><script>
const video = document.querySelector("video");
video.onerror = () => console.log("RESULT null");
video.onended = () => {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.drawImage(video, 0, 0);
  const colour = [...context.getImageData(0, 0, 1, 1).data];
  const result = [video.videoWidth, video.videoHeight, video.duration, colour];
  console.log("RESULT " + JSON.stringify(result));
};
video.play();
</script>"""
RECORDING_SCRIPT = """
import os, resource, sys
from tests.video.clips import FRAME_SIZE, render_frame
from tracker.video.writer import VideoWriter
with VideoWriter(sys.argv[1], FRAME_SIZE, 20) as writer:
    for index in range(200):
        writer.write(render_frame(index))
        print(index, flush=True)
        if index == 37 and sys.argv[2] == "kill":
            os.kill(os.getpid(), 9)
        if index == {"full": 25, "full on close": 199}.get(sys.argv[2]):
            writer._wait_for_encoder()
            resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(sys.argv[1]) + 2000,) * 2)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")


@pytest.mark.parametrize("suffix", CONTAINER_FORMATS)
def test_frames_and_fps_round_trip(tmp_path, suffix, caplog):
    with VideoWriter(tmp_path / f"a{suffix}", FRAME_SIZE, 30000 / 1001) as writer:
        for index in range(20):
            writer.write(render_frame(index), round(7 + index * 1001 / 30000, 3))
    with open_source(writer.path) as source:
        assert [decode_frame_index(frame.image) for frame in source] == list(range(20))
        assert source.fps == pytest.approx(29.97, abs=0.01)
    assert not caplog.messages


def test_variable_frame_times_are_preserved(tmp_path):
    times_s = [0, 0.04, 0.05, 0.5, 0.54]
    with VideoWriter(tmp_path / "a.mp4", FRAME_SIZE, 25) as writer:
        for time_s in times_s:
            writer.write(render_frame(0), time_s)
    with open_source(writer.path) as source:
        assert [frame.time_s for frame in source] == pytest.approx(times_s, abs=1e-3)


def test_odd_sized_greyscale_and_resized_images_are_decodable(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", (321, 241), 25) as writer:
        writer.write(render_frame(1))
        writer.write(render_frame(2)[..., 0])
        with pytest.raises(InputError, match="8-bit"):
            writer.write(render_frame(3) / 255)
    with open_source(writer.path) as source:
        assert (source.size, [decode_frame_index(frame.image) for frame in source]) == (
            (322, 242),
            [1, 2],
        )


def record_until_failure(failure, path):
    """Record at 20 fps in a subprocess, and return the number of frames that `write` accepted."""
    command = [sys.executable, "-c", RECORDING_SCRIPT, path, failure]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert result.returncode
    assert ("File too large" in result.stderr) == (failure != "kill")
    return len(result.stdout.split())


@posix_only
@pytest.mark.parametrize(
    ("suffix", "failure"),
    [
        *((suffix, "kill") for suffix in (".mp4", ".mkv", ".webm")),
        (".mp4", "full"),
        (".mp4", "full on close"),
    ],
)
def test_video_is_playable_after_kill_or_full_disk(tmp_path, suffix, failure):
    written_count = record_until_failure(failure, tmp_path / f"a{suffix}")
    with open_source(tmp_path / f"a{suffix}") as source:
        indices = [decode_frame_index(frame.image) for frame in source]
    assert indices == list(range(len(indices)))
    assert len(indices) > written_count - 20 > 5  # Less than 1 s of video is lost.
    if failure != "kill":
        images = decode_images_strictly(tmp_path / f"a{suffix}")
        assert list(map(decode_frame_index, images)) == indices
    assert len(list(tmp_path.iterdir())) == 1


def test_writer_without_frames_closes(tmp_path):
    VideoWriter(tmp_path / "a.mp4", FRAME_SIZE, 25).close()
    assert [path.name for path in tmp_path.iterdir()] == ["a.mp4"]


def test_mp4_is_defragmented_unless_disk_is_full(tmp_path, monkeypatch):
    def write_and_inspect(name):
        with VideoWriter(tmp_path / name, FRAME_SIZE, 25) as writer:
            for index in range(30):
                writer.write(render_frame(index))
        with av.open(writer.path) as container:
            return b"moof" in writer.path.read_bytes(), len(list(container.decode()))

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert write_and_inspect("a.mp4") == (False, 30)
    monkeypatch.setattr(Path, "replace", raise_disk_full)
    assert write_and_inspect("b.mp4") == (True, 30)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("suffix", CONTAINER_FORMATS)
@pytest.mark.parametrize(("rotation", "expected"), [(0, Fraction(4, 3)), (90, Fraction(3, 4))])
def test_pixel_aspect_is_preserved(tmp_path, suffix, rotation, expected):
    clip = write_clip(tmp_path / "in.mp4", 3, pixel_aspect=Fraction(4, 3), rotation=rotation)
    with open_source(clip) as source, VideoRecorder(tmp_path / f"a{suffix}", source) as recorder:
        recorder.write(TrackedFrame(next(source), {}))
    with av.open(tmp_path / f"a{suffix}") as container:
        pixel_aspect = float(container.streams.video[0].sample_aspect_ratio)
    assert pixel_aspect == pytest.approx(float(expected), abs=0.002)  # WebM stores integer sizes.


@needs_chromium
@posix_only
@pytest.mark.parametrize("failure", ["kill", "full"])
def test_interrupted_mp4_plays_to_end_in_chromium(tmp_path, failure):
    written_count = record_until_failure(failure, tmp_path / "a.mp4")
    assert play_in_chromium(tmp_path)[2] > written_count / 20 - 1


@needs_chromium
def test_mp4_plays_in_chromium_with_correct_colours(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", (1281, 721), 20) as writer:
        for _ in range(10):
            writer.write(np.full((721, 1281, 3), (40, 200, 90), np.uint8))
    width, height, duration_s, colour = play_in_chromium(tmp_path)
    assert (width, height, duration_s) == (1282, 722, 0.5)
    assert colour[:3] == pytest.approx([90, 200, 40], abs=5)


def play_in_chromium(tmp_path):
    (tmp_path / "a.html").write_text(PLAYER_HTML)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files"
    flags += " enable-logging=stderr" + " no-sandbox" * (
        hasattr(os, "geteuid") and not os.geteuid()
    )
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "a.html").as_uri()]
    with subprocess.Popen(
        ["timeout", "60", *command], stderr=subprocess.PIPE, text=True
    ) as browser:
        match = next(filter(None, (re.search(r'RESULT (.*)"', line) for line in browser.stderr)))
        browser.terminate()
    return json.loads(match[1])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_is_detected_on_open(tmp_path):
    (tmp_path / "a.mp4").symlink_to("/dev/full")
    with pytest.raises(FileError, match="No space left"):
        VideoWriter(tmp_path / "a.mp4", FRAME_SIZE, 25)
