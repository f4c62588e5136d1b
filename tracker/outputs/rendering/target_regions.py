"""The regions that hide one target, even where its track is unreliable. See docs/render.md."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tracker.box import Box
from tracker.project import Project, Target
from tracker.project.track import find_true_ranges
from tracker.tracking.result import State
lazy from tracker.outputs.rendering.candidate_search import Candidate  # Loads Numba.

DEFAULT_MARGIN = 0.4
"""On each side, in box sizes. A box's size is the square root of its area."""
TEMPORAL_RADIUS = 2
"""A frame's region includes the boxes of this many frames before and after it."""
UNCONFIRMED_RADIUS = 60
"""In a shot with no confident box, a box stays covered for this many frames before and after."""
MAX_SPEED = 0.2
"""The assumed speed of a target that is not located, in box sizes per frame."""
MIN_CONFIDENT_FRAMES = 31
"""A shorter run of `tracking` without a keyframe is often on the wrong object."""
MAX_UNSEARCHED_STEP = 5
"""Frames that a larger step skips are searched, like all unknown frames."""
MAX_UNCERTAIN_PADDING = 0.1
"""Limits the widening of an uncertain box, as a fraction of the square root of the frame area."""
CANDIDATE_LOG_ODDS_RANGE = 2.0
"""A candidate is covered if its score is within this distance of the frame's best."""
MIN_MATCH_LOG_ODDS = 1.0
"""The score that a candidate needs where the tracker has found the target elsewhere, or gone."""


class Evidence(IntEnum):
    """What a project establishes about a target on one frame."""

    UNKNOWN = 0
    TRACKED = 1
    """In a long run of `tracking` that is not connected to a box from the user."""
    VERIFIED = 2
    """In a run of `tracking` that contains a box from the user, and no shot cut."""
    SKIPPED = 3
    """Between the rows of a verified run with a small step."""
    ABSENT = 4
    """Marked absent by the user."""
    NOT_RETURNED = 5
    """After a mark of absence, and before the appearance that backward tracking found."""


class Region(NamedTuple):
    """A rectangle to redact, in pixels. It may extend beyond the frame."""

    left: float
    top: float
    right: float
    bottom: float
    target_size_px: float
    """The estimated size of the target in it, or 0 if that is unknown."""


WHOLE_FRAME = Region(-math.inf, -math.inf, math.inf, math.inf, 0)


class FrameSet:
    """A set of frame indices, stored as the bounds of its runs."""

    def __init__(self, mask: np.ndarray) -> None:
        self._bounds = np.flatnonzero(np.diff(mask, prepend=False, append=False))

    def find_neighbours(self, frame: int, bounds: range) -> list[int]:
        """Return `frame` if it is a member, else the members in `bounds` before and after it."""
        index = int(np.searchsorted(self._bounds, frame, "right"))
        if index % 2:
            return [frame]
        before, after = self._bounds[max(index - 1, 0) : index], self._bounds[index : index + 1]
        return [member for member in (before - 1).tolist() + after.tolist() if member in bounds]


