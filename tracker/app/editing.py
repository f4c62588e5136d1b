"""What the keys and the mouse do to a project, besides what they do to any video."""

import math
import re
from collections.abc import Callable
from functools import partial

from tracker.app.canvas import Canvas
from tracker.app.controls import Controls, Prompt
from tracker.app.drags import MIN_DRAG_PX
from tracker.app.positions import Seconds, get_frame_index, parse_position
from tracker.app.recording_editor import RecordingEditor
from tracker.app.timeline import Timeline
from tracker.app.view import Point, View
from tracker.app.window import Mouse
from tracker.box import Box
from tracker.errors import InputError
from tracker.project.calibration import Scale

HELP = (
    *("drag: add, move or resize", "Tab: select", "R: redraw", "Enter: keep box"),
    *("X B T W: absent from here, before, up to, in shot", "C: clear keyframe", "I: retrack"),
    *("E: erase target", "L: label", "Z: undo"),
    *("Y: redo", "Space: play", "arrows: step", "D: next doubt", "J K: keyframes", "G: go to"),
    *("+ - 0: zoom", "right-drag: pan", "M: scale", "O: origin", "S: speed", "F: features"),
    *("H: help", "Q: quit"),
)
MARK_COLOUR = (255, 130, 255)
PAGE_S = 1.0
LENGTH = re.compile(r"(\d+[.,]?\d*|[.,]\d+)\s*([^\W\d]*)")


