"""From a graph's inputs, one for each raw column, to the model's features."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skewfit.io.cells import NO_VALUE
from skewfit.models.tabular.columns import (
    Category,
    Column,
    Date,
    flag_spellings,
    name_key,
)
from skewfit.models.tabular.schema import Schema
from skewfit.serving.export.features import Features
from skewfit.serving.export.graph import Tensor, search_sorted, side_by_side
from skewfit.table.dates import on_clocks_of

FORMS = {
    "number": (float, "doubles, with NaN for a missing value"),
    "date": (float, "doubles of seconds since 1970, with NaN for a missing date"),
    "category": (object, 'strings, with "" for a missing value'),
    "flag": (object, 'strings such as "true" or "no", with "" for a missing value'),
}
"""The type of each kind of column's input, and its description."""
_DAY = 86_400
_WIDEST_WRITTEN_OUT = 32
_ZONE_DAYS = np.arange(-25_567.0, 47_482)  # From 1900 to 2100.


def encoded(columns: Sequence[Column], inputs: Sequence[Tensor], schema: Schema) -> Features:
    """Return the features of the raw columns, with missing values filled in if the schema does."""
    pairs = zip(columns, inputs, strict=True)
    X = Features.joined(
        [_features(column, cells, schema) for column, cells in pairs if column.width]
    )
    if not schema.layout:  # A nominal attribute's features need not be side by side.
        places = {name: at for at, name in enumerate(n for c in columns for n in c.feature_names)}
        X = X.take(np.array([places[name] for name in schema.feature_names]))
    if schema.means is None:
        return X
    return replace(X, numbers=X.numbers.op("IsNaN").choose(schema.means[X.places], X.numbers))


def _features(column: Column, cells: Tensor, schema: Schema) -> Features:
    if isinstance(column, Category):
        return _one_hot(column, cells, has_nan=schema.layout is None)
    if isinstance(column, Date):
        return Features.of(_date_parts(column, cells.unsqueeze(1)), column.width)
    if getattr(column, "is_flag", False):
        truths = flag_spellings(["0", "1"])
        codes = {word: int(truths[name_key(word)]) for word in _spellings(truths)}
        cells = cells.mapped(codes, default=2).look_up([0, 1, np.nan])
    return Features.of(cells.unsqueeze(1), 1)


def _one_hot(column: Category, cells: Tensor, has_nan: bool) -> Features:
    """Find each cell among the values. With `has_nan`, a missing one is all NaN, as ARFF has it."""
    missing = sorted(set(_spellings(NO_VALUE)) - set(column.values))
    words = _spellings([*column.values, *flag_spellings(column.values)])
    places = column.positions(np.array([None, *words], dtype=object)).tolist()
    codes = dict(zip(words, places[1:], strict=True)) | dict.fromkeys(missing, places[0])
    codes = {word: place for word, place in codes.items() if place >= 0} or {"": column.width}
    X = Features.one_hot(cells.mapped(codes, default=column.width), column.width)
    if has_nan:
        is_missing = cells.mapped(dict.fromkeys(missing, 1), default=0).astype(bool)
        return Features.of(is_missing.unsqueeze(1).choose(np.nan, X.dense()), X.width)
    return Features.of(X.dense(), X.width) if X.width <= _WIDEST_WRITTEN_OUT else X


def _spellings(values: Iterable[str]) -> list[str]:
    """Return values with the other ways in which programs write them. ONNX cannot fold case."""
    found = []
    for value in values:
        key = name_key(value)
        found += [value, key, value.lower(), value.upper(), value.title(), value.capitalize()]
        if key.removeprefix("-").isdecimal():
            found += [bare := key.lstrip("0") or "0", f"{bare}.0"]
    return list(dict.fromkeys(found))


def _date_parts(column: Date, seconds: Tensor) -> Tensor:
    seconds = seconds.op("Round")
    if column.zone:
        starts, offsets = _offsets_of(column.zone)
        places, _ = search_sorted(seconds, [starts])
        seconds += places.look_up(np.append(offsets[0], offsets))
    days = seconds // _DAY
    # The calendar repeats every 400 years, counted here from a 1 March, so a leap day comes last.
    of_era = (days + 719_468) % 146_097
    year = (of_era - of_era // 1_460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    months_since_march = (5 * of_year + 2) // 153
    parts = {
        "date": seconds / _DAY,
        "month": (months_since_march + 2) % 12 + 1,
        "day": of_year - (153 * months_since_march + 2) // 5 + 1,
        "weekday": (days + 3) % 7,
        "hour": seconds % _DAY // 3_600,
    }
    return side_by_side([parts[part] for part in column.parts])


def _offsets_of(zone: str) -> tuple[Any, Any]:
    """Return the seconds since 1970 from which a time zone has each of its offsets, and those."""

    def changes(days: Any) -> tuple[Any, Any]:
        offsets = ((on_clocks_of(zone, days) - days) * _DAY).round()
        at = np.flatnonzero(np.diff(offsets, prepend=np.nan))
        return days[at], offsets[at]

    changed_by, _ = changes(_ZONE_DAYS)
    quarter_hours = changed_by[:, None] + np.linspace(-1, 0, 97)
    days, offsets = changes(quarter_hours.ravel())
    return (days * _DAY).round(), offsets
