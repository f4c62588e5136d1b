"""Batched least-squares polynomials over windows of unevenly spaced samples."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

_SAMPLES_PER_BATCH = 100_000


class PolynomialFits(NamedTuple):
    """One polynomial per window, in the normalised time `(t - centre_s) / half_span_s`.

    Attributes:
        coefficients: (windows, degree + 1, 2), lowest order first.
        covariances: (windows, degree + 1, degree + 1) of the coefficients, for unit noise.
        squared_errors: (windows,) the residual sum of squares, over both axes.
        centres_s: (windows,) the middle of each window.
        half_spans_s: (windows,) half of each window's duration.
    """

    coefficients: np.ndarray
    covariances: np.ndarray
    squared_errors: np.ndarray
    centres_s: np.ndarray
    half_spans_s: np.ndarray

    def select(self, indices: np.ndarray) -> PolynomialFits:
        """Return the fits at `indices`, which may repeat."""
        return PolynomialFits(*(array[indices] for array in self))

    def evaluate(self, times_s: np.ndarray, order: int = 0) -> np.ndarray:
        """Return the (windows, 2) derivative of `order` of each fit, at its item of `times_s`."""
        coefficients = polynomial.polyder(self.coefficients, order, axis=1)
        powers = self._compute_powers(times_s)[:, None, : coefficients.shape[1]]
        return (powers @ coefficients)[:, 0] / self.half_spans_s[:, None] ** order

    def compute_leverages(self, times_s: np.ndarray) -> np.ndarray:
        """Return the (windows,) variance of each fit at its item of `times_s`, for unit noise."""
        powers = self._compute_powers(times_s)[:, None]
        return (powers @ self.covariances @ powers.mT)[:, 0, 0]

    def _compute_powers(self, times_s: np.ndarray) -> np.ndarray:
        normalised_times = (times_s - self.centres_s) / self.half_spans_s
        return polynomial.polyvander(normalised_times, self.coefficients.shape[1] - 1)


def fit_polynomials(times_s: np.ndarray, points: np.ndarray, degree: int) -> PolynomialFits:
    """Fit a polynomial of `degree` to each window.

    Args:
        times_s: (windows, length) increasing timestamps, with a length of 2 or more.
        points: (windows, length, 2) positions.
        degree: Less than the length.
    """
    normalised_times, centres_s, half_spans_s = normalise_times(times_s)
    solution = solve_least_squares(polynomial.polyvander(normalised_times, degree), points)
    return PolynomialFits(*solution, centres_s, half_spans_s)


def normalise_times(times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Map each row of (windows, length) `times_s` to the interval from -1 to 1.

    Returns:
        The normalised times, and each window's centre and half span in seconds. If all windows have
        the same normalised times, as at a constant frame rate, there is one row, which broadcasts.
    """
    centres_s = (times_s[:, -1] + times_s[:, 0]) / 2
    half_spans_s = times_s[:, -1] - centres_s
    normalised_times = (times_s - centres_s[:, None]) / half_spans_s[:, None]
    if np.abs(normalised_times - normalised_times[0]).max() < 1e-9:
        normalised_times = normalised_times[:1]
    return normalised_times, centres_s, half_spans_s


def solve_least_squares(
    design: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit (windows or 1, length, terms) `design`, whose first term is constant, to `points`.

    Returns:
        The coefficients, covariances and squared errors, as in `PolynomialFits`.
    """
    # The ridge term keeps the matrix invertible when a term is not determined by the samples.
    covariances = np.linalg.inv(design.mT @ design + 1e-12 * np.eye(design.shape[2]))
    # Subtracting the first point makes the derivatives of a stationary target exactly zero.
    displacements = points - points[:, :1]
    coefficients = covariances @ (design.mT @ displacements)
    squared_errors = ((design @ coefficients - displacements) ** 2).sum(axis=(1, 2))
    coefficients[:, 0] += points[:, 0]
    covariances = np.broadcast_to(covariances, (len(points), *covariances.shape[1:]))
    return coefficients, covariances, squared_errors


def get_row_bounds(row_count: int, ranges: list[range]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (row_count,) start and stop of each row's range; both are 0 outside `ranges`."""
    starts, stops = np.zeros((2, row_count), int)
    for rows in ranges:
        starts[rows.start : rows.stop], stops[rows.start : rows.stop] = rows.start, rows.stop
    return starts, stops


def split_ranges(ranges: list[range], is_start: np.ndarray) -> list[range]:
    """Split `ranges` before each row at which the mask `is_start` is true."""
    parts: list[range] = []
    for rows in ranges:
        starts = (rows.start + 1 + np.flatnonzero(is_start[rows.start + 1 : rows.stop])).tolist()
        parts += map(range, [rows.start, *starts], [*starts, rows.stop], strict=True)
    return parts


def generate_batches(rows: np.ndarray, samples_per_row: int) -> Iterator[np.ndarray]:
    """Yield consecutive parts of `rows`, sized to bound the memory of their windows."""
    batch_size = max(_SAMPLES_PER_BATCH // samples_per_row, 1)
    for offset in range(0, len(rows), batch_size):
        yield rows[offset : offset + batch_size]
