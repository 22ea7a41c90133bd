"""Giving a fitted model's decision rule a new goal, a new base rate, or recent rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skewfit.errors import InputError, note
from skewfit.evaluation.calibration import has_signal
from skewfit.evaluation.corrections import at_base_rate, recalibrated, with_validation
from skewfit.evaluation.decisions import DecisionRule, Goal
from skewfit.evaluation.folds import Validation
from skewfit.evaluation.goals import target_in_use, with_goal
from skewfit.evaluation.outcomes import dependent_rows
from skewfit.evaluation.target import Target
from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Matrix

_FEWEST_POSITIVES = 10


def retuned(
    target: Target,
    rule: DecisionRule,
    recent: tuple[Dataset, Matrix] | None,
    goal: Goal | None,
    base_rate: float | None,
    positive: Any,
) -> tuple[Target, DecisionRule]:
    """Return the new target and rule. `recent` has labelled rows, and their probabilities."""
    if recent:
        rule = recalibrated(with_validation(rule, *_validation(target, *recent)), shift=True)
    if (validation := rule.validation) is None:
        raise InputError(
            "This model stores no validation, since it is from an older release or is not an "
            "AutoClassifier. Give it recent labelled rows: X and y, or a FILE after the model."
        )
    target = target_in_use(target, goal, base_rate, positive)
    if base_rate:
        rule = at_base_rate(rule, target, base_rate)
    elif rule.base_rate and target.shares is not None:  # The positive class may be another now.
        rule = replace(rule, base_rate=float(target.shares[target.positive]))
    elif recent and target.task == "binary":
        share = np.average(validation.y == target.positive, weights=validation.weights)
        target = target.at_base_rate(float(share))
    signal = partial(has_signal, validation.y == 1, validation.probabilities[:, -1])
    return target, with_goal(rule, target, goal, signal)


def _validation(target: Target, data: Dataset, probabilities: Matrix) -> tuple[Validation, Any]:
    """Return the rows whose class the model knows, and their groups."""
    y, rows = data.y == 1, np.arange(len(data.y))
    if target.task != "multilabel":
        y = pd.Index(target.classes.astype(str)).get_indexer(data.y.astype(str))
        if n_unknown := len(y) - len(rows := np.flatnonzero(y >= 0)):
            note(f"{data.source}: left out {n_unknown:,} row(s) of a class unseen in training.")
    validation = Validation(np.arange(len(y)), y, data.weights, probabilities).take(rows)
    counts = validation.targets.sum(axis=0)
    n_rare = counts.sum() if y.ndim == 2 else counts.sum() - counts.max()
    if n_rare < _FEWEST_POSITIVES:
        what = "label(s) are on" if y.ndim == 2 else "row(s) are outside the commonest class"
        raise InputError(
            f"{data.source}: only {n_rare} {what}, and it takes {_FEWEST_POSITIVES} to recalibrate."
        )
    return validation, dependent_rows(data)[rows]
