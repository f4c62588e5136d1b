"""Conversion between CVAT's shape elements and `Shape`."""

import math
import re
from collections.abc import Mapping
from itertools import batched
from xml.etree.ElementTree import Element
lazy from xml.sax.saxutils import escape, quoteattr

import msgspec

from tracker.annotations.metadata import from_json_value, to_json_value
from tracker.annotations.parsing.file import AnnotationFile
from tracker.annotations.shapes import AttributeValue, Shape, ShapeKind

SHAPE_TAGS: Mapping[str, ShapeKind] = frozendict(
    box="box",
    ellipse="ellipse",
    polygon="polygon",
    polyline="polyline",
    points="points",
    cuboid="cuboid",
    skeleton="skeleton",
    mask="mask",
)
_COORDINATE_NAMES = frozendict(
    box=("xtl", "ytl", "xbr", "ybr"),
    ellipse=("cx", "cy", "rx", "ry"),
    mask=("left", "top", "width", "height"),
    cuboid=tuple(
        f"{axis}{corner}{face}"
        for face in "12"
        for corner in ("tl", "bl", "tr", "br")
        for axis in "xy"
    ),
)
_INVALID_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Joint(msgspec.Struct, frozen=True, omit_defaults=True):
    """A skeleton's point. Only an outside one has a `position`; the rest are in `Shape.points`."""

    label: str
    occluded: bool = False
    position: tuple[float, float] | None = None
    attributes: dict[str, AttributeValue] = {}


class CvatExtras(msgspec.Struct, frozen=True, omit_defaults=True):
    """The value of `Shape.extras["cvat"]`."""

    z_order: str = "0"
    source: str = ""
    group_id: str = ""
    joints: list[_Joint] = []


def get_extras(shape: Shape) -> CvatExtras:
    """Return the CVAT-specific values of `shape`."""
    return from_json_value(shape.extras.get("cvat", {}), CvatExtras)


def has_outside_flag(element: Element) -> bool:
    """Return whether a shape element is flagged as outside. A skeleton is if all its points are."""
    parts = element.findall("points") if element.tag == "skeleton" else [element]
    return element.get("outside") == "1" or all(part.get("outside") == "1" for part in parts)


def parse_shape(file: AnnotationFile, element: Element, owner: Element) -> Shape:
    """Parse a shape element.

    Args:
        file: The source of the element.
        element: An element whose tag is in `SHAPE_TAGS`.
        owner: The element that has its source and group: its <track>, or else `element` itself.

    Returns:
        The shape, whose `points` are not empty.

    Raises:
        InputError: If the geometry is incomplete or invalid.
    """
    line, kind = file.get_line(element), SHAPE_TAGS[element.tag]
    joints, rle = list[_Joint](), list[float]()
    if kind == "skeleton":
        points, joints = _parse_joints(file, element)
    elif kind in _COORDINATE_NAMES:
        points = file.parse_attributes(element, *_COORDINATE_NAMES[kind])
    else:
        points = _parse_points(file, element)
    if kind == "mask":
        rle = [file.parse_number(text, line) for text in _split_numbers(file, element, "rle")]
        if not all(length.is_integer() for length in rle):
            raise file.make_error("the mask's run lengths must be integers", line)
    extras = CvatExtras(
        element.get("z_order", "0"), owner.get("source", ""), owner.get("group_id", ""), joints
    )
    rotation = file.parse_number(element.get("rotation", "0").strip(), line)
    attributes = parse_attributes(file, element)
    try:
        return Shape(
            kind,
            tuple(points),
            rotation if kind in ("box", "ellipse") else 0.0,
            tuple(map(int, rle)),
            occluded=element.get("occluded") == "1",
            attributes=attributes,
            extras={} if extras == CvatExtras() else {"cvat": to_json_value(extras)},
        )
    except ValueError as error:
        raise file.make_error(str(error), line) from None


def parse_attributes(file: AnnotationFile, element: Element) -> dict[str, AttributeValue]:
    """Return the text of each <attribute> child of `element`, by name."""
    children = element.iterfind("attribute")
    return {file.get_attribute(child, "name"): child.text or "" for child in children}


def _split_numbers(file: AnnotationFile, element: Element, name: str) -> list[str]:
    return re.findall(r"[^\s,;]+", file.get_attribute(element, name))


