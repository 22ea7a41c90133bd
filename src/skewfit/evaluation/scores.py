"""The scores of a model's predictions for labelled rows, with their intervals and baselines."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skewfit.evaluation.curves import Curve, exact_areas
from skewfit.evaluation.decisions import Rates
from skewfit.evaluation.intervals import (
    Buckets,
    Interval,
    percentile_interval,
    precision_intervals,
    resampled_metric,
    skewed_interval,
)
from skewfit.evaluation.metrics import Counts, macro_f1, micro_f1
from skewfit.models.arrays import Codes, Mask, Matrix


class Score(NamedTuple):
    """A metric, its 95 % interval, and what a model that ignores the features would score."""

    estimate: float
    low: float
    high: float
    baseline: float


class _Measure(NamedTuple):
    """A score, and its value on the rows as they are followed by that in each resample."""

    score: Score
    values: Matrix


@dataclass(frozen=True, eq=False)
class Scorecard:
    """A model's predictions beside the truth. Every matrix is rows × labels, or rows × classes."""

    names: list[str]
    truth: Mask
    predicted: Mask
    ranking: Matrix
    """Probabilities if `is_calibrated`, and otherwise scores that only rank the rows."""
    is_calibrated: bool
    has_classes: bool
    positive: int | None
    """The one of two classes that the scores describe."""
    frequencies: Matrix
    """The share of the training rows that had each label or class."""
    weights: Matrix
    groups: Codes
    is_sure: Mask | None = None
    """Which rows are routed to their predicted class, if the model sends any to a person."""

    @cached_property
    def scores(self) -> dict[str, Score]:
        """The scores that these rows can show, by name, with the most telling first."""
        return {name: measure.score for name, measure in self._measures.items()}

    @property
    def is_vacuous(self) -> bool:
        """Whether all is right only as a model that always gives the commonest class would be."""
        commonest = self.frequencies.argmax()
        return self.has_classes and bool((self.truth & self.predicted)[:, commonest].all())

    @cached_property
    def per_label(self) -> pd.DataFrame:
        """Each label's or class's counts of rows, and its scores. An unknown one is NaN."""
        truth, predicted, weights = self.truth, self.predicted, self.weights
        hits, true, flagged = (weights @ mask for mask in (truth & predicted, truth, predicted))
        areas = np.full((len(self.names), 2), np.nan)
        for at in np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0)):
            areas[at] = exact_areas(truth[:, at], self.ranking[:, at], weights)
        hits = hits * np.nan if self.is_vacuous else hits
        with np.errstate(invalid="ignore"):
            columns = {
                "support": truth.sum(axis=0),
                "caught": (truth & predicted).sum(axis=0),
                "false_alarms": (~truth & predicted).sum(axis=0),
                "precision": hits / flagged,
                "recall": hits / true,
                "f1": 2 * hits / (true + flagged),
            }
            if self.is_sure is not None:
                routed = weights * self.is_sure
                columns["routed"] = routed @ truth / true
                columns["routed_precision"] = routed @ (truth & predicted) / (routed @ predicted)
        areas_by_name = {"average_precision": areas[:, 0], "roc_auc": areas[:, 1]}
        return pd.DataFrame(columns | areas_by_name, index=pd.Index(self.names, dtype=object))

    @property
    def rates(self) -> Rates:
        """Each label's or class's share of the rows, in truth and by the model."""
        return Rates.of(self.truth, self.ranking, self.predicted, self.weights)

    @property
    def confusion(self) -> Codes:
        """The number of rows of each true class, in a row, that got each class, in a column."""
        n = len(self.names)
        cells = self.truth.argmax(axis=1) * n + self.predicted.argmax(axis=1)
        return np.bincount(cells, minlength=n * n).reshape(n, n)

    @property
    def flagged_columns(self) -> Any:
        """What a threshold applies to: every label, the positive class, or else nothing."""
        if not self.has_classes:
            return slice(None)
        return None if self.positive is None else [self.positive]

    @property
    def alert_rate(self) -> float:
        """The share of the rows that is flagged, or else not given the commonest class."""
        columns = self.flagged_columns
        if columns is None:
            columns = np.arange(len(self.names)) != self.frequencies.argmax()
        return float(self._mean(self.predicted[:, columns].any(axis=1)))

    def take(self, rows: Codes) -> "Scorecard":
        """Return the card of some of the rows."""
        by_row = ("truth", "predicted", "ranking", "weights", "groups")
        taken = {name: getattr(self, name)[rows] for name in by_row}
        return replace(self, **taken, is_sure=None if self.is_sure is None else self.is_sure[rows])

    def share(self, entries: Mask) -> Score:
        """Return the share of a matrix's entries that are true, with its interval."""
        return self._proportion(entries, np.ones_like(entries), np.nan).score

    def curve(self, cuts: Matrix | None = None) -> Curve:
        """Return the precision and recall of `flagged_columns` at some thresholds."""
        at = self.flagged_columns
        return Curve(self.truth[:, at], self.ranking[:, at], self._buckets, cuts)

    def minus(self, other: "Scorecard") -> dict[str, Interval]:
        """Return how far each score is above another model's on the same rows.

        Both are scored on the same resamples, so what the rows' luck gives to both cancels out.
        """
        differences = {}
        for name in (name for name in self.scores if name in other.scores):
            values = self._measures[name].values - other._measures[name].values
            low, high = np.nanquantile(values[1:], [0.025, 0.975]).tolist()
            differences[name] = Interval(float(values[0]), low, high)
        return differences

    @cached_property
    def _buckets(self) -> Buckets:
        return Buckets(self.groups, self.weights)

    @cached_property
    def _measures(self) -> dict[str, _Measure]:
        if self.is_vacuous:
            return {}
        if not self.has_classes:
            found = dict(self._flagging()) | dict(self._brier()) | dict(self._of_labels())
            return {"micro_auc": found["micro_auc"]} | found
        if np.count_nonzero(self.truth.any(axis=0)) < 2:
            return {"accuracy": dict(self._of_classes())["accuracy"]}
        if self.positive is None:
            return dict(self._of_classes()) | dict(self._brier()) | dict(self._routing())
        found = dict(self._flagging()) | dict(self._brier()) | dict(self._of_classes())
        return found | ({"micro_auc": found["roc_auc"]} if "roc_auc" in found else {})

    def _flagging(self) -> Iterator[tuple[str, _Measure]]:
        """Yield the scores of finding the positives. Their baseline flags rows at random."""
        at, buckets = self.flagged_columns, self._buckets
        truth, predicted = self.truth[:, at], self.predicted[:, at]
        if truth.all() or not truth.any():
            return
        n_units = min(buckets.count_groups(kind.any(axis=1)) for kind in (truth, ~truth))
        pr, roc = self.curve().resampled_areas()
        prevalence, share_flagged = (self._mean(mask.mean(axis=1)) for mask in (truth, predicted))
        chance = (float(prevalence), 0.5)
        if not self.has_classes:  # Ranking the labels by their frequency is far above chance.
            chance = exact_areas(
                truth, np.broadcast_to(self.frequencies, truth.shape), self.weights
            )
        yield "average_precision", _Measure(Score(*skewed_interval(pr, n_units), chance[0]), pr)
        yield (
            "precision",
            self._proportion(truth & predicted, predicted, prevalence, buckets.tilt(truth)),
        )
        yield "recall", self._proportion(truth & predicted, truth, share_flagged)
        yield "roc_auc", (auc := self._by_percentiles(roc, chance[1], n_units))
        if not self.has_classes:
            yield "micro_auc", auc

    def _routing(self) -> Iterator[tuple[str, _Measure]]:
        """Yield the share that is routed, and how much of it is right. The baseline routes none."""
        if self.is_sure is None:
            return
        is_sure, is_right = self.is_sure[:, None], self.truth[self.predicted][:, None]
        yield "routed", self._proportion(is_sure, np.ones_like(is_sure), 0.0)
        if is_sure.any():
            commonest = self._mean(self.truth[:, self.frequencies.argmax()])
            yield "precision", self._proportion(is_sure & is_right, is_sure, commonest)

    def _brier(self) -> Iterator[tuple[str, _Measure]]:
        """Yield the probabilities' mean squared error. Its baseline gives the training shares."""
        if not self.is_calibrated:
            return
        at = slice(None) if self.positive is None else [self.positive]
        truth, shares = self.truth[:, at], self.frequencies[at]
        scale = 1 if self.has_classes else 1 / truth.shape[1]
        errors = scale * ((self.ranking[:, at] - truth) ** 2).sum(axis=1)
        values = self._ratio(*map(self._buckets.sums, (errors, np.ones(len(errors)))))
        baseline = scale * self._mean(((shares - truth) ** 2).sum(axis=1))
        yield "brier", self._by_percentiles(values, baseline)

    def _of_classes(self) -> Iterator[tuple[str, _Measure]]:
        commonest = np.arange(len(self.names)) == self.frequencies.argmax()
        yield "accuracy", self._of_counts(micro_f1, commonest)
        yield "macro_f1", self._of_counts(macro_f1, commonest)

    def _of_labels(self) -> Iterator[tuple[str, _Measure]]:
        # Without features, the best micro-F1 comes from giving every row the commonest few labels.
        ranked = np.sort(self.frequencies)[::-1]
        n_given = np.argmax(ranked.cumsum() / (ranked.sum() + np.arange(1, len(ranked) + 1)))
        yield "micro_f1", self._of_counts(micro_f1, self.frequencies >= ranked[n_given])
        yield "macro_f1", self._of_counts(macro_f1, self.frequencies >= ranked[n_given])

    def _of_counts(self, metric: Any, given_to_all: Mask) -> _Measure:
        trivial = Counts.of(self.truth, np.broadcast_to(given_to_all, self.truth.shape))
        values = resampled_metric(metric, Counts.of(self.truth, self.predicted), self._buckets)
        interval = skewed_interval if metric is macro_f1 else percentile_interval
        baseline = float(metric(trivial.summed(self.weights)))
        return _Measure(Score(*interval(values, self._buckets.count_groups()), baseline), values)

    def _by_percentiles(self, values: Matrix, baseline: Any, n_units: int = 0) -> _Measure:
        interval = percentile_interval(values, n_units or self._buckets.count_groups())
        return _Measure(Score(*interval, float(baseline)), values)

    def _proportion(self, hits: Mask, among: Mask, baseline: float, tilt: float = 1) -> _Measure:
        sums = [self._buckets.sums(mask.sum(axis=1, keepdims=True)) for mask in (hits, among)]
        estimate, low, high = precision_intervals(sums[0], sums[1], among.sum(), tilt)[
            :, 0
        ].tolist()
        return _Measure(Score(estimate, low, high, float(baseline)), self._ratio(*sums)[:, 0])

    def _ratio(self, *sums: Matrix) -> Matrix:
        above, below = map(self._buckets.resampled, sums)
        return above / below.clip(min=1e-300)

    def _mean(self, values: Any) -> Any:
        return self.weights @ values / self.weights.sum()
