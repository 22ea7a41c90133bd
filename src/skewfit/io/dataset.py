"""What every reader returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skewfit.errors import InputError
from skewfit.models.aspects.mentions import sentence_groups

if TYPE_CHECKING:
    from skewfit.models.tabular.columns import Layout
    from skewfit.models.tabular.schema import Task

# Not int8: scikit-learn numbers labels in their own dtype, and so scrambles those past 127.
LABEL_DTYPE = np.int32
FRAME = Path("the DataFrame")
"""What messages call a DataFrame, where they would name a file."""


class Ids(NamedTuple):
    """A column that is no feature, such as the one that tells the rows apart."""

    name: str
    values: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows of a file, as `skewfit.load` returns them.

    Attributes
    ----------
    X : ndarray or sparse array of shape (n_rows, n_features)
        The features in float64. For aspect sentiment it is a DataFrame of text, aspect, start and
        end, and for images it holds their paths.
    y : ndarray of shape (n_rows,) or (n_rows, n_labels)
        Each row's class, or a matrix of 0 and 1 if a row can have several labels.
    task : {"multilabel", "multiclass", "aspects", "images"}
        What is to be predicted.
    feature_names : sequence of str
        The name of each column of X.
    label_names : sequence of str
        The names of the labels, or of the classes.
    ids : Ids or None
        The name and the values of the column that tells the rows apart.
    layout : Layout or None
        For a table, what each column was taken for.
    metadata : dict
        For the command line, the columns that give each row's group, time, weight, segment or
        amount.
    cells : DataFrame or None
        For the command line, a table's columns before they were encoded.
    backbone : str or None
        For the command line, the network whose features X holds in place of the images' paths.
    source : path
        The file, which messages about these rows name.
    positions : ndarray of shape (n_rows,) or None
        Each row's position in the file, if some were left out.
    """

    X: Any = field(repr=False)
    y: NDArray[Any] = field(repr=False)
    task: "Task"
    feature_names: Sequence[str] = field(repr=False)
    label_names: Sequence[str] = field(repr=False)
    ids: Ids | None = field(default=None, repr=False)
    layout: "Layout | None" = field(default=None, repr=False)
    metadata: Mapping[str, Ids] = field(default_factory=dict, repr=False)
    cells: Any = field(default=None, repr=False)
    backbone: str | None = field(default=None, repr=False)
    source: Path = field(default=FRAME, repr=False)
    positions: NDArray[np.intp] | None = field(default=None, repr=False)

    @property
    def groups(self) -> NDArray[np.intp] | None:
        """A number that rows share if no split may part them, or None if all are independent."""
        if "group" in self.metadata:
            return np.unique(self.metadata["group"].values, return_inverse=True)[1]
        return sentence_groups(self.X["text"]) if self.task == "aspects" else None

    @property
    def weights(self) -> NDArray[np.float64]:
        """How much each row counts."""
        return self.metadata["weight"].values if "weight" in self.metadata else np.ones(len(self.y))

    @property
    def amounts(self) -> NDArray[np.float64] | None:
        """What is at risk in each row, if a column gives that."""
        return self.metadata["amount"].values if "amount" in self.metadata else None

    def take(self, rows: NDArray[np.intp]) -> "Dataset":
        """Return the rows at these positions."""
        X, cells = _rows(self.X, rows), None if self.cells is None else _rows(self.cells, rows)
        ids = self.ids and Ids(self.ids.name, self.ids.values[rows])
        metadata = {role: Ids(name, values[rows]) for role, (name, values) in self.metadata.items()}
        y, positions = self.y[rows], self.in_file(rows)
        return replace(self, X=X, y=y, ids=ids, metadata=metadata, cells=cells, positions=positions)

    def in_file(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the positions that these rows had in the file, before any were left out."""
        return rows if self.positions is None else self.positions[rows]

    def row_names(self, rows: NDArray[np.intp]) -> list[str]:
        """Return the ids of the rows at these positions, or else their numbers in the file."""
        if self.ids:
            return [str(value) for value in self.ids.values[rows]]
        return [str(row + 1) for row in self.in_file(rows)]


def _rows(X: Any, rows: NDArray[np.intp]) -> Any:
    return X.iloc[rows].reset_index(drop=True) if hasattr(X, "iloc") else X[rows]


def no_labels(n_rows: int) -> NDArray[Any]:
    """Return the `y` of rows that are read only to be predicted."""
    return np.empty((n_rows, 0), dtype=LABEL_DTYPE)


def class_names(y: NDArray[Any]) -> list[str]:
    """Return the distinct classes as strings, in the classes' order."""
    return [str(name) for name in np.unique(y)]


def concatenate(parts: Sequence[Dataset]) -> Dataset:
    """Join the rows of data sets that have the same columns."""
    first = parts[0]
    if any(part.feature_names != first.feature_names for part in parts):
        raise InputError("Data sets with different columns cannot be joined.")
    blocks = [part.X for part in parts]
    X = (
        sparse.vstack(blocks, format="csr")
        if any(map(sparse.issparse, blocks))
        else np.vstack(blocks)
    )
    y = np.concatenate([part.y for part in parts])
    return replace(first, X=X, y=y, ids=None, cells=None, positions=None)
