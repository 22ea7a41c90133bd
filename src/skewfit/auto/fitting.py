"""One fit of `AutoClassifier`: cut folds, fit the candidates, blend them, and set thresholds."""

import math
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skewfit.auto.candidates import candidates_for, further_candidates, stacks_text
from skewfit.auto.contest import Contest
from skewfit.auto.folding import FoldedRows, TrainingRows
from skewfit.errors import without_notes
from skewfit.evaluation.calibration import has_signal
from skewfit.evaluation.corrections import (
    at_base_rate,
    recalibrated,
    weights_at_base_rate,
    with_validation,
)
from skewfit.evaluation.curves import exact_areas
from skewfit.evaluation.decisions import DecisionRule, Goal
from skewfit.evaluation.folds import Validation, latest_rows
from skewfit.evaluation.goals import with_goal
from skewfit.evaluation.metrics import micro_auc
from skewfit.evaluation.target import Target
from skewfit.models.tabular.blend import Member
from skewfit.progress import progress_bar
from skewfit.workers import draw_seed

if TYPE_CHECKING:
    from skewfit.auto.estimator import AutoClassifier

_METRICS = {"binary": "average_precision", "multiclass": "accuracy", "multilabel": "micro_auc"}
# On text or labels, the linear model on all rows is worth more than others on a few.
_SHARE_OF_A_MAINSTAY = 0.8
_OPTIMISM_OF_AN_SVM = 1.2  # On pure noise, in standard errors at the 99th percentile.


def fit_attributes(
    options: "AutoClassifier", rows: TrainingRows, goal: Goal | None, deadline: float
) -> dict[str, Any]:
    """Return what the estimator learns, by attribute. `deadline` is on the monotonic clock."""
    target, folded = rows.target, FoldedRows.of(rows, draw_seed(options.random_state))
    contest = _run_contest(options, folded, deadline)
    names, fits, seconds = contest.names, contest.fits, contest.seconds

    validation = contest.validation()
    shares, each = contest.shares(), validation.probabilities
    in_use = validation
    if rate := options.base_rate:
        weights = weights_at_base_rate(validation.y == target.positive, validation.weights, rate)
        in_use = validation._replace(weights=weights)
    scores = [_score(in_use._replace(probabilities=own), target) for own in each]
    board = pd.DataFrame(
        {"candidate": names, "score": scores, "weight": shares, "seconds": seconds}
    ).sort_values("score", ascending=False, kind="stable", ignore_index=True)
    blend = validation._replace(probabilities=np.tensordot(shares, each, 1))

    rule = _calibrated_rule(blend, rows)
    rule = at_base_rate(rule, target, rate) if rate else rule
    optimism = _OPTIMISM_OF_AN_SVM if names == ["SVM"] else 0.0
    signal = partial(has_signal, validation.y == 1, *each[:, :, -1], optimism=optimism)
    is_kept = shares > 0
    is_kept[0] |= any(fit.is_stacked for fit in compress(fits, shares))
    members = (
        Member(name, fit.view, fit.model, float(share), fit.is_stacked)
        for name, fit, share in zip(names, fits, shares, strict=True)
    )
    return {
        "members_": list(compress(members, is_kept)),
        "rule_": with_goal(rule, target, goal, signal),
        "leaderboard_": board,
        "metric_": _METRICS[target.task],
        "validation_score_": _score(blend._replace(weights=in_use.weights), target),
    }


def _calibrated_rule(blend: Validation, rows: TrainingRows) -> DecisionRule:
    """Return a rule with the rows to choose it on, and any correction that the blend needs.

    A mean of probabilities is too timid if the classes are many. With times, new rows will be most
    like the latest ones.
    """
    if rows.times is not None:
        blend = blend.take(latest_rows(rows.times[blend.rows], blend.y))
    groups = None if rows.groups is None else rows.groups[blend.rows]
    rule = with_validation(DecisionRule(), blend, groups)
    if rows.times is None and rows.target.task != "multiclass":
        return rule
    return recalibrated(rule, shift=rows.times is not None)


def _run_contest(options: "AutoClassifier", rows: FoldedRows, deadline: float) -> Contest:
    """Fit the candidates, each in its share of the time. Any time that is left buys more."""
    candidates = candidates_for(rows, options.models)
    main = [candidate for candidate in candidates if not candidate.is_spare]
    spare = [candidate for candidate in candidates if candidate.is_spare]
    if options.models is None and math.isfinite(deadline):
        spare += further_candidates(rows, candidates)
    progress = progress_bar("Fitting", len(main + spare), " models", options.verbose)
    contest = Contest(rows, options.n_jobs, options.device, deadline, progress)
    # A candidate's warning that it is no better than chance need not hold for the blend.
    with progress, without_notes():
        for place, candidate in enumerate(main):
            share = candidate.time_share / sum(other.time_share for other in main[place:])
            if not place and (rows.has_text or rows.y.ndim == 2):
                share = max(share, _SHARE_OF_A_MAINSTAY)
            contest.enter(candidate, share, stacks=not place and stacks_text(rows, candidates))
        for candidate in spare:
            contest.enter_in_spare_time(candidate)
    return contest


def _score(validation: Validation, target: Target) -> float:
    """Return the task's metric, or NaN if these rows cannot show it."""
    _, y, weights, probabilities = validation
    if len(np.unique(y)) < 2:
        return math.nan
    if target.task == "multilabel":
        return micro_auc(y, probabilities, sample_weight=weights)
    if target.positive is None:
        return float(np.average(probabilities.argmax(axis=1) == y, weights=weights))
    return exact_areas(y == target.positive, probabilities[:, target.positive], weights)[0]
