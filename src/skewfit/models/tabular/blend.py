"""A fitted blend: several models, each on its own view of the features, and their weights."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from skewfit.models.arrays import Codes, Matrix, dense, rows_of, side_by_side
from skewfit.models.tabular.generated import Generated
from skewfit.models.tabular.kernels import one_blas_thread
from skewfit.models.tabular.scaling import Scaler
from skewfit.workers import in_threads, thread_count

_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 1_000, 5_000


@dataclass(frozen=True)
class View:
    """The features that one model sees, made from those that all share.

    They are blocks side by side: scaled columns, columns as they are, target means, and generated
    features.
    """

    scaled: Codes
    scaler: Scaler | None
    kept: Codes
    means: sparse.csr_array | None = None
    """It maps a one-hot category to how its training rows' labels differ from the average."""
    is_dense: bool = True
    generated: Generated | None = None

    @classmethod
    def of_all(cls, n_features: int) -> "View":
        """Return the view that changes nothing."""
        return cls(np.empty(0, np.intp), None, np.arange(n_features), is_dense=False)

    def transform(self, X: Any) -> Any:
        """Return the model's features for some rows."""
        blocks = [self.scaler.transform(dense(X[:, self.scaled]))] if self.scaler else []
        blocks.append(X if len(self.kept) == X.shape[1] else X[:, self.kept])
        if self.means is not None:
            blocks.append(X @ self.means)
        if self.generated:
            blocks.append(self.generated.transform(X))
        if self.is_dense or not sparse.issparse(X):
            return dense(blocks[0]) if len(blocks) == 1 else np.hstack([*map(dense, blocks)])
        return side_by_side(blocks)


class ProbabilityModel(Protocol):
    """Whatever gives rows of features a probability for each class or label."""

    def predict_proba(self, X: Any) -> Matrix: ...


@dataclass(frozen=True)
class Member:
    """One model of a blend, and its share of the blend's probabilities."""

    name: str
    view: View
    model: ProbabilityModel
    weight: float
    is_stacked: bool = False
    """Whether its features end with the probabilities of the blend's first member."""


def blended_probabilities(members: list[Member], X: Any, n_jobs: int | None) -> Matrix:
    """Return the weighted mean of the members' probabilities, as rows × classes or labels."""

    def mean(start: int) -> Any:
        rows, each = rows_of(X, slice(start, start + size)), list[Matrix]()
        for member in members:
            features = member.view.transform(rows)
            features = np.hstack([features, each[0]]) if member.is_stacked else features
            each.append(member.model.predict_proba(features))
        return sum(member.weight * own for member, own in zip(members, each, strict=True))

    n_threads = thread_count(n_jobs) if X.shape[0] > _FEWEST_BLOCK_ROWS else 1  # Counting is slow.
    size = min(max(-(-X.shape[0] // n_threads), _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
    if X.shape[0] <= size:
        return mean(0)
    with one_blas_thread:
        tasks = [partial(mean, start) for start in range(0, X.shape[0], size)]
        return np.vstack([*in_threads(tasks, n_threads)])
