"""Correcting a decision rule's probabilities: on labelled rows, or for the base rate in use."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from skewfit.errors import InputError
from skewfit.evaluation.calibration import fit_recalibration
from skewfit.evaluation.decisions import DecisionRule
from skewfit.evaluation.folds import Validation
from skewfit.evaluation.target import Target
from skewfit.models.arrays import Codes, Mask, Matrix
from skewfit.models.tabular.calibration import Recalibration

_WIDEST_SHIFT = 80.0  # In log-odds. It takes any probability to any other.


def with_validation(
    rule: DecisionRule, validation: Validation, groups: Codes | None = None
) -> DecisionRule:
    """Return a rule that is to be chosen on these rows. Their probabilities are the rule's own."""
    rows, y, weights, probabilities = validation
    stored = Validation(rows.astype(np.int32), y, weights, probabilities.astype(np.float32))
    return replace(rule, validation=stored, groups=groups, base_rate=None)


def recalibrated(rule: DecisionRule, *, shift: bool) -> DecisionRule:
    """Correct a rule's temperature on its validation rows, and with `shift` each class's odds."""
    assert rule.validation is not None
    return _corrected(rule, fit_recalibration(rule.validation, shift=shift))


def at_base_rate(rule: DecisionRule, target: Target, rate: float) -> DecisionRule:
    """Reweight a rule's validation rows to a share of positives, and shift its log-odds to match.

    The shift is the one that makes the mean probability that share. Bayes' rule gives the same
    if the calibration is perfect.
    """
    assert rule.validation is not None
    _, y, weights, probabilities = rule.validation
    if not np.ptp(y):
        raise InputError("There are too few rows of one class to follow base_rate.")
    weights = weights_at_base_rate(y == target.positive, weights, rate)

    def shifted(shift: float) -> Recalibration:
        return Recalibration(1.0, shift * (np.arange(2) == target.positive), has_classes=True)

    def excess(shift: float) -> float:
        chances = shifted(shift)(probabilities)[:, target.positive]
        return float(np.average(chances, weights=weights)) - rate

    rule = replace(rule, validation=rule.validation._replace(weights=weights), base_rate=rate)
    shift = optimize.brentq(excess, -_WIDEST_SHIFT, _WIDEST_SHIFT, xtol=1e-6)
    return _corrected(rule, shifted(shift))


def weights_at_base_rate(is_positive: Mask, weights: Matrix, rate: float) -> Matrix:
    """Return weights with the same total, of which the positive rows have this share."""
    if is_positive.all() or not is_positive.any():
        return weights
    share = np.average(is_positive, weights=weights)
    return weights * np.where(is_positive, rate / share, (1 - rate) / (1 - share))


def _corrected(rule: DecisionRule, correction: Recalibration) -> DecisionRule:
    assert rule.validation is not None
    probabilities = correction(rule.validation.probabilities).astype(np.float32)
    return replace(
        rule,
        recalibration=rule.recalibration.then(correction) if rule.recalibration else correction,
        validation=rule.validation._replace(probabilities=probabilities),
    )
