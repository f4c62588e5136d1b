"""Opens or creates the project of a request, with its video indexed and its file locked."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tracker.app.ground_truth import GroundTruth
from tracker.app.initial_boxes import InitialBoxes
from tracker.app.range_edits import RangeAction
from tracker.app.reporter import MessageCallback
from tracker.app.request import Keyframe, TrackingRequest, merge_spans
from tracker.app.saved_projects import (
    SavedProject,
    back_up_project,
    find_saved_project,
    find_unused_path,
    get_project_directory,
)
from tracker.box import Box
from tracker.errors import FileError, InputError
from tracker.project.document import Project
from tracker.project.file import check_project_name, is_project, load_project, locked
from tracker.project.scheduler import TrackingScheduler
from tracker.project.video import (
    create_project_from_reader,
    find_video,
    open_project_reader,
    relink_video,
)
from tracker.video.frames import Span
from tracker.video.index import ProgressCallback
from tracker.video.reader import IndexedReader, open_reader
from tracker.video.source import open_source


class OpenedProject(NamedTuple):
    """A recorded video's project, ready to be tracked and edited."""

    scheduler: TrackingScheduler[IndexedReader]
    path: Path | None
    """The locked project file, or None if the project is not saved."""
    ground_truth: GroundTruth
    is_resumed: bool = False
    """Whether it was loaded from a file."""
    is_restored: bool = False
    """Whether it has targets, and was found automatically instead of being named by the user."""

    @property
    def project(self) -> Project:
        return self.scheduler.project

    @property
    def limited_project(self) -> Project:
        """A view of the project for the outputs, whose span is that of this run."""
        return replace(self.project, span=self.scheduler.span)

    @property
    def reader(self) -> IndexedReader:
        return self.scheduler.reader


def load_named_project(request: TrackingRequest, stack: ExitStack) -> SavedProject | None:
    """Lock and load the project that `request` resumes, if any. `stack` releases the lock."""
    path, source = request.project, Path(request.source)
    if is_project(source):
        if path or request.fps:
            raise InputError(f"{source} is a project, so it takes neither --project nor --fps.")
        path = source
    elif path is None or not path.exists():
        return None
    elif request.has_targets and not request.relink:
        if request.outputs.overwrite:
            return None
        raise FileError(
            f"{path} exists already: add to it with `l2ecm track {path}`, "
            "choose another name, or use --force to replace it."
        )
    check_project_name(path)
    stack.enter_context(locked(path))
    project = load_project(path)
    if request.fps not in (None, project.video.given_fps):
        raise InputError(f"{path} stores its own timestamps: omit --fps.")
    if request.relink:
        relink_video(project, project.video.path if path is source else source)
    find_video(project, None if path is source else source)
    return SavedProject(path, project)


