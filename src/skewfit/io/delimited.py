"""CSV and its relatives, with any usual delimiter or with spaces between the cells.

Arrow parses each block of well-formed lines, several times as fast as the csv module. That module
takes any other block, since Arrow can neither pad a short row nor find a stray quotation mark.
"""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from skewfit.errors import InputError, note, without_notes
from skewfit.io.cells import TEXT, USUALLY_MISSING, Cells, Sheet, fits, is_text
from skewfit.io.grid import NUMBER, SAMPLE_ROWS, Grid, HeaderGuess, Row, possible_headers
from skewfit.io.reading import CLASS_NAMES, ReadOptions, batches, worked_ahead
from skewfit.io.text import MAX_COLUMNS, read_lines, text_pieces

DELIMITERS = "\t;,|"
_LONGEST_CELL = 2**27  # The csv module's own limit is shorter than some documents.
_ARROW_BYTES = 2**18  # Arrow parses fastest what fits the processor's cache.
_INTEGERS = re.compile(r"(?:-?\d{1,15} )++")
_DECIMALS = re.compile(r"(?:-?[\d.]++(?:[eE][-+]?\d+)? )++")
_FRACTION = re.compile(r"\.(?!\d{3} )0*[1-9]|\b0\.0*[1-9]")  # 1.234 might be a thousand and more.
_SURELY_ROWS = 20
_SAMPLE_CHARACTERS = 2**21


class _Dialect(NamedTuple):
    delimiter: str
    is_padded: bool
    """Whether the spaces after a delimiter are skipped."""


class _Guess(NamedTuple):
    dialect: _Dialect
    sample: list[Row]
    headers: list[HeaderGuess]

    @property
    def best(self) -> HeaderGuess:
        return max(self.headers, key=lambda header: header[:3])

    @property
    def merit(self) -> tuple[float, ...]:
        """The rows count by their lines, since a wrong delimiter cuts up a cell of several."""
        n_known, regular, width, _ = self.best
        return n_known, regular * self.sample[-1][0] / len(self.sample), width

    @property
    def is_regular(self) -> bool:
        return self.best.regular >= 0.8 * (len(self.sample) - self.best.place)

    @property
    def share_of_numbers(self) -> float:
        cells = [cell for _, row in self.sample[-20:] for cell in row]
        return sum(bool(NUMBER.fullmatch(cell)) for cell in cells) / len(cells)


