"""Fit an entry's challenger: the model, the scores and the report of `skewfit fit`."""

import math
from typing import Any

from skewfit.auto.estimator import AutoClassifier
from skewfit.errors import recorded_notes
from skewfit.models.format import archive
from skewfit.report.evaluation import Evaluation
from skewfit.report.scores import METRICS
from skewfit.workflows.fit import FitResult
from stages.common import run_step, write_metrics
from stages.own.job import job_of
from stages.own.places import Places
from stages.own.records import REPORT, Fit


def fit(name: str) -> None:
    """Fit and score the challenger. Its metrics are the main score, and that in validation."""
    places = Places(name)
    with recorded_notes() as warnings:
        result = job_of(name).run()
    model: Any = result.model
    archive.write(model, places.challenger)
    report = Evaluation.of_fit(result, name, warnings)
    (places.work / REPORT).write_bytes(report._repr_html_().encode(errors="replace"))

    scores, is_blend = result.assessment.scores, isinstance(model, AutoClassifier)
    found = Fit(
        members=", ".join(member.name for member in model.members_) if is_blend else "aspect SVMs",
        scored_rows=len(result.assessment.data.y),
        scores={key: score._asdict() for key, score in scores.items()},
        metric=next(map(METRICS.get, scores), None),
        validation=None if math.isnan(model.validation_score_) else model.validation_score_,
        alert_rate=result.assessment.card.alert_rate,
        missed_goal=_missed_goal(result),
    )
    found.write(places.work)
    write_metrics(places.metrics_name, {name: found.test_metrics}, {name: found.validation_metrics})
    print(report)


def _missed_goal(result: FitResult) -> str | None:
    """Say how a precision cannot be promised, or a goal is clearly missed on the scored rows."""
    rule = result.model.rule_
    if not (rule and rule.goal and rule.point):
        return None
    what, value = rule.goal.name.removeprefix("min_"), rule.goal.value
    promised = rule.point.promised
    if what == "precision" and promised is not None and promised < value:
        return f"Validation can promise a precision of {promised:.3f}, and the goal is {value:g}."
    if (score := result.assessment.scores.get(what)) and score.high < value:
        return f"Its {what} on held-out rows is {score.estimate:.3f}, and the goal is {value:g}."
    return None


if __name__ == "__main__":
    run_step(fit)
