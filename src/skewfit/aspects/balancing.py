"""Weighting a rare polarity in the decision, so that it is predicted often enough.

Weights on the training rows do little for a kernel SVM that fits those rows anyway. So each class's
margin gains an offset instead, in proportion to the logarithm of its rarity.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from skewfit.evaluation.target import Target
from skewfit.models.arrays import Matrix
from skewfit.svm.training import Training
from skewfit.svm.trials import Scorer

_STRENGTHS = np.linspace(0, 0.8, 41)
_SMOOTHING = 3  # In steps of strength. A rare class's few rows make its F1 jump from step to step.


def metric_for(metric: str, data: Training) -> str:
    """Settle "auto": macro-F1 if a class is rare, since accuracy would reward ignoring it."""
    by_balance = "macro_f1" if Target.of(data.y, data.weights).is_rare.any() else "accuracy"
    return by_balance if metric == "auto" else metric


def class_offsets(margins: Matrix, data: Training) -> Matrix:
    """Return the offsets that give out-of-fold margins the best macro-F1."""
    totals = np.bincount(data.y, data.weights)
    rarity, scorer = np.log(totals.max() / totals), Scorer("macro_f1", data.y, data.weights)
    losses = [scorer.loss(margins + strength * rarity) for strength in _STRENGTHS]
    return _STRENGTHS[gaussian_filter1d(losses, _SMOOTHING).argmin()] * rarity
