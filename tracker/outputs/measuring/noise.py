"""Estimation of a track's position noise from the track itself."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter, uniform_filter1d

DIFFERENCE_ORDER = 6
"""Differences of this order cancel smooth motion, and oscillations of 8 or more frames a period."""
MEDIAN_LENGTH, SIZE_NOISE_LENGTH = 61, 15
STATIONARY_NOISE_PX = 0.1
"""Assumed where a position repeats exactly, as the tracker skips inference on a still target."""
_RAYLEIGH_MEDIAN = 1.1774


def estimate_noise(times_s: np.ndarray, pixels: np.ndarray, runs: list[range]) -> np.ndarray:
    """Estimate the standard deviation of each coordinate's uncorrelated noise.

    The estimate is a running median of high-order divided differences, so bounces and outliers do
    not affect it.

    Args:
        times_s: (n,) increasing timestamps.
        pixels: (n, 2) positions.
        runs: The ranges of rows between gaps.

    Returns:
        (n,) standard deviations in pixels; 0 if no run has seven frames.
    """
    length = DIFFERENCE_ORDER + 1
    starts = [np.arange(run.start, run.stop - DIFFERENCE_ORDER) for run in runs]
    first_rows = np.concatenate([np.zeros(0, int), *starts])
    if not len(first_rows):
        return np.zeros(len(times_s))
    window_times_s = sliding_window_view(times_s, length)[first_rows]
    windows = sliding_window_view(pixels, length, axis=0)[first_rows]
    windows = windows - windows[..., :1]
    weights = np.ones_like(window_times_s)
    for shift in range(1, length):
        weights /= window_times_s - np.roll(window_times_s, shift, axis=1)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    differences = np.linalg.norm((windows * weights[:, None]).sum(axis=2), axis=1)
    differences[~windows.any(axis=(1, 2))] = STATIONARY_NOISE_PX * _RAYLEIGH_MEDIAN
    if len(differences) > MEDIAN_LENGTH:
        medians = median_filter(differences, MEDIAN_LENGTH, mode="mirror")
    else:
        medians = np.full_like(differences, np.median(differences))
    centre_rows = first_rows + DIFFERENCE_ORDER // 2
    return np.interp(np.arange(len(times_s)), centre_rows, medians / _RAYLEIGH_MEDIAN)


def estimate_size_noise(sizes: np.ndarray, runs: list[range]) -> np.ndarray:
    """Estimate the local standard deviation of a box's width and height about their trend.

    When the tracker moves to another part of the target, it also changes the box's size. This
    estimate is a mean, and therefore responds to such isolated errors.

    Args:
        sizes: (n, 2) widths and heights.
        runs: The ranges of rows between gaps.

    Returns:
        (n,) standard deviations in pixels.
    """
    variances = np.zeros(len(sizes))
    for run in runs:
        differences = np.diff(sizes[run.start : run.stop], 2, axis=0)
        # A second difference has six times the variance of its samples.
        variances[run.start + 1 : run.stop - 1] = (differences**2).mean(axis=1) / 6
    return np.sqrt(np.maximum(uniform_filter1d(variances, SIZE_NOISE_LENGTH), 0))
