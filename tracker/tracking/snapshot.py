"""A stored frame in which the target was confirmed, for comparison with later frames."""

import math

import cv2
import numpy as np

from tracker.tracking.centre_box import CentreBox
from tracker.tracking.colour_model import ColourHistogramModel
from tracker.tracking.images import Pixels, copy_frame
from tracker.tracking.patches import sample
from tracker.tracking.peaks import find_peak

TARGET_SIZE_PX = 48  # The frame is halved until the target is about this large.
SEARCH_EXTENT = 17  # The side of the square searched for colour proposals, in target sizes.
SAMPLES_PER_TARGET = 5
SNAPSHOT_WEIGHT = 0.7  # Below 1, as the target may move to where its colours already were.
MIN_PROPOSAL_SCORE = 0.08

_MAP_SIZE = SEARCH_EXTENT * SAMPLES_PER_TARGET
_OFFSETS = (np.indices((_MAP_SIZE,) * 2, np.float32) - _MAP_SIZE // 2) / SAMPLES_PER_TARGET
_DISTANCE_WEIGHTS = 1 / (1 + (_OFFSETS**2).sum(axis=0) / (SEARCH_EXTENT / 3) ** 2)


class Snapshot:
    """A downscaled copy of a frame, and the target's box in that copy."""

    def __init__(self, frame: Pixels, box: CentreBox) -> None:
        max_level = int(math.log2(min(frame.shape[:2])))
        pyramid_level = min(round(math.log2(box.size / TARGET_SIZE_PX)), max_level)
        self._scale = 0.5 ** max(pyramid_level, 0)
        self.frame = copy_frame(frame, self._scale)
        self.target_box = self.scale_box(box)

    def scale_box(self, box: CentreBox) -> CentreBox:
        """Convert `box` from frame coordinates to snapshot coordinates."""
        return CentreBox(*(value * self._scale for value in box))

    def find_colour_proposal(
        self, frame: Pixels, box: CentreBox, colour_model: ColourHistogramModel
    ) -> CentreBox | None:
        """Find a blob of the target's colours that is absent from the snapshot.

        Colour is insensitive to rotation and motion blur, unlike the other models.

        Args:
            frame: The current frame.
            box: The centre of the search, and the size of the blob.
            colour_model: The target's colours.

        Returns:
            `box` moved to the best blob; None if none exceeds `MIN_PROPOSAL_SCORE`.
        """
        region = box._replace(width=box.size * SEARCH_EXTENT, height=box.size * SEARCH_EXTENT)
        current, previous = (
            np.maximum(colour_model.score_pixels(sample(image, bounds, _MAP_SIZE, _MAP_SIZE)), 0)
            for image, bounds in ((frame, region), (self.frame, self.scale_box(region)))
        )
        change = current - SNAPSHOT_WEIGHT * previous
        centre = cv2.blur(change, (SAMPLES_PER_TARGET,) * 2)
        surround = cv2.blur(change, (2 * SAMPLES_PER_TARGET + 1,) * 2)
        x, y, score = find_peak((centre - surround) * _DISTANCE_WEIGHTS)
        proposal = box.recentre(region.translate(x / _MAP_SIZE, y / _MAP_SIZE))
        return proposal.clamp_to_frame(frame) if score > MIN_PROPOSAL_SCORE else None
