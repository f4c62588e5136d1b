"""The tracking scheduler of a live project."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tracker.loop import SupportsTracking, Targets, TrackedFrame
from tracker.project.document import Project
from tracker.project.frame_buffer import FrameBuffer
from tracker.project.live_project import LiveProject
from tracker.project.scheduler import TrackingScheduler
from tracker.project.segments import TrackingPass
from tracker.video.frames import Frame


class LiveScheduler(TrackingScheduler[FrameBuffer]):
    """Tracks each new frame as it arrives, and each edit over the buffered frames.

    An edit is scheduled like that of any project, but is tracked before `edit_project` returns,
    and its pass avoids the stored boxes of the other targets. A tracker that reaches the newest
    frame then joins the trackers that process new frames together.

    Args:
        project: An empty live project.
        buffer: The images of the project's frames.
        new_tracker: Creates a tracker; by default, a `Tracker` with the project's settings.

    Attributes:
        targets: The trackers that process new frames.
    """

    project: LiveProject

    def __init__(
        self,
        project: LiveProject,
        buffer: FrameBuffer,
        new_tracker: Callable[[], SupportsTracking] | None = None,
    ) -> None:
        super().__init__(project, buffer, new_tracker)
        self.targets = Targets(self._new_tracker)
        self._open_passes: dict[TrackingPass, Targets] = {}
        """The tracker of each pass that is at the newest frame, including superseded passes."""

    def track_new_frame(self, frame: Frame) -> TrackedFrame:
        """Track the source's next frame and append it to the project. Then call `buffer_frame`."""
        tracked = self.targets.track_frame(frame)
        with self._lock:
            self.project.append_frame(frame, tracked.results)
            # These are valid only for the frame count at which they were cached.
            self._open_passes.clear()
            self._segment_cache.clear()
            self._tracklets.clear()
            self.tracker_s, self.revision = tracked.tracker_s, self.revision + 1
        return tracked

    def buffer_frame(self, frame: Frame) -> None:
        """Store the newest frame's image. This is a separate step, so that logs need not wait."""
        self.reader.append(frame)
        self.project.first_buffered_frame = self.reader.first_index

    def discard_frames(self, count: int) -> None:
        """Remove the oldest `count` frames, which must not be buffered, from the project."""
        with self._lock:
            self.project.discard_frames(count)
            self.reader.end_index -= count

    def take_snapshot(self) -> Project:
        """Return a copy of the project as that of its recorded video. Thread-safe."""
        with self._lock:
            return self.project.to_recorded_project()

    @contextmanager
    def edit_project(self) -> Iterator[Project]:
        with self._lock:
            old_passes = self._find_open_passes()
            try:
                with super().edit_project() as project:
                    yield project
            finally:
                self.track_pending()
                self._replace_trackers(old_passes, self._find_open_passes())

    def _track_frame(
        self, tracking_pass: TrackingPass, targets: Targets, frame: Frame
    ) -> TrackedFrame:
        ((target_id, box),) = tracking_pass.boxes
        other_results = self.project.get_results(frame.index)
        other_results.pop(target_id, None)
        # Trackers need the source's indices, to account for dropped frames.
        source_frame = frame._replace(index=int(self.project.source_indices[frame.index]))
        boxes = {target_id: box} if frame.index == tracking_pass.frame else {}
        tracked = targets.track_frame(source_frame, boxes, other_results)
        if frame.index == self.project.frame_count - 1:
            self._open_passes[tracking_pass] = targets
        return tracked._replace(frame=frame)

    def _find_open_passes(self) -> dict[int, TrackingPass]:
        """Return the pass that tracks each target into the next frame, by target ID."""
        frame_count = self.project.frame_count
        passes = {
            segment.target_id: segment.forward
            for segment in self.project.find_segments()
            if segment.forward and segment.end == frame_count
        }
        for target_id, target in self.project.targets.items():
            if box := target.keyframes.get(frame_count - 1):
                passes[target_id] = TrackingPass(frame_count - 1, 1, ((target_id, box),))
        return passes

    def _replace_trackers(
        self, old_passes: dict[int, TrackingPass], new_passes: dict[int, TrackingPass]
    ) -> None:
        for target_id, tracking_pass in old_passes.items() - new_passes.items():
            # Kept for an undo.
            self._open_passes[tracking_pass] = Targets(self._new_tracker)
            self.targets.transfer_target(target_id, self._open_passes[tracking_pass])
        for target_id, tracking_pass in sorted(new_passes.items() - old_passes.items()):
            if tracking_pass not in self._open_passes:  # It starts on the newest frame.
                newest = self.reader.read_frame(tracking_pass.frame)
                self._track_frame(tracking_pass, Targets(self._new_tracker), newest)
            self._open_passes.pop(tracking_pass).transfer_target(target_id, self.targets)
