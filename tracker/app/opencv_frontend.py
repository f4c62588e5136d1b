"""The OpenCV window as the frontend of a run."""

from collections.abc import Callable
from contextlib import ExitStack

from tracker.app import controls, editing
from tracker.app.frontend import RunCancelledError
from tracker.app.ground_truth import GroundTruth
from tracker.app.layout import layout_for
from tracker.app.live_editor import LiveEditor
from tracker.app.opening import OpenedProject
from tracker.app.overlay import Overlay
from tracker.app.player import Player, blank_window
from tracker.app.recording_editor import RecordingEditor
from tracker.app.view import View
from tracker.app.window import Window, can_open_window, main_screen, why_no_window
from tracker.drawing.style import WHITE
from tracker.video.frames import Frame, get_image_size

RESTORED_MESSAGE_S = 10.0


class OpenCvFrontend:
    """Implements `Frontend`.

    Args:
        fast: Play as fast as possible instead of at the video's frame rate.
        paused: Open paused.
    """

    def __init__(self, fast: bool = False, paused: bool = False) -> None:
        self._fast, self._paused = fast, paused
        self._stack = ExitStack()
        self._window: Window | None = None

    def get_unavailable_reason(self) -> str | None:
        return None if can_open_window() else why_no_window()

    def set_preview(self, title: str, frame: Frame) -> None:
        self._title, self._screen, size = title, main_screen(), get_image_size(frame.image)
        self._layout = layout_for(size, self._screen, editing.HELP, has_timeline=True)
        self._preview = View(size, self._layout.picture).picture(frame.image)

    def show_indexing(self, fraction: float) -> None:
        canvas, window = blank_window(self._layout, self._preview), self._open_window()
        canvas.tag(f"Indexing: {fraction:.0%}", 0, len(self._preview), WHITE)
        window.show(canvas.image)
        if {"q", "escape"} & {*window.events(0)} or not window.is_open:
            raise RunCancelledError

    def edit_recording(
        self, editor: RecordingEditor, opened: OpenedProject, is_stopped: Callable[[], bool]
    ) -> bool:
        layout, window = self._layout, self._open_window()
        view, paused = View(editor.size, layout.picture), self._paused or opened.is_resumed
        inputs = editing.EditingControls(editor, view, layout.timeline, self._fast, paused)
        if opened.is_restored:
            inputs.may_start_afresh = True
            message = "Restored the saved project. N keeps it and starts a new one"
            inputs.say(message, RESTORED_MESSAGE_S)
        window.retitle(f"{opened.reader.path.name}, saved in {opened.path}")
        Player(editor, inputs, layout, Overlay(opened.ground_truth.boxes)).run(window, is_stopped)
        return inputs.starts_afresh

    def edit_live(self, editor: LiveEditor, ground_truth: GroundTruth) -> None:
        source, screen = editor.source, main_screen()
        layout = layout_for(source.size, screen, controls.HELP, has_timeline=False)
        view = View(source.size, layout.picture)
        inputs = controls.Controls(editor, view, self._fast, self._paused)
        with Window(source.name, layout.size, screen) as window:
            player = Player(editor, inputs, layout, Overlay(ground_truth.boxes))
            player.run(window, lambda: source.is_stopped)

    def close(self) -> None:
        self._stack.close()
        self._window = None

    def _open_window(self) -> Window:
        if self._window is None:
            window = Window(self._title, self._layout.size, self._screen)
            self._window = self._stack.enter_context(window)
        return self._window
