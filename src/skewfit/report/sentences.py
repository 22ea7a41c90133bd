"""What an evaluation found, in sentences for a reader who knows no statistics."""

from collections.abc import Iterator, Sequence

import numpy as np

from skewfit.classifier import Classifier
from skewfit.errors import some_of
from skewfit.evaluation.decisions import DecisionRule
from skewfit.evaluation.segments import Segment
from skewfit.report.scores import threshold_of, weaknesses
from skewfit.report.table import Row
from skewfit.report.terminal import shortened
from skewfit.workflows.evaluate import Assessment
from skewfit.workflows.splitting import Method

_AIMS = {
    "min_precision": "a precision of at least {:g}",
    "min_recall": "a recall of at least {:g}",
    "cost_ratio": "the least cost, if a miss costs as much as {:g} false alarms",
    "flag_share": "flagging a share of {:g} of the rows",
}


def scored_rows(assessment: Assessment, method: Method) -> str:
    """Return a phrase on which rows gave a fit's scores."""
    n_rows = f"{len(assessment.data.y):,}"
    names = {role: column.name for role, column in assessment.data.metadata.items()}
    phrase = f"On {n_rows} held-out rows"
    if method == "latest rows":
        phrase = f"On the latest {n_rows} rows by {names['time']!r}"
    elif method == "cross-validation":
        phrase = f"By cross-validation on {n_rows} rows, as a fifth would have too few positives"
    if "group" in names and method != "test file":
        phrase += f", with each {names['group']!r} on one side"
    return phrase + weighting(assessment)


def weighting(assessment: Assessment) -> str:
    """Return a clause on the column of weights and the stated base rate, if there are any."""
    column, rate = assessment.data.metadata.get("weight"), assessment.use.base_rate
    clause = f", weighted by {column.name!r}" if column else ""
    return clause + (f", reweighted to a base rate of {100 * rate:.3g}%" if rate else "")


def headline(assessment: Assessment) -> str:
    """Return what the model achieves, in a sentence or two."""
    card, scores, layout = assessment.card, assessment.scores, assessment.data.layout
    columns = layout.label_columns if layout else ()
    column = f"'{shortened(columns[0])}'" if len(columns) == 1 else ""
    if "recall" in scores:
        what = "true labels" + (column and f" in {column}")
        if card.positive is not None:
            name = f"'{shortened(card.names[card.positive])}'"
            what = f"rows whose {column} is {name}" if column else f"{name} rows"
        recall, precision = scores["recall"], scores["precision"]
        if not card.predicted[:, card.flagged_columns].any():
            return f"The model flags nothing, so it catches none of the {what}."
        return (
            f"The model catches {recall.estimate:.0%} of the {what}, and {precision.estimate:.0%} "
            f"of what it flags is right. Flagging at random would be right "
            f"{precision.baseline:.1%} of the time."
        )
    if "macro_f1" not in scores:
        return "The scored rows all have one class, so how good the model is cannot be known."
    if "precision" in scores:
        return (
            f"The model routes {scores['routed'].estimate:.0%} of the rows, and gives "
            f"{scores['precision'].estimate:.1%} of those the right {column or 'class'}. The rest "
            "go to a person."
        )
    return (
        f"The model gives {scores['accuracy'].estimate:.1%} of the rows the right "
        f"{column or 'class'}. Always giving the commonest would get "
        f"{scores['accuracy'].baseline:.1%}."
    )


def verdict(main: Row, new: str, old: str) -> str:
    """Return which of two models is better, given the comparison's row for the main score."""
    if main["verdict"] == "no clear difference":
        return (
            f"Neither {new} nor {old} is clearly better: their {main['name']} is "
            f"{main['new']:.3f} and {main['old']:.3f}."
        )
    (_, worse), (_, better) = ranked = sorted([(main["new"], new), (main["old"], old)])
    return (
        f"{better} is better than {worse}: its {main['name']} is {ranked[1][0]:.3f} against "
        f"{ranked[0][0]:.3f}."
    )


