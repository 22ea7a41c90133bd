"""Scoring each segment of the rows, and telling which are clearly worse than the others."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from skewfit.evaluation.intervals import Interval
from skewfit.evaluation.scores import Score, Scorecard
from skewfit.models.tabular.columns import name_key

_MISSING, _OTHERS = "(missing)", "(others)"
_MOST_SEGMENTS = 100
_MOST_VALUES = 20  # More numbers or dates are put into bands.
_N_BANDS = 5
_FALSE_ALARMS = 0.05  # The chance of naming any segment when none is worse.
_LEAST_GAPS = {"roc_auc": 0.02, "recall": 0.05, "accuracy": 0.02}
_LEAST_MISCALIBRATION = 0.2  # As a share of the rarer outcome's rate.
_Z = special.ndtri(0.975)


class Segment(NamedTuple):
    """The rows that have one value of a column."""

    name: str
    n_rows: int
    scores: dict[str, Score]
    """The card's scores, the `alert_rate`, the `base_rate` and the `calibration_error`."""
    worse: list[str]
    """The scores in which it is clearly worse than the other segments."""


def score_segments(card: Scorecard, values: Any) -> list[Segment]:
    """Return the segments that a column's values make: bands in order, or the largest first."""
    names = _segment_names(pd.Series(values))
    rows = names.groupby(names, observed=True).indices
    segments = [
        Segment(name, len(rows[name]), _scores(card.take(rows[name])), [])
        for name in names.cat.categories
        if name in rows
    ]
    measures = {
        name: found
        for name in (*_LEAST_GAPS, "calibration_error")
        # Accuracy only rises where positives are few, so it judges nothing that has a threshold.
        if name != "accuracy" or card.flagged_columns is None
        if len(found := [segment for segment in segments if name in segment.scores]) > 1
    }
    level = _FALSE_ALARMS / max(sum(map(len, measures.values())), 1)
    for name, found in measures.items():
        for segment in _clearly_worse(found, name, level):
            segment.worse.append(name)
    return segments


def _segment_names(values: pd.Series) -> pd.Series:
    known = values.dropna()
    if values.dtype.kind in "fM":
        is_banded = known.nunique() > _MOST_VALUES
        bands = (known.rank(method="min") - 1) * _N_BANDS // len(known) if is_banded else known
        ends = [known.groupby(bands).transform(end).map(written_value) for end in ("min", "max")]
        names = (
            ends[0].where(ends[0] == ends[1], ends[0] + " to " + ends[1]) if len(known) else known
        )
        order = names[known.sort_values().index].unique().tolist()
    else:
        spellings = known.value_counts().index.to_series()
        names = known.map(spellings.groupby(spellings.map(name_key)).transform("first"))
        order = names.value_counts().index[:_MOST_SEGMENTS].tolist()
        names = names.where(names.isin(order), _OTHERS)
    kinds = pd.CategoricalDtype(list(dict.fromkeys([*order, _OTHERS, _MISSING])))
    return names.astype(object).reindex(values.index, fill_value=_MISSING).astype(kinds)


def written_value(value: Any) -> str:
    """Return a number or a moment as short text."""
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return str(np.datetime_as_string(np.datetime64(value), "auto"))
    return f"{value:.12g}"


def _scores(card: Scorecard) -> dict[str, Score]:
    scores, at = dict(card.scores), card.flagged_columns
    if at is None:  # The probability that is judged is that of the predicted class.
        came_true = card.share(card.truth[card.predicted][:, None])
        chances = card.ranking[card.predicted]
        scores.setdefault("accuracy", came_true)
    else:
        scores["alert_rate"] = card.share(card.predicted[:, at])
        scores["base_rate"] = came_true = card.share(card.truth[:, at])
        chances = card.ranking[:, at].mean(axis=1)
        if not card.predicted[:, at].any():
            scores.pop("precision", None)
    if card.is_calibrated:
        mean = float(np.average(chances, weights=card.weights))
        estimate, low, high, _ = came_true
        scores["calibration_error"] = Score(mean - estimate, mean - high, mean - low, estimate)
    return scores


def _clearly_worse(segments: list[Segment], name: str, level: float) -> list[Segment]:
    """Return those whose score is below the mean of the others', by much and beyond chance.

    The others are not pooled, since an AUC also gains from the differences between them.
    """
    scores = [segment.scores[name] for segment in segments]
    least: Any = _LEAST_GAPS.get(name)
    merits = [Interval(*score[:3]) for score in scores]
    if name == "calibration_error":
        rates = np.array([score.baseline for score in scores])
        least = _LEAST_MISCALIBRATION * np.minimum(rates, 1 - rates)
        merits = [
            Interval(-e, -high, -low) if e > 0 else Interval(e, low, high)
            for e, low, high in merits
        ]
    estimate, low, high = np.transpose(merits)
    shares = np.array([segment.n_rows for segment in segments]) * (1 - np.eye(len(segments)))
    shares /= shares.sum(axis=1, keepdims=True)
    gaps = shares @ estimate - estimate
    errors = np.sqrt((high - estimate) ** 2 + shares**2 @ (estimate - low) ** 2) / _Z
    is_worse = gaps > np.maximum(least, -special.ndtri(level) * errors)
    return [segment for segment, flag in zip(segments, is_worse, strict=True) if flag]
