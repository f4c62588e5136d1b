"""Validation and intensity normalisation of grey, BGR and BGRA images of any real dtype."""

import math

import cv2
import numpy as np

from tracker.errors import InputError

MAX_PIXELS = 1 << 28
_OVERSHOOT = 0.1
"""The fraction by which sharpening or resampling may take a float image out of its range."""
_MIN_RANGE_FRACTION, _MIN_UNIT_RANGE_FRACTION = 1 / 4, 1 / 16
"""Data that spans a smaller fraction of its nominal range, such as a thermal image, is
contrast-stretched. The limit is lower for floats in [0, 1], which may be dark photographs."""


def validate_image(image: np.ndarray) -> np.ndarray:
    """Validate an image, and drop an alpha channel or a channel axis of length 1.

    Args:
        image: (H, W), or (H, W, C) with C of 1, 3 or 4, of any real dtype.

    Returns:
        A view of `image`: grey (H, W) or BGR (H, W, 3).

    Raises:
        InputError: `image` has another type, dtype or shape, or more than `MAX_PIXELS` pixels.
    """
    if image is None:
        raise InputError("An image must be a NumPy array, not None, which a failed read returns.")
    if not isinstance(image, np.ndarray):
        raise InputError(f"An image must be a NumPy array, not {type(image).__name__}.")
    if image.dtype.kind not in "buif":
        raise InputError(f"An image must contain real numbers, not dtype {image.dtype}.")
    if image.size == 0 or image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"An image must be grey, BGR or BGRA, not of shape {image.shape}.")
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise InputError(f"An image of shape {image.shape} exceeds {MAX_PIXELS:,} pixels.")
    if image.ndim == 2:
        return image
    return image[..., 0] if image.shape[2] == 1 else image[..., :3]


class IntensityNormaliser:
    """Estimates the black and white levels of a sequence of images that are not uint8.

    The observed range never shrinks, so video does not flicker. Stuck pixels are ignored.
    """

    def __init__(self) -> None:
        self._minimum, self._maximum = math.inf, -math.inf

    def normalise(self, image: np.ndarray) -> np.ndarray:
        """Add an image to the observed range, and scale it to black at 0 and white at 1.

        Args:
            image: (H, W) or (H, W, 3), of any real dtype.

        Returns:
            Contiguous float32 of the same shape, clipped to [-1, 2]. NaN becomes 0.
        """
        if image.dtype == np.uint8:
            return np.divide(image, 255, dtype=np.float32, order="C")
        with np.errstate(over="ignore"):  # Infinity is saturated below.
            self._update_range(image)
            black, white = self._estimate_levels(_OVERSHOOT * (image.dtype.kind == "f"))
            scaled = np.subtract(image, black, dtype=np.float32, order="C")
            scaled /= white - black
        # Overshoot is kept, but an outlier must not dominate the statistics of its window.
        return np.nan_to_num(scaled, copy=False, posinf=1, neginf=0).clip(-1, 2, out=scaled)

    def to_uint8(self, image: np.ndarray) -> np.ndarray:
        """Like `normalise`, but return contiguous uint8. A uint8 image keeps its values."""
        if image.dtype == np.uint8:
            return np.ascontiguousarray(image)
        return cv2.convertScaleAbs(np.maximum(self.normalise(image), 0), alpha=255)

    def _update_range(self, image: np.ndarray) -> None:
        values = image if image.dtype in (np.uint16, np.int16) else image.astype(np.float32)
        if image.dtype.kind == "f" and not (is_finite := np.isfinite(values)).all():
            if not is_finite.any():
                return
            values[~is_finite] = np.median(values[is_finite])
        # Unlike a percentile, a median filter removes hot pixels and dead rows, not a small target.
        values = cv2.medianBlur(np.ascontiguousarray(values), 3)
        if min(values.shape[:2]) > 2:
            values = values[1:-1, 1:-1]
        self._minimum = min(self._minimum, float(values.min()))
        self._maximum = max(self._maximum, float(values.max()))

    def _estimate_levels(self, overshoot: float) -> tuple[float, float]:
        peak, span = max(self._maximum, 0) / (1 + overshoot), self._maximum - self._minimum
        white = 1.0 if peak <= 1 else 2.0 ** max(math.ceil(math.log2(peak + 1)), 8) - 1
        is_narrow = span < white * (_MIN_UNIT_RANGE_FRACTION if white == 1 else _MIN_RANGE_FRACTION)
        if span > 0 and (is_narrow or self._minimum < -overshoot * white):
            return self._minimum, self._maximum
        return 0.0, white


def normalise_image(image: np.ndarray) -> np.ndarray:
    """Validate a single image, and scale it to black at 0 and white at 1.

    Args:
        image: Grey, BGR or BGRA, of any real dtype.

    Returns:
        Contiguous float32, (H, W) or (H, W, 3).
    """
    return IntensityNormaliser().normalise(validate_image(image))