class EditingControls(Controls):
    help = HELP

    def __init__(
        self, editor: RecordingEditor, view: View, timeline: Box, fast: bool, paused: bool
    ) -> None:
        super().__init__(editor, view, fast, paused)
        self._editor, self._timeline = editor, Timeline(editor.project, timeline)
        self._is_scrubbing = False
        self._ends: list[Point] = []
        """Of the scale that is being set."""
        self._doubt = (-1, -1)
        """The frame and the target that D last went to."""
        self.may_start_afresh = self.starts_afresh = False

    @property
    def hint(self) -> str:
        if self._tool == "scale" and not self._prompt:
            return f"Click {'the other' if self._ends else 'one'} end of a known length, or Esc"
        if self._tool == "origin":
            return "Click the origin, or Esc"
        target, index = self.target, self._editor.current.frame.index
        if (hint := super().hint) or target is None:
            return hint
        if self._editor.project.targets[target].is_absent[index]:
            return f"#{target} is absent here: R, then drag, brings it back"
        return "The end. D goes to the doubts; Q quits" if index == self._editor.frames[-1] else ""

    def poll(self) -> None:
        try:
            if marked := self._editor.mark_absent_in_found_shot():
                self._report_absence(*marked)
        except InputError as error:
            self.say(str(error))

    def on_last_frame(self) -> None:
        self.paused = True

    def draw(self, picture: Canvas, window: Canvas) -> None:
        super().draw(picture, window)
        self._timeline.draw(window, self._editor.cursor_index, self.target)
        calibration = self._editor.project.calibration
        if self._tool == "scale":
            self._draw_marks(picture, self._ends, "")
        elif scale := calibration.scale:
            length = f"{scale.length:g} {calibration.length_unit}"
            self._draw_marks(picture, [scale.start, scale.end], length)
        if calibration.origin:
            self._draw_marks(picture, [calibration.origin], "origin")

    def _draw_marks(self, canvas: Canvas, points: list[Point], text: str) -> None:
        shown, arm = list(map(self.view.shown, points)), canvas.line_height / 2
        for x, y in shown:
            canvas.path([(x - arm, y), (x + arm, y)], MARK_COLOUR, 1)
            canvas.path([(x, y - arm), (x, y + arm)], MARK_COLOUR, 1)
        if len(shown) > 1:
            canvas.path(shown, MARK_COLOUR, 1)
        if text:
            canvas.label(text, Box.from_centre(*shown[-1], 2 * arm, 2 * arm), MARK_COLOUR)

    def _on_key(self, key: str) -> None:
        editor, target = self._editor, self.target
        match key:
            case "n" if self.may_start_afresh and not editor.is_edited:
                self.done = self.starts_afresh = True
            case "space" if self.paused and editor.cursor_index == editor.frames[-1]:
                editor.seek_frame(0)
                self.paused = False
            case "home" | "end":
                self._go_to(editor.frames[0 if key == "home" else -1])
            case "page up" | "page down":
                now_s, self.paused = editor.project.times_s[editor.cursor_index], True
                editor.seek_time(now_s + (PAGE_S if key == "page down" else -PAGE_S))
            case "g":
                self._ask("Go to frame, or time such as 1:30:", self._go_to_moment)
            case "d":
                self._go_to_doubt()
            case "j" | "k" if target is not None:
                self._go_to_keyframe(target, later=key == "k")
            case "z" | "u" | "y":
                self.paused, self.drag, verb = True, None, "redo" if key == "y" else "undo"
                name = editor.redo() if key == "y" else editor.undo()
                self.say(f"{verb[:2].title()}did {name}" if name else f"There is nothing to {verb}")
            case "enter" if target in editor.current.results and target is not None:
                editor.set_box(target, editor.current.results[target].box)
                self.say(f"This box of #{target} is now a keyframe")
            case "c" if target is not None:
                editor.clear_keyframe(target)
                self.say(f"Cleared the keyframe of #{target}; Z undoes")
            case "b" if target is not None:
                if editor.displayed_index == 0:
                    raise InputError("There is no frame before this one.")
                editor.mark_absent_in_range(target, frames := range(editor.displayed_index))
                self._report_absence(target, frames)
            case "t" if target is not None:
                mark_absent = partial(self._mark_absent_up_to, target)
                self._ask(f"#{target} is absent from here to frame, or time:", mark_absent)
            case "w" if target is not None:
                editor.start_shot_search(target)
            case "i" if target is not None:
                frames = editor.retrack_segment(target)
                self.say(f"Retracking #{target} on frames {frames[0]} to {frames[-1]}; Z undoes")
            case "e" if target is not None:
                editor.delete_target(target)
                self.say(f"Erased #{target}; Z undoes")
            case "l" if target is not None:
                rename = partial(editor.set_label, target)
                self._ask(f"Label of #{target}:", rename, editor.labels[target])
            case "m" | "o":
                self._take_up("scale" if key == "m" else "origin")
                self._ends = []
            case _:
                super()._on_key(key)

    def _ask(self, question: str, answer: Callable[[str], None], text: str = "") -> None:
        self.paused, self._prompt = True, Prompt(question, answer, text)

    def _mark_absent_up_to(self, target_id: int, text: str) -> None:
        """Mark the frames from the displayed one to the typed one, which may be the earlier."""
        project = self._editor.project
        typed_index = get_frame_index(parse_position(text), project.times_s)
        first, last = sorted((self._editor.displayed_index, typed_index))
        frames = range(first, min(last + 1, project.frame_count))
        self._editor.mark_absent_in_range(target_id, frames, remove_boxes=True)
        self._report_absence(target_id, frames)

    def _report_absence(self, target_id: int, frames: range) -> None:
        self.say(f"#{target_id} is absent on frames {frames[0]} to {frames[-1]}; Z undoes")

    def _go_to(self, frame: float) -> None:
        self.paused, self.drag = True, None
        self._editor.seek_frame(frame)

    def _go_to_moment(self, text: str) -> None:
        moment = parse_position(text)
        (self._editor.seek_time if isinstance(moment, Seconds) else self._go_to)(moment)

    def _go_to_doubt(self) -> None:
        if not (doubts := self._editor.find_uncertain_ranges()):
            self.say("No frame is doubtful" + " so far" * (not self._editor.project.is_finished))
            return
        here = self._editor.cursor_index
        # Several targets may fall into doubt on one frame.
        passed = self._doubt if self._doubt[0] == here else (here, -1)
        later = (at for at, (frames, number) in enumerate(doubts) if (frames[0], number) > passed)
        place = next(later, 0)
        frames, self._selected = doubts[place]
        self._doubt = frames[0], self._selected
        self._go_to(frames[0])
        stretch = f"#{self._selected} on frames {frames[0]} to {frames[-1]}"
        self.say(f"Doubt {place + 1} of {len(doubts)}: {stretch}")

    def _go_to_keyframe(self, target: int, later: bool) -> None:
        here, frames = self._editor.cursor_index, self._editor.get_keyframe_indices(target)
        if found := [frame for frame in frames if (frame > here if later else frame < here)]:
            self._go_to(found[0 if later else -1])
        else:
            self.say(f"#{target} has no {'later' if later else 'earlier'} keyframe")

    def _on_mouse(self, mouse: Mouse) -> None:
        area, is_press = self._timeline.area, mouse.action == "press" and not self._prompt
        is_on_picture = mouse.y < self.view.size[1]
        if is_press and 0 <= mouse.y - area.y < area.height:
            lane = self._timeline.target_at(mouse.y)
            self._selected = self._selected if lane is None else lane
            self._is_scrubbing = not self._timeline.is_on_names(mouse.x)
            if self._is_scrubbing:
                self._go_to(self._timeline.frame_at(mouse.x, snap_to=lane))
        elif self._is_scrubbing:
            self._is_scrubbing = mouse.action == "move"
            if self._is_scrubbing:
                self._go_to(self._timeline.frame_at(mouse.x))
        elif self._tool in ("scale", "origin") and mouse.action in ("press", "release"):
            if is_on_picture and not self._prompt:
                self._mark(mouse)
        else:
            if is_press and is_on_picture:
                self._editor.cancel_seek()
            super()._on_mouse(mouse)

    def _mark(self, mouse: Mouse) -> None:
        """A scale is two clicks, or one drag."""
        point = self.view.point(mouse.x, mouse.y)
        if self._tool == "origin":
            if mouse.action == "press":
                self._tool = None
                self._editor.update_calibration("the origin", origin=point)
                self._report_calibration("The origin is set")
        elif not self._ends:
            self._ends += [point] * (mouse.action == "press")
        elif mouse.action == "release" and self._is_apart(self._ends[0], mouse):
            self._ends.append(point)
            self._ask("Its length, such as 1.5 m:", self._set_scale)

    def _is_apart(self, point: Point, mouse: Mouse) -> bool:
        return math.dist(self.view.shown(point), (mouse.x, mouse.y)) > MIN_DRAG_PX

    def _set_scale(self, text: str) -> None:
        # 1,500 could be one and a half, or fifteen hundred.
        if not (length := LENGTH.fullmatch(text)) or re.fullmatch(r"[1-9]\d*,\d{3}", length[1]):
            raise InputError("Type a number and a unit.")
        if not length[2]:
            raise InputError("Add a unit, such as m, cm or ft.")
        scale = Scale(self._ends[0], self._ends[1], float(length[1].replace(",", ".")))
        self._editor.update_calibration("the scale", scale=scale, unit=length[2])
        self._report_calibration("The scale is set; O sets the origin")

    def _report_calibration(self, message: str) -> None:
        editor = self._editor
        reference_frame = editor.project.calibration.reference_frame
        if reference_frame is not None and reference_frame != editor.displayed_index:
            message = f"If the camera moves, set this on frame {reference_frame}, like the rest"
        self.say(message)
