"""MOTChallenge's text format, in which frames, IDs and classes are 1-based.

Pixels are 1-based in MOTChallenge, and 0-based in CVAT's variant, which has a labels.txt.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Literal, TextIO

import msgspec
import numpy as np

from tracker.annotations.dataset import Dataset
from tracker.annotations.metadata import from_json_value, to_json_value
from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.headers import Header, find_header, normalise_name
from tracker.annotations.parsing.records import (
    RECORD_DTYPE,
    ParseResult,
    RecordTable,
    make_untracked_key,
)
from tracker.annotations.parsing.rows import is_number
from tracker.annotations.shapes import AttributeValue, Shape
from tracker.messages.sanitisation import escape_control_characters

GROUND_TRUTH_FILE, LABELS_FILE, SEQUENCE_FILE = "gt/gt.txt", "gt/labels.txt", "seqinfo.ini"
"""Paths relative to a sequence's directory."""
STANDARD_CLASSES = (
    "pedestrian",
    "person on vehicle",
    "car",
    "bicycle",
    "motorbike",
    "non motorized vehicle",
    "static person",
    "distractor",
    "occluder",
    "occluder on the ground",
    "occluder full",
    "reflection",
    "crowd",
)
"""MOTChallenge's classes, from ID 1. TrackEval scores only the first."""
MAX_CLASS_ID = 9999

_STANDARD_IDS = frozendict(
    {normalise_name(name): class_id for class_id, name in enumerate(STANDARD_CLASSES, start=1)}
    | dict.fromkeys(("person", "people", "human", "pedestrians"), 1)
    | {"motorcycle": 5}
)
_SPARE_IDS = (9, 10, 11, 13, 6, 5, 4, 3, 8, 12, 7, 2)
"""For other classes, in order of preference. TrackEval treats the last four as distractors."""
_ONE_BASED_COORDINATE = re.compile(r"-?\d+\.\d{3}")
"""The precision of `write_mot` for 1-based pixels. CVAT writes at most two decimals."""


class MotMetadata(msgspec.Struct, frozen=True):
    """The value of `ParseResult.metadata["mot"]`: the file's pixel origin and class numbering."""

    origin: Literal[0, 1] = 1
    class_ids: dict[str, Annotated[int, msgspec.Meta(ge=0, le=MAX_CLASS_ID)]] = {}


def is_mot(file: AnnotationFile) -> bool:
    """Return whether `file` has 6 to 10 numeric columns, starting with two of integers."""
    header = find_header(file)
    if header is not None and not _is_mot_header(header):
        return False
    if not 6 <= file.column_count <= 10 or not all(map(is_number, file.sample_rows[0].values)):
        return False
    frames_and_ids = file.parse_sample_column(0) + file.parse_sample_column(1)
    # A VOT polygon also has eight columns, but its seventh is not a flag.
    return all(value.is_integer() for value in frames_and_ids) and (
        file.column_count != 8 or file.is_flag_column(6)
    )


def _is_mot_header(header: Header) -> bool:
    names = list(map(normalise_name, header.row.cells))
    has_mot_names = names[8:] in (["visibility"], ["vis"], ["y", "z"]) or "bbleft" in names
    return header.fields[:6] == ["frame", "id", "x", "y", "w", "h"] and has_mot_names


def get_own_labels_path(path: Path) -> Path:
    """Return the path of the class list that belongs to the MOT file `path` alone."""
    return path.with_name(f"{path.stem}.labels.txt")


def _read_class_names(file: AnnotationFile) -> list[str]:
    """Return the lines of the class list beside `file`; empty if there is none."""
    class_list = file.open_sibling(get_own_labels_path(file.path).name)
    if file.path.stem.lower() in ("gt", "det") or file.path.parent.name == "gt":
        class_list = class_list or file.open_sibling("labels.txt")
    return list(map(str.strip, class_list.text.rstrip().splitlines())) if class_list else []


