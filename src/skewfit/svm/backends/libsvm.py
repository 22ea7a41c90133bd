"""The "libsvm" back end: LIBSVM, through scikit-learn's SVC."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.svm import SVC

from skewfit.errors import InputError
from skewfit.interrupts import interruptibly
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.kernels import Basis, finish
from skewfit.models.tabular.svm import Dual
from skewfit.svm.backends import iteration_limit
from skewfit.svm.setting import Setting

_MEMORY_MB = 1000  # For one fit's kernel matrix, or else for LIBSVM's cache of its columns.
_NARROW = 32
_MOST_NARROW_ROWS = 4_000


@dataclass(frozen=True)
class Libsvm:
    max_iter: int | None
    name = "libsvm"

    def solve(
        self, X: Any, y: Codes, weights: Matrix, setting: Setting, tolerance: float, n_threads: int
    ) -> Dual:
        kernel, max_iter = setting.kernel_function, iteration_limit(self.max_iter, len(y))
        # The fixed seed is unused, but keeps SVC from drawing on NumPy's global generator.
        svc = SVC(
            C=setting.C, tol=tolerance, max_iter=max_iter, cache_size=_MEMORY_MB, random_state=0
        )
        if kernel.name == "laplace" and not _matrix_fits(len(y)):
            raise InputError(
                f"LIBSVM needs the Laplace kernel as a matrix, and {len(y):,} rows are too many "
                "for that. Use backend='native', or more subproblems."
            )
        if kernel.name == "laplace" or _product_is_faster(*X.shape):
            svc.kernel, X = "precomputed", finish(kernel, Basis(X, kernel.is_radial).of(X))
        else:
            svc.kernel, svc.gamma = kernel.name, kernel.gamma
            svc.degree, svc.coef0 = kernel.degree, kernel.coef0
        if sparse.issparse(X):
            X.indices, X.indptr = sparse.safely_cast_index_arrays(X, np.int32)

        @config_context(assume_finite=True, skip_parameter_validation=True)
        def fit() -> SVC:
            return svc.fit(X, y, sample_weight=weights)

        return dual_of(interruptibly(fit))


def dual_of(svc: SVC) -> Dual:
    """Return a fitted SVC's solution."""
    coefficients = svc.dual_coef_.toarray() if sparse.issparse(svc.dual_coef_) else svc.dual_coef_
    sign = -1 if len(svc.classes_) == 2 else 1  # scikit-learn turns the two-class case around.
    return Dual(
        classes=svc.classes_,
        support=svc.support_,
        n_support=svc.n_support_,
        coefficients=sign * coefficients,
        intercepts=sign * svc.intercept_,
        converged=svc.fit_status_ == 0,
    )


def _product_is_faster(n_rows: int, n_columns: int) -> bool:
    """Return whether to precompute the kernel matrix.

    LIBSVM computes only the columns that it needs, but each entry costs it many times more.
    """
    return _matrix_fits(n_rows) and (n_columns > _NARROW or n_rows <= _MOST_NARROW_ROWS)


def _matrix_fits(n_rows: int) -> bool:
    return 8 * n_rows**2 <= _MEMORY_MB * 10**6
