"""A region covariance model of the target, and exhaustive search for the nearest region."""

import numpy as np

from tracker.tracking.centre_box import CentreBox
from tracker.tracking.images import Pixels
from tracker.tracking.metrics import AffineInvariantMetric, LogEuclideanMetric, Metric
from tracker.tracking.patches import sample
from tracker.tracking.regions import CELL_PX, RegionFeatures


class CovarianceModel:
    """A grid of blocks, each a weighted mean of its initial and its recent descriptors.

    Args:
        features: The feature extractor, which also determines the metric.
        frame: The first frame.
        box: The target in `frame`.
        blocks_per_axis: The size of the grid.
        block_cells: The side of a block, in cells.
    """

    def __init__(
        self,
        features: RegionFeatures,
        frame: Pixels,
        box: CentreBox,
        *,
        blocks_per_axis: int,
        block_cells: int,
    ) -> None:
        self._features, self._block_cells = features, block_cells
        self._grid_shape = blocks_per_axis, blocks_per_axis
        self._metric: Metric = (
            LogEuclideanMetric() if features.l2ecm else AffineInvariantMetric(features.plane_count)
        )
        self.cells_per_axis = blocks_per_axis * block_cells
        self._initial = self._recent = self._model = self.compute_descriptors(frame, [box])[0]

    def compute_descriptors(self, frame: Pixels, boxes: list[CentreBox]) -> np.ndarray:
        """Return the (len(boxes), blocks, blocks, channels) descriptors, computed in one batch."""
        padded_cells = self.cells_per_axis + 2  # One cell of padding separates the stacked patches.
        patches = [self._sample_cells(frame, box, padded_cells, padded_cells) for box in boxes]
        planes = self._features.compute_planes(np.concatenate(patches))
        cell = self._features.samples_per_cell
        planes = planes.reshape(len(planes), len(boxes), padded_cells * cell, padded_cells * cell)
        cropped = planes[..., cell:-cell, cell:-cell].copy()
        stacked = cropped.reshape(len(planes), -1, self.cells_per_axis * cell)
        blocks = self._features.describe_blocks(stacked, self._block_cells, self._block_cells)
        return blocks.reshape(len(boxes), *self._grid_shape, -1)

    def compute_distances(self, descriptors: np.ndarray) -> np.ndarray:
        """Return the (...) distances of (..., blocks, blocks, channels) `descriptors`."""
        # A sum of distances, unlike one of their squares, tolerates an occluded block.
        squared = self._metric.compute_squared_distances(descriptors, self._model)
        return np.sqrt(squared).sum(axis=(-2, -1))

    def search_region(
        self, frame: Pixels, box: CentreBox, radius: tuple[int, int], stride: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the distance to the model at every position of a grid around `box`.

        Args:
            frame: The image to search.
            box: The central position, and the size of every position.
            radius: The grid's vertical and horizontal radius, in strides.
            stride: In cells. It must divide `block_cells`.

        Returns:
            The (2·radius[0] + 1, 2·radius[1] + 1) distances, and the region's feature planes.
        """
        rows, columns = (self.cells_per_axis + 2 * strides * stride for strides in radius)
        planes = self._features.compute_planes(self._sample_cells(frame, box, rows, columns))
        blocks = self._features.describe_blocks(planes, self._block_cells, stride)
        spacing, height, width = self._block_cells // stride, 2 * radius[0] + 1, 2 * radius[1] + 1
        distances = np.zeros((height, width), np.float32)
        for i, j in np.ndindex(self._grid_shape):
            shifted = blocks[i * spacing : i * spacing + height, j * spacing : j * spacing + width]
            distances += np.sqrt(self._metric.compute_squared_distances(shifted, self._model[i, j]))
        return distances, planes

    def update(self, descriptor: np.ndarray, learning_rate: float, initial_weight: float) -> None:
        """Blend `descriptor` into the recent mean, and that mean with the initial descriptor."""
        self._recent = self._metric.interpolate(self._recent, descriptor, learning_rate)
        self._model = self._metric.interpolate(self._recent, self._initial, initial_weight)

    def _sample_cells(self, frame: Pixels, box: CentreBox, rows: int, columns: int) -> np.ndarray:
        region = box.scale(columns / self.cells_per_axis, rows / self.cells_per_axis)
        return sample(frame, region, rows * CELL_PX, columns * CELL_PX)
