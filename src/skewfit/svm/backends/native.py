"""The "native" back end, our CPU solver. It prepares the arrays for the compiled code in smo.py."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numba.core import event
from scipy import sparse

from skewfit.interrupts import check_stop, interruptibly, stop_flag
from skewfit.models.arrays import Codes, Matrix, sparse_and_dense, squared_norms
from skewfit.models.tabular.kernels import Basis, Kernel
from skewfit.models.tabular.svm import Dual
from skewfit.progress import Progress
from skewfit.svm.backends import is_wide, iteration_limit, kernel_diagonal, smo
from skewfit.svm.setting import Setting
from skewfit.workers import in_threads

_MEMORY_ENTRIES = 200_000_000  # 0.8 GB, for a kernel matrix or else for a cache of its rows.
_BLOCK_ROWS = 512
_TASKS_PER_THREAD = 4
_QUICK_ROWS = 500  # So few are solved before Ctrl-C is missed.
_NO_MATRIX = np.empty((0, 0), np.float32)
_NO_ENTRIES = smo.Compressed(np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True)
class Native:
    max_iter: int | None = None
    name = "native"

    def solve(
        self, X: Any, y: Codes, weights: Matrix, setting: Setting, tolerance: float, n_threads: int
    ) -> Dual:
        kernel = setting.kernel_function
        if _product_is_faster(X):
            source = _from_matrix(kernel_matrix(kernel, X, X, np.float64, n_threads))
        else:
            source = _from_features(kernel, X)
        max_iter = iteration_limit(self.max_iter, len(y))
        path = _Path(source, y, weights[None], setting.loss, tolerance, max_iter, n_threads)
        return path.solve(setting.C)[0]

    def path(
        self,
        matrix: Matrix,
        y: Codes,
        weights: Matrix,
        loss: str,
        Cs: Sequence[float],
        tolerance: float,
        max_iter: int,
        n_threads: int = 1,
    ) -> Iterator[list[Dual]]:
        """Yield every fold's solution for each C in turn, from one float32 kernel matrix.

        `weights` is folds × rows, with 0 for a row that the fold holds out.
        """
        path = _Path(_from_matrix(matrix), y, weights, loss, tolerance, max_iter, n_threads)
        return map(path.solve, Cs)


class _Path:
    """The problems of all folds and pairs of classes. Each C starts from the last one's answer."""

    def __init__(
        self,
        source: smo.Source,
        y: Codes,
        weights: Matrix,
        loss: str,
        tolerance: float,
        max_iter: int,
        n_threads: int,
    ) -> None:
        self._source, self._weights = source, np.ascontiguousarray(weights, np.float64)
        self._squared, self._limits = loss == "squared_hinge", (tolerance, int(max_iter))
        self._n_threads, self._last_C = n_threads, 0.0
        self._classes, self._counts = np.unique(y, return_counts=True)
        first, second = np.triu_indices(len(self._classes), k=1)
        self._pairs = np.column_stack([np.arange(len(first)), first, second])
        by_row, by_pair = (len(weights), len(self._classes) - 1, len(y)), (len(weights), len(first))
        self._solutions = smo.Solutions(
            np.zeros(by_row),
            np.zeros(by_row, np.float32),
            np.zeros(by_pair),
            np.ones(by_pair, bool),
        )

    def solve(self, C: float) -> list[Dual]:
        """Return each fold's solution."""
        n_tasks = 1 if self._n_threads == 1 else _TASKS_PER_THREAD * self._n_threads
        shares = np.array_split(self._pairs, n_tasks)
        tasks = [partial(self._solve_pairs, pairs, C) for pairs in shares if len(pairs)]
        if len(tasks) == 1 and self._weights.shape[1] > _QUICK_ROWS:
            interruptibly(tasks[0])
        else:
            list(in_threads(tasks, self._n_threads))
        self._last_C, rows = C, np.arange(self._counts.sum())
        coefficients, _, intercepts, converged = self._solutions
        return [
            Dual(self._classes, rows, self._counts, beta.copy(), b.copy(), bool(done.all()))
            for beta, b, done in zip(coefficients, intercepts, converged, strict=True)
        ]

    def _solve_pairs(self, pairs: Codes, C: float) -> None:
        longest = int(self._counts[pairs[:, 1:]].sum(axis=1).max())
        # NumPy asks for huge pages and numba does not. Only the pages that are used take memory.
        memory = np.empty(min(longest**2, max(_MEMORY_ENTRIES, 2 * longest)), np.float32)
        smo.solve_pairs(
            self._source._replace(stop=stop_flag()),
            np.append(0, self._counts.cumsum()),
            pairs,
            C * self._weights,
            self._squared,
            C / (self._last_C or C),
            *self._limits,
            memory,
            self._solutions,
        )
        check_stop()


