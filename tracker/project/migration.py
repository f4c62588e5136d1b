"""Upgrades a project that was read from an earlier format. No row changes."""

from itertools import pairwise

import numpy as np

from tracker.project.document import Project
from tracker.project.ranges import merge_ranges
from tracker.project.target import ImportedRows
from tracker.tracking.result import State


def migrate_from_format_1(project: Project) -> None:
    """Make explicit what format 1, written by version 0.2.0, left implicit."""
    _identify_imported_rows(project)
    for target in project.targets.values():
        # A marker meant absent on every frame up to the next box.
        target.absences = merge_ranges(
            range(frame, next_frame)
            for frame, next_frame in pairwise(sorted(target.keyframes))
            if target.keyframes[frame] is None
        )


def _identify_imported_rows(project: Project) -> None:
    """Format 1 has no provenance, but an import without scores has a confidence of exactly 1."""
    masks = {target_id: np.zeros(project.frame_count, bool) for target_id in project.targets}
    for segment in project.find_segments():
        frames = slice(*segment.extent)
        rows = project.targets[segment.target_id].track.select_frames(frames)
        is_tracking = rows.is_in_state(State.TRACKING)
        if (rows.confidence[is_tracking] == 1).all():
            masks[segment.target_id][frames] = is_tracking
    for target_id, target in project.targets.items():
        target.imported = ImportedRows.from_track(target.track, masks[target_id])
