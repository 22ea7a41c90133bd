"""The margin bound of Theorem 2.1, for a fitted model.

The theorem has one weight vector per class, and our SVMs one per pair. We take w_y = Σ_j w_yj / K,
the least-squares solution of w_y − w_j = w_yj. With two classes that is exact. With more, the
bound is for the classifier that these vectors define, which is close to the pairwise one.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from skewfit.models.arrays import Codes, Matrix, keep_columns
from skewfit.models.tabular.kernels import kernel_times
from skewfit.models.tabular.svm import Machine, route
from skewfit.svm.backends import kernel_diagonal
from skewfit.svm.estimator import ContextSVC


@dataclass(frozen=True)
class MarginBound:
    """The three terms of an upper bound on an SVM's error rate, as `margin_bound` returns them.

    Attributes
    ----------
    slack : float
        The mean hinge loss on the n training rows.
    complexity : float
        4·K·R·Λ/√n, for K classes, rows within a radius R in the kernel's feature space, and
        weights of norm Λ.
    confidence : float
        √(ln(1/δ) / 2n), where δ is the chance that the bound fails.
    total : float
        Their sum, which is the bound. Above 1 it says nothing about the error rate.

    Examples
    --------
    >>> from skewfit.svm.bounds import MarginBound
    >>> MarginBound(slack=0.125, complexity=0.5, confidence=0.125).total
    0.75
    """

    slack: float
    complexity: float
    confidence: float

    @property
    def total(self) -> float:
        """The bound: the sum of the three terms."""
        return self.slack + self.complexity + self.confidence


def margin_bound(model: ContextSVC, X: Any, y: Any, *, delta: float = 0.05) -> MarginBound:
    """Return the paper's upper bound on a fitted model's error rate (Theorem 2.1, Eq. 1).

    The bias counts as the weight of a constant feature. Λ is the 2-norm over the classes of each
    class's largest norm in any subproblem. With one subproblem this is the single SVM's bound.

    Parameters
    ----------
    model : ContextSVC
        A fitted model. Its kernels must be positive definite, which rules out the sigmoid, and a
        polynomial with a negative `coef0`.
    X : array-like or sparse matrix of shape (n_rows, n_features)
        The rows that it was trained on.
    y : array-like of shape (n_rows,)
        Their classes.
    delta : float, default=0.05
        The chance that the bound fails, between 0 and 1.

    Returns
    -------
    bound : MarginBound
        The terms `slack`, `complexity` and `confidence`, and their sum, `total`.

    References
    ----------
    Wen et al., "Enhancing SVMs with Problem Context Aware Pipeline", KDD 2021.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from skewfit import ContextSVC, margin_bound
    >>> X, y = make_moons(200, noise=0.1, random_state=0)
    >>> bound = margin_bound(ContextSVC(n_trials=0, random_state=0).fit(X, y), X, y)
    >>> bound.slack < 0.1, round(bound.confidence, 3)
    (True, 0.087)
    """
    if not 0 < delta < 1:
        raise ValueError(f"delta must lie between 0 and 1, not {delta}.")
    X, codes = model._features(X), model.target_.encode(y)
    X = model.scaler_.transform(X)
    n_rows, n_classes = len(codes), len(model.classes_)
    slack, squared_radius, squared_norms = 0.0, 0.0, np.zeros(n_classes)
    for machine, rows in zip(model.machines_, route(X, model.centres_), strict=True):
        kernel = machine.kernel
        if kernel.name == "sigmoid" or (kernel.name == "poly" and kernel.coef0 < 0):
            raise ValueError(
                "The bound needs positive definite kernels, and this model has others."
            )
        if not len(rows):
            continue
        own = keep_columns(X[rows], machine.columns)
        scores, norms = _class_functions(machine, own, n_classes, model.threshold_)
        slack += _slacks(scores, codes[rows]).sum()
        squared_radius = max(squared_radius, kernel_diagonal(kernel, own).max() + 1)
        squared_norms = np.maximum(squared_norms, norms)
    return MarginBound(
        slack=float(slack / n_rows),
        complexity=4 * n_classes * math.sqrt(squared_radius * squared_norms.sum() / n_rows),
        confidence=math.sqrt(math.log(1 / delta) / (2 * n_rows)),
    )


def _class_functions(
    machine: Machine, X: Any, n_classes: int, threshold: float
) -> tuple[Matrix, Matrix]:
    """Return each class's scores and squared norm. A class that the SVM never saw scores −∞."""
    dual = machine.dual
    scores, norms = np.full((X.shape[0], n_classes), -np.inf), np.zeros(n_classes)
    if len(dual.classes) == 1:
        scores[:, dual.classes] = 0
        return scores, norms
    identity = np.eye(len(dual.classes))
    averaging = (identity[dual.pairs[0]] - identity[dual.pairs[1]]) / len(dual.classes)
    weights, bias = dual.pair_weights() @ averaging, (dual.intercepts + threshold) @ averaging
    scores[:, dual.classes] = kernel_times(machine.kernel, X, machine.vectors, weights) + bias
    spread = kernel_times(machine.kernel, machine.vectors, machine.vectors, weights)
    norms[dual.classes] = (weights * spread).sum(axis=0) + bias**2
    return scores, norms


def _slacks(scores: Matrix, codes: Codes) -> Matrix:
    """Return each row's hinge loss, against the best of the wrong classes."""
    is_true = codes[:, None] == np.arange(scores.shape[1])
    margins = scores[is_true] - np.where(is_true, -np.inf, scores).max(axis=1)
    return (1 - margins).clip(min=0)
