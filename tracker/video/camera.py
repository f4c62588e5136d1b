"""Capture from local cameras through OpenCV."""

import os
import sys
import time
from collections.abc import Generator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from tracker.errors import FileError
from tracker.video.frames import DEFAULT_FPS, Span, ensure_bgr
from tracker.video.live import Connection, LiveOptions, LiveSource

# Explicit, because CAP_ANY falls back to back ends that treat a device path as a file pattern.
BACKENDS = frozendict(
    linux=(cv2.CAP_V4L2,),
    darwin=(cv2.CAP_AVFOUNDATION,),
    win32=(cv2.CAP_DSHOW, cv2.CAP_MSMF),  # Media Foundation can take many seconds to open.
)
PERMISSION_SETTINGS = frozendict(
    darwin="System Settings > Privacy & Security > Camera",
    win32="Settings > Privacy & security > Camera",
)
SIZE_PROPERTIES = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
READ_RETRY_DELAY_S = 0.02


def open_camera(device: int | str, span: Span, options: LiveOptions) -> LiveSource:
    """Open a camera by its index, or on Linux by its device path."""
    connect = partial(_open_connection, device, options)
    return LiveSource(f"Camera {device}", span, connect(), connect, options)


def _open_connection(device: int | str, options: LiveOptions) -> Connection:
    for backend in BACKENDS.get(sys.platform, (cv2.CAP_ANY,)):
        capture = cv2.VideoCapture(device, backend)
        if capture.isOpened():
            break
    else:
        raise FileError(f"Cannot open camera {device}: {_diagnose_open_failure(device)}.")
    properties: list[tuple[int, float]] = []
    if options.size:
        # Most USB cameras reach their full frame rate at high resolutions only with MJPEG.
        properties.append((cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG")))
        properties += zip(SIZE_PROPERTIES, options.size, strict=True)
    if options.fps:
        properties.append((cv2.CAP_PROP_FPS, options.fps))
    # V4L2 clamps the frame rate to what the current format and size allow, so it is set last.
    # DirectShow resets the format when the frame rate or size is set, so its order is reversed.
    for property_id, value in reversed(properties) if backend == cv2.CAP_DSHOW else properties:
        capture.set(property_id, value)
    fps = capture.get(cv2.CAP_PROP_FPS)
    return Connection(_read_images(capture, options.timeout_s), fps if fps > 0 else DEFAULT_FPS)


def _diagnose_open_failure(device: int | str) -> str:
    """Return the probable cause, which OpenCV does not report."""
    if sys.platform in PERMISSION_SETTINGS:
        return (
            "it is not connected, another program is using it, or access is not allowed in "
            + PERMISSION_SETTINGS[sys.platform]
        )
    path = Path(f"/dev/video{device}" if isinstance(device, int) else device)
    if not path.exists():
        return f"it is not connected ({path} does not exist)"
    if not os.access(path, os.R_OK | os.W_OK):
        return f"permission to use {path} is denied (is this user in the video group?)"
    return "another program is using it, or it is not a video capture device"


def _read_images(capture: cv2.VideoCapture, timeout_s: float) -> Generator[np.ndarray]:
    # No camera back end accepts a timeout, and some fail the first reads during start-up.
    last_arrival_s = time.monotonic()
    try:
        while time.monotonic() - last_arrival_s < timeout_s:
            success, image = capture.read()
            if success:
                last_arrival_s = time.monotonic()
                yield ensure_bgr(image)  # DirectShow returns greyscale for a monochrome camera.
            else:
                time.sleep(READ_RETRY_DELAY_S)
    finally:
        capture.release()
