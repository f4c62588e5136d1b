"""`l2ecm demo`: track a rendered scene with known ground truth."""

from itertools import chain, count
from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.options import (
    ConfigOption,
    FastOption,
    ForceOption,
    MethodOption,
    NoWindowOption,
    load_settings,
)
from tracker.cli.progress import print_result
lazy from tracker.app.demo import run_demo
lazy from tracker.app.opencv_frontend import OpenCvFrontend
lazy from tracker.app.output_paths import OutputPaths
lazy from tracker.app.project_recorder import RecordingPaths
lazy from tracker.cli.compiling import report_compilation
lazy from tracker.cli.terminal import create_reporter
lazy from tracker.project.file import SUFFIX
lazy from tracker.video.writer import check_video_suffix


def demo(
    video: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where to save the overlay video.",
            show_default="demo.mp4, or demo-2.mp4 if that exists",
        ),
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the track as CSV.")] = None,
    record: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Save the unannotated scene and its project, as input for other commands.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The scene's random seed.")] = 0,
    force: ForceOption = False,
    no_window: NoWindowOption = False,
    fast: FastOption = False,
    method: MethodOption = None,
    config: ConfigOption = None,
) -> None:
    """Track a rendered scene, show it if there is a display, save it and print the errors."""
    report_compilation()
    tracker_config = load_settings(config, method)
    recording = None
    if record:
        check_video_suffix(record)
        recording = RecordingPaths(record.with_suffix(SUFFIX), record)
    else:
        video = video or _choose_video_path(force)
    outputs = OutputPaths(csv=csv, video=video, overwrite=force)
    outputs.check_paths([config] if config else [], recording[::-1] if recording else ())
    reporter = create_reporter(outputs.uses_stdout, show_summary=print_result)
    frontend = None if no_window else OpenCvFrontend(fast)
    run_demo(seed, tracker_config, outputs, recording, reporter, frontend)


def _choose_video_path(force: bool) -> Path:
    names = chain(["demo.mp4"], (f"demo-{number}.mp4" for number in count(2)))
    return next(path for path in map(Path, names) if force or not path.exists())
