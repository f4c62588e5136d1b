"""Angles between three targets and distances between two, with their rates."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tracker.outputs.measuring.motion import Motion
from tracker.tracking.result import State

MIN_SEPARATION_PX = 1.0
"""Between closer points, the direction is undefined."""


@dataclass(frozen=True)
class Relation:
    """An angle or a distance. Each array has one row per measured frame.

    Attributes:
        target_ids: The targets; an angle's vertex is the second.
        values: (frames,) in degrees from 0 to 180, or in length units, without smoothing.
        rates: (frames,) change of `values` per second, from the targets' velocities.
        is_uncertain: (frames,) mask of the frames on which any target is `uncertain`.
        reasons: (frames,) strings: why a value or a rate is NaN, or "".
    """

    target_ids: tuple[int, ...]
    values: np.ndarray = field(repr=False)
    rates: np.ndarray = field(repr=False)
    is_uncertain: np.ndarray = field(repr=False)
    reasons: np.ndarray = field(repr=False)


def compute_angle(target_ids: tuple[int, ...], motions: Sequence[Motion]) -> Relation:
    """Compute the angle at the second of three `motions`, between the first and the third."""
    first, vertex, third = motions
    (first_arm, first_rate), (second_arm, second_rate) = (
        _compute_offsets(vertex, end) for end in (first, third)
    )
    is_degenerate = _is_coincident(vertex, first) | _is_coincident(vertex, third)
    first_arm[is_degenerate] = second_arm[is_degenerate] = np.nan
    angles = np.angle(second_arm * first_arm.conj())
    with np.errstate(invalid="ignore"):  # Complex division warns about NaN.
        rates = (second_rate / second_arm - first_rate / first_arm).imag
    values, rates = np.degrees(np.abs(angles)), np.degrees(np.copysign(1, angles) * rates)
    return _create_relation(target_ids, motions, values, rates, is_degenerate)


def compute_distance(target_ids: tuple[int, ...], motions: Sequence[Motion]) -> Relation:
    """Compute the distance between two `motions`. Its rate is positive while they separate."""
    offsets, velocities = _compute_offsets(*motions)
    values, is_degenerate = np.abs(offsets), _is_coincident(*motions)
    rates = (velocities * offsets.conj()).real / np.where(is_degenerate, np.nan, values)
    return _create_relation(target_ids, motions, values, rates, is_degenerate)


def _compute_offsets(origin: Motion, end: Motion) -> tuple[np.ndarray, np.ndarray]:
    """Return the position and velocity of `end` relative to `origin`, as complex numbers."""
    offsets = end.inlier_position - origin.inlier_position
    return offsets @ (1, 1j), (end.velocity - origin.velocity) @ (1, 1j)


def _is_coincident(first: Motion, second: Motion) -> np.ndarray:
    return np.linalg.norm(first.pixels - second.pixels, axis=1) < MIN_SEPARATION_PX


def _create_relation(
    target_ids: tuple[int, ...],
    motions: Sequence[Motion],
    values: np.ndarray,
    rates: np.ndarray,
    is_degenerate: np.ndarray,
) -> Relation:
    reasons = np.full(len(values), "", object)
    # Later assignments win, so a missing position takes precedence over a missing velocity.
    for target_id, motion in zip(target_ids, motions, strict=True):
        rows = np.isnan(motion.velocity[:, 0])
        reasons[rows] = f"target {target_id}: " + motion.reasons[rows]
    reasons[is_degenerate] = "the targets coincide"
    for target_id, motion in zip(target_ids, motions, strict=True):
        reasons[motion.is_outlier] = f"target {target_id}: outlier"
        rows = np.isnan(motion.position[:, 0])
        reasons[rows] = f"target {target_id}: " + motion.reasons[rows]
    is_uncertain = np.any([motion.track.is_in_state(State.UNCERTAIN) for motion in motions], axis=0)
    return Relation(target_ids, values, rates, is_uncertain, reasons)
