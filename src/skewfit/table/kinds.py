"""Telling from its name and its cells whether a column holds ids, or features of some kind."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from skewfit.io.cells import (
    MISSING,
    NESTED,
    Cells,
    Sheet,
    Table,
    as_text,
    factorise,
    fits,
    is_among,
    is_list,
    is_text,
)
from skewfit.io.reading import plain
from skewfit.models.tabular.columns import FALSE, IDEOGRAPHS, TRUE, Category, Column, Number, Text
from skewfit.table.dates import date_column
from skewfit.table.durations import DURATION
from skewfit.table.numbers import LETTER, parse_bands, parse_flags, parse_numbers

_DATES, IDENTIFIERS, ROW_NUMBERS = "dates", "identifiers", "row numbers"

_INDEX_NAME = re.compile(r"unnamed: 0(\.\d+)*|index level \d|level 0|\.\.\.1|row ?names?|")
_ID_NAME = re.compile(
    r".* (id|no\.?|nr|number)|[ug]uid|key|index|idx|row|no\.?|nr\.?|#|"
    r"(row|line|record|serial|sample|case|obs|s|sr|sl)[ .]*(id|no\.?|nr|num|number|index|idx)"
)
_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?|"
    r"oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_DAY, _YEAR = r"[0-3]?\d(st|nd|rd|th|er)?", r"(19|20)\d\d"
_TIME = (
    r"\d\d?([:.h]\d\d){0,2}(\d{4})?([.,]\d+)?\s?([ap]\.?m\.?)?\s?([a-z]{1,5})?\s?([-+][\d:]{2,5})?"
)
_DATE = r"^({}+\.?,? )?({})(,?[- t]+(at |- )?{})?$".format(
    LETTER,
    "|".join(
        (
            r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-./]\d\d?[-./]\d{2,4}",
            rf"\d\d?\. \d\d?\. {_YEAR}|{_YEAR}\d{{4}}t\d{{6}}z?",
            rf"{_MONTH}[-/ ]+{_DAY}([-/, ]+{_TIME})?[-/, ]+'?(\d\d)?\d\d",
            rf"{_DAY}( of)?[-/. ]*{_MONTH}[-/, ]*'?(\d\d)?\d\d(:\d\d)*(\.\d+| [-+]\d{{4}})?",
            rf"{_YEAR}[-/, ]+{_MONTH}([-/ ]+{_DAY})?|{_MONTH}[-/, ]+{_YEAR}",
            rf"{_DAY}\.? (de )?{LETTER}{{3,}}\.?,? (de )?{_YEAR}",  # A month in any language.
            rf"{_YEAR} ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日일]",
        )
    ),
    _TIME,
)
_WORD = f"[{IDEOGRAPHS}]|[^\\s{IDEOGRAPHS}]+"
_UNSPACED = r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_EMOJI = r"[\x{1F300}-\x{1F3FA}\x{1F400}-\x{1FAFF}\x{2600}-\x{27BF}]"
_LETTERS_IN_A_WORD = 4
_SENTENCE_WORDS = 4
ENOUGH_ROWS = 10  # In fewer, any column may be all distinct by chance.
_MANY_ROWS = 100
_MANY_NEIGHBOURS = 24
_FEW_VALUES, _MANY_VALUES = 12, 20
_MANY_LEVELS = 50
_SAMPLE = 20_000


class Kind(NamedTuple):
    """What a column looks like."""

    column: Column | None
    """The feature that it makes, if it can be one."""
    reason: str = ""
    """Why it is no feature, or not the one that its numbers suggest."""


def is_id(sheet: Sheet, position: int, table: Table) -> bool:
    """Tell an id by its name. Its rows must differ, or if it is plain "id" have many values."""
    name, cells = plain(_spaced(sheet.names[position])), sheet.columns[position]
    is_unnamed = position == 0 and not table.names[0]
    if name == "id":
        return not _has_few_values(cells)
    if _INDEX_NAME.fullmatch(name) and sheet.names[position] in table.index_columns:
        return True
    is_index = is_unnamed or _INDEX_NAME.fullmatch(name)
    if not (is_index or _ID_NAME.fullmatch(name)) or is_list(cells) or cells.type == NESTED:
        return False
    cells = as_text(cells)
    n_distinct = pc.count_distinct(cells).as_py()
    # The index of tables that were joined starts again with each.
    if is_index and n_distinct >= ENOUGH_ROWS and fits(cells, r"^\d+$").all():
        return True
    if n_distinct < len(cells):
        return False
    return not fits(cells, r"^-?\d*[.,]\d*[1-9]\d*$").any()


def kind_of(sheet: Sheet, position: int, table: Table, mark: str | None) -> Kind:
    """Return a column's kind: as its table marks it, or else by its name and its cells."""
    kind, name = _guessed_kind(sheet, position, table, mark), sheet.names[position]
    if name not in table.category_columns or sheet.columns[position].type == NESTED:
        return kind
    # Texts, dates and ids may be stored as categories only to save memory, and then seldom recur.
    recur = 2 * pc.count_distinct(sheet.columns[position]).as_py() <= len(sheet)
    return Kind(Category(name)) if recur or isinstance(kind.column, Number) else kind


