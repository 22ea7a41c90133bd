"""What all of skewfit's classifiers share: the rows that they take, and how they predict."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from skewfit.errors import InputError, note
from skewfit.evaluation.decisions import GOALS, DecisionRule, goal_of
from skewfit.evaluation.drift import Drift
from skewfit.evaluation.memory import SeenRows
from skewfit.evaluation.metrics import micro_auc
from skewfit.evaluation.outcomes import with_outcomes
from skewfit.evaluation.retuning import retuned
from skewfit.evaluation.target import Target
from skewfit.io.dataset import Dataset, no_labels
from skewfit.io.reading import ReadOptions
from skewfit.models.arrays import Mask, Matrix
from skewfit.models.tabular.columns import Layout, Number
from skewfit.models.tabular.schema import Numbered, Schema, Task
from skewfit.table.features import transform
from skewfit.table.frames import (
    as_frame,
    checked_features,
    frame_features,
    holds_features,
    plain_columns,
)
from skewfit.table.reader import read_frame

_ROWS_TO_SHOW_DRIFT = 30  # Fewer seldom can, and a service's calls must be quick.


class Classifier(ClassifierMixin, BaseEstimator):
    """A fitted classifier, as the commands and the reports see it.

    A subclass learns `target_` and `rule_`, and gives probabilities for features, margins, or both.
    """

    n_features_in_: int
    target_: Target
    rule_: DecisionRule | None = None
    """None if the model gives no probabilities."""
    schema_: Schema | None = None
    """How the training file was read and encoded, if the model was saved with that."""
    seen_: SeenRows | None = None
    """None in a model file of version 1 or 2."""

    @property
    def classes_(self) -> NDArray[Any]:
        return self.target_.classes

    @property
    def decision_(self) -> dict[str, Any]:
        if not (self.rule_ and self.rule_.goal and self.rule_.point):
            raise AttributeError("decision_ needs a goal, such as min_precision.")
        goal, point = self.rule_.goal, self.rule_.point
        found = {"goal": goal.name, "value": goal.value, **point._asdict()}
        return {key: own for key, own in found.items() if key != "share" or own is not None}

    @property
    def description(self) -> str:
        """A few words on what kind of model this is."""
        return type(self).__name__

    @property
    def input_schema(self) -> Schema:
        """`schema_`, or failing that one of numbers, which are named as they were in `fit`."""
        if self.schema_:
            return self.schema_
        is_matrix, layout = self.target_.task == "multilabel", None
        task: Task = "multilabel" if is_matrix else "multiclass"
        labels: Any = Numbered(range(len(self.classes_))) if is_matrix else self.class_names
        names: Any = Numbered(range(self.n_features_in_))
        if "feature_names_in_" in vars(self):
            names = self.feature_names_in_.tolist()
            layout = Layout([Number(name.strip()) for name in names])
        return Schema(task, names, labels, is_matrix, self._means, layout=layout)

    @property
    def class_names(self) -> list[str]:
        return list(map(str, self.classes_))

    @property
    def output_names(self) -> Sequence[str]:
        """The name of each column of the probabilities: a class, or a label."""
        is_matrix = self.target_.task == "multilabel"
        return self.input_schema.label_names if is_matrix else self.class_names

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's class or labels.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_rows, n_columns)
            The rows. A table is a frame of pandas, polars or Arrow, a dict, a list of dicts or a
            Series, and its columns are matched by name. An array holds features, as in `fit` or
            as `skewfit.load(file, like=model)` gives them.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_labels)
            The classes, or a label matrix that is coded as in `fit`.
        """
        features = self._new_features(X)
        if self.rule_ and self._decides_by_rule:
            return self.rule_.decide(self._watched(self._corrected(features)), self.target_)
        margins = self._margins(features)
        if self.target_.task == "multiclass":
            return self.classes_[margins.argmax(axis=1)]
        return self.target_.coding[(margins > 0).view(np.uint8)]

    def decision_function(self, X: Any) -> Matrix:
        """Return each class's or label's margin, which is higher where it is likelier.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_rows, n_columns)
            The rows, as for `predict`.

        Returns
        -------
        ndarray of shape (n_rows,), (n_rows, n_classes) or (n_rows, n_labels)
            Two classes have one margin, which is positive where the second is predicted. Of more
            classes, the predicted one has the largest. A label's is 0 at `threshold_`.
        """
        features = self._new_features(X)
        if self.rule_ and self._decides_by_rule:
            return self.rule_.margins(self._corrected(features), self.target_)
        return self._margins(features)

    @available_if(lambda self: self._has_probabilities)
    def predict_proba(self, X: Any) -> Matrix:
        """Return the probability of each class or label, calibrated on out-of-fold scores.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_rows, n_columns)
            The rows, as for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes) or (n_rows, n_labels)
            The columns follow `classes_`. A row of classes sums to 1, and a row of labels need not.
        """
        return self._watched(self._corrected(self._new_features(X)))

    def is_sure(self, X: Any) -> Mask:
        """Return False for each row that should go to a person, and True for the others.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_rows, n_columns)
            The rows, as for `predict`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Whether the row's class keeps the promise of `min_precision`. Without that goal, or
            with two classes or a label matrix, all are True.
        """
        predicted, _, _, is_sure = self._predictions(self._new_features(X))
        return np.ones(len(predicted), dtype=bool) if is_sure is None else is_sure

    def with_threshold(
        self,
        X: Any = None,
        y: Any = None,
        *,
        min_precision: float | None = None,
        min_recall: float | None = None,
        cost_ratio: float | None = None,
        flag_share: float | None = None,
        base_rate: float | None = None,
        positive: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Return a copy of the model with a new goal or base rate, without fitting it again.

        With no goal, the model's own is kept.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_rows, n_columns), default=None
            Recent rows to recalibrate and choose the threshold on. Any that the model was trained
            on are left out. With None, an `AutoClassifier` uses its stored validation.
        y : array-like of shape (n_rows,) or (n_rows, n_labels), default=None
            Their true classes or labels.
        min_precision, min_recall, cost_ratio, flag_share : float, default=None
            The goal, as `AutoClassifier` takes it.
        base_rate : float, default=None
            The share of the positive class in use. None means that of the rows.
        positive : class, default=None
            Which of two classes those are about, in place of the model's.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group count as dependent, which widens the intervals.

        Returns
        -------
        estimator
            The copy. This model is unchanged.
        """
        self._require_fit()
        values = (min_precision, min_recall, cost_ratio, flag_share)
        goals = dict(zip(GOALS, values, strict=True))
        if self.rule_ is None or self.input_schema.task == "aspects":
            raise InputError(
                "Only a model of tables, text or images that gives probabilities has a threshold "
                "to set. An SVM needs probability=True."
            )
        if (X is None) != (y is None):
            raise InputError("Give both X and y, or neither.")
        data = X
        if not (X is None or isinstance(X, Dataset)):
            columns = {"weight": sample_weight, "group": groups}
            data = with_outcomes(encoded_rows(self, X), self.input_schema, X, y, columns)
        recent = data and (data := self._unseen(data), predict_encoded(self, data.X).scores)

        model, goal, known = copy.copy(self), goal_of(**goals), self.get_params(deep=False)
        positive = known.get("positive") if positive is None else positive
        model.target_, model.rule_ = retuned(
            self.target_, self.rule_, recent, goal or self.rule_.goal, base_rate, positive
        )
        model.rule_.require_promise(self.output_names)
        # A clone of the copy should be fitted for the same goal.
        changed = (goals if goal else {}) | {"positive": positive}
        changed |= {"base_rate": base_rate} if base_rate else {}
        return model.set_params(**{name: changed[name] for name in changed.keys() & known})

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy for classes, or the Micro-AUC for a label matrix.

        Parameters
        ----------
        X : table, array-like or sparse matrix of shape (n_rows, n_columns)
            The rows, as for `predict`.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            Their true classes or labels.
        sample_weight : array-like of shape (n_rows,), default=None
            How much each row counts.

        Returns
        -------
        float
            The score, from 0 to 1.
        """
        self._require_fit()
        if self.target_.task != "multilabel":
            return super().score(X, y, sample_weight)
        return micro_auc(y, self.predict_proba(X), sample_weight=sample_weight)

    def _margins(self, features: Any) -> Matrix:
        raise NotImplementedError

    def _probabilities(self, features: Any) -> Matrix:
        raise NotImplementedError

    def _corrected(self, features: Any) -> Matrix:
        probabilities = self._probabilities(features)
        return self.rule_.corrected(probabilities) if self.rule_ else probabilities

    def _predictions(self, features: Any) -> "Predictions":
        if rule := self.rule_:
            chances, target = self._corrected(features), self.target_
            return Predictions(
                rule.decide(chances, target), chances, True, rule.is_sure(chances, target)
            )
        margins = self._margins(features)
        margins = margins if margins.ndim == 2 else np.column_stack([-margins, margins])
        return Predictions(self.classes_[margins.argmax(axis=1)], margins, False)

    def _unseen(self, data: Dataset) -> Dataset:
        """Leave out the rows that were trained on, whose probabilities are too good."""
        if not (self.seen_ and (is_seen := self.seen_.among(data)).any()):
            return data
        if is_seen.all():
            raise InputError(
                f"{data.source}: the model was trained on every row. Give it new ones."
            )
        note(f"{data.source}: left out {is_seen.sum():,} row(s) that were used to train the model.")
        return data.take(np.flatnonzero(~is_seen))

    def _new_features(self, X: Any) -> Any:
        """Return some rows' features, and warn of the columns that have drifted."""
        features, schema = self._features(X), self.schema_
        if schema and schema.histograms and features.shape[0] >= _ROWS_TO_SHOW_DRIFT:
            drift = Drift(schema, self.target_, self.rule_)
            drift.add_features(features)
            drift.note_changes()
        return features

    def _watched(self, probabilities: Matrix) -> Matrix:
        """Return the probabilities, and warn if their mean or the alert rate has drifted."""
        if self.rule_ and self.rule_.rates and len(probabilities) >= _ROWS_TO_SHOW_DRIFT:
            drift = Drift(None, self.target_, self.rule_)
            drift.add_predictions(self.rule_.decide(probabilities, self.target_), probabilities)
            drift.note_changes()
        return probabilities

    def _table(self, X: Any) -> Any:
        """Return raw rows as a DataFrame, or None for an array of features."""
        return as_frame(X)

    def _features(self, X: Any) -> Any:
        self._require_fit()
        if (frame := self._table(X)) is None:
            return self._checked(X)
        if not self.schema_ and "feature_names_in_" in vars(self):
            numbers = plain_columns(frame, self.feature_names_in_)
            if numbers is not None:
                return self._checked(numbers)
        return self._checked(frame_features(frame, self.input_schema))

    def _checked(self, features: Any) -> Any:
        return checked_features(features, self._n_features, self, allow_nan=self._allows_nan)

    def _require_fit(self) -> None:
        if "target_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _keep(self, **learnt: Any) -> None:
        """Take on what a fit has learnt, and drop an earlier schema that no longer suits it."""
        self.__dict__.update(learnt)
        if self.schema_ and ("feature_names_in_" in vars(self) or not suits(self.schema_, self)):
            del self.schema_

    @property
    def _decides_by_rule(self) -> bool:
        """Whether predictions come from the probabilities, and not from the model's margins."""
        return bool(self.rule_ and self.rule_.validation)

    @property
    def _has_probabilities(self) -> bool:
        return True

    @property
    def _allows_nan(self) -> bool:
        return False

    @property
    def _n_features(self) -> int:
        return self.n_features_in_

    @property
    def _means(self) -> Matrix | None:
        """What fills in a table's missing numbers, if the model cannot take them."""
        return None


class Predictions(NamedTuple):
    """What a model predicts for some rows, and its score for each class or label."""

    predicted: NDArray[Any]
    scores: Matrix
    is_calibrated: bool
    """Whether the scores are probabilities, and not margins."""
    is_sure: Mask | None = None
    """Which rows need no person, if the model routes."""


def predict_encoded(model: Classifier, features: Any) -> Predictions:
    """Predict rows that are already encoded by the model's schema, in one pass."""
    return model._predictions(model._checked(features))


def predict_rows(model: Classifier, X: Any) -> tuple[Any, Predictions]:
    """Return the features of raw rows and their predictions, and warn of any drift."""
    predictions = model._predictions(features := model._new_features(X))
    model._watched(predictions.scores)
    return features, predictions


def encoded_rows(model: Classifier, X: Any) -> Dataset:
    """Return rows that are given in Python as the same rows of a file would be, with no labels."""
    model._require_fit()
    schema, frame = model.input_schema, model._table(X)
    if schema.task == "aspects":
        rows = [(m.text, m.aspect, m.start, m.end) for m in model._features(X)]
        features = pd.DataFrame(rows, columns=list(schema.feature_names))
    elif model.schema_ and frame is not None and len(frame) and not holds_features(frame, schema):
        return transform(read_frame(frame, ReadOptions(like=schema, labelled=False)), schema)
    else:
        features = model._features(X)
    names, y = (schema.feature_names, schema.label_names), no_labels(features.shape[0])
    return Dataset(features, y, schema.task, *names, layout=schema.layout, backbone=schema.backbone)


def suits(schema: Schema, model: Classifier) -> bool:
    """Return whether a schema has as many features and labels as a fitted model."""
    is_matrix = model.target_.task == "multilabel"
    if is_matrix != schema.has_label_matrix:
        return False
    if is_matrix and len(schema.label_names) != len(model.classes_):
        return False
    return schema.task in ("images", "aspects") or len(schema.feature_names) == model._n_features
