"""Synthetic occlusion of the target in a real frame, for calibration and for benchmarks."""

import numpy as np

ABSENT_BOX = np.full(4, np.nan)
"""The ground-truth box of a frame in which the target is not visible."""


def get_occluder_slices(box: np.ndarray) -> tuple[slice, slice]:
    """Return the row and column slices of an xywh box, padded by 25% of its size on each side."""
    left, top = np.maximum(box[:2] - box[2:] / 4, 0).astype(int)
    right, bottom = (box[:2] + box[2:] * 1.25).astype(int) + 1
    return np.s_[top:bottom, left:right]
