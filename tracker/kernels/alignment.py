"""One Gauss-Newton step of image alignment, in translation, scale and rotation."""

import numpy as np

from tracker.kernels.jit import gil_kernel, subroutine
from tracker.kernels.lanes import (
    LANE_COUNT,
    allocate_empty,
    allocate_zeros,
    broadcast,
    load,
    prefix_sum,
    reduce_sum,
    select_greater,
    store,
)

_DAMPING = 1e-3  # Regularises the step for a patch that is blank or has a single edge.


@subroutine
def _standardise_patch(patch: np.ndarray, epsilon: float) -> np.ndarray:
    """Subtract each channel's mean, and divide by sqrt(variance + epsilon).

    Row `3 * y + channel` holds that channel's row y, zero-padded. The last row is padding.
    """
    side = len(patch)
    rows = allocate_zeros(3 * side + 1, LANE_COUNT, np.float32)
    for y in range(side):
        for x in range(side):
            rows[np.uintp(3 * y), x] = patch[y, x, 0]
            rows[np.uintp(3 * y + 1), x] = patch[y, x, 1]
            rows[np.uintp(3 * y + 2), x] = patch[y, x, 2]
    lane_numbers, squares = prefix_sum(broadcast(rows, 1)), broadcast(rows, 0)
    for channel in range(3):
        sums = broadcast(rows, 0)
        for y in range(side):
            sums += load(rows, 3 * y + channel)
        means = select_greater(lane_numbers, side, 0, reduce_sum(sums) / (side * side))
        for y in range(side):
            deviation = load(rows, 3 * y + channel) - means
            store(rows, 3 * y + channel, deviation)
            squares += deviation * deviation
    gain = 1 / np.sqrt(reduce_sum(squares) / patch.size + epsilon)
    for row in range(3 * side):
        store(rows, row, load(rows, row) * gain)
    return rows


@gil_kernel
def compute_alignment_step(
    patch: np.ndarray, template: np.ndarray, epsilon: float
) -> tuple[float, ...]:
    """Estimate the change of `patch`'s sampling box that aligns it with `template`.

    Args:
        patch: (side, side, 3) uint8, with side at most `LANE_COUNT`.
        template: The same shape.
        epsilon: Added to each image's variance before standardisation.

    Returns:
        The x and y translation in sides, the log scale, the rotation in radians, and the mean
        squared residual after the step: 0 for equal patches, 2 for unrelated ones.
    """
    side = len(patch)
    current = _standardise_patch(patch, epsilon)
    reference = _standardise_patch(template, epsilon)
    centre, count = (side - 1) / 2, 3 * (side - 2) ** 2
    lane_numbers = prefix_sum(broadcast(current, 1))  # Lane 0 corresponds to column 1.
    interior_mask, u = select_greater(lane_numbers, side - 2, 0, 1), (lane_numbers - centre) / side
    mean_image, differences = current.reshape(-1), reference.reshape(-1)
    for row in range(len(current)):
        first, second = load(current, row), load(reference, row)
        store(current, row, (first + second) * 0.25)
        store(reference, row, second - first)
    jacobian, products = allocate_empty(5, LANE_COUNT), allocate_zeros(25, LANE_COUNT, np.float32)
    for row in range(3, 3 * (side - 1)):
        offset, v = row * LANE_COUNT + 1, (row // 3 - centre) / side
        x = (load(mean_image, (offset + 1,)) - load(mean_image, (offset - 1,))) * interior_mask
        y = (
            load(mean_image, (offset + 3 * LANE_COUNT,))
            - load(mean_image, (offset - 3 * LANE_COUNT,))
        ) * interior_mask
        store(jacobian, 0, x)
        store(jacobian, 1, y)
        store(jacobian, 2, x * u + y * v)
        store(jacobian, 3, y * u - x * v)
        store(jacobian, 4, load(differences, (offset,)) * interior_mask)
        for i in range(5):
            for j in range(i + 1):
                total = load(products, 5 * i + j) + load(jacobian, i) * load(jacobian, j)
                store(products, 5 * i + j, total)
    sums = allocate_zeros(5, 5, np.float64)
    for i in range(5):
        for j in range(i + 1):
            sums[i, j] = sums[j, i] = reduce_sum(load(products, 5 * i + j))
        sums[i, i] += _DAMPING * count * (i < 4)
    # Gauss-Jordan elimination leaves the step in the last column, and the residual in its last row.
    for i in range(4):
        for other in range(5):
            factor = sums[other, i] / sums[i, i] if other != i else 0.0
            for j in range(5):
                sums[other, j] -= factor * sums[i, j]
    for i in range(4):
        sums[i, 4] /= sums[i, i] * side
    return sums[0, 4], sums[1, 4], sums[2, 4], sums[3, 4], sums[4, 4] / count
