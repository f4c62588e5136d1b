"""Whole-image descriptors: log-covariances of patches of the L2ECM image."""

from collections.abc import Sequence

import cv2
import numpy as np

from tracker.errors import InputError
from tracker.features.cues import compute_cue_planes, validate_cues
from tracker.features.intensity import normalise_image
from tracker.features.windows import (
    compute_window_statistics,
    get_packed_size,
    make_inner_windows,
    require_positive_integers,
)
from tracker.kernels.logarithm import MAX_MATRIX_SIZE

_EPSILON = 1e-3  # Suits both normalised-variance images and their log-covariances.
_MIN_DEVIATION = 1e-6


def convert_to_grey(image: np.ndarray) -> np.ndarray:
    """Convert BGR (H, W, 3) to grey (H, W). A grey image is returned unchanged."""
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if image.ndim == 3 else image


def standardise_image(image: np.ndarray) -> np.ndarray:
    """Return `image` as float32, scaled so that its grey levels have mean 0 and variance 1."""
    normalised = normalise_image(image)
    mean, deviation = cv2.meanStdDev(convert_to_grey(normalised))
    return (normalised - mean.item()) / max(deviation.item(), _MIN_DEVIATION)


def require_size(image: np.ndarray, width: int, height: int, name: str = "The image") -> None:
    """Raise InputError, calling the image `name`, if it is smaller than `width`×`height`."""
    if image.shape[1] < width or image.shape[0] < height:
        raise InputError(
            f"{name} is {image.shape[1]}x{image.shape[0]} pixels, "
            f"smaller than the {width}x{height} window."
        )


def compute_patch_descriptors(
    image: np.ndarray,
    cues: Sequence[str],
    window: int,
    stride: int,
    *,
    grid: int = 2,
    means: bool = False,
) -> np.ndarray:
    """Describe each patch of an image by the log-covariance of its L2ECM channels.

    Args:
        image: A standardised float32 image, grey or BGR.
        cues: At most 6 cue names. n cues give m = n(n+1)/2 L2ECM channels.
        window: The min_side of the L2ECM window in pixels.
        stride: The sampling step of the L2ECM image in pixels.
        grid: The number of patches along each min_side.
        means: Append the m channel means to each descriptor.

    Returns:
        Float32 (grid², m(m+1)/2), or m columns more with `means`, in row-major patch order.

    Raises:
        InputError: A parameter is invalid, or the image is too small for the grid.
    """
    channel_count = get_packed_size(len(validate_cues(cues)))
    if channel_count > MAX_MATRIX_SIZE:
        raise InputError(
            f"{len(cues)} cues give {channel_count} channels; the limit is {MAX_MATRIX_SIZE}."
        )
    require_positive_integers(window=window, stride=stride, grid=grid)
    min_side = window + (grid - 1) * stride
    require_size(image, min_side, min_side)

    planes = compute_cue_planes(image, cues)
    windows = make_inner_windows(planes, (window, window), (stride, stride))
    l2ecm = compute_window_statistics(planes, *windows, epsilon=_EPSILON, planar=True)
    patch_size = l2ecm.shape[1] // grid, l2ecm.shape[2] // grid
    patches, _ = make_inner_windows(l2ecm, patch_size, patch_size)
    descriptors = compute_window_statistics(
        l2ecm, patches, (grid, grid), epsilon=_EPSILON, means=means
    )
    return descriptors.reshape(grid * grid, -1)
