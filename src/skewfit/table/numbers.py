"""The numbers and flags that cells spell, however they are written."""

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skewfit.io.cells import (
    MISSING,
    TEXT,
    Cells,
    Sheet,
    as_text,
    factorise,
    fits,
    is_among,
    is_list,
    is_number,
    is_text,
    plain_numbers,
)
from skewfit.models.tabular.columns import FALSE, TRUE

LETTER = r"[A-Za-z\x{B0}-\x{10FFFF}]"
"""Nearly RE2's class of letters, which takes milliseconds to compile at every use."""

PERCENT = "%[-)]?$"

_SPACES = " '\u2019\u00a0\u202f"
_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|BRL|MXN|ARS|COP|CLP|SEK|NOK|DKK|PLN|CZK|HUF|RON|"
    "RUB|UAH|TRY|ZAR|NGN|KES|EGP|AED|SAR|ILS|HKD|SGD|TWD|KRW|IDR|MYR|THB|PHP|VND|PKR"
)
_CURRENCY = rf"(?:[A-Z]{{0,3}}\p{{Sc}}|{_CODES}|(?:Rs|Rp|kr)\.?|R |RM |zł|Kč|Ft|lei|円|元)"
_SIGNS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_GAP = f"[{_SPACES}]*"
_MAGNITUDES = {"k|thousand": 3, "m|mm|mn|million": 6, "b|bn|billion": 9, "t|tn|trillion": 12}
_REWRITES = (
    (rf"^{_CURRENCY}{_GAP}-$|^-{_GAP}{_CURRENCY}$", "0"),
    # After an amount, any magnitude. Elsewhere 12B may be a seat, and 5m a length.
    *((rf"^(.*{_CURRENCY}.*\d) ?(?i:{words})$", rf"\1e{n}") for words, n in _MAGNITUDES.items()),
    (rf"^([-+−(]?){_GAP}{_CURRENCY}{_GAP}|{_GAP}(?:{_CURRENCY}|%)([-)]?)$", r"\1\2"),
    (r"(\d)[kK]$", r"\1e3"),
    (r"(\d)M$", r"\1e6"),
    (r"(\.\d+)B$|(\d)bn$", r"\1\2e9"),
    (rf"^\((.*)\)$|^[-−]{_GAP}(.*)|^(.*\d)[-−]$", r"-\1\2\3"),
    (rf"^\+{_GAP}", ""),
)
_ABOVE, _BELOW = "(?:>|more than|greater than|over|above)", "(?:<|less than|fewer than|under|below)"
_BOUND = (
    rf"(?i)^(?:[<>]=|[≤≥~]|{_ABOVE}|{_BELOW}|at least|at most|up to) ?"
    r"|(\d[km]?) ?(?:\+|(?:or|and) (?:more|less|fewer|over|under|above|below))$"
)
_INFINITY = "(?i)^[-+]?(inf|infinity|∞)$"
_WITH_UNIT = re.compile(r"([-+−]?[\d.,' ]*\d)(\s?)((?:[^\W\d]|°)(?:[^\W\d]|[/°.]){0,11}[23]?)")
# Only these may touch their number. Any other letters there make a code, as in 12B or 11th.
_UNITS = re.compile(
    r"[kmµ]?g|[kcmµn]m[²³23]?|m[²³23]|[mcd]l|lbs?|oz|ft|mi|km/h|kph|mph|m/s|ms|secs?|mins?|hrs?|"
    r"yrs?|years?|months?|weeks?|days?|°[cf]?|[kmgt]b|[kmg]?hz|kwh?|b?hp|cc|rpm|bpm|kcal|mah|"
    r"mmhg|ppm|px|sqft|sqm"
)


class Numbers(NamedTuple):
    values: NDArray[np.float64]
    """NaN where a cell is missing or stray."""
    stray: NDArray[np.bool_]
    """The cells that hold something else."""
    ambiguous: NDArray[np.bool_]
    """The cells such as 1,234, where nothing says what the comma means."""
    unit: str = ""
    """What was dropped from beside the numbers, such as kg, % or $."""
    decimal_mark: str = "."


