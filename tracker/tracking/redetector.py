"""Re-detection: propose boxes elsewhere in the frame, and verify them with the network."""

import math
from collections.abc import Sequence

from tracker.tracking.centre_box import CentreBox
from tracker.tracking.distractors import DistractorModel
from tracker.tracking.global_search import GlobalSearch
from tracker.tracking.images import Pixels
from tracker.tracking.measurement import FrameContext
from tracker.tracking.snapshot import Snapshot
from tracker.tracking.target import MIN_TEMPLATE_CONFIDENCE, Observation, TargetModel
from tracker.tracking.translation import TranslationEstimator

# A proposal at distance d loses log(1 + (d / radius)²) in log-odds. All are in target sizes.
INITIAL_RADIUS = 2.0
RADIUS_GROWTH_PER_FRAME = 0.3
# In updates. The interval is fixed, so that targets which start together share their snapshots.
MODEL_UPDATE_INTERVAL = 7


class Redetector:
    """Holds the models that re-detection uses. `Detector` decides when each is queried."""

    def __init__(
        self,
        frame: Pixels,
        box: CentreBox,
        translation: TranslationEstimator,
        target_model: TargetModel,
    ) -> None:
        self._translation, self._target_model = translation, target_model
        self._global_search = GlobalSearch(frame, box)
        self._capture_snapshot(frame, box)

    def propose_from_tile(
        self, context: FrameContext, excluded: Sequence[CentreBox]
    ) -> CentreBox | None:
        """Return the best covariance match in the next tile that is not in `excluded`, if any."""
        return self._global_search.search_next_tile(
            context.frame, context.search_box, lambda box: self._is_eligible(box, excluded)
        )

    def propose_from_colour(
        self, context: FrameContext, excluded: Sequence[CentreBox]
    ) -> CentreBox | None:
        """Return a box, not in `excluded`, where the target's colours have appeared, if any."""
        box = self._snapshot.find_colour_proposal(
            context.frame, context.search_box, self._target_model.colour_model
        )
        return box if box and self._is_eligible(box, excluded) else None

    def verify_proposal(
        self, context: FrameContext, proposal: CentreBox, threshold: float
    ) -> Observation | None:
        """Evaluate a proposal with the network.

        Args:
            context: The inputs of the update.
            proposal: The box to evaluate.
            threshold: The log-odds that it must exceed, after the penalty for its distance.

        Returns:
            The observation; None if it is below `threshold`, another target or a distractor.
        """
        observation = self._target_model.refine_candidate(context.frame, proposal)
        is_accepted = (
            observation.log_odds - _compute_distance_penalty(context, observation.box) > threshold
            and not _has_coincident_box(observation.box, context.other_boxes)
            and not self._distractors.is_distractor(observation)
        )
        return observation if is_accepted else None

    def is_local_distractor(self, context: FrameContext, observation: Observation) -> bool:
        """Return whether the local candidate is a distractor. One on the track is never tested."""
        if context.is_previous_frame_confirmed:
            track_box = context.predicted_box
        else:
            track_box = context.history.confirmed_box
        is_off_track = observation.box.is_far_from(track_box)
        return is_off_track and self._distractors.is_distractor(observation)

    def update(self, frame: Pixels, box: CentreBox, confidence: float, update_count: int) -> None:
        """End any search at a confirmed `box`, and periodically update the models from it."""
        self._global_search.reset_search()
        # In a snapshot of the wrong object, the real target would be classed as a distractor.
        if update_count % MODEL_UPDATE_INTERVAL == 0 and confidence > MIN_TEMPLATE_CONFIDENCE:
            self._global_search.update(frame, box)
            self._capture_snapshot(frame, box)

    def _capture_snapshot(self, frame: Pixels, box: CentreBox) -> None:
        self._snapshot = Snapshot(frame, box)
        self._distractors = DistractorModel(self._snapshot, self._translation, self._target_model)

    def _is_eligible(self, box: CentreBox, excluded: Sequence[CentreBox]) -> bool:
        return not (_has_coincident_box(box, excluded) or self._distractors.associate_box(box))


def _compute_distance_penalty(context: FrameContext, box: CentreBox) -> float:
    confirmed_box, unconfirmed_frames, _ = context.history
    origins = confirmed_box, context.predicted_box
    distance = min(math.dist(box[:2], origin[:2]) for origin in origins)
    radius = (INITIAL_RADIUS + RADIUS_GROWTH_PER_FRAME * unconfirmed_frames) * confirmed_box.size
    return math.log1p((distance / radius) ** 2)


def _has_coincident_box(box: CentreBox, other_boxes: Sequence[CentreBox]) -> bool:
    return any(box.is_coincident_with(other) for other in other_boxes)
