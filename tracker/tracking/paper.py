"""The paper's two trackers: covariance search over position, then scale, then a model update."""

import math
from collections.abc import Sequence

import numpy as np

from tracker.box import Box
from tracker.config import Config
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.covariance import CovarianceModel
from tracker.tracking.images import Pixels
from tracker.tracking.peaks import find_parabola_peak, find_peak
from tracker.tracking.regions import RegionFeatures
from tracker.tracking.result import Result, State

# Of a block's means relative to its covariance. A higher weight fails under lighting changes.
MEAN_WEIGHT = 0.3
SCALE_STEP = 1.05
EDGE_PENALTY = 0.1  # Distances grow by this fraction towards the edge of the search region.
MAX_RADIUS_FACTOR = 2.0  # The search radius grows by at most this after skipped frames.
# Confidence is 1 - best distance / mean distance.
TRACKING_THRESHOLD = 0.25
LOST_THRESHOLD = 0.08


class PaperTracker:
    """The methods `l2ecm` and `tuzel`.

    Args:
        config: `config.method` and `config.paper` are read.
        frame: The first frame, 8-bit.
        box: The target in `frame`, validated.
    """

    def __init__(self, config: Config, frame: Pixels, box: Box) -> None:
        self._settings = settings = config.paper
        self._box = CentreBox.from_box(box).clamp_to_frame(frame)
        self._features = RegionFeatures(
            settings.cues, l2ecm=config.method == "l2ecm", mean_weight=MEAN_WEIGHT
        )
        self._model = CovarianceModel(
            self._features,
            frame,
            self._box,
            blocks_per_axis=settings.blocks,
            block_cells=settings.block_cells,
        )
        self.feature_image: np.ndarray | None = None
        self.match_map: np.ndarray | None = None

    def expected(self, elapsed: int) -> CentreBox:
        """Return the last box: these methods have no motion model."""
        return self._box

    def update(self, frame: Pixels, elapsed: int, others: Sequence[CentreBox] = ()) -> Result:
        """Locate the target, `elapsed` frames after the previous update. `others` is ignored."""
        settings, model, box = self._settings, self._model, self._box.clamp_to_frame(frame)
        radius_factor = min(elapsed**0.5, MAX_RADIUS_FACTOR)
        radius = math.ceil(settings.search_radius * model.cells_per_axis * radius_factor)
        distances, planes = model.search_region(frame, box, (radius, radius))
        squared = np.linspace(-1, 1, len(distances), dtype=np.float32) ** 2
        self.match_map = -distances * (1 + EDGE_PENALTY * (squared + squared[:, None]))
        self.feature_image = self._features.get_texture_image(planes)
        x, y, best_score = find_peak(self.match_map)
        mean_distance = float(distances.mean())
        confidence = max(1 + best_score / mean_distance, 0.0) if np.ptp(distances) > 1e-3 else 0.0
        if confidence < LOST_THRESHOLD:
            return Result(box.box, confidence, State.LOST)

        box = box.translate(x / model.cells_per_axis, y / model.cells_per_axis)
        scaled_boxes = [box.scale(factor, factor) for factor in (1 / SCALE_STEP, 1, SCALE_STEP)]
        descriptors = model.compute_descriptors(frame, scaled_boxes)
        scale_offset = find_parabola_peak(*-model.compute_distances(descriptors))
        scale = SCALE_STEP ** (settings.scale_rate * scale_offset)
        self._box = box.scale(scale, scale).clamp_to_frame(frame)
        model.update(descriptors[1], settings.learning_rate, settings.first_share)
        state = State.TRACKING if confidence > TRACKING_THRESHOLD else State.UNCERTAIN
        return Result(self._box.box, confidence, state)
