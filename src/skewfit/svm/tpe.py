"""The paper's search for one SVM's setting, by hyperopt's TPE (Section 2.3).

TPE is the tree-structured Parzen estimator. hyperopt is slow to import, so other modules import
this one only when they use it.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial

import hyperopt
import numpy as np
from joblib import Parallel, delayed

from skewfit.svm.setting import Setting
from skewfit.svm.tpe_space import SearchSpace, Suggestion
from skewfit.svm.trials import Outcome, PathRequest, Trials, smoothest_of_the_best

# hyperopt holds the GIL for about 10 ms a suggestion. Fewer searches do not repay a process pool.
_MIN_SEARCHES_FOR_PROCESSES = 8


class TpeSearch:
    """One subproblem's search. The first trial is the start of `space`, where the priors center."""

    def __init__(self, trials: Trials, space: SearchSpace, seed: list[int]) -> None:
        self.trials = trials
        self.history: dict[Setting, Outcome] = {}
        self._space = space
        self._rng = np.random.default_rng(seed)
        self._records = hyperopt.Trials()
        self._deadline = math.inf

    @property
    def start_request(self) -> PathRequest:
        return PathRequest(self.trials, self._space.start, [self._space.start.C], extend_limit=True)

    @property
    def is_finished(self) -> bool:
        is_perfect = not self.history[self._space.start].loss > 0
        has_all_trials = self._n_trials == self._space.search.n_trials
        return is_perfect or has_all_trials or time.monotonic() >= self._deadline

    def run_first_trial(self) -> None:
        self.history[self._space.start] = self.trials.score(self._space.start, extend_limit=True)
        if self._space.search.seconds is not None:
            self._deadline = time.monotonic() + self._space.search.seconds

    def build_suggestion_task(self) -> Callable[[], Suggestion]:
        """Return a picklable function that suggests the next trial."""
        seed = int(self._rng.integers(2**31 - 1))
        return partial(self._space.suggest_trial, self._records, seed)

    def run_trial(self, suggestion: Suggestion) -> None:
        """Score a suggested setting, and report its loss to hyperopt."""
        setting, record = suggestion
        if setting not in self.history:
            self.history[setting] = self.trials.score(setting)
        record["state"] = hyperopt.JOB_STATE_DONE
        record["result"] = {"status": hyperopt.STATUS_OK, "loss": self.history[setting].loss}
        self._records.insert_trial_docs([record])
        self._records.refresh()

    def select_outcome(self) -> Outcome:
        """Return the best setting found."""
        scorer = self.trials.scorer
        search = self._space.search
        finished = [outcome for outcome in self.history.values() if outcome.margins is not None]
        first = self.history[self._space.start]
        chosen = smoothest_of_the_best(scorer, finished, search) if finished else first
        if search.evidence and not chosen.beats(first, scorer, search.evidence):
            chosen = first
        return chosen._replace(n_trials=self._n_trials)

    @property
    def _n_trials(self) -> int:
        return 1 + len(self._records)


def run_searches(
    searches: Sequence[TpeSearch],
    on_trial: Callable[[], object] = lambda: None,
    n_jobs: int | None = 1,
) -> list[Outcome]:
    """Run the searches in lockstep, and return each one's best setting.

    A batch solver fits the next trial of every search in the same launches.
    """
    with Trials.prefetch([search.start_request for search in searches]):
        for search in searches:
            search.run_first_trial()
    while active := [search for search in searches if not search.is_finished]:
        tasks = [search.build_suggestion_task() for search in active]
        if len(active) < _MIN_SEARCHES_FOR_PROCESSES:
            suggestions = [task() for task in tasks]
        else:
            suggestions = Parallel(n_jobs, prefer="processes")(delayed(task)() for task in tasks)
        requests = [
            PathRequest(search.trials, setting, [setting.C])
            for search, (setting, _) in zip(active, suggestions, strict=True)
            if setting not in search.history
        ]
        with Trials.prefetch(requests):
            for search, suggestion in zip(active, suggestions, strict=True):
                search.run_trial(suggestion)
                on_trial()
    return [search.select_outcome() for search in searches]
