"""The default search: a few kernels, each tried with rising values of C (a path).

1. The Laplace kernel, whose width matters little, compares the plain features with learnt metrics.
2. On the features that won, RBF kernels of three widths compete with it.

Along a path, each fit starts from the solution for the last C. With a batch solver, all paths
are solved together, and the search then reads the results in the same order.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np

from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.scaling import project
from skewfit.svm.metric_learning import learn_metrics
from skewfit.svm.setting import Search, Setting, gamma_for
from skewfit.svm.training import Training
from skewfit.svm.trials import Outcome, PathRequest, Trials
from skewfit.workers import in_threads

_CS = tuple(0.1 * 4**step for step in range(7))
_WIDTHS = (("laplace", 1.0), ("rbf", 1.0), ("rbf", 0.1), ("rbf", 2.5))  # Times the default γ.
_BELOW_BEST_C = 20  # The later paths start no further than this factor below the best C.
_METRIC_ROWS_IN_A_FOLD = 1_000
_METRIC_ROWS = 2_000


@dataclass
class PathSearch:
    """Runs the default search. `on_trial` is called after each setting, to show progress."""

    search: Search
    n_threads: int = 1
    on_trial: Callable[[], object] = lambda: None
    _started: float = field(default_factory=time.monotonic)

    def run(self, trials: Trials, start: Setting) -> Outcome:
        """Return the best setting for the features as they are."""
        first, *others = self._kernels(trials.data, start)
        with self.prefetch([trials], [first, *others]):
            return self._try_others(self.walk(trials, first), trials, others)[0]

    def prefetch(
        self, spaces: Sequence[Trials], settings: Sequence[Setting]
    ) -> AbstractContextManager[None]:
        """Return a context in which a batch solver solves all these paths together."""
        requests = [
            PathRequest(trials, setting, self._list_costs(trials), "C" in self.search.fixed)
            for trials in spaces
            for setting in settings
        ]
        return Trials.prefetch(requests)

    def run_with_metrics(
        self, trials: Trials, start: Setting
    ) -> tuple[Outcome, Matrix | None, Any]:
        """Return the best setting, and the learnt metric that it is for, if one won.

        A metric has seen the classes of its rows, so each fold is scored with one of its own.
        The last result gives the features under those, as `Training.features_without` does.
        """
        data, (first, *others) = trials.data, self._kernels(trials.data, start)
        walk_unprojected = cache(partial(self.walk, trials, first))
        # On the CPU, the first path runs while the metrics are learnt.
        tasks: list[Callable[[], Any]] = [] if data.backend.batch_solver else [walk_unprojected]
        tasks += [partial(_learn_without, data, fold) for fold in trials.folds]
        by_fold = self._run_tasks(tasks, data)[-len(trials.folds) :]

        spaces = {}
        for kind in by_fold[0]:
            metrics = {fold: own[kind] for fold, own in zip(trials.folds, by_fold, strict=True)}
            spaces[kind] = trials.with_features(partial(_projected, data, kind, metrics))
        with self.prefetch([trials, *spaces.values()], [first, *others]):
            unprojected = walk_unprojected()
            lowest = unprojected.setting.C / _BELOW_BEST_C
            walks = [partial(self.walk, space, first, lowest) for space in spaces.values()]
            outcomes = [unprojected, *self._run_tasks(walks, data)]
            kind = [None, *spaces][np.argmin([outcome.loss for outcome in outcomes])]
            if kind is None:
                return self._try_others(_best(outcomes), trials, others)[0], None, None
            learn = partial(_learn, data, np.arange(len(data.y)), _METRIC_ROWS)
            best, final = self._try_others(_best(outcomes), spaces[kind], others, learn)
        return best, final[kind], spaces[kind].data.features_without

    def walk(self, trials: Trials, setting: Setting, lowest: float = 0.0) -> Outcome:
        """Raise C from `lowest` until the validation loss rises, and return the best outcome."""
        best, n_trials = Outcome(setting, 1.0), 0
        Cs = self._list_costs(trials, lowest)
        for outcome in trials.path(setting, Cs, extend_limit="C" in self.search.fixed):
            n_trials += 1
            self.on_trial()
            if outcome.loss > best.loss:
                break
            best = outcome
        return best._replace(n_trials=n_trials)

    def _list_costs(self, trials: Trials, lowest: float = 0.0) -> list[float]:
        """Return a path's values of C from `lowest` on, or the one that the user fixed."""
        if "C" in self.search.fixed:
            return [self.search.fixed["C"]]
        # Weights multiply C, so divide by their mean: their unit must not matter.
        return [C for C in np.divide(_CS, trials.data.weights.mean()).tolist() if lowest <= C]

    def _try_others(
        self,
        best: Outcome,
        trials: Trials,
        others: Sequence[Setting],
        meanwhile: Callable[[], Any] = lambda: None,
    ) -> tuple[Outcome, Any]:
        """Walk the other kernels' paths in parallel, while there is time, and return the best.

        A spare thread runs `meanwhile`, whose result comes second.
        """

        def walk_in_time(setting: Setting) -> Outcome:
            if time.monotonic() - self._started > (self.search.seconds or math.inf):
                return Outcome(setting, 1.0)
            return self.walk(trials, setting, lowest=best.setting.C / _BELOW_BEST_C)

        tasks = [partial(walk_in_time, setting) for setting in others]
        *outcomes, result = self._run_tasks([*tasks, meanwhile], trials.data)
        return _best([best, *outcomes]), result

    def _run_tasks(self, tasks: Sequence[Callable[[], Any]], data: Training) -> list[Any]:
        """Run the tasks in threads, or in turn if they share a batch solver's queue."""
        return list(in_threads(tasks, 1 if data.backend.batch_solver else self.n_threads))

    def _kernels(self, data: Training, start: Setting) -> list[Setting]:
        """Return the kernels and widths to try, leaving out what the user or the solver forbids."""
        fixed, usual = self.search.fixed, self.search.default_gamma
        settings = (
            replace(start, kernel=name, gamma=fixed.get("gamma", times * gamma_for(name, usual)))
            for name, times in _WIDTHS
            if name == fixed.get("kernel", name) and name in data.backend.kernels
        )
        return list(dict.fromkeys(settings))


def _best(outcomes: Sequence[Outcome]) -> Outcome:
    """Return the outcome with the lowest loss, with the trials of all added up."""
    best = min(outcomes, key=lambda outcome: outcome.loss)
    return best._replace(n_trials=sum(outcome.n_trials for outcome in outcomes))


def _learn(data: Training, rows: Codes, size: int) -> dict[str, Matrix]:
    """Learn metrics from a sample of these rows."""
    rows, _ = data.sample(rows, size)
    return learn_metrics(data.X[rows], data.y[rows], data.backend.batch_device)


def _learn_without(data: Training, fold: int) -> dict[str, Matrix]:
    return _learn(data, np.flatnonzero(data.fold != fold), _METRIC_ROWS_IN_A_FOLD)


def _projected(
    data: Training, kind: str, metrics: dict[int, Matrix], fold: int, rows: Codes
) -> Matrix:
    if fold not in metrics:  # A blend may validate on more folds than the search did.
        metrics[fold] = _learn_without(data, fold)[kind]
    return project(data.X[rows], metrics[fold])
