"""The boxes on the first frame of a run: from --box, --detect or --truth."""

from dataclasses import dataclass

import numpy as np

from tracker.app.reporter import MessageCallback
from tracker.box import Box, is_visible
from tracker.errors import InputError
from tracker.video.frames import Frame
lazy from tracker.recognition import detector


@dataclass(frozen=True)
class InitialBoxes:
    """The sources of the initial boxes.

    Attributes:
        boxes: The boxes that the user specified.
        detect_people: Whether to add a box for each detected person.
        ground_truth: (frames, 4) boxes, used only if neither of the above is set.
        allow_empty: Whether the run may start with no target.
    """

    boxes: list[Box]
    detect_people: bool = False
    ground_truth: np.ndarray | None = None
    allow_empty: bool = False

    def warm_up(self) -> None:
        """Compile the detector, so that the first live frame is not stale when it is tracked."""
        if self.detect_people:
            detector.detect_people(np.zeros((160, 160, 3), np.uint8))

    def find_boxes(self, frame: Frame, show_message: MessageCallback) -> list[Box]:
        """Return the boxes on `frame`; raise `InputError` if there are none and one is required."""
        boxes = list(self.boxes)
        if self.detect_people:
            detections = detector.detect_people(frame.image)
            show_message(f"People found in frame {frame.index}: {len(detections)}.")
            boxes += [detection.box for detection in detections]
        elif self.ground_truth is not None and not boxes:
            rows = self.ground_truth[frame.index : frame.index + 1]
            boxes = [Box(*row) for row in rows if is_visible(row)]
        if not (boxes or self.allow_empty):
            cause = "No person was found in" if self.detect_people else "--truth has no box on"
            raise InputError(f"{cause} frame {frame.index}: give --box, or another --start.")
        return boxes
