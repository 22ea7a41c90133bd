"""Fitted scalings, which turn a user's columns into the features that a model sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from skewfit.models.arrays import Codes, Mask, Matrix


@dataclass(frozen=True)
class Ranks:
    """Each numeric column's rank among the training rows, which no heavy tail can distort."""

    columns: Codes
    knots: Matrix
    """For each of those columns, its quantiles."""
    levels: Matrix
    """The rank of each quantile, in standard deviations from that of the column's centre."""

    def beside(self, X: Matrix) -> Matrix:
        """Return X and its ranks. A column and its rank share the weight of one column."""
        both = np.hstack([X, self._of(X) * 0.5**0.5])
        both[:, self.columns] *= 0.5**0.5
        return both

    def instead(self, X: Matrix) -> Matrix:
        """Return X with ranks in the place of its values."""
        ranked = X.copy()
        ranked[:, self.columns] = self._of(X)
        return ranked

    def _of(self, X: Matrix) -> Matrix:
        ranks = [*map(np.interp, X.T[self.columns], self.knots, self.levels)]
        return np.reshape(ranks, (len(ranks), len(X))).T


@dataclass(frozen=True)
class Scaler:
    """The steps from raw rows to features. One whose field is None is skipped."""

    keep_sparse: bool
    unit_rows: bool = False
    fill: Matrix | None = None
    """What stands in for a missing value in each column."""
    flagged: Codes | None = None
    """The columns that had missing values in training. Each gets another that flags them."""
    shift: Matrix | None = None
    factor: Matrix | None = None
    linear_range: float | None = None
    """Beyond this, a scaled value grows only as its logarithm."""
    ranks: Ranks | None = None
    projection: Matrix | None = None
    """A learnt metric: a weight for each feature, or a matrix to multiply by."""

    def transform(self, X: Any) -> Any:
        """Return the features of some rows, after every step."""
        X = self.scaled(self.filled(X))
        return project(self.ranks.beside(X) if self.ranks else X, self.projection)

    def filled(self, X: Any) -> Any:
        """Return the unscaled rows with missing values filled in, and flagged in extra columns."""
        X = self.stored(X)
        if self.fill is None or self.flagged is None:
            return X
        gaps = gaps_in(X)
        if not (len(self.flagged) or gaps.sum()):
            return X
        if not self.keep_sparse:
            return np.hstack([np.where(gaps, self.fill, X), gaps[:, self.flagged]])
        X = X.copy()
        X.data = np.where(np.isnan(X.data), self.fill[X.indices], X.data)
        return sparse.hstack([X, gaps[:, self.flagged]], format="csr")

    def stored(self, X: Any) -> Any:
        """Return the same values, in the form that the products are fastest in."""
        return _stored(X, self.keep_sparse)

    def scaled(self, X: Any) -> Any:
        """Return filled rows on their common scale, before any ranks or metric."""
        if self.unit_rows:
            return normalize(X)
        if self.shift is None or self.factor is None:
            return X
        X = shifted(X, self.shift)
        values = X.data if self.keep_sparse else X
        values *= self.factor[X.indices] if self.keep_sparse else self.factor
        if limit := self.linear_range:
            far = (values > limit) | (values < -limit)
            values[far] = np.copysign(limit + np.log1p(np.abs(values[far]) - limit), values[far])
        return X


def project(X: Any, projection: Matrix | None) -> Any:
    """Apply a learnt metric, which is a weight for each column or a matrix."""
    if projection is None:
        return X
    return X * projection if projection.ndim == 1 else X @ projection


def gaps_in(X: Any) -> Any:
    """Return where X is NaN."""
    if sparse.issparse(X):
        return sparse.csr_array((np.isnan(X.data), X.indices, X.indptr), shape=X.shape)
    return np.isnan(X)


def shifted(X: Any, shift: Any) -> Any:
    """Return X less one row. A sparse X stays sparse in the columns where that row is zero."""
    if sparse.issparse(X):
        row = sparse.csr_array(shift.reshape(1, -1))
        return X - (sparse.csr_array(np.ones((X.shape[0], 1))) @ row if X.shape[0] > 1 else row)
    return X - shift


class StandardRows(NamedTuple):
    """Standardised rows. Sparse ones have an offset that is still to be subtracted from each."""

    values: Any
    offset: Matrix | None = None


@dataclass(frozen=True)
class Standardiser:
    """The scaling of a Micro-AUC model, which maps x to (x − mean) / scale."""

    mean: Matrix
    scale: Matrix
    keep_sparse: bool
    filled: Mask
    """The columns that are mostly non-zero."""
    limits: Matrix | None
    """The lowest and the highest value of each column, to which x is clipped first."""
    ranks: Ranks | None = None
    """If given, they take the place of the standardised values."""

    def transform(self, X: Any) -> StandardRows:
        """Return the standardised rows, in float64."""
        shift, limits = self._centring
        X = shifted(_stored(X, self.keep_sparse), shift)
        if limits is not None:
            X = clipped(X, *limits)
        if not self.keep_sparse:
            X = X / self.scale
            return StandardRows(self.ranks.instead(X) if self.ranks else X)
        X.data /= self.scale[X.indices]
        return StandardRows(X, self.offset)

    @property
    def shift(self) -> Matrix:
        """What is subtracted from each row."""
        # In a sparse matrix only the filled columns are centred: a large mean would swamp float32.
        return self.mean * self.filled if self.keep_sparse else self.mean

    @cached_property
    def offset(self) -> Matrix | None:
        """What is still to be subtracted from a standardised sparse row."""
        return (self.mean - self.shift) / self.scale if self.keep_sparse else None

    @cached_property
    def _centring(self) -> tuple[Any, Matrix | None]:
        """The shift, stored as the rows are, and the limits after it."""
        limits = None if self.limits is None else self.limits - self.shift
        return sparse.csr_array(self.shift[None]) if self.keep_sparse else self.shift, limits


def clipped(X: Any, low: Matrix, high: Matrix) -> Any:
    """Clip each column in place, between limits that lie on either side of zero."""
    values, columns = (X.data, X.indices) if sparse.issparse(X) else (X, slice(None))
    values.clip(low[columns], high[columns], out=values)
    return X


def _stored(X: Any, keep_sparse: bool) -> Any:
    if keep_sparse:
        return sparse.csr_array(X)
    return X.toarray() if sparse.issparse(X) else np.ascontiguousarray(X)
