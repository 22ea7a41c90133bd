"""Choosing which of a file's rows to review: the likeliest few, or those that are worth it."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skewfit.errors import InputError, note
from skewfit.evaluation.decisions import DecisionRule
from skewfit.evaluation.scores import Scorecard
from skewfit.evaluation.target import Target
from skewfit.models.arrays import Mask, Matrix


class Triage(NamedTuple):
    """What flags rows of the positive class in place of a model's threshold."""

    flag_top: int | None
    review_cost: float | None

    def flags(self, chances: Matrix, amounts: Matrix | None) -> Mask:
        """Return which rows to review, by their probability or with amounts their expected loss.

        Of rows that tie for the last place, the earlier win.
        """
        worth = chances if amounts is None else chances * amounts
        is_flagged = worth > (-np.inf if self.review_cost is None else self.review_cost)
        if self.flag_top:
            if self.flag_top > len(worth):
                note(f"There are only {len(worth):,} rows, so {self.flag_top:,} cannot be flagged.")
            is_flagged[np.argsort(-worth, kind="stable")[self.flag_top :]] = False
        return is_flagged

    def outcome(self, card: Scorecard, amounts: Matrix | None) -> dict[str, Any]:
        """Return what the flags of a card caught, and with amounts what they saved."""
        truth, is_flagged = card.truth[:, card.positive], card.predicted[:, card.positive]
        counts = {"flagged": is_flagged, "caught": is_flagged & truth, "positives": truth}
        found = {name: int(rows.sum()) for name, rows in counts.items()}
        if amounts is None:
            return found
        at_risk, caught = (card.weights @ (amounts * rows) for rows in (truth, truth & is_flagged))
        cost = (self.review_cost or 0.0) * card.weights @ is_flagged
        sums = {"amount_at_risk": at_risk, "amount_caught": caught, "cost_of_reviews": cost}
        return {**found, **sums, "amount_saved": caught - cost}


def triage_for(
    target: Target,
    rule: DecisionRule | None,
    flag_top: int | None,
    has_amounts: bool,
    review_cost: float | None,
) -> Triage | None:
    """Check the options against each other and a model. With none of them, return None."""
    if flag_top is None and review_cost is None:
        if has_amounts:
            raise InputError("amount needs review_cost (--review-cost), or flag_top (--flag-top).")
        return None
    if not (flag_top is None or (isinstance(flag_top, Integral) and flag_top > 0)):
        raise InputError(f"flag_top must be a whole number above 0, not {flag_top!r}.")
    if review_cost is not None and not has_amounts:
        raise InputError("review_cost needs amount (--amount), the column of what is at risk.")
    if review_cost is not None and not 0 <= review_cost < math.inf:
        raise InputError(f"review_cost must be 0 or more, not {review_cost:g}.")
    target.require_two_classes("amount" if has_amounts else "flag_top")
    if has_amounts and rule is None:
        raise InputError("An expected loss needs probabilities, which this model does not give.")
    return Triage(flag_top, review_cost)
