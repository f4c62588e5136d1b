"""Foreground and background colour histograms, and their score maps."""

import numpy as np

from tracker.kernels.jit import gil_kernel, kernel
from tracker.kernels.lanes import allocate_empty, allocate_zeros

_CORNER_ATTENUATION = 0.7  # A box's corners are mostly background.
_PSEUDO_FREQUENCY = 1e-4  # Gives a colour that is in neither histogram a score of 0.


@kernel
def update_histograms(
    bins: np.ndarray, edges: np.ndarray, rate: float, histograms: np.ndarray, scores: np.ndarray
) -> None:
    """Blend the histograms inside and outside a box with those of a new image, in place.

    Args:
        bins: (size, size) bin indices.
        edges: The box's left, top, right and bottom, where the image spans -1 to 1.
        rate: The weight of the new histograms.
        histograms: (2, bin count): foreground and background.
        scores: (bin count,); receives each colour's score, from -1 (background) to 1 (foreground).
    """
    size = len(bins)
    squares, counts = allocate_empty(2, size), allocate_zeros(2, len(scores), np.float32)
    for axis in range(2):
        low, high = edges[axis], edges[axis + 2]
        for k in range(size):
            offset = ((4 * k + 2) / size - 2 - low - high) / (high - low)
            squares[axis, k] = offset * offset
    x_squares, y_squares, inside, outside = squares[0], squares[1], 1e-6, 1e-6
    for y in range(size):
        for x in range(size):
            if max(x_squares[x], y_squares[y]) < 1:
                weight = max(1 - _CORNER_ATTENUATION * (x_squares[x] + y_squares[y]), 0.0)
                counts[0, bins[y, x]] += weight
                inside += weight
            else:
                counts[1, bins[y, x]] += 1
                outside += 1
    decay, epsilon = np.float32(1 - rate), np.float32(2 * _PSEUDO_FREQUENCY)
    inside_rate, outside_rate = np.float32(rate / inside), np.float32(rate / outside)
    for k in range(len(scores)):
        histograms[0, k] = foreground = decay * histograms[0, k] + inside_rate * counts[0, k]
        histograms[1, k] = background = decay * histograms[1, k] + outside_rate * counts[1, k]
        scores[k] = (foreground - background) / (foreground + background + epsilon)


@gil_kernel
def pool_colour_scores(
    bins: np.ndarray, scores: np.ndarray, model_index: int, out: np.ndarray
) -> None:
    """Write the mean score of each 2×2 block of `bins` to `out`, (grid, grid, models, 4, 4)."""
    for y in range(len(bins) // 2):
        upper, lower = bins[2 * y], bins[2 * y + 1]
        for x in range(len(upper) // 2):
            left, right = np.uintp(2 * x), np.uintp(2 * x + 1)
            total = (
                scores[upper[left]]
                + scores[upper[right]]
                + scores[lower[left]]
                + scores[lower[right]]
            )
            out[y >> 2, x >> 2, model_index, y & 3, x & 3] = total * np.float32(0.25)
