"""A column's cells as floats or strings, by the conventions that its type has stored."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skewfit.errors import CellError, InputError, note, some_of
from skewfit.io.cells import MISSING, NESTED, NO_VALUE, Sheet, factorise, fits, is_among, is_number
from skewfit.models.tabular.columns import Category, Column, Date, Number, Text, name_key
from skewfit.table.dates import parse_dates
from skewfit.table.durations import DURATION, seconds_of
from skewfit.table.numbers import (
    PERCENT,
    Numbers,
    parse_bands,
    parse_flags,
    parse_numbers,
    unit_key,
)

_NOT_A_NUMBER = "categorical= or ignore= (--categorical, --ignore)"
_MINUTES_FIRST = "m:s"  # The unit of durations in seconds among which 4:30 has no hours.
_SECONDS = {"s": 1, _MINUTES_FIRST: 1, "ms": 1e-3, "sec": 1, "min": 60, "hr": 3600, "hour": 3600}
_SECONDS |= {"second": 1, "minute": 60, "h": 3600, "day": 86_400, "week": 604_800}


def read_column(
    sheet: Sheet, position: int, column: Column, mark: str | None, is_fitted: bool
) -> tuple[Column, Any]:
    """Return the column with the conventions that its cells show, and their floats or strings."""
    cells = sheet.columns[position]
    if cells.type == NESTED:
        raise InputError(f"{sheet.path}: the column {column.name!r} holds records or bytes.")
    if isinstance(column, Text):
        return column, sheet.text(position).to_pandas()
    if isinstance(column, Date):
        return parse_dates(sheet, position, column)
    if isinstance(column, Category):
        text = sheet.text(position)
        missing = is_among(text, (*NO_VALUE, "nan") if is_number(cells) else NO_VALUE)
        if missing.any() and column.values:  # An older model may have learnt one as a value.
            missing = missing & ~np.asarray(pc.is_in(text, pa.array(column.values, text.type)))
        return column, pc.if_else(missing, None, text).to_pandas()
    is_plain = not column.is_flag and column.unit != "%" and (mark != "," or is_number(cells))
    if is_plain and (values := sheet.plain_numbers(position)) is not None:
        column = replace(column, decimal_mark=column.decimal_mark or mark or ".")
    else:
        column, values = _written_numbers(sheet, position, column, mark, is_fitted)
    sheet.refuse(position, np.isinf(values), "not a finite number.")
    return column, values


def _written_numbers(
    sheet: Sheet, position: int, column: Number, mark: str | None, is_fitted: bool
) -> tuple[Number, Any]:
    cells = sheet.columns[position]
    found = parse_flags(cells) if column.is_flag else parse_numbers(cells, mark)
    if not column.is_flag and column.unit is not None:
        found = _as_durations(cells, column, found)
    advice = "Write it without a thousands separator, or with a decimal point."
    sheet.refuse(position, found.ambiguous, f"and its comma may mean two things. {advice}")
    if has_words := bool(found.stray.any()):
        found = found._replace(values=_with_words(sheet, position, column, found, is_fitted))
    values = _in_unit_of(column, found, sheet, position, is_fitted)
    if is_fitted:
        return column, values
    return Number(column.name, column.is_flag, found.decimal_mark, found.unit, has_words), values


def _as_durations(cells: Any, column: Number, found: Numbers) -> Numbers:
    """Return the cells in seconds if they are durations or times of day, and else `found`."""
    if pa.types.is_duration(cells.type):
        return found._replace(
            values=pd.Series(cells.to_pandas()).dt.total_seconds().to_numpy(), unit="s"
        )
    if not found.stray.any():
        return found
    distinct, codes = factorise(cells)
    if not (
        column.unit in ("s", _MINUTES_FIRST)
        or 2 * fits(distinct, DURATION)[codes].sum() > found.stray.sum()
    ):
        return found
    # Beside 1:02:03, a time such as 59:30 cannot be one of day.
    is_race = fits(distinct, r"^(2[5-9]|[3-5]\d):\d\d$").any() and fits(distinct, ":.*:").any()
    unit = column.unit or (_MINUTES_FIRST if is_race else "s")
    values = seconds_of(distinct, has_no_hours=unit == _MINUTES_FIRST)
    stray = np.isnan(values) & ~is_among(distinct, MISSING)
    return found._replace(
        values=values[codes], stray=stray[codes], unit=unit if unit == _MINUTES_FIRST else "s"
    )


def _with_words(
    sheet: Sheet, position: int, column: Number, found: Numbers, is_fitted: bool
) -> Any:
    """Read the cells that are no numbers: as bands, as flags, or if they recur as missing."""
    words, codes = factorise(sheet.text(position).filter(found.stray))
    numbers = (
        np.full(len(words), np.nan) if column.is_flag else parse_bands(words, found.decimal_mark)
    )
    is_band, where = ~np.isnan(numbers), f"the column {column.name!r}"
    if is_fitted:
        flags = np.select(
            [is_among(words, ("true", "yes")), is_among(words, ("false", "no"))], [1, 0], np.nan
        )
        numbers = np.where(is_band, numbers, flags)
        is_fault = np.isnan(numbers) & (not (column.is_flag or column.has_words))
    else:
        keys = pd.factorize(np.array([*map(name_key, words.to_pylist())], dtype=object))[0]
        is_fault = ~is_band & (np.bincount(keys[codes])[keys] < 2)
        is_fault |= ~is_band & (column.is_flag or np.isnan(found.values).all())
    values, faulty = found.values.copy(), found.stray.copy()
    values[found.stray], faulty[found.stray] = numbers[codes], is_fault[codes]
    expected = "true or false" if column.is_flag else "a number"
    sheet.refuse(
        position, faulty, f"not {expected}. Mend the cell, or name the column with {_NOT_A_NUMBER}."
    )
    for kind, how in (
        (is_band & (not column.has_words), "numbers"),
        (np.isnan(numbers), "missing"),
    ):
        if kind.any():
            named = some_of(sorted(map(repr, words.filter(kind).to_pylist())))
            note(
                f"{sheet.path}: read {{count}} cell(s) of {where} as {how}: {named}.",
                kind[codes].sum(),
            )
    return values


def _in_unit_of(
    column: Number, found: Numbers, sheet: Sheet, position: int, is_fitted: bool
) -> Any:
    """Return numbers in the unit of training. Only times and percentages are converted."""
    where, values = f"{sheet.path}: the column {column.name!r}", found.values
    old, new = (
        unit if unit in _SECONDS else unit_key(unit) for unit in (column.unit or "", found.unit)
    )
    if old in _SECONDS and new in _SECONDS:
        return values * _SECONDS[new] / _SECONDS[old]
    if old and new and old != new:
        cause = f"is in {found.unit!r}, but was in {column.unit!r}. Units are not converted."
        first = np.argmax(pc.match_substring(sheet.text(position), found.unit))
        raise CellError(f"{where} {cause}", int(sheet.lines[first]), column.name)
    if new in ("%", "s", _MINUTES_FIRST) and is_fitted and column.unit == "":
        example = "45% as 0.45" if new == "%" else "0:01:30 as 90"
        note(f"{where} is in {new!r}, but had plain numbers in training. Read {example}.")
    elif "%" in (old, new):
        is_bare = ~fits(sheet.text(position), PERCENT) & (np.abs(values) > 0)
        if is_bare.any() and column.unit is not None:
            are_points = np.abs(values[is_bare]).max() > 1
            reading = f"Read {45 if are_points else 0.45} as 45%."
            note(f"{where} is in %, but {{count}} cell(s) lack the sign. {reading}", is_bare.sum())
            return np.where(is_bare & are_points, values / 100, values)
    elif new not in ("s", _MINUTES_FIRST) and (len(new) > 1 or new.isalpha()):
        note(
            f"{sheet.path}: read {{count}} cell(s) of the column {column.name!r} as numbers of "
            f"{found.unit!r}. categorical= (--categorical) keeps them as they are written.",
            np.count_nonzero(~np.isnan(values)),
        )
    return values
