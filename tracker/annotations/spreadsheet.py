"""Delimited text whose header names the columns, as saved by a spreadsheet."""

import math
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath

from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.headers import Header, find_header, normalise_name, validate_header
from tracker.annotations.parsing.records import AnnotationRecord, ParseResult, convert_corners
from tracker.annotations.provenance import Provenance
from tracker.annotations.rectangles import has_otb_name
from tracker.box import Box
from tracker.messages.sanitisation import unescape_csv_cell
from tracker.video.images import IMAGE_SUFFIXES

_BOOLEANS = frozendict(
    {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
)
_BASES = frozendict({"from 0": 0, "from 1": 1})

type _Cells = dict[str, str]
"""The cells of one row, keyed by field."""


def is_spreadsheet(file: AnnotationFile) -> bool:
    """Return whether `file` has a header that names a box's columns."""
    return find_header(file) is not None


def read_spreadsheet(
    file: AnnotationFile, base: int | None = None, has_tracker_states: bool = False
) -> ParseResult:
    """Read the columns that the header names.

    Args:
        file: The file to read.
        base: The number of the first frame and of the first pixel. If None, each is inferred
            from the header's units, the file name and the lowest frame number.
        has_tracker_states: Take each record's provenance from the `state` column.

    Returns:
        The result. Its records are parsed as they are iterated.
    """
    if (header := find_header(file)) is None:
        raise file.make_error("no header names the box columns, such as x,y,width,height")
    validate_header(file, header)
    if base is None:
        origin = _BASES.get(header.units.get(header.box_fields[0], ""), int(has_otb_name(file)))
        stated_frame_base = _BASES.get(header.units.get("frame", ""))
    else:
        origin = stated_frame_base = base
    has_frame_numbers, min_frame = "frame" in header.fields, 0
    if has_frame_numbers and stated_frame_base is None:
        rows = _iter_rows(file, header)
        min_frame = min((file.parse_frame(cells["frame"], line) for line, cells in rows), default=0)
    frame_base = int(min_frame == 1) if stated_frame_base is None else stated_frame_base
    image_names = _read_image_names(file, header, frame_base)
    frames_by_name = {name: frame for frame, name in image_names.items()}
    has_lost_flag = any(normalise_name(name) in ("lost", "islost") for name in header.row.cells)

    def iter_records() -> Iterator[AnnotationRecord]:
        for row_index, (line, cells) in enumerate(_iter_rows(file, header)):
            if has_frame_numbers:
                frame = file.parse_frame(cells["frame"], line, frame_base)
            else:
                frame = frames_by_name[cells["image"]] if image_names else row_index
            box = _parse_box(file, line, cells, header.box_fields, origin)
            is_hidden = _is_hidden(file, line, cells)
            provenance = _parse_provenance(file, line, cells, has_tracker_states)
            yield AnnotationRecord(
                line,
                frame,
                box,
                # Without frame numbers, a column named "id" is only a row counter.
                object_id=cells.get("object", cells.get("id", "") if has_frame_numbers else ""),
                label=unescape_csv_cell(cells.get("label", "")),
                confidence=file.parse_number(cells.get("confidence", ""), line),
                is_hidden=is_hidden,
                image_size=header.normalised_size
                or _parse_image_size(file, line, cells, header, box),
                provenance=Provenance.LOST if is_hidden and has_lost_flag else provenance,
            )

    layout = ",".join(header.box_fields)
    if has_frame_numbers and min_frame < 2:
        layout += f", frames from {frame_base}"
    return ParseResult(
        iter_records(),
        layout,
        origin,
        has_frame_numbers=has_frame_numbers,
        image_names=image_names,
        empty_rows_after_line=None if has_frame_numbers else header.last_line,
        is_frame_base_ambiguous=min_frame > 1 and not file.footage.match_image_names(image_names),
    )


def _iter_rows(file: AnnotationFile, header: Header) -> Iterator[tuple[int, _Cells]]:
    """Yield the line and cells of each row below `header`, except comments and repeated headers."""
    for row in file.all_rows:
        if row.line > header.last_line and row.cells != header.row.cells and not row.is_comment:
            missing_count = len(header.fields) - len(row.cells)
            if missing_count < 0 and any(row.cells[missing_count:]):
                cause = f"the row has more cells than the {len(header.fields)} header columns"
                raise file.make_error(cause, row.line)
            pairs = zip(header.fields, row.cells + [""] * missing_count, strict=False)
            yield row.line, {field: cell for field, cell in pairs if field}


def _read_image_names(file: AnnotationFile, header: Header, frame_base: int) -> dict[int, str]:
    """Return each frame's image name; empty if the file column names something else, as a video."""
    if "image" not in header.fields:
        return {}
    rows = [(line, cells["image"], cells.get("frame")) for line, cells in _iter_rows(file, header)]
    unique_names = dict(enumerate(dict.fromkeys(name for _, name, _ in rows)))
    has_image_suffix = any(
        PureWindowsPath(name).suffix.lower() in IMAGE_SUFFIXES for name in unique_names.values()
    )
    if not (has_image_suffix or file.footage.match_image_names(unique_names)):
        return {}
    if line := next((line for line, name, _ in rows if not name), None):
        raise file.make_error("the row has no image name", line)
    if "frame" not in header.fields:
        return unique_names
    names = {file.parse_frame(frame or "", line, frame_base): name for line, name, frame in rows}
    # Names override frame numbers only if the images exist. A single name is a multi-page image.
    return names if len(unique_names) > 1 and file.footage.match_image_names(names) else {}


def _parse_box(
    file: AnnotationFile, line: int, cells: _Cells, box_fields: tuple[str, ...], origin: int
) -> Sequence[float]:
    numbers = [file.parse_number(cells[field], line) for field in box_fields]
    if "x2" in box_fields:
        return convert_corners(numbers, is_inclusive=origin == 1)
    return (
        Box.from_centre(*numbers)
        if "xc" in box_fields and not math.isnan(sum(numbers))
        else numbers
    )


def _parse_image_size(
    file: AnnotationFile, line: int, cells: _Cells, header: Header, box: Sequence[float]
) -> tuple[float, float] | None:
    fields = ("image width", "image height") if "image width" in cells else ("w", "h")
    if fields[0] in header.box_fields:
        return None
    width, height = (file.parse_number(cells.get(field, ""), line) for field in fields)
    # Next to corners, "width" and "height" are the image size, unless they equal the box size.
    is_box_size = fields[0] == "w" and abs(width - box[2]) <= 1 and abs(height - box[3]) <= 1
    return None if is_box_size or math.isnan(width + height + box[0]) else (width, height)


def _parse_provenance(
    file: AnnotationFile, line: int, cells: _Cells, has_tracker_states: bool
) -> Provenance:
    if _parse_boolean(file, line, cells.get("keyframe") or "no"):
        return Provenance.KEYFRAME
    provenance = Provenance.from_name(cells.get("state", ""))
    # A lost object may still be visible, so in any file that state is not a mark of absence.
    return (
        provenance if has_tracker_states or provenance == Provenance.LOST else Provenance.UNSTATED
    )


def _is_hidden(file: AnnotationFile, line: int, cells: _Cells) -> bool:
    for field, hidden_value in (("absent", True), ("visible", False)):
        if (text := cells.get(field)) and _parse_boolean(file, line, text) == hidden_value:
            return True
    return cells.get("state", "").lower() in ("lost", "absent")


def _parse_boolean(file: AnnotationFile, line: int, text: str) -> bool:
    value = _BOOLEANS.get(text.lower())
    return file.parse_number(text, line) > 0 if value is None else value
