"""Resolves paths and clip names to a list of uniquely named sequences."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tracker.annotations.formats import validate_format_name
from tracker.errors import FileError, InputError, TrackerError
from tracker.evaluation.sequences import layouts
from tracker.evaluation.sequences.downloads import (
    BUILTIN_CLIPS,
    DownloadCallback,
    fetch_clip,
    get_definition_path,
)
from tracker.evaluation.sequences.listing import filter_by_list
from tracker.evaluation.sequences.sequence import Failure, Sequence
from tracker.messages.parameters import format_parameter
from tracker.messages.sanitisation import is_url, redact_url, sanitise_text


def find_sequences(
    names: Iterable[str | Path],
    truth: Path | None = None,
    *,
    format_name: str | None = None,
    object_id: str | None = None,
    first_frame: int | None = None,
    end: int | None = None,
    list_file: Path | None = None,
    on_download: DownloadCallback = lambda path: None,
) -> tuple[list[Sequence], list[Failure]]:
    """Find the annotated sequences in directories, videos and clips.

    `format_name`, `object_id`, `first_frame` and `end` apply to every sequence, and override the
    values from its directory layout or clip definition.

    Args:
        names: Sequence directories, their parent directories, videos, YAML clip definitions, or
            names of built-in clips, which are downloaded unless they are cached.
        truth: The annotation file. It requires exactly one entry in `names`.
        format_name: The annotation format; detected if None.
        object_id: The object to select from a multi-object annotation.
        first_frame: The 0-based frame that the annotation's first row describes.
        end: The 0-based frame at which evaluation stops (exclusive).
        list_file: A file that lists the names of the sequences to keep.
        on_download: Called with the destination of each file before it is downloaded.

    Returns:
        The sequences, with unique names, and a failure for each missing or incomplete one.

    Raises:
        InputError: `truth` is combined with several names, `format_name` is unknown, or no
            sequence in `list_file` was found.
    """
    names = list(names)
    if truth is not None and len(names) != 1:
        raise InputError(
            f"{format_parameter('truth')} requires exactly one video or directory, not "
            f"{len(names)}."
        )
    format_name = format_name and validate_format_name(format_name)
    entries: list[Sequence | Failure] = []
    for name in names:
        try:
            entries += _resolve_name(name, truth, on_download)
        except TrackerError as error:
            display_name = redact_url(str(name)) if is_url(str(name)) else sanitise_text(name)
            entries.append(Failure(Path(display_name).stem, str(error)))
    sequences = [
        replace(
            entry,
            name=entry.name.encode(errors="replace").decode(),  # File names need not be UTF-8.
            format=format_name or entry.format,
            object_id=object_id or entry.object_id,
            first_frame=first_frame,
            end=end,
        )
        for entry in dict.fromkeys(entries)
        if isinstance(entry, Sequence)
    ]
    sequences = _deduplicate_names(sequences)
    failures = [entry for entry in entries if isinstance(entry, Failure)]
    return filter_by_list(list_file, sequences, failures) if list_file else (sequences, failures)


def _resolve_name(
    name: str | Path, truth: Path | None, on_download: DownloadCallback
) -> list[Sequence | Failure]:
    if is_url(str(name)):
        raise InputError(
            f"{redact_url(str(name))} is a URL; download it, and pass the file's path."
        )
    # Workers may have another working directory. Symlinks stay unresolved, to keep their names.
    path = Path(os.path.abspath(name))  # noqa: PTH100
    if truth is not None and path.exists():
        frames, stem = (
            (layouts.find_frames(path), path.name) if path.is_dir() else (path, path.stem)
        )
        return [Sequence(stem, frames, truth.absolute())]
    if path.is_dir() and (entries := layouts.scan_directory(path)):
        return entries
    if str(name) in BUILTIN_CLIPS:
        clip = fetch_clip(get_definition_path(str(name)), on_download)
        return [clip if truth is None else Sequence(clip.name, clip.frames, truth.absolute())]
    if path.is_dir():
        raise FileError(
            f"{name} contains no sequence: expected a video or an img directory, and an "
            "annotation such as groundtruth_rect.txt."
        )
    if not path.exists():
        clip_names = ", ".join(BUILTIN_CLIPS)
        raise FileError(
            f"There is no file or directory named {name}; the built-in clips are {clip_names}."
        )
    if path.suffix.lower() in (".yaml", ".yml"):
        return [fetch_clip(path, on_download)]
    if path.suffix.lower() in layouts.ANNOTATION_SUFFIXES:
        raise InputError(
            f"{name} is an annotation; pass its video as the sequence, and this file as "
            f"{format_parameter('truth')}."
        )
    if annotation := layouts.find_sidecar_annotation(path):
        return [Sequence(path.stem, path, annotation)]
    raise InputError(f"{name} has no annotation; pass {format_parameter('truth')}.")


def _deduplicate_names(sequences: list[Sequence]) -> list[Sequence]:
    """Append ~1, ~2... to names that would collide on a case-insensitive file system."""
    name_counts = Counter(sequence.name.casefold() for sequence in sequences)
    used_names = {name for name, count in name_counts.items() if count == 1}
    unique_sequences = []
    for sequence in sequences:
        name = sequence.name
        if name_counts[name.casefold()] > 1:
            candidates = (f"{sequence.name}~{suffix}" for suffix in range(1, len(sequences) + 1))
            name = next(text for text in candidates if text.casefold() not in used_names)
            used_names.add(name.casefold())
        unique_sequences.append(replace(sequence, name=name))
    return unique_sequences
