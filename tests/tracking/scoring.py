"""Run a synthetic scenario through the tracking loop, and score the results."""

import numpy as np

from tracker import Tracker
from tracker.box import get_centres
from tracker.loop import track_frames
from tracker.video.frames import Frame


def track_scenario(frames, ground_truth, target_count=1):
    """Return, for each frame, the results of the first `target_count` objects."""
    indexed_frames = (Frame(index, index / 30, image) for index, image in enumerate(frames))
    return [
        list(tracked.results.values())
        for tracked in track_frames(indexed_frames, ground_truth[0, :target_count], Tracker)
    ]


def compute_centre_errors(results, ground_truth):
    centres = get_centres([[result.box for result in row] for row in results])
    return np.linalg.norm(centres - get_centres(ground_truth[:, : centres.shape[1]]), axis=2)


def compute_success_fraction(results, ground_truth):
    """Return the worst target's fraction of visible frames with an error under half its size."""
    longer_sides = ground_truth[:, : len(results[0]), 2:].max(axis=2)
    relative_errors = compute_centre_errors(results, ground_truth) / longer_sides
    return min((column[np.isfinite(column)] < 0.5).mean() for column in relative_errors.T)
