"""AdamW and SGD with momentum, as torch defines them, for one vector of weights or for a stack.

Each rule is written once, in arithmetic that suits both a number and an array. The CPU runs it
compiled, in one pass over the weights, and a GPU runs it on whole tensors.
"""

from typing import Any

import numpy as np

from skewfit.compiling import compiled, inner
from skewfit.microauc.devices import Array

MOMENTUM = 0.9
_BETA_1, _BETA_2, _EPSILON, _HALF = map(np.float32, (0.9, 0.999, 1e-8, 0.5))
_REST_1, _REST_2 = map(np.float32, (0.1, 0.001))
_MOMENTUM = np.float32(MOMENTUM)
_NEGLIGIBLE = np.float32(1e-30)  # Smaller values lead to subnormal floats, which are slow.

_FAST = {"afn", "contract", "ninf", "nsz"}  # So that the power of a half becomes a root.
_compiled, _inner = compiled(fastmath=_FAST), inner(fastmath=_FAST)


class AdamW:
    """Adam with decoupled weight decay, which acts on the first `n_decayed` weights."""

    def __init__(self, weights: Array, rate: float, weight_decay: float, n_decayed: int) -> None:
        self._state, self._n_steps = (weights, 0 * weights, 0 * weights), 0
        self._rate, self._shrinking, self._n_decayed = rate, 1 - rate * weight_decay, n_decayed

    def step(self, gradient: Array) -> None:
        self._n_steps += 1
        weights, mean, square = self._state
        weights[: self._n_decayed] *= self._shrinking
        rate, floor = _correct_bias(self._rate, self._n_steps)
        _adam_each(weights, mean, square, gradient, np.float32(rate), np.float32(floor))


class Momentum:
    """SGD with momentum, whose weight decay acts on every weight."""

    def __init__(self, weights: Array, rate: float, weight_decay: float) -> None:
        self._state = weights, 0 * weights
        self._settings = np.float32(rate), np.float32(weight_decay)

    def step(self, gradient: Array) -> None:
        _momentum_each(*self._state, gradient, *self._settings)


class StackedAdamW:
    """`AdamW` on a tensor with a row for each model. `weight_decays` is a column."""

    def __init__(self, weights: Array, rate: float, weight_decays: Array, n_decayed: int) -> None:
        self._state = weights, 0 * weights, 0 * weights
        self._decayed_weights = weights[:, :n_decayed]
        self._shrinking = 1 - rate * weight_decays
        self._rate = rate
        self._n_steps = weights.new_zeros(()).double()  # On the device, for CUDA graphs.

    def step(self, gradient: Array) -> None:
        self._n_steps += 1
        self._decayed_weights *= self._shrinking
        settings = _correct_bias(self._rate, self._n_steps)
        _assign_all(self._state, _adam.py_func(*self._state, gradient, *settings))


class StackedMomentum:
    """`Momentum` on a tensor with a row for each model. `weight_decays` is a column."""

    def __init__(self, weights: Array, rate: float, weight_decays: Array) -> None:
        self._state = weights, 0 * weights
        self._settings = rate, weight_decays

    def step(self, gradient: Array) -> None:
        _assign_all(self._state, _momentum.py_func(*self._state, gradient, *self._settings))


def _assign_all(tensors: tuple[Array, ...], values: tuple[Array, ...]) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        tensor.copy_(value)


def _correct_bias(rate: float, n_steps: Array) -> tuple[Array, Array]:
    """Return Adam's learning rate and ε at step `n_steps`, with both bias corrections applied."""
    correction = (1 - float(_BETA_2) ** n_steps) ** 0.5
    return rate * correction / (1 - float(_BETA_1) ** n_steps), correction * float(_EPSILON)


@_inner
def _adam(weight: Any, mean: Any, square: Any, slope: Any, rate: Any, floor: Any) -> Any:
    mean, square = mean * _BETA_1 + slope * _REST_1, square * _BETA_2 + slope * slope * _REST_2
    return weight - mean * rate / (square**_HALF + floor), mean, square


@_inner
def _momentum(weight: Any, velocity: Any, slope: Any, rate: Any, decay: Any) -> Any:
    velocity = velocity * _MOMENTUM + slope + weight * decay
    return weight - velocity * rate, velocity


@_compiled
def _adam_each(weights: Any, mean: Any, square: Any, slopes: Any, rate: Any, floor: Any) -> None:
    for i in range(len(weights)):
        new = _adam(weights[i], mean[i], square[i], slopes[i], rate, floor)
        weights[i], mean[i], square[i] = _flushed(new[0]), _flushed(new[1]), _flushed(new[2])


@_compiled
def _momentum_each(weights: Any, velocity: Any, slopes: Any, rate: Any, decay: Any) -> None:
    for i in range(len(weights)):
        new = _momentum(weights[i], velocity[i], slopes[i], rate, decay)
        weights[i], velocity[i] = _flushed(new[0]), _flushed(new[1])


@_inner
def _flushed(value: Any) -> Any:
    return np.float32(0) if abs(value) < _NEGLIGIBLE else value
