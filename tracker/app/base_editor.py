"""The editing commands, which are the same for live and recorded sources. No GUI."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from msgspec.structs import replace

from tracker.box import Box
from tracker.errors import InputError
from tracker.loop import TrackedFrame
from tracker.project.document import Project
from tracker.project.undo import UndoStack, UndoStep
from tracker.tracking.result import Result


class BaseEditor(ABC):
    """A cursor on a project, with undoable commands that apply to the displayed frame.

    An invalid command raises `InputError`, and changes nothing.

    Args:
        project: The project to edit.
        initial_labels: The labels of targets that do not exist yet, by target ID.

    Attributes:
        size: The video's width and height in pixels.
        is_edited: Whether any command has succeeded.
    """

    is_live = False
    """Whether frames arrive in real time, whether or not they are read."""
    extent: tuple[int, float] | None = None
    """The frame count and the last frame's timestamp in seconds, if they are known."""

    def __init__(self, project: Project, initial_labels: Mapping[int, str] | None = None) -> None:
        self.project, self.size = project, project.video.size
        self.is_edited = False
        self._initial_labels = initial_labels or {}
        self._undo_stack = UndoStack(project)

    # Display.

    @property
    @abstractmethod
    def displayed_index(self) -> int:
        """The project's index of the displayed frame."""

    @property
    @abstractmethod
    def current(self) -> TrackedFrame:
        """The displayed frame, with its index in the source and its results."""

    @property
    def labels(self) -> dict[int, str]:
        """The label of every target, by target ID."""
        return self.project.labels

    @property
    def keyframed_ids(self) -> set[int]:
        """The IDs of the targets that have a keyframe on the displayed frame."""
        index, targets = self.displayed_index, self.project.targets
        return {target_id for target_id, target in targets.items() if index in target.keyframes}

    @abstractmethod
    def get_results(self, source_index: int) -> dict[int, Result] | None:
        """Return the results on a frame of the source, or None if the project lacks that frame."""

    @abstractmethod
    def get_tracker(self, target_id: int) -> object:
        """Return a tracker that has recently processed the target, or None."""

    @abstractmethod
    def get_status_messages(self) -> list[str]:
        """Return short descriptions of background work and of errors."""

    # Navigation.

    @abstractmethod
    def poll(self, playing: bool) -> object:
        """Process background work. The returned value changes whenever a repaint is needed."""

    @abstractmethod
    def is_next_frame_ready(self, timeout_s: float = 0) -> bool:
        """Return whether `step_forward` would not block, waiting up to `timeout_s` seconds."""

    @abstractmethod
    def get_next_time_s(self) -> float | None:
        """Return the timestamp of the frame after the cursor, or None at the end."""

    @abstractmethod
    def step_forward(self) -> bool:
        """Move the cursor to the next frame. Return False at the end."""

    @abstractmethod
    def step_backward(self) -> bool:
        """Move the cursor to the previous frame. Return False if none is available."""

    @abstractmethod
    def seek_frame(self, frame: float) -> None:
        """Move the cursor to the available frame nearest to the project index `frame`."""

    # Commands.

    def set_box(self, target_id: int, box: Box) -> None:
        """Set a keyframe, in pixels, for an existing or a new target."""
        with self._record_command(f"the box of #{target_id}") as project:
            is_new = target_id not in project.targets
            project.set_keyframe(target_id, self.displayed_index, box)
            if is_new and target_id in self._initial_labels:
                project.rename(target_id, self._initial_labels[target_id])

    def mark_absent(self, target_id: int) -> None:
        """Mark a target absent until it reappears."""
        with self._record_command(f"marking #{target_id} absent") as project:
            project.set_keyframe(target_id, self.displayed_index, None)
            self._remove_target_if_empty(target_id)

    def clear_keyframe(self, target_id: int) -> None:
        """Remove a target's box or absence marker, or the absence range that contains the frame."""
        absence = self.project.get_target(target_id).get_absence(self.displayed_index)
        if target_id not in self.keyframed_ids and not absence:
            raise InputError(f"#{target_id} has no keyframe on frame {self.current.frame.index}.")
        with self._record_command(f"clearing a keyframe of #{target_id}") as project:
            project.remove_keyframe(target_id, self.displayed_index)
            self._remove_target_if_empty(target_id)

    def delete_target(self, target_id: int) -> None:
        """Delete a target with its keyframes and track."""
        with self._record_command(f"deleting #{target_id}") as project:
            project.remove_target(target_id)

    def set_label(self, target_id: int, label: str) -> None:
        """Set a target's label."""
        with self._record_command(f"the label of #{target_id}") as project:
            project.rename(target_id, label)

    def update_calibration(self, command_name: str, **changes: Any) -> None:
        """Replace fields of the calibration, as the undo step `command_name`.

        The displayed frame becomes the reference frame, unless points read on another remain.
        """
        with self._record_command(command_name) as project:
            if not replace(project.calibration, **dict.fromkeys(changes)).has_points:
                changes["reference_frame"] = self.displayed_index
            project.calibration = project.calibration.changed(**changes)

    def undo(self) -> str | None:
        """Revert the latest command and move to its frame. Return its name, or None if none."""
        return self._apply_undo_step(self._undo_stack.undo)

    def redo(self) -> str | None:
        """Reapply the latest undone command and move to its frame. Return its name, or None."""
        return self._apply_undo_step(self._undo_stack.redo)

    @abstractmethod
    def _edit_project(self) -> AbstractContextManager[object]:
        """Lock the project; on exit, track and save what the edit changed."""

    @contextmanager
    def _record_command(self, name: str) -> Iterator[Project]:
        with self._edit_project():
            step = self._undo_stack.capture_state(name, self.displayed_index)
            yield self.project
            self._undo_stack.push(step)
            self.is_edited = True

    def _apply_undo_step(self, restore: Callable[[], UndoStep | None]) -> str | None:
        with self._edit_project():
            if step := restore():
                self.seek_frame(step.frame)
        return step.name if step else None

    def _remove_target_if_empty(self, target_id: int) -> None:
        target = self.project.targets[target_id]
        has_boxes = any(target.keyframes.values()) or target.track.has_row.any()
        if not (has_boxes or target.imported or target.metadata):
            self.project.remove_target(target_id)
