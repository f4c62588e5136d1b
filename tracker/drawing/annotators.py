"""The annotators: each draws one element, in place, on a surface."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tracker.box import Box
from tracker.drawing.style import BLACK, Colour, Style
from tracker.drawing.surface import BgrSurface, Surface
from tracker.drawing.text import measure_text_width, wrap_items

type Points = np.ndarray | Sequence[tuple[float, float]]


class AnnotatedBox(NamedTuple):
    """What to draw for one object.

    Attributes:
        box: In the surface's pixels.
        colour: Of the outline, the trail and the label's background.
        label: One line of text in any script; empty for no label.
        trail: (n, 2) of x and y in the surface's pixels; empty for no trail.
    """

    box: Box
    colour: Colour
    label: str = ""
    trail: Points = ()


class Annotator(Protocol):
    def annotate(self, surface: Surface, objects: Sequence[AnnotatedBox]) -> None:
        """Draw this annotator's element of each of `objects` on `surface`."""


@dataclass(frozen=True)
class BoxAnnotator:
    """Draws box outlines.

    Attributes:
        thickness: In pixels.
        has_border: Whether a black 1 px border keeps the outline visible on any background.
        is_outside: Whether the outline surrounds the box. Otherwise it is centred on its edges.
    """

    thickness: int
    has_border: bool = True
    is_outside: bool = False

    def annotate(self, surface: Surface, objects: Sequence[AnnotatedBox]) -> None:
        """Draw the box of each of `objects` on `surface`."""
        thickness = self.thickness
        before, after = (thickness - 1) // 2, (thickness + 1) // 2
        if self.is_outside:
            before = after = thickness
        for item in objects:
            left, top, right, bottom = map(round, item.box.corners)
            left, top, right, bottom = left - before, top - before, right + after, bottom + after
            if self.has_border:
                border = left - 1, top - 1, right + 1, bottom + 1
                surface.draw_rectangle(border, BLACK, thickness + 2)
            surface.draw_rectangle((left, top, right, bottom), item.colour, thickness)


@dataclass(frozen=True)
class TrailAnnotator:
    """Draws trails as polylines that are `thickness` pixels thick."""

    thickness: int

    def annotate(self, surface: Surface, objects: Sequence[AnnotatedBox]) -> None:
        """Draw the trail of each of `objects` on `surface`."""
        for item in objects:
            if len(item.trail):
                surface.draw_polyline(item.trail, item.colour, self.thickness)


@dataclass(frozen=True)
class LabelAnnotator:
    """Draws labels next to their boxes, avoiding other boxes and text.

    Attributes:
        style: The font and the spacing.
        prefer_below: Whether to try the position below a box before the one above it.
        protect_boxes: Whether these boxes are added to those that no label may occlude.
    """

    style: Style
    prefer_below: bool = False
    protect_boxes: bool = True

    def annotate(self, surface: Surface, objects: Sequence[AnnotatedBox]) -> None:
        """Draw the label of each of `objects` on `surface`. A displaced one gets a leader line."""
        style, layout = self.style, surface.layout
        if self.protect_boxes:
            layout.target_boxes += [item.box for item in objects]
        for box, colour, label, _ in objects:
            width = measure_text_width(label, style)
            if label and (placement := layout.place_label(box, width, style, self.prefer_below)):
                region, is_adjacent = placement
                if not is_adjacent:
                    edge_y = box.y if region.y < box.y else box.y + box.height
                    leader_line = np.round([(box.x, edge_y), (box.x, region.centre[1])])
                    surface.draw_polyline(leader_line, colour, style.line_thickness)
                surface.draw_label(label, region, colour, style)


@dataclass(frozen=True)
class BannerAnnotator:
    """Draws white text in `style` on a darkened strip across a BGR image."""

    style: Style

    def measure_height(self, surface: Surface, items: Sequence[str]) -> int:
        """Return the height in pixels of a banner of `items` on `surface`."""
        return len(wrap_items(items, surface.width, self.style)) * self.style.line_height

    def annotate(self, surface: BgrSurface, items: Sequence[str], at_bottom: bool = False) -> None:
        """Draw `items`, wrapped between items, along the top or the bottom edge of `surface`."""
        lines, line_height = wrap_items(items, surface.width, self.style), self.style.line_height
        top = max(surface.height - len(lines) * line_height, 0) if at_bottom else 0
        for row, line in enumerate(lines):
            region = Box(0, top + row * line_height, surface.width, line_height)
            surface.layout.text_regions.append(region)
            surface.draw_caption(line, region, self.style)
