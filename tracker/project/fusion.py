"""Fuses the forward and backward tracklets between two keyframes into one track."""

import math

import numpy as np

from tracker.box import box_iou
from tracker.project.track import STATE_CODES, Track
from tracker.tracking.result import State

AGREEMENT_IOU = 0.3
"""Above this IoU, the two tracklets are considered to follow the same object."""
BLEND_MARGIN = 0.15
"""Within this distance of `AGREEMENT_IOU`, averaging fades into selection, for continuity."""
MIN_CONFIDENCE = 0.02
ENDPOINT_WEIGHT = 2.0
"""The log-odds per frame in favour of a tracklet that ends on the other keyframe's box."""
COINCIDENCE_WEIGHT = 30.0
"""The log-odds in favour of switching tracklets on a frame where they coincide."""
TRANSITION_FRAMES_PER_BOX_SIZE = 4
"""The length of the transition between the tracklets, per box size of their distance."""
MAX_TRANSITION_FRAMES = 12
MAX_DISAGREEMENT_CONFIDENCE = 0.5


def fuse_tracklets(forward: Track, backward: Track) -> Track:
    """Fuse two tracklets that cover the same frames.

    Where they agree, the boxes are averaged, weighted by confidence and by proximity to each
    tracklet's keyframe. Elsewhere the result follows `forward` up to one switch frame, and
    `backward` after it.

    Args:
        forward: Tracked from the first keyframe, with a row on every frame up to the second.
        backward: Tracked from the second keyframe, in the same frame order as `forward`.

    Returns:
        A track of the same length, uncertain or lost wherever the tracklets disagree.
    """
    offsets = np.arange(len(forward))
    iou = box_iou(forward.boxes, backward.boxes)
    agrees = iou > AGREEMENT_IOU
    confidences = np.maximum([forward.confidence, backward.confidence], MIN_CONFIDENCE)
    switch = _find_switch_offset(confidences, iou)
    selection = np.interp(offsets, _find_transition(forward, backward, switch), (0, 1))
    weights = confidences * [offsets[::-1], offsets]
    blend = np.interp(iou, (AGREEMENT_IOU - BLEND_MARGIN, AGREEMENT_IOU + BLEND_MARGIN), (0, 1))
    backward_weight = (blend * weights[1] / weights.sum(axis=0) + (1 - blend) * selection)[:, None]
    boxes = (1 - backward_weight) * forward.boxes + backward_weight * backward.boxes

    selected_confidence = np.where(offsets > switch, backward.confidence, forward.confidence)
    selected_codes = np.where(offsets > switch, backward.state_codes, forward.state_codes)
    confidence = np.where(
        agrees,
        np.maximum(forward.confidence, backward.confidence),
        np.minimum(selected_confidence, MAX_DISAGREEMENT_CONFIDENCE),
    )
    # A lower state code is more confident.
    codes = np.where(
        agrees,
        np.minimum(forward.state_codes, backward.state_codes),
        np.maximum(selected_codes, STATE_CODES[State.UNCERTAIN]),
    )
    return Track(boxes, confidence, codes)


def _find_switch_offset(confidences: np.ndarray, iou: np.ndarray) -> int:
    """Return the last offset at which the forward tracklet is preferred."""
    endpoint_score = ENDPOINT_WEIGHT * (iou[-1] - iou[0])
    log_ratio = np.log(confidences[0] / confidences[1])
    forward_score = (log_ratio + endpoint_score) * (iou <= AGREEMENT_IOU)
    coincidence_score = COINCIDENCE_WEIGHT * np.maximum(iou[:-1], iou[1:])
    return int((np.cumsum(forward_score)[:-1] + coincidence_score).argmax())


def _find_transition(forward: Track, backward: Track, switch: int) -> tuple[float, float]:
    """Return the offsets around `switch` between which the two tracklets are interpolated."""
    forward_result, backward_result, last = forward[switch], backward[switch], len(forward) - 1
    assert forward_result and backward_result
    box_size = math.sqrt(max(forward_result.box.width * forward_result.box.height, 1))
    distance = math.dist(forward_result.box.centre, backward_result.box.centre) / box_size
    length = min(1 + TRANSITION_FRAMES_PER_BOX_SIZE * distance, MAX_TRANSITION_FRAMES, last)
    start = min(max(switch + (1 - length) / 2, 0), last - length)
    return start, start + length
