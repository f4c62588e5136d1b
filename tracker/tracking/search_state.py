"""The state of the search for an uncertain target, as an immutable value."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tracker.tracking.centre_box import CentreBox
from tracker.tracking.reacquisition_gate import ReacquisitionGate
from tracker.tracking.target import Observation

# Log-odds that an observation is the target.
SEARCH_THRESHOLD = -1.0  # A local candidate below this starts a search.
MIN_PROPOSAL_LOG_ODDS = -0.3
PROPOSAL_MARGIN = 2.2  # A proposal must exceed the local candidate by this to replace it.

TILES_PER_CYCLE = 2
PEAK_RISE_THRESHOLD = 0.1  # A rise of the filter's peak by this much interrupts the tiles.


class SearchState(NamedTuple):
    """What one frame's search passes to the next."""

    gate: ReacquisitionGate
    local_log_odds: float
    """Of the latest local candidate; -inf if it was a distractor or another target."""
    pending_tiles: int = 0
    """The tiles left to search before the local candidate is evaluated again."""
    peak_response: float = 1.0
    """The filter's peak in the latest frame that was scheduled for the local candidate."""

    @property
    def is_local_accepted(self) -> bool:
        return self.local_log_odds > max(SEARCH_THRESHOLD, self.gate.threshold)

    @property
    def is_local_rejected(self) -> bool:
        return not self.local_log_odds > -math.inf

    @property
    def proposal_threshold(self) -> float:
        """The log-odds that a proposal must exceed to replace the local candidate."""
        threshold = self.local_log_odds + PROPOSAL_MARGIN
        if self.gate.threshold > self.local_log_odds:
            # Passing a gate that the local candidate fails is a sufficient margin.
            threshold = min(threshold, self.gate.threshold)
        return max(threshold, MIN_PROPOSAL_LOG_ODDS)

    def is_tile_due(self, peak_response: float) -> bool:
        has_peak_risen = peak_response > self.peak_response + PEAK_RISE_THRESHOLD
        return self.pending_tiles > 0 and not has_peak_risen

    def get_excluded_boxes(
        self, local_box: CentreBox, other_boxes: Sequence[CentreBox]
    ) -> Sequence[CentreBox]:
        """Return the boxes with which a proposal must not coincide."""
        is_local_plausible = self.local_log_odds > SEARCH_THRESHOLD
        return [*other_boxes, local_box] if is_local_plausible else other_boxes

    def record_local_candidate(
        self, observation: Observation | None, predicted_box: CentreBox
    ) -> SearchState:
        """Return the state after a local evaluation. `observation` is None if it was rejected."""
        log_odds = observation.log_odds if observation else -math.inf
        is_track_broken = (
            observation is None
            or log_odds < SEARCH_THRESHOLD
            or observation.box.is_far_from(predicted_box)
        )
        gate = self.gate.activate() if is_track_broken else self.gate
        state = self._replace(gate=gate, local_log_odds=log_odds)
        return state._replace(pending_tiles=0) if state.is_local_accepted else state
