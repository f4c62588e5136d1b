"""A NumPy reference implementation of the block descriptor."""

import numpy as np


def compute_packed_log_covariance(block, epsilon):
    samples = block.reshape(-1, block.shape[-1]).astype(float)
    n = samples.shape[1]
    values, vectors = np.linalg.eigh(np.cov(samples.T, bias=True) + epsilon * np.eye(n))
    log = vectors * np.log(values) @ vectors.T
    return [log[i, j] * (1 if i == j else 2**0.5) for j in range(n) for i in range(j + 1)]
