"""The two metrics on region descriptors.

A descriptor is a packed n×n covariance, or its logarithm, followed by weighted means.
"""

import numpy as np

from tracker import spd
from tracker.features.windows import get_packed_size


class LogEuclideanMetric:
    """For descriptors that hold logarithms: distances and means are Euclidean."""

    def compute_squared_distances(self, descriptors: np.ndarray, model: np.ndarray) -> np.ndarray:
        difference = descriptors - model
        return np.vecdot(difference, difference)

    def interpolate(self, start: np.ndarray, end: np.ndarray, fraction: float) -> np.ndarray:
        return start + fraction * (end - start)


class AffineInvariantMetric:
    """For descriptors that hold covariances, as used by Porikli, Tuzel and Meer."""

    def __init__(self, matrix_size: int) -> None:
        self._packed_size = get_packed_size(matrix_size)

    def compute_squared_distances(self, descriptors: np.ndarray, model: np.ndarray) -> np.ndarray:
        covariance_distances = spd.affine_invariant_distance(
            self._unpack_matrices(descriptors), self._unpack_matrices(model)
        )
        mean_differences = (descriptors - model)[..., self._packed_size :]
        return covariance_distances**2 + np.vecdot(mean_differences, mean_differences)

    def interpolate(self, start: np.ndarray, end: np.ndarray, fraction: float) -> np.ndarray:
        interpolated = start + fraction * (end - start)
        covariances = spd.affine_invariant_geodesic(
            self._unpack_matrices(start), self._unpack_matrices(end), fraction
        )
        interpolated[..., : self._packed_size] = spd.vectorise(covariances)
        return interpolated

    def _unpack_matrices(self, descriptors: np.ndarray) -> np.ndarray:
        return spd.unvectorise(descriptors[..., : self._packed_size])


type Metric = LogEuclideanMetric | AffineInvariantMetric
