"""The training, validation and test splits of the annotated sequences, as listed in sequences/."""

import os
from pathlib import Path

import numpy as np

from tracker.evaluation.sequences.listing import read_sequence_list
from tracker.video.source import open_source

_LIST_DIRECTORY = Path(__file__).parents[1] / "sequences"
# Constants are tuned on "validation", which the network is not trained on. "confirming" is the
# test split: nothing is trained or tuned on it.
_LISTS_BY_SPLIT = frozendict(
    training=("training",),
    validation=("validation",),
    confirming=("confirming",),
    tuning=("training", "validation"),
    all=("training", "validation", "confirming"),
)


def get_sequences_directory() -> Path:
    """Return the directory under L2ECM_TEST_DATA that has one subdirectory per sequence."""
    if "L2ECM_TEST_DATA" not in os.environ:
        raise SystemExit("Set L2ECM_TEST_DATA to the directory that contains sequences/.")
    return Path(os.environ["L2ECM_TEST_DATA"]) / "sequences"


def list_names(split_name: str = "all") -> list[str]:
    """Return the sorted sequence names of a split.

    Args:
        split_name: "training", "validation", "tuning" (both), "confirming" (the test split),
            "all", or comma-separated sequence names.
    """
    if split_name not in _LISTS_BY_SPLIT:
        return sorted(split_name.split(","))
    list_paths = [_LIST_DIRECTORY / f"{stem}.csv" for stem in _LISTS_BY_SPLIT[split_name]]
    return sorted(name for path in list_paths for name in read_sequence_list(path))


def get_video_path(name: str) -> Path:
    """Return the video file of the sequence `name`, or its image directory."""
    directory = get_sequences_directory() / name
    return next(directory.glob("video.*"), directory / "img")


def read_frames(name: str, frame_count: int) -> list[np.ndarray]:
    """Return the first `frame_count` frames of the sequence `name` as BGR images."""
    with open_source(get_video_path(name), end=frame_count) as source:
        return [frame.image for frame in source]


def read_ground_truth(name: str) -> np.ndarray:
    """Return (frames, 4) 0-based xywh boxes, with NaN where the target is not visible."""
    text = (get_sequences_directory() / name / "groundtruth_rect.txt").read_text()
    return np.loadtxt(text.replace(",", " ").splitlines()) - (1, 1, 0, 0)
