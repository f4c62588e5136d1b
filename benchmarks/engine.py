"""The feature engine and the SPD distances against NumPy and pyRiemann, on one thread."""

import timeit
from functools import partial

import cv2
import numba
import numpy as np
from pyriemann.geometry.distance import distance_logeuclid, distance_riemann

from benchmarks import sequences
from benchmarks.smoke import select_size
from benchmarks.timing import measure_min_cpu_times
from tracker import l2ecm_image, local_log_covariance, spd
from tracker.features.cues import CUE_NAMES, DEFAULT_CUES, compute_cue_planes

ALL_CUES = (*DEFAULT_CUES, *(name for name in CUE_NAMES if name != "I"))
# Width, height, cue count and window size.
FEATURE_CASES = (
    (640, 480, 5, 7),
    (160, 120, 5, 7),
    (3840, 2160, 5, 7),
    (640, 480, 5, 3),
    (640, 480, 5, 63),
    (640, 480, 2, 7),
    (640, 480, 3, 7),
    (320, 240, 8, 7),
    (320, 240, 16, 7),
)
# Matrix count and matrix dimension.
DISTANCE_CASES = ((10_000, 5), (1, 5), (100, 5), (10_000, 2), (1000, 16), (300, 24))
# NumPy's time per pixel is constant, so it is extrapolated: 4K would need many gigabytes.
MAX_NUMPY_ROWS = 480


def compute_numpy_reference(features, window, epsilon=1e-3):
    """`local_log_covariance` with box filters and batched `eigh`, in the dtype of `features`."""
    cue_count = features.shape[2]
    columns, rows = np.tril_indices(cue_count)

    def sum_windows(planes):
        return cv2.boxFilter(
            planes, -1, (window, window), None, (-1, -1), False, cv2.BORDER_CONSTANT
        )

    pixel_counts = sum_windows(np.ones(features.shape[:2], features.dtype))
    means = sum_windows(features) / pixel_counts[..., None]
    covariances = np.empty((*features.shape, cue_count), features.dtype)
    for i, j in zip(rows, columns, strict=True):
        moment = sum_windows(features[..., i] * features[..., j]) / pixel_counts
        covariances[..., j, i] = moment - means[..., i] * means[..., j] + epsilon * (i == j)
    eigenvalues, eigenvectors = np.linalg.eigh(covariances)
    logarithms = eigenvectors * np.log(eigenvalues)[..., None, :] @ eigenvectors.mT
    weights = np.where(rows == columns, 1, 2**0.5).astype(features.dtype)
    return logarithms[..., rows, columns] * weights


def measure_min_wall_time(function, thread_count):
    numba.config.NUMBA_NUM_THREADS = thread_count
    duration_s = min(timeit.repeat(function, number=1, repeat=9))
    numba.config.NUMBA_NUM_THREADS = 1
    return duration_s


def benchmark_features(source_image, width, height, cue_count, window):
    image = cv2.resize(source_image, (width, height), interpolation=cv2.INTER_AREA)
    cues = ALL_CUES[:cue_count]
    planes = compute_cue_planes(image.astype(np.float32) / 255, cues)
    features = np.ascontiguousarray(np.moveaxis(planes, 0, 2))
    crop = features[:MAX_NUMPY_ROWS]
    run_engine = partial(local_log_covariance, features, window)
    engine_s, image_s = measure_min_cpu_times(run_engine, partial(l2ecm_image, image, cues, window))
    (crop_s,) = measure_min_cpu_times(partial(compute_numpy_reference, crop, window), round_count=2)
    numpy_s = crop_s * height / len(crop)
    expected = compute_numpy_reference(crop.astype(np.float64), window)
    max_error = abs(local_log_covariance(crop, window) - expected).max()
    speedup = measure_min_wall_time(run_engine, 1) / measure_min_wall_time(run_engine, 2)
    print(
        f"{width}x{height}, {cue_count} cues, window {window}: {engine_s * 1e3:.1f} ms, "
        f"{numpy_s / engine_s:.0f}x NumPy, max error {max_error:.0e}, {speedup:.2f}x on 2 threads; "
        f"l2ecm_image {image_s * 1e3:.1f} ms"
    )


def benchmark_distances(matrix_count, dimension):
    samples = np.random.default_rng(0).normal(size=(2, matrix_count, dimension, 2 * dimension))
    a, b = samples @ samples.mT
    for distance, baseline in (
        (spd.log_euclidean_distance, distance_logeuclid),
        (spd.affine_invariant_distance, distance_riemann),
    ):
        spd_s, baseline_s = measure_min_cpu_times(partial(distance, a, b), partial(baseline, a, b))
        max_error = abs(distance(a, b) - baseline(a, b)).max()
        print(
            f"{distance.__name__}, {matrix_count} {dimension}x{dimension}: "
            f"{baseline_s / spd_s:.1f}x pyRiemann, max difference {max_error:.0e}"
        )


def main():
    image = sequences.read_frames("bike", 1)[0]
    # Compile the kernels before timing them.
    l2ecm_image(image[:9])
    spd.logm(np.eye(2))
    local_log_covariance(np.ones((1, 1, 1)))
    numba.config.NUMBA_NUM_THREADS = 1
    for case in select_size(FEATURE_CASES, FEATURE_CASES[1:2]):
        benchmark_features(image, *case)
    for case in select_size(DISTANCE_CASES, DISTANCE_CASES[2:3]):
        benchmark_distances(*case)


if __name__ == "__main__":
    main()
