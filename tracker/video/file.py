"""A video file as a frame source."""

from collections.abc import Generator, Iterator
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer

from tracker.errors import FileError
from tracker.video.conversion import BgrConverter
from tracker.video.decoder import Decoder
from tracker.video.demuxer import find_video_stream, get_pixel_aspect
from tracker.video.frames import Frame, FrameSource, Span, make_frame, prefetch_frames

THREAD_COUNT, THREAD_COUNT_ABOVE_FULL_HD = 2, 4
"""Fixed, not one per core, because each decoder thread holds its own frame buffers."""
FULL_HD_PIXEL_COUNT = 1920 * 1088
LAZY_PREFETCH_COUNT = 4
"""Keeps the decoder busy during a slow tracker update. Unconverted frames need little memory."""


def open_container(path: Path) -> InputContainer:
    """Open a video file, or raise a `FileError` that states the cause."""
    try:
        # With sortdts an AVI is read by its index; counting packets drifts after corrupt data.
        return av.open(path, container_options={"fflags": "+sortdts"})
    except av.FFmpegError as error:
        cause = "it is not a video, or it was truncated before its index was written"
        if isinstance(error, PermissionError):
            cause = "permission denied"
        elif path.is_file() and path.stat().st_size == 0:
            cause = "the file is empty"
        raise FileError(f"Cannot read {path}: {cause}.") from None


def prepare_video_stream(container: InputContainer, name: str, threaded: bool) -> av.VideoStream:
    """Return the container's video stream, with its decoder threads configured."""
    stream = find_video_stream(container, name)
    context = stream.codec_context
    context.thread_type = "AUTO"
    is_above_full_hd = context.width * context.height > FULL_HD_PIXEL_COUNT
    thread_count = THREAD_COUNT_ABOVE_FULL_HD if is_above_full_hd else THREAD_COUNT
    context.thread_count = thread_count if threaded else 1
    return stream


class VideoFileSource(FrameSource):
    """A recorded video. With `threaded`, frames are decoded on several cores and prefetched."""

    def __init__(
        self, container: InputContainer, name: str, span: Span, threaded: bool = False
    ) -> None:
        super().__init__(name, span)
        self._container, self._is_threaded = container, threaded
        try:
            stream = prepare_video_stream(container, name, threaded)
            decoder = Decoder(container, stream, name, span.start)
            decoder.enable_packet_skipping()
            self._decoder_output = decoder.decode_frames()
            first = next(self._decoder_output, None)
            if first is None:
                raise FileError(f"Cannot read {name}: none of its frames can be decoded.")
        except BaseException:
            container.close()
            raise
        # `iter` drops its reference to the first frame once that has been consumed.
        self._decoded_frames = chain(iter([first]), self._decoder_output)
        self._converter = converter = BgrConverter(first.av_frame)
        self._can_convert_lazily = converter.can_convert_lazily(first.av_frame)
        self.pixel_aspect = get_pixel_aspect(stream) ** (-1 if converter.is_transposed else 1)
        self.size, self.fps, self.frame_count = converter.size, decoder.fps, decoder.frame_count

    @classmethod
    def from_path(cls, path: Path, span: Span, threaded: bool = False) -> VideoFileSource:
        source = cls(open_container(path), str(path), span, threaded)
        source.files = (path,)
        return source

    def _read_frames(self) -> Generator[Frame]:
        prefetch_count = LAZY_PREFETCH_COUNT if self.is_lazy and self._can_convert_lazily else 1
        frames = self._convert_frames()
        yield from prefetch_frames(frames, prefetch_count) if self._is_threaded else frames

    def _convert_frames(self) -> Iterator[Frame]:
        index, converter = -1, self._converter
        for index, time_s, av_frame in self._decoded_frames:
            if index in self.span:
                convert = converter.convert_frame_lazily if self.is_lazy else converter
                yield make_frame(index, time_s, convert(av_frame))
            if self.is_stopped or self.span.is_past_end(index + 1):
                return
        self.exact_frame_count = index + 1

    def close(self) -> None:
        super().close()
        self._decoder_output.close()
        self._container.close()
