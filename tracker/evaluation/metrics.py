"""Tracking metrics, as defined in docs/evaluation.md.

Boxes are (frames, 4) arrays of x, y, width and height, in pixels. A NaN row in the ground truth is
a frame without a visible target, and is excluded. No function modifies its arguments.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.stats import bootstrap

from tracker.box import box_iou, get_centres, is_visible
from tracker.errors import InputError

IOU_THRESHOLDS = np.linspace(0, 1, 21)
DISTANCE_THRESHOLDS_PX = np.arange(51)
NORMALISED_THRESHOLDS = np.linspace(0, 0.5, 51)
PRECISION_THRESHOLD_PX = 20
SUCCESS_IOU = 0.5
"""A frame is a success if its IoU is above this."""
MISS_IOU = 0.1
"""A frame is a miss if its IoU is below this."""
MAX_CONFIDENCE_THRESHOLDS = 1000
BOOTSTRAP_RESAMPLES = 10_000
_BOOTSTRAP_BATCH_SIZE = 500  # Bounds the memory for thousands of sequences.


def compute_centre_error(boxes: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Compute the distance between box centres, ‖c − c*‖: the L2ECM paper's distance error.

    Args:
        boxes: (..., 4) predicted boxes, with centres c.
        truth: (..., 4) ground-truth boxes, with centres c*.

    Returns:
        (...) distances in pixels; NaN where either box is NaN.
    """
    return np.linalg.norm(_compute_centre_offsets(boxes, truth), axis=-1)


