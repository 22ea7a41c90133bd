"""Learning how to fill in and scale columns, in ways that an outlier cannot break."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from skewfit.models.arrays import Matrix
from skewfit.models.tabular.scaling import Ranks, Scaler, Standardiser, clipped, gaps_in, shifted
from skewfit.workers import in_threads

SCALINGS = ("auto", "unit")
_WIDEST_DENSE = 256
_LEAST_DENSITY = 0.1
_WINSORISED_SHARE = 0.02
_LINEAR_RANGE = 4.0  # Spreads from the centre.
_CLIPPED_BEYOND = 5.0  # Spreads from the centre.
_KNOTS = 129
_RANKED_ROWS = 20_000
_BLOCK_ENTRIES = 2**17
_SPARSE_BELOW = 0.25  # Below this density the sparse products are the faster ones.


def fit_scaler(X: Any, scaling: str | None, *, ranks: bool = False, n_threads: int = 1) -> Scaler:
    """Learn how to fill missing values and scale. "auto" standardises, resisting outliers.

    A column is centred on its median, which leaves a sparse one sparse. Its spread is that of
    the values that differ from the median, so a rare feature is not magnified.
    """
    is_wide = X.shape[1] > _WIDEST_DENSE
    keep_sparse = sparse.issparse(X) and is_wide and X.nnz < _LEAST_DENSITY * np.prod(X.shape)
    scaler = Scaler(bool(keep_sparse), scaling == "unit")
    X = scaler.stored(X)
    medians = _map_column_blocks(_medians, X, n_threads)
    n_missing = gaps_in(X).sum(axis=0)
    flagged = np.flatnonzero((n_missing > 0) & (n_missing < X.shape[0]))
    scaler = replace(scaler, fill=medians, flagged=flagged)
    if scaling != "auto":
        return scaler
    X, shift = scaler.filled(X), np.append(medians, np.zeros(len(flagged)))
    spreads = _map_column_blocks(_spreads, shifted(X, shift), n_threads)
    # A column that never varied is ignored, whatever it holds in new rows.
    factor = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    scaler = replace(scaler, shift=shift, factor=factor, linear_range=_LINEAR_RANGE)
    if is_wide or not ranks:
        return scaler
    return replace(scaler, ranks=_fit_ranks_on_sample(scaler.scaled(_sample_ranked_rows(X))))


def transform_in_threads(scaler: Scaler, X: Any, n_threads: int) -> Any:
    """Return `scaler.transform(X)`, computed in blocks of rows if the result is dense."""
    if scaler.keep_sparse:
        return scaler.transform(X)
    block_size = _BLOCK_ENTRIES // X.shape[1] + 1
    blocks = (X[start : start + block_size] for start in range(0, X.shape[0], block_size))
    return np.vstack(list(in_threads([partial(scaler.transform, b) for b in blocks], n_threads)))


def fit_standardiser(X: Any, scaling: str | None) -> Standardiser:
    """Learn a linear scaling. "auto" resists outliers, and does not magnify rare features.

    It clips each column far from its median, so a column that never varied has no say either. It
    then divides by the standard deviation over the root of the share of non-zero rows. That is the
    usual for a dense column, and about 1 for a rare word.
    """
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    share, medians, limits = (X != 0).sum(axis=0) / X.shape[0], np.zeros(X.shape[1]), None
    if scaling == "auto":
        X = shifted(X, medians := _medians(X))
        reach = _CLIPPED_BEYOND * _spreads(X)
        X, limits = clipped(X, -reach, reach), np.array([medians - reach, medians + reach])
    moments = StandardScaler(with_mean=False).fit(X)
    scale = moments.scale_ if scaling else np.ones(X.shape[1])
    if scaling == "auto":
        scale = scale / np.sqrt(np.where(share > 0, share, 1))
    keep_sparse = sparse.issparse(X) or share.mean() < _SPARSE_BELOW
    return Standardiser(moments.mean_ + medians, scale, bool(keep_sparse), share > 0.5, limits)


def _map_column_blocks(statistic: Callable[[Any], Matrix], X: Any, n_threads: int) -> Matrix:
    """Return a statistic of each column, computed in blocks of columns if X is dense."""
    if sparse.issparse(X):
        return statistic(X)

    def compute_block(start: int) -> Matrix:
        return statistic(np.asfortranarray(X[:, start : start + block_size]))

    block_size = _BLOCK_ENTRIES // len(X) + 1
    tasks = [partial(compute_block, start) for start in range(0, X.shape[1], block_size)]
    return np.concatenate(list(in_threads(tasks, n_threads)))


def _sample_ranked_rows(X: Matrix) -> Matrix:
    """Return at most `_RANKED_ROWS` evenly spaced rows."""
    return X[:: len(X) // _RANKED_ROWS + 1]


def _medians(X: Any) -> Matrix:
    """Return each column's lower median, ignoring NaN. It is 0 for a mostly zero column."""
    medians, busy = np.zeros(X.shape[1]), np.flatnonzero(2 * (X != 0).sum(axis=0) > X.shape[0])
    ordered = np.sort((X[:, busy].toarray() if sparse.issparse(X) else X[:, busy]).T, axis=1)
    middles = (np.count_nonzero(~np.isnan(ordered), axis=1) - 1) // 2
    medians[busy] = np.nan_to_num(ordered[np.arange(len(busy)), middles])
    return medians


def _spreads(X: Any) -> Matrix:
    """Return the root mean square of each column's non-zero values, with the largest few capped."""
    if sparse.issparse(X):
        X = X.tocoo()
        sizes = np.abs(X.data)[np.lexsort((np.abs(X.data), X.col))]
    else:
        sizes = np.sort(np.abs(X.T), axis=1)
    sizes, counts = sizes[sizes > 0], (X != 0).sum(axis=0)
    spreads, varies = np.zeros(X.shape[1]), counts > 0
    counts = counts[varies]
    starts = counts.cumsum() - counts
    caps = sizes[starts + ((1 - _WINSORISED_SHARE) * (counts - 1)).astype(np.intp)]
    shares = (sizes / caps.repeat(counts)).clip(max=1)
    spreads[varies] = caps * np.sqrt(np.add.reduceat(shares**2, starts) / counts)
    return spreads


def fit_ranks(X: Matrix, centred: bool = False) -> Ranks:
    """Learn the quantiles of centred columns, skipping those with only two values.

    A value of 0 gets a rank of 0, unless the ranks are to be `centred` on their own mean.
    """
    return _fit_ranks_on_sample(_sample_ranked_rows(X), centred)


def _fit_ranks_on_sample(X: Matrix, centred: bool = False) -> Ranks:
    ordered = np.sort(np.ascontiguousarray(X.T), axis=1)
    columns = np.flatnonzero(np.count_nonzero(np.diff(ordered), axis=1) > 1)
    knots = ordered[columns][:, np.linspace(0, ordered.shape[1] - 1, _KNOTS).astype(np.intp)]
    levels = np.empty_like(knots)
    for values, own_knots, own_levels in zip(ordered[columns], knots, levels, strict=True):
        ends = [values.searchsorted(own_knots, side) for side in ("left", "right")]
        ranks = np.mean(ends, axis=0) / len(values)
        own_levels[:] = 12**0.5 * (ranks - (0.5 if centred else np.interp(0, own_knots, ranks)))
    return Ranks(columns, knots, levels)
