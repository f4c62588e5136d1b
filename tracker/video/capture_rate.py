"""The rate at which a recording was captured, and the interval at which it plays."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from tracker.video.file import open_container
from tracker.video.images import is_image_source
from tracker.video.source import MAX_FPS

CAPTURE_RATE_TAG = "com.android.capture.fps"
MAX_INTERVAL_RATIO = 1.55
"""Rounded timestamps can alternate between 2 and 3 ticks; a dropped frame doubles the interval."""
GRID_TOLERANCE, MIN_GRID_FRACTION = 0.3, 0.85


def read_capture_rate(path: Path) -> float | None:
    """Return the capture rate in a video's metadata, in frames per second, if it has one."""
    if is_image_source(path):
        return None
    with open_container(path) as container:
        # Matroska stores keys in upper case.
        tags = {key.lower(): value for key, value in container.metadata.items()}
    with suppress(ValueError):
        rate = float(tags.get(CAPTURE_RATE_TAG, math.nan))
        return rate if 1 / MAX_FPS < rate <= MAX_FPS else None
    return None


def estimate_frame_interval(times_s: np.ndarray, nominal_fps: float) -> float:
    """Estimate the playback time between two consecutively captured frames.

    A container's rate can be an average over dropped frames, or the timestamps' resolution.

    Args:
        times_s: (frames,) timestamps of the whole video; NaN for a missing frame.
        nominal_fps: The container's rate, which is used if the timestamps agree with it.

    Returns:
        The period of the timestamps' grid in seconds, or their mean interval if they have no grid.
    """
    intervals_s = np.diff(times_s[np.isfinite(times_s)])
    if not len(intervals_s):
        return 1 / nominal_fps
    shortest_s = np.quantile(intervals_s, 0.05, method="lower")
    multiples = intervals_s / intervals_s[intervals_s < MAX_INTERVAL_RATIO * shortest_s].mean()
    counts = multiples.round()
    if np.mean(np.abs(multiples - counts) < GRID_TOLERANCE) < MIN_GRID_FRACTION:
        counts = np.ones_like(counts)
    # The multiple of a long pause cannot be determined.
    is_counted = counts <= 8
    total_s, count = intervals_s[is_counted].sum(), counts[is_counted].sum()
    is_nominal = abs(total_s - count / nominal_fps) <= min(1e-3, 0.002 * total_s)
    return 1 / nominal_fps if is_nominal else float(total_s / count)
