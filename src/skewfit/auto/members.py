"""Fitting each kind of candidate to the shared folds, on the view of the features that suits it."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from skewfit.auto.boosting import Style, fit_boosted_trees
from skewfit.auto.extra_trees import fit_extra_trees
from skewfit.auto.folding import FoldedRows
from skewfit.auto.generating import generate
from skewfit.auto.monotone_mlp import fit_monotone_mlp
from skewfit.errors import InputError
from skewfit.evaluation.folds import HeldOut, SharedFolds, Split
from skewfit.microauc.estimator import MicroAUCClassifier
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.blend import ProbabilityModel, View
from skewfit.models.tabular.scorers import LinearScorer
from skewfit.svm.estimator import ContextSVC
from skewfit.table.views import scaled_view
from skewfit.workers import thread_count

_BOOSTED_ROWS = 400_000  # Rows × trees in a round, summed over the folds that are used.
_FIRST_SAMPLE = 300
_PROBE = Style(rate=0.15, feature_share=0.4, n_bins=32, most_steps=3)


class Resources(NamedTuple):
    """What one candidate may use."""

    seconds: float
    most_rows: int | None
    n_jobs: int | None
    device: str
    pays: Callable[[HeldOut], bool]
    """Whether such out-of-fold probabilities would get a weight beside the earlier candidates."""


class FittedCandidate(NamedTuple):
    """A candidate that is fitted on the training rows, and how it predicted those out of fold."""

    view: View
    model: ProbabilityModel
    held_out: HeldOut
    is_stacked: bool = False


def fit_micro_auc(model: MicroAUCClassifier, rows: FoldedRows, given: Resources) -> FittedCandidate:
    view, model = rows.scaled_view, clone(model)
    return FittedCandidate(view, model, _fit_view(model, view, rows, given))


def fit_monotone_linear(
    model: MicroAUCClassifier, rows: FoldedRows, given: Resources
) -> FittedCandidate:
    """Fit the linear model, and again without any feature whose weight has the wrong sign."""
    assert rows.directions is not None
    left_out, seconds = np.empty(0, np.intp), given.seconds
    while len(left_out) < rows.X.shape[1]:
        view, linear = scaled_view(rows.X, rows.layout, left_out), clone(model)
        seconds /= 2
        held_out = _fit_view(linear, view, rows, given._replace(seconds=seconds))
        assert isinstance(linear.scorer_, LinearScorer)
        weights = linear.scorer_.weights[:, 0]  # Scaling and ranks both keep a column's order.
        features = _features_behind(view, len(weights))
        wrong = features[weights * np.append(rows.directions, 0)[features] < 0]
        if not len(wrong):
            return FittedCandidate(view, linear, held_out)
        left_out = np.append(left_out, wrong)
    raise InputError("The rows go against monotone in every column. Check its signs, and positive.")


def fit_mlp_with_signs(rows: FoldedRows, given: Resources) -> FittedCandidate:
    assert rows.directions is not None
    view = replace(rows.scaled_view, is_dense=True)
    X, weights = view.transform(rows.X), np.zeros(len(rows.y))
    np.put(weights, *rows.sample(given.most_rows or len(weights)))
    directions = np.append(rows.directions, 0)[_features_behind(view, X.shape[1])]
    options = _fit_options(rows, given)
    return FittedCandidate(
        view, *fit_monotone_mlp(X, rows.y, weights, rows.splits, directions, **options)
    )


def fit_svm(model: ContextSVC, rows: FoldedRows, given: Resources) -> FittedCandidate:
    model = clone(model).set_params(probability=True, n_jobs=given.n_jobs)
    if rows.has_text:
        view, X = rows.scaled_view, rows.scaled_view.transform(rows.X)
    elif rows.layout:
        view, X = rows.without_target_means()
    else:
        view, X = View.of_all(rows.X.shape[1]), rows.X
    if model.n_trials is None and given.seconds < (model.time_budget or math.inf):
        model.time_budget, given = max(given.seconds, 1e-3), given._replace(seconds=math.inf)
    return FittedCandidate(view, model, _fit_in_time(model, X.__getitem__, rows, given, 1.6))


def fit_boosted(style: Style, rows: FoldedRows, given: Resources) -> FittedCandidate:
    (view, X, _), options = rows.compact, _fit_options(rows, given)
    if rows.directions is not None:
        options["directions"] = rows.directions[view.kept]
    forest, held_out, _ = fit_boosted_trees(
        X, rows.y, rows.weights, _affordable(rows), _by_split(rows), style, **options
    )
    return FittedCandidate(view, forest, held_out, rows.text_scores is not None)


def fit_interactions(style: Style, rows: FoldedRows, given: Resources) -> FittedCandidate:
    """Boost on generated features too. A few quick trees first show which columns matter."""
    (view, X, _), deadline = rows.compact, time.monotonic() + given.seconds
    boost = partial(fit_boosted_trees, X, rows.y, rows.weights, _affordable(rows))
    generated, more = generate(rows, boost(_by_split(rows), _PROBE, **_fit_options(rows, given)))
    options = _fit_options(rows, given._replace(seconds=deadline - time.monotonic()))
    forest, held_out, _ = boost(_by_split(rows, more), style, **options)
    view = replace(view, generated=generated)
    return FittedCandidate(view, forest, held_out, rows.text_scores is not None)


def fit_extra(rows: FoldedRows, given: Resources) -> FittedCandidate:
    (view, X, _), options = rows.compact, _fit_options(rows, given)
    forest, held_out = fit_extra_trees(
        X, rows.targets, rows.weights, rows.splits, [*_by_split(rows)], given.pays, **options
    )
    return FittedCandidate(view, forest, held_out, rows.text_scores is not None)


def fit_other(estimator: Any, rows: FoldedRows, given: Resources) -> FittedCandidate:
    """Fit another library's classifier to each fold and then to all rows, however long it takes."""
    view = rows.scaled_view
    view = view if get_tags(estimator).input_tags.sparse else replace(view, is_dense=True)
    if not hasattr(estimator, "predict_proba"):
        estimator = CalibratedClassifierCV(estimator)
    if rows.y.ndim == 2:
        estimator = OneVsRestClassifier(estimator)
    X = view.transform(rows.X)

    def fitted(at: Codes) -> Any:
        if has_fit_parameter(estimator, "sample_weight"):
            return clone(estimator).fit(X[at], rows.y[at], sample_weight=rows.weights[at])
        # Each row is repeated about as often as its weight says.
        at = at.repeat(np.diff(rows.weights[at].cumsum().round(), prepend=0).astype(np.intp))
        return clone(estimator).fit(X[at], rows.y[at])

    probabilities = np.zeros(rows.targets.shape)
    for train, validation in rows.splits:
        model = fitted(train)
        probabilities[np.ix_(validation, model.classes_)] = model.predict_proba(X[validation])
    everything = np.arange(len(rows.y))
    return FittedCandidate(view, fitted(everything), HeldOut(everything, probabilities))


