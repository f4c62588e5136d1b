"""The geometry of a sequence's error-over-time plot, which the report template draws as SVG.

Matplotlib is avoided because one figure costs as much as tracking dozens of frames. Coordinates
are normalised to [0, 1], with x to the right and y downward.
"""

from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from tracker.evaluation.metrics import PRECISION_THRESHOLD_PX, compute_centre_error
from tracker.evaluation.running.job import SequenceResult

MAX_POINTS = 600
LINEAR_THRESHOLD_PX = 5
"""The error axis is approximately linear below this, and logarithmic above it."""
_ERROR_TICKS_PX = (0, 5, 20, 50, 150, 500, 1500)


class Timeline(NamedTuple):
    """The elements of one plot.

    Attributes:
        paths: SVG path data, by method.
        absent_spans: The x and width of each span in which the target is absent.
        frame_ticks: x, by frame index.
        error_ticks: y, by error in pixels.
    """

    paths: dict[str, str]
    absent_spans: list[tuple[float, float]]
    frame_ticks: dict[int, float]
    error_ticks: dict[int, float]


def build_timeline(result: SequenceResult) -> Timeline:
    """Lay out the centre error of each method's default start, in at most `MAX_POINTS` points."""
    ground_truth = result.ground_truth
    first_frame, end, row_count = (
        ground_truth.first_frame,
        ground_truth.end,
        len(ground_truth.boxes),
    )
    # Unlabelled frames are skipped, so that a sparse annotation still gives a connected line.
    labelled_rows = np.flatnonzero(ground_truth.is_labelled)
    # Downsample with the maximum of each bin, so that no failure is hidden.
    bin_starts = np.arange(0, len(labelled_rows), -(-len(labelled_rows) // MAX_POINTS))
    peak_errors = {
        run.method: np.fmax.reduceat(
            compute_centre_error(run.record.track.boxes, ground_truth.boxes)[labelled_rows],
            bin_starts,
        )
        for run in result.runs
        if run.start.is_default
    }
    max_error = np.nanmax([PRECISION_THRESHOLD_PX, *np.concatenate(list(peak_errors.values()))])
    x_edges = np.r_[labelled_rows[bin_starts] / row_count, 1]
    is_absent = np.logical_and.reduceat(ground_truth.absent[labelled_rows], bin_starts)
    transitions = np.flatnonzero(np.diff(is_absent, prepend=False, append=False))
    absent_edges = x_edges[transitions].reshape(-1, 2).tolist()
    return Timeline(
        paths={
            method: _format_svg_path(x_edges[:-1], _map_error_to_y(errors, max_error))
            for method, errors in peak_errors.items()
        },
        absent_spans=[(left, right - left) for left, right in absent_edges],
        frame_ticks={
            int(frame): (frame - first_frame) / row_count
            for frame in MaxNLocator(8, integer=True).tick_values(first_frame, end)
            if first_frame <= frame <= end
        },
        error_ticks={
            error: float(_map_error_to_y(error, max_error))
            for error in _ERROR_TICKS_PX
            if error <= max_error
        },
    )


def _map_error_to_y(errors_px: ArrayLike, max_error_px: float) -> np.ndarray:
    """Use a log1p scale, so that a drift of a few pixels is visible next to errors of hundreds."""
    scaled_errors = np.log1p(np.divide(errors_px, LINEAR_THRESHOLD_PX))
    return 1 - scaled_errors / np.log1p(max_error_px / LINEAR_THRESHOLD_PX)


def _format_svg_path(xs: np.ndarray, ys: np.ndarray) -> str:
    is_finite = np.isfinite(ys)
    commands = np.where(np.r_[False, is_finite[:-1]], "L", "M")
    points = zip(commands[is_finite], xs[is_finite].tolist(), ys[is_finite].tolist(), strict=True)
    return "".join(f"{command}{x:.4f} {y:.3f}" for command, x, y in points)
