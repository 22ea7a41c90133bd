"""Finding how new rows, and what a model says of them, have drifted from the training rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from skewfit.errors import note, some_of
from skewfit.evaluation.columns import bin_numbers, column_values, sampled_rows
from skewfit.evaluation.decisions import DecisionRule, Rates
from skewfit.evaluation.target import Target
from skewfit.io.dataset import Dataset, no_labels
from skewfit.models.arrays import Codes, Mask, Matrix
from skewfit.models.tabular.columns import Category, Column, Date, Text
from skewfit.models.tabular.schema import Histograms, Schema
from skewfit.models.tabular.trees import as_float32

_QUANTILES = (0.002, 0.01, 0.03, *np.arange(1, 10) / 10, 0.97, 0.99, 0.998)
_LEAST_DISTANCE = 0.15  # The share of the rows that would have to move to undo the drift.
_LEAST_FACTOR = 2.0  # By which the share of the rows in a tail or a category must change.
_LEAST_SHARE = (0.005, 0.05)  # The range of the share of the rows that such a change must touch.
_LEAST_RATE_FACTOR = 1.4  # Likewise for the odds of a class, a prediction or a mean probability.
_FALSE_ALARMS = 0.001  # The chance of naming any column when none has drifted.
_RATE_NAMES = ("base rate", "mean probability", "alert rate")


class Change(NamedTuple):
    """Something that differs from training. `column` is None for a rate."""

    column: str | None
    description: str


def histograms_of(data: Dataset, target: Target) -> Histograms | None:
    """Count encoded training rows by quantiles of each column, or by its commonest categories."""
    edges, counts, n_cuts, rows = [], [], len(_QUANTILES), sampled_rows(data)
    is_second = data.y[rows] == target.classes[1] if target.task == "binary" else slice(0)
    for column, values in column_values(data, rows):
        known = values[~np.isnan(values)]
        if isinstance(column, Category):
            cuts = pd.Series(known).value_counts().index[:n_cuts].to_numpy()
        else:
            cuts = np.quantile(known, _QUANTILES, method="nearest") if len(known) else known
        edges.append(
            np.pad(cuts := np.unique(cuts), (0, n_cuts - len(cuts)), constant_values=np.inf)
        )
        counts.append([_counted(own, edges[-1]) for own in (values, values[is_second])])
    if not edges:
        return None
    of_all, of_second = np.stack(counts, axis=1)
    return Histograms(np.array(edges), of_all, of_second if target.task == "binary" else None)


def _in_use(training: Histograms, target: Target) -> Histograms:
    """Return the counts of a sample with the target's shares, which a base rate may have set."""
    if training.of_second is None or target.shares is None:
        return training
    by_class = np.array([training.counts - training.of_second, training.of_second])
    if not (sizes := by_class[:, 0].sum(axis=1)).all():
        return training
    effective_size = 1 / (target.shares**2 / sizes).sum()
    return replace(
        training, counts=np.tensordot(effective_size * target.shares / sizes, by_class, 1)
    )


