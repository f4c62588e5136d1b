import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tracker.errors import InputError
from tracker.quadratic import (
    QuadraticOperator,
    energy_tensor,
    foerstner,
    harris,
    structure_tensor,
    teager_kaiser,
)
from tracker.quadratic.energy import TEAGER_KAISER
from tracker.quadratic.structure import SCHARR, SOBEL

angles = st.floats(-np.pi, np.pi)


@pytest.mark.parametrize(
    ("dx", "real", "imaginary", "eigenvalue"),
    [
        (SOBEL, [[1, 1, 0], [1, 0, -1], [0, -1, -1]], [[0, 1, 1], [-1, 0, 1], [-1, -1, 0]], 6),
        (SCHARR, [[-3, -5, 0], [-5, 0, 5], [0, 5, 3]], [[0, -5, -3], [5, 0, -5], [3, 5, 0]], 118),
    ],
)
def test_gradient_product_matches_published_filters(dx, real, imaginary, eigenvalue):
    operator = QuadraticOperator.from_products((dx, dx.T))
    assert_allclose(sorted(operator.eigenvalues), [-eigenvalue, eigenvalue])
    for sign, published in [(1, real), (-1, imaginary)]:
        (actual,) = operator.filters[operator.signs == sign]
        assert_allclose(actual * np.sign(np.vdot(actual, published)), published, atol=1e-12)


@pytest.mark.parametrize("window", [2, 3, 7])
@pytest.mark.parametrize(("derivative", "ksize", "gain"), [("sobel", 3, 2), ("scharr", -1, 4)])
def test_harris_matches_opencv_including_border(window, derivative, ksize, gain):
    image = np.random.default_rng(0).random((40, 50), np.float32)
    expected = cv2.cornerHarris(image, window, ksize, 0.05)
    # OpenCV's derivatives give `gain` on a slope of one, and the measure is of degree four.
    actual = gain**4 * harris(structure_tensor(image, window, derivative), k=0.05)
    assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("derivative", ["sobel", "scharr"])
def test_structure_tensor_of_ramp_is_outer_product_of_gradient(derivative):
    y, x = np.mgrid[:9, :9]
    assert_allclose(structure_tensor(2 * x - 3 * y, 3, derivative)[4, 4], [[4, -6], [-6, 9]])


def test_foerstner_distinguishes_corners_edges_and_constant_regions():
    image = np.zeros((30, 30))
    image[10:, 10:] = 1
    weight, roundness = foerstner(structure_tensor(image, window=5))
    assert np.unravel_index(weight.argmax(), weight.shape) == (11, 11)
    assert roundness[11, 11] > 0.9
    assert_allclose([roundness[10, 20], weight[10, 20], weight[2, 2]], 0, atol=1e-12)
    assert_allclose(foerstner([[3, 0], [0, 1]]), [3 / 4, 3 / 4])


def test_teager_kaiser_matches_definition():
    s = np.random.default_rng(0).normal(size=20)
    assert_allclose(teager_kaiser(s)[1:-1], s[1:-1] ** 2 - s[:-2] * s[2:])
    assert_allclose(teager_kaiser(np.column_stack([s, s]), axis=0)[:, 1], teager_kaiser(s))
    assert_allclose(sorted(TEAGER_KAISER.eigenvalues), [-0.5, 0.5, 1])


@given(angles, angles)
def test_teager_kaiser_of_sinusoid_is_phase_invariant(frequency, phase):
    energy = teager_kaiser(3 * np.cos(frequency * np.arange(20) + phase))
    assert_allclose(energy[1:-1], 9 * np.sin(frequency) ** 2, atol=1e-10)


def test_product_of_one_sided_differences_is_slope_squared_minus_curvature_squared():
    operator = QuadraticOperator.from_products(([-1, 1, 0], [0, -1, 1]))
    slope, curvature = np.array([-1, 0, 1]), np.array([1, -2, 1])
    expected = (np.outer(slope, slope) - np.outer(curvature, curvature)) / 4
    assert_allclose(operator.matrix, expected, atol=1e-12)


@given(angles, angles, angles)
def test_energy_tensor_of_plane_wave_is_constant_with_rank_one(u, v, phase):
    y, x = np.mgrid[:8, :9]
    tensors = energy_tensor(2 * np.cos(u * x + v * y + phase))[1:-1, 1:-1]
    k = np.sin([u, v])
    assert_allclose(tensors, np.broadcast_to(4 * np.outer(k, k), tensors.shape), atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message_pattern"),
    [
        (lambda: structure_tensor(np.ones((4, 9)), window=5), "9x4 image is smaller"),
        (lambda: structure_tensor(np.ones((9, 9)), window=0), "at least 1"),
        (lambda: structure_tensor(np.ones((9, 9)), derivative="prewitt"), "prewitt"),
        (lambda: energy_tensor(np.ones((9, 9, 3))), "one value per sample"),
        (lambda: harris(np.ones((9, 9))), "2, 2"),
    ],
)
def test_invalid_input_raises(call, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        call()
