"""Dense or sparse feature rows on a device, with the products that the trainers need."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skewfit.compiling import compiled
from skewfit.microauc.devices import (
    CPU,
    Array,
    Device,
    full,
    library,
    like,
    on_host,
    placed,
    product,
    share_rows,
)
from skewfit.models.tabular.scaling import StandardRows

Index = slice | NDArray[np.intp]
_MAX_DENSIFIED_ENTRIES = 2**26  # On a GPU, sparse rows up to this size are stored dense.
_SPARSE_COST = 4  # A stored entry takes about as long as so many in a dense product.


class Rows(ABC):
    """An n × d matrix X on a device, with one interface whether it is dense or sparse."""

    shape: tuple[int, int]
    device: Device
    n_threads: int

    def __len__(self) -> int:
        return self.shape[0]

    def blocks(self, size: int) -> Iterator["Rows"]:
        """Yield runs of at most `size` rows."""
        return (self[start : start + size] for start in range(0, len(self), size))

    @abstractmethod
    def __getitem__(self, index: Index) -> "Rows": ...

    @abstractmethod
    def to(self, device: Device, dtype: str) -> "Rows": ...

    @abstractmethod
    def affine(self, weights: Array, bias: Array) -> Array:
        """Return X·weights + bias. On a device, the arguments may be stacks."""

    @abstractmethod
    def transpose_times(self, other: Array) -> Array:
        """Return Xᵀ·other. On a device, `other` may be a stack."""

    @abstractmethod
    def inner_products(self, other: Any) -> Array:
        """Return X·otherᵀ, for rows of the same kind that were scaled in the same way."""

    @abstractmethod
    def squared_norms(self) -> Array:
        """Return each row's squared length."""

    @abstractmethod
    def column_power(self) -> Array:
        """Return the mean square of each column."""

    @abstractmethod
    def gram(self) -> Array:
        """Return Xᵀ·X."""

    @abstractmethod
    def dense(self) -> Array:
        """Return X as a dense array. Call it on small batches only."""

    @abstractmethod
    def take_dense(self, indices: Array) -> Array:
        """Return the rows at a tensor of indices as a dense tensor, with static shapes."""


class DenseRows(Rows):
    """Rows that are held as one dense array."""

    def __init__(self, values: Array, n_threads: int = 1) -> None:
        self.values, self.n_threads = values, n_threads
        self.shape, self.device = (values.shape[0], values.shape[1]), values.device

    def __getitem__(self, index: Index) -> "DenseRows":
        return DenseRows(self.values[index], self.n_threads)

    def to(self, device: Device, dtype: str) -> "DenseRows":
        return DenseRows(placed(self.values, device, dtype), self.n_threads)

    def affine(self, weights: Array, bias: Array) -> Array:
        scores = product(self.values, weights, self.n_threads)
        scores += bias
        return scores

    def transpose_times(self, other: Array) -> Array:
        return product(self.values.mT, other, self.n_threads)

    def inner_products(self, other: "DenseRows") -> Array:
        return product(self.values, other.values.T, self.n_threads)

    def squared_norms(self) -> Array:
        return library(self.device).einsum("ij,ij->i", self.values, self.values)

    def column_power(self) -> Array:
        return library(self.device).einsum("ij,ij->j", self.values, self.values) / len(self)

    def gram(self) -> Array:
        return self.transpose_times(self.values)

    def dense(self) -> Array:
        return self.values

    def take_dense(self, indices: Array) -> Array:
        return self.values[indices]


