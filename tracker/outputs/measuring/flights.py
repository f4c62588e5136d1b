"""Detection of free flights: ranges of frames with a constant downward acceleration."""

import math
from typing import NamedTuple

import numpy as np

from tracker.outputs.measuring.local_fits import get_row_bounds
from tracker.outputs.measuring.parabola import ParabolaFit, fit_parabola
from tracker.project.calibration import METRES_PER_UNIT
from tracker.project.track import find_true_ranges

MIN_FLIGHT_FRAMES = 6
MAX_TILT_DEGREES = 20
MAX_RELATIVE_UNCERTAINTY = 0.05
MAX_RESIDUAL_FRACTION = 0.005
"""Of the sagitta; it allows for air resistance and perspective."""
SINE_RESIDUAL_FRACTION = 0.014
"""The residual of a fraction f of half a period of a sine is about 0.02 f² of its sagitta."""
MAX_RESIDUAL_NOISE_RATIO = 3.5
MAX_END_RESIDUAL_RATIO = 3
MIN_TRIMMED_FRACTION = 0.65
"""Any smooth turn is locally a parabola. A flight is one over most of its downward acceleration."""
MIN_SEGMENT_FRACTION = 0.85

STANDARD_GRAVITY_M_S2, GRAVITY_TOLERANCE = 9.80665, 0.25


class FlightSamples(NamedTuple):
    """The per-row inputs of `find_flights`, in world units.

    Attributes:
        frames: (n,) frame indices.
        times_s: (n,) increasing timestamps.
        position: (n, 2), NaN in gaps and on outliers.
        acceleration: (n, 2) smoothed, NaN where unknown.
        down: (n, 2) unit vectors that point down in the image.
        noise: (n,) standard deviation of each coordinate.
        jitter: (n,) distance below which a sagitta may be an error of the tracker.
    """

    frames: np.ndarray
    times_s: np.ndarray
    position: np.ndarray
    acceleration: np.ndarray
    down: np.ndarray
    noise: np.ndarray
    jitter: np.ndarray

    def fit_rows(self, rows: range, scale_uncertainty: float = 0.0) -> ParabolaFit | None:
        """Fit a parabola to `rows`."""
        part = slice(rows.start, rows.stop)
        return fit_parabola(
            self.frames[part], self.times_s[part], self.position[part], scale_uncertainty
        )


def find_flights(samples: FlightSamples, runs: list[range], segments: list[range]) -> list[range]:
    """Find the ranges of rows in which the target is in free flight.

    The test does not use the value of g, so it holds in pixels and with a wrong scale.

    Args:
        samples: The target's positions.
        runs: The ranges of rows between gaps and jumps.
        segments: The runs, split at bounces and other breakpoints.

    Returns:
        Disjoint ranges, in order.
    """
    run_starts = get_row_bounds(len(samples.frames), runs)[0]
    segment_starts, segment_stops = get_row_bounds(len(samples.frames), segments)
    may_be_falling = ~((samples.acceleration * samples.down).sum(axis=1) <= 0)
    # Each candidate is a range of downward acceleration, and its part that is a parabola.
    candidates: list[tuple[range, range]] = []
    for segment in segments:
        for offsets in find_true_ranges(may_be_falling[segment.start : segment.stop]):
            falling = segment[offsets.start : offsets.stop]
            if not (rows := _trim_to_parabola(samples, falling)):
                continue
            # A small error of the tracker splits a flight; its parts lie on one parabola.
            if candidates and run_starts[candidates[-1][1].start] == run_starts[rows.start]:
                merged = range(candidates[-1][1].start, rows.stop)
                fit = samples.fit_rows(merged)
                if fit and fit.residual <= _compute_tolerance(samples, merged, fit):
                    falling, rows = range(candidates.pop()[0].start, falling.stop), merged
            candidates.append((falling, rows))
    return [
        rows
        for falling, rows in candidates
        if _is_flight(
            samples, rows, len(falling), segment_stops[rows[-1]] - segment_starts[rows[0]]
        )
    ]


def check_gravity(fit: ParabolaFit, unit: str) -> str:
    """Return why the acceleration of a flight is not g, or "" if it may be."""
    if unit not in METRES_PER_UNIT:
        return ""
    if abs(fit.magnitude * METRES_PER_UNIT[unit] / STANDARD_GRAVITY_M_S2 - 1) <= GRAVITY_TOLERANCE:
        return ""
    return (
        f"the acceleration is over {GRAVITY_TOLERANCE:.0%} from standard gravity: check the scale "
        "and the capture rate"
    )


def _trim_to_parabola(samples: FlightSamples, rows: range) -> range | None:
    """Remove the rows of a throw or a catch from the ends of `rows`."""
    min_length = max(MIN_FLIGHT_FRAMES, MIN_TRIMMED_FRACTION * len(rows))
    while len(rows) >= min_length and (fit := samples.fit_rows(rows)):
        noise, ends = samples.noise[rows.start : rows.stop].mean(), [rows[0], rows[-1]]
        if fit.sagitta < noise:
            return None
        errors = samples.position[ends] - fit.compute_positions(samples.times_s[ends])
        end_residuals = np.nan_to_num(np.linalg.norm(errors, axis=1), nan=np.inf)
        # In a short range an end has a high leverage, which limits the ratio of its residual.
        end_ratio = min(MAX_END_RESIDUAL_RATIO, 0.5 * math.sqrt(len(rows)))
        end_tolerance = max(end_ratio * fit.residual, MAX_END_RESIDUAL_RATIO * noise)
        if (
            fit.residual <= _compute_tolerance(samples, rows, fit)
            and end_residuals.max() <= end_tolerance
        ):
            return rows
        count = len(rows) // 100 + 1
        rows = rows[count:] if end_residuals[0] > end_residuals[1] else rows[:-count]
    return None


def _compute_tolerance(samples: FlightSamples, rows: range, fit: ParabolaFit) -> float:
    noise = samples.noise[rows.start : rows.stop].mean()
    return max(MAX_RESIDUAL_NOISE_RATIO * noise, MAX_RESIDUAL_FRACTION * fit.sagitta)


def _is_flight(
    samples: FlightSamples, rows: range, falling_length: int, segment_length: int
) -> bool:
    fit, middle = samples.fit_rows(rows), rows[len(rows) // 2]
    assert fit
    downward = samples.down[middle] @ (fit.ax, fit.ay)
    return bool(
        fit.sagitta > samples.jitter[middle]
        and downward > fit.magnitude * math.cos(math.radians(MAX_TILT_DEGREES))
        and fit.magnitude_uncertainty < MAX_RELATIVE_UNCERTAINTY * fit.magnitude
        # Noise can hide the difference from a sine; a flight then needs abrupt ends.
        and (
            fit.residual <= SINE_RESIDUAL_FRACTION * (len(rows) / falling_length) ** 2 * fit.sagitta
            or len(rows) >= MIN_SEGMENT_FRACTION * segment_length
        )
    )
