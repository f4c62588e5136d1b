import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyriemann.geometry import base, distance, geodesic, mean

from tracker import TrackerError, spd

DISTANCES = [spd.log_euclidean_distance, spd.affine_invariant_distance]


def make_random_spd(seed, shape, n, spread=2.0):
    rng = np.random.default_rng(seed)
    rotations = np.linalg.qr(rng.normal(size=(*shape, n, n)))[0]
    return rotations * np.exp(rng.uniform(-spread, spread, (*shape, 1, n))) @ rotations.mT


triples = st.builds(make_random_spd, st.integers(0, 2**16), st.just((3,)), st.integers(1, 7))
scalars = st.floats(-2, 2)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-8)


@given(st.integers(0, 2**16), st.integers(1, 40), st.integers(1, 8), st.floats(-9, 1.5))
def test_expm_matches_scipy_at_any_scale(seed, count, n, exponent):
    halves = np.random.default_rng(seed).normal(size=(count, n, n)) * 10**exponent / 2
    expected = scipy.linalg.expm(halves + halves.mT)
    scales = abs(expected).max(axis=(1, 2), keepdims=True)
    assert_allclose(spd.expm(halves + halves.mT) / scales, expected / scales, atol=1e-10)


@given(st.integers(0, 2**16), st.sampled_from([1, 3, 12, 24]), st.sampled_from([1, 20]), scalars)
def test_affine_invariant_distance_of_known_spectrum(seed, n, count, scale):
    root = make_random_spd(seed, (), n) * 10 ** (20 * scale)
    logs = np.random.default_rng(seed).uniform(-6, 6, (count, n))
    others = root * np.exp(logs)[:, None] @ root
    actual = spd.affine_invariant_distance(root @ root, (others + others.mT) / 2)
    assert_allclose(actual, np.linalg.norm(logs, axis=1), rtol=1e-6)


@pytest.mark.parametrize("n", [2, 5, 24, 30])
def test_matches_pyriemann(n):
    a, b = make_random_spd(n, (2, 35), n)
    weights = np.arange(35) + 1.0
    assert_close(spd.logm(a), base.logm(a))
    assert_close(spd.expm(spd.logm(a)), a)
    assert_close(spd.power(a, -0.7), base.powm(a, -0.7))
    assert_close(spd.log_euclidean_distance(a, b), distance.distance_logeuclid(a, b))
    assert_close(spd.affine_invariant_distance(a, b), distance.distance_riemann(a, b))
    assert_close(spd.log_euclidean_geodesic(a, b, 0.3), geodesic.geodesic_logeuclid(a, b, 0.3))
    assert_close(spd.affine_invariant_geodesic(a, b, 0.3), geodesic.geodesic_riemann(a, b, 0.3))
    assert_close(spd.log_euclidean_mean(a, weights), mean.mean_logeuclid(a, sample_weight=weights))
    expected = mean.mean_riemann(a, tol=1e-12, maxiter=200, sample_weight=weights)
    assert_allclose(spd.affine_invariant_mean(a, weights), expected, atol=1e-6)


@given(triples)
def test_abelian_group_axioms(matrices):
    a, b, c = matrices
    product, identity = spd.log_product, np.eye(len(a))
    assert_close(product(a, b), product(b, a))
    assert_close(product(product(a, b), c), product(a, product(b, c)))
    assert_close(product(a, identity), a)
    assert_close(product(a, np.linalg.inv(a)), identity)


@given(triples, scalars, scalars)
def test_vector_space_axioms(matrices, s, t):
    a, b, _ = matrices
    assert_close(
        spd.power(spd.log_product(a, b), s), spd.log_product(spd.power(a, s), spd.power(b, s))
    )
    assert_close(spd.power(a, s + t), spd.log_product(spd.power(a, s), spd.power(a, t)))


@pytest.mark.parametrize("metric", DISTANCES)
@given(triples)
def test_metric_axioms(metric, matrices):
    a, b, c = matrices
    assert_close(metric(a, a), 0)
    assert_close(metric(a, b), metric(b, a))
    assert_close(metric(np.linalg.inv(a), np.linalg.inv(b)), metric(a, b))
    assert 0 < metric(a, c) <= metric(a, b) + metric(b, c) + 1e-9


@given(triples, st.floats(0, 1))
def test_invariances_and_geodesics(matrices, t):
    a, b, c = matrices
    log_euclidean, affine_invariant = DISTANCES
    assert_close(log_euclidean(spd.log_product(a, c), spd.log_product(b, c)), log_euclidean(a, b))
    assert_close(affine_invariant(c @ a @ c, c @ b @ c), affine_invariant(a, b))
    assert_close(log_euclidean(a, spd.log_euclidean_geodesic(a, b, t)), t * log_euclidean(a, b))
    assert_close(
        spd.affine_invariant_geodesic(a, b, t), spd.affine_invariant_mean([a, b], [1 - t, t])
    )


def test_affine_invariant_mean_converges_on_dispersed_matrices():
    matrices = make_random_spd(1, (6,), 4, spread=7)
    whitening = spd.power(spd.affine_invariant_mean(matrices), -0.5)
    assert_allclose(spd.logm(whitening @ matrices @ whitening).mean(axis=0), 0, atol=1e-6)


@given(triples)
def test_vectorise_preserves_norm_and_round_trips(matrices):
    vectors = spd.vectorise(matrices)
    assert_close(np.linalg.norm(vectors, axis=1), np.linalg.norm(matrices, axis=(1, 2)))
    assert_close(spd.unvectorise(vectors), matrices)


def test_packing_order():
    packed = spd.vectorise([[1, 2, 4], [2, 3, 5], [4, 5, 6]])
    assert_close(packed / [1, 2**0.5, 1, 2**0.5, 2**0.5, 1], [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize("metric", DISTANCES)
def test_batches_broadcast(metric):
    a, b = make_random_spd(0, (4, 1), 3), make_random_spd(1, (5,), 3)
    assert_close(metric(a, b)[2, 3], metric(a[2, 0], b[3]))
    assert metric(a[:0], b).shape == (0, 5)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_extreme_scales(scale):
    a = make_random_spd(0, (3,), 4)
    assert_close(spd.logm(a * scale), spd.logm(a) + np.log(scale) * np.eye(4))


@pytest.mark.parametrize(
    ("call", "message_pattern"),
    [
        (lambda: spd.logm(np.ones((2, 3))), "square"),
        (lambda: spd.logm([np.eye(2), [[1, 2], [2, 1]]]), "positive definite"),
        (lambda: spd.logm(np.zeros((3, 2, 2))), "positive definite"),
        (lambda: spd.logm(-np.eye(30)), "positive definite"),
        (lambda: spd.affine_invariant_distance(-np.eye(2), np.eye(2)), "positive definite"),
        (lambda: spd.logm([[1, 1], [0, 1]]), "symmetric"),
        (lambda: spd.expm([[np.nan]]), "finite"),
        (lambda: spd.expm([[800]]), "too large"),
        (lambda: spd.expm([[[800]], [[0]]]), "too large"),
        (lambda: spd.log_product(np.eye(2), np.eye(3)), "do not broadcast"),
        (lambda: spd.log_euclidean_mean([np.eye(2)], [-1]), "`weights`"),
        (lambda: spd.affine_invariant_mean(np.eye(2)), "stack"),
        (lambda: spd.unvectorise(np.ones(4)), "triangle"),
    ],
)
def test_invalid_input_raises(call, message_pattern):
    with pytest.raises(TrackerError, match=message_pattern):
        call()
