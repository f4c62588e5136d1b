"""`l2ecm export` and `l2ecm import`: conversion between projects and annotation formats."""

from pathlib import Path
from typing import Annotated

import typer

from tracker.cli.options import ForceOption, create_panel_option
from tracker.cli.outputs import ProjectArgument, TargetOption, show_progress
from tracker.errors import InputError
lazy from tracker.annotations.mot import assign_class_ids
lazy from tracker.app.saved_projects import get_default_project_path
lazy from tracker.cli.progress import print_message, show_warnings
lazy from tracker.outputs.exporting.formats import DIRECTORY_FORMATS
lazy from tracker.outputs.exporting.formats import export as export_project
lazy from tracker.outputs.importing import import_annotation
lazy from tracker.project import load_project, locked, save_project
lazy from tracker.project.file import check_project_name
lazy from tracker.storage.backups import replace_with_backup
lazy from tracker.storage.output_checks import check_outputs

_DIRECTORY_PANEL = "coco, yolo"


def export(
    path: ProjectArgument,
    format_name: Annotated[
        str,
        typer.Option(
            "--format", metavar="NAME", help="csv, jsonl, mot, cvat, label-studio, coco or yolo."
        ),
    ],
    out: Annotated[
        str, typer.Option(metavar="PATH", help="A file; a directory for coco and yolo; or a .zip.")
    ],
    target: TargetOption = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The classes, in the order of their IDs.")
    ] = None,
    frames: Annotated[
        bool,
        create_panel_option(_DIRECTORY_PANEL, "", "Also save the frames, as JPEG.", "--frames"),
    ] = False,
    every: Annotated[
        int, create_panel_option(_DIRECTORY_PANEL, "N", "Export every Nth frame.")
    ] = 1,
    sure: Annotated[
        bool,
        create_panel_option(
            _DIRECTORY_PANEL, "", "Skip frames with an uncertain or lost target.", "--sure"
        ),
    ] = False,
    tolerance: Annotated[
        float | None,
        create_panel_option(
            "cvat, label-studio",
            "PIXELS",
            "Maximum interpolation error (2); inf adds no keyframes.",
        ),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Save a project's tracks as CSV, JSON Lines, MOT, CVAT, Label Studio, COCO or YOLO."""
    if out == "-":  # `track --csv -` accepts it, so users may try it here.
        raise InputError("--out must be a file or a directory; standard output is not supported.")
    show_warnings()
    with show_progress("Saving frames") as progress:
        dataset = export_project(
            load_project(path),
            format_name,
            out,
            targets=target,
            frames=frames,
            every=every,
            sure=sure,
            tolerance_px=tolerance,
            classes=None if classes is None else classes.split(","),
            overwrite=force,
            progress=progress,
        )
    class_names = ", ".join(dataset.class_names)
    if format_name.lower() == "mot":
        pairs = sorted(zip(assign_class_ids(dataset), dataset.class_names, strict=True))
        class_names = ", ".join(f"{name} ({class_id})" for class_id, name in pairs)
    print_message(f"Saved {out}. Frames: {len(dataset.frames)}. Classes, in order: {class_names}.")
    if uncertain_count := (~dataset.get_confident_mask()).sum():
        hint = "; --sure skips them" if format_name.lower() in DIRECTORY_FORMATS else ""
        print_message(
            f"In {uncertain_count} frame(s) a target is uncertain, or lost and has no box{hint}."
        )


def import_(
    video: Annotated[Path, typer.Argument(metavar="VIDEO", help="A video or an image directory.")],
    annotation: Annotated[
        Path, typer.Argument(metavar="ANNOTATION", help="A file, a ZIP archive or a directory.")
    ],
    project_path: Annotated[
        Path | None,
        typer.Option(
            "--project", metavar="FILE", help="The new project; by default, next to the video."
        ),
    ] = None,
    format_name: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help="Override format detection.")
    ] = None,
    object_id: Annotated[
        str | None, typer.Option("--object", metavar="ID", help="Only this object.")
    ] = None,
    first_frame: Annotated[
        int | None, typer.Option(metavar="N", help="The 0-based frame of the first row.")
    ] = None,
    end: Annotated[int | None, typer.Option(metavar="N", help="Stop before this frame.")] = None,
    every: Annotated[
        int, typer.Option(metavar="N", help="If the file has no keyframes, every Nth box is one.")
    ] = 1,
    fps: Annotated[
        float | None, typer.Option(metavar="RATE", help="The frame rate of an image directory.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Create a project from an annotation, to track from its keyframes or to correct it."""
    show_warnings()
    path = project_path or get_default_project_path(video)
    check_project_name(path)
    check_outputs([path], [video, annotation], force)
    project = import_annotation(
        video,
        annotation,
        format=format_name,
        object_id=object_id,
        first_frame=first_frame,
        end=end,
        every=every,
        fps=fps,
        report=lambda description: print_message(f"Read as {description}."),
    )
    with locked(path), replace_with_backup(path) as backup_path:
        save_project(project, path)
    if backup_path:
        print_message(f"The previous project is kept as {backup_path}.")
    keyframe_count = sum(len(target.keyframes) for target in project.targets.values())
    print_message(f"Saved {path}. Targets: {len(project.targets)}. Keyframes: {keyframe_count}.")
    if not project.is_finished:
        print_message(f"To track between and beyond the keyframes, run: l2ecm track {path}")
