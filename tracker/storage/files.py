"""Temporary files and atomic replacement."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def create_temporary_file(directory: Path) -> Iterator[Path]:
    """Create an empty hidden file in `directory`, yield its path, and delete it on exit."""
    # On Windows, tempfile retries 2**31 times in an unwritable directory.
    path = directory / f".{secrets.token_hex(8)}.part"
    path.touch(exist_ok=False)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Replace a file atomically, keeping its permissions.

    Args:
        path: The destination. It is unchanged if the block raises.

    Yields:
        The path to write: a temporary file, or `path` itself if it is a device or a pipe.
    """
    if path.exists() and not path.is_file():
        yield path
        return
    path = path.resolve()
    with create_temporary_file(path.parent) as temporary_path:
        if path.exists():
            temporary_path.chmod(path.stat().st_mode)
        yield temporary_path
        temporary_path.replace(path)


def make_writable_directory(directory: Path) -> None:
    """Create `directory` and its parents, and raise OSError if no file can be created in it."""
    directory.mkdir(parents=True, exist_ok=True)
    with create_temporary_file(directory):
        pass
