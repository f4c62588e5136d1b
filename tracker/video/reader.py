"""Random access to the frames of a recording, with the same results as sequential reading."""

import copy
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType

from tracker.errors import FileError, InputError
from tracker.messages.sanitisation import get_sanitised_logger
from tracker.tracking.images import Pixels
from tracker.video.conversion import BgrConverter
from tracker.video.decoder import DecodedFrame, Decoder, WarningHandler
from tracker.video.demuxer import SeekPoint
from tracker.video.file import open_container, prepare_video_stream
from tracker.video.frames import Frame, FrameSource, make_frame, prefetch_frames, resize_image
from tracker.video.images import ImageSequenceSource, is_image_source
from tracker.video.index import ProgressCallback, VideoIndex, build_index
from tracker.video.memory import trim_heap
from tracker.video.source import open_source

DEFAULT_CACHE_BYTES = 240 * 10**6
"""The default capacity of the frame cache for backward reading: 76 frames at 1080p. If a group of
pictures (GOP) does not fit, its start is decoded more than once."""
SEEK_THRESHOLD_FRAMES = 16
"""Decoding up to this many extra frames is faster than a seek."""

log = get_sanitised_logger(__name__)


def open_reader(
    path: str | Path,
    *,
    fps: float | None = None,
    times_s: np.ndarray | None = None,
    on_progress: ProgressCallback = lambda fraction: None,
) -> IndexedReader:
    """Index a recording for random access.

    Args:
        path: A video file, a directory of images or an image file.
        fps: The frame rate of an image sequence. It must be None for a video.
        times_s: (frame_count,) frame times in seconds from an earlier index of the same file.
            They avoid a full decode if the packet timestamps are not the frame times.
        on_progress: Called with the completed fraction of the indexing.

    Returns:
        A reader, which the caller must close.

    Raises:
        FileError: The recording cannot be opened or decoded.
        InputError: `path` is not seekable, such as a pipe, or `fps` is invalid.
    """
    path = Path(path)
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} can be read only once, and does not support random access.")
    if is_image_source(path):
        return _ImageReader(path, fps)
    with open_source(path, fps=fps) as source:
        on_warning = _make_deduplicating_handler()
        video_index = build_index(path, on_warning, on_progress, times_s)
        return _VideoReader(path, source, video_index, on_warning)


def _make_deduplicating_handler() -> WarningHandler:
    """Return a handler that logs once per frame, since a corrupt range can be decoded again."""
    reported_indices: set[int] = set()

    def log_warning_once(frame_index: int, message: str) -> None:
        if frame_index not in reported_indices:
            reported_indices.add(frame_index)
            log.warning("%s", message)

    return log_warning_once


