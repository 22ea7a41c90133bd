"""Gradient-boosted trees, grown for all folds in step and stopped together.

scikit-learn's booster is several times slower, and can neither sample rows nor share its bins.
"""

import math
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from skewfit.auto.growing import Rules, Sample, Trees, bin_column, grow_trees
from skewfit.evaluation.folds import HeldOut, Split
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.trees import Forest, as_float32, rounded_down
from skewfit.workers import in_threads

_BINNED_ROWS = 100_000  # Plenty to find the quantiles.
_SMALL_ROWS = 8_000
_FEW_FEATURES = 60
_ROUNDS_IN_A_STEP = 10
_PATIENCE = 4  # Steps.
_LEAST_GAIN = 3e-4  # Over that many steps, as a share of the loss of ignoring the features.


class Style(NamedTuple):
    """A kind of booster. The rate and the leaves are those for a small table of two classes."""

    rate: float = 0.04
    n_leaves: int = 10
    feature_share: float = 0.6
    n_bins: int = 254
    random_cuts: bool = False
    most_steps: int = 150


class Boosted(NamedTuple):
    """The mean of the splits' boosters, and what validation showed."""

    forest: Forest
    held_out: HeldOut
    gains: Any
    """How much the splits on each feature lowered the training loss."""


def fit_boosted_trees(
    X: Matrix,
    y: Codes,
    weights: Matrix,
    splits: Sequence[Split],
    by_split: Iterable[Matrix] = (),
    style: Style = Style(),  # noqa: B008
    *,
    seed: int,
    n_threads: int,
    seconds: float,
    directions: Any = (),
) -> Boosted:
    """Boost on each split until their validation loss stops falling, and average the log-odds.

    `by_split` has any further features, of which each split has its own. `directions` has any
    monotone constraints on the features of `X`.
    """
    deadline = time.monotonic() + seconds
    edges, samples = _samples(X, y, weights, splits, by_split, style.n_bins)
    shares = np.bincount(y, weights) / weights.sum()
    bias = np.log(shares) if len(shares) > 2 else special.logit(shares[1:])
    rules = _rules(style, len(X), len(edges), len(bias), directions)
    rows = np.concatenate([split.validation for split in splits])
    odds = [np.exp(bias)[:, None].repeat(len(y), axis=1) for _ in splits]
    steps: list[list[Trees]] = []
    losses: list[float] = []

    while len(steps) < style.most_steps:
        began, seeds = time.monotonic(), np.random.default_rng([seed, len(steps)])
        tasks = [
            partial(grow_trees, sample, rules, _ROUNDS_IN_A_STEP, own, int(seeds.integers(2**31)))
            for sample, own in zip(samples, odds, strict=True)
        ]
        steps.append(list(in_threads(tasks, n_threads)))
        chances = np.hstack([own[:, s.validation] for s, own in zip(splits, odds, strict=True)])
        chances = np.vstack([np.ones((len(shares) - len(bias), len(rows))), chances])
        chances /= chances.sum(axis=0)
        right = chances[y[rows], np.arange(len(rows))]
        losses.append(-np.average(np.log(right), weights=weights[rows]))
        if losses[-1] == min(losses):
            n_kept, held_out = len(steps), HeldOut(rows, chances.T)
        gain = min(losses[:-_PATIENCE], default=math.inf) - min(losses)
        is_late = 2 * time.monotonic() - began > deadline
        if gain < _LEAST_GAIN * special.entr(shares).sum() or is_late:
            break
    trees = Trees(*map(np.vstack, zip(*(t for step in steps[:n_kept] for t in step), strict=True)))
    gains = np.bincount(trees.features.ravel() + 1, trees.gains.ravel(), len(edges) + 1)[1:]
    return Boosted(_forest(trees, edges, bias, len(splits)), held_out, gains)