class Delimited(Grid):
    """Lines of text with a delimiter between the cells."""

    def __init__(self, path: Path, guess: _Guess, options: ReadOptions) -> None:
        super().__init__(path, guess.sample, guess.headers, options)
        self._dialect, self._encoding = guess.dialect, options.encoding
        self.has_semicolons = guess.dialect.delimiter == ";"
        self._types = self._number_types(guess.sample, options)

    @classmethod
    def find(
        cls, path: Path, expected: Collection[str] = (), options: ReadOptions | None = None
    ) -> "Delimited | None":
        """Return the table whose delimiter and header make the first rows most regular, if any do.

        A row that has more of the `expected` names is the likelier header.
        """
        options = options or ReadOptions()
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        with without_notes():  # The body gives them.
            lines = _first_lines(path, options.encoding)
        marks = "" if options.format == "space-delimited" else DELIMITERS
        guesses = [guess for mark in marks if (guess := _guess(lines, mark, expected))]
        best = max(guesses, key=lambda guess: guess.merit, default=None)
        if (spaced := _guess(lines, " ", expected)) and (not marks or _is_spaced(spaced, best)):
            best = spaced
        layout = options.like and options.like.layout
        features = [column.name for column in layout.columns] if layout else []
        is_alone = len(features) == 1 and features[0].isdigit() and not options.labelled
        if is_alone and not (best and _has_columns(best)):
            # The training file had no header and one feature, so each line is one cell.
            sample: list[Row] = [(n, [line]) for n, line in enumerate(lines, 1) if line.strip()]
            guess = _Guess(_Dialect("\t", False), sample, [HeaderGuess(0, len(sample), 1, 0)])
            (table := cls(path, guess, options)).names = features
            return table
        return cls(path, best, options) if best else None

    def _body(self) -> Iterator[Sheet]:
        blocks = worked_ahead(self._parse_plain, self._blocks())
        lines = _Lines((block for block, _ in blocks), self._dialect, len(self.names))
        lines.number = self.header_line
        for block, columns in blocks:
            if columns:
                numbers = lines.number + 1 + np.arange(len(columns[0]))
                yield Sheet(self.path, self.names, columns, numbers)
                lines.number += len(numbers) + _blank_lines_at_end(block)
                continue
            try:
                yield from self._sheets_of(lines.rows(block))
            except csv.Error as error:
                cause = f"the CSV is broken or cut off: {error}."
                raise self.error(lines.number + 1, cause) from None
        if lines.unclosed:
            note(
                f"{self.path}, line {lines.unclosed[0]}: {{count}} quotation mark(s) would join "
                "whole rows into one cell, and were read as text.",
                len(lines.unclosed),
            )
        if lines.joined:
            note(
                f"{self.path}, line {lines.joined[0]}: {{count}} quoted cell(s) hold lines that "
                "look like rows. If a quotation mark there is stray, remove it.",
                len(lines.joined),
            )

    def _blocks(self) -> Iterator[str]:
        """Yield the text below the header, in blocks of whole lines."""
        n_above = self.header_line
        for block in map("".join, batches(text_pieces(self.path, self._encoding), len)):
            if n_above:
                *above, block = block.split("\n", n_above)
                n_above -= len(above)
            if len(block) > _LONGEST_CELL and _has_long_cell(block, self._dialect.delimiter):
                raise self.error(
                    0, f"a cell has more than the limit of {_LONGEST_CELL:,} characters."
                )
            if block and not n_above:
                yield block

    def _parse_plain(self, block: str) -> list[Cells] | None:
        """Return a block's columns if each of its lines is one well-formed row, and else None."""
        block = block[: -_blank_lines_at_end(block) or None]
        delimiter, is_padded = self._dialect
        if has_quotes := '"' in block:
            if is_padded or not _is_well_quoted(block, delimiter):
                return None
        elif delimiter == " ":
            block = "\n".join(" ".join(line.split()) for line in block.split("\n"))
        content = block.encode(errors="replace")
        types, is_retry = dict(self._types), False
        if pa.int64() in types.values() and _has_padded_numbers(content, delimiter):
            types = {position: kind for position, kind in types.items() if kind != pa.int64()}
        while True:
            try:
                table = _parse(content, delimiter, has_quotes, len(self.names), types)
                break
            except pa.ArrowException as error:
                # A column that is not numbers after all is read as text from here on.
                failed = re.match(r"In CSV column #(\d+)", str(error))
                if not (failed and int(failed[1]) in types):
                    return None
                self._types.pop(int(failed[1]), None)
                del types[int(failed[1])]
                types, is_retry = {} if is_retry else types, True
        if len(table) != np.count_nonzero(np.frombuffer(content, np.uint8)[:-1] == ord("\n")) + 1:
            return None  # Blank lines would put the line numbers out.
        return [pc.utf8_ltrim(c, " ") if is_padded and is_text(c) else c for c in table.columns]

    def _number_types(self, sample: Sequence[Row], options: ReadOptions) -> dict[int, Any]:
        """Return the columns of a long file that Arrow can convert as it parses, which is quicker.

        A column stays text if its spelling may matter: it may be labels, ids or categories.
        """
        rows = [cells for line, cells in sample if line > self.header_line]
        if len(rows) < SAMPLE_ROWS / 2 or options.wanted_task in ("aspects", "images"):
            return {}
        spelt, like = {"id", *CLASS_NAMES, *options.categorical, *options.text}, options.like
        spelt.update(
            [options.id or ""], () if isinstance(options.labels, int) else options.labels or ()
        )
        if like:
            if not like.layout:
                return {}
            spelt.update(like.layout.verbatim_columns, [like.id_name or ""])
        kept = {len(self.names) - 1, *self._names.matching(spelt, None)}
        kept.update(range(options.labels) if isinstance(options.labels, int) else ())
        types = {}
        for position, column in enumerate(zip(*rows, strict=False)):
            cells = " ".join(set(column).difference(USUALLY_MISSING)) + " "
            if position < len(self.names) and position not in kept:
                if _INTEGERS.fullmatch(cells):
                    types[position] = pa.int64()
                elif _DECIMALS.fullmatch(cells) and _FRACTION.search(cells):
                    types[position] = pa.float64()
        return types


