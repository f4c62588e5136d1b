"""Clips that are defined by URL and checksum, and downloaded on first use."""

import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
import pooch

from tracker.errors import FileError, InputError
from tracker.evaluation.sequences.sequence import Sequence
from tracker.messages.validation import format_validation_error
from tracker.storage.files import make_writable_directory
from tracker.storage.yaml_file import read_yaml

BUILTIN_CLIPS = ("car", "face", "mall")
"""Public substitutes for the three clips of the L2ECM paper."""
_PACKAGE_DIRECTORY = Path(__file__).parents[2]
_TIMEOUT_S = 30

type DownloadCallback = Callable[[Path], object]
"""Called with the destination of each file before it is downloaded."""


class RemoteFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A file to download. The last segment of the URL's path is its name in the cache."""

    url: Annotated[str, msgspec.Meta(pattern=r"^https?://[^/]+/([^?#]*/)?\w[^/\\?#]*([?#].*)?$")]
    sha256: Annotated[str, msgspec.Meta(pattern="^[0-9a-fA-F]{64}$")]


class ClipDefinition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The schema of a clip's YAML file."""

    video: RemoteFile
    truth: RemoteFile
    credit: str
    format: str | None = None
    object: str | int | None = None


def get_definition_path(name: str) -> Path:
    """Return the YAML file of one of `BUILTIN_CLIPS`, in an installed package or a checkout."""
    directory = _PACKAGE_DIRECTORY / "sequences"
    if not directory.is_dir():
        directory = _PACKAGE_DIRECTORY.parent / "sequences"
    return directory / f"{name}.yaml"


def load_clip_definition(definition_path: Path) -> ClipDefinition:
    """Read and validate the clip definition at `definition_path`."""
    try:
        return msgspec.convert(read_yaml(definition_path), ClipDefinition)
    except msgspec.ValidationError as error:
        cause = format_validation_error(error)
        raise InputError(f"{definition_path} is not a valid clip definition: {cause}.") from None


def fetch_clip(definition_path: Path, on_download: DownloadCallback) -> Sequence:
    """Return a clip as a sequence, downloading the files that are not in the cache."""
    clip, name = load_clip_definition(definition_path), definition_path.stem
    directory = _get_cache_directory() / name
    return Sequence(
        name,
        _fetch_file(clip.video, directory, on_download),
        _fetch_file(clip.truth, directory, on_download),
        clip.format,
        None if clip.object is None else str(clip.object),
        credit=clip.credit,
    )


def _get_cache_directory() -> Path:
    directory = os.environ.get("L2ECM_DATA") or pooch.os_cache("l2ecm-tracker")
    return Path(directory).expanduser().absolute()


def _fetch_file(remote: RemoteFile, directory: Path, on_download: DownloadCallback) -> Path:
    path = directory / PurePosixPath(urlsplit(remote.url).path).name
    # pooch would overwrite a file whose checksum differs, but the user may have edited it.
    if path.exists():
        if pooch.file_hash(str(path)) != remote.sha256.lower():
            raise FileError(f"{path} has the wrong checksum; delete it to download it again.")
        return path
    try:
        make_writable_directory(directory)
    except OSError as error:
        raise FileError(
            f"Cannot write to the cache directory {directory} ({error.strerror}); set L2ECM_DATA "
            "to a writable directory."
        ) from None
    on_download(path)
    pooch.get_logger().setLevel("WARNING")  # At INFO it logs the URL, including any password.
    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_S)
        pooch.retrieve(remote.url, remote.sha256, path.name, directory, downloader=downloader)
    except OSError as error:
        raise FileError(
            f"Cannot download {remote.url} ({_describe_root_cause(error)}); download it manually "
            f"to {path}."
        ) from None
    except ValueError:
        raise FileError(f"The download of {remote.url} has the wrong checksum.") from None
    return path


def _describe_root_cause(error: OSError) -> str:
    """Unwrap the exception chain that requests builds."""
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code} {response.reason}"
    root: BaseException = error
    while root.__context__ is not None:
        root = root.__context__
    return getattr(root, "strerror", None) or str(root)
