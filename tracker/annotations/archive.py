"""A directory or a ZIP file of annotations. Members are read into memory, and never extracted."""

import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from tracker.annotations.footage import Footage
from tracker.annotations.parsing.file import MAX_BYTES, AnnotationFile, read_file_bytes
from tracker.errors import FileError

MAX_MEMBERS = 1_000_000
MAX_TOTAL_BYTES = 256_000_000
"""Applies to the uncompressed members that are read, so not to images."""

_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError)


def is_archive(path: Path) -> bool:
    """Return whether `path` is a directory or a .zip file. An .xlsx file is not an archive."""
    return path.is_dir() or (path.suffix.lower() == ".zip" and path.is_file())


class Archive(AnnotationFile):
    """The files under a directory or in a ZIP file. Its own content is empty.

    Args:
        path: The directory or the ZIP file.
        footage: Metadata of the annotated video, if known.

    Attributes:
        members: The files' sorted relative paths, without hidden files and macOS metadata.

    Raises:
        FileError: If `path` cannot be read.
        InputError: If the ZIP file is corrupt, or there are more than `MAX_MEMBERS` entries.
    """

    def __init__(self, path: Path, footage: Footage | None = None) -> None:
        super().__init__(path, footage, read_bytes=lambda _: b"")
        self._zip_file = None if path.is_dir() else self._open_zip_file()
        self._zip_entries = {  # Windows PowerShell writes backslashes.
            PurePosixPath(posixpath.normpath(entry.filename.replace("\\", "/")).lstrip("/")): entry
            for entry in (self._zip_file.infolist() if self._zip_file else ())
            if not entry.filename.endswith(("/", "\\"))
        }
        paths = list(islice(self._zip_entries or self._walk_directory(), MAX_MEMBERS + 1))
        if len(paths) > MAX_MEMBERS:
            self.close()
            raise self.make_error(f"a dataset can have at most {MAX_MEMBERS:,} files")
        self.members = sorted(
            (path for path in paths if path.parts and not any(map(_is_hidden, path.parts))), key=str
        )
        self._total_bytes = 0

    def close(self) -> None:
        """Close the ZIP file. Members that are already open remain valid."""
        if self._zip_file:
            self._zip_file.close()

    def find_members(self, *patterns: str) -> list[PurePosixPath]:
        """Return the members that match any glob from the right, in any case; shallowest first."""
        suffixes = {PurePosixPath(pattern).suffix for pattern in patterns}
        matches = (
            member
            for member in self.members
            if member.suffix.lower() in suffixes
            and any(member.match(pattern, case_sensitive=False) for pattern in patterns)
        )
        return sorted(matches, key=lambda member: len(member.parts))

    def open_member(self, member: PurePosixPath) -> AnnotationFile:
        """Read one of `members`. Errors name it as a path under the archive's."""
        return AnnotationFile(self.path / member, self.footage, self._read_member)

    def _open_zip_file(self) -> zipfile.ZipFile:
        try:
            return zipfile.ZipFile(self.path)
        except _ZIP_ERRORS:
            raise self.make_error("the ZIP file is truncated or corrupt") from None

    def _walk_directory(self) -> Iterator[PurePosixPath]:
        def raise_file_error(error: OSError) -> None:
            raise FileError(f"Cannot read the directory {error.filename}: {error.strerror}.")

        if self._zip_file:
            return
        for directory, directory_names, file_names in self.path.walk(on_error=raise_file_error):
            directory_names[:] = [name for name in directory_names if not _is_hidden(name)]
            parent = PurePosixPath(directory.relative_to(self.path).as_posix())
            yield from (parent / name for name in file_names)

    def _read_member(self, path: Path) -> bytes:
        if self._zip_file:
            content = self._read_zip_entry(self._zip_file, path)
        elif path.is_file():  # Opening a named pipe would block.
            content = read_file_bytes(path)
        else:
            raise FileNotFoundError(0, "it is not a regular file")
        self._total_bytes += len(content)
        if self._total_bytes > MAX_TOTAL_BYTES:
            limit = f"{MAX_TOTAL_BYTES // 10**6} MB"
            raise self.make_error(f"the annotation files can be at most {limit} in total")
        return content

    def _read_zip_entry(self, zip_file: zipfile.ZipFile, path: Path) -> bytes:
        member = PurePosixPath(posixpath.normpath(path.relative_to(self.path).as_posix()))
        if (entry := self._zip_entries.get(member)) is None:
            raise FileNotFoundError(0, "it is not in the ZIP file")
        if entry.flag_bits & 1 or entry.compress_type not in _COMPRESSION_METHODS:
            raise self.make_error(
                f"{member} is encrypted, or compressed by a method other than Deflate; extract "
                "the ZIP file and pass the directory"
            )
        try:
            with zip_file.open(entry) as stream:
                return stream.read(MAX_BYTES + 1)
        except _ZIP_ERRORS:
            raise self.make_error(f"{member} is truncated or corrupt") from None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
