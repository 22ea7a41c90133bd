"""Learning a distance metric: which features, and which directions, matter for the classes.

It is one round of a recursive feature machine (Radhakrishnan et al. 2024), which stretches the
features along the gradients of a kernel ridge regression on the classes.
"""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
from scipy import linalg

from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.kernels import Basis
from skewfit.models.tabular.scaling import project
from skewfit.svm.setting import total_variance

_MOST_FEATURES = 2_000
_MOST_FEATURES_TO_MIX = 256
_MOST_OUTPUTS = 30
_RIDGE = 0.01
_SAME_POINT = 2e-3  # As a share of the kernel's width. The kernel has no gradient at its peak.


def can_learn_from(X: Any) -> bool:
    """Return whether the rows are dense, and narrow enough for a gradient at each to be cheap."""
    return isinstance(X, np.ndarray) and X.shape[1] <= _MOST_FEATURES


def learn_metrics(X: Matrix, y: Codes, device: str | None = None) -> dict[str, Matrix]:
    """Return two learnt metrics, as projections that keep the total variance.

    "diagonal" is a weight for each feature. "full" is a matrix, which also mixes the features, and
    is learnt only if they are few enough. Both use y, so they must be validated on other rows.
    """
    X = X - X.mean(axis=0)
    mix = X.shape[1] <= _MOST_FEATURES_TO_MIX
    targets = _encode_targets(y)
    if device:
        squares, outer = _sum_gradient_products_on_device(X, targets, mix, device)
    else:
        rows = X.astype(np.float32)
        basis = Basis(rows, radial=True, dtype=np.float32).of(rows)
        gradients = _compute_gradients(rows, targets, basis, np, _solve_on_host)
        squares, outer = _sum_products(gradients, mix, np)
    metrics = {"diagonal": np.sqrt(squares)}
    if mix:
        strengths, directions = np.linalg.eigh(outer)
        metrics["full"] = directions * np.sqrt(strengths.clip(min=0))
    return {kind: _keeping_variance(X, projection) for kind, projection in metrics.items()}


def _encode_targets(y: Codes) -> Matrix:
    """Return centered indicators of the most frequent classes. Two classes need only one."""
    classes, counts = np.unique(y, return_counts=True)
    n_outputs = _MOST_OUTPUTS if len(classes) > 2 else 1
    most_frequent = classes[np.argsort(-counts, kind="stable")[:n_outputs]]
    targets = (y[:, None] == most_frequent).astype(np.float32)
    return targets - targets.mean(axis=0)


def _sum_gradient_products_on_device(
    X: Matrix, targets: Matrix, mix: bool, device: str
) -> tuple[Matrix, Matrix]:
    import torch

    from skewfit.models.tabular.device_kernels import DeviceRows, iter_basis_blocks, upload_array

    rows = DeviceRows.upload(X, device)
    basis = torch.cat([block for _, block in iter_basis_blocks(rows, rows, radial=True)])

    def solve(kernel: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        return torch.cholesky_solve(right, torch.linalg.cholesky_ex(kernel).L)

    device_targets = upload_array(targets, device).double()
    gradients = _compute_gradients(rows.dense, device_targets, basis, torch, solve)
    squares, outer = _sum_products(gradients, mix, torch)
    return squares.numpy(force=True), outer.numpy(force=True)


def _solve_on_host(kernel: Matrix, right: Matrix) -> Matrix:
    factors = linalg.lu_factor(kernel.T, overwrite_a=True, check_finite=False)
    return linalg.lu_solve(factors, right, check_finite=False)


def _compute_gradients(
    X: Any, targets: Any, basis: Any, xp: ModuleType, solve: Callable[[Any, Any], Any]
) -> Iterator[Any]:
    """Yield, for each column of `targets`, the gradient of its ridge regression at every row.

    `basis` has the rows' negated squared distances, and is overwritten. `xp` is numpy or torch.
    """
    diagonal = slice(None, None, len(X) + 1)
    distances = xp.sqrt(xp.abs(basis, out=basis), out=basis)
    distances.ravel()[diagonal] = 0
    distances /= -2 * distances.mean() or 1
    kernel = xp.exp(distances)
    distances[distances > -_SAME_POINT] = xp.inf
    slopes = xp.divide(kernel, distances, out=distances)  # Their sign does not matter.
    kernel.ravel()[diagonal] = 1 + _RIDGE
    coefficients = solve(kernel, targets)
    totals = slopes @ coefficients
    for column, total in zip(coefficients.T, totals.T, strict=True):
        yield slopes @ (column[:, None] * X) - total[:, None] * X


def _sum_products(gradients: Iterator[Any], mix: bool, xp: ModuleType) -> tuple[Any, Any]:
    """Return the gradients' sum of squares by feature, and with `mix` their outer products' sum."""
    squares = outer = xp.zeros((), dtype=xp.float64)
    for gradient in gradients:
        squares = squares + (gradient**2).sum(0)
        if mix:
            outer = outer + gradient.T @ gradient
    return squares, outer


def _keeping_variance(X: Matrix, projection: Matrix) -> Matrix:
    variance = total_variance(project(X, projection))
    if variance == 0:  # One class, or one point, so there was nothing to learn.
        return np.ones(X.shape[1])
    return projection * np.sqrt(total_variance(X) / variance)
