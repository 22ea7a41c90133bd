"""A worksheet of an Excel workbook (.xlsx), read as its CSV would be."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from skewfit.errors import InputError, note
from skewfit.io.cells import Sheet
from skewfit.io.frames import spell
from skewfit.io.grid import SAMPLE_ROWS, Grid, Row, possible_headers
from skewfit.io.reading import Expansion, Names, ReadOptions
from skewfit.io.text import MAX_EXPANSION, SMALL_BYTES, read_bytes

_MOST_ROWS = 2**20  # Excel's own limit.
_MERGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


def is_workbook(content: bytes) -> bool:
    """Return whether a ZIP file has the parts of a workbook."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


class Worksheet(Grid):
    """The sheet that `options.sheet` names, or else the first visible one that holds a table."""

    unit = "row"

    def __init__(self, path: Path, expected: Collection[str], options: ReadOptions) -> None:
        content = read_bytes(path)
        self.path, self._size = path, len(content)
        sheets = _open(path, content).worksheets
        titles = [sheet.title for sheet in sheets]
        if options.sheet is None:
            choices = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        elif (position := Names(path, titles).find(str(options.sheet))) is not None:
            choices = [sheets[position]]
        else:
            raise InputError(f"{path} has no sheet {options.sheet!r}. It has {', '.join(titles)}.")
        for self._sheet in choices:
            rows = list(islice(self._rows(), SAMPLE_ROWS))
            # A workbook does not store the empty cells at the end of a row.
            width = max((len(cells) for _, cells in rows), default=0)
            sample = [(row, _padded([c.strip() for c in cells], width)) for row, cells in rows]
            if headers := list(possible_headers(sample, expected)):
                break
        else:
            raise InputError(f"{path} has no sheet with a header and two columns.")
        if len(choices) > 1:
            note(
                f"{path}: read the sheet {self._sheet.title!r}, of {', '.join(titles)}. "
                "sheet= (--sheet) picks another."
            )
        super().__init__(path, sample, headers, options)

    def _body(self) -> Iterator[Sheet]:
        width, below = len(self.names), (row for row in self._rows() if row[0] > self.header_line)
        return self._sheets_of((row, _padded(cells, width)) for row, cells in below)

    def _rows(self) -> Iterator[Row]:
        """Yield the rows that have a value, without the empty cells at their ends."""
        self._sheet.reset_dimensions()  # Some programs state the wrong size.
        expansion = Expansion(self.path, self._size)
        merges, spread = self._merges(), dict[int, tuple[int, Any]]()
        for number, values in enumerate(self._values(), start=1):
            if number > _MOST_ROWS:
                raise InputError(f"{self.path} has more than Excel's {_MOST_ROWS:,} rows.")
            expansion.add(8 * len(values))
            # Of cells that are merged down a column, only the first holds the value.
            spread = {at: merge for at, merge in spread.items() if number <= merge[0]}
            spread |= {at: (last, values[at]) for at, last in merges[number] if at < len(values)}
            if values.count(None) < len(values):
                if spread:
                    values += (None,) * (max(spread) + 1 - len(values))
                    values = tuple(
                        spread[at][1] if at in spread else v for at, v in enumerate(values)
                    )
                cells = ["" if value is None else spell(value) for value in values]
                expansion.add(sum(map(len, cells)))
                while cells and not cells[-1].strip():
                    cells.pop()
                if cells:
                    yield number, cells

    def _merges(self) -> dict[int, list[tuple[int, int]]]:
        """Return the column and last row of each merged range, by its first row."""
        from openpyxl.utils import range_boundaries

        found = defaultdict(list)
        # Its streaming reader does not give them, and its other one takes many times the memory.
        with _reporting_damage(self.path), self._sheet._get_source() as source:
            for span in _MERGE.findall(source.read()):
                column, first, _, last = range_boundaries(span.decode())
                found[first].append((column - 1, last))
        return found

    def _values(self) -> Iterator[tuple[Any, ...]]:
        rows = self._sheet.iter_rows(values_only=True)
        while True:
            with _reporting_damage(self.path):
                some = list(islice(rows, SAMPLE_ROWS))
            if not some:
                return
            yield from some


def _padded(cells: Any, width: int) -> list[str]:
    return [*cells, *[""] * (width - len(cells))]


def _open(path: Path, content: bytes) -> Any:
    import openpyxl  # Slow to import, and only workbooks need it.

    warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles and charts.
    with _reporting_damage(path), zipfile.ZipFile(file := io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > max(SMALL_BYTES, MAX_EXPANSION * len(content)):
        raise InputError(
            f"{path} expands to more than the limit of {MAX_EXPANSION} times its size."
        )
    with _reporting_damage(path):
        return openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl lets out whatever its ZIP, XML and number parsers raise.
        raise InputError(f"{path} is not a workbook, or is damaged or cut off: {error}") from None