class IndexedReader(ABC):
    """Reads the frames of a recording by index. Close it, or use it as a context manager.

    A reader is not thread-safe: give each thread its own clone.
    """

    times_s: np.ndarray
    """(frame_count,) seconds since frame 0; NaN for a frame that is known to be missing."""
    _cache_capacity_bytes = DEFAULT_CACHE_BYTES
    _converter: ImageSequenceSource | BgrConverter

    def __init__(self, path: Path, source: FrameSource, fps_override: float | None = None) -> None:
        self.path, self.fps_override, self.is_stopped = path, fps_override, False
        self.size, self.fps, self.files = source.size, source.fps, source.files
        self._source = source
        self._level_history: list[Any] = []
        """Element i is the state of the converter's `levels` before frame i."""

    @abstractmethod
    def clone(self) -> IndexedReader:
        """Return an independent reader of the same recording that shares this reader's index."""

    @abstractmethod
    def _read_image(self, index: int, stride: int, lazily: bool = False) -> Pixels | None: ...

    def __len__(self) -> int:
        return len(self.times_s)

    def read_frame(self, index: int, stride: int = 1, lazily: bool = False) -> Frame | None:
        """Read one frame.

        Args:
            index: The zero-based frame index.
            stride: The expected offset to the next index that will be read. If it is negative,
                earlier frames are cached.
            lazily: Whether the result may be a `LazyFrame`.

        Returns:
            The frame, or None if it is missing or `stop` interrupted the read.

        Raises:
            InputError: `index` is out of range.
        """
        if not 0 <= index < len(self):
            raise InputError(
                f"Frame {index} is out of range: {self.path} has frames 0 to {len(self) - 1}."
            )
        if self._converter.has_adaptive_levels:
            image = self._read_image_with_levels(index, stride)
        else:
            image = self._read_image(index, stride, lazily)
        return None if image is None else make_frame(index, float(self.times_s[index]), image)

    def read_frames(self, indices: range, lazily: bool = False) -> Generator[Frame]:
        """Read a range of frames, with prefetching in a background thread.

        Args:
            indices: The frame indices, ascending or descending.
            lazily: Whether the results may be `LazyFrame`s.

        Returns:
            A generator of the frames that are not missing.
        """
        return prefetch_frames(filter(None, self._read_range(indices, lazily)))

    def _read_range(self, indices: range, lazily: bool) -> Generator[Frame | None]:
        for index in indices:
            if self.is_stopped:
                return
            yield self.read_frame(index, indices.step, lazily)

    def _read_image_with_levels(self, index: int, stride: int) -> Pixels | None:
        """Black and white levels depend on all earlier frames, so read each of those once."""
        history, image = self._level_history, None
        if not history:
            history.append(self._converter.levels)
        for current_index in range(min(len(history) - 1, index), index + 1):
            if self.is_stopped:
                return None
            self._converter.levels = copy.deepcopy(history[current_index])
            image = self._read_image(current_index, stride if current_index == index else 1)
            if current_index + 1 == len(history):
                history.append(self._converter.levels)
        return image

    def set_cache_capacity(self, capacity_bytes: int) -> None:
        """Limit the frame cache for backward reading to `capacity_bytes`."""
        self._cache_capacity_bytes = capacity_bytes

    def stop(self) -> None:
        """End iteration and interrupt a seek. Safe to call from another thread."""
        self.is_stopped = True

    def close(self) -> None:
        """Release the file and the frame cache."""
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class _ImageReader(IndexedReader):
    def __init__(self, path: Path, fps: float | None) -> None:
        sequence = open_source(path, fps=fps)
        assert isinstance(sequence, ImageSequenceSource)
        super().__init__(path, sequence, fps)
        self._sequence = self._converter = sequence
        self.times_s = np.array(
            list(map(sequence.get_time_s, range(sequence.exact_frame_count or 0)))
        )
        self._missing_indices: set[int] = set()

    def clone(self) -> IndexedReader:
        return _ImageReader(self.path, self.fps_override)

    def _read_image(self, index: int, stride: int, lazily: bool = False) -> Pixels | None:
        try:
            return resize_image(self._sequence.load_image(index), self.size)
        except FileError as error:
            if index not in self._missing_indices:
                log.warning("Frame %d is missing. %s", index, error)
            self._missing_indices.add(index)
            return None


