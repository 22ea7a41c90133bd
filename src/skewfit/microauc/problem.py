"""The input and the result that the linear, kernel and network trainers have in common."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from skewfit.evaluation.folds import Split
from skewfit.evaluation.metrics import micro_auc
from skewfit.microauc.devices import CPU, Array, Device, placed
from skewfit.microauc.rows import Rows
from skewfit.models.arrays import Codes, Mask, Matrix
from skewfit.models.tabular.scaling import Ranks
from skewfit.models.tabular.scorers import Scorer
from skewfit.progress import Progress

if TYPE_CHECKING:
    from skewfit.microauc.device_metrics import DeviceMicroAUC


class SplitScores(NamedTuple):
    """The mean Micro-AUC over the splits, and the scores of each split's validation rows."""

    micro_auc: float
    scores: list[Array]


@dataclass(frozen=True)
class Labels:
    """Which entries of the label matrix are positive, and how much each row counts."""

    mask: Mask
    weights: Matrix | None = None
    """They average about 1. None stands for equal weights."""

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.mask[rows], None if self.weights is None else self.weights[rows])

    def on(self, device: Device) -> tuple[Array, Array | None]:
        """Return the mask and the weights on a device."""
        weights = None if self.weights is None else placed(self.weights, device, "float32")
        return placed(self.mask, device), weights

    def get_training_weights(self, train: Codes | None) -> Matrix:
        """Return each row's weight, with 0 for any row outside `train`."""
        weights = np.ones(len(self.mask)) if self.weights is None else self.weights
        if train is None:
            return weights
        training_weights = np.zeros_like(weights)
        training_weights[train] = weights[train]
        return training_weights

    @cached_property
    def shares(self) -> Matrix:
        """The weighted fraction of the rows that has each label."""
        if self.weights is None:
            return self.mask.sum(axis=0, dtype=np.uint32) / len(self.mask)
        return np.einsum("i,ik->k", self.weights, self.mask) / self.weights.sum()

    def prior_scores(self, loss: str) -> Matrix:
        """Return each label's smoothed log-odds: about the best scores that ignore the features."""
        shares = (len(self.mask) * self.shares + 0.5) / (len(self.mask) + 1)
        # The other losses weigh positives and negatives alike.
        centre = 0.5 if loss == "univariate" else shares.mean()
        return special.logit(shares) - special.logit(centre)


@dataclass(frozen=True)
class Problem:
    """Scaled training rows, their labels, and the settings that every trainer uses."""

    rows: Rows
    labels: Labels
    splits: list[Split]
    loss: str
    base: str
    weight_decay: float | None
    """If None, the trainer chooses it on the splits."""
    max_iter: int
    tol: float
    device: Device
    seed: int
    progress: Progress
    deadline: float
    """When the fit should be done, on the monotonic clock."""
    began: float = field(default_factory=time.monotonic)

    @property
    def is_late(self) -> bool:
        """Whether a search must end now, to leave time for the fit on all rows."""
        now = time.monotonic()
        return now + (now - self.began) / max(len(self.splits), 1) > self.deadline

    @cached_property
    def device_labels(self) -> tuple[Array, Array | None]:
        """The mask and the weights of all rows, on the training device."""
        return self.labels.on(self.device)

    def compute_prior_scores(self, train: Codes | None) -> Array:
        """Return the prior scores of the rows `train`, or of all rows, on the training device."""
        labels = self.labels if train is None else self.labels[train]
        return placed(labels.prior_scores(self.loss), self.device, "float32")

    def working_rows(self) -> Rows:
        """Return the rows in float32, on the training device."""
        return self.rows.to(self.device, "float32")

    def validate(self, scores: list[Array]) -> SplitScores:
        """Compute the mean Micro-AUC, given the scores of each split's validation rows."""
        if not scores:
            return SplitScores(float("nan"), scores)
        if self.device == CPU:
            held_out = (self.labels[split.validation] for split in self.splits)
            aucs = [
                micro_auc(labels.mask, part, sample_weight=labels.weights)
                for labels, part in zip(held_out, scores, strict=True)
            ]
            return SplitScores(float(np.mean(aucs)), scores)
        pairs = zip(self._device_metrics, scores, strict=True)
        mean_auc = float(sum(metric.compute(part) for metric, part in pairs)) / len(scores)
        if np.isnan(mean_auc):
            raise ValueError("Scores contain NaN or infinity.")
        return SplitScores(mean_auc, scores)

    @cached_property
    def _device_metrics(self) -> list["DeviceMicroAUC"]:
        from skewfit.microauc.device_metrics import DeviceMicroAUC  # It imports torch.

        return [DeviceMicroAUC(*self.labels[s.validation].on(self.device)) for s in self.splits]


@dataclass(frozen=True)
class Fit:
    """A model trained on all rows, with the weight decay that was chosen and how it validated."""

    scorer: Scorer
    weight_decay: float
    validation: SplitScores
    n_iter: int
    converged: bool
    ranks: Ranks | None = None
    """If given, the model takes the columns' ranks in place of their values."""
