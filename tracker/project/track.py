"""The array form of a track, shared by the editor, the outputs and the evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracker.annotations.track_csv import DECIMALS
from tracker.box import Box
from tracker.tracking.result import Result, State

STATES = (None, State.TRACKING, State.UNCERTAIN, State.LOST)
"""Indexed by state code. A frame with code 0 has no row."""
STATE_CODES = frozendict({state: code for code, state in enumerate(STATES)})


@dataclass(frozen=True, eq=False)
class Track:
    """One target's results, with at most one row per frame.

    `track[frame]` is a `Result` or None, and can be assigned. The arrays can be read directly.
    """

    boxes: np.ndarray
    """(frames, 4): x, y, width and height in pixels. NaN without a row; unreliable while lost."""
    confidence: np.ndarray
    """(frames,): in [0, 1], and NaN without a row."""
    state_codes: np.ndarray
    """(frames,): each frame's state, as a uint8 index into the table of states."""

    @classmethod
    def empty(cls, length: int) -> Track:
        """Create a track of `length` frames with no rows."""
        boxes, confidence = np.full((length, 4), np.nan), np.full(length, np.nan)
        return cls(boxes, confidence, np.zeros(length, np.uint8))

    def __len__(self) -> int:
        return len(self.state_codes)

    def __getitem__(self, frame: int) -> Result | None:
        state = STATES[self.state_codes[frame]]
        if state is None:
            return None
        return Result(Box(*self.boxes[frame].tolist()), float(self.confidence[frame]), state)

    def __setitem__(self, frame: int | slice | np.ndarray, result: Result | None) -> None:
        box, confidence, state = result or (np.nan, np.nan, None)
        self.boxes[frame], self.confidence[frame], self.state_codes[frame] = (
            box,
            confidence,
            STATE_CODES[state],
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Track) and all(
            np.array_equal(first, second, equal_nan=True)
            for first, second in zip(vars(self).values(), vars(other).values(), strict=True)
        )

    def select_frames(self, frames: slice | np.ndarray) -> Track:
        """Select `frames`, reindexed from 0: a writable view for a slice, else a copy."""
        return Track(self.boxes[frames], self.confidence[frames], self.state_codes[frames])

    def assign_frames(self, frames: slice | np.ndarray, rows: Track) -> None:
        """Overwrite `frames` with `rows`, which has one entry per selected frame."""
        self.boxes[frames], self.confidence[frames] = rows.boxes, rows.confidence
        self.state_codes[frames] = rows.state_codes

    def copy(self, length: int | None = None) -> Track:
        """Return a copy, truncated or padded to `length` frames if that is given."""
        if length in (None, len(self)):
            return Track(self.boxes.copy(), self.confidence.copy(), self.state_codes.copy())
        copy = Track.empty(length or 0)
        common = slice(min(len(self), len(copy)))
        copy.assign_frames(common, self.select_frames(common))
        return copy

    def is_in_state(self, *states: State | None) -> np.ndarray:
        """Return a (frames,) mask of the frames in any of `states`; None matches no row."""
        return np.array([state in states for state in STATES])[self.state_codes]

    @property
    def has_row(self) -> np.ndarray:
        """A (frames,) mask of the frames that have a result."""
        return self.state_codes != 0

    @property
    def is_located(self) -> np.ndarray:
        """A (frames,) mask of the frames with a usable box: those tracking or uncertain."""
        return self.is_in_state(State.TRACKING, State.UNCERTAIN)


def make_keyframe_result(box: Box | None) -> Result | None:
    """Return the row of a keyframe: fully confident for a box, and None for an absence marker."""
    return Result(box, 1.0, State.TRACKING) if box else None


def round_result(result: Result) -> Result:
    """Round `result` to the precision that projects and logs store."""
    box = Box(*(round(float(value), DECIMALS) for value in result.box))
    return Result(box, round(float(result.confidence), DECIMALS), result.state)


def find_true_ranges(
    mask: np.ndarray, frames: Sequence[int] | np.ndarray | None = None
) -> list[range]:
    """Find the maximal ranges in which a mask is true.

    Args:
        mask: (frames,) of bool.
        frames: The increasing indices to examine; all by default. A frame that is not listed
            never interrupts a range.

    Returns:
        The ranges of frame indices, in order.
    """
    indices = np.arange(len(mask)) if frames is None else np.asarray(frames, int)
    edges = np.flatnonzero(np.diff(mask[indices], prepend=False, append=False))
    starts, stops = indices[edges[::2]], indices[edges[1::2] - 1] + 1
    return list(map(range, starts.tolist(), stops.tolist(), strict=True))
