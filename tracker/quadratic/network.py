"""A trained second-order network, run as a sum of squared linear units."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tracker.errors import InputError
from tracker.quadratic.operator import QuadraticOperator, as_float_array


@dataclass(frozen=True)
class QuadraticNetwork:
    """Evaluates zᵀMz for z = (inputs, 1) in rank × inputs operations instead of inputs²."""

    operator: QuadraticOperator

    def __post_init__(self) -> None:
        if len(self.operator.shape) != 1:
            raise InputError(
                f"A network acts on vectors, not on patches of shape {self.operator.shape}."
            )

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, rank: int | None = None) -> Self:
        """Convert a weight matrix to squared linear units.

        Args:
            matrix: M, (inputs + 1, inputs + 1).
            rank: The number of units to keep, by eigenvalue magnitude, or None for all.

        Returns:
            The network.
        """
        operator = QuadraticOperator.from_matrix(matrix)
        return cls(operator if rank is None else operator.truncated(rank))

    @cached_property
    def _weights_and_offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """Stored separately, since appending 1 to each sample would dominate the cost."""
        return self.operator.filters[:, :-1].copy().T, self.operator.filters[:, -1].copy()

    def decision_function(self, samples: ArrayLike) -> np.ndarray:
        """Evaluate the network.

        Args:
            samples: (..., inputs).

        Returns:
            zᵀMz, (...).
        """
        samples = as_float_array(samples, "samples")
        weights, offsets = self._weights_and_offsets
        if samples.shape[-1:] != weights.shape[:1]:
            raise InputError(
                f"The network takes {len(weights)} inputs per sample, not shape {samples.shape}."
            )
        responses = samples.dot(weights.astype(samples.dtype, copy=False))
        responses += offsets
        responses *= responses
        return responses.dot(self.operator.signs)

    def predict(self, samples: ArrayLike) -> np.ndarray:
        """Return a (...) mask of the `samples`, (..., inputs), whose output is positive."""
        return self.decision_function(samples) > 0

    def save(self, path: str | Path) -> None:
        """Write the network to the .npz model file `path`."""
        self.operator.save(path)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model file written by `save`."""
        return cls(QuadraticOperator.load(path))