def _has_long_cell(block: str, delimiter: str) -> bool:
    return max(map(len, re.split(rf"[\n\{delimiter}]", block))) > _LONGEST_CELL


def _is_well_quoted(lines: str, delimiter: str) -> bool:
    cell = rf'("([^"\n]|"")*"|[^"\n\{delimiter}][^\n\{delimiter}]*)?'
    return bool(fits(pa.array([lines], TEXT), rf"\A({cell}[\n\{delimiter}])*{cell}\z")[0])


def _with_doubled_quotes(line: str, delimiter: str, opening: str = "") -> str:
    """Return a line with two quotation marks for each that a backslash escapes, as MySQL's do.

    `opening` is a quotation mark if the line goes on with a cell.
    """
    if '\\"' not in line or _is_well_quoted(opening + line, delimiter):
        return line
    doubled = re.sub(r'(\\\\)|\\"', lambda found: found[1] or '""', line)
    is_escape = re.search(rf'\\"[^"\{delimiter}]', line)
    return doubled if is_escape or _is_well_quoted(opening + doubled, delimiter) else line


def _blank_lines_at_end(block: str) -> int:
    return len(block) - len(block.rstrip("\n")) - 1 if block.endswith("\n\n") else 0


def _has_padded_numbers(content: bytes, delimiter: str) -> bool:
    """Return whether a cell starts like 007 or 0x7, which a conversion would turn into 7."""
    pattern = rf'(^|[\{delimiter}\n\t "])0[\dxX]'
    return bool(fits(pa.array([content], pa.large_binary()), pattern)[0])


def _parse(
    content: bytes, delimiter: str, has_quotes: bool, width: int, types: dict[int, Any]
) -> Any:
    kinds = {str(position): types.get(position, TEXT) for position in range(width)}
    return arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(
            block_size=max(_ARROW_BYTES, 4096 * width), column_names=list(kinds), use_threads=False
        ),
        arrow_csv.ParseOptions(delimiter=delimiter, quote_char='"' if has_quotes else False),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=kinds, null_values=USUALLY_MISSING),
    )


class _Lines:
    """Parses lines into rows, and takes from the next blocks while a quoted cell stays open."""

    def __init__(self, blocks: Iterator[str], dialect: _Dialect, width: int = 0) -> None:
        self.number = 0
        """The last line that was parsed."""
        self.unclosed: list[int] = []
        """The lines of a TSV whose quotation mark would have swallowed rows."""
        self.joined: list[int] = []
        """The lines of any other file where one may have."""
        self._blocks, self._dialect, self._width = blocks, dialect, width
        self._waiting: deque[str] = deque()

    def rows(self, block: str) -> Iterator[Row]:
        delimiter, is_padded = self._dialect
        self._waiting.extend(block.removesuffix("\n").split("\n"))
        follows_rows = not self._width  # In a sample, each row gives the width of the next.
        while self._waiting:
            line = self._waiting.popleft()
            if '"' in line:
                cells = self._quoted(_spaced(line) if delimiter == " " else line)
            elif delimiter == " ":
                cells = line.split()
            else:
                cells = line.split(delimiter)
                cells = [cell.lstrip(" ") for cell in cells] if is_padded else cells
            self.number += 1
            if follows_rows and line:
                self._width = len(cells)
            yield self.number, cells

    def _quoted(self, line: str) -> Sequence[str]:
        delimiter, is_padded = self._dialect
        taken = [line]
        width = self._width if self._width > 1 else line.count(delimiter) + 1

        def is_row(line: str) -> bool:
            return line.count(delimiter) + 1 == width > 1 and not line.startswith(delimiter)

        def feed() -> Iterator[str]:
            yield _with_doubled_quotes(line, delimiter) + "\n"
            while self._waiting or self._refill():
                if len(taken) == _SURELY_ROWS and may_be_text and all(map(is_row, taken[1:])):
                    return
                taken.append(self._waiting.popleft())
                yield _with_doubled_quotes(taken[-1], delimiter, '"') + "\n"

        # Many programs write tabs with no quoting, and then a quotation mark is only text.
        may_be_text = delimiter == "\t" and line.count("\t") + 1 >= width
        reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=is_padded, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            if not may_be_text:
                raise
        else:
            # A doubled quotation mark shows that a program has quoted the cell.
            below, is_escaped = taken[1:], any('""' in other for other in taken)
            swallows = 2 * sum(map(is_row, below)) > len(below) and not is_escaped
            if not (may_be_text and (swallows or len(cells) < width)):
                if len(below) > 1 and all(map(is_row, [line, *below])):
                    self.joined.append(self.number + 1)
                self.number += len(taken) - 1
                return cells
            if swallows:
                self.unclosed.append(self.number + 1)
        self._waiting.extendleft(reversed(taken[1:]))
        return [_unquoted(cell) for cell in line.split("\t")]

    def _refill(self) -> bool:
        if block := next(self._blocks, ""):
            self._waiting.extend(block.removesuffix("\n").split("\n"))
        return bool(block)


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*+"', cell) else cell


