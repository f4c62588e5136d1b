"""`l2ecm track`: track targets in a video, a directory of images, a camera or a stream."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tracker.box import Box
from tracker.cli.options import (
    ConfigOption,
    FastOption,
    ForceOption,
    MethodOption,
    NoWindowOption,
    create_panel_option,
    load_settings,
    split_list,
)
from tracker.errors import FileError, InputError
lazy from tracker.app.ground_truth import GroundTruthFile
lazy from tracker.app.opencv_frontend import OpenCvFrontend
lazy from tracker.app.output_paths import OutputPaths
lazy from tracker.app.positions import Seconds, parse_position
lazy from tracker.app.range_edits import RangeAction, RangeEdit
lazy from tracker.app.request import Keyframe, TrackingRequest
lazy from tracker.app.run import execute_request
lazy from tracker.cli.compiling import report_compilation
lazy from tracker.cli.terminal import create_reporter
lazy from tracker.project.document import validate_label
lazy from tracker.video.frames import Size
lazy from tracker.video.live import LiveOptions
lazy from tracker.video.source import is_recording

MAX_RESOLUTION_PX = 8192
ABSENT_USAGE = "TARGET,FRAME or TARGET,START,END, such as 0,300 or 0,300,450"


class DetectionClass(StrEnum):
    PEOPLE = "people"


def track(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A video, a directory of images, a project (.l2ecm), a camera (0, /dev/video0) "
            "or an RTSP/HTTP address.",
        ),
    ],
    box: Annotated[
        list[str] | None,
        create_panel_option(
            "Targets", "X,Y,W,H", "A target on the first frame tracked, 0-based. Repeatable."
        ),
    ] = None,
    key: Annotated[
        list[str] | None,
        create_panel_option(
            "Targets", "TARGET,FRAME,X,Y,W,H", "A keyframe, tracked both ways. Repeatable."
        ),
    ] = None,
    absent: Annotated[
        list[str] | None,
        create_panel_option(
            "Targets",
            "TARGET,FRAME[,END]",
            "Absent from FRAME until it reappears, or up to END. Repeatable.",
        ),
    ] = None,
    absent_before: Annotated[
        list[str] | None,
        create_panel_option("Targets", "TARGET,FRAME", "Absent on all frames before FRAME."),
    ] = None,
    absent_shot: Annotated[
        list[str] | None,
        create_panel_option("Targets", "TARGET,FRAME", "Absent in the shot that contains FRAME."),
    ] = None,
    retrack: Annotated[
        list[str] | None,
        create_panel_option(
            "Targets", "TARGET[,START,END]", "Replace imported boxes and absences by tracking."
        ),
    ] = None,
    label: Annotated[
        list[str] | None,
        create_panel_option("Targets", "TARGET=NAME", "A target's name, such as 0=ball."),
    ] = None,
    detect: Annotated[
        DetectionClass | None,
        create_panel_option(
            "Targets", "people", "Start a track on each person in the first frame."
        ),
    ] = None,
    truth: Annotated[
        Path | None,
        create_panel_option(
            "Targets", "FILE", "Ground truth to show, and to score target 0 against."
        ),
    ] = None,
    truth_format: Annotated[
        str | None, create_panel_option("Targets", "NAME", "The format of --truth.", "--format")
    ] = None,
    truth_object: Annotated[
        str | None, create_panel_option("Targets", "ID", "Which object of --truth.", "--object")
    ] = None,
    first_frame: Annotated[
        int | None,
        create_panel_option(
            "Targets", "N", "The frame, from 0, of the first row of --truth.", min=0, max=10**7
        ),
    ] = None,
    start: Annotated[
        str | None,
        create_panel_option("Frames", "WHEN", "The first frame, from 0, or a time: 4.5s, 1:30."),
    ] = None,
    end: Annotated[
        str | None, create_panel_option("Frames", "WHEN", "Stop before this frame or time.")
    ] = None,
    step: Annotated[int | None, create_panel_option("Frames", "N", "Take every Nth frame.")] = None,
    fps: Annotated[
        float | None,
        create_panel_option("Frames", "RATE", "The frame rate of images, a camera or a stream."),
    ] = None,
    resolution: Annotated[
        str | None, create_panel_option("Live", "WxH", "The frame size, such as 1280x720.")
    ] = None,
    timeout: Annotated[
        float | None,
        create_panel_option("Live", "SECONDS", "The frame timeout that counts as a stall (5 s)."),
    ] = None,
    reconnect: Annotated[
        float | None,
        create_panel_option("Live", "SECONDS", "How long to reconnect (30 s); inf for no limit."),
    ] = None,
    certificate: Annotated[
        Path | None,
        create_panel_option(
            "Live", "FILE", "Trust this TLS certificate (PEM), such as a camera's."
        ),
    ] = None,
    insecure: Annotated[
        bool, create_panel_option("Live", "", "Accept any TLS certificate.", "--insecure")
    ] = False,
    project: Annotated[
        Path | None,
        create_panel_option("Outputs", "FILE", "Save the project here, such as clip.l2ecm."),
    ] = None,
    relink: Annotated[
        bool,
        create_panel_option("Outputs", "", "Accept a changed video for the project.", "--relink"),
    ] = False,
    record: Annotated[
        Path | None,
        create_panel_option("Outputs", "FILE", "Save the unannotated live video, and its project."),
    ] = None,
    csv: Annotated[
        Path | None,
        create_panel_option("Outputs", "FILE", "Save the track as CSV; - for standard output."),
    ] = None,
    jsonl: Annotated[
        Path | None,
        create_panel_option("Outputs", "FILE", "Save it as JSON Lines; - for standard output."),
    ] = None,
    video: Annotated[
        Path | None,
        create_panel_option("Outputs", "FILE", "Save the video with the overlay, such as out.mp4."),
    ] = None,
    force: ForceOption = False,
    no_window: NoWindowOption = False,
    fast: FastOption = False,
    paused: Annotated[
        bool, typer.Option("--paused", metavar="", help="Open the window paused.")
    ] = False,
    method: MethodOption = None,
    config: ConfigOption = None,
) -> None:
    """Track targets, given with --box or --key or dragged in the window; or reopen a project."""
    report_compilation()
    if context.args:  # Most often a box typed with spaces.
        raise InputError(
            "Give one source, and each box as one argument, such as --box 20,100,40,40."
        )
    if truth is None and (truth_format or truth_object or first_frame is not None):
        raise InputError("--format, --object and --first-frame describe --truth, which is missing.")
    if project and not record and not is_recording(source):
        _check_implicit_recording_path(project)
    options = {"timeout_s": timeout, "reconnect_s": reconnect}
    timeouts = {name: seconds for name, seconds in options.items() if seconds is not None}
    live = LiveOptions(
        _parse_resolution(resolution), certificate=certificate, insecure=insecure, **timeouts
    )
    ground_truth = (
        GroundTruthFile(truth, truth_format, truth_object, first_frame) if truth else None
    )
    markers = [text for text in absent or [] if len(split_list(text)) != 3]
    request = TrackingRequest(
        source=source,
        boxes=list(map(_parse_box, box or [])),
        keyframes=[*map(_parse_keyframe, key or []), *map(_parse_absence, markers)],
        range_edits=[
            *(_parse_absence_range(text) for text in absent or [] if text not in markers),
            *map(_parse_absence_before, absent_before or []),
            *map(_parse_absence_in_shot, absent_shot or []),
            *map(_parse_retrack, retrack or []),
        ],
        labels=dict(map(_parse_label, label or [])),
        detect_people=bool(detect),
        ground_truth=ground_truth,
        start=None if start is None else parse_position(start),
        end=None if end is None else parse_position(end),
        step=step,
        fps=fps,
        live=live,
        config=load_settings(config) if config else None,
        method=method,
        project=project,
        relink=relink,
        record=record,
        outputs=OutputPaths(csv=csv, jsonl=jsonl, video=video, overwrite=force),
        inputs=tuple(filter(None, (truth, config))),
    )
    frontend = None if no_window else OpenCvFrontend(fast, paused)
    execute_request(request, create_reporter(request.outputs.uses_stdout), frontend)


def _check_implicit_recording_path(project: Path) -> None:
    """Never overwrite the video named after `project`, even with --force, unless it is explicit."""
    if project.name and (video := project.with_suffix(".mp4")).exists():
        raise FileError(
            f"The recording would replace {video}: give --project another name, "
            f"or add --record {video} --force to overwrite it."
        )


def _parse_box(text: str) -> Box:
    try:
        return Box(*map(float, split_list(text)))
    except TypeError, ValueError:
        raise InputError(f"--box takes four numbers, X,Y,WIDTH,HEIGHT, not {text!r}.") from None


def _parse_keyframe(text: str) -> Keyframe:
    try:
        target, frame, *box = split_list(text)
        return int(target), int(frame), Box(*map(float, box))
    except TypeError, ValueError:
        raise InputError(
            f"--key takes TARGET,FRAME,X,Y,WIDTH,HEIGHT, such as 0,120,20,100,40,40, not {text!r}."
        ) from None


def _parse_absence(text: str) -> Keyframe:
    try:
        target, frame = map(int, split_list(text))
    except ValueError:
        raise InputError(f"--absent takes {ABSENT_USAGE}, not {text!r}.") from None
    return target, frame, None


def _parse_absence_range(text: str) -> RangeEdit:
    target_id, positions = _parse_positions(text, f"--absent takes {ABSENT_USAGE}", 2)
    return RangeEdit(RangeAction.MARK_ABSENT, target_id, *positions)


def _parse_absence_before(text: str) -> RangeEdit:
    target_id, (end,) = _parse_positions(text, "--absent-before takes TARGET,FRAME", 1)
    return RangeEdit(RangeAction.MARK_ABSENT, target_id, 0, end)


def _parse_absence_in_shot(text: str) -> RangeEdit:
    target_id, (frame,) = _parse_positions(text, "--absent-shot takes TARGET,FRAME", 1)
    return RangeEdit(RangeAction.MARK_SHOT_ABSENT, target_id, frame)


def _parse_retrack(text: str) -> RangeEdit:
    target_id, positions = _parse_positions(
        text, "--retrack takes TARGET or TARGET,START,END", 0, 2
    )
    return RangeEdit(RangeAction.RETRACK, target_id, *positions)


def _parse_positions(text: str, usage: str, *counts: int) -> tuple[int, list[int | Seconds]]:
    """Parse a target ID that is followed by one of `counts` frame indices or times."""
    target, *positions = split_list(text)
    if len(positions) not in counts or not re.fullmatch(r"\d{1,9}", target):
        raise InputError(f"{usage}, not {text!r}.")
    return int(target), list(map(parse_position, positions))


def _parse_label(text: str) -> tuple[int, str]:
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*=(.*)", text, re.DOTALL)):
        raise InputError(f"--label takes TARGET=NAME, such as 0=ball, not {text!r}.")
    return int(match[1]), validate_label(match[2].strip())


def _parse_resolution(text: str | None) -> Size | None:
    if text is None:
        return None
    sides = re.fullmatch(r"(\d+)\s*[xX×,]\s*(\d+)", text.strip())
    if not sides or not all(0 < int(side) <= MAX_RESOLUTION_PX for side in sides.groups()):
        raise InputError(
            f"--resolution takes WIDTHxHEIGHT, each 1 to {MAX_RESOLUTION_PX}, not {text!r}."
        )
    return int(sides[1]), int(sides[2])