class ProjectOpener:
    """Applies a request to a saved or a new project of a recorded video.

    Args:
        request: The request.
        stack: Takes ownership of the locks and the readers.
        show_message: Receives status messages.
        is_interactive: Whether the user can edit the project. It is then always saved, and may
            have no targets.
    """

    def __init__(
        self,
        request: TrackingRequest,
        stack: ExitStack,
        show_message: MessageCallback,
        is_interactive: bool,
    ) -> None:
        self._request, self._stack = request, stack
        self._show_message, self._is_interactive = show_message, is_interactive

    def resume_project(self, saved: SavedProject, progress: ProgressCallback) -> OpenedProject:
        """Open the result of `load_named_project`. `progress` receives the indexed fraction."""
        request, project = self._request, saved.project
        reader = self._stack.enter_context(open_project_reader(project, progress))
        span = request.resolve_span(project.times_s, project.span)
        if not (frames := span.to_range(project.frame_count)):
            raise InputError(f"{reader.path} has no readable frame from frame {span.start} on.")
        merged_span = merge_spans(project.span, span)
        is_limited = frames != merged_span.to_range(project.frame_count)
        previous = project.copy() if is_limited else None
        project.set_span(merged_span)
        project.set_settings(request.resolve_settings(project.settings))
        if previous:
            project.restore_rows(previous, frames)
            del previous
        ground_truth = self._load_ground_truth(project, reader)
        scheduler = TrackingScheduler(project, reader, limit=span if is_limited else None)
        if request.has_targets or request.range_edits or not project.targets:
            with scheduler.edit_project():  # Caches the stored rows, so that they can be reused.
                self._apply_edits(project, reader, ground_truth, span)
        self._apply_labels(project)
        return OpenedProject(scheduler, saved.path, ground_truth, is_resumed=True)

    def open_video(self, progress: ProgressCallback) -> OpenedProject:
        """Create a project; or, if interactive, restore a saved one that contains the request."""
        request, video, path = self._request, Path(self._request.source), self._request.project
        if path:
            check_project_name(path)
        saved = find_saved_project(video) if self._is_interactive and not path else None
        times_s = None
        if saved and (stored := saved.project.video).fingerprint:
            times_s = saved.project.times_s if stored.given_fps == request.fps else None
        reader = open_reader(video, fps=request.fps, times_s=times_s, on_progress=progress)
        project = self._create_project(self._stack.enter_context(reader))
        ground_truth = self._load_ground_truth(project, reader)
        self._apply_edits(project, reader, ground_truth, project.span)
        if saved and self._is_subset(project, saved.project):
            return self._restore_project(saved.path, video, ground_truth, reader)
        self._apply_labels(project)
        if saved:
            self._show_message(
                f"Starting a new project. The previous one is kept: `l2ecm track {saved.path}`."
            )
        if path := path or (find_unused_path(video) if self._is_interactive else None):
            self._acquire_path(path)
        return OpenedProject(TrackingScheduler(project, reader), path, ground_truth)

    def start_empty_project(self, restored: OpenedProject) -> OpenedProject:
        """Create a project with no targets, in a new file, for the video of `restored`."""
        path = find_unused_path(restored.reader.path)
        self._acquire_path(path)
        scheduler = TrackingScheduler(self._create_project(restored.reader), restored.reader)
        return OpenedProject(scheduler, path, restored.ground_truth)

    def _create_project(self, reader: IndexedReader) -> Project:
        request = self._request
        return create_project_from_reader(
            reader, request.resolve_span(reader.times_s), request.resolve_settings()
        )

    def _is_subset(self, requested: Project, saved: Project) -> bool:
        request, frame_count = self._request, requested.frame_count
        return (
            request.fps in (None, saved.video.given_fps)
            and request.resolve_settings(saved.settings) == saved.settings
            and request.resolve_span(requested.times_s, saved.span).to_range(frame_count)
            == saved.span.to_range(frame_count)
            and all(
                target_id in saved.targets
                and target.keyframes.items() <= saved.targets[target_id].keyframes.items()
                and set(target.absences) <= set(saved.targets[target_id].absences)
                for target_id, target in requested.targets.items()
            )
        )

    def _restore_project(
        self, saved_path: Path, video: Path, ground_truth: GroundTruth, reader: IndexedReader
    ) -> OpenedProject:
        is_writable = saved_path.parent == get_project_directory(video)
        path = saved_path if is_writable else find_unused_path(video)
        self._stack.enter_context(locked(path))
        project = load_project(saved_path)  # It may have changed before the lock was acquired.
        find_video(project, video)
        if not project.video.fingerprint or project.video.given_fps != reader.fps_override:
            reader = self._stack.enter_context(open_project_reader(project))
        self._apply_labels(project)
        scheduler, has_targets = TrackingScheduler(project, reader), bool(project.targets)
        return OpenedProject(scheduler, path, ground_truth, True, is_restored=has_targets)

    def _acquire_path(self, path: Path) -> None:
        self._stack.enter_context(locked(path))
        back_up_project(path, self._show_message)  # --force may have been meant for another output.

    def _load_ground_truth(self, project: Project, reader: IndexedReader) -> GroundTruth:
        if self._request.ground_truth is None:
            return GroundTruth()
        with open_source(reader.path, end=project.span.end, fps=reader.fps_override) as source:
            source.exact_frame_count = len(reader)
            return GroundTruth.from_file(self._request.ground_truth, source, self._show_message)

    def _apply_edits(
        self, project: Project, reader: IndexedReader, ground_truth: GroundTruth, span: Span
    ) -> None:
        keyframes = self._collect_keyframes(project, reader, ground_truth, span)
        project.set_keyframes(keyframes)
        # Retracking comes first, so that it does not discard the absences of this request.
        edits = self._request.range_edits
        for edit in sorted(edits, key=lambda edit: edit.action is not RangeAction.RETRACK):
            edit.apply_to_project(project, reader, span, self._show_message)
        for target_id in sorted({target_id for target_id, _, _ in self._request.keyframes}):
            if project.targets[target_id].is_imported.any():
                self._show_message(
                    f"The imported boxes of target {target_id} are kept. To replace them by "
                    f"tracking, use --retrack {target_id} or --retrack {target_id},START,END."
                )

    def _collect_keyframes(
        self, project: Project, reader: IndexedReader, ground_truth: GroundTruth, span: Span
    ) -> list[Keyframe]:
        request, keyframes = self._request, list[Keyframe]()
        has_targets = bool(project.targets or request.keyframes)
        if request.boxes or request.detect_people or not has_targets:
            indices = replace(project, span=span).frames.tolist()
            first_frame = next(filter(None, map(reader.read_frame, indices)), None)
            if first_frame is None:
                raise InputError(f"{reader.path} has no readable frame among those to track.")
            boxes = InitialBoxes(
                request.boxes,
                request.detect_people,
                None if has_targets else ground_truth.boxes,
                allow_empty=self._is_interactive or has_targets,
            ).find_boxes(first_frame, self._show_message)
            numbered = enumerate(boxes, project.next_target_id)
            keyframes += [(target_id, first_frame.index, box) for target_id, box in numbered]
        keyframes += request.keyframes
        _check_keyframes(keyframes, project)
        for frame in sorted({frame for _, frame, box in request.keyframes if box}):
            if reader.read_frame(project.validate_frame(frame)) is None:
                raise InputError(f"Frame {frame} is missing from the video: choose another frame.")
        return keyframes

    def _apply_labels(self, project: Project) -> None:
        for target_id, label in self._request.labels.items():
            # In an interactive run, the target may be drawn later.
            if target_id in project.targets or not self._is_interactive:
                project.rename(target_id, label)


def _check_keyframes(keyframes: list[Keyframe], project: Project) -> None:
    ids_with_box = project.targets.keys() | {target_id for target_id, _, box in keyframes if box}
    seen: dict[tuple[int, int], Box | None] = {}
    for target_id, frame, box in keyframes:
        if target_id not in ids_with_box:
            raise InputError(f"Target {target_id} is marked absent, but has no box anywhere.")
        if seen.setdefault((target_id, frame), box) != box:
            raise InputError(f"Target {target_id} is given two keyframes on frame {frame}.")
