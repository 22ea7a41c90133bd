"""Cross-validating settings on one subproblem, and comparing the results.

A trial is the validation of one setting. One kernel matrix serves all its folds, and all values
of C along a path.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skewfit.evaluation.intervals import bootstrap_weights
from skewfit.evaluation.metrics import Counts, curve_areas, macro_f1
from skewfit.models.arrays import Codes, Matrix, invert_permutation, keep_columns
from skewfit.models.tabular.kernels import Basis
from skewfit.svm.backends import LARGEST_KERNEL_VALUE, SolverTask
from skewfit.svm.backends.native import kernel_matrix, kernel_values
from skewfit.svm.setting import Search, Setting, gamma_for
from skewfit.svm.subproblem import Subproblem
from skewfit.svm.training import Training

if TYPE_CHECKING:
    from skewfit.svm.backends.torch_solver import TaskQueue

MOST_TRAINING_ROWS = 2_500

_MOST_VALIDATION_ROWS = 4_000
_VALIDATION_ROWS = 3_000
_VALIDATION_ROWS_OF_A_CLASS = 100
_TOLERANCE = 0.05  # It ranks settings as LIBSVM's own 0.001 does, in half the steps.
_LIMIT_EXTENSION = 10  # The factor on the limit on steps, for a setting that should not fail.
_WIDE = 256
_CACHE_BYTES = 400_000_000
_RESAMPLES = 100


@dataclass(frozen=True)
class Scorer:
    """Scores margins, as rows × classes, against the classes of some validation rows."""

    metric: str
    truth: Codes
    weights: Matrix

    def loss(self, margins: Matrix) -> float:
        """Return one minus the metric."""
        return float(self._losses(margins, self.weights[None])[0])

    def is_clearly_better(self, margins: Matrix, rival: Matrix, standard_errors: float) -> bool:
        """Return whether the gain exceeds so many standard errors, by a paired bootstrap."""
        gain = self.loss(rival) - self.loss(margins)
        if gain <= 0:
            return False
        weights = self.weights * bootstrap_weights(len(self.truth), _RESAMPLES, 0, bayesian=True)
        gains = self._losses(rival, weights) - self._losses(margins, weights)
        return bool(gain > standard_errors * gains.std())

    def _losses(self, margins: Matrix, weights: Matrix) -> Matrix:
        if self.metric == "macro_f1":
            return 1 - macro_f1(Counts.of(self.truth, margins.argmax(axis=1)).summed(weights))
        classes = np.flatnonzero(np.bincount(self.truth, self.weights))
        if self.metric == "accuracy" or len(classes) < 2:
            return weights @ (self.truth != margins.argmax(axis=1)) / weights.sum(axis=1)
        if len(classes) == 2:
            classes = classes[[np.bincount(self.truth)[classes].argmin()]]
        areas = [curve_areas(self.truth == code, margins[:, code], weights) for code in classes]
        return 1 - np.mean(areas, axis=(0, 1))


class Outcome(NamedTuple):
    """A setting, with its validation loss and the number of trials that it took to find."""

    setting: Setting
    loss: float = math.nan
    n_trials: int = 0
    margins: Matrix | None = None
    """The out-of-fold margins, or None if the setting was not validated or a fit was cut short."""

    def beats(self, rival: "Outcome", scorer: Scorer, standard_errors: float) -> bool:
        """Return whether this is better than the rival by so many standard errors."""
        if self.margins is None or rival.margins is None:
            return self.margins is not None
        return scorer.is_clearly_better(self.margins, rival.margins, standard_errors)


def search_was_sampled(data: Training) -> bool:
    """Return whether a fold has more training rows than a trial uses."""
    return len(data.y) * (1 - 1 / len(data.folds)) > MOST_TRAINING_ROWS


def smoothest_of_the_best(scorer: Scorer, outcomes: Sequence[Outcome], search: Search) -> Outcome:
    """Return the outcome with the smallest γ that is within a standard error of the best.

    The lowest of many noisy losses is partly luck, and a smoother model holds up better on rows
    that lie away from the training data.
    """

    def roughness(outcome: Outcome) -> tuple[float, float]:
        kernel, gamma = outcome.setting.kernel, outcome.setting.gamma
        return (kernel != "linear") * gamma / gamma_for(kernel, search.default_gamma), outcome.loss

    best = min(outcomes, key=lambda outcome: outcome.loss)
    return next(o for o in sorted(outcomes, key=roughness) if not best.beats(o, scorer, 1))


class _Batch(NamedTuple):
    """The folds that share one kernel matrix."""

    folds: list[int]
    rows: Codes
    """The matrix's rows: those that train, which are also its columns, and then the others."""
    weights: Matrix
    """Folds × training rows."""
    held_out: list[Codes]
    """For each fold, the places of its validation rows in `rows`."""


