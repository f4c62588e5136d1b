import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

from tracker.errors import InputError
from tracker.quadratic import QuadraticNetwork
from tracker.quadratic.classifier import SecondOrderClassifier


def make_two_clusters(count, seed):
    """Return a Gaussian cluster inside a ring, which are not linearly separable."""
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 2 * np.pi, count)
    ring = 4 * np.column_stack([np.cos(angle), np.sin(angle)])
    centres = np.concatenate([np.zeros_like(ring), ring]) + np.array([5, -2])
    return rng.normal(centres, 0.4), np.repeat([False, True], count)


def compute_dense_output(matrix, samples):
    z = np.column_stack([samples, np.ones(len(samples))])
    return np.einsum("ni,ij,nj->n", z, matrix, z)


def test_conversion_preserves_predictions():
    classifier = SecondOrderClassifier().fit(*make_two_clusters(1000, seed=0))
    samples, labels = make_two_clusters(50_000, seed=1)
    assert classifier.network_.operator.rank == 3
    assert_array_equal(
        classifier.predict(samples), compute_dense_output(classifier.matrix_, samples) > 0
    )
    assert classifier.score(samples, labels) > 0.99


def test_low_rank_network_has_expected_rank_after_save_and_load(tmp_path):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(513, 4)) @ rng.normal(size=(4, 513))
    QuadraticNetwork.from_matrix(matrix).save(tmp_path / "network.npz")
    network = QuadraticNetwork.load(tmp_path / "network.npz")
    samples = rng.normal(size=(20, 512))
    assert network.operator.rank == 8
    assert_allclose(network.decision_function(samples), compute_dense_output(matrix, samples))
    assert_array_equal(network.predict(samples), compute_dense_output(matrix, samples) > 0)
    assert QuadraticNetwork.from_matrix(matrix, rank=3).operator.rank == 3


def test_wrong_input_count_raises():
    with pytest.raises(InputError, match="takes 2 inputs"):
        QuadraticNetwork.from_matrix(np.eye(3)).predict(np.ones((5, 3)))


def test_classifier_passes_scikit_learn_estimator_checks():
    check_estimator(SecondOrderClassifier(), on_skip=None)
