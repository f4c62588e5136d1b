"""Positions in a video as users write them: frame indices or times."""

import re

import numpy as np

from tracker.errors import InputError

TIME_TOLERANCE_S = 0.0005
"""Many containers round timestamps to milliseconds."""
_NUMBER = r"(\d{1,9}(?:[.,]\d*)?|[.,]\d+)"
_TIMECODE = re.compile(r"(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]\d(?:[.,]\d*)?)")
_DURATION = re.compile(rf"(?:{_NUMBER}h)?(?:{_NUMBER}m(?:in)?)?(?:{_NUMBER}s)?(?:{_NUMBER}ms)?")


class Seconds(float):
    """A time since frame 0, as distinct from a frame index."""


def parse_position(text: str) -> int | Seconds:
    """Parse a frame index (120), a duration (4.5s, 1m30s) or a timecode (1:30).

    Raises:
        InputError: If `text` is none of these.
    """
    compact = "".join(text.lower().split())
    if re.fullmatch(r"[+-]?\d{1,30}", compact):
        return int(compact)
    if not (compact and (match := _TIMECODE.fullmatch(compact) or _DURATION.fullmatch(compact))):
        raise InputError(f"{text!r} is neither a frame, such as 120, nor a time: 4.5s or 1:30.")
    values = [float((group or "0").replace(",", ".")) for group in match.groups()]
    return Seconds(np.dot(values, (3600, 60, 1, 0.001)[: len(values)]))


def get_frame_index(position: int | Seconds, times_s: np.ndarray) -> int:
    """Convert a position to a frame index.

    Args:
        position: A frame index, which is returned unchanged, or a time.
        times_s: (frames,) timestamps in seconds.

    Returns:
        The first frame at or after the time, or the frame count if there is none.
    """
    if not isinstance(position, Seconds):
        return position
    return int(np.append(times_s >= position - TIME_TOLERANCE_S, True).argmax())


def format_timecode(time_s: float) -> str:
    """Format `time_s` as M:SS.ss, or as H:MM:SS.ss from one hour on."""
    minutes, centiseconds = divmod(round(100 * time_s), 6000)
    prefix = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{prefix}:{centiseconds / 100:05.2f}"
