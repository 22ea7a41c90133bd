"""The three surrogate losses of Section 3.1, as torch modules."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from skewfit.evaluation.labels import CODING_ERROR, positive_mask
from skewfit.microauc import BASES
from skewfit.microauc.device_risks import compute_risks, compute_risks_on_host

_WEIGHT_ERROR = "sample_weight must have a weight of 0 or more for each row."


class _SurrogateLoss(nn.Module):
    """A torch module around the risk that `name` selects."""

    name: str

    def __init__(self, base: str = "logistic") -> None:
        super().__init__()
        if base not in BASES:
            raise ValueError(f"base must be one of {BASES}, not {base!r}.")
        self.base = base

    def forward(
        self, scores: Tensor, targets: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        """Return the loss of a batch.

        Parameters
        ----------
        scores : Tensor of shape (n_samples, n_labels)
            Floating-point scores, with no sigmoid applied. Any other shape works too. A negative at
            −inf, or a positive at +inf, has no loss.
        targets : Tensor of the same shape
            The true labels, coded as 0/1, ±1 or bool.
        sample_weight : Tensor of shape (n_samples,), default=None
            A weight of 2 counts as two copies of the row. No weight may be negative.

        Returns
        -------
        loss : Tensor of shape ()
            In float64 for float64 scores, and otherwise in float32. It has no second derivative.
        """
        if scores.is_mps:  # The sums need float64, which Apple's GPUs lack.
            return self.forward(scores.cpu(), targets, sample_weight).to(scores.device)
        targets = torch.as_tensor(targets, device=scores.device)
        if scores.shape != targets.shape:
            raise ValueError(
                f"Scores have shape {tuple(scores.shape)}, "
                f"but targets have shape {tuple(targets.shape)}."
            )
        if not scores.is_floating_point():
            raise TypeError(f"Scores must be floating-point, not {scores.dtype}.")
        if scores.dtype != torch.float64:
            scores = scores.float()  # Half precision cannot hold a gradient of 1/nK.
        if sample_weight is not None:
            sample_weight = torch.as_tensor(sample_weight).detach().to(scores)
            if sample_weight.shape != scores.shape[:1]:
                raise ValueError(_WEIGHT_ERROR)
        return _RiskFunction.apply(scores, targets.detach(), sample_weight, self.name, self.base)

    def extra_repr(self) -> str:
        return f"base={self.base!r}"


class PairwiseLoss(_SurrogateLoss):
    """The mean of ℓ(positive score − negative score) over all such pairs in a batch's matrix.

    It bounds 1 − Micro-AUC from above. Every pair counts, yet time and memory are about linear in
    the number of entries. A batch without a positive or without a negative has no pairs, and its
    loss and gradient are zero.

    Parameters
    ----------
    base : {"logistic", "hinge"}, default="logistic"
        The penalty ℓ(t) on a margin t: log₂(1 + e⁻ᵗ) or max(0, 1 − t).

    References
    ----------
    "Matrix-wise Class Imbalance Matters: On the Generalization of Micro-AUC in Multi-label
    Learning", Eq. 5.

    Examples
    --------
    >>> import torch
    >>> from skewfit.losses import PairwiseLoss
    >>> scores = torch.tensor([[0.5, 0.0, -2.0]], requires_grad=True)
    >>> loss = PairwiseLoss(base="hinge")(scores, torch.tensor([[1, 0, 0]]))
    >>> loss.backward()
    >>> round(loss.item(), 4), scores.grad
    (0.25, tensor([[-0.5000,  0.5000,  0.0000]]))
    """

    name = "pairwise"


class ReweightedLoss(_SurrogateLoss):
    """The mean of ℓ(score) over the positives, plus the mean of ℓ(−score) over the negatives.

    However rare the positives are, together they weigh as much as the negatives. If a batch has no
    positive or no negative, that term is zero.

    Parameters
    ----------
    base : {"logistic", "hinge"}, default="logistic"
        The penalty ℓ(t) on a margin t: log₂(1 + e⁻ᵗ) or max(0, 1 − t).

    References
    ----------
    "Matrix-wise Class Imbalance Matters: On the Generalization of Micro-AUC in Multi-label
    Learning", Eq. 11.

    Examples
    --------
    >>> import torch
    >>> from skewfit.losses import ReweightedLoss
    >>> scores = torch.tensor([[0.5, 0.0, -2.0]], requires_grad=True)
    >>> loss = ReweightedLoss(base="hinge")(scores, torch.tensor([[1, 0, 0]]))
    >>> loss.backward()
    >>> round(loss.item(), 4), scores.grad
    (1.0, tensor([[-1.0000,  0.5000,  0.0000]]))
    """

    name = "reweighted"


class UnivariateLoss(_SurrogateLoss):
    """The mean over all entries of ℓ(score) for a positive and ℓ(−score) for a negative.

    With the logistic base it is binary cross-entropy, in bits.

    Parameters
    ----------
    base : {"logistic", "hinge"}, default="logistic"
        The penalty ℓ(t) on a margin t: log₂(1 + e⁻ᵗ) or max(0, 1 − t).

    References
    ----------
    "Matrix-wise Class Imbalance Matters: On the Generalization of Micro-AUC in Multi-label
    Learning", Eq. 6.

    Examples
    --------
    >>> import torch
    >>> from skewfit.losses import UnivariateLoss
    >>> scores = torch.tensor([[0.5, 0.0, -2.0]], requires_grad=True)
    >>> loss = UnivariateLoss(base="hinge")(scores, torch.tensor([[1, 0, 0]]))
    >>> loss.backward()
    >>> round(loss.item(), 4), scores.grad
    (0.5, tensor([[-0.3333,  0.3333,  0.0000]]))
    """

    name = "univariate"


LOSS_MODULES = {loss.name: loss for loss in (PairwiseLoss, UnivariateLoss, ReweightedLoss)}


def evaluate_risk(
    scores: Tensor, targets: Tensor, sample_weight: Tensor | None, loss: str, base: str
) -> tuple[Tensor, Tensor]:
    """Check the values of `targets` and `sample_weight`, and return the risk and its gradient."""
    mask = _convert_to_mask(targets)
    if sample_weight is None:
        weights = None
        shape = (1, 1, scores.numel())
    else:
        _check_condition((sample_weight >= 0).all(), _WEIGHT_ERROR)
        weights = sample_weight[None]
        shape = (1, len(scores), scores.shape[1:].numel())
    compute = compute_risks_on_host if scores.is_cpu else compute_risks
    values, gradient = compute(scores.reshape(shape), mask.reshape(shape), weights, loss, base)
    return values[0].to(scores.dtype, copy=True), gradient.reshape(scores.shape).contiguous()


# As an operator, the risk is one node of a compiled graph, and torch.compile does not trace it.
_risk_operator = torch.library.custom_op("skewfit::risk", evaluate_risk, mutates_args=())


@_risk_operator.register_fake
def _allocate_outputs(scores: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return scores.new_empty(()), scores.new_empty(scores.shape)


class _RiskFunction(torch.autograd.Function):
    """Gives autograd a risk. The risk computes its own gradient, so `backward` only scales it."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, targets: Tensor, weights: Tensor | None, loss: str, base: str
    ) -> Tensor:
        # Dispatching the operator costs as much as the loss of a small batch.
        needs_operator = torch.compiler.is_compiling() or scores.is_meta
        evaluate = _risk_operator if needs_operator else evaluate_risk
        value, gradient = evaluate(scores, targets, weights, loss, base)
        ctx.save_for_backward(gradient)
        return value

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None, None]:
        return ctx.saved_tensors[0] * upstream, None, None, None, None


def _convert_to_mask(targets: Tensor) -> Tensor:
    if targets.dtype == torch.bool:
        return targets
    if targets.is_cpu and targets.dtype != torch.bfloat16:
        return torch.as_tensor(positive_mask(targets.numpy()))
    mask = targets == 1
    is_zero_one = (mask | (targets == 0)).all()
    is_signed = (mask | (targets == -1)).all()
    _check_condition(is_zero_one | is_signed, CODING_ERROR)
    return mask


def _check_condition(condition: Tensor, message: str) -> None:
    """Raise ValueError unless `condition` is true. On a GPU, use a device-side assertion."""
    if not condition.is_cpu:
        torch._assert_async(condition, message)
    elif not condition:
        raise ValueError(message)
