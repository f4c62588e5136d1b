"""NumPy reference implementations of the engine's kernels."""

import numpy as np


def pack_triangle(matrix):
    n = len(matrix)
    return [matrix[i, j] * (1 if i == j else 2**0.5) for j in range(n) for i in range(j + 1)]


def compute_log_covariance(samples, epsilon, relative_epsilon=0.0):
    """`samples` is (count, n). The SVD keeps small eigenvalues that forming C would lose."""
    count, n = samples.shape
    centred = samples.astype(np.float64) - samples.mean(axis=0, dtype=np.float64)
    _, singular, vectors = np.linalg.svd(
        np.vstack([centred, np.zeros((n, n))]), full_matrices=False
    )
    variances = singular**2 / count
    variances += epsilon + relative_epsilon * variances.mean()
    return pack_triangle(vectors.T @ np.diag(np.log(variances)) @ vectors)


def compute_local_log_covariance(features, window=7, epsilon=1e-3):
    height, width, n = features.shape
    out = np.empty((height, width, n * (n + 1) // 2))
    for y, x in np.ndindex(height, width):
        top, left = y - window // 2, x - window // 2
        patch = features[max(top, 0) : top + window, max(left, 0) : left + window]
        out[y, x] = compute_log_covariance(patch.reshape(-1, n), epsilon)
    return out
