"""The CAVIAR dataset's XML."""

from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.records import AnnotationRecord, ParseResult
from tracker.box import Box


def is_caviar(file: AnnotationFile) -> bool:
    """Return whether the root element of `file` is <dataset>."""
    return file.xml_root.tag == "dataset"


def read_caviar(file: AnnotationFile) -> ParseResult:
    """Read the boxes of individual objects. Groups are ignored."""
    records, frame_count = [], 0
    for frame_element in file.xml_root.iterfind("frame"):
        frame = file.parse_frame_attribute(frame_element, "number")
        frame_count = max(frame_count, frame + 1)
        for object_element in frame_element.iterfind("objectlist/object"):
            for shape in object_element.iterfind("box"):
                box = Box.from_centre(*file.parse_attributes(shape, "xc", "yc", "w", "h"))
                object_id = file.get_attribute(object_element, "id")
                records.append(AnnotationRecord(file.get_line(shape), frame, box, object_id))
    return ParseResult(
        records,
        "xc,yc,w,h",
        has_frame_numbers=True,
        unlisted_is_absent=True,
        annotated_frames=range(frame_count),
    )
