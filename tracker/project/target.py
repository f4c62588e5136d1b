"""One target of a project: the user's input, and the track that is derived from it."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tracker.box import Box
from tracker.project.ranges import FrameRanges, is_in_ranges
from tracker.project.segments import Keyframes, TargetConstraints
from tracker.project.track import Track, make_keyframe_result
from tracker.video.frames import Size

type Metadata = dict[str, Any]
"""JSON values by name. Copies share the values, so replace one instead of modifying it."""


@dataclass(frozen=True, eq=False)
class ImportedRows:
    """Rows that came from an annotation file. Immutable, so copies and undo steps share them."""

    frames: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """(rows,): increasing frame indices."""
    rows: Track = field(default_factory=lambda: Track.empty(0))
    """One entry per element of `frames`."""

    @classmethod
    def from_track(cls, track: Track, mask: np.ndarray) -> Self:
        """Copy the rows of `track` on the frames where the (frames,) `mask` is true."""
        return cls(np.flatnonzero(mask), track.select_frames(mask))

    def to_track(self, frame_count: int) -> Track:
        """Return a track of `frame_count` frames that has only these rows."""
        track, existing = Track.empty(frame_count), self.select_rows(self.frames < frame_count)
        track.assign_frames(existing.frames, existing.rows)
        return track

    def select_rows(self, mask: np.ndarray) -> Self:
        """Return the rows where the (rows,) `mask` is true."""
        return type(self)(self.frames[mask], self.rows.select_frames(mask))

    def __len__(self) -> int:
        return len(self.frames)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, ImportedRows)
            and np.array_equal(self.frames, other.frames)
            and self.rows == other.rows
        )


_NO_IMPORTED_ROWS = ImportedRows()


@dataclass
class Target:
    """One tracked object.

    Modify `keyframes`, `absences` and `imported` through `Project`, which updates the track and
    invalidates the dependent segments. On one frame, they take precedence in that order.
    """

    track: Track
    """The result on each frame, including the keyframes and the imported rows."""
    label: str = ""
    keyframes: Keyframes = field(default_factory=dict)
    """Unordered."""
    pending: set[tuple[int, int]] = field(default_factory=set)
    """The (start, end) of each segment still to be tracked, whose rows are missing or stale."""
    absences: FrameRanges = ()
    """The frames on which the user has stated that the target is not in view."""
    imported: ImportedRows = field(default_factory=lambda: _NO_IMPORTED_ROWS)
    metadata: Metadata = field(default_factory=dict)
    step: int = 1
    """The step of the project's span."""

    @property
    def is_imported(self) -> np.ndarray:
        """A (frames,) mask of the imported rows, which tracking never replaces."""
        mask = np.zeros(len(self.track), bool)
        mask[self.get_effective_imported_rows().frames] = True
        return mask

    @property
    def is_marked_absent(self) -> np.ndarray:
        """A (frames,) mask of the frames on which the user has stated that the target is absent.

        They are the absence ranges, the frames of the absence markers, and the frames after a
        marker that precede another marker, or the end, with no box between.
        """
        mask = np.zeros(len(self.track), bool)
        for absence in self.absences:
            mask[absence.start : absence.stop] = True
        if markers := self._find_marker_ranges():
            is_imported = self.is_imported
            for frames in markers:
                has_imported_row = is_imported[frames.start : frames.stop].any()
                is_open = self.keyframes.get(frames.stop) or has_imported_row
                mask[frames.start : frames.start + 1 if is_open else frames.stop] = True
        return mask

    @property
    def is_absent(self) -> np.ndarray:
        """A (frames,) mask of the frames on which the target is known not to be in view.

        It extends `is_marked_absent` from each marker up to the appearance that backward tracking
        has found. On any other frame without a row, the target's position is unknown.
        """
        mask = self.is_marked_absent
        pending_starts = [*sorted(start for start, _ in tuple(self.pending)), len(mask)]
        for frames in self._find_marker_ranges():
            end = min(frames.stop, pending_starts[bisect_right(pending_starts, frames.start)])
            if len(offsets := np.flatnonzero(self.track.state_codes[frames.start : end])):
                end = frames.start + int(offsets[0])
            # It may have appeared on any of the frames that `step` skips before `end`.
            mask[frames.start : max(end - self.step + 1, 0)] = True
        return mask

    def copy(self) -> Self:
        """Return a copy that can be modified independently."""
        return replace(
            self,
            track=self.track.copy(),
            keyframes=dict(self.keyframes),
            pending=set(self.pending),
            metadata=dict(self.metadata),
        )

    def get_absence(self, frame: int) -> range | None:
        """Return the absence range that contains `frame`, if there is one."""
        index = bisect_right(self.absences, frame, key=lambda absence: absence.start)
        return self.absences[index - 1] if index and frame in self.absences[index - 1] else None

    def write_user_rows(self, previous: Target) -> None:
        """Update the track where the user's input differs from that of `previous`."""
        is_unchanged = self.keyframes == previous.keyframes and self.absences == previous.absences
        if is_unchanged and self.imported is previous.imported:
            return
        self.track[previous.get_effective_imported_rows().frames] = None
        self.track[self.is_marked_absent] = None
        for frame, _ in previous.keyframes.items() ^ self.keyframes.items():
            self.track[frame : frame + 1] = make_keyframe_result(self.keyframes.get(frame))
        imported = self.get_effective_imported_rows()
        self.track.assign_frames(imported.frames, imported.rows)

    def get_effective_imported_rows(self) -> ImportedRows:
        """Return the imported rows that no keyframe or absence range overrides."""
        if not self.imported:
            return self.imported
        frames = self.imported.frames
        is_overridden = np.isin(frames, list(self.keyframes)) | is_in_ranges(frames, self.absences)
        return self.imported.select_rows(~is_overridden & (frames < len(self.track)))

    def get_constraints(self, frames: range, size: Size) -> TargetConstraints:
        """Return the input that bounds the segments of `frames`, in a video of `size` pixels."""
        if not (imported := self.get_effective_imported_rows()):
            return TargetConstraints(self.keyframes, self.absences)
        offsets = imported.frames - frames.start
        imported = imported.select_rows(
            (offsets >= 0) & (offsets % frames.step == 0) & (imported.frames < frames.stop)
        )
        is_break = np.diff(imported.frames, prepend=-np.inf, append=np.inf) > frames.step
        is_first, is_last = is_break[:-1], is_break[1:]
        starts, stops = imported.frames[is_first].tolist(), (imported.frames[is_last] + 1).tolist()
        ends = imported.select_rows(is_first | is_last)
        boxes = {
            frame: box
            for frame, values in zip(ends.frames.tolist(), ends.rows.boxes.tolist(), strict=True)
            if all((box := Box(*values)).clipped(*size)[2:])
        }
        runs = tuple(map(range, starts, stops, strict=True))
        return TargetConstraints(self.keyframes, self.absences, runs, boxes)

    def _find_marker_ranges(self) -> list[range]:
        """Return the frames from each absence marker up to the next keyframe, or to the end."""
        if all(self.keyframes.values()):  # The window asks on every repaint.
            return []
        frames = sorted(frame for frame in self.keyframes if frame < len(self.track))
        return [
            range(frame, next_frame)
            for frame, next_frame in zip(frames, [*frames[1:], len(self.track)], strict=False)
            if self.keyframes[frame] is None
        ]
