"""`l2ecm measure`: kinematics in world units, zone occupancy and line crossings."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from tracker.box import Box
from tracker.cli.options import ForceOption, create_panel_option, split_list
from tracker.cli.outputs import ProjectArgument, TargetOption
from tracker.cli.progress import (
    console,
    create_progress_bar,
    print_message,
    print_result,
    show_warnings,
)
from tracker.errors import FileError, InputError
lazy from tracker.app.positions import get_frame_index, parse_position
lazy from tracker.outputs.measuring.lens_file import read_lens_file
lazy from tracker.outputs.measuring.output import (
    REPORT_FILENAME,
    check_output_directory,
    write_outputs,
)
lazy from tracker.outputs.measuring.output import measure as measure_project
lazy from tracker.outputs.measuring.summary import describe_method, describe_results
lazy from tracker.outputs.measuring.tables import build_tables
lazy from tracker.project import Calibration, Project, load_project, locked, save_project
lazy from tracker.project.calibration import Angle, Distance, FieldOfView, Floor, Line, Scale, Zone

CALIBRATION_PANEL, METHOD_PANEL = "Calibration (saved in the project)", "Method"
SCALE_SYNTAX = "X1,Y1,X2,Y2,LENGTH"
FLOOR_SYNTAX = "X1,Y1,...,X4,Y4,WIDTH,HEIGHT"
LINE_SYNTAX = "NAME=X1,Y1,X2,Y2"
ZONE_SYNTAX = "NAME=X,Y,W,H, or three or more corners as NAME=X1,Y1,X2,Y2,X3,Y3"
ANGLE_SYNTAX, DISTANCE_SYNTAX = "NAME=A,VERTEX,B", "NAME=A,B"
FOV_SYNTAX = "[PROJECTION=]DEGREES"
MAX_ZONE_CORNERS = 1000


class ReferencePoint(StrEnum):
    CENTRE = "centre"
    BOTTOM = "bottom"


def measure(
    path: ProjectArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIRECTORY", help="Save the CSV tables and the HTML report here."),
    ] = None,
    target: TargetOption = None,
    scale: Annotated[
        str | None,
        create_panel_option(
            CALIBRATION_PANEL, SCALE_SYNTAX, "A known length in the image.", "--scale"
        ),
    ] = None,
    unit: Annotated[
        str | None,
        create_panel_option(
            CALIBRATION_PANEL, "NAME", "m (the default), cm, mm, um, km, in, ft and so on."
        ),
    ] = None,
    origin: Annotated[
        str | None, create_panel_option(CALIBRATION_PANEL, "X,Y", "The origin, in pixels.")
    ] = None,
    floor: Annotated[
        str | None,
        create_panel_option(
            CALIBRATION_PANEL, "NUMBERS", f"A known rectangle in perspective: {FLOOR_SYNTAX}."
        ),
    ] = None,
    capture_fps: Annotated[
        float | None,
        create_panel_option(
            CALIBRATION_PANEL, "RATE", "The capture rate of slow motion or time lapse."
        ),
    ] = None,
    slow_motion: Annotated[
        str | None,
        create_panel_option(
            CALIBRATION_PANEL, "START,END|all", "The slowed frames; detected by default."
        ),
    ] = None,
    point: Annotated[
        ReferencePoint | None,
        create_panel_option(CALIBRATION_PANEL, "centre|bottom", "The point of the box to measure."),
    ] = None,
    zone: Annotated[
        list[str] | None,
        create_panel_option(
            CALIBRATION_PANEL, "NAME=X,Y,W,H", "Or NAME=X1,Y1,X2,Y2,X3,... Repeatable."
        ),
    ] = None,
    line: Annotated[
        list[str] | None,
        create_panel_option(CALIBRATION_PANEL, LINE_SYNTAX, "Count crossings. Repeatable."),
    ] = None,
    angle: Annotated[
        list[str] | None,
        create_panel_option(
            CALIBRATION_PANEL, ANGLE_SYNTAX, "Between three targets, by ID or label. Repeatable."
        ),
    ] = None,
    distance: Annotated[
        list[str] | None,
        create_panel_option(CALIBRATION_PANEL, DISTANCE_SYNTAX, "Between two targets. Repeatable."),
    ] = None,
    reference_frame: Annotated[
        str | None,
        create_panel_option(CALIBRATION_PANEL, "N|TIME", "The frame on which points were read."),
    ] = None,
    fov: Annotated[
        str | None,
        create_panel_option(
            CALIBRATION_PANEL,
            "DEGREES",
            "Correct a fisheye lens with this horizontal field of view.",
        ),
    ] = None,
    lens: Annotated[
        str | None,
        create_panel_option(
            CALIBRATION_PANEL, "FILE", "Correct a lens from an OpenCV calibration."
        ),
    ] = None,
    reset: Annotated[
        bool, create_panel_option(CALIBRATION_PANEL, "", "Clear the saved calibration.", "--reset")
    ] = False,
    camera: Annotated[
        Literal["auto", "still", "moving"],
        create_panel_option(METHOD_PANEL, "auto|still|moving", "Whether the camera moves."),
    ] = "auto",
    start: Annotated[
        str | None, create_panel_option(METHOD_PANEL, "N|TIME", "The first frame to measure.")
    ] = None,
    end: Annotated[
        str | None, create_panel_option(METHOD_PANEL, "N|TIME", "Stop before this frame.")
    ] = None,
    smooth: Annotated[
        int | None,
        create_panel_option(METHOD_PANEL, "FRAMES", "The smoothing window: odd, 3 or more."),
    ] = None,
    jitter: Annotated[
        float | None,
        create_panel_option(
            METHOD_PANEL, "PIXELS", "Path lengths and counts ignore smaller displacements."
        ),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Measure a project's tracks: position, velocity, acceleration, zones and crossings."""
    show_warnings()
    options: dict[str, Any] = {"unit": unit, "capture_fps": capture_fps}
    changes = {name: value for name, value in options.items() if value is not None}
    changes |= _parse_geometry(scale, floor, origin, zone, line)
    changes |= _parse_relations(angle, distance) | _parse_lens(fov, lens)
    if point:
        changes["point"] = "bottom" if point is ReferencePoint.BOTTOM else None
    project = load_project(path)
    if reference_frame is not None:
        changes["reference_frame"] = _parse_frame_index(reference_frame, project)
    if slow_motion is not None:
        changes["slow_motion"] = _parse_slow_motion(slow_motion, project)
    saved_calibration = project.calibration
    project.calibration = (Calibration() if reset else saved_calibration).changed(**changes)
    if scale is not None:
        _warn_if_outside_frame(changes["scale"], *project.video.size)
    if out:
        check_output_directory(out, project, force)
    with create_progress_bar(disable=camera == "still" or not console.is_terminal) as progress:
        task = progress.add_task("Camera motion", total=None)
        measurement = measure_project(
            project,
            targets=target,
            smooth=smooth,
            jitter_px=jitter,
            start=_parse_frame_index(start or "0", project),
            end=_parse_frame_index(end, project) if end else None,
            camera=camera,
            on_progress=lambda count, total: progress.update(task, completed=count, total=total),
        )
    calibration = project.calibration
    del project  # Its tracks take up to 2 GB, and saving the calibration loads them again.
    if calibration != saved_calibration:
        _save_calibration(calibration, path)
    if out:
        write_outputs(measurement, out)
    for text in (*describe_method(measurement), *describe_results(measurement)):
        print_result(text)
    if out:
        print_message(
            f"Saved {', '.join(build_tables(measurement))} and {REPORT_FILENAME} in {out}."
        )
    else:
        print_message(
            "Pass --out DIRECTORY to save per-frame values and an HTML report with plots."
        )


