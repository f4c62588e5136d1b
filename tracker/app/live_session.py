"""A live project with its source and its recorders."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np

from tracker.app.ground_truth import GroundTruth
from tracker.app.recorders import Recorder
from tracker.app.summary import SummaryAccumulator
from tracker.box import Box
from tracker.config import Config
from tracker.loop import SupportsTracking, TrackedFrame
from tracker.project.document import Project, Video
from tracker.project.frame_buffer import FrameBuffer
from tracker.project.live_project import LiveProject
from tracker.project.live_scheduler import LiveScheduler
from tracker.video.frames import Frame, FrameSource

DISCARD_BLOCK_FRAMES = 1024
"""Frames that are no longer buffered leave the project in blocks of this size."""
_NO_IMAGE = np.empty((0, 0, 3), np.uint8)


class LiveSession:
    """Grows a project from a source that is read once, and keeps the recorders in step with it.

    Use it as a context manager: call `start`, then `add_recorders`, then `append_frame` for each
    further frame.

    Args:
        source: The source, which the caller reads and closes.
        settings: The tracker's settings.
        labels: The labels of present and future targets, by target ID.
        ground_truth: What the summary scores target 0 against.
        is_editable: Whether to buffer recent frames, so that they can be corrected.
        retain_frames: Whether the project keeps all its rows, as it must to be saved. Otherwise
            old rows are added to the summary and discarded, which bounds the memory.
        new_tracker: Creates a tracker; by default, a `Tracker` with `settings`.

    Attributes:
        duration_s: The seconds from the first frame to the newest.
    """

    def __init__(
        self,
        source: FrameSource,
        settings: Config,
        *,
        labels: Mapping[int, str] = frozendict(),
        ground_truth: GroundTruth | None = None,
        is_editable: bool = True,
        retain_frames: bool = False,
        new_tracker: Callable[[], SupportsTracking] | None = None,
    ) -> None:
        self.source, self.labels, self._retain_frames = source, labels, retain_frames
        video = Video(Path(source.name), None, source.size, source.fps / source.span.step)
        self.project = LiveProject(video, np.empty(0), settings=settings)
        self._buffer = FrameBuffer(keep_history=is_editable)
        self.scheduler = LiveScheduler(self.project, self._buffer, new_tracker)
        self._summary = SummaryAccumulator(ground_truth)
        self._recorders: list[Recorder] = []
        self._start_s, self.duration_s = time.perf_counter(), 0.0

    def start(self, frame: Frame, boxes: Sequence[Box]) -> None:
        """Append the first frame, and start a target on each of `boxes`, with IDs from 0."""
        self._start_s = time.perf_counter()
        self.append_frame(frame)
        with self.scheduler.edit_project() as project:
            project.set_keyframes((target_id, 0, box) for target_id, box in enumerate(boxes))
            for target_id in project.targets.keys() & self.labels.keys():
                project.rename(target_id, self.labels[target_id])

    def add_recorders(self, recorders: Iterable[Recorder]) -> None:
        """Write the newest frame and all later ones to `recorders`, which the caller closes."""
        newest = self.project.frame_count - 1
        tracked = TrackedFrame(self.read_frame(newest), self.project.get_results(newest))
        for recorder in recorders:
            recorder.write(tracked)
            self._recorders.append(recorder)

    def append_frame(self, frame: Frame) -> None:
        """Track the source's next frame, and record it. This may reindex the project's frames."""
        tracked = self.scheduler.track_new_frame(frame)
        self.duration_s = time.perf_counter() - self._start_s
        for recorder in self._recorders:
            recorder.write(tracked)
        self.scheduler.buffer_frame(frame)
        if not self._retain_frames and self.project.first_buffered_frame > DISCARD_BLOCK_FRAMES:
            self._summarise_frames(DISCARD_BLOCK_FRAMES)
            self.scheduler.discard_frames(DISCARD_BLOCK_FRAMES)

    def read_frame(self, index: int) -> Frame:
        """Return the buffered frame at project index `index`, with its index in the source."""
        source_index = int(self.project.source_indices[index])
        return self._buffer.read_frame(index)._replace(index=source_index)

    @contextmanager
    def edit_project(self) -> Iterator[Project]:
        """Lock the project for an edit; on exit, track it and rewrite the changed log rows."""
        project = self.project
        editable = range(project.first_editable_frame, project.frame_count)
        old_results = {index: project.get_results(index) for index in editable}
        with self.scheduler.edit_project():
            yield project
        changed = (index for index in editable if project.get_results(index) != old_results[index])
        if (first_changed := next(changed, None)) is not None:
            self._rewrite_frames(range(first_changed, project.frame_count))
        for recorder in self._recorders:
            recorder.handle_edit()

    def finish_summary(self) -> SummaryAccumulator:
        """Return the summary of all frames. Call it once, after the last frame and edit."""
        self._summarise_frames(self.project.frame_count)
        return self._summary

    def _rewrite_frames(self, indices: range) -> None:
        project = self.project
        for recorder in self._recorders:
            if recorder.accepts_corrections:
                recorder.rewind(int(project.source_indices[indices.start]))
                for index in indices:
                    source_index, time_s = project.source_indices[index], project.times_s[index]
                    frame = Frame(int(source_index), float(time_s), _NO_IMAGE)
                    recorder.write(TrackedFrame(frame, project.get_results(index)))

    def _summarise_frames(self, count: int) -> None:
        source_indices = self.project.source_indices[:count]
        self._summary.add_frames(self.project, np.arange(count), source_indices)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self.scheduler.targets:
            self._buffer.close()
