"""Training an aspect model's SVMs: a global one, and one for each cluster of aspect terms.

A subproblem's SVM takes the global SVM's margins as further features, the `shared` group. To
validate it on a fold, those margins must come from SVMs that never saw that fold.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from skewfit.aspects.balancing import class_offsets
from skewfit.evaluation.folds import class_folds
from skewfit.models.arrays import Codes, Features, Matrix
from skewfit.models.aspects.mentions import Mention, sentence_groups
from skewfit.models.aspects.sentiment import SHARED, SubproblemEnsemble
from skewfit.models.tabular.svm import Machine
from skewfit.progress import Progress
from skewfit.svm.backends import choose_backend
from skewfit.svm.partition import Partition, find_centres
from skewfit.svm.paths import PathSearch
from skewfit.svm.scheduling import FitJob, run_jobs, train_svms
from skewfit.svm.setting import Search, Setting, default_gamma
from skewfit.svm.subproblem import Subproblem
from skewfit.svm.training import Training
from skewfit.svm.trials import Outcome, Scorer, Trials, margins_without
from skewfit.svm.tuner import EVIDENCE_FOR_A_SETTING
from skewfit.workers import thread_count

_N_FOLDS = 5
_START_C = 3.0
_START_GAMMA = 0.35  # Times the default γ.
_EVIDENCE_TO_MOVE = 1.0  # Standard errors by which a trial must beat the starting setting.
_ROWS_PER_SUBPROBLEM = 200
_MOST_SUBPROBLEMS = 35
_ROWS_IN_A_TRIAL = 3_200
_ROWS_FOR_SHARED_MARGINS = 10_000


def training_data(
    X: Features,
    y: Codes,
    n_classes: int,
    mentions: Sequence[Mention],
    seed: int,
    weights: Matrix | None = None,
    groups: Codes | None = None,
    device: str = "cpu",
) -> Training:
    """Return the rows with their folds. A group shares one, and by default a sentence does."""
    groups = sentence_groups(m.text for m in mentions) if groups is None else groups
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    X.terms.sort_indices()  # Or else SciPy would, in place, in whichever thread first needs it.
    fold = class_folds(y, _N_FOLDS, seed, groups if np.ptp(groups) else None)
    backend = choose_backend("native" if device == "auto" else "auto", device, None, len(y))
    return Training(X, y, n_classes, weights, fold, backend, seed)


def cluster_terms(embeddings: Matrix, k: int | str, seed: int) -> Partition:
    """Cluster the aspect terms into at most k subproblems. "auto" goes by the number of rows."""
    if isinstance(k, str):
        k = min(math.ceil(len(embeddings) / _ROWS_PER_SUBPROBLEM), _MOST_SUBPROBLEMS)
    return Partition.around(embeddings, find_centres(embeddings, k, seed), overlap=0.0)


class SubproblemResult(NamedTuple):
    """A subproblem's best setting, the global SVM's loss on its rows, and which of them won."""

    outcome: Outcome
    global_loss: float
    has_own_svm: bool


@dataclass
class Trainer:
    """The steps of one fit. The global SVM's results are cached, so partitions can share them."""

    data: Training
    metric: str
    n_trials: int | str
    """The number of TPE's trials, or "auto" for the default search along paths of C."""
    n_jobs: int | None
    progress: Progress

    @cached_property
    def search(self) -> Search:
        n_trials = None if isinstance(self.n_trials, str) else self.n_trials or 1
        return Search(
            self.metric, {}, default_gamma(self.data.X), n_trials, None, _EVIDENCE_TO_MOVE
        )

    @cached_property
    def setting(self) -> Setting:
        """Search for the global SVM's setting by cross-validation."""
        gamma, groups = _START_GAMMA * self.search.default_gamma, tuple(self.data.X.widths)
        start = Setting("rbf", _START_C, gamma, groups=groups)
        if not self.n_trials:
            return start
        trials = Trials(Subproblem.whole(self.data), self.metric, _ROWS_IN_A_TRIAL)
        if self.n_trials == "auto":
            paths = PathSearch(self.search, thread_count(self.n_jobs), self.progress.update)
            return paths.run(trials, replace(start, loss="squared_hinge")).setting
        from skewfit.svm.tpe import TpeSearch, run_searches  # hyperopt is slow to import.
        from skewfit.svm.tpe_space import SearchSpace

        # χ² and balancing both need other subproblems.
        search = replace(self.search, fixed={"feature_share": 1.0, "balance": False})
        tpe_search = TpeSearch(trials, SearchSpace(start, search), [self.data.seed])
        return run_searches([tpe_search], self.progress.update)[0].setting

    @property
    def local_start(self) -> Setting:
        """The setting that a subproblem starts from: the global one, with the `shared` group."""
        return replace(self.setting, groups=(*(self.setting.groups or ()), SHARED))

    @cached_property
    def global_svm(self) -> Machine:
        return Subproblem.whole(self.data).train(self.setting, n_threads=thread_count(self.n_jobs))

    @cached_property
    def held_out(self) -> Matrix:
        """Each row's margins from a global SVM that was trained without its fold."""
        return self._by_own_fold(set())

    @cached_property
    def nested(self) -> dict[int, Matrix]:
        """For each fold, all rows' margins from SVMs that saw neither that fold nor the row's."""
        return {fold: self._by_own_fold({fold}) for fold in self.data.folds}

    @property
    def global_loss(self) -> float:
        """The global SVM's cross-validated loss."""
        return self.loss(self.held_out)

    def loss(self, margins: Matrix) -> float:
        """Return one minus the metric, given the margins of all the rows."""
        return Scorer(self.metric, self.data.y, self.data.weights).loss(margins)

    def judge(self, partition: Partition) -> list[SubproblemResult]:
        """Tune each subproblem, and compare it with the global SVM on the same rows."""
        if len(partition) == 1:
            return [
                SubproblemResult(Outcome(self.setting, self.global_loss), self.global_loss, False)
            ]
        jobs = [FitJob(part, self.local_start) for part in self._subproblems(partition)]
        judge = partial(
            _judge_subproblems, search=self.search, held_out=self.held_out, n_jobs=self.n_jobs
        )
        return run_jobs(judge, jobs, self.n_jobs, self.progress.update)

    def ensemble(
        self, partition: Partition, results: Sequence[SubproblemResult]
    ) -> SubproblemEnsemble:
        """Train the SVMs of the subproblems that get their own, and join them to the global one."""
        jobs = [
            FitJob(part, result.outcome.setting)
            for part, result in zip(self._subproblems(partition), results, strict=True)
            if result.has_own_svm
        ]
        machines = train_svms(jobs, self.n_jobs, self.progress.update)
        own_svms = {job.part.index: machine for job, machine in zip(jobs, machines, strict=True)}
        offsets = class_offsets(self.held_out, self.data) if self.metric == "macro_f1" else None
        return SubproblemEnsemble(
            self.global_svm, partition.centres, own_svms, self.data.n_classes, offsets
        )

    def _subproblems(self, partition: Partition) -> list[Subproblem]:
        return Subproblem.each(with_shared(self.data, self.held_out, self.nested), partition)

    def _by_own_fold(self, also_without: set[int]) -> Matrix:
        """Return each row's margins from the SVM that saw neither its fold nor `also_without`."""
        margins = np.empty((len(self.data.y), self.data.n_classes))
        for fold in self.data.folds:
            rows = self.data.fold == fold
            margins[rows] = self._margins_without[tuple(sorted({fold, *also_without}))][rows]
        return margins

    @cached_property
    def _margins_without(self) -> dict[tuple[int, ...], Matrix]:
        """The global SVM's margins when it is trained without each fold, and each two folds."""
        left_out = [*combinations(self.data.folds, 1), *combinations(self.data.folds, 2)]
        margins = margins_without(self.data, self.setting, left_out, _ROWS_FOR_SHARED_MARGINS)
        return dict(zip(left_out, margins, strict=True))


