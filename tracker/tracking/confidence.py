"""The probability that a box is on the target: two logistic models (see docs/training.md)."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np

from tracker.tracking.network import Prediction

WEIGHTS_PATH = Path(__file__).with_name("confidence.json")
HISTORY_LEARNING_RATE = 0.05
NO_EVIDENCE = Prediction(np.zeros(4), 0.0, 0.0)


def compute_probability(log_odds: float) -> float:
    """Return the logistic function of `log_odds`."""
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def compute_log_odds(prediction: Prediction) -> float:
    """Return the log-odds that a search region contains the target, from `prediction` alone."""
    return _apply_model("observation", (prediction.presence_logit, prediction.iou_logit))


class ConfidenceEstimator:
    """Combines one frame's evidence with a running mean of the track's earlier probabilities."""

    def __init__(self) -> None:
        self.features: tuple[float, ...] = ()
        """The inputs of the latest estimate, which calibration reads."""
        self._mean_probability = 1.0

    def reset_history(self) -> None:
        self._mean_probability = 1.0

    def update(self, prediction: Prediction, peak_response: float, elapsed: int) -> float:
        """Add one frame's evidence.

        Args:
            prediction: The network's output for the box.
            peak_response: The correlation filter's peak, about 1 for an unchanged target.
            elapsed: Frames since the previous update.

        Returns:
            The probability that the track's box is on the target.
        """
        mean = self._mean_probability
        self.features = (prediction.presence_logit, prediction.iou_logit, peak_response, mean)
        latest = compute_probability(compute_log_odds(prediction))
        self._mean_probability = latest + (1 - HISTORY_LEARNING_RATE) ** elapsed * (mean - latest)
        return compute_probability(_apply_model("track", self.features))


@cache
def _load_weights() -> dict[str, list[float]]:
    weights: dict[str, list[float]] = json.loads(WEIGHTS_PATH.read_text())
    return weights


def _apply_model(name: str, features: tuple[float, ...]) -> float:
    weights = _load_weights()[name]  # The last is the bias.
    return sum(weight * value for weight, value in zip(weights, (*features, 1), strict=True))
