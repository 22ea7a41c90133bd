"""Choosing among the solvers of an SVM's dual problem, and training one SVM with them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from skewfit.device import check_device, cuda_device
from skewfit.errors import InputError
from skewfit.models.arrays import Codes, Mask, Matrix, keep_columns, sparse_and_dense, squared_norms
from skewfit.models.tabular.kernels import Kernel, finish
from skewfit.models.tabular.svm import Dual, Machine
from skewfit.svm.setting import KERNELS, LOSSES, Setting

if TYPE_CHECKING:
    from skewfit.svm.backends.native import Native
    from skewfit.svm.backends.torch_solver import TorchSolver

BACKENDS = ("auto", "native", "torch", "libsvm", "thundersvm")
LARGEST_KERNEL_VALUE = 1e36
"""Every solver holds kernel values in float32, and adds a few of them."""
_MIN_ROWS_FOR_GPU = 10_000
_NARROW = 48  # Non-zero dense features in a row.


class Solver(Protocol):
    """A solver that can train one SVM."""

    @property
    def name(self) -> str: ...

    def solve(
        self, X: Any, y: Codes, weights: Matrix, setting: Setting, tolerance: float, n_threads: int
    ) -> Dual:
        """Train on rows of two or more classes, sorted by class. `weights` multiply C."""


@dataclass(frozen=True, eq=False)
class SolverTask:
    """SVMs that share one kernel matrix, such as those of all folds and values of C."""

    X: Any
    """The training rows, sorted by class, followed by any rows that are only scored."""
    y: Codes
    """The classes of the training rows."""
    costs: Matrix
    """C times the weights, as models × training rows. A model holds out the rows of cost 0."""
    setting: Setting
    """The kernel and the loss."""
    tolerance: float
    max_iter: int

    @property
    def is_solvable(self) -> bool:
        """Whether there are two classes or more, and the kernel does not overflow."""
        return self.y[0] != self.y[-1] and not _does_overflow(self.setting.kernel_function, self.X)


@dataclass(frozen=True)
class Backend:
    """The solvers of one fit. The search always runs on one of our own."""

    for_search: "Native"
    for_final_fits: Solver
    asked_device: str = "cpu"
    """The device as the user named it. Each machine that runs a task settles it for itself."""
    kernels: tuple[str, ...] = KERNELS
    losses: tuple[str, ...] = LOSSES
    torch_solver: "TorchSolver | None" = None
    """If set, it takes over the fits that it can do."""
    is_torch_required: bool = False
    allows_batches: bool = False
    """Whether `torch_solver` may run the search too, and batch the fits of all subproblems."""
    tolerance: float = 1e-3
    """How far a final fit may violate the optimality conditions. The default is LIBSVM's."""

    @property
    def device(self) -> str | None:
        """This machine's CUDA device for matrix products, if there is one."""
        return cuda_device(self.asked_device, required=False)

    @property
    def batch_solver(self) -> "TorchSolver | None":
        """The torch solver, if it may batch fits and this machine can run its Triton kernels."""
        solver = self.torch_solver
        return solver if solver and self.allows_batches and solver.supports_batches else None

    @property
    def batch_device(self) -> str | None:
        """The device of `batch_solver`, which also does the clustering and the metric learning."""
        solver = self.batch_solver
        return str(solver.device) if solver else None

    def solver_for(self, X: Any, y: Codes) -> Solver:
        """Return the solver for a final fit on these rows.

        Unless torch was requested or solves batches, it takes only many wide rows, whose kernel
        matrix is the main cost.
        """
        if self.torch_solver is None:
            return self.for_final_fits
        gains_from_matrix = len(y) >= _MIN_ROWS_FOR_GPU and is_wide(X) and self.device
        is_preferred = self.is_torch_required or self.batch_solver or gains_from_matrix
        if is_preferred and self.torch_solver.has_memory_for(y):
            return self.torch_solver
        return self.for_final_fits


