"""Sliding-window person detection with a linear model of the block descriptor."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from tracker.box import Box
from tracker.errors import InputError
from tracker.features.intensity import validate_image
from tracker.recognition.blocks import MARGIN, SCAN_STRIDE, WINDOW_HEIGHT, WINDOW_WIDTH, Layout
from tracker.recognition.pyramid import SCALE_STEP, generate_pyramid
from tracker.storage.model_file import open_model, save_model

BUNDLED_MODEL_PATH = Path(__file__).with_name("people.npz")
DEFAULT_THRESHOLD = 0.2
_MODEL_KIND = "person detector"

# The size of the person's box at the centre of the window, in pixels.
_PERSON_WIDTH, _PERSON_HEIGHT = 34, 96
# The default minimum height is relative, so the scan's cost is independent of the resolution.
_MIN_HEIGHT_FRACTION, _MIN_HEIGHT_PIXELS = 0.1, 40
_SUPPRESSION_COVERAGE = 0.5
_VOTING_IOU = 0.55
_MIN_SUPPORT = 3  # A person triggers several adjacent windows; clutter usually triggers one.


class Detection(NamedTuple):
    """A person's box, and the linear score w·x + b of the window that detected it."""

    box: Box
    """The person's bounding box, which is smaller than the window."""
    score: float
    """About 1 for a clearly visible person, and below -1 for plain background."""


class LinearModel(NamedTuple):
    """A window scores `weights` · descriptor + `bias`."""

    weights: np.ndarray
    bias: float


