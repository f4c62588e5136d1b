"""A run that reads its source once, and writes its outputs frame by frame."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from tracker.app.frontend import Frontend
from tracker.app.ground_truth import GroundTruth
from tracker.app.initial_boxes import InitialBoxes
from tracker.app.live_editor import LiveEditor
from tracker.app.live_session import LiveSession
from tracker.app.output_paths import OutputPaths
from tracker.app.overlay import Overlay
from tracker.app.project_recorder import ProjectRecorder, RecordingPaths
from tracker.app.recorders import Recorder
from tracker.app.reporter import WARM_UP_MESSAGE, Reporter
from tracker.app.summary import format_duration
from tracker.config import Config
from tracker.storage.backups import restore_on_failure
from tracker.tracking.tracker import warm_up
from tracker.video.frames import FrameSource

NOTHING_SAVED_MESSAGE = "Nothing was saved: to keep the track, add --csv FILE or --project FILE."


@dataclass(frozen=True, kw_only=True)
class LiveRun:
    """Tracks a camera or a stream, or a file that needs no random access, as a live project."""

    source: FrameSource
    settings: Config
    initial_boxes: InitialBoxes
    outputs: OutputPaths
    reporter: Reporter
    ground_truth: GroundTruth = field(default_factory=GroundTruth)
    labels: Mapping[int, str] = frozendict()
    recording: RecordingPaths | None = None
    frontend: Frontend | None = None
    """None for an unattended run."""

    def execute(self) -> None:
        """Run until the source ends or the user stops it, and report the summary."""
        self.reporter.show_message(WARM_UP_MESSAGE)
        warm_up(self.settings)
        self.initial_boxes.warm_up()
        self.source.is_lazy = not (self.frontend or self.outputs.video or self.recording)
        with LiveSession(
            self.source,
            self.settings,
            labels=self.labels,
            ground_truth=self.ground_truth,
            is_editable=self.frontend is not None,
            retain_frames=self.recording is not None,
        ) as session:
            # Before any output is opened, so that an invalid box overwrites nothing.
            self._start_session(session)
            with self.reporter.handle_interrupts(self.source.stop):
                with ExitStack() as stack:
                    session.add_recorders(self._open_recorders(stack, session))
                    if self.frontend:
                        self.frontend.edit_live(LiveEditor(session), self.ground_truth)
                    else:
                        self._track_unattended(session)
                self._report_summary(session)

    def _start_session(self, session: LiveSession) -> None:
        show_message = self.reporter.show_message
        if start := self.source.span.start:
            show_message(f"Reading up to frame {start}.")
        frame = next(self.source)
        if frame.index != start and self.source.time_range_s[0] <= 0:
            show_message(f"Frame {start} is missing, so the targets start on frame {frame.index}.")
        session.start(frame, self.initial_boxes.find_boxes(frame, show_message))

    def _open_recorders(self, stack: ExitStack, session: LiveSession) -> list[Recorder]:
        # Frames that have been read from a camera, a stream or a pipe cannot be read again.
        is_repeatable = bool(self.source.files) and all(map(Path.is_file, self.source.files))
        for path in [*self.outputs.files, *(self.recording[1:] if self.recording else ())]:
            stack.enter_context(
                restore_on_failure(
                    path, lambda: not is_repeatable and session.project.frame_count > 1
                )
            )
        recorders: list[Recorder] = []
        if self.recording:
            recorder = ProjectRecorder(self.recording, self.source, session.scheduler)
            recorders.append(stack.enter_context(recorder))
        overlay = Overlay(self.ground_truth.boxes, self.labels)
        return recorders + self.outputs.open_recorders(stack, self.source, overlay)

    def _track_unattended(self, session: LiveSession) -> None:
        span, frame_count = self.source.span, self.source.frame_count or self.source.span.end
        total = len(span.to_range(min(frame_count, 2**62))) if frame_count else None
        with self.reporter.show_progress("Tracking") as set_progress:
            completed = (int(session.project.source_indices[0]) - span.start) // span.step + 1
            set_progress(completed, total)
            for frame in self.source:
                session.append_frame(frame)
                completed = (frame.index - span.start) // span.step + 1
                set_progress(completed, total)
            if not self.source.is_stopped:
                set_progress(completed, completed)  # The header's frame count may be wrong.

    def _report_summary(self, session: LiveSession) -> None:
        summary, show_summary = session.finish_summary(), self.reporter.show_summary
        dropped = f"; {self.source.dropped} dropped" if self.source.is_live else ""
        show_summary(f"{format_duration(summary.frame_count, session.duration_s)}{dropped}.")
        files = [*self.outputs.files, *(self.recording or ())]
        is_unsaved = not (files or self.frontend or self.outputs.uses_stdout)
        summary.report(show_summary, files, NOTHING_SAVED_MESSAGE if is_unsaved else None)
