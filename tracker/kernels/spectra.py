"""The correlation filter's arithmetic, on planes of `LANE_COUNT`×`LANE_COUNT` cells.

A spectrum is (channels, LANE_COUNT / 2, 2 · LANE_COUNT): for each non-negative vertical frequency,
the real parts of all horizontal frequencies, then the imaginary parts. At this size a DFT is
fastest as two matrix products, which can also crop or interpolate at no extra cost.
"""

from typing import Any

import numpy as np

from tracker.kernels.jit import gil_kernel, kernel, subroutine
from tracker.kernels.lanes import LANE_COUNT, allocate_empty, broadcast, load, reduce_sum, store
from tracker.kernels.products import multiply_matrices

type Transform = tuple[np.ndarray, np.ndarray]
"""The vertical and the horizontal matrix of a separable transform."""


@subroutine
def transform_planes(planes: np.ndarray, transform: Transform) -> np.ndarray:
    channels, (vertical, horizontal) = len(planes), transform
    intermediate = allocate_empty(channels * LANE_COUNT, LANE_COUNT)
    spectrum = allocate_empty(channels * LANE_COUNT // 2, 2 * LANE_COUNT)
    for channel in range(channels):
        multiply_matrices(vertical, planes[channel], intermediate[channel * LANE_COUNT :])
    multiply_matrices(intermediate.reshape(-1, 2 * LANE_COUNT), horizontal, spectrum)
    return spectrum.reshape(channels, LANE_COUNT // 2, 2 * LANE_COUNT)


@subroutine
def invert_spectrum(spectrum: np.ndarray, transform: Transform) -> np.ndarray:
    channels, (vertical, horizontal) = len(spectrum), transform
    rows, columns = len(vertical), horizontal.shape[1] // 2
    intermediate = allocate_empty(channels * LANE_COUNT, columns)
    planes = allocate_empty(channels * rows, columns)
    multiply_matrices(
        spectrum.reshape(-1, 2 * LANE_COUNT), horizontal, intermediate.reshape(-1, 2 * columns)
    )
    for channel in range(channels):
        multiply_matrices(vertical, intermediate[channel * LANE_COUNT :], planes[channel * rows :])
    return planes.reshape(channels, rows, columns)


@kernel
def compute_windowed_spectrum(
    planes: np.ndarray,
    window: np.ndarray,
    channel_weights: np.ndarray,
    epsilon: float,
    forward: Transform,
) -> np.ndarray:
    """Return the spectrum of weight · window · (plane − mean) / sqrt(energy + epsilon).

    Each mean is weighted by `window`, whose own mean must be 1/4.
    """
    windowed = allocate_empty(len(planes) * LANE_COUNT, LANE_COUNT).reshape(
        len(planes), LANE_COUNT, LANE_COUNT
    )
    energy = broadcast(planes, 0)
    for channel in range(len(planes)):
        sums = broadcast(planes, 0)
        for row in range(LANE_COUNT):
            sums += load(planes, (channel, row, 0)) * load(window, (row, 0))
        mean = reduce_sum(sums) * (4 / (LANE_COUNT * LANE_COUNT))
        for row in range(LANE_COUNT):
            value = (load(planes, (channel, row, 0)) - mean) * load(window, (row, 0))
            value *= channel_weights[channel]
            store(windowed, (channel, row, 0), value)
            energy += value * value
    scale = (reduce_sum(energy) + epsilon) ** -0.5
    for channel in range(len(planes)):
        for row in range(LANE_COUNT):
            store(windowed, (channel, row, 0), load(windowed, (channel, row, 0)) * scale)
    return transform_planes(windowed, forward)


@subroutine
def _correlate_row(sample: np.ndarray, weights: np.ndarray, row: int) -> tuple[Any, Any, Any]:
    """Return the real and imaginary parts of Σ sample·conj(weights), and Σ |sample|²."""
    real = imaginary = power = broadcast(sample, 0)
    for channel in range(len(sample)):
        a, b = load(sample, (channel, row, 0)), load(sample, (channel, row, LANE_COUNT))
        c, d = load(weights, (channel, row, 0)), load(weights, (channel, row, LANE_COUNT))
        real += a * c + b * d
        imaginary += b * c - a * d
        power += a * a + b * b
    return real, imaginary, power


@gil_kernel
def correlate_spectra(
    sample: np.ndarray,
    weights: np.ndarray,
    inverse: Transform,
    offset: float,
    shift_weights: np.ndarray,
) -> np.ndarray:
    """Return (correlation of `sample` with `weights` + offset) · shift_weights, at each shift."""
    response = allocate_empty(LANE_COUNT // 2, 2 * LANE_COUNT).reshape(
        1, LANE_COUNT // 2, 2 * LANE_COUNT
    )
    for row in range(LANE_COUNT // 2):
        real, imaginary, _ = _correlate_row(sample, weights, row)
        store(response, (0, row, 0), real)
        store(response, (0, row, LANE_COUNT), imaginary)
    plane, scores = invert_spectrum(response, inverse)[0], allocate_empty(*shift_weights.shape)
    for row in range(len(scores)):
        for start in range(0, scores.shape[1], LANE_COUNT):
            index = row, min(start, scores.shape[1] - LANE_COUNT)
            store(scores, index, (load(plane, index) + offset) * load(shift_weights, index))
    return scores


@kernel
def update_filter(
    weights: np.ndarray,
    sample: np.ndarray,
    label_factors: np.ndarray,
    regularisation: float,
    rate: float,
    forward: Transform,
    cropping_inverse: Transform,
) -> np.ndarray:
    """Add `rate` times the minimum-norm correction to `weights`, and crop to the support.

    The correction makes the response to `sample` equal to the label, which is the outer product of
    `label_factors[1]` (vertical) and `label_factors[0]` (horizontal).
    """
    label_plane = allocate_empty(LANE_COUNT, LANE_COUNT).reshape(1, LANE_COUNT, LANE_COUNT)
    for row in range(LANE_COUNT):
        store(label_plane, (0, row, 0), load(label_factors, (0, 0)) * label_factors[1, row])
    label = transform_planes(label_plane, forward)
    out = allocate_empty(len(sample) * LANE_COUNT // 2, 2 * LANE_COUNT).reshape(
        len(sample), LANE_COUNT // 2, 2 * LANE_COUNT
    )
    for row in range(LANE_COUNT // 2):
        real, imaginary, power = _correlate_row(sample, weights, row)
        gain = rate / (power + regularisation)
        real = (load(label, (0, row, 0)) - real) * gain
        imaginary = (load(label, (0, row, LANE_COUNT)) - imaginary) * gain
        for channel in range(len(sample)):
            first, second = (channel, row, 0), (channel, row, LANE_COUNT)
            a, b = load(sample, first), load(sample, second)
            store(out, first, load(weights, first) + a * real + b * imaginary)
            store(out, second, load(weights, second) + b * real - a * imaginary)
    return transform_planes(invert_spectrum(out, cropping_inverse), forward)