class _VideoReader(IndexedReader):
    _converter: BgrConverter

    def __init__(
        self, path: Path, source: FrameSource, video_index: VideoIndex, on_warning: WarningHandler
    ) -> None:
        super().__init__(path, source)
        self._video_index, self._on_warning = video_index, on_warning
        self.times_s = video_index.times_s
        self._seek_points = list(video_index.seek_points)
        self._can_skip_nonreference = bool(video_index.seek_points)
        self._cache: dict[int, av.VideoFrame | None] = {}
        self._last_requested_index = self._peak_cache_length = 0
        self._stream: av.VideoStream | None = None
        self._decoder: Decoder | None = None
        self._decoded_frames = self._decode_frames(None, 0)
        self._current: DecodedFrame | None = next(self._decoded_frames)
        self._min_reachable_index = 0
        """An earlier frame needs a seek."""
        self._converter = BgrConverter(self._current.av_frame)
        self._bytes_per_frame = sum(plane.buffer_size for plane in self._current.av_frame.planes)

    def clone(self) -> IndexedReader:
        return _VideoReader(self.path, self._source, self._video_index, self._on_warning)

    def _read_image(self, index: int, stride: int, lazily: bool = False) -> Pixels | None:
        self._last_requested_index = index
        av_frame = self._cache[index] if index in self._cache else self._decode_to(index, stride)
        convert = self._converter.convert_frame_lazily if lazily else self._converter
        return None if av_frame is None else convert(av_frame)

    def _decode_to(self, index: int, stride: int) -> av.VideoFrame | None:
        """Decode up to frame `index`. With a negative `stride`, cache the frames before it."""
        if np.isnan(self.times_s[index]):
            return None
        seek_point, needed_indices = self._find_seek_point(index), range(index, index + 1)
        gop_start = seek_point.frame_index if seek_point else 0
        if stride < 0:
            self._cache = {}
            capacity = max(self._cache_capacity_bytes // self._bytes_per_frame, 1)
            needed_indices = range(index, gop_start - 1, stride)[:capacity][::-1]
        current_index = self._current.frame_index if self._current else len(self)
        is_far_ahead = gop_start > current_index + SEEK_THRESHOLD_FRAMES
        if needed_indices.start < self._min_reachable_index or is_far_ahead:
            self._seek_to(needed_indices.start)
        av_frames: dict[int, av.VideoFrame | None] = dict.fromkeys(needed_indices)
        while self._current and not self.is_stopped:
            current_index = self._current.frame_index
            if current_index in needed_indices:
                av_frames[current_index] = self._current.av_frame
            if current_index >= index:
                break
            self._min_reachable_index = max(self._min_reachable_index, current_index + 1)
            self._current = next(self._decoded_frames, None)
        if self._decoder and self._decoder.has_skipped_in_corrupt_stream and not self.is_stopped:
            self._can_skip_nonreference = False
            self._seek_to(needed_indices.start)
            return self._decode_to(index, stride)
        if stride < 0:
            self._cache = av_frames
            self._peak_cache_length = max(self._peak_cache_length, len(av_frames))
        return av_frames[index]

    def _find_seek_point(self, index: int) -> SeekPoint | None:
        """Return the last seek point at or before frame `index`."""
        position = bisect_right(self._seek_points, index, key=lambda point: point.frame_index)
        return self._seek_points[position - 1] if position else None

    def _seek_to(self, index: int) -> None:
        """Restart decoding at or before `index`, discarding seek points that prove invalid."""
        while True:
            seek_point = self._find_seek_point(index)
            self._close_decoder()
            self._min_reachable_index = index
            self._decoded_frames = self._decode_frames(seek_point, index)
            self._current = first = next(self._decoded_frames, None)
            if (
                seek_point is None
                or self.is_stopped
                or (first and _is_valid_seek(seek_point, first))
            ):
                return
            self._seek_points.remove(seek_point)

    def _decode_frames(
        self, seek_point: SeekPoint | None, start_index: int
    ) -> Generator[DecodedFrame]:
        # A container seek is imprecise, so go to the previous seek point and demux from there.
        previous_point = seek_point and self._find_seek_point(seek_point.frame_index - 1)
        name = str(self.path)
        if not (previous_point and self._stream):
            self._close_container()
            self._stream = prepare_video_stream(open_container(self.path), name, threaded=True)
        stream, container = self._stream, self._stream.container
        assert isinstance(container, InputContainer)
        stream.codec_context.skip_frame = "DEFAULT"
        if previous_point:
            with suppress(av.FFmpegError):
                container.seek(previous_point.pts, stream=stream)
        self._decoder = Decoder(container, stream, name, start_index, seek_point, self._on_warning)
        gop_start = seek_point.frame_index if seek_point else 0
        if self._can_skip_nonreference and start_index > gop_start:
            start_timestamp_s = self._video_index.origin_s + self.times_s[start_index]
            self._decoder.skip_nonreference_frames(start_timestamp_s)
        with closing(self._decoder.decode_frames()) as frames:
            yield from frames

    def _close_container(self) -> None:
        """Also frees the decoder's buffer pool, which grows to the peak cache length."""
        if self._stream:
            self._stream.container.close()
        self._stream, self._peak_cache_length = None, 0
        trim_heap()

    def _close_decoder(self) -> None:
        self._decoded_frames.close()
        self._decoder, self._current, self._min_reachable_index = None, None, len(self)

    def set_cache_capacity(self, capacity_bytes: int) -> None:
        super().set_cache_capacity(capacity_bytes)
        if self._peak_cache_length > (capacity := capacity_bytes // self._bytes_per_frame):
            nearest = sorted(self._cache, key=lambda index: abs(index - self._last_requested_index))
            self._cache = {index: self._cache[index] for index in nearest[:capacity]}
            self._close_decoder()
            self._close_container()

    def close(self) -> None:
        self._cache = {}
        self._close_decoder()
        self._close_container()


def _is_valid_seek(seek_point: SeekPoint, first: DecodedFrame) -> bool:
    """Return whether the first frame after a seek is the seek point's own, intact I-frame."""
    av_frame = first.av_frame
    return (
        av_frame.pict_type == PictureType.I
        and not av_frame.is_corrupt
        and (first.frame_index, av_frame.pts) == (seek_point.frame_index, seek_point.pts)
    )
