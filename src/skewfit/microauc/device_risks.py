"""The three surrogate risks on tensors, for a stack of models.

Shapes are static and no value is read on the host, so a call can be captured in a CUDA graph.
Cumulative sums are over integers, because CUDA's floating-point ones vary from run to run.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from skewfit.device import has_triton
from skewfit.microauc.risks import SingleBlock, Targets, risk_function


def compute_risks(
    scores: Tensor, mask: Tensor, weights: Tensor | None, loss: str, base: str
) -> tuple[Tensor, Tensor]:
    """Return each model's risk in float64, and its gradient with respect to `scores`.

    `scores` has shape (n_models, n_rows, n_labels), and `mask` broadcasts to that shape. `weights`
    has shape (n_models, n_rows). Without Triton, the pairwise logistic risk runs on the host.
    """
    mask = mask.expand_as(scores)
    if not scores.numel():
        return scores.new_zeros(len(scores), dtype=torch.float64), torch.zeros_like(scores)
    weights = scores.new_ones(scores.shape[:2]) if weights is None else normalize_weights(weights)
    if loss != "pairwise":
        return _compute_entrywise_risk(scores, mask, weights, base, loss == "reweighted")
    mass_scale = get_mass_scale(scores.shape[1:].numel())
    if base == "hinge":
        return _compute_pairwise_hinge_risk(scores, mask, weights, mass_scale)
    if not has_triton(scores.device):
        return compute_risks_on_host(scores, mask, weights, loss, base)
    from skewfit.microauc.triton_pair_sums import compute_pairwise_logistic_risk

    with torch.cuda.device_of(scores):
        return compute_pairwise_logistic_risk(scores, mask, weights, mass_scale)


@np.errstate(all="ignore")
def compute_risks_on_host(
    scores: Tensor, mask: Tensor, weights: Tensor | None, loss: str, base: str
) -> tuple[Tensor, Tensor]:
    """Return the same as `compute_risks`, from the NumPy implementation in risks.py."""
    risk = risk_function(loss, base)
    values = []
    gradients = []
    for model in range(len(scores)):
        model_scores = scores[model].numpy(force=True)
        model_mask = mask[model].numpy(force=True)
        targets = Targets(model_mask, None if weights is None else weights[model].numpy(force=True))
        block = SingleBlock(model_scores, targets)
        value = risk(block)
        if not math.isfinite(value):
            # Replace −inf on a negative and +inf on a positive by the extreme finite values.
            # Checking for them first would cost every batch a pass.
            is_masked = model_scores == np.where(model_mask, np.inf, -np.inf)
            finite_scores = np.where(is_masked, np.nan_to_num(model_scores), model_scores)
            block = SingleBlock(finite_scores, targets)
            value = risk(block)
        values.append(value)
        gradients.append(torch.from_numpy(block.gradient))
    gradient = gradients[0][None] if len(gradients) == 1 else torch.stack(gradients)
    return scores.new_tensor(values, dtype=torch.float64), gradient.to(scores.device)


def is_capturable(device: torch.device, loss: str, base: str) -> bool:
    """Return whether `compute_risks` can be captured in a CUDA graph."""
    needs_triton = loss == "pairwise" and base == "logistic"
    return device.type == "cuda" and (not needs_triton or has_triton(device))


def normalize_weights(weights: Tensor) -> Tensor:
    """Scale the last axis of `weights` to a maximum of 1. Weights that are all 0 stay 0."""
    return weights / weights.amax(dim=-1, keepdim=True).clamp(min=torch.finfo(weights.dtype).tiny)


def get_mass_scale(n_entries: int) -> float:
    """Return the power of two that turns normalized weights into integers whose sum fits int64."""
    return 2.0 ** (61 - n_entries.bit_length())


def _compute_entrywise_risk(
    scores: Tensor, mask: Tensor, weights: Tensor, base: str, is_reweighted: bool
) -> tuple[Tensor, Tensor]:
    """Compute Eq. 11 if `is_reweighted`, and otherwise Eq. 6."""
    positive_counts = mask.sum(dim=2)
    positive_total = (weights * positive_counts).sum(dim=1, keepdim=True)
    negative_total = (weights * (mask.shape[2] - positive_counts)).sum(dim=1, keepdim=True)
    if not is_reweighted:
        positive_total = negative_total = positive_total + negative_total
    unit = 1 / math.log(2) if base == "logistic" else 1.0
    positive_weights = unit * weights / positive_total.where(positive_total > 0, 1)
    negative_weights = unit * weights / negative_total.where(negative_total > 0, 1)
    entry_weights = torch.where(mask, positive_weights[..., None], negative_weights[..., None])

    margins = torch.where(mask, scores, -scores)
    if base == "logistic":
        losses = -logsigmoid(margins)
        derivatives = torch.sigmoid(-margins)
    else:
        losses = (1 - margins).clamp(min=0)
        derivatives = losses.sign()
    derivatives *= entry_weights
    values = (losses * entry_weights).sum(dim=2).double().sum(dim=1)
    return values, torch.where(mask, -derivatives, derivatives)


def _compute_pairwise_hinge_risk(
    scores: Tensor, mask: Tensor, weights: Tensor, mass_scale: float
) -> tuple[Tensor, Tensor]:
    """Compute Eq. 5 for the hinge base exactly, by sorting.

    A positive's key is its score minus 1, and a negative's key is its score. A pair's loss is the
    distance by which the negative's key exceeds the positive's.
    """
    shape = scores.shape
    masses = (weights * mass_scale).long()[..., None].expand(shape).flatten(1)
    is_positive = mask.flatten(1)
    wide_scores = scores.flatten(1).double()
    is_defined = (torch.where(is_positive, -wide_scores, wide_scores) < math.inf).all(dim=1)
    # Subtracting 1 leaves a huge score unchanged, but a tie with it must still have a loss.
    predecessors = wide_scores.nextafter(wide_scores.new_full((), -math.inf))
    keys = torch.where(is_positive, (wide_scores - 1).minimum(predecessors), wide_scores)
    sorted_keys, order = keys.sort(dim=1)

    # Column i of each table is the fraction of its class's mass at ranks below i, or from i on.
    positive_sums = accumulate_masses((masses * is_positive).gather(1, order))
    negative_sums = accumulate_masses((masses * ~is_positive).gather(1, order))
    positive_total = positive_sums[:, -1:].clamp(min=1).double()
    negative_total = negative_sums[:, -1:].clamp(min=1).double()
    positives_below = positive_sums / positive_total
    negatives_above = (negative_sums[:, -1:] - negative_sums) / negative_total

    # Each interval between adjacent keys adds its length to every pair that spans it.
    spanning_pairs = (positives_below * negatives_above)[:, 1:-1]
    interval_losses = spanning_pairs * sorted_keys.diff(dim=1)
    values = interval_losses.where(spanning_pairs > 0, 0).sum(dim=1)

    tie_starts = torch.searchsorted(sorted_keys, keys, side="left")
    tie_stops = torch.searchsorted(sorted_keys, keys, side="right")
    gradient = masses * torch.where(
        is_positive,
        -negatives_above.gather(1, tie_stops) / positive_total,
        positives_below.gather(1, tie_starts) / negative_total,
    )
    # Correct for the rounding of the positives' keys.
    rounding_losses = gradient * (wide_scores - keys - 1)
    values += rounding_losses.where(gradient < 0, 0).sum(dim=1)
    gradient = gradient.where(is_defined[:, None], math.nan)
    return values.where(is_defined, math.nan), gradient.to(scores.dtype).view(shape)


def accumulate_masses(masses: Tensor) -> Tensor:
    """Return the cumulative sums of integer `masses` along the last axis, starting with 0."""
    # One flat scan uses the whole GPU, where a scan of each row would use one block for the row.
    # The flat sums may wrap around, which leaves their differences exact.
    padded = torch.nn.functional.pad(masses, (1, 0))
    sums = padded.flatten().cumsum(0).view(padded.shape)
    return sums - sums[..., :1]
