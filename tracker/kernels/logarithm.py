"""The logarithm and exponential of batches of small symmetric matrices, one matrix per lane.

A block of matrices is an array (n(n+1)/2, LANE_COUNT): the upper triangle in column order, with
entry (i, j), i <= j, in row `packed_size(j) + i`.

The method is one-sided Jacobi on the Cholesky factor. The factor's condition number is the square
root of the matrix's. So after a float64 factorisation, float32 suffices for the rotations, which
dominate the cost, even for nearly dependent cues.
"""

import math
from typing import Any

import numpy as np

from tracker.kernels.jit import kernel, subroutine
from tracker.kernels.lanes import (
    LANE_COUNT,
    absolute_value,
    allocate_zeros,
    broadcast,
    copysign,
    is_any_greater,
    load,
    log,
    packed_size,
    select_greater,
    sqrt,
    store,
)

MAX_MATRIX_SIZE = 24
_MAX_SWEEPS = 40
# Columns are orthogonal below this cosine, which also bounds the logarithm's error.
_TOLERANCE_32, _TOLERANCE_64 = 2e-5, 2e-15
_SPECTRUM_TOLERANCE = 1e-7  # The error in the eigenvalues is about its square.
# Relative to a trace of 1. The product of two smaller eigenvalues would underflow.
_MIN_EIGENVALUE_32, _MIN_EIGENVALUE_64 = 1e-14, 1e-130
_MIN_TRACE = 1e-300


@subroutine
def _factorise_cholesky(
    block: np.ndarray, n: int, min_eigenvalue: float, factor: np.ndarray
) -> Any:
    """Write the Cholesky factor of `block` / trace to `factor`, and return the trace.

    Row `k * n + i` of `factor` is entry i of column k. `block` is overwritten.
    """
    trace = broadcast(block, _MIN_TRACE)
    for i in range(n):
        trace += absolute_value(load(block, packed_size(i) + i))
    scale = 1 / sqrt(trace)
    min_pivot = trace * (_MIN_EIGENVALUE_32 if factor.itemsize == 4 else _MIN_EIGENVALUE_64)
    min_pivot = select_greater(min_pivot, min_eigenvalue, min_pivot, min_eigenvalue)
    for k in range(n):
        pivot = load(block, packed_size(k) + k)
        if min_eigenvalue == 0:
            trace = select_greater(pivot, 0, trace, math.nan)
        pivot = select_greater(pivot, min_pivot, pivot, min_pivot)
        inverse_root = 1 / sqrt(pivot)
        for i in range(k):
            store(factor, k * n + i, 0)
        store(factor, k * n + k, pivot * inverse_root * scale)
        for j in range(k + 1, n):
            entry = load(block, packed_size(j) + k) * inverse_root
            # Only rounding error divided by a clamped pivot exceeds this bound; it would diverge.
            entry = select_greater(entry * entry, trace, 0 if min_eigenvalue else math.nan, entry)
            store(block, packed_size(j) + k, entry)
            store(factor, k * n + j, entry * scale)
            for i in range(k + 1, j + 1):
                remainder = load(block, packed_size(j) + i) - entry * load(
                    block, packed_size(i) + k
                )
                store(block, packed_size(j) + i, remainder)
    return trace


