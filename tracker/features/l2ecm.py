"""The L2ECM image (Li and Wang): the logarithm of each pixel's local covariance."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Real

import cv2
import numpy as np

from tracker.errors import InputError
from tracker.features.cues import DEFAULT_CUES, MAX_CUE_RADIUS, compute_cue_planes, validate_cues
from tracker.features.intensity import normalise_image
from tracker.features.windows import (
    Windows,
    compute_window_statistics,
    get_packed_size,
    require_positive_integers,
)
from tracker.kernels.jit import get_thread_count
from tracker.kernels.logarithm import MAX_MATRIX_SIZE

MAX_OUTPUT_BYTES = 16 << 30
_MAX_MAGNITUDE = 1e100
# Threads process horizontal bands. The partition, and so the result, is independent of the thread
# count. Each band restarts the running sums, so it has a minimum height in windows.
_BAND_OUTPUT_PIXELS = 20_000
_MIN_BAND_WINDOWS = 2


def local_log_covariance(
    features: np.ndarray, window: int = 7, stride: int = 1, epsilon: float = 1e-3
) -> np.ndarray:
    """Compute log(C + epsilon·I) at each pixel, where C is the covariance of its window.

    C is normalised by the window's pixel count. Its logarithm's upper triangle is packed in column
    order with √2 on the off-diagonal entries, so Euclidean distance is Log-Euclidean distance.
    Large inputs use `NUMBA_NUM_THREADS` threads, by default one per core.

    Source: Li and Wang, "Local Log-Euclidean Covariance Matrix (L2ECM) for Image Representation
    and Its Applications".

    Args:
        features: (H, W, n) finite real values, with n <= 24.
        window: The side of the window in pixels. A window is truncated at the border; an even one
            extends one pixel further up and left.
        stride: The result equals the dense result's `[::stride, ::stride]`.
        epsilon: The regularisation added to the diagonal of C.

    Returns:
        (⌈H/stride⌉, ⌈W/stride⌉, n(n+1)/2): float32 for float32, float16 and 8- or 16-bit integer
        input, and float64 otherwise.

    Raises:
        InputError: An argument is invalid, or the result would exceed 16 GiB.
    """
    features = np.asarray(features)
    if features.ndim != 3 or features.size == 0 or features.dtype.kind not in "buif":
        raise InputError(
            "`features` must be real numbers of shape (height, width, n), "
            f"not {features.dtype} of shape {features.shape}."
        )
    if features.shape[2] > MAX_MATRIX_SIZE:
        raise InputError(
            f"`features` has {features.shape[2]} channels; the limit is {MAX_MATRIX_SIZE}."
        )
    dtype = np.float32 if np.can_cast(features.dtype, np.float32) else np.float64

    def get_planes(top: int, bottom: int) -> np.ndarray:
        band: np.ndarray = np.ascontiguousarray(features[top:bottom], dtype)
        planes = cv2.transpose(band.reshape(-1, band.shape[2])).reshape(-1, *band.shape[:2])
        if not -_MAX_MAGNITUDE < float(planes.min()) <= float(planes.max()) < _MAX_MAGNITUDE:
            raise InputError(f"`features` must be finite and within ±{_MAX_MAGNITUDE:g}.")
        return planes

    return _compute_in_bands(get_planes, features.shape, dtype, window, stride, epsilon)


def l2ecm_image(
    image: np.ndarray,
    cues: Sequence[str] = DEFAULT_CUES,
    window: int = 7,
    stride: int = 1,
    epsilon: float = 1e-3,
) -> np.ndarray:
    """Compute the L2ECM image: `local_log_covariance` of an image's cues.

    Source: Li and Wang, "Local Log-Euclidean Covariance Matrix (L2ECM) for Image Representation
    and Its Applications".

    Args:
        image: Grey (H, W), BGR or BGRA, of any real dtype. It is first scaled to [0, 1].
        cues: n cue names, such as "I" or "|Ix|", with n <= 24.
        window: The side of the covariance window in pixels.
        stride: The sampling step in pixels.
        epsilon: The regularisation added to the diagonal of each covariance.

    Returns:
        Float32 (⌈H/stride⌉, ⌈W/stride⌉, n(n+1)/2).

    Raises:
        InputError: An argument is invalid, or the result would exceed 16 GiB.
    """
    cues, normalised = validate_cues(cues), normalise_image(image)

    def get_planes(top: int, bottom: int) -> np.ndarray:
        top_padding = min(top, MAX_CUE_RADIUS)
        planes = compute_cue_planes(normalised[top - top_padding : bottom + MAX_CUE_RADIUS], cues)
        return np.ascontiguousarray(planes[:, top_padding : top_padding + bottom - top])

    return _compute_in_bands(
        get_planes, (*normalised.shape[:2], len(cues)), np.float32, window, stride, epsilon
    )


def _compute_in_bands(
    get_planes: Callable[[int, int], np.ndarray],
    shape: tuple[int, ...],
    dtype: type,
    window: int,
    stride: int,
    epsilon: float,
) -> np.ndarray:
    """Compute the log-covariances; `get_planes(top, bottom)` returns the cues of those rows."""
    require_positive_integers(window=window, stride=stride)
    if not isinstance(epsilon, Real) or not 0 <= epsilon < _MAX_MAGNITUDE:
        raise InputError(f"`epsilon` must be a finite number >= 0, not {epsilon!r}.")
    height, width, cue_count = shape
    # A window or stride beyond these limits gives the same result.
    window, stride = min(int(window), 2 * max(height, width)), min(int(stride), max(height, width))
    out_shape = (math.ceil(height / stride), math.ceil(width / stride), get_packed_size(cue_count))
    if math.prod(out_shape) * np.dtype(dtype).itemsize > MAX_OUTPUT_BYTES:
        raise InputError(
            f"A result of shape {out_shape} exceeds {MAX_OUTPUT_BYTES >> 30} GiB: "
            "use a larger stride or fewer cues."
        )
    out = np.empty(out_shape, dtype)
    band_rows = math.ceil(
        max(_BAND_OUTPUT_PIXELS / out_shape[1], _MIN_BAND_WINDOWS * window / stride)
    )

    def compute_band(first_row: int) -> None:
        band = out[first_row : first_row + band_rows]
        window_top = first_row * stride - window // 2
        top, bottom = (
            max(window_top, 0),
            min(window_top + (len(band) - 1) * stride + window, height),
        )
        windows = Windows(window_top - top, -(window // 2), window, window, stride, stride)
        compute_window_statistics(
            get_planes(top, bottom), windows, band.shape[:2], epsilon=epsilon, out=band
        )

    first_rows = range(0, len(out), band_rows)
    worker_count = min(get_thread_count(), len(first_rows))
    with ThreadPoolExecutor(worker_count) as pool:
        list((pool.map if worker_count > 1 else map)(compute_band, first_rows))
    return out
