"""The person detector's descriptor: log-covariances of blocks of the L2ECM image."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tracker.errors import InputError
from tracker.features.cues import DEFAULT_CUES, compute_cue_planes, validate_cues
from tracker.features.intensity import normalise_image
from tracker.features.windows import (
    Windows,
    compute_window_statistics,
    get_packed_size,
    make_inner_windows,
)
from tracker.kernels.logarithm import MAX_MATRIX_SIZE
from tracker.recognition.descriptors import convert_to_grey, require_size

WINDOW_WIDTH, WINDOW_HEIGHT = 64, 128
SCAN_STRIDE = 8
# Pixels of context around a training window, and by which a window may overhang the image.
MARGIN = 16
_EXAMPLE_WIDTH, _EXAMPLE_HEIGHT = WINDOW_WIDTH + 2 * MARGIN, WINDOW_HEIGHT + 2 * MARGIN

_L2ECM_STRIDE = 2
_L2ECM_EPSILON, _L2ECM_RELATIVE_EPSILON = 1e-5, 0.05
_BLOCK_EPSILON = 1e-2
_POSITION_PER_PIXEL = 1 / 8  # Gives x and y about the variance of the other channels.


@dataclass(frozen=True)
class Layout:
    """The grid of blocks in a 64×128 window, and the features of each block."""

    cues: tuple[str, ...] = ("Ix", "Iy")
    window: int = 4
    """The side of the L2ECM covariance window, in pixels."""
    block: int = 16
    """The side of a block in pixels. It, `step_x` and `step_y` are multiples of `SCAN_STRIDE`."""
    step_x: int = 8
    step_y: int = 8
    first_order: bool = True
    """Also use the cues' local means and x and y as channels, and append each block's means."""

    def __post_init__(self) -> None:
        validate_cues(self.cues)
        if self.channel_count > MAX_MATRIX_SIZE:
            raise InputError(
                f"`cues` gives {self.channel_count} channels; the limit is {MAX_MATRIX_SIZE}."
            )
        divisors = {"window": 2, "block": SCAN_STRIDE, "step_x": SCAN_STRIDE, "step_y": SCAN_STRIDE}
        for name, divisor in divisors.items():
            value = getattr(self, name)
            if value not in range(divisor, WINDOW_WIDTH + 1, divisor):
                raise InputError(
                    f"`{name}` must be a multiple of {divisor} up to {WINDOW_WIDTH}, not {value}."
                )

    @property
    def channel_count(self) -> int:
        """The dimension of a block's covariance matrix."""
        return get_packed_size(len(self.cues)) + self.first_order * (len(self.cues) + 2)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The rows and columns of blocks in a window, and the length of a block's descriptor."""
        return (
            (WINDOW_HEIGHT - self.block) // self.step_y + 1,
            (WINDOW_WIDTH - self.block) // self.step_x + 1,
            get_packed_size(self.channel_count) + self.first_order * (self.channel_count - 2),
        )

    @property
    def length(self) -> int:
        """The length of a window's descriptor."""
        return math.prod(self.shape)

    def compute_block_map(self, grey: np.ndarray) -> np.ndarray:
        """Describe every block of an image, at a stride of `SCAN_STRIDE`.

        Args:
            grey: Float32 (H, W) from `compress_gamma`.

        Returns:
            The block map, float32 (rows, columns, block length).
        """
        planes = self._compute_l2ecm_planes(grey)
        side, step = self.block // _L2ECM_STRIDE, SCAN_STRIDE // _L2ECM_STRIDE
        grid = make_inner_windows(planes, (side, side), (step, step))
        blocks = compute_window_statistics(
            planes, *grid, epsilon=_BLOCK_EPSILON, means=self.first_order
        )
        return blocks[..., : self.shape[2]]  # The means of x and y are uninformative.

    def get_window_view(self, blocks: np.ndarray) -> np.ndarray:
        """Return a view of a block map by detection window, (rows, columns, *shape)."""
        span = [(side - self.block) // SCAN_STRIDE + 1 for side in (WINDOW_HEIGHT, WINDOW_WIDTH)]
        view = np.moveaxis(sliding_window_view(blocks, span, axis=(0, 1)), 2, -1)
        return view[:, :, :: self.step_y // SCAN_STRIDE, :: self.step_x // SCAN_STRIDE]

    def score_windows(self, blocks: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the dot product of `weights` with each window of a block map, (rows, columns)."""
        # One matrix product scores every block at each of its possible positions in a window.
        rows, columns, block_length = self.shape
        block_scores = weights.reshape(-1, block_length) @ blocks.reshape(-1, block_length).T
        by_position = np.moveaxis(block_scores.reshape(-1, *blocks.shape[:2]), 0, -1)
        windows = self.get_window_view(by_position)
        return np.einsum("yxijij->yx", windows.reshape(*windows.shape[:4], rows, columns))

    def describe_example(self, example: np.ndarray) -> np.ndarray:
        """Return the descriptor, (length,), of the central window of an example image."""
        grey = compress_gamma(example)
        check_example_size(grey)
        extra_y, extra_x = _EXAMPLE_HEIGHT - grey.shape[0], _EXAMPLE_WIDTH - grey.shape[1]
        padding = [(extra // 2, extra - extra // 2) for extra in (extra_y, extra_x)]
        centre = MARGIN // SCAN_STRIDE
        return self.get_window_view(self.compute_block_map(np.pad(grey, padding, "edge")))[
            centre, centre
        ].ravel()

    def _compute_l2ecm_planes(self, grey: np.ndarray) -> np.ndarray:
        corner = (_L2ECM_STRIDE - self.window) // 2
        shape = grey.shape[0] // _L2ECM_STRIDE, grey.shape[1] // _L2ECM_STRIDE
        planes = np.empty((self.channel_count, *shape), np.float32)
        compute_window_statistics(
            compute_cue_planes(grey, self.cues),
            Windows(corner, corner, self.window, self.window, _L2ECM_STRIDE, _L2ECM_STRIDE),
            shape,
            epsilon=_L2ECM_EPSILON,
            relative_epsilon=_L2ECM_RELATIVE_EPSILON,
            means=self.first_order,
            planar=True,
            out=planes[:-2] if self.first_order else planes,
        )
        if not self.first_order:
            return planes
        cue_count = len(self.cues)
        # Divided by their local RMS, the means encode edge orientation but not contrast.
        means = planes[-2 - cue_count : -2]
        log_variance = sum(planes[get_packed_size(i + 1) - 1] for i in range(cue_count)) / cue_count
        means /= np.sqrt(sum(np.square(means)) / cue_count + np.exp(log_variance))
        planes[-2] = np.arange(shape[0])[:, None] * (_L2ECM_STRIDE * _POSITION_PER_PIXEL)
        planes[-1] = np.arange(shape[1]) * (_L2ECM_STRIDE * _POSITION_PER_PIXEL)
        return planes


LAYOUTS = frozendict(
    {
        "dense": Layout(),
        "paper": Layout(DEFAULT_CUES, window=4, block=32, step_x=16, step_y=32, first_order=False),
    }
)


def compress_gamma(image: np.ndarray) -> np.ndarray:
    """Return the square root of the grey levels in [0, 1], for robustness to illumination."""
    return np.sqrt(np.maximum(convert_to_grey(normalise_image(image)), 0))


def check_example_size(image: np.ndarray, name: str = "The image") -> None:
    """Raise InputError, calling the image `name`, unless it is from 64×128 to 96×160 pixels."""
    require_size(image, WINDOW_WIDTH, WINDOW_HEIGHT, name)
    if image.shape[1] > _EXAMPLE_WIDTH or image.shape[0] > _EXAMPLE_HEIGHT:
        raise InputError(
            f"{name} is {image.shape[1]}x{image.shape[0]} pixels, but an example may be at most "
            f"{_EXAMPLE_WIDTH}x{_EXAMPLE_HEIGHT}, with the person in its central "
            f"{WINDOW_WIDTH}x{WINDOW_HEIGHT}."
        )