def goal(rule: DecisionRule | None, *, with_validation: bool = True) -> Iterator[str]:
    """Yield sentences on what chose a model's threshold."""
    if rule and rule.base_rate:
        yield f"The probabilities are for a base rate of {100 * rule.base_rate:.3g}%."
    if not (rule and rule.goal and rule.point):
        return
    point, chosen = (
        rule.point,
        f"The threshold is chosen for {_AIMS[rule.goal.name].format(rule.goal.value)}.",
    )
    found = f"has a precision of {point.precision:.2f} and a recall of {point.recall:.2f}"
    if rule.validation and rule.validation.y.ndim == 1 and rule.label_thresholds is not None:
        found = f"routes {point.share:.1%} of the rows, with a precision of {point.precision:.3f}"
    elif point.share is not None:
        found += f", and flags {point.share:.1%} of the rows"
    yield f"{chosen} In validation it {found}." if with_validation else chosen


def flags_from(what: str, threshold: float) -> str:
    """Return a sentence on a threshold, or on the range of each label's."""
    ends = dict.fromkeys(f"{end(threshold):.3g}" for end in (np.min, np.max))
    return f"It predicts {what} from a probability of {' to '.join(ends)}."


def decision(model: Classifier, assessment: Assessment, *, with_validation: bool) -> Iterator[str]:
    """Yield sentences on how rows were flagged, and on whether any promise held."""
    rule, card = model.rule_, assessment.card
    if assessment.use.triage:
        yield from _triage(assessment)
        return
    yield from goal(rule, with_validation=with_validation)
    if rule and rule.goal and not assessment.shows_memory:
        name, value = rule.goal.name.removeprefix("min_"), rule.goal.value
        if score := assessment.scores.get(name):
            held = "meets the goal" if score.estimate >= value else "misses the goal"
            if score.estimate < value <= score.high:
                held = "is under the goal, though within its interval"
            yield f"On the scored rows, the {name} of {score.estimate:.3f} {held}."
        elif name == "flag_share" and card.flagged_columns is not None:
            yield f"It flags {card.alert_rate:.1%} of the scored rows."
    if (threshold := threshold_of(model, assessment)) is not None:
        what = "a label" if card.positive is None else f"'{shortened(card.names[card.positive])}'"
        yield flags_from(what, threshold)


def _triage(assessment: Assessment) -> Iterator[str]:
    triage, amounts = assessment.use.triage, assessment.data.metadata.get("amount")
    assert triage is not None
    found = triage.outcome(assessment.card, assessment.data.amounts)
    which = "with the greatest expected loss" if amounts else "that are likeliest"
    if triage.review_cost is not None:
        above = f"expected loss is above {triage.review_cost:,g}"
        which = f"{which}, where that {above}" if triage.flag_top else f"whose {above}"
    yield (
        f"Reviewing the {found['flagged']:,} rows {which} catches {found['caught']:,} of the "
        f"{found['positives']:,} cases."
    )
    if amounts:
        yield (
            f"Those hold {found['amount_caught']:,.2f} of the {found['amount_at_risk']:,.2f} at "
            f"risk in {amounts.name!r}."
        )
    if triage.review_cost is not None:
        yield (
            f"Less {found['cost_of_reviews']:,.2f} for the reviews, the amount saved is "
            f"{found['amount_saved']:,.2f}."
        )


def weak_segments(segments: Sequence[Segment]) -> str:
    """Return a sentence that names the segments that are clearly worse, if any were scored."""
    worse = [
        f"'{shortened(segment.name)}' in {weaknesses(segment)}"
        for segment in segments
        if segment.worse
    ]
    if worse:
        return f"The model is clearly worse for {some_of(worse, 12)}."
    return "No segment is clearly worse than the others." if segments else ""
