"""Replacement of several files of a directory as one transaction."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
lazy import zipfile

from tracker.storage.files import replace_atomically


@contextmanager
def create_staging_directory(destination: Path) -> Iterator[Path]:
    """Yield an empty hidden directory on the file system of `destination`; delete it on exit."""
    parent = next(filter(Path.is_dir, (destination, *destination.absolute().parents)))
    path = parent / f".{secrets.token_hex(8)}.part"
    path.mkdir()
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def list_files(directory: Path) -> list[Path]:
    """Return the paths of all files under `directory`, relative to it, in order."""
    return sorted(path.relative_to(directory) for path in directory.rglob("*") if path.is_file())


def commit_files(staging_directory: Path, directory: Path, stale_paths: Iterable[Path]) -> None:
    """Move the staged files into `directory`, and delete stale ones. A failure changes nothing.

    Args:
        staging_directory: The new files, in the layout of `directory`.
        directory: The destination. It is created if necessary.
        stale_paths: Existing files to delete, relative to `directory`.
    """
    new_paths = list_files(staging_directory)
    old_directory = staging_directory / ".old"
    old_directory.mkdir()
    with ExitStack() as rollback:
        for index, path in enumerate(dict.fromkeys([*new_paths, *stale_paths])):
            if (directory / path).is_dir():
                raise IsADirectoryError(0, f"{path} is a directory")
            if os.path.lexists(directory / path):
                shutil.move(directory / path, old_directory / str(index))
                rollback.callback(shutil.move, old_directory / str(index), directory / path)
        for path in new_paths:
            for parent in reversed((directory / path).parents):
                if not parent.is_dir():
                    parent.mkdir()
                    rollback.callback(parent.rmdir)
            rollback.callback((directory / path).unlink, missing_ok=True)
            shutil.move(staging_directory / path, directory / path)
        rollback.pop_all()


def save_archive(staging_directory: Path, path: Path) -> None:
    """Replace `path`, atomically, with a ZIP archive of the files in `staging_directory`."""
    members = list_files(staging_directory)
    with (
        replace_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        for member in members:
            method = zipfile.ZIP_STORED if member.suffix == ".jpg" else zipfile.ZIP_DEFLATED
            archive.write(staging_directory / member, member, method)
