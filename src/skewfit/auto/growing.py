"""Growing boosted trees on histograms of binned features, compiled by numba.

The method is LightGBM's (Ke et al. 2017): best-first trees, on rows and features sampled for each.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skewfit.compiling import add_four, compiled, inner
from skewfit.models.arrays import Codes, Matrix


class Rules(NamedTuple):
    """How each tree is grown."""

    rate: float
    n_leaves: int
    fewest_rows: int
    l2: float
    row_share: float
    n_features: int
    """The number that is drawn for each tree."""
    directions: Codes
    """1 or -1 for a feature with which a tree may only rise or only fall, and else 0."""
    random_cuts: bool = False
    """Whether a node tries only one random threshold of each feature, as extra trees do."""


class Trees(NamedTuple):
    """Some trees, as trees × nodes. A node's right child comes just after its left one."""

    features: Any
    bins: Any
    """A row goes right if its bin is above this."""
    gaps_go_right: Any
    left: Any
    values: Any
    gains: Any


class Sample(NamedTuple):
    """Binned rows with their classes, and which of them to train on."""

    by_row: Any
    by_column: Any
    gap_bins: Codes
    """Each feature's last bin, which is that of a missing value."""
    y: Codes
    weights: Matrix
    train: Codes


class _Work(NamedTuple):
    """The arrays in which one tree is grown."""

    random_state: Any
    rows: Codes
    """The tree's sample, with each node's rows side by side."""
    spare: Codes
    slopes: Matrix
    """Each row's first and second derivative of the log loss."""
    leaves: Any
    """Each row's leaf, whether it is in the sample or not."""
    features: Codes
    starts: Codes
    """Where each of the tree's features starts in a histogram."""
    histograms: Matrix
    """For each node and bin, the sums of the two derivatives, the rows, and one unused number."""
    nodes: Any


_NODE = np.dtype(
    [(name, np.intp) for name in ("first", "last", "place", "cut", "direction", "gaps_go_right")]
    + [(name, np.float64) for name in ("value", "lowest", "highest", "gain", "middle", "factor")]
)
"""A node's rows, its value with the bounds on it, and its best split."""


def grow_trees(sample: Sample, rules: Rules, n_rounds: int, odds: Matrix, seed: int) -> Trees:
    """Grow some rounds of trees, and update every row's odds, which are outputs × rows.

    Odds are the exponentials of the scores, so that no tree needs an exponential for each row.
    """
    rng, (n_rows, n_features) = np.random.default_rng(seed), sample.by_row.shape
    shape = n_rounds * len(odds), 2 * rules.n_leaves - 1
    kinds = np.uint8, bool, np.int32, float, float
    trees = Trees(np.full(shape, -1, np.int32), *(np.zeros(shape, kind) for kind in kinds))
    drawn = np.sort(rng.random((shape[0], n_features)).argsort()[:, : rules.n_features])
    n_bins = np.sort(sample.gap_bins + 1)[-rules.n_features :].sum()
    work = _Work(
        rng.integers(2**63, size=1, dtype=np.uint64),
        np.empty(n_rows, np.intp),
        np.empty(n_rows, np.intp),
        np.empty((n_rows, 2)),
        np.zeros(n_rows, np.uint8),
        np.empty(rules.n_features, np.intp),
        np.zeros(rules.n_features + 1, np.intp),
        np.empty((shape[1], 4 * n_bins)),
        np.zeros(shape[1], _NODE),
    )
    _boost(sample, rules, drawn, work, odds, trees)
    return trees


@compiled()
def bin_column(values: Any, edges: Any, out: Any) -> None:
    """Add to `out` the number of edges below each value. It vectorises, unlike a binary search."""
    for start in range(0, len(values), 1024):
        some, bins = values[start : start + 1024], out[start : start + 1024]
        for edge in range(len(edges)):
            limit = edges[edge]
            for row in range(len(some)):
                bins[row] += some[row] > limit


