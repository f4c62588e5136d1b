"""The most recent frames of a live source, kept for stepping back and for corrections."""

import os
import tempfile
from collections import deque
from collections.abc import Generator
from typing import IO, NamedTuple

import cv2
import numpy as np

from tracker.storage.output_checks import translate_write_errors
from tracker.video.frames import Frame

MAX_FRAMES = 300
MAX_BYTES = 128 * 2**20
FILE_BYTES = 8 * 2**20
"""Files of this size are usually deleted before the operating system flushes them to disk."""
JPEG_QUALITY = 90


class _Entry(NamedTuple):
    time_s: float
    file: IO[bytes]
    offset: int
    byte_count: int


class FrameBuffer:
    """A bounded FIFO of frames, indexed like the frames of the live project.

    The newest frame is kept as it was received. Older frames are stored as JPEG in unlinked
    temporary files, which a crash cannot leave behind.

    Args:
        keep_history: If false, only the newest frame is kept, and nothing is encoded.

    Attributes:
        end_index: One more than the project index of the newest frame.
    """

    is_stopped = False

    def __init__(self, keep_history: bool = True) -> None:
        self._keep_history = keep_history
        self._entries: deque[_Entry] = deque()
        self._byte_count = 0
        self._newest: Frame | None = None
        self.end_index = 0

    @property
    def first_index(self) -> int:
        """The project index of the oldest buffered frame."""
        return self.end_index - max(len(self._entries), 1)

    def read_frame(self, index: int) -> Frame:
        """Return the frame at project index `index`, in [`first_index`, `end_index`)."""
        if self._newest is not None and index == self.end_index - 1:
            return self._newest._replace(index=index)
        time_s, file, offset, byte_count = self._entries[index - self.first_index]
        file.seek(offset)
        image = cv2.imdecode(np.frombuffer(file.read(byte_count), np.uint8), cv2.IMREAD_COLOR)
        assert image is not None
        return Frame(index, time_s, image)

    def read_frames(self, indices: range, /, lazily: bool = False) -> Generator[Frame]:
        """Yield the frames at `indices`."""
        for index in indices:
            yield self.read_frame(index)

    def append(self, frame: Frame) -> None:
        """Add the newest frame, and evict the oldest beyond `MAX_FRAMES` or `MAX_BYTES`.

        Raises:
            FileError: If the temporary directory is full.
        """
        if self._keep_history:
            self._store_jpeg(frame)
        self._newest, self.end_index = frame, self.end_index + 1

    def close(self) -> None:
        """Delete the temporary files."""
        while self._entries:
            self._evict_oldest()

    def _store_jpeg(self, frame: Frame) -> None:
        _, jpeg = cv2.imencode(".jpg", frame.image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
        with translate_write_errors("recent frames to the temporary directory"):
            file = self._get_writable_file()
            offset, remaining = file.seek(0, os.SEEK_END), jpeg.data
            while remaining:
                remaining = remaining[file.write(remaining) :]
        self._entries.append(_Entry(frame.time_s, file, offset, jpeg.nbytes))
        self._byte_count += jpeg.nbytes
        # Two frames always remain, because the oldest is not editable.
        while len(self._entries) > MAX_FRAMES or (
            self._byte_count > MAX_BYTES and len(self._entries) > 2
        ):
            self._evict_oldest()

    def _get_writable_file(self) -> IO[bytes]:
        if self._entries and self._entries[-1].offset < FILE_BYTES:
            return self._entries[-1].file
        # Unbuffered, so that earlier frames stay readable after a write to a full disk fails.
        return tempfile.TemporaryFile(buffering=0)

    def _evict_oldest(self) -> None:
        oldest = self._entries.popleft()
        self._byte_count -= oldest.byte_count
        if not self._entries or self._entries[0].file is not oldest.file:
            oldest.file.close()
