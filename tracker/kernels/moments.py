"""Means and log-covariances of sliding windows, at a cost independent of the window's size.

The n cues are augmented with a constant 1. The packed products of the n + 1 values then hold the
second moments, the first moments and the pixel count, in that order, so one loop sums them all.
Sums are float64, of values centred on a nearby pixel: float32 sums give negative variances on flat
patches.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tracker.kernels import rational
from tracker.kernels.jit import kernel, subroutine
from tracker.kernels.lanes import (
    LANE_COUNT,
    allocate_zeros,
    broadcast,
    get_last_lane,
    load,
    packed_size,
    prefix_sum,
    round_up_to_lanes,
    select_greater,
    store,
)
from tracker.kernels.logarithm import allocate_workspace, compute_block_log

# Image rows accumulated per load and store of the column sums.
_ROW_BATCH_SIZE = 4


class Windows(NamedTuple):
    """A grid of equal windows, in pixels. Each is clipped to the image, and must intersect it."""

    top: int
    left: int
    height: int
    width: int
    stride_y: int
    stride_x: int


@subroutine
def _slide_vertically(
    planes: np.ndarray,
    centre: np.ndarray,
    old_rows: tuple[int, int],
    new_rows: tuple[int, int],
    margin: int,
    rows: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Update the column sums from the row range `old_rows` to the range `new_rows`."""
    n, _, width = planes.shape
    # Recompute the sums if that costs no more than updating them.
    is_recomputed = new_rows[0] - old_rows[0] >= old_rows[1] - new_rows[0]
    leaving, entering = (
        (0, new_rows[0]) if is_recomputed else (new_rows[0] - old_rows[0], old_rows[1])
    )
    change_count = leaving + new_rows[1] - entering
    for start in range(0, change_count, _ROW_BATCH_SIZE):
        count = min(_ROW_BATCH_SIZE, change_count - start)
        first_entering = min(max(leaving - start, 0), count) * (n + 1)
        previous_weight = 0.0 if is_recomputed and start == 0 else 1.0
        for x in range(0, width, LANE_COUNT):
            for row in range(count):
                y = start + row + (old_rows[0] if start + row < leaving else entering - leaving)
                row_offset = row * (n + 1)
                if x + LANE_COUNT <= width:
                    for i in range(n):
                        store(
                            rows,
                            row_offset + i,
                            broadcast(rows, load(planes, (i, y, x))) - centre[i],
                        )
                    store(rows, row_offset + n, 1)
                    continue
                for i in range(n + 1):
                    store(rows, row_offset + i, 0)
                    for lane in range(width - x):
                        value = planes[i, y, np.uintp(x + lane)] - centre[i] if i < n else 1
                        rows[np.uintp(row_offset + i), lane] = value
            entry = 0
            for j in range(n + 1):
                for i in range(j + 1):
                    total = load(columns, (entry, margin + x)) * previous_weight
                    for row_offset in range(0, first_entering, n + 1):
                        total -= load(rows, row_offset + i) * load(rows, row_offset + j)
                    for row_offset in range(first_entering, count * (n + 1), n + 1):
                        total += load(rows, row_offset + i) * load(rows, row_offset + j)
                    store(columns, (entry, margin + x), total)
                    entry += 1


@subroutine
def _slide_horizontally(
    columns: np.ndarray, x: int, window: int, carry: np.ndarray, sums: np.ndarray, out_index: int
) -> None:
    """Write `LANE_COUNT` window sums from column `x` to `sums`; `carry` holds the previous sum."""
    for entry in range(len(columns)):
        steps = load(columns, (entry, x + window - 1)) - load(columns, (entry, x - 1))
        totals = prefix_sum(steps) + carry[entry]
        store(sums, (entry, out_index), totals)
        carry[entry] = get_last_lane(totals)


@subroutine
def _compute_covariances(
    sums: np.ndarray, centre: np.ndarray, ridge: tuple[float, float], block: np.ndarray
) -> Any:
    """Fill `block` with `LANE_COUNT` windows' covariances, then means; return the regulariser."""
    n = len(centre)
    size = packed_size(n)
    pixel_count = load(sums, (size + n, 0))
    # Unused lanes have a count of zero.
    inverse_count = 1 / select_greater(pixel_count, 1, pixel_count, 1)
    trace = broadcast(block, 0)
    for j in range(n):
        mean = load(sums, (size + j, 0)) * inverse_count
        store(block, size + j, mean + centre[j])
        for i in range(j + 1):
            entry = packed_size(j) + i
            deviation = load(sums, (entry, 0)) - load(sums, (size + i, 0)) * mean
            store(block, entry, deviation * inverse_count)
        trace += load(block, packed_size(j) + j)
    regulariser = select_greater(trace, 0, trace, 0) * (ridge[1] / n) + ridge[0]
    for j in range(n):
        variance = load(block, packed_size(j) + j)
        store(block, packed_size(j) + j, select_greater(variance, 0, variance, 0) + regulariser)
    return regulariser


