"""Fitted decision trees, boosted or randomised, as plain arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import sparse, special

from skewfit.models.arrays import Codes, Mask, Matrix, dense

_PAIRS_PER_BLOCK = 2**17  # Rows × trees. A block's working arrays stay in the processor's cache.
_FEWEST_BLOCK_ROWS = 512
_MOST_SMALL_NODES = 255
_LEVELS_BETWEEN_CHECKS = 4


@dataclass(frozen=True)
class Forest:
    """Trees whose leaves' values are added up. The nodes of all trees are numbered together."""

    roots: Codes
    features: Codes
    """The feature that each node tests, or -1 at a leaf."""
    thresholds: Matrix
    """A row goes right if its feature, in float32, is above this."""
    gaps_go_right: Mask
    children: Codes
    """Nodes × 2: the left child, and the right one."""
    values: Any
    """Nodes × outputs, dense or sparse."""
    bias: Matrix
    link: Literal["logistic", "softmax", "identity"]

    def __post_init__(self) -> None:
        splits = np.flatnonzero(self.features >= 0)
        if (self.children[splits] <= splits[:, None]).any():
            raise ValueError("a tree has a loop.")

    def predict_proba(self, X: Matrix) -> Matrix:
        """Return each row's probability of each class or label."""
        size = max(_PAIRS_PER_BLOCK // len(self.roots), _FEWEST_BLOCK_ROWS)
        blocks = (_with_gaps_filled(X[start : start + size]) for start in range(0, len(X), size))
        total = np.vstack([self._walk.sums(block) for block in blocks]) + self.bias
        if self.link == "logistic":
            return special.expit(np.hstack([-total, total]))
        return special.softmax(total, axis=1) if self.link == "softmax" else total

    @cached_property
    def _walk(self) -> "_SmallTrees | _DeepTrees":
        columns = np.where(self.features < 0, -1, 2 * self.features + self.gaps_go_right)
        kind = _SmallTrees if _SmallTrees.suit(self) else _DeepTrees
        return kind(self, columns.astype(np.intp), rounded_down(self.thresholds))


class _SmallTrees:
    """Boosted trees, whose every split is tested on all rows. That is quicker than following them.

    Each step applies one split of every tree, in bytes.
    """

    @staticmethod
    def suit(forest: Forest) -> bool:
        """Return whether the trees have one small size, children side by side, and one output."""
        size = len(forest.features) // len(forest.roots)
        is_even = np.array_equal(forest.roots, np.arange(0, len(forest.features), size))
        if sparse.issparse(forest.values) or size > _MOST_SMALL_NODES or not is_even:
            return False
        n_outputs = forest.values.reshape(len(forest.roots), size, -1).any(axis=1).sum(axis=1)
        return bool((np.diff(forest.children) == 1).all() and (n_outputs <= 1).all())

    def __init__(self, forest: Forest, columns: Codes, thresholds: Matrix) -> None:
        roots, shape = forest.roots.astype(np.intp), (len(forest.roots), -1)
        is_split = (columns >= 0).reshape(shape)
        # Each tree's splits in order. One with fewer ends with leaves, which move no row.
        order = np.argsort(~is_split, axis=1, kind="stable")[:, : is_split.sum(axis=1).max()].T
        nodes = order + roots
        self._parents = np.where(columns[nodes] >= 0, order, _MOST_SMALL_NODES).astype(np.uint8)
        self._steps = (forest.children[nodes, 0] - nodes).astype(np.uint8)
        # Many splits make the same test, which is then made once.
        tests = (columns[nodes].clip(min=0) << 32) + thresholds[nodes].view(np.uint32)
        _, first, self._tests = np.unique(tests, return_index=True, return_inverse=True)
        self._columns, self._thresholds = columns[nodes.flat[first]], thresholds[nodes.flat[first]]
        self._roots, self._values = roots, forest.values.sum(axis=1)
        self._outputs = 1.0 * forest.values.reshape(*shape, forest.values.shape[1]).any(axis=1)

    def sums(self, columns: Matrix) -> Matrix:
        """Return the sum of the leaves' values, as rows × outputs."""
        goes_right = (columns[self._columns] > self._thresholds[:, None]).view(np.uint8)
        total = np.zeros((columns.shape[1], self._outputs.shape[1]))
        size = _PAIRS_PER_BLOCK // columns.shape[1]
        for trees in (slice(at, at + size) for at in range(0, len(self._roots), size)):
            nodes = np.zeros((len(self._roots[trees]), columns.shape[1]), np.uint8)
            for parents, steps, tests in zip(self._parents, self._steps, self._tests, strict=True):
                moves = goes_right.take(tests[trees], axis=0)
                moves += steps[trees, None]
                moves *= (nodes == parents[trees, None]).view(np.uint8)
                nodes += moves
            total += self._values.take(nodes + self._roots[trees, None]).T @ self._outputs[trees]
        return total


class _DeepTrees:
    """Any trees, down all of which all rows move at once, a level at a time."""

    def __init__(self, forest: Forest, columns: Codes, thresholds: Matrix) -> None:
        self._roots, self._values, self._is_leaf = forest.roots, forest.values, columns < 0
        self._columns, self._thresholds = columns.clip(min=0), thresholds
        # A leaf leads to itself.
        own = np.arange(len(columns))[:, None]
        self._children = np.where(self._is_leaf[:, None], own, forest.children).ravel()

    def sums(self, columns: Matrix) -> Matrix:
        """Return the sum of the leaves' values, as rows × outputs."""
        (width, n_rows), n_trees, cells = columns.shape, len(self._roots), columns.T.ravel()
        leaves, moving = np.empty(n_trees * n_rows, np.intp), np.arange(n_trees * n_rows)
        nodes, starts = self._roots.astype(np.intp).repeat(n_rows), moving % n_rows * width
        while len(moving):
            for _ in range(_LEVELS_BETWEEN_CHECKS):
                values = cells.take(starts + self._columns.take(nodes))
                nodes = self._children.take(2 * nodes + (values > self._thresholds.take(nodes)))
            leaves[moving], left = nodes, np.flatnonzero(~self._is_leaf.take(nodes))
            moving, nodes, starts = moving.take(left), nodes.take(left), starts.take(left)
        by_row = leaves.reshape(n_trees, n_rows).T.ravel()
        parts = np.ones(len(by_row), np.float32), by_row, np.arange(n_rows + 1) * n_trees
        return dense(sparse.csr_array(parts, (n_rows, len(self._is_leaf))) @ self._values)


def rounded_down(thresholds: Matrix) -> Matrix:
    """Return thresholds in float32, rounded so as to change no comparison with a float32."""
    rounded = as_float32(thresholds)
    return np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)


def as_float32(X: Matrix) -> Matrix:
    """Return features as trees see them. A value beyond float32's range stays finite."""
    largest = np.finfo(np.float32).max
    return X.clip(-largest, largest).astype(np.float32)


def _with_gaps_filled(X: Matrix) -> Matrix:
    """Return each column twice, as rows: with NaN below every threshold, and with NaN above."""
    columns = np.ascontiguousarray(as_float32(X).T)
    both = np.stack([np.fmax(columns, -np.inf), np.fmin(columns, np.inf)], axis=1)
    return both.reshape(-1, len(X))