@subroutine
def _orthogonalise_columns(
    factor: np.ndarray, n: int, tolerance: float, squares: np.ndarray
) -> None:
    """Apply Jacobi rotations until convergence; `squares` receives the squared column norms."""
    for _ in range(_MAX_SWEEPS):
        for k in range(n):
            square = broadcast(factor, 0)
            for i in range(k * n, k * n + n):
                square += load(factor, i) * load(factor, i)
            store(squares, k, square)
        converged = True
        # Pairs with the same p + q share no column, so the processor overlaps their rotations.
        for index_sum in range(1, 2 * n - 2):
            for p in range(max(0, index_sum - n + 1), (index_sum + 1) >> 1):
                q = index_sum - p
                pp, qq, pq = load(squares, p), load(squares, q), broadcast(factor, 0)
                for i in range(n):
                    pq += load(factor, p * n + i) * load(factor, q * n + i)
                limit = absolute_value(pp * qq) * (tolerance * tolerance)
                if not is_any_greater(pq * pq, limit):
                    continue
                converged = False
                half_gap = (qq - pp) * 0.5
                radius = copysign(sqrt(half_gap * half_gap + pq * pq), half_gap)
                # A converged lane is not rotated, so its result is independent of the others.
                tangent = select_greater(pq * pq, limit, pq / (half_gap + radius), 0)
                cosine = select_greater(pq * pq, limit, sqrt(0.5 * half_gap / radius + 0.5), 1)
                sine = tangent * cosine
                store(squares, p, pp - tangent * pq)
                store(squares, q, qq + tangent * pq)
                for i in range(n):
                    entry_p, entry_q = load(factor, p * n + i), load(factor, q * n + i)
                    store(factor, p * n + i, cosine * entry_p - sine * entry_q)
                    store(factor, q * n + i, sine * entry_p + cosine * entry_q)
        if converged:
            return


