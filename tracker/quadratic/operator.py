"""The conversion of sᵀMs into Σ ±(fᵀs)², and its application to signals of any dimension."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import ndimage

from tracker.errors import InputError
from tracker.storage.model_file import open_model, save_model

_MODEL_KIND = "quadratic operator"


@dataclass(frozen=True, eq=False)
class QuadraticOperator:
    """The operator s ↦ Σ signs[l] · (filters[l] · s)².

    Attributes:
        filters: (rank, *shape), orthogonal, in decreasing order of norm.
        signs: (rank,), each ±1. A negative sign represents the paper's imaginary filter.
    """

    filters: np.ndarray
    signs: np.ndarray

    def __post_init__(self) -> None:
        if self.filters.ndim < 2 or self.signs.shape != self.filters.shape[:1]:
            raise InputError(
                f"Filters of shape {self.filters.shape} do not match signs of shape "
                f"{self.signs.shape}: each filter needs one sign."
            )

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, shape: tuple[int, ...] | None = None) -> Self:
        """Convert sᵀMs by eigendecomposition, discarding eigenvalues within rounding error of 0.

            (M + Mᵀ)/2 = Σ λₗ·uₗ·uₗᵀ gives filters √|λₗ|·uₗ and signs sign(λₗ)

        Source: Felsberg, "On Second Order Operators and Quadratic Operators".

        Args:
            matrix: M, (n, n).
            shape: The shape of the patch that s flattens in row-major order; by default (n,).

        Returns:
            The equivalent operator.

        Raises:
            InputError: `matrix` is not square and finite, or does not match `shape`.
        """
        matrix = as_float_array(matrix, "matrix")
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
            raise InputError(f"`matrix` must be square, not of shape {matrix.shape}.")
        if not np.isfinite(matrix).all():
            raise InputError("`matrix` contains NaN or infinity.")
        size = len(matrix)
        shape = (size,) if shape is None else tuple(shape)
        if math.prod(shape) != size or min(shape, default=0) < 1:
            raise InputError(f"A {size}x{size} matrix does not act on patches of shape {shape}.")

        symmetric = (matrix.astype(np.float64) + matrix.T) / 2
        eigenvalues, eigenvectors = np.linalg.eigh(symmetric)
        # Rounding error in the input or the solver must not increase the rank.
        precision = max(np.finfo(matrix.dtype).eps, size * np.finfo(np.float64).eps)
        rank = np.count_nonzero(np.abs(eigenvalues) > precision * np.linalg.norm(eigenvalues))
        indices = np.argsort(-np.abs(eigenvalues), kind="stable")[:rank]
        filters = eigenvectors.T[indices] * np.sqrt(np.abs(eigenvalues[indices]))[:, None]
        return cls(filters.reshape(rank, *shape), np.sign(eigenvalues[indices]))

    @classmethod
    def from_products(cls, *pairs: tuple[ArrayLike, ArrayLike]) -> Self:
        """Convert a sum of products of linear filter responses, Σ (g · s)(h · s).

        Args:
            *pairs: The filters (g, h), all of the same shape.

        Returns:
            The equivalent operator.
        """
        shapes = {np.shape(stencil) for pair in pairs for stencil in pair}
        if len(shapes) != 1:
            raise InputError(f"The filters must have one shape, not {sorted(shapes)}.")
        stencils = as_float_array(np.array(pairs), "pairs")
        left, right = stencils.reshape(len(pairs), 2, -1).swapaxes(0, 1)
        return cls.from_matrix(left.T @ right, shapes.pop())

    @property
    def rank(self) -> int:
        """The number of filters."""
        return len(self.filters)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the patch that one response depends on."""
        return self.filters.shape[1:]

    @property
    def eigenvalues(self) -> np.ndarray:
        """The non-zero eigenvalues of `matrix`, largest magnitude first."""
        return self.signs * np.square(self._flat_filters).sum(axis=1)

    @property
    def matrix(self) -> np.ndarray:
        """The symmetric matrix A with the same response, sᵀAs."""
        return (self._flat_filters.T * self.signs) @ self._flat_filters

    @property
    def _flat_filters(self) -> np.ndarray:
        return self.filters.reshape(self.rank, math.prod(self.shape))

    def truncated(self, rank: int) -> Self:
        """Return the best approximation of at most `rank`: the filters of largest norm."""
        if rank < 0:
            raise InputError(f"`rank` must be non-negative, not {rank}.")
        return type(self)(self.filters[:rank], self.signs[:rank])

    def along(self, axis: int, dimensions: int) -> Self:
        """Embed a one-dimensional operator in a signal of more dimensions.

        Args:
            axis: The axis along which it acts.
            dimensions: The signal's number of dimensions.

        Returns:
            An operator whose patch has length 1 along every other axis.
        """
        if not -dimensions <= axis < dimensions:
            raise InputError(f"A {dimensions}-dimensional signal has no axis {axis}.")
        if len(self.shape) != 1:
            raise InputError(f"Only a 1D operator has one axis, not one of shape {self.shape}.")
        shape = [1] * dimensions
        shape[axis] = self.shape[0]
        return type(self)(self.filters.reshape(self.rank, *shape), self.signs)

    def __call__(self, patches: ArrayLike) -> np.ndarray:
        """Return the responses, (...), to `patches`, (..., *shape)."""
        patches = as_float_array(patches, "patches")
        batch_shape = patches.shape[: -len(self.shape)]
        if patches.shape != (*batch_shape, *self.shape):
            raise InputError(
                f"The operator takes patches of shape {self.shape}, not {patches.shape}."
            )
        rows = self._flat_filters.astype(patches.dtype, copy=False)
        responses = patches.reshape(*batch_shape, rows.shape[1]) @ rows.T
        return np.square(responses) @ self.signs.astype(patches.dtype)

    def apply(self, signal: ArrayLike) -> np.ndarray:
        """Compute the response at every sample of a signal, image or volume.

        Args:
            signal: Real values, with as many dimensions as `shape`. The borders are mirrored. A
                patch is centred on index `size // 2` along each axis.

        Returns:
            The responses, in the shape of `signal`: float32 for float32 input, else float64.
        """
        signal = as_float_array(signal, "signal")
        if signal.ndim != len(self.shape):
            raise InputError(
                f"The operator takes a {len(self.shape)}-dimensional signal with one value per "
                f"sample, not one of shape {signal.shape}."
            )
        if signal.size == 0:
            raise InputError(f"The signal is empty: its shape is {signal.shape}.")
        total = np.zeros_like(signal)
        for stencil, sign in zip(self.filters, self.signs, strict=True):
            response = _correlate(signal, stencil)
            response *= response
            (np.add if sign > 0 else np.subtract)(total, response, out=total)
        return total

    def save(self, path: str | Path) -> None:
        """Write the operator to the .npz model file `path`."""
        save_model(path, _MODEL_KIND, filters=self.filters, signs=self.signs)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model file written by `save`."""
        with open_model(path, _MODEL_KIND) as arrays:
            return cls(arrays["filters"].astype(float), arrays["signs"].astype(float))


def as_float_array(values: ArrayLike, name: str) -> np.ndarray:
    """Convert the argument `name` to float64 unless it is float32, or raise InputError."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"`{name}` has rows of different lengths.") from None
    if array.dtype in (np.float64, np.float32):
        return array
    if array.dtype.kind not in "biuf":
        raise InputError(f"`{name}` must contain real numbers, not {array.dtype}.")
    return array.astype(np.float64)


def _correlate(signal: np.ndarray, stencil: np.ndarray) -> np.ndarray:
    if signal.ndim <= 2:  # OpenCV is several times faster, but supports at most 2 dimensions.
        response = cv2.filter2D(np.atleast_2d(signal), -1, np.atleast_2d(stencil))
        return response.reshape(signal.shape)
    return ndimage.correlate(signal, stencil, mode="mirror")
