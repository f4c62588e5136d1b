"""`export`, and the registry of the formats that it writes."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from tracker.annotations import cvat_writer, mot
from tracker.annotations.dataset import Dataset
from tracker.annotations.label_studio import write_label_studio
from tracker.annotations.provenance import Provenance
from tracker.annotations.track_csv import write_track_csv, write_track_jsonl
from tracker.errors import InputError
from tracker.messages.parameters import format_parameter
from tracker.outputs.annotation_metadata import METADATA_KEY
from tracker.outputs.exporting import directories, staging
from tracker.outputs.exporting.conversion import build_dataset, get_annotated_mask
from tracker.outputs.tables import open_text_output
from tracker.outputs.targets import TargetSelector, select_targets, warn_if_unfinished
from tracker.project import Project
from tracker.storage.output_checks import check_outputs, translate_write_errors


class FileFormat(NamedTuple):
    """A single-file format: its writer, from a dataset and a text stream, and its usual suffix."""

    write: Callable[..., None]
    suffix: str


FILE_FORMATS = frozendict(
    {
        "csv": FileFormat(write_track_csv, ".csv"),
        "jsonl": FileFormat(write_track_jsonl, ".jsonl"),
        "mot": FileFormat(mot.write_mot, ".txt"),
        "cvat": FileFormat(cvat_writer.write_cvat, ".xml"),
        "label-studio": FileFormat(write_label_studio, ".json"),
    }
)
DIRECTORY_FORMATS = frozendict(coco=directories.save_coco, yolo=directories.save_yolo)
_ARCHIVE_FORMATS = ("mot", "cvat", *DIRECTORY_FORMATS)
_INTERPOLATING_FORMATS = ("cvat", "label-studio")
_RESERVED_SUFFIXES = (".xlsx", ".xls", ".json", ".zip", ".mp4")
"""Suffixes that a single-file format may have only if it is its own."""
_PROJECT_NAME = re.compile(r"\.l2ecm(\.old(\.\d+)?)?\Z", re.IGNORECASE)
"""Matches a project file and its backups."""


def export(
    project: Project,
    format: str,
    out: str | Path,
    *,
    targets: TargetSelector = None,
    frames: bool = False,
    every: int = 1,
    sure: bool = False,
    tolerance_px: float | None = None,
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] = lambda completed, total: None,
) -> Dataset:
    """Write a project's tracks in an annotation format.

    Args:
        project: The project to export.
        format: "csv", "jsonl", "mot", "cvat" or "label-studio" for a file; "coco" or "yolo" for a
            directory.
        out: The output file or directory. The suffix .zip makes an archive for CVAT of "mot",
            "cvat", "coco" or "yolo". For "mot", an existing directory or a string that ends in a
            separator makes a sequence directory.
        targets: The targets to export, by number or label. None selects all.
        frames: Also save the frames, as JPEG. Directory formats only.
        every: Export every Nth frame. Directory formats only.
        sure: Skip frames in which a target is uncertain, or lost but possibly in view. Directory
            formats only.
        tolerance_px: The maximum error of the tool's interpolation, 2 by default. "cvat" and
            "label-studio" only.
        classes: The class names, in the order of their IDs. By default those of the imported file,
            then the other labels in alphabetical order.
        overwrite: Replace an existing file, or write into a non-empty directory.
        progress: Called after each saved frame with the completed and total frame counts.

    Returns:
        The exported data, including its `frames` and `class_names`.

    Raises:
        InputError: If an option is invalid for `format`, or selects no target or no frame.
        FileError: If `out` cannot be written. Existing files are then unchanged.
    """
    format_name, path = format.lower(), Path(out)
    if format_name not in FILE_FORMATS and format_name not in DIRECTORY_FORMATS:
        choices = ", ".join([*FILE_FORMATS, *DIRECTORY_FORMATS])
        raise InputError(f"Unknown format {format!r}: choose from {choices}.")
    _validate_options(format_name, frames, every, sure, tolerance_px)
    selected_targets = select_targets(project, targets)
    dataset = build_dataset(project, selected_targets, classes)
    is_archive = path.suffix.lower() == ".zip" and format_name in _ARCHIVE_FORMATS
    names_directory = path.is_dir() or str(out).endswith(("/", os.sep))
    is_directory = not is_archive and (
        format_name in DIRECTORY_FORMATS or (format_name == "mot" and names_directory)
    )
    if is_directory:
        directories.check_output_directory(project, path, overwrite)
    else:
        if not is_archive:
            _check_suffix(path, format_name)
        check_outputs([path], [project.video.path], overwrite)
    if format_name in DIRECTORY_FORMATS:
        dataset = _select_frames(project, dataset, every, confident_only=sure)
    warn_if_unfinished(selected_targets)
    options = {} if tolerance_px is None else {"tolerance_px": tolerance_px}

    if not (is_archive or is_directory):
        is_mot = format_name == "mot"
        with (
            _open_mot_output(dataset, path, overwrite)
            if is_mot
            else open_text_output(path) as stream
        ):
            FILE_FORMATS[format_name].write(dataset, stream, **options)
        return dataset

    with translate_write_errors(path), staging.create_staging_directory(path) as staging_directory:
        stale_paths: list[Path] = []
        if format_name == "cvat":
            member = staging_directory / cvat_writer.ARCHIVE_MEMBER
            with directories.create_text_file(member) as stream:
                cvat_writer.write_cvat(dataset, stream, **options)
        elif format_name == "mot":  # CVAT, for which an archive is made, counts pixels from 0.
            directories.save_mot_sequence(dataset, staging_directory, 0 if is_archive else None)
        else:
            dataset, stale_paths = _stage_training_set(
                project, dataset, format_name, staging_directory, path, progress if frames else None
            )
        if is_archive:
            staging.save_archive(staging_directory, path)
        else:
            paths = staging.list_files(staging_directory) + stale_paths
            directories.check_replaced_files(project, format_name, staging_directory, path, paths)
            staging.commit_files(staging_directory, path, stale_paths)
    return dataset


def _stage_training_set(
    project: Project,
    dataset: Dataset,
    format_name: str,
    staging_directory: Path,
    destination: Path,
    report_saved_frame: Callable[[int, int], None] | None,
) -> tuple[Dataset, list[Path]]:
    """Write COCO or YOLO, with the images unless `report_saved_frame` is None.

    Returns:
        `dataset` without the frames that could not be decoded, and `destination`'s stale files.
    """
    get_image_name = directories.make_image_namer(project, as_jpeg=report_saved_frame is not None)
    if report_saved_frame is not None:
        saved_frames = directories.save_images(
            project, dataset.frames.tolist(), staging_directory, get_image_name, report_saved_frame
        )
        dataset = replace(dataset, frames=np.array(saved_frames, int))
    elif format_name == "yolo":
        directories.reuse_images(dataset, destination, staging_directory, get_image_name)
    DIRECTORY_FORMATS[format_name](dataset, staging_directory, get_image_name)
    stale_paths = directories.list_stale_files(dataset, format_name, destination, get_image_name)
    return dataset, list(stale_paths)


def _check_suffix(path: Path, format_name: str) -> None:
    suffix = FILE_FORMATS[format_name].suffix
    is_project = any(_PROJECT_NAME.search(name) for name in (path.name, path.resolve().name))
    if is_project or (path.suffix.lower() in _RESERVED_SUFFIXES and path.suffix.lower() != suffix):
        raise InputError(f"Cannot write {path}: for {format_name}, use the suffix {suffix}.")


@contextmanager
def _open_mot_output(dataset: Dataset, path: Path, overwrite: bool) -> Iterator[TextIO]:
    """Open a MOT file, and write its class list beside it if the block succeeds."""
    if path.exists() and not path.is_file():  # A device or a pipe.
        with open_text_output(path) as stream:
            yield stream
        return
    text = mot.encode_class_list(dataset)
    labels_path, shared_path = mot.get_own_labels_path(path), path.with_name("labels.txt")
    if path.name == "gt.txt" and not labels_path.exists():
        # Outside a sequence's gt/ directory, an existing labels.txt may belong to another dataset.
        is_own = path.exists() and path.resolve().parent.name == "gt"
        if is_own or not shared_path.exists() or _has_text(shared_path, text):
            labels_path = shared_path
    check_outputs([labels_path], [path], overwrite or _has_text(labels_path, text))
    with open_text_output(labels_path) as labels_stream, open_text_output(path) as stream:
        labels_stream.write(text)
        labels_stream.flush()
        yield stream


def _has_text(path: Path, text: str) -> bool:
    with translate_write_errors(path):
        return path.is_file() and path.read_bytes().splitlines() == text.encode().splitlines()


def _validate_options(
    format_name: str, frames: bool, every: int, sure: bool, tolerance_px: float | None
) -> None:
    if format_name in FILE_FORMATS and (frames or sure or every != 1):
        raise InputError(
            f"{format_parameter('frames')}, {format_parameter('every')} and "
            f"{format_parameter('sure')} are for the formats {' and '.join(DIRECTORY_FORMATS)}, "
            f"not {format_name}."
        )
    if tolerance_px is not None and format_name not in _INTERPOLATING_FORMATS:
        raise InputError(
            f"{format_parameter('tolerance_px')} is for the formats "
            f"{' and '.join(_INTERPOLATING_FORMATS)}, not {format_name}."
        )
    if tolerance_px is not None and not tolerance_px >= 0:  # Also rejects NaN.
        raise InputError(
            f"{format_parameter('tolerance_px')} must be 0 or more, not {tolerance_px:g}."
        )
    if every < 1:
        raise InputError(f"{format_parameter('every')} must be 1 or more, not {every}.")


def _select_frames(project: Project, dataset: Dataset, step: int, confident_only: bool) -> Dataset:
    """Select the frames of a training set, in which a frame without a label means background."""
    is_annotated = get_annotated_mask(project)
    is_known, is_complete = is_annotated.copy(), np.ones_like(is_annotated)
    for target_id, track in dataset.tracks.items():
        has_result = track.states != Provenance.UNSTATED
        is_known |= has_result | track.is_absent
        # The imported file says nothing about a target that was added after the import.
        is_imported = METADATA_KEY in project.targets[target_id].metadata
        is_complete &= has_result | track.is_gone | (is_annotated & is_imported)
    is_selected = (is_known & is_complete)[dataset.frames]
    if not is_selected.any():
        raise InputError(
            "No frame has been tracked or annotated for every target: run `l2ecm track` first."
        )
    if confident_only and not (is_selected := is_selected & dataset.get_confident_mask()).any():
        raise InputError(
            f"{format_parameter('sure')} excludes all {len(dataset.frames)} frames: each has an "
            "uncertain or lost target."
        )
    return replace(dataset, frames=dataset.frames[is_selected][::step])
