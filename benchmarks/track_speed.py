"""Throughput of `l2ecm track --no-window --csv` on 1080p H.264, relative to decoding only."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.arguments import add_method_option
from benchmarks.smoke import select_size
from benchmarks.synthetic_video import FPS, build_track_command, write_video
from tracker import Config, open_source, warm_up

FRAME_COUNT, VIDEO_SIZE = select_size((600, (1920, 1080)), (150, (320, 180)))
ROUND_COUNT = select_size(2, 1)
# Typical of streaming and of phones. Decoding time depends on the bit rate; tracking time does not.
MEGABITS_PER_S = select_size((5, 16), (1,))


def decode_with_opencv(path):
    capture = cv2.VideoCapture(str(path))
    while capture.read()[0]:
        yield


def decode_with_source(path):
    with open_source(path, threaded=True) as source:
        yield from source


def read_track_rows(path, box, method):
    command = build_track_command(path, box, method, "--csv", "-")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        next(process.stdout)  # The header.
        yield from process.stdout


def measure_throughput(frames):
    """Return the seconds until the first frame, and the frames per second after it."""
    start_s = time.perf_counter()
    times_s = [time.perf_counter() for _ in frames]
    assert len(times_s) == FRAME_COUNT
    return times_s[0] - start_s, (FRAME_COUNT - 1) / (times_s[-1] - times_s[0])


def compare_with_decoding(path, box, method):
    rounds = [
        [
            measure_throughput(decode_with_opencv(path)),
            measure_throughput(decode_with_source(path)),
            measure_throughput(read_track_rows(path, box, method)),
        ]
        for _ in range(ROUND_COUNT)
    ]
    start_up_s, fps = np.transpose(rounds)
    opencv_fps, source_fps, track_fps = fps.max(axis=1)
    print(f"{8e-6 * path.stat().st_size / (FRAME_COUNT / FPS):.1f} Mbit/s")
    print(f"  l2ecm track            {track_fps:6.0f} fps")
    print(f"  cv2.VideoCapture only  {opencv_fps:6.0f} fps; track at {track_fps / opencv_fps:.0%}")
    print(f"  open_source only       {source_fps:6.0f} fps; track at {track_fps / source_fps:.0%}")
    print(f"  first tracked frame after {start_up_s[-1].min():.2f} s, with a warm kernel cache")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_method_option(parser)
    method = parser.parse_args().method
    warm_up(Config(method=method))
    print(
        f"{FRAME_COUNT} rendered {VIDEO_SIZE[1]}p H.264 frames, all cores, best of {ROUND_COUNT}, "
        "start-up excluded"
    )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "clip.mp4")
        for megabits_per_s in MEGABITS_PER_S:
            box = write_video(path, VIDEO_SIZE, FRAME_COUNT, megabits_per_s)
            compare_with_decoding(path, box, method)


if __name__ == "__main__":
    main()
