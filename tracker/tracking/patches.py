"""Frame validation, and patch sampling, through which the trackers read all pixels."""

import cmath

import cv2
import numpy as np

from tracker.errors import InputError
from tracker.features.intensity import IntensityNormaliser, validate_image
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.images import Pixels, SharedImage

MAX_FRAME_SIDE_PX = 32_000
# Above this many source pixels per patch pixel, bilinear sampling aliases.
_SUPERSAMPLING_THRESHOLD = 3.0
_MARGIN_PX = 2  # The radius that bilinear interpolation can read.


def validate_frame(frame: np.ndarray) -> np.ndarray:
    """Validate a user's frame.

    Args:
        frame: A grey, BGR or BGRA image of any numeric type.

    Returns:
        `frame` itself if it is 8-bit, and otherwise the validated image.

    Raises:
        InputError: If it is not such an image, or a side exceeds `MAX_FRAME_SIDE_PX`.
    """
    image = validate_image(frame)
    if max(image.shape) > MAX_FRAME_SIDE_PX:
        raise InputError(
            f"frame has shape {frame.shape}; the limit is {MAX_FRAME_SIDE_PX} pixels a side."
        )
    return frame if frame.dtype == np.uint8 else image


def convert_frame_to_uint8(frame: Pixels, levels: IntensityNormaliser) -> Pixels:
    """Validate `frame` and return it as contiguous 8-bit pixels, scaled by `levels`."""
    return frame if isinstance(frame, SharedImage) else levels.to_uint8(validate_frame(frame))


def sample(frame: Pixels, box: CentreBox, rows: int, columns: int, angle: float = 0) -> np.ndarray:
    """Resample a box to a fixed size, at a cost that is independent of the box's size.

    Args:
        frame: An 8-bit grey, BGR or BGRA image. Its border pixels are replicated.
        box: The area to sample, in pixels.
        rows: The patch's height.
        columns: The patch's width.
        angle: The box's clockwise rotation about its centre, in radians.

    Returns:
        A (rows, columns, 3) uint8 BGR patch.
    """
    would_alias = box.width * box.height > rows * columns * _SUPERSAMPLING_THRESHOLD**2
    supersampling = 2 if would_alias else 1
    width, height = columns * supersampling, rows * supersampling
    step_x, step_y = (cmath.rect(step, angle) for step in (box.width / width, box.height / height))
    step_y *= 1j
    # Integer coordinates are pixel centres in OpenCV, but pixel corners in a box.
    origin = complex(box.x, box.y) - (step_x * (width - 1) + step_y * (height - 1) + 1 + 1j) / 2
    if isinstance(frame, SharedImage):
        extent_x = (abs(step_x.real) * width + abs(step_y.real) * height) / 2 + _MARGIN_PX
        extent_y = (abs(step_x.imag) * width + abs(step_y.imag) * height) / 2 + _MARGIN_PX
        x, y = box.x, box.y
        frame = frame.read_region(x - extent_x, y - extent_y, x + extent_x, y + extent_y)
    patch = cv2.warpAffine(
        frame,
        np.array(
            ((step_x.real, step_y.real, origin.real), (step_x.imag, step_y.imag, origin.imag))
        ),
        (width, height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    if supersampling > 1:
        patch = cv2.resize(patch, (columns, rows), interpolation=cv2.INTER_AREA)
    if patch.ndim == 2:
        return cv2.cvtColor(patch, cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(patch, cv2.COLOR_BGRA2BGR) if patch.shape[2] == 4 else patch
