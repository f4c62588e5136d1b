"""How well a tracker's state and confidence predict its accuracy, with all frames pooled."""

import msgspec
import numpy as np

from tracker.evaluation.metrics import MISS_IOU, SUCCESS_IOU


class CalibrationBin(msgspec.Struct, frozen=True):
    """The frames whose confidence rounds to one multiple of 0.1.

    Attributes:
        confidence: The centre of the bin.
        frame_count: The number of frames in the bin.
        success_rate: The fraction of them that are successes.
        failure_rate: The fraction that are misses, or in which the target is absent.
    """

    confidence: float
    frame_count: int = msgspec.field(name="frames")
    success_rate: float = msgspec.field(name="right")
    failure_rate: float = msgspec.field(name="wrong")


class StateReliability(msgspec.Struct, frozen=True):
    """The fraction of each class of frame whose state is "tracking"; None for an empty class."""

    tracking_rate_on_success: float | None = msgspec.field(name="when_right")
    tracking_rate_on_absence: float | None = msgspec.field(name="when_absent")
    tracking_rate_on_miss: float | None = msgspec.field(name="when_missed")
    calibration: list[CalibrationBin]


def compute_state_reliability(
    is_tracking: np.ndarray, confidence: np.ndarray, ious: np.ndarray
) -> StateReliability:
    """Compare the reported state and confidence with the IoU.

    Args:
        is_tracking: (frames,) whether the state is "tracking".
        confidence: (frames,); clipped to [0, 1].
        ious: (frames,) IoU with the ground truth; NaN where the target is absent.

    Returns:
        The tracking rates, and the non-empty calibration bins in ascending order.
    """
    is_success, is_absent, is_miss = ious > SUCCESS_IOU, np.isnan(ious), ious < MISS_IOU
    calibration = []
    bin_indices = np.round(10 * confidence.clip(0, 1))
    for bin_index in np.unique(bin_indices).tolist():
        in_bin = bin_indices == bin_index
        rates = (float(mask[in_bin].mean()) for mask in (is_success, is_absent | is_miss))
        calibration.append(CalibrationBin(bin_index / 10, int(in_bin.sum()), *rates))

    def compute_tracking_rate(mask: np.ndarray) -> float | None:
        return float(is_tracking[mask].mean()) if mask.any() else None

    return StateReliability(
        tracking_rate_on_success=compute_tracking_rate(is_success),
        tracking_rate_on_absence=compute_tracking_rate(is_absent),
        tracking_rate_on_miss=compute_tracking_rate(is_miss),
        calibration=calibration,
    )
