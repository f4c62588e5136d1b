"""The Teager-Kaiser operator and its extension to images, the energy tensor."""

import numpy as np
from numpy.typing import ArrayLike

from tracker.quadratic.operator import QuadraticOperator
from tracker.quadratic.structure import TensorOperator

_PREVIOUS, _CURRENT, _NEXT = np.eye(3)
_CENTRAL_DIFFERENCE = (_NEXT - _PREVIOUS) / 2

TEAGER_KAISER = QuadraticOperator.from_products((_CURRENT, _CURRENT), (-_PREVIOUS, _NEXT))

# The diagonal is Teager-Kaiser along each axis, and the off-diagonal is sx·sy − s·sxy by central
# differences. With these stencils the tensor of a plane wave has rank one at every frequency.
ENERGY_TENSOR = TensorOperator(
    xx=TEAGER_KAISER.along(1, 2),
    xy=QuadraticOperator.from_products(
        (np.outer(_CURRENT, _CENTRAL_DIFFERENCE), np.outer(_CENTRAL_DIFFERENCE, _CURRENT)),
        (-np.outer(_CURRENT, _CURRENT), np.outer(_CENTRAL_DIFFERENCE, _CENTRAL_DIFFERENCE)),
    ),
    yy=TEAGER_KAISER.along(0, 2),
)


def teager_kaiser(signal: ArrayLike, axis: int = -1) -> np.ndarray:
    """Compute the Teager-Kaiser energy along one axis. For A·cos(ωt + φ) it is A²·sin²ω.

        s(t)² − s(t−1)·s(t+1)

    Source: Felsberg, "On Second Order Operators and Quadratic Operators".

    Args:
        signal: Real values of any shape. The borders are mirrored.
        axis: The axis of t.

    Returns:
        The energy, in the shape of `signal`.
    """
    return TEAGER_KAISER.along(axis, np.ndim(signal)).apply(signal)


def energy_tensor(image: ArrayLike, window: int = 1) -> np.ndarray:
    """Compute the energy tensor at each pixel.

        ∇s·∇sᵀ − s·Hs, where H is the Hessian

    For A·cos(ux + vy + φ) it is A²·kkᵀ with k = (sin u, sin v), independent of the phase. Unlike
    the structure tensor it depends on a constant offset, so band-pass filter the image first.

    Source: Felsberg, "On Second Order Operators and Quadratic Operators".

    Args:
        image: Grey, (H, W).
        window: The side of the averaging window in pixels.

    Returns:
        (H, W, 2, 2), with x before y.
    """
    return ENERGY_TENSOR.apply(image, window)
