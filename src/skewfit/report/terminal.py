"""Laying out users' text and tables for a terminal."""

from skewfit.report.table import Table

_LONGEST_NAME = 40
_LINES_AT_EACH_END = 8
_BAR_LENGTH = 20


def table_text(table: Table | None, heading: str = "", *, whole: bool = False) -> str:
    """Return a table in aligned columns, under its title. A long one shows only its two ends."""
    if table is None or not table.rows:
        return ""
    headers, numeric, cells = table.grid()
    rows = [[shortened(" ".join(cell.split())) for cell in row] for row in (headers, *cells)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [
        f"{'>' if right else '<'}{width}" for right, width in zip(numeric, widths, strict=True)
    ]
    header, *lines = ("  " + "  ".join(map(format, row, specs)).rstrip() for row in rows)
    return "\n".join(
        [heading or f"{table.title}:", header, *(lines if whole else both_ends(lines))]
    )


def both_ends(lines: list[str]) -> list[str]:
    """Return the first and last few of many lines, with a count of those between."""
    n_hidden, n_kept = len(lines) - 2 * _LINES_AT_EACH_END, _LINES_AT_EACH_END
    return [*lines[:n_kept], f"  ({n_hidden:,} more)", *lines[-n_kept:]] if n_hidden > 1 else lines


def paragraphs(*parts: str) -> str:
    """Join the parts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, parts))


def printable(text: str) -> str:
    """Return a user's text without the control codes that a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def shortened(name: str, most: int = _LONGEST_NAME) -> str:
    """Return a name as one short line. Its end is kept, as long names often differ only there."""
    name, tail = printable(name), most // 3
    return name if len(name) <= most else f"{name[: most - tail - 1]}…{name[-tail:]}"


def with_bar(effect: float, largest: float) -> str:
    """Return a signed number, and a bar of its size beside the largest."""
    bar = ("+" if effect > 0 else "-") * round(_BAR_LENGTH * abs(effect) / largest)
    return f"{effect:+.3f} {bar}"
