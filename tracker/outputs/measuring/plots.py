"""The plots of the HTML report, as PNG files, whose size does not grow with a track's length."""

import io
import warnings
from itertools import islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tracker.messages.sanitisation import escape_control_characters
from tracker.outputs.measuring.measurement import Measurement
from tracker.outputs.measuring.summary import format_estimate
from tracker.outputs.targets import get_target_colour
from tracker.tracking.result import State

MAX_MARKER_COUNT = 300
"""A series of at most this many frames gets a marker on each frame."""
MAX_PLOTTED_SERIES, MAX_PLOTTED_FLIGHTS = 24, 6
MAX_PLOTTED_POINTS = 20_000
MAX_TITLE_LENGTH = 50
FIGURE_WIDTH_IN, ROW_HEIGHT_IN = 11, 2.1
RELATION_COLOUR, FIT_COLOUR = "#1565c0", "#1c2128"


def render_motion_plots(measurement: Measurement) -> bytes:
    """Plot each quantity against time, and y against x."""
    figure = Figure((FIGURE_WIDTH_IN, 4 * ROW_HEIGHT_IN), layout="constrained")
    grid = figure.subplot_mosaic([["x", "y"], ["vx", "vy"], ["ax", "ay"], ["speed", "path"]])
    unit, times_s = measurement.unit, measurement.times_s
    column_pairs = [*((0, column) for column in range(1, 8)), (1, 2)]
    for target_id, motion in islice(measurement.motions.items(), MAX_PLOTTED_SERIES):
        values = np.c_[times_s, motion.position, motion.velocity, motion.acceleration, motion.speed]
        is_uncertain = motion.track.is_in_state(State.UNCERTAIN)
        run_starts, colour = [run.start for run in motion.runs], get_target_colour(target_id)
        for axes, columns in zip(grid.values(), column_pairs, strict=True):
            _plot_series(axes, values[:, columns], is_uncertain, run_starts, colour)
    for name, axes in grid.items():
        unit_suffix = {"x": "", "y": "", "ax": "/s²", "ay": "/s²"}.get(str(name), "/s")
        axes.set(xlabel="time (s)", ylabel=f"{name} ({unit}{unit_suffix})")
    _equalise_y_limits(grid)
    grid["path"].set(xlabel=f"x ({unit})", ylabel=f"y ({unit})")
    grid["path"].set_aspect("equal", "datalim")
    return _encode_png(figure)


def render_flight_plots(measurement: Measurement) -> bytes | None:
    """Plot the first free flights with their fits and residuals; None if there is no flight."""
    all_flights = (
        (target_id, motion, fit)
        for target_id, motion in measurement.motions.items()
        for fit in motion.flights
    )
    if not (flights := list(islice(all_flights, MAX_PLOTTED_FLIGHTS))):
        return None
    figure, grid = _create_grid(len(flights))
    unit = measurement.unit
    for (target_id, motion, fit), (height_axes, residual_axes) in zip(flights, grid, strict=True):
        rows = (measurement.times_s >= fit.start_s) & (measurement.times_s <= fit.end_s)
        times_s, heights = measurement.times_s[rows], motion.inlier_position[rows, 1]
        curve_times_s, colour = np.linspace(fit.start_s, fit.end_s), get_target_colour(target_id)
        height_axes.plot(times_s, heights, ".", color=colour)
        height_axes.plot(
            curve_times_s, fit.compute_positions(curve_times_s)[:, 1], color=FIT_COLOUR, linewidth=1
        )
        residual_axes.axhline(0, color=FIT_COLOUR, linewidth=1)
        residual_axes.plot(
            times_s, heights - fit.compute_positions(times_s)[:, 1], ".", color=colour
        )
        estimate = format_estimate(fit.magnitude, fit.magnitude_uncertainty)
        title = f"Target {target_id}, frames {fit.first_frame} to {fit.last_frame}"
        height_axes.set_title(f"{title}: {estimate} {unit}/s²", loc="left", fontsize=11)
        height_axes.set(xlabel="time (s)", ylabel=f"y ({unit})")
        residual_axes.set(xlabel="time (s)", ylabel=f"y − fit ({unit})")
    return _encode_png(figure)


def render_relation_plots(measurement: Measurement) -> bytes | None:
    """Plot each angle and distance, and its rate, against time; None if there is none."""
    relations = [
        *((name, x, "angle", "°") for name, x in measurement.angles.items()),
        *((name, x, "distance", measurement.unit) for name, x in measurement.distances.items()),
    ][:MAX_PLOTTED_SERIES]
    if not relations:
        return None
    figure, grid = _create_grid(len(relations))
    for (name, relation, quantity, unit), row in zip(relations, grid, strict=True):
        labels = f"{quantity} ({unit})", f"rate ({unit}/s)"
        for axes, values, label in zip(row, (relation.values, relation.rates), labels, strict=True):
            points = np.c_[measurement.times_s, values]
            _plot_series(axes, points, relation.is_uncertain, [], RELATION_COLOUR)
            axes.set(xlabel="time (s)", ylabel=label)
        title = escape_control_characters(name)[:MAX_TITLE_LENGTH]
        row[0].set_title(title, loc="left", fontsize=11, parse_math=False)
    return _encode_png(figure)


def _create_grid(row_count: int) -> tuple[Figure, np.ndarray]:
    figure = Figure((FIGURE_WIDTH_IN, row_count * ROW_HEIGHT_IN + 0.3), layout="constrained")
    return figure, figure.subplots(row_count, 2, squeeze=False)


def _plot_series(
    axes: Axes, points: np.ndarray, is_uncertain: np.ndarray, run_starts: list[int], colour: str
) -> None:
    """Plot (n, 2) `points` as a line that breaks at NaN and before each of `run_starts`."""
    marker = "." if len(points) <= MAX_MARKER_COUNT else ""
    line_points = _decimate(np.insert(points, run_starts, np.nan, axis=0))
    axes.plot(*line_points.T, color=colour, marker=marker, linewidth=1.2)
    axes.plot(*_decimate(points[is_uncertain]).T, "x", color="#555555", markersize=3)


def _decimate(points: np.ndarray) -> np.ndarray:
    """Keep the lowest and the highest of each block of `points`, so that no peak is lost."""
    if len(points) <= MAX_PLOTTED_POINTS:
        return points
    block_length = 2 * len(points) // MAX_PLOTTED_POINTS
    blocks = np.pad(points[:, 1], (0, -len(points) % block_length), "edge").reshape(
        -1, block_length
    )
    lowest = np.nan_to_num(blocks, nan=np.inf).argmin(axis=1)
    highest = np.nan_to_num(blocks, nan=-np.inf).argmax(axis=1)
    return points[np.unique([lowest, highest] + block_length * np.arange(len(blocks)))]


def _encode_png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.grid(color="#e8e8e8")
        axes.spines[["top", "right"]].set_visible(False)
    with warnings.catch_warnings():
        # The default font lacks some scripts; the page also gives each name as text.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    return buffer.getvalue()


def _equalise_y_limits(grid: dict) -> None:
    """Give each pair one range that includes zero; autoscaling would magnify noise."""
    for names in (("vx", "vy"), ("ax", "ay"), ("speed",)):
        limits = [0, *(limit for name in names for limit in grid[name].get_ylim())]
        padding = 0.08 * np.ptp(limits)
        for name in names:
            grid[name].set_ylim(min(limits) - padding, max(limits) + padding)
