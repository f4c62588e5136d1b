"""VOT's region format: a rectangle, a polygon or a status code per frame."""

import math
from collections.abc import Sequence

from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.headers import find_header
from tracker.annotations.parsing.records import (
    ABSENT_BOX,
    AnnotationRecord,
    ParseResult,
    convert_corners,
)
from tracker.annotations.parsing.rows import Row

_STATUS_CODES = ["0"], ["1"], ["2"]
"""Rows that replace a region: unknown, initialisation and failure."""


def is_vot(file: AnnotationFile) -> bool:
    """Return whether `file` has four-point polygons, or rectangles mixed with status codes."""
    header = find_header(file)
    if header is not None and "x3" not in map(str.lower, header.row.cells):
        return False
    column_counts = {len(row.values) for row in file.sample_rows}
    if not column_counts <= {1, 4, 8}:
        return False
    return 8 in column_counts or (
        4 in column_counts and any(row.values in _STATUS_CODES for row in file.rows)
    )


def read_vot(file: AnnotationFile) -> ParseResult:
    """Read one region per row. A polygon is reduced to its axis-aligned bounding box."""
    records = [
        AnnotationRecord(row.line, frame, _parse_region(file, row))
        for frame, row in enumerate(file.rows)
    ]
    layout = "x,y,w,h, or polygons as their upright bounding boxes"
    return ParseResult(records, layout, empty_rows_after_line=file.last_title_line)


def _parse_region(file: AnnotationFile, row: Row) -> Sequence[float] | None:
    if row.values[0].startswith("m"):
        raise file.make_error("VOT masks are not supported; convert them to rectangles", row.line)
    numbers = [file.parse_number(text, row.line) for text in row.values]
    if row.values in _STATUS_CODES or row.is_single_nan:
        return ABSENT_BOX if numbers[0] == 0 or math.isnan(numbers[0]) else None
    if len(numbers) == 4:
        return numbers
    if len(numbers) < 6 or len(numbers) % 2:
        raise file.make_error(
            f"{len(numbers)} numbers are neither a rectangle nor a polygon", row.line
        )
    if any(map(math.isnan, numbers)):
        return ABSENT_BOX
    xs, ys = numbers[::2], numbers[1::2]
    return convert_corners((min(xs), min(ys), max(xs), max(ys)))
