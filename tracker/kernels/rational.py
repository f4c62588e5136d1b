"""A fast float32 logarithm of well-conditioned matrices, by rational approximation.

On [1, bound], log x ≈ Σ w·(1/(1 + s) − 1/(x + s)) for a few shifts s and weights w. The same holds
for a matrix whose eigenvalues are in that interval, and each term then costs one inverse.
Blocks have the layout described in `logarithm.py`.
"""

from typing import Any

import numpy as np

from tracker.kernels.jit import subroutine
from tracker.kernels.lanes import (
    LANE_COUNT,
    allocate_zeros,
    broadcast,
    is_any_greater,
    load,
    log,
    packed_size,
    select_greater,
    sqrt,
    store,
)

# By number of terms: the largest eigenvalue for which the error is under 1e-4.
EIGENVALUE_BOUNDS = np.array([1.0, 1.15, 2.5, 8.5, 34, 140, 560, 2200, 8000, 27_000, 75_000])
# Float32 rounding error exceeds 1e-4 if it is amplified by more than this.
_MAX_ERROR_GROWTH = 2200
_MAX_TERM_COUNT = len(EIGENVALUE_BOUNDS) - 1


def _compute_quadrature_rule(term_count: int) -> np.ndarray:
    """Return the shifts and weights that interpolate log x and its slope at Chebyshev points.

    A fine quadrature of log x = ∫₀¹ (x − 1) / (1 + t(x − 1)) dt is projected onto those points.
    """
    points = (
        EIGENVALUE_BOUNDS[term_count]
        ** np.sin(np.pi / 2 * (np.arange(term_count) + 0.75) / (term_count + 0.25))
        ** 2
    )
    t = 1 / (1 + np.exp(np.arange(-25, 25, 0.5)))
    roots = np.sqrt(t * (1 - t) * 0.5)
    basis = np.linalg.qr(roots[:, None] / (1 + t[:, None] * (points - 1)))[0]
    nodes, vectors = np.linalg.eigh(basis.T * t @ basis)
    rule = [1 / nodes - 1, (roots @ basis @ vectors / nodes) ** 2]
    return np.pad(rule, ((0, 0), (0, _MAX_TERM_COUNT - term_count)))


QUADRATURE_RULES = np.array(
    [_compute_quadrature_rule(term_count) for term_count in range(_MAX_TERM_COUNT + 1)], np.float32
)


