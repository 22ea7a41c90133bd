"""Training a linear model by L-BFGS, along a path of weight decays.

`search_path` fits the validation splits from a strong weight decay to a weak one, starting each fit
from the last. `refit` then fits all rows. The kernel model runs both in a space of its own. On a
GPU, all splits and several weight decays are fitted together.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from skewfit.microauc.devices import CPU, Array, on_host
from skewfit.microauc.lbfgs import Minimum, minimise
from skewfit.microauc.problem import Fit, Problem, SplitScores
from skewfit.microauc.rows import DenseRows, Rows, SparseRows
from skewfit.microauc.spaces import FeatureSpace, RowSpace, Space, spectrum_of
from skewfit.models.arrays import Codes
from skewfit.models.tabular.scaling import Ranks
from skewfit.models.tabular.scorers import LinearScorer
from skewfit.scaling import fit_ranks

_MOST_ROW_SPACE_ENTRIES = 2**23  # That space holds the whole score matrix many times over.
_WIDEST_POWER_RATIO = 1e5  # Beyond it, L-BFGS needs the preconditioner that scales each feature.
_LONG_MEMORY, _SHORT_MEMORY = 10, 4
_SMALL_POINT = 2**16
_PATH_RATIO = 3.0
_PATH_LENGTH = 15
_SEARCH_SLACK = 3  # Times `tol`. Validation scores settle long before the objective does.
_CLEAR_DROP = 5e-4  # The path ends when validation Micro-AUC falls by this much,
_NO_GAIN = 2e-4  # or twice in a row rises by no more than this
_NO_GAIN_SHARE = 0.03  # and this share of what it lacks.
_TILT_STEP = 0.15
_TILT_ERRORS = 0.998  # A step must leave under this share of the misordered pairs.
_RANK_ERRORS = 0.99  # And ranks must leave under this share.
_SKEWED_BELOW = 0.8  # A column's squared correlation with its ranks. A normal one has 0.95.
_SKEWED_SHARE = 0.1
_LATEST_START = 6  # Further down the path, a fit from nothing is slow.


@dataclass(frozen=True)
class PathChoice:
    """The weight decay and the tilt that validated best."""

    step: int
    weight_decay: float
    tilt: float
    validation: SplitScores
    points: list[Array]
    """Each split's solution."""

    @property
    def nearby_start(self) -> int:
        """The step from which to search the path of a similar model."""
        return max(min(self.step, _LATEST_START) - 2, 0)


def fit_linear(problem: Problem, may_rank: bool = False) -> Fit:
    """Choose the weight decay on the splits, and then fit a linear model to all rows.

    With `may_rank`, skewed columns give way to their ranks if those validate better.
    """
    rows, ranks = problem.working_rows(), None
    choice = search_path(problem, space := _space_for(problem, rows))
    if may_rank and problem.splits and not problem.is_late and (ranking := _ranked(problem.rows)):
        ranked = ranking[1].to(problem.device, "float32")
        other = _space_for(problem, ranked)
        rival = search_path(problem, other, choice.nearby_start)
        errors, their_errors = (1 - each.validation.micro_auc for each in (choice, rival))
        if their_errors < _RANK_ERRORS * errors:
            ranks, rows, space, choice = ranking[0], ranked, other, rival
    minimum = refit(problem, space, choice)
    if isinstance(space, RowSpace):
        weights, bias = rows.transpose_times(minimum.point[0, :-1]), minimum.point[0, -1]
    else:
        weights, bias = minimum.point[:-1], minimum.point[-1]
    scorer = LinearScorer(on_host(weights), on_host(bias).copy())
    progress = minimum.n_iter, minimum.converged
    return Fit(scorer, choice.weight_decay, choice.validation, *progress, ranks)


