"""Distractors: objects that resemble the target, but were visible at the same time as it."""

from collections import deque

from tracker.tracking.centre_box import CentreBox
from tracker.tracking.snapshot import Snapshot
from tracker.tracking.target import Observation, TargetModel
from tracker.tracking.translation import TranslationEstimator

# In log-odds. Two observations within the margin are indistinguishable.
SIMILARITY_MARGIN = 1.5
MIN_DISTRACTOR_LOG_ODDS = 0.5
MAX_DISTRACTOR_COUNT = 64


class DistractorModel:
    """Identifies distractors in one snapshot, and tracks those that it has identified."""

    def __init__(
        self, snapshot: Snapshot, translation: TranslationEstimator, target_model: TargetModel
    ) -> None:
        self._snapshot, self._translation, self._target_model = snapshot, translation, target_model
        self._boxes: deque[CentreBox] = deque(maxlen=MAX_DISTRACTOR_COUNT)

    def associate_box(self, box: CentreBox) -> bool:
        """Move a known distractor near `box` to it, and return whether there was one."""
        for index, known_box in enumerate(self._boxes):
            if not box.is_far_from(known_box):
                self._boxes[index] = box
                return True
        return False

    def is_distractor(self, observation: Observation) -> bool:
        """Return whether `observation` is a known distractor or is in the snapshot; record it."""
        if self.associate_box(observation.box):
            return True
        if observation.log_odds < MIN_DISTRACTOR_LOG_ODDS:
            return False
        snapshot = self._snapshot
        match = self._translation.match_region(snapshot.frame, snapshot.scale_box(observation.box))
        earlier = self._target_model.refine_candidate(snapshot.frame, match.box)
        threshold = max(observation.log_odds - SIMILARITY_MARGIN, MIN_DISTRACTOR_LOG_ODDS)
        if earlier.log_odds > threshold and earlier.box.is_far_from(snapshot.target_box):
            self._boxes.append(observation.box)
            return True
        return False
