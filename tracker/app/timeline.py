"""The timeline: a lane for each target, with its states and keyframes, and the cursor."""

import numpy as np

from tracker.app.canvas import Canvas
from tracker.app.overlay import STATE_COLOURS, format_target_name
from tracker.box import Box
from tracker.drawing.style import BLACK, WHITE
from tracker.project.document import Project, Target
from tracker.project.track import STATES

EMPTY, PENDING, ABSENT = (60, 60, 60), (150, 110, 70), (36, 36, 36)
CURSOR = (255, 60, 200)
COLOURS = np.array([STATE_COLOURS[state] if state else EMPTY for state in STATES], np.uint8)
NAMES_SHARE = 0.12
MIN_LANE_PX = 5
SNAP_PX = 3
"""A click this near to a keyframe goes to it."""


class Timeline:
    """Draws in `area` of the window."""

    def __init__(self, project: Project, area: Box) -> None:
        self._project, self.area, frames = project, area, project.frames
        self._first, self._count = int(frames[0]), int(frames[-1] - frames[0]) + project.span.step
        self._left = round(area.x + NAMES_SHARE * area.width)
        self._width = max(round(area.x + area.width) - self._left - 2 * SNAP_PX, 1)
        # Each column shows the worst of its frames, so that no doubt is too short to be seen.
        starts = self._first + np.arange(self._width) * self._count // self._width
        self._starts = frames[np.searchsorted(frames, starts, "right") - 1]
        self._lanes: dict[int, range] = {}

    def x_of(self, frames: np.ndarray | int) -> np.ndarray:
        middles = np.add(frames, self._project.span.step / 2) - self._first
        return (self._left + middles * self._width / self._count).astype(int)

    def frame_at(self, x: int, snap_to: int | None = None) -> float:
        """The frame under the mouse, or a keyframe of the target `snap_to` that is drawn there."""
        if snap_to is not None and len(keys := self._keyframes(self._project.targets[snap_to])):
            distances = abs(self.x_of(keys) - x)
            if distances.min() <= SNAP_PX:
                return float(keys[distances.argmin()])
        middle = (x + 0.5 - self._left) * self._count / self._width
        return self._first + middle - self._project.span.step / 2

    def is_on_names(self, x: int) -> bool:
        return x < self._left - SNAP_PX

    def target_at(self, y: int) -> int | None:
        found = (number for number, lane in self._lanes.items() if y in lane)
        return next((number for number in found if number in self._project.targets), None)

    def draw(self, canvas: Canvas, cursor: int, selected: int | None) -> None:
        top, height = int(self.area.y), int(self.area.height)
        numbers, most = sorted(self._project.targets), max(height // MIN_LANE_PX, 1)
        middle = numbers.index(selected) if selected in numbers else 0
        numbers = numbers[max(min(middle - most // 2, len(numbers) - most), 0) :][:most]
        pitch = min(height // max(len(numbers), 1), canvas.line_height)
        self._lanes = {
            number: range(top + row * pitch, top + (row + 1) * pitch)
            for row, number in enumerate(numbers)
        }
        if not numbers:
            canvas.image[top + 1 : top + pitch - 1, self._left : self._left + self._width] = EMPTY
        for number, lane in self._lanes.items():
            target = self._project.targets[number]
            self._draw_lane(canvas.image[lane.start + 1 : lane.stop - 1], target)
            if number == selected or pitch == canvas.line_height:
                name = canvas.shortened(
                    format_target_name(number, target.label), self._left - 3 * SNAP_PX
                )
                y = min(lane.start, top + height - canvas.line_height)
                canvas.tag(name, 0, y, WHITE if number == selected else None)
            if number == selected and pitch < canvas.line_height:  # It points from name to lane.
                pointer = slice(canvas.text_width(name), self._left - SNAP_PX)
                canvas.image[lane.start + 1 : lane.stop - 1, pointer] = WHITE
        x = int(self.x_of(cursor))
        canvas.image[top : top + height, x - 1 : x + 1] = CURSOR

    def _draw_lane(self, rows: np.ndarray, target: Target) -> None:
        codes = np.maximum.reduceat(
            target.track.state_codes[: self._first + self._count], self._starts
        )
        colours = COLOURS[codes]
        colours[target.is_absent[self._starts] & (codes == 0)] = ABSENT
        is_pending = np.zeros(self._width, bool)
        for extent in tuple(target.pending):
            is_pending[slice(*np.searchsorted(self._starts, extent))] = True
        colours[is_pending] = np.where(codes[:, None], colours * 0.6, PENDING)[is_pending]
        rows[:, self._left : self._left + self._width] = colours
        marks = self.x_of(self._keyframes(target))[:, None]
        for reach, colour in ((3, BLACK), (2, WHITE)):
            rows[:, (marks + np.arange(-reach, reach + 1)).clip(0, rows.shape[1] - 1)] = colour

    def _keyframes(self, target: Target) -> np.ndarray:
        frames = np.array(list(target.keyframes), int)
        return frames[frames < self._first + self._count]