@subroutine
def allocate_workspace(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size = packed_size(n)
    return (
        allocate_zeros(size, LANE_COUNT, np.float32),
        allocate_zeros(size * _MAX_TERM_COUNT, LANE_COUNT, np.float32),
        allocate_zeros(n, LANE_COUNT, np.float32),
    )


@subroutine
def _compute_inverse_factors(
    matrix: np.ndarray, n: int, term_count: int, factors: np.ndarray, projections: np.ndarray
) -> bool:
    """For each term, compute the upper triangular Z with Z·Zᵀ = (matrix + shift·I)⁻¹.

    Returns False if rounding error in the moments has left an eigenvalue well below 1.
    """
    min_pivot = broadcast(matrix, 1)
    for j in range(n):
        # The terms are independent, which hides the latency of the square root.
        for term in range(term_count):
            z = term * packed_size(n)
            pivot = load(matrix, packed_size(j) + j) + QUADRATURE_RULES[term_count, 0, term]
            # These loops are short, so each is unrolled by two.
            for k in range(j - 1, -1, -2):
                column, previous_column = z + packed_size(k), z + packed_size(k - 1)
                projection = load(factors, column + k) * load(matrix, packed_size(j) + k)
                previous = broadcast(matrix, 0)
                for i in range(k):
                    entry = load(matrix, packed_size(j) + i)
                    projection += load(factors, column + i) * entry
                    previous += load(factors, previous_column + i) * entry
                store(projections, max(k - 1, 0), previous)
                store(projections, k, projection)
                pivot -= projection * projection + previous * previous
            min_pivot = select_greater(min_pivot, pivot, pivot, min_pivot)
            scale = 1 / sqrt(pivot)
            for i in range(0, j, 2):
                entry = load(projections, i) * load(factors, z + packed_size(i) + i)
                next_entry = broadcast(matrix, 0)
                for k in range(i + 1, j):
                    projection = load(projections, k)
                    entry += projection * load(factors, z + packed_size(k) + i)
                    next_entry += projection * load(factors, z + packed_size(k) + i + 1)
                store(factors, z + packed_size(j) + i, entry * (0 - scale))
                store(factors, z + packed_size(j) + i + 1, next_entry * (0 - scale))
            store(factors, z + packed_size(j) + j, scale)
    return not is_any_greater(1 - min_pivot, 0.1)


@subroutine
def _estimate_error_growth(matrix: np.ndarray, n: int, factors: np.ndarray, start: int) -> Any:
    """Estimate how much the inverse whose factor is at `start` amplifies errors in `matrix`.

    It is large for nearly dependent cues, but not for a cue that only has a larger variance.
    """
    growth = broadcast(matrix, 0)
    for i in range(n):
        inverse = broadcast(matrix, 0)
        for k in range(i, n):
            entry = load(factors, start + packed_size(k) + i)
            inverse += entry * entry
        growth += inverse * load(matrix, packed_size(i) + i)
    return growth


@subroutine
def try_block_log(block: np.ndarray, n: int, min_eigenvalue: Any, workspace: Any) -> bool:
    """Replace a float64 block by its logarithm; return False if a matrix is too ill-conditioned.

    `min_eigenvalue` holds a lower bound for each lane. On failure, `block` is unchanged.
    """
    matrix, factors, projections = workspace
    scale, excess = 1 / min_eigenvalue, broadcast(matrix, 0)
    for j in range(n):
        for i in range(j + 1):
            entry = broadcast(matrix, load(block, packed_size(j) + i) * scale)
            store(matrix, packed_size(j) + i, entry)
            excess += (entry - 1) * (entry - 1) if i == j else entry * entry * 2
    max_eigenvalue, term_count = sqrt(excess) + 1, 1  # The Frobenius norm bounds the eigenvalues.
    while term_count <= _MAX_TERM_COUNT and is_any_greater(
        max_eigenvalue, EIGENVALUE_BOUNDS[term_count]
    ):
        term_count += 1
    if term_count > _MAX_TERM_COUNT or not _compute_inverse_factors(
        matrix, n, term_count, factors, projections
    ):
        return False
    least_shifted = (term_count - 1) * packed_size(n)
    if EIGENVALUE_BOUNDS[term_count] > _MAX_ERROR_GROWTH and is_any_greater(
        _estimate_error_growth(matrix, n, factors, least_shifted), _MAX_ERROR_GROWTH
    ):
        return False
    diagonal_offset = broadcast(matrix, log(min_eigenvalue, 5))
    for term in range(term_count):
        diagonal_offset += QUADRATURE_RULES[term_count, 1, term] / (
            1 + QUADRATURE_RULES[term_count, 0, term]
        )
    for j in range(n):
        for i in range(0, j + 1, 2):
            other = min(i + 1, j)
            total = other_total = broadcast(matrix, 0)
            for term in range(term_count):
                entry = other_entry = broadcast(matrix, 0)
                for k in range(j, n):
                    column = term * packed_size(n) + packed_size(k)
                    shared = load(factors, column + j)
                    entry += load(factors, column + i) * shared
                    other_entry += load(factors, column + other) * shared
                total -= entry * QUADRATURE_RULES[term_count, 1, term]
                other_total -= other_entry * QUADRATURE_RULES[term_count, 1, term]
            store(block, packed_size(j) + i, total)
            store(
                block,
                packed_size(j) + other,
                other_total + diagonal_offset if other == j else other_total,
            )
    return True
