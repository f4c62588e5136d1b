"""The network stage of an update: which candidates it evaluates, and which one is selected.

A frame has time for two network evaluations, or for one and a tile of the global search. While
confidence is low, one frame evaluates the local candidate and a colour proposal; the next
`TILES_PER_CYCLE` frames each search one tile and evaluate its best proposal.
"""

from tracker.tracking.centre_box import CentreBox
from tracker.tracking.confidence import compute_probability
from tracker.tracking.measurement import FrameContext, LocalEstimate, Measurement, Mode
from tracker.tracking.redetector import Redetector
from tracker.tracking.search_state import TILES_PER_CYCLE, SearchState
from tracker.tracking.target import SMALL_CORRECTION, Observation, TargetModel
from tracker.tracking.translation import TranslationEstimator

# Even at a low probability, the network's box is usually better than the filter's.
PROBABILITY_EXPONENT = 1 / 3

type Detection = tuple[Measurement, SearchState]


class Detector:
    """Schedules the network's evaluations. It has no state: that is passed in and returned."""

    def __init__(
        self,
        target_model: TargetModel,
        translation: TranslationEstimator,
        redetector: Redetector,
        wide_search: bool,
    ) -> None:
        self._target_model, self._translation = target_model, translation
        self._redetector, self._wide_search = redetector, wide_search

    def detect_target(
        self, context: FrameContext, estimate: LocalEstimate, search: SearchState
    ) -> Detection:
        """Run the network on the candidates that are due in this frame.

        Args:
            context: The inputs of the update.
            estimate: The filter's and the aligner's result near the predicted box.
            search: The state of the search after the previous frame.

        Returns:
            A measurement in the mode DETECTED, REDETECTED, SEARCHING or MISSING, and the new state.
        """
        if search.is_tile_due(estimate.match.peak_response):
            return self._search_next_tile(context, estimate, search)
        return self._search_locally(context, estimate, search)

    def _search_locally(
        self, context: FrameContext, estimate: LocalEstimate, search: SearchState
    ) -> Detection:
        """Evaluate the local candidate. If it is not accepted, start a search cycle."""
        search = search._replace(peak_response=estimate.match.peak_response)
        local, search = self._evaluate_local_candidate(context, estimate, search)
        if not self._wide_search or search.is_local_accepted:
            return local, search
        search = search._replace(pending_tiles=TILES_PER_CYCLE)
        local_box = local.observation.box if local.observation else local.box
        excluded = search.get_excluded_boxes(local_box, context.other_boxes)
        if proposal := self._redetector.propose_from_colour(context, excluded):
            return self._evaluate_proposal(context, proposal, local, search)
        return local, search

    def _search_next_tile(
        self, context: FrameContext, estimate: LocalEstimate, search: SearchState
    ) -> Detection:
        """Evaluate the next tile's proposal, or the local candidate if the tile has none."""
        search = search._replace(pending_tiles=search.pending_tiles - 1)
        excluded = search.get_excluded_boxes(estimate.match.box, context.other_boxes)
        proposal = self._redetector.propose_from_tile(context, excluded)
        if proposal is None:
            return self._evaluate_local_candidate(context, estimate, search)
        if search.is_local_rejected or estimate.is_claimed:
            fallback = Measurement(Mode.MISSING, context.predicted_box, estimate.match)
        else:
            fallback = Measurement(Mode.SEARCHING, estimate.alignment.box, estimate.match)
        return self._evaluate_proposal(context, proposal, fallback, search)

    def _evaluate_local_candidate(
        self, context: FrameContext, estimate: LocalEstimate, search: SearchState
    ) -> Detection:
        match, alignment = estimate.match, estimate.alignment
        observation = self._target_model.refine_candidate(context.frame, alignment.box)
        if self._redetector.is_local_distractor(context, observation) or estimate.is_claimed:
            local = Measurement(Mode.MISSING, context.predicted_box, match)
        else:
            box = _blend_box(observation, alignment.rigidity)
            local = Measurement(Mode.DETECTED, box, match, observation, alignment)
        if self._wide_search:
            search = search.record_local_candidate(local.observation, context.predicted_box)
        return local, search

    def _evaluate_proposal(
        self, context: FrameContext, proposal: CentreBox, fallback: Measurement, search: SearchState
    ) -> Detection:
        observation = self._redetector.verify_proposal(context, proposal, search.proposal_threshold)
        if observation is None:
            return fallback, search
        match = self._translation.match_region(context.frame, observation.box)
        redetected = Measurement(Mode.REDETECTED, _blend_box(observation, 0.0), match, observation)
        return redetected, search._replace(pending_tiles=0)


def _blend_box(observation: Observation, rigidity: float) -> CentreBox:
    """Interpolate from the candidate's box to the network's, by the network's probability."""
    # While the template still aligns, a small correction is mostly the network's own error.
    ignored_fraction = rigidity / (1 + (observation.correction / SMALL_CORRECTION) ** 4)
    weight = compute_probability(observation.log_odds) ** PROBABILITY_EXPONENT
    return observation.candidate_box.interpolate(observation.box, weight * (1 - ignored_fraction))
