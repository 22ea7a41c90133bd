"""Telling which rows a model was trained on, without keeping the rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats

from skewfit.evaluation.folds import row_hashes
from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Mask, canonical
from skewfit.models.tabular.trees import as_float32

_BY_CHANCE = 0.001
_ROOM_FOR_CHANCE = 1.5  # New rows may repeat this much more often than training rows did.
_STRONGEST_FEATURES = 12
_BLOCK_ENTRIES = 2**22


@dataclass(frozen=True, eq=False)
class SeenRows:
    """A salted 32-bit hash of each training row, without its label."""

    salt: int
    hashes: NDArray[np.uint32]
    copy_share: float
    """The share of the training rows that equal another. About as many new rows will equal one."""
    are_features: bool = True
    """Whether the rows were hashed as a matrix, since the model never saw where that came from."""

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Hash a data set's rows as they were before encoding, which makes rare values alike."""
        return replace(cls.of_features(_contents(data)), are_features=False)

    @classmethod
    def of_features(cls, X: Any) -> Self:
        """Hash a matrix's rows. The salt comes from them all, so a fit can be repeated exactly."""
        distinct, counts = np.unique(_hashes(X), return_counts=True)
        salt = int(distinct.sum() >> np.uint64(1))
        # With counts, np.unique sorts. Without them it uses a hash table, which is far slower here.
        hashes, _ = np.unique(_salted(distinct, salt), return_counts=True)
        return cls(salt, hashes, float(counts[counts > 1].sum() / counts.sum()))

    def copies(self, data: Dataset) -> Mask:
        """Return which rows of an encoded data set equal a training row."""
        hashes = _hashes(data.X if self.are_features else _contents(data))
        return np.isin(_salted(hashes, self.salt), self.hashes)

    def among(self, data: Dataset) -> Mask:
        """Return the copies of training rows, unless new rows would bring that many by chance."""
        found = self.copies(data)
        repeats = min(self.copy_share + 0.5 / len(self.hashes), 1)  # Training may show none.
        chance = 1 - (1 - repeats) ** _ROOM_FOR_CHANCE * (1 - len(self.hashes) / 2**32)
        return found & (stats.binom.sf(found.sum() - 1, len(found), chance) < _BY_CHANCE)


def row_keys(data: Dataset) -> NDArray[np.uint64]:
    """Return a number for each raw row, by which to know it in a later export of the same file.

    A row with an id keeps its key when its values are corrected. A second copy has its own key.
    """
    if data.task == "images":
        parts = [data.X]
    elif data.ids and not _counts_rows(data.ids.values):
        parts = [data.ids.values] + [
            c.values for role, c in data.metadata.items() if role == "time"
        ]
    else:
        parts = [_hashes(_contents(data)), _hashes(data.y) if data.y.ndim == 2 else data.y]
    keys = pd.Series(row_hashes(pd.DataFrame(dict(enumerate(parts)))))
    return row_hashes(pd.DataFrame({"key": keys, "copy": keys.groupby(keys).cumcount()}))


def _counts_rows(ids: Any) -> bool:
    """Return whether ids only number the rows, so that another export may give them to others."""
    numbers = pd.to_numeric(pd.Series(ids), errors="coerce")
    return bool(numbers.iloc[0] in (0, 1) and (numbers.diff().iloc[1:] == 1).all())


def _contents(data: Dataset) -> Any:
    """Return what stays the same whenever the rows are read. A network's last digits do not."""
    if data.task == "aspects":
        return data.X[["text", "aspect"]]
    if data.task == "images":
        return data.X.argsort(axis=1)[:, -_STRONGEST_FEATURES:] + 1.0
    if data.layout and data.cells is not None:
        return data.cells[[column.name for column in data.layout.columns]]
    return data.X


def _hashes(X: Any) -> NDArray[np.uint64]:
    if isinstance(X, pd.DataFrame):
        columns = (
            _rounded(cells.to_numpy()) if cells.dtype.kind == "f" else cells.to_numpy(object)
            for _, cells in X.items()
        )
        return row_hashes(pd.DataFrame(dict(enumerate(columns))))
    if sparse.issparse(X):
        X = sparse.csr_array(canonical(X))
        return row_hashes(sparse.csr_array((_rounded(X.data), X.indices, X.indptr), X.shape))
    starts = range(0, len(X), size := _BLOCK_ENTRIES // max(X.shape[1], 1) + 1)
    return np.concatenate([row_hashes(_rounded(X[start : start + size])) for start in starts])


def _rounded(values: Any) -> Any:
    """Drop the digits that a file may have lost, and give every NaN the same bits."""
    return np.where(np.isnan(values), np.nan, as_float32(values) + 0.0).astype(np.float64)


def _salted(hashes: NDArray[np.uint64], salt: int) -> NDArray[np.uint32]:
    return pd.util.hash_array(hashes ^ np.uint64(salt)).astype(np.uint32)