@compiled()
def _boost(sample: Sample, rules: Rules, drawn: Any, work: _Work, odds: Any, trees: Trees) -> None:
    for tree in range(len(drawn)):
        for place in range(rules.n_features):
            work.features[place] = drawn[tree, place]
            work.starts[place + 1] = work.starts[place] + sample.gap_bins[drawn[tree, place]] + 1
        output = tree % len(odds)
        _draw_rows(sample, rules, odds, output, work)
        for node in range(_grow(sample, rules, work, trees, tree)):
            trees.values[tree, node] = work.nodes[node].value
            work.nodes[node].factor = math.exp(work.nodes[node].value)
        for row in range(len(work.leaves)):
            odds[output, row] *= work.nodes[work.leaves[row]].factor
            work.leaves[row] = 0


@inner()
def _uniform(state: Any) -> tuple[Any, float]:
    """Return the next state of a linear congruential generator, and a number from 0 to 1."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, np.int64(state >> np.uint64(11)) * 2.0**-53


@inner()
def _draw_rows(sample: Sample, rules: Rules, odds: Any, output: int, work: _Work) -> None:
    """Give the root its rows, and each of them its derivatives by one output."""
    state, n_rows, is_binary = work.random_state[0], 0, len(odds) == 1
    for index in range(len(sample.train)):
        row = work.rows[n_rows] = sample.train[index]
        state, draw = _uniform(state)
        n_rows += draw < rules.row_share
        total = 1.0 * is_binary
        for other in range(len(odds)):
            total += odds[other, row]
        chance, weight = odds[output, row] / total, sample.weights[row]
        work.slopes[row, 0] = weight * (chance - (sample.y[row] == output + is_binary))
        work.slopes[row, 1] = weight * chance * (1 - chance)
    work.random_state[0], root = state, work.nodes[0]
    root.first, root.last, root.lowest, root.highest = 0, n_rows, -np.inf, np.inf


@inner()
def _grow(sample: Sample, rules: Rules, work: _Work, trees: Trees, tree: int) -> Any:
    """Fill in one tree, always splitting the leaf that gains most. Return its number of nodes."""
    nodes, histograms, fresh, used = work.nodes, work.histograms, np.intp(0), np.intp(1)
    _count(sample, work, fresh)
    while True:
        for node in range(fresh, used):
            _choose(rules, work, node, used < len(nodes))
        best = np.intp(0)  # For a literal 0, numba would compile the callees twice.
        for node in range(used):
            best = np.intp(node) if nodes[node].gain > nodes[best].gain else best
        parent = nodes[best]
        if parent.gain <= 0 or used == len(nodes):
            return used
        trees.features[tree, best], trees.bins[tree, best] = work.features[parent.place], parent.cut
        trees.gaps_go_right[tree, best], trees.left[tree, best] = parent.gaps_go_right, used
        trees.gains[tree, best], parent.gain, parent.value = parent.gain, 0, 0
        _split(sample, work, best, used)

        # Only the smaller child's rows are counted. The other child has the rest of its parent's.
        is_right_smaller = 2 * nodes[used].last > parent.first + parent.last
        small, large = used + is_right_smaller, used + 1 - is_right_smaller
        _count(sample, work, small)
        for slot in range(4 * work.starts[-1]):
            histograms[large, slot] = histograms[best, slot] - histograms[small, slot]
        fresh, used = used, used + 2


@inner()
def _split(sample: Sample, work: _Work, node: int, first_child: int) -> None:
    """Move a node's rows to its two children."""
    parent, leaves, rows, spare = work.nodes[node], work.leaves, work.rows, work.spare
    feature, cut, gaps_go_right = work.features[parent.place], parent.cut, parent.gaps_go_right > 0
    bins, gap_bin = sample.by_column[feature], sample.gap_bins[feature]
    for row in range(len(leaves)):
        goes_right = (bins[row] > cut) & (gaps_go_right | (bins[row] != gap_bin))
        leaves[row] = first_child + goes_right if leaves[row] == node else leaves[row]
    middle, n_right = parent.first, 0
    for index in range(parent.first, parent.last):
        row = rows[middle] = spare[n_right] = rows[index]
        side = leaves[np.uint64(row)] - first_child
        middle, n_right = middle + 1 - side, n_right + side
    for index in range(n_right):
        rows[middle + index] = spare[index]

    left, right = work.nodes[first_child], work.nodes[first_child + 1]
    left.first, left.last, right.first, right.last = parent.first, middle, middle, parent.last
    left.lowest = right.lowest = parent.lowest
    left.highest = right.highest = parent.highest
    if parent.direction > 0:  # No leaf of one child may cross those of the other.
        left.highest = right.lowest = parent.middle
    elif parent.direction < 0:
        left.lowest = right.highest = parent.middle


