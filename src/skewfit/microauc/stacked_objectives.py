"""The objectives of spaces.py for a stack of models, which differ in split and weight decay.

All models score all rows, and a model gives weight 0 to the rows that its split holds out.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from skewfit.microauc.device_risks import compute_risks
from skewfit.microauc.devices import placed
from skewfit.microauc.lbfgs import Minimum, Preconditioner, limit_memory
from skewfit.microauc.problem import Problem
from skewfit.microauc.spaces import FeatureSpace, RowSpace, Space, estimate_curvatures
from skewfit.microauc.stacked_lbfgs import StackedLBFGS
from skewfit.models.arrays import Codes

# A larger stack saturates the GPU, so further weight decays would only forgo their warm starts.
_MAX_STACKED_ENTRIES = 2**25
_MAX_STACKED_DECAYS = 4


class StackedMinimizer:
    """Fits every split at several weight decays in one run of `StackedLBFGS`."""

    def __init__(self, problem: Problem, space: Space, trains: Sequence[Codes | None]) -> None:
        self._problem = problem
        self._space = space
        weights = np.array([problem.labels.get_training_weights(train) for train in trains])
        self._weights = placed(weights, problem.device, "float32")
        model_size = max(problem.labels.mask.size, space.origin().numel())
        n_fitting = _MAX_STACKED_ENTRIES // (model_size * len(trains))
        self.max_decays = min(max(n_fitting, 1), _MAX_STACKED_DECAYS)

    def minimize(
        self, starts: Sequence[Tensor], weight_decays: Sequence[float], tol: float, memory: int
    ) -> list[list[Minimum]]:
        """Return each split's minimum for each weight decay."""
        minima = self.build_optimizer(starts, weight_decays, tol, memory).minimize(
            self._problem.progress.update
        )
        return [minima[first : first + len(starts)] for first in range(0, len(minima), len(starts))]

    def build_optimizer(
        self, starts: Sequence[Tensor], weight_decays: Sequence[float], tol: float, memory: int
    ) -> StackedLBFGS:
        """Return the optimizer of a stack that is ordered by weight decay, and then by split."""
        points = torch.stack([*starts] * len(weight_decays))
        decays = placed(np.repeat(weight_decays, len(starts)), points.device, "float32")
        weights = self._weights.repeat(len(weight_decays), 1)
        objective: _FeatureObjective | _RowObjective
        if isinstance(self._space, FeatureSpace):
            objective = _FeatureObjective(self._problem, self._space, weights, decays)
        else:
            objective = _RowObjective(self._problem, self._space, weights, decays)
        memory = limit_memory(memory, starts[0].nbytes)
        return StackedLBFGS(objective, points, tol, self._problem.max_iter, memory)


class _FeatureObjective:
    """`LinearObjective` on points of shape (n_models, n_features + 1, n_labels)."""

    def __init__(
        self, problem: Problem, space: FeatureSpace, weights: Tensor, decays: Tensor
    ) -> None:
        self._problem = problem
        self._space = space
        self._weights = weights
        self._decays = decays.view(-1, 1, 1)

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        coefficients = points[:, :-1]
        scores = self._space.rows.affine(coefficients, points[:, -1:])
        risks, score_gradients, curvatures = _evaluate_scores(self._problem, scores, self._weights)
        penalty_gradients = self._decays * coefficients
        values = risks + _sum_matrices(penalty_gradients * coefficients) / 2
        coefficient_gradients = self._space.rows.transpose_times(score_gradients)
        coefficient_gradients += penalty_gradients
        bias_gradients = score_gradients.sum(dim=1, keepdim=True)
        return values, torch.cat([coefficient_gradients, bias_gradients], dim=1), curvatures

    def dot(self, left: Tensor, right: Tensor) -> Tensor:
        return _sum_matrices(left * right)

    def build_preconditioner(self, curvatures: Tensor) -> Preconditioner:
        return self._space.spectrum.build_preconditioner(curvatures, self._decays, n_threads=1)


class _RowObjective:
    """`RowObjective` on points of shape (n_models, 2, n_rows + 1, n_labels)."""

    def __init__(self, problem: Problem, space: RowSpace, weights: Tensor, decays: Tensor) -> None:
        self._problem = problem
        self._space = space
        self._weights = weights
        self._decays = decays.view(-1, 1, 1)

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        coefficients = points[:, 0, :-1]
        outputs = points[:, 1, :-1]
        scores = outputs + points[:, 1, -1:]
        risks, score_gradients, curvatures = _evaluate_scores(self._problem, scores, self._weights)
        penalty_gradients = self._decays * coefficients
        values = risks + _sum_matrices(penalty_gradients * outputs) / 2
        gradients = torch.empty_like(points)
        torch.add(penalty_gradients, score_gradients, out=gradients[:, 0, :-1])
        gradients[:, 1, :-1] = self._space.gram_times(gradients[:, 0, :-1])
        gradients[:, :, -1] = score_gradients.sum(dim=1, keepdim=True)
        return values[:, None], gradients, curvatures[:, None]

    def dot(self, left: Tensor, right: Tensor) -> Tensor:
        return _sum_matrices(left[:, :1] * right[:, 1:])

    def build_preconditioner(self, curvatures: Tensor) -> Preconditioner:
        return self._space.build_preconditioner(curvatures, self._decays[:, None])


def _evaluate_scores(
    problem: Problem, scores: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the risks, their gradients with respect to `scores`, and the labels' curvatures."""
    mask, _ = problem.device_labels
    risks, gradients = compute_risks(scores, mask, weights, problem.loss, problem.base)
    magnitudes = torch.linalg.vector_norm(gradients, ord=1, dim=1, keepdim=True)
    return risks.view(-1, 1, 1), gradients, estimate_curvatures(magnitudes)


def _sum_matrices(values: Tensor) -> Tensor:
    return values.sum(dim=(-2, -1), keepdim=True)
