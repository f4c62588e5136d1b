"""The scikit-learn interface. Needs the `learn` extra.

`X` is always a list or an array of grey or BGR images, whose sizes may differ.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tracker.errors import InputError
from tracker.features.cues import DEFAULT_CUES
from tracker.recognition.blocks import LAYOUTS, Layout
from tracker.recognition.descriptors import compute_patch_descriptors, standardise_image
from tracker.recognition.detector_training import COST, MINING_ROUNDS, train_detector
from tracker.recognition.texture import TextureModel, describe_textures


class L2ecmDescriptor(TransformerMixin, BaseEstimator):
    """Transforms each image to the concatenated log-covariances of its L2ECM image's patches.

    Each image is first standardised to mean 0 and variance 1. The transformer is stateless.

    Args:
        cues: At most 6 cue names. n cues give m = n(n+1)/2 L2ECM channels.
        window: The side of the L2ECM window in pixels.
        stride: The sampling step of the L2ECM image in pixels.
        grid: The number of patches along each side. They are concatenated in row-major order.
        means: Append the m channel means to each patch's descriptor.
    """

    def __init__(
        self,
        cues: Sequence[str] = DEFAULT_CUES,
        window: int = 8,
        stride: int = 2,
        grid: int = 1,
        means: bool = False,
    ) -> None:
        self.cues = cues
        self.window = window
        self.stride = stride
        self.grid = grid
        self.means = means

    def fit(self, X: Iterable[np.ndarray], y: object = None) -> Self:
        """Return the transformer unchanged."""
        return self

    def transform(self, X: Iterable[np.ndarray]) -> np.ndarray:
        """Return the descriptors, (images, grid² · m(m+1)/2); `means` adds m per patch."""
        settings = self.get_params()
        return np.array(
            [compute_patch_descriptors(standardise_image(image), **settings).ravel() for image in X]
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class TextureClassifier(ClassifierMixin, BaseEstimator):
    """Classifies images of at least 32×32 pixels by texture.

    Args:
        method: "multiscale" or "paper".
    """

    def __init__(self, method: str = "multiscale") -> None:
        self.method = method

    def fit(self, X: Iterable[np.ndarray], y: ArrayLike) -> Self:
        """Fit to the images `X` and their labels `y`, (images,)."""
        self.model_ = TextureModel.train(describe_textures(X, self.method), y, self.method)
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The class labels, in sorted order."""
        return self.model_.classes

    def predict(self, X: Iterable[np.ndarray]) -> np.ndarray:
        """Return the class of each image, (images,)."""
        check_is_fitted(self)
        return self.model_.predict(describe_textures(X, self.model_.method))

    def save(self, path: str | Path) -> None:
        """Write the fitted classifier to the .npz model file `path`."""
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model file written by `save` or `l2ecm texture train`."""
        model = TextureModel.load(path)
        classifier = cls(model.method)
        classifier.model_ = model
        return classifier


class PersonClassifier(ClassifierMixin, BaseEstimator):
    """Classifies whether a person is at the centre of an image of 64×128 to 96×160 pixels.

    Args:
        layout: The descriptor's block grid.
        rounds: The number of hard-negative mining rounds.
        cost: The SVM's regularisation parameter C.
        mirror: Also train on horizontally flipped positives.

    Attributes:
        detector_: The fitted `PersonDetector`, which scans whole images and can be saved.
    """

    def __init__(
        self,
        layout: Layout = LAYOUTS["dense"],
        rounds: int = MINING_ROUNDS,
        cost: float = COST,
        mirror: bool = True,
    ) -> None:
        self.layout = layout
        self.rounds = rounds
        self.cost = cost
        self.mirror = mirror

    def fit(self, X: Iterable[np.ndarray], y: ArrayLike) -> Self:
        """Train the detector.

        Args:
            X: Positive examples, and background images, which may be larger and are mined for
                hard negatives.
            y: (images,): 1 for a person and 0 for a background.

        Returns:
            The fitted classifier.
        """
        images, labels = list(X), np.asarray(y)
        self.classes_ = np.unique(labels)
        if self.classes_.tolist() != [0, 1] or labels.shape != (len(images),):
            raise InputError(
                "`y` needs a label per image, 1 (person) or 0 (background); both must occur."
            )
        people, backgrounds = ([images[i] for i in np.flatnonzero(labels == k)] for k in (1, 0))
        self.detector_ = train_detector(people, backgrounds, **self.get_params())
        return self

    def decision_function(self, X: Iterable[np.ndarray]) -> np.ndarray:
        """Return the score w·x + b of each image's central window, (images,)."""
        check_is_fitted(self)
        return np.array([self.detector_.score_example(image) for image in X])

    def predict(self, X: Iterable[np.ndarray]) -> np.ndarray:
        """Return 1 where the score is positive and 0 elsewhere, (images,)."""
        is_person = self.decision_function(X) > 0
        return self.classes_[is_person.astype(int)]
