"""An SVM's hyperparameters, the options of a search for them, and the default kernel width."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from skewfit.evaluation.metrics import CLASS_METRICS
from skewfit.models.arrays import sparse_and_dense, squared_norms
from skewfit.models.tabular.kernels import Kernel

METRICS = (*CLASS_METRICS, "ranking")
KERNELS = ("rbf", "laplace", "linear", "poly", "sigmoid")
LOSSES = ("hinge", "squared_hinge")
_UNUSED_BY_KERNEL = {
    "linear": ("gamma", "degree", "coef0"),
    "rbf": ("degree", "coef0"),
    "laplace": ("degree", "coef0"),
    "sigmoid": ("degree",),
}


@dataclass(frozen=True)
class Setting:
    """The hyperparameters of one SVM: θ in Section 2.1 of the paper."""

    kernel: str
    C: float
    gamma: float
    degree: int = 3
    coef0: float = 0.0
    feature_share: float = 1.0
    balance: bool = False
    loss: str = "hinge"
    groups: tuple[str, ...] | None = None
    """The feature groups to use, where the features have groups."""

    @property
    def kernel_function(self) -> Kernel:
        return Kernel(self.kernel, self.gamma, self.degree, self.coef0)

    def described(self) -> dict[str, Any]:
        """Return the fields, with NaN for those that the kernel does not have."""
        used = {name: value for name, value in asdict(self).items() if value is not None}
        return used | dict.fromkeys(_UNUSED_BY_KERNEL.get(self.kernel, ()), math.nan)


@dataclass(frozen=True)
class Search:
    """What a search optimises, what it must leave fixed, and how long it may take."""

    metric: str
    fixed: dict[str, Any]
    """The fields of Setting that are not searched."""
    default_gamma: float
    n_trials: int | None
    """The number of TPE's trials, or None for no limit."""
    seconds: float | None = None
    evidence: float = 0.0
    """The standard errors by which a trial must beat the starting setting. 0 means no test."""


def default_gamma(X: Any) -> float:
    """Return one over the total variance, which gives a typical pair of rows an RBF of e⁻²."""
    variance = total_variance(X)
    return 1 / variance if variance > 1e-100 else 1.0


def gamma_for(kernel: str, rbf_gamma: float) -> float:
    """Return the γ of a kernel that is as wide as the RBF kernel of `rbf_gamma` usually is.

    For the Laplace kernel, the default γ gives one over twice a typical distance.
    """
    return (rbf_gamma / 8) ** 0.5 if kernel == "laplace" else rbf_gamma


def total_variance(X: Any) -> float:
    """Return the sum of the columns' variances, on at most 10,000 evenly spaced rows."""
    terms, dense = sparse_and_dense(X[:: X.shape[0] // 10_000 + 1])
    variance = squared_norms(terms, dense - dense.mean(axis=0)).mean()
    return float(variance if terms is None else variance - (terms.mean(axis=0) ** 2).sum())
