"""A mock network camera: an MJPEG server on loopback with stalls, disconnections and basic auth."""

import base64
import threading
import time
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2

from tests.video.clips import render_frame


@cache
def encode_jpeg_frame(index):
    return cv2.imencode(".jpg", render_frame(index % 1024))[1].tobytes()


class MjpegCamera(ThreadingHTTPServer):
    """Streams at `fps` to the most recent client. Frame indices continue across connections."""

    def __init__(self, fps=30, encode_frame=encode_jpeg_frame, credentials=None):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.fps, self.encode_frame, self.credentials = fps, encode_frame, credentials
        self.url = f"http://127.0.0.1:{self.server_port}/video"
        self.send_times_s = []
        """The `time.monotonic` value at which each frame's first byte was sent."""
        self.connection_count = 0
        self.mode = "send"
        """One of "send", "stall" (stay connected but send nothing) and "drop" (disconnect)."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.mode = "drop"
        self.shutdown()
        self.server_close()


class _RequestHandler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        camera = self.server
        token = camera.credentials and base64.b64encode(camera.credentials.encode()).decode()
        if token and self.headers["Authorization"] != f"Basic {token}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        camera.connection_count += 1
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(ConnectionError):
            self._send_frames(camera, camera.connection_count)

    def _send_frames(self, camera, connection_id):
        deadline_s = time.monotonic()
        while camera.mode != "drop" and camera.connection_count == connection_id:
            if camera.mode == "send":
                body = camera.encode_frame(len(camera.send_times_s))
                headers = f"Content-Type: image/jpeg\r\nContent-Length: {len(body)}\r\n"
                camera.send_times_s.append(time.monotonic())
                self.wfile.write(f"--frame\r\n{headers}\r\n".encode() + body + b"\r\n")
            deadline_s = max(deadline_s + 1 / camera.fps, time.monotonic())
            time.sleep(max(deadline_s - time.monotonic(), 0))

    def log_message(self, *arguments):
        pass
