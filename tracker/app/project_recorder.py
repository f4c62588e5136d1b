"""Saves a live project with its unannotated video, so that it can be edited later."""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from tracker.app.recorders import Recorder
from tracker.app.saved_projects import back_up_project
from tracker.loop import TrackedFrame
from tracker.messages.sanitisation import get_sanitised_logger
from tracker.project.autosave import create_project_autosave
from tracker.project.document import Project, check_project_size
from tracker.project.file import locked
from tracker.project.live_scheduler import LiveScheduler
from tracker.project.video import open_project_reader
from tracker.video.frames import FrameSource
from tracker.video.writer import VideoWriter

logger = get_sanitised_logger(__name__)


class RecordingPaths(NamedTuple):
    """The two files of a recording."""

    project: Path
    video: Path


class ProjectRecorder(Recorder):
    """Writes each frame to a video, and autosaves the project, which must retain all its frames.

    Args:
        paths: The files to write. An existing project is backed up, and a video is replaced.
        source: Gives the video's size, frame rate and colour properties.
        scheduler: The scheduler of the live project.
    """

    accepts_corrections = False

    def __init__(
        self, paths: RecordingPaths, source: FrameSource, scheduler: LiveScheduler
    ) -> None:
        self._video_path, self._scheduler = paths.video.absolute(), scheduler
        self._has_frames = self._is_closed = False
        # Closing counts as a change: the last save adds the finished video's fingerprint.
        self._autosave = create_project_autosave(
            paths.project, lambda: scheduler.revision + self._is_closed, self._take_snapshot
        )
        with ExitStack() as stack:
            stack.enter_context(locked(paths.project))
            back_up_project(paths.project, logger.warning)
            self._writer = VideoWriter.like(source, paths.video, overwrite=True)
            self._stack = stack.pop_all()

    def write(self, tracked: TrackedFrame) -> None:
        self._writer.write(tracked.frame.image, tracked.frame.time_s)
        if not self._has_frames:
            self._has_frames = True
            self._stack.enter_context(self._autosave)
        project = self._scheduler.project
        # Stop while the project is still valid.
        check_project_size(project.frame_count + 1, len(project.targets))

    def handle_edit(self) -> None:
        self._autosave.request_save()

    def close(self) -> None:
        with self._stack:
            self._writer.close()
            self._is_closed = True

    def _take_snapshot(self) -> Project:
        project = self._scheduler.take_snapshot()
        project.video = project.video._replace(path=self._video_path)
        if self._is_closed:
            open_project_reader(project).close()
        return project