def _fit_options(rows: FoldedRows, given: Resources) -> dict[str, Any]:
    return {
        "seed": rows.model_seed,
        "n_threads": thread_count(given.n_jobs),
        "seconds": given.seconds,
    }


def _affordable(rows: FoldedRows) -> list[Split]:
    """Return the splits to boost on, which are fewer for large data."""
    n_classes = rows.targets.shape[1]
    affordable = _BOOSTED_ROWS // (len(rows.y) * (n_classes if n_classes > 2 else 1))
    return rows.splits[: max(affordable, rows.min_folds, 2)]


def _by_split(rows: FoldedRows, generated: Iterable[Matrix] = ()) -> Iterator[Matrix]:
    """Yield each split's features that follow the compact rows' own, if there are any."""
    scores = () if rows.text_scores is None else [rows.text_scores] * len(rows.splits)
    return map(np.hstack, zip(*filter(None, (rows.compact.means, generated, scores)), strict=True))


def _features_behind(view: View, width: int) -> Codes:
    """Return the feature behind each column of a scaled view, or -1 for a missing value's flag."""
    flags = np.full(width - len(view.scaled) - len(view.kept), -1)
    return np.concatenate([view.scaled, flags, view.kept])


def _fit_view(model: MicroAUCClassifier, view: View, rows: FoldedRows, given: Resources) -> HeldOut:
    exponent = 2 if model.model == "kernel" else 1
    return _fit_in_time(model, lambda at: view.transform(rows.X[at]), rows, given, exponent)


def _fit_in_time(
    model: MicroAUCClassifier | ContextSVC,
    features: Callable[[Codes], Any],
    rows: FoldedRows,
    given: Resources,
    exponent: float,
) -> HeldOut:
    """Fit one of our estimators to as many rows as the time allows.

    With a limit, it is fitted to growing samples, whose cost is taken to grow as rows ** exponent.
    """
    if rows.has_text and model.scale == "auto":
        model.scale = None  # The view has scaled the numbers, and TF-IDF ranks best as it is.
    model.verbose, model.device = False, given.device if model.device == "auto" else model.device
    model.random_state = rows.model_seed if model.random_state is None else model.random_state
    deadline, most_rows = time.monotonic() + given.seconds, len(rows.y)
    most_rows = min(given.most_rows or most_rows, most_rows)
    size = most_rows if math.isinf(given.seconds) else min(_FIRST_SAMPLE, most_rows)
    while True:
        began, (at, weights) = time.monotonic(), rows.sample(size)
        folds = SharedFolds(rows.folds[at], rows.min_folds, deadline)
        scored, probabilities = model._fit(features(at), rows.y[at], weights, folds)
        time_left = max(deadline - time.monotonic(), 0)
        growth = min((0.8 * time_left / (time.monotonic() - began)) ** (1 / exponent), 8)
        if size == most_rows or growth < min(1.5, most_rows / size):
            break
        size = min(int(size * growth) + 1, most_rows)
    if time_left and len(others := rows.negatives_beyond(at)):
        probabilities = np.vstack([probabilities, model.predict_proba(features(others))])
        return HeldOut(np.append(at[scored], others), probabilities)
    return HeldOut(at[scored], probabilities)
