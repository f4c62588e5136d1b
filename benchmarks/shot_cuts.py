"""The fraction of frames whose state is "tracking" after a shot cut to an unrelated video.

Each sequence is tracked for 50 frames, and is then followed by another of the same split.
"""

import argparse

import cv2
import numpy as np
from joblib import Parallel, delayed

from benchmarks import sequences
from benchmarks.arguments import add_config_options, add_jobs_option, add_split_option, get_config
from tracker import State, Tracker, warm_up

FRAMES_BEFORE_CUT, FRAMES_AFTER_CUT = 50, 200
# Sequences at these index offsets in a split never come from the same video.
PAIR_OFFSETS = (7, 13)


def find_false_positives(config, name, unrelated_name):
    """Return, for each frame after the cut, whether its state is "tracking"."""
    frames = sequences.read_frames(name, FRAMES_BEFORE_CUT)
    tracker = Tracker(config)
    tracker.init(frames[0], sequences.read_ground_truth(name)[0])
    for frame in frames[1:]:
        tracker.update(frame)
    size = frames[0].shape[1::-1]
    return [
        tracker.update(cv2.resize(frame, size)).state == State.TRACKING
        for frame in sequences.read_frames(unrelated_name, FRAMES_AFTER_CUT)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_config_options(parser)
    add_split_option(parser, "validation")
    add_jobs_option(parser)
    options = parser.parse_args()
    config, names = get_config(options), sequences.list_names(options.split)
    pairs = [
        (name, names[(index + offset) % len(names)])
        for index, name in enumerate(names)
        for offset in PAIR_OFFSETS
    ]
    cv2.setNumThreads(1)  # A forked child would deadlock on the parent's thread pool.
    warm_up(config)
    tasks = (delayed(find_false_positives)(config, *pair) for pair in pairs)
    runs = Parallel(options.jobs, "multiprocessing")(tasks)
    max_rate, (name, unrelated_name) = max(zip(map(np.mean, runs), pairs, strict=True))
    print(
        f"False positive rate {np.concatenate(runs).mean():.1%} over {len(runs)} cuts; "
        f"maximum {max_rate:.0%}, from {name} to {unrelated_name}"
    )


if __name__ == "__main__":
    main()
