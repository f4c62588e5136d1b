"""The part of an annotation that a bounding box cannot hold: geometry, occlusion and attributes."""

import math
from typing import Any, Literal, Self

import cv2
import msgspec
import numpy as np
from msgspec.structs import replace

from tracker.box import Box

type ShapeKind = Literal[
    "box", "ellipse", "polygon", "polyline", "points", "cuboid", "skeleton", "mask"
]
type AttributeValue = str | int | float | bool

MAX_MASK_PIXELS = 2**27

_MIN_SIDE_PX = 1.0
"""The side of the bounding box of a point, or of a horizontal or vertical line."""
_FIT_TOLERANCE_PX = 0.002
"""Covers the rounding of a box in the project file."""
_ELLIPSE_VERTEX_COUNT = 32


class Shape(msgspec.Struct, frozen=True, omit_defaults=True):
    """One object's annotation in one frame. The default is a plain box without attributes.

    Attributes:
        kind: The type of geometry.
        points: In 0-based pixels, before `rotation`. For a box: left, top, right and bottom, or
            empty if it equals the bounding box. For an ellipse: cx, cy, rx and ry. For a mask:
            left, top, width and height. For the other kinds: x and y of each vertex.
        rotation: Of a box or an ellipse, in degrees clockwise about its centre.
        rle: A mask's run lengths, row by row within `points`, starting with a run of zeros.
        occluded: The object is present, but partly or fully covered.
        attributes: The user-defined attributes.
        extras: JSON values that only one format's writer uses, keyed by the format's name.
    """

    kind: ShapeKind = "box"
    points: tuple[float, ...] = ()
    rotation: float = 0.0
    rle: tuple[int, ...] = ()
    occluded: bool = False
    attributes: dict[str, AttributeValue] = {}
    extras: dict[str, Any] = {}

    @property
    def is_ignored(self) -> bool:
        """Whether the attribute "ignored" excludes the box from evaluation, as in MOTChallenge."""
        return self.attributes.get("ignored") in (True, "true")

    @property
    def is_plain_box(self) -> bool:
        """Whether the geometry is an axis-aligned box."""
        return self.kind == "box" and not self.rotation

    def __post_init__(self) -> None:
        """Raise `ValueError` if the geometry is inconsistent with `kind`."""
        count = len(self.points)
        if not all(map(math.isfinite, (*self.points, self.rotation))):
            raise ValueError(f"the {self.kind} has a coordinate that is not a finite number")
        if self.kind == "box":
            is_valid = count == 4 or not (count or self.rotation)
        else:
            has_vertices = count > 0 and count % 2 == 0
            is_valid = count == 4 if self.kind in ("ellipse", "mask") else has_vertices
        if not is_valid:
            raise ValueError(f"{count} coordinates do not define a shape of kind {self.kind}")
        if self.kind == "mask":
            width, height = map(round, self.points[2:])
            if min(width, height) < 1 or width * height > MAX_MASK_PIXELS:
                raise ValueError(
                    f"a mask has 1 to {MAX_MASK_PIXELS:,} pixels, not {width}x{height}"
                )
            if min(self.rle, default=0) < 0 or sum(self.rle) > width * height:
                raise ValueError(f"the mask's run lengths do not fit its size, {width}x{height}")

    def get_bounds(self) -> Box:
        """Return the axis-aligned bounding box, in pixels. `points` must not be empty."""
        if self.kind == "mask":
            return Box(*self.points)
        if self.kind in ("box", "ellipse"):
            box = self.get_unrotated_box()
            if not self.rotation:
                return box
            angle = math.radians(self.rotation)
            cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
            combine = math.hypot if self.kind == "ellipse" else lambda a, b: a + b
            width = combine(box.width * cos, box.height * sin)
            return Box.from_centre(*box.centre, width, combine(box.width * sin, box.height * cos))
        xs, ys = self.points[::2], self.points[1::2]
        box = Box.from_corners(min(xs), min(ys), max(xs), max(ys))
        return Box.from_centre(
            *box.centre, max(box.width, _MIN_SIDE_PX), max(box.height, _MIN_SIDE_PX)
        )

    def get_unrotated_box(self) -> Box:
        """Return the box that `rotation` turns about its centre. `points` must not be empty."""
        if self.kind == "box":
            return Box.from_corners(*self.points)
        if self.kind == "ellipse":
            centre_x, centre_y, radius_x, radius_y = self.points
            return Box.from_centre(centre_x, centre_y, 2 * radius_x, 2 * radius_y)
        return self.get_bounds()

    def get_outline(self) -> np.ndarray:
        """Return (vertices, 2) x and y, in pixels. A mask's outline is its bounding box."""
        if self.kind not in ("box", "ellipse", "mask"):
            return np.reshape(self.points, (-1, 2))
        if self.kind == "ellipse":
            angles = np.linspace(0, math.tau, _ELLIPSE_VERTEX_COUNT, endpoint=False)
            unit_outline = np.c_[np.cos(angles), np.sin(angles)]
        else:
            unit_outline = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        box, angle = self.get_unrotated_box(), math.radians(self.rotation)
        matrix = [[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]
        return unit_outline * (box.width / 2, box.height / 2) @ matrix + box.centre

    def fit_to_box(self, box: Box) -> Self:
        """Translate and scale the geometry from its own bounding box to `box`.

        A rotated shape keeps its angle and aspect ratio, and gets the centre and area of `box`.
        """
        if not self.points:
            return self
        bounds = self.get_bounds()
        if max(abs(old - new) for old, new in zip(bounds, box, strict=True)) < _FIT_TOLERANCE_PX:
            return self
        if self.kind == "mask":
            size = max(round(box.width), 1), max(round(box.height), 1)
            mask = cv2.resize(
                self.decode_mask().view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT
            )
            points = round(box.x), round(box.y), *size
            return replace(self, points=points, rle=compute_run_lengths(mask.ravel()))
        scale = np.divide(box[2:], np.maximum(bounds[2:], _FIT_TOLERANCE_PX))
        if self.rotation:
            scale[:] = math.sqrt(scale.prod())
        if self.kind == "ellipse":
            vertices = np.array([box.centre, self.points[2:] * scale])
        else:
            vertices = (np.reshape(self.points, (-1, 2)) - bounds.centre) * scale + box.centre
        return replace(self, points=tuple(vertices.ravel().tolist()))

    def decode_mask(self) -> np.ndarray:
        """Return a mask's (height, width) boolean pixels within `points`."""
        width, height = map(round, self.points[2:])
        pixels = np.repeat(np.arange(len(self.rle)) % 2 == 1, np.array(self.rle, int))
        return np.pad(pixels, (0, width * height - len(pixels))).reshape(height, width)


def encode_mask(mask: np.ndarray) -> Shape:
    """Crop a frame's (height, width) boolean `mask` to its non-zero pixels, and encode it.

    Raises:
        ValueError: If no pixel is set.
    """
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    rle = compute_run_lengths(mask[top : top + height, left : left + width].ravel())
    return Shape("mask", (left, top, width, height), rle=rle)


def compute_run_lengths(pixels: np.ndarray) -> tuple[int, ...]:
    """Return the lengths of the alternating runs of (n,) `pixels`, starting with a run of zeros."""
    edges = np.flatnonzero(np.diff(pixels.astype(bool), prepend=False))
    return tuple(np.diff(edges, prepend=0, append=len(pixels)).tolist())