def _ranked(rows: Rows) -> tuple[Ranks, Rows] | None:
    """Return the ranks of dense rows and the rows in them, unless they would change little."""
    if not isinstance(rows, DenseRows):
        return None
    ranks = fit_ranks(rows.values, centred=True)
    ranked = ranks.instead(rows.values)
    before, after = rows.values[:, ranks.columns], ranked[:, ranks.columns]
    agreement = (before * after).sum(axis=0) ** 2 / (before**2).sum(axis=0) / (after**2).sum(axis=0)
    if np.count_nonzero(agreement < _SKEWED_BELOW) <= _SKEWED_SHARE * len(agreement):
        return None
    return ranks, DenseRows(ranked, rows.n_threads)


def _space_for(problem: Problem, rows: Rows) -> Space:
    spectrum = spectrum_of(rows)
    power = on_host(spectrum.power[spectrum.power > 0])
    if (
        isinstance(rows, SparseRows)
        and problem.device == CPU
        and len(rows) < len(power)
        and problem.labels.mask.size <= _MOST_ROW_SPACE_ENTRIES
        and power.max() < _WIDEST_POWER_RATIO * np.median(power)
    ):
        return RowSpace(problem, partial(_gram_times, rows), spectrum.typical_power)
    return FeatureSpace(problem, rows, spectrum)


def _gram_times(rows: Rows, A: Array) -> Array:
    """Return X·Xᵀ·A, without forming X·Xᵀ."""
    return rows.affine(rows.transpose_times(A), 0 * A[0])


def search_path(problem: Problem, space: Space, first_step: int = 0) -> PathChoice:
    """Weaken the weight decay, from a step of its path, until the validation score stops rising."""
    if problem.weight_decay is not None:
        path = [problem.weight_decay]
    else:
        strongest = _strong_weight_decay(problem, space.power)
        path = (strongest / _PATH_RATIO ** np.arange(first_step, _PATH_LENGTH)).tolist()
    if not problem.splits:
        return PathChoice(first_step, path[0], 0.0, problem.validate([]), [])
    solver = _PathSolver(problem, space, [split.train for split in problem.splits])
    solutions = solver.iter_minima(path, problem.tol * _SEARCH_SLACK)

    best, stalls, tilt = None, 0, 0.0
    for step, (weight_decay, minima) in enumerate(zip(path, solutions, strict=True), first_step):
        points = [minimum.point for minimum in minima]
        scores = space.validation_scores(points)
        tilt, validation = _best_tilt(problem, solver.rarities, scores, tilt)
        gain = validation.micro_auc - best.validation.micro_auc if best else math.inf
        if gain > 0:
            best = PathChoice(step, weight_decay, tilt, validation, points)
        least_gain = min(_NO_GAIN, _NO_GAIN_SHARE * (1 - validation.micro_auc))
        stalls = 0 if gain > least_gain else stalls + 1
        if gain < -_CLEAR_DROP or stalls == 2 or problem.is_late:
            break
    assert best is not None
    return best


def _best_tilt(
    problem: Problem, rarities: list[Array], scores: list[Array], tilt: float
) -> tuple[float, SplitScores]:
    """Choose how much of each label's rarity to add to its scores, climbing from `tilt`.

    A model all but memorises the few positives of a rare label, so new ones score too low. This is
    the logit adjustment of Menon et al. (2021), with its strength chosen on the splits.
    """

    def validate(tilt: float) -> SplitScores:
        return problem.validate(
            [part + tilt * rarity for part, rarity in zip(scores, rarities, strict=True)]
        )

    best = first = validate(tilt)
    for step in (_TILT_STEP, -_TILT_STEP) if scores[0].shape[1] > 1 else ():
        while (trial := validate(tilt + step)).micro_auc > 1 - _TILT_ERRORS * (1 - best.micro_auc):
            best, tilt = trial, tilt + step
        if best is not first:
            break
    return tilt, best


