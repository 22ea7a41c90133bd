"""Training a torch module: a user's own on feature rows, or an image network."""

import copy
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from skewfit.microauc.descent import Batch, Descent
from skewfit.microauc.losses import LOSS_MODULES
from skewfit.microauc.optimisers import MOMENTUM
from skewfit.microauc.problem import Problem
from skewfit.microauc.rows import Rows
from skewfit.models.networks.layers import BLOCK_ROWS, UserModule
from skewfit.models.tabular.scorers import NetworkScorer


class UserNetwork:
    """A float32 copy of a user's module in training, with one of torch's optimisers."""

    def __init__(
        self, module: nn.Module, problem: Problem, descent: Descent, weight_decay: float
    ) -> None:
        wrapped = UserModule(copy.deepcopy(module).float(), problem.labels.mask.shape[1])
        self._network = self._result = wrapped.to(problem.device)
        self._loss = LOSS_MODULES[problem.loss](problem.base)
        weights = list(self._network.parameters())
        shared: dict[str, Any] = {"lr": descent.learning_rate, "weight_decay": weight_decay}
        self._optimiser: torch.optim.Optimizer
        if descent.is_papers:
            self._optimiser = torch.optim.SGD(weights, momentum=MOMENTUM, fused=True, **shared)
        else:
            groups: list[dict[str, Any]] = [
                {"params": [w for w in weights if w.ndim > 1]},
                {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
            ]
            self._optimiser = torch.optim.AdamW(groups, fused=True, **shared)
            self._result = copy.deepcopy(self._network)

    @torch.enable_grad()
    def train(self, batches: Iterable[Batch]) -> None:
        examples = ((rows.dense(), mask, weights) for rows, mask, weights in batches)
        train_epoch(self._network, examples, self._loss, self._optimiser, nullcontext())

    def average(self, share: float) -> None:
        latest = self._network.state_dict()
        for name, mean in self._result.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(latest[name], share)
            else:
                mean.copy_(latest[name])

    def is_finite(self) -> bool:
        return all(weight.isfinite().all() for weight in self._network.parameters())

    def scores(self, rows: Rows) -> Tensor:
        return self._result.scores(block.dense() for block in rows.blocks(BLOCK_ROWS))

    def scorer(self, shift: float) -> NetworkScorer:
        self._result.zero_grad()
        return NetworkScorer(self._result.cpu().double(), shift)


def train_epoch(
    network: nn.Module,
    batches: Iterable[tuple[Any, ...]],
    loss: nn.Module,
    optimiser: torch.optim.Optimizer,
    generator: AbstractContextManager[Any],
) -> None:
    """Take one optimiser step for each batch of inputs, targets and perhaps weights.

    The forward pass runs within `generator`, which is where dropout draws its random numbers.
    """
    network.train()
    for inputs, *targets in batches:
        optimiser.zero_grad()
        with generator:
            scores = network(inputs)
        loss(scores, *targets).backward()
        optimiser.step()
