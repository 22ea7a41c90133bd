"""Features that are generated from a table's best columns, for trees to split on.

A tree needs many splits to follow a ratio of two numbers, or to tell apart the combinations of
some categories. Given these, it needs one. The idea is that of TabPrep, as AutoGluon has it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skewfit.models.arrays import Codes, Matrix, dense


@dataclass(frozen=True)
class Crosses:
    """Combinations of factors. Each has a cell for every combination of their levels."""

    strides: Codes
    """(Factors + 1) × crosses. A row's codes, with a final 1, times this give its cells' keys."""
    keys: Codes
    """The key of every cell that has a training row."""
    statistics: Matrix
    """Each such cell's share of the rows, and its mean targets less the average.

    A last row of zeros stands for all other cells.
    """

    def transform(self, codes: Codes) -> Matrix:
        """Return the statistics of each row's cells, given its code in each factor."""
        places = self._index.get_indexer(cell_keys(codes, self.strides).ravel())
        return self.statistics.take(places, axis=0).reshape(len(codes), -1)

    @cached_property
    def _index(self) -> pd.Index:
        index = pd.Index(self.keys)
        index.get_indexer(self.keys[:1])  # Threads must not share it before it has its hash table.
        return index


@dataclass(frozen=True)
class Generated:
    """Arithmetic on pairs of numbers, numbers against their groups, and statistics of crosses.

    A factor is a category, or a number with few values.
    """

    sources: sparse.csr_array
    """It maps the shared features to the factors, and then to the numbers."""
    levels: list[Matrix]
    """The values that each factor took in training, in order."""
    group_means: list[Matrix]
    """For each of the first few factors, the mean of each number at each of its codes."""
    crosses: Crosses | None

    def transform(self, X: Any) -> Matrix:
        """Return the generated features of some rows. Those of the crosses come last."""
        codes, numbers = self.inputs(X)
        first, second = (numbers[:, side] for side in np.triu_indices(numbers.shape[1], 1))
        with np.errstate(all="ignore"):
            blocks = [first / second, first - second, first * second]
        groups = zip(self.group_means, codes.T, strict=False)
        blocks += [numbers - means[own] for means, own in groups]
        return np.hstack([*blocks, self.crosses.transform(codes)] if self.crosses else blocks)

    def inputs(self, X: Any) -> tuple[Codes, Matrix]:
        """Return each row's code in each factor, and its numbers. A missing or new level is 0."""
        columns = dense(X @ self.sources)
        codes = np.empty((len(self.levels), len(columns)), np.int64)
        for own, levels, column in zip(codes, self.levels, columns.T, strict=False):
            places = levels[:-1].searchsorted(column)
            own[:] = (places + 1) * (levels[places] == column)
        return codes.T, columns[:, len(self.levels) :]


def cell_keys(codes: Codes, strides: Codes) -> Codes:
    """Return the key of each row's cell in each cross."""
    return codes @ strides[:-1] + strides[-1]
