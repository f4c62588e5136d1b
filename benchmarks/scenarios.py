"""The success rate in rendered scenarios of increasing difficulty.

A clip is a success if every target's centre error is under half its longer side on 95% of the
frames in which it is visible.
"""

import argparse
from functools import partial

import cv2
import numpy as np

from benchmarks.arguments import add_config_options, get_config
from tests.tracking import scenarios
from tests.tracking.scoring import compute_success_fraction
from tracker import Tracker, track_frames

TARGET_SIZES_PX = (8, 12, 18, 26)
FIRST_SEED = 100
MIN_SUCCESS_FRACTION = 0.95
# Name: difficulty values, a renderer of (seed, size, difficulty), and the number of targets.
SCENARIOS = frozendict(
    distractors=((1.3, 2, 4), scenarios.render_identical_dots, 1),
    occlusion=((1.6, 2, 4), partial(scenarios.render_identical_dots, hidden_frames=25), 1),
    five_targets=((1.3, 2, 4), partial(scenarios.render_identical_dots, hidden_frames=10), 5),
    crossing=(
        (45, 90, 180),
        lambda seed, size, x: scenarios.render_crossing(seed, size, 0.2, x),
        2,
    ),
    ball=((1, 2, 4, 6, 8, 10), scenarios.render_ball, 1),
    ball_from_rest=((1, 2, 4, 6, 8), partial(scenarios.render_ball, rest_frames=10), 1),
    needle=((1.5, 3, 6), lambda seed, size, x: scenarios.render_needle(seed, size + 12, x), 1),
    fish=((15, 30, 60), lambda seed, size, x: scenarios.render_fish(seed, size + 25, x), 1),
)
# This scenario scores the box's size instead of its centre.
OVERSIZED_BOX_SCENARIO = "oversized_box"
BOX_SCALE_FACTORS = (1.5, 2, 3)
MAX_SIZE_ERROR = 0.15


def render_clips(render_clip, difficulty, clip_count):
    """Yield (frames, ground truth) pairs; the ground truth is (frames, objects, 4)."""
    for index in range(clip_count):
        size_px = TARGET_SIZES_PX[index % len(TARGET_SIZES_PX)]
        yield render_clip(FIRST_SEED + index, size_px, difficulty)


def track_clip(frames, initial_boxes, config):
    tracked_frames = track_frames(frames, initial_boxes, partial(Tracker, config))
    return [list(tracked.results.values()) for tracked in tracked_frames]


def evaluate_scenario(name, clip_count, config):
    difficulties, render_clip, target_count = SCENARIOS[name]
    for difficulty in difficulties:
        success_count = 0
        for frames, ground_truth in render_clips(render_clip, difficulty, clip_count):
            results = track_clip(frames, ground_truth[0, :target_count], config)
            success_count += compute_success_fraction(results, ground_truth) >= MIN_SUCCESS_FRACTION
        print(f"{name} at {difficulty}: {success_count} of {clip_count}", flush=True)


def evaluate_oversized_box(clip_count, config):
    for factor in BOX_SCALE_FACTORS:
        success_count = 0
        for frames, ground_truth in render_clips(
            scenarios.render_oversized_box, factor, clip_count
        ):
            results = track_clip(frames, ground_truth[0, :1], config)
            sizes = np.array([result.box[2:] for (result,) in results])
            success_count += abs(sizes / ground_truth[0, 0, 2:] - 1).max() < MAX_SIZE_ERROR
        print(
            f"{OVERSIZED_BOX_SCENARIO} at {factor}: {success_count} of {clip_count} "
            f"with a size error under {MAX_SIZE_ERROR:.0%}"
        )


def main():
    all_names = [*SCENARIOS, OVERSIZED_BOX_SCENARIO]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=all_names, help="all by default")
    parser.add_argument("--clips", type=int, default=12, help="clips per difficulty value")
    add_config_options(parser)
    options = parser.parse_args()
    config = get_config(options)
    cv2.setNumThreads(1)
    for name in options.names or all_names:
        if name == OVERSIZED_BOX_SCENARIO:
            evaluate_oversized_box(options.clips, config)
        else:
            evaluate_scenario(name, options.clips, config)


if __name__ == "__main__":
    main()
