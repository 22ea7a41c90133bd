"""Micro-AUC on tensors, so that validation scores stay on the training device."""

import torch
from torch import Tensor

from skewfit.microauc.device_risks import accumulate_masses, get_mass_scale, normalize_weights


class DeviceMicroAUC:
    """The Micro-AUC of score matrices against fixed labels. A tied pair counts as half."""

    def __init__(self, mask: Tensor, weights: Tensor | None) -> None:
        row_weights = mask.new_ones(len(mask)) if weights is None else weights
        entry_weights = (
            normalize_weights(row_weights.double())[:, None].expand(mask.shape).flatten()
        )
        self._positives = mask.flatten().nonzero()[:, 0]
        mass_scale = get_mass_scale(len(self._positives))
        self._positive_masses = (entry_weights[self._positives] * mass_scale).long()
        negative_weights = entry_weights.masked_fill(mask.flatten(), 0)
        self._negative_fractions = negative_weights / negative_weights.sum()

    def compute(self, scores: Tensor) -> Tensor:
        """Return the Micro-AUC as a tensor, which is NaN unless all scores are finite."""
        scores = scores.flatten()
        positive_scores, order = scores[self._positives].sort()
        masses = accumulate_masses(self._positive_masses[order]).double()
        fractions_above = 1 - masses / masses[-1]
        not_below = fractions_above[torch.searchsorted(positive_scores, scores, side="left")]
        above = fractions_above[torch.searchsorted(positive_scores, scores, side="right")]
        auc = (self._negative_fractions * (not_below + above)).sum() / 2
        return auc.clamp(max=1).where(scores.isfinite().all(), torch.nan)