def read_mot(file: AnnotationFile) -> ParseResult:
    """Read a ground truth, a tracker's results or detections, with the class list beside it."""
    column_count = max(file.column_count, 6)
    lines, table = file.parse_table(column_count, "frame,id,x,y,w,h,...")
    records = np.zeros(len(lines), RECORD_DTYPE)
    records["line"], records["box"], records["confidence"] = lines, table[:, 2:6], np.nan
    records["frame"] = file.parse_frame_column(table[:, 0], lines, base=1)
    # Nine columns end in the class and the visibility; ten end in world coordinates.
    flags, class_ids, visibilities = np.full((3, len(lines)), -1.0)
    if column_count > 6:  # In a ground truth, 0 means "ignore". Results have a confidence or -1.
        flags = table[:, 6]
        records["confidence"] = np.where(flags >= 0, flags, np.nan)
    if column_count in (8, 9):
        is_class_id = (table[:, 7] % 1 == 0) & (table[:, 7] >= 0) & (table[:, 7] <= MAX_CLASS_ID)
        class_ids = np.where(is_class_id, table[:, 7], -1)
    if column_count == 9:
        visibilities = np.nan_to_num(table[:, 8], nan=-1)

    listed_names = _read_class_names(file)
    names = _name_classes(listed_names, np.unique(class_ids[class_ids >= 0]).astype(int).tolist())
    records["object_index"], labels = _index_objects(table[:, 1], class_ids, names)
    records["shape_index"], shapes = _index_shapes(flags == 0, visibilities)
    first_box = file.sample_rows[0].values[2:6] if file.sample_rows else []
    origin: Literal[0, 1] = 1
    if listed_names and not all(map(_ONE_BASED_COORDINATE.fullmatch, first_box)):
        origin = 0
    metadata = MotMetadata(origin, {name: class_id for class_id, name in reversed(names.items())})
    return ParseResult(
        RecordTable(records, labels, shapes),
        "frame,id,x,y,w,h, frames from 1",
        origin=origin,
        has_frame_numbers=True,
        unlisted_is_absent=True,
        occluded_is_absent=True,
        class_names=list(names.values()),
        metadata={"mot": to_json_value(metadata)},
    )


def _name_classes(listed_names: Sequence[str], used_ids: Sequence[int]) -> dict[int, str]:
    """Return the name of each class by ascending ID: the listed one, or else MOTChallenge's."""
    if not listed_names and used_ids and 1 <= used_ids[0] <= used_ids[-1] <= len(STANDARD_CLASSES):
        listed_names = STANDARD_CLASSES[: used_ids[-1]]
    names = dict(enumerate(listed_names[:MAX_CLASS_ID], start=1))
    return {
        class_id: names.get(class_id) or f"class {class_id}"
        for class_id in sorted({*names, *used_ids})
    }


def _index_objects(
    object_ids: np.ndarray, class_ids: np.ndarray, class_names: Mapping[int, str]
) -> tuple[np.ndarray, dict[str, str]]:
    """Return each row's object index and each object's label, which is that of its first row."""
    is_untracked = ~(object_ids >= 0)
    keys = np.where(is_untracked, -2 - class_ids, object_ids)  # One negative key per class.
    _, first_rows, key_indices = np.unique(keys, return_index=True, return_inverse=True)
    labels: dict[str, str] = {}
    object_indices: dict[str, int] = {}
    index_by_key = []
    for row in first_rows.tolist():
        label = class_names.get(int(class_ids[row]), "")
        key = make_untracked_key(label) if is_untracked[row] else f"{object_ids[row]:.15g}"
        labels[key] = label
        index_by_key.append(object_indices.setdefault(key, len(object_indices)))
    return np.array(index_by_key, int)[key_indices], labels


