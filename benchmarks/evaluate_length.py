"""CPU time and memory of `l2ecm evaluate` on a rendered sequence, and on one ten times as long."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.arguments import add_method_option
from benchmarks.smoke import select_size
from benchmarks.synthetic_video import L2ECM_COMMAND, PERIOD_FRAMES, write_video
from benchmarks.timing import measure_process
from tracker.evaluation.scenes import Scene

WIDTH, HEIGHT = select_size((640, 360), (160, 90))
START_UP_FRAMES, SHORT_FRAMES, LONG_FRAMES = select_size((2, 900, 9000), (2, 150, 1500))


def measure_evaluation(method, frame_count):
    with tempfile.TemporaryDirectory() as directory:
        video_path = Path(directory, "clip.mp4")
        write_video(video_path, (WIDTH, HEIGHT), frame_count)
        scene = Scene(width=WIDTH, height=HEIGHT, length=frame_count, period=PERIOD_FRAMES)
        np.savetxt(video_path.with_suffix(".txt"), scene.ground_truth, fmt="%.2f", delimiter=",")
        options = f"--method={method}", f"--end={frame_count}", f"--out={Path(directory, 'out')}"
        return measure_process(*L2ECM_COMMAND, "evaluate", video_path, *options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_method_option(parser)
    method = parser.parse_args().method
    measure_evaluation(method, START_UP_FRAMES)  # Fills the kernel cache.
    start_up_s = measure_evaluation(method, START_UP_FRAMES).cpu_s
    short, long = (measure_evaluation(method, count) for count in (SHORT_FRAMES, LONG_FRAMES))
    print(f"{SHORT_FRAMES} frames: {short.cpu_s:.1f} s, {short.peak_mb:.0f} MB")
    print(f"{LONG_FRAMES} frames: {long.cpu_s:.1f} s, {long.peak_mb:.0f} MB")
    time_ratio = (long.cpu_s - start_up_s) / (short.cpu_s - start_up_s)
    print(
        f"time {time_ratio:.1f}x, excluding {start_up_s:.1f} s of start-up; "
        f"memory {long.peak_mb / short.peak_mb:.2f}x"
    )


if __name__ == "__main__":
    main()
