"""Fitted Micro-AUC models. Each gives standardised rows a score for every label."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from skewfit.models.arrays import Matrix, dense, sparse_and_dense, squared_norms
from skewfit.models.tabular.kernels import Basis, Kernel
from skewfit.models.tabular.scaling import Ranks, StandardRows


@dataclass(frozen=True)
class LinearScorer:
    """A weight for each feature and label, and a bias for each label."""

    weights: Matrix
    bias: Matrix

    def score(self, rows: StandardRows) -> Matrix:
        """Return the scores, as rows × labels."""
        offset, bias = self._last_bias[0]
        if offset is not rows.offset:
            bias = self.bias if rows.offset is None else self.bias - rows.offset @ self.weights
            self._last_bias[0] = rows.offset, bias
        return rows.values @ self._double_weights + bias

    def radius(self, rows: StandardRows) -> float:
        """Return the largest norm of a row's features."""
        squares = squared_norms(*sparse_and_dense(rows.values))
        if rows.offset is not None:
            squares += rows.offset @ rows.offset - 2 * (rows.values @ rows.offset)
        return math.sqrt(squares.max())

    @cached_property
    def _double_weights(self) -> Matrix:
        """SciPy would convert all the weights again for every sparse row."""
        return np.ascontiguousarray(self.weights, np.float64)

    @cached_property
    def _last_bias(self) -> list[tuple[Matrix | None, Matrix]]:
        """The last offset with its bias, which takes longer to work out than a row's scores."""
        return [(None, self.bias)]

    def label_norms(self) -> Matrix:
        """Return the norm of each label's weights."""
        return np.linalg.norm(self.weights.astype(np.float64), axis=0)


@dataclass(frozen=True)
class KernelScorer:
    """A weighted sum of Gaussian or Laplace kernels, one at each landmark row."""

    landmarks: Any
    """Standardised training rows. A sparse row's offset is left out, as it changes no distance."""
    gamma: float
    coefficients: Matrix
    bias: Matrix
    kernel: str
    """Either "rbf" or "laplace"."""
    ranks: Ranks | None
    """If given, it adds the columns' ranks to the rows. The landmarks already have theirs."""

    def score(self, rows: StandardRows) -> Matrix:
        """Return the scores, as rows × labels."""
        X = self.ranks.beside(rows.values) if self.ranks else rows.values
        return self._weighted_kernel(X) + self.bias

    def radius(self, rows: StandardRows) -> float:
        """Return the largest norm of a row in the kernel's space, which is always 1."""
        return 1.0

    def label_norms(self) -> Matrix:
        """Return the norm of each label's function in the kernel's Hilbert space."""
        squares = (self.coefficients * self._weighted_kernel(self.landmarks)).sum(axis=0)
        return np.sqrt(squares.clip(min=0))

    def _weighted_kernel(self, X: Any) -> Matrix:
        kernel = Kernel(self.kernel, self.gamma, degree=0, coef0=0.0)
        return self._basis.times(kernel, X, self.coefficients)

    @cached_property
    def _basis(self) -> Basis:
        return Basis(self.landmarks, radial=True)


@dataclass(frozen=True)
class Perceptron:
    """Linear layers, with ReLU between them."""

    layers: list[LinearScorer]

    def score(self, rows: StandardRows) -> Matrix:
        """Return the scores, as rows × labels."""
        values = self.layers[0].score(rows)
        for layer in self.layers[1:]:
            values = values.clip(min=0) @ layer.weights + layer.bias
        return values

    def predict_proba(self, X: Any) -> Matrix:
        """Return two classes' probabilities, if the one score is the second's log-odds."""
        logits = self.score(StandardRows(X))
        return special.expit(np.hstack([-logits, logits]))


@dataclass(frozen=True)
class NetworkScorer:
    """A user's torch module in float64, and a constant to add to its scores."""

    network: Any
    shift: float

    def score(self, rows: StandardRows) -> Matrix:
        """Return the scores, as rows × labels."""
        from skewfit.models.networks.layers import BLOCK_ROWS  # It imports torch.

        X, offset = rows.values, 0 if rows.offset is None else rows.offset
        blocks = (
            dense(X[at : at + BLOCK_ROWS]) - offset for at in range(0, X.shape[0], BLOCK_ROWS)
        )
        return self.network.scores(blocks).numpy() + self.shift


Scorer = LinearScorer | KernelScorer | Perceptron | NetworkScorer
