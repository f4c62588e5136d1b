"""Geometry of symmetric positive-definite (SPD) matrices.

Every function takes batches of shape (..., n, n), broadcasts over the leading axes, and computes in
float64. The Log-Euclidean operations follow Arsigny, Fillard, Pennec and Ayache (2006), "Geometric
means in a novel vector space structure on symmetric positive-definite matrices", and the
affine-invariant ones Pennec, Fillard and Ayache (2006), "A Riemannian Framework for Tensor
Computing".

Every function raises InputError for a matrix that is not real, square, finite, symmetric and, where
the operation requires it, positive definite.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tracker.errors import InputError
from tracker.kernels.logarithm import (
    MAX_MATRIX_SIZE,
    compute_matrix_exponentials,
    compute_matrix_logs,
    compute_squared_affine_distances,
)

_ASYMMETRY_TOLERANCE = 1e-4
_MEAN_TOLERANCE = 1e-10
_MEAN_MAX_STEPS = 200
_MIN_KERNEL_BATCH_SIZE = 2


def logm(matrices: ArrayLike) -> np.ndarray:
    """Compute the matrix logarithm, a bijection from SPD to symmetric matrices.

        log A = U·log(Λ)·Uᵀ, where A = U·Λ·Uᵀ

    Source: Arsigny, Fillard, Pennec and Ayache (2006).

    Args:
        matrices: A, SPD (..., n, n).

    Returns:
        Symmetric (..., n, n).
    """
    return _compute_log(_validate_symmetric(matrices))


def expm(matrices: ArrayLike) -> np.ndarray:
    """Compute the matrix exponential, the inverse of `logm`.

        exp S = U·exp(Λ)·Uᵀ, where S = U·Λ·Uᵀ

    Source: Arsigny, Fillard, Pennec and Ayache (2006).

    Args:
        matrices: S, symmetric (..., n, n).

    Returns:
        SPD (..., n, n).
    """
    return _compute_exp(_validate_symmetric(matrices))


def log_product(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Compute the logarithmic product, under which SPD matrices are an abelian group.

        A ⊙ B = exp(log A + log B)

    Source: Arsigny, Fillard, Pennec and Ayache (2006).

    Args:
        first: A, SPD (..., n, n).
        second: B, SPD (..., n, n).

    Returns:
        SPD (..., n, n).
    """
    first, second = _validate_pair(first, second)
    return _compute_exp(_compute_log(first) + _compute_log(second))


def power(matrices: ArrayLike, exponent: ArrayLike) -> np.ndarray:
    """Compute the matrix power, which with `log_product` makes SPD matrices a vector space.

        A^α = exp(α·log A)

    Source: Arsigny, Fillard, Pennec and Ayache (2006).

    Args:
        matrices: A, SPD (..., n, n).
        exponent: α, (...).

    Returns:
        SPD (..., n, n).
    """
    return expm(_expand_scalars(exponent) * logm(matrices))


