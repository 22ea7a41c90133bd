"""Training a network in batches, by AdamW with early stopping or by the paper's SGD."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from skewfit.microauc.devices import CPU, Array, placed
from skewfit.microauc.problem import Fit, Problem, SplitScores
from skewfit.microauc.rows import DenseRows, Rows
from skewfit.models.arrays import Codes
from skewfit.models.tabular.scorers import Scorer
from skewfit.workers import in_threads

Batch = tuple[Rows, Array, Array | None]
"""Some rows, which of their labels are positive, and any weights."""

_PAPER_WEIGHT_DECAYS = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
_ADAMW_WEIGHT_DECAYS = (0.3, 0.03)
_STEPS_PER_ROUND = 20  # A round is whole epochs, and at least this many steps.
_AVERAGING = 0.25  # The share of the running average that each round's weights replace.
_PATIENCE = 6  # Rounds without a gain, after which training stops.
_NO_GAIN = 1e-4
_SHIFT_ROWS = 4096


class DivergenceError(ValueError):
    """Training made a weight infinite or NaN."""


class Network(Protocol):
    """A network in training. Its result is its weights, or their average if it is asked for one."""

    def train(self, batches: Iterable[Batch]) -> None:
        """Take one step for each batch."""

    def average(self, share: float) -> None:
        """Let the latest weights replace this share of the result."""

    def is_finite(self) -> bool: ...

    def scores(self, rows: Rows) -> Array:
        """Return the result's scores, as rows × labels."""

    def scorer(self, shift: float) -> Scorer:
        """Return the result as a model on the CPU, with a constant added to its scores."""


class Trainer(Protocol):
    """Takes the optimizer steps of one run, or of a stack of runs."""

    def train_epoch(self) -> None: ...


@dataclass(frozen=True)
class Descent:
    """A function that builds a fresh network for a weight decay, and the optimiser's settings."""

    build: Callable[[Problem, "Descent", float], Network]
    is_papers: bool
    learning_rate: float
    batch_size: int
    stack: Callable[[Problem, "Descent", Sequence["Run"]], "Trainer"] | None = None
    """If set, it builds the trainer of several runs that have equally many batches."""
    max_stacked_runs: int = 1


