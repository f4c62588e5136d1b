"""The default paths of a video's projects, and the search for a project saved under them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count, takewhile
from pathlib import Path
from typing import NamedTuple

from tracker.app.reporter import MessageCallback
from tracker.errors import FileError, InputError
from tracker.project.document import Project
from tracker.project.file import SUFFIX, load_project
from tracker.project.fingerprint import compute_fingerprint
from tracker.project.video import is_remuxed_video
from tracker.storage.backups import keep_backup
from tracker.storage.files import make_writable_directory

NEW_PROJECT_HINT = "To keep it and start a new project, give --project with another name."


class SavedProject(NamedTuple):
    """A project, and the file that it was loaded from."""

    path: Path
    project: Project


def get_project_directory(video: Path) -> Path:
    """Return the directory of `video`, or ~/l2ecm if that is read-only."""
    for directory in (_resolve_if_unnamed(video).parent, Path("~/l2ecm").expanduser()):
        with suppress(OSError):
            make_writable_directory(directory)
            return directory
    raise FileError(
        f"Cannot save a project beside {video}, nor in {directory}: give --project FILE."
    )


def get_default_project_path(video: Path) -> Path:
    """Return the default project path: that of `video`, with the project suffix."""
    return next(_generate_paths(video, _resolve_if_unnamed(video).parent))


def find_unused_path(video: Path) -> Path:
    """Return the first of NAME.l2ecm, NAME-2.l2ecm, ... that does not exist."""
    paths = _generate_paths(video, get_project_directory(video))
    return next(path for path in paths if not path.exists())


def find_saved_project(video: Path) -> SavedProject | None:
    """Find the project of `video` that was most recently saved under a default path.

    Returns:
        The newest project that has targets; otherwise the newest empty one, or None.

    Raises:
        InputError: If a candidate is corrupt, or `video` has changed since it was saved.
    """
    fingerprint, newest_empty = compute_fingerprint(video), None
    directories = get_project_directory(video), _resolve_if_unnamed(video).parent
    for directory in dict.fromkeys(directories):
        paths = takewhile(Path.exists, _generate_paths(video, directory))
        for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
            try:
                project = load_project(path)
            except InputError as error:
                raise InputError(f"{error} {NEW_PROJECT_HINT}") from None
            stored = project.video
            is_same_path = stored.path.resolve() == video.resolve()
            is_match = stored.fingerprint == fingerprint or (
                is_same_path and not stored.fingerprint
            )
            is_replaced = is_same_path or not stored.path.exists()
            if is_match or (is_replaced and is_remuxed_video(project, video)):
                if project.targets:
                    return SavedProject(path, project)
                newest_empty = newest_empty or SavedProject(path, project)
            elif is_same_path and not newest_empty:
                raise InputError(
                    f"{video} has changed since {path} was created, so that project's boxes do "
                    f"not apply to it. {NEW_PROJECT_HINT}"
                )
    return newest_empty


def back_up_project(path: Path, show_message: MessageCallback) -> None:
    """Copy any project at `path`, whose lock the caller holds, to an unused backup name."""
    if backup := keep_backup(path):
        show_message(f"The project that this replaces is kept as {backup}.")


def _resolve_if_unnamed(video: Path) -> Path:
    return video.resolve() if video.name in ("", "..") else video


def _generate_paths(video: Path, directory: Path) -> Iterator[Path]:
    stem = _resolve_if_unnamed(video).name if video.is_dir() else video.stem
    counters = chain([""], (f"-{number}" for number in count(2)))
    return (directory / f"{stem}{counter}{SUFFIX}" for counter in counters)
