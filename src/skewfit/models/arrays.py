"""The forms that an SVM's rows can take, and the array types that the library shares.

Rows are a dense array, a CSR array, or `Features`, which has sparse and dense columns.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Matrix = NDArray[np.floating[Any]]
Codes = NDArray[np.intp]
"""Whole numbers from 0: classes, folds, groups, or the indices of rows or columns."""
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Features:
    """Rows of features in named groups. The terms are sparse, and everything else is dense."""

    terms: sparse.csr_array
    dense: Matrix
    widths: dict[str, int]
    """Each group's number of columns, in order: first the groups of terms, then the dense ones."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), self.terms.shape[1] + self.dense.shape[1]

    @property
    def size(self) -> int:
        """The number of values that are stored."""
        return self.terms.nnz + self.dense.size

    def __getitem__(self, rows: Any) -> "Features":
        return replace(self, terms=self.terms[rows], dense=self.dense[rows])

    def beside(self, group: str, columns: Matrix) -> "Features":
        """Return these rows with one more group of dense columns."""
        widths = self.widths | {group: columns.shape[1]}
        return replace(self, dense=np.hstack([self.dense, columns]), widths=widths)

    def above(self, other: "Features") -> "Features":
        """Return these rows followed by the other's."""
        terms = sparse.vstack([self.terms, other.terms], format="csr")
        return replace(self, terms=terms, dense=np.vstack([self.dense, other.dense]))


_LARGEST = 1e100  # Sums of squares of this stay finite.


def sparse_and_dense(X: Any) -> tuple[Any, Matrix]:
    """Return the sparse columns, or None if there are none, and the dense ones."""
    if isinstance(X, Features):
        return X.terms if X.terms.shape[1] else None, X.dense
    return (X, np.empty((X.shape[0], 0))) if sparse.issparse(X) else (None, X)


def dense(X: Any) -> Matrix:
    """Return a matrix as a NumPy array."""
    return X.toarray() if sparse.issparse(X) else X


def side_by_side(blocks: list[Any]) -> sparse.csr_array:
    """Join the columns of dense or sparse blocks into one sparse matrix."""
    blocks = [sparse.csr_array(block) for block in blocks]
    return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")


def rows_of(X: Any, rows: slice) -> Any:
    """Return a slice of the rows, or X itself for all of them, which SciPy would copy."""
    return X if rows.start == 0 and rows.stop >= X.shape[0] else X[rows]


def keep_columns(X: Any, columns: Codes | Mask | None) -> Any:
    """Return some columns, or all for None. `Features` take a mask, and lose their groups."""
    if columns is None or (columns.dtype == bool and columns.all()):
        return X
    if not isinstance(X, Features):
        return X[:, columns]
    split = X.terms.shape[1]
    return Features(X.terms[:, columns[:split]], X.dense[:, columns[split:]], {})


def squared_norms(terms: Any, dense: Matrix) -> Matrix:
    """Return each row's squared length, over its sparse and its dense columns."""
    norms = np.einsum("ij,ij->i", dense, dense, dtype=np.float64)
    if terms is not None:
        rows = np.arange(len(dense)).repeat(np.diff(terms.indptr))
        norms += np.bincount(rows, terms.data**2, len(dense))
    return norms


def invert_permutation(permutation: Codes) -> Codes:
    """Return the position of each index in `permutation`, which is its argsort."""
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def argsort_codes(codes: Codes) -> Codes:
    """Return the stable argsort of small integers. NumPy uses radix sort for up to 16 bits."""
    offsets = codes - codes.min(initial=0)
    return np.argsort(offsets.astype(np.min_scalar_type(offsets.max(initial=0))), kind="stable")


def canonical(X: Any) -> Any:
    """Return X with each sparse entry stored once and in order, and no number near overflow.

    The user's copy is left alone.
    """
    if sparse.issparse(X) and not (isinstance(X, sparse.csr_array) and X.has_canonical_format):
        X = sparse.csr_array(X, copy=not X.has_canonical_format)
        X.sum_duplicates()
    values = X.data if sparse.issparse(X) else X
    if getattr(values, "dtype", None) != np.float64 or not values.size:
        return X
    if not max(-np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)) > _LARGEST:
        return X
    values = values.clip(-_LARGEST, _LARGEST)
    if sparse.issparse(X):
        return sparse.csr_array((values, X.indices, X.indptr), X.shape)
    return values
