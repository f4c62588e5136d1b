"""Association of detections that have no track ID into objects."""

from itertools import pairwise

import numpy as np

from tracker.annotations.parsing.file import AnnotationFile
from tracker.box import xywh_to_cxcywh

MAX_DETECTIONS_PER_FRAME = 1000
"""Per class. The cost of a frame is quadratic in its detections."""

_MAX_AGE = 10
"""The number of annotated frames after which an unmatched object ends."""
_MAX_COST = 1.0
"""A displacement of one box size from the prediction, or a change in size by a factor of e."""
_COST_PER_MISSED_FRAME = 0.02
_STATE_DTYPE = np.dtype(
    [("id", int), ("frame", int), ("step", int), ("box", float, 4), ("velocity", float, 2)]
)


def associate_detections(
    file: AnnotationFile, records: np.ndarray, annotated_frames: np.ndarray
) -> np.ndarray:
    """Match each frame's detections, greedily, to constant-velocity predictions of the objects.

    Args:
        file: The source of the records.
        records: (n,) of `RECORD_DTYPE`, all of one class.
        annotated_frames: The ascending frames in which the file has any record.

    Returns:
        (n,) object indices, numbered from 0 in order of first appearance.

    Raises:
        InputError: If a frame has more than `MAX_DETECTIONS_PER_FRAME` records.
    """
    order = np.argsort(records["frame"], kind="stable")
    states = np.zeros(len(records), _STATE_DTYPE)
    states["frame"], states["box"] = records["frame"][order], xywh_to_cxcywh(records["box"][order])
    states["step"] = np.searchsorted(annotated_frames, states["frame"])
    active, object_count = states[:0], 0
    for start, stop in pairwise(np.flatnonzero(np.diff(states["frame"], prepend=-1, append=-1))):
        if stop - start > MAX_DETECTIONS_PER_FRAME:
            raise file.make_error(
                f"a frame can have at most {MAX_DETECTIONS_PER_FRAME:,} detections of one class "
                f"without a track ID, not {stop - start:,}",
                records["line"][order[start]],
            )
        current = states[start:stop]  # A view.
        active = active[current["step"][0] - active["step"] <= _MAX_AGE]
        rows, columns = _match_greedily(_compute_costs(active, current))
        previous, is_new = active[rows], np.ones(len(current), bool)
        is_new[columns] = False
        current["id"][columns] = previous["id"]
        current["id"][is_new] = object_count + np.arange(is_new.sum())
        object_count += is_new.sum()
        displacements = current["box"][columns, :2] - previous["box"][:, :2]
        velocities = displacements / (current["frame"][0] - previous["frame"][:, None])
        current["velocity"][columns] = (velocities + previous["velocity"]) / 2
        active = np.concatenate([np.delete(active, rows), current])
    object_indices = np.empty(len(records), int)
    object_indices[order] = states["id"]
    return object_indices


def _compute_costs(objects: np.ndarray, detections: np.ndarray) -> np.ndarray:
    """Return (objects, detections) costs; NaN or infinite for a missing or empty box."""
    elapsed_frames = detections["frame"][0] - objects["frame"][:, None]
    centres = objects["box"][:, :2] + objects["velocity"] * elapsed_frames
    old_sizes, new_sizes = objects["box"][:, None, 2:], detections["box"][:, 2:]
    with np.errstate(all="ignore"):
        offsets = (detections["box"][:, :2] - centres[:, None]) / np.maximum(old_sizes, new_sizes)
        size_changes = np.abs(np.log(new_sizes / old_sizes)).mean(axis=2)
        costs = np.hypot(np.linalg.norm(offsets, axis=2), size_changes)
    missed_counts = detections["step"][0] - objects["step"][:, None] - 1
    return costs + _COST_PER_MISSED_FRAME * missed_counts


def _match_greedily(costs: np.ndarray) -> tuple[list[int], list[int]]:
    """Return the rows and columns of the matches up to `_MAX_COST`, taking the cheapest first."""
    pairs = np.argwhere(costs <= _MAX_COST)
    matches: dict[int, int] = {}
    matched_columns = set()
    for row, column in pairs[np.argsort(costs[*pairs.T], kind="stable")].tolist():
        if row not in matches and column not in matched_columns:
            matches[row] = column
            matched_columns.add(column)
            if len(matches) == min(costs.shape):
                break
    return list(matches), list(matches.values())
