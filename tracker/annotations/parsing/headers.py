"""Header detection, from a fixed list of column names and units. No other name is inferred."""

import re
from itertools import pairwise, takewhile
from typing import NamedTuple

from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.parsing.records import FRACTION_SIZE, PERCENT_SIZE
from tracker.annotations.parsing.rows import Row, is_number
from tracker.messages.parameters import format_parameter

# The aliases of each field, after `normalise_name`: "X (center)" is xcenter.
_FIELD_ALIASES = {
    "x": "x x1 x0 xmin minx xtl tlx left xleft leftx topleftx xtopleft xstart startx bx",
    "y": "y y1 y0 ymin miny ytl tly top ytop topy toplefty ytopleft ystart starty by",
    "w": "w width",
    "h": "h height",
    "x2": "x2 xmax maxx xbr brx right xright rightx bottomrightx xbottomright xend endx",
    "y2": "y2 ymax maxy ybr bry bottom ybottom bottomy bottomrighty ybottomright yend endy",
    "xc": "xc cx xcenter xcentre centerx centrex centroidx xcentroid xmid midx",
    "yc": "yc cy ycenter ycentre centery centrey centroidy ycentroid ymid midy",
    "frame": "frame frameid frameno framenr framenum framenumber frameindex frameidx",
    "image": "image img file filename imagename imgname imagefile path imagepath imgpath filepath",
    "image width": "imagewidth imgwidth imgw framewidth videowidth originalwidth",
    "image height": "imageheight imgheight imgh frameheight videoheight originalheight",
    "object": "target object track targetid objectid trackid",
    "id": "id",
    "absent": "absent absence lost islost hidden outside outofview",
    "visible": "visible present",
    "confidence": "confidence conf score",
    "state": "state",
    "label": "label class classname category",
    "keyframe": "keyframe",
    "time": "times",
}
_UNIT_ALIASES = {
    "px": "px pix pixel pixels inpixels",
    "%": "% pct percent percentage",
    "fraction": "fraction norm normalized normalised rel relative",
    "from 0": "from0 0based zerobased",
    "from 1": "from1 1based onebased",
}
_FIELDS = frozendict(
    (alias, field) for field, aliases in _FIELD_ALIASES.items() for alias in aliases.split()
)
_UNITS = frozendict(
    (alias, unit) for unit, aliases in _UNIT_ALIASES.items() for alias in aliases.split()
)
_COLUMN_NAME = re.compile(
    rf"(?:boundingbox|bbox|box|bb)?({'|'.join(_FIELDS)})({'|'.join(_UNITS)})?"
)
_BRACKETED_SUFFIX = re.compile(r"[(\[].*")
# Corners take precedence: next to xmin and xmax, "width" is usually the image width.
_BOX_LAYOUTS = (("x", "y", "x2", "y2"), ("x", "y", "w", "h"), ("xc", "yc", "w", "h"))
_NORMALISED_SIZES = frozendict({"%": PERCENT_SIZE, "fraction": FRACTION_SIZE})
_EMPTY_UNITS = frozenset({"", "-"})


class Header(NamedTuple):
    """A header row that names the four columns of a box.

    Attributes:
        row: The row of column names.
        last_line: The line of that row, or of the row of units below it.
        fields: The field of each column; None for an unknown name.
        units: The unit of each field that states one.
        box_fields: The four fields that define the box, one of `_BOX_LAYOUTS`.
    """

    row: Row
    last_line: int
    fields: list[str | None]
    units: dict[str, str]
    box_fields: tuple[str, ...]

    @property
    def normalised_size(self) -> tuple[float, float] | None:
        """`PERCENT_SIZE` or `FRACTION_SIZE` if the boxes are normalised; otherwise None."""
        return _NORMALISED_SIZES.get(self.units.get("w", self.units.get("x2", "")))


def find_header(file: AnnotationFile) -> Header | None:
    """Return the first row above the data that names a box's columns, or None."""
    for row, next_row in pairwise(file.leading_rows):
        if row.is_data:
            break
        columns = [_parse_column_name(cell) for cell in row.cells]
        has_x0 = any(alias == "x0" for alias, _ in columns)
        alias_fields = _FIELDS | ({"x1": "x2", "y1": "y2"} if has_x0 else {})
        fields = [alias_fields.get(alias) for alias, _ in columns]
        # A title may also contain x, y, w and h, but its words do not align with the data.
        aligned_fields = set(fields[: len(next_row.cells) if row.lacks_delimiter else None])
        for box_fields in _BOX_LAYOUTS:
            if aligned_fields.issuperset(box_fields):
                units = {alias_fields[alias]: unit for alias, unit in columns if alias and unit}
                return _merge_units_row(
                    file, Header(row, row.line, fields, units, box_fields), next_row
                )
    return None