def _guessed_kind(sheet: Sheet, position: int, table: Table, mark: str | None) -> Kind:
    name, cells = sheet.names[position], sheet.columns[position]
    if cells.type == NESTED or (
        is_list(cells) and str(cells.type.value_type) in ("float", "double")
    ):
        return Kind(None, "nested")
    if is_id(sheet, position, table):
        return Kind(None, IDENTIFIERS)
    if plain(name) == "id":
        return Kind(Category(name))
    if (numbers := sheet.plain_numbers(position)) is not None:
        kind = _kind_of_numbers(name, cells, numbers)
        return Kind(date_column(sheet, position)) if kind.reason == _DATES else kind
    cells = as_text(cells)
    cells = cells.filter(~is_among(cells, ("",)))
    if len(cells) > _SAMPLE:
        cells = cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE + 1))
    missing = is_among(cells, MISSING)
    has_none, cells = is_among(cells.filter(missing), ("none", "-")).any(), cells.filter(~missing)
    if not len(cells):
        return Kind(None, "empty")
    distinct, codes = factorise(cells)
    counts, stray = np.bincount(codes), parse_numbers(cells, mark).stray
    if stray.any() and fits(distinct, DURATION)[codes].mean() > 0.5:
        return Kind(Number(name))
    if stray.any() and not stray.all() and not parse_flags(distinct).stray.any():
        return Kind(Number(name, is_flag=True))
    words = np.zeros(len(distinct), dtype=bool)
    words[codes[stray]] = True
    if words.mean() < 0.5 or stray.mean() <= 0.5:
        return _kind_of_mostly_numbers(name, distinct, counts, words)
    if is_among(distinct, TRUE + FALSE).all() and not is_among(distinct, ("f", "n")).all():
        is_constant = is_among(distinct, TRUE).all() or is_among(distinct, FALSE).all()
        return Kind(Category(name) if has_none and is_constant else Number(name, is_flag=True))
    if _are_dates(distinct, counts):
        return Kind(dates := date_column(sheet, position), "" if dates else _DATES)
    if _is_text(distinct, counts):
        return Kind(Text(name))
    if len(distinct) == len(cells) >= ENOUGH_ROWS:
        return Kind(None, IDENTIFIERS)
    return Kind(Category(name))


def _has_few_values(cells: Cells) -> bool:
    if is_list(cells) or cells.type == NESTED or len(cells) < ENOUGH_ROWS:
        return False
    return 1 < len(pc.unique(cells)) <= min(_FEW_VALUES, len(cells) / 4)


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=(I[Dd]|No|Nr|Number)$)", " ", name)


def _kind_of_numbers(name: str, cells: Cells, numbers: NDArray[np.float64]) -> Kind:
    first = numbers[:_MANY_ROWS]
    if (first > np.floor(first)).any():
        return Kind(Number(name))
    if np.isnan(numbers).all():
        return Kind(None, "empty")
    if _counts_rows(numbers):
        return Kind(None, ROW_NUMBERS)
    if are_compact_dates(numbers):
        return Kind(None, _DATES)
    if is_text(cells):
        padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))
        if pc.any(padded).as_py():
            distinct, codes = factorise(cells.filter(~np.isnan(numbers)))
            stray = np.zeros(len(distinct), dtype=bool)
            return _kind_of_mostly_numbers(name, distinct, np.bincount(codes), stray)
    return Kind(Number(name))


