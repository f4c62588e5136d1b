"""Frame wrappers: an image shared between targets, and one converted only where it is read."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np

TILE_PX = 64


class SharedImage:
    """An 8-bit image whose scaled copies are cached, and shared between threads."""

    def __init__(self, image: np.ndarray) -> None:
        self.shape, self._image = image.shape, image
        self._copies: dict[float, Pixels] = {}
        self._lock = threading.Lock()

    def read_region(self, left: float, top: float, right: float, bottom: float) -> np.ndarray:
        """Return the full-size array, valid only within these bounds, in pixels.

        Bounds outside the image are clamped to its edge.
        """
        return self._image

    def to_array(self) -> np.ndarray:
        """Return the full-size array, valid everywhere."""
        return self.read_region(0, 0, self.shape[1], self.shape[0])

    def get_scaled_copy(self, scale: float) -> Pixels:
        """Return the cached copy resized by `scale`."""
        with self._lock:
            if scale not in self._copies:
                self._copies[scale] = self._create_copy(scale)
        return self._copies[scale]

    def _create_copy(self, scale: float) -> Pixels:
        return _resize_image(self._image, scale)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.array, (self.to_array(),)


class LazyImage(SharedImage):
    """A BGR image that is converted tile by tile, on first access.

    Args:
        height: In pixels.
        width: In pixels.
        convert_region: Returns the pixels for tile-aligned row and column slices. It must be
            deterministic.
    """

    def __init__(
        self, height: int, width: int, convert_region: Callable[[slice, slice], np.ndarray]
    ) -> None:
        super().__init__(np.empty((0, 0, 3), np.uint8))
        self.shape, self._convert_region = (height, width, 3), convert_region
        self._is_unconverted = np.ones((_count_tiles(height), _count_tiles(width)), bool)

    def read_region(self, left: float, top: float, right: float, bottom: float) -> np.ndarray:
        rows = _get_tile_range(top, bottom, self.shape[0])
        columns = _get_tile_range(left, right, self.shape[1])
        with self._lock:
            tile_rows, tile_columns = self._is_unconverted[rows, columns].nonzero()
            if len(tile_rows):
                self._convert_tiles(
                    _get_bounding_range(tile_rows, rows.start),
                    _get_bounding_range(tile_columns, columns.start),
                )
        return self._image

    def _convert_tiles(self, rows: slice, columns: slice) -> None:
        region = _get_pixel_range(rows, self.shape[0]), _get_pixel_range(columns, self.shape[1])
        pixels = self._convert_region(*region)
        if pixels.shape == self.shape:
            self._image = np.ascontiguousarray(pixels)
        else:
            self._image = self._image if self._image.size else np.empty(self.shape, np.uint8)
            self._image[region] = pixels
        self._is_unconverted[rows, columns] = False

    def _create_copy(self, scale: float) -> LazyImage:
        """Most copies are never read, so the copy is lazy too."""
        convert_region, (height, width, _) = self._convert_region, self.shape
        if scale == 1:
            return LazyImage(height, width, convert_region)
        get_resized = cache(
            lambda: _resize_image(convert_region(slice(0, height), slice(0, width)), scale)
        )
        return LazyImage(
            round(height * scale), round(width * scale), lambda *region: get_resized()[region]
        )


Pixels = np.ndarray | SharedImage


def copy_frame(frame: Pixels, scale: float) -> Pixels:
    """Return a copy of `frame`, resized by `scale`, that stays valid if its array is reused."""
    return (
        frame.get_scaled_copy(scale)
        if isinstance(frame, SharedImage)
        else _resize_image(frame, scale)
    )


def _resize_image(image: np.ndarray, scale: float) -> np.ndarray:
    return cv2.resize(image, None, None, scale, scale)


def _count_tiles(length: int) -> int:
    """The last tile includes the remainder: FFmpeg rounds a narrow strip's colours differently."""
    return max(length // TILE_PX, 1)


def _get_tile_range(low: float, high: float, length: int) -> slice:
    last_tile = _count_tiles(length) - 1
    first, last = (int(min(max(bound / TILE_PX, 0), last_tile)) for bound in (low, high))
    return slice(first, last + 1)


def _get_pixel_range(tiles: slice, length: int) -> slice:
    is_last = tiles.stop == _count_tiles(length)
    return slice(tiles.start * TILE_PX, length if is_last else tiles.stop * TILE_PX)


def _get_bounding_range(tiles: np.ndarray, offset: int) -> slice:
    indices = tiles.tolist()
    return slice(offset + min(indices), offset + max(indices) + 1)