def decimal_mark(
    sheet: Sheet, positions: Collection[int], has_semicolons: bool, learnt: str | None = None
) -> str | None:
    """Return the decimal mark that these columns show, or None if it may be either.

    `learnt` is that of the training rows, which holds unless the columns show another.
    """

    def styles(positions: Collection[int]) -> Iterator[Any]:
        return (_styles(_bare(pc.unique(sheet.text(position)))) for position in positions)

    others = [i for i in positions if is_text(sheet.columns[i]) and sheet.plain_numbers(i) is None]
    with_commas = [i for i in others if fits(sheet.columns[i], r"^\D{0,5}[^a-z]*,\d").any()]
    found = [(point, comma) for point, comma in styles(with_commas) if (point | comma).any()]
    commas = any((comma & ~point).any() for point, comma in found)
    texts = filter(is_text, (sheet.columns[i] for i in positions))
    commas = commas or (has_semicolons and any(map(_groups_by_points, texts)))
    if not (found or commas) and learnt != ",":
        return "."
    points = any((point & ~comma).any() for point, comma in styles(positions))
    if commas != points:
        return "," if commas else "."
    if has_semicolons and not points:
        return None if learnt == "." else ","
    return learnt


def parse_numbers(cells: Cells, mark: str | None) -> Numbers:
    """Read numbers however they are written.

    The cells themselves decide their decimal mark where they can, and else `mark` does.
    """
    nowhere = np.zeros(len(cells), dtype=bool)
    if (mark != "," or is_number(cells)) and (values := plain_numbers(cells)) is not None:
        return Numbers(values, nowhere, nowhere)
    written, codes = factorise(as_text(cells))
    if not fits(written, rf"^[^a-z]*[\d-]|^{_CURRENCY}|{_INFINITY}").any():  # A column of words.
        return Numbers(np.full(len(cells), np.nan), ~is_among(written, MISSING)[codes], nowhere)
    counts = np.bincount(codes, minlength=len(written))
    distinct, unit = _without_unit(written, counts)
    point, comma = _styles(bare := _bare(distinct))
    lead = counts[comma & ~point].sum() - counts[point & ~comma].sum()
    decimal, grouping, valid = (
        (",", ".", comma) if lead > 0 or (lead == 0 and mark == ",") else (".", ",", point)
    )
    bare = pc.replace_substring_regex(bare, f"[{grouping}{_SPACES}]", "")
    infinite = fits(distinct, _INFINITY)
    numbers = pc.if_else(valid, pc.replace_substring(bare, decimal, "."), None)
    values = np.asarray(numbers.cast(pa.float64())).copy()
    values[fits(distinct, PERCENT)] /= 100
    values[infinite] = np.inf
    ambiguous = (valid & fits(distinct, ","))[codes] if lead == 0 and mark is None else nowhere
    stray = ~(valid | infinite | is_among(distinct, MISSING))
    return Numbers(values[codes], stray[codes], ambiguous, unit or _sign(distinct, valid), decimal)


def parse_bands(cells: Cells, mark: str | None) -> NDArray[np.float64]:
    """Return a number within each band such as <1, 20+ or "more than 7", and NaN for other cells.

    An open band lies half a step of its last digit past its bound.
    """
    bounds = pc.replace_substring_regex(cells, _BOUND, r"\1")
    values = np.where(fits(cells, _BOUND), parse_numbers(bounds, mark).values, np.nan)
    decimals = pc.utf8_length(pc.replace_substring_regex(bounds, r"^[^.,]*[.,]?|\D", ""))
    sides = fits(cells, f"(?i)^{_ABOVE}[^=]") * 1.0 - fits(cells, f"(?i)^{_BELOW}[^=]")
    return values + sides * 0.5 * 0.1 ** np.asarray(decimals)


