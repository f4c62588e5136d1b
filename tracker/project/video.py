"""A project's video: fingerprinting, locating and opening it."""

from pathlib import Path

from tracker.config import Config
from tracker.errors import FileError, InputError
from tracker.project.document import TIME_DECIMALS, Project, Video, check_project_size
from tracker.project.fingerprint import compute_fingerprint, compute_stream_fingerprint
from tracker.video.frames import FrameSource, Span
from tracker.video.index import ProgressCallback
from tracker.video.reader import IndexedReader, open_reader
from tracker.video.source import open_source
lazy from tracker.project.scheduler import TrackingScheduler  # Loads Numba.


def new_project(
    video: str | Path,
    *,
    span: Span | None = None,
    settings: Config | None = None,
    fps: float | None = None,
) -> Project:
    """Index a video, and create a project with no targets for it.

    Args:
        video: A video file or a directory of images.
        span: The frames to track; all by default.
        settings: The tracker's settings.
        fps: The frame rate of a directory of images.

    Returns:
        The project, which is not saved.
    """
    with open_reader(video, fps=fps) as reader:
        return create_project_from_reader(reader, span, settings)


def create_project_from_reader(
    reader: IndexedReader, span: Span | None = None, settings: Config | None = None
) -> Project:
    """Create a project, as `new_project` does, for the video that `reader` has open."""
    path, times_s = reader.path, reader.times_s.round(TIME_DECIMALS)
    check_project_size(len(times_s), 0)
    fingerprint = compute_fingerprint(path)
    video = Video(path.absolute(), fingerprint, reader.size, reader.fps, reader.fps_override)
    project = Project(video._replace(stream_fingerprint=compute_stream_fingerprint(path)), times_s)
    project.set_settings(settings or Config())
    project.set_span(span or Span())
    return project


def open_project_reader(
    project: Project, progress: ProgressCallback = lambda fraction: None
) -> IndexedReader:
    """Open a project's video for random access.

    Args:
        project: A project whose video `find_video` has checked. If it was saved during
            recording, its fingerprint and timestamps are updated from the video.
        progress: Receives the indexed fraction of the video, in [0, 1].

    Returns:
        A reader, which the caller closes.
    """
    video = project.video
    times_s = project.times_s if video.fingerprint else None
    reader = open_reader(video.path, fps=video.given_fps, times_s=times_s, on_progress=progress)
    if not video.fingerprint or len(reader) != project.frame_count:
        fingerprint = compute_fingerprint(video.path)
        project.video = video._replace(fingerprint=fingerprint, size=reader.size)
        project.set_times(reader.times_s)
    if not project.video.stream_fingerprint:
        stream_fingerprint = compute_stream_fingerprint(video.path)
        project.video = project.video._replace(stream_fingerprint=stream_fingerprint)
    return reader


def is_remuxed_video(project: Project, path: Path) -> bool:
    """Return whether the file at `path` holds the project's video stream, in any container."""
    expected = project.video.stream_fingerprint
    is_same_stream = expected is not None and compute_stream_fingerprint(path) == expected
    return is_same_stream and _has_same_shape(project, path)


def relink_video(project: Project, path: Path) -> None:
    """Accept `path` as the project's video, if it has the same frame size and frame count."""
    if not _has_same_shape(project, path):
        width, height = project.video.size
        raise InputError(
            f"{path} cannot replace the project's video, which has {project.frame_count} frames "
            f"of {width}x{height} pixels."
        )
    project.video = project.video._replace(
        path=path.absolute(),
        fingerprint=compute_fingerprint(path),
        stream_fingerprint=compute_stream_fingerprint(path),
    )


def _has_same_shape(project: Project, path: Path) -> bool:
    with open_reader(path, fps=project.video.given_fps) as reader:
        return (len(reader), reader.size) == (project.frame_count, project.video.size)


def find_video(project: Project, path: str | Path | None = None) -> Path:
    """Check a project's video against its fingerprints. A remuxed copy is accepted.

    Args:
        project: The project.
        path: The new location of a video that has moved, which is stored in `project`.

    Returns:
        The video's path.

    Raises:
        FileError: If the video does not exist.
        InputError: If it is another video.
    """
    video = project.video
    path = Path(path or video.path)
    if not path.exists():
        raise FileError(
            f"The project's video, {path}, does not exist. If it has moved, relink it with "
            "`l2ecm track VIDEO --project PROJECT`."
        )
    if video.fingerprint not in (None, fingerprint := compute_fingerprint(path)):
        if not is_remuxed_video(project, path):
            raise InputError(
                f"{path} does not match the project's fingerprint: it is another video, or has "
                "changed since the project was created. If it shows the same frames, run "
                "`l2ecm track VIDEO --project PROJECT --relink`."
            )
        video = video._replace(fingerprint=fingerprint)
    project.video = video._replace(path=path.absolute())
    return path


def open_video(project: Project) -> FrameSource:
    """Open the frames of a project's span for sequential reading."""
    path, span, fps = find_video(project), project.span, project.video.given_fps
    return open_source(path, start=span.start, end=span.end, step=span.step, fps=fps, threaded=True)


def track_project(project: Project) -> None:
    """Track every pending segment.

    Args:
        project: The project, which is modified in place and not saved.
    """
    find_video(project)
    with open_project_reader(project) as reader:
        TrackingScheduler(project, reader).track_pending()
