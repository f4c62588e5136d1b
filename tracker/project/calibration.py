"""The conversion from pixels and frames to physical units. Points are in video pixels."""

import math
from typing import Any, Literal, Self, get_args

import msgspec
import numpy as np

from tracker.errors import InputError
from tracker.messages.parameters import format_parameter

Point = tuple[float, float]
LensModelName = Literal["pinhole", "fisheye"]
Projection = Literal["equidistant", "equisolid", "stereographic"]

METRES_PER_UNIT = frozendict(
    {"nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 0.01, "m": 1.0, "km": 1000.0}
    | {"in": 0.0254, "ft": 0.3048, "yd": 0.9144, "mi": 1609.344}
)
_METRIC_PREFIXES = ("nano", "micro", "milli", "centi", "", "kilo")
_UNIT_ALIASES = frozendict(
    {"um": "µm", "μm": "µm", "micron": "µm", "inch": "in", "inche": "in"}
    | {"foot": "ft", "feet": "ft", "yard": "yd", "mile": "mi"}
    | {
        prefix + metre: unit
        for prefix, unit in zip(_METRIC_PREFIXES, METRES_PER_UNIT, strict=False)
        for metre in ("metre", "meter")
    }
)
DEFAULT_UNIT = "m"
MAX_COORDINATE = 1e9
MAX_FIELD_OF_VIEW_DEGREES = 220
COEFFICIENT_COUNTS = frozendict(pinhole=(4, 5, 8, 12, 14), fisheye=(4,))


class _Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Scale(_Record, frozen=True):
    """Two points that are `length` units apart."""

    start: Point
    end: Point
    length: float


class Floor(_Record, frozen=True):
    """A rectangle seen in perspective.

    Attributes:
        corners: In order around the rectangle.
        width: The distance from the first corner to the second, in the calibration's unit.
        height: The distance from the second corner to the third.
    """

    corners: tuple[Point, Point, Point, Point]
    width: float
    height: float


class Zone(_Record, frozen=True):
    """A named polygon in which occupancy is measured."""

    name: str
    corners: tuple[Point, ...]


class Line(_Record, frozen=True):
    """A named line segment whose crossings are counted."""

    name: str
    start: Point
    end: Point


class Angle(_Record, frozen=True):
    """A named angle between three targets, given by ID or label. The second is the vertex."""

    name: str
    targets: tuple[str, str, str]


class Distance(_Record, frozen=True):
    """A named distance between two targets, given by ID or label."""

    name: str
    targets: tuple[str, str]


class FieldOfView(_Record, frozen=True):
    """A centred fisheye lens, given by the angle that the frame's width subtends."""

    degrees: float
    projection: Projection = "equidistant"


class Lens(_Record, frozen=True):
    """An OpenCV camera calibration.

    Attributes:
        model: "pinhole" for `cv2.calibrateCamera`, or "fisheye" for `cv2.fisheye.calibrate`.
        focal_length: fx and fy in pixels.
        principal_point: cx and cy in pixels, with (0, 0) at the centre of the first pixel.
        coefficients: The model's distortion coefficients.
        size: The width and height of the calibration images; the default is the video's.
    """

    model: LensModelName
    focal_length: tuple[float, float]
    principal_point: Point
    coefficients: tuple[float, ...]
    size: tuple[int, int] | None = None


class Calibration(_Record, frozen=True, kw_only=True):
    """The measurement settings that a project stores."""

    scale: Scale | None = None
    floor: Floor | None = None
    unit: str | None = None
    """The unit of the scale's length and of the floor's sides, such as m."""
    origin: Point | None = None
    capture_fps: float | None = None
    """The frame rate at which slow-motion video was captured."""
    zones: tuple[Zone, ...] = ()
    lines: tuple[Line, ...] = ()
    point: Literal["bottom"] | None = None
    """With "bottom", the midpoint of the box's bottom edge is measured instead of its centre."""
    angles: tuple[Angle, ...] = ()
    distances: tuple[Distance, ...] = ()
    reference_frame: int | None = None
    """The frame on which the points were read, which matters if the camera moves."""
    slow_motion: tuple[int, int] | None = None
    """The first and last frame of the part that is slowed; by default it is detected."""
    field_of_view: FieldOfView | None = None
    lens: Lens | None = None

    @property
    def has_points(self) -> bool:
        """Whether any field holds image coordinates."""
        return bool(self.scale or self.floor or self.origin or self.zones or self.lines)

    @property
    def length_unit(self) -> str:
        """The unit of measured lengths: px without a scale or a floor."""
        return (self.unit or DEFAULT_UNIT) if self.scale or self.floor else "px"

    def changed(self, **changes: Any) -> Self:
        """Return a validated copy with some fields replaced.

        Args:
            **changes: New field values. `scale` and `floor` replace each other, as do
                `field_of_view` and `lens`. `unit` without a scale or a floor converts the stored
                lengths.

        Raises:
            InputError: If the result is invalid.
        """
        if "unit" in changes:
            changes["unit"] = _parse_unit(changes["unit"])
        if changes.get("scale") or changes.get("floor"):
            changes = {"scale": None, "floor": None, "unit": self.unit or DEFAULT_UNIT} | changes
        elif "unit" in changes:
            changes |= self._convert_lengths(changes["unit"])
        if changes.get("field_of_view") or changes.get("lens"):
            changes = {"field_of_view": None, "lens": None} | changes
        return msgspec.structs.replace(self, **changes).validate()

    def _convert_lengths(self, unit: str) -> dict[str, Scale | Floor]:
        if not (self.scale or self.floor):
            raise InputError(
                f"Pixels cannot be converted to {unit} without {format_parameter('scale')} or "
                f"{format_parameter('floor')}."
            )
        ratio = METRES_PER_UNIT[_parse_unit(self.length_unit)] / METRES_PER_UNIT[unit]
        if floor := self.floor:
            return {"floor": Floor(floor.corners, floor.width * ratio, floor.height * ratio)}
        assert self.scale
        return {"scale": Scale(self.scale.start, self.scale.end, self.scale.length * ratio)}

    def validate(self) -> Self:
        """Validate every field, and return this calibration.

        Raises:
            InputError: If a value is out of range or a shape is degenerate.
        """
        _parse_unit(self.unit or DEFAULT_UNIT)
        if self.scale and self.floor:
            raise InputError("Give a scale or a floor, not both.")
        if scale := self.scale:
            _check_endpoints("the scale", scale.start, scale.end)
            _check_positive("The scale's length", scale.length)
        if floor := self.floor:
            _check_floor(floor)
        if self.origin:
            _validate_points("the origin", self.origin)
        if self.capture_fps is not None:
            _check_positive("The capture rate", self.capture_fps)
        for line in self.lines:
            _check_endpoints(f"the line {line.name!r}", line.start, line.end)
        for zone in self.zones:
            corners = _validate_points(f"the zone {zone.name!r}", *zone.corners)
            if abs(_cross_product(corners, np.roll(corners, -1, axis=0)).sum()) < 2:
                raise InputError(f"The zone {zone.name!r} has no area: give its corners in order.")
        names = [zone.name for zone in self.zones] + [line.name for line in self.lines]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two zones or lines are called {duplicates[0]!r}.")
        for kind, relations in (("angles", self.angles), ("distances", self.distances)):
            names = [relation.name for relation in relations]
            if duplicates := [name for name in names if names.count(name) > 1]:
                raise InputError(f"Two {kind} are called {duplicates[0]!r}.")
        if self.slow_motion and not 0 <= self.slow_motion[0] < self.slow_motion[1]:
            start, end = self.slow_motion
            raise InputError(f"Slow motion needs 0 <= START < END, not {start},{end}.")
        _check_lens(self.field_of_view, self.lens)
        return self


def _check_lens(view: FieldOfView | None, lens: Lens | None) -> None:
    if view and lens:
        raise InputError("Give a field of view or a lens calibration, not both.")
    if view and not 1 <= view.degrees <= MAX_FIELD_OF_VIEW_DEGREES:
        raise InputError(
            f"The field of view must be from 1 to {MAX_FIELD_OF_VIEW_DEGREES} degrees, "
            f"not {view.degrees:g}."
        )
    if view and view.projection not in get_args(Projection):
        choices = ", ".join(get_args(Projection))
        raise InputError(f"{view.projection!r} is not a projection: choose from {choices}.")
    if not lens:
        return
    for focal_length in lens.focal_length:
        _check_positive("The lens's focal length", focal_length)
    for side in lens.size or ():
        _check_positive("A side of the lens's image size", side)
    _validate_points("the lens's camera matrix", lens.principal_point)
    if lens.model not in COEFFICIENT_COUNTS:
        raise InputError(f"The lens model must be pinhole or fisheye, not {lens.model!r}.")
    if len(lens.coefficients) not in (counts := COEFFICIENT_COUNTS[lens.model]):
        raise InputError(
            f"The {lens.model} model has {' or '.join(map(str, counts))} distortion coefficients, "
            f"not {len(lens.coefficients)}."
        )
    if not all(map(math.isfinite, lens.coefficients)):
        raise InputError(f"The distortion coefficients must be finite, not {lens.coefficients}.")


def _parse_unit(text: str) -> str:
    name = text.strip().lower()
    unit = name if name in METRES_PER_UNIT else _UNIT_ALIASES.get(name.removesuffix("s"))
    if unit is None:
        choices = ", ".join(METRES_PER_UNIT)
        raise InputError(f"{text!r} is not a unit of length: choose from {choices}.")
    return unit


def _check_positive(name: str, value: float) -> None:
    if not 1 / MAX_COORDINATE**2 < value <= MAX_COORDINATE**2:
        raise InputError(f"{name} must be a number above zero, not {value:g}.")


def _validate_points(name: str, *points: Point) -> np.ndarray:
    array = np.array(points, float).reshape(-1, 2)
    if not (np.abs(array) <= MAX_COORDINATE).all():
        raise InputError(
            f"A point of {name} is invalid: each coordinate must be finite, "
            f"and at most {MAX_COORDINATE:g} in magnitude."
        )
    return array


def _check_endpoints(name: str, start: Point, end: Point) -> None:
    if math.dist(*_validate_points(name, start, end)) < 1:
        raise InputError(f"The endpoints of {name} are less than 1 px apart, so it has no length.")


def _check_floor(floor: Floor) -> None:
    _check_positive("The floor's width", floor.width)
    _check_positive("The floor's height", floor.height)
    corners = _validate_points("the floor", *floor.corners)
    edges = np.roll(corners, -1, axis=0) - corners
    cross_products = _cross_product(edges, np.roll(edges, -1, axis=0))
    if not ((cross_products >= 1).all() or (cross_products <= -1).all()):
        raise InputError("The floor's four corners must form a convex quadrilateral, in order.")


def _cross_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]
