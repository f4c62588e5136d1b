"""The edits of a request that apply to a range of one target's frames."""

from enum import Enum, auto
from typing import NamedTuple

from tracker.app.positions import Seconds, get_frame_index
from tracker.app.reporter import MessageCallback
from tracker.project.document import Project
from tracker.project.shots import find_shot
from tracker.video.frames import Span
from tracker.video.reader import IndexedReader


class RangeAction(Enum):
    RETRACK = auto()
    MARK_ABSENT = auto()
    MARK_SHOT_ABSENT = auto()
    """The range is the shot that contains `start`."""


class RangeEdit(NamedTuple):
    """An action on the frames of a target from `start` up to `end`, or to the end of the video."""

    action: RangeAction
    target_id: int
    start: int | Seconds = 0
    end: int | Seconds | None = None

    def apply_to_project(
        self, project: Project, reader: IndexedReader, span: Span, show_message: MessageCallback
    ) -> None:
        """Modify `project`, whose video `reader` has open, and report the frames marked absent.

        Retracking discards input, so it is limited to the run's `span`.
        """
        project.get_target(self.target_id)
        start = get_frame_index(self.start, project.times_s)
        end = get_frame_index(
            project.frame_count if self.end is None else self.end, project.times_s
        )
        if self.action is RangeAction.RETRACK:
            project.retrack(self.target_id, max(start, span.start), min(end, span.end or end))
            return
        if self.action is RangeAction.MARK_SHOT_ABSENT:
            shot = find_shot(reader, project.validate_frame(start))
            start, end = shot.start, shot.stop
        project.mark_absent(self.target_id, start, end)
        last = min(end, project.frame_count) - 1
        show_message(f"Target {self.target_id} is marked absent on frames {start}-{last}.")
