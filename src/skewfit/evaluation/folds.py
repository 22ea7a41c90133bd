"""Dividing rows into folds, or into training and held-out rows.

Both keep a group of rows whole, and each stratum in proportion. scikit-learn's StratifiedGroupKFold
does that in a Python loop, which takes minutes when a million rows are each a group, and its other
stratified splitters refuse a class with one row.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from skewfit.models.arrays import Codes, Mask, Matrix, argsort_codes, invert_permutation

_HASHED_ROWS = 2_000
_FEW_DISTINCT_ROWS = 64
_LATEST_SHARE = 0.2
_LATEST_POSITIVES = 50


class Split(NamedTuple):
    """The numbers of the rows to train on, and of those to score."""

    train: Codes
    validation: Codes


class SharedFolds(NamedTuple):
    """Folds on which several models are compared."""

    of_rows: Codes
    least_used: int
    """Each model validates on at least this many of them, from the first."""
    deadline: float = math.inf
    """When its search must be done, on the monotonic clock."""


class HeldOut(NamedTuple):
    """Some rows, and their probabilities from models that were fitted without them."""

    rows: Codes
    probabilities: Matrix


class Validation(NamedTuple):
    """Training rows, and their probabilities from models that were fitted without them."""

    rows: Codes
    y: Any
    """Class codes, or a boolean label matrix."""
    weights: Matrix
    probabilities: Matrix
    """Rows × classes or labels, or one such matrix for each of several models."""

    @property
    def targets(self) -> Mask:
        """The label matrix, or the classes as one."""
        classes = np.arange(self.probabilities.shape[-1])
        return self.y if self.y.ndim == 2 else self.y[:, None] == classes

    def take(self, places: Codes) -> "Validation":
        """Return some of one model's rows."""
        rows, y, weights, probabilities = self
        return Validation(rows[places], y[places], weights[places], probabilities[places])


def assign_folds(
    strata: Codes, n_folds: int, seed: int | Sequence[int], groups: Any = None
) -> Codes:
    """Return each row's fold, with every stratum spread evenly over the folds.

    A group that spans several strata is placed as one of the lowest-numbered of them.
    """
    return _shuffled_places(strata, groups, np.random.default_rng(seed)) % n_folds


def class_folds(y: Codes, n_folds: int, seed: int, groups: Any = None) -> Codes:
    """Return each row's fold, stratified by class. A group is placed by its rarest class."""
    rarest_first = np.bincount(y).argsort(kind="stable").argsort()
    return assign_folds(rarest_first[y], n_folds, [seed, n_folds], groups)


def splits_of(folds: Codes) -> list[Split]:
    """Return the splits that hold out each fold in turn."""
    held_out = (folds == fold for fold in np.unique(folds))
    return [Split(np.flatnonzero(~held), np.flatnonzero(held)) for held in held_out]


def hold_out(y: Any, share: float, seed: int, groups: Any = None) -> Split:
    """Hold out a share of the rows, or of the groups if there are any.

    A vector is stratified by class, and every class keeps a training row. A label matrix is
    stratified by each row's rarest label.
    """
    rng, strata = np.random.default_rng(seed), _strata(y)
    places = _shuffled_places(strata, groups, rng)
    # Systematic sampling: take one place in every 1 / share, from a random start.
    steps = np.floor(np.arange(places.max() + 2) * share + rng.random())
    held = (np.diff(steps) > 0)[places]
    return _keeping_every_class(y, held, places)


def cross_validation(y: Any, n_folds: int, seed: int, groups: Codes) -> list[Split]:
    """Return stratified splits that hold out each group once, unless its class has no other."""
    strata = _strata(y)
    folds = (class_folds if y.ndim == 1 else assign_folds)(strata, n_folds, seed, groups)
    splits = (_keeping_every_class(y, folds == fold, groups) for fold in range(n_folds))
    return [split for split in splits if all(map(len, split))]


def hold_out_latest(times: Matrix, share: float) -> Split:
    """Hold out the share of the rows that come last, or as near to it as equal times allow."""
    moments, counts = np.unique(times, return_counts=True)
    misses = np.abs(1 - counts.cumsum() / len(times) - share)[:-1]
    held = times > moments[misses.argmin() if len(misses) else 0]
    return Split(np.flatnonzero(~held), np.flatnonzero(held))


def latest_rows(times: Matrix, y: Any) -> Codes:
    """Return the latest fifth of the rows, or as many more as it takes to have enough positives.

    `y` has class codes, of which all but the commonest count as positive, or is a label matrix.
    """
    order = np.argsort(-times, kind="stable")
    found = (y.sum(axis=1) if y.ndim == 2 else y != np.bincount(y).argmax())[order].cumsum()
    rarer = np.minimum(found, np.arange(1, len(y) + 1) * np.size(y[0]) - found)
    last = np.clip(rarer.searchsorted(_LATEST_POSITIVES), _LATEST_SHARE * len(y), len(y) - 1)
    return np.flatnonzero(times >= times[order[int(last)]])


def periods(times: Matrix, n_periods: int) -> Codes:
    """Cut the rows into unbroken periods of about equal size. Equal times share a period."""
    return np.sort(times).searchsorted(times) * n_periods // len(times)


