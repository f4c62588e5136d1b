"""The index of a video file: the time of each frame, and the seek points."""

from collections.abc import Callable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from av.video.frame import PictureType

from tracker.video.decoder import DecodedFrame, Decoder, WarningHandler
from tracker.video.demuxer import Demuxer, SeekPoint, find_video_stream
from tracker.video.file import open_container, prepare_video_stream

PROBE_FRAME_COUNT = 16
"""Frames decoded to verify that the packet timestamps are the frame timestamps."""
TIME_TOLERANCE_S = 1e-5
MIN_INTERVAL_FRACTION = 0.05
"""A packet within this fraction of the median interval of another may not be a separate frame."""
PROGRESS_INTERVAL_PACKETS = 256

type ProgressCallback = Callable[[float], None]
"""Receives the completed fraction, in [0, 1]. It may raise an exception to cancel."""


class VideoIndex(NamedTuple):
    times_s: np.ndarray
    """(frame_count,) seconds since frame 0; NaN for a frame that is known to be missing."""
    origin_s: float
    """The container timestamp of time 0."""
    seek_points: list[SeekPoint]
    """In frame order, excluding frame 0. Empty if the format does not allow exact seeking."""


class _ProbedFrame(NamedTuple):
    """The metadata of a decoded frame, without its pixel buffers."""

    frame_index: int
    time_s: float
    pts: int | None
    is_b_frame: bool
    is_interlaced: bool

    @classmethod
    def from_decoded_frame(cls, frame: DecodedFrame) -> Self:
        frame_index, time_s, av_frame = frame
        is_b_frame = av_frame.pict_type == PictureType.B
        return cls(frame_index, time_s, av_frame.pts, is_b_frame, av_frame.interlaced_frame)


class _PacketScan(NamedTuple):
    timestamps_s: np.ndarray
    """The sorted timestamps of all packets."""
    keyframes: list[tuple[float, SeekPoint]]
    """The timestamp and seek point of each keyframe. `frame_index` is not yet assigned."""
    is_regular: bool
    """Whether each packet appears to be exactly one frame."""
    is_truncated: bool
    demuxer: Demuxer


def build_index(
    path: Path,
    on_warning: WarningHandler,
    on_progress: ProgressCallback,
    known_times_s: np.ndarray | None = None,
) -> VideoIndex:
    """Index a video file from its packets.

    The whole file is decoded only if the packet timestamps are not the frame times and
    `known_times_s` is None.
    """
    probed_frames, is_reordered = _probe_frames(path)
    scan = _scan_packets(path, on_progress)
    demuxer, first = scan.demuxer, probed_frames[0]
    origin_s = demuxer.pts_to_seconds(first.pts or 0) - first.time_s
    times_s = scan.timestamps_s[scan.timestamps_s > origin_s - TIME_TOLERANCE_S] - origin_s
    matches_probe = all(
        frame.frame_index < len(times_s)
        and abs(times_s[frame.frame_index] - frame.time_s) < TIME_TOLERANCE_S
        for frame in probed_frames
    )
    may_have_field_packets = demuxer.has_packet_index_pts and first.is_interlaced
    if not (scan.is_regular and matches_probe) or may_have_field_packets:
        if known_times_s is None:
            times_s = _decode_times(path, on_warning, on_progress, len(scan.timestamps_s))
        else:
            times_s = known_times_s
    elif scan.is_truncated:
        seek_points = _find_seek_points(scan, times_s, origin_s)
        times_s = _correct_tail_times(path, on_warning, times_s, seek_points)
    has_b_frames = demuxer.has_packet_index_pts or any(frame.is_b_frame for frame in probed_frames)
    if demuxer.is_raw_stream or (is_reordered and has_b_frames and demuxer.has_monotonic_pts):
        return VideoIndex(times_s, origin_s, [])
    return VideoIndex(times_s, origin_s, _find_seek_points(scan, times_s, origin_s))


def _probe_frames(path: Path) -> tuple[list[_ProbedFrame], bool]:
    """Return the metadata of the first frames, and whether the decoder reorders frames."""
    with open_container(path) as container:
        stream = prepare_video_stream(container, str(path), threaded=True)
        # Warnings are suppressed here, and issued when these frames are read.
        decoder = Decoder(container, stream, str(path), 0, on_warning=lambda *_: None)
        with closing(decoder.decode_frames()) as frames:
            probed = list(map(_ProbedFrame.from_decoded_frame, islice(frames, PROBE_FRAME_COUNT)))
        return probed, bool(stream.codec_context.has_b_frames)


