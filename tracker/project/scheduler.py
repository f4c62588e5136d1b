"""Tracks a project's pending segments in batches, while another thread may edit the project."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol

from tracker.loop import SupportsTracking, Targets, TrackedFrame
from tracker.project.document import Project
from tracker.project.ranges import clip_range
from tracker.project.segments import Segment, TrackingPass
from tracker.project.track import Track, make_keyframe_result, round_result
from tracker.project.tracklets import (
    Tracklet,
    trim_to_appearance,
    write_final_rows,
    write_partial_rows,
)
from tracker.tracking.tracker import Tracker
from tracker.video.frames import Frame, Span

MAX_CACHED_ROWS = 1_000_000
"""The capacity of the cache of invalidated rows, which an undo or a later edit may reuse."""
TIME_SLICE_S = 1.0
"""Near a cursor, passes are time-sliced, each for at least this long."""
TIME_SLICE_PER_SEEK = 5
"""A time slice also lasts at least this many times as long as its initial seek."""


class FrameReader(Protocol):
    """Random access to a project's frames."""

    is_stopped: bool

    def read_frames(self, indices: range, /, lazily: bool = False) -> Generator[Frame]: ...


@dataclass
class PassState:
    """The progress of one tracking pass."""

    segments: list[Segment] = field(default_factory=list)
    """The segments that still need results from this pass."""
    targets: Targets | None = None
    next_offset: int = 0
    length: int = 0


class _Batch(NamedTuple):
    frames: range
    passes: list[TrackingPass]
    """In the order in which `frames` reaches them."""