def short_periods(times: Matrix) -> Codes:
    """Cut n rows into unbroken periods, each with at most 1/√n of the rows and of the time.

    Longer ones would hide the latest changes from a model. Shorter ones would part similar rows.
    """
    n_periods = math.isqrt(len(times)) + 1
    elapsed = (times - times.min()) / (np.ptp(times) or 1)
    return periods(times, n_periods) + (elapsed * (n_periods - 1)).astype(np.intp)


def _keeping_every_class(y: Any, held: Any, groups: Codes) -> Split:
    """Return a split, after giving back the groups of any class that was held out whole."""
    if y.ndim == 1:
        classes = _strata(y)
        held = held & ~np.isin(groups, groups[~np.isin(classes, classes[~held])])
    return Split(np.flatnonzero(~held), np.flatnonzero(held))


def _shuffled_places(strata: Codes, groups: Any, rng: np.random.Generator) -> Codes:
    """Sort the groups by stratum, at random within each. Return each row's group's position."""
    groups = np.arange(len(strata)) if groups is None else np.unique(groups, return_inverse=True)[1]
    lowest = np.full(groups.max() + 1, strata.max())
    np.minimum.at(lowest, groups, strata)
    shuffled = rng.random(len(lowest)).argsort()
    return invert_permutation(shuffled[argsort_codes(lowest[shuffled])])[groups]


def _strata(y: Any) -> Codes:
    """Return each row's class, or the rank of its rarest label, which is -1 if it has none."""
    if y.ndim == 1:
        return np.unique(y, return_inverse=True)[1]
    rarest_first = np.argsort(y.sum(axis=0), kind="stable")
    mask = (y == 1)[:, rarest_first]
    return np.where(mask.any(axis=1), mask.argmax(axis=1), -1)


class DistinctRows(NamedTuple):
    """The rows that are left once copies are merged, with their counts, weights and groups."""

    rows: Codes
    """One row for each set of copies, in an order that the order of the input does not affect."""
    copies: Codes
    weights: Matrix
    groups: Codes


def copy_groups(X: Any) -> Codes:
    """Number the distinct rows of a matrix or DataFrame, and return each row's number.

    Where only a few dozen rows differ, each row keeps its own, since new rows are copies too.
    """
    groups, distinct = pd.factorize(row_hashes(X))
    return np.arange(len(groups)) if _are_few(len(distinct), len(groups)) else groups


def merge_copies(X: Any, y: Any, weights: Matrix, groups: Codes | None) -> DistinctRows:
    """Merge rows that have the same features, targets and group, and add up their weights.

    A model stays the same, and a copy can no longer land in another fold than its
    original. Without `groups`, rows that have the same features form a group. Data with only a few
    dozen different rows is left as it is, because there the rows to predict are copies too.
    """
    hashes = row_hashes(X)
    y = row_hashes(sparse.csr_array(y, dtype=np.float64)) if y.ndim == 2 else y
    units = hashes.view(np.intp) if groups is None else groups
    order = _sort_by_hash(hashes, units)
    order = order[np.argsort(y[order], kind="stable")]
    changes = [np.diff(key[order]) != 0 for key in (units, hashes, y)]
    starts = np.flatnonzero(np.append(True, np.any(changes, axis=0)))
    rows, copies = order[starts], np.diff(starts, append=len(y))
    if _are_few(len(rows), len(y)):
        units = np.arange(len(y)) if groups is None else groups[order]
        return DistinctRows(order, np.ones_like(order), weights[order], units)
    return DistinctRows(rows, copies, np.add.reduceat(weights[order], starts), units[rows])


def row_hashes(X: Any) -> NDArray[np.uint64]:
    """Return 64 bits for each row. Zeros add nothing, so dense and sparse rows agree."""
    if isinstance(X, pd.DataFrame):
        return pd.util.hash_pandas_object(X, index=False).to_numpy()
    odd = np.random.default_rng(0).integers(2**64, size=X.shape[1], dtype=np.uint64) | 1
    if sparse.issparse(X):
        sums = np.cumsum(_mixed(X.data) * odd[X.indices])
        return np.diff(np.append(np.uint64(0), sums)[X.indptr])
    blocks = (X[start : start + _HASHED_ROWS] for start in range(0, len(X), _HASHED_ROWS))
    return np.concatenate([_mixed(block) @ odd for block in blocks])


def _sort_by_hash(hashes: NDArray[np.uint64], units: Codes) -> Codes:
    """Return `np.lexsort((units, hashes))`. Only tied hashes need that slower, stable sort."""
    order = hashes.argsort()
    equals_next = np.diff(hashes[order]) == 0
    is_tied = np.append(equals_next, False) | np.append(False, equals_next)
    tied = np.sort(order[is_tied])
    order[is_tied] = tied[np.lexsort((units[tied], hashes[tied]))]
    return order


def _are_few(n_distinct: int, n_rows: int) -> bool:
    return n_distinct <= min(_FEW_DISTINCT_ROWS, n_rows / 5)


def _mixed(values: Matrix) -> NDArray[np.uint64]:
    bits: Any = (values + 0.0).view(np.uint64)  # Adding zero turns −0.0 into 0.0.
    bits ^= bits >> 32
    bits *= np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> 29)
