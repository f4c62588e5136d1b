"""The in-memory project and its mutations."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tracker.box import is_visible, validate_box_in_frame
from tracker.config import Config, resolve_config
from tracker.errors import InputError
from tracker.messages.parameters import format_parameter
from tracker.project.calibration import Calibration
from tracker.project.ranges import add_range, clip_range, subtract_range
from tracker.project.segments import Segment, find_segments
from tracker.project.target import ImportedRows, Metadata, Target
from tracker.project.track import Track
from tracker.tracking.result import Result
from tracker.video.frames import Size, Span

MAX_FRAMES = 10_000_000
MAX_ROWS = 50_000_000
"""The limit on frames times targets, which corresponds to 2 GB of tracks."""
MAX_TARGET_ID = 999_999
MAX_LABEL_LENGTH = 200
TIME_DECIMALS = 9


class Video(NamedTuple):
    """The metadata of the video that a project annotates."""

    path: Path
    """A video file or a directory of images. It is stored relative to the project file."""
    fingerprint: str | None
    """None while the video is being recorded."""
    size: Size
    fps: float
    """The nominal frame rate."""
    given_fps: float | None = None
    """The frame rate that the user specified for an image sequence."""
    stream_fingerprint: str | None = None
    """A hash of the video stream alone, which remuxing does not change."""


@dataclass(eq=False)
class Project:
    """The targets of one video, with the user's keyframes and the tracked results.

    Frames are 0-based indices, and boxes are x, y, width and height in pixels. A method that is
    given an invalid argument raises `InputError` and leaves the project unchanged.
    """

    video: Video
    times_s: np.ndarray
    """(frames,): the timestamp of every frame; NaN for a frame that is known to be missing."""
    span: Span = field(default_factory=Span)
    """The frames to track."""
    settings: Config = field(default_factory=Config)
    targets: dict[int, Target] = field(default_factory=dict)
    """By target ID. Every track has the length of `times_s`."""
    calibration: Calibration = field(default_factory=Calibration)
    classes: tuple[str, ...] = ()
    """The class names of the annotation, in the order of their IDs."""
    metadata: Metadata = field(default_factory=dict)
    _is_editing: bool = field(default=False, init=False, repr=False)

    @property
    def frame_count(self) -> int:
        return len(self.times_s)

    @property
    def frames(self) -> np.ndarray:
        """The indices of the frames to track, excluding those missing from the video."""
        selected = self.span.to_range(self.frame_count)
        indices = np.arange(selected.start, selected.stop, selected.step)
        return indices[np.isfinite(self.times_s[indices])]

    @property
    def is_finished(self) -> bool:
        """Whether no segment is pending."""
        return not any(target.pending for target in self.targets.values())

    @property
    def next_target_id(self) -> int:
        return max(self.targets, default=-1) + 1

    @property
    def labels(self) -> dict[int, str]:
        """The label of every target, by target ID."""
        return {target_id: target.label for target_id, target in self.targets.items()}

    def get_results(self, frame: int) -> dict[int, Result]:
        """Return the result of each target that has one on `frame`, in order of target ID."""
        return {
            target_id: result
            for target_id, target in sorted(self.targets.items())
            if (result := target.track[frame])
        }

    def get_target(self, target_id: int) -> Target:
        """Return the target with `target_id`, which must exist."""
        if target_id not in self.targets:
            existing = ", ".join(map(str, sorted(self.targets))) or "none"
            raise InputError(f"There is no target {target_id}. The project's targets: {existing}.")
        return self.targets[target_id]

    def add_target(self, target_id: int, label: str = "") -> Target:
        """Return the target with `target_id`, creating it with `label` and no rows if it is new."""
        if (target_id := _validate_target_id(target_id)) not in self.targets:
            check_project_size(self.frame_count, len(self.targets) + 1)
            track = Track.empty(self.frame_count)
            self.targets[target_id] = Target(track, validate_label(label), step=self.span.step)
        return self.targets[target_id]

    def rename(self, target_id: int, label: str) -> None:
        """Set a target's label, which is also its class in exports."""
        self.get_target(target_id).label = validate_label(label)

    def set_keyframe(self, target_id: int, frame: int, box: Iterable[float] | None) -> None:
        """Add or replace a keyframe, and mark the adjacent segments as pending.

        Args:
            target_id: An existing target, or a new one, which is then created.
            frame: A frame in the project's span.
            box: x, y, width and height in pixels; or None to mark the target absent from `frame`
                until it reappears, which backward tracking from its next box determines. A box
                in an absence range replaces that range by a marker on its first frame.
        """
        self.set_keyframes([(target_id, frame, box)])

    def set_keyframes(self, keyframes: Iterable[tuple[int, int, Iterable[float] | None]]) -> None:
        """Apply `set_keyframe` to each (target_id, frame, box), atomically and much faster."""
        size = self.video.size
        validated = [
            (
                _validate_target_id(target_id),
                self.validate_frame(frame),
                None if box is None else validate_box_in_frame(box, *size),
            )
            for target_id, frame, box in keyframes
        ]
        with self.invalidate_changed_segments():
            for target_id, frame, box in validated:
                target = self.add_target(target_id)
                target.keyframes[frame] = box
                if box and (absence := target.get_absence(frame)):
                    target.absences = subtract_range(target.absences, absence)
                    frames = self.span.to_range(self.frame_count)
                    if earlier_frames := clip_range(frames, absence.start, frame):
                        target.keyframes[earlier_frames[0]] = None

    def remove_keyframe(self, target_id: int, frame: int) -> None:
        """Remove a target's box or absence marker on `frame`, and the absence range there."""
        target = self.get_target(target_id)
        with self.invalidate_changed_segments():
            target.keyframes.pop(frame, None)
            if absence := target.get_absence(frame):
                target.absences = subtract_range(target.absences, absence)

    def mark_absent(
        self, target_id: int, start: int = 0, end: int | None = None, *, remove_boxes: bool = False
    ) -> None:
        """State that a target is not in view on a range of frames, which then have no rows.

        Args:
            target_id: An existing target.
            start: The first frame. With the default, the target is absent before `end`.
            end: The frame after the last; by default, the end of the video.
            remove_boxes: Whether to remove box keyframes in the range, instead of raising.
        """
        target, frames = self.get_target(target_id), self._validate_range(start, end)
        # Iterating over the shorter of the two keeps a large import linear.
        candidates = frames if len(frames) < len(target.keyframes) else target.keyframes
        conflicts = [
            frame for frame in candidates if frame in frames and target.keyframes.get(frame)
        ]
        if conflicts and not remove_boxes:
            raise InputError(
                f"Target {target_id} has a keyframe on frame {min(conflicts)}, so it cannot be "
                f"absent on frames {frames[0]} to {frames[-1]}."
            )
        with self.invalidate_changed_segments():
            for frame in conflicts:
                del target.keyframes[frame]
            target.absences = add_range(target.absences, frames)

    def import_rows(self, target_id: int, rows: Track) -> None:
        """Add rows as user input, which tracking starts from and never replaces.

        Args:
            target_id: An existing target.
            rows: One entry per frame of the project. Lost rows, and those on the target's
                keyframes, are ignored.
        """
        target = self.get_target(target_id)
        if len(rows) != self.frame_count:
            raise InputError(f"`rows` must have {self.frame_count} frames, not {len(rows)}.")
        mask = rows.is_located & is_visible(rows.boxes)
        mask[[frame for frame in target.keyframes if frame < len(mask)]] = False
        merged = target.imported.to_track(self.frame_count)
        merged.assign_frames(mask, rows.select_frames(mask))
        with self.invalidate_changed_segments():
            target.imported = ImportedRows.from_track(merged, merged.has_row)

    def retrack(self, target_id: int, start: int = 0, end: int | None = None) -> None:
        """Discard a target's imported rows and absence ranges, so that its keyframes are tracked.

        Args:
            target_id: An existing target.
            start: The first frame to discard.
            end: The frame after the last; by default, the end of the video.
        """
        target, frames = self.get_target(target_id), self._validate_range(start, end)
        indices = target.imported.frames
        with self.invalidate_changed_segments():
            is_kept = (indices < frames.start) | (indices >= frames.stop)
            target.imported = target.imported.select_rows(is_kept)
            target.absences = subtract_range(target.absences, frames)
        for segment in self.find_segments():
            is_in_range = segment.start < frames.stop and frames.start < segment.end
            if segment.target_id == target_id and is_in_range:
                self._invalidate_segment(segment)

    def remove_target(self, target_id: int) -> None:
        """Delete a target with its keyframes and track. The other targets keep their IDs."""
        self.get_target(target_id)
        with self.invalidate_changed_segments():
            del self.targets[target_id]

    def set_span(self, span: Span) -> None:
        """Select the frames to track. `span` must include every keyframe."""
        if not span.to_range(self.frame_count):
            raise InputError(f"{self.video.path} has no readable frame from frame {span.start} on.")
        for target_id, target in self.targets.items():
            if excluded := [frame for frame in target.keyframes if frame not in span]:
                raise InputError(
                    f"Target {target_id} has a keyframe on frame {min(excluded)}, "
                    f"which {_format_span_parameters()} would exclude."
                )
        with self.invalidate_changed_segments():
            self.span = span
            for target in self.targets.values():
                target.step = span.step

    def set_settings(self, settings: Config) -> None:
        """Set the tracker's settings. If they differ, every segment becomes pending."""
        if (settings := resolve_config(settings, None)) != self.settings:
            self.settings = settings
            for segment in self.find_segments():
                self._invalidate_segment(segment)

    def set_times(self, times_s: np.ndarray) -> None:
        """Set the (frames,) timestamps of a finished recording, and resize the tracks to match."""
        pending = {target_id: target.pending for target_id, target in self.targets.items()}
        self.times_s = times_s.round(TIME_DECIMALS)
        for target in self.targets.values():
            target.track = target.track.copy(len(times_s))
        self.set_pending(pending)

    def set_pending(self, extents: Mapping[int, Iterable[tuple[int, int]]]) -> None:
        """Mark as pending exactly the segments that intersect their target's (start, end) pairs."""
        masks = {target_id: np.zeros(self.frame_count, bool) for target_id in self.targets}
        for target_id, target in self.targets.items():
            for start, end in extents[target_id]:
                masks[target_id][start:end] = True
            target.pending = set()
        for segment in self.find_segments():
            if masks[segment.target_id][segment.start : segment.end].any():
                self.targets[segment.target_id].pending.add(segment.extent)

    def copy(self) -> Self:
        """Return a copy whose targets can be modified independently."""
        targets = {target_id: target.copy() for target_id, target in self.targets.items()}
        return replace(self, targets=targets, metadata=dict(self.metadata))

    def restore_rows(self, previous: Project, excluded: range) -> None:
        """Refill the pending segments from `previous`, except on the `excluded` frames.

        A run that is limited to `excluded` does not track the other frames again, so they keep
        their stale rows until a later run does.
        """
        for target_id in self.targets.keys() & previous.targets.keys():
            target, old_track = self.targets[target_id], previous.targets[target_id].track
            mask = np.zeros(self.frame_count, bool)
            for start, end in target.pending:
                mask[start:end] = True
            mask[excluded.start : excluded.stop] = False
            mask &= ~target.track.has_row & ~target.is_marked_absent
            target.track.assign_frames(mask, old_track.select_frames(mask))

    def validate_frame(self, frame: int) -> int:
        """Return `frame` as an int if a keyframe can be set on it."""
        frame = _validate_integer(frame, "A frame")
        if not 0 <= frame < self.frame_count:
            last = self.frame_count - 1
            raise InputError(f"There is no frame {frame}: the video has frames 0 to {last}.")
        if frame not in self.span:
            frames = self.span.to_range(self.frame_count)
            raise InputError(
                f"Frame {frame} is excluded by {_format_span_parameters()}: the project's span is "
                f"frames {frames[0]} to {frames[-1]} in steps of {frames.step}. Pass values that "
                "include the frame, to extend the span."
            )
        if np.isnan(self.times_s[frame]):
            raise InputError(f"Frame {frame} is missing from the video, which is corrupt there.")
        return frame

    def find_segments(self) -> set[Segment]:
        """Return the segments of all targets, whether pending or tracked."""
        frames = self.span.to_range(self.frame_count)
        constraints = {
            target_id: target.get_constraints(frames, self.video.size)
            for target_id, target in self.targets.items()
        }
        return find_segments(constraints, frames)

    @contextmanager
    def invalidate_changed_segments(self) -> Iterator[None]:
        """On exit, update the tracks, and mark each segment that the block changed as pending.

        Nested blocks defer this to the outermost one, so a batch of edits costs as much as one.
        """
        if self._is_editing:
            yield
            return
        old_segments = self.find_segments()
        old_targets = {
            target_id: replace(target, keyframes=dict(target.keyframes))
            for target_id, target in self.targets.items()
        }
        self._is_editing = True
        try:
            yield
        finally:
            self._is_editing = False
            new_segments = self.find_segments()
            for segment in old_segments - new_segments:
                if target := self.targets.get(segment.target_id):
                    self._clear_rows(segment)
                    target.pending.discard(segment.extent)
            for segment in new_segments - old_segments:
                self._invalidate_segment(segment)
            for target_id, target in self.targets.items():
                target.write_user_rows(old_targets.get(target_id) or Target(target.track))

    def _invalidate_segment(self, segment: Segment) -> None:
        self._clear_rows(segment)
        self.targets[segment.target_id].pending.add(segment.extent)

    def _clear_rows(self, segment: Segment) -> None:
        frames = slice(segment.start, segment.end, segment.step)
        self.targets[segment.target_id].track[frames] = None

    def _validate_range(self, start: int, end: int | None) -> range:
        start = _validate_integer(start, "`start`")
        end = self.frame_count if end is None else _validate_integer(end, "`end`")
        if not 0 <= start < min(end, self.frame_count):
            raise InputError(
                f"The range from frame {start} up to frame {end} contains no frame: the video has "
                f"frames 0 to {self.frame_count - 1}."
            )
        return range(start, min(end, self.frame_count))


