"""The project of a live run, which grows by one frame at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tracker.box import Box
from tracker.errors import InputError
from tracker.project.document import Project
from tracker.project.segments import Segment, TargetConstraints, find_segments
from tracker.project.target import Target
from tracker.project.track import Track, round_result
from tracker.tracking.result import Result, State
from tracker.video.frames import Frame


@dataclass(eq=False)
class LiveProject(Project):
    """A project whose frames are appended as they arrive, and tracked forwards only.

    Its frame indices are contiguous, while those of the source have gaps where frames were
    dropped. Only frames whose images are still buffered can be edited.
    """

    source_indices: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """(frames,): the index of each frame in the source."""
    first_buffered_frame: int = 0
    """The oldest frame that can be tracked again. Unless it is frame 0, it is read-only."""
    min_new_target_id: int = 0
    """Prevents the reuse of a deleted target's ID, which a log may already contain."""

    @property
    def next_target_id(self) -> int:
        return max(super().next_target_id, self.min_new_target_id)

    @property
    def first_editable_frame(self) -> int:
        return self.first_buffered_frame + (self.first_buffered_frame > 0)

    def add_target(self, target_id: int, label: str = "") -> Target:
        target = super().add_target(target_id, label)
        self.min_new_target_id = self.next_target_id
        return target

    def append_frame(self, frame: Frame, results: Mapping[int, Result]) -> None:
        """Append `frame`'s index and timestamp, with its `results` by target ID."""
        self.times_s, self.source_indices = _extend(self.times_s), _extend(self.source_indices)
        self.times_s[-1], self.source_indices[-1] = frame.time_s, frame.index
        for target_id, target in self.targets.items():
            target.track = Track(*map(_extend, vars(target.track).values()))
            result = results.get(target_id)
            target.track[-1] = result and round_result(result)

    def discard_frames(self, count: int) -> None:
        """Remove the oldest `count` frames, which must not be buffered, and reindex the rest."""
        self.times_s = self.times_s[count:].copy()
        self.source_indices = self.source_indices[count:].copy()
        self.first_buffered_frame -= count
        for target in self.targets.values():
            keyframes = target.keyframes | ({count: None} if target.is_absent[count] else {})
            target.keyframes = {
                frame - count: box for frame, box in keyframes.items() if frame >= count
            }
            target.track = target.track.select_frames(slice(count, None)).copy()

    def validate_frame(self, frame: int) -> int:
        if (frame := super().validate_frame(frame)) < self.first_editable_frame:
            raise InputError(
                f"Frame {self.source_indices[frame]} is no longer buffered: the oldest editable "
                f"frame is {self.source_indices[self.first_editable_frame]}."
            )
        return frame

    def remove_keyframe(self, target_id: int, frame: int) -> None:
        target, first = self.get_target(target_id), self.first_buffered_frame
        self.validate_frame(frame)
        oldest = target.track[first]
        has_earlier_keyframe = any(first <= index < frame for index in target.keyframes)
        if oldest and oldest.state is State.LOST and not has_earlier_keyframe:
            raise InputError(
                f"The keyframe of target {target_id} on frame {self.source_indices[frame]} cannot "
                "be cleared: the target is lost on the oldest buffered frame, where tracking would "
                "restart."
            )
        super().remove_keyframe(target_id, frame)

    def find_segments(self) -> set[Segment]:
        """Return the forward segments in the buffered frames, with one target per pass."""
        frames = range(self.first_buffered_frame, self.frame_count)
        return {
            segment._replace(backward=None)
            for target_id, target in self.targets.items()
            for segment in find_segments(
                {target_id: TargetConstraints(self._get_start_boxes(target))}, frames
            )
            if segment.forward
        }

    def to_recorded_project(self) -> Project:
        """Convert a copy to the project of the recorded video, with backward tracking pending."""
        # The offsets keep timestamps distinct when the clock is coarse.
        times_s = self.times_s - self.times_s[0] + np.arange(self.frame_count) * 1e-8
        targets = self.copy().targets
        project = Project(self.video, times_s, self.span, self.settings, targets, self.calibration)
        project.classes, project.metadata = self.classes, dict(self.metadata)
        for segment in project.find_segments():
            if segment.backward:
                targets[segment.target_id].pending.add(segment.extent)
        return project

    def _get_start_boxes(self, target: Target) -> dict[int, Box | None]:
        """Return the keyframes, plus the oldest buffered row in place of earlier keyframes."""
        first = self.first_buffered_frame
        oldest = target.track[first] if first > 0 else None
        return {first: oldest.box} | target.keyframes if oldest else target.keyframes


def _extend(array: np.ndarray) -> np.ndarray:
    """Append one uninitialised row in amortised O(1): the result is a prefix view of a buffer."""
    buffer = array.base
    if buffer is None or len(buffer) == len(array):
        buffer = np.empty((2 * len(array) + 1, *array.shape[1:]), array.dtype)
        buffer[: len(array)] = array
    return buffer[: len(array) + 1]
