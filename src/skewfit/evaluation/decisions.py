"""The rule that turns a model's probabilities into predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from skewfit.errors import InputError, note, some_of
from skewfit.evaluation.folds import Validation
from skewfit.evaluation.target import Target
from skewfit.models.arrays import Codes, Mask, Matrix
from skewfit.models.tabular.calibration import Calibration, Recalibration

GOALS = ("min_precision", "min_recall", "cost_ratio", "flag_share")
_LEAST_PROBABILITY = 1e-15


class UnreachableGoalError(InputError):
    """A precision that validation cannot promise. The model has the nearest threshold instead."""


class Goal(NamedTuple):
    """What a threshold is to achieve: one of `GOALS`, and its value."""

    name: str
    value: float


class OperatingPoint(NamedTuple):
    """The threshold that a goal has chosen, and how it did in validation."""

    threshold: float
    precision: float
    recall: float
    promised: float | None
    """The lower end of the interval of the goal's precision or recall."""
    share: float | None
    """The share of the rows that is flagged or routed. None in a model file before version 3."""


class Rates(NamedTuple):
    """Each class's or label's share of some rows, in truth and by a model."""

    n_rows: float
    """The effective number, which unequal weights make smaller."""
    true: Matrix
    probable: Matrix
    """The mean probability."""
    predicted: Matrix

    @classmethod
    def of(cls, truth: Any, probabilities: Matrix, predicted: Mask, weights: Matrix) -> "Rates":
        """Average matrices of rows × classes or labels."""
        shares = weights / weights.sum()
        means = (shares @ matrix for matrix in (truth, probabilities, predicted))
        return cls(float(1 / (shares @ shares)), *means)


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """How a model corrects its probabilities, and turns them into predictions."""

    threshold: float = 0.5
    """The probability above which the second of two classes, or a label, is predicted."""
    label_thresholds: Matrix | None = None
    """A threshold for each label. Of three classes or more, one for each, to be sure of it."""
    class_factors: Matrix | None = None
    """Of three classes or more, the one wins whose probability times its factor is greatest."""
    recalibration: Recalibration | None = None
    base_rate: float | None = None
    """The share of positives in use, if the user has stated it."""
    goal: Goal | None = None
    point: OperatingPoint | None = None
    rates: Rates | None = None
    """How often each class or label occurred and was given in validation."""
    validation: Validation | None = None
    """The corrected probabilities that the rule was chosen on, and that can choose another."""
    groups: Codes | None = None
    """The group of each of those rows."""

    def corrected(self, probabilities: Matrix) -> Matrix:
        """Return a model's own probabilities as they are to be used."""
        return self.recalibration(probabilities) if self.recalibration else probabilities

    def decide(self, probabilities: Matrix, target: Target) -> NDArray[Any]:
        """Return each row's class or labels, coded as in training."""
        if target.task == "multiclass":
            return target.classes[self._favoured(probabilities).argmax(axis=1)]
        chances = probabilities[:, 1] if target.task == "binary" else probabilities
        return target.coding[(chances > self.thresholds).view(np.uint8)]

    def margins(self, probabilities: Matrix, target: Target) -> Matrix:
        """Return the log-odds less the threshold's, or for many classes what the rule ranks."""
        chances = probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        if target.task == "multiclass":
            return np.log(self._favoured(chances))
        margins = special.logit(chances) - special.logit(self.threshold)
        return margins[:, 1] if target.task == "binary" else margins

    def is_sure(self, probabilities: Matrix, target: Target) -> Mask | None:
        """Return which rows need no person, or None if the rule does not route."""
        if target.task != "multiclass" or self.label_thresholds is None:
            return None
        given = self._favoured(probabilities).argmax(axis=1)
        return probabilities[np.arange(len(given)), given] > self.label_thresholds[given]

    def flags_from(self, positive: int | None) -> Any:
        """Return the probability from which one of two classes, or else each label, is given."""
        if np.ptp(thresholds := self.thresholds):
            return thresholds
        return 1 - self.threshold if positive == 0 else float(np.max(thresholds))

    def at_threshold(self, probability: float) -> "DecisionRule":
        """Return the rule with a threshold of the user's own, which promises nothing."""
        return replace(self, threshold=probability, goal=None, point=None, rates=None)

    def require_promise(self, names: Sequence[str]) -> None:
        """Raise InputError if a precision cannot be promised, and warn of any other shortfall.

        `names` are those of the labels or classes.
        """
        goal, point = self.goal, self.point
        if not (goal and point) or point.promised is None:
            return
        if point.promised >= goal.value:
            if never := [repr(names[at]) for at in np.flatnonzero(self.thresholds >= 1).tolist()]:
                note(
                    f"No threshold promises a precision of {goal.value:g} for {some_of(never)}, "
                    "so no row is flagged or routed as that."
                )
            return
        best = math.floor(point.promised * 100) / 100
        if goal.name == "min_precision":
            raise UnreachableGoalError(
                f"A precision of {goal.value:g} cannot be reached with confidence. The best "
                f"that can is {best:.2f}: in validation, that threshold has a precision of "
                f"{point.precision:.2f} and a recall of {point.recall:.2f}."
            )
        note(
            f"There are too few positive rows to promise a recall of {goal.value:g}. The "
            f"threshold catches all of those in validation, which promises {best:.2f}."
        )

    def _favoured(self, probabilities: Matrix) -> Matrix:
        return probabilities if self.class_factors is None else probabilities * self.class_factors

    @property
    def thresholds(self) -> Any:
        """Each label's threshold, or the one that all share."""
        return self.threshold if self.label_thresholds is None else self.label_thresholds


def goal_of(**values: float | None) -> Goal | None:
    """Return the one goal that has a value, if any has."""
    goals = [Goal(name, float(value)) for name, value in values.items() if value is not None]
    if len(goals) > 1:
        raise InputError(f"{goals[0].name} and {goals[1].name} each set the threshold. Give one.")
    for name, value in goals:
        if not 0 < value < (math.inf if name == "cost_ratio" else 1):
            limits = "above 0" if name == "cost_ratio" else "between 0 and 1, such as 0.8"
            raise InputError(f"{name} must be {limits}, not {value:g}.")
    return goals[0] if goals else None


def rule_at_margin(calibration: Calibration, margin: float, target: Target) -> DecisionRule:
    """Return the rule of an SVM that predicts the second of two classes above a margin."""
    return DecisionRule(calibration.probability_at(margin) if target.task == "binary" else 0.5)
