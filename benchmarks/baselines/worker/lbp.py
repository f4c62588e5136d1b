"""Uniform local binary pattern (LBP) histograms, with scikit-image."""

import numpy as np
from skimage.feature import local_binary_pattern

RADII = (1, 2, 3)


def compute_descriptors(images):
    """Return the concatenated histograms at `RADII` of each greyscale image."""
    return [np.concatenate([_compute_histogram(image, r) for r in RADII]) for image in images]


def _compute_histogram(image, radius):
    point_count = 8 * radius
    codes = local_binary_pattern(image, point_count, radius, "uniform")
    return np.bincount(codes.astype(int).ravel(), minlength=point_count + 2) / image.size