class TargetRegions:
    """Computes one target's regions frame by frame, and stores one byte per frame.

    Args:
        project: The target's project.
        target: The target.
        frames: `project.frames`, which is expensive to compute for each target.
        shot_cuts: The first frame index of each shot but the first, in ascending order.
        margin: The padding on each side of a box, in box sizes.
        period_px: The frame's width if its left and right edges are joined, and otherwise None.

    Attributes:
        evidence: (frame_count,) uint8 of `Evidence`.
        verified_frames: The frames on which the target's box is verified.
    """

    def __init__(
        self,
        project: Project,
        target: Target,
        frames: np.ndarray,
        shot_cuts: Sequence[int],
        margin: float,
        period_px: int | None,
    ) -> None:
        self.target, self._margin, self._period_px = target, margin, period_px
        self.evidence = _classify_frames(target, frames, project.span.step, shot_cuts)
        is_verified = self.evidence == Evidence.VERIFIED
        self.verified_frames = FrameSet(is_verified)
        self._confident_frames = FrameSet(is_verified | (self.evidence == Evidence.TRACKED))
        self._located_frames = FrameSet(target.track.is_located)
        self._max_padding_px = MAX_UNCERTAIN_PADDING * math.sqrt(math.prod(project.video.size))

    def get_box(self, frame: int) -> Box | None:
        """Return the stored box of `frame` if the target is located there."""
        result = self.target.track[frame]
        return result.box if result and result.state is not State.LOST else None

    def cover_block(
        self, block: range, shot: range, candidates: Mapping[int, Sequence[Candidate]]
    ) -> Iterator[tuple[range, Evidence, list[Region]]]:
        """Compute the regions of consecutive frames, using no box from another shot.

        Args:
            block: The frame indices.
            shot: The frame indices of the shot that contains `block`.
            candidates: By frame index, best first. A frame that was not searched has no entry.

        Yields:
            Frames, their evidence, and the regions that apply to each of them.
        """
        evidence = list(map(Evidence, self.evidence[block.start : block.stop].tolist()))
        is_constant = len(set(evidence)) == 1 and evidence[0] in (Evidence.ABSENT, Evidence.UNKNOWN)
        length = len(block) if is_constant and not candidates else 1
        for frame in block[::length]:
            regions = self._compute_regions(frame, shot, candidates.get(frame))
            yield range(frame, frame + length), evidence[frame - block.start], regions

    def _compute_regions(
        self, frame: int, shot: range, candidates: Sequence[Candidate] | None
    ) -> list[Region]:
        evidence = self.evidence[frame]
        if evidence == Evidence.ABSENT:
            return []
        if evidence == Evidence.UNKNOWN and candidates is None:
            return [WHOLE_FRAME]
        regions = self._cover_stored_boxes(frame, shot)
        if evidence in (Evidence.UNKNOWN, Evidence.SKIPPED):
            regions += self._cover_reachable_area(frame, shot)
        if candidates and evidence != Evidence.VERIFIED:
            threshold = candidates[0].log_odds - CANDIDATE_LOG_ODDS_RANGE
            if evidence in (Evidence.TRACKED, Evidence.NOT_RETURNED):
                threshold = max(threshold, MIN_MATCH_LOG_ODDS)
            for box in (item.box for item in candidates if item.log_odds >= threshold):
                regions.append(
                    self._enclose_boxes([box], self._margin * _get_size(box), _get_size(box))
                )
        return regions

    def _cover_stored_boxes(self, frame: int, shot: range) -> list[Region]:
        nearby = shot[_get_window(frame - shot.start, TEMPORAL_RADIUS)]
        if self.evidence[frame] == Evidence.NOT_RETURNED:
            nearby = range(frame, nearby.stop)  # The user has stated when the target left.
        if not (boxes := list(filter(None, map(self.get_box, nearby)))):
            return []
        size = max(map(_get_size, boxes))
        padding = self._margin * max(size, self._find_max_size(frame, shot))
        return [self._enclose_boxes(boxes, padding, size)]

    def _cover_reachable_area(self, frame: int, shot: range) -> list[Region]:
        """Cover the path between the confident boxes before and after, widened with time."""
        anchors = self._confident_frames.find_neighbours(frame, shot)
        if not anchors:
            return self._cover_unconfirmed_boxes(frame, shot)
        nearest = min(anchors, key=lambda index: abs(index - frame))
        size = self._find_max_size(nearest, shot)
        widening_px = MAX_SPEED * abs(frame - nearest) * size
        if self.get_box(frame):
            widening_px = min(widening_px, self._max_padding_px)
        boxes = filter(None, map(self.get_box, [*anchors, frame]))
        return [self._enclose_boxes(boxes, self._margin * size + widening_px, size)]

    def _cover_unconfirmed_boxes(self, frame: int, shot: range) -> list[Region]:
        """The target may not be in this shot at all, so these regions do not grow with time."""
        if not self.target.track.state_codes[_get_window(frame, self.target.step - 1)].any():
            return [WHOLE_FRAME]  # The tracker has not examined this shot.
        regions, nearby = [], shot[_get_window(frame - shot.start, UNCONFIRMED_RADIUS)]
        for box in filter(
            None, map(self.get_box, self._located_frames.find_neighbours(frame, nearby))
        ):
            padding_px = max(self._margin * _get_size(box), self._max_padding_px)
            regions.append(self._enclose_boxes([box], padding_px, _get_size(box)))
        return regions

    def _find_max_size(self, frame: int, shot: range) -> float:
        """A box that has just shrunk may contain only part of the target."""
        rows = slice(shot.start, shot.stop)
        window = _get_window(frame - shot.start, MIN_CONFIDENT_FRAMES - 1)
        boxes, evidence = self.target.track.boxes[rows][window], self.evidence[rows][window]
        is_confident = (evidence == Evidence.VERIFIED) | (evidence == Evidence.TRACKED)
        return math.sqrt((boxes[:, 2] * boxes[:, 3])[is_confident].max(initial=0))

    def _enclose_boxes(self, boxes: Iterable[Box], padding: float, size: float) -> Region:
        x, y, width, height = np.array(list(boxes)).T
        if period := self._period_px:  # Take the shorter way around.
            x -= period * ((x - x[0]) / period).round()
        right, bottom = (x + width).max() + padding, (y + height).max() + padding
        return Region(x.min() - padding, y.min() - padding, right, bottom, size)


def _get_size(box: Box) -> float:
    return math.sqrt(box.width * box.height)


def _get_window(index: int, radius: int) -> slice:
    return slice(max(index - radius, 0), index + radius + 1)


def _classify_frames(
    target: Target, frames: np.ndarray, step: int, shot_cuts: Sequence[int]
) -> np.ndarray:
    """Return the `Evidence` of each frame of the video, as (frame_count,) uint8."""
    is_tracking, is_user_box = target.track.is_in_state(State.TRACKING), target.is_imported
    for start, end in target.pending:
        is_tracking[start:end] = False
    is_user_box[[frame for frame, box in target.keyframes.items() if box]] = True
    is_user_box &= target.track.is_in_state(State.TRACKING)
    evidence = np.full(len(is_tracking), Evidence.UNKNOWN, np.uint8)
    for run in find_true_ranges(is_tracking, frames):
        cuts = shot_cuts[bisect_right(shot_cuts, run.start) : bisect_left(shot_cuts, run.stop)]
        for start, end in pairwise([run.start, *cuts, run.stop]):
            rows, has_row = evidence[start:end], is_tracking[start:end]
            if is_user_box[start:end].any():
                if step <= MAX_UNSEARCHED_STEP:
                    rows[has_row.argmax() : len(rows) - has_row[::-1].argmax()] = Evidence.SKIPPED
                rows[has_row] = Evidence.VERIFIED
            elif end - start >= MIN_CONFIDENT_FRAMES:
                rows[has_row] = Evidence.TRACKED
    evidence[target.is_absent] = Evidence.NOT_RETURNED
    evidence[target.is_marked_absent] = Evidence.ABSENT
    evidence[is_user_box] = Evidence.VERIFIED
    return evidence
