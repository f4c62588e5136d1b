"""A deterministic synthetic scene with exact ground truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tracker.box import Box
from tracker.errors import InputError
from tracker.evaluation.scenes import sprites

MIN_VISIBLE_FRACTION = 0.2
"""The ground truth is NaN while less than this fraction of the target's width is visible."""
MIN_SIDE_PX = 32

_MAX_SCALE_INCREASE = 0.55
_MAX_DIMMING = 0.45
_NOISE_AMPLITUDE = 3
# Each frame crops its sensor noise from one precomputed image, at one of this many row offsets.
_NOISE_OFFSET_COUNT = 64
# A taller background is upscaled from this height, which bounds the time and memory to render it.
_MAX_BACKGROUND_HEIGHT = 720
_PAN_AMPLITUDE = 0.03  # A fraction of the frame width.
# The occluder's width, as a multiple of the target's maximum width.
_PARTIAL_OCCLUDER_WIDTH, _FULL_OCCLUDER_WIDTH = 0.3, 1.9


class _Layers(NamedTuple):
    background: np.ndarray
    target: np.ndarray
    distractor: np.ndarray
    occluder: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Scene:
    """A hot-air balloon over hills. Iterating yields BGR frames, which are rendered on demand.

    In each period the target crosses the frame and returns, passing behind a tower twice.

    Attributes:
        seed: The seed of the textures, the noise and the trajectory; at least 0.
        width: The frame width, in pixels; at least `MIN_SIDE_PX`.
        height: The frame height, in pixels; at least `MIN_SIDE_PX`.
        length: The number of frames.
        period: The number of frames after which the motion repeats.
        fps: The nominal frame rate.
        target_height: The target's initial height, as a fraction of the frame's shorter side.
        scale_change: Whether the target grows and shrinks.
        lighting_change: Whether the illumination dims and recovers.
        occluder: Whether a tower partly occludes the target.
        distractor: Whether there is a distractor: a second balloon in the same colours.
        full_occlusion: Whether the tower is wide enough to occlude the whole target.
        leaves_frame: Whether the target exits on the right, and re-enters on the left at another
            height.
    """

    seed: int = 0
    width: int = 640
    height: int = 360
    length: int = 300
    period: int = 300
    fps: float = 30.0
    target_height: float = 0.18
    scale_change: bool = True
    lighting_change: bool = True
    occluder: bool = True
    distractor: bool = True
    full_occlusion: bool = False
    leaves_frame: bool = False

    def __post_init__(self) -> None:
        minimums = {
            "width": MIN_SIDE_PX,
            "height": MIN_SIDE_PX,
            "length": 1,
            "period": 1,
            "seed": 0,
        }
        for name, minimum in minimums.items():
            if (value := getattr(self, name)) < minimum:
                raise InputError(f"A scene's {name} must be at least {minimum}, not {value}.")

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.render_frame, range(self.length))

    @property
    def first_box(self) -> Box:
        """The target's box in frame 0."""
        return self.get_box(0)

    @cached_property
    def ground_truth(self) -> np.ndarray:
        """(length, 4) 0-based x, y, width and height; NaN while the target is not visible."""
        boxes = np.array([self.get_box(index) for index in range(self.length)])
        visible_fractions = np.array([self._get_visible_fraction(Box(*box)) for box in boxes])
        boxes[visible_fractions < MIN_VISIBLE_FRACTION] = np.nan
        return boxes

    def get_box(self, index: int) -> Box:
        """Return the target's box in frame `index`, in pixels, whether or not it is visible."""
        phase = 2 * np.pi * index / self.period
        scale = 1 + self.scale_change * _MAX_SCALE_INCREASE * np.sin(phase / 2) ** 2
        x = 0.5 - 0.35 * np.cos(phase)
        y = 0.5 + 0.16 * np.sin(phase + self.seed) + 0.04 * np.sin(3 * phase)
        if self.leaves_frame:
            margin = self._max_target_width / self.width / 2 + 0.06
            span = 1 + 2 * margin
            crossing_count, x = divmod(1.5 * span * index / self.period + 0.15 + margin, span)
            x -= margin
            y = 0.35 + 0.3 * (crossing_count % 2) + 0.05 * np.sin(2 * phase + self.seed)
        return self._create_balloon_box(x, y, self._initial_target_height * scale)

    def render_frame(self, index: int) -> np.ndarray:
        """Render one frame. The result does not depend on the order of calls.

        Args:
            index: The 0-based frame.

        Returns:
            A (height, width, 3) uint8 BGR image.
        """
        layers, phase = self._layers, 2 * np.pi * index / self.period
        pan_offset = round(_PAN_AMPLITUDE * self.width * (1 + np.sin(phase)))
        image = layers.background[:, pan_offset : pan_offset + self.width].copy()
        if self.distractor:
            x, y = 0.78 + 0.08 * np.cos(phase), 0.3 + 0.06 * np.sin(phase + self.seed)
            distractor_box = self._create_balloon_box(x, y, 1.15 * self._initial_target_height)
            _composite_sprite(image, layers.distractor, distractor_box)
        _composite_sprite(image, layers.target, self.get_box(index))
        if self._occluder_box.width:
            _composite_sprite(image, layers.occluder, self._occluder_box)
        dimming = self.lighting_change * _MAX_DIMMING * np.sin(phase / 2) ** 4
        noise_offset = np.random.default_rng([self.seed, index]).integers(_NOISE_OFFSET_COUNT)
        noise = layers.noise[noise_offset : noise_offset + self.height]
        return cv2.addWeighted(image, 1 - dimming, noise, 1, -128)

    def save(self, directory: str | Path) -> Path:
        """Write the scene in OTB's layout: img/*.jpg and a 1-based groundtruth_rect.txt.

        Args:
            directory: The sequence directory, which is created if necessary.

        Returns:
            `directory`.
        """
        image_directory = Path(directory, "img")
        image_directory.mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(self, start=1):
            cv2.imencode(".jpg", image)[1].tofile(image_directory / f"{number:06d}.jpg")
        one_based = np.add(self.ground_truth, (1, 1, 0, 0))
        np.savetxt(Path(directory, "groundtruth_rect.txt"), one_based, fmt="%.3f", delimiter=",")
        return Path(directory)

    @property
    def _initial_target_height(self) -> float:
        return self.target_height * min(self.width, self.height)

    @property
    def _max_target_width(self) -> float:
        max_scale = 1 + self.scale_change * _MAX_SCALE_INCREASE
        return self._initial_target_height * sprites.BALLOON_ASPECT_RATIO * max_scale

    @cached_property
    def _occluder_box(self) -> Box:
        relative_width = (
            _FULL_OCCLUDER_WIDTH if self.full_occlusion else _PARTIAL_OCCLUDER_WIDTH * self.occluder
        )
        width = relative_width * self._max_target_width
        return Box.from_centre(self.width / 2, self.height / 2, width, self.height)

    @cached_property
    def _layers(self) -> _Layers:
        rng = np.random.default_rng(self.seed)
        colours = sprites.sample_balloon_colours(rng)
        max_target_height = self._max_target_width / sprites.BALLOON_ASPECT_RATIO
        sprite_height = max(round(max_target_height), MIN_SIDE_PX)
        background_width = self.width + round(2 * _PAN_AMPLITUDE * self.width) + 1
        downscale = max(self.height / _MAX_BACKGROUND_HEIGHT, 1)
        background = sprites.render_landscape(
            round(background_width / downscale), round(self.height / downscale), rng
        )
        noise_shape = self.height + _NOISE_OFFSET_COUNT, self.width, 3
        return _Layers(
            cv2.resize(background, (background_width, self.height), interpolation=cv2.INTER_CUBIC),
            sprites.render_balloon(sprite_height, colours, 8, rng),
            sprites.render_balloon(sprite_height, colours[[1, 0, 3, 1]], 11, rng),
            sprites.render_tower(max(round(self._occluder_box.width), 2), self.height, rng),
            rng.integers(128 - _NOISE_AMPLITUDE, 129 + _NOISE_AMPLITUDE, noise_shape, np.uint8),
        )

    def _create_balloon_box(self, x: float, y: float, height: float) -> Box:
        """`x` and `y` are the normalised centre; `height` is in pixels."""
        width = height * sprites.BALLOON_ASPECT_RATIO
        return Box(*map(float, Box.from_centre(x * self.width, y * self.height, width, height)))

    def _get_visible_fraction(self, box: Box) -> float:
        clipped = box.clipped(self.width, self.height)
        left, _, right, _ = clipped.corners
        occluder_left, _, occluder_right, _ = self._occluder_box.corners
        occluded_width = max(min(right, occluder_right) - max(left, occluder_left), 0)
        return (clipped.width - occluded_width) / box.width


def _composite_sprite(image: np.ndarray, sprite: np.ndarray, box: Box) -> None:
    """Alpha-blend `sprite` into `box` of `image` in place, with sub-pixel accuracy."""
    left, top, right, bottom = map(int, box.corners)
    left, top = max(left, 0), max(top, 0)
    patch = image[top : max(bottom + 1, 0), left : max(right + 1, 0)]
    if patch.size == 0:
        return
    scale_x, scale_y = box.width / sprite.shape[1], box.height / sprite.shape[0]
    # Integer coordinates are pixel centres in OpenCV, but pixel corners in a Box.
    sprite_to_patch = [
        [scale_x, 0, box.x - left + (scale_x - 1) / 2],
        [0, scale_y, box.y - top + (scale_y - 1) / 2],
    ]
    warped = cv2.warpAffine(sprite, np.array(sprite_to_patch), patch.shape[1::-1])
    patch[:] = (patch * (1 - warped[..., 3:]) + warped[..., :3] + 0.5).clip(0, 255)