def _scan_packets(path: Path, on_progress: ProgressCallback) -> _PacketScan:
    timestamps_s, keyframes, invalid_indices = [], [], []
    with open_container(path) as container:
        demuxer = Demuxer(container, find_video_stream(container, str(path)))
        for packet_index, packet in enumerate(demuxer):
            if packet_index % PROGRESS_INTERVAL_PACKETS == 0:
                on_progress((packet.pos or 0) / (container.size or 1))
            if packet.pts is None or packet.is_corrupt:
                invalid_indices.append(packet_index)
            if packet.pts is not None and not packet.is_discard:
                timestamps_s.append(demuxer.pts_to_seconds(packet.pts))
                if packet.is_keyframe:
                    seek_point = SeekPoint(0, packet_index, packet.pts, packet.size)
                    keyframes.append((timestamps_s[-1], seek_point))
        is_truncated = demuxer.is_truncated
    sorted_timestamps_s = np.sort(timestamps_s)
    if (np.diff([timestamp_s for timestamp_s, _ in keyframes]) <= 0).any():  # A timestamp reset.
        return _PacketScan(sorted_timestamps_s, [], False, is_truncated, demuxer)
    intervals_s = np.diff(sorted_timestamps_s)
    has_valid_intervals = not len(intervals_s) or bool(
        intervals_s.min() > MIN_INTERVAL_FRACTION * np.median(intervals_s)
    )
    # Only the last packet of a truncated file may be invalid.
    has_valid_packets = invalid_indices in ([], [demuxer.packet_count - 1] * is_truncated)
    is_regular = has_valid_intervals and has_valid_packets and not demuxer.is_corrupt
    return _PacketScan(sorted_timestamps_s, keyframes, is_regular, is_truncated, demuxer)


def _find_seek_points(scan: _PacketScan, times_s: np.ndarray, origin_s: float) -> list[SeekPoint]:
    """Assign each keyframe the index of the frame with the same time, if there is one."""
    valid_indices = np.flatnonzero(np.isfinite(times_s))
    keyframe_times_s = np.array([timestamp_s for timestamp_s, _ in scan.keyframes]) - origin_s
    positions = np.searchsorted(times_s[valid_indices], keyframe_times_s - TIME_TOLERANCE_S)
    frame_indices = valid_indices[positions % len(valid_indices)]
    is_match = abs(times_s[frame_indices] - keyframe_times_s) < TIME_TOLERANCE_S
    return [
        scan.keyframes[position][1]._replace(frame_index=int(frame_indices[position]))
        for position in np.flatnonzero(is_match & (frame_indices > valid_indices[0]))
    ]


def _decode_times(
    path: Path, on_warning: WarningHandler, on_progress: ProgressCallback, expected_frame_count: int
) -> np.ndarray:
    times_by_index = {}
    with open_container(path) as container:
        stream = prepare_video_stream(container, str(path), threaded=True)
        decoder = Decoder(container, stream, str(path), 0, on_warning=on_warning)
        for frame_index, time_s, _ in decoder.decode_frames():
            times_by_index[frame_index] = time_s
            on_progress(min(frame_index / max(expected_frame_count, 1), 1))
    return _to_dense_array(times_by_index)


def _correct_tail_times(
    path: Path, on_warning: WarningHandler, times_s: np.ndarray, seek_points: list[SeekPoint]
) -> np.ndarray:
    """Decode the end of a truncated file, whose last packets may produce no frames."""
    seek_point = seek_points[-2] if len(seek_points) > 1 else None
    start_index = seek_point.frame_index if seek_point else 0
    with open_container(path) as container:
        stream = prepare_video_stream(container, str(path), threaded=True)
        decoder = Decoder(container, stream, str(path), start_index, seek_point, on_warning)
        tail_times = {index - start_index: time_s for index, time_s, _ in decoder.decode_frames()}
    return np.r_[times_s[:start_index], _to_dense_array(tail_times) + times_s[start_index]]


def _to_dense_array(times_by_index: dict[int, float]) -> np.ndarray:
    times_s = np.full(max(times_by_index, default=-1) + 1, np.nan)
    times_s[list(times_by_index)] = list(times_by_index.values())
    return times_s