def _parse_points(file: AnnotationFile, element: Element) -> list[float]:
    line = file.get_line(element)
    return [file.parse_number(text, line) for text in _split_numbers(file, element, "points")]


def _parse_joints(file: AnnotationFile, skeleton: Element) -> tuple[list[float], list[_Joint]]:
    """Return the coordinates of the points that define the bounding box, and all joints."""
    points, joints, is_skeleton_outside = [], [], has_outside_flag(skeleton)
    for element in skeleton.iterfind("points"):
        coordinates = _parse_points(file, element)
        if len(coordinates) != 2 or math.isnan(sum(coordinates)):
            raise file.make_error("a skeleton's point must be one x,y", file.get_line(element))
        is_excluded = has_outside_flag(element) and not is_skeleton_outside
        points += [] if is_excluded else coordinates
        joints.append(
            _Joint(
                element.get("label", ""),
                element.get("occluded") == "1",
                (coordinates[0], coordinates[1]) if is_excluded else None,
                parse_attributes(file, element),
            )
        )
    return points, joints


def encode_shape(
    shape: Shape, xml_attributes: str, *, is_keyframe: bool | None = True, is_outside: bool = False
) -> str:
    """Encode a shape element on one line.

    Args:
        shape: A shape whose `points` are not empty.
        xml_attributes: Encoded attributes that precede the geometry, such as its frame.
        is_keyframe: The value of the `keyframe` flag. None omits both flags, for an <image>.
        is_outside: The value of the `outside` flag.

    Returns:
        The element, without a newline.
    """
    extras = get_extras(shape) if shape.extras else CvatExtras()
    children, geometry = encode_attributes(shape.attributes), ""
    if shape.kind == "skeleton":
        children += _encode_joints(shape, extras.joints, is_keyframe is not False, is_outside)
    elif shape.kind in _COORDINATE_NAMES:
        number_format = ".0f" if shape.kind == "mask" else ".3f"
        pairs = zip(_COORDINATE_NAMES[shape.kind], shape.points, strict=False)
        geometry = "".join(f' {name}="{value:{number_format}}"' for name, value in pairs)
    else:
        geometry = f' points="{_encode_points(shape.points)}"'
    if shape.kind == "mask":
        geometry += f' rle="{", ".join(map(str, shape.rle))}"'
    if shape.rotation:
        geometry += f' rotation="{shape.rotation:.3f}"'
    if is_keyframe is not None:
        xml_attributes += f' keyframe="{is_keyframe:d}" outside="{is_outside:d}"'
    start = (
        f'<{shape.kind} {xml_attributes} occluded="{shape.occluded:d}"{geometry} '
        f"z_order={quote_text(extras.z_order)}"
    )
    return f"{start}>{children}</{shape.kind}>" if children else f"{start}/>"


def encode_attributes(attributes: Mapping[str, AttributeValue]) -> str:
    """Encode one <attribute> element per item. Booleans are in lower case, as in CVAT."""
    return "".join(
        f"<attribute name={quote_text(name)}>"
        f"{escape_text(str(value).lower() if isinstance(value, bool) else str(value))}</attribute>"
        for name, value in attributes.items()
    )


def escape_text(text: str) -> str:
    """Return `text` as an element's content, with U+FFFD for characters that XML forbids."""
    return escape(_INVALID_IN_XML.sub("\ufffd", text), {"\r": "&#13;"})


def quote_text(text: str) -> str:
    """Return `text` as a quoted attribute value, with U+FFFD for characters that XML forbids."""
    return f'"{text}"' if text.isalnum() else quoteattr(_INVALID_IN_XML.sub("\ufffd", text))


def _encode_points(points: tuple[float, ...]) -> str:
    return ";".join(f"{x:.3f},{y:.3f}" for x, y in batched(points, 2, strict=True))


def _encode_joints(shape: Shape, joints: list[_Joint], is_keyframe: bool, is_outside: bool) -> str:
    text, positions = "", batched(shape.points, 2, strict=True)
    for joint in joints:
        is_joint_outside = is_outside or joint.position is not None
        position = joint.position or next(positions, shape.points[:2])
        text += (
            f'<points label={quote_text(joint.label)} keyframe="{is_keyframe:d}" '
            f'outside="{is_joint_outside:d}" occluded="{joint.occluded:d}" '
            f'points="{_encode_points(position)}">{encode_attributes(joint.attributes)}</points>'
        )
    return text
