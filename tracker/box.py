"""The axis-aligned box: validation, conversions between layouts, and IoU."""

import math
from collections.abc import Iterable
from typing import NamedTuple

lazy import numpy as np
lazy from numpy.typing import ArrayLike

from tracker.errors import InputError


class Box(NamedTuple):
    """A box in pixels. Pixel (0, 0) covers the square from (0, 0) to (1, 1)."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_centre(cls, centre_x: float, centre_y: float, width: float, height: float) -> Box:
        """Create a box from its centre and size."""
        return cls(centre_x - width / 2, centre_y - height / 2, width, height)

    @classmethod
    def from_corners(cls, left: float, top: float, right: float, bottom: float) -> Box:
        """Create a box from x1, y1, x2, y2, where width = x2 − x1 and height = y2 − y1."""
        return cls(float(left), float(top), float(right) - float(left), float(bottom) - float(top))

    @property
    def corners(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        return self.x, self.y, self.x + self.width, self.y + self.height

    def rounded(self) -> tuple[int, int, int, int]:
        """Return integer x, y, width and height, with each edge rounded separately."""
        left, top, right, bottom = (math.floor(edge + 0.5) for edge in self.corners)
        return left, top, right - left, bottom - top

    @property
    def centre(self) -> tuple[float, float]:
        """The x and y of the centre."""
        return self.x + self.width / 2, self.y + self.height / 2

    def clipped(self, frame_width: int, frame_height: int) -> Box:
        """Return the intersection with the frame, which has zero area if they are disjoint."""
        left, top = max(self.x, 0.0), max(self.y, 0.0)
        right = min(self.x + self.width, float(frame_width))
        bottom = min(self.y + self.height, float(frame_height))
        return Box(left, top, max(right - left, 0.0), max(bottom - top, 0.0))


def _describe_box(box: Box) -> str:
    return f"The box ({', '.join(f'{value:g}' for value in box)})"


def validate_box(values: Iterable[float]) -> Box:
    """Convert user input to a box.

    Args:
        values: x, y, width and height in pixels.

    Returns:
        A box of finite floats with a positive width and height.

    Raises:
        InputError: `values` does not describe such a box.
    """
    try:
        box = Box(*map(float, () if isinstance(values, str | bytes) else values))
    except TypeError, ValueError:
        raise InputError(
            f"A box must be four numbers (x, y, width, height), not {values!r}."
        ) from None
    if not all(map(math.isfinite, box)):
        raise InputError(f"{_describe_box(box)} has a value that is NaN or infinite.")
    if box.width <= 0 or box.height <= 0:
        raise InputError(f"{_describe_box(box)} is empty: its width and height must be positive.")
    return box


def validate_box_in_frame(values: Iterable[float], frame_width: int, frame_height: int) -> Box:
    """Convert user input to a box that intersects the frame.

    Args:
        values: x, y, width and height in pixels.
        frame_width: In pixels.
        frame_height: In pixels.

    Returns:
        The box, not clipped.

    Raises:
        InputError: The box is invalid or lies outside the frame.
    """
    box = validate_box(values)
    if 0 in box.clipped(frame_width, frame_height)[2:]:
        raise InputError(
            f"{_describe_box(box)} lies entirely outside the {frame_width}x{frame_height} frame."
        )
    return box


def xywh_to_xyxy(boxes: ArrayLike) -> np.ndarray:
    """Convert (..., 4) of x, y, width and height to (..., 4) of left, top, right and bottom."""
    array = np.asarray(boxes)
    return np.concatenate([array[..., :2], array[..., :2] + array[..., 2:]], axis=-1)


def xyxy_to_xywh(corners: ArrayLike) -> np.ndarray:
    """Convert (..., 4) of left, top, right and bottom to (..., 4) of x, y, width and height."""
    array = np.asarray(corners)
    return np.concatenate([array[..., :2], array[..., 2:] - array[..., :2]], axis=-1)


def get_centres(boxes: ArrayLike) -> np.ndarray:
    """Return the (..., 2) centres of (..., 4) boxes of x, y, width and height."""
    array = np.asarray(boxes)
    return array[..., :2] + array[..., 2:] / 2


def xywh_to_cxcywh(boxes: ArrayLike) -> np.ndarray:
    """Convert (..., 4) of x, y, width and height to (..., 4) of centre, width and height."""
    array = np.asarray(boxes)
    return np.concatenate([get_centres(array), array[..., 2:]], axis=-1)


def cxcywh_to_xywh(boxes: ArrayLike) -> np.ndarray:
    """Convert (..., 4) of centre, width and height to (..., 4) of x, y, width and height."""
    array = np.asarray(boxes)
    return np.concatenate([array[..., :2] - array[..., 2:] / 2, array[..., 2:]], axis=-1)


def is_visible(boxes: ArrayLike) -> np.ndarray:
    """Return a (...) mask of the rows of (..., 4) `boxes` that are finite."""
    return np.isfinite(np.asarray(boxes, float)).all(axis=-1)


def box_iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Compute the intersection over union, |A ∩ B| / |A ∪ B|, of corresponding boxes.

    Args:
        first: (..., 4) of x, y, width and height.
        second: The same layout, in a shape that broadcasts with `first`.

    Returns:
        (...) in [0, 1]; NaN where either box has a NaN.
    """
    a, b = np.asarray(first, float), np.asarray(second, float)
    low = np.maximum(a[..., :2], b[..., :2])
    high = np.minimum(xywh_to_xyxy(a)[..., 2:], xywh_to_xyxy(b)[..., 2:])
    intersection = np.maximum(high - low, 0).prod(axis=-1)
    union = a[..., 2:].prod(axis=-1) + b[..., 2:].prod(axis=-1) - intersection
    return np.clip(intersection / (union + np.finfo(float).eps), 0, 1)
