"""A tracker's output for one frame."""

from enum import StrEnum
from typing import NamedTuple

from tracker.box import Box


class State(StrEnum):
    """The reliability of a box, obtained by thresholding its confidence."""

    TRACKING = "tracking"
    UNCERTAIN = "uncertain"
    LOST = "lost"


class Result(NamedTuple):
    """The target's box, confidence and state in one frame."""

    box: Box
    """Always finite; the best estimate while the target is lost."""
    confidence: float
    """From 0 to 1."""
    state: State
