"""Resident memory of `l2ecm track`: at 1080p, and over a long run."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import psutil

from benchmarks.arguments import add_method_option
from benchmarks.smoke import select_size
from benchmarks.synthetic_video import build_track_command, write_video
from tracker import Config, warm_up

LARGE_SIZE, LARGE_FRAME_COUNT = select_size(((1920, 1080), 600), ((320, 180), 150))
SAMPLE_INTERVAL_FRAMES = 10


def report_memory(title, path, box, method, *options):
    command = build_track_command(path, box, method, "--jsonl", "-", "--force", *options)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        monitor = psutil.Process(process.pid)
        samples_mb = [
            monitor.memory_info().rss / 1e6
            for frame_index, _ in enumerate(process.stdout)
            if frame_index % SAMPLE_INTERVAL_FRAMES == 0
        ]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    peaks = ", ".join(f"{chunk.max():.0f}" for chunk in np.array_split(samples_mb, 5))
    frame_count = SAMPLE_INTERVAL_FRAMES * len(samples_mb)
    print(f"{title}: peak MB in each fifth of {frame_count} frames: {peaks}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000, help="length of the long run")
    add_method_option(parser)
    options = parser.parse_args()
    method = options.method
    warm_up(Config(method=method))
    with tempfile.TemporaryDirectory() as directory:
        path, output_path = Path(directory, "clip.mp4"), Path(directory, "out.mp4")
        box = write_video(path, LARGE_SIZE, LARGE_FRAME_COUNT)
        report_memory(f"{LARGE_SIZE[1]}p", path, box, method)
        report_memory(f"{LARGE_SIZE[1]}p, --video", path, box, method, "--video", output_path)
        box = write_video(path, (320, 180), options.frames, megabits_per_s=0.3)
        report_memory("180p", path, box, method, "--end", options.frames)


if __name__ == "__main__":
    main()
