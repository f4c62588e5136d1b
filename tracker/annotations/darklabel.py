"""DarkLabel's tracking formats: a frame number or an image name, then class,id,x,y,w,h."""

from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.headers import find_header
from tracker.annotations.parsing.records import AnnotationRecord, ParseResult
from tracker.annotations.parsing.rows import Row, is_number


def is_darklabel(file: AnnotationFile) -> bool:
    """Return whether `file` has seven unnamed columns, with text in the second."""
    if find_header(file) is not None or file.column_count != 7:
        return False
    values = file.sample_rows[0].values
    return not is_number(values[1]) and all(map(is_number, values[2:]))


def read_darklabel(file: AnnotationFile) -> ParseResult:
    """Read 0-based boxes. The first row determines whether frames are numbers or image names."""
    records, frames_by_name = [], dict[str, int]()
    has_frame_numbers = not file.sample_rows or is_number(file.sample_rows[0].values[0])
    for row in file.rows:
        numeric_part = Row(row.line, row.values[2:])
        object_id, *box = file.parse_row(numeric_part, 5, "id,x,y,w,h after the class")
        frame_or_name, label = row.values[:2]
        if has_frame_numbers:
            frame = file.parse_frame(frame_or_name, row.line)
        else:
            frame = frames_by_name.setdefault(frame_or_name, len(frames_by_name))
        records.append(AnnotationRecord(row.line, frame, box, f"{object_id:.12g}", label))
    return ParseResult(
        records,
        "frame,class,id,x,y,w,h",
        has_frame_numbers=has_frame_numbers,
        image_names=dict(enumerate(frames_by_name)),
    )
