"""The project file: loading, atomic saving and locking."""

import codecs
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from tracker.errors import FileError, InputError
from tracker.messages.validation import format_validation_error
from tracker.project import schema
from tracker.project.document import Project
from tracker.project.encoding import REQUIRED_BYTES_PER_ROW, ProjectEncoder, decode_project
from tracker.storage.files import replace_atomically
from tracker.storage.output_checks import translate_write_errors

SUFFIX = ".l2ecm"
MAX_BYTES = 4 * 2**30


def is_project(path: str | Path) -> bool:
    """Return whether `path` has the suffix of a project file."""
    return Path(path).suffix.lower() == SUFFIX


def check_project_name(path: Path) -> None:
    """Raise `InputError` unless `path` has the suffix of a project file."""
    if not is_project(path):
        raise InputError(f"Cannot write {path}: a project's name ends in {SUFFIX}.")


def load_project(path: str | Path) -> Project:
    """Read a project file.

    Args:
        path: The `.l2ecm` file.

    Returns:
        The project. Its video need not exist: `find_video` checks that.

    Raises:
        FileError: If the file cannot be read, or does not fit in memory.
        InputError: If it is corrupt, is not a project, or has a newer format version.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            prefix = file.read(64).removeprefix(codecs.BOM_UTF8).lstrip()
            if prefix[:1] != b"{" or path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path} is not a project: `l2ecm track` creates one.")
            content = prefix + file.read()
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        version = msgspec.json.decode(content, type=schema.Header).version
        if version <= schema.VERSION:
            project = decode_project(content, path.resolve().parent)
            _relink_adjacent_video(project, path)
            return project
    except InputError as error:
        cause = str(error)[0].lower() + str(error)[1:].removesuffix(".")
    except MemoryError:
        raise FileError(
            f"There is not enough memory to open {path}: a project needs "
            f"{REQUIRED_BYTES_PER_ROW} bytes per frame and target."
        ) from None
    except msgspec.ValidationError as error:
        cause = format_validation_error(error)
    except msgspec.DecodeError, UnicodeError, RecursionError:
        cause = "its JSON is truncated or malformed"
    else:
        raise InputError(
            f"{path} is from a newer l2ecm-tracker (format {version}; this one reads "
            f"{schema.VERSION}): upgrade to open it."
        )
    raise InputError(f"{path} is corrupt, or is not a project: {cause}.")


def _relink_adjacent_video(project: Project, path: Path) -> None:
    """If the stored video path does not exist, use a file of that name beside the project."""
    adjacent = path.resolve().with_name(project.video.path.name or path.name)
    if not os.path.exists(project.video.path) and os.path.exists(adjacent):  # noqa: PTH110
        project.video = project.video._replace(path=adjacent)


def save_project(project: Project, path: str | Path) -> None:
    """Write a project file atomically, replacing any file at `path`.

    To modify a file that others may open, load and save it inside `with locked(path)`.

    Args:
        project: The project to save.
        path: A name that ends in `.l2ecm`.

    Raises:
        FileError: If the file cannot be written, or another process holds its lock.
    """
    path = Path(path)
    check_project_name(path)
    with locked(path):
        write_chunks(ProjectEncoder().encode_chunks(project, path.resolve().parent), path)


def write_chunks(chunks: Iterable[bytes], path: Path) -> None:
    """Replace `path` atomically with the concatenated `chunks`, synced to the disk."""
    with (
        translate_write_errors(path),
        replace_atomically(path) as temporary,
        temporary.open("wb") as file,
    ):
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def locked(path: str | Path) -> Iterator[None]:
    """Hold the exclusive, re-entrant lock of the project file at `path`.

    The operating system releases the lock if this process dies.

    Raises:
        FileError: If another process holds the lock, or the directory does not exist.
    """
    resolved = Path(path).resolve()
    if not resolved.parent.is_dir():
        raise FileError(f"Cannot write {path}: there is no directory {Path(path).parent}.")
    lock = filelock.FileLock(
        resolved.with_name(f".{resolved.name}.lock"), timeout=0, is_singleton=True
    )
    with translate_write_errors(path):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise FileError(
                f"{path} is open in another window or command: close that first."
            ) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Windows cannot unlink an open file; filelock does it.
                Path(lock.lock_file).unlink()
        lock.release()
