"""Tracklets, each tracked in one direction from a keyframe, and the segment rows made from them."""

from dataclasses import dataclass, field

import numpy as np

from tracker.annotations.track_csv import DECIMALS
from tracker.project.fusion import fuse_tracklets
from tracker.project.track import STATE_CODES, Track
from tracker.tracking.result import State

_REVERSED = slice(None, None, -1)


@dataclass
class Tracklet:
    """One target's results in one tracking pass.

    Attributes:
        rows: Indexed by offset: the keyframe is 0, and each tracked frame is one further.
        tracked_count: The number of offsets that have been tracked.
    """

    rows: Track = field(default_factory=lambda: Track.empty(0))
    tracked_count: int = 0

    def reserve_rows(self, length: int) -> None:
        if len(self.rows) < length:
            self.rows = self.rows.copy(length)


def write_final_rows(rows: Track, forward: Tracklet | None, backward: Tracklet | None) -> None:
    """Fill a segment's `rows` from complete tracklets, fusing them if there are two."""
    if forward and backward:
        with_keyframes = slice(len(rows) + 2)
        forward_rows = forward.rows.select_frames(with_keyframes)
        backward_rows = backward.rows.select_frames(with_keyframes).select_frames(_REVERSED)
        in_both = forward_rows.has_row & backward_rows.has_row
        if in_both[0] and in_both[-1]:  # False if a keyframe's image is missing from the video.
            fused = Track.empty(len(forward_rows))
            fused.assign_frames(
                in_both,
                fuse_tracklets(
                    forward_rows.select_frames(in_both), backward_rows.select_frames(in_both)
                ),
            )
            fused.boxes.round(DECIMALS, out=fused.boxes)
            rows.assign_frames(slice(None), fused.select_frames(slice(1, -1)))
            return
    write_partial_rows(rows, forward, backward)


def trim_to_appearance(rows: Track) -> None:
    """Remove the rows before a target appears, from a segment between a marker and a box.

    The appearance follows the last lost frame that precedes every confident one. Rows that a loss
    separates from the box may show another object, so they become uncertain.
    """
    is_tracking = rows.is_in_state(State.TRACKING)
    lost_offsets = np.flatnonzero(rows.is_in_state(State.LOST))
    first_tracking = np.append(is_tracking, True).argmax()
    is_tracking[lost_offsets.max(initial=0) :] = False
    rows.state_codes[is_tracking] = STATE_CODES[State.UNCERTAIN]
    rows[: lost_offsets[lost_offsets < first_tracking].max(initial=-1) + 1] = None


def write_partial_rows(rows: Track, forward: Tracklet | None, backward: Tracklet | None) -> None:
    """Fill a segment's `rows` with the results so far, preferring the nearer keyframe's."""
    for destination, tracklet, length in (
        (rows, forward, len(rows)),
        (rows.select_frames(_REVERSED), backward, len(rows)),
        (rows, forward, len(rows) // 2),
    ):
        if tracklet:
            tracked = tracklet.rows.select_frames(slice(1, min(tracklet.tracked_count, length + 1)))
            has_row = tracked.has_row
            destination.select_frames(slice(len(tracked))).assign_frames(
                has_row, tracked.select_frames(has_row)
            )