@subroutine
def _write_block(block: np.ndarray, n: int, start: int, planar: bool, out: np.ndarray) -> None:
    """Copy a block to `out` from window `start`, with off-diagonal entries scaled by √2."""
    for j in range(n):
        for entry in range(packed_size(j), packed_size(j) + j):
            store(block, entry, load(block, entry) * math.sqrt(2))
    channels, total = out.shape if planar else out.shape[::-1]
    count = min(LANE_COUNT, total - start)
    if planar and count == LANE_COUNT:
        for channel in range(channels):
            store(out, (channel, start), load(block, channel))
    elif planar:
        for channel in range(channels):
            for lane in range(count):
                out[channel, np.uintp(start + lane)] = block[channel, lane]
    else:
        for lane in range(count):
            for channel in range(channels):
                out[np.uintp(start + lane), channel] = block[channel, lane]


@kernel
def compute_window_moments(
    planes: np.ndarray,
    windows: Windows,
    shape: tuple[int, int],
    ridge: tuple[float, float],
    log: bool,
    planar: bool,
    out: np.ndarray,
) -> None:
    """Compute each window's packed covariance or log-covariance, and optionally its means.

    Args:
        planes: (n, height, width) float32 or float64 cues.
        windows: The geometry of the grid.
        shape: The grid's rows and columns.
        ridge: `ridge[0]` plus `ridge[1]` times the mean variance is added to the diagonal.
        log: Whether to take the matrix logarithm.
        planar: Whether `out` is (channels, windows) instead of (windows, channels).
        out: Receives n(n+1)/2 channels, followed by the n means if it has that many more.
    """
    n, height, width = planes.shape
    entries, margin = packed_size(n + 1), round_up_to_lanes(max(1 - windows.left, 1))
    span = (shape[1] - 1) * windows.stride_x + 1
    padded_width = max(width, windows.left + span + windows.width + LANE_COUNT)
    # One extra cache line per row avoids conflict misses between the rows.
    columns = allocate_zeros(entries, margin + round_up_to_lanes(padded_width) + 8, np.float64)
    rows = allocate_zeros(_ROW_BATCH_SIZE * (n + 1), LANE_COUNT, np.float64)
    sums = allocate_zeros(entries, 2 * LANE_COUNT + 8, np.float64)
    block = allocate_zeros(entries, LANE_COUNT, np.float64)
    centre, carry = allocate_zeros(1, n, np.float64)[0], allocate_zeros(1, entries, np.float64)[0]
    is_float32 = planes.itemsize == 4
    jacobi_workspace = allocate_workspace(n, planes.dtype)
    rational_workspace = rational.allocate_workspace(n)
    for i in range(n):
        centre[i] = planes[i, max(windows.top, 0), width // 2]

    top = bottom = pending = written_count = 0
    for out_row in range(shape[0]):
        edge = windows.top + out_row * windows.stride_y
        new_rows = max(edge, 0), min(edge + windows.height, height)
        _slide_vertically(planes, centre, (top, bottom), new_rows, margin, rows, columns)
        top, bottom = new_rows
        previous_x = margin + windows.left - 1
        for entry in range(entries):
            total = 0.0
            for x in range(
                max(previous_x, margin), min(previous_x + windows.width, margin + width)
            ):
                total += columns[entry, np.uintp(x)]
            carry[entry] = total

        next_x = 0
        for x in range(0, span, LANE_COUNT):
            _slide_horizontally(columns, previous_x + 1 + x, windows.width, carry, sums, pending)
            window_count = (
                min(x + LANE_COUNT, span) - next_x + windows.stride_x - 1
            ) // windows.stride_x
            if windows.stride_x > 1:
                for k in range(window_count):
                    source = np.uintp(pending + next_x - x + k * windows.stride_x)
                    for entry in range(entries):
                        sums[entry, np.uintp(pending + k)] = sums[entry, source]
            pending, next_x = pending + window_count, next_x + window_count * windows.stride_x

            # Windows are buffered until they fill a block, so narrow grids use all lanes.
            while pending >= LANE_COUNT or 0 < pending == shape[0] * shape[1] - written_count:
                min_eigenvalue = _compute_covariances(sums, centre, ridge, block)
                if log and not (
                    is_float32
                    and rational.try_block_log(block, n, min_eigenvalue, rational_workspace)
                ):
                    compute_block_log(block, n, ridge[0], jacobi_workspace)
                _write_block(block, n, written_count, planar, out)
                written_count, pending = written_count + LANE_COUNT, pending - LANE_COUNT
                for entry in range(entries if pending > 0 else 0):
                    store(sums, (entry, 0), load(sums, (entry, LANE_COUNT)))
