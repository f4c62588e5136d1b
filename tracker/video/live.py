"""Live sources: a capture thread keeps the latest frame, and reconnects after a failure."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tracker.errors import FileError, InputError
from tracker.messages.sanitisation import get_sanitised_logger
from tracker.video.frames import Frame, FrameSource, Size, Span, get_image_size, resize_image

MAX_TIMEOUT_S = 86400
POLL_INTERVAL_S = 0.05
RECONNECT_DELAY_S = 0.25
JOIN_TIMEOUT_S = 0.5
"""The maximum wait in `close` for a capture thread that is blocked in a driver or a socket."""

log = get_sanitised_logger(__name__)


@dataclass(frozen=True)
class LiveOptions:
    """Options for opening a camera or a network stream.

    Attributes:
        size: The width and height in pixels to request from a camera. Frames of any other size
            are resized to it.
        fps: The frame rate to request from a camera. Frames above this rate are skipped.
        timeout_s: Seconds without a frame after which the connection counts as stalled.
        reconnect_s: Seconds for which to retry after the connection stalls or closes.
        certificate: A PEM file to trust instead of the public certificate authorities, such as
            a camera's self-signed certificate.
        insecure: Whether to skip TLS certificate verification.

    Raises:
        InputError: `timeout_s` is not in (0, 86400], or `reconnect_s` is negative or NaN.
    """

    size: Size | None = None
    fps: float | None = None
    timeout_s: float = 5.0
    reconnect_s: float = 30.0
    certificate: Path | None = None
    insecure: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.timeout_s <= MAX_TIMEOUT_S:
            raise InputError(
                f"The timeout must be above 0 and at most {MAX_TIMEOUT_S} s, "
                f"not {self.timeout_s:g} s."
            )
        if not self.reconnect_s >= 0:
            raise InputError(
                f"The reconnect timeout must be 0 or more, not {self.reconnect_s:g} s."
            )


class Connection(NamedTuple):
    """An open connection to a camera or a network stream."""

    images: Generator[np.ndarray]
    """BGR images on arrival. It ends on a stall or a disconnection; closing it disconnects."""
    fps: float
    pixel_aspect: Fraction = Fraction(1)


class LiveSource(FrameSource):
    """Yields the latest frame. Indices and times are relative to the first frame that is read."""

    is_live = True

    def __init__(
        self,
        name: str,
        span: Span,
        connection: Connection,
        open_connection: Callable[[], Connection],
        options: LiveOptions,
    ) -> None:
        super().__init__(name, span)
        self._open_connection, self._options = open_connection, options
        self.fps = options.fps or connection.fps
        self._condition = threading.Condition()
        self._latest_frame: Frame | None = None
        self._frame_index = -1
        self._is_paused = False
        self._next_due_s = 0.0
        self._last_arrival_s = time.monotonic()
        self._error: Exception | None = None
        self.origin_s: float | None = None
        """The `time.monotonic` value at the arrival of frame 0."""
        self._thread = threading.Thread(target=self._run_capture, args=[connection], daemon=True)
        self._thread.start()
        with self._condition:
            self._condition.wait_for(
                lambda: self._latest_frame or self._error, 2 * options.timeout_s
            )
            first = self._latest_frame
        if first is None:
            self.close()
            raise FileError(f"{name} opened but sent no frame; another program may be using it.")
        native_size = get_image_size(first.image)
        self.size = options.size or native_size
        if self.size == native_size:
            self.pixel_aspect = connection.pixel_aspect
        else:
            log.warning("%s sends %dx%d; resizing to %dx%d.", name, *native_size, *self.size)

    def wait_for_frame(self, timeout_s: float) -> bool:
        with self._condition:
            if self.origin_s is None and (frame := self._latest_frame) is not None:
                # The first read defines frame 0, so earlier frames do not count as dropped.
                self.origin_s, self._frame_index = frame.time_s, 0
                self._latest_frame = frame._replace(index=0) if 0 in self.span else None
            return self._condition.wait_for(self._is_ready, timeout_s)

    @property
    def idle_time_s(self) -> float:
        return time.monotonic() - self._last_arrival_s

    def set_paused(self, paused: bool) -> None:
        self._is_paused = paused

    def _is_ready(self) -> bool:
        # The consumer also checks the timeout, as a driver can block the capture thread for ever.
        max_idle_s = 2 * self._options.timeout_s + self._options.reconnect_s
        if not self._error and self.idle_time_s > max_idle_s:
            self._error = self._make_timeout_error()
        return bool(self._latest_frame or self._error or self._is_finished())

    def _is_finished(self) -> bool:
        has_started = self.origin_s is not None
        return self.is_stopped or (has_started and self.span.is_past_end(self._frame_index + 1))

    def _read_frames(self) -> Generator[Frame]:
        while not self.is_stopped:
            if not self.wait_for_frame(POLL_INTERVAL_S):
                continue
            with self._condition:
                frame, self._latest_frame = self._latest_frame, None
            if frame is not None:
                time_s = frame.time_s - (self.origin_s or 0)
                yield Frame(frame.index, time_s, resize_image(frame.image, self.size))
            elif self._error and not self._is_finished():
                raise self._error
            else:
                return

    def close(self) -> None:
        super().close()
        self._thread.join(JOIN_TIMEOUT_S)

    def _run_capture(self, connection: Connection) -> None:
        try:
            self._receive_images(connection)
            while self._frame_index >= 0 and not self._is_finished():
                log.warning("%s stalled or disconnected; reconnecting.", self.name)
                self._resume_capture()
            raise self._make_timeout_error()
        except Exception as error:  # Re-raised in the consumer thread.
            with self._condition:
                self._error = error
                self._condition.notify_all()

    def _resume_capture(self) -> None:
        """Reconnect until a connection delivers frames, and read it until it ends."""
        deadline_s = time.monotonic() + self._options.reconnect_s
        previous_arrival_s = self._last_arrival_s
        while self._last_arrival_s == previous_arrival_s and not self._is_finished():
            if time.monotonic() >= deadline_s:
                raise self._make_timeout_error()
            time.sleep(RECONNECT_DELAY_S)
            with suppress(FileError):
                self._receive_images(self._open_connection())

    def _make_timeout_error(self) -> FileError:
        return FileError(
            f"{self.name} stopped sending frames and did not resume within the reconnect timeout "
            f"of {self._options.reconnect_s:g} s."
        )

    def _receive_images(self, connection: Connection) -> None:
        with closing(connection.images) as images:
            for image in images:
                self._last_arrival_s = time.monotonic()
                if self._admit_frame(self._last_arrival_s):
                    self._publish_frame(image, self._last_arrival_s)
                if self._is_finished():
                    return

    def _admit_frame(self, arrival_s: float) -> bool:
        """Limit the frame rate to `options.fps`, with half an interval of tolerance for jitter."""
        if not self._options.fps:
            return True
        interval_s = 1 / self._options.fps
        if arrival_s < self._next_due_s - interval_s / 2:
            return False
        self._next_due_s = max(self._next_due_s, arrival_s) + interval_s
        return True

    def _publish_frame(self, image: np.ndarray, arrival_s: float) -> None:
        with self._condition:
            self._frame_index += 1
            if self.origin_s is None or self._frame_index in self.span:
                is_consuming = self.origin_s is not None and not self._is_paused
                self.dropped += is_consuming and self._latest_frame is not None
                self._latest_frame = Frame(self._frame_index, arrival_s, image)
            self._condition.notify_all()