def subproblem_table(
    mentions: Sequence[Mention], partition: Partition, results: Sequence[SubproblemResult]
) -> pd.DataFrame:
    """Return a row for each subproblem, with its commonest terms and the result of its search."""
    terms = pd.Series([mention.aspect.lower() for mention in mentions])
    return pd.DataFrame(
        {
            "terms": ", ".join(terms.iloc[members].value_counts().index[:4]),
            "rows": len(members),
            "own_svm": result.has_own_svm,
            "validation_loss": result.outcome.loss,
            "global_loss": result.global_loss,
            **result.outcome.setting.described(),
        }
        for members, result in zip(partition.members, results, strict=True)
    )


def _judge_subproblems(
    jobs: Sequence[FitJob], search: Search, held_out: Matrix, n_jobs: int | None
) -> list[SubproblemResult]:
    """Tune each subproblem, and test whether it clearly beats the global SVM on its rows."""
    start = jobs[0].setting
    all_trials = [Trials(job.part, search.metric, _ROWS_IN_A_TRIAL) for job in jobs]
    if search.n_trials is None:
        paths = PathSearch(search)
        with paths.prefetch(all_trials, [start]):
            outcomes = [paths.walk(trials, start) for trials in all_trials]
    else:
        from skewfit.svm.tpe import TpeSearch, run_searches
        from skewfit.svm.tpe_space import SearchSpace

        space = SearchSpace(start, search)
        searches = [
            TpeSearch(trials, space, [job.part.data.seed, job.part.index])
            for trials, job in zip(all_trials, jobs, strict=True)
        ]
        outcomes = run_searches(searches, n_jobs=n_jobs)

    results = []
    for trials, outcome in zip(all_trials, outcomes, strict=True):
        margins = held_out[trials.rows]
        rival = Outcome(start, trials.scorer.loss(margins), 0, margins)
        has_own_svm = outcome.beats(rival, trials.scorer, EVIDENCE_FOR_A_SETTING)
        results.append(SubproblemResult(outcome, rival.loss, has_own_svm))
    return results


def with_shared(data: Training, margins: Matrix, by_fold: Mapping[int, Matrix]) -> Training:
    """Add the global SVM's margins as features. `by_fold` has them as learnt without each fold."""
    learnt = partial(_beside_shared, data.X, by_fold)
    return replace(data, X=data.X.beside(SHARED, margins), features_without=learnt)


def _beside_shared(X: Features, by_fold: Mapping[int, Matrix], fold: int, rows: Codes) -> Features:
    return X[rows].beside(SHARED, by_fold[fold][rows])
