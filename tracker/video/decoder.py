"""Error-tolerant video decoding, with warnings about missing and corrupt frames."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.frame import PictureType

from tracker.messages.sanitisation import get_sanitised_logger
from tracker.video.demuxer import Demuxer, SeekPoint
from tracker.video.timeline import TIMESTAMP_TOLERANCE_S

LOOKAHEAD_FRAME_COUNT = 2
"""Frames buffered before an index is assigned: an error can be detected just after its gap."""
SKIPPABLE_CODECS = frozenset({"h264", "hevc", "av1"})
"""In MP4 these have exactly one frame per packet, so frames can be counted without decoding."""

log = get_sanitised_logger(__name__)

type WarningHandler = Callable[[int, str], None]
"""Receives the index of the first affected frame (-1 for the whole file) and the message."""


def log_warning(frame_index: int, message: str) -> None:
    log.warning("%s", message)


class DecodedFrame(NamedTuple):
    frame_index: int
    time_s: float
    av_frame: av.VideoFrame


class Decoder:
    """Decodes a video stream, and assigns each frame its index and time.

    Args:
        container: The open input.
        stream: The video stream of `container` to decode.
        name: The name of the input in warnings.
        start_index: The first frame that the caller needs. Earlier frames may be omitted.
        seek_point: The keyframe at which to start, or None for the start of the stream.
        on_warning: Called for each range of missing or corrupt frames.
    """

    def __init__(
        self,
        container: InputContainer,
        stream: av.VideoStream,
        name: str,
        start_index: int,
        seek_point: SeekPoint | None = None,
        on_warning: WarningHandler = log_warning,
    ) -> None:
        self._stream, self._name, self._start_index = stream, name, start_index
        self._seek_point, self._on_warning = seek_point, on_warning
        self._demuxer = demuxer = Demuxer(container, stream, seek_point)
        self._timeline, self.fps = demuxer.timeline, demuxer.fps
        # Only in MP4 is `stream.frames` a reliable frame count; in AVI it counts clock ticks.
        self._header_frame_count = stream.frames if demuxer.format_name == "mov" else 0
        self.frame_count = (
            self._header_frame_count or round((demuxer.duration_s or 0) * self.fps) or None
        )
        self._can_skip_packets, self._resume_packet_index = False, 0
        self._skip_nonreference_until_s = -math.inf
        self._has_b_frames = False
        self._first_corrupt_index: int | None = None

    def enable_packet_skipping(self) -> None:
        """Count the packets before `start_index` without decoding, where the format allows it."""
        self._can_skip_packets = True

    def skip_nonreference_frames(self, until_timestamp_s: float) -> None:
        """Omit non-reference frames before `until_timestamp_s`, the timestamp of `start_index`."""
        # Only H.264 marks them reliably: in HEVC, a higher temporal layer may reference one.
        if self._stream.codec_context.codec.canonical_name == "h264":
            self._skip_nonreference_until_s = until_timestamp_s - TIMESTAMP_TOLERANCE_S

    @property
    def has_skipped_in_corrupt_stream(self) -> bool:
        """Error concealment uses neighbouring frames, so skipping may have changed the output."""
        return self._demuxer.is_corrupt and self._is_skipping_nonreference

    @property
    def _is_skipping_nonreference(self) -> bool:
        return math.isfinite(self._skip_nonreference_until_s)

    def decode_frames(self) -> Generator[DecodedFrame]:
        """Yield the frames in presentation order. Missing frames leave gaps in the indices."""
        queue: deque[av.VideoFrame] = deque()
        try:
            for packet in self._demuxer:
                if self._demuxer.packet_count > self._resume_packet_index:
                    self._enqueue_frames(queue, self._decode_packet(packet))
                while len(queue) > LOOKAHEAD_FRAME_COUNT:
                    yield from self._assign_index(queue.popleft())
            self._enqueue_frames(queue, self._decode_packet(None))
            while queue:
                yield from self._assign_index(queue.popleft())
        finally:  # The consumer may stop inside a corrupt range.
            self._report_corrupt_range(self._timeline.frame_index)
        self._report_end_of_stream()

    def _decode_packet(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        if packet is not None and packet.is_corrupt:
            self._demuxer.mark_corrupt()
            if self._demuxer.format_name == "mov":
                return []  # Truncated. Its decoding error would discard the buffered frames.
        if packet is not None and packet.pts is not None and self._is_skipping_nonreference:
            is_early = self._demuxer.pts_to_seconds(packet.pts) < self._skip_nonreference_until_s
            self._stream.codec_context.skip_frame = "NONREF" if is_early else "DEFAULT"
            if is_early and self._timeline.has_started:
                self._timeline.mark_undecoded_packets()
        try:
            av_frames = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            self._demuxer.mark_corrupt()
            return []
        if any(av_frame.is_corrupt for av_frame in av_frames):
            self._demuxer.mark_corrupt()
        return av_frames

    def _enqueue_frames(self, queue: deque[av.VideoFrame], av_frames: list[av.VideoFrame]) -> None:
        """Near corrupt data, decoders emit frames out of order, so insert those by PTS."""
        for av_frame in av_frames:
            self._has_b_frames |= av_frame.pict_type == PictureType.B
            position = len(queue)
            if not (av_frame.pts is None or av_frame.key_frame or self._has_decode_order_pts):
                while position and (queue[position - 1].pts or 0) > av_frame.pts >= 0:
                    position -= 1
            if position < len(queue) and self._demuxer.format_name == "mpegts":
                self._demuxer.mark_corrupt()  # Its continuity check misses some lost packets.
            queue.insert(position if self._timeline.is_near_corruption else len(queue), av_frame)

    def _assign_index(self, av_frame: av.VideoFrame) -> Iterator[DecodedFrame]:
        """Yield the frame with its index, or nothing if it is out of order."""
        timeline, timestamp_s = self._timeline, self._get_timestamp_s(av_frame)
        seek_point = self._seek_point
        if seek_point and not timeline.has_started and (av_frame.pts or 0) < seek_point.pts:
            return  # A leading frame of an open GOP: it references frames before the seek point.
        is_first = timeline.frame_index < 0
        is_intact_keyframe = av_frame.key_frame and not av_frame.is_corrupt
        # An earlier timestamp can start a concatenated recording only at a keyframe.
        if (
            timeline.is_near_corruption
            and timeline.has_passed(timestamp_s)
            and not is_intact_keyframe
        ):
            return
        missing_count = timeline.advance_to(timestamp_s)
        index = timeline.frame_index
        if self._demuxer.is_raw_stream and missing_count:
            self._demuxer.mark_corrupt()  # The HEVC decoder omits frames without an error.
        if missing_count and index > self._start_index:
            self._warn_about_frames(index - missing_count, index - 1, "missing (corrupt data)")
        was_skipping = self._is_skipping_nonreference and index <= self._start_index
        follows_loss = missing_count and not was_skipping
        if is_intact_keyframe:
            self._report_corrupt_range(index - missing_count - 1)
        elif self._first_corrupt_index is None and (follows_loss or av_frame.is_corrupt):
            self._first_corrupt_index = index
        if self._can_skip_packets and is_first and not av_frame.interlaced_frame:
            self._schedule_packet_skip()
        yield DecodedFrame(index, timeline.time_s, av_frame)

    @property
    def _has_decode_order_pts(self) -> bool:
        """Whether frames are reordered, but their timestamps follow the packet order.

        This holds for raw streams, AVI, and files remuxed from either.
        """
        is_reordered = self._has_b_frames and self._stream.codec_context.has_b_frames
        return is_reordered and self._demuxer.has_monotonic_pts

    def _get_timestamp_s(self, av_frame: av.VideoFrame) -> float | None:
        demuxer = self._demuxer
        if av_frame.pts is None:
            return None
        may_have_field_packets = av_frame.interlaced_frame and demuxer.has_packet_index_pts
        if may_have_field_packets and not (demuxer.is_corrupt and av_frame.key_frame):
            return None  # With one packet per field, the PTS counts fields, not frames.
        timestamp_s = demuxer.pts_to_seconds(av_frame.pts)
        if self._has_decode_order_pts:
            pending_s = self._timeline.next_pending_timestamp_s
            # No frame that is decoded before a keyframe is presented after it.
            if av_frame.key_frame and pending_s is not None:
                return max(timestamp_s, pending_s)
            return pending_s
        return timestamp_s

    def _schedule_packet_skip(self) -> None:
        """Resume decoding at the second-last keyframe before `start_index`."""
        if (
            self._demuxer.format_name != "mov"
            or self._stream.codec_context.codec.canonical_name not in SKIPPABLE_CODECS
        ):
            return
        entries = self._stream.index_entries[: self._start_index]
        keyframe_indices = [index for index, entry in enumerate(entries) if entry.is_keyframe]
        # Not the last keyframe: in an open GOP, frames after it reference frames before it.
        if len(keyframe_indices) > 1 and keyframe_indices[-2] > self._demuxer.packet_count:
            self._resume_packet_index = keyframe_indices[-2]
            self._stream.codec_context.flush_buffers()
            self._timeline.mark_undecoded_packets()

    def _report_corrupt_range(self, last_index: int) -> None:
        if self._first_corrupt_index is not None and last_index >= self._start_index:
            self._warn_about_frames(
                self._first_corrupt_index, last_index, "corrupt and may show artefacts"
            )
        self._first_corrupt_index = None

    def _report_end_of_stream(self) -> None:
        timeline, demuxer = self._timeline, self._demuxer
        has_undecoded_tail = demuxer.is_corrupt and timeline.pending_count
        if timeline.has_started and (demuxer.is_truncated or has_undecoded_tail):
            first_index, frame_count = timeline.frame_index + 1, self._header_frame_count
            last_index = frame_count - 1 if frame_count > first_index else "the end"
            self._warn_about_frames(
                first_index, last_index, "missing (the file is truncated or corrupt)"
            )
        # A raw stream has no timestamps, and in WMV a loss can be detected long after its gap.
        if demuxer.is_corrupt and (demuxer.is_raw_stream or demuxer.format_name == "asf"):
            self._on_warning(
                -1, f"{self._name} is corrupt, and in its format frame indices may be offset."
            )

    def _warn_about_frames(self, first_index: int, last_index: int | str, problem: str) -> None:
        if first_index == last_index:
            subject = f"frame {first_index} is"
        else:
            subject = f"frames {first_index} to {last_index} are"
        self._on_warning(first_index, f"In {self._name}, {subject} {problem}.")