def validate_header(file: AnnotationFile, header: Header) -> None:
    """Raise `InputError` if a box or frame column is duplicated, or has an unsupported unit."""
    line = header.row.line
    for field in (*header.box_fields, "frame"):
        if header.fields.count(field) > 1:
            raise file.make_error(f"two columns could be {field!r}; rename one", line)
        if (unit := header.units.get(field)) not in (None, *_UNIT_ALIASES):
            raise file.make_error(
                f"the unit {unit!r} of {field} is unknown; {_format_hint()}", line
            )
    if len({_NORMALISED_SIZES.get(header.units.get(field, "")) for field in header.box_fields}) > 1:
        raise file.make_error(f"the box columns have different units; {_format_hint()}", line)


def reject_unknown_header(file: AnnotationFile) -> None:
    """Raise `InputError` for unknown column names, which may imply another order or unit."""
    if not file.sample_rows:
        return
    for row in takewhile(lambda row: not row.is_data, file.leading_rows):
        known_names = [cell for cell in row.values if _parse_column_name(cell)[0]]
        is_header = len(row.values) == file.column_count
        is_header |= len(known_names) > 1 and not row.lacks_delimiter
        is_title = (row.lacks_delimiter and not known_names) or any(map(is_number, row.values))
        is_vot_polygon = "x3" in map(normalise_name, row.values)
        if is_header and not is_title and not is_vot_polygon:
            unknown = ", ".join(repr(cell[:40]) for cell in row.values if cell not in known_names)
            cause = f"has unknown column names ({unknown})" if unknown else "does not define a box"
            raise file.make_error(f"the header {cause}; {_format_hint()}", row.line)


def normalise_name(text: str) -> str:
    """Return `text` in lower case, without spaces or any punctuation other than %."""
    return re.sub(r"[^\w%]|_", "", text[:80].lower())


def _format_hint() -> str:
    parameter = format_parameter("format_name")
    return f"name the columns x, y, width and height, in pixels, or pass {parameter}"


def _parse_column_name(text: str) -> tuple[str, str]:
    """Split `text` into a known alias and a unit, which may be unknown. Either may be empty."""
    if match := _COLUMN_NAME.fullmatch(normalise_name(text)):
        return match[1], _UNITS.get(match[2], "")
    if match := _COLUMN_NAME.fullmatch(normalise_name(_BRACKETED_SUFFIX.sub("", text))):
        return match[1], _BRACKETED_SUFFIX.findall(text)[0].strip("()[] ")[:40]
    return "", ""


def _merge_units_row(file: AnnotationFile, header: Header, next_row: Row) -> Header:
    """Add the units in `next_row` to `header`, if it is a row of units."""
    cells = dict(zip(header.fields, next_row.cells, strict=False))
    if any(map(is_number, next_row.cells)) or cells.get("image", "") not in _EMPTY_UNITS:
        return header
    texts = {field: cells.get(field, "").strip("()[]") for field in (*header.box_fields, "frame")}
    box_texts = [texts[field] for field in header.box_fields]
    if _EMPTY_UNITS.issuperset(box_texts):
        # A row of dashes is an absent frame if it recurs, or if it has an absence flag.
        later_rows = (row for row in file.leading_rows if row.line > next_row.line)
        is_units_row = not any(row.cells == next_row.cells for row in later_rows) and all(
            cells.get(field, "") in _EMPTY_UNITS for field in ("absent", "visible", "state")
        )
    else:
        is_units_row = not Row(next_row.line, box_texts).is_data
    if not is_units_row:
        return header
    if texts["frame"] and normalise_name(texts["frame"]) not in _UNITS:
        del texts["frame"]  # Such as "#" or "number".
    units = {
        field: _UNITS.get(normalise_name(text), text[:40])
        for field, text in texts.items()
        if text not in _EMPTY_UNITS
    }
    return header._replace(last_line=next_row.line, units=header.units | units)
