"""The three surrogate risks of Section 3.1, each with its gradient.

A risk reads a score matrix in blocks, returns its value, and hands each block its gradient. A
network passes it a batch as one block. The linear solver passes a matrix too large to hold whole.
These are for NumPy arrays, and device_risks.py has the same risks for a GPU.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from skewfit.microauc.pair_sums import Array, logistic_pair_mean, summarise


class Targets:
    """Which entries of one block are positive, in row-major order, and any weights of its rows."""

    def __init__(self, mask: Array, weights: Array | None = None) -> None:
        self.mask = mask.ravel()
        self.weights = weights

    @cached_property
    def totals(self) -> tuple[float, float]:
        """The weight of the positive entries, and that of the negative ones."""
        if self.weights is None:
            n = int(np.count_nonzero(self.mask))
            return float(n), float(len(self.mask) - n)
        counts = np.bincount(self._positive_rows, minlength=len(self.weights))
        n_labels = len(self.mask) // len(self.weights)
        return float(self.weights @ counts), float(self.weights @ (n_labels - counts))

    def weigh(self, values: Array) -> Array:
        """Multiply each entry's value by the weight of its row, in place."""
        if self.weights is not None:
            by_row = values.reshape(len(self.weights), -1)
            by_row *= self.weights[:, None]
        return values

    @cached_property
    def positives(self) -> Array:
        return np.where(self.mask)[0]

    @cached_property
    def positive_weights(self) -> Array:
        if self.weights is None:
            return np.ones_like(self.positives, dtype=np.float32)
        return self.weights[self._positive_rows]

    @property
    def _positive_rows(self) -> Array:
        assert self.weights is not None
        return self.positives // (len(self.mask) // len(self.weights))


class Blocks(Protocol):
    """A score matrix that can be read, block by block, as often as a risk needs."""

    n_positive: float
    """The number of positive entries, with each counted by its weight."""
    n_negative: float
    needs_value: bool
    """If not, only the gradient is wanted, and the risk may return anything."""

    def __iter__(self) -> Iterator[tuple[Array, Targets]]:
        """Yield each block's scores, flat and contiguous, with its targets."""

    def take_gradient(self, block: int, gradient: Array) -> None:
        """Receive the risk's gradient with respect to one block's scores."""


class SingleBlock:
    """Scores that are already in memory, presented as `Blocks`."""

    gradient: Array

    def __init__(self, scores: Array, targets: Targets, needs_value: bool = True) -> None:
        self._scores, self._targets, self.needs_value = scores, targets, needs_value
        self.n_positive, self.n_negative = targets.totals

    def __iter__(self) -> Iterator[tuple[Array, Targets]]:
        yield self._scores.ravel(), self._targets

    def take_gradient(self, block: int, gradient: Array) -> None:
        self.gradient = gradient.reshape(self._scores.shape)


Risk = Callable[[Blocks], float]


def risk_function(loss: str, base: str) -> Risk:
    """Return the risk that has the given loss and base."""
    if loss == "pairwise":
        return {"logistic": _pairwise_logistic_risk, "hinge": _pairwise_hinge_risk}[base]
    return partial(
        {"univariate": _univariate_risk, "reweighted": _reweighted_risk}[loss], base=base
    )


def _univariate_risk(blocks: Blocks, base: str) -> float:
    """Compute Eq. 6, in which every entry has the same weight."""
    weight = 1 / (blocks.n_positive + blocks.n_negative or 1)
    return _weighted_risk(blocks, base, weight, weight)


def _reweighted_risk(blocks: Blocks, base: str) -> float:
    """Compute Eq. 11, in which the positives together weigh as much as the negatives."""
    return _weighted_risk(blocks, base, 1 / (blocks.n_positive or 1), 1 / (blocks.n_negative or 1))


def _weighted_risk(blocks: Blocks, base: str, on_positive: float, on_negative: float) -> float:
    unit = 1 / math.log(2) if base == "logistic" else 1.0
    on_positive, on_negative = unit * on_positive, unit * on_negative
    total = 0.0
    for block, (scores, targets) in enumerate(blocks):
        # Treat every entry as negative, then redo the few that are not.
        positives = targets.positives
        flipped = -scores[positives]
        if blocks.needs_value:
            values = _loss_of_negative(scores, base)
            values[positives] = 0
            own = targets.positive_weights * _loss_of_negative(flipped, base)
            total += on_negative * float(targets.weigh(values).sum())
            total += on_positive * float(own.sum())
        gradient = _slope_of_negative(scores, base, on_negative)
        gradient[positives] = _slope_of_negative(flipped, base, -on_positive)
        blocks.take_gradient(block, targets.weigh(gradient))
    return total


