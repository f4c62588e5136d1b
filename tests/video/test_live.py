"""Live sources, with an MJPEG server on loopback and a fake cv2.VideoCapture."""

import functools
import threading
import time
import traceback
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from tests.video.clips import decode_frame_index, render_frame, write_clip
from tests.video.mjpeg import MjpegCamera
from tracker.errors import FileError, InputError
from tracker.video import camera as camera_module
from tracker.video.live import LiveOptions
from tracker.video.source import open_source

SHORT_TIMEOUT = LiveOptions(timeout_s=1, reconnect_s=10)


@pytest.fixture
def camera():
    with MjpegCamera() as server:
        yield server


def test_slow_consumer_gets_latest_frame_and_dropped_count(camera):
    with open_source(camera.url) as source:
        next(source)
        time.sleep(0.3)
        first = next(source)
        time.sleep(0.5)
        camera.mode = "stall"  # With no frames in transit, the latest frame is deterministic.
        time.sleep(0.5)
        frame = next(source)
        assert decode_frame_index(frame.image) == len(camera.send_times_s) - 1
        assert (
            frame.index - first.index
            == decode_frame_index(frame.image) - decode_frame_index(first.image)
            > 1
        )
        assert source.dropped == frame.index - 2
        assert source.origin_s + frame.time_s == pytest.approx(camera.send_times_s[-1], abs=0.3)


def test_frames_during_pause_are_not_counted_as_dropped(camera):
    with open_source(camera.url) as source:
        first = next(source)
        source.set_paused(True)
        dropped_count, sent_count = source.dropped, len(camera.send_times_s)
        while len(camera.send_times_s) < sent_count + 15:
            time.sleep(0.02)
        assert next(source).index > first.index + 1
        assert source.dropped == dropped_count


@pytest.mark.parametrize("failure_mode", ["stall", "drop"])
def test_source_resumes_after_reconnection(camera, failure_mode, caplog):
    with open_source(camera.url, live=SHORT_TIMEOUT) as source:
        before = next(source)
        camera.mode = failure_mode
        while "reconnecting" not in caplog.text:
            time.sleep(0.02)
        while source.wait_for_frame(0.3):
            before = next(source)
        camera.mode = "send"
        after = next(source)
    assert camera.connection_count > 1
    assert after.index > before.index
    assert decode_frame_index(after.image) > decode_frame_index(before.image)
    assert after.time_s - before.time_s > 0.3


@pytest.mark.parametrize("failure_mode", ["stall", "drop"])
def test_source_raises_after_reconnect_timeout(camera, failure_mode):
    with open_source(camera.url, live=LiveOptions(timeout_s=1, reconnect_s=0.3)) as source:
        camera.mode = failure_mode
        with pytest.raises(FileError, match="did not resume"):
            list(source)


def test_stop_interrupts_stalled_read(camera):
    with open_source(camera.url) as source:
        camera.mode = "stall"
        threading.Timer(0.3, source.stop).start()
        list(source)
        assert camera.connection_count == 1  # No reconnection, so the timeout did not expire.


def test_size_fps_and_span_are_applied(camera):
    live = LiveOptions(size=(160, 120))
    with open_source(camera.url, live=live, fps=10, start=2, end=9, step=2) as source:
        frames = list(source)
    assert {frame.index for frame in frames} <= {2, 4, 6, 8}
    assert {frame.image.shape for frame in frames} == {(120, 160, 3)}
    assert frames[-1].time_s > 0.9 * (frames[-1].index - 1) / 10


def test_password_is_sent_but_never_logged(caplog, capfd):
    with MjpegCamera(credentials="admin:s3cret") as camera:
        url = camera.url.replace("//", "//admin:s3cret@")
        with open_source(url, live=LiveOptions(reconnect_s=0.3)) as source:
            camera.credentials, camera.mode = "admin:changed", "drop"
            with pytest.raises(FileError) as timeout_error:
                list(source)
        with pytest.raises(FileError, match="401") as auth_error:
            open_source(url)
    errors = [traceback.format_exception(error.value) for error in (timeout_error, auth_error)]
    assert "s3cret" not in f"{source.name}{errors}{caplog.text}{capfd.readouterr()}"


