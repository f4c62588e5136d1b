"""The interface between a run and a graphical user interface."""

from collections.abc import Callable
from typing import Protocol

from tracker.app.ground_truth import GroundTruth
from tracker.app.live_editor import LiveEditor
from tracker.app.opening import OpenedProject
from tracker.app.recording_editor import RecordingEditor
from tracker.video.frames import Frame


class RunCancelledError(Exception):
    """The user closed the interface before there was anything to save."""


class Frontend(Protocol):
    """A user interface. A run that is given none tracks unattended."""

    def get_unavailable_reason(self) -> str | None:
        """Return why no window can be opened, as a clause, or None if one can."""

    def set_preview(self, title: str, frame: Frame) -> None:
        """Set the frame to show while a recording is indexed."""

    def show_indexing(self, fraction: float) -> None:
        """Show the indexed `fraction`, in [0, 1]. May raise `RunCancelledError`."""

    def edit_recording(
        self, editor: RecordingEditor, opened: OpenedProject, is_stopped: Callable[[], bool]
    ) -> bool:
        """Run until the user quits or `is_stopped()`. Return whether they want a new project."""

    def edit_live(self, editor: LiveEditor, ground_truth: GroundTruth) -> None:
        """Run until the user quits, or the source ends or is stopped."""

    def close(self) -> None:
        """Close the window, if it is open."""
