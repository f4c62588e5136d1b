"""An adapter for the got10k toolkit's experiments. Importing it requires that toolkit."""

import cv2
import got10k.trackers
import numpy as np
from PIL.Image import Image

from tracker.config import Config
from tracker.tracking.tracker import Tracker, warm_up


class Got10kTracker(got10k.trackers.Tracker):
    """`Tracker` behind got10k's interface. Boxes keep the data set's coordinate origin.

    Args:
        config: The tracker's settings; the defaults if None.
        name: The name under which the toolkit stores results; `config.method` if None.
    """

    def __init__(self, config: Config | None = None, name: str | None = None) -> None:
        config = config or Config()
        super().__init__(name or config.method, is_deterministic=True)
        warm_up(config)
        self._tracker = Tracker(config)

    def init(self, image: Image, box: np.ndarray) -> None:
        """Initialise the tracker on `box`: (4,) x, y, width and height, in pixels."""
        self._tracker.init(_convert_to_bgr(image), box)

    def update(self, image: Image) -> np.ndarray:
        """Return the predicted box in `image`: (4,) x, y, width and height, in pixels."""
        return np.array(self._tracker.update(_convert_to_bgr(image)).box)


def _convert_to_bgr(image: Image) -> np.ndarray:
    return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)
