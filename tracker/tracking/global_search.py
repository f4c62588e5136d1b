"""Covariance search of the whole frame, one tile per call, which bounds the cost of a frame."""

import math
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from tracker.tracking.centre_box import CentreBox
from tracker.tracking.covariance import CovarianceModel
from tracker.tracking.images import Pixels
from tracker.tracking.regions import RegionFeatures

CUES = ("I", "|Ix|", "|Iy|")
MEAN_WEIGHT = 1.5
BLOCKS_PER_AXIS = 2
BLOCK_CELLS = 4
STRIDE_CELLS = 2
TILE_POSITIONS = 41  # Per axis; about ten target sizes.
MAX_TILES_PER_AXIS = 100  # For a tiny target that would need more, the tiles leave gaps.
SCALES = (1.0, 1.0, 0.7, 1.4)  # Of successive passes over the frame.
PROPOSALS_PER_TILE = 8
LEARNING_RATE = 0.15
MEAN_DISTANCE_RATE = 0.3  # Of the running mean of the tiles' best distances.
INITIAL_WEIGHT = 0.3
_SUPPRESSION_WINDOW = np.ones((5, 5), np.uint8)


class GlobalSearch:
    """Searches tiles in order of their distance from the target's last position."""

    def __init__(self, frame: Pixels, box: CentreBox) -> None:
        features = RegionFeatures(CUES, l2ecm=True, mean_weight=MEAN_WEIGHT)
        self._model = CovarianceModel(
            features, frame, box, blocks_per_axis=BLOCKS_PER_AXIS, block_cells=BLOCK_CELLS
        )
        self.reset_search()

    def reset_search(self) -> None:
        self._tile_centres: list[complex] = []  # A stack of x + iy.
        self._pass_count, self._mean_distance = 0, math.inf

    def update(self, frame: Pixels, box: CentreBox) -> None:
        """Blend the appearance of `box` in `frame` into the model."""
        descriptor = self._model.compute_descriptors(frame, [box])[0]
        self._model.update(descriptor, LEARNING_RATE, INITIAL_WEIGHT)

    def search_next_tile(
        self, frame: Pixels, start_box: CentreBox, is_eligible: Callable[[CentreBox], bool]
    ) -> CentreBox | None:
        """Return the next tile's best eligible match, unless it is worse than the tiles' mean."""
        for box, distance in self.generate_proposals(frame, start_box):
            if is_eligible(box):
                mean = self._mean_distance if self._mean_distance < math.inf else distance
                self._mean_distance = mean + MEAN_DISTANCE_RATE * (distance - mean)
                return box if distance <= mean else None
        return None

    def generate_proposals(
        self, frame: Pixels, start_box: CentreBox
    ) -> Iterator[tuple[CentreBox, float]]:
        """Search the next tile.

        Args:
            frame: The image to search.
            start_box: The position and size with which a new pass over the frame starts.

        Yields:
            Up to `PROPOSALS_PER_TILE` local minima as (box, distance), best first.
        """
        if not self._tile_centres:
            scale = SCALES[self._pass_count % len(SCALES)]
            self._plan_tiles(frame, start_box.scale(scale, scale).clamp_to_frame(frame))
        centre, (radius_y, radius_x) = self._tile_centres.pop(), self._radius
        centre_box = CentreBox(centre.real, centre.imag, *self._box_size)
        distances, _ = self._model.search_region(frame, centre_box, self._radius, STRIDE_CELLS)
        rows, columns = np.nonzero(distances == cv2.erode(distances, _SUPPRESSION_WINDOW))
        stride = STRIDE_CELLS / self._model.cells_per_axis
        for index in np.argsort(distances[rows, columns], kind="stable")[:PROPOSALS_PER_TILE]:
            x, y = int(columns[index]) - radius_x, int(rows[index]) - radius_y
            box = centre_box.translate(x * stride, y * stride).clamp_to_frame(frame)
            yield box, float(distances[rows[index], columns[index]])

    def _plan_tiles(self, frame: Pixels, box: CentreBox) -> None:
        """Cover the frame with equal tiles, stacked so that the nearest to `box` is on top."""
        centres_y, radius_y = self._divide_axis(frame.shape[0], box.height)
        centres_x, radius_x = self._divide_axis(frame.shape[1], box.width)
        centres = np.add.outer(1j * centres_y, centres_x).ravel()
        farthest_first = np.argsort(-abs(centres - complex(box.x, box.y)), kind="stable")
        self._tile_centres = centres[farthest_first].tolist()
        if len(centres) > 1:  # An extra tile covers the likeliest positions without a boundary.
            x = min(max(box.x, centres_x[0]), centres_x[-1])
            y = min(max(box.y, centres_y[0]), centres_y[-1])
            self._tile_centres.append(complex(x, y))
        self._radius, self._box_size = (radius_y, radius_x), (box.width, box.height)
        self._pass_count += 1

    def _divide_axis(self, frame_length: int, box_length: float) -> tuple[np.ndarray, int]:
        """Return the tiles' centres along one axis, in pixels, and their radius, in strides."""
        position_count = frame_length / box_length * self._model.cells_per_axis / STRIDE_CELLS
        tile_count = min(math.ceil(position_count / TILE_POSITIONS), MAX_TILES_PER_AXIS)
        centres = (np.arange(tile_count) + 0.5) * (frame_length / tile_count)
        return centres, int(min(position_count / tile_count, TILE_POSITIONS) / 2)
