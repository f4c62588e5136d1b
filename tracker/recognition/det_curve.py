"""The detection error trade-off: miss rate against false positives per window."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.figure import Figure

from tracker.errors import InputError
from tracker.recognition.detector import PersonDetector

_PLOT_POINT_COUNT = 200


@dataclass(frozen=True, eq=False)
class DetCurve:
    """The scores of person windows and of background windows, each sorted in ascending order."""

    positive_scores: np.ndarray
    negative_scores: np.ndarray

    @classmethod
    def from_detector(
        cls,
        detector: PersonDetector,
        people: Iterable[np.ndarray],
        backgrounds: Iterable[np.ndarray],
    ) -> Self:
        """Score a test set.

        Args:
            detector: The detector to evaluate.
            people: Positive examples of 64×128 to 96×160 pixels.
            backgrounds: Images without people. Every window of their pyramids is a negative.

        Returns:
            The curve.
        """
        person_scores = [detector.score_example(person) for person in people]
        scans = [scores.ravel() for image in backgrounds for scores, _ in detector.scan(image)]
        if not person_scores or not scans:
            raise InputError("A DET curve needs at least one person and one background.")
        return cls(np.sort(person_scores), np.sort(np.concatenate(scans)))

    def get_threshold(self, false_positive_rate: ArrayLike) -> np.ndarray:
        """Return the lowest score that at most this fraction of the negatives exceed."""
        allowed_count = np.floor(
            np.multiply(false_positive_rate, len(self.negative_scores))
        ).astype(int)
        return np.append(self.negative_scores[::-1], -np.inf)[allowed_count]

    def get_miss_rate(self, false_positive_rate: ArrayLike) -> np.ndarray:
        """Return the fraction of the positives that are missed at each false-positive rate."""
        miss_count = np.searchsorted(
            self.positive_scores, self.get_threshold(false_positive_rate), side="right"
        )
        return miss_count / len(self.positive_scores)

    def plot(self, path: Path) -> None:
        """Save a plot of the curve to `path`, in the format given by its suffix."""
        rates = np.geomspace(1 / len(self.negative_scores), 1, _PLOT_POINT_COUNT)
        figure = Figure(figsize=(5, 3.6), layout="constrained")
        axes = figure.subplots()
        axes.semilogx(rates, 100 * self.get_miss_rate(rates), drawstyle="steps-post")
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.set_yticks(ticks := [0, 1, 2, 5, 10, 20, 50, 100], map(str, ticks))
        axes.set(xlabel="False positives per window", ylabel="Miss rate (%)")
        axes.set_title(
            f"{len(self.positive_scores):,} people, {len(self.negative_scores):,} background "
            "windows"
        )
        axes.grid(alpha=0.3)
        figure.savefig(path)
