"""The reacquisition rate of a lost target, in trials generated from real and rendered sequences.

A trial tracks for 30 frames and removes the target for 15. It succeeds if, within 15 frames of the
target's return, the IoU exceeds 0.3 and the state is not "lost".
"""

import argparse
from collections import defaultdict

import cv2
import numpy as np
from joblib import Parallel, delayed

from benchmarks import sequences
from benchmarks.arguments import add_config_options, add_jobs_option, add_split_option, get_config
from benchmarks.smoke import select_size
from tracker import State, Tracker, warm_up
from tracker.box import box_iou, get_centres, is_visible
from tracker.evaluation.scenes import Scene
from training.occlusion import ABSENT_BOX, get_occluder_slices

LEAD_IN_FRAMES, ABSENT_FRAMES, TIMEOUT_FRAMES = 30, 15, 15
TRIAL_FRAMES = LEAD_IN_FRAMES + ABSENT_FRAMES + TIMEOUT_FRAMES
MIN_IOU = 0.3
# Relative positions among a sequence's valid start frames.
START_FRACTIONS = (0, 0.5, 1)
RENDERED_ABSENCE_TYPES = ("blackout", "occlusion", "exit")
REAL_ABSENCE_TYPES = ("blackout", "occlusion", "frame skip", "exit")
RENDERED_SEEDS = range(select_size(10, 1))


def translate_frame(frame, box, shift):
    translated = cv2.warpAffine(frame, np.column_stack([np.eye(2), shift]), frame.shape[1::-1])
    return translated, box + np.r_[shift, 0, 0]


def occlude_box(frame, box, occluder):
    """Return a copy of `frame` with `occluder` over `box` and a margin of a quarter of its size."""
    frame = frame.copy()
    region = frame[get_occluder_slices(box)]
    region[:] = cv2.resize(occluder, region.shape[1::-1])
    return frame


def generate_real_trial(name, start, absence_type):
    """Yield (frame, ground-truth box) pairs. A "frame skip" omits the absent frames."""
    frames, ground_truth = sequences.load_sequence(name)
    frame_size = np.array(frames[0].shape[1::-1])
    absence_start = start + LEAD_IN_FRAMES
    absence_end = absence_start + ABSENT_FRAMES
    yield from zip(frames[start:absence_start], ground_truth[start:absence_start], strict=True)
    all_names = sequences.list_names()
    unrelated_name = all_names[(all_names.index(name) + 7) % len(all_names)]
    occluder = sequences.read_frames(unrelated_name, 1)[0][:96, :96]
    for index in range(absence_start, absence_end):
        frame, box = frames[index], ground_truth[index]
        if absence_type == "blackout":
            yield np.zeros_like(frame), ABSENT_BOX
        elif absence_type == "occlusion":
            yield occlude_box(frame, box, occluder), ABSENT_BOX
        elif absence_type == "exit":  # Through the nearer side, to retain most of the image.
            shift_x = min(-(box[0] + box[2]), frame_size[0] - box[0], key=abs)
            yield translate_frame(frame, box, (shift_x, 0))[0], ABSENT_BOX
    shift = np.zeros(2)
    if absence_type == "exit":  # The target re-enters in the opposite quadrant.
        centre = get_centres(ground_truth[absence_end])
        shift = np.round(np.where(centre < frame_size / 2, 0.7, 0.3) * frame_size - centre)
    for index in range(absence_end, absence_end + TIMEOUT_FRAMES):
        yield translate_frame(frames[index], ground_truth[index], shift)


def generate_rendered_trial(seed, absence_type):
    """Yield (frame, ground-truth box) pairs."""
    scene = Scene(
        seed=seed, full_occlusion=absence_type == "occlusion", leaves_frame=absence_type == "exit"
    )
    if absence_type == "blackout":
        for index in range(TRIAL_FRAMES):
            frame = scene.render_frame(index)
            is_absent = LEAD_IN_FRAMES <= index < LEAD_IN_FRAMES + ABSENT_FRAMES
            yield (
                (np.zeros_like(frame), ABSENT_BOX)
                if is_absent
                else (frame, scene.ground_truth[index])
            )
    else:
        absence_end = (
            np.flatnonzero(np.diff(is_visible(scene.ground_truth).astype(int)) == 1)[0] + 1
        )
        yield from zip(scene, scene.ground_truth[: absence_end + TIMEOUT_FRAMES], strict=False)


def list_trials(sequence_names):
    """Return tuples of a generator function and its arguments."""
    trials = [
        (generate_rendered_trial, seed, absence_type)
        for seed in RENDERED_SEEDS
        for absence_type in RENDERED_ABSENCE_TYPES
    ]
    for name in sequence_names:
        visibility = is_visible(sequences.read_ground_truth(name))
        visible_counts = np.convolve(visibility, np.ones(TRIAL_FRAMES), "valid")
        if valid_starts := np.flatnonzero(visible_counts == TRIAL_FRAMES).tolist():
            starts = [valid_starts[int(f * (len(valid_starts) - 1))] for f in START_FRACTIONS]
            trials += [
                (generate_real_trial, name, start, absence_type)
                for start in starts
                for absence_type in REAL_ABSENCE_TYPES
            ]
    return trials


def run_trial(config, generate_trial, *arguments):
    """Return whether the target is reacquired, and the fraction of absent frames in "tracking"."""
    tracker, trial = Tracker(config), generate_trial(*arguments)
    tracker.init(*next(trial))
    results = [(tracker.update(frame), box) for frame, box in trial]
    is_reacquired = any(
        result.state != State.LOST and box_iou(result.box, box) > MIN_IOU
        for result, box in results[-TIMEOUT_FRAMES:]
    )
    false_positives = [
        result.state == State.TRACKING for result, box in results if not is_visible(box)
    ]
    return is_reacquired, np.mean(false_positives or 0)


def print_summary(trials, outcomes):
    groups = defaultdict(list)
    for (generate_trial, *_, absence_type), outcome in zip(trials, outcomes, strict=True):
        label = f"real {absence_type}" if generate_trial is generate_real_trial else "rendered"
        groups["all"].append(outcome)
        groups[label].append(outcome)
    print("Reacquisition rate; false positive rate while the target is absent")
    for label, group in groups.items():
        reacquisition_rate, false_positive_rate = np.mean(group, axis=0)
        print(f"  {label:15} {reacquisition_rate:.1%} of {len(group)}; {false_positive_rate:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_config_options(parser)
    add_split_option(parser, "all")
    add_jobs_option(parser)
    parser.add_argument("--detail", action="store_true", help="list the failed trials")
    options = parser.parse_args()
    config, trials = get_config(options), list_trials(sequences.list_names(options.split))
    cv2.setNumThreads(1)  # A forked child would deadlock on the parent's thread pool.
    warm_up(config)
    tasks = (delayed(run_trial)(config, *trial) for trial in trials)
    outcomes = Parallel(options.jobs, "multiprocessing", batch_size=12)(tasks)
    print_summary(trials, outcomes)
    if options.detail:
        for (_, *arguments), (is_reacquired, _) in zip(trials, outcomes, strict=True):
            if not is_reacquired:
                print("Failed:", *arguments)


if __name__ == "__main__":
    main()
