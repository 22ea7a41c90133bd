"""Fitted SVMs, and the routing of a row to its subproblem."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

from skewfit.models.arrays import Codes, Mask, Matrix, argsort_codes, keep_columns, rows_of
from skewfit.models.tabular.kernels import Basis, Kernel, finish, is_large_product, kernel_times

_DECISIONS_PER_BLOCK = 2**21
_DISTANCES_PER_BLOCK = 2**20


@dataclass(frozen=True)
class Dual:
    """The solution of a one-against-one SVM's dual problem, in LIBSVM's layout.

    The decision value of the pair (i, j), with i < j, is positive where it prefers class i.
    """

    classes: Codes
    support: Codes
    """The support vectors' places among the rows that the solver was given, grouped by class."""
    n_support: Codes
    coefficients: Matrix
    """One row for each of a support vector's K − 1 rival classes."""
    intercepts: Matrix
    converged: bool = True

    @cached_property
    def pairs(self) -> tuple[Any, Any]:
        """The first and the second class of each pair, as indices into `classes`."""
        return np.triu_indices(len(self.classes), k=1)

    def pair_weights(self) -> Matrix:
        """Return W, as support vectors × pairs. The decision values are K·W + intercepts."""
        n_classes = len(self.classes)
        pair_of = np.zeros((n_classes, n_classes), dtype=np.intp)
        pair_of[self.pairs] = np.arange(len(self.intercepts))
        with_rivals = (pair_of + pair_of.T)[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)
        weights = np.zeros((len(self.support), len(self.intercepts)))
        np.put_along_axis(
            weights, with_rivals.repeat(self.n_support, axis=0), self.coefficients.T, 1
        )
        return weights

    def weigh(self, kernel_values: Matrix) -> Matrix:
        """Return `kernel_values @ pair_weights()`, skipping the zeros of those weights."""
        coefficients = self.coefficients.astype(kernel_values.dtype, copy=False)
        if len(self.classes) <= 2:
            return kernel_values @ coefficients.T
        ends = self.n_support.cumsum()
        spans = map(slice, ends - self.n_support, ends)
        by_class = np.stack([coefficients[:, span] @ kernel_values[:, span].T for span in spans])
        first, second = self.pairs
        return (by_class[first, second - 1] + by_class[second, first]).T

    def margins(self, weighted_kernel: Matrix, n_classes: int) -> Matrix:
        """Return each class's decision value against its strongest rival, as rows × classes.

        It is positive only for a class that beats all others, which the usual vote also picks.
        Unlike votes, margins compare across subproblems. A class that was not in training is last.
        """
        decisions = weighted_kernel.T + self.intercepts[:, None].astype(weighted_kernel.dtype)
        present = np.full(
            (len(self.classes), len(weighted_kernel)), np.inf if len(decisions) else 1.0
        )
        for index in range(len(self.classes) - 1):  # The next pairs are (index, later class).
            own, decisions = np.split(decisions, [len(self.classes) - 1 - index])
            np.minimum(present[index], own.min(axis=0), out=present[index])
            np.minimum(present[index + 1 :], -own, out=present[index + 1 :])
        return expand_margins(present, self.classes, n_classes)


def expand_margins(present: Matrix, classes: Codes, n_classes: int) -> Matrix:
    """Return rows × all classes, given the margins of `classes` × rows. Other classes rank last."""
    if len(classes) == n_classes:
        return present.T
    margins = np.repeat(-np.abs(present).max(axis=0, keepdims=True).clip(min=1), n_classes, 0)
    if n_classes > 2:
        margins -= 1
    margins[classes] = present
    return margins.T


@dataclass(frozen=True)
class Machine:
    """One fitted SVM: its kernel, its support vectors and their coefficients."""

    kernel: Kernel
    columns: Codes | Mask | None
    """The features that it uses, or None for all of them."""
    vectors: Any
    dual: Dual
    backend: str

    def margins(self, X: Any, n_classes: int, device: str | None = None) -> Matrix:
        """Return rows × classes. The largest in each row is the prediction."""
        X, n_pairs = keep_columns(X, self.columns), len(self.dual.intercepts)
        if device and is_large_product(X, self.vectors):
            return self._compute_margins_on_device(X, n_classes, device)
        size = max(_DECISIONS_PER_BLOCK // max(n_pairs, 1), 256)
        blocks = (rows_of(X, slice(start, start + size)) for start in range(0, X.shape[0], size))
        return np.vstack([self.dual.margins(self._weigh(b), n_classes) for b in blocks])

    def count_parameters(self) -> int:
        """Return the number of stored values."""
        return self.vectors.size + self.dual.coefficients.size + self.dual.intercepts.size

    def _compute_margins_on_device(self, X: Any, n_classes: int, device: str) -> Matrix:
        from skewfit.models.tabular import device_kernels  # It imports torch.

        dual = self.dual
        intercepts = device_kernels.upload_array(dual.intercepts, device)
        weights = dual.pair_weights()
        blocks = []
        for products in device_kernels.iter_kernel_products(
            self.kernel, X, self.vectors, weights, device
        ):
            block = device_kernels.compute_class_margins(
                (products + intercepts).T, len(dual.classes)
            )
            blocks.append(block.numpy(force=True))
        return expand_margins(np.hstack(blocks), dual.classes, n_classes)

    def _weigh(self, X: Any) -> Matrix:
        if not len(self.dual.support):
            return np.zeros((X.shape[0], len(self.dual.intercepts)))
        if self.kernel.name == "linear" and isinstance(X, np.ndarray):
            return kernel_times(self.kernel, X, self.vectors, self.dual.pair_weights())
        blocks = self._basis.blocks(X)
        return np.vstack([self.dual.weigh(finish(self.kernel, block)) for _, block in blocks])

    @cached_property
    def _basis(self) -> Basis:
        return Basis(self.vectors, self.kernel.is_radial)


def route(X: Any, centres: Matrix, device: str | None = None) -> list[Codes]:
    """Return, for each centre, the rows that are nearest to it."""
    return group_by(nearest_centres(X, centres, 1, device)[0][:, 0], len(centres))


def nearest_centres(
    X: Any, centres: Matrix, count: int, device: str | None = None
) -> tuple[Codes, Matrix]:
    """Return each row's `count` nearest centres, and its distances to them."""
    count = min(count, len(centres))
    if device and len(centres) > 1 and is_large_product(X, centres) and isinstance(X, np.ndarray):
        from skewfit.models.tabular.device_kernels import find_nearest_centers

        return find_nearest_centers(X, centres, count, device)
    indices, squares = np.empty((X.shape[0], count), np.intp), np.empty((X.shape[0], count))
    doubled, norms = np.ascontiguousarray(-2 * centres.T), row_norms(centres, squared=True)
    size = max(_DISTANCES_PER_BLOCK // len(centres), 1)
    for start in range(0, X.shape[0], size):
        here = slice(start, start + size)
        block = X[here] @ doubled
        block += norms
        rows = np.arange(len(block))
        for rank in range(count):
            indices[here, rank] = best = block.argmin(axis=1)
            squares[here, rank] = block[rows, best]
            block[rows, best] = np.inf
    return indices, np.sqrt((squares + row_norms(X, squared=True)[:, None]).clip(min=0))


def group_by(groups: Codes, n_groups: int) -> list[Codes]:
    """Return the rows of each group, given each row's group."""
    ends = np.bincount(groups, minlength=n_groups).cumsum()
    return np.split(argsort_codes(groups), ends[:-1])
