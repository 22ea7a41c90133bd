"""Fitting the views of a table's features that different kinds of model need."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewfit.models.arrays import Codes, Mask, Matrix, dense
from skewfit.models.tabular.blend import View
from skewfit.models.tabular.columns import Category, Date, Layout, Number
from skewfit.scaling import fit_scaler

_NONE = np.empty(0, np.intp)
_SCALED_ROWS = 100_000  # Plenty for a median and a spread.
_MOST_ONE_HOT = 24
_MOST_TARGETS = 10
_PRIOR_ROWS = 10  # A category's mean counts as if it had this many more rows at the average.


class CompactRows(NamedTuple):
    """Training rows in the view for trees and kernels."""

    view: View
    X: Matrix
    """The features that owe nothing to the labels."""
    means: list[Matrix]
    """The other features, if there are any, as they are while each fold in turn is held out.

    A row's target means use neither its own fold nor the held-out one. If all folds shared one
    set of means, a model could work out the held-out labels from those of its training rows.
    """


def scaled_view(X: Any, layout: Layout | None, without: Codes = _NONE) -> View:
    """Return the view for a linear model: numbers scaled and NaN flagged, and the rest as it is.

    Beside text, whose rows have unit length, all the numbers together get about that length too.
    The features in `without` are left out.
    """
    if layout:
        numbers = _joined(
            at for column, at in layout.positions() if isinstance(column, Number | Date)
        )
    else:
        numbers = (
            np.unique(X.indices[np.isnan(X.data)]) if sparse.issparse(X) else np.arange(X.shape[1])
        )
    kept = np.setdiff1d(np.arange(X.shape[1]), np.append(numbers, without))
    numbers = np.setdiff1d(numbers, without)
    if not len(numbers):
        return View(_NONE, None, kept, is_dense=False)
    sample = X[:: X.shape[0] // _SCALED_ROWS + 1][:, numbers]
    scaler = fit_scaler(sample.toarray() if sparse.issparse(sample) else sample, "auto")
    if layout and layout.has_text and scaler.factor is not None:
        scaler = replace(scaler, projection=np.full(len(scaler.factor), len(scaler.factor) ** -0.5))
    return View(numbers, scaler, kept, is_dense=False)


def compact_view(
    X: Any, layout: Layout | None, targets: Matrix, weights: Matrix, folds: Codes
) -> CompactRows:
    """Return the dense view for trees and kernels, with the training rows' features in it.

    It leaves out text. A category with many values keeps only its commonest as one-hot, and adds
    each value's frequency and its mean of each column of `targets`, which may have none.
    """
    kept, many = [] if layout else [np.arange(X.shape[1])], []
    for column, at in layout.positions() if layout else ():
        if isinstance(column, Category) and len(at) > _MOST_ONE_HOT:
            many.append(at)
            counts = weights @ X[:, at]
            kept.append(at[np.sort(np.argsort(-counts, kind="stable")[:_MOST_ONE_HOT])])
        elif isinstance(column, Number | Date | Category):
            kept.append(at)
    view = View(_NONE, None, _joined(kept))
    if not many:
        return CompactRows(view, view.transform(X), [])

    commonest = np.argsort(-(weights @ targets), kind="stable")[:_MOST_TARGETS]
    targets = targets[:, commonest[-1:] if targets.shape[1] == 2 else commonest]

    by_value = sparse.csr_array(X[:, np.concatenate(many)])
    categories = np.arange(len(many)).repeat([len(at) for at in many])
    means_by = partial(_target_means, by_value, categories, targets)

    def means_without(held_out: Mask) -> Matrix:
        parts = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        others = (weights * ~(held_out | (folds == folds[part[0]])) for part in parts)
        means = [
            dense(by_value[part] @ means_by(known))
            for part, known in zip(parts, others, strict=True)
        ]
        return np.vstack(means)[np.concatenate(parts).argsort()]

    places = sparse.eye_array(X.shape[1], format="csc")[:, np.concatenate(many)]
    return CompactRows(
        replace(view, means=sparse.csr_array(places @ means_by(weights))),
        view.transform(X),
        [means_without(folds == fold) for fold in np.unique(folds)],
    )


def _target_means(by_value: Any, categories: Codes, targets: Matrix, weights: Matrix) -> Any:
    """Return the matrix that maps one-hot values to their shares and centred mean targets.

    `categories` numbers the category of each value. Each category has columns of its own.
    """
    total, counts = weights.sum() or 1, weights @ by_value
    centred = (targets - weights @ targets / total) * weights[:, None]
    means = by_value.T @ centred / (counts + _PRIOR_ROWS * weights.mean() + 1e-300)[:, None]
    entries = np.column_stack([counts / total, means])
    n_values, width = entries.shape
    columns = categories[:, None] * width + np.arange(width)
    return sparse.csr_array((entries.ravel(), columns.ravel(), np.arange(n_values + 1) * width))


def _joined(parts: Any) -> Codes:
    return np.concatenate([_NONE, *parts])
