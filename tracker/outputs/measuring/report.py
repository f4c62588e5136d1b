"""motion.html: a self-contained report with the trajectories over a frame, tables and plots."""

from base64 import b64encode
from collections.abc import Iterator
from importlib import resources
from itertools import islice
from typing import TextIO

import cv2
import jinja2
import numpy as np

from tracker.messages.sanitisation import escape_control_characters
from tracker.outputs.measuring.measurement import Measurement
from tracker.outputs.measuring.motion import Motion
from tracker.outputs.measuring.parabola import ParabolaFit
from tracker.outputs.measuring.plots import (
    MAX_MARKER_COUNT,
    MAX_PLOTTED_SERIES,
    render_flight_plots,
    render_motion_plots,
    render_relation_plots,
)
from tracker.outputs.measuring.summary import describe_method, describe_relations
from tracker.outputs.measuring.tables import build_tables
from tracker.outputs.measuring.world_plane import WorldPlane
from tracker.outputs.tables import Cell
from tracker.outputs.targets import get_target_colour
from tracker.video.frames import resize_image

IMAGE_LONG_SIDE_PX = 1100
AXIS_LENGTH_PX = 60
MAX_POLYLINE_POINTS, FLIGHT_POLYLINE_POINTS = 5000, 30
TABLE_TITLES = frozendict(
    {
        "summary.csv": "Targets",
        "flights.csv": "Free flights",
        "zones.csv": "Zones",
        "lines.csv": "Lines",
    }
)
OMITTED_COLUMNS = frozenset({"unit", "start_s", "end_s"})
FIT_COLUMNS = frozenset(
    {"fit_first_frame", "fit_last_frame", "fit_ax", "fit_ay", "fit_residual", "flights", "g"}
    | {"g_uncertainty", "reason"}
)
"""These columns of summary.csv form a table of their own, so that both fit the page."""
COLUMN_HEADINGS = frozendict(
    gap_frames="In gaps",
    uncertain_frames="Uncertain",
    slips="Outliers",
    duration_s="Time (s)",
    path_length="Path ({unit})",
    mean_speed="Mean speed ({unit}/s)",
    top_speed="Top speed ({unit}/s)",
    fit_ax="Fitted ax ({unit}/s²)",
    fit_ay="Fitted ay ({unit}/s²)",
    fit_residual="Fit residual ({unit})",
    inside_s="Time inside (s)",
    fit_first_frame="Fit from frame",
    fit_last_frame="to frame",
    g="g ({unit}/s²)",
    g_uncertainty="± ({unit}/s²)",
    ax="ax ({unit}/s²)",
    ay="ay ({unit}/s²)",
    vx="Initial vx ({unit}/s)",
    vy="Initial vy ({unit}/s)",
    residual="Residual ({unit})",
    hidden_s="Of which hidden (s)",
    undetermined_s="Undetermined (s)",
    reason="Reason for blanks",
)


def write_report(measurement: Measurement, file: TextIO) -> None:
    """Write the HTML report of `measurement` to `file`."""
    parameters = measurement.parameters
    image, (*top_left, scene_width, scene_height) = (
        parameters.scene.background,
        parameters.scene.background_bounds,
    )
    pixel_size, scene_size = np.array([measurement.pixel_aspect, 1]), (scene_width, scene_height)
    page_scale = pixel_size * IMAGE_LONG_SIDE_PX / (pixel_size * scene_size).max()
    width, height = np.maximum((page_scale * scene_size).round().astype(int), 1).tolist()
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "base64": lambda data: b64encode(data).decode(),
        "scale_to_page": lambda points: (
            (page_scale * np.subtract(points, top_left)).round(1).tolist()
        ),
        "format_value": _format_value,
    }
    template = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    chunks = environment.from_string(template).stream(
        measurement=measurement,
        calibration=parameters.calibration,
        method_lines=describe_method(measurement),
        tables=list(_generate_report_tables(measurement)),
        background_jpeg=cv2.imencode(".jpg", resize_image(image, (width, height)))[1].tobytes(),
        width=width,
        height=height,
        axes=_compute_axis_segments(parameters.plane, page_scale),
        build_polylines=_build_polylines,
        max_marker_count=MAX_MARKER_COUNT,
        get_colour=get_target_colour,
        build_flight_polyline=lambda fit: _build_flight_polyline(fit, parameters.plane),
        max_plotted_series=MAX_PLOTTED_SERIES,
        get_plotted_motions=lambda: islice(measurement.motions.items(), MAX_PLOTTED_SERIES),
        relation_lines=describe_relations(measurement),
        motion_png=render_motion_plots(measurement),
        flights_png=render_flight_plots(measurement),
        relations_png=render_relation_plots(measurement),
    )
    file.writelines(chunks)


def _format_value(value: Cell) -> str:
    if isinstance(value, float):
        text = f"{value:.0f}" if abs(value) >= 1000 else f"{value:z.4g}"
        return "" if np.isnan(value) else text
    return "" if value is None else escape_control_characters(str(value))


def _generate_report_tables(
    measurement: Measurement,
) -> Iterator[tuple[str, list[str], list[list[Cell]]]]:
    """Yield each table's title, headings and rows. The unit moves from a column to the headings."""
    for filename, (header, row_iterator) in build_tables(measurement).items():
        if filename not in TABLE_TITLES:
            continue
        rows, names = list(row_iterator), [x for x in header if x not in OMITTED_COLUMNS]
        groups = {TABLE_TITLES[filename]: names}
        if filename == "summary.csv":
            groups = {
                TABLE_TITLES[filename]: [name for name in names if name not in FIT_COLUMNS],
                "Constant acceleration": [*names[:2], *(x for x in names if x in FIT_COLUMNS)],
            }
        for title, group in groups.items():
            headings = (COLUMN_HEADINGS.get(x, x.replace("_", " ").capitalize()) for x in group)
            yield (
                title,
                [heading.format(unit=measurement.unit) for heading in headings],
                [[row[header.index(name)] for name in group] for row in rows],
            )


def _compute_axis_segments(plane: WorldPlane, page_scale: np.ndarray) -> dict[str, np.ndarray]:
    """Return the origin and the tip of each world axis, in video pixels."""
    origin = np.array(plane.origin_px)
    epsilon = np.linalg.norm(plane.convert_to_world(origin[None] + 1e-3))
    directions = plane.convert_to_pixels(epsilon * np.eye(2)) - origin
    page_lengths = np.linalg.norm(directions * page_scale, axis=1, keepdims=True)
    tips = origin + directions * AXIS_LENGTH_PX / page_lengths
    return {name: np.array([origin, tip]) for name, tip in zip("xy", tips, strict=True)}


def _build_flight_polyline(fit: ParabolaFit, plane: WorldPlane) -> np.ndarray:
    times_s = np.linspace(fit.start_s, fit.end_s, FLIGHT_POLYLINE_POINTS)
    return plane.convert_to_pixels(fit.compute_positions(times_s))


def _build_polylines(motion: Motion) -> list[np.ndarray]:
    stride = len(motion.pixels) // MAX_POLYLINE_POINTS + 1
    return [motion.pixels[[*run[::stride], run[-1]]] for run in motion.runs]
