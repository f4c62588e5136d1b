"""Other operating systems and installations, simulated with stubs."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest

from tests.app.commands import run_command
from tracker.app import window
from tracker.app.window import SMALL_SCREEN, Window


def make_stub_environment(name, code):
    Path(name).mkdir()
    Path(name, "__init__.py").write_text(code)
    return os.environ | {"PYTHONPATH": str(Path.cwd())}


@pytest.mark.parametrize(
    ("code", "expected_hint"),
    [
        ("", "--force-reinstall --no-deps opencv-python\n"),
        ("raise AttributeError('partially initialized module')", "--force-reinstall"),
        ("raise ImportError('libGL.so.1: cannot open shared object file')", "apt install libgl1"),
    ],
)
def test_a_broken_opencv_gives_a_one_line_error(code, expected_hint):
    result = run_command("demo", env=make_stub_environment("cv2", code))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert expected_hint in result.stderr


def test_a_headless_opencv_is_reported_as_such(clip, l2ecm, monkeypatch):
    monkeypatch.setattr(cv2, "getBuildInformation", lambda: "  GUI:       NONE\n")
    assert "this OpenCV is headless" in l2ecm("track", clip)


@pytest.mark.parametrize(
    ("platform", "expected"), [("darwin", "application"), ("linux", "duplicate application")]
)
def test_the_duplicate_library_warning_is_suppressed_on_macos(platform, expected):
    code = f"import cv2, os, sys; sys.platform = {platform!r}; import tracker.video, av\n"
    result = subprocess.run(
        [sys.executable, "-c", code + "os.write(2, b'application')"],
        env=make_stub_environment("av", "import os; os.write(2, b'duplicate ')"),
        capture_output=True,
        text=True,
    )
    assert result.stderr == expected


@pytest.fixture
def cocoa(monkeypatch):
    """A window with a fake clock, which each wait for a key advances by at least 10 ms."""
    state = SimpleNamespace(now_s=0.0, waits=0)

    def wait_for_key(milliseconds):
        state.now_s += max(milliseconds, 10) / 1000
        state.waits += 1
        return -1

    for name in ("namedWindow", "setWindowTitle", "resizeWindow", "moveWindow"):
        monkeypatch.setattr(cv2, name, lambda *_: None)
    monkeypatch.setattr(cv2, "setMouseCallback", lambda _, call: setattr(state, "mouse", call))
    monkeypatch.setattr(cv2, "currentUIFramework", lambda: "COCOA")
    monkeypatch.setattr(cv2, "waitKeyEx", wait_for_key)
    monkeypatch.setattr(window, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(window, "time", SimpleNamespace(monotonic=lambda: state.now_s, sleep=id))
    state.window = Window("clip", (320, 240), SMALL_SCREEN)
    return state


def test_a_drag_released_outside_the_image_ends(cocoa):
    cocoa.mouse(cv2.EVENT_LBUTTONDOWN, 5, 5, cv2.EVENT_FLAG_LBUTTON, None)
    cocoa.mouse(cv2.EVENT_MOUSEMOVE, 9, 9, cv2.EVENT_FLAG_LBUTTON, None)
    cocoa.mouse(cv2.EVENT_MOUSEMOVE, 30, 20, 0, None)
    assert [event.action for event in cocoa.window.events(0)] == ["press", "move", "release"]


def test_fast_playback_does_not_poll_keys_on_every_frame(cocoa):
    for _ in range(500):
        cocoa.now_s += 0.002
        cocoa.window.events(0)
    assert 25 <= cocoa.waits <= 31
