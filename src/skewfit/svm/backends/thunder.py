"""The "thundersvm" back end, with workarounds for the faults of its Python wrapper.

Only the dual solution is taken from it. Its own predictions and probabilities are never used.
"""

import threading
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from skewfit.errors import InputError, MissingExtraError
from skewfit.interrupts import interruptibly
from skewfit.models.arrays import Codes, Matrix, sparse_and_dense, squared_norms
from skewfit.models.tabular.kernels import kernel_times
from skewfit.models.tabular.svm import Dual
from skewfit.svm.backends import iteration_limit
from skewfit.svm.setting import Setting

_HOW_TO_INSTALL = (
    "For a CPU on Linux x86-64, run `pip install thundersvm-cpu` (skewfit's `thundersvm` extra). "
    "For a GPU, build https://github.com/Xtra-Computing/thundersvm with CUDA and install its "
    "python folder; the `thundersvm` wheel on PyPI loads only with CUDA 9."
)
_MEMORY_MB = 1000
_LARGEST_EXPONENT = 1e5  # Of γ‖x‖². Beyond it, float32 puts an RBF kernel out by over 1 %.
_NEARLY_ZERO = 1e-30  # Its square is zero in float32.

# The library keeps its settings in globals, so fits take turns.
_LOCK = threading.Lock()


@dataclass(frozen=True)
class Thunder:
    max_iter: int | None
    gpu_id: int
    name = "thundersvm"

    @classmethod
    def load(cls, max_iter: int | None, device: str | None) -> "Thunder":
        """Return the solver, or raise MissingExtraError now if ThunderSVM does not load."""
        _wrapper()
        return cls(max_iter, int((device or "").partition(":")[2] or 0))

    def solve(
        self, X: Any, y: Codes, weights: Matrix, setting: Setting, tolerance: float, n_threads: int
    ) -> Dual:
        # It takes no weights. Here they are whole numbers, which count the copies of a row.
        rows, kernel = np.arange(len(y)).repeat(weights.astype(np.intp)), setting.kernel_function
        classes, codes = np.unique(y[rows], return_inverse=True)
        # It computes in float32, where a large offset leaves no digits for the differences.
        centre = _centre(X) if kernel.name in ("rbf", "linear") else np.zeros(X.shape[1])
        centred = _less(X, centre)[rows]
        if kernel.name == "rbf":
            _require_precision(centred, kernel.gamma)
        svc = _wrapper().SVC(
            kernel="polynomial" if kernel.name == "poly" else kernel.name,  # It exits on "poly".
            gamma=kernel.gamma,
            degree=kernel.degree,
            coef0=kernel.coef0,
            C=setting.C,
            tol=tolerance,
            max_iter=iteration_limit(self.max_iter, len(y)),
            max_mem_size=_MEMORY_MB,
            gpu_id=self.gpu_id,
        )
        interruptibly(partial(_fit, svc, centred, codes))
        # What it calls the intercept is LIBSVM's rho, the intercept's negative.
        dual = Dual(classes, svc.support_, svc.n_support_, svc.dual_coef_, -svc.intercept_)
        intercepts = _mended_intercepts(dual, centred, codes, setting)
        if kernel.name == "linear":
            intercepts -= (X[rows[dual.support]] @ centre) @ dual.pair_weights()
        return replace(dual, support=rows[dual.support], intercepts=intercepts)


def _fit(svc: Any, X: Any, codes: Codes) -> None:
    with _LOCK:
        labels = codes.astype(np.float32)
        if sparse.issparse(X) and _garbles_sparse_labels():
            labels = labels.view(np.int32)
        if svc.fit(_for_wrapper(X), labels) is None:
            raise RuntimeError("ThunderSVM failed to train. It may have run out of memory.")


def _mended_intercepts(dual: Dual, X: Any, codes: Codes, setting: Setting) -> Matrix:
    """Return the intercepts. ThunderSVM's has the wrong sign if every coefficient is 0 or C.

    Such a pair of classes gets the middle of the range that is optimal, as in LIBSVM.
    """
    intercepts, by_pair = dual.intercepts.copy(), dual.pair_weights().T
    for pair, (first, second, weights) in enumerate(zip(*dual.pairs, by_pair, strict=True)):
        if not np.allclose(np.abs(weights[weights != 0]), setting.C, atol=0):
            continue
        rows, support = np.flatnonzero(np.isin(codes, [first, second])), dual.support[weights != 0]
        outputs = kernel_times(
            setting.kernel_function, X[rows], X[support], weights[weights != 0, None]
        )
        is_first = codes[rows] == first
        on_margin = np.where(is_first, 1, -1) - outputs[:, 0]
        is_lower_bound = is_first != np.isin(rows, support)
        intercepts[pair] = (on_margin[is_lower_bound].max() + on_margin[~is_lower_bound].min()) / 2
    return intercepts


def _centre(X: Any) -> Matrix:
    """Return the columns' means, with 0 for a sparse column that centring would fill in."""
    means = np.asarray(X.mean(axis=0)).ravel()
    return means * (2 * X.count_nonzero(axis=0) > X.shape[0]) if sparse.issparse(X) else means


def _less(X: Any, centre: Matrix) -> Any:
    if not sparse.issparse(X):
        return X - centre
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])


def _require_precision(X: Any, gamma: float) -> None:
    if gamma * squared_norms(*sparse_and_dense(X)).max() > _LARGEST_EXPONENT:
        raise InputError(
            "These rows lie too far apart for ThunderSVM, which computes in float32. "
            "Scale X, or use backend='native'."
        )


def _wrapper() -> Any:
    try:
        import thundersvm
    except (ImportError, OSError) as error:
        message = f"ThunderSVM does not load ({error}). {_HOW_TO_INSTALL}"
        raise MissingExtraError(message) from error
    return thundersvm


@cache
def _garbles_sparse_labels() -> bool:
    """Return whether, with sparse rows, this wrapper reads integer labels' bits as floats."""
    return _wrapper().SVC().fit(sparse.csr_matrix(np.eye(4)), [0, 0, 1, 1]).n_classes != 2


def _for_wrapper(X: Any) -> Any:
    """Return sparse rows as a csr_matrix without empty columns.

    The wrapper mistakes a csr_array for dense, and allocates room for every column of every row.
    It also raises if the support vectors hold no entry, so each row is given a negligible one.
    """
    if not sparse.issparse(X):
        return X
    filler = sparse.csr_array(np.full((X.shape[0], 1), _NEARLY_ZERO))
    matrix = sparse.csr_matrix(sparse.hstack([X[:, np.unique(X.indices)], filler]))
    matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
    return matrix