def _warn_if_outside_frame(scale: Scale, width: int, height: int) -> None:
    for x, y in (scale.start, scale.end):
        if not (0 <= x <= width and 0 <= y <= height):
            print_message(
                f"Warning: the --scale endpoint {x:g},{y:g} is outside the {width}x{height} frame. "
                "If it was read from an image of another size, every length is wrong."
            )
            return


def _save_calibration(calibration: Calibration, project_path: Path) -> None:
    try:
        with locked(project_path):
            project = load_project(project_path)  # Another process may have saved it meanwhile.
            project.calibration = calibration
            save_project(project, project_path)
    except FileError as error:
        print_message(f"Warning: the calibration was not saved. {error}")


def _parse_geometry(
    scale: str | None,
    floor: str | None,
    origin: str | None,
    zones: list[str] | None,
    lines: list[str] | None,
) -> dict[str, Any]:
    """Return the `Calibration` fields of the options that were given."""
    fields: dict[str, Any] = {}
    if scale is not None:
        x1, y1, x2, y2, length = _parse_numbers("--scale", SCALE_SYNTAX, scale, 5)
        fields["scale"] = Scale((x1, y1), (x2, y2), length)
    if floor is not None:
        *corners, width, height = _parse_numbers("--floor", FLOOR_SYNTAX, floor, 10)
        fields["floor"] = Floor(_pair_coordinates(corners), width, height)
    if origin is not None:
        fields["origin"] = tuple(_parse_numbers("--origin", "X,Y", origin, 2))
    if zones:
        fields["zones"] = tuple(
            Zone(name, _parse_polygon(text)) for name, text in _split_names("zone", zones)
        )
    if lines:
        fields["lines"] = tuple(
            Line(name, *_pair_coordinates(_parse_numbers("--line", LINE_SYNTAX, text, 4)))
            for name, text in _split_names("line", lines)
        )
    return fields