def log_euclidean_distance(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Compute the Log-Euclidean distance, invariant to inversion, rotation and scaling.

        d(A, B) = ‖log A − log B‖, in the Frobenius norm

    Source: Arsigny, Fillard, Pennec and Ayache (2006).

    Args:
        first: A, SPD (..., n, n).
        second: B, SPD (..., n, n).

    Returns:
        The distances, (...).
    """
    first, second = _validate_pair(first, second)
    return _compute_frobenius_norm(_compute_log(first) - _compute_log(second))


def log_euclidean_mean(matrices: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
    """Compute the weighted Fréchet mean over the first axis, in the Log-Euclidean metric.

        M = exp(Σ wᵢ·log Aᵢ)

    Source: Arsigny, Fillard, Pennec and Ayache (2006).

    Args:
        matrices: Aᵢ, SPD (k, ..., n, n).
        weights: wᵢ, non-negative (k,), equal by default. They are normalised to sum to 1.

    Returns:
        M, SPD (..., n, n).
    """
    logs = logm(matrices)
    return _compute_exp(np.tensordot(_normalise_weights(weights, logs), logs, 1))


def log_euclidean_geodesic(first: ArrayLike, second: ArrayLike, position: ArrayLike) -> np.ndarray:
    """Compute a point on the Log-Euclidean geodesic from A to B.

        γ(t) = exp((1 − t)·log A + t·log B)

    Source: Arsigny, Fillard, Pennec and Ayache (2006).

    Args:
        first: A, SPD (..., n, n).
        second: B, SPD (..., n, n).
        position: t, (...). A is at 0 and B at 1.

    Returns:
        SPD (..., n, n).
    """
    first, second = _validate_pair(first, second)
    t = _expand_scalars(position)
    return expm((1 - t) * _compute_log(first) + t * _compute_log(second))


def affine_invariant_distance(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Compute the distance that is invariant to A → W·A·Wᵀ, B → W·B·Wᵀ for any invertible W.

        d(A, B) = √Σ log²λᵢ, over the generalised eigenvalues of A and B

    Source: Pennec, Fillard and Ayache (2006).

    Args:
        first: A, SPD (..., n, n).
        second: B, SPD (..., n, n).

    Returns:
        The distances, (...).
    """
    first, second = _validate_pair(first, second)
    shape = np.broadcast_shapes(first.shape, second.shape)
    first, second = (m if m.shape == shape else np.broadcast_to(m, shape) for m in (first, second))
    n, squared = first.shape[-1], np.empty(first.shape[:-2])
    if n > MAX_MATRIX_SIZE or squared.size < n - 8:  # LAPACK is faster here.
        whitening = np.linalg.inv(_compute_cholesky(first))
        with np.errstate(invalid="ignore", divide="ignore"):
            squared = (np.log(np.linalg.eigvalsh(whitening @ second @ whitening.mT)) ** 2).sum(-1)
    else:
        compute_squared_affine_distances(
            _to_kernel_batch(first), _to_kernel_batch(second), squared.reshape(-1)
        )
    if not np.isfinite(squared).all():
        raise _make_definiteness_error()
    return np.sqrt(squared)


def affine_invariant_geodesic(
    first: ArrayLike, second: ArrayLike, position: ArrayLike
) -> np.ndarray:
    """Compute a point on the affine-invariant geodesic from A to B.

        γ(t) = A^½·(A^-½·B·A^-½)^t·A^½

    Source: Pennec, Fillard and Ayache (2006).

    Args:
        first: A, SPD (..., n, n).
        second: B, SPD (..., n, n).
        position: t, (...). A is at 0 and B at 1.

    Returns:
        SPD (..., n, n).
    """
    first, second = _validate_pair(first, second)
    root = _compute_cholesky(first)
    whitening = np.linalg.inv(root)
    tangent = _expand_scalars(position) * _compute_log(whitening @ second @ whitening.mT)
    return root @ _compute_exp(tangent) @ root.mT


def affine_invariant_mean(matrices: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
    """Compute the weighted Fréchet mean over the first axis, in the affine-invariant metric.

        Σ wᵢ·log(M^-½·Aᵢ·M^-½) = 0

    M has no closed form, and is found by gradient descent from the Log-Euclidean mean.
    Source: Pennec, Fillard and Ayache (2006).

    Args:
        matrices: Aᵢ, SPD (k, ..., n, n).
        weights: wᵢ, non-negative (k,), equal by default. They are normalised to sum to 1.

    Returns:
        M, SPD (..., n, n).
    """
    matrices = _validate_symmetric(matrices)
    weights = _normalise_weights(weights, matrices)
    mean, step, previous_norm = log_euclidean_mean(matrices, weights), 1.0, math.inf
    for _ in range(_MEAN_MAX_STEPS):
        root = _compute_cholesky(mean)
        whitening = np.linalg.inv(root)
        gradient = np.tensordot(weights, _compute_log(whitening @ matrices @ whitening.mT), 1)
        gradient_norm = float(_compute_frobenius_norm(gradient).max())
        if gradient_norm * step < _MEAN_TOLERANCE:
            break
        if gradient_norm > 0.9 * previous_norm:
            step *= 0.7  # A full step overshoots on widely dispersed matrices.
        mean, previous_norm = root @ _compute_exp(step * gradient) @ root.mT, gradient_norm
    return (mean + mean.mT) / 2


def vectorise(matrices: ArrayLike) -> np.ndarray:
    """Pack the upper triangle in column order, preserving the Frobenius norm.

        (s₁₁, √2·s₁₂, s₂₂, √2·s₁₃, √2·s₂₃, s₃₃, …)

    Args:
        matrices: Symmetric (..., n, n).

    Returns:
        (..., n(n+1)/2).
    """
    matrices = _validate_symmetric(matrices)
    columns, rows = np.tril_indices(matrices.shape[-1])
    return matrices[..., rows, columns] * np.where(rows == columns, 1, math.sqrt(2))


def unvectorise(vectors: ArrayLike) -> np.ndarray:
    """Unpack symmetric matrices: the inverse of `vectorise`.

    Args:
        vectors: (..., n(n+1)/2).

    Returns:
        Symmetric (..., n, n).
    """
    vectors = np.atleast_1d(np.asarray(vectors, np.float64))
    n = math.isqrt(2 * vectors.shape[-1])
    if n == 0 or n * (n + 1) // 2 != vectors.shape[-1]:
        raise InputError(
            f"A length of {vectors.shape[-1]} is not that of a packed triangle, n(n+1)/2."
        )
    low, high = np.sort(np.indices((n, n)), axis=0)
    return vectors[..., high * (high + 1) // 2 + low] * np.where(low == high, 1, math.sqrt(0.5))


def _validate_symmetric(values: ArrayLike) -> np.ndarray:
    if np.iscomplexobj(values):
        raise InputError("Matrices must be real, not complex.")
    matrices = np.asarray(values, np.float64)
    if matrices.ndim < 2 or not 0 < matrices.shape[-1] == matrices.shape[-2]:
        raise InputError(f"Matrices must be square, (..., n, n), not of shape {matrices.shape}.")
    if not np.isfinite(matrices).all():
        raise InputError("Matrices must be finite, but one contains NaN or infinity.")
    if (
        _compute_frobenius_norm(matrices - matrices.mT)
        > _ASYMMETRY_TOLERANCE * _compute_frobenius_norm(matrices)
    ).any():
        raise InputError(
            f"Matrices must be symmetric to a relative tolerance of {_ASYMMETRY_TOLERANCE:g}."
        )
    return matrices


def _validate_pair(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first, second = _validate_symmetric(first), _validate_symmetric(second)
    lengths = zip(first.shape[::-1], second.shape[::-1], strict=False)
    if first.shape[-1] != second.shape[-1] or any(1 != a != b != 1 for a, b in lengths):
        raise InputError(f"Matrices of shapes {first.shape} and {second.shape} do not broadcast.")
    return first, second


def _normalise_weights(weights: ArrayLike | None, matrices: np.ndarray) -> np.ndarray:
    if matrices.ndim < 3 or len(matrices) == 0:
        raise InputError(
            f"A mean needs a stack of shape (k, ..., n, n) with k >= 1, not {matrices.shape}."
        )
    values = np.ones(len(matrices)) if weights is None else np.asarray(weights, np.float64)
    if values.shape != matrices.shape[:1] or (values < 0).any() or not 0 < values.sum() < math.inf:
        raise InputError(f"`weights` must be {len(matrices)} finite numbers >= 0, not all zero.")
    return values / values.sum()


def _expand_scalars(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, np.float64)[..., None, None]


def _compute_frobenius_norm(matrices: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...ij,...ij->...", matrices, matrices))


def _apply_with_lapack(
    matrices: np.ndarray, function: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def _make_definiteness_error() -> InputError:
    return InputError("Matrices must be positive definite, but one has an eigenvalue <= 0.")


def _compute_cholesky(matrices: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        raise _make_definiteness_error() from None


def _to_kernel_batch(matrices: np.ndarray) -> np.ndarray:
    """Return a contiguous, writable (k, n, n) array; other layouts would recompile the kernels."""
    return np.require(matrices, requirements=("C", "W")).reshape(-1, *matrices.shape[-2:])


def _apply_matrix_function(
    matrices: np.ndarray, function: np.ufunc, kernel: Callable[[np.ndarray, np.ndarray], None]
) -> np.ndarray:
    """Apply `function` to the eigenvalues, using the equivalent `kernel` where it is faster."""
    n = matrices.shape[-1]
    if n > MAX_MATRIX_SIZE or matrices.size < _MIN_KERNEL_BATCH_SIZE * n * n:
        # LAPACK is faster here.
        return _apply_with_lapack(matrices, function)
    out = np.empty(matrices.shape)
    kernel(_to_kernel_batch(matrices), out.reshape(-1, n, n))
    return out


def _compute_exp(matrices: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        exponentials = _apply_matrix_function(matrices, np.exp, compute_matrix_exponentials)
    if not np.isfinite(exponentials).all():
        raise InputError("A matrix exponential is too large for float64.")
    return exponentials


def _compute_log(matrices: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        logs = _apply_matrix_function(matrices, np.log, compute_matrix_logs)
    if not np.isfinite(logs[..., 0, 0]).all():
        raise _make_definiteness_error()
    return logs
