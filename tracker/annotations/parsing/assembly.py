"""Assembly of a reader's records into one `Annotation` per object."""

import math
from bisect import bisect
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from natsort import natsorted

from tracker.annotations.annotation import Annotation
from tracker.annotations.footage import sort_frames_by_name
from tracker.annotations.parsing.absence import read_absence_flags
from tracker.annotations.parsing.association import associate_detections
from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.records import (
    ABSENT_BOX,
    FRACTION_SIZE,
    PERCENT_SIZE,
    UNKNOWN_SIZE,
    UNTRACKED_ID,
    AnnotationRecord,
    ParseResult,
    RecordTable,
    make_untracked_key,
    tabulate_records,
)
from tracker.annotations.parsing.validation import (
    reject_corner_columns,
    reject_normalised_boxes,
    validate_records,
)
from tracker.annotations.provenance import Provenance
from tracker.annotations.shapes import Shape
from tracker.box import is_visible
from tracker.messages.parameters import format_parameter

_MAX_LISTED_OBJECTS = 12
_ASPECT_RATIO_TOLERANCE = 0.02


class _RecordGroup(NamedTuple):
    """One object: the indices of its records in the file's table, and its class."""

    rows: np.ndarray
    label: str
    is_untracked: bool = False


def build_annotations(
    file: AnnotationFile,
    format_name: str,
    parsed: ParseResult,
    object_id: str | None,
    all_objects: bool,
) -> Iterator[Annotation]:
    """Group the records by object, and build the selected objects' annotations.

    Args:
        file: The source of the records.
        format_name: The key in `FORMATS` of the reader.
        parsed: The reader's output.
        object_id: The ID or label of one object. None selects the file's only object.
        all_objects: Ignore `object_id`, and select every object, in natural order of ID.

    Returns:
        An iterator that builds each annotation when it is reached.
    """
    table = tabulate_records(parsed.records)
    if not table.labels:
        raise file.make_error("the file contains no boxes")
    listed_frames = np.unique(table.records["frame"])
    objects = _group_records(file, table, listed_frames, all_objects)
    labels = {key: group.label for key, group in objects.items()}
    selected_ids = natsorted(labels) if all_objects else [_select_object(file, labels, object_id)]
    return (
        _build_annotation(file, format_name, parsed, table, key, objects[key], listed_frames)
        for key in selected_ids
    )


def _group_records(
    file: AnnotationFile, table: RecordTable, listed_frames: np.ndarray, all_objects: bool
) -> dict[str, _RecordGroup]:
    """Group the records by object ID. Untracked detections get the lowest unused numbers."""
    objects, detections = {}, []
    groups = _split_by_index(table.records["object_index"])
    for (key, label), rows in zip(table.labels.items(), groups, strict=True):
        if key == make_untracked_key(label):
            detections.append(_RecordGroup(rows, label, is_untracked=True))
        else:
            objects[key] = _RecordGroup(rows, label)
    unused_ids = (key for key in map(str, count()) if key not in objects)
    for group in detections:
        records = table.records[group.rows]
        if not all_objects and len(np.unique(records["frame"])) == len(records):
            # The caller expects a single object, which may move by any distance between frames.
            key = group.label or UNTRACKED_ID
            objects[next(unused_ids) if key in objects else key] = group
        else:
            for rows in _split_by_index(associate_detections(file, records, listed_frames)):
                objects[next(unused_ids)] = group._replace(rows=group.rows[rows])
    return objects


def _split_by_index(indices: np.ndarray) -> list[np.ndarray]:
    """Return the ascending positions of each value from 0 to the maximum of (n,) `indices`."""
    return np.split(np.argsort(indices, kind="stable"), np.cumsum(np.bincount(indices))[:-1])


def _select_object(file: AnnotationFile, labels: dict[str, str], id_or_label: str | None) -> str:
    """Return the ID of the only object that matches `id_or_label`; None matches all."""
    if id_or_label is None:
        matches = list(labels)
    elif id_or_label in labels:
        matches = [id_or_label]
    else:
        matches = [key for key, label in labels.items() if label.lower() == id_or_label.lower()]
    if len(matches) == 1:
        return matches[0]
    if list(labels) == [""]:
        raise file.make_error(
            f"the file has no object IDs, so omit {format_parameter('object_id')}"
        )
    names = [f"{key} ({labels[key]})" if labels[key] else key for key in natsorted(labels)]
    choices = ", ".join(names[:_MAX_LISTED_OBJECTS]) + ", ..." * (len(names) > _MAX_LISTED_OBJECTS)
    condition = "" if id_or_label is None else f" with the ID or label {id_or_label!r}"
    raise file.make_error(
        f"found {len(matches)} objects{condition}; choose one with {format_parameter('object_id')} "
        f"from {choices}"
    )


