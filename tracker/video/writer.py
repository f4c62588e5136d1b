"""Encodes video in formats that browsers can play."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Self

import av
import cv2
import numpy as np

from tracker.errors import FileError, InputError
from tracker.storage.files import replace_atomically
from tracker.storage.output_checks import check_outputs, translate_write_errors
from tracker.video.audio import AudioCopier
from tracker.video.colour import ColourTags
from tracker.video.frames import FrameSource, Size, ensure_bgr, pad_to_even_size, resize_image
from tracker.video.source_file import SourceFile
from tracker.video.spherical import SPHERICAL_SUFFIX, Projection, add_projection_tag


class EncoderPreset(NamedTuple):
    """An FFmpeg encoder and its options."""

    name: str
    options: Mapping[str, str]


# No lookahead and no subpixel motion search: both are slow, and need much memory at 1080p.
REALTIME_H264 = EncoderPreset(
    "libx264",
    {"preset": "ultrafast", "tune": "zerolatency", "crf": "20", "x264-params": "cabac=1:deblock=1"},
)
REALTIME_VP8 = EncoderPreset(
    "libvpx",
    {"deadline": "realtime", "cpu-used": "8", "crf": "10", "b": "20M", "lag-in-frames": "0"},
)
# The offline presets use no B-frames, because AVI cannot store presentation timestamps.
OFFLINE_H264 = EncoderPreset("libx264", {"preset": "veryfast", "crf": "18", "bf": "0"})
OFFLINE_HEVC = EncoderPreset(
    "libx265", {"preset": "superfast", "crf": "18", "x265-params": "bframes=0:log-level=none"}
)
# Not VP8, which supports only one colour matrix.
OFFLINE_VP9 = EncoderPreset(
    "libvpx-vp9", {"deadline": "realtime", "cpu-used": "6", "row-mt": "1", "crf": "22", "b": "0"}
)
CONTAINER_FORMATS = frozendict(
    {
        ".mp4": "mp4",
        ".m4v": "ipod",
        ".mov": "mov",
        ".mkv": "matroska",
        ".avi": "avi",
        ".webm": "webm",
    }
)
HDR_SUFFIXES = (".mp4", ".mov", ".mkv")

# Each half second is written as a fragment that is playable without the fragments after it.
FRAGMENTED_OPTIONS = frozendict(movflags="+empty_moov+default_base_moof", frag_duration="500000")
# The moov box is delayed until the first fragment, so that it can record the audio start time.
FRAGMENTED_AUDIO_OPTIONS = FRAGMENTED_OPTIONS | {"movflags": "+delay_moov+default_base_moof"}
FASTSTART_OPTIONS = frozendict(movflags="+faststart")
MOOV_LAST_OPTIONS = frozendict(movflags="-faststart")
MATROSKA_OPTIONS = frozendict(cluster_time_limit="500")
NON_MP4_OPTIONS: Mapping[str, Mapping[str, str]] = frozendict(
    {".mkv": MATROSKA_OPTIONS, ".webm": MATROSKA_OPTIONS, ".avi": {}}
)
# The interleaving limit keeps the muxer from buffering video after an audio stream has ended.
LOW_LATENCY_OPTIONS = frozendict(flush_packets="1", max_interleave_delta="500000")

REALTIME_THREAD_COUNT = 2
"""Fixed, not one per core, because each encoder thread holds its own buffers."""
TICKS_PER_FRAME = 100
"""The time base is finer than the frame interval, to preserve a variable frame rate."""
SNAP_TOLERANCE_S = 0.0011
"""Times this close to a multiple of the frame interval snap to it: many containers store ms."""
SRGB_TAGS = ColourTags()


def check_video_suffix(path: Path) -> None:
    """Raise `InputError` unless the suffix of `path` is that of a supported container."""
    if path.suffix.lower() not in CONTAINER_FORMATS:
        raise InputError(
            f"Cannot write {path}: the file name of a video ends in {', '.join(CONTAINER_FORMATS)}."
        )


def _select_preset(suffix: str, is_offline: bool, is_hdr: bool) -> EncoderPreset:
    if suffix == ".webm":
        return OFFLINE_VP9 if is_offline else REALTIME_VP8
    if not is_offline:
        return REALTIME_H264
    return OFFLINE_HEVC if is_hdr else OFFLINE_H264


def _select_muxer_options(suffix: str, is_offline: bool, has_audio: bool) -> Mapping[str, str]:
    if suffix in NON_MP4_OPTIONS:
        return NON_MP4_OPTIONS[suffix]
    if is_offline:
        return FASTSTART_OPTIONS
    return FRAGMENTED_AUDIO_OPTIONS if has_audio else FRAGMENTED_OPTIONS


@contextmanager
def _tag_on_success(path: Path, projection: Projection) -> Iterator[None]:
    yield
    add_projection_tag(path, projection)


class VideoWriter:
    """Encodes a video in a background thread. Close it, or use it as a context manager.

    Args:
        path: The output file: .mp4, .m4v, .mov, .mkv, .avi or .webm.
        size: The width and height in pixels. An odd value is padded to the next even value.
        fps: The nominal frame rate.
        overwrite: Whether to replace an existing file.
        pixel_aspect: The displayed width of a pixel divided by its height.
        source_file: A file whose audio is copied. The times passed to `write` must then be the
            times of that file's frames.
        colour_tags: The colour tags that describe the frames.
        offline: Whether to encode offline: more slowly, with better quality and compression, and
            atomically, so that `path` appears only when it is complete. Otherwise the file is
            playable while it is being written.
        projection: The projection of 360° frames. It is stored only if it is equirectangular and
            the output is an offline .mp4 file.

    Raises:
        FileError: `path` exists and `overwrite` is false, is the input, or cannot be written.
        InputError: The suffix of `path` is not supported.
    """

    def __init__(
        self,
        path: str | Path,
        size: Size,
        fps: float,
        overwrite: bool = False,
        pixel_aspect: Fraction = Fraction(1),
        *,
        source_file: SourceFile | None = None,
        colour_tags: ColourTags = SRGB_TAGS,
        offline: bool = False,
        projection: Projection | None = None,
    ) -> None:
        self.path, self.size, self._pixel_aspect = Path(path), size, pixel_aspect
        check_video_suffix(self.path)
        check_outputs([self.path], [source_file.path] if source_file else [], overwrite)
        suffix = self.path.suffix.lower()
        self._format_name, self._is_offline = CONTAINER_FORMATS[suffix], offline
        # The numerator and denominator of the time base must fit in 32 bits.
        self._fps = Fraction(fps).limit_denominator(1001 if fps < 1000 else 1) or Fraction(1, 1001)
        # AVI stores a chunk for every tick.
        self._ticks_per_frame = 1 if suffix == ".avi" else TICKS_PER_FRAME
        self._time_base = 1 / (self._fps * self._ticks_per_frame)
        self._origin_s: float | None = None
        self._last_pts = -self._ticks_per_frame
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="encode")
        self._encode_future: Future[None] | None = None
        with translate_write_errors(self.path), ExitStack() as resources:
            output_path = (
                resources.enter_context(replace_atomically(self.path)) if offline else self.path
            )
            muxer_options = None
            if (
                projection
                and projection.is_equirectangular
                and offline
                and suffix == SPHERICAL_SUFFIX
            ):
                resources.enter_context(_tag_on_success(output_path, projection))
                muxer_options = MOOV_LAST_OPTIONS
            self._container = resources.enter_context(av.open(output_path, "w", self._format_name))
            self._stream = self._add_stream(
                _select_preset(suffix, offline, colour_tags.is_hdr), colour_tags
            )
            self._audio = source_file and AudioCopier(source_file, self._container, suffix)
            if self._audio is not None:
                resources.callback(self._audio.close)
            self._write_header(
                muxer_options or _select_muxer_options(suffix, offline, bool(self._audio))
            )
            self._resources = resources.pop_all()
        self._is_fragmented = not offline and suffix not in NON_MP4_OPTIONS and self.path.is_file()
        self._valid_size_bytes = 0
        """The file size after the last successful write, which is a fragment boundary."""

    @classmethod
    def like(cls, source: FrameSource, path: str | Path, overwrite: bool = False) -> Self:
        """Create a writer with a source's size, frame rate, pixel aspect, colour tags and audio.

        Pass each frame's own `time_s` to `write`, to keep the audio synchronised.

        Args:
            source: The source of the frames. Audio is copied only from a video file.
            path: The output file.
            overwrite: Whether to replace an existing file.

        Returns:
            An open writer.
        """
        check_outputs([Path(path)], source.files, overwrite)
        source_file, fps = SourceFile.from_source(source), source.fps / source.span.step
        tags = source_file.colour_tags.get_bgr_round_trip_tags() if source_file else SRGB_TAGS
        return cls(
            path,
            source.size,
            fps,
            overwrite,
            source.pixel_aspect,
            source_file=source_file,
            colour_tags=tags,
        )

    def _add_stream(self, preset: EncoderPreset, colour_tags: ColourTags) -> av.VideoStream:
        stream = self._container.add_stream(preset.name, self._fps, dict(preset.options))
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height = (length + length % 2 for length in self.size)
        encoder.pix_fmt = colour_tags.pixel_format
        if self._is_offline:
            encoder.thread_count, encoder.thread_type = 0, "AUTO"
        else:
            encoder.thread_count = REALTIME_THREAD_COUNT
        stream.time_base = encoder.time_base = self._time_base
        encoder.sample_aspect_ratio = self._pixel_aspect
        for name, tag in colour_tags._asdict().items():
            setattr(encoder, name, tag)
        if preset is OFFLINE_HEVC and self.path.suffix.lower() != ".mkv":
            encoder.codec_tag = "hvc1"  # The only HEVC tag that Apple's players accept.
        return stream

    def _write_header(self, muxer_options: Mapping[str, str]) -> None:
        self._container.container_options.update({**muxer_options, **LOW_LATENCY_OPTIONS})
        try:
            self._container.start_encoding()
        except av.FFmpegError as error:
            size = f"{self.size[0]}x{self.size[1]}"
            raise FileError(f"Cannot write {self.path} at {size}: {error.strerror}.") from None

    def write(self, image: np.ndarray, time_s: float | None = None) -> None:
        """Append a frame.

        Args:
            image: (height, width, 3) uint8 BGR or (height, width) uint8 greyscale. It is resized
                to `size` if necessary.
            time_s: The frame's time in seconds, from any origin. The default is one frame
                interval after the previous frame.

        Raises:
            FileError: An earlier frame could not be written.
            InputError: `image` has another dtype or number of channels.
        """
        if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)):
            raise InputError(
                f"`image` must be 8-bit BGR or greyscale, not {image.dtype} of shape {image.shape}."
            )
        image = pad_to_even_size(resize_image(ensure_bgr(image), self.size))
        i420: np.ndarray = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
        self.write_av_frame(av.VideoFrame.from_numpy_buffer(i420, "yuv420p"), time_s)

    def write_av_frame(self, av_frame: av.VideoFrame, time_s: float | None = None) -> None:
        """Append a frame without conversion.

        Args:
            av_frame: A frame with the stream's padded size, pixel format and colour tags.
            time_s: As in `write`.
        """
        av_frame.pts, av_frame.time_base = self._advance_pts(time_s), self._time_base
        self._wait_for_encoder()
        self._encode_future = self._executor.submit(self._encode_frame, av_frame)

    def _advance_pts(self, time_s: float | None) -> int:
        if time_s is None:
            self._last_pts += self._ticks_per_frame
            return self._last_pts
        if self._origin_s is None:
            self._origin_s = time_s
        elapsed_frames = (time_s - self._origin_s) * self._fps
        if abs(elapsed_frames - round(elapsed_frames)) < SNAP_TOLERANCE_S * self._fps:
            elapsed_frames = round(elapsed_frames)
        self._last_pts = max(round(elapsed_frames * self._ticks_per_frame), self._last_pts + 1)
        return self._last_pts

    def _encode_frame(self, av_frame: av.VideoFrame | None) -> None:
        """Encode and mux one frame, or flush the encoders if `av_frame` is None."""
        with translate_write_errors(self.path):
            for packet in self._stream.encode(av_frame):
                packet.duration = self._ticks_per_frame
                end_s = float(((packet.pts or 0) + self._ticks_per_frame) * self._time_base)
                self._container.mux(packet)
                if self._audio:
                    self._audio.copy_packets(self._origin_s or 0.0, end_s)
            if self._audio and av_frame is None:
                self._audio.flush_encoders()
            if self._is_fragmented:
                self._valid_size_bytes = self.path.stat().st_size

    def _wait_for_encoder(self) -> None:
        if self._encode_future:  # A failed future is retained, so every later write also raises.
            self._encode_future.result()

    def close(self) -> None:
        """Flush the encoders and finalise the file.

        Raises:
            FileError: A write failed. A fragmented MP4 keeps its complete fragments.
        """
        try:
            with self._executor, translate_write_errors(self.path), self._resources:
                self._wait_for_encoder()
                self._encode_frame(None)
        except FileError:
            if self._is_fragmented:  # Browsers reject a file that ends in a partial fragment.
                with suppress(OSError):
                    os.truncate(self.path, self._valid_size_bytes)
            raise
        if self._is_fragmented:
            self._is_fragmented = False
            # Without disk space for a second copy, the file remains fragmented.
            with suppress(OSError, av.FFmpegError):
                self._remux_fragments()

    def _remux_fragments(self) -> None:
        """Rewrite the file with one index: editors and some players cannot seek in fragments."""
        with (
            replace_atomically(self.path) as temporary_path,
            av.open(self.path) as fragmented,
            av.open(
                temporary_path, "w", self._format_name, container_options=dict(FASTSTART_OPTIONS)
            ) as output,
        ):
            streams = [output.add_stream_from_template(stream) for stream in fragmented.streams]
            for input_stream, output_stream in zip(fragmented.streams, streams, strict=True):
                output_stream.metadata.update(input_stream.metadata)
                output_stream.disposition = input_stream.disposition
            output.start_encoding()
            for packet in filter(lambda packet: packet.size, fragmented.demux()):
                packet.stream = streams[packet.stream_index]
                output.mux(packet)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: Any) -> None:
        if self._is_offline and exc_info[0]:
            self._executor.shutdown()
            with suppress(OSError):
                self._resources.__exit__(*exc_info)
        else:
            self.close()
