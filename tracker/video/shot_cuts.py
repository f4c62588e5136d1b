"""Detects shot cuts by comparing greyscale thumbnails of nearby frames."""

from collections import deque
from collections.abc import Iterable
from contextlib import closing
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tracker.video.planes import PlanarVideo
from tracker.video.source import open_source

THUMBNAIL_SIZE = 48, 36
SAMPLES_PER_THUMBNAIL_PIXEL = 4
"""Per axis. A fixed number of samples makes the cost independent of the frame size."""
DECISION_DELAY_FRAMES = 3
"""The frames compared on each side of a boundary, and therefore the longest ignored flash."""
MIN_CONTRAST = 2.0
"""In 8-bit levels. A thumbnail with a lower standard deviation is blank."""
MIN_DISTANCE = 0.3
"""One minus the correlation of the thumbnails on the two sides of a cut."""
BLOCK_SIDE, SEARCH_RADIUS = 12, 6
"""Of the motion compensation, in thumbnail pixels."""
MIN_RESIDUAL = 0.15
"""The distance that remains after motion compensation."""
MIN_RESIDUAL_RATIO = 2.0
"""Of the residual across a cut to the residuals of the consecutive frames around it."""


class _Thumbnail(NamedTuple):
    frame_index: int
    pixels: np.ndarray
    """(36, 48) float32 with zero mean and unit variance, which cancels fades and exposure."""


class ShotCutDetector:
    """Finds the cuts in a stream of frames, in constant time and memory per frame.

    A cut is a lasting change of the picture that is much larger than the changes around it, and
    that motion does not explain. Blank frames are skipped, so a fade through black is a cut only
    if another scene follows it. Dissolves, and cuts that keep the background, are not detected.
    """

    def __init__(self) -> None:
        self._before: deque[_Thumbnail] = deque(maxlen=DECISION_DELAY_FRAMES + 1)
        self._after: deque[_Thumbnail] = deque()

    def update(self, frame_index: int, image: np.ndarray) -> int | None:
        """Add the next frame.

        Args:
            frame_index: The frame's index. Indices increase, and may have gaps.
            image: (height, width, 3) BGR or (height, width) greyscale, uint8.

        Returns:
            The index of the first frame of a new shot, which is `DECISION_DELAY_FRAMES` non-blank
            frames before this one; or None.
        """
        if (pixels := _create_thumbnail(image)) is not None:
            self._after.append(_Thumbnail(frame_index, pixels))
        return self._decide_boundary() if len(self._after) > DECISION_DELAY_FRAMES else None

    def flush(self) -> list[int]:
        """Return the cuts among the undecided frames, at the end of the stream."""
        cuts = [self._decide_boundary() for _ in range(len(self._after))]
        return [cut for cut in cuts if cut is not None]

    def _decide_boundary(self) -> int | None:
        before, after = ([item.pixels for item in side] for side in (self._before, self._after))
        self._before.append(thumbnail := self._after.popleft())
        return thumbnail.frame_index if before and _is_cut(before, after) else None


def detect_shot_cuts(frames: Iterable[tuple[int, np.ndarray]]) -> list[int]:
    """Return the first frame index of each shot but the first, given (index, image) pairs."""
    detector = ShotCutDetector()
    cuts = [cut for frame in frames if (cut := detector.update(*frame)) is not None]
    return cuts + detector.flush()


def find_shot_cuts(path: str | Path, *, start: int = 0, end: int | None = None) -> list[int]:
    """Decode a recording once, and list its cuts.

    Args:
        path: A video file or a directory of images.
        start: The first frame index to examine.
        end: The exclusive upper bound, or None for the end of the recording.

    Returns:
        The first frame index of each shot but the first, in ascending order.
    """
    with (
        open_source(path, start=start, end=end, threaded=True) as source,
        closing(PlanarVideo(source, keep_hdr=False).read_frames()) as frames,
    ):
        return detect_shot_cuts((frame_index, planes[0]) for frame_index, _, planes in frames)


def _create_thumbnail(image: np.ndarray) -> np.ndarray | None:
    """Return the pixels of a `_Thumbnail`, or None if `image` is blank."""
    sample_size = [SAMPLES_PER_THUMBNAIL_PIXEL * side for side in THUMBNAIL_SIZE]
    samples = cv2.resize(image, sample_size, interpolation=cv2.INTER_NEAREST)
    if samples.ndim == 3:
        samples = cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY)
    pixels = cv2.resize(samples, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
    mean, deviation = (value.item() for value in cv2.meanStdDev(pixels))
    return (pixels - mean) / deviation if deviation >= MIN_CONTRAST else None


def _is_cut(before: list[np.ndarray], after: list[np.ndarray]) -> bool:
    """Test the boundary between two lists of consecutive thumbnails, cheapest condition first."""
    if _compute_distance(before[-1], after[0]) < MIN_DISTANCE:
        return False
    # After a flash the picture returns, so some pair across the boundary is similar.
    if min(_compute_distance(*pair) for pair in product(before, after)) < MIN_DISTANCE:
        return False
    nearby = sorted(_compute_residual(*pair) for side in (before, after) for pair in pairwise(side))
    # The largest is excluded, because it may be another cut.
    threshold = max(MIN_RESIDUAL, MIN_RESIDUAL_RATIO * max(nearby[:-1], default=0))
    return all(_compute_residual(*pair) > threshold for pair in product(before[::-1], after))


def _compute_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return one minus the correlation: 0 for equal thumbnails, about 1 for unrelated ones."""
    return cv2.norm(first, second, cv2.NORM_L2SQR) / (2 * first.size)


def _compute_residual(first: np.ndarray, second: np.ndarray) -> float:
    """Return the contrast-weighted mean of each block's least distance within `SEARCH_RADIUS`."""
    residuals, weights = [], []
    window_side = BLOCK_SIDE + 2 * SEARCH_RADIUS
    origins = (range(0, side - window_side + 1, BLOCK_SIDE // 2) for side in first.shape)
    for top, left in product(*origins):
        window = np.s_[top : top + window_side, left : left + window_side]
        block = first[window][SEARCH_RADIUS:-SEARCH_RADIUS, SEARCH_RADIUS:-SEARCH_RADIUS]
        residuals.append(1 - cv2.matchTemplate(second[window], block, cv2.TM_CCOEFF_NORMED).max())
        weights.append(block.std() + 1e-6)
    return float(np.average(residuals, weights=weights))
