"""Which models `AutoClassifier` tries: those that suit the data, or those that it is given."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier

from skewfit.auto import members
from skewfit.auto.boosting import Style
from skewfit.auto.folding import FoldedRows
from skewfit.errors import InputError
from skewfit.microauc.estimator import MicroAUCClassifier
from skewfit.models.tabular.columns import Text
from skewfit.svm.estimator import ContextSVC

_MOST_SVM_CLASSES = 100  # One against one, the work grows with their square.
_MOST_KERNEL_FEATURES = 10_000
_MOST_BOOSTED_CLASSES = 10  # Each class needs a tree in every round.
_MOST_TREE_FEATURES = 2_000
_MOST_EXTRA_TREE_ENTRIES = 2_000_000  # Rows × labels.
_MOST_ROWS_FOR_MORE_TREES = 100_000  # Beyond, the crosses' cells take gigabytes.
_MOST_STACKED_ROWS = 50_000
_MOST_KERNEL_ENTRIES = 300_000
_MOST_SPARSE_KERNEL_ROWS = 2_000
_FEWEST_MLP_LABELS = 10
_MOST_MLP_ENTRIES = 20_000_000
_MOST_MONOTONE_MLP_FEATURES = 300
_MOST_MONOTONE_MLP_ROWS = 20_000
_MOST_SVM_ROWS = 50_000
_MOST_LINEAR_ROWS = 50_000  # Of a table of classes that has no text.

Fit = Callable[[FoldedRows, members.Resources], members.FittedCandidate]

ESTIMATORS: dict[str, Callable[[], MicroAUCClassifier | ContextSVC]] = {
    "linear": MicroAUCClassifier,
    "kernel": partial(MicroAUCClassifier, model="kernel"),
    "mlp": partial(MicroAUCClassifier, model="mlp", loss="univariate", weight_decay=0.3),
    "svm": ContextSVC,
}
_ON_GENERATED = Style(rate=0.06, n_leaves=8, feature_share=0.12, n_bins=32)
_PATIENT = Style(feature_share=0.3, n_bins=64, most_steps=300)
_TREES: dict[str, Fit] = {
    "boosted trees": partial(members.fit_boosted, Style()),
    "interaction trees": partial(members.fit_interactions, _ON_GENERATED),
    "extra trees": members.fit_extra,
}
# What a time budget buys, in order of worth, and the usual candidate that each is a variant of.
_FURTHER_TREES = {
    "random interaction trees": (
        "interaction trees",
        _ON_GENERATED._replace(feature_share=0.25, n_bins=64, random_cuts=True),
    ),
    "shallow trees": ("boosted trees", _PATIENT._replace(n_leaves=4)),
    "deep trees": ("boosted trees", _PATIENT._replace(rate=0.02, n_leaves=32, random_cuts=True)),
}
_BOOSTERS = {"boosted trees": members.fit_boosted, "interaction trees": members.fit_interactions}
_REPEATS = 4
_TIME_SHARES = {"linear": 1, "extra trees": 2, "boosted trees": 4}
_USUAL_TIME_SHARE = 3


class Candidate(NamedTuple):
    """A model to try, under its name on the leaderboard."""

    name: str
    fit: Fit
    most_rows: int | None = None
    is_monotone: bool = False
    """Whether it keeps the rows' monotone constraints."""
    is_spare: bool = False
    """Whether it gets only the time that the others leave of a budget."""
    repeats: str | None = None
    """The earlier candidate that this one fits again, on other folds."""

    @property
    def time_share(self) -> int:
        """Its claim on a time budget, against the other candidates'."""
        return _TIME_SHARES.get(self.name, _USUAL_TIME_SHARE)


def candidates_for(rows: FoldedRows, models: Sequence[Any] | str | None) -> list[Candidate]:
    """Return the candidates in the order to fit them. `models` is `AutoClassifier`'s argument."""
    if models is None:
        return _suitable(rows) if rows.directions is None else _suitable_if_monotone(rows)
    if not models:
        raise InputError("models is empty. Name at least one, or leave it out.")
    chosen = [_candidate(one, rows) for one in ([models] if isinstance(models, str) else models)]
    for name in (c.name for c in chosen if not (c.is_monotone or rows.directions is None)):
        raise InputError(f"{name} cannot promise monotone. Choose linear or boosted trees.")
    return chosen


