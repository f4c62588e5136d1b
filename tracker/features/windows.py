"""Covariance statistics of a grid of windows, used for pixels, cells, blocks and regions."""

from numbers import Integral

import numpy as np

from tracker.errors import InputError
from tracker.kernels.moments import Windows, compute_window_moments

__all__ = [
    "Windows",
    "compute_window_statistics",
    "get_packed_size",
    "make_inner_windows",
    "require_positive_integers",
]

# Keeps the logarithm of a constant window finite when epsilon is 0.
_MIN_EPSILON = 1e-30


def require_positive_integers(**values: object) -> None:
    """Raise InputError, naming the keyword, if a value is not an integer >= 1."""
    for name, value in values.items():
        if not isinstance(value, Integral) or value < 1:
            raise InputError(f"`{name}` must be an integer >= 1, not {value!r}.")


def get_packed_size(n: int) -> int:
    """Return the number of entries in the upper triangle of an n×n matrix."""
    return n * (n + 1) // 2


def make_inner_windows(
    planes: np.ndarray, size: tuple[int, int], stride: tuple[int, int] = (1, 1)
) -> tuple[Windows, tuple[int, int]]:
    """Build the grid of all windows that lie entirely inside an image.

    Args:
        planes: (n, H, W).
        size: The height and width of a window in pixels.
        stride: The vertical and horizontal step in pixels.

    Returns:
        The geometry of the windows, and the grid's (rows, columns).
    """
    rows, columns = (
        (length - window) // step + 1
        for length, window, step in zip(planes.shape[1:], size, stride, strict=True)
    )
    return Windows(0, 0, *map(int, size), *map(int, stride)), (rows, columns)


def compute_window_statistics(
    planes: np.ndarray,
    windows: Windows,
    shape: tuple[int, int],
    *,
    epsilon: float,
    relative_epsilon: float = 0.0,
    log: bool = True,
    means: bool = False,
    planar: bool = False,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Compute the packed log-covariance of each window of a grid, without validation.

    Args:
        planes: Finite, contiguous, writable float32 or float64 (n, H, W), with n <= 24.
        windows: The origin, size and stride of the windows.
        shape: The grid's (rows, columns).
        epsilon: Added to the diagonal of each covariance.
        relative_epsilon: This multiple of the mean variance is also added, which bounds the
            condition number.
        log: If false, return the covariances without the matrix logarithm.
        means: Append the n means to each window's channels.
        planar: Put the channel axis first.
        out: A contiguous array for the result.

    Returns:
        (rows, columns, channels), or (channels, rows, columns) if `planar`, in the dtype of
        `planes`. There are n(n+1)/2 channels, plus n if `means`.
    """
    channel_count = get_packed_size(len(planes)) + len(planes) * means
    if out is None:
        out = np.empty((channel_count, *shape) if planar else (*shape, channel_count), planes.dtype)
    flat = out.reshape((channel_count, -1) if planar else (-1, channel_count))
    ridge = (max(float(epsilon), _MIN_EPSILON), float(relative_epsilon))
    compute_window_moments(
        planes, windows, (int(shape[0]), int(shape[1])), ridge, log, planar, flat
    )
    return out
