"""The default tracker. docs/how-it-works.md describes its components, stages and modes."""

from collections.abc import Sequence

import numpy as np

from tracker.box import Box
from tracker.config import Config
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.confidence import NO_EVIDENCE, ConfidenceEstimator, compute_probability
from tracker.tracking.detector import Detector
from tracker.tracking.exclusion import MultiTargetExclusion, is_claimed, resolve_crossing
from tracker.tracking.images import Pixels
from tracker.tracking.measurement import (
    Assessment,
    FrameContext,
    LocalEstimate,
    Measurement,
    Mode,
    TrackHistory,
)
from tracker.tracking.motion import MotionModel
from tracker.tracking.reacquisition_gate import ReacquisitionGate
from tracker.tracking.redetector import Redetector
from tracker.tracking.result import Result, State
from tracker.tracking.search_state import SearchState
from tracker.tracking.target import (
    MIN_TEMPLATE_CONFIDENCE,
    SMALL_CORRECTION,
    Observation,
    TargetModel,
)
from tracker.tracking.template_aligner import Alignment, TemplateAligner
from tracker.tracking.translation import FilterMatch, TranslationEstimator

CONFIRMATION_THRESHOLD = 0.5  # A confidence.
# Below this rigidity the appearance is changing, so the filter is updated on aligned frames too.
DEFORMATION_THRESHOLD = 0.5


