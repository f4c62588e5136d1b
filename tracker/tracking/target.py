"""The target's appearance model for the network, and the evaluation of candidate boxes."""

import copy
from typing import NamedTuple

from tracker.tracking import network
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.colour_model import ColourHistogramModel, compute_colour_maps
from tracker.tracking.confidence import compute_log_odds
from tracker.tracking.images import Pixels
from tracker.tracking.initial_template import InitialTemplate, quantise_angle
from tracker.tracking.search_region import SearchRegion, decode_box, encode_box

BLANK_REGION_LOGIT = -10.0
# At low confidence the network's box is slightly too large, which accumulates over frames.
SIZE_BIAS_CORRECTION = 0.99
COLOUR_LEARNING_RATE = 0.08
MIN_TEMPLATE_CONFIDENCE = 0.75
SMALL_CORRECTION = 0.13  # In the units of `Observation.correction`.
# A dark initial template has little detail, so a region this much brighter replaces it.
MIN_BRIGHTNESS_RATIO = 1.2


class Observation(NamedTuple):
    """The network's evaluation of one candidate."""

    region: SearchRegion
    prediction: network.Prediction
    candidate_box: CentreBox
    """The box that the search region was sampled around."""
    box: CentreBox
    """The predicted box, in frame coordinates."""
    log_odds: float
    """That `box` is the target."""
    correction: float
    """The mean displacement of the box's edges, in region coordinates (the region is 2 wide)."""


class TargetModel:
    """An initial and a recent template, each with a colour model.

    Args:
        frame: The first frame, 8-bit.
        box: The target in `frame`.
    """

    def __init__(self, frame: Pixels, box: CentreBox) -> None:
        self._initialise_templates(frame, box)
        self.colour_model = copy.deepcopy(self._initial_colour_model)

    def _initialise_templates(self, frame: Pixels, box: CentreBox) -> None:
        region = SearchRegion.from_frame(frame, box)
        edges = encode_box(region.bounds, box)
        self._recent_template = network.create_template(region.tokens, edges)
        self._initial_template = InitialTemplate(frame, box, self._recent_template)
        self._initial_colour_model = ColourHistogramModel(region.colour_bins, edges, region.gain)
        self._angle, self._rotation_index = 0.0, 0

    def evaluate_candidate(self, frame: Pixels, box: CentreBox) -> Observation:
        """Run the network once, on the search region around `box` in `frame`."""
        # The gain is limited to the initial one, or amplified noise could resemble an object.
        region = SearchRegion.from_frame(frame, box, self._initial_colour_model.gain)
        prediction = self._run_inference(region, self._rotation_index)
        if region.is_blank:  # The network would treat it as a target of very low contrast.
            prediction = network.Prediction(
                prediction.edges, BLANK_REGION_LOGIT, BLANK_REGION_LOGIT
            )
        predicted_box = (
            decode_box(region.bounds, prediction.edges)
            .scale(SIZE_BIAS_CORRECTION, SIZE_BIAS_CORRECTION)
            .clamp_to_frame(frame)
        )
        displacements = (prediction.edges - encode_box(region.bounds, box)).tolist()
        log_odds, correction = compute_log_odds(prediction), sum(map(abs, displacements)) / 4
        return Observation(region, prediction, box, predicted_box, log_odds, correction)

    def refine_candidate(self, frame: Pixels, box: CentreBox) -> Observation:
        """Evaluate `box`, and after a large correction the predicted box too; return the better."""
        observation = self.evaluate_candidate(frame, box)
        return self._repeat_evaluation(frame, observation) or observation

    def update(
        self,
        frame: Pixels,
        observation: Observation,
        box: CentreBox,
        confidence: float,
        rotation: float,
    ) -> None:
        """Update the colour model and, at a high confidence, the templates.

        Args:
            frame: The frame of `observation`.
            observation: The accepted evaluation.
            box: The box finally reported for it.
            confidence: From 0 to 1; it scales the learning rate.
            rotation: Since the previous update, clockwise, in radians.
        """
        region = observation.region
        edges = encode_box(region.bounds, box)
        previous_index = quantise_angle(self._angle)
        self._angle += rotation
        index = quantise_angle(self._angle)
        # The measured angle drifts unless the target is rigid, so the network must confirm it.
        if (
            index != previous_index
            and compute_log_odds(self._run_inference(region, index)) >= observation.log_odds
        ):
            self._rotation_index = index
        self.colour_model.update(region.colour_bins, edges, COLOUR_LEARNING_RATE * confidence)
        self.colour_model.gain = region.gain
        if confidence > MIN_TEMPLATE_CONFIDENCE:
            if region.gain * MIN_BRIGHTNESS_RATIO < self._initial_colour_model.gain:
                self._initialise_templates(frame, box)
            else:
                self._recent_template = network.create_template(region.tokens, edges)

    def _repeat_evaluation(self, frame: Pixels, first: Observation) -> Observation | None:
        """One pass corrects only part of a large error, so run another from the predicted box."""
        if first.correction < SMALL_CORRECTION or first.prediction.presence_logit < 0:
            return None
        second = self.evaluate_candidate(frame, first.box)
        return second if second.log_odds > first.log_odds else None

    def _run_inference(self, region: SearchRegion, rotation_index: int) -> network.Prediction:
        colour_models = self._initial_colour_model, self.colour_model
        colour_maps = compute_colour_maps(colour_models, region.colour_bins)
        templates = self._initial_template.get_rotated(rotation_index), self._recent_template
        return network.run_inference(region.tokens, templates, colour_maps)
