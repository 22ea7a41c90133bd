"""Dividing the training rows into subproblems by k-means (Section 2.2.1 of the paper).

A row belongs to its nearest centre. If it is nearly as close to another, it can also train that
subproblem's SVM, as an overlap row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans

from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.svm import group_by, nearest_centres
from skewfit.svm.training import Training

_ROWS_PER_CENTRE = 200  # More rows would barely move the centres.
_LEAST_SAMPLE = 4_000
_KMEANS_STEPS = 30
_OVERLAP_PER_MEMBER = 1.2
_NEIGHBOURS = 3  # The most subproblems in which one row can be an overlap row.
_OVERLAP = 0.3
_USUAL_COUNTS = (1, 2, 4, 8, 16, 35)
_FEWEST_ROWS = 100
_MOST_ROWS_IN_ONE = 20_000
_MOST_ROWS_IN_MANY = 8_000
_ROWS_IN_EACH = 4_000
_THIN_CLASS = 200  # Mean rows of a class in a subproblem, below which overlap is the default.
_MOST_ROWS_IN_A_PAIR = 9_000


@dataclass(frozen=True)
class Partition:
    """The subproblems' centres, and the training rows of each."""

    centres: Matrix
    owner: Codes
    """Each training row's subproblem."""
    members: list[Codes]
    """For each subproblem, the rows that it owns."""
    overlap_rows: list[Codes]
    """For each subproblem, the rows across its border that it trains on as well."""

    @classmethod
    def around(
        cls, X: Any, centres: Matrix, overlap: float, device: str | None = None
    ) -> "Partition":
        """Assign each row to its nearest centre. A centre that gets no row is dropped.

        A row is also an overlap row of a centre that is under 1 + `overlap` times as far away.
        """
        nearest, distances = nearest_centres(X, centres, 1 + _NEIGHBOURS if overlap else 1, device)
        used = np.flatnonzero(np.bincount(nearest[:, 0]))
        if len(used) < len(centres):
            return cls.around(X, centres[used], overlap, device)
        members = group_by(nearest[:, 0], len(centres))

        rows, ranks = np.nonzero(distances[:, 1:] < (1 + overlap) * distances[:, :1])
        closest_first = np.argsort(distances[rows, ranks + 1] / distances[rows, 0], kind="stable")
        rows, targets = rows[closest_first], nearest[rows, ranks + 1][closest_first]
        # In many dimensions nearly every row is near a border, so the overlap is limited.
        borrowed = [
            rows[candidates[: int(_OVERLAP_PER_MEMBER * len(own))]]
            for candidates, own in zip(group_by(targets, len(centres)), members, strict=True)
        ]
        return cls(centres, nearest[:, 0].copy(), members, borrowed)

    @classmethod
    def whole(cls, n_rows: int) -> "Partition":
        """Return the one subproblem that holds every row. It needs no centre to route by."""
        rows = np.arange(n_rows)
        return cls(np.empty((1, 0)), np.zeros_like(rows), [rows], [rows[:0]])

    def __len__(self) -> int:
        return len(self.centres)


def candidate_layouts(
    data: Training,
    n_subproblems: int | str | Sequence[int],
    overlap: float | str,
    centres: Matrix | None,
    tuned: bool,
) -> list[Partition]:
    """Return the partitions to compare, the default first. Untuned, there is only the default."""
    device = data.backend.batch_device
    if centres is None:
        counts = _counts(n_subproblems, len(data.y), tuned)
        choices = [
            find_centres(data.X, k, data.seed, device) for k in (counts if tuned else counts[:1])
        ]
    else:
        choices = [centres]
    return [
        Partition.around(data.X, choice, share, device)
        for choice in choices
        for share in _overlaps(overlap, data, len(choice))[: None if tuned else 1]
    ]


def layout_by_size(data: Training, overlap: float | str) -> Partition:
    """Return one subproblem, or overlapping ones where one SVM would be slow.

    An SVM's cost grows with the square of the rows in its largest pair of classes.
    """
    largest = np.sort(np.bincount(data.y))[-2:].sum()
    k = 1 if largest <= _MOST_ROWS_IN_A_PAIR else math.ceil(largest / _ROWS_IN_EACH)
    share = _OVERLAP if isinstance(overlap, str) else overlap
    device = data.backend.batch_device
    return Partition.around(data.X, find_centres(data.X, k, data.seed, device), share, device)


def find_centres(X: Any, k: int, seed: int, device: str | None = None) -> Matrix:
    """Return at most k centres, by k-means on a sample of the rows. Some may coincide."""
    if k == 1:
        return np.asarray(X.mean(axis=0)).reshape(1, -1)
    size = max(_ROWS_PER_CENTRE * k, _LEAST_SAMPLE)
    sample = X[np.sort(np.random.default_rng(seed).permutation(X.shape[0])[:size])]
    if sparse.issparse(sample):
        sample.indices, sample.indptr = sparse.safely_cast_index_arrays(sample, np.int32)
    elif device:
        from skewfit.svm.device_kmeans import fit_kmeans  # It imports torch.

        return fit_kmeans(sample, min(k, X.shape[0]), _KMEANS_STEPS, seed, device)
    kmeans = KMeans(min(k, X.shape[0]), n_init=1, max_iter=_KMEANS_STEPS, random_state=seed)
    return kmeans.fit(sample).cluster_centers_


def _counts(n_subproblems: int | str | Sequence[int], n_rows: int, tuned: bool) -> list[int]:
    """Return the numbers of subproblems to try, smallest first."""
    if not isinstance(n_subproblems, str):
        counts = np.unique(n_subproblems)
        if not (counts.size and counts.dtype.kind in "iu" and counts[0] >= 1):
            raise ValueError(f"n_subproblems must be whole numbers from 1, not {n_subproblems}.")
        return counts.tolist()
    if not tuned:
        return [math.ceil(n_rows / _ROWS_IN_EACH)]
    if n_rows <= _MOST_ROWS_IN_ONE:
        return [k for k in _USUAL_COUNTS if k == 1 or k * _FEWEST_ROWS <= n_rows]
    # An SVM's cost grows with the square of its rows, so large data must be divided.
    fewest = math.ceil(n_rows / _MOST_ROWS_IN_MANY)
    return sorted({fewest, 2 * fewest, max(4 * fewest, _USUAL_COUNTS[-1])})


def _overlaps(overlap: float | str, data: Training, k: int) -> list[float]:
    """Return the overlaps to try with k subproblems, the default first."""
    if not isinstance(overlap, str):
        return [overlap]
    if k == 1:
        return [0.0]
    # A border hurts most where it leaves a class with few rows on either side.
    thin = len(data.y) / (k * data.n_classes) < _THIN_CLASS
    return [_OVERLAP, 0.0] if thin else [0.0, _OVERLAP]
