"""The OpenCV window's drawing interface, an adapter over `tracker.drawing`."""

from collections.abc import Sequence

import cv2
import numpy as np

from tracker.box import Box
from tracker.drawing.annotators import AnnotatedBox, BannerAnnotator, BoxAnnotator, LabelAnnotator
from tracker.drawing.style import BLACK, WHITE, Colour, Style
from tracker.drawing.surface import BgrSurface
from tracker.drawing.text import measure_text_width, truncate_text, wrap_items
from tracker.video.frames import get_image_size


class Canvas(BgrSurface):
    """A surface with one style. `text_px` is the font size; the default scales with `image`."""

    def __init__(self, image: np.ndarray, text_px: int | None = None) -> None:
        super().__init__(image)
        self.style = (
            Style.from_font_size(text_px)
            if text_px
            else Style.from_image_size(get_image_size(image))
        )
        self.line_height = self.style.line_height
        self.stroke, self.thin_stroke = self.style.box_thickness, self.style.line_thickness

    def text_width(self, text: str) -> int:
        return measure_text_width(text, self.style)

    def shortened(self, text: str, width: int) -> str:
        return truncate_text(text, width, self.style)

    def wrapped(self, items: Sequence[str]) -> list[str]:
        return wrap_items(items, self.width, self.style)

    def label(self, text: str, box: Box, colour: Colour) -> None:
        annotator = LabelAnnotator(self.style, protect_boxes=False)
        annotator.annotate(self, [AnnotatedBox(box, colour, text)])

    def tag(self, text: str, x: float, y: float, colour: Colour | None = None) -> None:
        """Draw black text on `colour`, or else white text on a darkened background."""
        region = self.layout.fit_inside(x, y, self.text_width(text), self.line_height)
        self.layout.text_regions.append(region)
        if colour:
            self.draw_label(text, region, colour, self.style)
        else:
            self.draw_caption(text, region, self.style)

    def banner(self, items: Sequence[str], at_bottom: bool = False) -> None:
        BannerAnnotator(self.style).annotate(self, items, at_bottom)

    def rectangle(self, box: Box, colour: Colour, thickness: int) -> None:
        BoxAnnotator(thickness).annotate(self, [AnnotatedBox(box, colour)])

    def path(self, points: Sequence[tuple[float, float]], colour: Colour, thickness: int) -> None:
        self.draw_polyline(np.round(points), colour, thickness)

    def draw_selection_handles(self, box: Box) -> None:
        """Draw a white square just outside each corner of `box`."""
        side = 2 * self.stroke + 1
        for x in (box.x - side, box.x + box.width):
            for y in (box.y - side, box.y + box.height):
                if -side <= x <= self.width and -side <= y <= self.height:
                    square = round(x), round(y), side + 1, side + 1
                    cv2.rectangle(self.image, square, WHITE, cv2.FILLED)
                    cv2.rectangle(self.image, square, BLACK)
