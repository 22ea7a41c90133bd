"""The pairwise logistic loss in linear time, as a sum over pairs of weighted points.

`summarise` turns scores into points on a line: the nodes of a fine grid, or else the scores
themselves. `logistic_pair_mean` then sums over all pairs of points, as follows.

With u = exp(−|t|), the loss is log(1 + e⁻ᵗ) = max(−t, 0) + log(1 + u), and its slope follows
from u / (1 + u). Both functions of u are replaced by polynomials without a constant term. Each
power uᵏ = exp(−k·|t|) factorises along the line, so its sum over all pairs is a running sum.
The polynomials have a small *relative* error, and so a loss of 1e-200 is as accurate as one of 1.
"""

import math
from typing import Any, Protocol

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from skewfit.compiling import add_four, compiled, inner

Array = NDArray[Any]
Vector = NDArray[np.float64]
_TERMS = 12  # The error falls sixfold with each term, to 2e-9.
CELLS_PER_UNIT = 16  # Cubic interpolation of e⁻ᵗ at this step errs by a relative 4e-7.
_LARGEST_ON_GRID = 2.0**40  # Far beyond this, float64 cannot tell neighbouring nodes apart.
_MOST_CELLS = 2**24
_CHUNK = 1024
# Row j holds the coefficients of 1, d, d², d³ in the weight that offset d gives to node j − 1.
_LAGRANGE = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0], increasing=True)).T
# The power series, in u, of log(1 + u) / u and of 1 / (1 + u).
LOG_TERMS, SLOPE_TERMS = (
    Chebyshev.interpolate(function, _TERMS - 1, [0, 1]).convert(kind=Polynomial).coef
    for function in (lambda u: np.log1p(u) / u, lambda u: 1 / (1 + u))
)


_compiled = compiled(fastmath={"contract"})


def logistic_pair_mean(
    points: Vector, counts: Vector, n_negative: float, n_positive: float
) -> tuple[float, Vector]:
    """Return the mean of log₂(1 + exp(negative − positive)) over all pairs, and its slopes.

    Row 0 of `counts` is the points' mass as negatives, and row 1 as positives. The slopes, in the
    same two rows, are the derivatives with respect to one score at each point.
    """
    order = points.argsort(kind="stable")
    gaps = np.diff(points[order])
    negatives, positives = counts[0][order] / n_negative, counts[1][order] / n_positive
    losses, pull_up, _, pull_down = sums = np.zeros((4, len(points)))
    _sum_against(gaps, negatives, np.zeros((2, _TERMS)), sums[:2])
    _sum_against(gaps[::-1].copy(), positives[::-1].copy(), np.zeros((2, _TERMS)), sums[2:])
    slopes, held = np.empty_like(counts), positives != 0
    slopes[0, order], slopes[1, order] = pull_down[::-1] / n_negative, -pull_up / n_positive
    return float(positives[held] @ losses[held]) / math.log(2), slopes / math.log(2)


@_compiled
def _sum_against(gaps: Vector, weights: Vector, running: Vector, out: Vector) -> None:
    """Add Σ w·log(1 + exp(z − x)) and Σ w·σ(z − x) over all points z to `out`, for each point x.

    `gaps` lie between the sorted points. `running` has zeros, for the sums from below and above.
    """
    for i in range(len(weights)):  # The points at or below x.
        power = decay = math.exp(-gaps[i - 1]) if i else 0.0
        loss = pull = 0.0
        for k in range(_TERMS):
            running[0, k] = running[0, k] * power + weights[i]
            loss += LOG_TERMS[k] * running[0, k]
            pull += SLOPE_TERMS[k] * running[0, k]
            power *= decay
        out[0, i], out[1, i] = loss, pull

    weight_above = linear_part = 0.0
    for i in range(len(gaps) - 1, -1, -1):  # The points above x.
        weight_above += weights[i + 1]
        if weight_above != 0.0:
            linear_part += weight_above * gaps[i]
        power = decay = math.exp(-gaps[i])
        loss, pull = linear_part, weight_above
        for k in range(_TERMS):
            running[1, k] = (running[1, k] + weights[i + 1]) * power
            loss += LOG_TERMS[k] * running[1, k]
            pull -= SLOPE_TERMS[k] * running[1, k]
            power *= decay
        out[0, i] += loss
        out[1, i] += pull


class Points(Protocol):
    """A block's scores, summarised as weighted positions on a line."""

    positions: Vector
    counts: Vector
    """The mass of negatives (row 0) and of positives (row 1) at each position."""

    def gradient(self, slopes: Vector, scores: Array, mask: Array) -> Array:
        """Turn the slopes at the positions into the gradient of the scores that were summarised."""


