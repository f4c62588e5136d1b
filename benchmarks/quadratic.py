"""A rank-8 `QuadraticNetwork` on 512 inputs against the equivalent dense quadratic form."""

import numpy as np

from benchmarks.smoke import select_size
from benchmarks.timing import measure_min_cpu_times
from tracker.quadratic import QuadraticNetwork

INPUT_COUNT, RANK = 512, 8
SAMPLE_COUNT = select_size(10_000, 200)


def benchmark_batch_size(batch_size):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(INPUT_COUNT + 1, RANK))
    matrix = factors * np.resize([1, -1], RANK) @ factors.T
    network = QuadraticNetwork.from_matrix(matrix)
    samples = rng.normal(size=(batch_size, INPUT_COUNT))
    homogeneous = np.column_stack([samples, np.ones(batch_size)])
    batches = range(SAMPLE_COUNT // batch_size)

    def evaluate_dense():
        return [np.vecdot(homogeneous @ matrix, homogeneous) for _ in batches]

    def evaluate_network():
        return [network.decision_function(samples) for _ in batches]

    np.testing.assert_allclose(evaluate_network(), evaluate_dense(), atol=1e-6)
    times_s = measure_min_cpu_times(evaluate_dense, evaluate_network)
    dense_us, network_us = 1e6 * times_s / SAMPLE_COUNT
    print(
        f"batch size {batch_size:>6}: dense {dense_us:.2f} µs per sample, "
        f"network {network_us:.2f} µs, {dense_us / network_us:.1f}x as fast"
    )


def main():
    for batch_size in (1, 100, SAMPLE_COUNT):
        benchmark_batch_size(batch_size)


if __name__ == "__main__":
    main()
