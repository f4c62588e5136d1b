"""Backups of files that are about to be replaced. A backup is never overwritten."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from tracker.storage.files import create_temporary_file
from tracker.storage.output_checks import translate_write_errors


def keep_backup(path: Path) -> Path | None:
    """Copy a file to the first unused of NAME.old, NAME.old.2, NAME.old.3, ...

    Args:
        path: The file, which stays in place. The caller holds any lock on it.

    Returns:
        The backup's path, or None if `path` is not a regular file.

    Raises:
        FileError: If the copy cannot be written. No partial copy remains.
    """
    if not path.is_file():
        return None
    backup = _find_unused_backup_path(path)
    with translate_write_errors(backup), create_temporary_file(path.parent) as temporary_path:
        shutil.copy(path, temporary_path)
        temporary_path.replace(backup)
    return backup


@contextmanager
def replace_with_backup(path: Path) -> Iterator[Path | None]:
    """Back up a file while the block replaces it atomically.

    Args:
        path: As for `keep_backup`.

    Yields:
        The backup's path, or None. If the block raises before it has replaced the file, the
        backup is redundant, and is removed.
    """
    backup = keep_backup(path)
    original = path.stat() if backup else None
    try:
        yield backup
    except BaseException:
        if backup and original and path.exists() and _is_unchanged(path.stat(), original):
            backup.unlink()
        raise


@contextmanager
def restore_on_failure(
    path: Path, has_new_data: Callable[[], bool] = lambda: False
) -> Iterator[None]:
    """Protect a file that the block rewrites incrementally, and so cannot replace atomically.

    The old file is renamed as `keep_backup` would name it, and deleted once the block succeeds.

    Args:
        path: The output. Nothing is done unless it is a regular file with content.
        has_new_data: Called if the block raises. If it returns true, the new file cannot be
            produced again, so it stays beside the backup. Otherwise the old file is restored.
    """
    if not (path.is_file() and path.stat().st_size):
        yield
        return
    path = path.resolve()
    with translate_write_errors(path):
        backup = path.rename(_find_unused_backup_path(path))
    try:
        with translate_write_errors(path):
            path.touch()
            shutil.copymode(backup, path)
        yield
    except BaseException:
        if not has_new_data():
            backup.replace(path)
        raise
    backup.unlink()


def _find_unused_backup_path(path: Path) -> Path:
    suffixes = chain([".old"], (f".old.{number}" for number in count(2)))
    candidates = (path.with_name(path.name + suffix) for suffix in suffixes)
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def _is_unchanged(current: os.stat_result, original: os.stat_result) -> bool:
    fields = "st_ino", "st_size", "st_mtime_ns"
    return all(getattr(current, name) == getattr(original, name) for name in fields)
