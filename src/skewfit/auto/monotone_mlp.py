"""Fitting a small MLP whose weights' signs make it monotone: the smooth candidate for `monotone`.

Half of the hidden units rise with each constrained feature and add to the score. The others fall
with it and subtract. So the score can bend both ways, and never turns back.
"""

import time
from functools import partial

import numpy as np
from scipy import optimize, special

from skewfit.evaluation.folds import HeldOut, Split
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.scorers import LinearScorer, Perceptron
from skewfit.workers import in_threads, single_threaded

_N_UNITS = 32
_MOST_STEPS = 150
_WEIGHT_DECAYS = (16.0, 8.0, 4.0, 2.0, 1.0, 0.5)  # Against the summed log loss.


def fit_monotone_mlp(
    X: Matrix,
    y: Codes,
    weights: Matrix,
    splits: list[Split],
    directions: Codes,
    *,
    seed: int,
    n_threads: int,
    seconds: float,
) -> tuple[Perceptron, HeldOut]:
    """Return the mean of one network for each split, and their out-of-fold probabilities.

    The weight decay falls for as long as validation gains and time is left. Rows of weight 0 are
    only predicted.
    """
    deadline, tried = time.monotonic() + seconds, list[tuple[float, list[Perceptron], Matrix]]()
    scored = np.concatenate([validation for _, validation in splits])
    samples = [train[weights[train] > 0] for train, _ in splits]
    for decay in _WEIGHT_DECAYS:
        fits = [
            partial(_fit, X[at], y[at], weights[at], directions, decay, seed + fold)
            for fold, at in enumerate(samples)
        ]
        with single_threaded():
            networks = list(in_threads(fits, n_threads))
        probabilities = np.vstack(
            [own.predict_proba(X[at]) for own, (_, at) in zip(networks, splits, strict=True)]
        )
        loss = -weights[scored] @ np.log(probabilities[np.arange(len(scored)), y[scored]] + 1e-12)
        if tried and loss >= tried[-1][0]:
            break
        tried.append((loss, networks, probabilities))
        if time.monotonic() > deadline:
            break
    _, networks, probabilities = tried[-1]
    return _mean_of(networks), HeldOut(scored, probabilities)


def _fit(
    X: Matrix, y: Codes, weights: Matrix, directions: Codes, decay: float, seed: int
) -> Perceptron:
    """Minimise the log loss by L-BFGS-B, whose bounds keep the signs."""
    sides, free = np.resize([1.0, -1.0], _N_UNITS), np.zeros(_N_UNITS)
    signs = np.r_[np.outer(directions, sides).ravel(), free, sides, 0]
    decays = decay * np.r_[np.ones(X.shape[1] * _N_UNITS), free, np.ones(_N_UNITS), 0]

    def network(flat: Matrix) -> Perceptron:
        hidden = flat[: -_N_UNITS - 1].reshape(-1, _N_UNITS)
        output = LinearScorer(flat[-_N_UNITS - 1 : -1, None], flat[-1:])
        return Perceptron([LinearScorer(hidden[:-1], hidden[-1]), output])

    def loss(flat: Matrix) -> tuple[float, Matrix]:
        hidden, output = network(flat).layers
        units = (X @ hidden.weights + hidden.bias).clip(min=0)
        logits = units @ output.weights[:, 0] + output.bias
        errors = weights * (special.expit(logits) - y)
        back = errors[:, None] * output.weights.T * (units > 0)
        gradient = np.r_[(X.T @ back).ravel(), back.sum(axis=0), errors @ units, errors.sum()]
        value = weights @ (np.logaddexp(0, logits) - y * logits) + decays @ flat**2 / 2
        return value / len(y), (gradient + decays * flat) / len(y)

    start = np.random.default_rng(seed).normal(scale=0.25, size=len(signs))
    start[: X.shape[1] * _N_UNITS] *= 2 / np.sqrt(X.shape[1])
    start[-1] = special.logit((weights @ y + 1) / (weights.sum() + 2))
    start = np.where(signs, np.abs(start) * signs, start)
    bounds = optimize.Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    options = {"maxiter": _MOST_STEPS}
    return network(optimize.minimize(loss, start, jac=True, bounds=bounds, options=options).x)


def _mean_of(networks: list[Perceptron]) -> Perceptron:
    """Return one wide network whose score is the mean of theirs."""
    hidden, output = zip(*(network.layers for network in networks), strict=True)
    first = LinearScorer(
        np.hstack([own.weights for own in hidden]), np.hstack([own.bias for own in hidden])
    )
    weights = np.vstack([own.weights for own in output]) / len(networks)
    return Perceptron([first, LinearScorer(weights, np.mean([own.bias for own in output], axis=0))])
