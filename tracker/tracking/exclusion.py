"""Exclusion between the targets of one run: each object belongs to at most one target."""

import math
from collections.abc import Sequence

from tracker.tracking.centre_box import CentreBox
from tracker.tracking.confidence import compute_log_odds
from tracker.tracking.distractors import SIMILARITY_MARGIN
from tracker.tracking.images import Pixels
from tracker.tracking.network import Prediction
from tracker.tracking.target import TargetModel

MIN_CONTACT_OVERLAP = 0.05  # A fraction of the larger box.


class MultiTargetExclusion:
    """Detects a crossing with a target that the network cannot distinguish from this one."""

    def __init__(self, target_model: TargetModel) -> None:
        self._target_model = target_model
        self._is_neighbour_identical: bool | None = None  # None while no target is in contact.

    def find_identical_neighbour(
        self,
        frame: Pixels,
        predicted_box: CentreBox,
        other_boxes: Sequence[CentreBox],
        last_prediction: Prediction,
    ) -> CentreBox | None:
        """Find an identical target that overlaps this one. It is classified once, at first contact.

        Args:
            frame: The current frame.
            predicted_box: This target's predicted box.
            other_boxes: The other targets' predicted boxes.
            last_prediction: The network's latest output for this target.

        Returns:
            The box in `other_boxes` that overlaps most, if its object is identical; else None.
        """
        nearest = max(other_boxes, key=predicted_box.compute_overlap_fraction, default=None)
        if nearest is None or predicted_box.compute_overlap_fraction(nearest) < MIN_CONTACT_OVERLAP:
            self._is_neighbour_identical = None
        elif self._is_neighbour_identical is None:
            observation = self._target_model.evaluate_candidate(frame, nearest)
            threshold = compute_log_odds(last_prediction) - SIMILARITY_MARGIN
            is_similar = observation.log_odds > threshold
            self._is_neighbour_identical = is_similar and observation.box.is_coincident_with(
                nearest
            )
        return nearest if self._is_neighbour_identical else None


def resolve_crossing(
    neighbour_box: CentreBox, predicted_box: CentreBox, matched_box: CentreBox
) -> CentreBox:
    """Correct `predicted_box` by a match that may be the target, its neighbour or both merged."""
    hypotheses = predicted_box, predicted_box.interpolate(neighbour_box, 0.5), neighbour_box
    nearest = min(hypotheses, key=lambda box: _compute_distance(box, matched_box))
    return predicted_box._replace(
        x=predicted_box.x + matched_box.x - nearest.x, y=predicted_box.y + matched_box.y - nearest.y
    )


def is_claimed(box: CentreBox, predicted_box: CentreBox, other_boxes: Sequence[CentreBox]) -> bool:
    """Return whether another target is predicted at `box`, and nearer to it than this target."""
    own_distance = _compute_distance(box, predicted_box)
    return any(
        _compute_distance(box, other) < own_distance and box.is_coincident_with(other)
        for other in other_boxes
    )


def _compute_distance(first: CentreBox, second: CentreBox) -> float:
    return math.hypot(first.x - second.x, first.y - second.y)
