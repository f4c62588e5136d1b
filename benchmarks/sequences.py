"""The annotated sequences in L2ECM_TEST_DATA. Caches are small: all frames would exceed memory."""

from functools import lru_cache

from training import split

TEST_SPLIT = "confirming"


def list_names(split_name="all"):
    """Return the sorted sequence names of a split, or of a comma-separated list."""
    return split.list_names(split_name)


def list_directories(split_name):
    return [split.get_sequences_directory() / name for name in list_names(split_name)]


def get_video_path(name):
    return split.get_video_path(name)


def read_ground_truth(name):
    """Return (frames, 4) 0-based boxes, with NaN where the target is not visible."""
    return split.read_ground_truth(name)


@lru_cache(2)
def read_frames(name, frame_count):
    """Return the first `frame_count` frames as BGR images."""
    return split.read_frames(name, frame_count)


@lru_cache(1)
def load_sequence(name):
    """Return all annotated frames and their ground-truth boxes."""
    ground_truth = read_ground_truth(name)
    return split.read_frames(name, len(ground_truth)), ground_truth