def _rules(style: Style, n_rows: int, n_features: int, n_outputs: int, directions: Any) -> Rules:
    """More rows carry larger trees and steps. So do more classes, as each costs a tree a round."""
    growth = max(n_rows / _SMALL_ROWS, 1) ** 0.25
    # Few rows cannot tell which of very many features is best.
    n_drawn = min(math.ceil(style.feature_share * n_features), max(n_rows // 10, _FEW_FEATURES))
    return Rules(
        rate=style.rate * min(growth * n_outputs**0.5, 3.75),
        n_leaves=round(style.n_leaves * min(growth, 3.1)),
        fewest_rows=min(5, n_rows // 20 + 1),
        l2=1.0,
        row_share=0.8,
        n_features=max(n_drawn, min(n_features, 4)),
        directions=np.pad(np.array(directions, np.intp), (0, n_features - len(directions))),
        random_cuts=style.random_cuts,
    )


def _samples(
    X: Matrix,
    y: Codes,
    weights: Matrix,
    splits: Sequence[Split],
    by_split: Iterable[Matrix],
    n_bins: int,
) -> tuple[Matrix, list[Sample]]:
    """Return each feature's edges, and each split's binned rows. All splits share the edges."""
    edges = _edges(X, n_bins)
    shared, columns, own_edges = _binned(X, edges), list[Any](), edges[:0]
    for _, own in zip(splits, by_split, strict=False):
        own_edges = own_edges if columns else _edges(own, n_bins)
        columns.append(np.vstack([shared, _binned(own, own_edges)]))
    edges = np.vstack([edges, own_edges])
    gap_bins = np.isfinite(edges).sum(axis=1) + 1
    layouts = [(np.ascontiguousarray(own.T), own) for own in columns or [shared]]
    return edges, [
        Sample(*layouts[number % len(layouts)], gap_bins, y, weights, split.train)
        for number, split in enumerate(splits)
    ]


def _edges(X: Matrix, n_bins: int) -> Matrix:
    """Return the edges between each column's bins, padded with infinity."""
    sample = np.sort(as_float32(X[:: len(X) // _BINNED_ROWS + 1].T).copy(), axis=1)
    is_last_of_a_value = sample[:, :-1] < sample[:, 1:]
    edges = np.full((X.shape[1], n_bins), np.inf)
    for own, ordered, is_last in zip(edges, sample, is_last_of_a_value, strict=True):
        places = is_last.nonzero()[0]
        if len(places) >= n_bins:
            quantiles = np.arange(1, n_bins) * np.count_nonzero(~np.isnan(ordered)) // n_bins
            places = places[np.unique(places.searchsorted(quantiles).clip(max=len(places) - 1))]
        own[: len(places)] = (ordered[places].astype(np.float64) + ordered[places + 1]) / 2
    return edges


def _binned(X: Matrix, edges: Matrix) -> Any:
    """Return each cell's bin, as columns × rows. Gaps come last."""
    bins, n_cuts = np.zeros(X.shape[::-1], np.uint8), np.isfinite(edges).sum(axis=1)
    columns = np.ascontiguousarray(as_float32(X).T)
    for own, column, cuts, n in zip(bins, columns, rounded_down(edges), n_cuts, strict=True):
        bin_column(column, cuts[:n], own)
    return np.where(np.isnan(columns), (n_cuts[:, None] + 1).astype(np.uint8), bins)


def _forest(trees: Trees, edges: Matrix, bias: Matrix, n_splits: int) -> Forest:
    (n_trees, n_nodes), n_outputs = trees.features.shape, len(bias)
    roots = np.arange(n_trees, dtype=np.int32) * n_nodes
    values = np.zeros((n_trees, n_nodes, n_outputs))
    values[np.arange(n_trees), :, np.arange(n_trees) % n_outputs] = trees.values / n_splits
    return Forest(
        roots,
        trees.features.ravel(),
        edges[trees.features, trees.bins].ravel(),
        trees.gaps_go_right.ravel(),
        (trees.left + roots[:, None]).reshape(-1, 1) + np.arange(2, dtype=np.int32),
        values.reshape(-1, n_outputs),
        bias,
        "logistic" if n_outputs == 1 else "softmax",
    )