@dataclass(frozen=True, eq=False)
class PersonDetector:
    """A detector with two linear models: `far` for upsampled pyramid levels, else `near`."""

    layout: Layout
    near: LinearModel
    far: LinearModel

    def __post_init__(self) -> None:
        for weights, _ in (self.near, self.far):
            if weights.shape != (self.layout.length,):
                raise InputError(
                    f"The layout needs {self.layout.length} weights, not {weights.size}."
                )

    def score_example(self, example: np.ndarray) -> float:
        """Return the score of the central window of an image of 64×128 to 96×160 pixels."""
        return float(self.layout.describe_example(example) @ self.near.weights + self.near.bias)

    def scan(
        self,
        image: np.ndarray,
        first_scale: float = 1.0,
        scale_step: float = SCALE_STEP,
        margin: int = 0,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Score every window of an image pyramid.

        Args:
            image: Grey or BGR, at least 64×128 pixels.
            first_scale: The first level's scale; below 1 it is upsampled.
            scale_step: The ratio between the scales of consecutive levels.
            margin: The pixels by which a window may overhang a level.

        Yields:
            For each level, the scores, (rows, columns), and the level's (x, y) scale.
        """
        for level, scale in generate_pyramid(image, first_scale, scale_step, margin):
            weights, bias = self.far if scale[1] < 1 else self.near
            yield (
                self.layout.score_windows(self.layout.compute_block_map(level), weights) + bias,
                scale,
            )

    def detect(
        self,
        image: np.ndarray,
        threshold: float = DEFAULT_THRESHOLD,
        min_height: float | None = None,
        scale_step: float = SCALE_STEP,
    ) -> list[Detection]:
        """Detect the people in an image.

        Args:
            image: Grey or BGR, at least 64×128 pixels.
            threshold: The score that a window must exceed.
            min_height: The height of the smallest person in pixels. By default a tenth of the
                image's height, and at least 40.
            scale_step: The ratio between the scales of consecutive pyramid levels.

        Returns:
            The detections in decreasing order of score, with boxes clipped to the image.

        Raises:
            InputError: The image is too small, or a parameter is out of range.
        """
        height, width = validate_image(image).shape[:2]
        if min_height is None:
            min_height = max(_MIN_HEIGHT_FRACTION * height, _MIN_HEIGHT_PIXELS)
        if not min_height > 0:
            raise InputError(f"`min_height` must be positive, not {min_height}.")
        if np.isnan(threshold):
            raise InputError("`threshold` must be a number, not NaN.")
        centre_offset = np.array([WINDOW_WIDTH, WINDOW_HEIGHT]) / 2 - MARGIN
        boxes, scores = [np.empty((0, 4))], [np.empty(0)]
        for score_map, scale in self.scan(image, min_height / _PERSON_HEIGHT, scale_step, MARGIN):
            is_positive = score_map > threshold
            centres = (np.argwhere(is_positive)[:, ::-1] * SCAN_STRIDE + centre_offset) * scale
            half_size = scale * (_PERSON_WIDTH, _PERSON_HEIGHT) / 2
            boxes.append(np.hstack([centres - half_size, centres + half_size]))
            scores.append(score_map[is_positive])
        return [
            Detection(box.clipped(width, height), score)
            for box, score in suppress_non_maxima(np.concatenate(boxes), np.concatenate(scores))
        ]

    def save(self, path: str | Path, credit: str = "") -> None:
        """Write the model file `path`. `credit` is the attribution of the training data."""
        weights, biases = zip(self.near, self.far, strict=True)
        save_model(
            path, _MODEL_KIND, weights=weights, biases=biases, credit=credit, **asdict(self.layout)
        )

    @classmethod
    def load(cls, path: str | Path = BUNDLED_MODEL_PATH) -> Self:
        """Read a model file from `l2ecm detect train`; by default, the bundled model."""
        with open_model(path, _MODEL_KIND) as arrays:
            sizes: dict[str, Any] = {
                name: int(arrays[name]) for name in ("window", "block", "step_x", "step_y")
            }
            cues, first_order = tuple(arrays["cues"].tolist()), bool(arrays["first_order"])
            layout = Layout(cues=cues, first_order=first_order, **sizes)
            near, far = map(
                LinearModel,
                arrays["weights"].astype(np.float32),
                map(float, arrays["biases"]),
                strict=True,
            )
            return cls(layout, near, far)


def suppress_non_maxima(corners: np.ndarray, scores: np.ndarray) -> list[Detection]:
    """Apply greedy non-maximum suppression with box voting.

    The highest-scoring box suppresses those whose intersection with it is at least half of the
    smaller area, which removes body parts too. It is replaced by the score-weighted mean of the
    boxes with a high IoU, or discarded if there are fewer than `_MIN_SUPPORT` of them.

    Args:
        corners: (n, 4) of left, top, right and bottom.
        scores: (n,).

    Returns:
        One detection per cluster, in decreasing order of score.
    """
    order = np.argsort(-scores, kind="stable")
    corners, scores = corners[order], scores[order]
    detections = []
    while len(corners):
        areas = np.prod(corners[:, 2:] - corners[:, :2], axis=1)
        starts = np.maximum(corners[:, :2], corners[0, :2])
        ends = np.minimum(corners[:, 2:], corners[0, 2:])
        intersections = np.prod(np.maximum(ends - starts, 0), axis=1)
        is_voter = intersections >= _VOTING_IOU * (areas + areas[0] - intersections)
        if np.count_nonzero(is_voter) >= _MIN_SUPPORT:
            weights = np.exp(scores[is_voter] - scores[0])
            box = Box.from_corners(*np.average(corners[is_voter], axis=0, weights=weights))
            detections.append(Detection(box, float(scores[0])))
        is_retained = intersections < _SUPPRESSION_COVERAGE * np.minimum(areas, areas[0])
        corners, scores = corners[is_retained], scores[is_retained]
    return detections


_load_bundled_detector = cache(PersonDetector.load)


def detect_people(image: np.ndarray) -> list[Detection]:
    """Detect people with the bundled model and the default parameters.

    Args:
        image: Grey or BGR, at least 64×128 pixels.

    Returns:
        The detections in decreasing order of score.
    """
    return _load_bundled_detector().detect(image)
