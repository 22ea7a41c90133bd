"""The two ways to write the weights W of a linear model, each with its objective for L-BFGS.

`FeatureSpace` holds W itself. `RowSpace` holds A in W = Xᵀ·A, which is smaller when the features
outnumber the rows, and needs only the rows' inner products. In both, the last row is the bias.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from skewfit.microauc.devices import CPU, Array, library, like, placed, product, zeros
from skewfit.microauc.lbfgs import Preconditioner, flat_dot
from skewfit.microauc.problem import Labels, Problem
from skewfit.microauc.risks import Risk, SingleBlock, Targets, risk_function
from skewfit.microauc.rows import DenseRows, Rows
from skewfit.models.arrays import Codes

_MOST_ROTATED_FEATURES = 1024
_PRODUCTS_PER_SPARSE_ROW = 50  # A rotation that costs more for each score saves no time.
_LEAST_POWER = 1e-6  # Relative to the largest. Below it, a float32 gradient is noise.
_ACTIVE_POWER = 3  # The rows that carry a label's loss are more alike than rows at large.
_BLOCK_ENTRIES = 2**20
_KEPT_ENTRIES = 2**24  # A larger score matrix is recomputed for each pass and never held whole.


class Spectrum(NamedTuple):
    """How the features' variance is spread over axes, which sets a linear fit's curvature."""

    power: Array
    """The mean square along each axis."""
    axes: Array | None
    """The principal axes as columns, or None if the axes are the features themselves."""

    @property
    def typical_power(self) -> float:
        """The mean of the axes' powers, each weighted by its own share of the variance."""
        return float(self.power @ self.power / self.power.sum()) if self.power.any() else 1.0

    def build_preconditioner(
        self, curvatures: Array, weight_decay: Array, n_threads: int
    ) -> Preconditioner:
        """Return a rough inverse of the Hessian in `FeatureSpace`, for one model or for a stack.

        It treats each label's Hessian as a multiple of the features' covariance, plus the decay.
        """
        axes = self.axes
        diagonal = self.power[:, None] * curvatures + (weight_decay + 1e-12)
        xp = library(self.power.device)

        def precondition(vector: Array) -> Array:
            if axes is None:
                weights = vector[..., :-1, :] / diagonal
            else:
                along_axes = product(axes.T, vector[..., :-1, :], n_threads) / diagonal
                weights = product(axes, along_axes, n_threads)
            # The bias is the weight of one more feature, which is constant and not penalised.
            return xp.concatenate([weights, vector[..., -1:, :] / curvatures], axis=-2)

        return precondition


def spectrum_of(rows: Rows) -> Spectrum:
    """Return the spectrum on the principal axes, or on the columns if rotating costs too much."""
    n, d = rows.shape
    cheap = isinstance(rows, DenseRows) or d * d <= _PRODUCTS_PER_SPARSE_ROW * n
    if d > _MOST_ROTATED_FEATURES or not cheap:
        return Spectrum(rows.column_power(), None)
    power, axes = library(rows.device).linalg.eigh(
        placed(gram := rows.gram(), rows.device, "float64") / n
    )
    return Spectrum(like(gram, power.clip(min=_LEAST_POWER * float(power[-1]))), like(gram, axes))


class FeatureSpace:
    """Linear models whose points stack the bias under a weight for each feature."""

    def __init__(self, problem: Problem, rows: Rows, spectrum: Spectrum) -> None:
        self._problem = problem
        self.rows = rows
        self.spectrum = spectrum
        self._held_out = [rows[split.validation] for split in problem.splits]
        self.power = spectrum.typical_power

    def origin(self) -> Array:
        """Return the point whose weights and bias are zero."""
        shape = self.rows.shape[1] + 1, self._problem.labels.mask.shape[1]
        return zeros(shape, self._problem.device)

    def objective(self, train: Codes | None) -> "LinearObjective":
        """Return the objective on some of the rows, or on all."""
        rows, labels = self.rows, self._problem.labels
        if train is not None:
            rows, labels = rows[train], labels[train]
        risk = risk_function(self._problem.loss, self._problem.base)
        return LinearObjective(rows, labels, risk, self.spectrum)

    def validation_scores(self, points: list[Array]) -> list[Array]:
        """Score each split's validation rows by that split's point."""
        return [rows.affine(p[:-1], p[-1]) for rows, p in zip(self._held_out, points, strict=True)]


