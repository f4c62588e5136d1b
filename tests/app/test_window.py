"""The real window, on a virtual screen, driven by xdotool."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress

import mss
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
from tests.video.clips import FRAME_SIZE, get_ground_truth_box, write_clip
from tests.video.mjpeg import MjpegCamera, encode_jpeg_frame
from tests.video.reading import read_all_frames
from tracker import Box
from tracker.app.controls import HELP as LIVE_HELP
from tracker.app.editing import HELP
from tracker.app.layout import layout_for
from tracker.app.overlay import STATE_COLOURS
from tracker.app.timeline import CURSOR
from tracker.app.view import View
from tracker.project import load_project

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["Xvfb", "xdotool", "openbox"])),
    reason="needs Xvfb, xdotool and openbox",
)
SCREEN = (1024, 768)


@pytest.fixture(scope="module")
def display():
    screen = ["-screen", "0", "{}x{}x24".format(*SCREEN), "-nolisten", "tcp", "-noreset"]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(["Xvfb", "-displayfd", "1", *screen], **quiet) as server:
        name = f":{server.stdout.readline().strip()}"
        manager = ["openbox", "--startup", "echo ready"]
        with subprocess.Popen(manager, env=os.environ | {"DISPLAY": name}, **quiet) as openbox:
            openbox.stdout.readline()
            yield name
            openbox.terminate()
        server.terminate()


class User:
    """Looks at the window and works it. Points are in the pixels of a test clip."""

    def __init__(self, process):
        self.process = process
        self.find_window()

    def find_window(self):
        def is_painted():  # One that stays blank is replaced.
            self.window = self.do("search", "--onlyvisible", "--name", "l2ecm: ")
            with suppress(KeyError, ValueError):
                return self.window and len(np.unique(self.screenshot()[-40:])) > 20

        wait_until(is_painted)
        return self.window

    def cursor_x(self):
        """As a fraction of the window's width."""
        is_cursor = (self.screenshot() == CURSOR).all(axis=2)
        return is_cursor.sum(axis=0).argmax() / is_cursor.shape[1]

    def do(self, *words):
        command = ["xdotool", *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    @property
    def area(self):
        """Left, top, width and height on the screen."""
        self.do("mousemove", "--window", self.window, 0, 0)
        shell = self.do("getwindowgeometry", "--shell", self.window)
        shell += "\n" + self.do("getmouselocation", "--shell")
        values = dict(line.split("=") for line in shell.splitlines())
        return [int(values[name]) for name in ("X", "Y", "WIDTH", "HEIGHT")]

    def screenshot(self):
        left, top, width, height = self.area
        with mss.MSS() as screen:
            return np.array(screen.grab(screen.monitors[0]))[top:, left:, :3][:height, :width]

    def press(self, *keys):
        """Each key must change the picture. Waiting for that keeps keys from overtaking."""
        for key in keys:
            before = self.screenshot()
            self.do("key", key)
            wait_until(lambda before=before: not np.array_equal(before, self.screenshot()))

    def drag(self, box, live=False):
        layout = layout_for(FRAME_SIZE, Box(0, 0, *SCREEN), LIVE_HELP if live else HELP, not live)
        x, y, width, height = map(round, View(FRAME_SIZE, layout.picture).place(Box(*box)))
        move = ("mousemove", "--window", self.window)
        self.do(*move, x, y, "mousedown", 1, *move, x + width, y + height, "mouseup", 1)

    def wait_for_exit(self):
        _, errors = self.process.communicate(timeout=TIMEOUT_S)
        assert self.process.returncode == 0, errors
        return errors


@pytest.fixture
def track(display, clip, monkeypatch, isolated_environment):
    monkeypatch.setenv("DISPLAY", display)

    @contextmanager
    def start(source, *options):
        with start_command("track", source, "--csv", "a.csv", *options) as process:
            yield User(process)

    return start


def has_box_edge(image, box):
    x, y, _, height = box
    edge = image[y + height // 2, x - 4 : x + 5].astype(int)
    return any(np.abs(edge - colour).max(axis=1).min() < 60 for colour in STATE_COLOURS.values())


def keyframes(path="clip.l2ecm"):
    targets = load_project(path).targets
    return {number: sorted(target.keyframes) for number, target in targets.items()}


def test_a_whole_job_survives_a_kill(track, clip):
    shutil.copy(clip, "clip.mp4")
    with track("clip.mp4", "--end", 30) as user:
        for square, expected in enumerate([{0: [0]}, {0: [0], 1: [0]}]):
            user.drag(get_ground_truth_box(0, square))
            wait_until(lambda expected=expected: keyframes() == expected)
        wait_until(lambda: len(read_rows("a.csv")) == 60)
        user.press("End", "Left", "r")
        user.drag(get_ground_truth_box(28, 1))
        wait_until(lambda: keyframes() == {0: [0], 1: [0, 28]})
        user.press("e")
        wait_until(lambda: keyframes() == {0: [0]})
        user.press("z")
        wait_until(lambda: keyframes() == {0: [0], 1: [0, 28]})
        assert "open in another window" in run_command("track", "clip.mp4").stderr
    with track("clip.mp4", "--force", "--video=a.mp4") as user:
        user.do("key", "q")
        assert "Resuming clip.l2ecm" in user.wait_for_exit()
    rows, frames = read_rows("a.csv"), read_all_frames("a.mp4")
    assert [(int(r["frame"]), r["target"]) for r in rows] == [
        (i, n) for i in range(30) for n in "01"
    ]
    assert all(is_on_square(row, int(row["target"])) for row in rows)
    assert len(frames) == 30
    assert has_box_edge(frames[28].image, get_ground_truth_box(28, 1))


def test_a_replay_keeps_the_files_own_rate_and_waits_on_the_last_frame(track, clip):
    with track(clip, format_box_option(0), "--end", 40, "--paused", "--project=clip.l2ecm") as user:
        wait_until(lambda: len(read_rows("a.csv")) == 40)
        began_s = time.monotonic()
        user.do("key", "space")
        wait_until(lambda: user.cursor_x() > 0.96)
        assert time.monotonic() - began_s > 37 / 25
        wait_until(lambda: user.cursor_x() > 0.975)
        user.press("x")
        wait_until(lambda: keyframes() == {0: [0, 39]})


def test_a_drag_after_the_wheel_draws_the_box_that_is_seen(track, clip):
    with track(clip, "--end", 2, "--project=clip.l2ecm") as user:
        first = user.window
        user.do("mousemove", "--window", first, 400, 200, "click", "--repeat", 4, 4)
        wait_until(lambda: user.find_window() != first)
        user.press("0")
        user.drag(get_ground_truth_box(0))
        wait_until(lambda: keyframes() == {0: [0]})
    assert load_project("clip.l2ecm").targets[0].keyframes[0] == pytest.approx(
        get_ground_truth_box(0), abs=1
    )


def test_a_large_video_fits_and_closing_the_window_ends_the_run(track):
    large = write_clip("large.mp4", 3, size=(2560, 1920), options={"preset": "ultrafast"})
    with track(large, "--box=320,480,320,320", "--paused", "--video=a.mp4") as user:
        left, top, width, height = user.area
        assert 0 <= left < left + width <= SCREEN[0]
        assert 0 <= top < top + height <= SCREEN[1]
        user.press("Right")
        plain = user.screenshot()
        user.press("f")
        wait_until(lambda: (plain != user.screenshot()).any(axis=2)[:400, -100:].mean() > 0.3)
        assert (plain != user.screenshot()).any(axis=2)[:400, :100].mean() < 0.3
        user.do("key", "alt+F4")
        user.wait_for_exit()
    assert len(read_rows("a.csv")) == len(read_all_frames("a.mp4")) == 3


def test_targets_are_added_and_removed_while_live_video_runs(track):
    def last_targets():
        rows = read_rows("a.csv")
        return [row["target"] for row in rows if row["frame"] == rows[-1]["frame"]]

    with MjpegCamera(15, lambda _: encode_jpeg_frame(0)) as camera, track(camera.url) as user:
        for square, targets in enumerate([["0"], ["0", "1"]]):
            user.drag(get_ground_truth_box(0, square), live=True)
            wait_until(lambda targets=targets: last_targets() == targets)
        wait_until(lambda: len(read_rows("a.csv")) > 12)
        user.do("key", "x")
        wait_until(lambda: last_targets() == ["0"])
        camera.mode = "stall"  # The window still answers.
        user.do("key", "q")
        user.wait_for_exit()
    assert all(is_on_square(row | {"frame": 0}, int(row["target"])) for row in read_rows("a.csv"))
