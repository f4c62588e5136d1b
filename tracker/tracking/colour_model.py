"""Foreground and background colour histograms of a target."""

from collections.abc import Sequence

import cv2
import numpy as np

from tracker.kernels.cells import COLOUR_BIN_COUNT, COLOUR_BITS
from tracker.kernels.colours import pool_colour_scores, update_histograms
from tracker.kernels.network import GRID_SIZE

_BIN_STRIDES = 2.0 ** (COLOUR_BITS * np.array([[2, 1, 0]]))


class ColourHistogramModel:
    """Scores each colour from -1 (background) to 1 (foreground).

    Args:
        colour_bins: (80, 80) uint16, the histogram bins of a search region.
        edges: (4,) float32, the target's box in region coordinates.
        gain: The factor by which the region's pixels were amplified.
    """

    def __init__(self, colour_bins: np.ndarray, edges: np.ndarray, gain: float = 1) -> None:
        self._histograms = np.zeros((2, COLOUR_BIN_COUNT), np.float32)
        self.scores = np.empty(COLOUR_BIN_COUNT, np.float32)
        self.gain = gain
        self.update(colour_bins, edges, 1.0)

    def update(self, colour_bins: np.ndarray, edges: np.ndarray, learning_rate: float) -> None:
        """Blend in the histograms of another search region."""
        update_histograms(colour_bins, edges, learning_rate, self._histograms, self.scores)

    def score_pixels(self, patch: np.ndarray) -> np.ndarray:
        """Return the (rows, columns) scores of an 8-bit BGR `patch`."""
        levels = cv2.convertScaleAbs(patch, alpha=self.gain).astype(np.uint16) >> 8 - COLOUR_BITS
        return self.scores.take(cv2.transform(levels, _BIN_STRIDES).astype(np.intp))


def compute_colour_maps(
    models: Sequence[ColourHistogramModel], colour_bins: np.ndarray
) -> np.ndarray:
    """Score each cell of a search region under each colour model.

    Args:
        models: The colour models.
        colour_bins: (80, 80) uint16, the histogram bins of the region.

    Returns:
        (GRID_SIZE, GRID_SIZE, 16 · len(models)) float32: each token's 4×4 cells, from -1 to 1.
    """
    maps = np.empty((GRID_SIZE, GRID_SIZE, len(models), 4, 4), np.float32)
    for model_index, model in enumerate(models):
        pool_colour_scores(colour_bins, model.scores, model_index, maps)
    return maps.reshape(GRID_SIZE, GRID_SIZE, -1)
