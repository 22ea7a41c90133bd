"""A table as named columns of cells."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from string import ascii_lowercase
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skewfit.errors import CellError, InputError
from skewfit.io.reading import BLOCK_ROWS, Names, worked_ahead
from skewfit.io.text import MAX_COLUMNS

Cells = Any
"""An Arrow array of strings without padding, in which an empty cell is "".

A file that stores types may also give numbers, durations, lists or `NESTED`, in which an empty
cell is null.
"""
TEXT = pa.large_string()
NESTED = pa.null()
"""The type of a column of records or bytes, whose values are not read."""
NO_VALUE = (
    *("", "?", "<na>"),
    *(".", "._", *(f".{letter}" for letter in ascii_lowercase)),  # SAS, SPSS and Stata.
    *("\\n", "(null)", "[null]", "<null>"),  # Databases. The first is written \N.
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#error!"),
)
"""What marks a missing value in any column, in lower case."""
NO_CLASS = (*NO_VALUE, "nan", "n/a")
"""And in a column of classes, where "NA" and "none" may be values."""
MISSING = (*NO_CLASS, "na", "n.a.", "nat", "null", "none", "-", "--", "\u2013", "\u2014")
"""And among numbers, flags or dates."""
USUALLY_MISSING = ("", "?", "NA", "N/A", "NULL", "null")
"""The commonest of `MISSING`, as they are spelt."""


@dataclass(frozen=True)
class Sheet:
    """Some rows of a table, column by column."""

    path: Path
    names: Sequence[str]
    columns: Sequence[Cells]
    lines: NDArray[np.intp]
    unit: str = "line"
    """What `lines` counts: lines of text, or rows."""
    _plain: dict[int, NDArray[np.float64] | None] = field(default_factory=dict, init=False)

    @classmethod
    def joined(cls, sheets: Sequence["Sheet"]) -> "Sheet":
        columns = list(map(_joined, zip(*(sheet.columns for sheet in sheets), strict=True)))
        lines = np.concatenate([sheet.lines for sheet in sheets])
        return replace(sheets[0], columns=columns, lines=lines)

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: slice | NDArray[np.bool_]) -> Self:
        columns = [c[rows] if isinstance(rows, slice) else c.filter(rows) for c in self.columns]
        taken = replace(self, columns=columns, lines=self.lines[rows])
        taken._plain.update({i: cast[rows] for i, cast in self._plain.items() if cast is not None})
        return taken

    def text(self, position: int) -> Cells:
        return as_text(self.columns[position])

    def plain_numbers(self, position: int) -> NDArray[np.float64] | None:
        """Return `plain_numbers` of a column, which is worked out only once."""
        if position not in self._plain:
            self._plain[position] = plain_numbers(self.columns[position])
        return self._plain[position]

    def prepare_numbers(self, positions: Collection[int]) -> None:
        """Work out `plain_numbers` for many long columns at once, on threads."""
        if len(self) > BLOCK_ROWS:
            chunked = [i for i in positions if getattr(self.columns[i], "num_chunks", 1) > 1]
            list(worked_ahead(self.plain_numbers, chunked))

    def blank_rows(self) -> NDArray[np.bool_]:
        """Return which rows have no cell filled."""
        blank = np.ones(len(self), dtype=bool)
        for cells in self.columns:
            if blank.any():
                blank &= np.asarray(pc.equal(cells, "") if is_text(cells) else pc.is_null(cells))
        return blank

    def refuse(self, position: int, faulty: Any, expected: str) -> None:
        """Raise CellError for the first of a column's cells that is at fault, if any is."""
        if (rows := np.flatnonzero(faulty)).size:
            cell = as_text(self.columns[position].slice(rows[0], 1))[0].as_py()
            found = repr(cell[:40]) if cell else "empty"
            line, name = int(self.lines[rows[0]]), self.names[position]
            cause = f"the column {name!r} is {found}, {expected}"
            raise CellError(f"{self.path}, {self.unit} {line}: {cause}", line, name)


class Table(ABC):
    """Named columns in any format, whose rows can be read a block at a time."""

    unit = "line"
    """What a row's number counts: lines of text, or rows."""
    has_semicolons = False
    """Programs separate by semicolons where the comma is the decimal mark."""
    has_header = True
    list_columns: Collection[str] = ()
    """The columns that the file itself stores as lists."""
    category_columns: Collection[str] = ()
    """The columns that the file itself marks as categories."""
    index_columns: Collection[str] = ()
    """The columns that the file marks as a DataFrame's index."""

    def __init__(self, path: Path, names: Sequence[str], header_line: int = 0) -> None:
        self.path, self.names, self.header_line = path, names, header_line
        if len(names) > MAX_COLUMNS:
            raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")

    def refuse_repeats(self, names: Iterable[str]) -> None:
        """Raise InputError if two columns have one of these names."""
        counts = Counter(self.names)
        for name in (name for name in names if name and counts[name] > 1):
            raise self.error(self.header_line, f"two columns are named {name!r}.")

    def error(self, line: int, cause: str) -> InputError:
        """Return an error that names the file, and the line or row unless that is 0."""
        return InputError(f"{self.path}{f', {self.unit} {line}' if line else ''}: {cause}")

    def column(self, *choices: str) -> int | None:
        """Return the position of the first of these names that the header has, ignoring case."""
        for position in (at for at in map(self._names.find, choices) if at is not None):
            self.refuse_repeats([self.names[position]])
            return position
        return None

    @abstractmethod
    def sheets(self) -> Iterator[Sheet]:
        """Yield the rows a block at a time. No block is empty."""

    def rows(self) -> Iterator[tuple[int, Sequence[str]]]:
        """Yield each row's line and its cells as text, which keeps any padding."""
        for sheet in self._padded_sheets():
            columns = (as_text(cells).to_pylist() for cells in sheet.columns)
            yield from zip(sheet.lines.tolist(), zip(*columns, strict=True), strict=True)

    def _padded_sheets(self) -> Iterator[Sheet]:
        return self.sheets()

    @cached_property
    def _names(self) -> Names:
        return Names(self.path, self.names)


def is_text(cells: Cells) -> bool:
    return pa.types.is_large_string(cells.type) or pa.types.is_string(cells.type)


def is_number(cells: Cells) -> bool:
    return pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)


def is_list(cells: Cells) -> bool:
    return pa.types.is_large_list(cells.type)


def as_text(cells: Cells) -> Cells:
    """Return the cells as a CSV would spell them. A list's items are joined by semicolons."""
    if is_text(cells):
        return cells
    if is_list(cells):
        cells = pc.binary_join(cells.cast(pa.large_list(TEXT)), pa.scalar(";", TEXT))
    elif cells.type == pa.float64():  # Arrow would write a long id as 1.2e+10.
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**53))
        digits = pc.if_else(whole, cells, 0.0).cast(pa.int64()).cast(TEXT)
        cells = pc.if_else(whole, digits, cells.cast(TEXT))
    return cells.cast(TEXT).fill_null("")


def trimmed(cells: Cells) -> Cells:
    """Drop the cells' padding, and the formula ="007" by which an export keeps a code as text."""
    if not is_text(cells):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    has_formulas = pc.any(pc.starts_with(cells, '="')).as_py()
    return pc.replace_substring_regex(cells, '^="([^"]*)"$', r"\1") if has_formulas else cells


def is_among(cells: Cells, words: Sequence[str]) -> NDArray[np.bool_]:
    """Return which cells are one of these lower-case words, ignoring case."""
    return np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(words, cells.type)))


def fits(cells: Cells, pattern: str) -> NDArray[np.bool_]:
    """Return which cells contain a match of an RE2 pattern."""
    return np.asarray(pc.match_substring_regex(cells, pattern))


def factorise(cells: Cells) -> tuple[Cells, NDArray[np.intp]]:
    """Return the distinct cells as text, and each row's position among them."""
    distinct = pc.unique(cells)
    return as_text(distinct), np.asarray(pc.index_in(cells, distinct), dtype=np.intp)


def _joined(parts: Sequence[Cells]) -> Cells:
    """Join the blocks of a column, whose types may differ in JSON and in a folder of parts."""
    if len({part.type for part in parts}) > 1:
        if any(part.type == NESTED for part in parts):
            parts = [pa.nulls(len(part)) for part in parts]
        elif all(pa.types.is_duration(part.type) for part in parts):
            parts = [part.cast(pa.duration("us"), safe=False) for part in parts]
        elif any(map(is_list, parts)):
            parts = [_as_lists(part) for part in parts]
        elif any(part.type == pa.float64() for part in parts) and all(
            plain_numbers(part) is not None for part in parts
        ):
            parts = [pa.array(plain_numbers(part), from_pandas=True) for part in parts]
        else:
            parts = list(map(as_text, parts))
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array(chunks, parts[0].type)


def _as_lists(cells: Cells) -> Cells:
    items = cells.to_pylist() if is_list(cells) else ([c] for c in as_text(cells).to_pylist())
    lists = [[str(item) for item in some or () if item not in (None, "")] for some in items]
    return pa.array(lists, pa.large_list(TEXT))


def plain_numbers(cells: Cells) -> NDArray[np.float64] | None:
    """Return the cells as floats if they are stored so or one cast reads them, and else None."""

    def cast(cells: Cells) -> Any:
        try:
            return cells.cast(pa.float64(), safe=False)
        except pa.ArrowInvalid:
            return None

    def with_nulls(cells: Cells) -> Cells:
        return pc.if_else(pc.is_in(cells, pa.array(USUALLY_MISSING, cells.type)), None, cells)

    if is_number(cells):
        chunks = getattr(cells, "chunks", [cells])
        return np.asarray(cast(chunks[0] if len(chunks) == 1 else cells.combine_chunks()))
    if not is_text(cells):
        return None
    # A cast that fails is slow, so the first cells say which is worth trying.
    first = cells[:100]
    numbers = cast(cells) if cast(first) is not None else None
    if numbers is None and cast(with_nulls(first)) is not None:
        numbers = cast(with_nulls(cells))
    return None if numbers is None else np.asarray(numbers)
