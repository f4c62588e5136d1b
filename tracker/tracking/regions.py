"""Region covariance descriptors: from a patch to feature planes, and from those to blocks."""

from collections.abc import Sequence

import cv2
import numpy as np

from tracker.features.cues import compute_cue_planes
from tracker.features.windows import (
    Windows,
    compute_window_statistics,
    get_packed_size,
    make_inner_windows,
)

CELL_PX = 3
LOCAL_WINDOW_PX = 5
LOCAL_EPSILON = 1e-4
LOCAL_RELATIVE_EPSILON = 0.02
# These weights give each kind of plane a standard deviation of about 1 over a typical target.
LOG_WEIGHT = 0.8
CUE_WEIGHT = 10.0
YCRCB_WEIGHTS = (0.02, 0.1, 0.1)
POSITION_WEIGHT = 0.3
REGION_EPSILON = 0.02
REGION_RELATIVE_EPSILON = 1e-3
# Cues are computed on log intensity, so that their covariance is invariant to illumination gain.
_LOG_INTENSITY_TABLE = (np.log(np.arange(256) + 10) * 0.43).astype(np.float32)
_EXTRA_PLANE_COUNT = 5  # Y, Cr, Cb, x and y.


class RegionFeatures:
    """Extracts feature planes: the cues or their L2ECM image, then Y, Cr, Cb, x and y.

    Args:
        cues: The names of the per-pixel cues.
        l2ecm: Whether to use the L2ECM image and log-covariances, or raw cues and covariances.
        mean_weight: The weight of a block's means relative to its covariance.
    """

    def __init__(self, cues: Sequence[str], *, l2ecm: bool, mean_weight: float) -> None:
        self._cues, self.l2ecm, self._mean_weight = cues, l2ecm, mean_weight
        self.plane_count = (get_packed_size(len(cues)) if l2ecm else len(cues)) + _EXTRA_PLANE_COUNT
        # The L2ECM image has one pixel per cell; raw cues keep the patch's resolution.
        self.samples_per_cell = 1 if l2ecm else CELL_PX

    def compute_planes(self, patch: np.ndarray) -> np.ndarray:
        """Return the (plane_count, rows, columns) float32 planes of an 8-bit BGR `patch`."""
        cues = compute_cue_planes(cv2.LUT(patch, _LOG_INTENSITY_TABLE), self._cues)
        if self.l2ecm:
            rows, columns = patch.shape[0] // CELL_PX, patch.shape[1] // CELL_PX
            offset = (CELL_PX - LOCAL_WINDOW_PX) // 2
            windows = Windows(offset, offset, LOCAL_WINDOW_PX, LOCAL_WINDOW_PX, CELL_PX, CELL_PX)
            log_covariances = compute_window_statistics(
                cues,
                windows,
                (rows, columns),
                epsilon=LOCAL_EPSILON,
                relative_epsilon=LOCAL_RELATIVE_EPSILON,
                planar=True,
            )
            texture, weight = log_covariances, LOG_WEIGHT
            patch = cv2.resize(patch, (columns, rows), interpolation=cv2.INTER_AREA)
        else:
            texture, weight = cues, CUE_WEIGHT
        planes = np.empty((self.plane_count, *patch.shape[:2]), np.float32)
        np.multiply(texture, weight, out=planes[:-_EXTRA_PLANE_COUNT])
        colours = cv2.cvtColor(patch, cv2.COLOR_BGR2YCrCb).transpose(2, 0, 1)
        weights = np.array(YCRCB_WEIGHTS, np.float32)[:, None, None]
        np.multiply(colours, weights, out=planes[-_EXTRA_PLANE_COUNT:-2])
        planes[-2] = np.arange(patch.shape[1]) * (POSITION_WEIGHT / self.samples_per_cell)
        planes[-1] = np.arange(patch.shape[0])[:, None] * (POSITION_WEIGHT / self.samples_per_cell)
        return planes

    def get_texture_image(self, planes: np.ndarray) -> np.ndarray:
        """Return a (rows, columns, channels) view of `planes` without colour and position."""
        return planes[:-_EXTRA_PLANE_COUNT].transpose(1, 2, 0)

    def describe_blocks(self, planes: np.ndarray, size: int, stride: int) -> np.ndarray:
        """Return the (rows, columns, channels) descriptors; `size` and `stride` are in cells."""
        size, stride = size * self.samples_per_cell, stride * self.samples_per_cell
        descriptors = compute_window_statistics(
            planes,
            *make_inner_windows(planes, (size, size), (stride, stride)),
            epsilon=REGION_EPSILON,
            relative_epsilon=REGION_RELATIVE_EPSILON,
            log=self.l2ecm,
            means=True,
        )
        descriptors[..., -self.plane_count :] *= self._mean_weight
        return descriptors[..., :-2]  # The mean x and y encode position, not appearance.