def fit_network(problem: Problem, descent: Descent) -> Fit:
    """Choose the weight decay and the length of training on the splits, then train on all rows."""
    rows = problem.working_rows()
    candidates = _PAPER_WEIGHT_DECAYS if descent.is_papers else _ADAMW_WEIGHT_DECAYS
    decays = candidates if problem.weight_decay is None else [problem.weight_decay]
    group_size = max(descent.max_stacked_runs // max(len(problem.splits), 1), 1)
    stops = []
    for first in range(0, len(decays), group_size):
        stops += _find_stops(problem, descent, rows, decays[first : first + group_size])
    stop = max(stops, key=lambda stop: stop.validation.micro_auc)
    run = Run(problem, descent, rows, np.arange(len(rows)), stop.weight_decay)
    _RunGroup(problem, descent, [run]).advance(stop.rounds)
    return Fit(run.scorer(), stop.weight_decay, stop.validation, stop.rounds, stop.converged)


@dataclass(frozen=True)
class _Stop:
    """When to stop training at one weight decay, and how the network validated there."""

    weight_decay: float
    rounds: int
    validation: SplitScores
    converged: bool


def _find_stops(
    problem: Problem, descent: Descent, rows: Rows, weight_decays: Sequence[float]
) -> list[_Stop]:
    """Train on all splits in step, and find each weight decay's best number of rounds."""
    runs = {
        decay: [Run(problem, descent, rows, split.train, decay) for split in problem.splits]
        for decay in weight_decays
    }
    group = _RunGroup(problem, descent, [run for decay in runs for run in runs[decay]])
    held_out = [rows[split.validation] for split in problem.splits]

    def validate(decay: float) -> SplitScores:
        pairs = zip(runs[decay], held_out, strict=True)
        return problem.validate([run.score(part) for run, part in pairs])

    if descent.is_papers or not problem.splits:
        group.advance(problem.max_iter)
        return [_Stop(decay, problem.max_iter, validate(decay), True) for decay in runs]

    group.advance(1)
    stops = {decay: _Stop(decay, 1, validate(decay), converged=False) for decay in runs}
    for rounds in range(2, problem.max_iter + 1):
        unfinished = [decay for decay in runs if not stops[decay].converged]
        if not unfinished:
            break
        group.advance(1)
        for decay in unfinished:
            validation = validate(decay)
            if validation.micro_auc > stops[decay].validation.micro_auc + _NO_GAIN:
                stops[decay] = _Stop(decay, rounds, validation, converged=False)
            if rounds - stops[decay].rounds >= _PATIENCE or problem.is_late:
                stops[decay] = replace(stops[decay], converged=True)
    return list(stops.values())


class Run:
    """One network on the rows `train`. Under AdamW, its result is an average of its weights."""

    def __init__(
        self, problem: Problem, descent: Descent, rows: Rows, train: Codes, weight_decay: float
    ) -> None:
        self._problem = problem
        self._rng = np.random.default_rng(problem.seed)
        self.rows = rows
        self.train = train
        self.weight_decay = weight_decay
        self.network = descent.build(problem, descent, weight_decay)
        self.n_batches = math.ceil(len(train) / descent.batch_size)

    def draw_batches(self) -> list[Codes]:
        """Return the row indices of each batch of the next epoch."""
        # Batches of equal size, or a last one of a row or two would count as a full step.
        return np.array_split(self.train[self._rng.permutation(len(self.train))], self.n_batches)

    def train_epoch(self) -> None:
        self.network.train(self._iter_batches())

    def score(self, rows: Rows) -> Array:
        return self.network.scores(rows) + self._compute_shift()

    def scorer(self) -> Scorer:
        """Return the finished model, on the CPU."""
        return self.network.scorer(float(self._compute_shift()))

    def _compute_shift(self) -> Array:
        """Return a constant to add to the scores, so that all runs can share one calibration.

        Only the pairwise loss needs it, since that loss ignores a shift of all scores.
        """
        if self._problem.loss != "pairwise":
            return 0.0
        return self._mean_prior_score - self.network.scores(self._shift_sample).mean()

    @cached_property
    def _mean_prior_score(self) -> float:
        return float(self._problem.labels[self.train].prior_scores(self._problem.loss).mean())

    @cached_property
    def _shift_sample(self) -> Rows:
        return self.rows[self.train[:: math.ceil(len(self.train) / _SHIFT_ROWS)]]

    def _iter_batches(self) -> Iterator[Batch]:
        mask, weights = self._problem.device_labels
        batches = self.draw_batches()
        order = placed(np.concatenate(batches), self._problem.device)  # One upload for the epoch.
        start = 0
        for batch in batches:
            indices = order[start : start + len(batch)]
            start += len(batch)
            rows = self.rows[indices if isinstance(self.rows, DenseRows) else batch]
            yield rows, mask[indices], None if weights is None else weights[indices]


class _RunGroup:
    """Runs that advance by the same number of rounds: in threads, or as stacks on a device."""

    def __init__(self, problem: Problem, descent: Descent, runs: Sequence[Run]) -> None:
        self._problem = problem
        self._is_papers = descent.is_papers
        self._n_rounds = 0
        self._trainers: list[tuple[Trainer, list[Run]]] = []
        if descent.stack is None:
            self._trainers += [(run, [run]) for run in runs]
        else:
            for n_batches in sorted({run.n_batches for run in runs}):
                stacked = [run for run in runs if run.n_batches == n_batches]
                self._trainers.append((descent.stack(problem, descent, stacked), stacked))

    def advance(self, n_rounds: int) -> None:
        """Train every run for `n_rounds` more rounds."""
        rounds = range(self._n_rounds + 1, self._n_rounds + n_rounds + 1)
        self._n_rounds += n_rounds
        # A user's module draws from one global generator, so its runs must take turns.
        n_threads = self._problem.rows.n_threads if self._problem.device == CPU else 1
        tasks = [partial(self._train, trainer, runs, rounds) for trainer, runs in self._trainers]
        list(in_threads(tasks, n_threads))

    @np.errstate(all="ignore")
    def _train(self, trainer: Trainer, runs: list[Run], rounds: range) -> None:
        n_epochs = 1 if self._is_papers else math.ceil(_STEPS_PER_ROUND / runs[0].n_batches)
        for round_number in rounds:
            for _ in range(n_epochs):
                trainer.train_epoch()
            for run in runs:
                if not self._is_papers:
                    run.network.average(max(_AVERAGING, 1 / round_number))
                self._problem.progress.update()
        if not all(run.network.is_finite() for run in runs):
            raise DivergenceError("Training diverged. Lower learning_rate, or scale the features.")
