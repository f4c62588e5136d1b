"""Thumbnails of a run's worst frames, selected in one pass over the video."""

from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from tracker.box import Box, box_iou
from tracker.drawing.annotators import AnnotatedBox, BoxAnnotator
from tracker.drawing.surface import BgrSurface
from tracker.evaluation.metrics import MISS_IOU, compute_centre_error
from tracker.video.frames import Frame, get_image_size, resize_image

_LONGER_SIDE_PX = 320
_MAX_COORDINATE_PX = 4 * _LONGER_SIDE_PX  # OpenCV's drawing functions take 32-bit integers.
_JPEG_QUALITY = 75
_GROUND_TRUTH_BGR, _PREDICTION_BGR = (80, 230, 60), (200, 40, 255)


class Thumbnail(msgspec.Struct, frozen=True):
    """A downscaled frame that shows the predicted box and the ground-truth box."""

    frame_index: int
    caption: str
    jpeg: bytes


class _ScoredFrame(NamedTuple):
    frame: Frame
    box: np.ndarray
    true_box: np.ndarray
    error_px: float


class WorstFrameSelector:
    """Retains the frame of the first miss and the frame of the largest centre error."""

    def __init__(self) -> None:
        self._first_miss: Thumbnail | None = None
        self._largest_error: _ScoredFrame | None = None

    def update(self, frames: list[Frame], boxes: np.ndarray, true_boxes: np.ndarray) -> None:
        """Process the next `frames`, with their (len(frames), 4) `boxes` and `true_boxes`."""
        errors = np.nan_to_num(compute_centre_error(boxes, true_boxes), nan=-1)

        def get_scored_frame(index: np.intp) -> _ScoredFrame:
            return _ScoredFrame(frames[index], boxes[index], true_boxes[index], errors[index])

        if errors.max() > (self._largest_error.error_px if self._largest_error else -1):
            self._largest_error = get_scored_frame(errors.argmax())
        if self._first_miss is None and (is_miss := box_iou(boxes, true_boxes) < MISS_IOU).any():
            self._first_miss = _render_thumbnail(get_scored_frame(is_miss.argmax()), "first miss")

    def render_thumbnails(self) -> list[Thumbnail]:
        """Return the thumbnails of the first miss, if any, and of the largest error."""
        thumbnails = [self._first_miss] if self._first_miss else []
        if self._largest_error:
            thumbnails.append(_render_thumbnail(self._largest_error, "largest error"))
        return thumbnails


def _render_thumbnail(scored: _ScoredFrame, label: str) -> Thumbnail:
    width, height = get_image_size(scored.frame.image)
    scale = _LONGER_SIDE_PX / max(width, height)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    image = resize_image(scored.frame.image, size).copy()
    boxes = np.multiply([scored.true_box, scored.box], scale)
    truth, prediction = boxes.clip(-_MAX_COORDINATE_PX, _MAX_COORDINATE_PX).tolist()
    objects = (
        AnnotatedBox(Box(*truth), _GROUND_TRUTH_BGR),
        AnnotatedBox(Box(*prediction), _PREDICTION_BGR),
    )
    BoxAnnotator(2, has_border=False).annotate(BgrSurface(image), objects)
    jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
    return Thumbnail(scored.frame.index, f"{label}, {scored.error_px:.0f} px", jpeg.tobytes())
