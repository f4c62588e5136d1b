"""A run on a recorded video: open its project, edit it, finish tracking, write the outputs."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

from tracker.app.frontend import Frontend, RunCancelledError
from tracker.app.opening import OpenedProject, ProjectOpener
from tracker.app.overlay import Overlay
from tracker.app.recorders import VideoRecorder
from tracker.app.recording_editor import RecordingEditor
from tracker.app.reporter import WARM_UP_MESSAGE, Reporter
from tracker.app.request import TrackingRequest
from tracker.app.saved_projects import SavedProject
from tracker.app.summary import format_duration, summarise_project
from tracker.loop import TrackedFrame
from tracker.project.autosave import Autosave, create_project_autosave
from tracker.project.document import Project
from tracker.project.scheduler import TrackingScheduler
from tracker.project.video import open_video
from tracker.storage.backups import restore_on_failure
from tracker.video.index import ProgressCallback

INDEXING_PROGRESS_DELAY_S = 0.2
"""Progress is shown only if indexing takes longer than this."""
INDEXING_PROGRESS_INTERVAL_S = 0.1
SHUTDOWN_GRACE_S = 3.0
"""After an interrupt, the overlay video is written for at most this long."""


class RecordingRun:
    """Runs a request that needs random access to its video.

    Args:
        request: The request.
        reporter: Receives messages, progress and the summary.
        frontend: Lets the user edit the project; None for an unattended run.
    """

    def __init__(
        self, request: TrackingRequest, reporter: Reporter, frontend: Frontend | None = None
    ) -> None:
        self._request, self._reporter, self._frontend = request, reporter, frontend
        self._interrupted_at_s: float | None = None

    def execute(self, saved: SavedProject | None, stack: ExitStack) -> None:
        """Resume `saved`, or else open the request's video. `stack` takes the locks and readers."""
        reporter, frontend = self._reporter, self._frontend
        opener = ProjectOpener(self._request, stack, reporter.show_message, frontend is not None)
        if frontend:
            stack.callback(frontend.close)
        try:
            with self._show_indexing() as progress:
                opened = (
                    opener.resume_project(saved, progress) if saved else opener.open_video(progress)
                )
        except RunCancelledError:
            return

        def stop_run() -> None:
            self._interrupted_at_s = self._interrupted_at_s or time.monotonic()
            opened.reader.stop()

        with reporter.handle_interrupts(stop_run):
            while not self._edit_and_track(opened):
                opened = opener.start_empty_project(opened)
            self._write_logs(opened.limited_project)
            self._write_video(opened)
            self._report_summary(opened)

    @contextmanager
    def _show_indexing(self) -> Iterator[ProgressCallback]:
        next_update_s, set_progress = time.monotonic() + INDEXING_PROGRESS_DELAY_S, None

        def show_fraction(fraction: float) -> None:
            nonlocal next_update_s, set_progress
            if time.monotonic() < next_update_s:
                return
            next_update_s = time.monotonic() + INDEXING_PROGRESS_INTERVAL_S
            if self._frontend:
                self._frontend.show_indexing(fraction)
                return
            if set_progress is None:
                set_progress = stack.enter_context(self._reporter.show_progress("Indexing"))
            set_progress(round(100 * fraction), 100)

        with ExitStack() as stack:
            yield show_fraction
            if set_progress:
                set_progress(100, 100)

    def _edit_and_track(self, opened: OpenedProject) -> bool:
        """Return False if the user abandoned a restored project to start a new one."""
        path, scheduler = opened.path, opened.scheduler
        start_s, autosave = time.monotonic(), None
        if path:
            action = "Resuming" if opened.is_resumed else "Saving to"
            self._reporter.show_message(f"{action} {path}.")
            autosave = create_project_autosave(
                path, lambda: scheduler.revision, scheduler.take_snapshot
            )
        with autosave or nullcontext():
            if self._frontend:
                if self._run_frontend(self._frontend, opened, autosave):
                    return False
                self._frontend.close()
            had_work = scheduler.remaining_frames > 0
            if had_work and not self._interrupted_at_s:
                self._finish_tracking(scheduler)
        if had_work and not scheduler.remaining_frames and not self._frontend:
            duration = format_duration(
                len(opened.limited_project.frames), time.monotonic() - start_s
            )
            self._reporter.show_summary(f"{duration}.")
        return True

    def _run_frontend(
        self, frontend: Frontend, opened: OpenedProject, autosave: Autosave | None
    ) -> bool:
        scheduler = opened.scheduler

        def refresh_logs() -> None:
            revision = scheduler.revision
            if self._request.outputs.logs and not scheduler.remaining_frames:
                project = replace(scheduler.take_snapshot(), span=scheduler.span)
                if scheduler.revision == revision:  # Otherwise the snapshot may be incomplete.
                    self._write_logs(project, rewritable_only=True)

        with (
            RecordingEditor(
                scheduler, opened.reader.clone(), autosave, self._request.labels
            ) as editor,
            Autosave(lambda: scheduler.revision, refresh_logs, save_on_exit=False),
        ):
            return frontend.edit_recording(editor, opened, lambda: bool(self._interrupted_at_s))

    def _finish_tracking(self, scheduler: TrackingScheduler) -> None:
        message = "Finishing the track. Ctrl-C saves the project and leaves the rest pending."
        self._reporter.show_message(message if self._frontend else WARM_UP_MESSAGE)
        total = scheduler.remaining_frames
        with self._reporter.show_progress("Tracking") as set_progress:
            scheduler.track_pending(lambda: set_progress(total - scheduler.remaining_frames, total))
            set_progress(total - scheduler.remaining_frames, total)

    def _write_logs(self, project: Project, rewritable_only: bool = False) -> None:
        for path, recorder_class in self._request.outputs.logs:
            if not rewritable_only or recorder_class.is_rewritable(path):
                recorder_class.write_project(project, path)

    def _write_video(self, opened: OpenedProject) -> None:
        project, path = opened.limited_project, self._request.outputs.video
        if path is None:
            return
        overlay, total = Overlay(opened.ground_truth.boxes, project.labels), len(project.frames)
        opened.reader.close()
        with (
            open_video(project) as source,
            restore_on_failure(path),
            VideoRecorder(path, source, overlay, overwrite=True) as recorder,
            self._reporter.show_progress("Writing the video") as set_progress,
        ):
            for completed, frame in enumerate(source, 1):
                if frame.index < project.frame_count:
                    recorder.write(TrackedFrame(frame, project.get_results(frame.index)))
                set_progress(completed, total)
                interrupted_at_s = self._interrupted_at_s
                if interrupted_at_s and time.monotonic() > interrupted_at_s + SHUTDOWN_GRACE_S:
                    self._reporter.show_message(f"{path} ends at frame {frame.index}.")
                    return

    def _report_summary(self, opened: OpenedProject) -> None:
        path, warning = opened.path, None
        if not opened.project.is_finished:
            warning = "Tracking is unfinished" + (f": run `l2ecm track {path}`." if path else ".")
        files = [*filter(None, [path]), *self._request.outputs.files]
        summary = summarise_project(opened.limited_project, opened.ground_truth)
        summary.report(self._reporter.show_summary, files, warning)
