"""Tables that do not mark their header: which row it is, and which rows below it are no data."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from skewfit.errors import note
from skewfit.io.cells import MISSING, TEXT, Cells, Sheet, Table, as_text, is_among, is_text, trimmed
from skewfit.io.reading import CLASS_NAMES, ReadOptions, batches, plain

Row = tuple[int, Sequence[str]]
"""The line that a row ends on, and its cells."""
SAMPLE_ROWS = 200
NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d++)([eE][-+]?\d+)?")

_TITLE_ROWS = 10
_FOOTER_ROWS = 20
_ROWS_TO_JUDGE = 8
_SURVEY_HEADERS = ("response", "open-ended response")
_TOTALS = ("total", "totals", "total:", "grand total")
_USUAL_HEADERS = {*CLASS_NAMES, "id", "text", "category", "sentiment", "image", "filename"}
_SETTLE = "header=True or False (--header, --no-header) settles it."


class HeaderGuess(NamedTuple):
    """A row that might be the header, and what speaks for it."""

    n_known: int
    """How many of the expected names it has."""
    regular: float
    """About how many rows from here on have its width."""
    width: int
    place: int
    """Its position among the first rows."""


def possible_headers(rows: Sequence[Row], expected: Collection[str]) -> Iterator[HeaderGuess]:
    """Yield those of the first rows that are full enough not to be a title."""
    known, widths = set(map(plain, expected)), [len(cells) for _, cells in rows]
    n_comments = len(list(takewhile(lambda row: row[1][0].startswith("#"), rows)))
    for index, (_, cells) in enumerate(rows[: n_comments + _TITLE_ROWS]):
        n_known = len(known.intersection(map(plain, cells))) if known else 0
        if sum(map(bool, cells)) >= max(2, len(cells) / 2) or n_known:
            below = Counter(widths[index:])
            # Every row may have one more cell than the header: a last delimiter, or a row name.
            regular = below[len(cells)] + (below[len(cells) + 1] if index == 0 else 0) * 0.9
            # One broken row must not pass the header over for the row below it.
            yield HeaderGuess(n_known, regular + (0.5 if index == 0 else 0), len(cells), index)


class Grid(Table):
    """Rows of text, perhaps with a title above them, totals or a footer below, or no header."""

    def __init__(
        self,
        path: Path,
        sample: Sequence[Row],
        headers: Sequence[HeaderGuess],
        options: ReadOptions,
    ) -> None:
        """Settle on the best of `headers`, or on none. `sample` has the first filled rows."""
        best = max(headers, key=lambda header: header[:3])
        index, verdict = best.place, options.header
        first, body = sample[index][1], [cells for _, cells in sample[index + 1 :]]
        above = [header.place for header in headers if header.place < index]
        if verdict is None and best.n_known:
            verdict = True
        elif verdict is None:
            verdict, is_sure = _is_header(first, body, options)
            if not (verdict or above):
                note(f"{path} has no header, so its columns are numbered from 1. {_SETTLE}")
            elif not is_sure:
                note(f"{path}: took the first row for the header, but it may be data. {_SETTLE}")
        # A row above the data is a header or a row that the others do not fit. Reading says so.
        if above and (options.header is None or not best.n_known) and not verdict:
            index = above[-1]
            verdict = options.header is None
        self.has_header, self._is_noted = verdict, False
        self._is_labelled = options.labelled
        if verdict:
            names, n_more = _with_lower_headers([cells for _, cells in sample[index:]])
            line = sample[index + n_more][0]
            if n_more:
                note(f"{path}: took {n_more + 1} rows for the header, up to {self.unit} {line}.")
        else:
            line, names = sample[index - 1][0] if index else 0, _numbered(best.width)
        super().__init__(path, names, line)
        self._short: dict[int, int] = {}  # The number of cells in each line that may be a footer.
        self._starts_with_prose = 2 * sum(_is_prose(cells[0]) for cells in body) > len(body)
        if n_rows := sum(any(map(NUMBER.fullmatch, cells[1:])) for _, cells in sample[:index]):
            note(f"{path}: left out {n_rows} row(s) above the table, as its title.")

    @abstractmethod
    def _body(self) -> Iterator[Sheet]:
        """Yield every row below the header, with its padding."""

    def sheets(self) -> Iterator[Sheet]:
        for sheet in self._padded_sheets():
            yield replace(sheet, columns=list(map(trimmed, sheet.columns)))

    def _padded_sheets(self) -> Iterator[Sheet]:
        """Yield the body without its empty rows, repeated headers, row of totals and footer."""
        held, n_blank, n_headers, n_totals = None, 0, 0, 0
        for sheet in self._body():
            blank, headers = self._rows_of(sheet, [""] * len(self.names)), self._headers_in(sheet)
            n_blank, n_headers = n_blank + blank.sum(), n_headers + headers.sum()
            if (blank | headers).any():
                sheet = sheet.take(~(blank | headers))
            if len(sheet):
                n_totals += _spells(sheet.columns[0], _TOTALS).sum()
                if held and len(sheet) < _FOOTER_ROWS:
                    sheet = Sheet.joined([held, sheet])
                elif held:
                    self._refuse_short(held.lines[-1])
                    yield held
                held = sheet
        if n_footers := self._footer_length(held) if held else 0:
            held = held and held.take(slice(-n_footers))
        if held:
            self._refuse_short(held.lines[-1])
        ends_in_total = held and _spells(held.columns[0][-1:], _TOTALS)[0]
        total_line = held and ends_in_total and n_totals == 1 and held.lines[-1]
        if held := held.take(slice(-1)) if held and total_line else held:
            yield held
        if self._is_noted:
            return
        self._is_noted = True
        if total_line:
            note(f"{self.path}, {self.unit} {total_line}: left out the row of totals.")
        if n_footers:
            note(
                f"{self.path}: left out {{count}} row(s) below the table, as its footer.", n_footers
            )
        if n_headers:
            note(f"{self.path}: left out {{count}} row(s) that repeat the header.", int(n_headers))
        if n_blank and not self._is_labelled:  # Predictions are matched to rows by their order.
            note(f"{self.path}: left out {{count}} row(s) with every cell empty.", int(n_blank))

    def _footer_length(self, sheet: Sheet) -> int:
        """Return how many of the last rows are remarks, such as "(40 rows)" or "Source: sales".

        They fill few cells. Unless an empty line sets them apart, they are prose above no prose.
        """
        tail, width, found = sheet.take(slice(-_FOOTER_ROWS, None)), len(self.names), 0
        rows = list(zip(*(as_text(cells).to_pylist() for cells in tail.columns), strict=True))
        gaps, are_prose = np.diff(tail.lines), not self._starts_with_prose
        for n_rows in range(1, len(rows) if width > 1 else 0):
            first, *others = rows[-n_rows]
            if not first or any(map(str.strip, others[self._room_for_remarks - 1 :])):
                break
            are_prose &= _is_prose(first)
            has_room = width > 2 or tail.lines[-n_rows] in self._short
            is_apart = has_room and gaps[-n_rows] > gaps[:-n_rows].max(initial=1)
            if are_prose or (is_apart and _is_prose(first)):
                found = n_rows
        return found

    @property
    def _room_for_remarks(self) -> int:
        """The most cells that a line of a footer fills, by the commas in its sentence."""
        return max(len(self.names) // 3, 1)

    def _refuse_short(self, last_line: int) -> None:
        """Raise InputError at the first row, up to this one, that has too few cells."""
        for line, n_cells in self._short.items():
            if line <= last_line:
                cause = f"it has {n_cells} cells, not {len(self.names)}. Is it cut off?"
                raise self.error(line, cause)

    def _headers_in(self, sheet: Sheet) -> NDArray[np.bool_]:
        if not self.has_header or all(NUMBER.fullmatch(name) for name in self.names if name):
            return np.zeros(len(sheet), dtype=bool)
        return self._rows_of(sheet, self.names)

    @staticmethod
    def _rows_of(sheet: Sheet, cells: Sequence[str]) -> NDArray[np.bool_]:
        """Return which rows have just these cells, ignoring case and padding."""
        rows = np.arange(len(sheet))
        for column, cell in zip(sheet.columns, cells, strict=True):
            # Joined files leave each one's byte order mark before its header.
            spellings = [cell.lower(), f"\ufeff{cell.lower()}", f'\ufeff"{cell.lower()}"']
            column = column if len(rows) == len(sheet) else column.take(rows)
            if not (rows := rows[_spells(column, spellings)]).size:
                break
        found = np.zeros(len(sheet), dtype=bool)
        found[rows] = True
        return found

    def _sheets_of(self, rows: Iterable[Row]) -> Iterator[Sheet]:
        """Turn rows into columns, and raise InputError at a row that does not fit the header."""
        width = len(self.names)
        for batch in batches(self._fitted(rows), lambda _: 8 * width):
            lines, cells = zip(*batch, strict=True)
            flat = pa.array(list(chain.from_iterable(cells)), TEXT)
            flat = flat.take(np.arange(len(flat)).reshape(-1, width).T.ravel())
            columns = [flat.slice(i * len(lines), len(lines)) for i in range(width)]
            yield Sheet(self.path, self.names, columns, np.array(lines), self.unit)

    def _fitted(self, rows: Iterable[Row]) -> Iterator[Row]:
        width = len(self.names)
        needed = max((i for i, name in enumerate(self.names) if name), default=0) + 1
        for line, cells in rows:
            if len(cells) != width:
                if not any(map(str.strip, cells)):
                    continue
                if self.names[0] == "" and list(map(str.strip, cells)) == self.names[1:]:
                    cells = self.names
                if len(cells) < needed:
                    self._short[line] = len(cells)
                if self._room_for_remarks < len(cells) < needed or len(self._short) > _FOOTER_ROWS:
                    self._refuse_short(line)
                if "".join(cells[width:]).strip():
                    self._refuse_short(line)
                    raise self.error(line, f"it has {len(cells)} cells, not {width}.")
                cells = [*cells, *[""] * (width - len(cells))][:width]
            yield line, cells


def _spells(cells: Cells, words: Sequence[str]) -> NDArray[np.bool_]:
    if is_text(cells) or NUMBER.fullmatch(words[0]):
        return is_among(trimmed(as_text(cells)), words)
    return np.asarray(cells.is_null()) & ("" in words)


def _is_prose(cell: str) -> bool:
    return len(cell.split()) > 1 and bool(re.search(r"[^\W\d]{4}", cell))


def _numbered(width: int) -> list[str]:
    return [str(position + 1) for position in range(width)]


def _with_lower_headers(rows: Sequence[Sequence[str]]) -> tuple[list[str], int]:
    """Return the columns' names, and how many more rows, of questions or units, the header has."""
    names, n_more = _with_row_names(rows), 0
    for lower in rows[1:3]:
        if not _is_lower_header(lower, rows[n_more + 2 :]):
            break
        n_more += 1
        pairs = list(zip(names, lower, strict=False))
        if any(own and not above for above, own in pairs[1:]):  # The row above names groups.
            groups = pd.Series(names).replace("", None).ffill().fillna("")
            names = [
                (own if lower.count(own) == 1 else f"{group} {own}") if own else above
                for group, (above, own) in zip(groups, pairs, strict=False)
            ] + names[len(pairs) :]
    return names, n_more


