"""Training the networks of several splits and weight decays as one stacked model on a device."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from skewfit.cuda_graphs import CapturedStep
from skewfit.device import get_free_memory
from skewfit.microauc.descent import Descent, Run
from skewfit.microauc.device_risks import compute_risks, is_capturable
from skewfit.microauc.devices import placed
from skewfit.microauc.optimisers import StackedAdamW, StackedMomentum
from skewfit.microauc.perceptron import Layers, backpropagate
from skewfit.microauc.problem import Problem
from skewfit.microauc.rows import DenseRows

_PADDING_INDEX = -1
_BYTES_PER_VALUE = 64  # A weight or a batch's value, with its optimizer state and temporaries.


def enable_stacking(descent: Descent, problem: Problem, hidden: Sequence[int]) -> Descent:
    """Return `descent` with a `StackedTrainer` for as many runs as the free memory holds."""
    widths = [problem.rows.shape[1], *hidden, problem.labels.mask.shape[1]]
    n_weights = sum(n_inputs * n_outputs for n_inputs, n_outputs in pairwise(widths))
    run_bytes = _BYTES_PER_VALUE * (n_weights + descent.batch_size * sum(widths))
    max_runs = get_free_memory(problem.device) // run_bytes
    return replace(descent, stack=StackedTrainer, max_stacked_runs=max_runs)


class StackedTrainer:
    """Takes a step of every run with batched products. The runs have equally many batches.

    A step reads only fixed buffers and never waits for the device, so it is a CUDA graph.
    """

    def __init__(self, problem: Problem, descent: Descent, runs: Sequence[Run]) -> None:
        self._problem = problem
        self._runs = runs
        device = problem.device
        networks = [run.network for run in runs if isinstance(run.network, Layers)]
        weights = torch.stack([network.weights for network in networks])
        for network, row in zip(networks, weights, strict=True):
            network.move_weights(row)
        template = networks[0]
        self._dropout = template.dropout
        self._gradient = torch.zeros_like(weights)
        self._layers = template.split_parameters(weights)
        self._layer_gradients = template.split_parameters(self._gradient)
        decays = placed([[run.weight_decay] for run in runs], device, "float32")
        self._optimizer: StackedAdamW | StackedMomentum
        if descent.is_papers:
            self._optimizer = StackedMomentum(weights, descent.learning_rate, decays)
        else:
            rate = descent.learning_rate
            self._optimizer = StackedAdamW(weights, rate, decays, template.n_decayed)

        # The last entry is the weight of `_PADDING_INDEX`.
        row_weights = np.append(problem.labels.get_training_weights(None), 0)
        self._row_weights = placed(row_weights, device, "float32")
        batch_size = max(-(-len(run.train) // run.n_batches) for run in runs)
        self._batch_indices = weights.new_zeros((len(runs), batch_size), dtype=torch.int64)
        self._noise = [
            weights.new_zeros(len(runs), batch_size, bias.shape[-1])
            for _, bias in self._layers[:-1]
        ]
        can_capture = is_capturable(device, problem.loss, problem.base)
        self._captured_step = CapturedStep(device) if can_capture else None
        self._generator: torch.Generator | None = None

    def train_epoch(self) -> None:
        """Take one step for each batch of each run."""
        device = self._problem.device
        self._generator = self._generator or torch.Generator(device).manual_seed(self._problem.seed)
        indices = np.full((self._runs[0].n_batches, *self._batch_indices.shape), _PADDING_INDEX)
        for model, run in enumerate(self._runs):
            for step, batch in enumerate(run.draw_batches()):
                indices[step, model, : len(batch)] = batch
        for batch_indices in placed(indices, device):
            self._batch_indices.copy_(batch_indices)
            for noise in self._noise if self._dropout else ():
                noise.uniform_(generator=self._generator)
            if self._captured_step:
                self._captured_step.run(self.take_step)
            else:
                self.take_step()

    def take_step(self) -> None:
        """Update all models on the batches in `_batch_indices`."""
        rows = DenseRows(self._runs[0].rows.take_dense(self._batch_indices))
        backpropagate(
            rows, self._layers, self._layer_gradients, self._compute_gates, self._compute_gradient
        )
        self._optimizer.step(self._gradient)

    def _compute_gates(self, layer: int, values: Tensor) -> Tensor:
        is_active = (values > 0) & (self._noise[layer] >= self._dropout)
        return is_active.to(values.dtype).div_(1 - self._dropout)

    def _compute_gradient(self, scores: Tensor) -> Tensor:
        problem = self._problem
        mask = problem.device_labels[0][self._batch_indices]
        weights = self._row_weights[self._batch_indices]
        return compute_risks(scores, mask, weights, problem.loss, problem.base)[1]
