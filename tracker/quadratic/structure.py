"""The structure tensor as a sum of squared filters, and corner measures derived from it."""

from numbers import Integral
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tracker.errors import InputError
from tracker.quadratic.operator import QuadraticOperator, as_float_array

# Derivatives along x, unscaled. Their transposes are those along y, which points down.
SOBEL = np.outer([1, 2, 1], [-1, 0, 1])
SCHARR = np.outer([3, 10, 3], [-1, 0, 1])
_DERIVATIVES = frozendict(sobel=SOBEL / 8, scharr=SCHARR / 32)  # Normalised to unit gain.


class TensorOperator(NamedTuple):
    """The three operators that give a symmetric 2×2 tensor at each pixel."""

    xx: QuadraticOperator
    xy: QuadraticOperator
    yy: QuadraticOperator

    def apply(self, image: ArrayLike, window: int = 1) -> np.ndarray:
        """Return the (H, W, 2, 2) tensors of a grey image, averaged over a square `window`."""
        image = as_float_array(image, "image")
        if not isinstance(window, Integral) or window < 1:
            raise InputError(f"`window` must be an integer of at least 1, not {window}.")
        if image.ndim == 2 and min(image.shape) < window:
            raise InputError(
                f"The {image.shape[1]}x{image.shape[0]} image is smaller than the "
                f"{window}x{window} window."
            )
        xx, xy, yy = (cv2.blur(entry.apply(image), (window, window)) for entry in self)
        return cv2.merge([xx, xy, xy, yy]).reshape(*image.shape, 2, 2)


def structure_tensor(image: ArrayLike, window: int = 3, derivative: str = "sobel") -> np.ndarray:
    """Compute the structure tensor as sums of squared linear filters.

        T = the mean of ∇s·∇sᵀ over each pixel's window

    Source: Felsberg, "On Second Order Operators and Quadratic Operators".

    Args:
        image: Grey, (H, W).
        window: The side of the averaging window in pixels.
        derivative: "sobel" or "scharr", normalised to respond with 1 to a unit slope.

    Returns:
        (H, W, 2, 2), with x before y.
    """
    if derivative not in _DERIVATIVES:
        raise InputError(f"Unknown derivative {derivative!r}: choose sobel or scharr.")
    dx, dy = _DERIVATIVES[derivative], _DERIVATIVES[derivative].T
    entries = map(QuadraticOperator.from_products, [(dx, dx), (dx, dy), (dy, dy)])
    return TensorOperator(*entries).apply(image, window)


def harris(tensors: ArrayLike, k: float = 0.04) -> np.ndarray:
    """Compute the Harris response, which is positive at corners and negative at edges.

        det T − k·(trace T)²

    Source: Harris and Stephens (1988).

    Args:
        tensors: T, (..., 2, 2).
        k: The sensitivity parameter.

    Returns:
        The responses, (...).
    """
    determinant, trace = _compute_invariants(tensors)
    return determinant - k * trace**2


def foerstner(tensors: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Compute Förstner's weight and roundness, both 0 where the image is constant.

        w = det T / trace T, q = 4·det T / (trace T)²

    Source: Förstner and Gülch (1987).

    Args:
        tensors: T, (..., 2, 2).

    Returns:
        w and q, each (...).
    """
    determinant, trace = _compute_invariants(tensors)
    trace = np.where(trace > 0, trace, np.inf)
    weight = determinant / trace
    return weight, 4 * weight / trace


def _compute_invariants(tensors: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    tensors = as_float_array(tensors, "tensors")
    if tensors.shape[-2:] != (2, 2):
        raise InputError(f"`tensors` must have shape (..., 2, 2), not {tensors.shape}.")
    xx, xy, yy = tensors[..., 0, 0], tensors[..., 0, 1], tensors[..., 1, 1]
    return xx * yy - xy * xy, xx + yy
