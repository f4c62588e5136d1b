"""Kernels for the hybrid tracker's cell features."""

import numpy as np

from tracker.kernels.jit import gil_kernel, kernel
from tracker.kernels.lanes import (
    LANE_COUNT,
    add_pairs,
    allocate_empty,
    broadcast,
    exp,
    floor,
    load,
    load_bgr,
    packed_size,
    sqrt,
    store,
)
from tracker.kernels.stencil import apply_stencils

COLOUR_BITS = 4
COLOUR_BIN_COUNT = 1 << 3 * COLOUR_BITS
_LEVEL_COUNT = 1 << COLOUR_BITS
# OpenCV's fixed-point luma coefficients, whose products float32 sums exactly.
_BLUE, _GREEN, _RED = 3735 / 2**15, 19235 / 2**15, 9798 / 2**15


@gil_kernel
def normalise_contrast(
    planes: np.ndarray, n: int, contrast_weight: float, mean_weight: float
) -> None:
    """Make log-covariances and means nearly invariant to contrast, in place.

    A change of contrast adds a multiple of the identity to a log-covariance, so that component is
    scaled down. The means are divided by the cell's root mean square.

    Args:
        planes: (n(n+1)/2 + n, cells): packed log-covariances, then means. The number of cells is a
            multiple of `LANE_COUNT`.
        n: The number of cues.
        contrast_weight: The factor for the identity component.
        mean_weight: The factor for the normalised means.
    """
    size = packed_size(n)
    for x in range(0, planes.shape[1], LANE_COUNT):
        mean_log_variance = energy = broadcast(planes, 0)
        for j in range(n):
            mean_log_variance += load(planes, (packed_size(j) + j, x)) * (1 / n)
            energy += load(planes, (size + j, x)) * load(planes, (size + j, x))
        gain = mean_weight / sqrt(energy + exp(mean_log_variance) * n)
        for j in range(n):
            diagonal = (packed_size(j) + j, x)
            store(
                planes, diagonal, load(planes, diagonal) - mean_log_variance * (1 - contrast_weight)
            )
            store(planes, (size + j, x), load(planes, (size + j, x)) * gain)


@kernel
def compute_cues_and_colours(
    patch: np.ndarray, stencils: np.ndarray, colour_matrix: np.ndarray, colours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute a patch's derivative cues, colour planes and histogram bins in one pass.

    Args:
        patch: (side, side, 3) uint8 BGR. The side is 4 or more times `LANE_COUNT`.
        stencils: (n, 3, 3) filters, applied to the grey image.
        colour_matrix: (3, 3), applied to the summed BGR of each 2×2 block of the half-size patch.
        colours: (3, side / 4, side / 4); receives the result of `colour_matrix`.

    Returns:
        The (n, side, side) absolute filter responses, and the (side / 2, side / 2) bin indices.
    """
    side = len(patch)
    pixels, grey = patch.reshape(side, -1), allocate_empty(side, side)
    bins = np.empty((side // 2, side // 2), np.uint16)
    row_pair_sums, half_size = allocate_empty(3, side), allocate_empty(6, side // 2)
    for y in range(side // 2):
        for x in range(0, side, LANE_COUNT):
            blues = greens = reds = broadcast(grey, 0)
            for row in range(2 * y, 2 * y + 2):
                blue, green, red = load_bgr(pixels, (row, 3 * x))
                store(grey, (row, x), floor(blue * _BLUE + green * _GREEN + red * _RED + 0.5))
                blues, greens, reds = blues + blue, greens + green, reds + red
            store(row_pair_sums, (0, x), blues)
            store(row_pair_sums, (1, x), greens)
            store(row_pair_sums, (2, x), reds)
        for start in range(0, side // 2, LANE_COUNT):
            x, index = min(start, side // 2 - LANE_COUNT), broadcast(grey, 0)
            for k in range(3):
                sums = add_pairs(
                    load(row_pair_sums, (k, 2 * x)), load(row_pair_sums, (k, 2 * x + LANE_COUNT))
                )
                mean = floor(sums * 0.25 + 0.5)
                store(half_size, (2 * k + (y & 1), x), mean)
                index = index * _LEVEL_COUNT + floor(mean * (_LEVEL_COUNT / 256))
            store(bins, (y, x), index)
        for start in range(0, side // 4 if y & 1 else 0, LANE_COUNT):
            x = min(start, side // 4 - LANE_COUNT)
            for plane in range(3):
                transformed = broadcast(grey, 0)
                for row in range(6):
                    sums = add_pairs(
                        load(half_size, (row, 2 * x)), load(half_size, (row, 2 * x + LANE_COUNT))
                    )
                    transformed += sums * colour_matrix[plane, row >> 1]
                store(colours, (plane, y >> 1, x), transformed)
    cues = allocate_empty(len(stencils) * side, side).reshape(len(stencils), side, side)
    apply_stencils(grey, stencils, True, cues)
    return cues, bins
