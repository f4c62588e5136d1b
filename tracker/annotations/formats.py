"""The registry of readable formats, format detection, and the functions that read a file."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Literal, NamedTuple

from tracker.annotations.annotation import Annotation
from tracker.annotations.archive import Archive, is_archive
from tracker.annotations.caviar import is_caviar, read_caviar
from tracker.annotations.coco import is_coco, read_coco
from tracker.annotations.cvat import is_cvat, read_cvat
from tracker.annotations.darklabel import is_darklabel, read_darklabel
from tracker.annotations.footage import Footage
from tracker.annotations.label_studio import is_label_studio, read_label_studio
from tracker.annotations.mot import is_mot, read_mot
from tracker.annotations.parsing.assembly import build_annotations
from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.headers import find_header, reject_unknown_header
from tracker.annotations.parsing.records import ParseResult
from tracker.annotations.rectangles import (
    is_got10k,
    is_lasot,
    is_otb,
    is_xywh,
    read_lasot,
    read_xywh,
    read_xyxy,
)
from tracker.annotations.spreadsheet import is_spreadsheet, read_spreadsheet
from tracker.annotations.tlp import is_tlp, read_tlp
from tracker.annotations.track_csv import (
    is_track_csv,
    is_track_jsonl,
    read_track_csv,
    read_track_jsonl,
)
from tracker.annotations.vot import is_vot, read_vot
from tracker.annotations.yolo import CONFIG_SUFFIXES, is_yolo, read_yolo
from tracker.errors import InputError
from tracker.messages.parameters import format_parameter

type Syntax = Literal["table", "xml", "json", "archive"]

_STANDARD_MEMBERS = frozendict(cvat="annotations.xml", mot="gt.txt")
"""The annotation files in CVAT's downloads, by format."""
_MEMBER_PATTERNS = frozendict(
    table=("*.txt", "*.csv", "*.tsv"), xml=("*.xml",), json=("*.json", "*.jsonl")
)
_SIDECAR_NAMES = ("labels.txt", "classes.txt", "readme.txt")
_MAX_LISTED_MEMBERS = 6


class Format(NamedTuple):
    """A readable format.

    Attributes:
        read: Parses a file.
        detect: Returns whether a file is in this format. None if it must be requested by name.
        syntaxes: The kinds of input that `read` and `detect` take. A table is delimited text.
    """

    read: Callable[[AnnotationFile], ParseResult]
    detect: Callable[[AnnotationFile], bool] | None = None
    syntaxes: tuple[Syntax, ...] = ("table",)


# Detection tries the formats in this order.
FORMATS = frozendict(
    caviar=Format(read_caviar, is_caviar, syntaxes=("xml",)),
    cvat=Format(read_cvat, is_cvat, syntaxes=("xml",)),
    jsonl=Format(read_track_jsonl, is_track_jsonl, syntaxes=("json",)),
    coco=Format(read_coco, is_coco, syntaxes=("json", "archive")),
    **{"label-studio": Format(read_label_studio, is_label_studio, syntaxes=("json",))},
    yolo=Format(read_yolo, is_yolo, syntaxes=("archive",)),
    l2ecm=Format(read_track_csv, is_track_csv),
    tlp=Format(read_tlp, is_tlp),
    darklabel=Format(read_darklabel, is_darklabel),
    mot=Format(read_mot, is_mot),
    vot=Format(read_vot, is_vot),
    csv=Format(read_spreadsheet, is_spreadsheet),
    csv0=Format(partial(read_spreadsheet, base=0)),
    csv1=Format(partial(read_spreadsheet, base=1)),
    otb=Format(partial(read_xywh, origin=1), is_otb),
    lasot=Format(read_lasot, is_lasot),
    got10k=Format(partial(read_xywh, origin=0), is_got10k),
    xywh=Format(partial(read_xywh, origin=0), is_xywh),
    uav123=Format(partial(read_xywh, origin=1)),
    tld=Format(partial(read_xyxy, origin=1)),
    corners=Format(partial(read_xyxy, origin=0)),
)


def read_annotation(
    path: str | Path,
    format_name: str | None = None,
    object_id: str | None = None,
    footage: Footage | None = None,
    has_first_frame: bool | None = False,
) -> Annotation:
    """Read one object's boxes from an annotation file.

    Args:
        path: The annotation file, or a dataset's directory or ZIP file.
        format_name: A key of `FORMATS`, in any letter case. If None, the format is detected.
        object_id: The object's ID or label. Required if the file has several objects.
        footage: Metadata of the annotated video. Required for normalised boxes, and used to
            match image names and to scale boxes from another image size.
        has_first_frame: True if the caller knows which frame the first row describes, so that an
            ambiguous frame base is no error. None if the caller has no option to specify it.

    Returns:
        The object's per-frame arrays, in 0-based frames and pixels.

    Raises:
        FileError: If the file cannot be read.
        InputError: If its contents are invalid or ambiguous.
    """
    (annotation,) = _read_objects(
        Path(path), format_name, object_id, footage, has_first_frame, all_objects=False
    )
    return annotation


def read_annotations(
    path: str | Path,
    format_name: str | None = None,
    object_id: str | None = None,
    footage: Footage | None = None,
    has_first_frame: bool | None = False,
) -> Iterator[Annotation]:
    """Read every object of an annotation file, or only `object_id` if it is given.

    The arguments and exceptions are those of `read_annotation`.

    Returns:
        An iterator over the objects in natural order of ID, which builds each when it is reached.
    """
    return _read_objects(
        Path(path), format_name, object_id, footage, has_first_frame, all_objects=object_id is None
    )


