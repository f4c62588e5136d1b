"""The image pyramid of the person detector."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from tracker.errors import InputError
from tracker.recognition.blocks import WINDOW_HEIGHT, WINDOW_WIDTH, compress_gamma
from tracker.recognition.descriptors import require_size

SCALE_STEP = 1.05
_MIN_SCALE_STEP = 1.01
_MAX_LEVEL_PIXELS = 64_000_000


def generate_pyramid(
    image: np.ndarray, first_scale: float = 1.0, scale_step: float = SCALE_STEP, margin: int = 0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Downsample an image repeatedly, while a detection window fits.

    Args:
        image: Grey or BGR, at least 64×128 pixels.
        first_scale: The first level's scale; below 1 it is upsampled.
        scale_step: The ratio between the scales of consecutive levels.
        margin: The replicated border added to each level, in its pixels.

    Yields:
        A gamma-compressed grey level, and its (x, y) scale in image pixels per level pixel.
    """
    source = compress_gamma(image)
    require_size(source, WINDOW_WIDTH, WINDOW_HEIGHT)
    if not scale_step >= _MIN_SCALE_STEP:
        raise InputError(f"`scale_step` must be at least {_MIN_SCALE_STEP}, not {scale_step}.")
    if first_scale < math.sqrt(source.size / _MAX_LEVEL_PIXELS):
        raise InputError(
            f"The first pyramid level, at scale {first_scale:.3g}, would exceed "
            f"{_MAX_LEVEL_PIXELS:,} pixels: raise the minimum height."
        )
    full_size, scale = np.array(source.shape[::-1]), first_scale
    while True:
        width, height = (round(side / scale) for side in full_size)
        if width + 2 * margin < WINDOW_WIDTH or height + 2 * margin < WINDOW_HEIGHT:
            return
        while len(source) >= 2 * height:  # Bilinear downsampling by more than 2 would alias.
            half_size = source.shape[1] // 2, source.shape[0] // 2
            source = cv2.resize(source, half_size, interpolation=cv2.INTER_AREA)
        level = cv2.resize(source, (width, height))
        yield np.pad(level, margin, "edge") if margin else level, full_size / (width, height)
        scale *= scale_step
