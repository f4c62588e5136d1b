"""`l2ecm render`: saves a project's video with an overlay, a blur or a crop."""

import re
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import cv2

from tracker.cli.options import ForceOption, create_panel_option
from tracker.cli.outputs import ProjectArgument, TargetOption, show_progress
from tracker.cli.progress import print_message, print_result, show_warnings
from tracker.errors import InputError
lazy from tracker.outputs.rendering.blur import Blur
lazy from tracker.outputs.rendering.effect import Effect
lazy from tracker.outputs.rendering.report import RenderReport
lazy from tracker.outputs.rendering.video import EFFECTS
lazy from tracker.outputs.rendering.video import render as render_project
lazy from tracker.outputs.targets import get_target_name
lazy from tracker.project import Project, load_project

OVERLAY_PANEL, BLUR_PANEL, FOLLOW_PANEL = "overlay", "blur, pixelate", "follow"


class EffectName(StrEnum):
    OVERLAY = "overlay"
    BLUR = "blur"
    PIXELATE = "pixelate"
    FOLLOW = "follow"


def render(
    path: ProjectArgument,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The output video, such as out.mp4.")],
    effect: Annotated[
        EffectName,
        typer.Option(
            metavar="NAME", case_sensitive=False, help="overlay, blur, pixelate or follow."
        ),
    ],
    target: TargetOption = None,
    no_boxes: Annotated[
        bool, create_panel_option(OVERLAY_PANEL, "", "Omit the boxes.", "--no-boxes")
    ] = False,
    no_labels: Annotated[
        bool, create_panel_option(OVERLAY_PANEL, "", "Omit the labels.", "--no-labels")
    ] = False,
    no_trails: Annotated[
        bool, create_panel_option(OVERLAY_PANEL, "", "Omit the trails.", "--no-trails")
    ] = False,
    margin: Annotated[
        float | None,
        create_panel_option(BLUR_PANEL, "FRACTION", "Padding on each side, in box sizes (0.4)."),
    ] = None,
    strength: Annotated[
        float | None, create_panel_option(BLUR_PANEL, "FACTOR", "2 keeps half as much detail (1).")
    ] = None,
    aspect: Annotated[
        str | None, create_panel_option(FOLLOW_PANEL, "W:H", "The crop's aspect ratio (9:16).")
    ] = None,
    zoom: Annotated[
        float | None,
        create_panel_option(FOLLOW_PANEL, "FACTOR", "At 1, the crop is the largest that fits (1)."),
    ] = None,
    smooth: Annotated[
        float | None,
        create_panel_option(FOLLOW_PANEL, "SECONDS", "Smoothing time of the crop's path (0.5)."),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Save a project's video with an overlay, with its targets blurred, or cropped to them."""
    show_warnings()
    configured_effect = _configure_effect(
        effect,
        {
            "--no-boxes": ("boxes", False if no_boxes else None),
            "--no-labels": ("labels", False if no_labels else None),
            "--no-trails": ("trails", False if no_trails else None),
            "--margin": ("margin", margin),
            "--strength": ("strength", strength),
            "--aspect": ("aspect", None if aspect is None else _parse_aspect_ratio(aspect)),
            "--zoom": ("zoom", zoom),
            "--smooth": ("smooth_s", smooth),
        },
    )
    project = load_project(path)
    cv2.setNumThreads(1)  # The encoder already uses every core.
    with show_progress("Rendering") as progress:
        report = render_project(
            project, configured_effect, out, targets=target, overwrite=force, progress=progress
        )
    frames = range(project.frame_count)[project.span.start : project.span.end]
    print_message(f"Saved {out}, from frames {frames[0]} to {frames[-1]}.")
    if isinstance(configured_effect, Blur):
        _print_blur_report(project, report)


def _configure_effect(name: EffectName, options: dict[str, tuple[str, Any]]) -> Effect:
    """`options` maps each flag to an effect's field and its value, which is None if unset."""
    effect: Any = EFFECTS[name]
    for flag, (field, value) in options.items():
        if value is not None:
            if not hasattr(effect, field):
                raise InputError(f"{flag} does not apply to --effect {name}.")
            effect = replace(effect, **{field: value})
    return effect


def _parse_aspect_ratio(text: str) -> float:
    try:
        width, height = map(float, re.split("[:x/]", text))
        return width / height
    except ValueError, ZeroDivisionError:
        raise InputError(f"--aspect takes WIDTH:HEIGHT, such as 9:16, not {text!r}.") from None


def _print_blur_report(project: Project, report: RenderReport) -> None:
    if report:
        print_message(
            "Review these segments, where the track is uncertain and the blur was widened:"
        )
    for target_id, frames, area_fraction in report:
        description = _format_range(project, target_id, frames)
        print_result(f"{description}, up to {area_fraction:.0%} of the frame")
    if report.unblurred_ranges:
        print_message("These ranges were left unblurred:")
    for target_id, frames, reason in report.unblurred_ranges:
        print_result(f"{_format_range(project, target_id, frames)}, unblurred: {reason}")
    if not report.unblurred_ranges:
        print_message("No frame was left unblurred.")
    print_message("Review the video before you share it.")


def _format_range(project: Project, target_id: int, frames: range) -> str:
    first_s, last_s = project.times_s[[frames[0], frames[-1]]]
    return (
        f"{get_target_name(target_id, project.targets[target_id])}: frames {frames[0]} to "
        f"{frames[-1]} ({first_s:.2f} to {last_s:.2f} s)"
    )
