"""Error-tolerant demuxing, with detection of packet loss and truncation."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import av
from av.container import InputContainer
from av.format import Flags

from tracker.errors import FileError
from tracker.video.frames import DEFAULT_FPS
from tracker.video.timeline import Timeline

TEXT_FORMATS = frozenset({"tty", "bin"})
"""Text file formats that FFmpeg would render as video."""
FORMATS_WITH_DURATION = frozenset({"matroska", "avi", "flv", "asf"})
"""Their header stores the duration. For others FFmpeg estimates it, which hides truncation."""
FORMATS_WITH_LOSS_DETECTION = frozenset({"mov", "matroska", "avi", "asf", "flv"})
"""In other formats, any corruption may include undetected packet loss."""
MAX_PACKET_GAP_BYTES = frozendict(matroska=64, flv=64, asf=1024)
"""A larger gap between consecutive packets is corrupt data, which FFmpeg skips silently."""
DURATION_TOLERANCE_FRAMES = 2.5
"""The allowed shortfall from the header's duration, which muxers round differently."""
MAX_CONSECUTIVE_READ_ERRORS = 100


def find_video_stream(container: InputContainer, name: str) -> av.VideoStream:
    """Return the first decodable video stream that is not cover art."""
    for stream in container.streams.video:
        is_cover_art = stream.disposition & av.stream.Disposition.attached_pic
        if stream.codec_context and not is_cover_art and container.format.name not in TEXT_FORMATS:
            return stream
    raise FileError(f"Cannot read {name}: it has no decodable video stream.")


def get_nominal_fps(stream: av.VideoStream) -> float:
    rate = stream.guessed_rate or stream.average_rate
    # For irregular timestamps, as in browser recordings, FFmpeg guesses 1 / time_base.
    is_tick_rate = rate and rate * (stream.time_base or 0) == 1 and rate != stream.average_rate
    return float(rate if rate and not is_tick_rate else stream.average_rate or DEFAULT_FPS)


def get_pixel_aspect(stream: av.VideoStream) -> Fraction:
    ratio = stream.sample_aspect_ratio
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)


def _ticks_to_seconds(ticks: int, time_base: Fraction | av.AVRational) -> float:
    return ticks * time_base.numerator / time_base.denominator  # Much faster than Fraction.


class SeekPoint(NamedTuple):
    """A codec keyframe at which decoding can start."""

    frame_index: int
    packet_index: int
    """The index of its packet in the video stream."""
    pts: int
    packet_size: int


