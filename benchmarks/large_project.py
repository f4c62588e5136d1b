"""Load time of a project of 100,000 frames and 10 targets, and paint time during an autosave."""

import itertools
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.smoke import select_size
from benchmarks.synthetic_video import write_video
from benchmarks.timing import time_call
from tracker.app.editing import HELP, EditingControls
from tracker.app.layout import layout_for
from tracker.app.overlay import Overlay
from tracker.app.player import Player
from tracker.app.recording_editor import RecordingEditor
from tracker.app.view import View
from tracker.app.window import SMALL_SCREEN
from tracker.project import Track, load_project, new_project, save_project
from tracker.project.autosave import create_project_autosave
from tracker.project.scheduler import TrackingScheduler
from tracker.project.video import open_project_reader
from tracker.tracking.tracker import warm_up

FRAME_COUNT = select_size(100_000, 600)
TARGET_COUNT = 10
VIDEO_SIZE = (320, 180)
KEYFRAME_INTERVAL = 2000
STATE_RUN_FRAMES = 50
PAINT_DURATION_S = select_size(4, 0.1)


def write_project(path):
    """Save a project with random tracks, and its video."""
    video_path = path.with_suffix(".mp4")
    write_video(video_path, VIDEO_SIZE, FRAME_COUNT, megabits_per_s=0.3)
    project, rng = new_project(video_path), np.random.default_rng(0)
    project.set_keyframes(
        (target_id, frame_index + target_id, (9, 9, 30, 30))
        for target_id in range(TARGET_COUNT)
        for frame_index in range(0, FRAME_COUNT, KEYFRAME_INTERVAL)
    )
    frame_count = project.frame_count
    for target in project.targets.values():
        boxes = (20 * rng.random((frame_count, 4)) + (150, 80, 20, 20)).round(3)
        run_codes = rng.choice([1, 1, 1, 1, 2, 3], frame_count).astype(np.uint8)
        state_codes = np.repeat(run_codes, STATE_RUN_FRAMES)[:frame_count]
        target.track = Track(boxes, rng.random(frame_count).round(3), state_codes)
        target.pending = set()
    save_project(project, path)


def report_paint_times(player, title):
    times_ms, deadline_s = [], time.perf_counter() + PAINT_DURATION_S
    while time.perf_counter() < deadline_s:
        times_ms.append(1000 * time_call(player.paint).wall_s)
        time.sleep(0.005)
    print(f"paint {title}: median {np.median(times_ms):.0f} ms, max {max(times_ms):.0f} ms")


def benchmark_editor(path):
    project, layout = load_project(path), layout_for(VIDEO_SIZE, SMALL_SCREEN, HELP, True)
    with open_project_reader(project) as reader:
        scheduler = TrackingScheduler(project, reader)
        # The revision changes on every poll, so the autosave always writes.
        autosave = create_project_autosave(
            path, itertools.count().__next__, scheduler.take_snapshot
        )
        with RecordingEditor(scheduler, reader.clone()) as editor:
            view = View(VIDEO_SIZE, layout.picture)
            controls = EditingControls(editor, view, layout.timeline, False, True)
            player = Player(editor, controls, layout, Overlay())
            editor.seek_frame(FRAME_COUNT // 2 + 100)
            while editor.current.frame.index != editor.cursor_index:
                editor.poll(playing=False)
            report_paint_times(player, "while idle")
            with autosave:
                report_paint_times(player, "while saving")
                edit_s = time_call(editor.set_box, 3, (9, 9, 40, 40)).wall_s
                print(f"adding a keyframe: {1000 * edit_s:.0f} ms")


def main():
    warm_up()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.l2ecm")
        write_project(path)
        wall_s, cpu_s = time_call(load_project, path)
        print(f"{path.stat().st_size / 1e6:.0f} MB loaded in {wall_s:.2f} s ({cpu_s:.2f} s CPU)")
        benchmark_editor(path)


if __name__ == "__main__":
    main()
