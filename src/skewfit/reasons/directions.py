"""Putting a column's values, and the way that they move a model's score, into plain words."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Codes
from skewfit.models.tabular.columns import Category, Date, Number, Text, moments_of
from skewfit.table.origins import Origins

_FEW_VALUES = 4
_LEAST_CONSISTENCY = 0.4  # The share of the effects' size that does not cancel within a level.
_LEAST_SHARE = 0.1
_MOST_LEVELS = 2
_MISSING = "a missing value"


def written_values(data: Dataset, origins: Origins, place: int, rows: Codes) -> list[str]:
    """Return some rows' values in a column, as text. A missing one is empty, as is free text."""
    column = origins[place]
    if isinstance(column, Text):
        return [""] * len(rows)
    values = _values(data, origins, place, rows)
    return ["" if pd.isna(value) else _written(column, value) for value in values.tolist()]


def direction_of(effects: pd.DataFrame, data: Dataset, origins: Origins, quantiles: Any) -> str:
    """Say which values of one column or word make a label likelier, and which less likely.

    Of several labels, it speaks of the one that the column or word does the most for.
    """
    place, word = effects[["place", "word"]].iloc[0]
    if isinstance(origins[place], Text) and not word:
        return "it depends on the words"
    has_one_label = effects["label"].nunique() == 1
    label = effects["effect"].clip(lower=0).groupby(effects["label"]).sum().idxmax()
    effects = effects[effects["label"] == label]
    rows = effects["row"].to_numpy()
    groupings = [np.full(len(rows), "this word")]
    if not word:
        groupings = _groupings(data, origins, place, rows, quantiles)
    for levels in groupings:
        own = effects["effect"]
        if has_one_label and len(set(levels)) > 1:  # What all levels share is no direction.
            own = own - own.mean()
        shares = (own.groupby(levels).sum() / (own.abs().sum() or 1)).sort_values()
        if shares.abs().sum() >= _LEAST_CONSISTENCY:
            up, down = _leading(shares[::-1]), _leading(-shares)
            ways = [f"likelier with {up}"] * bool(up) + [f"less likely with {down}"] * bool(down)
            return f"{label!r} is {', and '.join(ways)}"
    return f"it makes {label!r} likelier in some rows, and less likely in others"


def _leading(shares: pd.Series) -> str:
    """Return the few levels with the largest positive shares, if they matter beside the others."""
    least = max(_LEAST_SHARE * shares.abs().max(), 0.4 * shares.max())
    return " or ".join(shares.index[shares >= least][:_MOST_LEVELS])


def _groupings(
    data: Dataset, origins: Origins, place: int, rows: Codes, quantiles: Any
) -> list[Any]:
    """Return ways to sort rows into a few named levels by a column's value, the plainest first."""
    column, values = origins[place], _values(data, origins, place, rows)
    missing = pd.isna(values)
    if isinstance(column, Category) or (
        isinstance(column, Number) and len(np.unique(values[~missing])) <= _FEW_VALUES
    ):
        written = written_values(data, origins, place, rows)
        spell: Any = repr if isinstance(column, Category) else str
        return [np.where(missing, _MISSING, [*map(spell, written)])]
    usual = quantiles[:, [origins.starts[place]]].toarray().ravel()
    usual = usual if np.isfinite(usual).any() else np.append(values, 0)
    low, high = np.nanquantile(usual, [1 / 3, 2 / 3], method="nearest")
    if isinstance(column, Number):
        middle = "middling values" if low < high else _written(column, low)
        names = [_MISSING, "low values", "high values"]
        return [np.select([missing, values < low, values > high], names, middle)]
    names, moments = [_MISSING, "early dates", "late dates"], moments_of(values)
    return [
        np.select([missing, values < low, values > high], names, "dates in between"),
        *(
            np.where(missing, _MISSING, moments.strftime(form))
            for form in ("%A", "%B", "the hour %H")
        ),
    ]


def _values(data: Dataset, origins: Origins, place: int, rows: Codes) -> Any:
    """Return a column's numbers or categories, from its features if the file was no table."""
    column = origins[place]
    if data.cells is not None:
        return data.cells[column.name].iloc[rows].to_numpy()
    X = data.X[rows][:, origins.features(place)]
    X = X.toarray() if sparse.issparse(X) else X
    if isinstance(column, Category):
        return np.where((X == 1).any(axis=1), np.array(column.values, object)[X.argmax(1)], None)
    return X[:, 0]


def _written(column: Any, value: Any) -> str:
    if isinstance(column, Category):
        return value
    if isinstance(column, Date):
        return str(moments_of(np.array([value]))[0]).removesuffix(" 00:00:00")
    return ("yes" if value else "no") if column.is_flag else f"{value:.10g}"