def _is_lower_header(row: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Return whether a row has several cells that are nothing like those below, and none alike."""
    if len(body := [cells for cells in body if len(cells) >= len(row)]) < _ROWS_TO_JUDGE:
        return False
    n_odd = sum(cell.lower() in _SURVEY_HEADERS for cell in row)
    for vote in map(_vote, row, zip(*body, strict=False)):
        if vote == 2:
            return False
        n_odd += 1 if vote is None or vote < -1 else -(vote == 1)
    return n_odd >= 2


def _with_row_names(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the header, after a blank if the rows are numbered as R's write.table has them."""
    names, *body = rows
    numbers = [cells[0] for cells in body if len(cells) == len(names) + 1 and cells[-1]]
    counts = len(body) > 2 and numbers == _numbered(len(body))
    return ["", *names] if counts else list(names)


def _is_header(
    first: Sequence[str], body: Sequence[Sequence[str]], options: ReadOptions
) -> tuple[bool, bool]:
    """Return whether the first row differs from those below it, and whether that is plain."""
    layout = options.like and options.like.layout
    if layout and all(column.name.isdigit() for column in layout.columns):
        names = {column.name for column in layout.columns}
        return names <= set(first) and (len(names) > 2 or _counts_up(first)), True
    body = [cells for cells in body if len(cells) >= len(first) and cells != first]
    columns = list(zip(*body, strict=False)) or [()] * len(first)
    votes = list(takewhile(lambda vote: vote is not None, map(_vote, first, columns)))
    # pandas leaves its index without a name.
    if len(votes) < len(first) or (
        body and not first[0] and all(columns[0]) and _counts_up(first[1:])
    ):
        return True, True
    weights = [vote for vote in votes if vote is not None]
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    has_odd_word = min(weights) < 0
    if len(numbers) > 2 and _counts_up(numbers) and (has_odd_word or len(numbers) == len(first)):
        return True, has_odd_word or min(weights) < 2
    if has_odd_word and _is_a_scale(numbers):
        return True, True
    if numbers and not has_odd_word:
        return False, True
    return sum(weights) <= 0, sum(weights) > 0 or max(weights) <= 0


def _vote(cell: str, column: Sequence[str]) -> int | None:
    """Return how much a first cell looks like its column's data, or None if it must be a name."""
    column = [other for other in column if other.lower() not in MISSING]
    if cell.lower() in MISSING:
        return 0
    numbers = [float(other.replace(",", ".")) for other in column if NUMBER.fullmatch(other)]
    if NUMBER.fullmatch(cell):
        low, high = min(numbers, default=0), max(numbers, default=0)
        is_near = 2 * low - high <= float(cell.replace(",", ".")) <= 2 * high - low
        return 2 if numbers and is_near else int(bool(numbers) and "." in cell)
    counts, shape = Counter(column), _shape(cell)
    if cell in counts:
        return 2
    if "9" in shape and 2 * sum(_shape(other) == shape for other in column) > len(column):
        return 1  # A date, a code or an amount like the others.
    if plain(cell) in _USUAL_HEADERS or 5 * len(numbers) > 4 * len(column):
        return None
    if len(cell.split()) > 2 and sum(len(other.split()) > 2 for other in column) > len(column) / 2:
        return 1
    # A value that never comes again is a surprise only in a column whose values do.
    n_single = sum(count == 1 for count in counts.values())
    return -4 if 10 * n_single < len(column) else -1


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell[:40]))


def _counts_up(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(start + i) for i in range(len(cells))] for start in (0, 1))


def _is_a_scale(cells: Sequence[str]) -> bool:
    """Return whether numbers rise as years or wavelengths in a header do."""
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    steps = {round(b - a, 6) for a, b in pairwise(numbers)}
    if not steps or min(steps) <= 0:
        return False
    are_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
    return are_years or len(numbers) > 7 or (len(numbers) > 3 and len(steps) == 1)