class PathRequest(NamedTuple):
    """The arguments of a future call to `Trials.path`, which may then ask for fewer of the Cs."""

    trials: "Trials"
    setting: Setting
    Cs: Sequence[float]
    extend_limit: bool = False


class _QueuedPath(NamedTuple):
    """A path whose fits are in a device's queue, with one task for each `_Batch`."""

    queue: "TaskQueue"
    Cs: Sequence[float]
    tasks: list[SolverTask]

    def iter_margins(
        self, index: int, batch: _Batch, Cs: Sequence[float], n_classes: int
    ) -> Iterator[Matrix]:
        """Yield the validation margins of task `index` for each C, until a fit does not finish."""
        for C in Cs:
            start = self.Cs.index(C) * len(batch.folds)
            models = range(start, start + len(batch.folds))
            by_fold, converged = self.queue.compute_margins(self.tasks[index], models, n_classes)
            if not converged:
                return
            pairs = zip(by_fold, batch.held_out, strict=True)
            yield np.vstack([margins[rows] for margins, rows in pairs])


class Trials:
    """Scores settings on the folds of a subproblem. A large one is represented by a sample."""

    def __init__(
        self,
        part: Subproblem,
        metric: str,
        most_rows: int = MOST_TRAINING_ROWS,
        folds: Sequence[int] | None = None,
    ) -> None:
        self._part, self._most_rows = part, most_rows
        self.data = data = part.data
        self.folds = list(folds or folds_to_use(data, part.members))
        members = part.members[np.isin(data.fold[part.members], self.folds)]
        rows, weights = data.sample(members, _MOST_VALIDATION_ROWS)
        by_fold = np.argsort(data.fold[rows], kind="stable")
        self.rows = rows[by_fold]
        """The validation rows, in the order of every array of margins."""
        self.scorer = Scorer(metric, data.y[self.rows], weights[by_fold] * data.weights[self.rows])
        self._bases: dict[Any, Matrix] = {}
        self._batches: dict[bool, list[_Batch]] = {}
        self._queued_paths: dict[Setting, _QueuedPath] = {}

    @staticmethod
    @contextmanager
    def prefetch(requests: Sequence[PathRequest]) -> Iterator[None]:
        """Within this context, solve the requested paths together if there is a batch solver."""
        solver = requests[0].trials.data.backend.batch_solver if requests else None
        if solver is None:
            yield
            return
        features: dict[Any, Any] = {}
        groups = [request.trials._build_tasks(request, features) for request in requests]
        with solver.open_queue(groups) as queue:
            for (trials, setting, Cs, _), tasks in zip(requests, groups, strict=True):
                if tasks[0] in queue:
                    trials._queued_paths[setting] = _QueuedPath(queue, Cs, tasks)
            try:
                yield
            finally:
                for request in requests:
                    request.trials._queued_paths.clear()

    def with_features(self, features_without: Callable[[int, Codes], Any]) -> "Trials":
        """Return trials on the same rows and samples, with features that are learnt per fold."""
        trials = copy(self)
        trials.data = replace(self.data, features_without=features_without)
        trials._bases = {}
        trials._batches = {}
        trials._queued_paths = {}
        return trials

    def score(self, setting: Setting, *, extend_limit: bool = False) -> Outcome:
        """Validate one setting. If a fit does not finish, its loss is 1."""
        return next(
            self.path(setting, [setting.C], extend_limit=extend_limit), Outcome(setting, 1.0, 1)
        )

    def path(
        self, setting: Setting, Cs: Sequence[float], *, extend_limit: bool = False
    ) -> Iterator[Outcome]:
        """Validate a setting with each C in turn, so that the caller can stop early.

        The path ends when a fit runs into a trial's step limit, which `extend_limit` raises.
        """
        batches = self._get_batches(setting)
        if queued := self._queued_paths.get(setting):
            paths = [
                queued.iter_margins(index, batch, Cs, self.data.n_classes)
                for index, batch in enumerate(batches)
            ]
        else:
            paths = [self._path(batch, setting, Cs, extend_limit) for batch in batches]
        for C, *by_batch in zip(Cs, *paths, strict=False):
            margins = np.vstack(by_batch)
            yield Outcome(replace(setting, C=C), self.scorer.loss(margins), 1, margins)

    def _path(
        self, batch: _Batch, setting: Setting, Cs: Sequence[float], extend_limit: bool
    ) -> Iterator[Matrix]:
        data, size = self.data, batch.weights.shape[1]
        matrix, y = self._matrix(batch, setting), data.y[batch.rows[:size]]
        if not matrix.diagonal().max() < LARGEST_KERNEL_VALUE:
            return
        # A fold's own rows lie side by side if it is alone, and then they need no copy.
        held_out = [matrix[size:]] if len(batch.folds) == 1 else [matrix[i] for i in batch.held_out]
        limits = _TOLERANCE, _compute_step_limit(size, extend_limit)
        solver = data.backend.for_search
        for duals in solver.path(matrix[:size], y, batch.weights, setting.loss, Cs, *limits):
            if not all(dual.converged for dual in duals):
                return
            pairs = zip(duals, held_out, strict=True)
            yield np.vstack([dual.margins(dual.weigh(K), data.n_classes) for dual, K in pairs])

    def _build_tasks(self, request: PathRequest, features: dict[Any, Any]) -> list[SolverTask]:
        """Return a task for each batch of folds. Tasks on the same rows share X via `features`."""
        _, setting, Cs, extend_limit = request
        tasks = []
        for batch in self._get_batches(setting):
            key = (self, *batch.folds, setting.feature_share, setting.balance, setting.groups)
            if key not in features:
                features[key] = self._select_features(batch, setting)
            n_training = batch.weights.shape[1]
            task = SolverTask(
                X=features[key],
                y=self.data.y[batch.rows[:n_training]],
                costs=np.concatenate([C * batch.weights for C in Cs]),
                setting=setting,
                tolerance=_TOLERANCE,
                # Each C starts from β = 0 here, so it gets the limit of a whole warm-started path.
                max_iter=len(Cs) * _compute_step_limit(n_training, extend_limit),
            )
            tasks.append(task)
        return tasks

    def _get_batches(self, setting: Setting) -> list[_Batch]:
        if setting.balance not in self._batches:
            # Features that were learnt from labels differ between folds, and so do their kernels.
            has_fold_features = self.data.features_without is not None
            fold_groups = [[fold] for fold in self.folds] if has_fold_features else [self.folds]
            self._batches[setting.balance] = [self._batch(folds, setting) for folds in fold_groups]
        return self._batches[setting.balance]

    def _select_features(self, batch: _Batch, setting: Setting) -> Any:
        X = self.data.get_features(batch.rows, batch.folds[0])
        return keep_columns(X, self._part.columns(setting))

    def _batch(self, folds: list[int], setting: Setting) -> _Batch:
        data = self._part.data
        alone = len(folds) == 1
        pool = self._part.training_rows(setting.balance, folds[0] if alone else None)
        size = self._most_rows if alone else round(self._most_rows / (1 - 1 / len(data.folds)))
        training, shares = data.sample(pool, size)
        outside = np.array([data.fold[training] != fold for fold in folds])
        scored = [self.rows[data.fold[self.rows] == fold] for fold in folds]
        others = scored[0] if alone else np.setdiff1d(self.rows, training)
        rows = np.concatenate([training, others])
        order = rows.argsort()
        places = [order[rows.searchsorted(own, sorter=order)] for own in scored]
        return _Batch(folds, rows, outside * shares * data.weights[training], places)

    def _matrix(self, batch: _Batch, setting: Setting) -> Matrix:
        kernel = setting.kernel_function
        size = batch.weights.shape[1]
        rows_and_columns = setting.feature_share, setting.balance, setting.groups
        key = (*batch.folds, kernel.is_radial, *rows_and_columns)
        if (basis := self._bases.get(key)) is None:
            X = self._select_features(batch, setting)
            if X.shape[1] <= _WIDE:  # Too quick to compute to be worth caching.
                return kernel_matrix(kernel, X, X[:size], np.float32)
            basis = Basis(X[:size], kernel.is_radial, np.float32).of(X)
            if basis.nbytes + sum(kept.nbytes for kept in [*self._bases.values()]) < _CACHE_BYTES:
                self._bases[key] = basis
        return kernel_values(kernel, basis)


