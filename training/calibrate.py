"""Fit the tracker's confidence to its own runs on the validation sequences.

    python -m training.calibrate

The confidence steers the tracker, and so changes the errors that it makes. Each round therefore
moves the weights only half way to its fit, starting from `INITIAL_WEIGHTS`.
"""

import argparse
import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from tracker import Box, Config
from tracker.box import box_iou, get_centres, is_visible
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.confidence import WEIGHTS_PATH
from tracker.tracking.hybrid import HybridTracker
from training import split
from training.occlusion import ABSENT_BOX, get_occluder_slices

INITIAL_WEIGHTS = frozendict(observation=[0.35, 1.07, -1.7], track=[0.23, 0.84, 2.6, 2.3, -3.9])
TRIAL_FRAME_COUNT = 160
OCCLUSION_FRAME_COUNT = 30
VERIFIED_FRAME_COUNT = 4
CANDIDATE_FRACTION = 0.3
RIDGE = 1e-3
CONDITIONS = ("plain", "plain", "plain", "grey", "occluded", "cut", "occluded")
MISS_IOU, SUCCESS_IOU = 0.1, 0.5  # The label rises linearly between them.

type LabelledFrame = tuple[np.ndarray, np.ndarray]
type Samples = dict[str, list[tuple[float, ...]]]
"""For each logistic model, rows of its features followed by the true IoU."""


def generate_trial(
    generator: np.random.Generator, condition: str, clip: list[LabelledFrame]
) -> Iterator[LabelledFrame]:
    """Yield part of `clip`, in either direction and at up to triple speed, under `condition`."""
    unrelated_name = generator.choice(split.list_names("training"))
    unrelated = split.read_frames(unrelated_name, TRIAL_FRAME_COUNT if condition == "cut" else 1)
    clip = clip[:: generator.choice([1, -1])]
    start = generator.choice(np.flatnonzero([is_visible(box) for _, box in clip[: len(clip) // 2]]))
    clip = clip[start :: generator.choice([1, 2, 3]) * (1 + len(clip) // 600)][:TRIAL_FRAME_COUNT]
    onset = generator.integers(5, max(len(clip) // 2, 6))
    for index, (frame, box) in enumerate(clip):
        size, is_in_occlusion = frame.shape[1::-1], 0 <= index - onset < OCCLUSION_FRAME_COUNT
        if condition == "grey":
            frame = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        elif condition == "cut" and index >= onset:
            frame, box = cv2.resize(unrelated[index % len(unrelated)], size), ABSENT_BOX
        elif condition == "occluded" and is_in_occlusion and is_visible(box):
            region, frame, box = get_occluder_slices(box), frame.copy(), ABSENT_BOX
            frame[region] = cv2.resize(unrelated[0], size)[region]
        yield frame, box


def run_trial(generator: np.random.Generator, frames: Iterator[LabelledFrame]) -> Samples:
    frame, truth = next(frames)
    tracker = HybridTracker(Config(), frame, Box(*truth.tolist()))
    samples: Samples = {"observation": [], "track": []}
    for frame, truth in frames:
        box = tracker.update(frame, 1).box
        features, iou = tracker.confidence_estimator.features, np.nan_to_num(box_iou(box, truth))
        samples["track"].append((*features, iou))
        samples["observation"].append((*features[:2], iou))
        # What a search may propose: the target if it has been lost, or else a region beside it.
        if generator.random() < CANDIDATE_FRACTION:
            candidate = CentreBox.from_box(box).translate(*generator.normal(0, 2, 2))
            if is_visible(truth) and iou < MISS_IOU:
                candidate = CentreBox(*get_centres(truth), *candidate[2:])
            found = tracker.target_model.evaluate_candidate(frame, candidate.clamp_to_frame(frame))
            logits = found.prediction.presence_logit, found.prediction.iou_logit
            samples["observation"].append((*logits, np.nan_to_num(box_iou(found.box.box, truth))))
    return samples


def run_sequence(seed: int, trial_count: int, index: int, name: str) -> list[Samples]:
    cv2.setNumThreads(1)
    generator, truth = np.random.default_rng([seed, index]), split.read_ground_truth(name)
    clip = list(zip(split.read_frames(name, len(truth)), truth, strict=True))
    conditions = (CONDITIONS[(index + trial) % len(CONDITIONS)] for trial in range(trial_count))
    trials = [run_trial(generator, generate_trial(generator, c, clip)) for c in conditions]
    # Some sequences annotate an occluded target, on which no user would start.
    return [
        trial
        for trial in trials
        if min(row[-1] for row in trial["track"][:VERIFIED_FRAME_COUNT]) > MISS_IOU
    ]


def fit_logistic_model(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return non-negative weights for (rows, features) `features`, followed by the bias."""
    mean, std = features.mean(axis=0), features.std(axis=0)
    inputs = np.column_stack([(features - mean) / std, np.ones(len(labels))])

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = inputs @ weights
        loss = np.mean(np.logaddexp(0, logits) - labels * logits) + RIDGE * weights @ weights / 2
        return loss, (expit(logits) - labels) @ inputs / len(labels) + RIDGE * weights

    bounds = [(0, None)] * len(mean) + [(None, None)]
    *scaled, bias = minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return np.append(scaled / std, bias - (scaled / std) @ mean)


def write_weights(weights: dict[str, list[float]]) -> None:
    WEIGHTS_PATH.write_text(json.dumps(weights).replace("], ", "],\n ") + "\n")


def calibrate_confidence(round_count: int, trial_count: int) -> None:
    weights, names = dict(INITIAL_WEIGHTS), split.list_names("validation")
    write_weights(weights)
    for seed in range(round_count):
        with ProcessPoolExecutor() as executor:  # New processes, which read the new weights.
            run = partial(run_sequence, seed, trial_count)
            trials = [one for part in executor.map(run, range(len(names)), names) for one in part]
        for model, previous in weights.items():
            rows = np.array([row for trial in trials for row in trial[model]])
            labels = np.interp(rows[:, -1], (MISS_IOU, SUCCESS_IOU), (0, 1))
            fitted = fit_logistic_model(rows[:, :-1], labels)
            weights[model] = np.mean([previous, fitted], axis=0).round(3).tolist()
        write_weights(weights)
        print(f"Round {seed + 1}, {len(trials)} trials: {weights}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--trials", type=int, default=14, help="for each sequence, in each round")
    options = parser.parse_args()
    calibrate_confidence(options.rounds, options.trials)


if __name__ == "__main__":
    main()
