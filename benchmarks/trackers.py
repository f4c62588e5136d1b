"""Success AUC and `update` time of this project's methods and of the baselines, on one thread.

Frames in which the target is lost are timed too, and all sequences have equal weight.
docs/speed.md has the set-up for the baselines.
"""

import argparse
import time

import cv2
import numpy as np

from benchmarks import sequences
from benchmarks.arguments import add_methods_option, add_split_option
from benchmarks.baselines.methods import get_method
from tracker import Box
from tracker.evaluation.metrics import score
from tracker.evaluation.scenes import Scene

# Frame width, frame height, and the target's height as a fraction of the frame's.
SCENE_SIZES = (
    (640, 360, 0.15),
    (3840, 2160, 0.15),
    (160, 120, 0.15),
    (1280, 720, 8 / 720),
    (1280, 720, 0.9),
)
SCENE_FRAME_COUNT = 40


def run_tracker(create_tracker, frames, initial_box):
    """Return the (frames, 4) boxes, and the (frames - 1,) durations of `update` in seconds."""
    tracker = create_tracker()
    tracker.init(frames[0], Box(*initial_box))
    boxes, durations_s = [initial_box], []
    for frame in frames[1:]:
        frame = frame.copy()  # Resident, like decoder output, so that no page faults are timed.
        start_s = time.perf_counter()
        result = tracker.update(frame)
        duration_s = time.perf_counter() - start_s
        durations_s.append(getattr(tracker, "update_duration_s", duration_s))
        boxes.append(result.box)
    return np.array(boxes), np.array(durations_s)


def compare_on_sequences(factories, sequence_names, frame_limit):
    aucs = {method: [] for method in factories}
    durations_s = {method: [] for method in factories}
    for name in sequence_names:
        ground_truth = sequences.read_ground_truth(name)[:frame_limit]
        frames = sequences.read_frames(name, len(ground_truth))
        for method, create_tracker in factories.items():
            boxes, update_durations_s = run_tracker(create_tracker, frames, ground_truth[0])
            aucs[method].append(score(boxes, ground_truth).success_auc)
            durations_s[method].append(update_durations_s)
        sequences.read_frames.cache_clear()
    mean_s = {method: np.mean([run.mean() for run in runs]) for method, runs in durations_s.items()}
    reference = next(iter(factories))
    for method in factories:
        pooled_s = np.concatenate(durations_s[method])
        print(
            f"{method:7} AUC {np.mean(aucs[method]):.3f}, {mean_s[method] * 1e3:6.2f} ms, "
            f"{mean_s[method] / mean_s[reference]:5.1f}x the time of {reference}; "
            f"p99 {np.quantile(pooled_s, 0.99) / pooled_s.mean():.1f}x the mean",
            flush=True,
        )


def compare_on_scenes(factories, frame_count):
    for width, height, fraction in SCENE_SIZES:
        scene = Scene(width=width, height=height, target_height=fraction, length=frame_count)
        frames = list(scene)
        columns = (
            f"{method} {run_tracker(create_tracker, frames, scene.first_box)[1].mean() * 1e3:.2f}"
            for method, create_tracker in factories.items()
        )
        title = f"Rendered {width}x{height}, target {fraction * height:.0f} px"
        print(f"{title}, ms: {', '.join(columns)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_methods_option(parser, "hybrid,nano3,lightfc,csrt,l2ecm")
    add_split_option(parser, sequences.TEST_SPLIT)
    parser.add_argument("--limit", type=int, help="the maximum frame count per sequence")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    factories = {name: get_method(name).prepare_factory() for name in options.methods}
    compare_on_sequences(factories, sequences.list_names(options.split), options.limit)
    compare_on_scenes(factories, min(options.limit or SCENE_FRAME_COUNT, SCENE_FRAME_COUNT))


if __name__ == "__main__":
    main()
