"""Colours, font sizes and line thicknesses."""

import math
from typing import NamedTuple, Self

from tracker.video.frames import Size

type Colour = tuple[int, int, int]
"""8-bit sRGB, in OpenCV's order: blue, green, red."""

WHITE: Colour = (255, 255, 255)
BLACK: Colour = (0, 0, 0)
REGULAR_WEIGHT, SEMIBOLD_WEIGHT = 400, 600

MIN_FONT_SIZE = 9
FONT_SIZE_FRACTION = 1 / 64
"""The default font size, as a fraction of the square root of the image area."""
MIN_SEMIBOLD_FONT_SIZE = 21


class Style(NamedTuple):
    """The dimensions that the annotators share, in pixels.

    Attributes:
        font_size: The height of the text above its baseline.
        font_weight: From 100 to 1000, as in CSS. Only variable fonts respond to it.
        padding: The space between text and each edge of its background.
        box_thickness: The thickness of a box's outline.
        line_thickness: The thickness of trails and leader lines.
        label_gap: The distance between a box and its label.
    """

    font_size: int
    font_weight: int
    padding: int
    box_thickness: int
    line_thickness: int
    label_gap: int

    @classmethod
    def from_font_size(cls, font_size: int) -> Self:
        """Derive the other dimensions from `font_size`, in pixels."""
        box_thickness = max(2, round(font_size / 5))
        return cls(
            font_size,
            font_weight=SEMIBOLD_WEIGHT if font_size >= MIN_SEMIBOLD_FONT_SIZE else REGULAR_WEIGHT,
            padding=round(0.4 * font_size),
            box_thickness=box_thickness,
            line_thickness=box_thickness // 2,
            label_gap=2 * box_thickness + 2,
        )

    @classmethod
    def from_image_size(cls, size: Size) -> Self:
        """Scale all dimensions with an image's `size`: width and height in pixels."""
        font_size = round(FONT_SIZE_FRACTION * math.sqrt(math.prod(size)))
        return cls.from_font_size(max(font_size, MIN_FONT_SIZE))

    @property
    def line_height(self) -> int:
        """The height of one line of text, with its padding."""
        return self.font_size + 2 * self.padding


def parse_hex_colour(text: str) -> Colour:
    """Convert a CSS colour of the form `#rrggbb` to blue, green and red."""
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return blue, green, red
