"""A matrix of features in a graph, in which a category with many values stays a code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewfit.models.arrays import Codes, Matrix, dense
from skewfit.serving.export.graph import Tensor, side_by_side


class OneHot(NamedTuple):
    """Columns of which each row has at most one turned on."""

    codes: Tensor
    """Each row's value, as its place in `places`."""
    places: Codes
    """The column that each value turns on, or -1 for none."""


@dataclass(frozen=True)
class Features:
    """Columns of numbers, and one-hot columns, which would be too many to write out."""

    numbers: Tensor
    places: Codes
    """Where the columns of `numbers` stand among all."""
    one_hots: Sequence[OneHot]
    levels: Matrix
    """For each one-hot column, its value when off, and below that its value when on."""

    @classmethod
    def of(cls, numbers: Tensor, width: int) -> "Features":
        """Return a plain matrix."""
        return cls(numbers, np.arange(width), [], np.zeros((2, width)))

    @classmethod
    def one_hot(cls, codes: Tensor, width: int) -> "Features":
        """Return the columns of a category, whose code is `width` if it has no value."""
        one_hot = OneHot(codes, np.append(np.arange(width), -1))
        levels = np.array([np.zeros(width), np.ones(width)])
        return cls(codes.filled(0, 0), np.arange(0), [one_hot], levels)

    @classmethod
    def joined(cls, blocks: Sequence["Features"]) -> "Features":
        """Put blocks side by side."""
        starts = np.cumsum([0, *(block.width for block in blocks)])
        placed = list(zip(blocks, starts, strict=False))
        numbers = [block.numbers for block in blocks if len(block.places)] or [blocks[0].numbers]
        one_hots = [
            OneHot(codes, np.where(places < 0, -1, places + start))
            for block, start in placed
            for codes, places in block.one_hots
        ]
        places = np.concatenate([block.places + start for block, start in placed])
        return cls(side_by_side(numbers), places, one_hots, np.hstack([b.levels for b in blocks]))

    @property
    def width(self) -> int:
        return self.levels.shape[1]

    def take(self, columns: Codes) -> "Features":
        """Return some distinct columns, in this order."""
        moved = np.full(self.width + 1, -1)
        moved[columns] = np.arange(len(columns))
        kept = np.flatnonzero(moved[self.places] >= 0)
        numbers = self.numbers if len(kept) == len(self.places) else self.numbers.columns(kept)
        one_hots = [OneHot(codes, moved[places]) for codes, places in self.one_hots]
        one_hots = [own for own in one_hots if own.places.max() >= 0]
        return Features(numbers, moved[self.places[kept]], one_hots, self.levels[:, columns])

    def mapped(self, function: Callable[[Any, Any], Any]) -> "Features":
        """Apply `function(values, columns)`, which takes a tensor or an array, to every value."""
        levels = function(self.levels, slice(None))
        levels[:, self.places] = 0
        return replace(self, numbers=function(self.numbers, self.places), levels=levels)

    def dense(self) -> Tensor:
        """Write out all the columns."""
        blocks, order = [self.numbers] * bool(len(self.places)), [self.places]
        for codes, places in self.one_hots:
            order.append(places[values := np.flatnonzero(places >= 0)])
            off, on = self.levels[:, order[-1]]
            blocks.append(codes.unsqueeze(1).equals(values).choose(on, off))
        matrix, places = side_by_side(blocks), np.concatenate(order)
        return matrix if (np.diff(places) == 1).all() else matrix.columns(places.argsort())

    def times(self, weights: Any) -> Tensor:
        """Return the product with a dense or sparse matrix."""
        off, on = self.levels
        terms = [self.numbers @ dense(weights[self.places])] if len(self.places) else []
        for codes, places in self.one_hots:
            steps = np.where(places < 0, 0, (on - off)[places])
            table = sparse.csr_array(sparse.diags_array(steps) @ weights[places])
            # Values without any weight share one row of zeros.
            is_used = np.diff(table.indptr) > 0
            rows = np.vstack([np.zeros(weights.shape[1]), table[is_used].toarray()])
            terms.append(codes.look_up(is_used.cumsum() * is_used).look_up(rows))
        total = reduce(add, terms)
        return total + off @ weights if off.any() else total

    def times_known(self, weights: sparse.csr_array) -> Tensor:
        """Return the product with a sparse matrix. NaN spoils only the sums that it is in."""
        used = np.flatnonzero(np.diff(weights.indptr))
        X, weights = self.take(used), weights[used]
        if not len(X.places):
            return X.times(weights)
        is_missing = X.numbers.op("IsNaN")
        total = replace(X, numbers=is_missing.choose(0, X.numbers)).times(weights)
        n_missing = is_missing.astype(float) @ (dense(weights[X.places]) != 0)
        return (n_missing > 0).choose(np.nan, total)

    def squared_norms(self) -> Tensor:
        """Return each row's squared length, as a column."""
        return self.mapped(lambda values, _: values * values).times(np.ones((self.width, 1)))