@subroutine
def allocate_workspace(n: int, dtype: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return (
        allocate_zeros(n * n, LANE_COUNT, dtype),
        allocate_zeros(n, LANE_COUNT, dtype),
        allocate_zeros(n, LANE_COUNT, dtype),
    )


@subroutine
def compute_block_log(block: np.ndarray, n: int, min_eigenvalue: float, workspace: Any) -> None:
    """Replace a float64 block by its logarithm, computed in the precision of `workspace`.

    `min_eigenvalue` is a known lower bound. If it is zero, a matrix that is not positive definite
    gives NaN.
    """
    factor, squares, logs = workspace
    is_float32 = factor.itemsize == 4
    term_count, min_square = (5, _MIN_EIGENVALUE_32) if is_float32 else (11, _MIN_EIGENVALUE_64)
    trace = _factorise_cholesky(block, n, min_eigenvalue, factor)
    _orthogonalise_columns(factor, n, _TOLERANCE_32 if is_float32 else _TOLERANCE_64, squares)
    # The matrix is now Σ g·gᵀ over orthogonal columns g, so its logarithm is Σ g·gᵀ·log|g|²/|g|².
    diagonal_offset = broadcast(factor, 0)
    for k in range(n):
        square = load(squares, k)
        store(squares, k, select_greater(square, min_square, square, min_square))
        store(logs, k, log(load(squares, k), term_count))
        diagonal_offset += load(logs, k) * (1 / n)
    for k in range(n):  # Subtracting the mean avoids amplifying residual non-orthogonality.
        store(squares, k, (load(logs, k) - diagonal_offset) / load(squares, k))
    diagonal_offset += broadcast(factor, select_greater(trace, 0, log(trace, term_count), math.nan))
    _compose_matrix(factor, n, squares, diagonal_offset, block)


@subroutine
def _compose_matrix(
    factor: np.ndarray, n: int, weights: np.ndarray, diagonal_offset: Any, block: np.ndarray
) -> None:
    """Fill `block` with Σ weight·g·gᵀ over the columns g, plus `diagonal_offset`·I."""
    for j in range(n):
        for i in range(j + 1):
            total = diagonal_offset if i == j else broadcast(factor, 0)
            for k in range(n):
                weighted = load(factor, k * n + i) * load(weights, k)
                total += weighted * load(factor, k * n + j)
            store(block, packed_size(j) + i, total)


@subroutine
def _gather_block(matrices: np.ndarray, start: int, block: np.ndarray) -> None:
    """Pack the matrices from `start` into a block; the last matrix pads any unused lanes."""
    for lane in range(LANE_COUNT):
        matrix = matrices[min(start + lane, len(matrices) - 1)]
        for j in range(len(matrix)):
            for i in range(j + 1):
                block[packed_size(j) + i, lane] = matrix[j, i]


@subroutine
def _scatter_block(block: np.ndarray, start: int, out: np.ndarray) -> None:
    """Unpack a block into the matrices of `out` from `start`."""
    for lane in range(min(LANE_COUNT, len(out) - start)):
        for j in range(out.shape[1]):
            for i in range(j + 1):
                out[start + lane, i, j] = out[start + lane, j, i] = block[packed_size(j) + i, lane]


@kernel
def compute_matrix_logs(matrices: np.ndarray, out: np.ndarray) -> None:
    """Compute matrix logarithms.

    Args:
        matrices: (count, n, n) symmetric float64, with n at most `MAX_MATRIX_SIZE`.
        out: The same shape; receives the logarithms, or NaN if not positive definite.
    """
    count, n, _ = matrices.shape
    block = allocate_zeros(packed_size(n), LANE_COUNT, np.float64)
    workspace = allocate_workspace(n, np.float64)
    for start in range(0, count, LANE_COUNT):
        _gather_block(matrices, start, block)
        compute_block_log(block, n, 0.0, workspace)
        _scatter_block(block, start, out)


@kernel
def compute_matrix_exponentials(matrices: np.ndarray, out: np.ndarray) -> None:
    """Compute matrix exponentials.

    Args:
        matrices: (count, n, n) symmetric float64, with n at most `MAX_MATRIX_SIZE`.
        out: The same shape; receives the exponentials.
    """
    count, n, _ = matrices.shape
    block = allocate_zeros(packed_size(n), LANE_COUNT, np.float64)
    factor, squares, values = allocate_workspace(n, np.float64)
    for start in range(0, count, LANE_COUNT):
        _gather_block(matrices, start, block)
        # A shift above the norm makes the matrix positive definite, with the same eigenvectors.
        shift = broadcast(block, 0)
        for entry in range(len(block)):
            shift += load(block, entry) * load(block, entry)
        shift = sqrt(shift) * 2 + 1
        for k in range(n):
            store(block, packed_size(k) + k, load(block, packed_size(k) + k) + shift)
        trace = _factorise_cholesky(block, n, 0.0, factor)
        _orthogonalise_columns(factor, n, _TOLERANCE_64, squares)
        for k in range(n):
            store(values, k, load(squares, k) * trace - shift)
            for lane in range(LANE_COUNT):
                values[k, lane] = np.exp(values[k, lane]) / squares[k, lane]
        _compose_matrix(factor, n, values, broadcast(block, 0), block)
        _scatter_block(block, start, out)


@kernel
def compute_squared_affine_distances(
    first: np.ndarray, second: np.ndarray, out: np.ndarray
) -> None:
    """Compute squared affine-invariant distances: Σ log²λ over the generalised eigenvalues λ.

    Args:
        first: (count, n, n) symmetric float64.
        second: The same shape.
        out: (count,); receives the distances, or NaN if a matrix is not positive definite.
    """
    count, n, _ = first.shape
    block = allocate_zeros(packed_size(n), LANE_COUNT, np.float64)
    root = allocate_zeros(n * n, LANE_COUNT, np.float64)
    ratio, squares, total = allocate_workspace(n, np.float64)
    for start in range(0, count, LANE_COUNT):
        _gather_block(first, start, block)
        trace = _factorise_cholesky(block, n, 0.0, root)
        _gather_block(second, start, block)
        trace = _factorise_cholesky(block, n, 0.0, ratio) / trace
        # The eigenvalues are the squared singular values of L₁⁻¹·L₂, for Cholesky factors L.
        for i in range(n):
            inverse = 1 / load(root, i * n + i)
            for column in range(i + 1):
                entry = load(ratio, column * n + i)
                for k in range(column, i):
                    entry -= load(root, k * n + i) * load(ratio, column * n + k)
                store(ratio, column * n + i, entry * inverse)
        _orthogonalise_columns(ratio, n, _SPECTRUM_TOLERANCE, squares)
        diagonal_offset = select_greater(trace, 0, log(trace, 11), math.nan)
        distance = broadcast(ratio, 0)
        for k in range(n):
            logarithm = log(load(squares, k), 11) + diagonal_offset
            distance += logarithm * logarithm
        store(total, 0, distance)
        for lane in range(min(LANE_COUNT, count - start)):
            out[start + lane] = total[0, lane]
