"""The search region: the area around a box that is the network's input.

Region coordinates range from -1 to 1 on each axis. A box in them is given by its edges: left, top,
right and bottom.
"""

from typing import NamedTuple

import cv2
import numpy as np

from tracker.kernels.network import GRID_SIZE
from tracker.tracking import network
from tracker.tracking.cells import CELL_PX, compute_cells
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.images import Pixels
from tracker.tracking.patches import sample

REGION_PX = GRID_SIZE * 4 * CELL_PX
# A fraction of width plus height, added to both, so that a thin box can rotate or move sideways.
CONTEXT_MARGIN = 0.45
# A region with darker highlights is amplified to this grey level, to match the training data.
MIN_HIGHLIGHT_LEVEL = 160
MAX_GAIN = 8
BLANK_DEVIATION = 0.5  # A standard deviation, in grey levels.


class SearchRegion(NamedTuple):
    """The features of one search region."""

    bounds: CentreBox
    """In frame coordinates."""
    tokens: network.Tokens
    colour_bins: np.ndarray
    """As `Cells.colour_bins`."""
    gain: float
    """The factor by which the pixels were amplified."""
    is_blank: bool

    @classmethod
    def from_frame(cls, frame: Pixels, box: CentreBox, max_gain: float = MAX_GAIN) -> SearchRegion:
        """Sample and embed the region around `box`, amplified by at most `max_gain` if dark."""
        bounds = get_region_bounds(box)
        patch = sample(frame, bounds, REGION_PX, REGION_PX)
        means, deviations = (column.ravel().tolist() for column in cv2.meanStdDev(patch))
        highlight_level = max(mean + 3 * std for mean, std in zip(means, deviations, strict=True))
        gain = min(max(MIN_HIGHLIGHT_LEVEL / (highlight_level + 1), 1), max_gain)
        cells = compute_cells(cv2.convertScaleAbs(patch, alpha=gain) if gain > 1 else patch)
        tokens, is_blank = network.embed_cells(cells.features), max(deviations) < BLANK_DEVIATION
        return cls(bounds, tokens, cells.colour_bins, gain, is_blank)


def get_region_bounds(box: CentreBox) -> CentreBox:
    """Return the bounds of the search region around `box`, in frame coordinates."""
    margin = CONTEXT_MARGIN * (box.width + box.height)
    return CentreBox(box.x, box.y, box.width + margin, box.height + margin)


def encode_box(bounds: CentreBox, box: CentreBox) -> np.ndarray:
    """Convert `box` to its (4,) float32 edges in the coordinates of the region `bounds`."""
    x, y = 2 * (box.x - bounds.x) / bounds.width, 2 * (box.y - bounds.y) / bounds.height
    half_width, half_height = box.width / bounds.width, box.height / bounds.height
    return np.array((x - half_width, y - half_height, x + half_width, y + half_height), np.float32)


def decode_box(bounds: CentreBox, edges: np.ndarray) -> CentreBox:
    """Convert (4,) `edges` in the coordinates of the region `bounds` to a box in the frame."""
    left, top, right, bottom = edges.tolist()
    centred = bounds.translate((left + right) / 4, (top + bottom) / 4)
    return centred.scale((right - left) / 2, (bottom - top) / 2)
