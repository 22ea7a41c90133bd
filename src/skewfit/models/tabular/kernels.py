"""Kernel functions, computed in blocks by matrix products, in NumPy."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from skewfit.models.arrays import Matrix, rows_of, sparse_and_dense, squared_norms

RADIAL_KERNELS = ("rbf", "laplace")
_CPU_BLOCK_ENTRIES = 2**16  # Small enough to stay in cache from the product to the exponential.
_SPARSE_BLOCK_ENTRIES = 2**20
_MIN_VALUES_FOR_DEVICE = 200_000  # Kernel values.


@dataclass(frozen=True)
class Kernel:
    """A kernel with LIBSVM's parameters. The Laplace kernel is exp(−γ‖x − z‖), in the 2-norm."""

    name: str
    gamma: float
    degree: int
    coef0: float

    @property
    def is_radial(self) -> bool:
        return self.name in RADIAL_KERNELS


class Basis:
    """Computes a kernel's argument against fixed rows z: −‖x − z‖² if `radial`, and else x·z.

    Either is one matrix product, since two more columns can carry the squared norms. `finish`
    turns the result into kernel values.
    """

    def __init__(self, Z: Any, radial: bool, dtype: Any = np.float64) -> None:
        terms, dense = sparse_and_dense(Z)
        self._centre = None
        if radial:
            # A large common offset would cancel the distances' digits.
            self._centre = dense.mean(axis=0)
            dense = dense - self._centre
            norms = squared_norms(terms, dense)
            dense = np.column_stack([2 * dense, -np.ones(len(dense)), -norms])
        self._dense = np.ascontiguousarray(dense.T, dtype)
        self._terms = None if terms is None else (terms * (1 + radial)).T.tocsr().astype(dtype)

    def of(self, X: Any) -> Matrix:
        """Return the basis of every row of X against every fixed row."""
        return self._product(*self._factors(X))

    def blocks(self, X: Any) -> Iterator[tuple[slice, Matrix]]:
        """Yield the basis of X a few rows at a time, each block after its slice of the rows."""
        terms, dense = self._factors(X)
        entries = _CPU_BLOCK_ENTRIES if terms is None else _SPARSE_BLOCK_ENTRIES
        for rows in _slices(len(dense), max(entries // self._dense.shape[1], 128)):
            yield rows, self._product(None if terms is None else rows_of(terms, rows), dense[rows])

    def times(self, kernel: Kernel, X: Any, right: Matrix) -> Matrix:
        """Return κ(X, Z)·right on the CPU, without holding the kernel matrix."""
        return np.vstack([finish(kernel, block) @ right for _, block in self.blocks(X)])

    def _factors(self, X: Any) -> tuple[Any, Matrix]:
        terms, dense = sparse_and_dense(X)
        if self._centre is not None:
            dense = dense - self._centre
            dense = np.column_stack([dense, squared_norms(terms, dense), np.ones(len(dense))])
        dtype = self._dense.dtype
        if terms is not None:
            terms = terms.astype(dtype, copy=False)
        return terms, dense.astype(dtype, copy=False)

    def _product(self, terms: Any, dense: Matrix) -> Matrix:
        product = dense @ self._dense
        if terms is not None:
            product += (terms @ self._terms).toarray()
        return product


def finish(kernel: Kernel, basis: Any, xp: Any = np) -> Any:
    """Turn a basis into kernel values, in place. `xp` is numpy or torch."""
    if kernel.name == "linear":
        return basis
    if kernel.name == "laplace":  # Rounding can leave a zero distance on either side of zero.
        xp.sqrt(xp.abs(basis, out=basis), out=basis)
    basis *= -kernel.gamma if kernel.name == "laplace" else kernel.gamma
    if kernel.is_radial:
        return xp.exp(basis, out=basis)
    basis += kernel.coef0
    if kernel.name == "sigmoid":
        return xp.tanh(basis, out=basis)
    power = basis
    for _ in range(kernel.degree - 1):  # Far faster than a general power.
        power = power * basis
    return power


def kernel_times(kernel: Kernel, X: Any, Z: Any, right: Matrix) -> Matrix:
    """Return κ(X, Z)·right, without holding the kernel matrix."""
    if kernel.name == "linear" and isinstance(Z, np.ndarray):
        return X @ (Z.T @ right)
    return Basis(Z, kernel.is_radial).times(kernel, X, right)


def is_large_product(X: Any, Z: Any) -> bool:
    """Return whether κ(X, Z) is large enough to compute on a GPU."""
    return bool(X.shape[0] * Z.shape[0] >= _MIN_VALUES_FOR_DEVICE)


class _OneBlasThread:
    """Limits BLAS to one thread for as long as any caller is inside this context.

    The limit belongs to the process, so callers that each restored it could leave it on for good.
    """

    def __init__(self) -> None:
        self._lock, self._n_inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._limit.restore_original_limits()

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")


one_blas_thread = _OneBlasThread()


def _slices(length: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, length, size))
