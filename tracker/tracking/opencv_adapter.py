"""An adapter from `Tracker` to the interface of OpenCV's trackers."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from tracker.config import Config
from tracker.tracking.result import State
from tracker.tracking.tracker import Tracker


class OpenCVTracker:
    """A drop-in replacement for `cv2.TrackerCSRT` and OpenCV's other trackers.

    Args:
        config: The settings; the defaults if None.
        method: Overrides `config.method`.
    """

    def __init__(self, config: Config | None = None, *, method: str | None = None) -> None:
        self.tracker = Tracker(config, method=method)
        self._confidence = 0.0

    @classmethod
    def create(cls, config: Config | None = None, *, method: str | None = None) -> Self:
        """Construct a tracker, as OpenCV's factory methods do."""
        return cls(config, method=method)

    def init(self, image: np.ndarray, boundingBox: Iterable[float]) -> bool:
        """Start tracking a target.

        Args:
            image: A grey, BGR or BGRA frame.
            boundingBox: The target's x, y, width and height, in pixels.

        Returns:
            Always True, as programs written for `cv2.legacy` expect.

        Raises:
            InputError: If `image` or `boundingBox` is invalid.
        """
        self._confidence = self.tracker.init(image, boundingBox).confidence
        return True

    def update(self, image: np.ndarray) -> tuple[bool, tuple[int, int, int, int]]:
        """Locate the target in the next frame.

        Args:
            image: A grey, BGR or BGRA frame.

        Returns:
            True and the integer x, y, width and height, clipped to `image`; or False and zeros if
            the target is lost or outside `image`.
        """
        box, self._confidence, state = self.tracker.update(image)
        pixel_box = box.clipped(image.shape[1], image.shape[0]).rounded()
        if state is State.LOST or 0 in pixel_box[2:]:
            return False, (0, 0, 0, 0)
        return True, pixel_box

    def getTrackingScore(self) -> float:
        """Return the latest confidence, from 0 to 1."""
        return self._confidence