def choose_backend(name: str, device: str | None, max_iter: int | None, n_rows: int) -> Backend:
    """Return the named back end. "auto" is torch on a named GPU, and otherwise mostly native."""
    # Each is imported only when it is chosen, so that predicting loads neither numba nor torch.
    from skewfit.svm.backends.native import Native

    native, device = Native(max_iter), device or "cpu"
    check_device(device)
    prefers_gpu = device != "auto" or n_rows >= _MIN_ROWS_FOR_GPU
    if name == "torch" or (name == "auto" and prefers_gpu and cuda_device(device)):
        from skewfit.svm.backends.torch_solver import TorchSolver

        return Backend(
            for_search=native,
            for_final_fits=native,
            asked_device=device,
            torch_solver=TorchSolver(max_iter, device),
            is_torch_required=name == "torch",
            allows_batches=name == "torch" or device != "auto",
        )
    if name == "libsvm":
        from skewfit.svm.backends.libsvm import Libsvm

        return Backend(native, Libsvm(max_iter), device, losses=("hinge",))
    if name == "thundersvm":
        from skewfit.svm.backends.thunder import Thunder

        kernels = tuple(kernel for kernel in KERNELS if kernel != "laplace")
        return Backend(
            native, Thunder.load(max_iter, cuda_device(device)), device, kernels, ("hinge",)
        )
    return Backend(native, native, device)


def train_machine(
    backend: Backend,
    X: Any,
    y: Codes,
    weights: Matrix,
    setting: Setting,
    columns: Codes | Mask | None = None,
    n_threads: int = 1,
) -> Machine:
    """Fit an SVM to rows, their classes, and the weights that multiply C for each."""
    order = np.argsort(y, kind="stable")
    X, y, weights = keep_columns(X[order], columns), y[order], weights[order]
    if y[0] == y[-1]:
        dual, name = _constant_dual(y[0]), "constant"
    elif _does_overflow(setting.kernel_function, X):
        raise InputError(f"The {setting.kernel} kernel overflows on these rows. Scale X.")
    else:
        solver = backend.solver_for(X, y)
        dual = solver.solve(X, y, weights, setting, backend.tolerance, n_threads)
        name = solver.name
    return build_machine(X, dual, setting, columns, name)


def build_machine(
    X: Any, dual: Dual, setting: Setting, columns: Codes | Mask | None, solver_name: str
) -> Machine:
    """Return the SVM of a solution on the rows X. It keeps only the support vectors."""
    dual = _pruned(dual)
    return Machine(setting.kernel_function, columns, X[dual.support], dual, solver_name)


def is_wide(X: Any) -> bool:
    """Return whether rows have so many dense features that kernel values are the main cost."""
    dense = sparse_and_dense(X)[1][:: X.shape[0] // 100 + 1]
    return int(np.count_nonzero(dense)) > _NARROW * len(dense)


def iteration_limit(max_iter: int | None, n_rows: int) -> int:
    """Return the limit on a final fit's SMO steps: the user's, or else 100 a row or a million."""
    return min(max_iter or max(1_000_000, 100 * n_rows), 2**31 - 1)  # LIBSVM counts in 32 bits.


def kernel_diagonal(kernel: Kernel, X: Any) -> Matrix:
    """Return κ(x, x) for each row."""
    if kernel.is_radial:
        return np.ones(X.shape[0])
    return finish(kernel, squared_norms(*sparse_and_dense(X)))


def _does_overflow(kernel: Kernel, X: Any) -> bool:
    return not kernel_diagonal(kernel, X).max() < LARGEST_KERNEL_VALUE


def _constant_dual(code: int) -> Dual:
    """Return the solution that always predicts one class."""
    nothing = np.empty(0, dtype=np.intp)
    return Dual(np.array([code]), nothing, np.zeros(1, np.intp), np.empty((0, 0)), np.empty(0))


def _pruned(dual: Dual) -> Dual:
    """Return the same solution without the rows whose coefficients are all zero."""
    used = dual.coefficients.any(axis=0)
    owners = np.arange(len(dual.classes)).repeat(dual.n_support)[used]
    return replace(
        dual,
        support=dual.support[used],
        n_support=np.bincount(owners, minlength=len(dual.classes)),
        coefficients=dual.coefficients[:, used],
    )
