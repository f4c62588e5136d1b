"""What a render reports: the frames to review, and the frames on which nothing was redacted."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple, Self

from tracker.outputs.rendering.target_regions import Evidence, Region
from tracker.video.frames import Size


class UncertainSegment(NamedTuple):
    """Consecutive frames on which a blur was widened, and which the user should review.

    Attributes:
        target: The target ID.
        frames: The frame indices.
        max_area_fraction: The largest fraction of a frame that is blurred for this target.
    """

    target: int
    frames: range
    max_area_fraction: float


class UnblurredReason(StrEnum):
    """Why nothing was redacted for a target."""

    MARKED_ABSENT = "marked absent"
    NOT_RETURNED = "marked absent earlier, and not found by tracking back from its next box"
    NOT_FOUND = "not found by a search of the whole frame"
    OUTSIDE_FRAME = "its box is outside the frame"


class UnblurredRange(NamedTuple):
    """Consecutive frames on which nothing was redacted for one target.

    Attributes:
        target: The target ID.
        frames: The frame indices.
        reason: The evidence that the target is not on these frames.
    """

    target: int
    frames: range
    reason: UnblurredReason


class RenderReport(tuple[UncertainSegment, ...]):
    """A tuple of the uncertain segments, ordered by target and frame.

    Attributes:
        unblurred_ranges: Every range that a blur left unredacted, in the same order.
    """

    unblurred_ranges: tuple[UnblurredRange, ...]

    def __new__(
        cls,
        uncertain_segments: Iterable[UncertainSegment] = (),
        unblurred_ranges: Iterable[UnblurredRange] = (),
    ) -> Self:
        report = super().__new__(cls, uncertain_segments)
        report.unblurred_ranges = tuple(unblurred_ranges)
        return report


_REASONS = frozendict(
    {
        Evidence.ABSENT: UnblurredReason.MARKED_ABSENT,
        Evidence.NOT_RETURNED: UnblurredReason.NOT_RETURNED,
        Evidence.UNKNOWN: UnblurredReason.NOT_FOUND,
    }
)


class ReportBuilder:
    """Merges the redactions of consecutive frames of `frame_size` pixels into ranges."""

    def __init__(self, frame_size: Size) -> None:
        self._frame_area = math.prod(frame_size)
        self._uncertain: dict[int, list[UncertainSegment]] = defaultdict(list)
        self._unblurred: dict[int, list[UnblurredRange]] = defaultdict(list)

    def add_frames(
        self, target_id: int, frames: range, evidence: Evidence, regions: Sequence[Region]
    ) -> None:
        """Record a target's `regions`, clipped to the frame, on `frames`, which must ascend."""
        if not regions:
            reason = _REASONS.get(evidence, UnblurredReason.OUTSIDE_FRAME)
            ranges = self._unblurred[target_id]
            if ranges and (ranges[-1].frames.stop, ranges[-1].reason) == (frames.start, reason):
                frames = range(ranges.pop().frames.start, frames.stop)
            ranges.append(UnblurredRange(target_id, frames, reason))
        elif evidence in (Evidence.UNKNOWN, Evidence.NOT_RETURNED):
            fraction = compute_union_area(regions) / self._frame_area
            segments = self._uncertain[target_id]
            # A single confident frame, such as a row of a large step, does not end a segment.
            if segments and segments[-1].frames.stop >= frames.start - 1:
                _, earlier_frames, earlier_fraction = segments.pop()
                frames = range(earlier_frames.start, frames.stop)
                fraction = max(fraction, earlier_fraction)
            segments.append(UncertainSegment(target_id, frames, fraction))

    def build_report(self) -> RenderReport:
        """Return the ranges recorded so far."""
        return RenderReport(
            (item for key in sorted(self._uncertain) for item in self._uncertain[key]),
            (item for key in sorted(self._unblurred) for item in self._unblurred[key]),
        )


def compute_union_area(regions: Sequence[Region]) -> float:
    """Return the area that `regions` cover together, in square pixels."""
    area = 0.0
    by_top = sorted(regions, key=lambda region: region.top)
    for left, right in pairwise(sorted({x for item in regions for x in (item.left, item.right)})):
        covered_to = -math.inf
        for region in by_top:
            if region.left <= left < region.right and region.bottom > covered_to:
                area += (right - left) * (region.bottom - max(region.top, covered_to))
                covered_to = region.bottom
    return float(area)
