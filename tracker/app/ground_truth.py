"""The ground truth that a run displays, and against which it scores target 0."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tracker.app.reporter import MessageCallback
from tracker.box import is_visible
from tracker.video.frames import FrameSource
lazy from tracker.evaluation.metrics import SUCCESS_IOU, score
lazy from tracker.evaluation.sequences.sequence import (
    Sequence,
    check_frame_count,
    load_ground_truth,
)


class GroundTruthFile(NamedTuple):
    """An annotation file, with the values of --format, --object and --first-frame."""

    path: Path
    format: str | None
    object_id: str | None
    first_frame: int | None


class GroundTruth(NamedTuple):
    """The ground truth of a run, which may have none."""

    boxes: np.ndarray | None = None
    """(frames, 4): x, y, width and height from frame 0; NaN where the target is not visible."""
    check_length: Callable[[], None] = lambda: None
    """Raises if the number of frames, once they have been decoded, does not match."""

    @classmethod
    def from_file(
        cls, file: GroundTruthFile | None, source: FrameSource, show_message: MessageCallback
    ) -> GroundTruth:
        """Read `file`, if it is given, and align it with the frames of `source`."""
        if file is None:
            return cls()
        sequence = Sequence(source.name, Path(source.name), *file, source.span.end)
        aligned = load_ground_truth(sequence, source)
        show_message(f"Ground truth: {aligned.reading}")
        return cls(aligned.boxes_by_frame, partial(check_frame_count, sequence, aligned, source))

    def format_scores(self, predicted: np.ndarray) -> list[str]:
        """Return the summary's lines for `predicted`, which has the shape of `boxes`."""
        if self.boxes is None:
            return []
        self.check_length()
        is_compared = is_visible(predicted) & is_visible(self.boxes)
        if not is_compared.any():
            return ["No frame has both target 0 and a ground-truth box, so there are no scores."]
        scores = score(predicted[is_compared], self.boxes[is_compared])
        return [
            f"Distance error:    {scores.error_mean_px:.1f} ± {scores.error_std_px:.1f} px",
            f"Successful frames: {scores.successful_frames} of {scores.frames} "
            f"(IoU above {SUCCESS_IOU})",
            f"Success AUC:       {scores.success_auc:.3f}",
            f"Precision:         {scores.precision:.3f}",
        ]