class TrackingScheduler[ReaderT: FrameReader]:
    """Schedules and runs the tracking passes of a project.

    One thread calls `run_batch` or `finish`. Another may modify the project in `edit_project`.

    Args:
        project: The project, whose tracks are filled in place.
        reader: The project's frames, for the tracking thread's exclusive use.
        new_tracker: Creates a tracker; by default, a `Tracker` with the project's settings.
        limit: If given, tracking stops as soon as these frames have their rows. The rest of the
            project stays pending, and loses no row.

    Attributes:
        span: `limit`, or else the project's span.
        revision: A counter that increases whenever the project changes.
        remaining_frames: The number of frames still to be tracked, summed over the passes.
        tracker_s: The seconds that the trackers took on the latest frame.
    """

    def __init__(
        self,
        project: Project,
        reader: ReaderT,
        new_tracker: Callable[[], SupportsTracking] | None = None,
        limit: Span | None = None,
    ) -> None:
        self.span = limit or project.span
        self._limit = limit.to_range(project.frame_count) if limit else None
        self.project, self.reader, self._step = project, reader, project.span.step
        self._new_tracker = new_tracker or partial(Tracker, project.settings)
        self._lock = threading.RLock()
        self._passes: dict[TrackingPass, PassState] = {}
        self._tracklets: dict[tuple[int, TrackingPass], Tracklet] = {}
        self._segment_cache: dict[Segment, Track] = {}
        self._generation = 0  # An increment interrupts the running batch.
        self.revision = 0
        self.remaining_frames = 0
        self.tracker_s = 0.0
        self._schedule_passes()

    def take_snapshot(self) -> Project:
        """Return a consistent copy of the project. Thread-safe."""
        with self._lock:
            return self.project.copy()

    @contextmanager
    def edit_project(self) -> Iterator[Project]:
        """Lock the project for an edit, and on exit schedule the segments that it invalidated."""
        with self._lock:
            before = self.project.copy()
            try:
                yield self.project
            finally:
                for segment in before.find_segments() - self.project.find_segments():
                    if segment.extent not in before.targets[segment.target_id].pending:
                        self._cache_segment(segment, self._get_rows(segment, before).copy())
                if self._limit:
                    self.project.restore_rows(before, self._limit)
                self._generation += 1
                self._schedule_passes()

    def interrupt_batch(self) -> None:
        """Make a `run_batch` call in another thread return before its next frame."""
        with self._lock:
            self._generation += 1

    def track_pending(self, on_progress: Callable[[], None] = lambda: None) -> None:
        """Track until nothing is pending or the reader is stopped; report after each frame."""
        while self.run_batch(on_progress=on_progress):
            pass

    def run_batch(
        self, cursor: int | None = None, on_progress: Callable[[], None] = lambda: None
    ) -> bool:
        """Track one contiguous range of frames.

        Args:
            cursor: A frame index. If given, the nearest pass runs, for one time slice.
            on_progress: Called after each frame.

        Returns:
            False if nothing was pending or the reader is stopped.
        """
        with self._lock:
            if not self._passes or self.reader.is_stopped:
                return False
            batch, generation = self._select_batch(cursor), self._generation
        queued, active = batch.passes[::-1], []
        start_s, time_slice_s = time.monotonic(), None
        with closing(self.reader.read_frames(batch.frames, lazily=True)) as frames:
            for frame in frames:
                if time_slice_s is None:
                    seek_s = time.monotonic() - start_s
                    time_slice_s = max(TIME_SLICE_S, TIME_SLICE_PER_SEEK * seek_s)
                with self._lock:
                    if self._generation != generation:
                        return True
                    while queued and self._is_reached(queued[-1], frame.index):
                        active.append(queued.pop())
                    states = {key: self._passes[key] for key in active if key in self._passes}
                    active = list(states)
                for tracking_pass, state in states.items():
                    self._advance_pass(tracking_pass, state, frame)
                on_progress()
                if cursor is not None and time.monotonic() - start_s > time_slice_s:
                    return True
        with self._lock:
            if self._generation == generation and not self.reader.is_stopped:
                # The last frames of these passes are missing from the video.
                for tracking_pass in self._passes.keys() & batch.passes:
                    self._store_results(tracking_pass, self._passes[tracking_pass].length - 1, None)
        return True

    def _advance_pass(self, tracking_pass: TrackingPass, state: PassState, frame: Frame) -> None:
        offset, tracked = abs(frame.index - tracking_pass.frame) // self._step, None
        if offset == 0:
            state.targets = Targets(self._new_tracker)
        if state.targets and offset < state.length:
            tracked = self._track_frame(tracking_pass, state.targets, frame)
            self.tracker_s = tracked.tracker_s
        with self._lock:
            if self._passes.get(tracking_pass) is state:
                self._store_results(tracking_pass, min(offset, state.length - 1), tracked)

    def _track_frame(
        self, tracking_pass: TrackingPass, targets: Targets, frame: Frame
    ) -> TrackedFrame:
        boxes = dict(tracking_pass.boxes) if frame.index == tracking_pass.frame else {}
        skipped_ids = {
            target_id for target_id, frames in tracking_pass.skipped if frame.index in frames
        }
        return targets.track_frame(frame, boxes, skipped_ids=skipped_ids)

    def _store_results(
        self, tracking_pass: TrackingPass, offset: int, tracked: TrackedFrame | None
    ) -> None:
        state = self._passes[tracking_pass]
        self.remaining_frames -= offset + 1 - state.next_offset
        state.next_offset, self.revision = offset + 1, self.revision + 1
        for segment in list(state.segments):
            tracklet = self._tracklets[segment.target_id, tracking_pass]
            length = self._get_required_length(segment)
            if offset < tracklet.tracked_count:
                continue
            if tracked and offset < length and segment.target_id in tracked.results:
                tracklet.rows[offset] = result = round_result(tracked.results[segment.target_id])
                track, index = self.project.targets[segment.target_id].track, tracked.frame.index
                is_nearer = 2 * offset <= length or len(segment.passes) == 1
                if segment.start <= index < segment.end and (
                    is_nearer or not track.state_codes[index]
                ):
                    track[index] = result
            tracklet.tracked_count = min(offset + 1, length)
            if tracklet.tracked_count == length:
                state.segments.remove(segment)
                self._finalise_if_complete(segment)
        if not state.segments:
            del self._passes[tracking_pass]

    def _finalise_if_complete(self, segment: Segment) -> None:
        tracklets, length = self._get_tracklets(segment), self._get_tracklet_length(segment)
        if all(tracklet.tracked_count >= length for tracklet in tracklets if tracklet):
            write_final_rows(rows := self._get_rows(segment), *tracklets)
            if segment.follows_marker:
                trim_to_appearance(rows)
            self.project.targets[segment.target_id].pending.discard(segment.extent)

    def _schedule_passes(self) -> None:
        """Fill pending segments from the caches, and create the passes that the rest need."""
        required, in_use = defaultdict(list), set()
        for segment in self.project.find_segments():
            pending = self.project.targets[segment.target_id].pending
            if segment.extent in pending and segment in self._segment_cache:
                self._get_rows(segment).assign_frames(slice(None), self._segment_cache.pop(segment))
                pending.discard(segment.extent)
            elif segment.extent in pending:
                length = self._get_tracklet_length(segment)
                for tracking_pass in segment.passes:
                    in_use.add(key := (segment.target_id, tracking_pass))
                    tracklet = self._tracklets.setdefault(key, Tracklet())
                    tracklet.reserve_rows(length)
                    if tracklet.tracked_count < self._get_required_length(segment):
                        required[tracking_pass].append(segment)
                write_partial_rows(self._get_rows(segment), *self._get_tracklets(segment))
                self._finalise_if_complete(segment)
        for tracking_pass, state in list(self._passes.items()):
            tracked_counts = [
                self._tracklets[segment.target_id, tracking_pass].tracked_count
                for segment in required.get(tracking_pass, [])
            ]
            if not tracked_counts or min(tracked_counts) < state.next_offset:
                del self._passes[tracking_pass]
        for tracking_pass, segments in required.items():
            state = self._passes.setdefault(tracking_pass, PassState())
            state.segments, state.length = segments, max(map(self._get_required_length, segments))
        self.remaining_frames = sum(
            state.length - state.next_offset for state in self._passes.values()
        )
        self.revision += 1
        self._evict_cached_rows(in_use)

    def _cache_segment(self, segment: Segment, rows: Track) -> None:
        self._segment_cache[segment] = rows
        # The rows of a one-way segment are its tracklet, even if they were loaded from a file.
        if len(segment.passes) == 1 and not segment.follows_marker:
            (tracking_pass,) = segment.passes
            tracklet = Tracklet(Track.empty(len(rows) + 1), tracked_count=len(rows) + 1)
            tracklet.rows[0] = make_keyframe_result(dict(tracking_pass.boxes)[segment.target_id])
            tracklet.rows.assign_frames(
                slice(1, None), rows.select_frames(slice(None, None, tracking_pass.direction))
            )
            self._tracklets[segment.target_id, tracking_pass] = tracklet

    def _evict_cached_rows(self, in_use: set[tuple[int, TrackingPass]]) -> None:
        """Drop the oldest cached segments and unused tracklets beyond `MAX_CACHED_ROWS`."""
        capacity = MAX_CACHED_ROWS
        for segment in reversed(list(self._segment_cache)):
            if (capacity := capacity - len(self._segment_cache[segment])) < 0:
                del self._segment_cache[segment]
        for key in reversed([key for key in self._tracklets if key not in in_use]):
            if (capacity := capacity - len(self._tracklets[key].rows)) < 0:
                del self._tracklets[key]

    def _select_batch(self, cursor: int | None) -> _Batch:
        """Select the most urgent pass, and every pass that can share its decoded frames."""

        def get_priority(tracking_pass: TrackingPass) -> tuple[int, int]:
            next_frame = self._get_next_frame(tracking_pass)
            if cursor is None:
                return -tracking_pass.direction, next_frame * tracking_pass.direction
            return abs(next_frame - cursor), -tracking_pass.direction

        leader = min(self._passes, key=get_priority)
        direction = leader.direction

        def get_position(tracking_pass: TrackingPass) -> int:
            """Return the pass's next frame, signed so that it increases as the batch runs."""
            return self._get_next_frame(tracking_pass) * direction

        first = last = get_position(leader)
        passes = []
        for candidate in sorted(self._passes, key=get_position):
            if candidate.direction == direction and first <= get_position(candidate) <= last:
                passes.append(candidate)
                last_offset = self._passes[candidate].length - 1
                last = max(last, candidate.frame * direction + self._step * last_offset)
        frames = range(first * direction, (last + 1) * direction, self._step * direction)
        return _Batch(frames, passes)

    def _get_next_frame(self, tracking_pass: TrackingPass) -> int:
        offset = self._passes[tracking_pass].next_offset
        return tracking_pass.frame + tracking_pass.direction * self._step * offset

    def _is_reached(self, tracking_pass: TrackingPass, frame_index: int) -> bool:
        return (frame_index - self._get_next_frame(tracking_pass)) * tracking_pass.direction >= 0

    def _get_tracklet_length(self, segment: Segment) -> int:
        """Count the segment's frames and its bounding box keyframes."""
        return len(range(segment.start, segment.end, self._step)) + len(segment.passes)

    def _get_required_length(self, segment: Segment) -> int:
        """Count the offsets of a segment's tracklets on which the rows within the limit depend."""
        length = self._get_tracklet_length(segment)
        if self._limit is None:
            return length
        if not (frames := clip_range(self._limit, *segment.extent)):
            return 0
        if len(segment.passes) == 2:  # Fusion needs both tracklets in full.
            return length
        origin = segment.passes[0].frame
        return max(abs(frame - origin) for frame in (frames[0], frames[-1])) // self._step + 1

    def _get_rows(self, segment: Segment, project: Project | None = None) -> Track:
        track = (project or self.project).targets[segment.target_id].track
        return track.select_frames(slice(segment.start, segment.end, self._step))

    def _get_tracklets(self, segment: Segment) -> list[Tracklet | None]:
        return [
            tracking_pass and self._tracklets[segment.target_id, tracking_pass]
            for tracking_pass in (segment.forward, segment.backward)
        ]
