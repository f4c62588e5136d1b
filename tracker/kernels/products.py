"""Small float32 matrix products, for which BLAS's threading overhead exceeds its benefit."""

import numpy as np

from tracker.kernels.jit import subroutine
from tracker.kernels.lanes import LANE_COUNT, broadcast, load, store

_ROW_BATCH_SIZE = 3  # With four, the accumulators alone would fill AVX2's registers.


@subroutine
def multiply_matrices(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Compute out = left @ right[:, :columns], where `out` has at least `LANE_COUNT` columns."""
    rows, depth = left.shape
    columns = out.shape[1]
    for start in range(0, columns, LANE_COUNT):
        x = min(start, columns - LANE_COUNT)  # The last vector may overlap the previous one.
        for y0 in range(0, rows, _ROW_BATCH_SIZE):
            y1, y2 = min(y0 + 1, rows - 1), min(y0 + 2, rows - 1)
            row0, row1, row2 = left[y0], left[y1], left[y2]
            sum0 = sum1 = sum2 = broadcast(right, 0)
            for k in range(depth):
                lanes = load(right, (k, x))
                sum0 += lanes * row0[k]
                sum1 += lanes * row1[k]
                sum2 += lanes * row2[k]
            store(out, (y0, x), sum0)
            store(out, (y1, x), sum1)
            store(out, (y2, x), sum2)