def _spaced(line: str) -> str:
    """Return a line with spaces for the tabs between its cells, and none at its ends."""
    line = re.sub(r'("[^"]*"?)|\t', lambda found: found[1] or " ", line).lstrip()
    return line if line.count('"') % 2 else line.rstrip()


def _first_lines(path: Path, encoding: str | None) -> list[str]:
    lines: list[str] = []
    size = 0
    for line in islice(read_lines(path, encoding), SAMPLE_ROWS):
        # Splitting such a line in each possible way would take gigabytes.
        if not lines and max(map(line.count, DELIMITERS)) >= MAX_COLUMNS:
            raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
        lines.append(line)
        if (size := size + len(line)) > _SAMPLE_CHARACTERS and len(lines) > 20:
            break
    return lines


def _guess(lines: list[str], delimiter: str, expected: Collection[str]) -> _Guess | None:
    block = "\n".join(lines)
    is_there = delimiter in block or (delimiter == " " and "\t\t" in block)
    if not is_there and (delimiter != "\t" or not expected):  # One column counts as a TSV.
        return None
    # Spaces are kept where they can be, as an aspect's offsets may count them.
    is_padded = delimiter == " " or f"{delimiter} " in lines[0] or f'{delimiter} "' in block
    dialect, sample = _Dialect(delimiter, is_padded), list[Row]()
    with suppress(csv.Error):  # Reading the whole file reports it.
        for line, cells in _Lines(iter(()), dialect).rows(block):
            if any(cells := [cell.strip() for cell in cells]):
                sample.append((line, cells))
    if delimiter == " " and sample and sample[0][1][0] == "#":
        widths = {len(cells) for _, cells in sample[1:]}
        if widths == {len(sample[0][1]) - 1}:  # As NumPy writes a header.
            sample[0] = sample[0][0], sample[0][1][1:]
    headers = list(possible_headers(sample, expected))
    return _Guess(dialect, sample, headers) if headers else None


def _is_spaced(spaced: _Guess, other: _Guess | None) -> bool:
    """Return whether spaces part the cells, and are not merely those of a text or of padding."""
    rows = [cells for _, cells in spaced.sample[spaced.best.place :]]
    if not spaced.is_regular or len(rows) < 2:
        return False
    columns = list(zip(*rows[1:], strict=False))
    has_numbers = any(all(map(NUMBER.fullmatch, column)) for column in columns)
    if other and other.is_regular and other.best.regular >= len(rows) / 2:
        if (mark := other.dialect.delimiter) == "\t":
            # Two tabs are one gap only if that makes the rows even, and else an empty cell.
            widths = {len(cells) for _, cells in other.sample[other.best.place :]}
            fits_better = len(widths) > 1 or spaced.best.width > other.best.width
            is_even = len(set(map(len, rows))) == 1
            return (
                fits_better
                and is_even
                and spaced.share_of_numbers > max(other.share_of_numbers, 0.5)
            )
        # The other delimiter must be no more than a decimal comma.
        cells = (cell for _, row in spaced.sample for cell in row if mark in cell)
        return has_numbers and all(re.fullmatch(r"[-+]?\d+,\d+", cell) for cell in cells)
    if other and other.best.n_known > spaced.best.n_known:
        return False
    has_classes = any(2 * len(set(column)) <= len(column) for column in columns)
    return has_numbers or has_classes or spaced.best.n_known > 0


def _has_columns(guess: _Guess) -> bool:
    """Return whether the delimiter is more than the punctuation of some lines of text."""
    delimiter = guess.dialect.delimiter
    return delimiter == "\t" or (delimiter != " " and guess.is_regular and len(guess.sample) > 2)
