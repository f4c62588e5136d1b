"""The contribution of each component of the hybrid tracker.

    python -m benchmarks.ablation [--on validation]

Each trial tracks a random segment of a sequence twice: without a random subset of the components,
and without the complementary subset. Regression on the differences estimates every component's
effect from all the trials, which gives smaller errors than removing one component at a time.
"""

import argparse
import time
from itertools import chain, compress

import cv2
import numpy as np
from joblib import Parallel, delayed

from benchmarks import sequences
from tracker import Box, Config, State
from tracker.box import box_iou, is_visible
from tracker.config import HybridSettings
from tracker.evaluation.metrics import score
from tracker.tracking.hybrid import HybridTracker
from tracker.tracking.reacquisition_gate import ReacquisitionGate
from tracker.tracking.tracker import warm_up

MAX_FRAME_COUNT = 200
FRAME_STEPS = (1, 1, 2, 3)


class InactiveGate(ReacquisitionGate):
    def activate(self):
        return self


def disable_gate(tracker):
    tracker._search = tracker._search._replace(gate=InactiveGate(*tracker._search.gate))


def disable_method(owner, name):
    assert hasattr(owner, name), f"{type(owner).__name__} has no method {name}"
    setattr(owner, name, lambda *_: None)


# Each value is a setting to turn off, or a function that disables the component in a tracker.
COMPONENTS = {
    "Size estimation": "resize",
    "Re-detection": "wide_search",
    "Colour proposals": lambda tracker: disable_method(tracker._redetector, "propose_from_colour"),
    "Re-acquisition gate": disable_gate,
    "Skipping inference": lambda tracker: disable_method(tracker, "_create_aligner"),
    "Template and colour updates": lambda tracker: disable_method(tracker.target_model, "update"),
    "Second pass after a large correction": (
        lambda tracker: disable_method(tracker.target_model, "_repeat_evaluation")
    ),
}


def create_tracker(disabled, frame, box):
    settings = HybridSettings(**{name: False for name in disabled if isinstance(name, str)})
    tracker = HybridTracker(Config(hybrid=settings), frame, Box(*box.tolist()))
    for disable in filter(callable, disabled):
        disable(tracker)
    return tracker


def score_segment(disabled, frames, ground_truth):
    """Return the success AUC, the fraction of frames falsely `tracking`, and ms per frame."""
    tracker = create_tracker(disabled, frames[0], ground_truth[0])
    start_s = time.thread_time()
    results = [tracker.update(frame, 1) for frame in frames[1:]]
    frame_ms = (time.thread_time() - start_s) / len(results) * 1e3
    boxes = [result.box for result in results]
    is_tracking = [result.state == State.TRACKING for result in results]
    is_false_positive = is_tracking & ~(box_iou(boxes, ground_truth[1:]) > 0.1)
    success_auc = score(boxes, ground_truth[1:]).success_auc
    return np.array([success_auc, is_false_positive.mean(), frame_ms])


def run_trial(seed, name):
    """Return a ±1 per component, and the scores with the +1 subset minus those with the -1."""
    rng = np.random.default_rng(seed)
    frames, ground_truth = sequences.load_sequence(name)
    signs = rng.choice([-1, 1], len(COMPONENTS))
    indices = np.arange(len(ground_truth))[:: rng.choice([1, -1])]
    visible = np.flatnonzero(is_visible(ground_truth[indices]))
    start = rng.choice(visible[: len(visible) // 2])
    indices = indices[start :: rng.choice(FRAME_STEPS)][:MAX_FRAME_COUNT]
    segment = [frames[index] for index in indices], ground_truth[indices]
    subsets = (list(compress(COMPONENTS.values(), signs == sign)) for sign in (-1, 1))
    return signs, np.subtract(*(score_segment(disabled, *segment) for disabled in subsets))


def run_trials(name, trial_count, seed):
    return [run_trial((seed, index, *name.encode()), name) for index in range(trial_count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", default="validation", help="a split, or comma-separated sequences")
    parser.add_argument("--trials", type=int, default=25, help="per sequence")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    cv2.setNumThreads(1)  # Before forking: a child would deadlock on the parent's thread pool.
    warm_up()
    names = sequences.list_names(options.on)
    jobs = (delayed(run_trials)(name, options.trials, options.seed) for name in names)
    trials = chain(*Parallel(options.jobs, "multiprocessing")(jobs))
    signs, differences = map(np.array, zip(*trials, strict=True))
    effects = np.linalg.lstsq(signs, differences)[0]
    errors = (differences - signs @ effects).std(axis=0) / len(signs) ** 0.5
    print('AUC, fraction of frames falsely "tracking", ms; standard errors', errors.round(3))
    for name, effect in zip(COMPONENTS, effects, strict=True):
        print(*(f"{value:+.3f}" for value in effect), name)


if __name__ == "__main__":
    main()