def parse_flags(cells: Cells) -> Numbers:
    """Read 1/0, ±1, true/false or yes/no as 1 and 0."""
    distinct, codes = factorise(as_text(cells) if is_list(cells) else cells)
    numbers, _, _, unit, _ = parse_numbers(distinct, ".")
    true = is_among(distinct, TRUE) | ((numbers == 1) & (not unit))
    false = is_among(distinct, FALSE) | (np.isin(numbers, (0, -1)) & (not unit))
    stray = ~(true | false | is_among(distinct, MISSING))[codes]
    values = np.select([true, false], [1.0, 0.0], np.nan)[codes]
    return Numbers(values, stray, np.zeros_like(stray))


def unit_key(unit: str) -> str:
    """Return what all spellings of a unit have in common."""
    return unit.lower().removesuffix("s")


def _without_unit(distinct: Cells, counts: NDArray[np.intp]) -> tuple[Cells, str]:
    """Drop the unit from cells such as 72 kg, if all that have a unit have the same one."""
    likely = fits(distinct, rf"^[-+−]?[\d.,' ]*\d[{_SPACES}]?{LETTER}")
    if not likely.any():
        return distinct, ""
    cells = distinct.to_pylist()
    found = {i: m for i in np.flatnonzero(likely).tolist() if (m := _WITH_UNIT.fullmatch(cells[i]))}
    found = {i: match for i, match in found.items() if not re.fullmatch("[eE][23]", match[3])}
    units = sorted({match[3].rstrip(".") for match in found.values()})
    if len(set(map(unit_key, units))) != 1:
        return distinct, ""
    is_usual = 2 * counts[list(found)].sum() > counts[~is_among(distinct, MISSING)].sum()
    if not (_UNITS.fullmatch(units[0].lower()) or (is_usual and all(m[2] for m in found.values()))):
        return distinct, ""
    bare = [found[i][1] if i in found else cell for i, cell in enumerate(cells)]
    return pa.array(bare, TEXT), units[-1]


def _sign(cells: Cells, are_numbers: NDArray[np.bool_]) -> str:
    """Return the percent sign if most numbers have it, or their currency if they have only one."""
    if 2 * fits(cells := cells.filter(are_numbers), PERCENT).sum() > len(cells):
        return "%"
    found = pc.extract_regex(cells, rf"(?P<sign>\p{{Sc}}|{'|'.join(_SIGNS)})").drop_null()
    signs = {_SIGNS.get(sign, sign) for sign in pc.unique(pc.struct_field(found, 0)).to_pylist()}
    return signs.pop() if len(signs) == 1 else ""


def _groups_by_points(cells: Cells) -> bool:
    """Return whether a column has 140.000 beside 432. Fixed decimals would give 432.000."""
    has_zeros = fits(cells, r"^-?[1-9]\d{0,2}(\.\d{3})*\.\d\d0$").any()
    return bool(has_zeros and fits(cells, r"^-?[1-9]\d{0,2}$").any())


def _styles(bare: Cells) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which cells are numbers with a decimal point, and which with a decimal comma."""

    def written_with(decimal: str, grouping: str) -> NDArray[np.bool_]:
        lakhs = rf"[1-9]\d?([{grouping}]\d\d)+,\d{{3}}"
        whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}{_SPACES}]\d{{3}})+|{lakhs})"
        return fits(bare, rf"^-?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$")

    return written_with(".", ","), written_with(",", ".")


def _bare(cells: Cells) -> Cells:
    """Drop any currency or percent sign, and respell a minus or a magnitude as Python would."""
    # Long texts are slow to search, and no number is that long.
    cells = pc.if_else(pc.less(pc.binary_length(cells), 400), cells, pa.scalar("x", cells.type))
    if not fits(cells, r"[^-\d.,]|.-").any():
        return cells
    for pattern, replacement in _REWRITES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells
