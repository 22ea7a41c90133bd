"""A table of results, as Markdown to read, CSV to compute with and LaTeX to print."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

Row = dict[str, Any]
"""Values by key. A value is absent if it is None or NaN, or its key is missing."""

_ABSENT = "n/a"
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GREEK = {"γ": "gamma", "δ": "delta", "τ": "tau", "χ": "chi", "Λ": "Lambda", "Σ": "Sigma"}
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "×": r"$\times$", "−": "$-$", "√": r"$\surd$", "·": r"$\cdot$", "²": "$^2$"}
)


class _Grid(NamedTuple):
    """A table as formatted text, not yet escaped. Numeric columns are aligned to the right."""

    headers: list[str]
    numeric: list[bool]
    cells: list[list[str]]


@dataclass(frozen=True)
class Column:
    """A column of a table: its header, and how to format a row's values as its cell."""

    header: str
    template: str
    """A format string over a row's keys, such as "{mean:.4f} ± {std:.4f}"."""
    csv_header: str | None = None
    """The CSV has a column for each key, headed by that key. This renames a template's only key."""
    note: str = ""
    """Markdown that explains the column. It is shown only if the column is."""

    @property
    def keys(self) -> list[str]:
        return re.findall(r"\{(\w+)", self.template)

    def has_value(self, row: Row) -> bool:
        return not any(_is_absent(row.get(key)) for key in self.keys)

    def cell(self, row: Row) -> str:
        return self.template.format(**row) if self.has_value(row) else _ABSENT


@dataclass(frozen=True)
class Table:
    """A titled table of results."""

    name: str
    """The stem of its files' names."""
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    notes: str = ""
    """Markdown to show under the table."""
    in_paper: str = ""
    """The part of a paper that it reproduces, such as "Table 3"."""

    def caption(self) -> str:
        """Return the Markdown under the table: its place in the paper, and all of its notes."""
        place = f"This is our version of the paper's {self.in_paper}. " if self.in_paper else ""
        notes = dict.fromkeys(f"- {column.note}" for column in self._shown() if column.note)
        return "\n\n".join(filter(None, [(place + self.notes).strip(), "\n".join(notes)]))

    def grid(self) -> _Grid:
        """Return the formatted cells, without the columns for which no row has a value."""
        columns = self._shown()
        return _Grid(
            [column.header for column in columns],
            [":" in column.template for column in columns],
            [[column.cell(row) for column in columns] for row in self.rows],
        )

    def markdown(self) -> str:
        """Return the table and its caption as Markdown."""
        grid = self.grid()
        lines = [
            map(for_markdown, grid.headers),
            ["---:" if numeric else "---" for numeric in grid.numeric],
            *(map(for_markdown, row) for row in grid.cells),
        ]
        rows = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return "\n\n".join(filter(None, [rows, self.caption()]))

    def write(self, folder: Path, demo_notice: str = "") -> None:
        """Write NAME.md, NAME.csv and NAME.tex. A `demo_notice` marks them as from demo data."""
        write_markdown(folder / f"{self.name}.md", f"# {self.title}", demo_notice, self.markdown())
        headers = {key: c.csv_header or key for c in self.columns for key in c.keys}
        rows = [{header: row.get(key) for key, header in headers.items()} for row in self.rows]
        write_csv(folder / f"{self.name}.csv", list(headers.values()), rows)
        title = self.title + (" (demo data)" if demo_notice else "")
        (folder / f"{self.name}.tex").write_text(_longtable(title, self.grid()), encoding="utf-8")

    def _shown(self) -> list[Column]:
        return [column for column in self.columns if any(map(column.has_value, self.rows))]


def columns_by_key(formats: dict[str, str]) -> list[Column]:
    """Return a column for each key, headed by that key and with its format, such as ":.3f"."""
    return [Column(key.replace("_", " "), f"{{{key}{spec}}}") for key, spec in formats.items()]


def write_markdown(path: Path, *paragraphs: str) -> None:
    """Write the paragraphs that are not empty, with a blank line between them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join(filter(None, paragraphs)) + "\n", encoding="utf-8")


def write_csv(path: Path, keys: Sequence[str], rows: Sequence[Row]) -> None:
    path.write_bytes(csv_text(keys, rows).encode())


def csv_text(keys: Sequence[str], rows: Sequence[Row]) -> str:
    """Return the rows under a header of `keys`, with floats to six significant digits."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(keys)
    writer.writerows([_csv_cell(row.get(key)) for key in keys] for row in rows)
    return text.getvalue()


def for_spreadsheet(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula and not _SIGNED_NUMBER.fullmatch(value) else value


def _csv_cell(value: Any) -> Any:
    if _is_absent(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else for_spreadsheet(value)


def _is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _longtable(title: str, grid: _Grid) -> str:
    alignment = "".join("r" if numeric else "l" for numeric in grid.numeric)
    header = [r"\toprule", _latex_row(grid.headers), r"\midrule"]
    lines = [
        rf"\begin{{longtable}}{{{alignment}}}",
        rf"\caption{{{_for_latex(title)}}} \\",
        *header,
        r"\endfirsthead",
        *header,
        r"\endhead",
        *map(_latex_row, grid.cells),
        r"\bottomrule",
        r"\end{longtable}",
    ]
    return "\n".join(lines) + "\n"


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(_for_latex, cells)) + r" \\"


def for_markdown(text: str) -> str:
    """Return text on one line, with all that Markdown would act on escaped."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))


def _for_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)