def compute_normalised_error(boxes: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Compute the centre error relative to the ground-truth size, ‖(c − c*) / (width*, height*)‖.

    Source: Müller et al. (2018), TrackingNet.

    Args:
        boxes: (..., 4) predicted boxes, with centres c.
        truth: (..., 4) ground-truth boxes, with centres c* and sizes (width*, height*).

    Returns:
        (...) dimensionless distances; NaN where either box is NaN.
    """
    offsets = _compute_centre_offsets(boxes, truth)
    return np.linalg.norm(offsets / np.asarray(truth, float)[..., 2:], axis=-1)


class Scores(msgspec.Struct, frozen=True, kw_only=True):
    """The one-pass evaluation scores of a track, or the average of several tracks' scores.

    Attributes:
        frames: The number of frames with a visible target.
        successful_frames: The number of those with an IoU above `SUCCESS_IOU`.
        error_mean_px: The mean centre error.
        error_std_px: The standard deviation of the centre error.
        success_auc: The mean of `success_curve`.
        precision: `precision_curve` at `PRECISION_THRESHOLD_PX`.
        normalised_precision: The area under the normalised precision curve, in [0, 1].
        success_curve: The fraction of frames with an IoU above each of `IOU_THRESHOLDS`.
        precision_curve: The fraction of frames within each of `DISTANCE_THRESHOLDS_PX`.
    """

    frames: int
    successful_frames: int
    error_mean_px: float
    error_std_px: float
    success_auc: float
    precision: float
    normalised_precision: float
    success_curve: list[float]
    precision_curve: list[float]


def score(boxes: ArrayLike, truth: ArrayLike) -> Scores:
    """Compute the one-pass evaluation scores of a track, over the frames with a visible target.

        success AUC = the mean over t = 0, 0.05, …, 1 of the fraction of frames with IoU > t
        precision = the fraction of frames with centre error ≤ 20 px

    Source: Wu, Lim and Yang (2013), "Online Object Tracking: A Benchmark".

    Args:
        boxes: (frames, 4) predicted boxes. They must be finite wherever `truth` is.
        truth: (frames, 4) ground-truth boxes; NaN where the target is not visible.

    Returns:
        The scores and their curves.

    Raises:
        InputError: A shape is wrong, no target is visible, a prediction is missing, or a
            ground-truth box has no area.
    """
    boxes, truth = np.asarray(boxes, float), np.asarray(truth, float)
    if truth.shape[1:] != (4,):
        raise InputError(f"`truth` must have shape (frames, 4), not {truth.shape}.")
    if boxes.shape != truth.shape:
        raise InputError(f"`boxes` has shape {boxes.shape}, but `truth` has shape {truth.shape}.")
    visible = is_visible(truth)
    if not visible.any():
        raise InputError(f"`truth` has no visible target in any of its {len(truth)} rows.")
    # A NaN IoU sorts last, so it would exceed every threshold.
    if (missing := visible & ~is_visible(boxes)).any():
        raise InputError(
            f"`boxes` has no finite box in row {missing.argmax()}, where the target is visible; "
            "repeat the previous box."
        )
    if (empty := visible & (truth[:, 2:] <= 0).any(axis=1)).any():
        raise InputError(
            f"Row {empty.argmax()} of `truth` has no area; use NaN where there is no target."
        )
    boxes, truth = boxes[visible], truth[visible]
    ious, errors = box_iou(boxes, truth), compute_centre_error(boxes, truth)
    success_curve = 1 - _compute_cdf(ious, IOU_THRESHOLDS)
    precision_curve = _compute_cdf(errors, DISTANCE_THRESHOLDS_PX)
    normalised_curve = _compute_cdf(compute_normalised_error(boxes, truth), NORMALISED_THRESHOLDS)
    return Scores(
        frames=len(truth),
        successful_frames=int((ious > SUCCESS_IOU).sum()),
        error_mean_px=float(errors.mean()),
        error_std_px=float(errors.std()),
        success_auc=float(success_curve.mean()),
        precision=float(precision_curve[PRECISION_THRESHOLD_PX]),
        normalised_precision=float(normalised_curve.mean()),
        success_curve=success_curve.tolist(),
        precision_curve=precision_curve.tolist(),
    )


def average_scores(track_scores: Sequence[Scores]) -> Scores:
    """Average the scores of several tracks with equal weights, regardless of their lengths.

    Args:
        track_scores: The scores of at least one track.

    Returns:
        The mean of each score and curve, and the sum of each frame count.
    """
    averages = {}
    for field in msgspec.structs.fields(Scores):
        aggregate = np.sum if field.type is int else np.mean
        values = [getattr(scores, field.name) for scores in track_scores]
        averages[field.name] = aggregate(values, axis=0).tolist()
    return Scores(**averages)


class LongTermScores(msgspec.Struct, frozen=True):
    """Long-term tracking scores, at the confidence `threshold` that maximises the F-score."""

    precision: float
    recall: float
    f_score: float
    threshold: float


class ScoredPredictions(NamedTuple):
    """One track's predictions on the labelled frames.

    Attributes:
        confidence: (frames,); minus infinity where the tracker returned no box.
        ious: (frames,) IoU with the ground truth; NaN where the target is absent.
    """

    confidence: np.ndarray
    ious: np.ndarray


def compute_long_term_scores(tracks: Sequence[ScoredPredictions]) -> LongTermScores:
    """Compute VOT's long-term measures at the confidence threshold τ that maximises F.

        P = Σ IoU / predictions, R = Σ IoU / frames with a target, F = 2PR / (P + R)

    Only predictions with confidence ≥ τ count. P and R are averaged over tracks before F.
    Source: Lukežič et al. (2018), "Now you see me".

    Args:
        tracks: The predictions of at least one track.

    Returns:
        P, R, F and τ.
    """
    confidences = np.concatenate([track.confidence for track in tracks])
    thresholds = np.unique(confidences[np.isfinite(confidences)])
    if len(thresholds) > MAX_CONFIDENCE_THRESHOLDS:
        thresholds = np.quantile(thresholds, np.linspace(0, 1, MAX_CONFIDENCE_THRESHOLDS))
    curves = [_compute_precision_recall(track, thresholds) for track in tracks]
    precision, recall = np.mean(curves, axis=0)
    f_score = 2 * precision * recall / np.maximum(precision + recall, np.finfo(float).tiny)
    best_index = f_score.argmax()
    return LongTermScores(
        *(float(values[best_index]) for values in (precision, recall, f_score, thresholds))
    )


def compute_bootstrap_interval(values: ArrayLike, seed: int = 0) -> tuple[float, float]:
    """Compute the 95% percentile bootstrap confidence interval of the mean.

    Args:
        values: (sequences,) scores, or differences between two methods' scores.
        seed: The seed of the resampling.

    Returns:
        The 2.5th and 97.5th percentiles of the means of `BOOTSTRAP_RESAMPLES` resamples.
    """
    low, high = bootstrap(
        [np.asarray(values, float)],
        np.mean,
        n_resamples=BOOTSTRAP_RESAMPLES,
        batch=_BOOTSTRAP_BATCH_SIZE,
        method="percentile",
        rng=seed,
    ).confidence_interval
    return float(low), float(high)


def _compute_precision_recall(
    track: ScoredPredictions, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    descending = np.argsort(-track.confidence, kind="stable")
    prediction_counts = np.searchsorted(-track.confidence[descending], -thresholds, side="right")
    iou_sums = np.r_[0, np.nancumsum(track.ious[descending])][prediction_counts]
    precision = np.where(prediction_counts > 0, iou_sums / np.maximum(prediction_counts, 1), 1)
    return precision, iou_sums / np.isfinite(track.ious).sum()


def _compute_centre_offsets(boxes: ArrayLike, truth: ArrayLike) -> np.ndarray:
    return get_centres(np.asarray(boxes, float)) - get_centres(np.asarray(truth, float))


def _compute_cdf(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the fraction of `values` that are at most each threshold."""
    return np.searchsorted(np.sort(values), thresholds, side="right") / len(values)
