"""Run `l2ecm` with scripted key presses, for `long_video`. Arguments: FRAME_INDEX COMMAND...

Prints a line for every paint of the window and, last, the peak resident memory in KiB.
"""

import atexit
import os
import re
import sys
from pathlib import Path

from tracker.app.recording_editor import RecordingEditor
from tracker.app.window import Window
from tracker.cli.main import main as run_cli

KEY_INTERVAL_S = 0.04


def report_peak_memory_and_exit():
    print(
        "peak", re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1], flush=True
    )
    os._exit(0)


def generate_keys(editors, frame_index):
    """Step backwards from `frame_index` during tracking, when idle, and after an edit."""
    yield from ["g", *frame_index, "enter", *["left"] * 100]
    while not editors[0].project.is_finished:
        yield "?"
    yield from [*["left"] * 109, "enter", *["left"] * 60]
    report_peak_memory_and_exit()


def patch_window(frame_index):
    show_image, read_events, enter_editor = Window.show, Window.events, RecordingEditor.__enter__
    editors = []
    keys = generate_keys(editors, frame_index)

    def show_and_report(window, image):
        show_image(window, image)
        print("paint", flush=True)

    def read_scripted_events(window, timeout_s):
        read_events(window, KEY_INTERVAL_S)
        is_frame_loaded = editors and editors[0].cursor_index == editors[0].current.frame.index
        return [next(keys)] if is_frame_loaded else []

    def register_editor(editor):
        editors.append(editor)
        return enter_editor(editor)

    Window.show, Window.events = show_and_report, read_scripted_events
    RecordingEditor.__enter__ = register_editor


def main():
    patch_window(sys.argv.pop(1))
    atexit.register(report_peak_memory_and_exit)
    run_cli()


if __name__ == "__main__":
    main()