def refit(problem: Problem, space: Space, choice: PathChoice) -> Minimum:
    """Fit all rows, starting from the mean of the splits' solutions, and tilt the biases."""
    start = sum(choice.points[1:], choice.points[0]) / len(choice.points) if choice.points else None
    solver = _PathSolver(problem, space, [None], start)
    ((minimum,),) = solver.iter_minima([choice.weight_decay], problem.tol)
    minimum.point[..., -1, :] += choice.tilt * solver.rarities[0]
    return minimum


def _strong_weight_decay(problem: Problem, power: float) -> float:
    """Return the start of the path: a decay that shrinks most of the fit, on any loss or scale."""
    density = problem.labels.shares.mean()
    total_slope = 2 * density * (1 - density) if problem.loss == "univariate" else 1.0
    return float(9 * total_slope / problem.labels.mask.shape[1] * power)


class _Minimizer(Protocol):
    max_decays: int
    """The number of weight decays that one call should fit."""

    def minimize(
        self, starts: Sequence[Array], weight_decays: Sequence[float], tol: float, memory: int
    ) -> list[list[Minimum]]:
        """Return each split's minimum for each weight decay."""


class _SequentialMinimizer:
    """Fits one split at one weight decay at a time, on the CPU."""

    max_decays = 1

    def __init__(self, problem: Problem, space: Space, trains: Sequence[Codes | None]) -> None:
        self._problem = problem
        self._objectives = [space.objective(train) for train in trains]

    def minimize(
        self, starts: Sequence[Array], weight_decays: Sequence[float], tol: float, memory: int
    ) -> list[list[Minimum]]:
        minima = []
        for objective, start in zip(self._objectives, starts, strict=True):
            (objective.weight_decay,) = weight_decays
            minimum = minimise(
                objective,
                start,
                tol=tol,
                max_iter=self._problem.max_iter,
                memory=memory,
                on_step=self._problem.progress.update,
            )
            minima.append(minimum)
        return [minima]


class _PathSolver:
    """Fits some sets of rows along a path of weight decays, each time from the last solutions."""

    def __init__(
        self,
        problem: Problem,
        space: Space,
        trains: Sequence[Codes | None],
        start: Array | None = None,
    ) -> None:
        self._problem = problem
        self._minimizer: _Minimizer
        if problem.device == CPU:
            self._minimizer = _SequentialMinimizer(problem, space, trains)
        else:
            from skewfit.microauc.stacked_objectives import StackedMinimizer  # It imports torch.

            self._minimizer = StackedMinimizer(problem, space, trains)
        self._priors = [problem.compute_prior_scores(train) for train in trains]
        self.rarities = [prior.mean() - prior for prior in self._priors]
        self._starts = [space.origin() if start is None else start for _ in trains]
        if start is None:
            for point, prior in zip(self._starts, self._priors, strict=True):
                point[..., -1, :] = prior

    def iter_minima(self, weight_decays: Sequence[float], tol: float) -> Iterator[list[Minimum]]:
        """Yield the minimum for each set of rows, at each weight decay in turn."""
        starts = self._starts
        # A long memory saves steps, but costs more than they do if a point outgrows the scores.
        is_large = math.prod(starts[0].shape) > max(self._problem.labels.mask.size, _SMALL_POINT)
        memory = _SHORT_MEMORY if is_large else _LONG_MEMORY
        previous: list[Array] = []
        for first in range(0, len(weight_decays), self._minimizer.max_decays):
            decays = weight_decays[first : first + self._minimizer.max_decays]
            for minima in self._minimizer.minimize(starts, decays, tol, memory):
                points = [minimum.point for minimum in minima]
                if self._problem.loss == "pairwise":
                    self._align_biases(points)
                yield minima
                # Solutions move about evenly along the path, so the last move predicts the next.
                starts = [
                    2 * new - old for new, old in zip(points, previous, strict=False)
                ] or points
                previous = points

    def _align_biases(self, points: list[Array]) -> None:
        """Fix the shift that the pairwise loss ignores, so that the fits share a calibration."""
        for point, prior in zip(points, self._priors, strict=True):
            point[..., -1, :] += (prior - point[..., -1, :]).mean()
