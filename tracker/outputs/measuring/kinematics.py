"""Derivatives, path length and free flights, from the frames on which a target is located."""

from typing import NamedTuple

import numpy as np

from tracker.outputs.measuring.discontinuities import (
    find_jumps,
    replace_outliers,
    split_at_breakpoints,
)
from tracker.outputs.measuring.flights import FlightSamples, find_flights
from tracker.outputs.measuring.local_fits import get_row_bounds, split_ranges
from tracker.outputs.measuring.noise import estimate_noise, estimate_size_noise
from tracker.outputs.measuring.parabola import ParabolaFit
from tracker.outputs.measuring.path_length import (
    compute_polyline_length,
    compute_step_thresholds,
    select_waypoints,
)
from tracker.outputs.measuring.smoothing import smooth_adaptively, smooth_trajectory
from tracker.outputs.measuring.world_plane import WorldPlane

JITTER_FRACTION, MIN_JITTER_PX = 0.15, 3.0
"""The default jitter threshold: a fraction of the box's shorter side, with a lower bound."""
MIN_NOISE_PX = 0.01
CORRELATED_NOISE_RATIO, MAX_CORRELATED_NOISE_PX = 4, 0.2
"""A tracker's sub-pixel error varies slowly, so differences between frames underestimate it."""
FLIGHT_SMOOTHING_RATIO = 3
"""Flights need only the sign of the acceleration, so they use a higher noise level."""
PARABOLA_NOISE_RATIO, PARABOLA_SAGITTA_FRACTION = 5, 0.03
"""Limits on the residual of a parabola that is not a flight; either suffices."""
MIN_UNCERTAIN_SEGMENT_LENGTH = 11
"""A shorter segment with an uncertain frame has too few frames to average out a wrong box."""


class Samples(NamedTuple):
    """The n frames on which a target is located.

    Attributes:
        frames: (n,) frame indices.
        times_s: (n,) increasing timestamps.
        pixels: (n, 2) scene pixels of the box's reference point.
        boxes: (n, 4) in image pixels.
        is_uncertain: (n,) mask of the frames whose state is `uncertain`.
        is_after_gap: (n,) mask of the frames that follow a gap or a shot cut.
    """

    frames: np.ndarray
    times_s: np.ndarray
    pixels: np.ndarray
    boxes: np.ndarray
    is_uncertain: np.ndarray
    is_after_gap: np.ndarray


class Kinematics(NamedTuple):
    """The results for n samples, in world units.

    Attributes:
        corrected_pixels: (n, 2) scene pixels, with outliers replaced.
        velocity: (n, 2), NaN where unknown.
        acceleration: (n, 2), NaN where unknown.
        reasons: (n,) strings: why a derivative is unknown, or "".
        is_after_jump: (n,) mask of the samples that follow a jump of the tracker.
        runs: The ranges of samples between gaps and jumps.
        path_length: The distance travelled within the runs.
        flights: The fit to each free flight.
        parabola: The fit to the longest segment, if its acceleration is constant.
    """

    corrected_pixels: np.ndarray
    velocity: np.ndarray
    acceleration: np.ndarray
    reasons: np.ndarray
    is_after_jump: np.ndarray
    runs: list[range]
    path_length: float
    flights: list[ParabolaFit]
    parabola: ParabolaFit | None


def compute_jitter_thresholds(boxes: np.ndarray, jitter_px: float | None) -> np.ndarray:
    """Return the (n,) jitter thresholds of (n, 4) `boxes`: `jitter_px`, or the default."""
    if jitter_px is not None:
        return np.full(len(boxes), float(jitter_px))
    return np.maximum(JITTER_FRACTION * boxes[:, 2:].min(axis=1), MIN_JITTER_PX)