class SparseRows(Rows):
    """Centred sparse rows, held as a sparse matrix and an offset to subtract from each row.

    Subtracting the offset would fill in the zeros, so each product corrects for it instead.
    """

    def __init__(self, matrix: sparse.csr_array, offset: Array, n_threads: int = 1) -> None:
        self.matrix, self.offset, self.n_threads = matrix, offset, n_threads
        self.shape, self.device = matrix.shape, offset.device

    def __getitem__(self, index: Index) -> "SparseRows":
        return SparseRows(self.matrix[index], self.offset, self.n_threads)

    def to(self, device: Device, dtype: str) -> Rows:
        rows = SparseRows(self.matrix, placed(self.offset, device, dtype), self.n_threads)
        if str(device) == CPU or math.prod(self.shape) > _MAX_DENSIFIED_ENTRIES:
            return rows
        return DenseRows(rows.take_dense(placed(np.arange(len(self)), device)))

    def affine(self, weights: Array, bias: Array) -> Array:
        if weights.ndim == 3:
            return library(self.device).stack(list(map(self.affine, weights, bias[:, 0])))
        ones = full(bias, (len(self),), 1)
        return self._product(self._by_row, weights, ones, bias - self.offset @ weights)

    def transpose_times(self, other: Array) -> Array:
        if other.ndim == 3:
            return library(self.device).stack(list(map(self.transpose_times, other)))
        return self._product(self._by_column, other, self.offset, -other.sum(0))

    def inner_products(self, other: "SparseRows") -> Array:
        stored = like(self.offset, (self.matrix @ other.matrix.T).toarray())
        return stored - self._along_offset[:, None] - other._along_offset

    def squared_norms(self) -> Array:
        return like(self.offset, self.matrix.power(2).sum(axis=1)) - 2 * self._along_offset

    def column_power(self) -> Array:
        squares = like(self.offset, self.matrix.power(2).mean(axis=0))
        means = like(self.offset, self.matrix.mean(axis=0))
        return (squares - 2 * means * self.offset + self.offset**2).clip(min=0)

    def gram(self) -> Array:
        sums = like(self.offset, self.matrix.sum(axis=0))
        cross = (sums - len(self) * self.offset / 2)[:, None] * self.offset
        return like(self.offset, (self.matrix.T @ self.matrix).toarray()) - cross - cross.T

    def dense(self) -> Array:
        return like(self.offset, self.matrix.toarray()) - self.offset

    def take_dense(self, indices: Array) -> Array:
        indptr, columns, values = self._by_row
        dense = -self.offset.expand(*indices.shape, -1)
        # Every row reads as many entries as the longest has. The surplus adds 0.
        steps = library(self.device).arange(self._max_row_length, device=self.device)
        positions = indptr[:-1][indices][..., None] + steps
        is_stored = positions < indptr[1:][indices][..., None]
        positions *= is_stored
        return dense.contiguous().scatter_add_(
            -1, columns[positions], values[positions] * is_stored
        )

    @cached_property
    def _max_row_length(self) -> int:
        return int(np.diff(self.matrix.indptr).max(initial=0))

    @property
    def _along_offset(self) -> Array:
        """x·o − o·o/2 for each row x, so that (x − o)·(z − o) is x·z less this for x and z."""
        return like(self.offset, self.matrix @ on_host(self.offset)) - self.offset @ self.offset / 2

    @cached_property
    def _by_row(self) -> tuple[Array, Array, Array]:
        return self._compressed(self.matrix)

    @cached_property
    def _by_column(self) -> tuple[Array, Array, Array]:
        return self._compressed(self.matrix.tocsc())

    def _compressed(self, matrix: Any) -> tuple[Array, Array, Array]:
        starts, indices = (placed(a, self.device, "int64") for a in (matrix.indptr, matrix.indices))
        return starts, indices, like(self.offset, matrix.data)

    def _product(
        self, compressed: tuple[Array, Array, Array], dense: Array, column: Array, row: Array
    ) -> Array:
        """Return a compressed sparse matrix times a dense one, plus a column times a row."""
        starts, indices, values = compressed
        if self.device != CPU:
            from skewfit.models.tabular.device_kernels import multiply_csr  # It imports torch.

            return multiply_csr(starts, indices, values, dense.contiguous()).addr_(column, row)
        out, dense = np.empty((len(column), len(row)), row.dtype), np.ascontiguousarray(dense)

        def fill(rows: slice) -> None:
            _multiply(starts[rows.start :], indices, values, dense, column[rows], row, out[rows])

        share_rows(fill, len(out), _SPARSE_COST * len(values) * len(row), self.n_threads)
        return out


def as_rows(rows: StandardRows, n_threads: int) -> Rows:
    """Return standardised rows on the CPU, sharing their memory."""
    if rows.offset is None:
        return DenseRows(rows.values, n_threads)
    return SparseRows(rows.values, rows.offset, n_threads)


@compiled(fastmath={"contract"})
def _multiply(
    starts: Any, indices: Any, values: Any, dense: Any, column: Any, row: Any, out: Any
) -> None:
    """Do what `SparseRows._product` does, on the CPU. SciPy's product has no wide instructions."""
    for i in range(len(out)):
        for k in range(len(row)):
            out[i, k] = column[i] * row[k]
        # Four entries at a time, since writing to `out` is the slow part.
        rest = starts[i + 1] - (starts[i + 1] - starts[i]) % 4
        for at in range(starts[i], rest, 4):
            a, b = np.uint64(indices[at]), np.uint64(indices[at + 1])
            c, d = np.uint64(indices[at + 2]), np.uint64(indices[at + 3])
            u, v, w, x = values[at], values[at + 1], values[at + 2], values[at + 3]
            for k in range(len(row)):
                out[i, k] += u * dense[a, k] + v * dense[b, k] + w * dense[c, k] + x * dense[d, k]
        for at in range(rest, starts[i + 1]):
            a, u = np.uint64(indices[at]), values[at]
            for k in range(len(row)):
                out[i, k] += u * dense[a, k]
