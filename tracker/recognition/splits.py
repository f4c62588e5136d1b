"""A texture method's accuracy over seeded splits into training and test images."""

from collections.abc import Iterator

import numpy as np

from tracker.errors import InputError
from tracker.recognition.texture import TextureModel


def make_training_masks(
    labels: np.ndarray, per_class: int | None, splits: int, seed: int = 0
) -> list[np.ndarray]:
    """Draw stratified random train/test splits.

    Args:
        labels: The class of each image, (images,).
        per_class: The number of training images per class, or None for half.
        splits: The number of splits.
        seed: The seed of the random generator.

    Returns:
        One boolean mask, (images,), per split: true for the training images.

    Raises:
        InputError: A class would have no test image.
    """
    class_indices = {label: np.flatnonzero(labels == label) for label in np.unique(labels)}
    for label, indices in class_indices.items():
        if len(indices) <= (per_class or 1):
            raise InputError(
                f"The class {label} has {len(indices)} image(s), too few to train on "
                f"{per_class or 1} and test on the rest."
            )
    rng = np.random.default_rng(seed)
    masks = np.zeros((splits, len(labels)), bool)
    for mask in masks:
        for indices in class_indices.values():
            mask[rng.permutation(indices)[: per_class or len(indices) // 2]] = True
    return list(masks)


def evaluate_splits(
    descriptors: np.ndarray, labels: np.ndarray, method: str, masks: list[np.ndarray]
) -> Iterator[float]:
    """Train and test a texture model on each split.

    Args:
        descriptors: (images, 4, length), from `describe_textures`.
        labels: The class of each image, (images,).
        method: "multiscale" or "paper".
        masks: One training mask, (images,), per split.

    Yields:
        The accuracy on each split's test images, in [0, 1].
    """
    for is_training in masks:
        model = TextureModel.train(descriptors[is_training], labels[is_training], method)
        yield float(np.mean(model.predict(descriptors[~is_training]) == labels[~is_training]))
