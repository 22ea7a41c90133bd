"""Scalings and generated features in a graph: the steps from shared features to one model's."""

from typing import Any

import numpy as np

from skewfit.models.arrays import Codes
from skewfit.models.tabular.blend import View
from skewfit.models.tabular.generated import Generated
from skewfit.models.tabular.scaling import Ranks, Scaler, Standardiser
from skewfit.serving.export.features import Features
from skewfit.serving.export.graph import Tensor, flat_table, search_sorted, side_by_side


def viewed(view: View, X: Features) -> Features:
    """Return the features that one member of a blend sees."""
    blocks = [scaled(view.scaler, X.take(view.scaled))] if view.scaler else []
    blocks.append(X if len(view.kept) == X.width else X.take(view.kept))
    if view.means is not None:
        blocks.append(Features.of(X.times_known(view.means), view.means.shape[1]))
    if view.generated:
        blocks += _generated(view.generated, X)
    return Features.joined(blocks)


def scaled(scaler: Scaler, X: Features) -> Features:
    """Return rows with missing values filled in and flagged, scaled, ranked and projected."""
    values, width = X.dense(), X.width
    if scaler.fill is not None and scaler.flagged is not None:
        is_missing = values.op("IsNaN")
        flags = [is_missing.astype(float).columns(scaler.flagged)] if len(scaler.flagged) else []
        values = side_by_side([is_missing.choose(scaler.fill, values), *flags])
        width += len(scaler.flagged)
    if scaler.unit_rows:
        lengths = (values * values).reduce("Sum").op("Sqrt")
        values /= (lengths > 0).choose(lengths, 1)
    elif scaler.shift is not None and scaler.factor is not None:
        values = (values - scaler.shift) * scaler.factor
        if limit := scaler.linear_range:
            excess = (values.op("Abs") - limit).op("Max", 0)
            values = values.clip(-limit, limit) + values.op("Sign") * (excess + 1).op("Log")
    X = beside_ranks(scaler.ranks, Features.of(values, width))
    if (projection := scaler.projection) is None:
        return X
    if projection.ndim == 2:
        return Features.of(X.times(projection), projection.shape[1])
    return X.mapped(lambda own, columns: own * projection[columns])


def standardised(scaler: Standardiser, X: Features) -> Features:
    """Return rows as a Micro-AUC scorer takes them, with a sparse model's offset left in."""

    def standardise(values: Any, columns: Any) -> Any:
        if scaler.limits is not None:
            values = values.clip(*scaler.limits[:, columns])
        return (values - scaler.shift[columns]) / scaler.scale[columns]

    X = X.mapped(standardise)
    if scaler.keep_sparse or not (scaler.ranks and len(ranked := scaler.ranks.columns)):
        return X
    order = np.arange(X.width)
    order[ranked] = X.width + np.arange(len(ranked))
    return Features.joined([X, _ranks(scaler.ranks, X)]).take(order)


def beside_ranks(ranks: Ranks | None, X: Features) -> Features:
    """Return X and its ranks. A column and its rank share the weight of one column."""
    if not (ranks and len(ranks.columns)):
        return X
    both = Features.joined([X, _ranks(ranks, X)])
    weights = np.full(both.width, 0.5**0.5)
    weights[np.setdiff1d(np.arange(X.width), ranks.columns)] = 1
    return both.mapped(lambda values, columns: values * weights[columns])


def _ranks(ranks: Ranks, X: Features) -> Features:
    """Interpolate each ranked column between its knots."""
    values, knots, levels = X.take(ranks.columns).dense(), ranks.knots, ranks.levels
    places, stride = search_sorted(values, list(knots))
    gaps = np.diff(knots)
    slopes = np.divide(np.diff(levels), gaps, out=np.zeros_like(gaps), where=gaps > 0)
    # A value that has k knots at or below it lies on the line from knot k − 1.
    knot, level, slope = (
        places.look_up(flat_table(list(np.column_stack([first, rest])), stride, 0))
        for first, rest in ((knots[:, 0], knots), (levels[:, 0], levels), (0 * knots[:, 0], slopes))
    )
    return Features.of(level + slope * (values - knot), len(knots))


def _generated(generated: Generated, X: Features) -> list[Features]:
    columns, n_factors = X.times_known(generated.sources), len(generated.levels)
    n_numbers, blocks = generated.sources.shape[1] - n_factors, []
    if len((pairs := np.array(np.triu_indices(n_numbers, 1)))[0]):
        first, second = map(columns.columns, pairs + n_factors)
        results = side_by_side([first / second, first - second, first * second])
        blocks.append(Features.of(results, 3 * pairs.shape[1]))
    if not n_factors:
        return blocks
    codes = _level_codes(columns.columns(np.arange(n_factors)), generated.levels)
    for factor, means in enumerate(generated.group_means if n_numbers else []):
        numbers = columns.columns(n_factors + np.arange(n_numbers))
        blocks.append(Features.of(numbers - codes.columns(factor).look_up(means), n_numbers))
    if crosses := generated.crosses:
        strides: Codes = crosses.strides.astype(np.int64)
        keys = codes.op("MatMul", strides[:-1]) + strides[-1]
        places = {key: place for place, key in enumerate(crosses.keys.tolist())}
        statistics = keys.mapped(places, default=len(places)).look_up(crosses.statistics)
        width = strides.shape[1] * crosses.statistics.shape[1]
        blocks.append(Features.of(statistics.op("Flatten"), width))
    return blocks


def _level_codes(factors: Tensor, levels: list[Any]) -> Tensor:
    """Return each value's level, counted from 1. A missing or new one is 0."""
    places, stride = search_sorted(factors, levels)
    found = places.look_up(np.roll(flat_table(levels, stride, np.nan), 1))
    return found.equals(factors).choose(places - np.arange(len(levels)) * stride, np.array(0))
