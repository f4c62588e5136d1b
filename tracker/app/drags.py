"""Boxes under the mouse: drawing a new one, and moving or resizing one that is there."""

from collections.abc import Mapping
from dataclasses import dataclass

from tracker.app.view import Point, View
from tracker.app.window import Mouse
from tracker.box import Box

MIN_DRAG_PX = 4
"""A shorter drag is a click."""
GRIP_PX = 7
"""How near to a box's side the mouse takes hold of it."""

Sides = tuple[bool, bool, bool, bool]
"""Left, top, right and bottom."""
WHOLE, FAR_CORNER = (True, True, True, True), (False, False, True, True)


@dataclass
class Drag:
    """Some `sides` of a box follow the mouse from `start` to `end`, in the video's pixels."""

    target: int
    origin: Box
    sides: Sides
    start: Point
    end: Point
    has_moved: bool = False

    @classmethod
    def new(cls, target: int, point: Point) -> Drag:
        return cls(target, Box(*point, 0, 0), FAR_CORNER, point, point)

    def follow(self, mouse: Mouse, view: View) -> None:
        self.end, (x, y) = view.point(mouse.x, mouse.y), view.shown(self.start)
        self.has_moved |= max(abs(mouse.x - x), abs(mouse.y - y)) > MIN_DRAG_PX - 0.5

    @property
    def box(self) -> Box:
        x, y, width, height = self.origin
        moves = 2 * (self.end[0] - self.start[0], self.end[1] - self.start[1])
        edges = zip((x, y, x + width, y + height), self.sides, moves, strict=True)
        left, top, right, bottom = (edge + is_held * move for edge, is_held, move in edges)
        return Box(min(left, right), min(top, bottom), abs(right - left), abs(bottom - top))


def grabbed(
    boxes: Mapping[int, Box], selected: int | None, mouse: Mouse, view: View
) -> Drag | None:
    """The selected box by its side, or else the smallest box under the mouse."""
    point = view.point(mouse.x, mouse.y)
    drags = [
        Drag(target, box, sides, point, point)
        for target, box in boxes.items()
        if (sides := _held(view.place(box), mouse, GRIP_PX if target == selected else 2))
    ]

    def rank(drag: Drag) -> tuple[bool, float]:
        is_handle = drag.target == selected and drag.sides != WHOLE
        return not is_handle, drag.origin.width * drag.origin.height

    return min(drags, key=rank, default=None)


def _held(box: Box, mouse: Mouse, reach: float) -> Sides | None:
    x, y = mouse.x - box.x, mouse.y - box.y
    if not (-reach <= x <= box.width + reach and -reach <= y <= box.height + reach):
        return None
    # However small the box is, its middle moves it.
    across, down = min(GRIP_PX, box.width / 4), min(GRIP_PX, box.height / 4)
    sides = x < across, y < down, x > box.width - across, y > box.height - down
    return sides if any(sides) else WHOLE
