"""Time per target for 16 targets in one run and in separate runs, on one thread and on two.

The video is a mosaic of 16 sequences, so that the targets vary in difficulty.
"""

import argparse
from functools import partial

import cv2
import numba
import numpy as np

from benchmarks import sequences
from benchmarks.arguments import add_config_options, get_config
from benchmarks.smoke import select_size
from tracker import Tracker, track_frames, warm_up
from tracker.evaluation.scenes import Scene

GRID_SIZE = 4
TARGET_COUNT = GRID_SIZE**2
TILE_WIDTH, TILE_HEIGHT = TILE_SIZE = (480, 270)
FRAME_COUNT, ROUND_COUNT = select_size((100, 5), (3, 1))


def load_real_tiles():
    ground_truths = {
        name: sequences.read_ground_truth(name)
        for name in sequences.list_names(sequences.TEST_SPLIT)
    }
    names = [name for name, boxes in ground_truths.items() if len(boxes) >= FRAME_COUNT]
    return [
        (sequences.read_frames(name, FRAME_COUNT), ground_truths[name][0])
        for name in names[:TARGET_COUNT]
    ]


def render_tiles():
    scenes = (Scene(width=TILE_WIDTH, height=TILE_HEIGHT, seed=i) for i in range(TARGET_COUNT))
    return [
        (list(map(scene.render_frame, range(FRAME_COUNT))), scene.first_box) for scene in scenes
    ]


def build_mosaic(tiles):
    """Return the mosaic's frames and initial boxes, from (frames, initial box) pairs."""
    shape = (FRAME_COUNT, GRID_SIZE * TILE_HEIGHT, GRID_SIZE * TILE_WIDTH, 3)
    frames, boxes = np.zeros(shape, np.uint8), []
    for index, (images, box) in enumerate(tiles):
        left, top = index % GRID_SIZE * TILE_WIDTH, index // GRID_SIZE * TILE_HEIGHT
        for frame, image in zip(frames, images, strict=True):
            frame[top : top + TILE_HEIGHT, left : left + TILE_WIDTH] = cv2.resize(image, TILE_SIZE)
        scale = np.divide(TILE_SIZE, images[0].shape[1::-1])
        boxes.append(np.multiply(box, np.tile(scale, 2)) + np.array([left, top, 0, 0]))
    return frames, boxes


def measure_tracking_time(frames, config, box_groups, thread_count):
    """Return the total seconds to track each group of boxes in a separate run."""
    numba.config.NUMBA_NUM_THREADS = thread_count
    cv2.setNumThreads(thread_count)
    # A copied frame is in the CPU cache, like decoder output.
    runs = (
        track_frames(map(np.copy, frames), boxes, partial(Tracker, config)) for boxes in box_groups
    )
    return sum(tracked.tracker_s for run in runs for tracked in run)


def benchmark_mosaic(title, tiles, config):
    frames, boxes = build_mosaic(tiles)
    cases = ([[box] for box in boxes], 1), ([boxes], 1), ([boxes], 2)
    times_s = np.array(
        [
            [measure_tracking_time(frames, config, *case) for case in cases]
            for _ in range(ROUND_COUNT)
        ]
    )
    update_count = len(boxes) * (FRAME_COUNT - 1)
    separate_ms, joint_ms, parallel_ms = np.median(times_s, axis=0) * 1e3 / update_count
    speedups = times_s[:, 1] / times_s[:, 2]
    print(
        f"{title}, ms per target: {separate_ms:.2f} in separate runs; {joint_ms:.2f} in one run "
        f"({joint_ms / separate_ms:.2f}x); {parallel_ms:.2f} on two threads "
        f"({parallel_ms / separate_ms:.2f}x), a speed-up of {joint_ms / parallel_ms:.2f} "
        f"({speedups.min():.2f} to {speedups.max():.2f})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_config_options(parser)
    config = get_config(parser.parse_args())
    warm_up(config)
    benchmark_mosaic("Real", load_real_tiles(), config)
    benchmark_mosaic("Rendered", render_tiles(), config)


if __name__ == "__main__":
    main()
