"""Decodes frames for display on a background thread, so that a slow seek blocks nothing."""

from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from tracker.video.frames import Frame
from tracker.video.reader import IndexedReader

CACHE_RESIZE_TIMEOUT_S = 5.0


class FrameLoader:
    """Reads one frame at a time from `reader`, which it owns.

    Attributes:
        missing_indices: The requested frames that could not be decoded, and were returned black.
    """

    def __init__(self, reader: IndexedReader) -> None:
        self._reader, self._pool = reader, ThreadPoolExecutor(1, thread_name_prefix="load")
        self._requested_index: int | None = None
        self._cache_bytes: int | None = None
        self._future: Future[Frame | None] = Future()
        self._future.set_result(None)
        self.missing_indices: set[int] = set()

    def request_frame(self, index: int, stride: int) -> None:
        """Start reading frame `index`, unless a read is in progress. `stride` guides caching."""
        if index != self._requested_index and self._future.done():
            self._requested_index = index
            self._future = self._pool.submit(self._read_frame, index, stride)

    def wait_for_frame(self, timeout_s: float | None) -> Frame | None:
        """Return the frame that was last requested, or None after `timeout_s` seconds."""
        return self._future.result() if wait([self._future], timeout_s).done else None

    def set_cache_capacity(self, cache_bytes: int) -> None:
        """Resize the reader's cache, after any read in progress, which may be filling it."""
        if cache_bytes != self._cache_bytes:
            self._cache_bytes = cache_bytes
            wait(
                [self._pool.submit(self._reader.set_cache_capacity, cache_bytes)],
                CACHE_RESIZE_TIMEOUT_S,
            )

    def close(self) -> None:
        self._reader.stop()
        self._pool.shutdown()
        self._reader.close()

    def _read_frame(self, index: int, stride: int) -> Frame:
        if frame := self._reader.read_frame(index, stride):
            return frame
        self.missing_indices.add(index)
        black = np.zeros((*self._reader.size[::-1], 3), np.uint8)
        return Frame(index, float(self._reader.times_s[index]), black)
