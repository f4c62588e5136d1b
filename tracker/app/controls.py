"""What the keys and the mouse do, whatever is played."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from tracker.app.base_editor import BaseEditor
from tracker.app.canvas import Canvas
from tracker.app.drags import FAR_CORNER, Drag, grabbed
from tracker.app.view import Point, View
from tracker.app.window import Mouse
from tracker.box import Box
from tracker.drawing.style import WHITE
from tracker.errors import InputError

HELP = (
    *("drag: add target", "Tab: select", "R: redraw", "X: remove", "Space: pause"),
    *("arrows: step", "+ -: zoom", "S: speed", "F: features", "H: help", "Q: quit"),
)
MESSAGE_S = 4.0
KEY_ZOOM, WHEEL_ZOOM = 1.5, 1.25


@dataclass
class Prompt:
    """A line of text being typed."""

    question: str
    answer: Callable[[str], None]
    text: str = ""


class Controls:
    """Applies events to what is played, and holds the user's choices."""

    help: tuple[str, ...] = HELP

    def __init__(self, playable: BaseEditor, view: View, fast: bool, paused: bool) -> None:
        self._playable, self.view = playable, view
        self.paused = paused or not (playable.is_live or playable.labels)
        self.fast, self.shows_help = fast, True
        self.done = self.shows_features = False
        self.drag: Drag | None = None
        self._tool: str | None = None
        """What the next press of the mouse is for, if a key has said so."""
        self._prompt: Prompt | None = None
        self._panned: Point | None = None
        self._selected = min(playable.labels, default=0)
        self._message, self._message_until_s = "", 0.0

    @property
    def target(self) -> int | None:
        """The selected target, or another if that is gone."""
        labels = self._playable.labels
        return self._selected if self._selected in labels else max(labels, default=None)

    @property
    def hint(self) -> str:
        message = self._message if time.monotonic() < self._message_until_s else ""
        if self._prompt:
            return f"{message} {self._prompt.question} {self._prompt.text}_".lstrip()
        if self._tool == "redraw":
            return f"Drag the new box of #{self.target}, or Esc"
        if self._tool == "add":
            return "Drag a box around the new target, or Esc"
        return message or ("Drag a box around the target" if self.target is None else "")

    def say(self, text: str, seconds: float = MESSAGE_S) -> None:
        self._message, self._message_until_s = text, time.monotonic() + seconds

    def obey(self, event: Mouse | str) -> None:
        try:
            if isinstance(event, Mouse):
                self._on_mouse(event)
            elif self._prompt:
                self._type(self._prompt, event)
            else:
                self._message_until_s = 0
                self._on_key(event.lower())
        except InputError as error:
            self.say(str(error))

    def poll(self) -> None:
        """Apply the results of commands that run in the background."""

    def on_last_frame(self) -> None:
        self.done = True

    def draw(self, picture: Canvas, window: Canvas) -> None:
        """Add what is being done to the picture, and to the window that the picture is part of."""
        if self.drag and self.drag.has_moved:
            picture.rectangle(self.view.place(self.drag.box), WHITE, picture.thin_stroke)

    def _type(self, prompt: Prompt, key: str) -> None:
        self._message_until_s = 0
        if key == "enter":
            prompt.answer(prompt.text.strip())  # If it is refused, the prompt stays.
        if key in ("enter", "escape"):
            self._prompt = self._tool = None
        elif key == "delete":
            prompt.text = prompt.text[:-1]
        elif key == "space" or len(key) == 1:
            prompt.text += " " if key == "space" else key

    def _on_key(self, key: str) -> None:
        target = self.target
        match key:
            case "escape" if self._tool or self.drag:
                self._tool = self.drag = None
            case "q" | "escape":
                self.done = True
            case "space":
                self.paused = not self.paused
            case "left" | ",":
                self._step(back=True)
            case "right" | ".":
                self._step(back=False)
            case "tab" | "down" | "up" if target is not None:
                targets, way = sorted(self._playable.labels), -1 if key == "up" else 1
                self._selected = targets[(targets.index(target) + way) % len(targets)]
            case "x" | "delete" if target is not None:
                self._playable.mark_absent(target)
                if self._playable.extent is None:  # With no timeline, select a visible target.
                    self._selected = max(self._playable.current.results, default=target)
                self._tool = None
                self.say(f"#{target} is absent from here")
            case "r" if target is not None:
                self._take_up("redraw")
            case "a":
                self._take_up("add")
            case "+" | "=":
                self._zoom_in()
            case "-":
                self.view.zoom_by(1 / KEY_ZOOM)
            case "0":
                self.view.zoom_by(0)
            case "s":
                self.fast = not self.fast
            case "f":
                self.shows_features = not self.shows_features
            case "h":
                self.shows_help = not self.shows_help

    def _take_up(self, tool: str) -> None:
        self._tool = tool
        self.paused |= not self._playable.is_live

    def _zoom_in(self) -> None:
        self.view.zoom_by(KEY_ZOOM)
        if row := self._playable.current.results.get(-1 if self.target is None else self.target):
            self.view.pin(row.box.centre, self.view.size[0] / 2, self.view.size[1] / 2)

    def _step(self, back: bool) -> None:
        playable, self.paused, self.drag = self._playable, True, None
        if back:
            if not playable.step_backward():
                self.say("There is no earlier frame to go to")
        elif playable.is_live and not playable.is_next_frame_ready():
            self.say("No new frame yet")
        elif not playable.step_forward():
            self.say("This is the last frame")

    def _on_mouse(self, mouse: Mouse) -> None:
        match mouse.action:
            case "wheel up" | "wheel down":
                factor = WHEEL_ZOOM if mouse.action == "wheel up" else 1 / WHEEL_ZOOM
                self.view.zoom_by(factor, (mouse.x, mouse.y))
            case "grab":
                self._panned = self.view.point(mouse.x, mouse.y)
            case "pan" if self._panned:
                self.view.pin(self._panned, mouse.x, mouse.y)
            case "press" if mouse.y < self.view.size[1] and not self._prompt:
                self.drag = self._begin_drag(mouse)
            case "move" | "release" if drag := self.drag:
                drag.follow(mouse, self.view)
                if mouse.action == "release":
                    self.drag = None
                    self._end_drag(drag)

    def _begin_drag(self, mouse: Mouse) -> Drag:
        playable, point = self._playable, self.view.point(mouse.x, mouse.y)
        if self.target is not None and (self._tool == "redraw" or mouse.shift):
            return Drag.new(self.target, point)
        boxes = {target: row.box for target, row in playable.current.results.items()}
        if self._tool != "add" and (drag := grabbed(boxes, self.target, mouse, self.view)):
            self._selected = drag.target
            if self.paused or not playable.is_live:  # A live box would run from under the mouse.
                return drag
        return Drag.new(playable.project.next_target_id, point)

    def _end_drag(self, drag: Drag) -> None:
        if not drag.has_moved:
            return
        inside = drag.box.clipped(*self._playable.size)
        if not (inside.width and inside.height):
            raise InputError("That box is empty: drag from corner to corner, on the picture.")
        is_new = drag.target not in self._playable.labels
        box = inside if drag.sides == FAR_CORNER else drag.box
        self._playable.set_box(drag.target, Box(*(round(value, 2) for value in box)))
        self._selected, self._tool = drag.target, None
        if self.paused:
            self.say("Box any other targets; Space plays" if is_new else "Space plays from here")
