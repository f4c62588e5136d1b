"""Texture classification: the four patches of an image vote for its class."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tracker.errors import InputError
from tracker.features.cues import DEFAULT_CUES
from tracker.recognition.descriptors import (
    compute_patch_descriptors,
    require_size,
    standardise_image,
)
from tracker.storage.model_file import open_model, save_model

MIN_SIDE = 32
_MODEL_KIND = "texture model"
_METHODS = ("multiscale", "paper")

_PAPER_WINDOW, _PAPER_STRIDE, _NEIGHBOUR_COUNT = 8, 2, 5
_TIE_BREAK = 1e-3  # Small enough that distances never outweigh one of an image's 20 votes.

# Signed derivatives keep the polarity of an edge, which absolute ones discard.
_CUE_SETS = (DEFAULT_CUES, ("I", "Ix", "Iy", "Ixx", "Iyy"))
_WINDOW = 4
_OCTAVE_STRIDES = (2, 1, 1)
_RELATIVE_GAMMA = 0.2  # The RBF kernel's gamma times the total variance of the exemplars.
_RIDGE = 1e-4
_MAX_EXEMPLARS = 2000  # Keeps the training time linear in the number of images.
_PREDICTION_BATCH_SIZE = 256


def describe_textures(images: Iterable[np.ndarray], method: str) -> np.ndarray:
    """Compute the descriptors of each image's four patches.

    Args:
        images: Grey or BGR images of at least 32×32 pixels. Their sizes may differ.
        method: "multiscale" or "paper".

    Returns:
        Float32 (images, 4, length), with a length of 810 or 120 respectively.
    """
    if method not in _METHODS:
        raise InputError(f"Unknown method {method!r}: choose {' or '.join(_METHODS)}.")
    descriptors = [_describe_texture(standardise_image(image), method) for image in images]
    if not descriptors:
        raise InputError("There are no images to describe.")
    return np.array(descriptors)


def _describe_texture(image: np.ndarray, method: str) -> np.ndarray:
    require_size(image, MIN_SIDE, MIN_SIDE)
    if method == "paper":
        return compute_patch_descriptors(image, DEFAULT_CUES, _PAPER_WINDOW, _PAPER_STRIDE)
    octave_descriptors = []
    for stride in _OCTAVE_STRIDES:
        octave_descriptors += [
            compute_patch_descriptors(image, cues, _WINDOW, stride, means=True)
            for cues in _CUE_SETS
        ]
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.hstack(octave_descriptors)


@dataclass(frozen=True, eq=False)
class TextureModel:
    """A classifier in which each patch votes by its similarity to training patches.

    Attributes:
        method: "paper" for a vote of the five nearest exemplars, or "multiscale" for ridge
            regression on an RBF kernel of the exemplars.
        classes: The class labels, (classes,).
        exemplars: The descriptors of training patches, (exemplars, length).
        votes: The weight of each exemplar for each class, (exemplars, classes).
    """

    method: str
    classes: np.ndarray
    exemplars: np.ndarray
    votes: np.ndarray

    def __post_init__(self) -> None:
        expected_shape = len(self.exemplars), *self.classes.shape
        if self.votes.shape != expected_shape or len(self.exemplars) < _NEIGHBOUR_COUNT:
            raise InputError(
                f"`votes` of shape {self.votes.shape} must have shape {expected_shape}, "
                f"with at least {_NEIGHBOUR_COUNT} exemplars."
            )

    @classmethod
    def train(cls, descriptors: np.ndarray, labels: ArrayLike, method: str) -> Self:
        """Fit a model.

        Args:
            descriptors: (images, 4, length), from `describe_textures`.
            labels: (images,), with at least two classes.
            method: The method that computed `descriptors`.

        Returns:
            The trained model.
        """
        classes, class_indices = np.unique(np.ravel(labels), return_inverse=True)
        if class_indices.shape != (len(descriptors),):
            raise InputError(
                f"There are {len(descriptors)} images but {class_indices.size} labels."
            )
        if len(classes) < 2:
            raise InputError(f"Training needs at least two classes, not only {classes[0]}.")
        patches = np.concatenate(descriptors)
        targets = np.eye(len(classes))[class_indices.repeat(descriptors.shape[1])]
        if method == "paper":
            return cls(method, classes, patches, targets)

        exemplars = np.random.default_rng(0).permutation(patches)[:_MAX_EXEMPLARS]
        gram, moments = _RIDGE * np.eye(len(exemplars)), np.zeros((len(exemplars), len(classes)))
        for batch in _generate_batches(len(patches), _MAX_EXEMPLARS):
            similarity = _compute_rbf_similarity(patches[batch], exemplars)
            gram += similarity.T @ similarity
            moments += similarity.T @ targets[batch]
        return cls(method, classes, exemplars, np.linalg.solve(gram, moments))

    def predict(self, descriptors: np.ndarray) -> np.ndarray:
        """Return the classes, (images,), of `descriptors`, (images, 4, length)."""
        compute_similarity = (
            _compute_neighbour_similarity if self.method == "paper" else _compute_rbf_similarity
        )
        predictions = []
        for batch in _generate_batches(len(descriptors), _PREDICTION_BATCH_SIZE):
            votes = (
                compute_similarity(np.concatenate(descriptors[batch]), self.exemplars) @ self.votes
            )
            patch_votes = votes.reshape(-1, descriptors.shape[1], len(self.classes))
            predictions.append(patch_votes.sum(axis=1).argmax(axis=1))
        return self.classes[np.concatenate(predictions)]

    def save(self, path: str | Path) -> None:
        """Write the model file `path`."""
        # Labels from a data frame have dtype object, which would require pickle.
        save_model(path, _MODEL_KIND, **vars(self) | {"classes": self.classes.tolist()})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model file written by `save`."""
        with open_model(path, _MODEL_KIND) as arrays:
            exemplars, votes = arrays["exemplars"].astype(np.float32), arrays["votes"].astype(float)
            method = str(arrays["method"])
            length = describe_textures([np.zeros((MIN_SIDE, MIN_SIDE))], method).shape[2]
            if exemplars.shape[1:] != (length,):
                raise InputError(f"Method {method!r} needs exemplars of length {length}.")
            return cls(method, arrays["classes"], exemplars, votes)


def _generate_batches(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _compute_squared_distances(patches: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    left, right = patches.astype(np.float64), exemplars.astype(np.float64)
    squared_norms = np.square(left).sum(axis=1)[:, None] + np.square(right).sum(axis=1)
    return np.maximum(squared_norms - 2 * left @ right.T, 0)


def _compute_rbf_similarity(patches: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    total_variance = exemplars.var(axis=0, dtype=np.float64).sum() or 1.0
    return np.exp(
        _compute_squared_distances(patches, exemplars) * (-_RELATIVE_GAMMA / total_variance)
    )


def _compute_neighbour_similarity(patches: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    distances = _compute_squared_distances(patches, exemplars)
    nearest = np.argpartition(distances, _NEIGHBOUR_COUNT - 1)[:, :_NEIGHBOUR_COUNT]
    rows = np.arange(len(patches))[:, None]
    similarity = np.zeros_like(distances)
    similarity[rows, nearest] = 1 + _TIE_BREAK / (1 + distances[rows, nearest])
    return similarity
