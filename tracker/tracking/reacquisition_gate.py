"""After a break in the track, an observation must score about as high as the target used to."""

import math
from typing import NamedTuple

# Log-odds that an observation is the target.
THRESHOLD_MARGIN = 1.0
FULL_RECOVERY_MARGIN = 0.4
THRESHOLD_DECAY_PER_FRAME = 0.02  # The longer the break, the more the appearance may have changed.
MIN_DECAYED_THRESHOLD = 0.7  # Background seldom reaches this, however long the track stays on it.

MEAN_LEARNING_RATE = 0.05


class ReacquisitionGate(NamedTuple):
    """An immutable gate. While it is active, no model is updated."""

    mean_log_odds: float
    """The running mean over the observations that passed."""
    observation_count: int = 0
    threshold: float = -math.inf
    """The log-odds that an observation must reach; -inf while the gate is inactive."""

    @property
    def is_active(self) -> bool:
        return self.threshold > -math.inf

    def is_full_recovery(self, log_odds: float) -> bool:
        """Return whether the gate is active and `log_odds` is back near the mean."""
        return self.is_active and log_odds > self.mean_log_odds - FULL_RECOVERY_MARGIN

    def activate(self) -> ReacquisitionGate:
        if self.is_active:
            return self
        return self._replace(threshold=self.mean_log_odds - THRESHOLD_MARGIN)

    def relax_threshold(self, elapsed: int) -> ReacquisitionGate:
        decayed = max(self.threshold - THRESHOLD_DECAY_PER_FRAME * elapsed, MIN_DECAYED_THRESHOLD)
        return self._replace(threshold=min(self.threshold, decayed))

    def update(self, log_odds: float, elapsed: int) -> ReacquisitionGate:
        """Return the gate after an observation: inactive if it passed, and else still active."""
        relaxed = self.relax_threshold(elapsed)
        if log_odds < relaxed.threshold:
            return relaxed
        count = self.observation_count + 1
        rate = max(MEAN_LEARNING_RATE, 1 / (1 + count))
        mean = self.mean_log_odds + rate * (log_odds - self.mean_log_odds)
        return self._replace(mean_log_odds=mean, observation_count=count, threshold=-math.inf)
