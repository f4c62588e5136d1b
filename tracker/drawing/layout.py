"""Label placement that avoids boxes and other text."""

from collections.abc import Iterator

from tracker.box import Box
from tracker.drawing.style import Style
from tracker.video.frames import Size

MAX_STACKED_LABELS = 4
"""The number of positions tried above a box, and also below it."""
MAX_LABEL_AREA_FRACTION = 0.05
"""A label may overlap another target's box if its area is at most this fraction of that box's."""


class LabelLayout:
    """Chooses label positions on one frame.

    Args:
        size: The frame's width and height in pixels.
        alignment: Label positions are multiples of this many pixels.

    Attributes:
        target_boxes: The boxes that labels must not occlude.
        text_regions: The regions that already hold text.
    """

    def __init__(self, size: Size, alignment: int = 1) -> None:
        self._frame, self._alignment = Box(0, 0, *size), alignment
        self.target_boxes: list[Box] = []
        self.text_regions: list[Box] = []

    def fit_inside(self, x: float, y: float, width: int, height: int) -> Box:
        """Return the aligned region of this size that is nearest to (x, y) inside the frame."""
        step = self._alignment
        left = max(min(round(x / step), (self._frame.width - width) // step), 0) * step
        top = max(min(round(y / step), (self._frame.height - height) // step), 0) * step
        return Box(left, top, width, height)

    def place_label(
        self, box: Box, width: int, style: Style, prefer_below: bool = False
    ) -> tuple[Box, bool] | None:
        """Choose a region for the label of `box`, and add it to `text_regions`.

        Args:
            box: The labelled box, in pixels.
            width: The label's width in pixels.
            style: The line height, and the gap between box and label.
            prefer_below: Whether to try the position below the box first.

        Returns:
            The region, and whether it is adjacent to the box's top or bottom edge. None if the box
            is outside the frame, or if every candidate region would occlude a target.
        """
        if not _is_intersecting(box, self._frame):
            return None
        candidates, unobstructed, selected = [], [], None
        for candidate in self._generate_candidates(box, width, style, prefer_below):
            candidates.append(candidate)
            if not self._is_occluding_target(candidate) and not _is_intersecting(candidate, box):
                unobstructed.append(candidate)
                if not any(_is_intersecting(candidate, region) for region in self.text_regions):
                    selected = candidate
                    break
        if selected is None:
            # Overlap other text, or else the box itself, which then fills most of the frame.
            fallbacks = (*unobstructed, *candidates)
            selected = next((x for x in fallbacks if not self._is_occluding_target(x)), None)
        if selected is None:
            return None
        self.text_regions.append(selected)
        return selected, selected in candidates[: 1 if prefer_below else 2]

    def _generate_candidates(
        self, box: Box, width: int, style: Style, prefer_below: bool
    ) -> Iterator[Box]:
        """Yield regions alternately above and below the box, moving outwards, then beside it."""
        height, gap, left = style.line_height, style.label_gap, box.x - style.box_thickness
        for row in range(MAX_STACKED_LABELS):
            offset = gap + row * (height + self._alignment)
            if row or not prefer_below:
                yield self.fit_inside(left, box.y - height - offset, width, height)
            yield self.fit_inside(left, box.y + box.height + offset, width, height)
        yield self.fit_inside(box.x + box.width + gap, box.y, width, height)
        yield self.fit_inside(box.x - width, box.y, width, height)

    def _is_occluding_target(self, label: Box) -> bool:
        area = label.width * label.height
        return any(
            _is_intersecting(label, box) and area > MAX_LABEL_AREA_FRACTION * box.width * box.height
            for box in self.target_boxes
        )


def _is_intersecting(first: Box, second: Box) -> bool:
    return (
        -second.width < second.x - first.x < first.width
        and -second.height < second.y - first.y < first.height
    )