class Drift:
    """Counts new rows a block at a time, and finds how they differ from a model's training rows."""

    def __init__(self, schema: Schema | None, target: Target, rule: DecisionRule | None) -> None:
        training = schema.histograms if schema else None
        self._training, self._target = training and _in_use(training, target), target
        self._schema, self._usual = schema, rule.rates if rule else None
        self._counts: dict[int, Any] = {}
        self._columns: dict[int, Column] = {}
        self._rates: list[Rates] = []

    def add(self, data: Dataset) -> None:
        """Count some rows that are encoded as the training rows were."""
        if self._training is None:
            return
        for at, (column, values) in enumerate(column_values(data, sampled_rows(data))):
            if not isinstance(column, Date):  # New rows are nearly always later.
                counts = _counted(values, self._training.edges[at])
                self._counts[at], self._columns[at] = self._counts.get(at, 0) + counts, column

    def add_features(self, X: Any) -> None:
        """Count rows that are given as the model's features."""
        if like := self._schema:
            y = no_labels(X.shape[0])
            self.add(Dataset(X, y, like.task, like.feature_names, [], layout=like.layout))

    def add_rates(self, rates: Rates) -> None:
        """Count what the model says of some rows, and what is true of them."""
        self._rates.append(rates)

    def add_predictions(self, predicted: Any, probabilities: Matrix, weights: Any = None) -> None:
        """Count what the model says of some rows whose labels are unknown."""
        given = self._target.as_mask(predicted)
        weights = np.ones(len(given)) if weights is None else weights
        self.add_rates(
            Rates.of(np.broadcast_to(np.nan, given.shape), probabilities, given, weights)
        )

    def changes(self) -> list[Change]:
        """Return each change that is both large and beyond chance."""
        return [*self._changed_columns(), *self._changed_rates()]

    def note_changes(self) -> list[Change]:
        """Warn of the changes, and return them."""
        columns, rates = self._changed_columns(), list(self._changed_rates())
        if columns:
            note(
                f"{len(columns)} column(s) have drifted from the training rows: "
                f"{_listed(columns)}. The model may be less reliable on these rows."
            )
        if rates:
            note(f"The rates have drifted from those in validation: {_listed(rates)}.")
        return columns + rates

    def _changed_columns(self) -> list[Change]:
        if self._training is None:
            return []
        shares, found = self._target.shares, []
        # A change in a few rows matters if the class that is sought is as small.
        least = np.clip(1 if shares is None else shares.min() / 3, *_LEAST_SHARE)
        for at, column in self._columns.items():
            both = np.array([self._training.counts[at], self._counts[at]])
            events = _events(column, self._training.edges[at], both[0])
            counts, sizes = both @ np.array([*events.values()]).T, both.sum(axis=1, keepdims=True)
            (old, new), chances = counts / sizes, _chance_of_difference(counts, sizes)
            gaps = np.abs(new - old)
            is_large = (gaps >= least) & (
                np.maximum(old, new) >= _LEAST_FACTOR * np.minimum(old, new)
            )
            is_sure = chances < _FALSE_ALARMS / len(self._columns) / len(events)
            if (drifted := (is_large | (gaps >= _LEAST_DISTANCE)) & is_sure).any():
                worst = np.where(drifted, gaps, 0).argmax()
                figures = f"{_percent(new[worst])} of the rows (was {_percent(old[worst])})"
                text = f"{column.name!r} {[*events][worst]} in {figures}"
                found.append((gaps[worst], Change(column.name, text)))
        return [change for _, change in sorted(found, key=lambda pair: -pair[0])]

    def _changed_rates(self) -> Iterator[Change]:
        if not (self._usual and self._rates):
            return
        target, sizes = self._target, [rates.n_rows for rates in self._rates]
        old = np.array(self._usual[1:])
        new = np.average([rates[1:] for rates in self._rates], axis=0, weights=sizes)
        subjects = [repr(str(name)) for name in target.classes]
        if (flagged := target.flagged_columns) is not None:
            old, new = (rates[:, flagged].mean(axis=1, keepdims=True) for rates in (old, new))
            subjects = ["the labels" if target.positive is None else subjects[target.positive]]
        totals = np.array([self._usual.n_rows, sum(sizes)])[:, None, None]
        chances = _chance_of_difference(np.array([old, new]) * totals, totals)
        shifts = np.abs(np.subtract(*special.logit(np.clip([new, old], 1e-9, 1 - 1e-9))))
        drifted = (shifts >= np.log(_LEAST_RATE_FACTOR)) & (chances < _FALSE_ALARMS / old.size)
        for at in np.flatnonzero(drifted.any(axis=0)):
            figures = (
                f"the {name} is {_percent(now)} (was {_percent(before)})"
                for name, now, before in zip(_RATE_NAMES, new[:, at], old[:, at], strict=True)
                if not np.isnan(now)
            )
            yield Change(None, f"for {subjects[at]}, {', '.join(figures)}")


def _events(column: Column, cuts: Matrix, training: Codes) -> dict[str, Mask]:
    """Return what can be said of a value, each with the bins in which it is true."""
    bins = np.arange(2 * len(cuts) + 2)
    is_missing, events = bins == bins[-1], {}
    for place, cut in enumerate(cuts[np.isfinite(cuts)]):
        own = 2 * place + 1
        if isinstance(column, Category):
            events[f"is {column.values[int(cut) - 1]!r}"] = bins == own
            continue
        verb, unit = ("has", " common words") if isinstance(column, Text) else ("is", "")
        events[f"{verb} over {cut:.6g}{unit}"] = (bins > own) & ~is_missing
        events[f"{verb} under {cut:.6g}{unit}"] = bins < own
        if not unit:
            events[f"is {cut:.6g}"] = bins == own
    if not isinstance(column, Category):
        return {"is missing": is_missing} | events
    # Where training had many rare values, new rows bring new ones as a matter of course.
    is_other = is_missing | (bins % 2 == 0)
    return {
        "is rare, new or missing" if training[:-1:2].any() else "is new or missing": is_other
    } | events


def _chance_of_difference(counts: Matrix, sizes: Matrix) -> Matrix:
    """Return how likely two samples of one source are to differ so much in a share.

    It is the G-test, since one new row in a nearly empty bin would sway Pearson's.
    """
    pooled = counts.sum(axis=0) / sizes.sum(axis=0)
    terms = special.rel_entr(counts, sizes * pooled)
    terms += special.rel_entr((sizes - counts).clip(0), sizes * (1 - pooled).clip(0))
    return special.chdtrc(1, 2 * terms.sum(axis=0).clip(0))


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def _listed(changes: list[Change]) -> str:
    return some_of([change.description for change in changes], 12)


def _counted(values: Matrix, cuts: Matrix) -> Codes:
    bins = bin_numbers(as_float32(values), as_float32(cuts))  # A last digit is no change.
    return np.bincount(bins, minlength=2 * len(cuts) + 2)
