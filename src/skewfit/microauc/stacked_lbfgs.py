"""L-BFGS for a stack of independent problems, with the line search on the device.

The method and the stopping rule are those of lbfgs.py. Each step evaluates one trial point for
every problem. A problem whose trial is rejected halves its step, while the others move on.
"""

from collections import deque
from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from skewfit.microauc.lbfgs import (
    MAX_HALVINGS,
    SUFFICIENT_DECREASE,
    Minimum,
    Preconditioner,
    compute_newton_step,
)

_STEPS_PER_POLL = 2


class StackedObjective(Protocol):
    """Convex functions of the points along the first axis. Scalars broadcast against points."""

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the values, the gradients, and an estimate of each label's curvature."""

    def dot(self, left: Tensor, right: Tensor) -> Tensor:
        """Return each problem's inner product of two steps or gradients."""

    def build_preconditioner(self, curvatures: Tensor) -> Preconditioner:
        """Return a rough inverse of the Hessians."""


class StackedLBFGS:
    """The state of the minimization. Every attribute but the history has a row for each problem."""

    def __init__(
        self, objective: StackedObjective, points: Tensor, tol: float, max_iter: int, memory: int
    ) -> None:
        self._objective = objective
        self._tol = tol
        self._max_iter = max_iter
        self._history: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=memory)
        self._points = points
        self._values, self._gradients, self._curvatures = objective(points)
        self._refresh_below = self._values / 2
        self._gains = torch.full_like(self._values, torch.inf)
        self._scales = torch.ones_like(self._values, dtype=points.dtype)
        self._steps = torch.zeros_like(points)
        self._n_iter = torch.zeros_like(self._values, dtype=torch.int64)
        self._n_rejections = torch.zeros_like(self._n_iter)
        self._is_converged = torch.zeros_like(self._values, dtype=torch.bool)
        self._is_running = ~self._is_converged
        self._propose_steps()

    def minimize(self, on_step: Callable[[], object]) -> list[Minimum]:
        """Take steps until every problem has stopped. The host reads only that one flag."""
        while True:
            for _ in range(_STEPS_PER_POLL):
                self.take_step()
                on_step()
            if not self._is_running.any():
                break
        n_iter = self._n_iter.flatten().tolist()
        return list(map(Minimum, self._points, n_iter, self._is_converged.flatten().tolist()))

    def take_step(self) -> None:
        """Evaluate each problem's proposed step, and accept or reject it."""
        trials = self._points + self._steps
        values, gradients, curvatures = self._objective(trials)
        max_values = self._values + SUFFICIENT_DECREASE * self._slopes.clamp(max=0)
        is_accepted = self._is_running & (values < max_values)

        # An infinite curvature gives a pair no effect. So after many rejections the history is
        # empty, as lbfgs.py makes it before it gives up.
        changes = (gradients - self._gradients).where(is_accepted, 0)
        step_curvatures = self._objective.dot(self._steps, changes)
        has_pair = step_curvatures > 0
        self._history.append((self._steps, changes, step_curvatures.where(has_pair, torch.inf)))

        self._gains = (self._values - values).where(is_accepted, self._gains)
        self._points = trials.where(is_accepted, self._points)
        self._values = values.where(is_accepted, self._values)
        self._gradients = gradients.where(is_accepted, self._gradients)
        self._n_iter += is_accepted
        self._n_rejections = (self._n_rejections + 1).masked_fill(is_accepted, 0)

        is_stale = self._values < self._refresh_below  # The curvature falls with the value.
        self._curvatures = curvatures.where(is_stale, self._curvatures)
        self._refresh_below = (self._values / 2).where(is_stale, self._refresh_below)
        precondition = self._objective.build_preconditioner(self._curvatures)
        scales = step_curvatures / self._objective.dot(changes, precondition(changes))
        self._scales = scales.where(has_pair, self._scales)
        self._scales.masked_fill_(self._n_rejections == MAX_HALVINGS, 1)
        self._propose_steps()

    def _propose_steps(self) -> None:
        """Choose each problem's next step, and stop the problems that have converged."""
        dot = self._objective.dot
        precondition = self._objective.build_preconditioner(self._curvatures)
        steps = compute_newton_step(self._gradients, self._history, precondition, dot, self._scales)
        is_new = self._n_rejections % MAX_HALVINGS == 0
        self._steps = steps.where(is_new, self._steps / 2)
        self._slopes = dot(self._gradients, self._steps)

        is_flat = is_new & (self._gains.maximum(-self._slopes) <= self._tol * self._values)
        is_stuck = self._n_rejections == 2 * MAX_HALVINGS  # A kink, or the limit of float32.
        self._is_converged |= self._is_running & (is_flat | is_stuck)
        self._is_running = ~self._is_converged & (self._n_iter < self._max_iter)
