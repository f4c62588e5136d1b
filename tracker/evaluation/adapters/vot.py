"""An adapter for the VOT toolkit's Python protocol."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from tracker.box import Box
from tracker.config import Config, load_config, resolve_config
from tracker.tracking.tracker import Tracker, warm_up
from tracker.video.images import read_image

type VotStatus = tuple[tuple[float, ...], dict[str, float]]
"""A box (x, y, width and height, in pixels) and its properties, which hold the confidence."""


class VotTracker:
    """`Tracker` for `protocol = python`, `command = tracker.evaluation.adapters.vot:VotTracker`.

    Args:
        method: The name of a tracking method, which overrides that of `config`.
        config: The path of a settings file; the defaults if None.
    """

    def __init__(self, method: str | None = None, config: str | Path | None = None) -> None:
        settings = resolve_config(load_config(config) if config else Config(), method)
        warm_up(settings)
        self._tracker = Tracker(settings)

    def init(self, frame: str, target: tuple[Any, dict]) -> VotStatus:
        """Initialise on the image at path `frame`, from `target`: a region and its properties."""
        result = self._tracker.init(read_image(frame), _get_bounding_box(target[0]))
        return tuple(result.box), {"confidence": result.confidence}

    def update(self, frame: str) -> VotStatus:
        """Return the prediction for the image at path `frame`."""
        result = self._tracker.update(read_image(frame))
        return tuple(result.box), {"confidence": result.confidence}


def _get_bounding_box(region: Any) -> Box:
    """VOT passes a rectangle as a tuple, a polygon as a list of points and a mask as an array."""
    if isinstance(region, np.ndarray):
        return Box(*cv2.boundingRect((region > 0).astype(np.uint8)))
    if isinstance(region, list):
        return Box.from_corners(*np.min(region, axis=0), *np.max(region, axis=0))
    return Box(*region)
