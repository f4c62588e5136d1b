"""Executes a request: with random access to its video if it needs that, and otherwise live."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tracker.app.frontend import Frontend
from tracker.app.ground_truth import GroundTruth
from tracker.app.initial_boxes import InitialBoxes
from tracker.app.live_run import LiveRun
from tracker.app.opening import load_named_project
from tracker.app.positions import TIME_TOLERANCE_S, Seconds
from tracker.app.project_recorder import RecordingPaths
from tracker.app.recording_run import RecordingRun
from tracker.app.reporter import Reporter
from tracker.app.request import TrackingRequest
from tracker.box import validate_box_in_frame
from tracker.errors import InputError
from tracker.project.file import SUFFIX, check_project_name, is_project
from tracker.video.frames import FrameSource
from tracker.video.reader import open_reader
from tracker.video.source import is_recording, open_source
from tracker.video.writer import check_video_suffix


def execute_request(
    request: TrackingRequest, reporter: Reporter, frontend: Frontend | None = None
) -> None:
    """Run `l2ecm track`.

    Args:
        request: The source, the targets and the outputs.
        reporter: Receives messages, progress and the summary.
        frontend: Lets the user edit. If it is None or unavailable, the run is unattended.

    Raises:
        TrackerError: If the request is invalid, or a file cannot be read or written.
    """
    request.resolve_settings()  # Validates them before the source is opened.
    if request.relink and not (is_project(request.source) or _is_existing_file(request.project)):
        raise InputError("--relink needs an existing project: give VIDEO --project PROJECT.")
    if not is_recording(request.source):
        _run_live(request, reporter, frontend)
        return
    if request.record:
        raise InputError(f"--record is for live video, and {request.source} is a file already.")
    with ExitStack() as stack:
        saved = load_named_project(request, stack)
        video = saved.project.video.path if saved else Path(request.source)
        fps = saved.project.video.given_fps if saved else request.fps
        with open_source(video, fps=fps, live=request.live) as source:
            inputs = [saved.path] if saved else []
            outputs = [request.project] if request.project and not saved else []
            _check_request(request, source, inputs, outputs)
            has_saved_targets = bool(saved and saved.project.targets)
            frontend = _select_frontend(request, reporter, frontend, has_saved_targets)
            if needs_random_access := bool(
                frontend or saved or request.project or request.keyframes or request.range_edits
            ):
                first_frame = next(source)  # Raises if the video has no readable frame.
                if frontend:
                    frontend.set_preview(request.source, first_frame)
                del first_frame
        if needs_random_access:
            RecordingRun(request, reporter, frontend).execute(saved, stack)
            return
    if request.has_time_bounds:
        with open_reader(video, fps=fps) as reader:
            span = request.resolve_span(reader.times_s)
        request = replace(request, start=span.start, end=span.end)
    _run_live(request, reporter, None)


def _is_existing_file(path: Path | None) -> bool:
    return path is not None and path.is_file()


def _run_live(request: TrackingRequest, reporter: Reporter, frontend: Frontend | None) -> None:
    bounds, recording = (request.start, request.end), _get_recording_paths(request)
    start, end = (None if isinstance(bound, Seconds) else bound for bound in bounds)
    with open_source(
        request.source,
        start=start or 0,
        end=end,
        step=1 if request.step is None else request.step,
        fps=request.fps,
        live=request.live,
        threaded=True,
    ) as source:
        if request.keyframes or request.range_edits:
            raise InputError(
                f"{source.name} can be read only once, so it takes --box, and not --key or "
                "--absent. With --record, its track can be corrected afterwards."
            )
        start_s, end_s = (
            bound - TIME_TOLERANCE_S if isinstance(bound, Seconds) else default
            for bound, default in zip(bounds, source.time_range_s, strict=True)
        )
        source.time_range_s = start_s, end_s
        _check_request(request, source, inputs=[], outputs=list(recording or ()))
        ground_truth = GroundTruth.from_file(request.ground_truth, source, reporter.show_message)
        frontend = _select_frontend(request, reporter, frontend, has_saved_targets=False)
        target_count = max(len(request.boxes), 1)
        unknown_ids = [target_id for target_id in request.labels if target_id >= target_count]
        if unknown_ids and not (frontend or request.detect_people):
            raise InputError(f"There is no target {unknown_ids[0]} to label: IDs start at 0.")
        LiveRun(
            source=source,
            settings=request.resolve_settings(),
            initial_boxes=InitialBoxes(
                request.boxes, request.detect_people, ground_truth.boxes, frontend is not None
            ),
            outputs=request.outputs,
            reporter=reporter,
            ground_truth=ground_truth,
            labels=request.labels,
            recording=recording,
            frontend=frontend,
        ).execute()


def _get_recording_paths(request: TrackingRequest) -> RecordingPaths | None:
    """If only one of --project and --record is given, derive the other from it."""
    if not (path := request.project or request.record):
        return None
    check_project_name(project := request.project or path.with_suffix(SUFFIX))
    check_video_suffix(video := request.record or path.with_suffix(".mp4"))
    return RecordingPaths(project, video)


def _check_request(
    request: TrackingRequest, source: FrameSource, inputs: list[Path], outputs: list[Path]
) -> None:
    request.outputs.check_paths([*source.files, *request.inputs, *inputs], outputs)
    for box in request.boxes:
        validate_box_in_frame(box, *source.size)


def _select_frontend(
    request: TrackingRequest, reporter: Reporter, frontend: Frontend | None, has_saved_targets: bool
) -> Frontend | None:
    """Return `frontend` if it is available; otherwise require a target, and return None."""
    reason = frontend.get_unavailable_reason() if frontend else "--no-window is set"
    if reason is None:
        return frontend
    if not (has_saved_targets or request.has_targets or request.ground_truth):
        raise InputError(f"A box cannot be drawn because {reason}: give --box X,Y,WIDTH,HEIGHT.")
    if frontend:
        reporter.show_message(f"This runs without a window, because {reason}.")
    return None