class RowSpace:
    """Linear models whose points hold a coefficient for each row, as `RowObjective` describes.

    `gram_times` multiplies by the centred rows' inner products, and `power` is their typical one.
    """

    def __init__(
        self, problem: Problem, gram_times: Callable[[Array], Array], power: float
    ) -> None:
        self._problem = problem
        self.gram_times = gram_times
        self.power = power

    def origin(self) -> Array:
        """Return the point whose weights and bias are zero."""
        n_rows, n_labels = self._problem.labels.mask.shape
        return zeros((2, n_rows + 1, n_labels), self._problem.device)

    def objective(self, train: Codes | None) -> "RowObjective":
        """Return the objective on some of the rows, or on all. The others get a weight of 0."""
        labels = self._problem.labels
        if train is not None:
            labels = Labels(labels.mask, labels.get_training_weights(train))
        risk = risk_function(self._problem.loss, self._problem.base)
        return RowObjective(self, Targets(*labels.on(CPU)), risk)

    def build_preconditioner(self, curvatures: Array, weight_decay: Array) -> Preconditioner:
        """Return a rough inverse of the Hessian, which scales each label's weights and its bias."""
        of_weights = curvatures * self.power * _ACTIVE_POWER + weight_decay

        def precondition(vector: Array) -> Array:
            scaled = vector / of_weights
            scaled[..., -1:, :] = vector[..., -1:, :] / curvatures
            return scaled

        return precondition

    def validation_scores(self, points: list[Array]) -> list[Array]:
        """Score each split's validation rows by that split's point."""
        splits = self._problem.splits
        return [p[1, s.validation] + p[1, -1] for s, p in zip(splits, points, strict=True)]


Space = FeatureSpace | RowSpace


class LinearObjective:
    """The function risk(X·W + b) + weight_decay / 2 · ‖W‖², of a matrix that stacks b under W.

    Calling it returns the value and the gradient. It is also the `Blocks` that the risk reads.
    """

    weight_decay = 0.0
    needs_value = True
    dot = staticmethod(flat_dot)

    def __init__(self, rows: Rows, labels: Labels, risk: Risk, spectrum: Spectrum) -> None:
        self._risk, self._spectrum = risk, spectrum
        mask = labels.mask

        # Each block adds a whole d × K gradient, so it should have at least d rows.
        size = max(_BLOCK_ENTRIES // mask.shape[1], rows.shape[1])
        self._rows = list(rows.blocks(size))
        self._targets = [
            Targets(*labels[start : start + size].on(CPU)) for start in range(0, len(mask), size)
        ]
        self.n_positive, self.n_negative = np.sum([y.totals for y in self._targets], 0).tolist()
        self._keeps_scores = mask.size <= _KEPT_ENTRIES
        self._scores: list[Array] = []

    def __call__(self, point: Array) -> tuple[float, Array]:
        self._point = point
        self._gradient = self.weight_decay * point
        self._gradient[-1] = 0
        self._label_slope = 0 * point[-1]
        penalty = flat_dot(self._gradient, point) / 2
        value = self._risk(self) + penalty
        gradient = self._gradient
        del self._point, self._gradient, self._scores[:]
        return value, gradient

    def __iter__(self) -> Iterator[tuple[Array, Targets]]:
        for block, (rows, targets) in enumerate(zip(self._rows, self._targets, strict=True)):
            if block < len(self._scores):
                yield self._scores[block], targets
                continue
            scores = rows.affine(self._point[:-1], self._point[-1]).ravel()
            if self._keeps_scores:
                self._scores.append(scores)
            yield scores, targets

    def take_gradient(self, block: int, gradient: Array) -> None:
        gradient = gradient.reshape(len(self._rows[block]), -1)
        self._gradient[:-1] += self._rows[block].transpose_times(gradient)
        self._gradient[-1] += gradient.sum(0)
        self._label_slope += abs(gradient).sum(0)

    def preconditioner(self) -> Preconditioner:
        """Return a rough inverse of the Hessian at the point that was last evaluated."""
        curvatures = estimate_curvatures(self._label_slope)
        n_threads = self._rows[0].n_threads
        return self._spectrum.build_preconditioner(curvatures, self.weight_decay, n_threads)


class RowObjective:
    """The same function as `LinearObjective`, for weights W = Xᵀ·A.

    A point, a step or a gradient is a pair of matrices: A, and X·Xᵀ·A, each above the bias. The
    second gives the scores and the weights' inner products, so W itself is never formed.
    """

    weight_decay = 0.0

    def __init__(self, space: RowSpace, targets: Targets, risk: Risk) -> None:
        self._space = space
        self._targets = targets
        self._risk = risk

    @staticmethod
    def dot(left: Array, right: Array) -> float:
        """Return the inner product of the weights and biases that two pairs stand for."""
        return flat_dot(left[0], right[1])

    def __call__(self, point: Array) -> tuple[float, Array]:
        coefficients, scores = point[:, :-1]
        block = SingleBlock(scores + point[1, -1], self._targets)
        gradient = np.empty_like(point)
        pull = np.multiply(coefficients, self.weight_decay, out=gradient[0, :-1])
        value = self._risk(block) + flat_dot(pull, scores) / 2
        self._slopes = block.gradient
        pull += self._slopes
        gradient[1, :-1] = self._space.gram_times(pull)
        gradient[:, -1] = self._slopes.sum(0)
        return value, gradient

    def preconditioner(self) -> Preconditioner:
        """Return a rough inverse of the Hessian at the point that was last evaluated."""
        curvatures = estimate_curvatures(abs(self._slopes).sum(0))
        return self._space.build_preconditioner(curvatures, self.weight_decay)


def estimate_curvatures(magnitudes: Array) -> Array:
    """Estimate each label's curvature, from the sum of its score gradients' absolute values.

    The logistic loss's second derivative is about as large as its first.
    """
    return magnitudes / 2 + 1e-2 * magnitudes.mean(-1)[..., None] + 1e-12
