import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from tests.recognition.synthetic import TEXTURES, render_texture, render_textures
from tracker.errors import InputError
from tracker.recognition.datasets import read_textures
from tracker.recognition.estimators import TextureClassifier
from tracker.recognition.splits import evaluate_splits, make_training_masks
from tracker.recognition.texture import TextureModel, describe_textures


@pytest.mark.parametrize("method", ["paper", "multiscale"])
def test_saved_classifier_predicts_test_images_of_another_size(method, tmp_path):
    images, labels = render_textures(range(3))
    clone(TextureClassifier(method)).fit(images, labels.astype(object)).save(tmp_path / "model")
    classifier = TextureClassifier.load(tmp_path / "model")
    assert (classifier.method, tuple(classifier.classes_)) == (method, TEXTURES)
    assert classifier.score(*render_textures(range(3, 8), side=81)) == 1


def test_model_with_wrong_exemplar_length_raises(tmp_path):
    TextureModel.train(np.zeros((2, 4, 7)), ["a", "b"], "paper").save(tmp_path / "model")
    with pytest.raises(InputError, match="corrupt"):
        TextureModel.load(tmp_path / "model")


def test_paper_method_matches_five_nearest_neighbour_vote():
    rng = np.random.default_rng(0)
    train_descriptors, test_descriptors = rng.normal(size=(2, 300, 4, 120))
    labels = rng.integers(3, size=300)
    neighbours = KNeighborsClassifier(5).fit(train_descriptors.reshape(-1, 120), labels.repeat(4))
    votes = (
        neighbours.predict_proba(test_descriptors.reshape(-1, 120)).reshape(300, 4, 3).sum(axis=1)
    )
    predicted = TextureModel.train(train_descriptors, labels, "paper").predict(test_descriptors)
    assert votes[np.arange(300), predicted] == pytest.approx(votes.max(axis=1))


def test_exemplar_count_is_bounded(monkeypatch):
    monkeypatch.setattr("tracker.recognition.texture._MAX_EXEMPLARS", 20)
    classifier = TextureClassifier().fit(*render_textures(range(6)))
    assert len(classifier.model_.exemplars) == 20
    assert classifier.score(*render_textures(range(6, 9))) == 1


def test_classifier_works_in_grid_search():
    search = GridSearchCV(TextureClassifier(), {"method": ["paper", "multiscale"]}, cv=2)
    assert search.fit(*render_textures(range(4))).best_score_ == 1
    with pytest.raises(NotFittedError):
        TextureClassifier().predict([render_texture("cells", 0)])


def test_splits_are_seeded_and_stratified():
    labels = np.repeat(["a", "b"], [9, 6])
    masks = make_training_masks(labels, 2, splits=5, seed=1)
    assert all(labels[mask].tolist() == ["a", "a", "b", "b"] for mask in masks)
    assert len({mask.tobytes() for mask in masks}) > 1
    assert_array_equal(masks, make_training_masks(labels, 2, splits=5, seed=1))
    assert make_training_masks(labels, None, splits=1)[0].sum() == 4 + 3


def test_random_labels_give_chance_accuracy():
    labels = np.arange(100) % 2
    descriptors = np.random.default_rng(0).normal(size=(100, 4, 810))
    masks = make_training_masks(labels, None, splits=4)
    assert 0.35 < np.mean(list(evaluate_splits(descriptors, labels, "multiscale", masks))) < 0.65


@pytest.mark.parametrize(
    ("call", "message_pattern"),
    [
        (lambda: describe_textures([np.zeros((31, 90))], "paper"), "90x31 pixels, smaller"),
        (lambda: describe_textures([], "paper"), "no images"),
        (lambda: describe_textures([np.zeros((64, 64))], "best"), "Unknown method 'best'"),
        (lambda: TextureClassifier().fit(np.zeros((2, 32, 32)), ["a", "a"]), "two classes"),
        (lambda: TextureClassifier().fit(np.zeros((2, 32, 32)), [1, 2, 3]), "2 images but 3"),
        (lambda: make_training_masks(np.array(["a", "a", "b"]), None, 1), "class b has 1 image"),
    ],
)
def test_invalid_input_raises(call, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        call()


@pytest.mark.parametrize(("method", "min_accuracy"), [("paper", 0.955), ("multiscale", 0.97)])
def test_accuracy_on_brodatz(real_data, method, min_accuracy):
    images, labels = read_textures(real_data / "textures" / "brodatz", tiles=3)
    masks = make_training_masks(labels, 3, splits=3)
    accuracies = evaluate_splits(describe_textures(images, method), labels, method, masks)
    assert np.mean(list(accuracies)) >= min_accuracy
