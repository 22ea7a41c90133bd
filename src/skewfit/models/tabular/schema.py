"""What a model remembers of its training file, so that other files are read alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skewfit.models.arrays import Matrix
from skewfit.models.tabular.columns import Layout

Task = Literal["multilabel", "multiclass", "aspects", "images"]


@dataclass(frozen=True)
class Numbered(Sequence[str]):
    """The names of columns that have only numbers. There may be tens of millions."""

    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        picked = self.numbers[index]
        return Numbered(picked) if isinstance(picked, range) else str(picked)


@dataclass(frozen=True, eq=False)
class Histograms:
    """How the training rows' values were spread in each column, so that drift can be told."""

    edges: NDArray[np.float64]
    """Columns × cuts between bins, padded with infinity."""
    counts: NDArray[np.intp]
    """Columns × bins. The last bin counts the missing values."""
    of_second: NDArray[np.intp] | None
    """The same for the rows of the second of two classes, if there are two."""


@dataclass(frozen=True, eq=False)
class Schema:
    """The features and labels of a training file, and all that was learnt to encode it."""

    task: Task
    feature_names: Sequence[str]
    label_names: Sequence[str]
    has_label_matrix: bool = False
    """Whether each row has a set of labels, and not one class."""
    means: Matrix | None = None
    """What fills in each feature's missing values. None leaves them for the model to deal with."""
    id_name: str | None = None
    layout: Layout | None = None
    backbone: str | None = None
    """The pretrained network that turns images into the model's features."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """The names of the columns that gave each training row's group, time, weight or segment."""
    histograms: Histograms | None = None
    quantiles: sparse.csr_array | None = None
    """Each column's training values at even steps from the least to the greatest, as features."""
