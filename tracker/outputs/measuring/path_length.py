"""Path length that excludes box jitter."""

import math

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

TREND_DURATION_S, MIN_TREND_LENGTH, MAX_TREND_LENGTH = 1.0, 31, 241
MIN_VIBRATION_NOISE_RATIO, MIN_VIBRATION_PX = 2.5, 0.3


def compute_step_thresholds(
    times_s: np.ndarray, pixels: np.ndarray, noise_px: np.ndarray, jitter_px: np.ndarray
) -> np.ndarray:
    """Lower the jitter threshold to half the median deviation of a vibration, where there is one.

    A vibration is a sustained deviation from the moving average that is well above the noise. A
    tracker's drift follows the moving average, and its isolated errors do not change the median.

    Args:
        times_s: (n,) increasing timestamps of one run.
        pixels: (n, 2) smoothed points.
        noise_px: (n,) standard deviation of the uncorrelated noise.
        jitter_px: (n,) thresholds for motion that is not a vibration.

    Returns:
        The (n,) thresholds for `select_waypoints`.
    """
    if len(times_s) < MIN_TREND_LENGTH // 2:
        return jitter_px
    length = (
        int(np.clip(TREND_DURATION_S / np.diff(times_s).mean(), MIN_TREND_LENGTH, MAX_TREND_LENGTH))
        | 1
    )
    deviations = np.linalg.norm(pixels - uniform_filter1d(pixels, length, axis=0), axis=1)
    amplitudes = median_filter(deviations, min(length, len(times_s)))
    is_vibration = amplitudes > np.maximum(MIN_VIBRATION_NOISE_RATIO * noise_px, MIN_VIBRATION_PX)
    return np.where(is_vibration, np.minimum(amplitudes / 2, jitter_px), jitter_px)


def select_waypoints(pixels: np.ndarray, jitter_px: np.ndarray) -> list[int]:
    """Simplify a polyline by radial distance, keeping the points at which it reverses.

    Args:
        pixels: (n, 2) points of one run, without gaps.
        jitter_px: (n,) distance from the previous waypoint beyond which a point is kept.

    Returns:
        The indices of the waypoints. A stationary target has only index 0.
    """
    points, thresholds, indices = pixels.tolist(), jitter_px.tolist(), [0]
    for index, point in enumerate(points):
        if math.dist(point, points[indices[-1]]) > thresholds[index]:
            indices.append(index)
    if len(indices) == 1:
        return indices
    indices.append(len(points) - 1)
    steps = np.diff(pixels[indices], axis=0)
    # At a reversal, the extreme point may lie between two waypoints.
    for reversal in np.flatnonzero((steps[:-1] * steps[1:]).sum(axis=1) < 0) + 1:
        segment = pixels[indices[reversal - 1] : indices[reversal + 1] + 1]
        distance_sums = sum(np.linalg.norm(segment - end, axis=1) for end in segment[[0, -1]])
        indices[reversal] = indices[reversal - 1] + int(np.argmax(distance_sums))
    return indices


def compute_polyline_length(points: np.ndarray) -> float:
    """Return the sum of the distances between consecutive rows of (n, 2) `points`."""
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
