"""Runs one method from one start, and records its predictions."""

import numpy as np

from tracker.errors import InputError
from tracker.evaluation.methods import TrackerMethod
from tracker.evaluation.running.cache import RunRecord
from tracker.evaluation.running.saved import ReplayTracker, SavedTrack
from tracker.evaluation.running.starts import RunStart
from tracker.evaluation.running.worst_frames import WorstFrameSelector
from tracker.evaluation.sequences.sequence import GroundTruth
from tracker.loop import Boxes, SupportsTracking, Targets
from tracker.project.track import Track
from tracker.video.frames import Frame


class Runner:
    """One run in progress. The tracker receives no ground truth except its initial box."""

    def __init__(
        self, method: TrackerMethod | SavedTrack, start: RunStart, ground_truth: GroundTruth
    ) -> None:
        self._method, self._start, self._ground_truth = method, start, ground_truth
        row_count = len(ground_truth.boxes)
        self._track = Track.empty(row_count)
        self._timestamps_s, self._durations_s = np.full((2, row_count), np.nan)
        self._initial_row: int | None = None
        self._targets = Targets(self._create_tracker)
        self._worst_frames = WorstFrameSelector()

    def process_frames(self, frames: list[Frame]) -> None:
        """Track through the next chunk of frames."""
        first_frame, true_boxes = self._ground_truth.first_frame, self._ground_truth.boxes
        for frame, results, duration_s in self._targets.run(frames, self._take_initial_box):
            if results:
                # A proxy for a tracker in another process reports its own duration, without the
                # transport.
                duration_s = getattr(self._targets.trackers[0], "update_duration_s", duration_s)
                row = frame.index - first_frame
                self._track[row], self._timestamps_s[row] = results[0], frame.time_s
                self._durations_s[row] = np.nan if row == self._initial_row else duration_s
        if frames and self._start.is_default:
            rows = [frame.index - first_frame for frame in frames]
            self._worst_frames.update(frames, self._track.boxes[rows], true_boxes[rows])

    def build_record(self, notes: list[str]) -> RunRecord:
        """Return the record of the completed run, with `notes` on the sequence."""
        if self._initial_row is None:
            start_frame = self._ground_truth.first_frame + self._start.row
            raise InputError(
                f"Cannot initialise: no frame with a visible target is readable from frame "
                f"{start_frame} on."
            )
        if isinstance(self._method, SavedTrack):
            is_updated = np.isfinite(self._durations_s)
            self._durations_s[is_updated] = self._method.durations_s[is_updated]
        thumbnails = self._worst_frames.render_thumbnails()
        return RunRecord(self._track, self._timestamps_s, self._durations_s, thumbnails, notes)

    def _take_initial_box(self, frame: Frame) -> Boxes:
        """Return the initial box once: on the first frame from the start with a visible target."""
        row = frame.index - self._ground_truth.first_frame
        true_box = self._ground_truth.boxes[row]
        if self._initial_row is not None or row < self._start.row or np.isnan(true_box[0]):
            return {}
        self._initial_row = row
        return {0: self._start.apply_jitter(true_box)}

    def _create_tracker(self) -> SupportsTracking:
        if isinstance(self._method, SavedTrack):
            return ReplayTracker(self._method, self._initial_row or 0)
        return self._method.prepare_factory()()
