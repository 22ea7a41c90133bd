"""L-BFGS with a preconditioner and a memory budget. stacked_lbfgs.py is its form for a GPU."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from skewfit.microauc.devices import Array

Preconditioner = Callable[[Array], Array]

_HISTORY_BYTES = 2**30
SUFFICIENT_DECREASE = 1e-4
MAX_HALVINGS = 15


class Objective(Protocol):
    """A convex function, with the geometry of the space that it is defined on."""

    def __call__(self, point: Array) -> tuple[float, Array]:
        """Return the value and the gradient."""

    def dot(self, left: Array, right: Array) -> float:
        """Return the inner product of two steps or gradients."""

    def preconditioner(self) -> Preconditioner:
        """Return a rough inverse of the Hessian at the point that was last evaluated."""


@dataclass(frozen=True)
class Minimum:
    """Where `minimise` stopped, after how many steps, and whether it had converged."""

    point: Array
    n_iter: int
    converged: bool


def minimise(
    objective: Objective,
    point: Array,
    *,
    tol: float,
    max_iter: int,
    memory: int,
    on_step: Callable[[], object] = lambda: None,
) -> Minimum:
    """Minimise a convex function, starting from `point` and remembering at most `memory` steps.

    The search has converged when the last step and the next each lower the value by less than
    `tol` times the value.
    """
    value, gradient = objective(point)
    precondition, dot = objective.preconditioner(), objective.dot
    history: deque[tuple[Array, Array, float]] = deque(maxlen=limit_memory(memory, point.nbytes))
    gain, stale_below = float("inf"), value / 2
    for n_iter in range(max_iter):
        scale = 1.0
        if history:
            _, change, curvature = history[-1]
            scale = curvature / dot(change, precondition(change))
        step = compute_newton_step(gradient, history, precondition, dot, scale)
        slope = dot(gradient, step)
        if max(gain, -slope) <= tol * value:
            return Minimum(point, n_iter, True)

        for _ in range(MAX_HALVINGS):
            trial = point + step
            trial_value, trial_gradient = objective(trial)
            if trial_value < value + SUFFICIENT_DECREASE * min(slope, 0):
                break
            step /= 2
            slope /= 2
        else:
            if not history:  # No step helps: this is a kink, or the limit of float32.
                return Minimum(point, n_iter, True)
            history.clear()
            continue

        change = trial_gradient - gradient
        curvature = dot(step, change)
        if curvature > 0:
            history.append((step, change, curvature))
        gain, point, value, gradient = value - trial_value, trial, trial_value, trial_gradient
        if value < stale_below:  # The curvature falls with the value.
            precondition, stale_below = objective.preconditioner(), value / 2
        on_step()
    return Minimum(point, max_iter, False)


def limit_memory(memory: int, point_bytes: int) -> int:
    """Return how many of `memory` steps fit the budget for one problem's history."""
    return min(max(_HISTORY_BYTES // (2 * point_bytes), 3), memory)


def compute_newton_step(
    gradient: Array,
    history: deque[tuple[Array, Array, Array]],
    precondition: Preconditioner,
    dot: Callable[[Array, Array], Array],
    scale: Array,
) -> Array:
    """Return the quasi-Newton step by the two-loop recursion, for one problem or for a stack.

    `history` has steps, their changes of the gradient, and the inner products of the two. The
    initial inverse Hessian is `scale` times `precondition`.
    """
    direction = -gradient
    factors = []
    for step, change, curvature in reversed(history):
        factors.append(dot(step, direction) / curvature)
        direction -= factors[-1] * change
    direction = precondition(direction)
    direction *= scale
    for (step, change, curvature), factor in zip(history, reversed(factors), strict=True):
        direction += (factor - dot(change, direction) / curvature) * step
    return direction


def flat_dot(left: Array, right: Array) -> float:
    """Return the sum of the products of two arrays' entries."""
    return float(left.ravel() @ right.ravel())
