"""A discriminative correlation filter on the L2ECM image.

The filter's support is no larger than the target, so every other shift of the region is a real
negative example. Each update is the minimum-norm change that gives the desired response on the new
region. The filter thus fits all of the target's past appearances instead of their average.
"""

from functools import cache

import numpy as np

from tracker.kernels.lanes import LANE_COUNT, copy_aligned
from tracker.kernels.spectra import (
    Transform,
    compute_windowed_spectrum,
    correlate_spectra,
    update_filter,
)
from tracker.tracking.cells import CHANNEL_GROUP_SIZES

# Lengths per axis.
REGION_CELLS = LANE_COUNT
TARGET_CELLS = 10.0
SUPPORT_CELLS = 10
RESPONSE_SIZE = 2 * REGION_CELLS - 1  # Two samples per cell, with zero shift at the centre.

LABEL_SIGMA = 0.1  # A fraction of the target's side.
CHANNEL_GROUP_WEIGHTS = (0.85, 1.0, 0.7, 1.3)  # Log-covariances, means, luma, chroma.
REGULARISATION = 0.2
ENERGY_EPSILON = 0.25  # Prevents normalisation from amplifying the noise of a blank region.
INITIAL_ITERATIONS = 12
LEARNING_RATE = 0.3

_OFFSETS = np.arange(REGION_CELLS, dtype=np.float32) - (REGION_CELLS - 1) / 2
_HANN_WINDOW = np.outer(*[np.cos(np.pi * _OFFSETS / REGION_CELLS) ** 2] * 2)
_CHANNEL_WEIGHTS = np.repeat(np.array(CHANNEL_GROUP_WEIGHTS, np.float32), CHANNEL_GROUP_SIZES)


def compute_spectrum(features: np.ndarray) -> np.ndarray:
    """Return the (17, 16, 64) spectrum of (17, 32, 32) `features`, windowed and normalised."""
    return compute_windowed_spectrum(
        features, _HANN_WINDOW, _CHANNEL_WEIGHTS, ENERGY_EPSILON, _get_forward_transform()
    )


class CorrelationFilter:
    """A filter trained on the `spectrum` of a region that is centred on the target."""

    def __init__(self, spectrum: np.ndarray) -> None:
        self._weights = np.zeros_like(spectrum)
        for _ in range(INITIAL_ITERATIONS):
            self._run_iteration(spectrum, 0, 0, 1.0)

    def compute_response(
        self, spectrum: np.ndarray, offset: float, shift_weights: np.ndarray
    ) -> np.ndarray:
        """Correlate the filter with a region, at every half-cell shift.

        Args:
            spectrum: The region, from `compute_spectrum`.
            offset: Added to the correlation, which is near 1 on the target and near 0 elsewhere.
            shift_weights: (RESPONSE_SIZE, RESPONSE_SIZE) float32.

        Returns:
            (correlation + offset) · shift_weights.
        """
        inverse = _get_inverse_transform(RESPONSE_SIZE, 0.5)
        return correlate_spectra(spectrum, self._weights, inverse, offset, shift_weights)

    def update(self, spectrum: np.ndarray, x: float, y: float, confidence: float) -> None:
        """Train on a region in which the target is `x`, `y` cells from the centre."""
        self._run_iteration(spectrum, x, y, LEARNING_RATE * confidence)

    def _run_iteration(self, spectrum: np.ndarray, x: float, y: float, rate: float) -> None:
        distances = (_OFFSETS - np.array([[x], [y]], np.float32)) / (LABEL_SIGMA * TARGET_CELLS)
        label_factors = np.exp(-0.5 * distances**2)
        forward = _get_forward_transform()
        cropping_inverse = _get_inverse_transform(REGION_CELLS, 1.0, SUPPORT_CELLS)
        self._weights = update_filter(
            self._weights, spectrum, label_factors, REGULARISATION, rate, forward, cropping_inverse
        )


def _build_dft_matrices(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertical and horizontal DFT as real matrices."""
    basis = np.exp(-2j * np.pi * np.outer(np.fft.fftfreq(REGION_CELLS), positions))
    basis[REGION_CELLS // 2] = 0  # The Nyquist frequency has no phase, so it cannot be shifted.
    vertical = np.stack([basis.real, basis.imag], axis=1)[: REGION_CELLS // 2]
    horizontal = np.block([[basis.real, -basis.imag], [basis.imag, basis.real]])
    return vertical.reshape(REGION_CELLS, -1), horizontal


@cache
def _get_forward_transform() -> Transform:
    vertical, horizontal = _build_dft_matrices(_OFFSETS)
    return copy_aligned(vertical), copy_aligned(horizontal.T)


@cache
def _get_inverse_transform(sample_count: int, spacing: float, support: float = np.inf) -> Transform:
    """Return the inverse DFT to evenly spaced samples, which are zero outside `support`."""
    positions = (np.arange(sample_count) - (sample_count - 1) / 2) * spacing
    vertical, horizontal = _build_dft_matrices(positions)
    mask = (np.abs(positions) < support / 2) / REGION_CELLS
    vertical[2:] *= 2  # These frequencies also represent their complex conjugates.
    return copy_aligned((vertical * mask).T), copy_aligned(horizontal * np.tile(mask, 2))
