"""The number of keyframes that a simulated user adds, and the success AUC with three keyframes.

The user annotates the first frame, then repeatedly adds the ground-truth box in the longest run of
frames whose IoU is at most 0.5, until 95% of the frames exceed that IoU.
"""

import argparse
from itertools import pairwise

import cv2
import numpy as np
from joblib import Parallel, delayed

from benchmarks import sequences
from benchmarks.arguments import add_config_options, add_jobs_option, add_split_option, get_config
from tracker import Tracker
from tracker.box import box_iou, is_visible
from tracker.evaluation.metrics import SUCCESS_IOU, score
from tracker.project.fusion import fuse_tracklets
from tracker.project.track import Track, find_true_ranges

REQUIRED_SUCCESS_RATE = 0.95


class TrackletCache:
    """Tracks one sequence on demand, at most once per start frame and direction."""

    def __init__(self, name, config):
        self._frames, self.ground_truth = sequences.load_sequence(name)
        has_area = (self.ground_truth[:, 2:] > 0).all(axis=1)
        self.visible_indices = np.flatnonzero(is_visible(self.ground_truth) & has_area)
        self._config = config
        self._passes = {}

    def get_tracklet(self, start, end):
        """Track from the ground truth at `start` to `end`, inclusive; rows are in frame order."""
        direction, length = 1 if end >= start else -1, abs(end - start) + 1
        if (start, direction) not in self._passes:
            tracker = Tracker(self._config)
            initial_result = tracker.init(self._frames[start], self.ground_truth[start])
            self._passes[start, direction] = tracker, [initial_result]
        tracker, results = self._passes[start, direction]
        while len(results) < length:
            results.append(tracker.update(self._frames[start + direction * len(results)]))
        track = Track.empty(length)
        for index in range(length):
            track[index] = results[index]
        return track.select_frames(slice(None, None, direction))


def interpolate_boxes(cache, keyframes):
    indices = np.arange(len(cache.ground_truth))
    coordinates = cache.ground_truth[keyframes].T
    return np.transpose([np.interp(indices, keyframes, values) for values in coordinates])


def track_forwards(cache, keyframes):
    boxes = np.full_like(cache.ground_truth, np.nan)
    for start, end in pairwise([*keyframes, len(boxes)]):
        boxes[start:end] = cache.get_tracklet(start, end - 1).boxes
    return boxes


def track_bidirectionally(cache, keyframes):
    boxes = np.empty_like(cache.ground_truth)
    boxes[: keyframes[0] + 1] = cache.get_tracklet(keyframes[0], 0).boxes
    boxes[keyframes[-1] :] = cache.get_tracklet(keyframes[-1], len(boxes) - 1).boxes
    for start, end in pairwise(keyframes):
        forward, backward = cache.get_tracklet(start, end), cache.get_tracklet(end, start)
        boxes[start : end + 1] = fuse_tracklets(forward, backward).boxes
    return boxes


# The box predictor, and the new keyframe's relative position in the longest run of failures.
STRATEGIES = frozendict(
    {
        "bidirectional, keyframe at run centre": (track_bidirectionally, 0.5),
        "forward, keyframe at run start": (track_forwards, 0),
        "forward, keyframe at run centre": (track_forwards, 0.5),
        "interpolation, keyframe at run centre": (interpolate_boxes, 0.5),
    }
)


def count_added_keyframes(cache, predict_boxes, relative_position):
    visible_indices = cache.visible_indices
    keyframes = [int(visible_indices[0])]
    while True:
        ious = box_iou(predict_boxes(cache, keyframes), cache.ground_truth)[visible_indices]
        is_failure = ious <= SUCCESS_IOU
        if 1 - is_failure.mean() >= REQUIRED_SUCCESS_RATE:
            return len(keyframes) - 1
        longest_run = max(find_true_ranges(is_failure), key=len)
        position = longest_run[int(relative_position * len(longest_run))]
        keyframes = sorted([*keyframes, int(visible_indices[position])])


def score_three_keyframes(cache):
    """Return the success AUC with keyframes near 1/6, 3/6 and 5/6 of the sequence."""
    visible_indices = cache.visible_indices
    ideal_indices = np.array([1, 3, 5]) * len(cache.ground_truth) // 6
    keyframes = {int(visible_indices[abs(visible_indices - i).argmin()]) for i in ideal_indices}
    boxes = track_bidirectionally(cache, sorted(keyframes))
    return score(boxes[visible_indices], cache.ground_truth[visible_indices]).success_auc


def evaluate_sequence(name, config):
    cv2.setNumThreads(1)
    cache = TrackletCache(name, config)
    counts = [count_added_keyframes(cache, *strategy) for strategy in STRATEGIES.values()]
    return [*counts, score_three_keyframes(cache)]


def print_summary(title, rows):
    print(f"{title}: {len(rows)} sequences; keyframes added after the initial box")
    counts = rows[:, :-1].sum(axis=0)
    for strategy, count in zip(STRATEGIES, counts, strict=True):
        print(f"  {strategy:38} {count:5.0f}; bidirectional needs {counts[0] / count:.2f} of that")
    print(f"  {'success AUC with three keyframes':38} {rows[:, -1].mean():.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_config_options(parser)
    add_split_option(parser, "all")
    add_jobs_option(parser, 2)
    options = parser.parse_args()
    config, names = get_config(options), sequences.list_names(options.split)
    tasks = (delayed(evaluate_sequence)(name, config) for name in names)
    rows = np.array(Parallel(options.jobs)(tasks))
    print_summary(options.split, rows)
    is_test_split = np.isin(names, sequences.list_names(sequences.TEST_SPLIT))
    if is_test_split.any():
        print_summary("test split only", rows[is_test_split])


if __name__ == "__main__":
    main()