def compute_kinematics(
    samples: Samples,
    plane: WorldPlane,
    scale_uncertainty: float,
    window_length: int | None,
    jitter_px: float | None,
) -> Kinematics:
    """Remove the tracker's errors from `samples`, and measure the motion that remains.

    Args:
        samples: The located frames of one target.
        plane: The mapping from scene pixels to world coordinates.
        scale_uncertainty: The relative standard uncertainty of all lengths.
        window_length: The smoothing window in frames, or None to choose it from the data.
        jitter_px: The jitter threshold, or None to derive it from the boxes.
    """
    frames, times_s, pixels, boxes, is_uncertain, is_after_gap = samples
    if not len(frames):
        return Kinematics(
            pixels, pixels, pixels, np.empty(0, object), is_after_gap, [], 0, [], None
        )
    thresholds_px = compute_jitter_thresholds(boxes, jitter_px)
    # A low `jitter_px` is meant for counts; it must not turn sub-pixel noise into jumps.
    min_error_px = np.maximum(thresholds_px, compute_jitter_thresholds(boxes, None))
    runs = split_ranges([range(len(frames))], is_after_gap)
    pixels = replace_outliers(times_s, pixels, runs, min_error_px)
    is_after_jump = find_jumps(times_s, pixels, runs, min_error_px, is_uncertain)
    runs = split_ranges(runs, is_after_jump)

    # Annotations are often rounded to whole pixels, which differences miss at a constant speed.
    min_noise_px = MIN_NOISE_PX if (boxes % 1).any() else 12**-0.5
    white_noise_px = np.maximum(estimate_noise(times_s, pixels, runs), min_noise_px)
    noise_px = np.clip(
        MAX_CORRELATED_NOISE_PX, white_noise_px, CORRELATED_NOISE_RATIO * white_noise_px
    )
    noise_px = np.hypot(noise_px, estimate_size_noise(boxes[:, 2:], runs))
    noise_px = np.where(is_uncertain, np.maximum(noise_px, min_error_px), noise_px)
    segments = split_at_breakpoints(times_s, pixels, runs, white_noise_px)

    position = plane.convert_to_world(pixels)
    right, down = ((plane.convert_to_world(pixels + x) - position) / 1e-3 for x in 1e-3 * np.eye(2))
    units_per_px = np.sqrt((right**2 + down**2).sum(axis=1) / 2)
    noise = noise_px * units_per_px
    noise_levels = np.outer((1, FLIGHT_SMOOTHING_RATIO), noise)
    smoothed, oversmoothed = smooth_adaptively(times_s, position, segments, noise_levels)
    if window_length is not None:
        smoothed = smooth_trajectory(times_s, position, segments, window_length)

    smoothed_pixels, path_length = plane.convert_to_pixels(smoothed.position), 0.0
    for run in runs:
        steps_px = thresholds_px[run]
        if jitter_px is None:
            steps_px = compute_step_thresholds(
                times_s[run], smoothed_pixels[run], white_noise_px[run], steps_px
            )
        waypoints = select_waypoints(smoothed_pixels[run], steps_px)
        path_length += compute_polyline_length(smoothed.position[run][waypoints])

    flight_samples = FlightSamples(
        frames,
        times_s,
        np.where((pixels == samples.pixels).all(axis=1, keepdims=True), position, np.nan),
        oversmoothed.acceleration,
        down / np.linalg.norm(down, axis=1, keepdims=True),
        noise,
        min_error_px * units_per_px,
    )
    flights = (
        flight_samples.fit_rows(rows, scale_uncertainty)
        for rows in find_flights(flight_samples, runs, segments)
    )
    longest = max(segments, key=len)
    parabola = flight_samples.fit_rows(longest, scale_uncertainty)
    if parabola and parabola.residual > max(
        PARABOLA_NOISE_RATIO * noise[longest].mean(), PARABOLA_SAGITTA_FRACTION * parabola.sagitta
    ):
        parabola = None

    is_unreliable = _find_unreliable_rows(segments, is_uncertain)
    velocity, acceleration = (np.where(is_unreliable[:, None], np.nan, x) for x in smoothed[1:])
    return Kinematics(
        corrected_pixels=pixels,
        velocity=velocity,
        acceleration=acceleration,
        reasons=_explain_blanks(acceleration, is_unreliable, is_after_jump, runs),
        is_after_jump=is_after_jump,
        runs=runs,
        path_length=path_length,
        flights=[fit for fit in flights if fit],
        parabola=parabola,
    )


def _find_unreliable_rows(segments: list[range], is_uncertain: np.ndarray) -> np.ndarray:
    starts, stops = get_row_bounds(len(is_uncertain), segments)
    counts = np.r_[0, is_uncertain.cumsum()]
    return (stops - starts < MIN_UNCERTAIN_SEGMENT_LENGTH) & (counts[stops] > counts[starts])


def _explain_blanks(
    acceleration: np.ndarray,
    is_unreliable: np.ndarray,
    is_after_jump: np.ndarray,
    runs: list[range],
) -> np.ndarray:
    reasons = np.full(len(acceleration), "too few frames on one side", object)
    starts, stops = get_row_bounds(len(acceleration), runs)
    rows, is_jump_boundary = np.arange(len(acceleration)), np.r_[is_after_jump, False]
    is_near_jump = (is_jump_boundary[starts] & (rows - starts < 2)) | (
        is_jump_boundary[stops] & (stops - rows <= 2)
    )
    reasons[is_unreliable] = "too few confident frames"
    reasons[is_near_jump] = "tracker jump"
    reasons[np.isfinite(acceleration[:, 0])] = ""
    return reasons
