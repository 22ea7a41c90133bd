"""Reading a column of dates, in any common spelling, as days since 1970."""

import zoneinfo
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from skewfit.errors import note
from skewfit.io.cells import MISSING, Cells, Sheet, factorise, fits, is_among
from skewfit.models.tabular.columns import Date, moments_of
from skewfit.table.durations import DURATION, number_in

_SAMPLE = 200
_LONGEST_DATE = 100  # Characters. pandas takes seconds to give up on a very long cell.
_USUAL_LAST_YEAR = 2030
_PREFIX = r"^(?:[^\d\s]+ )?"  # A weekday.
_NUMERIC = rf"{_PREFIX}(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{{4}}|\d\d)(\D|$)"
_DAY_FIRST = rf"{_PREFIX}(1[3-9]|[23]\d)[-/.] ?\d\d?[-/.]"
_MONTH_FIRST = rf"{_PREFIX}\d\d?[-/.] ?(1[3-9]|[23]\d)[-/.]"
_ZONE = (
    r"(?P<time>(?::\d\d|T\d{6})(?:[.,]\d+)?(?: ?[AaPp][Mm])?) ?"
    r"(?:(?:UTC|GMT)?(?P<hours>[-+]\d\d):?(?P<minutes>\d\d)?|Z|UTC|GMT)\b"
)
_NAMED_ZONE = r":\d\d(?: ?[AP]M)? ?[A-Z]{1,3}[SDE]T\b"  # Such as CST, a name of several zones.
_EXPORTS = (
    (r"([A-Za-z]{3}/?(?:\d\d)?\d\d):(\d\d:)", r"\1 \2"),  # SAS, and web servers' logs.
    (r"(\d)[- ](\d\d)\.(\d\d)\.(\d\d)", r"\1 \2:\3:\4"),  # Oracle and Db2.
    (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3"),
)


def date_column(sheet: Sheet, position: int) -> Date | None:
    """Return a column of dates with the conventions that it shows, or None if many are no date."""
    cells, _ = factorise(sheet.columns[position])
    cells = cells.filter(~is_among(cells, MISSING))
    cells = cells.take(np.arange(0, len(cells), len(cells) // (10 * _SAMPLE) + 1))
    column = Date(sheet.names[position], day_first=bool(fits(cells, _DAY_FIRST).any()))
    if np.isnan(_as_written(cells[:_SAMPLE], column)[0]).mean() > 0.1:
        return None
    days, offsets, is_short = _as_written(cells, column)
    years = moments_of(days).year.to_numpy(np.float64)
    if (is_short := is_short & ~np.isnan(days)).any():
        years = _in_century(years, _last_year(sheet, column, years[is_short]))
    low, high = np.nanquantile(years, [0, 1] if is_short.any() else [0.02, 0.98])
    last_year = int(low + high) // 2 + 50
    return Date(column.name, last_year=last_year, zone=_zone(days, offsets))


def parse_dates(sheet: Sheet, position: int, column: Date) -> tuple[Date, NDArray[np.float64]]:
    """Return the column with the order that its cells show, and each one's days since 1970."""
    cells, codes = factorise(sheet.columns[position])
    where = f"the column {column.name!r}"
    column = replace(column, day_first=_order(sheet, cells, column))
    days = days_of(cells, column)
    if n_stray := np.count_nonzero((np.isnan(days) & ~is_among(cells, MISSING))[codes]):
        note(
            f"{sheet.path}: {{count}} cell(s) of {where} are no date, and count as missing.",
            n_stray,
        )
    if not column.zone and fits(cells, _ZONE).any():
        note(f"{sheet.path}: ignored the time zones in {where}, since training had none.")
    return column, days[codes]


def days_of(cells: Cells, column: Date) -> NDArray[np.float64]:
    """Return the days since 1970 that each text spells, by the column's clocks, or NaN."""
    days, offsets, is_short = _as_written(cells, column)
    if (is_short := is_short & ~np.isnan(days)).any():
        moments = moments_of(days[is_short])
        months = moments.to_numpy().astype("datetime64[M]")
        shift = 12 * (_in_century(moments.year, column.last_year) - moments.year).to_numpy()
        days[is_short] += ((months + shift).astype("datetime64[D]") - months).astype(np.float64)
    if column.zone and (has_zone := ~np.isnan(days + offsets)).any():
        days[has_zone] = on_clocks_of(column.zone, (days - offsets)[has_zone])
    return (days * 86_400).round() / 86_400


def is_self_evident(cells: Cells, column: Date) -> bool:
    """Return whether dates need no guess or warning: their order is plain, and any zone known."""
    return not fits(cells, _NUMERIC if column.zone else f"{_NUMERIC}|{_ZONE}").any()


def _as_written(cells: Cells, column: Date) -> tuple[Any, Any, Any]:
    """Return each cell's days on its own clock, any offset from UTC, and if its year is short."""
    offsets = np.full(len(cells), np.nan)
    if fits(cells, _ZONE).any():
        zones = pc.extract_regex(cells, _ZONE)
        hours = number_in(zones, "hours")
        offsets = (hours + np.copysign(number_in(zones, "minutes") / 60, hours)) / 24
        cells = pc.replace_substring_regex(cells, _ZONE, r"\1")
    is_short = np.zeros(len(cells), dtype=bool)
    if not fits(cells, r"^\d{4}-\d\d-\d\d($|[ T]\d\d:)").all():
        for pattern, replacement in _EXPORTS:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
        is_short = ~fits(cells, r"^(?:[^:]|:[\d:]+(?:[.,]\d+)?\s)*\d{4}")
        day_first = fits(cells, _DAY_FIRST) | (bool(column.day_first) & ~fits(cells, _MONTH_FIRST))
        orders = (
            pc.replace_substring_regex(cells, _NUMERIC, rf"#\3-{o}\4") for o in (r"\2-\1", r"\1-\2")
        )
        cells = pc.replace_substring_regex(pc.if_else(day_first, *orders), r"^#(\d\d-)", r"20\1")
        cells = pc.utf8_ltrim(cells, "#")
    # pandas would read "today" and "May" as dates.
    days, left = np.full(len(cells), np.nan), fits(cells, r"\d\D*\d") & ~fits(cells, DURATION)
    left &= np.asarray(pc.utf8_length(cells)) <= _LONGEST_DATE
    if left.any():  # This is a hundred times quicker than one at a time.
        texts = cells.filter(left).to_pylist()
        days[left] = _days(pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True))
    if (left := left & np.isnan(days)).any():
        left &= ~fits(cells, _NAMED_ZONE)
        days[left] = _days(pd.DatetimeIndex(_moments(cells.filter(left).to_pylist())))
    return days, offsets, is_short


def _moments(texts: list[str]) -> NDArray[np.datetime64]:
    """Parse dates of any spelling, to the second, so that a year such as 9999 is in range."""
    moments = np.full(len(texts), "NaT", "datetime64[s]")
    for at, text in enumerate(texts):
        with suppress(ValueError, OverflowError):
            moments[at] = pd.Timestamp(text).to_datetime64()
    return moments


def _order(sheet: Sheet, cells: Cells, column: Date) -> bool | None:
    """Return whether the day comes first: as the cells show, or else as it did in training."""
    if not len(cells := cells.filter(fits(cells, _NUMERIC))):
        return column.day_first
    day_first, month_first = (bool(fits(cells, form).any()) for form in (_DAY_FIRST, _MONTH_FIRST))
    if day_first != month_first:
        order, is_sure = day_first, column.day_first in (None, day_first)
    elif column.day_first is None:
        order, is_sure = bool(fits(cells, rf"{_PREFIX}\d\d?\.").any()), False
    else:
        order, is_sure = column.day_first, not day_first
    if not is_sure:
        first, second = ("day", "month") if order else ("month", "day")
        note(
            f"{sheet.path}: took the {first} to come before the {second} in the column "
            f"{column.name!r}. If it does not, write the dates as 2024-12-31."
        )
    return order


def _last_year(sheet: Sheet, column: Date, years: Any) -> int:
    """Return the end of the century of two-digit years: near 2030, but not in a run of them."""
    ends = sorted(range(2000, 2100), key=lambda end: abs(end - _USUAL_LAST_YEAR))
    free = (
        end for end in ends if not np.isin(np.arange(end + 1, end + 4) % 100, years % 100).any()
    )
    years = _in_century(years, last := next(free, _USUAL_LAST_YEAR))
    if (first := np.nanmin(years)) < 1970 or np.nanmax(years) > _USUAL_LAST_YEAR:
        note(
            f"{sheet.path}: took the two-digit years in the column {column.name!r} to be from "
            f"{first:.0f} to {np.nanmax(years):.0f}. If they are not, write them in full."
        )
    return last


def _in_century(years: Any, last_year: int) -> Any:
    return last_year - (last_year - years) % 100


def _zone(days: Any, offsets: Any) -> str:
    """Return a time zone that has these offsets on these days. Rows from many places get UTC."""
    known = ~np.isnan(days + offsets)
    days, offsets = days[known], offsets[known]
    if len(minutes := np.unique((offsets * 1440).round().astype(int))) == 1:
        return "{}{:02}:{:02}".format("-" if minutes[0] < 0 else "+", *divmod(abs(minutes[0]), 60))
    for zone in sorted(zoneinfo.available_timezones()) if len(minutes) == 2 else ():
        if "/" in zone and np.abs(on_clocks_of(zone, days - offsets) - days).max() < 1e-4:
            return zone
    return "UTC" if len(minutes) else ""


def on_clocks_of(zone: str, days_in_utc: Any) -> Any:
    """Return moments as the days since 1970 that a time zone's clocks show."""
    return _days(moments_of(days_in_utc).tz_localize("UTC").tz_convert(zone))


def _days(moments: pd.DatetimeIndex) -> Any:
    seconds = moments.tz_localize(None).to_numpy("datetime64[s]") - np.datetime64(0, "s")
    return seconds / np.timedelta64(1, "D")
