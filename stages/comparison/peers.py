"""The default model and its peers, and one run of them all on a task."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skewfit.auto.estimator import AutoClassifier
from skewfit.errors import InputError, require_extra, without_notes
from skewfit.evaluation.metrics import Counts, macro_f1, micro_auc, micro_f1
from skewfit.microauc.estimator import MicroAUCClassifier
from stages.comparison import optional_peers
from stages.comparison.tasks import Task

Predictor = Callable[[Any], tuple[Any, Any]]
"""It gives rows their scores and their predictions."""
Fit = Callable[[Any, Any], Predictor]

DEFAULT = "AutoClassifier"
_BOOSTING = {
    "learning_rate": 0.04,
    "num_leaves": 12,
    "feature_fraction": 0.5,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "min_data_in_leaf": 10,
    "lambda_l2": 2,
    "verbose": -1,
}
_WARM_UP_ROWS = 300
_MOST_EXTRA_TREE_ENTRIES = 300_000  # Rows × labels. Beyond, scikit-learn's leaves take gigabytes.
_warmed_up: set[tuple[str, str]] = set()


def compare(
    task: Task, encoder: str | None = None, optional: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Fit each model to the training rows, and return its test scores and its seconds to fit.

    The default model comes first, and has its validation score too. A table may have `optional`
    peers, which come last.
    """
    if optional and task.kind != "table":
        raise InputError(f"{optional[0]} is a peer only on tables.")
    records: list[dict[str, Any]] = []
    default = AutoClassifier(verbose=False)
    for name, fit in _models(default, task, encoder).items():
        with without_notes():
            if (task.kind, name) not in _warmed_up:  # No time should include loading a library.
                fit(task.X[:_WARM_UP_ROWS], _two_classes_or_labels(task.y[:_WARM_UP_ROWS]))
                _warmed_up.add((task.kind, name))
            began = time.perf_counter()
            predict = fit(task.X, task.y)
            seconds = time.perf_counter() - began
            scores = _scores(task.y_test, *predict(task.X_test))
        records.append({"model": name, **scores, "seconds": seconds})
    records[0]["validation"] = default.validation_score_
    return records + [_optional_peer(name, task) for name in optional]


