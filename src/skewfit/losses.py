"""The three surrogate losses for Micro-AUC, as torch modules."""

from skewfit.microauc.losses import PairwiseLoss, ReweightedLoss, UnivariateLoss

__all__ = ["PairwiseLoss", "ReweightedLoss", "UnivariateLoss"]