def test_unresponsive_server_times_out(camera):
    camera.mode = "stall"
    with pytest.raises(FileError, match=r"no video was received within the timeout of 0\.3 s"):
        open_source(camera.url, live=LiveOptions(timeout_s=0.3))


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])  # MPEG-TS has no header duration.
def test_remote_recording_is_read_completely(tmp_path, name):
    write_clip(
        tmp_path / name, 30, muxer_options={"movflags": "faststart"} if name == "a.mp4" else {}
    )
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{name}"
        with open_source(url) as source:
            assert [decode_frame_index(frame.image) for frame in islice(source, 31)] == list(
                range(30)
            )
        with pytest.raises(InputError, match="is a recording"):
            open_source(url, fps=5)
        with pytest.raises(FileError, match="404"):
            open_source(f"http://127.0.0.1:{server.server_port}/b.mp4")
        server.shutdown()


class FakeCapture:
    """A fake cv2.VideoCapture whose reads fail after `frame_count` frames."""

    is_opened, frame_count = True, 10

    def __init__(self, device, backend):
        self.instances.append(self)
        self.properties, self.read_count, self.is_released = {}, 0, False

    def isOpened(self):
        return self.is_opened

    def set(self, name, value):
        self.properties[name] = value

    def get(self, name):
        return self.properties.get(name, 0)

    def read(self):
        time.sleep(0.01)
        self.read_count += 1
        return (
            (True, render_frame(self.read_count))
            if self.read_count <= self.frame_count
            else (False, None)
        )

    def release(self):
        self.is_released = True


@pytest.fixture
def capture_class(monkeypatch):
    subclass = type("Capture", (FakeCapture,), {"instances": []})
    monkeypatch.setattr(cv2, "VideoCapture", subclass)
    return subclass


def test_camera_is_configured_and_reopened(capture_class):
    with open_source("0", live=LiveOptions(size=(320, 240), timeout_s=0.5), fps=200) as source:
        indices = [frame.index for frame in islice(source, 12)]
    assert np.all(np.diff(indices) > 0)
    assert len(capture_class.instances) > 1
    assert capture_class.instances[0].is_released
    assert capture_class.instances[1].properties[cv2.CAP_PROP_FRAME_WIDTH] == 320
    assert capture_class.instances[1].properties[cv2.CAP_PROP_FPS] == 200


@pytest.mark.parametrize(("platform", "direction"), [("linux", 1), ("darwin", 1), ("win32", -1)])
def test_camera_properties_are_set_in_backend_specific_order(
    capture_class, monkeypatch, platform, direction
):
    monkeypatch.setattr(camera_module, "sys", SimpleNamespace(platform=platform))
    open_source(0, live=LiveOptions(size=(320, 240)), fps=60).close()
    names = "FOURCC", "FRAME_WIDTH", "FRAME_HEIGHT", "FPS"
    assert list(capture_class.instances[0].properties)[::direction] == [
        getattr(cv2, f"CAP_PROP_{name}") for name in names
    ]


def test_monochrome_camera_returns_bgr(capture_class, monkeypatch):
    monkeypatch.setattr(capture_class, "read", lambda _: (True, render_frame(0)[..., 0].copy()))
    with open_source(0) as source:
        assert next(source).image.shape == (240, 320, 3)


def test_camera_without_frames_is_reported_as_busy(capture_class):
    capture_class.frame_count = 0
    with pytest.raises(FileError, match="another program may be using it"):
        open_source(0, live=LiveOptions(timeout_s=0.2))


def test_blocked_driver_times_out(capture_class, monkeypatch):
    unblock_event = threading.Event()
    with open_source(0, live=LiveOptions(timeout_s=0.3, reconnect_s=0)) as source:
        monkeypatch.setattr(capture_class, "read", lambda _: (not unblock_event.wait(), None))
        with pytest.raises(FileError, match="stopped sending"):
            list(source)
        unblock_event.set()


@pytest.mark.parametrize(
    ("platform", "exists", "has_permission", "cause"),
    [
        ("linux", False, True, "not connected"),
        ("linux", True, False, "permission"),
        ("linux", True, True, "another program"),
        ("darwin", True, True, "Privacy & Security"),
        ("win32", True, True, "Privacy & security"),
    ],
)
def test_camera_open_error_states_cause(
    capture_class, monkeypatch, platform, exists, has_permission, cause
):
    capture_class.is_opened = False
    with monkeypatch.context() as patch, pytest.raises(FileError, match=cause):
        patch.setattr(camera_module.sys, "platform", platform)
        patch.setattr(camera_module.Path, "exists", lambda _: exists)
        patch.setattr(camera_module.os, "access", lambda *_: has_permission)
        open_source(3)
