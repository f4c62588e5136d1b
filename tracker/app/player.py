"""The interactive loop: plays a recording or a stream in a window."""

import time
from collections import deque
from collections.abc import Callable

import cv2
import numpy as np

from tracker.app.base_editor import BaseEditor
from tracker.app.canvas import Canvas
from tracker.app.controls import Controls
from tracker.app.inspector import draw_inspector
from tracker.app.layout import Layout
from tracker.app.overlay import RATE_WINDOW_FRAMES, Overlay
from tracker.app.view import BACKDROP
from tracker.app.window import Window
from tracker.drawing.style import WHITE

IDLE_S = 0.02
"""The longest that the window goes without handling events."""
REFRESH_S = 0.1
"""Work in the background is painted only this often, to leave it the processor."""
MAX_LAG_S = 0.25
"""Replay that has fallen further behind carries on from there, and does not rush to catch up."""


class Player:
    def __init__(
        self, playable: BaseEditor, controls: Controls, layout: Layout, overlay: Overlay
    ) -> None:
        self._playable, self._controls = playable, controls
        self._layout, self._overlay = layout, overlay
        self._played_at: deque[float] = deque(maxlen=RATE_WINDOW_FRAMES)
        self._clock_offset_s: float | None = None
        self._index: int | None = None

    def run(self, window: Window, is_stopped: Callable[[], bool]) -> None:
        """Until the user quits or closes the window, or a stream ends, or it is stopped."""
        controls, shown, shown_at_s, wait_s = self._controls, None, 0.0, 0.0
        while not (controls.done or is_stopped()) and window.is_open:
            controls.poll()
            state = self._playable.poll(not controls.paused), self._notes(), controls.hint
            is_urgent = shown is None or self._playable.current.frame.index != self._index
            if state != shown and (is_urgent or time.monotonic() > shown_at_s + REFRESH_S):
                window.show(self.paint())
                shown, shown_at_s = state, time.monotonic()
            for event in window.events(wait_s):
                controls.obey(event)
                shown = None
            wait_s = 0 if controls.done else self._play(is_fresh=shown is None)

    def _play(self, is_fresh: bool) -> float:
        """Go on to the next frame if it is due. Returns how long to wait for events."""
        controls, playable = self._controls, self._playable
        # A recording holds still under the mouse; live video cannot.
        if controls.paused or (controls.drag and not playable.is_live):
            self._clock_offset_s = None
            self._played_at.clear()
            return 0 if is_fresh else IDLE_S
        if is_fresh:
            playable.poll(playing=True)
        if not playable.is_next_frame_ready(IDLE_S):
            return 0 if playable.is_live else IDLE_S / 4
        if not playable.is_live and (early_s := self._seconds_until_due()) > 0:
            return min(early_s, IDLE_S)
        if not playable.step_forward():
            controls.on_last_frame()
        self._played_at.append(time.monotonic())
        return 0

    def _seconds_until_due(self) -> float:
        next_time_s, now_s = self._playable.get_next_time_s(), time.monotonic()
        if self._controls.fast or next_time_s is None:
            self._clock_offset_s = None
            return 0
        if self._clock_offset_s is None or next_time_s + self._clock_offset_s < now_s - MAX_LAG_S:
            self._clock_offset_s = now_s - self._playable.current.frame.time_s
            if self._played_at:  # Late already: do not wait a whole interval on top.
                self._clock_offset_s = now_s - next_time_s
        return next_time_s + self._clock_offset_s - now_s

    def paint(self) -> np.ndarray:
        playable, controls, view = self._playable, self._controls, self._controls.view
        tracked, target, text_px = playable.current, controls.target, self._layout.text_px
        if tracked.frame.index != self._index and target in tracked.results and not controls.drag:
            view.keep_in_sight(tracked.results[target].box)
        self._index = tracked.frame.index
        window = blank_window(self._layout, view.picture(tracked.frame.image))
        picture = Canvas(window.image[: view.size[1]], text_px)
        self._overlay.draw_targets(
            picture,
            tracked,
            view.place,
            playable.get_results,
            playable.labels,
            target,
            playable.keyframed_ids,
        )
        if controls.shows_features and target is not None:
            draw_inspector(picture, playable.get_tracker(target), f"#{target}")
        controls.draw(picture, window)
        status = [*self._overlay.format_status(tracked, playable.extent), *self._notes()]
        window.tag("    ".join(status), 0, view.size[1])
        if hint := controls.hint:
            window.tag(hint, 0, view.size[1] + window.line_height, WHITE)
        if controls.shows_help:
            window.banner(controls.help, at_bottom=True)
        return window.image

    def _notes(self) -> list[str]:
        notes, times, controls = [], self._played_at, self._controls
        if controls.paused:
            notes.append("PAUSED")
        elif times and times[-1] > times[0]:
            notes.append(f"playing {(len(times) - 1) / (times[-1] - times[0]):.0f} fps")
        notes += ["FAST"] * (controls.fast and not self._playable.is_live)
        notes += [f"zoom {controls.view.zoom:.1f}"] * (controls.view.zoom > 1)
        return notes + self._playable.get_status_messages()


def blank_window(layout: Layout, picture: np.ndarray) -> Canvas:
    panel = layout.size[1] - len(picture)
    image = cv2.copyMakeBorder(picture, 0, panel, 0, 0, cv2.BORDER_CONSTANT, value=(BACKDROP,) * 3)
    return Canvas(image, layout.text_px)
