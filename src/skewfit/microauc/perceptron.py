"""The linear model and the MLP as networks in training, with their gradients written out.

A step on a small batch takes less time than autograd's bookkeeping for it would.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from skewfit.microauc.descent import Batch, Descent
from skewfit.microauc.devices import CPU, Array, library, on_host, placed
from skewfit.microauc.optimisers import AdamW, Momentum
from skewfit.microauc.problem import Problem
from skewfit.microauc.risks import SingleBlock, Targets, risk_function
from skewfit.microauc.rows import Rows
from skewfit.models.tabular.scorers import LinearScorer, Perceptron, Scorer

_DROPOUT = 0.4
_BLOCK_ROWS = 1024
_DEVICE_BLOCK_ROWS = 16_384

Layer = tuple[Array, Array]
"""A matrix and its bias."""


class Layers:
    """Linear layers with ReLU between them, as in Appendix C.1. One vector holds all the weights.

    Outside the paper's recipe, hidden units drop out, and the last bias starts at the labels' odds.
    """

    def __init__(
        self, hidden: Sequence[int], problem: Problem, descent: Descent, weight_decay: float
    ) -> None:
        widths = [problem.rows.shape[1], *hidden, problem.labels.mask.shape[1]]
        self._shapes, self._risk = list(pairwise(widths)), risk_function(problem.loss, problem.base)
        self._rng = rng = np.random.default_rng([problem.seed, 1])
        matrices = [rng.uniform(-1, 1, n * m) / math.sqrt(n) for n, m in self._shapes]
        biases: list[Array] = [rng.uniform(-1, 1, m) / math.sqrt(n) for n, m in self._shapes]
        if descent.is_papers:
            self.dropout = 0.0
        else:
            self.dropout = _DROPOUT
            biases[-1] = problem.labels.prior_scores(problem.loss)
        self.weights = placed(np.concatenate(matrices + biases), problem.device, "float32")
        self._result = self.weights if descent.is_papers else 1 * self.weights
        self.n_decayed = sum(map(len, matrices))
        if problem.device == CPU:  # On a device, `StackedTrainer` takes the steps.
            self._gradient = 0 * self.weights
            self._layers = self.split_parameters(self.weights)
            self._layer_gradients = self.split_parameters(self._gradient)
            settings = self.weights, descent.learning_rate, weight_decay
            is_papers = descent.is_papers
            self._optimiser = Momentum(*settings) if is_papers else AdamW(*settings, self.n_decayed)

    def move_weights(self, weights: Array) -> None:
        """Use `weights`, which holds the same values, in place of this network's vector."""
        if self._result is self.weights:
            self._result = weights
        self.weights = weights

    def train(self, batches: Iterable[Batch]) -> None:
        for rows, mask, weights in batches:
            compute_gradient = partial(self._compute_gradient, Targets(mask, weights))
            backpropagate(
                rows, self._layers, self._layer_gradients, self._compute_gates, compute_gradient
            )
            self._optimiser.step(self._gradient)

    def average(self, share: float) -> None:
        self._result += share * (self.weights - self._result)

    def is_finite(self) -> bool:
        return bool(abs(self.weights).max() < math.inf)

    def scores(self, rows: Rows) -> Array:
        (first, *others), blocks = self.split_parameters(self._result), []
        for block in rows.blocks(_BLOCK_ROWS if rows.device == CPU else _DEVICE_BLOCK_ROWS):
            values = block.affine(*first)
            for matrix, bias in others:
                values = values.clip(min=0) @ matrix + bias
            blocks.append(values)
        return library(rows.device).vstack(blocks)

    def scorer(self, shift: float) -> Scorer:
        *inner, (matrix, bias) = self.split_parameters(on_host(self._result))
        last = LinearScorer(matrix, bias + shift)
        return Perceptron([*(LinearScorer(*layer) for layer in inner), last]) if inner else last

    def split_parameters(self, flat: Array) -> list[Layer]:
        """Return views of the layers in a vector, or in a stack of them. Matrices come first."""
        stack = flat.shape[:-1]
        matrix_shapes = [(*stack, *shape) for shape in self._shapes]
        bias_shapes = [(*stack, 1, width) if stack else (width,) for _, width in self._shapes]
        sizes = [math.prod(shape) for shape in self._shapes] + [width for _, width in self._shapes]
        bounds = pairwise(np.cumsum([0, *sizes]))
        parts = [
            flat[..., start:stop].reshape(shape)
            for (start, stop), shape in zip(bounds, matrix_shapes + bias_shapes, strict=True)
        ]
        return list(zip(parts[: len(self._shapes)], parts[len(self._shapes) :], strict=True))

    def _compute_gradient(self, targets: Targets, scores: Array) -> Array:
        block = SingleBlock(scores, targets, needs_value=False)
        self._risk(block)
        return block.gradient

    def _compute_gates(self, layer: int, values: Array) -> Array:
        is_active = values > 0
        if self.dropout:
            size = values.size  # Each raw number gives four draws.
            draws = self._rng.bit_generator.random_raw(size // 4 + 1).view(np.uint16)[:size]
            is_active &= draws.reshape(values.shape) >= round(self.dropout * 2**16)
        gates = is_active.astype(np.float32)
        gates *= 1 / (1 - self.dropout)
        return gates


def backpropagate(
    rows: Rows,
    layers: Sequence[Layer],
    gradients: Sequence[Layer],
    compute_gates: Callable[[int, Array], Array],
    compute_gradient: Callable[[Array], Array],
) -> None:
    """Fill `gradients` with the gradient of a batch's risk, for one network or for a stack.

    `compute_gates` returns the factors that ReLU and dropout apply to a hidden layer's values.
    `compute_gradient` returns the risk's gradient with respect to the scores.
    """
    values = rows.affine(*layers[0])
    hidden = []
    for layer, (matrix, bias) in enumerate(layers[1:]):
        gates = compute_gates(layer, values)
        values *= gates
        hidden.append((values, gates))
        values = values @ matrix
        values += bias

    upstream = compute_gradient(values)
    xp = library(rows.device)
    for layer in reversed(range(len(layers))):
        matrix_gradient, bias_gradient = gradients[layer]
        bias_gradient[...] = upstream.sum(-2).reshape(bias_gradient.shape)
        if layer == 0:
            matrix_gradient[...] = rows.transpose_times(upstream)
        else:
            inputs, gates = hidden[layer - 1]
            xp.matmul(inputs.mT, upstream, out=matrix_gradient)
            upstream = upstream @ layers[layer][0].mT
            upstream *= gates
