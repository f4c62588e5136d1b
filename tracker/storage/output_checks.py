"""Validation of output paths before any processing, and translation of write errors."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tracker.errors import FileError
from tracker.messages.parameters import format_parameter
from tracker.storage.files import create_temporary_file

PROBE_BYTES = 2**16
"""The size of a temporary file that detects a full disk or an exceeded quota."""
FRAME_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".bmp", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm"}
    | {".hdr", ".tif", ".tiff", ".png", ".webp", ".avif"}
)
"""The suffixes of the files that are frames of an image directory."""
_PROJECT_BACKUP_NAME = re.compile(r".*\.l2ecm\.old(\.\d+)?", re.IGNORECASE | re.DOTALL)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Check that every output file can be written without losing data.

    Args:
        outputs: The files to be written. Devices and pipes are always accepted.
        inputs: The files that the run reads. A directory stands for the images in it.
        overwrite: Whether an existing output may be replaced.

    Raises:
        FileError: An output is a directory, an input, a project's backup or a duplicate, is not
            writable, or exists while `overwrite` is false.
    """
    inputs, resolved_outputs = list(inputs), set()
    directories = [path for path in inputs if path.is_dir()]
    frames = [path for directory in directories for path in directory.iterdir() if _is_frame(path)]
    input_ids = {_get_file_id(path) for path in inputs + frames} - {None}
    for path in outputs:
        with translate_write_errors(path):
            if path.is_dir():
                raise FileError(f"Cannot write {path}: it is a directory.")
            if path.exists() and not path.is_file():
                continue  # A device or a pipe has no content to overwrite.
            if _get_file_id(path) in input_ids:
                raise FileError(f"Cannot write {path}: it is an input of this run.")
            if _is_frame(path) and _get_file_id(path.parent) in input_ids:
                raise FileError(f"Cannot write {path}: it would become a frame of the input.")
            if path.exists() and _PROJECT_BACKUP_NAME.fullmatch(path.resolve().name):
                raise FileError(f"Cannot write {path}: it is the backup of a project.")
            if path.resolve() in resolved_outputs:
                raise FileError(f"Cannot write two outputs to the same file, {path}.")
            resolved_outputs.add(path.resolve())
            _check_writable(path, overwrite)


def _is_frame(path: Path) -> bool:
    return path.suffix.lower() in FRAME_SUFFIXES and not path.name.startswith(".")


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return a value that all links to a file share, or None if it does not exist."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _check_writable(path: Path, overwrite: bool) -> None:
    if path.exists():
        if not overwrite:
            raise FileError(
                f"{path} exists already: choose another name, or "
                f"{format_parameter('overwrite', True)} to replace it."
            )
        if not os.access(path, os.W_OK):
            raise FileError(f"Cannot write {path}: permission denied.")
    elif not path.parent.is_dir():
        raise FileError(f"Cannot write {path}: there is no directory {path.parent}.")
    else:
        with create_temporary_file(path.parent) as probe:
            probe.write_bytes(bytes(PROBE_BYTES))


@contextmanager
def translate_write_errors(name: object) -> Iterator[None]:
    """Convert an OSError raised in the block to a FileError that names the output `name`."""
    try:
        yield
    except FileError, BrokenPipeError:  # A pipe closed by its reader is not a failure.
        raise
    except OSError as error:
        raise FileError(f"Cannot write {name}: {error.strerror}.") from None
