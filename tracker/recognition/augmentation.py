"""Data augmentation for the person detector, at near and far scale."""

import cv2
import numpy as np

_MAX_SHIFT_PX, _MAX_RESCALE = 3, 0.03  # About the quantisation error of the scan.
_MIDDLE_ZOOM, _FAR_ZOOM = 0.6, 0.4
_MAX_WIDENING = 0.25  # An elevated camera foreshortens people.
_SHADE_GAIN, _SHADE_OFFSET = (0.2, 0.6), (0.03, 0.2)


def augment_near(example: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the positive example and a copy with jittered position and scale."""
    return [example, _jitter(example, 0, rng)]


def augment_far(example: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return two blurred copies of an example in [0, 1]; the second is also darker and wider."""
    middle = _blur(_jitter(example, 0, rng), _MIDDLE_ZOOM)
    far = _blur(_jitter(example, rng.uniform(0, _MAX_WIDENING), rng), _FAR_ZOOM)
    return [middle, far * rng.uniform(*_SHADE_GAIN) + rng.uniform(*_SHADE_OFFSET)]


def _jitter(image: np.ndarray, widening: float, rng: np.random.Generator) -> np.ndarray:
    size = image.shape[1], image.shape[0]
    scale = np.array([1 + widening, 1]) * (1 + rng.uniform(-_MAX_RESCALE, _MAX_RESCALE))
    shift = (1 - scale) * size / 2 + rng.uniform(-_MAX_SHIFT_PX, _MAX_SHIFT_PX, 2)
    matrix = np.column_stack([np.diag(scale), shift])
    return cv2.warpAffine(
        image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )


def _blur(image: np.ndarray, zoom: float) -> np.ndarray:
    downsampled = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return cv2.resize(downsampled, (image.shape[1], image.shape[0]))
