"""Four unnamed columns and one row per frame: OTB, LaSOT, GOT-10k, UAV123, TLD and plain boxes."""

from dataclasses import replace

from tracker.annotations.parsing.absence import find_got10k_flag_files, find_lasot_flag_files
from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.records import (
    ABSENT_BOX,
    AnnotationRecord,
    ParseResult,
    convert_corners,
)


def is_xywh(file: AnnotationFile) -> bool:
    """Return whether `file` has at most four columns."""
    return file.column_count <= 4


def has_otb_name(file: AnnotationFile) -> bool:
    """Return whether `file` has the name of an OTB ground truth, whose pixels are 1-based."""
    return file.path.name.lower().startswith("groundtruth_rect")


def is_otb(file: AnnotationFile) -> bool:
    """Return whether `file` has OTB's columns and name."""
    return is_xywh(file) and has_otb_name(file)


def is_lasot(file: AnnotationFile) -> bool:
    """Return whether `file` has LaSOT's columns and absence files."""
    return is_xywh(file) and bool(find_lasot_flag_files(file.path))


def is_got10k(file: AnnotationFile) -> bool:
    """Return whether `file` has GOT-10k's columns and absence files."""
    return is_xywh(file) and bool(find_got10k_flag_files(file.path))


def read_xywh(file: AnnotationFile, origin: int) -> ParseResult:
    """Read rows of x,y,w,h, in which the top left pixel has the coordinate `origin`."""
    records = []
    for frame, row in enumerate(file.rows):
        box = ABSENT_BOX if row.is_single_nan else file.parse_row(row, 4, "x,y,w,h")
        records.append(AnnotationRecord(row.line, frame, box))
    return ParseResult(
        records, "x,y,w,h", origin, may_be_corners=True, empty_rows_after_line=file.last_title_line
    )


def read_lasot(file: AnnotationFile) -> ParseResult:
    """Read rows of 1-based x,y,w,h, in which a negative size marks an unlabelled frame."""
    parsed = read_xywh(file, origin=1)
    return replace(parsed, may_be_corners=False, negative_size_is_unlabelled=True)


def read_xyxy(file: AnnotationFile, origin: int) -> ParseResult:
    """Read rows of x1,y1,x2,y2. The second corner is exclusive if `origin` is 0, else inclusive."""
    records, is_inclusive = [], origin == 1
    for frame, row in enumerate(file.rows):
        box = convert_corners(file.parse_row(row, 4, "x1,y1,x2,y2"), is_inclusive)
        records.append(AnnotationRecord(row.line, frame, box))
    layout = "inclusive x1,y1,x2,y2" if is_inclusive else "x1,y1,x2,y2"
    return ParseResult(records, layout, origin, empty_rows_after_line=file.last_title_line)
