"""The factory for all frame sources."""

import os
import re
from dataclasses import replace
from pathlib import Path

from tracker.errors import FileError, InputError
from tracker.messages.parameters import format_parameter
from tracker.messages.sanitisation import is_url
from tracker.video.camera import open_camera
from tracker.video.file import VideoFileSource
from tracker.video.frames import FrameSource, Span
from tracker.video.images import ImageSequenceSource, is_image_source
from tracker.video.live import LiveOptions
from tracker.video.stream import open_stream

CAMERA_INDEX_PATTERN = re.compile(r"[1-9]?[0-9]")
"""0 to 99. Other numbers, such as 0001, are directory names."""
MAX_FPS = 10_000_000


def is_recording(source: str) -> bool:
    """Return whether `source` is a regular file or a directory, not a camera, URL or pipe."""
    is_path = bool(source) and not (is_url(source) or CAMERA_INDEX_PATTERN.fullmatch(source))
    return is_path and (os.path.isfile(source) or os.path.isdir(source))  # noqa: PTH112, PTH113


def open_source(
    source: str | Path | int,
    *,
    start: int = 0,
    end: int | None = None,
    step: int = 1,
    fps: float | None = None,
    live: LiveOptions | None = None,
    threaded: bool = False,
) -> FrameSource:
    """Open a video, an image sequence, a camera or a network stream.

    Args:
        source: The path of a video, an image or a directory of images; a camera index from 0 to
            99 or a device path; or a URL. A `Path` is never interpreted as a camera index.
        start: The index of the first frame.
        end: The exclusive upper bound of the frame index, or None to read to the end.
        step: The difference between the indices of consecutive frames.
        fps: The frame rate of an image sequence, or the requested rate of a live source. It
            must be None for a video file.
        live: Options for a camera or a network stream.
        threaded: Whether to decode a video file on several cores, and prefetch frames.

    Returns:
        An iterator of `Frame`s. Close it, or use it as a context manager.

    Raises:
        FileError: The source cannot be opened or decoded.
        InputError: An argument is out of range, or does not apply to this type of source.
    """
    span, location, path = Span(start, end, step), str(source), Path(str(source))
    if not location:  # As a path, it would be the working directory.
        raise InputError("The name of the source is empty.")
    if fps is not None and not 0 < fps <= MAX_FPS:
        raise InputError(
            f"{format_parameter('fps')} must be above 0 and at most {MAX_FPS:,}, not {fps:g}."
        )
    options = live or LiveOptions()
    options = replace(options, fps=fps or options.fps)
    if is_url(location):
        return open_stream(location, span, options, threaded)
    if not isinstance(source, Path) and CAMERA_INDEX_PATTERN.fullmatch(location):
        return open_camera(int(location), span, options)
    if path.is_char_device() or location.startswith(("/dev/video", "/dev/v4l/")):
        return open_camera(location, span, options)
    if not path.exists():
        raise FileError(f"There is no file or directory named {location}.")
    if options.size:
        width, height = options.size
        raise InputError(
            f"Only a camera or a stream accepts a resolution ({width}x{height}); {path} is neither."
        )
    if is_image_source(path):
        return ImageSequenceSource(path, span, fps)
    if fps:
        raise InputError(
            f"{format_parameter('fps', fps)} does not apply to {path}, which has its own frame "
            "rate; use a frame step to read fewer frames."
        )
    return VideoFileSource.from_path(path, span, threaded)
