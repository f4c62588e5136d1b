"""Keyframe selection, for formats whose tools interpolate linearly between keyframes."""

from itertools import pairwise

import numpy as np

from tracker.box import is_visible

DEFAULT_TOLERANCE_PX = 2.0

_MIN_BISECTED_LENGTH = 1000
"""A segment this long is split at its midpoint, not its largest error, to bound the run time."""


def select_keyframes(
    frames: np.ndarray, corners: np.ndarray, is_required: np.ndarray, tolerance_px: float
) -> np.ndarray:
    """Add keyframes, by Douglas-Peucker splitting, until interpolation reproduces a track.

    Args:
        frames: (n,) ascending frame indices.
        corners: (n, 4) of left, top, right and bottom, in pixels; NaN where there is no box.
        is_required: (n,) mask of the rows that are keyframes regardless.
        tolerance_px: The maximum interpolation error of any coordinate.

    Returns:
        (n,) mask of the keyframes, including the first row of each run of boxes.
    """
    is_keyframe = is_required.copy()
    run_edges = np.flatnonzero(np.diff(is_visible(corners), prepend=False, append=False))
    for run_start, run_stop in run_edges.reshape(-1, 2).tolist():
        run_mask = is_keyframe[run_start:run_stop]  # A view.
        run_mask[0] = True
        # After the last keyframe a tool holds the box, or interpolates towards the run's last box.
        tail = corners[run_start + np.flatnonzero(run_mask)[-1] : run_stop]
        run_mask[-1] |= np.ptp(tail, axis=0).max() > tolerance_px
        segments = list(pairwise(run_start + np.flatnonzero(run_mask)))
        while segments:
            start, end = segments.pop()
            weights = (frames[start:end, None] - frames[start]) / (frames[end] - frames[start])
            interpolated = corners[start] + weights * (corners[end] - corners[start])
            errors = np.abs(corners[start:end] - interpolated).max(axis=1)
            if errors.max() > tolerance_px:
                is_bisected = len(errors) >= _MIN_BISECTED_LENGTH
                split = start + (len(errors) // 2 if is_bisected else errors.argmax())
                is_keyframe[split] = True
                segments += [(start, split), (split, end)]
    return is_keyframe
