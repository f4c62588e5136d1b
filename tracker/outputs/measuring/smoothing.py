"""Local polynomial smoothing of unevenly spaced samples, with a window chosen from the data."""

from typing import NamedTuple

import numpy as np

from tracker.errors import InputError
from tracker.outputs.measuring.local_fits import fit_polynomials, generate_batches, get_row_bounds

MAX_WINDOW_LENGTH = 1001
CANDIDATE_FILTERS = (
    *((length, 2) for length in (257, 129, 65, 45, 31, 21, 15, 11, 7, 5)),
    *((length, 4) for length in (65, 45, 31, 21, 15, 11, 9, 7)),
    *((length, 6) for length in (21, 15, 11, 9)),
)
"""Window lengths and even polynomial degrees. A centred window gets the next odd degree."""
VARIANCE_PENALTY = 12
"""Mallows's Cp has 2 per axis, which is optimal for positions; derivatives need more smoothing."""
MIN_ACCELERATION_LENGTH = 5
MIN_EXTRAPOLATION_LENGTH = 11
"""Only a parabola that fits this many frames gives the acceleration at the ends of a segment."""
SELECTION_RADIUS_FRAMES, SELECTION_RADIUS_S = 12, 0.25


class SmoothedTrajectory(NamedTuple):
    """Three (n, 2) arrays, which are NaN where the value is undefined."""

    position: np.ndarray
    velocity: np.ndarray
    acceleration: np.ndarray


def check_window_length(window_length: int | None) -> None:
    """Raise `InputError` if `window_length` is given, and is even or out of range."""
    if window_length is not None and window_length not in range(3, MAX_WINDOW_LENGTH + 1, 2):
        raise InputError(
            f"smooth must be an odd number of frames from 3 to {MAX_WINDOW_LENGTH}, "
            f"not {window_length}."
        )


def smooth_trajectory(
    times_s: np.ndarray, points: np.ndarray, segments: list[range], window_length: int
) -> SmoothedTrajectory:
    """Apply a Savitzky-Golay filter of a fixed length, on the actual timestamps.

    A centred window gets a cubic, which does not attenuate the velocity of an oscillation. Near the
    ends of a segment the window is off-centre and a cubic is unstable, so the fit is quadratic.

    Args:
        times_s: (n,) increasing timestamps.
        points: (n, 2) positions.
        segments: The ranges of rows with smooth motion. No window extends beyond its segment.
        window_length: An odd number of samples.

    Returns:
        The smoothed values. A segment of two points has no acceleration, and a segment of one point
        has no velocity either.
    """
    bounds = get_row_bounds(len(times_s), segments)
    return SmoothedTrajectory(*_apply_filter(times_s, points, bounds, window_length, 2, 1)[0])


def smooth_adaptively(
    times_s: np.ndarray, points: np.ndarray, segments: list[range], noise_levels: np.ndarray
) -> list[SmoothedTrajectory]:
    """Smooth each row with the best of `CANDIDATE_FILTERS` for its neighbourhood.

    The criterion is Mallows's Cp: the squared residuals plus a penalty on the variance of the fit.
    A parabola therefore gets a long window, and an oscillation a short one or a higher degree.

    Args:
        times_s: (n,) increasing timestamps.
        points: (n, 2) positions.
        segments: The ranges of rows with smooth motion. No window extends beyond its segment.
        noise_levels: (k, n) positive standard deviations of each coordinate. The k results share
            their polynomial fits.

    Returns:
        One result per noise level, as from `smooth_trajectory`. Where the acceleration varies
        quickly, the derivatives are also NaN at the ends of a segment: a one-sided estimate there
        can be wrong by as much as their peak.
    """
    starts, stops = bounds = get_row_bounds(len(times_s), segments)
    indices, radius = np.arange(len(times_s)), SELECTION_RADIUS_FRAMES
    if len(times_s) > 1:
        radius = max(radius, int(min(SELECTION_RADIUS_S / np.median(np.diff(times_s)), 60)))
    lower, upper = np.clip([indices - radius, indices + radius + 1], starts, stops)
    end_distances = np.minimum(indices - starts, stops - 1 - indices)
    results = np.full((len(noise_levels), 3, *points.shape), np.nan)
    min_costs = np.full(noise_levels.shape, np.inf)
    for length, degree in CANDIDATE_FILTERS:
        # Rows share a fit, so the time per filter does not depend on its length.
        stride = length // 10 * 2 + 1
        values, leverages = _apply_filter(times_s, points, bounds, length, degree, stride)
        if degree > 2 or length < MIN_EXTRAPOLATION_LENGTH:
            values[2, end_distances < max(length // 6, 2)] = np.nan
        if degree > 2:
            values[1, end_distances == 0] = np.nan
        errors = np.nan_to_num(((values[0] - points) ** 2).sum(axis=1))
        for noise, best, best_costs in zip(noise_levels, results, min_costs, strict=True):
            # The cap bounds the rounding error of the cumulative sum.
            row_costs = np.minimum(errors / noise**2, 1e6) + VARIANCE_PENALTY * leverages
            sums = np.r_[0, row_costs.cumsum()]
            costs = sums[upper] - sums[lower]
            is_better = costs < best_costs - 1e-3
            best[:, is_better], best_costs[is_better] = values[:, is_better], costs[is_better]
    results[:, 2, stops - starts < MIN_ACCELERATION_LENGTH] = np.nan
    return [SmoothedTrajectory(*result) for result in results]


def _apply_filter(
    times_s: np.ndarray,
    points: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    window_length: int,
    even_degree: int,
    stride: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3, n, 2) derivatives of orders 0 to 2, and the (n,) leverages.

    Each `stride` consecutive rows are evaluated on one polynomial.
    """
    (starts, stops), indices = bounds, np.arange(len(times_s))
    derivatives, leverages = np.full((3, *points.shape), np.nan), np.ones(len(times_s))
    derivatives[0] = points
    lengths = np.minimum(stops - starts, window_length)
    centred_first_rows = indices - (indices - starts) % stride + stride // 2 - window_length // 2
    first_rows = np.clip(centred_first_rows, starts, stops - lengths)
    is_centred = (first_rows == centred_first_rows) & (lengths == window_length)
    # Above degree 2, a fit keeps at least one degree of freedom.
    degrees = np.minimum(
        even_degree + is_centred, np.maximum(lengths - 2, np.minimum(lengths - 1, 2))
    )
    group_keys = lengths * 8 + degrees
    for key in np.unique(group_keys[lengths > 1]).tolist():
        length, degree = divmod(key, 8)
        for rows in generate_batches(indices[group_keys == key], max(length // stride, 8)):
            unique_first_rows, fit_indices = np.unique(first_rows[rows], return_inverse=True)
            windows = unique_first_rows[:, None] + np.arange(length)
            fits = fit_polynomials(times_s[windows], points[windows], degree).select(fit_indices)
            for order in range(min(degree, 2) + 1):
                derivatives[order, rows] = fits.evaluate(times_s[rows], order)
            leverages[rows] = fits.compute_leverages(times_s[rows])
    return derivatives, leverages