def _suitable(rows: FoldedRows) -> list[Candidate]:
    """Return the candidates that are worth their time on this data."""
    (n_rows, n_outputs), layout, X = rows.targets.shape, rows.layout, rows.X
    has_classes, n_entries = rows.y.ndim == 1, n_rows * n_outputs
    if layout:
        suits_trees, is_wide = not _is_all_text(rows), layout.has_text
    else:
        suits_trees = X.shape[1] <= _MOST_TREE_FEATURES and n_rows * X.shape[1] <= 20 * X.size
        is_wide = sparse.issparse(X) and X.shape[1] > _MOST_KERNEL_FEATURES
    suits_boosting = has_classes and n_outputs <= _MOST_BOOSTED_CLASSES
    suits = {
        "boosted trees": suits_trees and suits_boosting,
        "svm": has_classes and not is_wide and n_outputs <= _MOST_SVM_CLASSES,
        "interaction trees": suits_trees and suits_boosting and n_rows <= _MOST_ROWS_FOR_MORE_TREES,
        "extra trees": (
            suits_trees
            and n_entries <= _MOST_EXTRA_TREE_ENTRIES
            and (n_rows <= _MOST_ROWS_FOR_MORE_TREES or not suits_boosting)
        ),
        "kernel": (
            not (has_classes or is_wide)
            and n_entries <= _MOST_KERNEL_ENTRIES
            and (suits_trees or n_rows <= _MOST_SPARSE_KERNEL_ROWS)
        ),
        # Its hidden layers let labels share what they learn, which pays where they are many.
        "mlp": (
            not (has_classes or is_wide)
            and n_outputs >= _FEWEST_MLP_LABELS
            and n_entries <= _MOST_MLP_ENTRIES
        ),
    }
    is_table = has_classes and len(rows.scaled_view.scaled) > 0 and not rows.has_text
    most_rows = {"linear": _MOST_LINEAR_ROWS if is_table else None, "svm": _MOST_SVM_ROWS}
    names = ["linear", *(name for name, is_suitable in suits.items() if is_suitable)]
    spare = ("interaction trees", "extra trees") if suits_boosting else ()
    return [
        _candidate(name, rows)._replace(most_rows=most_rows.get(name), is_spare=name in spare)
        for name in names
    ]


def further_candidates(rows: FoldedRows, usual: list[Candidate]) -> Iterator[Candidate]:
    """Yield what spare time should go on: other kinds and settings first, and then repeats."""
    names = [candidate.name for candidate in usual]
    others = [
        Candidate(name, partial(_BOOSTERS[kind], style))
        for name, (kind, style) in _FURTHER_TREES.items()
        if kind in names
    ]
    is_small = rows.targets.size <= _MOST_MLP_ENTRIES and rows.X.shape[1] <= _MOST_KERNEL_FEATURES
    if is_small and "MLP" not in names and rows.directions is None:
        others.insert(0, _candidate("mlp", rows)._replace(most_rows=_MOST_SVM_ROWS))
    yield from others
    for repeat in range(1, _REPEATS + 1):
        for first in reversed(usual[1:] + others):
            fit = partial(_fit_again, first.fit, repeat)
            yield first._replace(name=f"{first.name} {repeat + 1}", fit=fit, repeats=first.name)


def stacks_text(rows: FoldedRows, candidates: list[Candidate]) -> bool:
    """Return whether the trees are to see the text, through the linear model's probabilities."""
    first, *others = (candidate.name for candidate in candidates)
    is_small = len(rows.y) <= _MOST_STACKED_ROWS and rows.targets.shape[1] <= _MOST_BOOSTED_CLASSES
    has_both = first == "linear" and not _TREES.keys().isdisjoint(others)
    return rows.has_text and has_both and is_small and rows.directions is None


def _fit_again(
    fit: Fit, repeat: int, rows: FoldedRows, given: members.Resources
) -> members.FittedCandidate:
    return fit(rows.dealt_again(repeat), given)


def _suitable_if_monotone(rows: FoldedRows) -> list[Candidate]:
    """Return the candidates that keep the constraints. An MLP stands in for the SVM."""
    kept = [candidate for candidate in _suitable(rows) if candidate.is_monotone]
    if rows.has_text or rows.X.shape[1] > _MOST_MONOTONE_MLP_FEATURES:
        return kept
    mlp = Candidate("monotone MLP", members.fit_mlp_with_signs, _MOST_MONOTONE_MLP_ROWS, True)
    return [*kept, mlp]


def _candidate(model: Any, rows: FoldedRows) -> Candidate:
    """Return the candidate for a name or an estimator, unless it cannot fit these rows."""
    if isinstance(model, str):
        name = model.lower().replace("_", " ").replace("-", " ")
        if name not in _TREES | ESTIMATORS:
            known = ", ".join([*ESTIMATORS, *_TREES])
            raise InputError(f"models has {model!r}, which is not one of {known}.")
        if name in _TREES and _is_all_text(rows):
            raise InputError("Trees cannot use text, and there is no other column. Choose linear.")
        if name in _TREES.keys() - {"extra trees"} and rows.y.ndim == 2:
            raise InputError("Boosted trees give one class a row. Choose extra trees.")
        if name in _TREES:
            return Candidate(name, _TREES[name], is_monotone=name == "boosted trees")
        model = ESTIMATORS[name]()
    if not (isinstance(model, BaseEstimator) and is_classifier(model)):
        raise InputError(f"models has {model!r}, which is neither a name nor a classifier.")
    if isinstance(model := clone(model), ContextSVC):
        if rows.y.ndim == 2:
            raise InputError("An SVM gives one class a row. Choose linear, kernel or mlp.")
        return Candidate("SVM", partial(members.fit_svm, model))
    if isinstance(model, MicroAUCClassifier):
        name = model.model.replace("mlp", "MLP") if isinstance(model.model, str) else "network"
        if rows.directions is not None and (name, model.recipe) == ("linear", "converged"):
            return Candidate(name, partial(members.fit_monotone_linear, model), is_monotone=True)
        return Candidate(name, partial(members.fit_micro_auc, model))
    return Candidate(type(model).__name__, partial(members.fit_other, model))


def _is_all_text(rows: FoldedRows) -> bool:
    return bool(rows.layout and all(isinstance(column, Text) for column in rows.layout.columns))
