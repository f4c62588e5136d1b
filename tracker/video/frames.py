"""Frames, frame ranges, and the base class of all frame sources."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, Self, cast

import cv2
import numpy as np

from tracker.errors import InputError
from tracker.tracking.images import LazyImage, Pixels

DEFAULT_FPS = 30.0
"""The frame rate of a source that specifies none, such as a directory of images."""

type Size = tuple[int, int]
"""Width and height in pixels."""


class Frame(NamedTuple):
    """An image with its frame index and time."""

    index: int  # type: ignore[assignment]  # Shadows tuple.index.
    """Zero-based index in the source. Skipped, dropped and missing frames leave gaps."""
    time_s: float
    """Seconds since frame 0."""
    image: np.ndarray
    """(height, width, 3) uint8 BGR in display orientation. Its size is constant in a source."""


class LazyFrame(Frame):
    """A frame backed by a `LazyImage`, which is fully converted only when `image` is accessed."""

    __slots__ = ()

    @property
    def lazy_image(self) -> LazyImage:
        return cast(LazyImage, self[2])

    @property
    def image(self) -> np.ndarray:
        return self.lazy_image.to_array()


def make_frame(index: int, time_s: float, image: Pixels) -> Frame:
    """Return a `LazyFrame` if `image` is lazy, and otherwise a `Frame`."""
    return (LazyFrame if isinstance(image, LazyImage) else Frame)._make((index, time_s, image))


@dataclass(frozen=True)
class Span:
    """A range of frame indices that may be unbounded.

    Attributes:
        start: The first index.
        end: The exclusive upper bound, or None for the end of the source.
        step: The difference between consecutive indices.
    """

    start: int = 0
    end: int | None = None
    step: int = 1

    def __post_init__(self) -> None:
        if self.start < 0:
            raise InputError(f"The start frame must be 0 or more, not {self.start}.")
        if self.step < 1:
            raise InputError(f"The step must be 1 or more, not {self.step}.")
        if self.is_past_end(self.start):
            raise InputError(
                f"The end frame, {self.end}, must be greater than the start frame, {self.start}."
            )

    def __contains__(self, index: int) -> bool:
        is_on_step = (index - self.start) % self.step == 0
        return index >= self.start and is_on_step and not self.is_past_end(index)

    def is_past_end(self, index: int) -> bool:
        """Return whether `index` is at or after `end`."""
        return self.end is not None and index >= self.end

    def to_range(self, frame_count: int) -> range:
        """Return the indices that exist in a source of `frame_count` frames."""
        return range(frame_count)[self.start : self.end : self.step]


class FrameSource(ABC):
    """A single-pass iterator of frames. Close it, or use it as a context manager.

    Args:
        name: The name in messages. It must contain no credentials.
        span: The frames to yield.
    """

    size: Size
    fps: float
    """The nominal frame rate, independent of `span.step`. Each frame has its own exact time."""
    frame_count: int | None = None
    """The frame count of the whole source according to its header, which can be wrong."""
    exact_frame_count: int | None = None
    """The exact frame count. For a video it is None until the last frame has been read."""
    pixel_aspect = Fraction(1)
    """The displayed width of a pixel divided by its height."""
    files: tuple[Path, ...] = ()
    """The files that the frames are read from."""
    is_live = False
    time_range_s = -math.inf, math.inf
    """Only frames with a time in [start, end) are yielded. Set it before the first read."""
    is_lazy = False
    """Allows `LazyFrame`s. Set it before the first read if only trackers access the pixels."""
    dropped = 0
    """The number of live frames that a newer frame replaced before they were read."""

    def __init__(self, name: str, span: Span) -> None:
        self.name = name
        self.span = span
        self.is_stopped = False
        self._frames = self._read_time_range()

    @abstractmethod
    def _read_frames(self) -> Generator[Frame]:
        """Yield the frames in `span`, until the source ends or `stop` is called."""

    def _read_time_range(self) -> Generator[Frame]:
        start_s, end_s = self.time_range_s
        with closing(self._read_frames()) as all_frames:
            frames = takewhile(lambda frame: frame.time_s < end_s, all_frames)
            yield from self._require_frames(filter(lambda frame: frame.time_s >= start_s, frames))

    def _require_frames(self, frames: Iterator[Frame]) -> Generator[Frame]:
        """Yield `frames`, and raise `InputError` if there are none."""
        first = next(frames, None)
        if first is not None:
            yield first
            del first
            yield from frames
        elif not self.is_stopped:
            start_s = self.time_range_s[0]
            start = f"{start_s:.2f} s" if start_s > 0 else f"frame {self.span.start}"
            raise InputError(f"{self.name} has no readable frame at or after {start}.")

    def __iter__(self) -> Iterator[Frame]:
        return self

    def __next__(self) -> Frame:
        return next(self._frames)

    def wait_for_frame(self, timeout_s: float) -> bool:
        """Wait until `next` can return without blocking on a live source.

        Args:
            timeout_s: The maximum wait in seconds.

        Returns:
            False if the wait timed out. Always True for a recording.
        """
        return True

    @property
    def idle_time_s(self) -> float:
        """Seconds since a live source last received a frame; 0 for a recording."""
        return 0.0

    def set_paused(self, paused: bool) -> None:  # noqa: B027
        """Exclude the live frames that arrive while `paused` is true from `dropped`."""

    def stop(self) -> None:
        """Request the end of iteration. Safe to call from a signal handler or another thread."""
        self.is_stopped = True

    def close(self) -> None:
        """Stop iteration and release the file, device or connection."""
        self.stop()
        self._frames.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def prefetch_frames(frames: Iterator[Frame], prefetch_count: int = 1) -> Generator[Frame]:
    """Yield `frames`, reading up to `prefetch_count` ahead in a background thread."""
    with ThreadPoolExecutor(1, thread_name_prefix="decode") as executor:
        futures = deque(executor.submit(next, frames, None) for _ in range(prefetch_count))
        while (frame := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, frames, None))
            yield frame


def get_image_size(image: np.ndarray) -> Size:
    """Return the (width, height) of a (height, width, ...) array."""
    return image.shape[1], image.shape[0]


def ensure_bgr(image: np.ndarray) -> np.ndarray:
    """Convert a greyscale image to BGR, and return any other image unchanged."""
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.shape[2:] in ((), (1,)) else image


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize an image, with antialiasing when it shrinks by more than half.

    Args:
        image: (height, width) or (height, width, channels).
        size: The output width and height in pixels.

    Returns:
        The resized image, or `image` itself, not a copy, if it already has that size.
    """
    # INTER_AREA is slow at fractional ratios, and bilinear aliases only below half size.
    while image.shape[1] > 2 * size[0] and image.shape[0] > 2 * size[1]:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_LINEAR)
    return image if get_image_size(image) == size else cv2.resize(image, size)


def pad_to_even_size(image: np.ndarray) -> np.ndarray:
    """Replicate the last column and row where needed for 4:2:0 chroma subsampling."""
    right, bottom = (length % 2 for length in get_image_size(image))
    if right or bottom:
        return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
    return image
