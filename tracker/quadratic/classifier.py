"""The paper's second-order network as a scikit-learn classifier. Needs the `learn` extra."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tracker.errors import InputError
from tracker.quadratic.network import QuadraticNetwork


class SecondOrderClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier that fits zᵀMz, with z = (x, 1), to labels of ±1 by least squares.

    Args:
        rank: The number of squared linear units to keep, or None for all.

    Attributes:
        matrix_: M, (features + 1, features + 1).
        network_: The `QuadraticNetwork` converted from M, which makes the predictions.
    """

    def __init__(self, rank: int | None = None) -> None:
        self.rank = rank

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit M and convert it.

        Args:
            X: (samples, features).
            y: (samples,), with exactly two classes.

        Returns:
            The fitted classifier.
        """
        samples, labels = validate_data(self, X, y)
        check_classification_targets(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(
                f"Only binary classification is supported. Found {len(self.classes_)} class(es)."
            )
        z = np.column_stack([samples, np.ones(len(samples))])
        rows, columns = np.triu_indices(z.shape[1])
        products = z[:, rows] * z[:, columns]
        self.matrix_ = np.zeros((z.shape[1], z.shape[1]))
        self.matrix_[rows, columns] = np.linalg.lstsq(products, 2.0 * class_indices - 1)[0]
        self.network_ = QuadraticNetwork.from_matrix(self.matrix_, self.rank)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return zᵀMz, (samples,), for `X`, (samples, features). Positive means `classes_[1]`."""
        check_is_fitted(self)
        return self.network_.decision_function(validate_data(self, X, reset=False))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the classes, (samples,), of `X`, (samples, features)."""
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
