"""The time that a target spends in a zone, visible or hidden."""

from typing import NamedTuple

import cv2
import numpy as np

from tracker.outputs.measuring.counting import (
    CrossingEvent,
    Trajectory,
    create_event,
    find_side_changes,
)
from tracker.project.calibration import Zone
from tracker.project.track import find_true_ranges

ENTERS, LEAVES = "enters", "leaves"
HEADING_ROW_COUNT = 60
"""The direction in which a target disappears is estimated from at most this many rows."""


class Visibility(NamedTuple):
    """What is known about the n rows of a trajectory, besides the positions.

    Attributes:
        durations_s: (n,) duration of each frame.
        lengths_px: (n,) longer side of the box.
        is_at_edge: (n,) mask of the boxes that touch the image's edge.
        is_lost: (n,) mask of the frames on which the tracker searched and found nothing.
        is_unobserved: (n,) mask of the frames that are blank in the scene or start a shot.
    """

    durations_s: np.ndarray
    lengths_px: np.ndarray
    is_at_edge: np.ndarray
    is_lost: np.ndarray
    is_unobserved: np.ndarray


class ZoneOccupancy(NamedTuple):
    """One target's time inside one zone.

    Attributes:
        inside_s: The time inside, including `hidden_s`.
        starts_inside: Whether the target is inside at first.
        events: The entries and exits.
        hidden_s: The time inside during which the target was not located.
        undetermined_s: The time of the gaps that are inside at one end but are not counted.
    """

    inside_s: float
    starts_inside: bool
    events: list[CrossingEvent]
    hidden_s: float = 0.0
    undetermined_s: float = 0.0

    @property
    def entry_count(self) -> int:
        return sum(event.kind == ENTERS for event in self.events)


def compute_zone_occupancy(
    zone: Zone, trajectory: Trajectory, visibility: Visibility
) -> ZoneOccupancy:
    """Compute the time that `trajectory` spends in `zone`, and its entries and exits."""
    is_located = np.isfinite(trajectory.pixels[:, 0])
    if not is_located.any():
        return ZoneOccupancy(0.0, False, [])
    polygon = np.array(zone.corners, np.float32)
    distances = np.full(len(is_located), np.nan)
    distances[is_located] = _compute_signed_distances(polygon, trajectory.pixels[is_located])
    undetermined_s = 0.0
    for gap in find_true_ranges(~is_located):
        if _is_hidden_inside(polygon, gap, trajectory, visibility, distances):
            distances[gap.start : gap.stop] = np.inf
        elif (distances[max(gap.start - 1, 0) : gap.stop + 1] > 0).any():
            undetermined_s += float(visibility.durations_s[gap.start : gap.stop].sum())

    is_known = ~np.isnan(distances)
    trajectory = trajectory._replace(is_after_gap=trajectory.is_after_gap | ~is_located)
    trajectory, distances = trajectory.select_rows(is_known), distances[is_known]
    # In a narrow zone no point is far from the boundary, so the inner margin is capped.
    max_inner_margin = cv2.contourArea(polygon) / cv2.arcLength(polygon, True) / 2
    jitter_px = trajectory.jitter_px
    margins = np.where(distances > 0, np.minimum(jitter_px, max_inner_margin), jitter_px)
    is_hidden = np.isinf(distances)
    is_confirmed = is_hidden | (np.abs(distances) > margins)
    initial_distance = distances[is_confirmed][0] if is_confirmed.any() else np.median(distances)
    starts_inside = bool(initial_distance > 0)
    is_inside, events = np.full(len(distances), starts_inside), []
    rows = list(find_side_changes(distances, is_confirmed))
    for row, next_row in zip(rows, [*rows[1:], len(distances)], strict=False):
        is_inside[row:next_row] = distances[row] > 0
        kind = ENTERS if distances[row] > 0 else LEAVES
        events.append(create_event(trajectory, distances, row, kind))
    inside_s, hidden_s = (visibility.durations_s[is_known][x].sum() for x in (is_inside, is_hidden))
    return ZoneOccupancy(float(inside_s), starts_inside, events, float(hidden_s), undetermined_s)


def _compute_signed_distances(polygon: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return each point's distance to the boundary, which is positive inside."""
    return np.array([cv2.pointPolygonTest(polygon, point, True) for point in points.tolist()])


def _is_hidden_inside(
    polygon: np.ndarray,
    gap: range,
    trajectory: Trajectory,
    visibility: Visibility,
    distances: np.ndarray,
) -> bool:
    """Return whether the target disappears into the zone, and reappears from it if at all."""
    # Each end is a located row, and the direction of the rows that lead away from the gap.
    ends = [
        (row, step)
        for row, step in ((gap.start - 1, -1), (gap.stop, 1))
        if 0 <= row < len(distances)
    ]
    if visibility.is_unobserved[gap.start : gap.stop + 1].any():
        return False
    if all(visibility.is_at_edge[row] for row, _ in ends):
        return False  # It has left the image.
    # Without a second end, frames that were never tracked are no evidence of an occlusion.
    if len(ends) == 1 and not visibility.is_lost[gap.start : gap.stop].any():
        return False
    return all(
        distances[row] > 0
        or _is_heading_inside(
            polygon, trajectory.pixels[row::step][:HEADING_ROW_COUNT], visibility.lengths_px[row]
        )
        for row, step in ends
    )


def _is_heading_inside(polygon: np.ndarray, pixels: np.ndarray, length_px: float) -> bool:
    """Return whether the path `pixels`, extended past its row 0 by `length_px`, enters `polygon`.

    The box of a target that goes under a shelter stays on its visible part, so its centre may never
    enter a zone that outlines the shelter.
    """
    pixels = pixels[np.logical_and.accumulate(np.isfinite(pixels[:, 0]))]
    displacements = pixels[0] - pixels
    lengths = np.linalg.norm(displacements, axis=1)
    if not (is_far := lengths > length_px / 2).any():
        return False
    heading = displacements[is_far][0] / lengths[is_far][0]
    points = pixels[0] + np.outer(np.linspace(0.25, 1, 4) * length_px, heading)
    return bool((_compute_signed_distances(polygon, points) > 0).any())
