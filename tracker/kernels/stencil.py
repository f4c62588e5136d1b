"""3×3 filters, which compute the derivative cues."""

import numpy as np

from tracker.kernels.jit import kernel
from tracker.kernels.lanes import LANE_COUNT, absolute_value, allocate_empty, broadcast, load, store


@kernel
def apply_stencils(image: np.ndarray, weights: np.ndarray, absolute: bool, out: np.ndarray) -> None:
    """Correlate an image with 3×3 filters, replicating its border pixels.

    Args:
        image: (height, width).
        weights: (n, 3, 3) filters.
        absolute: Whether to take the absolute value of the responses.
        out: (n, height, width); receives the responses.
    """
    height, width = image.shape
    # Vectors cover all but the two border columns; the last overlaps the previous one.
    interior_width = width - 2 if width >= LANE_COUNT + 2 else 0
    taps, coefficients = np.empty((9, 2), np.intp), allocate_empty(1, 9)[0]
    for plane in range(len(weights)):
        tap_count = 0
        for dy in range(3):
            for dx in range(3):
                taps[tap_count, 0], taps[tap_count, 1] = dy - 1, dx - 1
                coefficients[tap_count] = weights[plane, dy, dx]
                tap_count += weights[plane, dy, dx] != 0
        for y in range(height):
            for start in range(0, interior_width, LANE_COUNT):
                x, lanes = min(start, interior_width - LANE_COUNT) + 1, broadcast(out, 0)
                for tap in range(tap_count):
                    row = min(max(y + taps[tap, 0], 0), height - 1)
                    lanes += load(image, (row, x + taps[tap, 1])) * coefficients[tap]
                store(out, (plane, y, x), absolute_value(lanes) if absolute else lanes)
            for x in range(0, width, interior_width + 1):
                total = 0.0
                for tap in range(tap_count):
                    row = min(max(y + taps[tap, 0], 0), height - 1)
                    column = min(max(x + taps[tap, 1], 0), width - 1)
                    total += np.float64(image[row, column]) * coefficients[tap]
                out[plane, y, x] = abs(total) if absolute else total
