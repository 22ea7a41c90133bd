"""Choosing which features to generate, and learning their target means without a leak."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skewfit.auto.boosting import Boosted
from skewfit.auto.folding import FoldedRows
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.columns import Category
from skewfit.models.tabular.generated import Crosses, Generated, cell_keys

_NUMBERS, _FACTORS = 8, 24
_PAIRED, _TRIPLED, _GROUPING = 9, 5, 4  # So many of the best factors.
_FEWEST_VALUES_OF_A_NUMBER, _MOST_LEVELS_OF_A_NUMBER = 9, 32
_CHAINS, _LONGEST_CHAIN = 3, 8
_CLEAR_SIGNAL = 4.0  # Standard errors. Noise must not pass, though hundreds of crosses are tried.
_SEARCHED_ROWS = 10_000
_MOST_CELLS = 2**55  # All keys together must fit in 63 bits.
_MOST_TARGETS = 3
_PRIOR_ROWS = 3  # A cell's mean counts as if it had this many more rows at the average.


class GeneratedRows(NamedTuple):
    """The generated features, and their values on the training rows as each fold is held out."""

    generated: Generated
    by_split: Iterator[Matrix]


def generate(rows: FoldedRows, probe: Boosted) -> GeneratedRows:
    """Generate features from the columns that a quick booster on the compact rows gained from."""
    generated = _best_columns(rows, probe.gains)
    codes, numbers = generated.inputs(rows.X)
    sizes = [len(levels) + 1 for levels in generated.levels]
    group_means = [
        pd.DataFrame(numbers).groupby(own).mean().reindex(range(size)).to_numpy()
        for own, size in zip(codes.T[:_GROUPING], sizes, strict=False)
    ]
    generated = replace(generated, group_means=group_means)
    arithmetic = generated.transform(rows.X)
    if not sizes:
        return GeneratedRows(generated, (arithmetic for _ in rows.splits))

    # Of two classes, one's mean says it all.
    classes = np.argsort(-rows.targets.sum(axis=0), kind="stable")[:_MOST_TARGETS]
    classes = classes[1:] if len(classes) == 2 else classes
    scored = probe.held_out.rows[:_SEARCHED_ROWS]
    residuals = (rows.targets[scored] - probe.held_out.probabilities[: len(scored)])[:, classes]
    best = range(len(sizes))[:_PAIRED]
    crosses = [*combinations(best, 1), *combinations(best, 2), *combinations(best[:_TRIPLED], 3)]
    strides = _strides(
        [*dict.fromkeys([*crosses, *_chains(codes[scored], sizes, residuals)])], sizes
    )
    cells = _Cells(cell_keys(codes, strides), rows, classes)
    statistics = cells.statistics_without([])
    table = Crosses(strides, cells.keys, np.vstack([statistics, 0 * statistics[:1]]))
    by_split = (
        np.hstack([arithmetic, cells.out_of_fold(fold)]) for fold in range(len(rows.splits))
    )
    return GeneratedRows(replace(generated, crosses=table), by_split)


def _best_columns(rows: FoldedRows, gains: Matrix) -> Generated:
    """Return the best factors and numbers, with nothing yet made of them."""
    view, X, _ = rows.compact
    worth = np.zeros(rows.X.shape[1])
    worth[view.kept] = gains[: len(view.kept)]
    if view.means is not None:  # A target mean counts for its category.
        uses = view.means != 0
        worth += uses @ (gains[len(view.kept) :][: uses.shape[1]] / uses.sum(axis=0).clip(min=1))
    positions = rows.layout.positions() if rows.layout else ()
    categories = [at for column, at in positions if isinstance(column, Category) and len(at)]
    factors = [(at, np.arange(1.0, len(at) + 1)) for at in categories]
    numbers = []
    one_hot = np.concatenate([view.kept[:0], *categories])
    useful = np.flatnonzero(~np.isin(view.kept, one_hot) & (worth[view.kept] > 0))
    for place in useful[np.argsort(-worth[view.kept[useful]], kind="stable")]:
        values, at = np.unique(X[~np.isnan(X[:, place]), place]), view.kept[[place]]
        if len(values) >= _FEWEST_VALUES_OF_A_NUMBER:
            numbers.append(at)
        if len(values) <= _MOST_LEVELS_OF_A_NUMBER:
            factors.append((at, values))
    factors = sorted(factors, key=lambda factor: -worth[factor[0]].sum())[:_FACTORS]

    # A category's one-hot features count 1, 2, 3 and so on, and so add up to its level.
    columns = [at for at, _ in factors] + numbers[:_NUMBERS]
    sources = sparse.lil_array((len(columns), len(worth)))
    for place, at in enumerate(columns):
        sources[place, at] = np.arange(1, len(at) + 1)
    return Generated(sparse.csr_array(sources.T), [levels for _, levels in factors], [], None)


def _chains(codes: Codes, sizes: list[int], residuals: Matrix) -> Iterator[tuple[int, ...]]:
    """Yield crosses whose cells explain the residuals, adding the best factor to each in turn.

    As in CatBoost, this finds groups that only many columns together tell apart.
    """
    tried = set[frozenset[int]]()
    for _ in range(_CHAINS):
        chain, cells = frozenset[int](), np.zeros(len(codes), np.int64)
        for _ in range(_LONGEST_CHAIN):
            room = _MOST_CELLS // math.prod(sizes[factor] for factor in chain)
            options = {
                factor: pd.factorize(cells * size + codes[:, factor])[0]
                for factor, size in enumerate(sizes)
                if size <= room and chain | {factor} not in tried
            }
            if not options:
                break
            signal, factor = max((_signal(own, residuals), f) for f, own in options.items())
            tried.add(chain := chain | {factor})
            cells = options[factor]
            if signal > _CLEAR_SIGNAL:
                yield tuple(sorted(chain))


def _signal(cells: Codes, residuals: Matrix) -> float:
    """Return by how many standard errors a row's residuals follow those of its cell's others."""
    weights = 1 / (np.bincount(cells) + _PRIOR_ROWS - 1)
    agreement = variance = 0.0
    for own in residuals.T:
        sums, squares, fourths = (np.bincount(cells, part) for part in (own, own**2, (own**2) ** 2))
        agreement += float(weights @ (sums**2 - squares))
        variance += 2 * float(weights**2 @ (squares**2 - fourths))
    return agreement / math.sqrt(max(variance, 1e-12))


def _strides(crosses: list[tuple[int, ...]], sizes: list[int]) -> Codes:
    """Return `Crosses.strides`, which gives every cross a range of keys of its own."""
    strides, start = np.zeros((len(sizes) + 1, len(crosses)), np.int64), 0
    for own, cross in zip(strides.T, crosses, strict=True):
        *steps, n_cells = np.cumprod([1, *(sizes[factor] for factor in cross)])
        own[[*cross, -1]] = *steps, start
        start += n_cells
    return strides


class _Cells:
    """The weight and the targets of each fold's rows, summed in each cell."""

    def __init__(self, keys: Codes, rows: FoldedRows, classes: Codes) -> None:
        cells, self.keys = pd.factorize(keys.ravel())
        self._cells, self._fold = (
            cells.reshape(keys.shape),
            np.unique(rows.folds, return_inverse=True)[1],
        )
        terms = rows.weights * np.vstack([np.ones(len(keys)), rows.targets.T[classes]])
        places = (self._cells + len(self.keys) * self._fold[:, None]).ravel()
        shape = len(rows.splits), len(self.keys)
        sums = [np.bincount(places, own.repeat(keys.shape[1]), math.prod(shape)) for own in terms]
        self._sums = np.reshape(sums, (len(terms), *shape))
        self._totals = np.array([np.bincount(self._fold, own) for own in terms])

    def statistics_without(self, folds: list[int]) -> Matrix:
        """Return `Crosses.statistics`, as learnt from all the other folds."""
        is_known = 1.0 * ~np.isin(np.arange(self._totals.shape[1]), folds)
        sums, totals = is_known @ self._sums, self._totals @ is_known
        shares = sums[0] / (totals[0] or 1)
        means = (sums[1:] - totals[1:, None] * shares) / (sums[0] + _PRIOR_ROWS)
        return np.vstack([shares, means], dtype=np.float32).T

    def out_of_fold(self, held_out: int) -> Matrix:
        """Return each row's statistics, learnt from neither its own fold nor the held-out one."""
        features = np.empty((*self._cells.shape, len(self._sums)), np.float32)
        for fold in range(self._totals.shape[1]):
            rows = self._fold == fold
            features[rows] = self.statistics_without([fold, held_out])[self._cells[rows]]
        return features.reshape(len(features), -1)
