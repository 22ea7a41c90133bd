"""`TableEncoder`, which turns a raw table into features."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted, validate_data

from skewfit.errors import InputError
from skewfit.io.dataset import Dataset, no_labels
from skewfit.io.reading import COLUMN_OPTIONS, ReadOptions, listed
from skewfit.models.arrays import canonical, dense
from skewfit.models.tabular.blend import View
from skewfit.models.tabular.schema import Numbered
from skewfit.table.features import fit_transform, schema_of
from skewfit.table.frames import as_frame, checked_features, frame_features
from skewfit.table.reader import read_frame
from skewfit.table.views import scaled_view

Columns: TypeAlias = str | int | Sequence[str | int] | None


@dataclass(kw_only=True, eq=False, repr=False)
class TableEncoder(TransformerMixin, BaseEstimator):
    """A transformer from a raw table to numeric features.

    `AutoClassifier` and `skewfit.load` encode a table in the same way. In a pipeline, it learns
    nothing from the test rows.

    - Numbers are scaled in a way that no outlier or heavy tail can break. A missing one takes the
      median, and a column that lacked some in training gets a flag for them.
    - Dates become numbers: the date itself, and its month, day, weekday and hour.
    - Categories become one-hot, however many they are. A missing or new one is all zeros.
    - Text becomes TF-IDF of words, word pairs and, where it is short, character n-grams.

    Parameters
    ----------
    ignore : str, int, list or None, default=None
        Columns to leave out, by name, pattern or position.
    categorical : str, int, list or None, default=None
        Columns to one-hot, whatever they look like.
    numeric : str, int, list or None, default=None
        Columns to read as numbers, even if they look like ids or codes.
    text : str, int, list or None, default=None
        Columns of free text.
    encoder : str, path or None, default=None
        A sentence encoder, by its name on the Hugging Face hub or its folder, whose frozen
        embeddings join each text column's features.
    exact_names : bool, default=False
        Whether to keep spellings of a category such as "Oslo" and "OSLO" apart.
    scale : bool, default=True
        Whether to scale the numbers. False leaves them as they are, and a missing one NaN.
    sparse_output : bool, default=True
        Whether text, or over 256 categories, make the result sparse. With False, or with
        `set_output(transform="pandas")`, it is always dense.

    Attributes
    ----------
    schema_ : Schema
        The columns' kinds, and the categories and vocabularies that were learnt.
    view_ : View or None
        The scaling of the numbers.
    n_features_in_ : int
        The number of columns in the training table.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they were all strings.

    Examples
    --------
    >>> train = pd.DataFrame({"size": [1.5, 2.5], "city": ["Oslo", "Rome"]})
    >>> encoder = TableEncoder().fit(train)
    >>> encoder.get_feature_names_out().tolist()
    ['size', 'city=Oslo', 'city=Rome']
    >>> encoder.transform({"city": "ROME", "size": 3.5})
    array([[2., 0., 1.]])
    """

    ignore: Columns = None
    categorical: Columns = None
    numeric: Columns = None
    text: Columns = None
    encoder: str | os.PathLike[str] | None = None
    exact_names: bool = False
    scale: bool = True
    sparse_output: bool = True

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **{name: [str, Integral, "array-like", set, None] for name in COLUMN_OPTIONS},
        "encoder": [str, os.PathLike, None],
        **{name: ["boolean"] for name in ("exact_names", "scale", "sparse_output")},
    }

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind, and its categories, vocabulary or scale.

        Parameters
        ----------
        X : table or array-like of shape (n_rows, n_columns)
            The training rows, without their labels.
        y : None, default=None
            Ignored.

        Returns
        -------
        TableEncoder
            This encoder.
        """
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from a table, and return its features.

        Parameters
        ----------
        X : table or array-like of shape (n_rows, n_columns)
            The training rows, without their labels.
        y : None, default=None
            Ignored.

        Returns
        -------
        ndarray or sparse array of shape (n_rows, n_features)
            The features.
        """
        self._validate_params()
        data = fit_transform(typed_table(X, self), os.fspath(self.encoder or "") or None)
        self.schema_ = replace(schema_of(data), means=None)
        self.view_: View | None = scaled_view(data.X, data.layout) if self.scale else None
        return self._output(data.X)

    def transform(self, X: Any) -> Any:
        """Return the features of new rows.

        Parameters
        ----------
        X : table or array-like of shape (n_rows, n_columns)
            A table's columns are matched by name, and an array's by position.

        Returns
        -------
        ndarray or sparse array of shape (n_rows, n_features)
            The features, in the order of `get_feature_names_out`.
        """
        check_is_fitted(self, "schema_")
        if (frame := as_frame(X)) is None and self.schema_.layout:
            X = validate_data(self, X, reset=False, dtype=None, ensure_all_finite=False)
            frame = pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None))
        X = X if frame is None else frame_features(frame, self.schema_)
        return self._output(checked_features(X, len(self.schema_.feature_names), self))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the features' names, such as "size", "city=Oslo" and "body: refund".

        Parameters
        ----------
        input_features : None, default=None
            Ignored.

        Returns
        -------
        ndarray of shape (n_features,)
            The names.
        """
        check_is_fitted(self, "schema_")
        names, view = np.array(self.schema_.feature_names, dtype=object), self.view_
        if view is None or view.scaler is None:
            return names
        flags = names[view.scaled][view.scaler.flagged] + ": missing"
        return np.concatenate([names[view.scaled], flags, names[view.kept]])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _output(self, X: Any) -> Any:
        X = self.view_.transform(X) if self.view_ else X
        if not sparse.issparse(X):
            return X
        wants_frame = _get_output_config("transform", self)["dense"] != "default"
        return X if self.sparse_output and not wants_frame else dense(X)


def typed_table(X: Any, estimator: BaseEstimator) -> Dataset:
    """Return training rows with the kind of each column, and record the columns on the estimator.

    The estimator's arguments may set the kinds. Without them, a numeric array is all numbers. The
    rows of a file already have their kinds.
    """
    if isinstance(X, Dataset):
        validate_data(estimator, X.X, skip_check_array=True)
        return X
    arguments = estimator.get_params(deep=False)
    chosen = {name: listed(arguments[name]) for name in COLUMN_OPTIONS}
    if (frame := as_frame(X)) is None:
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite="allow-nan")
        if X.dtype.kind in "biuf" and not any(chosen.values()):
            X = canonical(X.astype(np.float64, copy=False))
            validate_data(estimator, X, skip_check_array=True)
            return Dataset(X, no_labels(X.shape[0]), "multiclass", Numbered(range(X.shape[1])), [])
        frame = pd.DataFrame(dense(X))
    validate_data(estimator, frame, skip_check_array=True)
    kinds: dict[str, Any] = {n: _column_names(frame, n, chosen[n]) for n in chosen}
    options = ReadOptions(labelled=False, exact_names=arguments["exact_names"], **kinds)
    return read_frame(frame, options)


def _column_names(frame: pd.DataFrame, option: str, chosen: list[Any]) -> list[str]:
    """Return the names or patterns that an option gives. A number is a column's position."""
    width = frame.shape[1]
    if odd := [at for at in chosen if isinstance(at, Integral) and not -width <= int(at) < width]:
        raise InputError(f"{option} has the column number {odd[0]}, but X has {width} columns.")
    return [str(frame.columns[at] if isinstance(at, Integral) else at) for at in chosen]
