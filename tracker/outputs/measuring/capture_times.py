"""Converts playback timestamps to capture times."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tracker.errors import InputError
from tracker.messages.parameters import format_parameter
from tracker.outputs.measuring.playback_speed import SpeedChange, find_speed_changes
from tracker.project import Project
from tracker.project.track import find_true_ranges
from tracker.video.capture_rate import estimate_frame_interval, read_capture_rate
from tracker.video.frames import DEFAULT_FPS
from tracker.video.images import is_image_source

MAX_ORDINARY_FPS, MIN_TAG_SLOWDOWN = 31, 1.2
"""A phone may also tag a real-time recording, whose rate then falls in low light."""


class CaptureRate(NamedTuple):
    """The relation between playback and capture.

    Attributes:
        slowdown: The capture rate divided by the playback rate.
        interval_s: The playback time between consecutive frames.
        description: A sentence that states the rate and its source.
    """

    slowdown: float
    interval_s: float
    description: str


class CaptureTimes(NamedTuple):
    """The measured frames' indices and capture times, and sentences on the method."""

    frames: np.ndarray
    times_s: np.ndarray
    method_lines: list[str]


def resolve_capture_rate(project: Project) -> CaptureRate:
    """Take the rate from the calibration, or else the video's metadata, or else its timestamps."""
    video, rate, origin = project.video, project.calibration.capture_fps, ""
    interval_s = estimate_frame_interval(project.times_s, video.fps)
    if rate is None and (tagged_rate := read_capture_rate(video.path)):
        slowdown = tagged_rate * interval_s
        is_slow_motion = slowdown > MIN_TAG_SLOWDOWN and tagged_rate > MAX_ORDINARY_FPS
        if is_slow_motion or slowdown < 1 / MIN_TAG_SLOWDOWN:
            rate, origin = tagged_rate, " (from the video's metadata)"
    if rate is not None:
        text = f"Times are rescaled from {1 / interval_s:.5g} fps to a capture rate of {rate:g} fps"
        return CaptureRate(rate * interval_s, interval_s, f"{text}{origin}.")
    if project.calibration.slow_motion:
        raise InputError(
            f"{format_parameter('slow_motion')} requires {format_parameter('capture_fps')}."
        )
    text = f"Times are the video's timestamps ({1 / interval_s:.5g} fps), assumed to be real time"
    if is_image_source(video.path) and video.fps == DEFAULT_FPS and not video.given_fps:
        text = f"The images have no frame rate, so {DEFAULT_FPS:g} fps is assumed"
    return CaptureRate(
        1.0, interval_s, f"{text}: if that is wrong, set {format_parameter('capture_fps')}."
    )


def compute_capture_times(
    project: Project,
    rate: CaptureRate,
    selected_frames: np.ndarray,
    get_tracks: Callable[[], Iterable[np.ndarray]],
) -> CaptureTimes:
    """Apply `rate` to the slowed part of the video.

    Args:
        project: Supplies the timestamps and `calibration.slow_motion`.
        rate: From `resolve_capture_rate`.
        selected_frames: The increasing indices of the frames to measure.
        get_tracks: Returns each target's (len(project.frames), 2) scene pixels.

    Returns:
        The times of `selected_frames`. The duration of a gradual change of speed is unknown, so
        only the frames on one side of such a change are included.
    """
    frames, lines = project.frames, [rate.description]
    if project.calibration.slow_motion:
        return _apply_slow_ranges(project, rate, selected_frames, [project.calibration.slow_motion])
    changes = find_speed_changes(project.times_s[frames], get_tracks, rate.slowdown)
    if not changes:
        if rate.slowdown > MIN_TAG_SLOWDOWN:
            lines.append(
                "No track shows a change of playback speed, so the whole clip is assumed to be "
                f"slowed: if it is not, set {format_parameter('slow_motion')}."
            )
        times_s = project.times_s[selected_frames] / rate.slowdown
        return CaptureTimes(selected_frames, times_s, lines)
    is_slow, is_ramp = _classify_frames(changes, frames, project.frame_count)
    measured_frames = _select_section(selected_frames, is_slow, is_ramp)
    slow_ranges = [(x.start, x.stop) for x in find_true_ranges(is_slow)]
    result = _apply_slow_ranges(project, rate, measured_frames, slow_ranges)
    result.method_lines.append(
        f"That range is detected from the tracks; {format_parameter('slow_motion')} overrides it."
    )
    if is_ramp[: measured_frames[0]].any() or len(measured_frames) < len(selected_frames):
        result.times_s[:] -= result.times_s[0]
        result.method_lines.append(
            "The playback speed changes gradually, over an unknown time, so only frames "
            f"{measured_frames[0]} to {measured_frames[-1]} are measured, from time 0."
        )
    return result


def _classify_frames(
    changes: list[SpeedChange], frames: np.ndarray, frame_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the frames whose next interval is slowed, and of those within a ramp."""
    is_slow, is_ramp = np.zeros((2, frame_count), bool)
    starts = [0, *(frames[change.last_row] for change in changes)]
    ends = [*(frames[change.first_row] for change in changes), frame_count]
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        is_slow[start:end] = (index % 2 == 1) == changes[0].is_slow_after
    for first_row, last_row, _ in changes:
        is_ramp[frames[first_row] : frames[last_row]] = True
    return is_slow, is_ramp


def _select_section(frames: np.ndarray, is_slow: np.ndarray, is_ramp: np.ndarray) -> np.ndarray:
    """Return the run of `frames` between ramps that has the most slowed frames."""
    sections = [
        frames[slice(*frames.searchsorted([section.start, section.stop]))]
        for section in find_true_ranges(~is_ramp)
    ]
    section = max(sections, key=lambda x: (is_slow[x].sum(), len(x)))
    if not len(section):
        raise InputError(
            f"The playback speed changes gradually over frames {frames[0]} to {frames[-1]}, so "
            f"their times are unknown: select others, or set {format_parameter('slow_motion')}."
        )
    return section


def _apply_slow_ranges(
    project: Project, rate: CaptureRate, frames: np.ndarray, slow_ranges: list[tuple[int, int]]
) -> CaptureTimes:
    """Rescale the interval after each frame in a half-open range, and keep the others."""
    is_slow = np.zeros(project.frame_count, bool)
    for start, end in slow_ranges:
        is_slow[start:end] = True
    present = np.flatnonzero(np.isfinite(project.times_s))
    playback_s = project.times_s[present]
    intervals_s = np.diff(playback_s) / np.where(is_slow[present[:-1]], rate.slowdown, 1)
    times_s = np.cumulative_sum(intervals_s, include_initial=True)[present.searchsorted(frames)]
    last = project.frame_count - 1
    ranges_text = ", ".join(f"{start} to {min(end, last)}" for start, end in slow_ranges[:10])
    text = f"That rate applies to frames {ranges_text}; other measured frames play at real speed."
    return CaptureTimes(frames, times_s, [rate.description, text])
