"""LaSOT's three published scores, as computed by its toolkit (calc_seq_err_robust.m)."""

import msgspec
import numpy as np

from tracker.box import box_iou
from tracker.evaluation import metrics
from tracker.evaluation.sequences.sequence import GroundTruth

NORMALISED_THRESHOLD = 0.2


class LasotScores(msgspec.Struct, frozen=True):
    """Fractions of all frames. A frame in which the target is absent counts as a miss."""

    success_auc: float
    precision: float
    normalised_precision_at_0_2: float


def compute_lasot_scores(boxes: np.ndarray, ground_truth: GroundTruth) -> LasotScores:
    """Score (frames, 4) `boxes`, which have one row per row of `ground_truth`."""
    true_boxes = ground_truth.boxes
    # If a 1-based ground-truth box has a value ≤ 0, the toolkit sets its IoU and distance to -1,
    # which fails every IoU threshold and passes every distance threshold.
    is_valid = (true_boxes[:, :2] > -1).all(axis=1)
    always_passes = ~is_valid & ~ground_truth.absent
    ious = box_iou(boxes, true_boxes)[is_valid]
    success_rates = (ious[:, None] > metrics.IOU_THRESHOLDS).mean(axis=1)
    errors = metrics.compute_centre_error(boxes, true_boxes)
    normalised_errors = metrics.compute_normalised_error(boxes, true_boxes)
    return LasotScores(
        float(success_rates.sum() / len(boxes)),
        float(((errors <= metrics.PRECISION_THRESHOLD_PX) | always_passes).mean()),
        float(((normalised_errors <= NORMALISED_THRESHOLD) | always_passes).mean()),
    )
