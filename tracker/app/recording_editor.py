"""The editor of a recorded video's project, which is tracked in the background. No GUI."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from tracker.app.base_editor import BaseEditor
from tracker.app.frame_loader import FrameLoader
from tracker.box import Box
from tracker.errors import InputError
from tracker.loop import TrackedFrame
from tracker.project.autosave import Autosave
from tracker.project.scheduler import TrackingScheduler
from tracker.project.shots import find_shot
from tracker.project.track import find_true_ranges
from tracker.tracking.result import Result, State
from tracker.tracking.tracker import Tracker, warm_up
from tracker.video.reader import DEFAULT_CACHE_BYTES, IndexedReader

BLOCKING_TIMEOUT_S = 0.03
"""The longest that a call waits for a frame to be decoded or for an edit to be saved."""
TRACKING_CACHE_BYTES = 75 * 10**6
"""The capacity of the tracking thread's cache for reading backwards."""
BUSY_CACHE_BYTES = 20 * 10**6
"""The capacity of the display's cache while tracking runs."""
IDLE_CACHE_BYTES = 170 * 10**6
"""The capacity of the display's cache while nothing is pending."""


class _ShotSearch(NamedTuple):
    target_id: int
    reader: IndexedReader
    shot: Future[range]


class RecordingEditor(BaseEditor):
    """Edits the project of a seekable video. Use it as a context manager.

    Args:
        scheduler: The project's scheduler, which the editor runs on a background thread.
        reader: A second reader of the video, for display. It is closed with the editor.
        autosave: Triggered after each edit.
        initial_labels: The labels of targets that do not exist yet, by target ID.

    Attributes:
        frames: The indices of the frames that the cursor can be on.
    """

    def __init__(
        self,
        scheduler: TrackingScheduler[IndexedReader],
        reader: IndexedReader,
        autosave: Autosave | None = None,
        initial_labels: Mapping[int, str] | None = None,
    ) -> None:
        super().__init__(scheduler.project, initial_labels)
        self._scheduler, self._autosave, self._loader = scheduler, autosave, FrameLoader(reader)
        self.frames = replace(self.project, span=scheduler.span).frames
        self._shot_search: _ShotSearch | None = None
        self.extent = self.project.frame_count, float(np.nanmax(self.project.times_s))
        self._position, self._stride, self._is_seeking = 0, self.project.span.step, False
        self._loader.request_frame(self.cursor_index, self._stride)
        first_frame = self._loader.wait_for_frame(None)
        assert first_frame
        self._frame = first_frame
        self._work_available, self._is_warmed_up, self._is_closing = threading.Event(), False, False
        self._pool = ThreadPoolExecutor(2, thread_name_prefix="track")
        self._worker = self._pool.submit(self._run_tracking_loop)

    @property
    def cursor_index(self) -> int:
        """The index of the frame under the cursor, which is displayed once it is decoded."""
        return int(self.frames[self._position])

    @property
    def displayed_index(self) -> int:
        return self._frame.index

    @property
    def current(self) -> TrackedFrame:
        tracker_s = self._scheduler.tracker_s if self._scheduler.remaining_frames else 0.0
        return TrackedFrame(self._frame, self.project.get_results(self._frame.index), tracker_s)

    def get_results(self, source_index: int) -> dict[int, Result] | None:
        project = self.project
        is_tracked = source_index in project.span and np.isfinite(project.times_s[source_index])
        return project.get_results(source_index) if is_tracked else None

    def get_tracker(self, target_id: int) -> object:
        # The scheduler's trackers are on other frames, so a new one processes this frame.
        result = self.current.results.get(target_id)
        if not (result and self._is_warmed_up and all(result.box.clipped(*self.size)[2:])):
            return None
        tracker = Tracker(self.project.settings)
        tracker.init(self._frame.image, result.box)
        tracker.update(self._frame.image)
        return tracker

    def get_status_messages(self) -> list[str]:
        messages = []
        if self._autosave and self._autosave.error:
            messages.append(f"NOT SAVED: {self._autosave.error}")
        if self._frame.index != self.cursor_index and self._is_seeking:
            messages.append(f"seeking to frame {self.cursor_index}")
        elif self._frame.index in self._loader.missing_indices:
            messages.append("THIS FRAME IS MISSING")
        if self._shot_search:
            messages.append("finding the shot's cuts")
        if remaining := self._scheduler.remaining_frames:
            progress = f"tracking, {remaining} remaining"
            messages.append(progress if self._is_warmed_up else "loading the tracker")
        return messages

    def get_keyframe_indices(self, target_id: int) -> list[int]:
        """Return the frames on which a target has a keyframe, in order."""
        keyframes = self.project.targets[target_id].keyframes
        return sorted(frame for frame in keyframes if frame < self.project.frame_count)

    def find_uncertain_ranges(self) -> list[tuple[range, int]]:
        """Return the (frames, target ID) of every uncertain or lost range, in order."""
        ranges = [
            (frames, target_id)
            for target_id, target in self.project.targets.items()
            for frames in find_true_ranges(
                target.track.is_in_state(State.UNCERTAIN, State.LOST), self.frames
            )
        ]
        return sorted(ranges, key=lambda item: (item[0].start, item[1]))

    def poll(self, playing: bool) -> object:
        if self._worker.done():
            self._worker.result()  # Raises the worker's exception.
        if self._frame.index != self.cursor_index:
            self._loader.request_frame(self.cursor_index, self._stride)
            frame = self._loader.wait_for_frame(BLOCKING_TIMEOUT_S)
            # While the user scrubs, an intermediate frame is better than none.
            if frame and (frame.index == self.cursor_index or self._is_seeking):
                self._frame = frame
        next_position = self._position + (1 if self._stride > 0 else -1)
        should_prefetch = self._frame.index == self.cursor_index and (
            playing or not self._is_seeking
        )
        if should_prefetch and 0 <= next_position < len(self.frames):
            self._loader.request_frame(int(self.frames[next_position]), self._stride)
        return self._frame.index, self.cursor_index, self._scheduler.revision

    def is_next_frame_ready(self, timeout_s: float = 0) -> bool:
        if self._frame.index != self.cursor_index:
            return False
        # Playback does not overtake a tracking pass that is directly ahead of it.
        next_index = self.frames[min(self._position + 1, len(self.frames) - 1)]
        return not any(
            start <= next_index < end
            for target in self.project.targets.values()
            if target.track.state_codes[self.cursor_index]
            and not target.track.state_codes[next_index]
            for start, end in tuple(target.pending)
        )

    def get_next_time_s(self) -> float | None:
        if self._position + 1 == len(self.frames):
            return None
        return float(self.project.times_s[self.frames[self._position + 1]])

    def step_forward(self) -> bool:
        return self._move_cursor(1)

    def step_backward(self) -> bool:
        return self._move_cursor(-1)

    def seek_frame(self, frame: float) -> None:
        upper = int(np.searchsorted(self.frames, frame))
        neighbours = np.clip([upper - 1, upper], 0, len(self.frames) - 1)
        self._position = int(neighbours[abs(self.frames[neighbours] - frame).argmin()])
        self._stride, self._is_seeking = self.project.span.step, True

    def seek_time(self, time_s: float) -> None:
        """Move the cursor to the frame nearest to `time_s`, in seconds."""
        self.seek_frame(float(np.interp(time_s, self.project.times_s[self.frames], self.frames)))

    def cancel_seek(self) -> None:
        """Move the cursor back to the displayed frame."""
        self.seek_frame(self._frame.index)
        self._is_seeking = False

    def set_box(self, target_id: int, box: Box) -> None:
        if (index := self._frame.index) in self._loader.missing_indices:
            raise InputError(f"Frame {index} is missing from the video: draw the box on another.")
        super().set_box(target_id, box)

    def mark_absent_in_range(
        self, target_id: int, frames: range, remove_boxes: bool = False
    ) -> None:
        """Mark a target absent on `frames`. `remove_boxes` is as for `Project.mark_absent`."""
        with self._record_command(f"marking #{target_id} absent") as project:
            project.mark_absent(target_id, frames.start, frames.stop, remove_boxes=remove_boxes)
            self._remove_target_if_empty(target_id)

    def start_shot_search(self, target_id: int) -> None:
        """Find the displayed frame's shot in the background, for `mark_absent_in_found_shot`."""
        if self._shot_search:
            raise InputError("The search for the previous shot's cuts is still running.")
        reader = self._scheduler.reader.clone()
        shot = self._pool.submit(find_shot, reader, self.displayed_index)
        self._shot_search = _ShotSearch(target_id, reader, shot)

    def mark_absent_in_found_shot(self) -> tuple[int, range] | None:
        """If a shot search has finished, mark its target absent, and return the ID and the shot."""
        if not ((search := self._shot_search) and search.shot.done()):
            return None
        self._shot_search = None
        search.reader.close()
        self.mark_absent_in_range(search.target_id, shot := search.shot.result())
        return search.target_id, shot

    def retrack_segment(self, target_id: int) -> range:
        """Apply `Project.retrack` between the nearest keyframes, and return that range."""
        index, keyframes = self.displayed_index, self.get_keyframe_indices(target_id)
        start = max((frame for frame in keyframes if frame < index), default=0)
        end = min((frame for frame in keyframes if frame > index), default=self.project.frame_count)
        with self._record_command(f"retracking #{target_id}") as project:
            project.retrack(target_id, start, end)
        return range(start, end)

    def _move_cursor(self, direction: int) -> bool:
        if not 0 <= self._position + direction < len(self.frames):
            return False
        self._position += direction
        self._stride, self._is_seeking = direction * self.project.span.step, False
        return True

    @contextmanager
    def _edit_project(self) -> Iterator[None]:
        with self._scheduler.edit_project():
            yield
        if self._autosave:
            self._autosave.request_save(BLOCKING_TIMEOUT_S)
        self._work_available.set()

    def _run_tracking_loop(self) -> None:
        warm_up(self.project.settings)
        self._is_warmed_up = True
        while True:
            self._work_available.clear()
            if self._is_closing:
                return
            is_busy = self._scheduler.remaining_frames > 0
            self._scheduler.reader.set_cache_capacity(TRACKING_CACHE_BYTES if is_busy else 0)
            self._loader.set_cache_capacity(BUSY_CACHE_BYTES if is_busy else IDLE_CACHE_BYTES)
            if not (is_busy and self._scheduler.run_batch(cursor=self.cursor_index)):
                self._work_available.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_closing = True
        self._scheduler.interrupt_batch()
        self._work_available.set()
        if self._shot_search:
            self._shot_search.reader.stop()
        self._pool.shutdown()
        if self._shot_search:
            self._shot_search.reader.close()
        self._loader.close()
        self._scheduler.reader.set_cache_capacity(DEFAULT_CACHE_BYTES)