def _build_annotation(
    file: AnnotationFile,
    format_name: str,
    parsed: ParseResult,
    table: RecordTable,
    object_id: str,
    group: _RecordGroup,
    listed_frames: np.ndarray,
) -> Annotation:
    """Resolve the frames of one object's records, validate them and scatter them into arrays."""
    records = table.records[group.rows]
    frame_range = range(int(listed_frames[0]), int(listed_frames[-1]) + 1)
    notes = [f"{format_name}: {parsed.origin}-based {parsed.layout}"]
    if object_id:
        notes.append(f"object {object_id}")

    annotated: Collection[int] = parsed.annotated_frames or range(frame_range.stop)
    image_names: dict[int, str] = {}
    has_frame_numbers, skipped_line_count = parsed.has_frame_numbers, 0
    if parsed.image_names:
        matches = file.footage.match_image_names(parsed.image_names)
        notes.append("frames by image name" if matches else "frames in the order of their names")
        has_frame_numbers |= bool(matches)
        frame_map = matches or sort_frames_by_name(parsed.image_names)
        records["frame"] = list(_remap_frames(file, records, frame_map, parsed.image_names))
        annotated = frame_map.values()
        image_names = {index: parsed.image_names[frame] for frame, index in frame_map.items()}
        frame_range = range(min(annotated), max(annotated) + 1)
    elif parsed.empty_rows_after_line is not None:
        records, empty_row_count = _insert_empty_rows(file, records, parsed.empty_rows_after_line)
        frame_range = range(len(records))
        first_line, last_line = records["line"][[0, -1]].tolist()
        skipped_line_count = sum(first_line < line < last_line for line in file.blank_lines)
        if empty_row_count:
            notes.append(f"{empty_row_count} row(s) of empty cells as absent")
        if skipped_line_count:
            notes.append(f"skipping {skipped_line_count} empty line(s)")
    annotated_frames = np.fromiter(annotated, int)
    frame_count = max(frame_range.stop, int(annotated_frames.max()) + 1)

    is_flagged_absent, flag_file_names = read_absence_flags(file.path, frame_count)
    if flag_file_names:
        notes.append(f"absence from {' and '.join(flag_file_names)}")
    records = validate_records(file, records, parsed, is_flagged_absent)
    if scaling_note := _convert_to_frame_pixels(file, records, parsed.origin):
        notes.append(scaling_note)

    frames = records["frame"]
    boxes, confidence = np.full((frame_count, 4), np.nan), np.full(frame_count, np.nan)
    is_absent, provenance = np.zeros(frame_count, bool), np.zeros(frame_count, np.uint8)
    boxes[frames], confidence[frames] = records["box"], records["confidence"]
    provenance[frames] = records["provenance"]
    is_absent[annotated_frames] = parsed.unlisted_is_absent
    has_absent_box = np.isnan(records["box"][:, 0]) & ~records["is_unlabelled"]
    is_absent[frames] = records["is_hidden"] | has_absent_box

    is_annotated, is_occluded, is_ignored = np.zeros((3, frame_count), bool)
    states_its_frames = parsed.annotated_frames or parsed.image_names
    has_lifespans = parsed.has_lifespans and not group.is_untracked
    has_every_frame = states_its_frames or not has_frame_numbers or parsed.has_lifespans
    is_annotated[annotated_frames if has_every_frame else listed_frames] = True
    shape_indices, inverse = np.unique(records["shape_index"], return_inverse=True)
    shapes = [table.shapes[index] for index in shape_indices]
    if parsed.occluded_is_absent:
        is_occluded[frames] = np.array([shape.occluded for shape in shapes])[inverse]
        is_occluded &= ~is_absent
        is_absent |= is_occluded
    is_ignored[frames] = np.array([shape.is_ignored for shape in shapes])[inverse]
    is_stated_absent = is_flagged_absent | _find_stated_absence(
        records, has_lifespans, is_annotated
    )

    reject_normalised_boxes(file, boxes)
    if parsed.may_be_corners:
        reject_corner_columns(file, boxes[is_visible(boxes) & ~is_absent], parsed.origin)
    first_frame = int(annotated_frames.min()) if parsed.unlisted_is_absent else frame_range.start
    return Annotation(
        path=file.path,
        format=format_name,
        reading=", ".join(notes),
        raw_boxes=boxes,
        absent=is_absent,
        confidence=confidence,
        origin=parsed.origin,
        has_frame_numbers=has_frame_numbers,
        first_listed_frame=first_frame,
        skipped_line_count=skipped_line_count,
        object_id=object_id,
        label=group.label,
        provenance=provenance,
        is_stated_absent=is_stated_absent,
        is_occluded=is_occluded,
        is_ignored=is_ignored,
        is_annotated=is_annotated,
        shapes=_find_shape_changes(records, table.shapes),
        is_untracked=group.is_untracked,
        has_lifespans=has_lifespans,
        is_open_ended=has_lifespans and not states_its_frames,
        image_names=image_names,
        class_names=parsed.class_names,
        metadata=parsed.metadata,
    )


