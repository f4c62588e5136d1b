"""Drawing primitives on a BGR image or on the planes of a YCbCr 4:2:0 frame."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tracker.box import Box
from tracker.drawing.layout import LabelLayout
from tracker.drawing.style import BLACK, WHITE, Colour, Style
from tracker.drawing.text import draw_text
from tracker.video.frames import get_image_size
lazy from tracker.video.colour import ColourTags
lazy from tracker.video.planes import Planes, rgb_to_ycbcr

type PixelValue = int | Colour
"""The value of one pixel of one plane."""

DARKENING_FACTOR = 0.3
_FRACTIONAL_BITS = 4
"""Of the fixed-point coordinates that OpenCV's line drawing takes."""


class Surface(ABC):
    """One frame, drawn on in place. Coordinates are pixels of the full-resolution plane.

    Attributes:
        width: The frame's width in pixels.
        height: The frame's height in pixels.
        layout: The regions that text and targets occupy on this frame.
    """

    def __init__(self, planes: Sequence[np.ndarray], subsampling: Sequence[int]) -> None:
        self._planes, self._subsampling = planes, subsampling
        self.width, self.height = get_image_size(planes[0])
        self.layout = LabelLayout((self.width, self.height), alignment=max(subsampling))

    @abstractmethod
    def _convert_colour(self, colour: Colour) -> Sequence[PixelValue]:
        """Return the pixel value of `colour` in each plane."""

    def _iterate_planes(self, colour: Colour) -> Iterator[tuple[np.ndarray, int, PixelValue]]:
        return zip(self._planes, self._subsampling, self._convert_colour(colour), strict=True)

    def draw_rectangle(self, corners: Sequence[int], colour: Colour, thickness: int) -> None:
        """Draw an outline that extends `thickness` pixels inwards from `corners`.

        Args:
            corners: Left, top, right and bottom; right and bottom are exclusive.
            colour: The outline's colour.
            thickness: In pixels.
        """
        left, top, right, bottom = corners
        # Four filled bars, since OpenCV's thick lines have only odd widths.
        for bar in (
            (left, top, right, top + thickness),
            (left, bottom - thickness, right, bottom),
            (left, top, left + thickness, bottom),
            (right - thickness, top, right, bottom),
        ):
            x0, y0 = max(bar[0], 0), max(bar[1], 0)
            x1, y1 = min(bar[2], self.width) - 1, min(bar[3], self.height) - 1
            if x0 <= x1 and y0 <= y1:
                for plane, factor, value in self._iterate_planes(colour):
                    first, last = (x0 // factor, y0 // factor), (x1 // factor, y1 // factor)
                    cv2.rectangle(plane, first, last, value, cv2.FILLED)

    def draw_polyline(self, points: ArrayLike, colour: Colour, thickness: int) -> None:
        """Draw an open, antialiased polyline.

        Args:
            points: (n, 2) of x and y. Integer coordinates are pixel centres, as in OpenCV.
            colour: The line's colour.
            thickness: In pixels.
        """
        limit = 4 * max(self.width, self.height)  # Distant points overflow OpenCV's integers.
        clipped = np.asarray(points, float).clip(-limit, limit)
        for plane, factor, value in self._iterate_planes(colour):
            fixed_point = (((clipped + 0.5) / factor - 0.5) * 2**_FRACTIONAL_BITS).astype(np.int32)
            plane_thickness = max(thickness // factor, 1)
            cv2.polylines(
                plane, [fixed_point], False, value, plane_thickness, cv2.LINE_AA, _FRACTIONAL_BITS
            )

    def draw_label(self, text: str, region: Box, colour: Colour, style: Style) -> None:
        """Draw black `text` on a background of `colour`, in a `region` from `layout`."""
        left, top, width, _ = map(int, region)
        for (plane, factor, background), foreground in zip(
            self._iterate_planes(colour), self._convert_colour(BLACK), strict=True
        ):
            tile = _render_label(
                text, min(width, self.width), style, factor, background, foreground, plane.dtype
            )
            destination = plane[top // factor :, left // factor :][: len(tile), : tile.shape[1]]
            destination[:] = tile[: len(destination), : destination.shape[1]]


class BgrSurface(Surface):
    """A surface on `image`: (height, width, 3) uint8, in BGR order."""

    def __init__(self, image: np.ndarray) -> None:
        super().__init__([image], subsampling=(1,))
        self.image = image

    def _convert_colour(self, colour: Colour) -> Sequence[PixelValue]:
        return (colour,)

    def draw_caption(self, text: str, region: Box, style: Style) -> None:
        """Darken `region`, whose coordinates are integers, and draw white `text` in it."""
        left, top, width, height = map(int, region)
        background = self.image[top : top + height, left : left + width]
        if background.size:
            background[:] = cv2.convertScaleAbs(background, alpha=DARKENING_FACTOR)
        draw_text(self.image, text, left, top, WHITE, style)


class PlanarSurface(Surface):
    """A surface on a decoded frame, which avoids a lossy round trip through BGR.

    Args:
        planes: Y of an even size, then Cb and Cr of half that size; uint8, or uint16 for HDR.
        colour_tags: The frame's colour matrix, range and transfer function.
    """

    def __init__(self, planes: Planes, colour_tags: ColourTags) -> None:
        super().__init__(planes, subsampling=(1, 2, 2))
        self._colour_tags = colour_tags

    def _convert_colour(self, colour: Colour) -> Sequence[PixelValue]:
        return _convert_to_ycbcr(colour, self._colour_tags)


@lru_cache(64)
def _convert_to_ycbcr(colour: Colour, colour_tags: ColourTags) -> tuple[int, ...]:
    return tuple(rgb_to_ycbcr(colour[::-1], colour_tags))


@lru_cache(256)
def _render_label(
    text: str,
    width: int,
    style: Style,
    subsampling: int,
    background: PixelValue,
    foreground: PixelValue,
    dtype: np.dtype,
) -> np.ndarray:
    """Render one plane of a label."""
    coverage: np.ndarray = np.zeros((style.line_height, width), np.uint8)
    draw_text(coverage, text, 0, 0, WHITE, style)
    if subsampling > 1:
        size = -(-width // subsampling), -(-style.line_height // subsampling)
        coverage = cv2.resize(coverage, size, interpolation=cv2.INTER_AREA)
    return _build_colour_ramp(background, foreground, dtype).take(coverage, axis=0)


@lru_cache(64)
def _build_colour_ramp(start: PixelValue, end: PixelValue, dtype: np.dtype) -> np.ndarray:
    return np.linspace(start, end, 256).round().astype(dtype)