def summarise(scores: Array, mask: Array, weights: Array | None) -> Points | None:
    """Summarise scores on a grid if that gives fewer points. Return None if one is not finite.

    The scores are a flattened matrix, and `weights` has the mass of each entry of each row.
    """
    weights = np.ones(1, scores.dtype) if weights is None else weights
    low, high = float(scores.min()), float(scores.max())
    if not (math.isfinite(low) and math.isfinite(high)):
        return None
    if max(-low, high) < _LARGEST_ON_GRID:
        origin = math.floor(low)
        n_cells = int((high - origin) * CELLS_PER_UNIT) + 1
        if n_cells < min(len(scores), _MOST_CELLS):
            return _GridPoints(scores, mask, weights, float(origin), n_cells)
    return _ScorePoints(scores, mask, weights)


class _ScorePoints:
    """A summary in which each score is a point."""

    def __init__(self, scores: Array, mask: Array, weights: Array) -> None:
        masses = weights.astype(np.float64).repeat(len(mask) // len(weights))
        self.positions = scores.astype(np.float64)
        self.counts = np.stack([~mask, mask]) * masses

    def gradient(self, slopes: Vector, scores: Array, mask: Array) -> Array:
        return np.where(self.counts[1], slopes[1], slopes[0]).astype(scores.dtype)


class _GridPoints:
    """A summary that shares each score's mass among the four grid nodes around it."""

    def __init__(
        self, scores: Array, mask: Array, weights: Array, origin: float, n_cells: int
    ) -> None:
        self._origin, moments = origin, np.zeros((2, n_cells, 4))
        _sum_moments(scores, mask, weights, origin, *_scratch(scores), moments.reshape(-1))
        self.positions = origin + np.arange(-1.0, n_cells + 2) / CELLS_PER_UNIT
        self.counts, shares = np.zeros((2, n_cells + 3)), moments @ _LAGRANGE.T
        for node in range(4):
            self.counts[:, node : node + n_cells] += shares[:, :, node]

    def gradient(self, slopes: Vector, scores: Array, mask: Array) -> Array:
        # In each cell, the cubic through the slopes at its four nodes.
        around = np.arange(slopes.shape[1] - 3)[:, None] + np.arange(4)
        cubics = (slopes[:, around] @ _LAGRANGE).astype(scores.dtype)
        gradient = np.empty_like(scores)
        _evaluate_cubics(scores, mask, self._origin, *_scratch(scores), cubics.ravel(), gradient)
        return gradient


def _scratch(scores: Array) -> tuple[Array, Array]:
    """Return room for a chunk's slots and offsets."""
    return np.empty(_CHUNK, np.uint32), np.empty(_CHUNK, scores.dtype)


@_compiled
def _sum_moments(
    scores: Any, mask: Any, weights: Any, origin: float, slots: Any, offsets: Any, table: Vector
) -> None:
    """Add the weighted Σ 1, d, d² and d³ over the scores' offsets d in each cell to a flat table.

    The negatives' cells come first, and then the positives'.
    """
    width = len(scores) // len(weights)
    for row in range(len(weights)):
        mass, end = np.float64(weights[row]), (row + 1) * width
        for start in range(row * width, end, _CHUNK):
            stop = min(start + _CHUNK, end)
            _locate(scores[start:stop], mask[start:stop], origin, len(table) // 8, slots, offsets)
            for i in range(stop - start):
                d = np.float64(offsets[i])
                add_four(table, slots[i], mass, mass * d, mass * d * d, mass * d * d * d)


@_compiled
def _evaluate_cubics(
    scores: Any, mask: Any, origin: float, slots: Any, offsets: Any, table: Any, out: Any
) -> None:
    """Fill `out` with the value of each score's cubic, from a flat table of their coefficients."""
    for start in range(0, len(scores), _CHUNK):
        stop = start + _CHUNK
        _locate(scores[start:stop], mask[start:stop], origin, len(table) // 8, slots, offsets)
        chunk = out[start:stop]
        for i in range(len(chunk)):
            k, d = slots[i], offsets[i]
            chunk[i] = table[k] + d * (table[k + 1] + d * (table[k + 2] + d * table[k + 3]))


@inner()
def _locate(scores: Any, mask: Any, origin: float, n_cells: int, slots: Any, offsets: Any) -> None:
    """Fill in each score's table slot and offset. It is a loop of its own so that it vectorises."""
    scale, first = scores.dtype.type(CELLS_PER_UNIT), scores.dtype.type(CELLS_PER_UNIT * origin)
    for i in range(len(scores)):
        steps = scores[i] * scale  # All this is exact, even in float32.
        cell = np.floor(steps)
        offsets[i] = steps - cell
        slots[i] = np.int32(4 * (np.int32(cell - first) + np.int32(n_cells if mask[i] else 0)))