class Demuxer:
    """Iterates over a video stream's packets, and records them and any errors in `timeline`.

    With a `seek_point`, iteration starts at that packet, and is empty if the container is
    already positioned after it.
    """

    def __init__(
        self, container: InputContainer, stream: av.VideoStream, seek_point: SeekPoint | None = None
    ) -> None:
        self._container, self._stream, self._pending_seek_point = container, stream, seek_point
        self.format_name = container.format.name.split(",")[0]
        self.is_raw_stream = Flags.no_timestamps in Flags(container.format.flags)
        """An elementary stream without a container, and so without timestamps."""
        self.has_packet_index_pts = self.is_raw_stream or self.format_name == "avi"
        """Whether a packet's PTS is only its index in the stream."""
        self.fps = get_nominal_fps(stream)
        self.duration_s = self._get_header_duration_s()
        self.timeline = Timeline(self.fps, self.duration_s)
        self.timeline.frame_index += seek_point.frame_index if seek_point else 0
        self.packet_count = seek_point.packet_index if seek_point else 0
        self.is_corrupt = False
        self.has_monotonic_pts = True
        """If this holds although frames are reordered, the timestamps are in decode order."""
        self._time_base = stream.time_base or Fraction(0)
        self._end_offset: int | None = None
        self._asf_overhead_bytes = 0
        self._end_s = 0.0
        self._last_pts: int | None = None

    def __iter__(self) -> Iterator[av.Packet]:
        error_count = 0
        while error_count < MAX_CONSECUTIVE_READ_ERRORS:
            try:
                for packet in filter(lambda packet: packet.size, self._container.demux()):
                    error_count, is_video = 0, packet.stream_index == self._stream.index
                    if seek_point := self._pending_seek_point:
                        pts = packet.dts if self.format_name == "avi" else packet.pts
                        is_keyframe = is_video and packet.is_keyframe
                        if not is_keyframe or pts is None or pts < seek_point.pts:
                            continue
                        if (pts, packet.size) != (seek_point.pts, seek_point.packet_size):
                            return
                        self._pending_seek_point = None
                    self._update_read_position(packet)
                    if is_video:
                        self._register_packet(packet)
                        yield packet
                return
            except av.ExitError:  # A network read timed out.
                return
            except av.FFmpegError:
                error_count += 1
                self.mark_corrupt()

    def pts_to_seconds(self, pts: int) -> float:
        return pts / self.fps if self.is_raw_stream else _ticks_to_seconds(pts, self._time_base)

    def mark_corrupt(self) -> None:
        """Record a demuxing or decoding error at the current position."""
        self.is_corrupt = True
        self.timeline.mark_undecoded_packets()
        if self.format_name not in FORMATS_WITH_LOSS_DETECTION:
            self._mark_packet_loss()

    def _mark_packet_loss(self) -> None:
        self.is_corrupt = True
        self.timeline.mark_lost_packets()

    @property
    def is_truncated(self) -> bool:
        """Whether the stream ended before its expected end. Valid only after iteration."""
        if self.format_name == "mov":
            return self.packet_count < len(self._stream.index_entries)
        if self.format_name in FORMATS_WITH_DURATION and self.duration_s:
            tolerance_s = DURATION_TOLERANCE_FRAMES * self.timeline.interval_s
            return self.duration_s - self._end_s > tolerance_s
        unread_bytes = (self._container.size or 0) - self._end_offset if self._end_offset else 0
        return unread_bytes > MAX_PACKET_GAP_BYTES.get(self.format_name, 0)

    def _get_header_duration_s(self) -> float | None:
        if self.format_name == "avi":  # FFmpeg scales a truncated AVI's duration by its size.
            return float(self._stream.frames * (self._stream.time_base or 0)) or None
        if self.is_raw_stream or not self._container.duration:
            return None
        return self._container.duration / av.time_base

    def _update_read_position(self, packet: av.Packet) -> None:
        """Track the end time and byte offset over all streams, and detect skipped bytes."""
        format_name = self.format_name
        if format_name in FORMATS_WITH_DURATION and packet.pts is not None and packet.time_base:
            end_s = _ticks_to_seconds(packet.pts + (packet.duration or 0), packet.time_base)
            self._end_s = max(self._end_s, end_s)
        if format_name in MAX_PACKET_GAP_BYTES and packet.pos is not None:
            end_offset = self._end_offset or packet.pos
            max_gap_bytes = MAX_PACKET_GAP_BYTES[format_name] + self._asf_overhead_bytes
            if packet.pos - end_offset > max_gap_bytes:
                self._mark_packet_loss()
            # ASF reports the offsets of its data blocks, so the size of the block headers
            # accumulates until it appears as one gap.
            if format_name == "asf":
                self._asf_overhead_bytes *= packet.pos <= end_offset
                self._asf_overhead_bytes += packet.size // 48
            self._end_offset = max(end_offset, packet.pos) + packet.size

    def _register_packet(self, packet: av.Packet) -> None:
        if self.is_raw_stream:
            packet.pts = self.packet_count
        elif self.format_name == "avi":
            packet.pts = packet.dts
        self.packet_count += 1
        if packet.pts is not None:
            self.has_monotonic_pts &= self._last_pts is None or packet.pts >= self._last_pts
            self._last_pts = packet.pts
            if not packet.is_discard:
                self.timeline.add_pending_timestamp(self.pts_to_seconds(packet.pts))
