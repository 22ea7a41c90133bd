"""The generalisation bounds of Corollaries 2 to 4, for a fitted linear or kernel model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from skewfit.evaluation.labels import imbalance
from skewfit.microauc.estimator import MicroAUCClassifier
from skewfit.microauc.risks import SingleBlock, Targets, risk_function
from skewfit.models.tabular.scorers import KernelScorer, LinearScorer


@dataclass(frozen=True)
class Bound:
    """An upper bound on a model's expected 1 − Micro-AUC, as `micro_auc_bound` returns it.

    Attributes
    ----------
    empirical : float
        The term from the model's loss on its training rows.
    complexity : float
        The term from the norms of the weights and the rows (the Rademacher complexity).
    confidence : float
        The term that makes the bound hold with probability 1 − `delta`.
    total : float
        The bound itself, which is the sum of the three terms.

    Examples
    --------
    >>> from skewfit.microauc.bounds import Bound
    >>> Bound(empirical=0.25, complexity=2.0, confidence=0.5).total
    2.75
    """

    empirical: float
    complexity: float
    confidence: float

    @property
    def total(self) -> float:
        """The sum of the three terms."""
        return self.empirical + self.complexity + self.confidence


def micro_auc_bound(model: MicroAUCClassifier, X: Any, y: Any, *, delta: float = 0.05) -> Bound:
    """Compute the paper's generalisation bound for a fitted linear or kernel model.

    The bound is usually far above 1, so it serves to compare losses and data sets. For a usable
    figure, call `micro_auc_interval` on held-out rows.

    Parameters
    ----------
    model : MicroAUCClassifier
        A fitted classifier whose `model` is "linear" or "kernel". Its `loss` selects the corollary.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows that it was trained on.
    y : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
        Their labels or classes.
    delta : float, default=0.05
        The probability, over the draw of the training rows, that the bound may fail.

    Returns
    -------
    Bound
        The three terms of the bound on 1 − Micro-AUC, and their `total`.

    Notes
    -----
    The paper's constants are measured on the model and its rows. r is the largest norm of a scaled
    row, Λ is the Frobenius norm of the weights, and B is the loss at the worst margin that r and
    one label's weights allow. The bias counts as the weight of a constant feature.

    References
    ----------
    "Matrix-wise Class Imbalance Matters: On the Generalization of Micro-AUC in Multi-label
    Learning", Corollaries 2 to 4.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from skewfit import MicroAUCClassifier, micro_auc_bound
    >>> X, y = make_multilabel_classification(n_samples=200, random_state=0)
    >>> model = MicroAUCClassifier(weight_decay=0.01, cv=None).fit(X, y)
    >>> bound = micro_auc_bound(model, X, y)
    >>> bound.empirical < 1 < bound.total
    True
    """
    if not 0 < delta < 1:
        raise ValueError(f"delta must lie between 0 and 1, not {delta}.")
    X, mask = model._features(X), model._encode(y)
    scorer = model.scorer_
    if not isinstance(scorer, LinearScorer | KernelScorer):
        raise ValueError("The paper has bounds for linear and kernel models only.")

    radius = math.hypot(scorer.radius(model.scaler_.transform(X)), 1)
    norms = np.hypot(scorer.label_norms(), scorer.bias)
    worst_margin = radius * float(norms.max()) * (2 if model.loss == "pairwise" else 1)
    logistic = model.base == "logistic"
    risk = risk_function(model.loss, model.base)(SingleBlock(model._scores(X), Targets(mask)))
    return corollary(
        model.loss,
        risk=risk,
        lipschitz=1 / math.log(2) if logistic else 1.0,
        radius=radius,
        norm=float(np.linalg.norm(norms)),
        worst_loss=np.logaddexp(0, worst_margin) / math.log(2) if logistic else 1 + worst_margin,
        n_entries=mask.size,
        tau=imbalance(mask).tau,
        delta=delta,
    )


def corollary(
    loss: str,
    *,
    risk: float,
    lipschitz: float,
    radius: float,
    norm: float,
    worst_loss: float,
    n_entries: int,
    tau: float,
    delta: float,
) -> Bound:
    """Evaluate the bound for a loss: Eq. 18 (pairwise), 26 (univariate) or 27 (reweighted)."""
    on_risk, on_complexity, on_confidence = {
        "pairwise": (1.0, 4.0, 3.0),
        "univariate": (1 / tau, 2 / tau, 3 / tau),
        "reweighted": (1.0, 4.0, 6.0),
    }[loss]
    rate = math.sqrt(1 / (n_entries * tau))
    return Bound(
        empirical=on_risk * risk,
        complexity=on_complexity * lipschitz * radius * norm * rate,
        confidence=on_confidence * float(worst_loss) * math.sqrt(math.log(2 / delta) / 2) * rate,
    )
