"""One subproblem's training rows, features and SVM.

It holds the paper's two ways to adapt a subproblem: balancing its classes with rows borrowed from
the others, and keeping the features that rank highest by χ².
"""

import math
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skewfit.models.arrays import Codes, Features, Mask, Matrix, keep_columns
from skewfit.models.tabular.svm import Machine
from skewfit.svm.backends import SolverTask, iteration_limit, train_machine
from skewfit.svm.partition import Partition
from skewfit.svm.setting import Setting
from skewfit.svm.training import Training


class Subproblem:
    """One part of a partition, which can train an SVM for any setting."""

    def __init__(self, data: Training, partition: Partition, index: int) -> None:
        self.data, self.index = data, index
        self.members = partition.members[index]
        self._owner = partition.owner
        self._held = np.concatenate([self.members, partition.overlap_rows[index]])
        self._ranking: Codes | None = None

    @classmethod
    def each(cls, data: Training, partition: Partition) -> list["Subproblem"]:
        """Return the subproblems of a partition."""
        return [cls(data, partition, index) for index in range(len(partition))]

    @classmethod
    def whole(cls, data: Training) -> "Subproblem":
        """Return the single subproblem that has every row."""
        return cls(data, Partition.whole(len(data.y)), 0)

    def training_rows(self, balance: bool, without_fold: int | None = None) -> Codes:
        """Return its own rows and its overlap. Balancing adds more, and may repeat a row."""
        data, rows = self.data, self._held
        if balance:
            rng = np.random.default_rng([data.seed, self.index])
            rows = np.concatenate([rows, borrow(data.y, self._owner, self.index, rows, rng)])
        if without_fold is None:
            return rows
        rest = rows[data.fold[rows] != without_fold]
        # If the fold took all its rows, any one row outside the fold gives a constant predictor.
        return rest if len(rest) else np.argmax(data.fold != without_fold, keepdims=True)

    def validation_rows(self, fold: int) -> Codes:
        """Return its own rows that are in a fold."""
        return self.members[self.data.fold[self.members] == fold]

    def columns(self, setting: Setting) -> Codes | Mask | None:
        """Return the columns that a setting keeps. Of `Features`, χ² ranks only the terms."""
        X, share = self.data.X, setting.feature_share
        if not isinstance(X, Features):
            return None if share == 1 else _best_share(self._ranked(), share)
        groups = setting.groups or X.widths
        columns = np.repeat([group in groups for group in X.widths], list(X.widths.values()))
        if share < 1:
            terms = np.arange(X.terms.shape[1])
            columns[terms] &= np.isin(terms, _best_share(self._ranked(), share))
        return columns

    def train(
        self, setting: Setting, without_fold: int | None = None, n_threads: int = 1
    ) -> Machine:
        """Train its SVM, on all of its training rows or without one fold."""
        data, columns = self.data, self.columns(setting)
        rows, weights = self._merge_training_rows(setting, without_fold)
        X = data.X[rows]
        return train_machine(data.backend, X, data.y[rows], weights, setting, columns, n_threads)

    def margins_on_fold(self, setting: Setting, fold: int) -> Matrix:
        """Return the margins of its rows in one fold, from an SVM that is trained without them."""
        part, data = copy(self), self.data
        if learnt := data.features_without:
            part.data = data = replace(data, X=learnt(fold, np.arange(len(data.y))))
        machine = part.train(setting, without_fold=fold)
        X = data.X[self.validation_rows(fold)]
        return machine.margins(X, data.n_classes, data.backend.batch_device)

    def build_task(self, setting: Setting, without_fold: int | None = None) -> SolverTask:
        """Return the fit of `train` as a task. The rows of `without_fold` come last in its X."""
        data = self.data
        rows, weights = self._merge_training_rows(setting, without_fold)
        order = np.argsort(data.y[rows], kind="stable")
        rows = rows[order]
        costs = setting.C * weights[order]
        if without_fold is None:
            X = data.X[rows]
        else:
            all_rows = np.concatenate([rows, self.validation_rows(without_fold)])
            X = data.get_features(all_rows, without_fold)
        return SolverTask(
            X=keep_columns(X, self.columns(setting)),
            y=data.y[rows],
            costs=costs[None],
            setting=setting,
            tolerance=data.backend.tolerance,
            max_iter=iteration_limit(data.backend.for_search.max_iter, len(rows)),
        )

    def _merge_training_rows(
        self, setting: Setting, without_fold: int | None
    ) -> tuple[Codes, Matrix]:
        """Return the distinct training rows, and weights that count each row's repeats."""
        rows, repeats = np.unique(
            self.training_rows(setting.balance, without_fold), return_counts=True
        )
        return rows, repeats * self.data.weights[rows]

    def _ranked(self) -> Codes:
        """Return the features from best to worst by χ², computing that only once."""
        if self._ranking is None:
            present, X = self.data.present, self.data.X[self._held]
            inside = present[self.members].sum(axis=0)
            scores = chi_squared(inside, len(self.members), present.sum(axis=0), present.shape[0])
            if isinstance(X, Features):  # Most terms never occur here, and those do not count.
                self._ranking = _rank_features(scores, inside, inside > 0)[: (inside > 0).sum()]
            else:
                spread = X.max(axis=0) - X.min(axis=0)
                varies = (spread.toarray() if sparse.issparse(spread) else spread) > 0
                self._ranking = _rank_features(scores, inside, varies)
        return self._ranking


def borrow(y: Codes, owner: Codes, index: int, held: Codes, rng: np.random.Generator) -> Codes:
    """Draw the rows that bring each class among `held` up to the size of the largest.

    Each draw picks another subproblem that has the class, and then one of its rows. A class that
    no other subproblem has is drawn from this one's own rows.
    """
    counts = np.bincount(y[held], minlength=y.max() + 1)
    drawn = [np.empty(0, dtype=np.intp)]
    for code in np.flatnonzero(counts < counts.max()):
        donors = np.flatnonzero(y == code)
        if (foreign := owner[donors] != index).any():
            donors = donors[foreign]
        chances = 1 / np.bincount(owner[donors])[owner[donors]]
        drawn.append(rng.choice(donors, counts.max() - counts[code], p=chances / chances.sum()))
    return np.concatenate(drawn)


def chi_squared(inside: Codes, n_inside: int, overall: Codes, n_rows: int) -> Matrix:
    """Return each feature's χ² for "is present" against "the row is in the subproblem".

    `inside` and `overall` count the rows that have the feature, in the subproblem and in all.
    """
    a, b = inside.astype(np.float64), (overall - inside).astype(np.float64)
    c, d = n_inside - a, n_rows - n_inside - b
    margins = (a + b) * (c + d) * (a + c) * (b + d)
    return n_rows * (a * d - b * c) ** 2 / np.where(margins > 0, margins, 1)


def _rank_features(scores: Matrix, inside: Codes, varies: Any) -> Codes:
    """Return the features from best to worst. Those constant in the subproblem come last.

    With one subproblem every χ² is zero, and the features that are present more often lead.
    """
    return np.lexsort((-inside, -scores, ~varies))


def _best_share(ranking: Codes, share: float) -> Codes:
    return np.sort(ranking[: math.ceil(share * len(ranking))])
