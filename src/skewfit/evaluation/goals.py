"""Choosing a decision rule's thresholds on its validation rows, for a goal or else for F1."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from skewfit.errors import InputError
from skewfit.evaluation.calibration import best_macro_f1_threshold, fit_sigmoid, label_thresholds
from skewfit.evaluation.curves import Curve
from skewfit.evaluation.decisions import DecisionRule, Goal, OperatingPoint, Rates
from skewfit.evaluation.folds import Validation
from skewfit.evaluation.intervals import Buckets
from skewfit.evaluation.target import Target
from skewfit.models.arrays import Codes, Mask, Matrix

_NEARLY_ZERO = 1e-12
_JUST_UNDER = 1 - 1e-6  # A row that scores a cut is flagged too, though the cut is a float32.
_POWERS = (1 / 3, 0.0, 1 / 6, 1 / 2, 2 / 3)  # The first wins a tie.
_WEIGHT_OF_ACCURACY = 0.5
_ENOUGH_ERRORS = 10  # A label is judged alone if the goal allows its rows so many.


class _Entries(NamedTuple):
    """What thresholds are applied to. `truth` and `scores` are rows × labels."""

    truth: Mask
    scores: Matrix
    weights: Matrix
    groups: Codes

    def curve(self, cuts: Matrix | None = None) -> Curve:
        return Curve(self.truth, self.scores, Buckets(self.groups, self.weights), cuts)

    def of_label(self, label: Any, rows: Mask) -> "_Entries":
        truth, scores = self.truth[rows, label, None], self.scores[rows, label, None]
        return _Entries(truth, scores, self.weights[rows], self.groups[rows])


def target_in_use(
    target: Target, goal: Goal | None, base_rate: float | None, positive: Any
) -> Target:
    """Return a target with the stated positive class and base rate, if it can have the goal."""
    if goal and target.task == "multiclass" and goal.name != "min_precision":
        raise InputError(
            f"{goal.name} needs two classes or a label matrix, and not {len(target.classes)} "
            "classes. min_precision sends the unsure rows to a person. To flag each class on its "
            "own, make them labels (--task multilabel)."
        )
    in_use = target.with_positive(positive).at_base_rate(base_rate)
    if positive is None and base_rate:
        target.check_positive("base_rate", is_vital=True)
    elif positive is None and goal:
        target.check_positive(goal.name)
    return in_use


def with_goal(
    rule: DecisionRule, target: Target, goal: Goal | None, has_signal: Callable[[], bool]
) -> DecisionRule:
    """Return a rule with the thresholds that come nearest to a goal, or else have the best F1.

    `has_signal` tells whether the model ranks two classes better than chance.
    """
    assert rule.validation is not None
    validation = rule.validation._replace(probabilities=rule.validation.probabilities.astype(float))
    _, y, weights, probabilities = validation
    rule = replace(rule, threshold=0.5, label_thresholds=None, goal=goal, point=None)
    if target.task == "multiclass":
        rule = replace(rule, class_factors=_class_factors(target, validation))
    if goal:
        rule = _for_goal(rule, target, validation, goal)
    elif target.task == "multilabel":
        shared, each = label_thresholds(y, probabilities, weights)
        rule = replace(rule, threshold=shared, label_thresholds=each)
    elif target.task == "binary" and target.is_rare.any() and has_signal():
        best = best_macro_f1_threshold(probabilities[:, 1], probabilities, weights)
        rule = replace(rule, threshold=float(np.clip(best, 1e-9, 1 - 1e-9)))
    predicted = target.as_mask(rule.decide(probabilities, target))
    return replace(rule, rates=Rates.of(validation.targets, probabilities, predicted, weights))


def _for_goal(
    rule: DecisionRule, target: Target, validation: Validation, goal: Goal
) -> DecisionRule:
    (rows, _, weights, scores), at = validation, target.flagged_columns or slice(None)
    if target.task == "multiclass":  # To route a row is to flag it for its predicted class alone.
        scores = scores * target.as_mask(rule.decide(scores, target))
    groups = rows if rule.groups is None else rule.groups
    entries = _Entries(validation.targets[:, at], scores[:, at], weights, groups)
    if entries.truth.all() or not entries.truth.any():
        raise InputError(f"There are too few positive rows to choose a threshold for {goal.name}.")

    shared = _shared_cut(goal, entries)
    cuts = np.full(entries.truth.shape[1], shared)
    if len(cuts) > 1 and goal.name == "min_recall":
        cuts = _lowered_cuts(goal, entries, cuts)
    elif len(cuts) > 1 and goal.name == "min_precision":
        cuts = _precise_cuts(goal, entries, cuts)
        # Each label has moved alone, so together they may no longer keep the promise.
        left = entries._replace(scores=entries.scores * (entries.scores >= cuts))
        cuts = cuts.clip(min=(least := _shared_cut(goal, left)))
        shared = max(shared, least)

    is_flagged = entries.scores >= cuts
    curve = entries._replace(scores=is_flagged * 1.0).curve(np.ones(1))
    promised = _lower_ends(goal, curve)[0].item() if goal.name.startswith("min_") else None
    cut = float(np.clip(shared * _JUST_UNDER, _NEARLY_ZERO, 1 - _NEARLY_ZERO))
    share = float(np.average(is_flagged.any(axis=1), weights=weights))
    each = (cuts * _JUST_UNDER).clip(_NEARLY_ZERO, 1)
    return replace(
        rule,
        threshold=1 - cut if target.positive == 0 else cut,
        label_thresholds=None if target.task == "binary" else each,
        point=OperatingPoint(
            cut, curve.precision[0].item(), curve.recall[0].item(), promised, share
        ),
    )


def _shared_cut(goal: Goal, entries: _Entries) -> float:
    """Return the least score to flag, for all labels together, that best suits the goal."""
    if goal.name == "cost_ratio":
        return _cheapest_cut(goal.value, entries)
    if goal.name == "flag_share":
        return _cut_for_share(goal.value, entries)
    lows = _lower_ends(goal, curve := entries.curve())
    passing = curve.cuts[lows >= min(goal.value, lows.max())]
    return float(passing[-1 if goal.name == "min_precision" else 0])


def _lower_ends(goal: Goal, curve: Curve) -> Matrix:
    return (curve.precision if goal.name == "min_precision" else curve.recall)[1]


def _precise_cuts(goal: Goal, entries: _Entries, cuts: Matrix) -> Matrix:
    """Return each label's cut, at which its own precision reaches the goal.

    One with enough rows gets the lowest whose interval shows that. Any other starts from `cuts`,
    and rises until its expected precision does.
    """
    cuts, has_enough = cuts.copy(), _has_enough(goal, entries)
    is_flagged = (entries.scores > 0) & (has_enough | (entries.scores >= cuts))
    for label in np.flatnonzero(is_flagged.any(axis=0)):
        own = entries.of_label(label, is_flagged[:, label])
        if has_enough[label] and own.truth.any():
            curve = own.curve()
            cuts[label] = curve.cuts[curve.precision[1] >= goal.value].min(initial=np.inf)
        else:
            levels, precisions = _expected_precisions(own)
            if not (passing := precisions >= goal.value)[-1]:
                cuts[label] = levels[passing].min(initial=np.inf)
    return cuts


def _expected_precisions(own: _Entries) -> tuple[Matrix, Matrix]:
    """Return one label's falling scores, and the precision down to each.

    Its rows are few, so their probabilities steady their real outcomes.
    """
    order = np.argsort(-own.scores[:, 0], kind="stable")
    scores, weights = own.scores[order, 0], own.weights[order]
    return scores, (weights * (own.truth[order, 0] + scores) / 2).cumsum() / weights.cumsum()


def _lowered_cuts(goal: Goal, entries: _Entries, cuts: Matrix) -> Matrix:
    """Lower the cut of each label that has enough rows, until its own recall is promised."""
    cuts = cuts.copy()
    for label in np.flatnonzero(_has_enough(goal, entries)):
        own = entries.of_label(label, entries.truth[:, label])
        cuts[label] = min(cuts[label], _shared_cut(goal, own))
    return cuts


def _has_enough(goal: Goal, entries: _Entries) -> Mask:
    return entries.truth.sum(axis=0) * (1 - goal.value) >= _ENOUGH_ERRORS - 1e-9


def _cheapest_cut(ratio: float, entries: _Entries) -> float:
    """Return the probability at which a miss and a false alarm have the same expected cost.

    Calibrating again and using the formula is far less noisy than adding up each cut's costs.
    """
    logits = special.logit(entries.scores.clip(_NEARLY_ZERO, 1 - _NEARLY_ZERO))
    sigmoid = fit_sigmoid(entries.truth, logits, entries.weights)
    return float(special.expit(sigmoid.score_at(1 / (1 + ratio))))


def _cut_for_share(share: float, entries: _Entries) -> float:
    """Return the score from which this share of the rows has a label flagged."""
    best = entries.scores.max(axis=1)
    return float(np.quantile(best, 1 - share, weights=entries.weights, method="inverted_cdf"))


def _class_factors(target: Target, validation: Validation) -> Matrix | None:
    """Return share^−τ for each class, with the τ that best serves macro-F1 and accuracy together.

    A rare class is seldom the likeliest, so without a factor it is seldom predicted.
    """
    if target.shares is None or not target.is_rare.any():
        return None
    shares, (_, _, weights, probabilities) = target.shares / target.shares.max(), validation
    # A rare class has few validation rows, so its expected counts steady the real ones.
    truth = weights[:, None] * (validation.targets + probabilities) / 2
    totals = truth.sum(axis=0)

    def merit(power: float) -> float:
        given = (probabilities / shares**power).argmax(axis=1)
        hits = np.bincount(given, truth[np.arange(len(given)), given], len(shares))
        f1 = 2 * hits / (totals + np.bincount(given, weights, len(shares)) + _NEARLY_ZERO)
        return f1.mean() + _WEIGHT_OF_ACCURACY * hits.sum() / totals.sum()

    return shares ** -max(_POWERS, key=merit)
