"""Training the person detector: linear SVMs with augmentation and hard-negative mining."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np
from sklearn.svm import LinearSVC

from tracker.errors import InputError
from tracker.features.intensity import normalise_image
from tracker.recognition.augmentation import augment_far, augment_near
from tracker.recognition.blocks import MARGIN, Layout
from tracker.recognition.detector import LinearModel, PersonDetector
from tracker.recognition.pyramid import generate_pyramid

MINING_ROUNDS = 3
COST = 0.3  # The SVM's C, for descriptors scaled to a mean squared norm of 1.
_NEGATIVES_PER_ROUND = 2000
# Coarser than the detection step, whose adjacent levels would give duplicate negatives.
_MINING_SCALE_STEP = 1.25
_FAR_FIRST_SCALE, _FAR_LEVEL_COUNT = 0.45, 4
# The far model scores sharp people lower; this offset lets both models share one threshold.
_NEAR_BIAS_OFFSET = 0.15
_INTERCEPT_SCALING = 0.3
_TOLERANCE = 0.01


def train_detector(
    people: Iterable[np.ndarray],
    backgrounds: Iterable[np.ndarray],
    layout: Layout,
    *,
    rounds: int = MINING_ROUNDS,
    cost: float = COST,
    mirror: bool = True,
    on_pass: Callable[[], None] = lambda: None,
) -> PersonDetector:
    """Fit a detector to random negatives, then refit it with mined hard negatives.

    Args:
        people: Positive examples of 64×128 to 96×160 pixels, with the person at the centre.
        backgrounds: Images without people. They are iterated 2·(`rounds` + 1) times.
        layout: The descriptor's block grid.
        rounds: The number of hard-negative mining rounds.
        cost: The SVM's regularisation parameter C.
        mirror: Also train on horizontally flipped positives.
        on_pass: Called after each iteration over `backgrounds`.

    Returns:
        The trained detector.

    Raises:
        InputError: Either set is empty, an image has an invalid size, or `rounds` is negative.
    """
    if rounds < 0:
        raise InputError(f"`rounds` must be non-negative, not {rounds}.")
    rng = np.random.default_rng(0)
    examples = [normalise_image(person) for person in people]
    examples += [example[:, ::-1] for example in examples if mirror]

    def score_randomly(blocks: np.ndarray) -> np.ndarray:
        return rng.random(layout.get_window_view(blocks).shape[:2])

    def train_model(augment: Callable, first_scale: float, level_count: int | None) -> LinearModel:
        positives = [
            layout.describe_example(image)
            for example in examples
            for image in augment(example, rng)
        ]
        negatives: dict[int, np.ndarray] = {}
        score_windows: Callable[[np.ndarray], np.ndarray] = score_randomly
        for _ in range(rounds + 1):
            block_maps = _generate_block_maps(backgrounds, layout, first_scale, level_count)
            negatives |= _mine_negatives(block_maps, layout, score_windows, negatives)
            model = _fit_svm(positives, list(negatives.values()), cost)
            score_windows = partial(layout.score_windows, weights=model.weights)
            on_pass()
        return model

    sharp, far = (
        train_model(augment_near, 1.0, None),
        train_model(augment_far, _FAR_FIRST_SCALE, _FAR_LEVEL_COUNT),
    )
    # The sharp model has no blurred negatives, so alone it gives false positives on blurred video.
    near = LinearModel(
        (sharp.weights + far.weights) / 2, (sharp.bias + far.bias) / 2 + _NEAR_BIAS_OFFSET
    )
    return PersonDetector(layout, near, far)


def _generate_block_maps(
    images: Iterable[np.ndarray], layout: Layout, first_scale: float, level_count: int | None
) -> Iterator[np.ndarray]:
    for image in images:
        for level, _ in islice(
            generate_pyramid(image, first_scale, _MINING_SCALE_STEP, MARGIN), level_count
        ):
            yield layout.compute_block_map(level)


def _mine_negatives(
    block_maps: Iterable[np.ndarray],
    layout: Layout,
    score_windows: Callable[[np.ndarray], np.ndarray],
    known_negatives: dict[int, np.ndarray],
) -> dict[int, np.ndarray]:
    """Return the descriptors of the highest-scoring new windows, keyed by scan index."""
    heap: list[tuple[float, int, np.ndarray]] = []  # A min-heap on the score.
    window_count = 0
    for blocks in block_maps:
        windows, scores = layout.get_window_view(blocks), score_windows(blocks).ravel()
        min_score = heap[0][0] if len(heap) == _NEGATIVES_PER_ROUND else -np.inf
        for index in np.flatnonzero(scores > min_score).tolist():
            if window_count + index not in known_negatives:
                descriptor = windows[divmod(index, windows.shape[1])].flatten()
                heapq.heappush(heap, (scores[index], window_count + index, descriptor))
                if len(heap) > _NEGATIVES_PER_ROUND:
                    heapq.heappop(heap)
        window_count += len(scores)
    return {scan_index: descriptor for _, scan_index, descriptor in heap}


def _fit_svm(positives: list[np.ndarray], negatives: list[np.ndarray], cost: float) -> LinearModel:
    if not positives or not negatives:
        raise InputError("Training needs at least one person and one background.")
    samples = np.array(positives + negatives, np.float64)
    # Normalised, so that the same C suits every layout.
    mean = samples.mean(axis=0)
    samples -= mean
    rms_norm = np.linalg.norm(samples) / np.sqrt(len(samples)) or 1.0
    samples /= rms_norm
    svm = LinearSVC(
        C=cost, dual=True, tol=_TOLERANCE, intercept_scaling=_INTERCEPT_SCALING, random_state=0
    )
    svm.fit(samples, np.arange(len(samples)) < len(positives))
    weights = svm.coef_[0] / rms_norm
    return LinearModel(weights.astype(np.float32), float(svm.intercept_[0] - weights @ mean))
