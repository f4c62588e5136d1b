"""Sets of frames, stored as sorted, disjoint and non-adjacent ranges."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

import numpy as np

type FrameRanges = tuple[range, ...]


def merge_ranges(ranges: Iterable[range]) -> FrameRanges:
    """Return the union of `ranges`, each of which has step 1."""
    merged: list[range] = []
    for frames in sorted(filter(None, ranges), key=lambda frames: frames.start):
        if merged and frames.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, frames.stop))
        else:
            merged.append(frames)
    return tuple(merged)


def add_range(ranges: FrameRanges, added: range) -> FrameRanges:
    """Return `ranges` with the frames of `added`."""
    first = bisect_left(ranges, added.start, key=lambda frames: frames.stop)
    last = bisect_right(ranges, added.stop, key=lambda frames: frames.start)
    return ranges[:first] + merge_ranges([*ranges[first:last], added]) + ranges[last:]


def subtract_range(ranges: FrameRanges, removed: range) -> FrameRanges:
    """Return `ranges` without the frames of `removed`."""
    return tuple(
        remainder
        for frames in ranges
        for remainder in (
            range(frames.start, min(frames.stop, removed.start)),
            range(max(frames.start, removed.stop), frames.stop),
        )
        if remainder
    )


def clip_range(frames: range, start: int, end: int) -> range:
    """Return the elements of `frames`, which has a positive step, that are in [start, end)."""
    first, last = (max(-((frames.start - bound) // frames.step), 0) for bound in (start, end))
    return frames[first:last]


def is_in_ranges(frames: np.ndarray, ranges: FrameRanges) -> np.ndarray:
    """Return a mask of the elements of `frames` that are in one of `ranges`."""
    bounds = [bound for item in ranges for bound in (item.start, item.stop)]
    return np.searchsorted(bounds, frames, "right") % 2 == 1
