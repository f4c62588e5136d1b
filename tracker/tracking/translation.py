"""Translation estimation: the peak of the correlation filter's response around a predicted box."""

from typing import NamedTuple

import numpy as np

from tracker.tracking.cells import CELL_PX, compute_cells
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.correlation_filter import (
    REGION_CELLS,
    RESPONSE_SIZE,
    TARGET_CELLS,
    CorrelationFilter,
    compute_spectrum,
)
from tracker.tracking.images import Pixels
from tracker.tracking.patches import sample
from tracker.tracking.peaks import find_peak

ASPECT_EXPONENT = 0.1  # A box's short side is multiplied by its aspect ratio to this power.
DISTANCE_PENALTY = 1.2  # The response d target sizes away is divided by 1 + this·d².
RESPONSE_OFFSET = 0.3  # Added before the penalty, so that a flat response peaks at the centre.

_SAMPLES_PER_TARGET = 2 * TARGET_CELLS
_SHIFTS = (np.indices((RESPONSE_SIZE,) * 2, np.float32) - RESPONSE_SIZE // 2) / _SAMPLES_PER_TARGET
_DISTANCE_WEIGHTS = 1 / (1 + DISTANCE_PENALTY * (_SHIFTS**2).sum(axis=0))


class FilterMatch(NamedTuple):
    """The correlation filter's result for one region."""

    filter_box: CentreBox
    """The filter's support at zero shift: the input box, widened if it is thin."""
    features: np.ndarray
    spectrum: np.ndarray
    response: np.ndarray
    box: CentreBox
    """The input box, moved to the peak."""
    peak_response: float
    """Near 1 if the target's appearance is unchanged and it is at the predicted position."""


class TranslationEstimator:
    """A correlation filter trained on `box` in `frame`, which works in frame coordinates."""

    def __init__(self, frame: Pixels, box: CentreBox) -> None:
        features = _extract_features(frame, _widen_box(box))
        self._filter = CorrelationFilter(compute_spectrum(features))

    def match_region(self, frame: Pixels, box: CentreBox) -> FilterMatch:
        """Correlate the filter with the region around `box`, and locate the peak."""
        filter_box = _widen_box(box)
        features = _extract_features(frame, filter_box)
        spectrum = compute_spectrum(features)
        response = self._filter.compute_response(spectrum, RESPONSE_OFFSET, _DISTANCE_WEIGHTS)
        x, y, peak = find_peak(response)
        shifted = filter_box.translate(x / _SAMPLES_PER_TARGET, y / _SAMPLES_PER_TARGET)
        box = box.recentre(shifted).clamp_to_frame(frame)
        return FilterMatch(filter_box, features, spectrum, response, box, peak - RESPONSE_OFFSET)

    def update(self, match: FilterMatch, box: CentreBox, confidence: float) -> None:
        """Train the filter on the region of `match`, with the target at `box`."""
        origin = match.filter_box
        x, y = (box.x - origin.x) / origin.width, (box.y - origin.y) / origin.height
        self._filter.update(match.spectrum, x * TARGET_CELLS, y * TARGET_CELLS, confidence)


def _widen_box(box: CentreBox) -> CentreBox:
    factor = (box.height / box.width) ** ASPECT_EXPONENT
    return box.scale(max(factor, 1), max(1 / factor, 1))


def _extract_features(frame: Pixels, filter_box: CentreBox) -> np.ndarray:
    context_factor, size_px = REGION_CELLS / TARGET_CELLS, REGION_CELLS * CELL_PX
    patch = sample(frame, filter_box.scale(context_factor, context_factor), size_px, size_px)
    return compute_cells(patch).features
