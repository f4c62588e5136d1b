"""The output of a format's reader: per-frame records, and the file's conventions."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tracker.annotations.provenance import Provenance
from tracker.annotations.shapes import Shape
from tracker.box import Box

ABSENT_BOX = (math.nan,) * 4
PERCENT_SIZE, FRACTION_SIZE = (100.0, 100.0), (1.0, 1.0)
"""The `image_size` of boxes in normalised coordinates."""
UNKNOWN_SIZE = (0.0, 0.0)
UNTRACKED_ID = "-1"
"""The `object_id` of a detection that belongs to no track."""

RECORD_DTYPE = np.dtype(
    [
        ("line", np.int32),
        ("frame", np.int32),
        ("object_index", np.int32),
        ("box", float, 4),
        ("is_unlabelled", bool),
        ("is_hidden", bool),
        ("confidence", float),
        ("image_size", float, 2),
        ("provenance", np.uint8),
        ("shape_index", np.int32),
    ]
)
"""An `AnnotationRecord` as an array element. Its two indices refer to a `RecordTable`."""


class AnnotationRecord(NamedTuple):
    """One object in one frame, in the file's own coordinates.

    Attributes:
        line: The 1-based line in the file, for error messages.
        frame: The 0-based frame.
        box: x, y, width and height; `ABSENT_BOX` if the object is absent; None if unlabelled.
        object_id: The object's ID, if the file has IDs. Records with `UNTRACKED_ID` are associated
            into objects by class and position.
        label: The object's class, if the file has classes.
        confidence: NaN if the file has none.
        is_hidden: The object is flagged as absent although the record has a box.
        image_size: The width and height that `box` is relative to, if the file states them.
        provenance: How the box was produced.
        shape: The geometry, occlusion and attributes. `box` is its axis-aligned bounding box.
    """

    line: int
    frame: int
    box: Sequence[float] | None
    object_id: str = ""
    label: str = ""
    confidence: float = math.nan
    is_hidden: bool = False
    image_size: tuple[float, float] | None = None
    provenance: Provenance = Provenance.UNSTATED
    shape: Shape | None = None


class RecordTable(NamedTuple):
    """A file's records in file order, stored for vectorised processing.

    Attributes:
        records: (records,) of `RECORD_DTYPE`.
        labels: Each object's label, keyed by its ID, in the order of `object_index`.
        shapes: The shapes that `shape_index` refers to. The first is a plain box.
    """

    records: np.ndarray
    labels: dict[str, str]
    shapes: Sequence[Shape] = (Shape(),)


@dataclass(frozen=True)
class ParseResult:
    """The records of a whole file, and the conventions by which to interpret them.

    Attributes:
        records: The records of all objects, in file order.
        layout: The column layout, such as "x,y,w,h", for `Annotation.reading`.
        origin: The coordinate of the top left pixel, 0 or 1.
        has_frame_numbers: Records state their frames, so not every frame needs one.
        unlisted_is_absent: A frame without a record is absent, rather than unlabelled.
        annotated_frames: The frames that were annotated, if the file states them.
        image_names: The image name of each frame, if the file states them.
        empty_rows_after_line: Rows of empty cells after this line may represent absent frames.
        negative_size_is_unlabelled: A negative width or height is not an error.
        is_frame_base_ambiguous: Frame numbers may be 0-based or 1-based, and are left as written.
        allows_duplicates: A later record of a frame replaces an earlier one.
        may_be_corners: The last two columns are only assumed to be a size, so must be checked.
        occluded_is_absent: An occluded box is wholly covered, so an evaluation counts it as absent.
        has_lifespans: An object is known to be absent before its first record and after a hidden
            one, and is interpolated between the others.
        class_names: The file's class list in its own order, including unused classes.
        metadata: JSON values that only one format's writer uses, keyed by the format's name.
    """

    records: Iterable[AnnotationRecord] | RecordTable
    layout: str
    origin: int = 0
    has_frame_numbers: bool = False
    unlisted_is_absent: bool = False
    annotated_frames: Collection[int] | None = None
    image_names: Mapping[int, str] = frozendict()
    empty_rows_after_line: int | None = None
    negative_size_is_unlabelled: bool = False
    is_frame_base_ambiguous: bool = False
    allows_duplicates: bool = False
    may_be_corners: bool = False
    occluded_is_absent: bool = False
    has_lifespans: bool = False
    class_names: Sequence[str] = ()
    metadata: Mapping[str, Any] = frozendict()


def make_untracked_key(label: str) -> str:
    """Return the key in `RecordTable.labels` of all untracked detections of the class `label`."""
    return f"{UNTRACKED_ID}\0{label}"  # A text file cannot contain NUL.


def tabulate_records(records: Iterable[AnnotationRecord] | RecordTable) -> RecordTable:
    """Convert `records` to a table, consuming them one at a time to bound memory."""
    if isinstance(records, RecordTable):
        return records
    object_indices: dict[str, int] = {}
    labels: dict[str, str] = {}
    shapes = [Shape()]

    def iter_elements() -> Iterator[tuple]:
        for record in records:
            is_untracked = record.object_id == UNTRACKED_ID
            key = make_untracked_key(record.label) if is_untracked else record.object_id
            labels[key] = labels.get(key) or record.label
            if record.shape is not None and record.shape != shapes[-1]:
                shapes.append(record.shape)
            yield (
                record.line,
                record.frame,
                object_indices.setdefault(key, len(object_indices)),
                ABSENT_BOX if record.box is None else tuple(record.box),
                record.box is None,
                record.is_hidden,
                record.confidence,
                record.image_size or UNKNOWN_SIZE,
                record.provenance,
                0 if record.shape is None else len(shapes) - 1,
            )

    return RecordTable(np.fromiter(iter_elements(), RECORD_DTYPE), labels, shapes)


def convert_corners(corners: Sequence[float], is_inclusive: bool = False) -> Sequence[float]:
    """Convert left, top, right and bottom to a record's box.

    Args:
        corners: Four coordinates. The sentinel rows of all 0 and all -1 are returned unchanged.
        is_inclusive: Right and bottom are the box's last pixel, rather than its edge.

    Returns:
        x, y, width and height.
    """
    left, top, right, bottom = corners
    if left == top == right == bottom <= 0:
        return corners
    box = Box.from_corners(left, top, right, bottom)
    return (box.x, box.y, box.width + 1, box.height + 1) if is_inclusive else box
