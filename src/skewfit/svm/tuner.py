"""The paper's whole search (Section 2.1): a shared setting, the partition, then each subproblem.

1. One setting is found for all the data, on a sample if that is large: by paths.py, or by TPE.
2. After TPE on a sample, C and γ are adjusted on all rows, which can support a finer model.
3. With that setting, validation chooses the number of subproblems and their overlap.
4. TPE tunes each subproblem, which keeps the shared setting unless another is clearly better.

The default search takes only step 1, and the size of the data decides the subproblems.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs

from skewfit.models.arrays import Codes, Matrix
from skewfit.progress import Progress
from skewfit.svm.partition import Partition
from skewfit.svm.scheduling import FitJob, run_jobs, validate_svms
from skewfit.svm.setting import Search, Setting
from skewfit.svm.subproblem import Subproblem
from skewfit.svm.training import Training
from skewfit.svm.trials import (
    Outcome,
    Scorer,
    Trials,
    folds_to_use,
    search_was_sampled,
    smoothest_of_the_best,
)

EVIDENCE_FOR_A_SETTING = 2.5
"""The standard errors by which a subproblem's own setting must beat the shared one.

It is high, because the best of many trials on few rows is mostly luck.
"""

_ADJUSTMENTS = 3
_EVIDENCE_FOR_A_LAYOUT = 1.0
_TIME_SHARES = {"shared": 0.3, "adjust": 0.5, "layout": 0.7, "each": 1.0}  # When each step ends.


class Plan(NamedTuple):
    """Subproblems, and the setting of each."""

    partition: Partition
    outcomes: list[Outcome]

    @classmethod
    def alike(cls, partition: Partition, outcome: Outcome) -> "Plan":
        """Return the plan in which every subproblem has the same setting."""
        return cls(partition, [outcome] * len(partition))


@dataclass
class Tuner:
    """Takes the steps of the search, each within its share of the time budget."""

    data: Training
    search: Search
    n_jobs: int | None
    progress: Progress
    _started: float = field(default_factory=time.monotonic)

    def shared_by_tpe(self, start: Setting, layout: Partition) -> Outcome:
        """Return one setting for all subproblems, by TPE."""
        # χ² ranks features against the other subproblems, so the whole has no ranking to use.
        fixed = {"feature_share": start.feature_share} | self.search.fixed
        search = replace(self.search, fixed=fixed, seconds=self._time_left("shared"))
        job = FitJob(Subproblem.whole(self.data), start)
        (shared,) = tune_subproblems([job], search, self.progress.update)
        return self._adjust(shared, layout) if search_was_sampled(self.data) else shared

    def divide(self, shared: Outcome, layouts: Sequence[Partition]) -> Plan:
        """Choose a layout, of which the first is the default, and tune each of its subproblems."""
        layout = self._choose(shared, layouts)
        if len(layout) == 1:
            return Plan(layout, [shared])
        seconds = self._time_left("each")
        if seconds is not None and not self.data.backend.batch_solver:
            seconds *= min(effective_n_jobs(self.n_jobs) / len(layout), 1)
        search = replace(self.search, seconds=seconds, evidence=EVIDENCE_FOR_A_SETTING)
        jobs = [FitJob(part, shared.setting) for part in Subproblem.each(self.data, layout)]
        tune = partial(tune_subproblems, search=search, n_jobs=self.n_jobs)
        return Plan(layout, run_jobs(tune, jobs, self.n_jobs, self.progress.update))

    def held_out_margins(
        self, plans: Sequence[Plan], least_folds: int = 1
    ) -> tuple[Codes, list[Matrix]]:
        """Return the validation rows, and each plan's margins when trained without them."""
        data = self.data
        folds = folds_to_use(data, np.arange(len(data.y)), least_folds)
        rows = np.flatnonzero(np.isin(data.fold, folds))
        jobs = [
            (index, part, outcome.setting, fold)
            for index, (partition, outcomes) in enumerate(plans)
            for part, outcome in zip(Subproblem.each(data, partition), outcomes, strict=True)
            for fold in folds
            if len(part.validation_rows(fold))
        ]
        results = validate_svms(
            [FitJob(*job[1:]) for job in jobs], self.n_jobs, self.progress.update
        )
        margins: list[Matrix] = [np.empty((len(rows), data.n_classes)) for _ in plans]
        for (index, part, _, fold), result in zip(jobs, results, strict=True):
            margins[index][rows.searchsorted(part.validation_rows(fold))] = result
        return rows, margins

    def _adjust(self, shared: Outcome, layout: Partition) -> Outcome:
        """Move C and γ to better neighbouring values, validating on all rows."""
        best = shared.setting
        tried: dict[Setting, Outcome] = {}
        for _ in range(_ADJUSTMENTS):
            fresh = [Outcome(setting) for setting in self._neighbours(best) if setting not in tried]
            if not fresh or self._time_left("adjust") == 0:
                break
            scorer, outcomes = self._validate([Plan.alike(layout, outcome) for outcome in fresh])
            tried |= {outcome.setting: outcome for outcome in outcomes}
            best = min(tried.values(), key=lambda outcome: outcome.loss).setting
        if not tried:
            return shared
        chosen = smoothest_of_the_best(scorer, list(tried.values()), self.search)
        return Outcome(chosen.setting, chosen.loss, shared.n_trials)

    def _neighbours(self, setting: Setting) -> list[Setting]:
        found = [setting]
        if "gamma" not in self.search.fixed and setting.kernel_function.is_radial:
            found.append(replace(setting, gamma=setting.gamma * 1.6))
        if "C" not in self.search.fixed:
            found += [replace(setting, C=setting.C * factor) for factor in (1 / 3, 3)]
        return found

    def _choose(self, shared: Outcome, layouts: Sequence[Partition]) -> Partition:
        """Return the first layout, unless another is clearly better with the shared setting."""
        if len(layouts) == 1 or self._time_left("layout") == 0:
            return layouts[0]
        scorer, outcomes = self._validate([Plan.alike(layout, shared) for layout in layouts])
        best = int(np.argmin([outcome.loss for outcome in outcomes]))
        is_clear = outcomes[best].beats(outcomes[0], scorer, _EVIDENCE_FOR_A_LAYOUT)
        return layouts[best if is_clear else 0]

    def _validate(self, plans: Sequence[Plan]) -> tuple[Scorer, list[Outcome]]:
        rows, margins = self.held_out_margins(plans)
        scorer = Scorer(self.search.metric, self.data.y[rows], self.data.weights[rows])
        return scorer, [
            Outcome(plan.outcomes[0].setting, scorer.loss(own), 1, own)
            for plan, own in zip(plans, margins, strict=True)
        ]

    def _time_left(self, step: str) -> float | None:
        """Return the seconds until this step must end, or None if there is no budget."""
        if self.search.seconds is None:
            return None
        return max(self._started + _TIME_SHARES[step] * self.search.seconds - time.monotonic(), 0)


def tune_subproblems(
    jobs: Sequence[FitJob],
    search: Search,
    on_trial: Callable[[], object] = lambda: None,
    n_jobs: int | None = 1,
) -> list[Outcome]:
    """Search for each subproblem's setting by TPE, from the setting that the jobs share."""
    # hyperopt takes longer to import than many fits take.
    from skewfit.svm.tpe import TpeSearch, run_searches
    from skewfit.svm.tpe_space import SearchSpace

    space = SearchSpace(jobs[0].setting, search)
    searches = {
        index: TpeSearch(Trials(part, search.metric), space, [part.data.seed, part.index])
        for index, (part, _, _) in enumerate(jobs)
        if np.ptp(part.data.y[part.training_rows(balance=False)])
    }
    outcomes = dict(
        zip(searches, run_searches([*searches.values()], on_trial, n_jobs), strict=True)
    )
    # A subproblem with one class has nothing to tune.
    return [outcomes.get(index, Outcome(job.setting, 0.0)) for index, job in enumerate(jobs)]
