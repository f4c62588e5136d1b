"""`Tracker`: validates the user's input, and delegates to the selected method."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np

from tracker.box import Box, validate_box, validate_box_in_frame
from tracker.config import Config, resolve_config
from tracker.errors import InputError, NotInitialisedError
from tracker.features.cues import validate_cues
from tracker.features.intensity import IntensityNormaliser
from tracker.tracking.centre_box import CentreBox
from tracker.tracking.hybrid import HybridTracker
from tracker.tracking.images import Pixels
from tracker.tracking.paper import PaperTracker
from tracker.tracking.patches import convert_frame_to_uint8
from tracker.tracking.result import Result, State

_METHODS: dict[str, type[HybridTracker | PaperTracker]] = {
    "hybrid": HybridTracker,
    "l2ecm": PaperTracker,
    "tuzel": PaperTracker,
}


class Tracker:
    """A deterministic single-object tracker.

    Args:
        config: The settings; the defaults if None.
        method: "hybrid", "l2ecm" or "tuzel". It overrides `config.method`.

    Raises:
        InputError: If `config` or `method` is invalid.
    """

    def __init__(self, config: Config | None = None, *, method: str | None = None) -> None:
        if not isinstance(config, Config | None):
            raise InputError(
                f"config must be a Config or None, not {config!r}; use method=NAME for a method."
            )
        self.config = resolve_config(config or Config(), method)
        validate_cues(self.config.paper.cues)
        self._levels = IntensityNormaliser()
        self._method: HybridTracker | PaperTracker | None = None

    def init(self, frame: Pixels, box: Iterable[float]) -> Result:
        """Start tracking a target, and discard any previous one.

        Args:
            frame: A (rows, columns) grey, or (rows, columns, 3 or 4) BGR or BGRA, image.
            box: The target's x, y, width and height, in pixels.

        Returns:
            `box`, with confidence 1 and the state `tracking`.

        Raises:
            InputError: If `frame` or `box` is invalid. The previous target is then kept.
        """
        levels = IntensityNormaliser()
        frame = convert_frame_to_uint8(frame, levels)
        box = validate_box_in_frame(box, frame.shape[1], frame.shape[0])
        method = _METHODS[self.config.method]
        self._levels, self._method = levels, method(self.config, frame, box)
        return Result(box, 1.0, State.TRACKING)

    def update(
        self, frame: Pixels, elapsed: int = 1, *, others: Iterable[Box | CentreBox] = ()
    ) -> Result:
        """Locate the target in the next frame.

        Args:
            frame: An image, as for `init`. Its size may differ from the previous frame's.
            elapsed: Frames since the previous call; more than 1 if frames were skipped.
            others: The `expected` boxes of other targets, whose objects `hybrid` excludes.

        Returns:
            The target's box, confidence and state.

        Raises:
            NotInitialisedError: If `init` has not been called.
            InputError: If `frame`, `elapsed` or a box in `others` is invalid.
        """
        method = self._get_initialised_method(elapsed)
        other_boxes = [
            box if type(box) is CentreBox else CentreBox.from_box(validate_box(box))
            for box in others
        ]
        return method.update(convert_frame_to_uint8(frame, self._levels), int(elapsed), other_boxes)

    def expected(self, elapsed: int = 1) -> Box:
        """Predict the target's box, without changing the tracker's state.

        Args:
            elapsed: Frames after the previous update.

        Returns:
            The box around which `update` would start its search.
        """
        return self._get_initialised_method(elapsed).expected(int(elapsed)).box

    def _get_initialised_method(self, elapsed: int) -> HybridTracker | PaperTracker:
        if self._method is None:
            raise NotInitialisedError("The tracker has no target: call init before update.")
        if not isinstance(elapsed, int | Integral) or elapsed < 1:
            raise InputError(f"elapsed must be an integer of at least 1, not {elapsed!r}.")
        return self._method

    @property
    def feature_image(self) -> np.ndarray | None:
        """The (rows, columns, channels) features of the latest search region, if any."""
        return self._method.feature_image if self._method else None

    @property
    def match_map(self) -> np.ndarray | None:
        """The (rows, columns) match scores of the latest search region; higher is better."""
        return self._method.match_map if self._method else None


def warm_up(config: Config | None = None) -> None:
    """Compile or load every kernel that tracking can call, so that no later frame is delayed.

    Args:
        config: The settings to prepare for; the defaults if None.
    """
    frame = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    tracker = Tracker(config)
    tracker.init(frame, (32, 32, 24, 24))
    for image in (frame, np.zeros_like(frame), frame):  # The black frame triggers re-detection.
        tracker.update(image)
