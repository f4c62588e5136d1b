"""The final summary of a run: each target's last box, its uncertain and lost ranges, and scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tracker.app.ground_truth import GroundTruth
from tracker.app.reporter import MessageCallback
from tracker.project.document import Project
from tracker.project.track import find_true_ranges
from tracker.tracking.result import Result, State

REPORTED_STATES = (State.UNCERTAIN, State.LOST)
MAX_LISTED_RANGES = 50


@dataclass
class _FrameRanges:
    """The first `MAX_LISTED_RANGES` inclusive ranges, and the number of all ranges."""

    listed: list[tuple[int, int]] = field(default_factory=list)
    count: int = 0
    last_index: int | None = None

    def add_range(self, first: int, last: int, continues_previous: bool) -> None:
        self.count += not continues_previous
        self.last_index = last
        if self.count <= MAX_LISTED_RANGES:
            self.listed.append((self.listed.pop()[0] if continues_previous else first, last))

    def format_ranges(self) -> str:
        items = [f"{first}-{last}" if first < last else f"{first}" for first, last in self.listed]
        if omitted_count := self.count - len(items):
            items.append(f"and {omitted_count} more ranges")
        is_single_frame = self.count == 1 and self.listed[0][0] == self.listed[0][1]
        return f"{'frame' if is_single_frame else 'frames'} {', '.join(items)}"


@dataclass
class _TargetSummary:
    label: str = ""
    last: tuple[int, Result] | None = None
    ranges: dict[State, _FrameRanges] = field(
        default_factory=lambda: {state: _FrameRanges() for state in REPORTED_STATES}
    )


class SummaryAccumulator:
    """Summarises a project in consecutive parts, in memory that does not grow with its length.

    Args:
        ground_truth: If it has boxes, target 0 is scored against them.

    Attributes:
        frame_count: The number of frames added.
    """

    def __init__(self, ground_truth: GroundTruth | None = None) -> None:
        self._ground_truth = ground_truth or GroundTruth()
        scored_count = 0 if self._ground_truth.boxes is None else len(self._ground_truth.boxes)
        self._scored_boxes = np.full((scored_count, 4), np.nan)
        self._targets: dict[int, _TargetSummary] = defaultdict(_TargetSummary)
        self._last_index = -1
        self.frame_count = 0

    def add_frames(self, project: Project, frames: np.ndarray, source_indices: np.ndarray) -> None:
        """Add frames whose results are final.

        Args:
            project: The project.
            frames: (n,) increasing indices into `project`, with n > 0.
            source_indices: (n,) their indices in the source, above all those added before.
        """
        indices = source_indices.tolist()
        for target_id, target in project.targets.items():
            summary, track = self._targets[target_id], target.track.select_frames(frames)
            summary.label = target.label
            last = len(track) - 1 - int(track.has_row[::-1].argmax())
            if result := track[last]:
                summary.last = indices[last], result
            for state, ranges in summary.ranges.items():
                for run in find_true_ranges(track.is_in_state(state)):
                    continues_previous = run.start == 0 and ranges.last_index == self._last_index
                    ranges.add_range(indices[run[0]], indices[run[-1]], continues_previous)
            if target_id == 0:
                is_scored = source_indices < len(self._scored_boxes)
                self._scored_boxes[source_indices[is_scored]] = track.boxes[is_scored]
        self._last_index, self.frame_count = indices[-1], self.frame_count + len(indices)

    def format_targets(self) -> Iterator[str]:
        """Yield the lines that describe the targets."""
        if not self._targets:
            yield "The project has no targets: drag a box around one in the window."
        for target_id, summary in sorted(self._targets.items()):
            name = f"Target {target_id}" + (f" ({summary.label})" if summary.label else "")
            if summary.last is None:
                yield f"{name} has no box on any frame."
                continue
            index, result = summary.last
            box = ",".join(f"{value:.1f}" for value in result.box)
            yield f"{name} on frame {index}: {box} ({result.state})."
            yield from [
                f"  {state.title()} on {ranges.format_ranges()}."
                for state, ranges in summary.ranges.items()
                if ranges.count
            ] or ["  No uncertain or lost frames."]

    def report(
        self, show_line: MessageCallback, saved_files: Sequence[Path], warning: str | None
    ) -> None:
        """Show the targets, any `warning`, the saved files, and the scores if there are any."""
        for line in self.format_targets():
            show_line(line)
        if warning:
            show_line(warning)
        if saved_files:
            show_line(f"Saved {', '.join(map(str, saved_files))}.")
        for line in self._ground_truth.format_scores(self._scored_boxes):
            show_line(line)


def summarise_project(
    project: Project, ground_truth: GroundTruth | None = None
) -> SummaryAccumulator:
    """Summarise all frames of a recorded video's project."""
    summary = SummaryAccumulator(ground_truth)
    if len(frames := project.frames):
        summary.add_frames(project, frames, frames)
    return summary


def format_duration(frame_count: int, duration_s: float) -> str:
    """Return the summary's first line, without a full stop."""
    return f"Tracked {frame_count} frame{'s' * (frame_count != 1)} in {duration_s:.1f} s"