def check_project_size(frame_count: int, target_count: int) -> None:
    """Raise `InputError` if a project of this size would exceed the limits on frames or rows."""
    if frame_count > MAX_FRAMES or frame_count * target_count > MAX_ROWS:
        raise InputError(
            f"A project holds at most {MAX_FRAMES:,} frames, and {MAX_ROWS:,} frames times "
            f"targets; this one would have {frame_count:,} frames and {target_count:,} targets."
        )


def validate_label(label: str) -> str:
    """Return `label` with unencodable characters replaced, or raise `InputError` if too long."""
    if len(label) > MAX_LABEL_LENGTH:
        raise InputError(f"A label has at most {MAX_LABEL_LENGTH} characters, not {len(label)}.")
    return label.encode(errors="replace").decode()


def _validate_integer(value: float, name: str) -> int:
    """Convert integral floats, as NumPy tables yield them: the file format requires ints."""
    if not (isinstance(value, Real) and value % 1 == 0):
        raise InputError(f"{name} must be an integer, not {value!r}.")
    return int(value)


def _validate_target_id(target_id: int) -> int:
    if not 0 <= (target_id := _validate_integer(target_id, "A target")) <= MAX_TARGET_ID:
        raise InputError(f"Targets are numbered from 0 to {MAX_TARGET_ID}, not {target_id}.")
    return target_id


def _format_span_parameters() -> str:
    return f"{format_parameter('start')}, {format_parameter('end')} or {format_parameter('step')}"
