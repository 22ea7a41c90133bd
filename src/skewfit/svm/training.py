"""The training rows of one fit: their weights, their folds, and samples of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skewfit.models.arrays import Codes, Features, Matrix, argsort_codes, invert_permutation
from skewfit.svm.backends import Backend

_NEARLY_ALWAYS = 0.9


@dataclass(frozen=True)
class Training:
    """The rows of one fit, with their folds and the solvers that will train on them."""

    X: Any
    """The scaled features."""
    y: Codes
    n_classes: int
    weights: Matrix
    """Each row's multiple of C, and its weight in a validation score."""
    fold: Codes
    """Each row's fold. A borrowed row keeps it, so no row trains a model that it validates."""
    backend: Backend
    seed: int
    unscaled: Callable[[], Any] | None = None
    """Returns the rows before scaling, which show best where a column is present."""
    features_without: Callable[[int, Codes], Any] | None = None
    """If X was learnt from y: given a fold and rows, their features as learnt without that fold."""

    @cached_property
    def folds(self) -> list[int]:
        return np.unique(self.fold).tolist()

    @cached_property
    def present(self) -> sparse.csr_array:
        """Where each column is present, for χ². Of `Features`, only the terms are ranked."""
        if isinstance(self.X, Features):
            return self.X.terms != 0
        return _presence(self.unscaled() if self.unscaled else self.X)

    def get_features(self, rows: Codes, held_out_fold: int) -> Any:
        """Return the features of `rows` for a model that is validated on `held_out_fold`."""
        return self.features_without(held_out_fold, rows) if self.features_without else self.X[rows]

    def sample(self, rows: Codes, size: int) -> tuple[Codes, Matrix]:
        """Return about `size` of the rows, sorted by class, and a weight for each.

        Each class is sampled in proportion to the square root of its size, so that a rare one has
        enough rows. The weights restore the real shares, and average 1. A smaller sample is always
        part of a larger one.
        """
        order, ranks = self._sampling_order
        rows = order[np.sort(ranks[rows])]
        counts = np.bincount(self.y[rows])
        counts = counts[counts > 0]
        starts = counts.cumsum() - counts
        if len(rows) <= size:
            return rows, np.ones(len(rows))
        roots = np.sort(np.sqrt(counts))
        totals = np.minimum(counts, roots[:, None] * np.sqrt(counts)).sum(axis=1)
        level = np.interp(size, [0, *totals], [0, *roots])
        places = np.minimum(counts, np.ceil(level * np.sqrt(counts))).astype(np.intp)
        chosen = np.arange(len(rows)) < (starts + places).repeat(counts)
        return rows[chosen], (counts / places).repeat(places) * places.sum() / len(rows)

    @cached_property
    def _sampling_order(self) -> tuple[Codes, Codes]:
        """The rows by class and at random within each, and each row's rank in that order."""
        shuffled = invert_permutation(np.random.default_rng(self.seed).permutation(len(self.y)))
        order = shuffled[argsort_codes(self.y[shuffled])]
        return order, invert_permutation(order)


def _presence(X: Any) -> sparse.csr_array:
    """Return where each feature counts as present, which is where it is not zero.

    That says nothing about a column that is nearly always non-zero. Such a column is present
    where it is above its mean.
    """
    counts = np.asarray((X != 0).sum(axis=0)).ravel()
    dense = counts > _NEARLY_ALWAYS * X.shape[0]
    means = np.asarray(X.mean(axis=0)).ravel()
    if not sparse.issparse(X):
        return sparse.csr_array(np.where(dense, means < X, X != 0))
    present = sparse.csr_array(X, copy=True)
    columns = present.indices
    present.data = np.where(dense[columns], present.data > means[columns], present.data != 0)
    return present
