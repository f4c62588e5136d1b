"""Detection of the lost frames in which a target is outside the picture."""

import numpy as np

from tracker.box import xywh_to_xyxy
from tracker.project import Track
from tracker.project.track import find_true_ranges
from tracker.tracking.result import State

_VELOCITY_WINDOWS_S = (0.5, 1.0)
"""The faster estimate is used, because a box stalls once the border truncates its object."""
_MAX_EXIT_S = 2.0
"""The longest extrapolation from a target's last box until it is wholly outside the picture."""
_BORDER_REACH_FRAMES = 2
"""A target that would reach the border within this many frames counts as touching it."""


def find_frames_after_exits(
    track: Track, frames: np.ndarray, times_s: np.ndarray, frame_size: tuple[int, int]
) -> np.ndarray:
    """Find the lost frames in which a target has left the picture, or has yet to enter it.

    A gap between two confident tracklets qualifies if the first ends by crossing a border and the
    second starts by crossing one. The frames in which the extrapolated box is still partly in the
    picture are excluded. A target that is lost anywhere else may still be visible.

    Args:
        track: The target's rows.
        frames: (n,) ascending indices of the tracked frames.
        times_s: (frames,) timestamps of all frames, in seconds.
        frame_size: The frames' width and height, in pixels.

    Returns:
        A (frames,) mask.
    """
    is_lost, is_outside = track.is_in_state(State.LOST), np.zeros(len(track), bool)
    if not is_lost.any():
        return is_outside
    is_tracking = track.is_in_state(State.TRACKING)[frames]
    corners, row_times_s = xywh_to_xyxy(track.boxes[frames]), times_s[frames]
    tracklets = [
        slice(rows.start, rows.stop)
        for rows in find_true_ranges(track.is_located[frames])
        if is_tracking[rows.start : rows.stop].any()
    ]
    for earlier, later in zip([None, *tracklets], [*tracklets, None], strict=True):
        gap = slice(earlier.stop if earlier else 0, later.start if later else len(frames))
        if gap.start == gap.stop or not tracklets:
            continue
        exit_s, entry_s = -np.inf, np.inf
        if earlier:
            exit_s = _predict_exit_s(corners[earlier], row_times_s[earlier], frame_size)
        if later:  # An entry is an exit in reversed time.
            entry_s = -_predict_exit_s(corners[later][::-1], -row_times_s[later][::-1], frame_size)
        is_outside[frames[gap]] = (row_times_s[gap] >= exit_s) & (row_times_s[gap] <= entry_s)
    return is_outside & is_lost


def _predict_exit_s(corners: np.ndarray, times_s: np.ndarray, frame_size: tuple[int, int]) -> float:
    """Return the time at which a tracklet's (n, 4) `corners` have wholly left; inf if not soon."""
    if not times_s[-1] > times_s[0]:
        return np.inf
    starts = np.searchsorted(times_s, times_s[-1] - np.array(_VELOCITY_WINDOWS_S))
    starts = np.minimum(starts, np.searchsorted(times_s, times_s[-1]) - 1)
    # For the left, top, right and bottom borders: the distances of the box's far and near edges.
    old_depths = np.c_[corners[starts, 2:], frame_size - corners[starts, :2]]
    depths = np.r_[corners[-1, 2:], frame_size - corners[-1, :2]]
    margins = np.r_[corners[-1, :2], frame_size - corners[-1, 2:]]
    speeds = ((old_depths - depths) / (times_s[-1] - times_s[starts, None])).max(axis=0)
    reach = speeds * _BORDER_REACH_FRAMES * (times_s[-1] - times_s[-2])
    is_leaving = (speeds > 0) & (margins <= reach) & (depths <= speeds * _MAX_EXIT_S)
    return float(times_s[-1] + np.min(depths[is_leaving] / speeds[is_leaving], initial=np.inf))
