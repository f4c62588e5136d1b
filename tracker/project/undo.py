"""Undo and redo. Only user input is stored, because the tracks are derived from it."""

from dataclasses import replace
from typing import NamedTuple

from tracker.project.calibration import Calibration
from tracker.project.document import Project
from tracker.project.target import Metadata, Target

MAX_STEPS = 1000


class UndoStep(NamedTuple):
    """A project's state before or after an edit, with the edit's name and frame index."""

    name: str
    frame: int
    targets: dict[int, tuple[Target, Target]]
    """By ID: the project's object, and a shallow copy of it that preserves the user's input."""
    calibration: Calibration
    classes: tuple[str, ...]
    metadata: Metadata


class UndoStack:
    """The last `MAX_STEPS` edits of `project`."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._undo_steps: list[UndoStep] = []
        self._redo_steps: list[UndoStep] = []

    def capture_state(self, name: str, frame: int) -> UndoStep:
        """Capture the state before the edit `name` on `frame`, to `push` if the edit succeeds."""
        project = self._project
        targets, previous = {}, self._undo_steps[-1].targets if self._undo_steps else {}
        for target_id, target in project.targets.items():
            # Steps share unchanged keyframes, of which an imported project has very many.
            shared = previous[target_id][1].keyframes if target_id in previous else {}
            keyframes = shared if shared == target.keyframes else dict(target.keyframes)
            saved = replace(target, keyframes=keyframes, metadata=dict(target.metadata))
            targets[target_id] = target, saved
        metadata = dict(project.metadata)
        return UndoStep(name, frame, targets, project.calibration, project.classes, metadata)

    def push(self, step: UndoStep) -> None:
        """Add an undo step, and discard all redo steps."""
        self._undo_steps, self._redo_steps = [*self._undo_steps[1 - MAX_STEPS :], step], []

    def clear(self) -> None:
        """Discard all steps."""
        self._undo_steps, self._redo_steps = [], []

    def undo(self) -> UndoStep | None:
        """Revert the latest edit, and return its step; None if there is none."""
        return self._restore_step(self._undo_steps, self._redo_steps)

    def redo(self) -> UndoStep | None:
        """Reapply the latest undone edit, and return its step; None if there is none."""
        return self._restore_step(self._redo_steps, self._undo_steps)

    def _restore_step(self, source: list[UndoStep], inverse: list[UndoStep]) -> UndoStep | None:
        if not source:
            return None
        step, project = source.pop(), self._project
        inverse.append(self.capture_state(step.name, step.frame))
        with project.invalidate_changed_segments():
            project.targets = {target_id: state[0] for target_id, state in step.targets.items()}
            for target, saved in step.targets.values():
                target.label, target.keyframes = saved.label, dict(saved.keyframes)
                target.absences, target.imported = saved.absences, saved.imported
                target.metadata = dict(saved.metadata)
        project.calibration, project.classes = step.calibration, step.classes
        project.metadata = dict(step.metadata)
        return step