def validate_format_name(name: str) -> str:
    """Return `name` in lower case, or raise `InputError` if that is not a key of `FORMATS`."""
    if name.lower() not in FORMATS:
        raise InputError(f"Unknown format {name!r}: choose from {', '.join(sorted(FORMATS))}.")
    return name.lower()


def _read_objects(
    path: Path,
    format_name: str | None,
    object_id: str | None,
    footage: Footage | None,
    has_first_frame: bool | None,
    all_objects: bool,
) -> Iterator[Annotation]:
    format_name = format_name and validate_format_name(format_name)
    if path.suffix.lower() in CONFIG_SUFFIXES and format_name in (None, "yolo") and path.is_file():
        path, format_name = path.parent, "yolo"
    if not is_archive(path):
        file = AnnotationFile(path, footage)
        return _read_file(file, format_name, object_id, has_first_frame, all_objects)
    with closing(Archive(path, footage)) as archive:
        file = _select_member(archive, format_name)
        return _read_file(file, format_name, object_id, has_first_frame, all_objects)


def _select_member(archive: Archive, format_name: str | None) -> AnnotationFile:
    """Return the annotation file in `archive`, or `archive` itself if its format has many files."""
    syntaxes = FORMATS[format_name].syntaxes if format_name else ()
    if "archive" in syntaxes:
        return archive
    names = [name for key, name in _STANDARD_MEMBERS.items() if format_name in (None, key)]
    members = archive.find_members(*names)
    if not members and not format_name and _detect_formats(archive, "archive"):
        return archive
    if not members:
        patterns = (glob for key in syntaxes or _MEMBER_PATTERNS for glob in _MEMBER_PATTERNS[key])
        members = archive.find_members(*patterns)
        members = [member for member in members if member.name.lower() not in _SIDECAR_NAMES]
    video_stem = PureWindowsPath(archive.footage.name).stem.casefold()

    def has_video_name(member: PurePosixPath) -> bool:
        return video_stem in map(str.casefold, (*member.parent.parts, member.stem))

    members = list(filter(has_video_name, members)) or members
    if not members:
        raise archive.make_error(f"found no {format_name or 'annotation'} file")
    if len(members) > 1:
        listing = ", ".join(map(str, members[:_MAX_LISTED_MEMBERS]))
        raise archive.make_error(
            f"found {len(members)} annotation files "
            f"({listing}{', ...' * (len(members) > _MAX_LISTED_MEMBERS)}); pass one of them, or "
            f"{format_parameter('format_name')}"
        )
    return archive.open_member(members[0])


def _read_file(
    file: AnnotationFile,
    format_name: str | None,
    object_id: str | None,
    has_first_frame: bool | None,
    all_objects: bool,
) -> Iterator[Annotation]:
    resolved_name = format_name or _detect_format(file)
    parsed = FORMATS[resolved_name].read(file)
    if format_name:
        parsed = replace(parsed, may_be_corners=False)

    def check_frame_base(annotation: Annotation) -> Annotation:
        if parsed.is_frame_base_ambiguous and not has_first_frame:
            raise file.make_error(
                _describe_ambiguous_base(
                    resolved_name, annotation.first_listed_frame, has_first_frame
                )
            )
        return annotation

    return map(
        check_frame_base, build_annotations(file, resolved_name, parsed, object_id, all_objects)
    )


def _describe_ambiguous_base(
    format_name: str, first_number: int, has_first_frame: bool | None
) -> str:
    if "table" not in FORMATS[format_name].syntaxes:
        options = (format_parameter("first_frame", first_number - base) for base in (0, 1))
        hint = "pass {} if 0-based, or {} if 1-based".format(*options)
        if has_first_frame is None:
            hint = "name the images frame_000000 and so on, from 0"
        return (
            f"the image numbers start at {first_number}, so they may be 0-based or 1-based; {hint}"
        )
    csv0_option, csv1_option = (format_parameter("format_name", name) for name in ("csv0", "csv1"))
    if has_first_frame is None:
        one_based_hint = "name the column frame (from 1)"
    else:
        one_based_hint = format_parameter("first_frame", first_number - 1)
    return (
        f"the frame numbers start at {first_number}, so they may be 0-based or 1-based; pass "
        f"{csv0_option} if 0-based, or {one_based_hint} if 1-based ({csv1_option} if the pixels "
        "are 1-based too)"
    )


def _detect_formats(file: AnnotationFile, syntax: Syntax) -> list[str]:
    """Return the formats that match an archive, or the first format that matches a file."""
    names = []
    for name, candidate in FORMATS.items():
        if syntax in candidate.syntaxes and candidate.detect and candidate.detect(file):
            names.append(name)
            if syntax != "archive":
                break
    return names


def _detect_format(file: AnnotationFile) -> str:
    syntax: Syntax = "xml" if file.is_xml else "json" if file.is_json else "table"
    if isinstance(file, Archive):
        syntax = "archive"
    if syntax == "table" and find_header(file) is None:
        reject_unknown_header(file)
    match _detect_formats(file, syntax):
        case [name]:
            return name
        case [_, *_] as names:
            options = " or ".join(format_parameter("format_name", name) for name in names)
            raise file.make_error(f"found datasets in {len(names)} formats; pass {options}")
    if syntax == "json":
        raise file.make_error(
            "the JSON is neither COCO's, which has images and annotations, nor Label Studio's"
        )
    if syntax == "xml":
        cause = f"the root element <{file.xml_root.tag[:40]}> is neither CAVIAR's nor CVAT's"
        raise file.make_error(cause, file.get_line(file.xml_root))
    raise file.make_error(
        f"no known format has these {file.column_count} columns; add a header such as "
        f"frame,x,y,width,height, or pass {format_parameter('format_name')}",
        file.sample_rows[0].line,
    )
