"""Saves a changing document periodically, on a background thread."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

from tracker.errors import TrackerError
from tracker.project.document import Project
from tracker.project.encoding import ProjectEncoder
from tracker.project.file import write_chunks

SAVE_INTERVAL_S = 1.0
"""Including the write time of the largest projects, the file lags by less than two seconds."""


class Autosave:
    """A context manager that calls `save` whenever the revision has changed.

    A failed save is retried; only a failure of the save on exit is raised.

    Args:
        get_revision: Returns a counter that increases with every change.
        save: Writes the current state.
        save_on_exit: Whether to save unsaved changes when the context exits.

    Attributes:
        error: The error of the latest periodic save, or None if it succeeded.
    """

    def __init__(
        self, get_revision: Callable[[], int], save: Callable[[], None], save_on_exit: bool = True
    ) -> None:
        self._get_revision, self._save, self._save_on_exit = get_revision, save, save_on_exit
        self._saved_revision: int | None = None
        self._save_completed, self._save_requested = threading.Condition(), threading.Event()
        self._is_closing = False
        self.error: TrackerError | None = None
        self._thread = threading.Thread(target=self._run_save_loop, name="save", daemon=True)

    def request_save(self, timeout_s: float = 0) -> None:
        """Start a save now, and wait up to `timeout_s` seconds for it to complete."""
        revision = self._get_revision()
        self._save_requested.set()
        with self._save_completed:
            self._save_completed.wait_for(
                lambda: (self._saved_revision or 0) >= revision, timeout_s
            )

    def _run_save_loop(self) -> None:
        while not self._is_closing:
            self._save_requested.clear()
            try:
                self._save_if_changed()
                self.error = None
            except TrackerError as error:
                self.error = error
            if not self._is_closing:
                self._save_requested.wait(SAVE_INTERVAL_S)

    def _save_if_changed(self) -> None:
        if (revision := self._get_revision()) != self._saved_revision:
            self._save()
            with self._save_completed:
                self._saved_revision = revision
                self._save_completed.notify_all()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_closing = True
        self._save_requested.set()
        self._thread.join()
        if self._save_on_exit:
            self._save_if_changed()


def create_project_autosave(
    path: Path, get_revision: Callable[[], int], take_snapshot: Callable[[], Project]
) -> Autosave:
    """Create the autosave of a project.

    Args:
        path: The project file, whose lock the caller holds.
        get_revision: Returns a counter that increases with every change.
        take_snapshot: Returns a copy of the project that no other thread modifies.

    Returns:
        An `Autosave` that starts when its context is entered.
    """
    encoder, directory = ProjectEncoder(), path.resolve().parent

    def save_snapshot() -> None:
        write_chunks(encoder.encode_chunks(take_snapshot(), directory), path)

    return Autosave(get_revision, save_snapshot)
