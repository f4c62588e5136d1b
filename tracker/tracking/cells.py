"""The hybrid tracker's features: an L2ECM image with one pixel per cell of 4×4 pixels.

The network is trained on these features, so any change to them requires retraining.
"""

from typing import NamedTuple

import numpy as np

from tracker.features.cues import STENCILS
from tracker.features.windows import Windows, compute_window_statistics, get_packed_size
from tracker.kernels.cells import compute_cues_and_colours, normalise_contrast

CELL_PX = 4
CUES = ("Ix", "Iy", "Id", "Ia")  # Their absolute values are used.
# Log-covariance, means, Y, CrCb.
CHANNEL_GROUP_SIZES = (get_packed_size(len(CUES)), len(CUES), 1, 2)
CHANNEL_COUNT = sum(CHANNEL_GROUP_SIZES)
NOISE_VARIANCE = 3.0  # In grey levels squared.
RELATIVE_EPSILON = 0.05
CONTRAST_WEIGHT = 0.3
MEAN_WEIGHT = 4.0
YCRCB_WEIGHTS = (0.025, 0.1, 0.1)

_CELL_WINDOWS = Windows(0, 0, CELL_PX, CELL_PX, CELL_PX, CELL_PX)
_STENCILS = np.stack([STENCILS[cue] for cue in CUES])
_LUMA = np.array([0.114, 0.587, 0.299])
_BGR_TO_YCRCB = np.array([_LUMA, ((0, 0, 1) - _LUMA) * 0.713, ((1, 0, 0) - _LUMA) * 0.564])
_COLOUR_MATRIX = (np.diag(YCRCB_WEIGHTS) @ _BGR_TO_YCRCB / 4).astype(np.float32)


class Cells(NamedTuple):
    """The features of a patch of n×n cells."""

    features: np.ndarray
    """(17, n, n) float32: 10 entries of the log-covariance, 4 means and 3 colour channels."""
    colour_bins: np.ndarray
    """(2n, 2n) uint16: the histogram bin of each quarter of a cell."""


def compute_cells(patch: np.ndarray) -> Cells:
    """Compute the cells of a contiguous 8-bit BGR `patch`, (128, 128, 3) or (160, 160, 3)."""
    size = len(patch) // CELL_PX
    features = np.empty((CHANNEL_COUNT, size, size), np.float32)
    cues, colour_bins = compute_cues_and_colours(patch, _STENCILS, _COLOUR_MATRIX, features[-3:])
    compute_window_statistics(
        cues,
        _CELL_WINDOWS,
        (size, size),
        epsilon=NOISE_VARIANCE,
        relative_epsilon=RELATIVE_EPSILON,
        means=True,
        planar=True,
        out=features[:-3],
    )
    normalise_contrast(features.reshape(CHANNEL_COUNT, -1), len(CUES), CONTRAST_WEIGHT, MEAN_WEIGHT)
    return Cells(features, colour_bins)
