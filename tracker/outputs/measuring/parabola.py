"""Least-squares fit of constant acceleration, with its uncertainty."""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

MIN_PARABOLA_FRAMES = 5
MAX_DRIFT_DEGREE = 6


class ParabolaFit(NamedTuple):
    """A fit of constant acceleration to the positions of a range of frames.

    Lengths are in the measurement's unit. Uncertainties are standard uncertainties (one sigma),
    from the residuals and from the length of the scale.

    Attributes:
        first_frame: The index of the first fitted frame.
        last_frame: The index of the last fitted frame.
        ax: The acceleration along x, in length units per s².
        ay: The acceleration along y.
        residual: The root mean square distance between the positions and the fit.
        ax_uncertainty: Of `ax`.
        ay_uncertainty: Of `ay`.
        start_s: The time of `first_frame`.
        end_s: The time of `last_frame`.
        x: The fitted x at `start_s`.
        y: The fitted y at `start_s`.
        vx: The fitted velocity along x at `start_s`, in length units per second.
        vy: The fitted velocity along y at `start_s`.
    """

    first_frame: int
    last_frame: int
    ax: float
    ay: float
    residual: float
    ax_uncertainty: float
    ay_uncertainty: float
    start_s: float
    end_s: float
    x: float
    y: float
    vx: float
    vy: float

    @property
    def magnitude(self) -> float:
        """The norm of the acceleration. In free flight it is g, even if the camera is rolled."""
        return math.hypot(self.ax, self.ay)

    @property
    def magnitude_uncertainty(self) -> float:
        """The standard uncertainty of `magnitude`."""
        angle = math.atan2(self.ay, self.ax)
        return math.hypot(
            self.ax_uncertainty * math.cos(angle), self.ay_uncertainty * math.sin(angle)
        )

    @property
    def duration_s(self) -> float:
        """The time from `first_frame` to `last_frame`."""
        return self.end_s - self.start_s

    @property
    def sagitta(self) -> float:
        """The largest distance between the fit and uniform motion between its ends."""
        return self.magnitude * self.duration_s**2 / 8

    def compute_positions(self, times_s: np.ndarray) -> np.ndarray:
        """Return the (n, 2) fitted world positions at (n,) `times_s`."""
        coefficients = [(self.x, self.y), (self.vx, self.vy), (self.ax / 2, self.ay / 2)]
        return polynomial.polyvander(times_s - self.start_s, 2) @ coefficients


def fit_parabola(
    frames: np.ndarray, times_s: np.ndarray, position: np.ndarray, scale_uncertainty: float = 0.0
) -> ParabolaFit | None:
    """Fit constant acceleration to a series of positions.

    A tracker's errors vary slowly, so the residuals' variance understates their effect on the fit.
    It is estimated instead from the orthonormal polynomials of degrees 3 to 6, which are the
    components of the error nearest in frequency to the quadratic.

    Args:
        frames: (n,) frame indices.
        times_s: (n,) increasing timestamps.
        position: (n, 2) world coordinates. Rows of NaN are ignored.
        scale_uncertainty: The relative standard uncertainty of all lengths.

    Returns:
        The fit, or None if fewer than five rows have a position.
    """
    is_valid = np.isfinite(position[:, 0])
    frames, times_s, position = frames[is_valid], times_s[is_valid], position[is_valid]
    if len(frames) < MIN_PARABOLA_FRAMES:
        return None
    span_s = times_s[-1] - times_s[0]
    normalised_times, displacements = (times_s - times_s[0]) / span_s, position - position[0]
    degree = min(MAX_DRIFT_DEGREE, len(frames) - 1)
    basis, triangle = np.linalg.qr(polynomial.polyvander(normalised_times, degree))
    components = basis.T @ displacements
    coefficients = np.linalg.solve(triangle[:3, :3], components[:3])
    squared_errors = ((displacements - basis[:, :3] @ components[:3]) ** 2).sum(axis=0)
    # Student's t with four degrees of freedom has a variance of 2.
    drift_variances = 2 * (components[3:] ** 2).mean(axis=0)
    variances = (
        np.maximum(drift_variances, squared_errors / (len(frames) - 3)) / triangle[2, 2] ** 2
    )
    acceleration = 2 * coefficients[2] / span_s**2
    uncertainty = np.hypot(2 * np.sqrt(variances) / span_s**2, scale_uncertainty * acceleration)
    values = (
        *acceleration,
        math.sqrt(squared_errors.sum() / len(frames)),
        *uncertainty,
        *times_s[[0, -1]],
        *(position[0] + coefficients[0]),
        *(coefficients[1] / span_s),
    )
    return ParabolaFit(int(frames[0]), int(frames[-1]), *map(float, values))