def margins_without(
    data: Training, setting: Setting, left_out: Sequence[Sequence[int]], most_rows: int
) -> list[Matrix]:
    """For each set of folds, return all rows' margins from an SVM that is trained without them."""
    rows, shares = data.sample(np.arange(len(data.y)), most_rows)
    X = keep_columns(data.X, Subproblem.whole(data).columns(setting))
    is_training = np.array([~np.isin(data.fold[rows], folds) for folds in left_out])
    weights = is_training * shares * data.weights[rows]
    limits = _TOLERANCE, _compute_step_limit(len(rows), extend_limit=True)
    others = np.setdiff1d(np.arange(len(data.y)), rows)
    if solver := data.backend.batch_solver:
        order = np.concatenate([rows, others])
        task = SolverTask(X[order], data.y[rows], setting.C * weights, setting, *limits)
        with solver.open_queue([[task]]) as queue:
            if task in queue:
                by_model, _ = queue.compute_margins(task, range(len(weights)), data.n_classes)
                positions = invert_permutation(order)
                return [margins[positions] for margins in by_model]

    kernel, training = setting.kernel_function, X[rows]
    matrix = kernel_matrix(kernel, training, training, np.float32)
    (duals,) = data.backend.for_search.path(
        matrix, data.y[rows], weights, setting.loss, [setting.C], *limits
    )
    blocks = Basis(training, kernel.is_radial, np.float32).blocks(X[others]) if len(others) else ()
    margins = np.empty((len(duals), len(data.y), data.n_classes))

    def fill(places: Codes, values: Matrix) -> None:
        margins[:, places] = [dual.margins(dual.weigh(values), data.n_classes) for dual in duals]

    fill(rows, matrix)
    for some, block in blocks:
        fill(others[some], kernel_values(kernel, block))
    return list(margins)


def folds_to_use(data: Training, rows: Codes, least: int = 1) -> list[int]:
    """Return as many folds as it takes to validate on enough of these rows, and of each class."""
    folds, counts = np.unique(data.fold[rows]).tolist(), np.bincount(data.y[rows])
    share = max(
        _VALIDATION_ROWS / len(rows), _VALIDATION_ROWS_OF_A_CLASS / counts[counts > 0].min()
    )
    return folds[: max(math.ceil(share * len(folds)), least)]


def _compute_step_limit(n_rows: int, extend_limit: bool) -> int:
    """Return a trial's limit on solver steps. Most take a few for each row, a huge C millions."""
    return max(10 * n_rows, 5_000) * (_LIMIT_EXTENSION if extend_limit else 1)
