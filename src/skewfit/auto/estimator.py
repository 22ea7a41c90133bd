"""`AutoClassifier`, which blends a few strong models with no option left to set."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils._param_validation import Interval, StrOptions

from skewfit.auto.folding import TrainingRows
from skewfit.auto.monotone import feature_directions
from skewfit.classifier import Classifier
from skewfit.device import check_device
from skewfit.errors import InputError
from skewfit.evaluation.decisions import GOALS, DecisionRule, Goal, goal_of
from skewfit.evaluation.drift import histograms_of
from skewfit.evaluation.folds import short_periods
from skewfit.evaluation.goals import target_in_use
from skewfit.evaluation.labels import matrix_or_classes, weights_and_groups
from skewfit.evaluation.leaks import note_leaks
from skewfit.evaluation.memory import SeenRows
from skewfit.evaluation.target import Target
from skewfit.io.dataset import Dataset, class_names
from skewfit.io.reading import COLUMN_OPTIONS, ReadOptions
from skewfit.models.arrays import Matrix, canonical
from skewfit.models.tabular.blend import Member, blended_probabilities
from skewfit.models.tabular.schema import Numbered, Schema
from skewfit.progress import Verbosity
from skewfit.table.encoder import Columns, TableEncoder, typed_table
from skewfit.table.frames import as_frame
from skewfit.table.labels import tidied_classes

_MOST_WEIGHTS = 250_000_000


@dataclass(kw_only=True, eq=False, repr=False)
class AutoClassifier(Classifier):
    """A classifier that fits several kinds of model on shared folds, and blends the best.

    It takes a raw table or an array, with two classes, many, or a label matrix. The candidates are
    the tuned SVM, the linear, kernel and MLP Micro-AUC models, and three kinds of trees, as far as
    they suit the data. Their calibrated out-of-fold probabilities decide each one's weight.

    Parameters
    ----------
    categorical : str, int, list or None, default=None
        Columns of categories, whatever they look like, by name, pattern or position.
    numeric : str, int, list or None, default=None
        Columns to read as numbers, even if they look like ids or codes.
    text : str, int, list or None, default=None
        Columns of free text.
    ignore : str, int, list or None, default=None
        Columns to leave out.
    exact_names : bool, default=False
        Whether to keep spellings of a category or class such as "Oslo" and "OSLO" apart.
    models : list or None, default=None
        The candidates, or None for those that suit the data. Each is "linear", "kernel", "mlp",
        "svm", "boosted trees", "interaction trees" or "extra trees", or an unfitted classifier. A
        blend with one from another library cannot be saved.
    encoder : str, path or None, default=None
        A sentence encoder, by its name on the Hugging Face hub or its folder. Its frozen
        embeddings join the features of each text column.
    time_budget : float or None, default=None
        About the most seconds that `fit` may take. Time that the usual candidates leave goes on
        further ones. Results then depend on the machine's speed. With None, the effort follows the
        size of the data.
    positive : class or None, default=None
        Which of two classes the goals and scores are about. None means the one with fewer rows,
        or 1, yes or true if the classes are within 2:1 or the weights make that the rarer.
    min_precision : float or None, default=None
        Flag as many rows of the positive class as this precision allows. The lower end of its 95 %
        interval in validation must reach it, or `fit` raises InputError with the best that can be
        promised. Of three classes or more, `is_sure` then tells the rows that need no person.
        A label or class that has enough rows also gets the promise by itself.
    min_recall : float or None, default=None
        Flag as few rows as this recall allows, with the same confidence.
    cost_ratio : float or None, default=None
        Flag the rows that make the expected cost least, if a miss costs as much as this many
        false alarms.
    flag_share : float or None, default=None
        Flag about this share of the rows. Give at most one of these four goals.
    base_rate : float or None, default=None
        The share of the positive class in use, if the training rows have another, as after
        down-sampling. The probabilities, the threshold and the promise follow it.
    monotone : dict or None, default=None
        Columns of numbers with which the positive class's probability may only rise (1) or only
        fall (-1), as in {"income": -1, "debt": 1}. The candidates are then the linear model,
        boosted trees and a small MLP.
    device : str, default="auto"
        Where the SVM and the Micro-AUC models train: "auto", "cpu", "cuda" or "cuda:N".
    n_jobs : int or None, default=-1
        The number of threads, or -1 for one on each core.
    verbose : "auto" or bool, default="auto"
        Whether to show progress. "auto" does on a terminal, once a fit takes over two seconds.
    random_state : int, RandomState or None, default=0
        Decides the folds, the samples and the trees.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, or 0 to K − 1 for a label matrix.
    leaderboard_ : DataFrame
        Each candidate's validation score, its weight in the blend, and its seconds to fit.
    metric_ : {"average_precision", "accuracy", "micro_auc"}
        What those scores are: the positive class's PR-AUC for two classes, accuracy for more, and
        Micro-AUC for a label matrix.
    validation_score_ : float
        The blend's own score. The same rows chose the weights, so it is a little optimistic.
    threshold_ : float
        The probability above which the second of two classes is predicted. It is 0.5 unless one
        class is rare. For a label matrix, it is what the labels' thresholds are shrunk towards.
    label_thresholds_ : ndarray of shape (n_labels,) or None
        The probability above which each label of a matrix is predicted, or each class is routed.
    decision_ : dict
        Only with a goal: the `goal` and its `value`, the `threshold` on the positive class's
        probability, its `precision`, `recall` and `share` of flagged or routed rows in validation,
        and what is `promised` of the goal's precision or recall.
    table_encoder_ : TableEncoder
        What turns the rows into the features that the candidates share.
    n_features_in_ : int
        The number of columns in the training rows.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the rows were a DataFrame.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> frame = pd.DataFrame({"size": rng.normal(size=60), "city": ["Oslo", "Rome"] * 30})
    >>> model = AutoClassifier().fit(frame, np.where(frame["size"] > 0.5, "late", "ok"))
    >>> model.predict([{"city": "Rome", "size": 2.0}, {"city": "Oslo", "size": -1.0}]).tolist()
    ['late', 'ok']
    """

    categorical: Columns = None
    numeric: Columns = None
    text: Columns = None
    ignore: Columns = None
    exact_names: bool = False
    models: Sequence[Any] | str | None = None
    encoder: str | os.PathLike[str] | None = None
    time_budget: float | None = None
    positive: Any = None
    min_precision: float | None = None
    min_recall: float | None = None
    cost_ratio: float | None = None
    flag_share: float | None = None
    base_rate: float | None = None
    monotone: Mapping[Any, int] | None = None
    device: str = "auto"
    n_jobs: int | None = -1
    verbose: Verbosity = "auto"
    random_state: Any = 0

    table_encoder_: TableEncoder = field(init=False)
    members_: list[Member] = field(init=False)
    rule_: DecisionRule = field(init=False)

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TableEncoder._parameter_constraints,
        "models": [list, tuple, str, None],
        "time_budget": [Interval(Real, 0, None, closed="neither"), None],
        **{name: [Real, None] for name in (*GOALS, "base_rate")},
        "monotone": [Mapping, None],
        "device": [str],
        "n_jobs": [Integral, None],
        "verbose": [StrOptions({"auto"}), "verbose"],
        "random_state": ["random_state"],
    }

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, times: Any = None
    ) -> Self:
        """Encode the rows, fit the candidates, and blend them.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_rows, n_columns)
            A frame of pandas, polars or Arrow, or a list of dicts, may hold numbers, categories,
            dates, free text and missing values. An array holds numbers, with NaN where missing.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            The classes, or a label matrix of 0/1, ±1 or bool.
        sample_weight : array-like of shape (n_rows,), default=None
            A weight of 2 counts as two copies of the row, and one of 0 leaves it out.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group, such as one customer's, share a fold. Copies of a row always do.
        times : array-like of shape (n_rows,), default=None
            Each row's date, or any number that rises with time. Rows that are close in time then
            share a fold, and the probabilities and the threshold are fitted to the latest rows.

        Returns
        -------
        AutoClassifier
            This estimator, fitted.
        """
        from skewfit.auto.fitting import fit_attributes  # It imports the solvers.

        self._validate_params()
        check_device(self.device)
        deadline = time.monotonic() + (self.time_budget or math.inf)
        if y is None:
            raise ValueError("AutoClassifier requires y to be passed, but the target y is None.")
        table, is_known = _with_labels(typed_table(X, self), y, self.exact_names)
        weights = weights_and_groups(table.y, sample_weight, None)[0] * is_known
        weights, groups = weights_and_groups(table.y, weights, groups)
        times = None if times is None else _checked_times(table.y, times, groups)[weights > 0]
        if not weights.all():
            table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
        target = self._target_for(table.y, weights)
        note_leaks(table, has_random_folds=groups is None and times is None)

        encoder, data = self._fit_encoder(table, target)
        y = target.encode(data.y)
        groups = groups if times is None else short_periods(times)
        directions = feature_directions(self.monotone, data, target)
        rows = TrainingRows(data.X, y, weights, groups, times, data.layout, target, directions)
        learnt = fit_attributes(self, rows, self._goal, deadline)
        self.__dict__.update(learnt, table_encoder_=encoder, target_=target)
        self.seen_ = SeenRows.of(data)
        self.rule_.require_promise(self.output_names)
        return self

    @property
    def schema_(self) -> Schema:  # type: ignore[override]
        return self.table_encoder_.schema_

    @property
    def threshold_(self) -> float:
        return self.rule_.threshold

    @threshold_.setter
    def threshold_(self, probability: float) -> None:
        self.rule_ = self.rule_.at_threshold(probability)

    @property
    def label_thresholds_(self) -> Matrix | None:
        return self.rule_.label_thresholds

    @property
    def description(self) -> str:
        return f"{super().description} of {', '.join(member.name for member in self.members_)}"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _goal(self) -> Goal | None:
        return goal_of(**{name: getattr(self, name) for name in GOALS})

    def _target_for(self, y: Any, weights: Matrix) -> Target:
        """Describe the classes or labels, and refuse the arguments that do not suit them."""
        target = Target.of(y, weights)
        if self.monotone and self.positive is None:
            target.check_positive("monotone", is_vital=True)
        return target_in_use(target, self._goal, self.base_rate, self.positive)

    def _fit_encoder(self, table: Dataset, target: Target) -> tuple[TableEncoder, Dataset]:
        """Return the fitted encoder, and the rows with their features."""
        shared = (*COLUMN_OPTIONS, "exact_names", "encoder")
        encoder = TableEncoder(**{name: getattr(self, name) for name in shared}, scale=False)
        with config_context(transform_output="default"):
            X = canonical(encoder.fit_transform(table))
        if X.shape[1] * len(table.label_names) > _MOST_WEIGHTS:
            raise InputError(
                f"{X.shape[1]:,} features for {len(table.label_names):,} labels are beyond the "
                f"limit of {_MOST_WEIGHTS:,} weights."
            )
        schema = encoder.schema_
        data = replace(table, X=X, feature_names=schema.feature_names, layout=schema.layout)
        data = replace(data, cells=table.X) if table.layout else data
        encoder.schema_ = replace(schema, histograms=histograms_of(data, target))
        return encoder, data

    def _table(self, X: Any) -> Any:
        frame, layout = as_frame(X), self.schema_.layout
        has_no_names = layout and not layout.label_columns and "feature_names_in_" not in vars(self)
        if frame is None and has_no_names and not sparse.issparse(X):
            # Columns that were known by their position in training are raw here too.
            return pd.DataFrame(X) if np.shape(X)[1:] == (self.n_features_in_,) else None
        return frame

    def _probabilities(self, features: Any) -> Matrix:
        return blended_probabilities(self.members_, features, self.n_jobs).clip(0, 1)

    _decides_by_rule = True
    _allows_nan = True

    @property
    def _n_features(self) -> int:
        layout = self.schema_.layout
        return len(layout.feature_names) if layout else self.n_features_in_


def _with_labels(table: Dataset, y: Any, exact_names: bool) -> tuple[Dataset, Any]:
    """Return a typed table with these classes or labels, and which rows' labels are known."""
    named = None if isinstance(y, pd.Series) else as_frame(y)
    y = matrix_or_classes(y.toarray() if sparse.issparse(y) else y if named is None else named)
    check_consistent_length(table.X, y)
    if table.label_names:  # Its file's reader has named them.
        return replace(table, y=y), True
    if y.ndim == 1:
        y, is_known = tidied_classes(y, ReadOptions(exact_names=exact_names))
        return replace(table, y=y, label_names=class_names(y[is_known])), is_known
    names = Numbered(range(y.shape[1])) if named is None else list(map(str, named.columns))
    return replace(table, y=y, task="multilabel", label_names=names), True


def _checked_times(y: Any, times: Any, groups: Any) -> Matrix:
    """Return dates or numbers as floats."""
    check_consistent_length(y, times)
    times = pd.Series(np.asarray(times)).infer_objects()
    if groups is not None:
        raise InputError("groups and times each decide the folds. Give one.")
    if (times.isna() | times.isin([np.inf, -np.inf])).any() or pd.api.types.is_string_dtype(times):
        raise InputError("times needs a date or a number in every row. pd.to_datetime reads text.")
    if not pd.api.types.is_numeric_dtype(times):
        times = pd.to_timedelta(times - times.min()).dt.total_seconds()
    return times.to_numpy(np.float64)