def _counts_rows(numbers: NDArray[np.float64]) -> bool:
    """Return whether numbers count the rows. It takes more rows to be sure of an odd count."""
    if len(numbers) < ENOUGH_ROWS or len(set(numbers[:_MANY_ROWS])) < len(numbers[:_MANY_ROWS]):
        return False
    if not (np.isfinite(numbers) & (numbers == np.floor(numbers))).all():
        return False
    steps, low = np.diff(numbers), numbers.min()
    if len(numbers) < _MANY_ROWS:
        return low in (0, 1) and bool((steps == 1).all())
    # The count may start anywhere or run backwards, and rows may have been dropped or shuffled.
    steps = steps * np.sign(steps[0])
    is_sorted = steps.min() > 0 and np.median(steps) == 1
    # Among measurements that are so often one apart, some would be equal.
    gaps = np.diff(np.sort(numbers))
    return bool(is_sorted or (gaps.min() > 0 and (gaps == 1).sum() >= _MANY_NEIGHBOURS))


def _are_dates(distinct: Cells, counts: NDArray[np.intp]) -> bool:
    # The first pattern is much quicker to compile, and rules out most columns.
    shares = (counts[fits(pc.utf8_lower(distinct), p)].sum() for p in (r"\d\D*\d", _DATE))
    return all(share > 0.9 * counts.sum() for share in shares)


def are_compact_dates(numbers: NDArray[np.float64]) -> bool:
    """Return whether all are dates such as 20240216."""
    if not (np.nanmin(numbers) > 1900_00_00 and np.nanmax(numbers) < 2100_00_00):
        return False
    known = numbers[~np.isnan(numbers)]
    months, days = known // 100 % 100, known % 100
    return len(known) >= ENOUGH_ROWS and bool(
        (np.isin(months, range(1, 13)) & np.isin(days, range(1, 32))).all()
    )


def _kind_of_mostly_numbers(
    name: str, distinct: Cells, counts: NDArray[np.intp], stray: NDArray[np.bool_]
) -> Kind:
    """Tell codes from numbers. Reading deals with a few words among numbers."""
    n_rows, n_stray = counts.sum(), counts[stray].sum()
    digits = fits(distinct, r"^\d+$")
    if fits(distinct, r"^0\d+$").any() and digits[~stray].all():
        reason = "codes with leading zeros"
    elif not n_stray:
        return Kind(Number(name))
    else:
        coded = fits(
            distinct,
            rf"^{LETTER}.*\d" + (rf"|\d.*({LETTER}|\+)|^\d+-\d" if digits[~stray].all() else ""),
        )
        n_codes = (coded & stray).sum()
        are_codes = 2 * n_codes > stray.sum() and (n_codes > 2 or n_stray >= max(3, n_rows / 10))
        are_levels = len(distinct) <= min(_FEW_VALUES, n_rows / 3) and (
            counts[stray].min() >= max(3, n_rows / 20)
        )
        # Among numbers, all words would be the same gap.
        words = counts[stray][np.isnan(parse_bands(distinct.filter(stray), "."))]
        are_levels |= (
            len(words) > 1 and words.min() > 1 and len(distinct) <= min(_MANY_LEVELS, n_rows / 3)
        )
        are_codes &= len(words) > 0
        if not (are_codes or are_levels):
            return Kind(Number(name))
        reason = "codes with letters" if are_codes else "numbers mixed with words"
    if len(distinct) == n_rows >= ENOUGH_ROWS:
        return Kind(None, IDENTIFIERS)
    return Kind(Category(name), reason)


def _is_text(distinct: Cells, counts: NDArray[np.intp]) -> bool:
    """Return whether the cells are sentences, or phrases that mostly differ."""

    def mean_count(pattern: str) -> float:
        return np.average(pc.count_substring_regex(starts, pattern), weights=counts)

    starts = pc.utf8_slice_codeunits(distinct, 0, 200)
    if (words := mean_count(_WORD)) >= _SENTENCE_WORDS:
        return True
    # A long name in a script without spaces looks like a sentence, so the cells must also vary.
    if not pc.all(pc.string_is_ascii(starts)).as_py():
        words += mean_count(_UNSPACED) / _LETTERS_IN_A_WORD
        words += mean_count(rf"\S{_EMOJI}|[\xA0\x{{200B}}\x{{3000}}]")
    mostly_differ, are_many = 2 * len(distinct) > int(counts.sum()), len(distinct) > _MANY_VALUES
    if mostly_differ and are_many:
        return words >= 1.5
    is_all_emoji = are_many and words >= 2 and fits(starts, _EMOJI).all()
    return bool(is_all_emoji) or (
        words >= _SENTENCE_WORDS and (mostly_differ or len(distinct) > _MANY_ROWS)
    )
