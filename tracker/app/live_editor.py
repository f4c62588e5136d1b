"""The editor of a live project. No GUI."""

from contextlib import AbstractContextManager

import numpy as np

from tracker.app.base_editor import BaseEditor
from tracker.app.live_session import LiveSession
from tracker.loop import TrackedFrame
from tracker.project.live_project import LiveProject
from tracker.tracking.result import Result
from tracker.video.frames import Frame

STALL_WARNING_S = 1.0
"""After this long without a live frame, the status messages report a stall."""


class LiveEditor(BaseEditor):
    """A cursor on the buffered frames. Stepping past the newest reads and tracks the next frame.

    A command is tracked up to the newest frame before it returns. It can be undone until another
    frame is appended.

    Args:
        session: A session that has been started.
    """

    project: LiveProject

    def __init__(self, session: LiveSession) -> None:
        super().__init__(session.project, session.labels)
        self._session, self.source, self.is_live = session, session.source, session.source.is_live
        self._next_frame: Frame | None = None
        self._is_playing = False
        self.seek_frame(self.project.frame_count)

    @property
    def displayed_index(self) -> int:
        return self._index

    @property
    def current(self) -> TrackedFrame:
        tracker_s = self._session.scheduler.tracker_s if self._is_on_newest else 0.0
        return TrackedFrame(self._frame, self.project.get_results(self._index), tracker_s)

    @property
    def _is_on_newest(self) -> bool:
        return self._index == self.project.frame_count - 1

    def get_results(self, source_index: int) -> dict[int, Result] | None:
        source_indices = self.project.source_indices
        index = int(np.searchsorted(source_indices, source_index))
        is_present = index < len(source_indices) and source_indices[index] == source_index
        return self.project.get_results(index) if is_present else None

    def get_tracker(self, target_id: int) -> object:
        return self._session.scheduler.targets.trackers.get(target_id)

    def get_status_messages(self) -> list[str]:
        messages = []
        if self._is_playing and self.source.idle_time_s > STALL_WARNING_S:
            messages.append("WAITING FOR VIDEO")
        if self.is_live:
            messages.append(f"dropped {self.source.dropped}")
        return messages

    def poll(self, playing: bool) -> object:
        if self.is_live and playing and not self._is_playing:
            self.seek_frame(self.project.frame_count)
        self._is_playing = playing
        self.source.set_paused(not playing)
        return self._frame.index, self._session.scheduler.revision

    def is_next_frame_ready(self, timeout_s: float = 0) -> bool:
        return (
            not self._is_on_newest
            or bool(self._next_frame)
            or self.source.wait_for_frame(timeout_s)
        )

    def get_next_time_s(self) -> float | None:
        if not self._is_on_newest:
            return float(self.project.times_s[self._index + 1])
        self._next_frame = self._next_frame or next(self.source, None)
        return self._next_frame.time_s if self._next_frame else None

    def step_forward(self) -> bool:
        if self.get_next_time_s() is None:
            return False
        if self._next_frame and self._is_on_newest:
            self._frame, self._next_frame = self._next_frame, None
            self._undo_stack.clear()  # Its targets' tracks would lack the new frame.
            self._session.append_frame(self._frame)
            self._index = self.project.frame_count - 1
        else:
            self.seek_frame(self._index + 1)
        return True

    def step_backward(self) -> bool:
        if self._index == self.project.first_editable_frame:
            return False
        self.seek_frame(self._index - 1)
        return True

    def seek_frame(self, frame: float) -> None:
        first, last = self.project.first_editable_frame, self.project.frame_count - 1
        self._index = min(max(round(frame), first), last)
        self._frame = self._session.read_frame(self._index)

    def _edit_project(self) -> AbstractContextManager[object]:
        return self._session.edit_project()