def _optional_peer(name: str, task: Task) -> dict[str, Any]:
    """Run a peer in the Python that SKEWFIT_PEERS names, or else in this one."""
    python = os.environ.get("SKEWFIT_PEERS") or sys.executable
    with tempfile.TemporaryDirectory() as folder:
        task.X.to_parquet(Path(folder, "train.parquet"), index=False)
        task.X_test.to_parquet(Path(folder, "test.parquet"), index=False)
        np.save(Path(folder, "y.npy"), task.y.astype(int))
        command = [python, "-P", optional_peers.__file__, name, folder]
        if (run := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
            cause = run.stderr.strip().rpartition("\n")[2]
            raise InputError(f"{name} failed: {cause}. Set SKEWFIT_PEERS to a Python that has it.")
        with np.load(Path(folder, "result.npz")) as result:
            scores = _scores(task.y_test, result["probabilities"], None)
            return {"model": name, **scores, "seconds": float(result["seconds"])}


def _models(default: AutoClassifier, task: Task, encoder: str | None) -> dict[str, Fit]:
    models: dict[str, Fit] = {DEFAULT: partial(_fit, lambda: default)}
    if task.kind == "table":
        return models | {
            "LightGBM, cross-validated": partial(_fit_on_categories, _fit_cross_validated_lightgbm),
            "LightGBM, default": partial(_fit_on_categories, partial(_fit, _default_lightgbm)),
            "Logistic regression": partial(_fit, _logistic_regression),
        }
    if task.kind == "text":
        if encoder:
            with_encoder = partial(AutoClassifier, encoder=encoder, verbose=False)
            models[f"{DEFAULT} with an encoder"] = partial(_fit, with_encoder)
        return models | {
            "Logistic regression, words": partial(_fit_on_tf_idf, longest=1, C=1),
            "Logistic regression, pairs": partial(_fit_on_tf_idf, longest=2, C=10),
        }
    linear = partial(MicroAUCClassifier, verbose=False, random_state=0)
    models["Linear Micro-AUC model"] = partial(_fit, linear)
    if task.y.size <= _MOST_EXTRA_TREE_ENTRIES:
        models["Extra trees"] = _fit_extra_trees
    return models


def _scores(truth: Any, scores: Any, predicted: Any) -> dict[str, float]:
    if truth.ndim == 1:
        # A class may be too rare to have a training row.
        chances = np.pad(scores, ((0, 0), (0, max(int(truth.max()) + 1 - scores.shape[1], 0))))
        chances = chances / chances.sum(axis=1, keepdims=True, dtype=float)
        classes, truth = np.arange(chances.shape[1]), truth.astype(int)
        scored = [1] if len(classes) == 2 else np.unique(truth)
        targets = truth[:, None] == scored
        squared_errors = np.mean((chances - (truth[:, None] == classes)) ** 2, axis=0)
        return {
            "pr_auc": float(average_precision_score(targets, chances[:, scored])),
            "roc_auc": float(roc_auc_score(targets, chances[:, scored])),
            "log_loss": float(log_loss(truth, chances, labels=classes)),
            "brier": float(squared_errors.mean() if len(classes) == 2 else squared_errors.sum()),
        }
    totals = Counts.of(truth == 1, predicted == 1).summed()
    f1 = {"micro_f1": float(micro_f1(totals)), "macro_f1": float(macro_f1(totals))}
    return {"micro_auc": micro_auc(truth, scores), **f1}


def _fit(build: Callable[[], Any], X: Any, y: Any) -> Predictor:
    model = build().fit(X, y)
    return lambda rows: (model.predict_proba(rows), None if y.ndim == 1 else model.predict(rows))


def _two_classes_or_labels(y: Any) -> Any:
    return np.arange(len(y)) % 2 if y.ndim == 1 else y


def _fit_on_categories(fit: Fit, frame: pd.DataFrame, y: Any) -> Predictor:
    """Give LightGBM strings as categories, under column names that it accepts."""

    def typed(rows: pd.DataFrame) -> pd.DataFrame:
        kinds = dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category")
        return rows.astype(kinds).set_axis([f"x{at}" for at in range(rows.shape[1])], axis=1)

    predict = fit(typed(frame), y)
    return lambda rows: predict(typed(rows))


def _fit_cross_validated_lightgbm(X: Any, y: Any) -> Predictor:
    lightgbm, n_classes = _lightgbm(), int(y.max()) + 1
    many = {"objective": "multiclass", "num_class": n_classes}
    options = _BOOSTING | (many if n_classes > 2 else {"objective": "binary"})
    stopping, data = lightgbm.early_stopping(40, verbose=False), lightgbm.Dataset(X, y.astype(int))
    found = lightgbm.cv(options, data, 2_000, nfold=5, callbacks=[stopping], return_cvbooster=True)

    def predict(rows: Any) -> tuple[Any, Any]:
        folds = found["cvbooster"]
        mean = np.mean(folds.predict(rows, num_iteration=folds.best_iteration), axis=0)
        return mean if n_classes > 2 else np.column_stack([1 - mean, mean]), None

    return predict


def _default_lightgbm() -> Any:
    return _lightgbm().LGBMClassifier(verbose=-1)


def _logistic_regression() -> Any:
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    strings = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    columns = make_column_transformer(strings, remainder=numbers)
    return make_pipeline(columns, LogisticRegression(max_iter=1_000))


def _fit_on_tf_idf(frame: pd.DataFrame, y: Any, *, longest: int, C: float) -> Predictor:
    terms = TfidfVectorizer(ngram_range=(1, longest), sublinear_tf=True, min_df=longest)
    each = OneVsRestClassifier(LogisticRegression(C=C, class_weight="balanced", solver="liblinear"))
    predict = _fit(partial(make_pipeline, terms, each), frame["text"], y)
    return lambda rows: predict(rows["text"])


def _fit_extra_trees(X: Any, y: Any) -> Predictor:
    model = ExtraTreesRegressor(200, max_features="sqrt", n_jobs=-1, random_state=0).fit(X, y)
    return lambda rows: (shares := model.predict(rows), shares > 0.5)


def _lightgbm() -> Any:
    return require_extra("lightgbm", "comparison")
