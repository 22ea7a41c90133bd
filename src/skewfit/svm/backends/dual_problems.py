"""A batch of two-class dual problems on a device, and the outer loop that solves them.

smo.py states the problem. Each round selects a working set for every unfinished problem, runs SMO
on all of them in one launch, and checks the optimality (KKT) conditions in float64. A round starts
from the current coefficients, so a batch can be resumed, also with wider bounds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

MAX_WORKING_SET_SIZE = 4096
_MAX_STEPS_PER_ROUND = 2048
# SMO aims below the tolerance, so that its float32 result passes the check in float64.
_TOLERANCE_FRACTION = 0.9
# A partial working set is replaced once its violation has fallen to this fraction.
_VIOLATION_FRACTION = 0.1
_RELATIVE_ROUNDING = 1e-6


class ProblemStatus(NamedTuple):
    """Each problem's state after the latest round."""

    is_optimal: Tensor
    is_finished: Tensor
    """Whether it is optimal or has reached its step limit."""


@dataclass
class DualProblems:
    """The state of the problems. A matrix has a row for each, padded with bounds of [0, 0]."""

    kernel_values: Tensor
    """All kernel matrices in float32, flattened and concatenated."""
    matrix_offsets: Tensor
    matrix_strides: Tensor
    rows: Tensor
    """Each coefficient's row in its problem's kernel matrix."""
    lower: Tensor
    upper: Tensor
    ridge: Tensor
    beta: Tensor
    residuals: Tensor
    """y − (K + R)β."""
    tolerances: Tensor
    step_limits: Tensor
    step_counts: Tensor

    def run_round(self) -> None:
        """Advance every unfinished problem. No value is read on the host."""
        from skewfit.svm.backends.triton_smo import optimize_working_sets

        rising, falling = self._mask_residuals(min_slack=0.0)
        violations = rising.amax(dim=1) - falling.amin(dim=1)
        remaining_steps = (self.step_limits - self.step_counts).clamp(0, _MAX_STEPS_PER_ROUND)
        step_limits = remaining_steps * (violations >= self.tolerances)
        tolerances = _TOLERANCE_FRACTION * self.tolerances
        n_problems, n_columns = self.beta.shape
        if n_columns <= MAX_WORKING_SET_SIZE:
            working_sets = torch.arange(n_columns, device=self.beta.device).repeat(n_problems, 1)
        else:
            working_sets = _select_working_sets(rising, falling)
            tolerances = tolerances.maximum(_VIOLATION_FRACTION * violations)
        optimize_working_sets(self, working_sets, tolerances, step_limits)

    def check_optimality(self) -> ProblemStatus:
        """Check the KKT conditions in float64. The bounds on β hold by construction."""
        rising, falling = self._mask_residuals(min_slack=0.0)
        violations = rising.amax(dim=1) - falling.amin(dim=1)
        is_balanced = self.beta.sum(dim=1).abs() <= _RELATIVE_ROUNDING * self.beta.abs().sum(dim=1)
        can_advance = (violations >= self.tolerances) & (self.step_counts < self.step_limits)
        return ProblemStatus((violations < self.tolerances) & is_balanced, ~can_advance)

    def compute_intercepts(self) -> Tensor:
        """Return the mean residual of the free coefficients, or the middle of the optimal range."""
        # A coefficient within float32 rounding of a bound does not count as free.
        scale = (self.upper - self.lower).minimum(self.beta.abs().amax(dim=1, keepdim=True))
        rising, falling = self._mask_residuals(min_slack=_RELATIVE_ROUNDING * scale)
        is_free = rising == falling
        free_counts = is_free.sum(dim=1)
        free_means = self.residuals.where(is_free, 0).sum(dim=1) / free_counts
        middles = (rising.amax(dim=1) + falling.amin(dim=1)) / 2
        # If a fold lacks one of the classes, the other class wins.
        winners = self.upper.amax(dim=1).sign() + self.lower.amin(dim=1).sign()
        return free_means.where(free_counts > 0, middles.where(middles.isfinite(), winners))

    def _mask_residuals(self, min_slack: Tensor | float) -> tuple[Tensor, Tensor]:
        """Return the residuals where β can rise, else −inf, and where it can fall, else +inf."""
        rising = self.residuals.where(self.upper - self.beta > min_slack, -torch.inf)
        falling = self.residuals.where(self.beta - self.lower > min_slack, torch.inf)
        return rising, falling


def build_problems(
    kernel_values: Tensor,
    matrix_offsets: Tensor,
    matrix_strides: Tensor,
    rows: Tensor,
    signs: Tensor,
    costs: Tensor,
    is_squared: Tensor,
    tolerances: Tensor,
    step_limits: Tensor,
) -> DualProblems:
    """Return problems that start at β = 0. `costs` is C times each weight, and 0 for padding."""
    has_ridge = is_squared[:, None] & (costs > 0)
    bounds = signs * costs.masked_fill(has_ridge, torch.inf)
    return DualProblems(
        kernel_values=kernel_values,
        # Triton compiles a variant for each alignment of a pointer, and a copy is always aligned.
        matrix_offsets=matrix_offsets.clone(),
        matrix_strides=matrix_strides.clone(),
        rows=rows.int(),
        lower=bounds.clamp(max=0),
        upper=bounds.clamp(min=0),
        ridge=(0.5 / costs).where(has_ridge, 0),
        beta=torch.zeros_like(costs),
        residuals=signs.clone(),
        tolerances=tolerances,
        step_limits=step_limits,
        step_counts=torch.zeros_like(step_limits),
    )


def _select_working_sets(rising: Tensor, falling: Tensor) -> Tensor:
    """Return the columns that violate the KKT conditions most, half in each direction."""
    half_size = MAX_WORKING_SET_SIZE // 2
    highest = rising.argsort(dim=1, descending=True, stable=True)[:, :half_size]
    # NaN sorts last, so no column is selected twice.
    lowest = falling.scatter(1, highest, torch.nan).argsort(dim=1, stable=True)[:, :half_size]
    # In ascending order, the reads of a kernel row coalesce.
    return torch.cat([highest, lowest], dim=1).sort(dim=1).values
