"""Model files: plain arrays in NumPy's .npz format, with a kind and a format version."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tracker.errors import FileError, InputError
from tracker.storage.files import replace_atomically

FORMAT_VERSION = 1
MAX_BYTES = 2**31
MAX_COMPRESSION_RATIO, SMALL_MODEL_BYTES = 50, 2**26
"""Trained weights barely compress, so the ratio is limited for all but small models."""
# Raised by NumPy and zipfile for corrupt data, and by model constructors for inconsistent arrays.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def save_model(path: str | Path, kind: str, **arrays: Any) -> None:
    """Write a model file atomically.

    Args:
        path: The destination. No suffix is appended.
        kind: The type of model, which `open_model` verifies.
        **arrays: The array-like values to store, by name.

    Raises:
        FileError: The file cannot be written.
    """
    try:
        with replace_atomically(Path(path)) as temporary_path, temporary_path.open("wb") as file:
            np.savez_compressed(file, kind=kind, format_version=FORMAT_VERSION, **arrays)
    except OSError as error:
        raise FileError(f"Cannot write the model {path}: {error.strerror}.") from None


@contextmanager
def open_model(path: str | Path, kind: str) -> Iterator[dict[str, np.ndarray]]:
    """Read a model file, without pickle and with a bound on its uncompressed size.

    Args:
        path: A file written by `save_model`.
        kind: The expected type of model.

    Yields:
        The arrays by name. A failure to build the model in the block is reported as a corrupt file.

    Raises:
        FileError: The file cannot be opened.
        InputError: The file is corrupt, too large, of another kind or of a newer format version.
    """
    try:
        file_bytes, file = Path(path).stat().st_size, Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise FileError(f"Cannot read the model {path}: {error.strerror}.") from None
    with file:
        with _translate_corruption_errors(path):
            archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
            members = archive.zip.infolist()
            declared_bytes = sum(_get_declared_bytes(archive.zip, member) for member in members)
        limit = min(max(MAX_COMPRESSION_RATIO * file_bytes, SMALL_MODEL_BYTES), MAX_BYTES)
        if declared_bytes > limit:
            raise InputError(
                f"The model {path} is corrupt or too large: it would unpack to "
                f"{declared_bytes >> 20:,} MiB, and the limit for its size is {limit >> 20:,} MiB."
            )
        with _translate_corruption_errors(path):
            version = int(archive["format_version"])
        if version > FORMAT_VERSION:
            raise InputError(
                f"The model {path} has format version {version}, newer than the {FORMAT_VERSION} "
                "that this release reads: upgrade l2ecm-tracker."
            )
        with _translate_corruption_errors(path):
            arrays = {name: archive[name] for name in archive}
            stored_kind = str(arrays["kind"])
            float_arrays = (array for array in arrays.values() if array.dtype.kind == "f")
            if not all(np.isfinite(array).all() for array in float_arrays):
                raise ValueError("an array contains NaN or infinity")
    if stored_kind != kind:
        raise InputError(f"The model {path} is a {stored_kind}, not a {kind}.")
    with _translate_corruption_errors(path):
        yield arrays


def _get_declared_bytes(archive: Any, member: zipfile.ZipInfo) -> int:
    """Return the bytes that NumPy would allocate for an array, according to its header."""
    # Other compression methods and header versions allocate without bound before validation.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"unsupported compression method {member.compress_type}")
    with archive.open(member) as stream:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise ValueError("the .npy header version is not 1.0")
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    return math.prod(max(abs(side), 1) for side in shape) * max(dtype.itemsize, 1)


@contextmanager
def _translate_corruption_errors(path: str | Path) -> Iterator[None]:
    try:
        yield
    except _CORRUPTION_ERRORS as error:
        raise InputError(f"The file {path} is corrupt or is not an l2ecm model.") from error