def kernel_values(kernel: Kernel, basis: Matrix, out: Matrix | None = None) -> Matrix:
    """Return the kernel of a basis in float32, in one compiled pass."""
    basis = np.ascontiguousarray(basis, np.float32)
    out = np.empty_like(basis) if out is None else out
    smo.apply_kernel(_formula(kernel), basis.reshape(-1), out.reshape(-1))
    return out


def kernel_matrix(kernel: Kernel, X: Any, Z: Any, precision: Any, n_threads: int = 1) -> Matrix:
    """Return κ(X, Z) in float32. `precision` is the type that the products are computed in."""
    basis = Basis(Z, kernel.is_radial, precision)
    matrix = np.empty((X.shape[0], Z.shape[0]), np.float32)

    def fill(start: int) -> None:
        rows = slice(start, start + _BLOCK_ROWS)
        kernel_values(kernel, basis.of(X[rows]), matrix[rows])

    list(in_threads([partial(fill, i) for i in range(0, len(matrix), _BLOCK_ROWS)], n_threads))
    return matrix


def announcing_compilation(progress: Progress) -> AbstractContextManager[None]:
    """Return a context that says when numba starts to compile, if this progress bar is enabled."""
    return event.install_listener("numba:compile", _CompilationNotice(progress))


class _CompilationNotice(event.Listener):
    def __init__(self, progress: Progress) -> None:
        self._progress, self._silent = progress, False

    def on_start(self, _: event.Event) -> None:
        if not self._silent:
            self._silent = True
            self._progress.write("Compiling the SVM solver, once after an install.", sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


def _product_is_faster(X: Any) -> bool:
    """Return whether to precompute the kernel matrix.

    On demand, only the support vectors' rows are computed, but a wide row costs far more.
    """
    return is_wide(X) and X.shape[0] ** 2 <= _MEMORY_ENTRIES


def _from_matrix(matrix: Matrix) -> smo.Source:
    unused = smo.Formula(smo.LINEAR, 0.0, 0, 0.0), _NO_MATRIX, _NO_ENTRIES, _NO_ENTRIES, np.empty(0)
    return smo.Source(matrix, matrix.diagonal().copy(), *unused)


def _from_features(kernel: Kernel, X: Any) -> smo.Source:
    terms, dense = sparse_and_dense(X)
    if kernel.is_radial:
        # An offset would cost float32 its digits. Unlike the mean, the median leaves zeros alone.
        some = np.sort(dense[:: len(dense) // 32 + 1], axis=0)
        dense = dense - some[len(some) // 2]
    columns = np.ascontiguousarray(dense.T, np.float32)
    by_row, by_column = _NO_ENTRIES._replace(starts=np.zeros(len(dense) + 1, np.int64)), _NO_ENTRIES
    if terms is not None:
        by_row, by_column = _compressed(terms), _compressed(sparse.csc_array(terms))
    diagonal, norms = kernel_diagonal(kernel, X).astype(np.float32), squared_norms(terms, columns.T)
    return smo.Source(_NO_MATRIX, diagonal, _formula(kernel), columns, by_row, by_column, norms)


def _compressed(matrix: Any) -> smo.Compressed:
    # One set of types, so that the solver is compiled once.
    starts, indices = (part.astype(np.int64) for part in (matrix.indptr, matrix.indices))
    return smo.Compressed(starts, indices, matrix.data.astype(np.float64))


def _formula(kernel: Kernel) -> smo.Formula:
    kind = getattr(smo, kernel.name.upper())
    return smo.Formula(kind, float(kernel.gamma), int(kernel.degree), float(kernel.coef0))
