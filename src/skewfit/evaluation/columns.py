"""Each column of a data set as one number for each row, for the checks of drift and leaks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.columns import Category, Column, Text
from skewfit.table.origins import Origins

_MOST_COLUMNS = 1_000  # Of data that is no table. More are words or pixels, and mean little alone.
_SAMPLE_ROWS = 20_000
_COMMON_WORDS = 100


class ColumnValues(NamedTuple):
    """One number for each row: a column's value, its category's code, or NaN if it is missing."""

    column: Column
    values: Matrix


def sampled_rows(data: Dataset, size: int = 0) -> Any:
    """Return all the rows, or a fixed sample of 20,000, or of `size` if that is more."""
    n_rows, size = len(data.y), max(size, _SAMPLE_ROWS)
    if n_rows <= size:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def column_values(data: Dataset, rows: Any) -> Iterator[ColumnValues]:
    """Yield the columns of some encoded rows. A text counts the commonest words that it has."""
    if data.task not in ("multilabel", "multiclass"):
        return
    origins = Origins(data)
    if not data.layout and len(origins) > _MOST_COLUMNS:
        return
    X = sparse.csc_array(data.X[rows]) if sparse.issparse(data.X) else data.X[rows]
    for place in range(len(origins)):
        column, block = origins[place], X[:, origins.features(place)]
        if isinstance(column, Text):
            common = column.idf.argsort(kind="stable")[:_COMMON_WORDS]
            values = (block[:, common] > 0).sum(axis=1)
        elif isinstance(column, Category):
            codes = block @ np.arange(1.0, block.shape[1] + 1)
            values = np.where(codes > 0, codes, np.nan)
        else:  # A date's first part is the date itself. One that never varied has no parts.
            values = block[:, :1].sum(axis=1)
        yield ColumnValues(column, values.astype(np.float64))


def bin_numbers(values: Matrix, cuts: Matrix) -> Codes:
    """Number the values by rising cuts. Each cut has its own bin, and so has NaN."""
    bins = cuts.searchsorted(values, "left") + cuts.searchsorted(values, "right")
    return np.where(np.isnan(values), 2 * len(cuts) + 1, bins)