class HybridTracker:
    """A correlation filter, a template aligner, a network and a re-detector, for one target.

    Args:
        config: Only `config.hybrid` is read.
        frame: The first frame, 8-bit.
        box: The target in `frame`, validated.
    """

    def __init__(self, config: Config, frame: Pixels, box: Box) -> None:
        self._settings = config.hybrid
        initial_box = CentreBox.from_box(box).clamp_to_frame(frame)
        self.target_model = TargetModel(frame, initial_box)
        self.confidence_estimator = ConfidenceEstimator()
        self._motion = MotionModel(initial_box)
        self._translation = TranslationEstimator(frame, initial_box)
        self._exclusion = MultiTargetExclusion(self.target_model)
        self._redetector = Redetector(frame, initial_box, self._translation, self.target_model)
        self._detector = Detector(
            self.target_model, self._translation, self._redetector, self._settings.wide_search
        )

        observation = self.target_model.evaluate_candidate(frame, initial_box)
        self._last_prediction = observation.prediction
        self._history = TrackHistory(initial_box)
        self._search = SearchState(ReacquisitionGate(observation.log_odds), observation.log_odds)
        self._aligner: TemplateAligner | None = TemplateAligner(frame, initial_box, is_stable=False)
        self.feature_image: np.ndarray | None = None
        self.match_map: np.ndarray | None = None

    def expected(self, elapsed: int) -> CentreBox:
        """Return the predicted box, `elapsed` frames after the previous update."""
        return self._motion.predict_box(elapsed)

    def update(self, frame: Pixels, elapsed: int, others: Sequence[CentreBox] = ()) -> Result:
        """Locate the target in the next frame.

        Args:
            frame: An 8-bit image.
            elapsed: Frames since the previous update, at least 1.
            others: The predicted boxes of the other targets.

        Returns:
            The target's box, confidence and state.
        """
        context = self._predict_frame(frame, elapsed, others)
        match = self._translation.match_region(frame, context.predicted_box)
        measurement, search = self._measure_box(context, match, self._search)
        assessment, search = self._assess_measurement(context, measurement, search)
        box = self._update_motion(context, measurement, assessment.confidence)
        self._update_models(context, measurement, assessment, box)

        self._search = search
        self._aligner = self._select_aligner(frame, measurement, assessment, box)
        self.feature_image, self.match_map = match.features.transpose(1, 2, 0), match.response
        return Result(box.box, assessment.confidence, self._classify_state(assessment.confidence))

    def _predict_frame(
        self, frame: Pixels, elapsed: int, others: Sequence[CentreBox]
    ) -> FrameContext:
        predicted_box = self.expected(elapsed).clamp_to_frame(frame)
        return FrameContext(frame, elapsed, others, predicted_box, self._history.advance(elapsed))

    def _measure_box(
        self, context: FrameContext, match: FilterMatch, search: SearchState
    ) -> tuple[Measurement, SearchState]:
        """Select the frame's mode and box, trying the cheapest source first."""
        frame, predicted_box = context.frame, context.predicted_box
        if crossing_box := self._exclusion.find_identical_neighbour(
            frame, predicted_box, context.other_boxes, self._last_prediction
        ):
            extrapolated_box = self._motion.extrapolate_box(context.elapsed)
            box = resolve_crossing(crossing_box, extrapolated_box, match.box).clamp_to_frame(frame)
            return Measurement(Mode.CROSSING, box, match), search

        estimate = self._estimate_locally(context, match)
        alignment = estimate.alignment
        is_plausible = not (estimate.is_claimed or alignment.box.is_far_from(predicted_box))
        if alignment.can_skip_inference and is_plausible:
            return Measurement(Mode.ALIGNED, alignment.box, match, alignment=alignment), search
        return self._detector.detect_target(context, estimate, search)

    def _estimate_locally(self, context: FrameContext, match: FilterMatch) -> LocalEstimate:
        if self._aligner:
            alignment = self._aligner.align_box(context.frame, match.box, match.peak_response)
        else:
            alignment = Alignment(match.box)
        return LocalEstimate(
            match, alignment, is_claimed(alignment.box, context.predicted_box, context.other_boxes)
        )

    def _assess_measurement(
        self, context: FrameContext, measurement: Measurement, search: SearchState
    ) -> tuple[Assessment, SearchState]:
        """Compute the confidence, and decide which models may learn from the measurement."""
        elapsed, peak_response = context.elapsed, measurement.match.peak_response
        if measurement.observation:
            return self._assess_observation(measurement.observation, peak_response, elapsed, search)
        if measurement.mode is Mode.MISSING:
            return Assessment(self.confidence_estimator.update(NO_EVIDENCE, 0, elapsed)), search

        # In the remaining modes the network has not evaluated the box: reuse its last prediction.
        confidence = self.confidence_estimator.update(self._last_prediction, peak_response, elapsed)
        if measurement.mode is Mode.ALIGNED:
            is_deforming = measurement.rigidity < DEFORMATION_THRESHOLD
            return Assessment(confidence, updates_filter=is_deforming, is_confirmed=True), search
        if measurement.mode is Mode.SEARCHING:
            search = search._replace(gate=search.gate.relax_threshold(elapsed))
        return Assessment(confidence), search

    def _assess_observation(
        self, observation: Observation, peak_response: float, elapsed: int, search: SearchState
    ) -> tuple[Assessment, SearchState]:
        if search.gate.is_full_recovery(observation.log_odds):
            self.confidence_estimator.reset_history()
        self._last_prediction = observation.prediction
        confidence = self.confidence_estimator.update(
            observation.prediction, peak_response, elapsed
        )
        gate = search.gate.update(observation.log_odds, elapsed)
        probability = compute_probability(observation.log_odds)
        reliability = 0.0 if gate.is_active else min(confidence, probability)
        is_reliable = reliability > self._settings.lost_below
        assessment = Assessment(
            confidence,
            updates_filter=is_reliable,
            updates_target_model=is_reliable,
            is_confirmed=reliability > CONFIRMATION_THRESHOLD,
        )
        return assessment, search._replace(gate=gate)

    def _update_motion(
        self, context: FrameContext, measurement: Measurement, confidence: float
    ) -> CentreBox:
        """Move the track to the measurement, and return the box to report."""
        box = measurement.box
        if measurement.mode is Mode.CROSSING:
            self._motion.box = box  # The velocity stays as it was before the crossing.
            return box
        if confidence < self._settings.lost_below or not self._settings.resize:
            box = self._motion.box.recentre(box)
        # Treated as one frame's displacement, a re-detection would give far too high a velocity.
        is_jump = measurement.mode is Mode.REDETECTED
        duration = context.history.unconfirmed_frames if is_jump else context.elapsed
        self._motion.update(box, duration, confidence)
        return box

    def _update_models(
        self,
        context: FrameContext,
        measurement: Measurement,
        assessment: Assessment,
        box: CentreBox,
    ) -> None:
        """Update the appearance models and the history, as far as `assessment` allows."""
        if measurement.mode is Mode.CROSSING:
            return
        frame, history, confidence = context.frame, context.history, assessment.confidence
        if measurement.mode is Mode.ALIGNED:
            box = measurement.box  # The aligned size, even if the reported size is fixed.
        if assessment.updates_filter:
            self._translation.update(measurement.match, box, confidence)
        if assessment.updates_target_model and (observation := measurement.observation):
            self.target_model.update(frame, observation, box, confidence, measurement.rotation)
        if assessment.is_confirmed:
            self._redetector.update(frame, box, confidence, history.update_count)
            history = history.confirm(box)
        self._history = history

    def _select_aligner(
        self, frame: Pixels, measurement: Measurement, assessment: Assessment, box: CentreBox
    ) -> TemplateAligner | None:
        """Return the next frame's aligner. Without one, that frame runs the network."""
        confidence = assessment.confidence
        if measurement.mode is Mode.CROSSING:
            return self._aligner
        if measurement.mode is Mode.ALIGNED:
            return self._aligner if confidence > CONFIRMATION_THRESHOLD else None
        if assessment.is_confirmed and measurement.observation:
            return self._create_aligner(frame, box, measurement.observation, confidence)
        return None

    def _create_aligner(
        self, frame: Pixels, box: CentreBox, observation: Observation, confidence: float
    ) -> TemplateAligner:
        is_confident = confidence > MIN_TEMPLATE_CONFIDENCE
        is_stable = is_confident and observation.correction < SMALL_CORRECTION
        return TemplateAligner(frame, box, is_stable)

    def _classify_state(self, confidence: float) -> State:
        if confidence < self._settings.lost_below:
            return State.LOST
        return State.TRACKING if confidence > self._settings.tracking_above else State.UNCERTAIN
