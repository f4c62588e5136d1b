"""The TLP dataset's format: frame,x,y,w,h,lost."""

from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.headers import find_header
from tracker.annotations.parsing.records import AnnotationRecord, ParseResult

_LAYOUT = "frame,x,y,w,h,lost"


def is_tlp(file: AnnotationFile) -> bool:
    """Return whether `file` has six unnamed columns, of which the last is a flag."""
    return find_header(file) is None and file.column_count == 6 and file.is_flag_column(5)


def read_tlp(file: AnnotationFile) -> ParseResult:
    """Read 1-based boxes whose frame numbers are consecutive, from 0 or from 1."""
    records = []
    base = 0 if file.parse_sample_column(0)[:1] == [0] else 1
    for frame, row in enumerate(file.rows):
        frame_number, *box, lost = file.parse_row(row, 6, _LAYOUT)
        if frame_number != frame + base:
            raise file.make_error(
                f"expected frame {frame + base} but found {frame_number:g}", row.line
            )
        records.append(AnnotationRecord(row.line, frame, box, is_hidden=lost == 1))
    return ParseResult(records, _LAYOUT, origin=1)
