"""The segments between keyframes. A segment's value includes everything its rows depend on."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from tracker.box import Box
from tracker.project.ranges import FrameRanges, clip_range

Keyframes = dict[int, Box | None]
"""By frame index: a box that the user set, or None for absent until the target reappears."""


class TargetConstraints(NamedTuple):
    """The user input that determines one target's segments."""

    keyframes: Keyframes
    absences: FrameRanges = ()
    imported: FrameRanges = ()
    """The runs of imported rows. They bound segments, as keyframes do."""
    imported_boxes: Mapping[int, Box] = frozendict()
    """By frame index, the boxes at the ends of those runs on which a tracker can start."""


class TrackingPass(NamedTuple):
    """Tracking in one direction from one frame."""

    frame: int
    direction: int
    """1 for forwards, -1 for backwards."""
    boxes: tuple[tuple[int, Box], ...]
    """The (target ID, box) of the targets that start there. They exclude each other's objects."""
    skipped: tuple[tuple[int, range], ...] = ()
    """The (target ID, frames) of the absences that the pass crosses without updating a tracker."""


class Segment(NamedTuple):
    """One target's frames in [start, end), bounded by user input or by the ends of the span."""

    target_id: int
    start: int
    end: int
    step: int
    forward: TrackingPass | None
    backward: TrackingPass | None
    follows_marker: bool = False
    """Whether an absence marker precedes it, so that its rows start where the target appears."""

    @property
    def passes(self) -> list[TrackingPass]:
        return list(filter(None, (self.forward, self.backward)))

    @property
    def extent(self) -> tuple[int, int]:
        return self.start, self.end


class _SegmentPlan(NamedTuple):
    frames: range
    origins: list[tuple[int, int]]
    """The (frame, direction) of each pass."""
    skipped: list[range]
    follows_marker: bool


def find_segments(constraints: Mapping[int, TargetConstraints], frames: range) -> set[Segment]:
    """Return the segments of `frames` that need tracking, given the constraints by target ID."""
    boxes_by_frame, skipped_by_origin, plans = defaultdict(list), defaultdict(list), []
    for target_id, target in sorted(constraints.items()):
        for frame, box in {**target.imported_boxes, **target.keyframes}.items():
            if box:
                boxes_by_frame[frame].append((target_id, box))
        for plan in _plan_segments(target, frames):
            plans.append((target_id, plan))
            for absence in plan.skipped:
                skipped_by_origin[plan.origins[0]].append((target_id, absence))
    passes = {
        origin: TrackingPass(
            *origin, tuple(boxes_by_frame[origin[0]]), tuple(skipped_by_origin.get(origin, ()))
        )
        for origin in {origin for _, plan in plans for origin in plan.origins}
    }
    segments = set()
    for target_id, plan in plans:
        by_direction = {origin[1]: passes[origin] for origin in plan.origins}
        forward, backward = by_direction.get(1), by_direction.get(-1)
        extent = plan.frames[0], plan.frames[-1] + 1, frames.step
        segments.add(Segment(target_id, *extent, forward, backward, plan.follows_marker))
    return segments


def _plan_segments(target: TargetConstraints, frames: range) -> Iterator[_SegmentPlan]:
    step, boxes = frames.step, {**target.imported_boxes, **target.keyframes}
    run_ends = {run.start: run[-1] for run in target.imported}
    boundaries = {*target.keyframes, *run_ends, *run_ends.values()}
    before_first, after_last = frames.start - step, frames.start + len(frames) * step
    in_span = sorted(frame for frame in boundaries if frame in frames)
    for left, right in pairwise([before_first, *in_span, after_last]):
        if right - left == step or run_ends.get(left) == right:
            continue
        gap = range(left + step, right, step)
        forward = [(left, 1)] if left in frames and boxes.get(left) else []
        backward = [(right, -1)] if right in frames and boxes.get(right) else []
        follows_marker = left in frames and left in target.keyframes and not forward
        absences = _find_absences(gap, target.absences)
        if not absences:
            if forward or backward:
                yield _SegmentPlan(gap, forward + backward, [], follows_marker)
            continue
        # Each box is tracked up to the nearest absence. Frames between absences, or with no box
        # on their other side, are reached by skipping the absences.
        split = gap.stop
        if backward:
            split = absences[-1][-1] + 1 if forward or follows_marker else gap.start
        if forward:
            yield from _plan_one_way(clip_range(gap, 0, split), forward, absences, False)
        if backward:
            remainder = clip_range(gap, split, gap.stop)
            yield from _plan_one_way(remainder, backward, absences, follows_marker)


def _find_absences(gap: range, absences: FrameRanges) -> list[range]:
    """Return the maximal runs of the frames of `gap` that are in `absences`."""
    first = bisect_right(absences, gap[0], key=lambda absence: absence.stop)
    last = bisect_right(absences, gap[-1], key=lambda absence: absence.start)
    runs: list[range] = []
    for absence in absences[first:last]:
        if run := clip_range(gap, absence.start, absence.stop):
            is_adjacent = runs and runs[-1][-1] + gap.step == run.start
            runs.append(range(runs.pop().start, run.stop, gap.step) if is_adjacent else run)
    return runs


def _plan_one_way(
    frames: range, origins: list[tuple[int, int]], absences: list[range], follows_marker: bool
) -> Iterator[_SegmentPlan]:
    """Plan `frames` without any absence at the end that is farther from the origin."""
    if origins[0][1] > 0 and frames and frames[-1] in absences[-1]:
        frames = clip_range(frames, 0, absences[-1].start)
    elif origins[0][1] < 0 and frames and frames[0] in absences[0]:
        frames = clip_range(frames, absences[0][-1] + 1, frames.stop)
    if frames:
        skipped = [absence for absence in absences if absence.start in frames]
        yield _SegmentPlan(frames, origins, skipped, follows_marker)