def _loss_of_negative(scores: Array, base: str) -> Array:
    """Return ℓ(−score). The logistic loss is in nats here."""
    if base == "hinge":
        return (1 + scores).clip(min=0)
    return scores.clip(min=0) + np.log1p(np.exp(-abs(scores)))


def _slope_of_negative(scores: Array, base: str, weight: float) -> Array:
    """Return the slope of ℓ(−score), times a weight."""
    if base == "hinge":
        return weight * np.sign(_loss_of_negative(scores, base))
    odds = np.exp(flipped := -scores, out=flipped)
    odds += 1
    return np.divide(weight, odds, out=odds)


def _pairwise_logistic_risk(blocks: Blocks) -> float:
    """Compute Eq. 5 for the logistic base.

    One pass summarises each block as weighted points. A second turns their slopes into gradients.
    """
    if not (blocks.n_positive and blocks.n_negative):
        return _fill_gradient(blocks, 0.0)
    summaries = []
    for scores, targets in blocks:
        summary = summarise(scores, targets.mask, targets.weights)
        if summary is None:
            return _fill_gradient(blocks, math.nan)
        summaries.append(summary)

    positions = np.concatenate([summary.positions for summary in summaries])
    counts = np.concatenate([summary.counts for summary in summaries], axis=1)
    value, slopes = logistic_pair_mean(positions, counts, blocks.n_negative, blocks.n_positive)

    start = 0
    for block, (scores, targets) in enumerate(blocks):
        stop = start + len(summaries[block].positions)
        gradient = summaries[block].gradient(slopes[:, start:stop], scores, targets.mask)
        blocks.take_gradient(block, targets.weigh(gradient))
        start = stop
    return value


def _pairwise_hinge_risk(blocks: Blocks) -> float:
    """Compute Eq. 5 for the hinge base, exactly.

    The positives that a negative conflicts with (those less than 1 above it) are always the lowest
    ones, so it is enough to sort the positives and count.
    """
    if not (blocks.n_positive and blocks.n_negative):
        return _fill_gradient(blocks, 0.0)
    if not all(abs(scores).max() < math.inf for scores, _ in blocks):
        return _fill_gradient(blocks, math.nan)
    parts = [(s[y.positives], y.positive_weights) for s, y in blocks]
    positives, masses = (np.concatenate(part, dtype=float) for part in zip(*parts, strict=True))
    order, per_pair = positives.argsort(), 1 / (blocks.n_positive * blocks.n_negative)
    positives = positives[order]
    # Subtracting 1 leaves a huge score unchanged, but a tie with it must still be a conflict.
    safe_below = np.minimum(positives - 1, np.nextafter(positives, -np.inf))

    def conflicts_in(scores: Array, targets: Targets) -> Array:
        conflicts = safe_below.searchsorted(scores)
        conflicts[targets.positives] = 0
        return conflicts

    # Sums are built from gaps, never as differences of sums, so a common shift cannot cancel.
    weights = per_pair * np.append(0, masses[order].cumsum())
    slack_below = (weights[:-1] * np.diff(positives, prepend=positives[0])).cumsum()
    value, tally = 0.0, np.zeros_like(weights)
    for scores, targets in blocks:
        conflicts = conflicts_in(scores, targets)
        own = targets.weigh(np.ones_like(conflicts, dtype=np.float64))
        tally += np.bincount(conflicts, own, len(tally))
        active = conflicts > 0
        table = np.column_stack([positives, weights[1:], slack_below])
        highest, weight, slack = table[conflicts[active] - 1].T
        value += float(own[active] @ (weight * (1 - (highest - scores[active])) + slack))

    positive_slopes = np.empty_like(positives)
    positive_slopes[order] = -per_pair * tally[:0:-1].cumsum()[::-1]
    start = 0
    for block, (scores, targets) in enumerate(blocks):
        stop = start + len(targets.positives)
        gradient = weights.astype(scores.dtype)[conflicts_in(scores, targets)]
        gradient[targets.positives] = positive_slopes[start:stop]
        blocks.take_gradient(block, targets.weigh(gradient))
        start = stop
    return value


def _fill_gradient(blocks: Blocks, value: float) -> float:
    """Set every entry of the gradient to `value`, which is zero or NaN, and return it."""
    for block, (scores, _) in enumerate(blocks):
        blocks.take_gradient(block, np.full_like(scores, value))
    return value
