"""Sub-sample peak interpolation."""

import numpy as np


def find_parabola_peak(left: float, centre: float, right: float) -> float:
    """Return the position in [-1, 1] of the maximum of the parabola through three scores."""
    curvature = 2 * centre - left - right
    if curvature <= 0:
        return float(np.sign(right - left))
    return min(max(float((right - left) / (2 * curvature)), -1.0), 1.0)


def find_peak(scores: np.ndarray) -> tuple[float, float, float]:
    """Locate the maximum of a score map. A tie is resolved in favour of the centre.

    Args:
        scores: (rows, columns).

    Returns:
        The interpolated x and y offsets from the map's centre, in samples, and the maximum score.
    """
    rows, columns = scores.shape
    row, column = divmod(int(scores.argmax()), columns)
    maximum = float(scores[row, column])
    if maximum == scores[rows // 2, columns // 2]:
        row, column = rows // 2, columns // 2
    x = y = 0.0
    if 0 < column < columns - 1:
        x = find_parabola_peak(*scores[row, column - 1 : column + 2].tolist())
    if 0 < row < rows - 1:
        y = find_parabola_peak(*scores[row - 1 : row + 2, column].tolist())
    return column + x - columns // 2, row + y - rows // 2, maximum
