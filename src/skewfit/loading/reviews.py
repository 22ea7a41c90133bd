"""Raw reviews, whose aspect terms are not marked: a table's column of text, or lines of text."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skewfit.errors import InputError, note, without_notes
from skewfit.io.cells import Table
from skewfit.io.delimited import DELIMITERS
from skewfit.io.formats import format_of, open_table
from skewfit.io.reading import Names, ReadOptions, plain
from skewfit.io.text import read_lines
from skewfit.loading.aspects import TEXT_COLUMNS, names_terms, unmarked_sentences
from skewfit.table.kinds import is_id

LINES = "text"
"""The format of a file that has one review on each line."""
_USUAL_NAMES = (*TEXT_COLUMNS, "reviews", "review body", "body", "comments", "feedback", "message")
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_OPENING_ROWS = 50
_WORDS_IN_A_NAME = 3
_FEWEST_WORDS = 2  # In the average cell of a column of reviews.


class Reviews(NamedTuple):
    """The reviews of a file, which are read as they are asked for."""

    id_name: str
    rows: Iterable[tuple[str | int, str]]
    """Each review's id and text. Without a column of ids, that is the number of its row or line."""


def open_reviews(path: Path, options: ReadOptions) -> Reviews | None:
    """Return a file's reviews, or None if it is no file of raw reviews, as when it names terms."""
    options = replace(options, task="aspects", labelled=False, in_blocks=True)
    name = options.format or format_of(path, options.encoding)
    if name == "semeval" and (options.format or path.suffix.lower() != ".txt" or _is_xml(path)):
        sentences = unmarked_sentences(path, options)
        return Reviews("id", sentences) if sentences else None
    if name == LINES or (not options.format and _is_lines(path, name, options)):
        lines = enumerate(read_lines(path, options.encoding), start=1)
        return Reviews("id", ((n, _unquoted(line)) for n, line in lines if line.strip()))
    header = _lone_name(path, options) if name in ("csv", "tsv") and not options.text else None
    with without_notes():  # A file that names its terms is opened again.
        table = open_table(path, replace(options, text=[header]) if header else options)
    return None if table is None else table_reviews(table, options)


def table_reviews(table: Table, options: ReadOptions) -> Reviews | None:
    """Return the reviews in a table's column of text, or None if it names their terms."""
    with without_notes():
        if names_terms(table, options):
            return None
        table.refuse_repeats(table.names)
        identity = _id_column(table, options)
    text = _text_column(table, options)
    rows = (
        (number if identity is None else cells[identity].strip(), cells[text])
        for number, (_, cells) in enumerate(table.rows(), start=1)
    )
    return Reviews("id" if identity is None else table.names[identity] or "id", rows)


def _unquoted(line: str) -> str:
    """Return a line without the quotation marks that a spreadsheet puts around a whole cell."""
    return match[1].replace('""', '"') if (match := _QUOTED.fullmatch(line)) else line


def _is_xml(path: Path) -> bool:
    return any("<sentence" in line for line in islice(read_lines(path), _OPENING_ROWS))


def _is_lines(path: Path, name: str, options: ReadOptions) -> bool:
    """Return whether a file has a review on each line, though its commas may suggest a table."""
    if name not in ("csv", "tsv", "space-delimited", "libsvm", "semeval"):
        return False
    if options.text or options.aspect or options.id or options.header:
        return False
    lines, rows = _opening(path, options)
    if not rows or any("aspect" in cells for cells in rows) or "aspect" in lines[0].split()[:3]:
        return not rows
    if _has_wide_header(rows):
        return False
    if {".csv", ".tsv"}.intersection(map(str.lower, path.suffixes)):
        is_one_cell = len(rows[0]) == 1 or _QUOTED.fullmatch(lines[0])
        return bool(is_one_cell) and _lone_name(path, options) is None
    return not (_is_header(rows[0]) or all("\t" in line.strip() for line in lines))


def _lone_name(path: Path, options: ReadOptions) -> str | None:
    """Return the header of a table that has just one column."""
    lines, rows = _opening(path, options)
    if not rows or len(rows[0]) > 1 or options.header is False or _has_wide_header(rows):
        return None
    first = lines[0].strip('" ')
    return first if options.header or _is_a_name(first) else None


def _opening(path: Path, options: ReadOptions) -> tuple[list[str], list[list[str]]]:
    """Return a file's first lines that are not blank, and each one split at every delimiter."""
    with without_notes():
        lines = list(islice(filter(str.strip, read_lines(path, options.encoding)), _OPENING_ROWS))
    return lines, [[plain(c.strip('" ')) for c in re.split(f"[{DELIMITERS}]", x)] for x in lines]


def _has_wide_header(rows: list[list[str]]) -> bool:
    """Return whether a row names several columns, though a title may stand above it."""
    return any(len(cells) > 1 and _is_header(cells) for cells in rows)


def _is_header(cells: list[str]) -> bool:
    return all(map(_is_a_name, cells)) and not set(cells).isdisjoint(_USUAL_NAMES)


def _is_a_name(cell: str) -> bool:
    return len(cell.split()) <= _WORDS_IN_A_NAME and not cell.endswith((".", "!"))


def _text_column(table: Table, options: ReadOptions) -> int:
    """Return the column of reviews: as named, or by its usual names, or the one with most words."""
    if len(options.text) > 1:
        raise InputError(f"{table.path}: a review has one text, so name one text column.")
    if options.text:
        return Names(table.path, table.names).require(options.text[0], "the text column")
    if len(table.names) == 1:
        return 0
    with without_notes():
        rows = [cells for _, cells in islice(table.rows(), _OPENING_ROWS)]
    words = np.reshape([len(c.split()) for cells in rows for c in cells], (-1, len(table.names)))
    totals = words.sum(axis=0)
    # A column named `review` may hold the stars.
    named = [i for i in map(table.column, _USUAL_NAMES) if i is not None]
    if wordy := [i for i in named if totals[i] >= totals.max() / 2]:
        return wordy[0]
    if totals.max() < _FEWEST_WORDS * len(rows) or not rows:
        raise InputError(f"{table.path} has no column of reviews. Name it with --text.")
    name = table.names[totals.argmax()]
    note(f"{table.path}: took the column {name!r} for the reviews. --text names another.")
    return int(totals.argmax())


def _id_column(table: Table, options: ReadOptions) -> int | None:
    if options.id:
        return Names(table.path, table.names).require(options.id, "the id column")
    if (named := table.column("id", "review id", "reviewid")) is not None:
        return named
    first = next(table.sheets(), None)
    return next((i for i in range(len(table.names)) if first and is_id(first, i, table)), None)
