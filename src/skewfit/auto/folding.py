"""The rows and folds that all candidates share, and the validation that those give."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skewfit.evaluation.folds import (
    HeldOut,
    Split,
    Validation,
    assign_folds,
    class_folds,
    merge_copies,
    splits_of,
)
from skewfit.evaluation.target import Target
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.blend import View
from skewfit.models.tabular.columns import Layout
from skewfit.table.views import CompactRows, compact_view, scaled_view

N_FOLDS = 5
_MOST_ENTRIES = 2_000_000
_MOST_NEGATIVES = 250_000
_ENOUGH_ROWS = 3_000
_ENOUGH_POSITIVES = 200
_ENOUGH_POSITIVES_IN_TIME = 5_000
_RARE_ROOM = 0.25  # The share of a sample that is shared out equally among the classes' quotas.


class TrainingRows(NamedTuple):
    """Encoded training rows. `y` has class codes, or is a boolean label matrix."""

    X: Any
    y: Any
    weights: Matrix
    groups: Codes | None
    """With times, each short period is a group."""
    times: Matrix | None
    layout: Layout | None
    target: Target
    directions: Codes | None = None
    """1 or -1 for a feature with which the second class may only rise or fall, and else 0."""


@dataclass(frozen=True)
class FoldedRows:
    """One row for each set of copies, with their total weight and their fold."""

    origins: Codes
    """Each one's position among the training rows."""
    X: Any
    y: Any
    weights: Matrix
    groups: Codes
    folds: Codes
    min_folds: int
    """The fewest that a candidate must validate on, to leave enough rows for a threshold."""
    layout: Layout | None
    seed: int
    directions: Codes | None
    has_times: bool
    repeat: int = 0
    text_scores: Matrix | None = None
    """The first candidate's out-of-fold probabilities, through which trees see any text."""

    @classmethod
    def of(cls, rows: TrainingRows, seed: int) -> "FoldedRows":
        """Merge copies, and deal the rows into folds that keep each group or period whole."""
        kept, _, weights, groups = merge_copies(rows.X, rows.y, rows.weights, rows.groups)
        y, groups = rows.y[kept], groups if np.ptp(groups) else np.arange(len(kept))
        has_times, weights = rows.times is not None, weights / weights.mean()
        folds = _dealt(y, groups, has_times, N_FOLDS, seed)
        shared = rows.layout, seed, rows.directions, has_times
        return cls(kept, rows.X[kept], y, weights, groups, folds, _min_folds(rows), *shared)

    def dealt_again(self, repeat: int) -> "FoldedRows":
        """Return the rows with a new seed, in twice as many folds, so each model sees more."""
        again = replace(self, repeat=repeat, min_folds=2 * N_FOLDS)
        folds = _dealt(self.y, self.groups, self.has_times, 2 * N_FOLDS, again.model_seed)
        return replace(again, folds=folds)

    @property
    def model_seed(self) -> int:
        """The seed of a candidate. That of the samples is the same in every repeat."""
        return (self.seed + 1_000 * self.repeat) % 2**31

    def with_text_scores(self, held_out: HeldOut) -> "FoldedRows":
        """Return the rows with a model's probabilities, if it has predicted each out of fold."""
        if len(held_out.rows) < len(self.y):
            return self
        return replace(self, text_scores=held_out.probabilities[held_out.rows.argsort()])

    @cached_property
    def targets(self) -> Any:
        """The label matrix, or the classes as one."""
        return self.y if self.y.ndim == 2 else self.y[:, None] == np.arange(self.y.max() + 1)

    @property
    def has_text(self) -> bool:
        return bool(self.layout and self.layout.has_text)

    @cached_property
    def scaled_view(self) -> View:
        """The view for linear models and networks."""
        return scaled_view(self.X, self.layout)

    @cached_property
    def compact(self) -> CompactRows:
        """The rows as trees see them."""
        return compact_view(self.X, self.layout, self.targets, self.weights, self.folds)

    def without_target_means(self) -> tuple[View, Matrix]:
        """Return the view for a kernel, whose one matrix serves all folds, and the rows in it."""
        no_targets = self.targets[:, :0]
        view, X, shares = compact_view(self.X, self.layout, no_targets, self.weights, self.folds)
        if shares:
            own_fold = np.unique(self.folds, return_inverse=True)[1]
            X = np.hstack([X, np.array(shares)[own_fold, np.arange(len(X))]])
        return view, X

    @cached_property
    def splits(self) -> list[Split]:
        """The splits that hold out each fold in turn."""
        return splits_of(self.folds)

    def sample(self, size: int, among: Codes | None = None) -> tuple[Codes, Matrix]:
        """Return about so many rows, with weights that stand for them all. Samples are nested.

        Classes are in proportion, except that a rare one keeps all its rows if they fit.
        """
        among = np.arange(len(self.y)) if among is None else among
        strata = self.y[among] if self.y.ndim == 1 else np.zeros(len(among), np.intp)
        counts = np.bincount(strata)
        quotas = np.maximum(counts * size / len(among), _RARE_ROOM * size / len(counts))
        order = np.lexsort((np.random.default_rng(self.seed).random(len(strata)), strata))
        chosen = order.argsort() - (counts.cumsum() - counts)[strata] < quotas[strata]
        rows = among[chosen]
        if len(rows) == len(self.y):
            return rows, self.weights
        weights = self.weights[rows]
        if self.y.ndim == 1:
            y, totals = self.y[rows], np.bincount(self.y, self.weights)
            weights = weights * totals[y] / np.bincount(y, weights)[y] * len(y) / totals.sum()
        return rows, weights

    def negatives_beyond(self, sample: Codes) -> Codes:
        """Return more rows of the common class, which a model of the sample knows nothing of.

        False alarms are as rare as positives, so a sample of the negatives shows too few of them.
        """
        counts = self.targets.sum(axis=0)
        if self.y.ndim == 2 or len(counts) > 2 or counts.min() > _RARE_ROOM / 2 * len(sample):
            return sample[:0]
        rows = self.sample(_MOST_NEGATIVES)[0]
        rows = rows[self.y[rows] == counts.argmax()]
        return rows[~np.isin(self.groups[rows], self.groups[sample])]

    def validation(self, models: list[HeldOut]) -> Validation:
        """Return the rows that every model has predicted out of fold, with its probabilities."""
        rows = reduce(np.intersect1d, (np.sort(model.rows) for model in models))
        rows, weights = self.sample(_MOST_ENTRIES // self.targets.shape[1], among=rows)
        probabilities = [own[pd.Index(scored).get_indexer(rows)] for scored, own in models]
        return Validation(
            self.origins[rows], self.y[rows], weights, np.array(probabilities, np.float64)
        )


def _dealt(y: Any, groups: Codes, has_times: bool, n_folds: int, seed: int) -> Codes:
    if has_times:  # Periods take turns, so every model has seen recent rows.
        return np.unique(groups, return_inverse=True)[1] % n_folds
    if y.ndim == 1:
        return class_folds(y, n_folds, seed, groups)
    return assign_folds(y.sum(axis=1), n_folds, seed, groups)


def _min_folds(rows: TrainingRows) -> int:
    """Return how many folds it takes to validate on enough rows, and of the rarest class."""
    counts = rows.y.sum(keepdims=True) if rows.y.ndim == 2 else np.bincount(rows.y)
    # With times, only the latest rows set the threshold, and their periods differ.
    enough = _ENOUGH_POSITIVES if rows.times is None else _ENOUGH_POSITIVES_IN_TIME
    share = enough / counts.min()
    if rows.y.ndim == 1 and not (rows.layout and rows.layout.has_text):  # Folds cost little here.
        share = max(share, _ENOUGH_ROWS / len(rows.y))
    return min(math.ceil(N_FOLDS * share), N_FOLDS)
