import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from tracker.errors import InputError
from tracker.quadratic import QuadraticNetwork, QuadraticOperator

shapes = st.lists(st.integers(1, 4), min_size=1, max_size=3).map(tuple)
seeds = st.integers(0, 1000)


def make_random_matrix(shape, seed):
    return np.random.default_rng(seed).normal(size=(np.prod(shape),) * 2)


def compute_dense_response(matrix, patches, dimensions):
    vectors = patches.reshape(*patches.shape[:-dimensions], -1)
    return np.einsum("...i,ij,...j", vectors, matrix, vectors)


@given(shapes, seeds)
def test_squared_filters_match_dense_matrix(shape, seed):
    matrix = make_random_matrix(shape, seed)
    patches = np.random.default_rng(seed).normal(size=(2, 5, *shape))
    operator = QuadraticOperator.from_matrix(matrix, shape)
    assert_allclose(
        operator(patches), compute_dense_response(matrix, patches, len(shape)), atol=1e-9
    )
    assert_allclose(operator.matrix, (matrix + matrix.T) / 2, atol=1e-12)


@given(shapes, seeds)
def test_apply_matches_dense_matrix_on_mirrored_patches(shape, seed):
    matrix = make_random_matrix(shape, seed)
    signal = np.random.default_rng(seed).normal(size=(7, 5, 6)[: len(shape)])
    padded = np.pad(signal, [(size // 2, (size - 1) // 2) for size in shape], mode="reflect")
    expected = compute_dense_response(matrix, sliding_window_view(padded, shape), len(shape))
    assert_allclose(QuadraticOperator.from_matrix(matrix, shape).apply(signal), expected, atol=1e-9)


def test_truncation_keeps_the_largest_magnitudes_with_their_signs():
    operator = QuadraticOperator.from_matrix(np.diag([1.0, -5, 0, 3]))
    assert_allclose(operator.eigenvalues, [-5, 3, 1])
    assert_allclose(operator.truncated(2).matrix, np.diag([0, -5, 0, 3]))
    assert operator.truncated(10).rank == 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_error_does_not_increase_rank(dtype):
    factors = np.random.default_rng(0).normal(size=(100, 3))
    assert QuadraticOperator.from_matrix((factors @ factors.T).astype(dtype)).rank == 3


def test_antisymmetric_matrix_gives_zero_operator():
    operator = QuadraticOperator.from_matrix([[0, 1], [-1, 0]])
    assert operator.rank == 0
    assert operator([3, 4]) == 0
    assert not operator.apply([1, 2, 3]).any()


def test_uint8_does_not_overflow_and_float32_is_preserved():
    square = QuadraticOperator.from_matrix([[1]])
    assert_array_equal(square.apply(np.array([200], np.uint8)), [40000])
    assert square.apply(np.ones(3, np.float32)).dtype == np.float32


def test_save_and_load_round_trip(tmp_path):
    operator = QuadraticOperator.from_matrix(make_random_matrix((2, 3), 0), (2, 3))
    operator.save(tmp_path / "operator")
    loaded = QuadraticOperator.load(tmp_path / "operator")
    assert loaded.shape == (2, 3)
    assert_array_equal(loaded.matrix, operator.matrix)


SQUARE = QuadraticOperator.from_matrix(np.eye(9), (3, 3))


@pytest.mark.parametrize(
    ("call", "message_pattern"),
    [
        (lambda: QuadraticOperator.from_matrix(np.ones((2, 3))), r"square, not of shape \(2, 3\)"),
        (lambda: QuadraticOperator.from_matrix([1, 2]), "square"),
        (lambda: QuadraticOperator.from_matrix([[1, 2], [3]]), "different lengths"),
        (lambda: QuadraticOperator.from_matrix([[np.nan]]), "NaN"),
        (lambda: QuadraticOperator.from_matrix([[1j]]), "real numbers"),
        (lambda: QuadraticOperator.from_matrix(np.eye(4), (3, 3)), "does not act on"),
        (lambda: QuadraticOperator.from_products(([1, 2], [1, 2, 3])), "one shape"),
        (lambda: SQUARE.truncated(-1), "negative"),
        (lambda: SQUARE.along(0, 2), "Only a 1D operator"),
        (lambda: QuadraticNetwork(SQUARE), "acts on vectors"),
        (lambda: SQUARE(np.ones((3, 4))), "takes patches"),
        (lambda: SQUARE.apply(np.ones((5, 5, 3))), "2-dimensional"),
        (lambda: SQUARE.apply(np.ones((0, 5))), "empty"),
    ],
)
def test_invalid_input_raises(call, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        call()
