"""Frame indices and times that remain correct across corrupt parts of a video."""

import heapq
import math
import statistics
from collections import deque

ERROR_WINDOW_FRAMES = 32
"""An error can explain a gap up to this many frames later, as decoders buffer and reorder."""
INTERVAL_HISTORY_LENGTH = 9
TIMESTAMP_TOLERANCE_S = 1e-6


class Timeline:
    """Assigns an index and a time to each decoded frame.

    A timestamp gap alone does not imply missing frames, because the frame rate may be variable.
    Frames count as missing if their packets were read but produced no output, or if the gap
    coincides with detected packet loss.
    """

    def __init__(self, fps: float, duration_s: float | None) -> None:
        self.frame_index = -1
        """The index of the current frame."""
        self.time_s = 0.0
        """The time of the current frame, relative to the first."""
        self._max_gap_s = duration_s or math.inf
        self._pending_timestamps_s: list[float] = []
        """A min-heap of the packets that have not yet produced a frame."""
        self._timestamp_s: float | None = None
        self._intervals_s = deque([1 / fps], maxlen=INTERVAL_HISTORY_LENGTH)
        self._undecoded_window_end = self._loss_window_end = -2

    @property
    def interval_s(self) -> float:
        """The median of the recent frame intervals."""
        return statistics.median_low(self._intervals_s)

    @property
    def has_started(self) -> bool:
        return self._timestamp_s is not None

    @property
    def pending_count(self) -> int:
        """The number of packets that have not yet produced a frame."""
        return len(self._pending_timestamps_s)

    @property
    def next_pending_timestamp_s(self) -> float | None:
        return self._pending_timestamps_s[0] if self._pending_timestamps_s else None

    @property
    def is_near_corruption(self) -> bool:
        return self.frame_index <= max(self._undecoded_window_end, self._loss_window_end)

    def has_passed(self, timestamp_s: float | None) -> bool:
        """Return whether `timestamp_s` is at or before the current frame's timestamp."""
        if timestamp_s is None or self._timestamp_s is None:
            return False
        return timestamp_s <= self._timestamp_s + TIMESTAMP_TOLERANCE_S

    def add_pending_timestamp(self, timestamp_s: float) -> None:
        """Register a packet that is expected to produce a frame with this timestamp."""
        heapq.heappush(self._pending_timestamps_s, timestamp_s)

    def mark_undecoded_packets(self) -> None:
        self._undecoded_window_end = self.frame_index + ERROR_WINDOW_FRAMES

    def mark_lost_packets(self) -> None:
        self._loss_window_end = self.frame_index + ERROR_WINDOW_FRAMES

    def advance_to(self, timestamp_s: float | None) -> int:
        """Advance to the next decoded frame, and return the number of missing frames before it."""
        if timestamp_s is None:
            timestamp_s = 0.0 if self._timestamp_s is None else self._timestamp_s + self.interval_s
        undecoded_s = self._pop_pending_timestamps(timestamp_s)
        if self._timestamp_s is None:
            # An intact file can also start with packets that reference a trimmed part.
            has_errors = self.frame_index <= self._undecoded_window_end
            missing_count = len(undecoded_s) if has_errors else 0
            self.time_s = timestamp_s - undecoded_s[0] if missing_count else 0.0
        elif 0 < (gap_s := timestamp_s - self._timestamp_s) <= self._max_gap_s:
            missing_count = self._count_missing_frames(gap_s, len(undecoded_s))
            self.time_s += gap_s
            self._intervals_s.append(gap_s / (missing_count + 1))
        else:
            # A timestamp discontinuity, as between concatenated recordings.
            missing_count = 0
            self.time_s += self.interval_s
            self._pending_timestamps_s.clear()
        self._timestamp_s = timestamp_s
        self.frame_index += missing_count + 1
        return missing_count

    def _pop_pending_timestamps(self, timestamp_s: float) -> list[float]:
        """Remove the timestamps up to `timestamp_s`, and return those that produced no frame."""
        heap, popped = self._pending_timestamps_s, []
        while heap and heap[0] <= timestamp_s + TIMESTAMP_TOLERANCE_S:
            popped.append(heapq.heappop(heap))
        lower_s = -math.inf if self._timestamp_s is None else self._timestamp_s
        upper_s = timestamp_s - TIMESTAMP_TOLERANCE_S
        return [pending_s for pending_s in popped if lower_s < pending_s < upper_s]

    def _count_missing_frames(self, gap_s: float, undecoded_count: int) -> int:
        estimated_count = max(round(gap_s / self.interval_s) - 1, 0)
        if self.frame_index <= self._loss_window_end:
            return max(estimated_count, undecoded_count)
        # Without a gap or an error, an extra packet is a second field or a hidden reference frame.
        has_errors = self.frame_index <= self._undecoded_window_end
        return undecoded_count if estimated_count or has_errors else 0