def _index_shapes(
    is_ignored: np.ndarray, visibilities: np.ndarray
) -> tuple[np.ndarray, list[Shape]]:
    """Return each row's shape index, and the distinct shapes after a plain box."""
    is_partial = (visibilities >= 0) & (visibilities < 1)
    values, indices = np.unique(np.where(is_partial, visibilities, 1), return_inverse=True)
    codes, indices = np.unique(2 * indices + is_ignored, return_inverse=True)
    shapes = [Shape()]
    for code in codes.tolist():
        visibility, attributes = float(values[code // 2]), dict[str, AttributeValue]()
        if 0 < visibility < 1:
            attributes["visibility"] = visibility
        if code % 2:
            attributes["ignored"] = True
        shapes.append(Shape(occluded=visibility == 0, attributes=attributes))
    return indices + 1, shapes


def _get_metadata(dataset: Dataset) -> MotMetadata:
    return from_json_value(dataset.metadata.get("mot", {}), MotMetadata)


def assign_class_ids(dataset: Dataset) -> list[int]:
    """Return the ID to write for each of `dataset.class_names`.

    A class keeps the ID that it had in an imported MOT file. Otherwise, if any class is one of
    MOTChallenge's, those get their standard IDs, so that TrackEval scores the people and nothing
    else. If none is, the classes are numbered in order from 1.
    """
    names = dataset.class_names
    class_ids = {
        name: class_id
        for name, class_id in _get_metadata(dataset).class_ids.items()
        if name in names
    }
    used_ids = set(class_ids.values())
    for name in names:
        class_id = _STANDARD_IDS.get(normalise_name(name))
        if name not in class_ids and class_id and class_id not in used_ids:
            class_ids[name] = class_id
            used_ids.add(class_id)
    candidates = chain(_SPARE_IDS, count(len(STANDARD_CLASSES) + 1)) if class_ids else count(1)
    unused_ids = (class_id for class_id in candidates if class_id not in used_ids)
    return [class_ids[name] if name in class_ids else next(unused_ids) for name in names]


def write_mot(dataset: Dataset, stream: TextIO, origin: int | None = None) -> None:
    """Write a ground truth: frame,id,x,y,w,h,flag,class,visibility.

    Args:
        dataset: The tracks. As in MOTChallenge, their boxes are not clipped to the frame.
        stream: The destination, opened with `newline=""`.
        origin: The coordinate of the top left pixel. By default that of the imported MOT file,
            or else 1.
    """
    origin = _get_metadata(dataset).origin if origin is None else origin
    class_ids, number_format = assign_class_ids(dataset), ".3f" if origin else ".2f"
    for frames in dataset.iter_frame_batches():
        rows = []
        for track_id, track in dataset.tracks.items():
            for frame in frames[track.is_located[frames]].tolist():
                x, y, width, height = track.boxes[frame].tolist()
                values = x + origin, y + origin, width, height
                box = ",".join(format(value, number_format) for value in values)
                shape = track.get_stored_shape(frame)
                tail = f"{not shape.is_ignored:d},{class_ids[track.class_index]},"
                rows.append((frame, f"{track_id + 1},{box},{tail}{_get_visibility(shape):.10g}\n"))
        rows.sort(key=lambda row: row[0])
        stream.writelines(f"{frame + 1},{text}" for frame, text in rows)


def _get_visibility(shape: Shape) -> float:
    """Return the attribute "visibility" if it is a partial one, or else 1 − `occluded`."""
    with suppress(ValueError):  # CVAT's attributes are strings.
        if 0 < (visibility := float(shape.attributes.get("visibility", 1))) < 1:
            return visibility
    return float(not shape.occluded)


def encode_class_list(dataset: Dataset) -> str:
    """Return the contents of `LABELS_FILE`, whose line N names class N.

    An unused ID gets its standard name, if no class has that name.
    """
    names = dict(zip(assign_class_ids(dataset), dataset.class_names, strict=True))
    standard_names = dict(enumerate(STANDARD_CLASSES, start=1))
    used_names = set(names.values())
    for class_id in range(1, max(names) + 1):
        name = standard_names.get(class_id, "")
        names.setdefault(class_id, name if name not in ("", *used_names) else f"class {class_id}")
    return "".join(f"{names[class_id]}\n" for class_id in sorted(names) if class_id)


def write_sequence_info(dataset: Dataset, stream: TextIO) -> None:
    """Write the contents of `SEQUENCE_FILE`, from which TrackEval takes the frame count."""
    intervals_s = np.diff(dataset.times_s[np.isfinite(dataset.times_s)])
    interval_s = np.median(intervals_s) if len(intervals_s) else 0
    fields = {
        "name": escape_control_characters(Path(dataset.video_name).stem),
        "imDir": "img1",
        "frameRate": max(round(1 / interval_s), 1)
        if interval_s > 0
        else 1,  # Datumaro needs an int.
        "seqLength": dataset.frame_count,
        "imWidth": dataset.frame_size[0],
        "imHeight": dataset.frame_size[1],
        "imExt": ".jpg",
    }
    stream.write("[Sequence]\n")
    stream.writelines(f"{name}={value}\n" for name, value in fields.items())
