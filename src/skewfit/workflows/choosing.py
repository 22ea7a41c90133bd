"""The estimator that `skewfit fit` uses for a file, and whether the file can be learnt from."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skewfit.auto.candidates import ESTIMATORS
from skewfit.auto.estimator import AutoClassifier
from skewfit.classifier import Classifier
from skewfit.errors import InputError, as_input_error, suggestion
from skewfit.evaluation.decisions import GOALS
from skewfit.io.dataset import Dataset
from skewfit.io.reading import COLUMN_OPTIONS
from skewfit.models.tabular.schema import Task
from skewfit.workflows.options import FitOptions

_MOST_FEATURES = 10_000_000
_FEWEST_ROWS_TO_JUDGE = 20


def settings_of(given: FitOptions) -> dict[str, Any]:
    """Return the estimator's arguments. A value of --set is JSON, or else plain text."""
    for name in set(given.increasing or ()).intersection(given.decreasing or ()):
        raise InputError(f"The probability cannot both rise and fall with {name!r}.")
    monotone = dict.fromkeys(given.increasing or (), 1) | dict.fromkeys(given.decreasing or (), -1)
    settings = {
        name: getattr(given, name) for name in (*GOALS, "positive", "base_rate", "time_budget")
    }
    settings |= {
        "monotone": monotone or None,
        "encoder": given.encoder and name_or_folder(given.encoder),
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    for word in given.set or ():
        name, equals, value = word.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {word!r}.")
        try:
            settings[name] = json.loads(value)
        except ValueError:
            settings[name] = {"None": None, "True": True, "False": False}.get(value, value)
    return settings


def name_or_folder(model: str) -> str:
    """Return a pretrained model's name, or its folder's full path, which holds from anywhere."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def estimator_for(task: Task, given: FitOptions, settings: Mapping[str, Any]) -> Classifier:
    """Return an unfitted estimator. A setting that a blend lacks goes to its one candidate."""
    model: Classifier
    candidate = None if given.model == "auto" else given.model
    columns = {name: getattr(given, name) or None for name in COLUMN_OPTIONS}
    for name in settings.keys() & {*columns, "exact_names"}:
        raise InputError(f"--set cannot change how a file is read. Use --{name.replace('_', '-')}.")
    if task == "aspects":
        from skewfit.aspects.estimator import AspectSentimentClassifier  # It imports NLTK.

        if candidate not in (None, "svm"):
            raise InputError(f"Aspect sentiment has no {candidate} model. Leave out --model.")
        for name in settings.keys() & {*GOALS, "base_rate", "monotone"}:
            raise InputError(f"An aspect model has no threshold, and cannot take {name}.")
        model = AspectSentimentClassifier(random_state=given.seed)
    else:
        model = AutoClassifier(random_state=given.seed, exact_names=given.exact_names)
        model.set_params(**columns, models=candidate and [candidate])
        if candidate in ESTIMATORS and (others := settings.keys() - model.get_params().keys()):
            member = _with_settings(ESTIMATORS[candidate](), {n: settings[n] for n in others})
            settings = {n: settings[n] for n in settings.keys() - others} | {"models": [member]}
    return _with_settings(model, settings)


def _with_settings(model: Classifier, settings: Mapping[str, Any]) -> Classifier:
    for name in sorted(settings.keys() - (known := model.get_params()).keys()):
        hint = suggestion(name, known)
        if isinstance(model, AutoClassifier):
            owners = (kind for kind, make in ESTIMATORS.items() if name in make().get_params())
            hint = next((f" It is one for --model {kind}." for kind in owners), hint)
        raise InputError(f"{type(model).__name__} has no argument {name!r}.{hint}")
    with as_input_error():
        model.set_params(**settings)._validate_params()
    return model


def require_learnable(raw: Dataset) -> None:
    """Raise InputError for labels that are no classification task, or for too many features."""
    n_rows, n_labels, n_features = len(raw.y), len(raw.label_names), len(raw.feature_names)
    if raw.y.ndim == 2 and n_labels == 1:
        raise InputError(
            f"{raw.label_names[0]!r} is the only label. Give it as a column of 0 and 1."
        )
    if raw.y.ndim == 1 and _FEWEST_ROWS_TO_JUDGE < n_rows < 2 * len(np.unique(raw.y)):
        raise InputError(
            f"The {n_rows:,} rows have {n_labels:,} classes, so the label column holds "
            "ids or measurements. Name another with --labels."
        )
    if n_features > _MOST_FEATURES:
        raise InputError(f"{n_features:,} are beyond the limit of {_MOST_FEATURES:,} features.")
