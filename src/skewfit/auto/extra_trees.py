"""Growing extra trees with scikit-learn, and keeping them as a `Forest`."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import ExtraTreeRegressor

from skewfit.evaluation.folds import HeldOut, Split
from skewfit.models.arrays import Matrix
from skewfit.models.tabular.trees import Forest, as_float32
from skewfit.workers import in_threads

_TREES_FOR_LABELS, _TREES_FOR_CLASSES = 200, 100
_PROBE_SHARE = 0.3
_MOST_LEAVES = 8_000  # On more rows a leaf has several, which bounds the model's size.


def fit_extra_trees(
    X: Matrix,
    targets: Matrix,
    weights: Matrix,
    splits: Sequence[Split],
    by_split: Sequence[Matrix] = (),
    pays: Callable[[HeldOut], bool] = lambda _: True,
    *,
    seed: int,
    n_threads: int,
    seconds: float,
) -> tuple[Forest, HeldOut]:
    """Regress extra trees on a matrix of 0 and 1. Each tree trains on one split's training rows.

    `by_split` has any further features, of which each split has its own. The first few trees are
    a probe: unless their validation `pays`, no more are grown.
    """
    X, deadline = as_float32(X), time.monotonic() + seconds
    has_classes = (targets.sum(axis=1) == 1).all()
    n_each = (_TREES_FOR_CLASSES if has_classes else _TREES_FOR_LABELS) // len(splits)
    options = {"max_features": "sqrt", "min_samples_leaf": len(X) // _MOST_LEAVES + 1}
    trees: list[list[Any]] = [[] for _ in splits]
    sums = [np.zeros((len(split.validation), targets.shape[1])) for split in splits]

    def grow(number: int, n_trees: int) -> None:
        (train, validation), own = splits[number], trees[number]
        features = np.hstack([X, as_float32(by_split[number])]) if by_split else X
        examples = np.asfortranarray(features[train]), 1.0 * targets[train], weights[train]
        held_out = features[validation]
        while len(own) < n_trees and not (own and time.monotonic() > deadline):
            tree = ExtraTreeRegressor(
                random_state=seed + len(own) * len(splits) + number, **options
            )
            own.append(_extra_tree(tree.fit(*examples).tree_))
            sums[number] += own[-1][-1][tree.apply(held_out)].toarray()

    def grown_to(n_trees: int) -> HeldOut:
        list(in_threads([partial(grow, at, n_trees) for at in range(len(splits))], n_threads))
        means = [total / len(own) for total, own in zip(sums, trees, strict=True)]
        return HeldOut(np.concatenate([split.validation for split in splits]), np.vstack(means))

    if pays(held_out := grown_to(math.ceil(_PROBE_SHARE * n_each))):
        held_out = grown_to(n_each)
    return _averaged([tree for own in trees for tree in own]), held_out


def _extra_tree(tree: Any) -> tuple[Any, ...]:
    """Return a tree's arrays. Most of a leaf's values are zero, so they are kept sparse."""
    is_leaf = tree.children_left < 0
    values = sparse.csr_array(tree.value[:, :, 0] * is_leaf[:, None], dtype=np.float32)
    children = np.column_stack([tree.children_left, tree.children_right])
    gaps_go_right = tree.missing_go_to_left == 0
    return (
        np.where(is_leaf, -1, tree.feature),
        tree.threshold.copy(),
        gaps_go_right,
        children,
        values,
    )


def _averaged(trees: Sequence[Any]) -> Forest:
    features, thresholds, gaps_go_right, children, values = zip(*trees, strict=True)
    sizes = np.array(list(map(len, features)))
    roots = (sizes.cumsum() - sizes).astype(np.int32)
    return Forest(
        roots,
        np.concatenate(features).astype(np.int32),
        np.concatenate(thresholds),
        np.concatenate(gaps_go_right),
        np.concatenate(children).astype(np.int32) + roots.repeat(sizes)[:, None],
        sparse.vstack(values, format="csr") / np.float32(len(values)),
        np.zeros(1),
        "identity",
    )