def _parse_relations(angles: list[str] | None, distances: list[str] | None) -> dict[str, Any]:
    fields = {}
    for kind, record_type, syntax, arguments in (
        ("angle", Angle, ANGLE_SYNTAX, angles),
        ("distance", Distance, DISTANCE_SYNTAX, distances),
    ):
        records = []
        for name, text in _split_names(kind, arguments or []):
            targets: Any = tuple(target.strip() for target in text.split(","))
            if len(targets) != len(syntax.split(",")) or not all(targets):
                raise InputError(f"--{kind} takes {syntax}, as target IDs or labels, not {text!r}.")
            records.append(record_type(name, targets))
        if records:
            fields[f"{kind}s"] = tuple(records)
    return fields


def _parse_lens(fov: str | None, lens: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if fov is not None:
        projection: Any = fov.rpartition("=")[0] or "equidistant"
        (degrees,) = _parse_numbers("--fov", FOV_SYNTAX, fov.rpartition("=")[2], 1)
        fields["field_of_view"] = FieldOfView(degrees, projection)
    if lens is not None:
        match lens.split("=", 1):
            case ["pinhole" | "fisheye" as model, path]:
                fields["lens"] = read_lens_file(path, model)
            case _:
                fields["lens"] = read_lens_file(lens)
    return fields


def _parse_frame_index(text: str, project: Project) -> int:
    return get_frame_index(parse_position(text), project.times_s)


def _parse_slow_motion(text: str, project: Project) -> tuple[int, ...]:
    if text == "all":
        return 0, project.frame_count
    if len(positions := split_list(text)) != 2:
        raise InputError(f"--slow-motion takes START,END or all, not {text!r}.")
    return tuple(_parse_frame_index(position, project) for position in positions)


def _split_names(default_prefix: str, arguments: list[str]) -> list[tuple[str, str]]:
    """Split each NAME=VALUE. A missing name becomes, for example, "zone 1"."""
    parts = (argument.encode(errors="replace").decode().rpartition("=") for argument in arguments)
    return [
        (name or f"{default_prefix} {ordinal}", value)
        for ordinal, (name, _, value) in enumerate(parts, start=1)
    ]


def _parse_polygon(text: str) -> Any:
    numbers = _parse_numbers("--zone", ZONE_SYNTAX, text, *range(4, 2 * MAX_ZONE_CORNERS + 1, 2))
    if len(numbers) == 4:
        left, top, right, bottom = Box(*numbers).corners
        numbers = [left, top, right, top, right, bottom, left, bottom]
    return _pair_coordinates(numbers)


def _pair_coordinates(numbers: list[float]) -> Any:
    return tuple(zip(numbers[::2], numbers[1::2], strict=True))


def _parse_numbers(flag: str, syntax: str, text: str, *allowed_counts: int) -> list[float]:
    try:
        numbers = list(map(float, split_list(text)))
    except ValueError:
        numbers = []
    if len(numbers) not in allowed_counts:
        raise InputError(f"{flag} takes {syntax}, as plain numbers, not {text!r}.")
    return numbers