def _find_stated_absence(
    records: np.ndarray, has_lifespans: bool, is_annotated: np.ndarray
) -> np.ndarray:
    """Return a (frames,) mask of the frames in which one object's records mark it as gone."""
    is_gone, has_record = np.zeros((2, len(is_annotated)), bool)
    is_unknown = records["provenance"] == Provenance.UNTRACKED
    is_unknown |= records["provenance"] == Provenance.LOST
    is_gone[records["frame"]] = records["is_hidden"] & ~is_unknown
    has_record[records["frame"]] = True
    if not has_lifespans:
        return is_gone
    # Index 0 is the state before the first record.
    is_gone = np.r_[True, is_gone[has_record]][np.cumsum(has_record)] & (is_annotated | has_record)
    # A frame that the annotator did not see is absent only between two absent frames.
    seen_frames = np.flatnonzero(is_annotated | has_record)
    frames = np.arange(seen_frames[0], seen_frames[-1] + 1)
    previous_frames = seen_frames[np.searchsorted(seen_frames, frames, "right") - 1]
    next_frames = seen_frames[np.searchsorted(seen_frames, frames)]
    is_gone[frames] = is_gone[previous_frames] & is_gone[next_frames]
    return is_gone


def _find_shape_changes(records: np.ndarray, shapes: Sequence[Shape]) -> dict[int, Shape]:
    """Return the shapes of one object's records that differ from the previous frame's."""
    ordered = np.sort(records[["frame", "shape_index"]], order="frame")
    changes, previous_shape = {}, None
    for frame, index in ordered[np.diff(ordered["shape_index"], prepend=-1) != 0].tolist():
        if shapes[index] != previous_shape:
            changes[frame] = previous_shape = shapes[index]
    return {} if list(changes.values()) == [Shape()] else changes


def _remap_frames(
    file: AnnotationFile,
    records: np.ndarray,
    frame_map: dict[int, int],
    image_names: Mapping[int, str],
) -> Iterator[int]:
    for line, frame in records[["line", "frame"]].tolist():
        if frame not in frame_map:
            name = image_names.get(frame, "")
            raise file.make_error(f"{file.footage.name} has no image named {name!r}", line)
        yield frame_map[frame]


def _insert_empty_rows(
    file: AnnotationFile, records: np.ndarray, after_line: int
) -> tuple[np.ndarray, int]:
    """Add an absent record per row of empty cells, unless every frame already has a record."""
    empty_lines = sorted(line for line in file.empty_row_lines if line > after_line)
    frame_count = file.footage.frame_count
    if not empty_lines or frame_count == len(records):
        return records, 0
    if frame_count != len(records) + len(empty_lines):  # Spreadsheets append empty rows.
        empty_lines = empty_lines[: bisect(empty_lines, records["line"][-1])]
    absences = tabulate_records(AnnotationRecord(line, 0, ABSENT_BOX) for line in empty_lines)
    merged = np.concatenate([records, absences.records])
    merged = merged[np.argsort(merged["line"], kind="stable")]
    merged["frame"] = np.arange(len(merged))
    return merged, len(empty_lines)


def _convert_to_frame_pixels(file: AnnotationFile, records: np.ndarray, origin: int) -> str:
    """Convert the boxes in place to 0-based frame pixels; return a note if any were scaled."""
    records["box"][:, :2] -= origin
    has_size = (records["image_size"] != UNKNOWN_SIZE).any(axis=1)
    sizes, size_indices = np.unique(records["image_size"][has_size], axis=0, return_inverse=True)
    scales, note = np.ones((len(sizes), 4)), ""
    for scale, (width, height) in zip(scales, sizes.tolist(), strict=True):
        scale[:] = _compute_scale(file, (width, height))
        if not note and (scale != 1).any():
            note = f"scaled from {width:g}x{height:g} to the frames"
    records["box"][has_size] *= scales[size_indices.ravel()]
    return note


def _compute_scale(file: AnnotationFile, image_size: tuple[float, float]) -> tuple[float, ...]:
    """Return the factors that map x, y, width and height from `image_size` to the frame size."""
    frame_size, is_normalised = file.footage.size, image_size in (PERCENT_SIZE, FRACTION_SIZE)
    if is_normalised and frame_size is None:
        raise file.make_error("the boxes are normalised, so reading them requires the frame size")
    if frame_size is None or not min(image_size) > 0:
        return (1,) * 4
    scale_x, scale_y = frame_size[0] / image_size[0], frame_size[1] / image_size[1]
    if not (is_normalised or math.isclose(scale_x, scale_y, rel_tol=_ASPECT_RATIO_TOLERANCE)):
        raise file.make_error(
            f"the annotated image size {image_size[0]:g}x{image_size[1]:g} has a different aspect "
            f"ratio from the frame size {frame_size[0]}x{frame_size[1]}; pass the video that was "
            "annotated"
        )
    return scale_x, scale_y, scale_x, scale_y
