"""Opening, seeking and tracking backwards in an hour of rendered 1080p H.264.

The window's figures need a display (for example xvfb-run), and the video 2.3 GB of temporary space.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.arguments import add_method_option
from benchmarks.smoke import select_size
from benchmarks.synthetic_video import FPS, format_box, write_video
from benchmarks.timing import time_call
from tracker import Config, warm_up
from tracker.app.recording_editor import IDLE_CACHE_BYTES
from tracker.app.window import can_open_window
from tracker.project.scheduler import TrackingScheduler
from tracker.project.video import create_project_from_reader
from tracker.video.frames import Span
from tracker.video.reader import open_reader

VIDEO_SIZE = select_size((1920, 1080), (320, 180))
# Frames in a group of pictures: typical of phones, and x264's default.
GOP_SIZES = select_size((30, 250), (30,))
# A multiple of the video's period at each GOP size, so that the initial box recurs at this step.
SPAN_FRAMES = 750
SEEK_COUNT, STEP_COUNT = 12, 250


def evict_page_cache(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run_scripted_session(path, keyframe_index, box, *options):
    """Return the seconds from a cold start to the first paint, and the peak memory in MB."""
    command = [
        *(sys.executable, "-m", "benchmarks.scripted_session", str(keyframe_index)),
        *("track", path, "--key", f"0,{keyframe_index},{format_box(box)}", *options),
        f"--start={keyframe_index - SPAN_FRAMES // 2}",
        f"--end={keyframe_index + SPAN_FRAMES // 2}",
    ]
    evict_page_cache(path)
    start_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        first_line = process.stdout.readline()
        first_paint_s = time.perf_counter() - start_s
        peak_kib = int((first_line + process.stdout.read()).split()[-1])
    return first_paint_s, peak_kib * 1024 / 1e6


def benchmark_seeking(reader, start_index, gop_size):
    seek_indices = np.random.default_rng(0).integers(0, len(reader), SEEK_COUNT).tolist()
    seeks = [time_call(reader.read_frame, index) for index in seek_indices]
    reader.read_frame(start_index)
    steps = range(1, STEP_COUNT + 1)
    forward = [time_call(reader.read_frame, start_index + step) for step in steps]
    reader.read_frame(start_index, -1)
    backward = [time_call(reader.read_frame, start_index - step, -1) for step in steps]
    for column, clock in enumerate(("wall", "CPU")):
        seek_ms, forward_ms, backward_ms = (
            1000 * np.array(durations)[:, column] for durations in (seeks, forward, backward)
        )
        print(
            f"  {clock} ms: seek mean {seek_ms.mean():.0f}, max {seek_ms.max():.0f}; "
            f"one GOP {gop_size * forward_ms.mean():.0f}; forward step {forward_ms.mean():.1f}; "
            f"backward step mean {backward_ms.mean():.1f}, median {np.median(backward_ms):.1f}, "
            f"max {backward_ms.max():.0f}"
        )


def benchmark_tracking(reader, keyframe_index, box, config):
    def time_span(span):
        project = create_project_from_reader(reader, span, config)
        project.set_keyframe(0, keyframe_index, box)
        return time_call(TrackingScheduler(project, reader).track_pending)

    forward = time_span(Span(keyframe_index, keyframe_index + SPAN_FRAMES))
    backward = time_span(Span(keyframe_index - SPAN_FRAMES + 1, keyframe_index + 1))
    print(
        f"  tracking: {SPAN_FRAMES / forward.wall_s:.0f} fps forwards; backwards at "
        f"{forward.wall_s / backward.wall_s:.0%} of that speed "
        f"({forward.cpu_s / backward.cpu_s:.0%} by CPU time)"
    )


def benchmark_video(path, frame_count, gop_size, config):
    box = write_video(path, VIDEO_SIZE, frame_count, gop_size=gop_size)
    keyframe_index = frame_count // 2 // SPAN_FRAMES * SPAN_FRAMES
    print(f"{frame_count} frames, {path.stat().st_size / 1e9:.1f} GB, GOP size {gop_size}")
    method_option = f"--method={config.method}"
    if can_open_window():
        first_paint_s, peak_mb = run_scripted_session(path, keyframe_index, box, method_option)
        print(f"  window: first paint after {first_paint_s:.2f} s; peak {peak_mb:.0f} MB")
    _, peak_mb = run_scripted_session(path, keyframe_index, box, method_option, "--no-window")
    print(f"  no window: peak {peak_mb:.0f} MB")
    evict_page_cache(path)
    wall_start_s, cpu_start_s = time.perf_counter(), time.process_time()
    with open_reader(path) as reader:
        wall_s, cpu_s = time.perf_counter() - wall_start_s, time.process_time() - cpu_start_s
        print(f"  index: {wall_s:.1f} s with a cold page cache ({cpu_s:.1f} s CPU)")
        with reader.clone() as display_reader:
            display_reader.set_cache_capacity(IDLE_CACHE_BYTES)
            benchmark_seeking(display_reader, keyframe_index, gop_size)
        benchmark_tracking(reader, keyframe_index, box, config)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60, help="the video's duration")
    add_method_option(parser)
    options = parser.parse_args()
    config = Config(method=options.method)
    warm_up(config)
    cv2.setNumThreads(1)
    for gop_size in GOP_SIZES:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "long.mp4")
            benchmark_video(path, options.minutes * 60 * FPS, gop_size, config)


if __name__ == "__main__":
    main()
