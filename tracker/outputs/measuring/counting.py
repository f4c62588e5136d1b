"""Crossings of a boundary, with hysteresis against box jitter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tracker.project.calibration import Line


class Trajectory(NamedTuple):
    """A target's reference point on n frames.

    Attributes:
        frames: (n,) frame indices.
        times_s: (n,) timestamps.
        pixels: (n, 2) of x and y, NaN in gaps.
        jitter_px: (n,) distance beyond a boundary at which a crossing is confirmed.
        is_after_gap: (n,) mask of the frames to which the motion was not observed.
    """

    frames: np.ndarray
    times_s: np.ndarray
    pixels: np.ndarray
    jitter_px: np.ndarray
    is_after_gap: np.ndarray

    def select_rows(self, mask: np.ndarray) -> Trajectory:
        """Return the rows at which `mask` is true."""
        return Trajectory(*(column[mask] for column in self))


class CrossingEvent(NamedTuple):
    """A crossing of a line or of a zone's boundary.

    Attributes:
        frame: The index of the first frame on the new side.
        time_s: Interpolated between that frame and the previous one, unless a gap separates them.
        kind: "enters" or "leaves" for a zone; one of `get_directions(line)` for a line.
        in_gap: Whether the crossing happened during a gap in the track.
    """

    frame: int
    time_s: float
    kind: str
    in_gap: bool


def get_directions(line: Line) -> tuple[str, str]:
    """Return the names of the positive and negative crossing directions, in image coordinates."""
    dx, dy = np.subtract(line.end, line.start)
    return ("rightward", "leftward") if abs(dy) >= abs(dx) else ("downward", "upward")


def find_line_crossings(line: Line, trajectory: Trajectory) -> list[CrossingEvent]:
    """Find where `trajectory` crosses `line` between its two endpoints."""
    trajectory = trajectory.select_rows(np.isfinite(trajectory.pixels[:, 0]))
    directions, tangent = get_directions(line), np.subtract(line.end, line.start)
    normal = np.array([tangent[1], -tangent[0]]) / np.linalg.norm(tangent)
    normal *= np.sign(normal[0 if directions[0] == "rightward" else 1])
    distances = (trajectory.pixels - line.start) @ normal
    projections = (trajectory.pixels - line.start) @ tangent / (tangent @ tangent)
    events = []
    for row in find_side_changes(distances, np.abs(distances) > trajectory.jitter_px):
        fraction = _interpolate_zero_crossing(distances, row)
        if 0 <= np.interp(fraction, (0, 1), projections[row - 1 : row + 1]) <= 1:
            direction = directions[int(distances[row] <= 0)]
            events.append(create_event(trajectory, distances, row, direction))
    return events


def find_side_changes(distances: np.ndarray, is_confirmed: np.ndarray) -> Iterator[int]:
    """Yield the row after the last sign change between confirmed rows on opposite sides."""
    is_positive, confirmed_rows = distances > 0, np.flatnonzero(is_confirmed)
    for index in np.flatnonzero(np.diff(is_positive[confirmed_rows])):
        start, end = confirmed_rows[index : index + 2]
        yield int(start + 1 + np.flatnonzero(np.diff(is_positive[start : end + 1]))[-1])


def _interpolate_zero_crossing(distances: np.ndarray, row: int) -> float:
    """Return the fraction of the step from `row - 1` to `row` at which the distance is zero."""
    return distances[row - 1] / (distances[row - 1] - distances[row])


def create_event(
    trajectory: Trajectory, distances: np.ndarray, row: int, kind: str
) -> CrossingEvent:
    """Describe the change of sign of `distances` between `row - 1` and `row`."""
    in_gap = bool(trajectory.is_after_gap[row])
    fraction = 1 if in_gap else _interpolate_zero_crossing(distances, row)
    time_s = np.interp(fraction, (0, 1), trajectory.times_s[row - 1 : row + 1])
    return CrossingEvent(int(trajectory.frames[row]), float(time_s), kind, in_gap)