@inner()
def _count(sample: Sample, work: _Work, node: int) -> None:
    """Fill in a node's histogram."""
    histogram, features, starts = work.histograms[node], work.features, work.starts
    for slot in range(4 * starts[-1]):
        histogram[slot] = 0
    for index in range(work.nodes[node].first, work.nodes[node].last):
        row = np.uint64(work.rows[index])  # An unsigned index spares the check for a negative one.
        gradient, hessian = work.slopes[row, 0], work.slopes[row, 1]
        for place in range(len(features)):
            at = starts[place] + sample.by_row[row, np.uint64(features[place])]
            add_four(histogram, 4 * at, gradient, hessian, 1.0, 0.0)


@inner()
def _choose(rules: Rules, work: _Work, number: int, may_split: bool) -> None:
    """Give a node its value as a leaf, and its best split."""
    node, sums, starts = work.nodes[number], work.histograms[number], work.starts
    gradient, hessian, count = 0.0, rules.l2, 0.0
    for k in range(0, 4 * starts[1], 4):
        gradient, hessian, count = gradient + sums[k], hessian + sums[k + 1], count + sums[k + 2]
    node.value, node.gain = _value(gradient, hessian, rules.rate, node), 0
    best = unsplit = gradient * gradient / hessian + 1e-9
    for place in range(rules.n_features * may_split):
        first, gaps = starts[place], starts[place + 1] - 1
        has_gaps, lowest, end = sums[4 * gaps + 2] > 0, first, gaps
        if rules.random_cuts:
            work.random_state[0], draw = _uniform(work.random_state[0])
            lowest = first + np.intp(draw * (gaps - first - 1 + has_gaps))
            end = lowest + 1
        for gaps_left in range(1 + has_gaps):
            g, n = gaps_left * sums[4 * gaps], gaps_left * sums[4 * gaps + 2]
            h = gaps_left * sums[4 * gaps + 1] + rules.l2
            for slot in range(first, end):
                at = np.uint64(4 * slot)
                g, h, n = g + sums[at], h + sums[at + np.uint64(1)], n + sums[at + np.uint64(2)]
                other, rest = gradient - g, hessian - h + rules.l2
                # The gain's two fractions are multiplied out, as dividing is most of the work.
                top = g * g * rest + other * other * h
                if slot < lowest or top <= best * h * rest:
                    continue
                left, right = _value(g, h, rules.rate, node), _value(other, rest, rules.rate, node)
                # The last bin only parts the missing values from the rest, which have no order.
                direction = rules.directions[work.features[place]] * (slot < gaps - 1)
                is_too_small = n < rules.fewest_rows or count - n < rules.fewest_rows
                if is_too_small or left == right or direction * (right - left) < 0:
                    continue
                best = top / (h * rest) * (1 + 1e-12)
                node.gain, node.place, node.cut = best - unsplit, place, slot - first
                node.direction, node.middle = direction, (left + right) / 2
                # If training had no missing value, one goes with most of the rows.
                node.gaps_go_right = 1 - gaps_left if has_gaps else 2 * n < count


@inner()
def _value(gradient: float, hessian: float, rate: float, node: Any) -> float:
    value = -rate * gradient / hessian
    return node.lowest if value < node.lowest else node.highest if value > node.highest else value
