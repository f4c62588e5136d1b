"""Digests and versions that identify the inputs and the code of a run."""

import hashlib
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

import cv2

_DISTRIBUTIONS = ("l2ecm-tracker", "av", "numba", "numpy", "scipy")


def hash_files(paths: Iterable[Path]) -> str:
    """Hash the contents of files. Their names and modification times have no effect.

    Args:
        paths: The files, in a significant order.

    Returns:
        A hexadecimal SHA-256 digest.
    """
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


@cache
def get_code_versions() -> dict[str, str]:
    """Return the library versions, and `source_sha256`: a digest of the source and weights."""
    package_directory = Path(__file__).parents[2]
    patterns = "*.py", "*.npz", "*.json"
    sources = (path for pattern in patterns for path in package_directory.rglob(pattern))
    source_sha256 = hash_files(sorted(sources, key=Path.as_posix))
    versions = {name: metadata.version(name) for name in _DISTRIBUTIONS}
    return versions | {"opencv": cv2.__version__, "source_sha256": source_sha256}
