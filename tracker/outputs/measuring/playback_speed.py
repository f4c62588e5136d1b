"""Finds where a clip changes between real speed and slow motion.

A shared slow-motion clip has a constant frame rate and no record of its speed, so the only
evidence is in the tracks: a steady velocity is multiplied by the slowdown and keeps its direction.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from tracker.project.track import find_true_ranges

MIN_SLOWDOWN = 3.0
"""Phones slow by 4 or more. Real motion often doubles or halves its speed."""
MIN_RAMP_RATIO = 2.5
RAMP_LENGTHS = 0, 1, 2, 4, 6, 9, 13, 18, 25, 35
"""The candidate numbers of frame intervals between the two speeds."""
FAST_INTERVAL_COUNT, SLOW_INTERVAL_COUNT = 2, 6
MIN_SLOW_DISPLACEMENT_PX = 1.5
MAX_VELOCITY_CHANGE = 0.3
"""Relative, between the fast intervals."""
MAX_ACCELERATION_CHANGE = 0.2
"""The second difference of the slow velocity, relative to that velocity."""
STEP_TOLERANCE, RAMP_TOLERANCE = 1.25, 2.0
"""Factors between the measured ratio and the slowdown. In a ramp the target also accelerates."""
MIN_UNEXPLAINED_RATIO, MIN_RETAINED_SPEED = 3.0, 0.55
MIN_COSINE = 0.8


class SpeedChange(NamedTuple):
    """A change of playback speed between two rows, which are equal if it is abrupt."""

    first_row: int
    last_row: int
    is_slow_after: bool


def find_speed_changes(
    times_s: np.ndarray, get_tracks: Callable[[], Iterable[np.ndarray]], slowdown: float
) -> list[SpeedChange]:
    """Find the changes of playback speed that some track shows and no other contradicts.

    Args:
        times_s: (rows,) playback times.
        get_tracks: Returns each target's (rows, 2) scene pixels, with NaN in gaps.
        slowdown: The capture rate divided by the playback rate.

    Returns:
        The change into the slowed range, the change out of it, both or neither.
    """
    if slowdown < MIN_SLOWDOWN:
        return []
    candidates = set()
    for track in get_tracks():
        for run in find_true_ranges(np.isfinite(track[:, 0])):
            run_times_s, points = times_s[run], track[run] @ (1, 1j)
            for first, last in _find_decelerations(run_times_s, points, slowdown):
                candidates.add(SpeedChange(run[first], run[last], True))
            for first, last in _find_decelerations(-run_times_s[::-1], points[::-1], slowdown):
                candidates.add(SpeedChange(run[~last], run[~first], False))
    for track in get_tracks() if candidates else ():
        candidates = {change for change in candidates if not _is_contradicted(change, track)}
    changes: list[SpeedChange] = []
    for change in sorted(candidates):
        if not changes or changes[-1].is_slow_after != change.is_slow_after:
            changes.append(change)
    # A phone slows one range. Any other pattern is the target's own motion.
    return changes if len(changes) < 2 or (len(changes) == 2 and changes[0].is_slow_after) else []


def _is_contradicted(change: SpeedChange, track: np.ndarray) -> bool:
    """Return whether `track` moves as far on the slow side of `change` as on the fast side."""
    first, last, count = change.first_row, change.last_row, SLOW_INTERVAL_COUNT
    count = min(count, first, len(track) - 1 - last)
    before, after = (math.dist(track[row], track[row + count]) for row in (first - count, last))
    fast, slow = (before, after) if change.is_slow_after else (after, before)
    return slow > max(0.8 * fast, 2 * MIN_SLOW_DISPLACEMENT_PX)


def _compute_velocities(times_s: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """Return the mean velocity over the `count` intervals after each row; NaN near the end."""
    velocities = np.full(len(points), np.nan, complex)
    velocities[:-count] = (points[count:] - points[:-count]) / (times_s[count:] - times_s[:-count])
    return velocities


def _shift_rows(values: np.ndarray, offset: int) -> np.ndarray:
    """Return `values[row + offset]` for each row, with NaN beyond the ends."""
    padded = np.pad(values, abs(offset), constant_values=np.nan)
    return padded[abs(offset) + offset :][: len(values)]


def _is_similar(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second) < MAX_VELOCITY_CHANGE * np.maximum(abs(first), abs(second))


def _is_moving(points: np.ndarray) -> np.ndarray:
    return abs(_shift_rows(points, SLOW_INTERVAL_COUNT) - points) > MIN_SLOW_DISPLACEMENT_PX


def _find_decelerations(
    times_s: np.ndarray, points: np.ndarray, slowdown: float
) -> list[tuple[int, int]]:
    """Return the last fast row and the first slow row of each change to slow motion."""
    step = _compute_velocities(times_s, points, 1)
    before, earlier = _shift_rows(step, -1), _shift_rows(step, -FAST_INTERVAL_COUNT)
    fast = np.where(_is_similar(before, earlier), before, np.nan)
    slow = _compute_velocities(times_s, points, SLOW_INTERVAL_COUNT)
    middle, last = (_shift_rows(slow, count * SLOW_INTERVAL_COUNT) for count in (1, 2))
    acceleration = abs(last - slow) / (2 * SLOW_INTERVAL_COUNT)
    is_uniform = abs(slow - 2 * middle + last) < MAX_ACCELERATION_CHANGE * abs(slow)
    plateau = np.where(_is_moving(points) & is_uniform, slow, np.nan)
    ramp_lengths, steps = np.zeros(len(points), int), []
    for length in reversed(RAMP_LENGTHS):
        after = _shift_rows(plateau, length)
        with np.errstate(invalid="ignore", divide="ignore"):
            ratio = fast / after
            error = np.abs(np.log(abs(ratio) / slowdown))
        is_match = ratio.real > MIN_COSINE * abs(ratio)
        # A constant force or drag also reduces a speed, but continues to do so afterwards.
        explained_change = (length + SLOW_INTERVAL_COUNT / 2) * _shift_rows(acceleration, length)
        is_match &= abs(fast - after) > MIN_UNEXPLAINED_RATIO * explained_change
        later = _shift_rows(
            plateau if length else slow, length + max(length, 2 * SLOW_INTERVAL_COUNT)
        )
        is_match &= abs(later) > MIN_RETAINED_SPEED * abs(after)
        if length:
            is_match &= (error < np.log(RAMP_TOLERANCE)) & (abs(ratio) > MIN_RAMP_RATIO)
            ramp_lengths[is_match] = length
        else:
            is_match &= (error < np.log(STEP_TOLERANCE)) & (abs(step - slow) < 0.5 * abs(slow))
            steps = np.flatnonzero(is_match).tolist()
    is_ramp = np.zeros(len(points), bool)
    for row in np.flatnonzero(ramp_lengths):
        # The margin covers the end of the ramp, where the speed is already within tolerance.
        is_ramp[row : row + ramp_lengths[row] * 3 // 2 + 3] = True
    ramps = [(x.start, x[-1]) for x in find_true_ranges(is_ramp) if not any(r in x for r in steps)]
    return [(row, row) for row in steps] + ramps
