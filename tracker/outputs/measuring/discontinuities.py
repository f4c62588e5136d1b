"""Detection of outliers, tracker jumps, and abrupt changes of the target's own motion."""

from itertools import pairwise

import numpy as np
from numpy.polynomial import polynomial
from scipy.ndimage import maximum_filter1d, median_filter

from tracker.outputs.measuring.local_fits import (
    fit_polynomials,
    generate_batches,
    get_row_bounds,
    normalise_times,
    solve_least_squares,
    split_ranges,
)

OUTLIER_WINDOW_LENGTH = 9
OUTLIER_RESIDUAL_RATIO = 8
"""An outlier's distance from its neighbours' parabola exceeds this many times their residual."""

JUMP_ROUGHNESS_RATIO, ROUGHNESS_LENGTH = 4, 15
"""A jump exceeds this multiple of the median change between steps, over this many steps."""

BREAKPOINT_WINDOW_LENGTHS = (10, 14, 22, 36, 60)
SMOOTH_MODEL_DEGREE = 7
BREAKPOINT_MIN_SCORE = 40
"""The reduction of the squared error that a breakpoint must give, in noise variances."""
BREAKPOINT_MIN_ERROR_RATIO = 3


def replace_outliers(
    times_s: np.ndarray, pixels: np.ndarray, runs: list[range], jitter_px: np.ndarray
) -> np.ndarray:
    """Replace each isolated outlier with the value of the parabola through its neighbours.

    A bounce or a sharp turn is kept, because no parabola fits its neighbours closely.

    Args:
        times_s: (n,) increasing timestamps.
        pixels: (n, 2) image coordinates.
        runs: The ranges of rows between gaps.
        jitter_px: (n,) distance within which a point is never an outlier.

    Returns:
        A corrected (n, 2) copy of `pixels`.
    """
    corrected, length = pixels.copy(), OUTLIER_WINDOW_LENGTH
    starts, stops = get_row_bounds(len(times_s), runs)
    indices = np.arange(len(times_s))
    # The first or last point of a run may be a real change of direction.
    is_testable = (stops - starts >= length) & (starts < indices) & (indices < stops - 1)
    for rows in generate_batches(indices[is_testable], length):
        first_rows = np.clip(rows - length // 2, starts[rows], stops[rows] - length)
        windows = first_rows[:, None] + np.arange(length)
        neighbours = windows[windows != rows[:, None]].reshape(len(rows), -1)
        fits = fit_polynomials(times_s[neighbours], pixels[neighbours], 2)
        expected, residuals = (
            fits.evaluate(times_s[rows]),
            np.sqrt(fits.squared_errors / (length - 1)),
        )
        distances = np.linalg.norm(expected - pixels[rows], axis=1)
        is_outlier = distances > np.maximum(jitter_px[rows], OUTLIER_RESIDUAL_RATIO * residuals)
        corrected[rows[is_outlier]] = expected[is_outlier]
    return corrected


def find_jumps(
    times_s: np.ndarray,
    pixels: np.ndarray,
    runs: list[range],
    min_jump_px: np.ndarray,
    is_uncertain: np.ndarray,
) -> np.ndarray:
    """Find the steps that the target's motion before and after them does not explain.

    During a bounce or a start, a step's velocity lies between those of the adjacent steps. A jump's
    is far outside that interval. Two consecutive steps are tested together only if the frame
    between them is uncertain, because a real target can also start and stop within two frames.

    Args:
        times_s: (n,) increasing timestamps.
        pixels: (n, 2) image coordinates.
        runs: The ranges of rows between gaps.
        min_jump_px: (n,) unexplained displacement up to which a step is never a jump.
        is_uncertain: (n,) mask of the frames whose state is `uncertain`.

    Returns:
        An (n,) mask of the rows that follow a jump.
    """
    starts, _ = get_row_bounds(len(times_s), runs)
    has_step = np.isfinite(pixels[:, 0]) & (starts < np.arange(len(times_s)))
    intervals_s = np.diff(times_s, prepend=np.nan)
    velocities = np.diff(pixels, axis=0, prepend=np.nan) / intervals_s[:, None]
    velocities[~has_step] = np.nan
    previous, following = _shift(velocities, 1), _shift(velocities, -1)
    changes = np.linalg.norm(velocities - previous, axis=1)
    roughness, has_change = np.zeros(len(times_s)), np.isfinite(changes)
    # In a short track the jump's own changes would be the median.
    if has_change.sum() > 4:
        roughness[has_change] = median_filter(changes[has_change], ROUGHNESS_LENGTH, mode="mirror")
    roughness = np.maximum(roughness, np.r_[roughness[1:], 0])
    thresholds = np.maximum(min_jump_px / intervals_s, JUMP_ROUGHNESS_RATIO * roughness)
    is_jump = _compute_excess(velocities, previous, following) > thresholds
    before, after = previous, _shift(velocities, -2)
    excess = np.minimum(*(_compute_excess(x, before, after) for x in (velocities, following)))
    is_pair_start = is_uncertain & (excess > thresholds)
    return is_jump | is_pair_start | np.r_[False, is_pair_start[:-1]]


def _shift(values: np.ndarray, offset: int) -> np.ndarray:
    """Return (n, 2) `values` delayed by `offset` rows, padded with NaN."""
    padded = np.pad(values, ((abs(offset),) * 2, (0, 0)), constant_values=np.nan)
    return padded[abs(offset) - offset :][: len(values)]


def _compute_excess(values: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each value's distance from the interval between two others; a NaN end is ignored."""
    clipped = np.clip(values, np.fmin(first, second), np.fmax(first, second))
    return np.linalg.norm(values - clipped, axis=1)


def split_at_breakpoints(
    times_s: np.ndarray, points: np.ndarray, runs: list[range], noise: np.ndarray
) -> list[range]:
    """Split `runs` where the velocity or acceleration changes abruptly, as at a bounce or a start.

    A breakpoint is where two parabolas, one on each side, fit a window much better than one
    polynomial with more parameters, so a fast but smooth motion is not split. Short windows are
    tested first and resolve close breakpoints; longer ones then detect weak breakpoints.

    Args:
        times_s: (n,) increasing timestamps.
        points: (n, 2) positions.
        runs: The ranges of rows between gaps.
        noise: (n,) positive standard deviation of each coordinate.

    Returns:
        The segments: ranges of rows within which the motion is smooth.
    """
    segments, indices = runs, np.arange(len(times_s))
    for length in BREAKPOINT_WINDOW_LENGTHS:
        starts, stops = get_row_bounds(len(times_s), segments)
        first_rows = np.clip(indices - length // 2, starts, stops - length)
        is_testable = (stops - starts >= length) & (starts < indices)
        is_centred = first_rows == indices - length // 2
        scores = np.zeros(len(times_s))
        for group in (is_testable & is_centred, is_testable & ~is_centred):
            for rows in generate_batches(indices[group], length):
                windows = first_rows[rows, None] + np.arange(length)
                scores[rows] = _score_breakpoints(
                    times_s[windows], points[windows], windows >= rows[:, None], noise[rows]
                )
        # Adjacent rows with equal scores must not both be peaks.
        scores *= 1 + 1e-9 * (indices % 1024)
        is_peak = scores == maximum_filter1d(scores, length - 1)
        segments = split_ranges(segments, is_peak & (scores > BREAKPOINT_MIN_SCORE))
    return _assign_shared_samples(times_s, points, segments, runs, noise)


def _assign_shared_samples(
    times_s: np.ndarray,
    points: np.ndarray,
    segments: list[range],
    runs: list[range],
    noise: np.ndarray,
) -> list[range]:
    """Give a sample that lies on a breakpoint to the earlier segment.

    The last frame on which a target is still at rest then has no velocity.
    """
    run_starts, is_start = {run.start for run in runs}, np.zeros(len(times_s), bool)
    for earlier, later in pairwise(segments):
        row = later.start
        if row not in run_starts and len(earlier) > 3 and len(later) > 1:
            window = np.array([earlier[-BREAKPOINT_WINDOW_LENGTHS[0] :]])
            expected = fit_polynomials(times_s[window], points[window], 2).evaluate(times_s[[row]])
            row += int(np.linalg.norm(expected - points[row]) < 2 * noise[row])
        is_start[row] = True
    return split_ranges(runs, is_start)


def _score_breakpoints(
    times_s: np.ndarray, points: np.ndarray, is_after: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return each window's reduction of the squared error by a split, in noise variances."""
    powers = polynomial.polyvander(normalise_times(times_s)[0], SMOOTH_MODEL_DEGREE)
    if (is_after == is_after[0]).all():
        is_after = is_after[:1]
    quadratics = np.broadcast_arrays(powers[..., :3], powers[..., :3] * is_after[..., None])
    smooth_errors = solve_least_squares(powers, points)[2]
    split_errors = solve_least_squares(np.concatenate(quadratics, axis=2), points)[2]
    variances = np.maximum(noise**2, split_errors / (2 * (times_s.shape[1] - 6)))
    is_better = smooth_errors > BREAKPOINT_MIN_ERROR_RATIO * split_errors
    return is_better * (smooth_errors - split_errors) / variances
