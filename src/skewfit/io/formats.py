"""Telling a file's format from its content, and opening it as a table."""

import re
from collections.abc import Callable
from pathlib import Path

from skewfit.errors import InputError, without_notes
from skewfit.io import records
from skewfit.io.cells import Table
from skewfit.io.delimited import DELIMITERS, Delimited
from skewfit.io.libsvm import looks_like_libsvm, starts_as_libsvm
from skewfit.io.parquet import MAGIC, ParquetTable, parts_in
from skewfit.io.reading import ReadOptions, plain
from skewfit.io.text import byte_chunks, read_bytes, read_lines, text_pieces
from skewfit.io.workbook import Worksheet, is_workbook

FORMATS = {
    "arff": "ARFF",
    "libsvm": "LIBSVM",
    "matlab": "MATLAB",
    "csv": "CSV",
    "tsv": "TSV",
    "space-delimited": "space-delimited text",
    "parquet": "Parquet",
    "xlsx": "an Excel workbook",
    "jsonl": "JSON Lines",
    "json": "a JSON array",
    "fasttext": "fastText",
    "semeval": "SemEval XML",
    "three-line": "three-line $T$ text",
    "coco": "COCO JSON",
    "images": "images",
}
IMAGE_COLUMNS = ("image", "image_path", "image_name", "file", "filename", "file_name", "path")
IMAGE_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".ppm",
}
PLACEHOLDER = "$T$"
"""What stands for the term in a three-line file of aspects."""
_DELIMITED = ("csv", "tsv", "space-delimited")
_TABLES = (*_DELIMITED, "parquet", "xlsx", "jsonl", "json", "fasttext", "frame")
_BINARY = ("matlab", "parquet", "xlsx", "frame")
# The formats that can use each option.
_USERS = {
    **dict.fromkeys(("labels", "id", "ignore", "categorical", "numeric"), (*_TABLES, "arff")),
    "text": _TABLES,
    "aspect": _TABLES,
    "header": (*_DELIMITED, "xlsx"),
    "sheet": ("xlsx",),
    "encoding": [name for name in FORMATS if name not in _BINARY],
}
_ARFF_KEYWORD = re.compile(r"^[ \t]*@(relation|attribute)\b", re.IGNORECASE | re.MULTILINE)
_COCO_KEY = re.compile(
    r'"(images|annotations|categories|licenses)"\s*:\s*\[\s*[{\]]|"info"\s*:\s*{'
)
_OPENING = 2**16


def format_of(path: Path, encoding: str | None = None) -> str:
    """Return the file's format, as a key of `FORMATS`."""
    if path.is_dir():
        return "parquet" if parts_in(path) else "images"
    if is_photograph(path) and path.is_file():
        return "images"
    start, suffixes = next(byte_chunks(path), b""), [suffix.lower() for suffix in path.suffixes]
    # A CSV's first name may start as a binary format does.
    is_binary = ".csv" not in suffixes or b"\0" in start[:512]
    if start.startswith((b"MATLAB", MAGIC)) and is_binary:
        return "parquet" if start.startswith(MAGIC) else "matlab"
    if start.startswith(b"PK\x03\x04"):
        if is_workbook(read_bytes(path)):
            return "xlsx"
        raise InputError(f"{path} is a ZIP of several files. Unpack it, or save it as CSV.")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or encrypted workbook. Save it as .xlsx or as CSV.")
    with without_notes():  # Its reader gives them.
        opening = next(text_pieces(path, encoding), "").lstrip()
    named = {".csv", ".tsv", ".arff"}.intersection(suffixes)
    return _text_format(opening, max(named)[1:] if named else None)


def is_photograph(path: Path) -> bool:
    """Return whether a file's name is that of an image, and not hidden."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def open_table(path: Path, options: ReadOptions) -> Table | None:
    """Return the table that a file holds, or None if its format is not one of tables."""
    name = options.format or format_of(path, options.encoding)
    if name not in OPENERS:
        return None
    refuse_unusable_options(path, options, name)
    return OPENERS[name](path, options)


def _text_format(opening: str, named: str | None) -> str:
    """Tell a text format from its first lines. The file's ending settles only what they cannot."""
    first, _, rest = opening.partition("\n")
    if _ARFF_KEYWORD.match(opening) or (not named and _ARFF_KEYWORD.search(opening)):
        return "arff"
    if re.match(r'\{\s*"', opening) and (not named or first.rstrip().endswith("}")):
        # Inside one JSON document, a comma would stand between the two objects.
        if re.search(r"\}[ \t]*\n\s*\{", opening) or re.match(r'\s*\{\s*"', rest):
            return "jsonl"
        return "coco" if _COCO_KEY.search(opening) or rest.strip() else "jsonl"
    if re.match(r'\[\s*(\{\s*["}]|\[\s*\[)', opening) or (not named and _is_an_array(opening)):
        return "json"
    if records.looks_like_fasttext(opening):
        return "fasttext"
    if named:
        return named
    lines = [line for line in opening[:_OPENING].split("\n") if line.strip()]
    if PLACEHOLDER in first or _are_sentences_in_threes(lines[:30]):
        return "three-line"
    if opening.startswith(("<", "{")) and not re.match(r"<=|<\d", opening):
        return "semeval" if opening[0] == "<" else "coco"
    has_delimiter = any(mark in opening[:_OPENING] for mark in DELIMITERS)
    # A header or a timestamp is no LIBSVM row, whatever colons the lines below it have.
    is_table = re.match(r"[^\W\d][^:]*$|\d{4}-\d\d-\d\d", first)
    if (
        not is_table
        and looks_like_libsvm(opening)
        and (starts_as_libsvm(opening) or not has_delimiter)
    ):
        return "libsvm"
    return "csv" if has_delimiter else "space-delimited"


def _are_sentences_in_threes(lines: list[str]) -> bool:
    marked = [number for number, line in enumerate(lines) if PLACEHOLDER in line]
    return (
        bool(marked) and all(number % 3 == 0 for number in marked) and " " not in lines[2].strip()
    )


def _is_an_array(opening: str) -> bool:
    return opening.startswith("[") and (opening.rstrip().endswith("]") or opening[1:2] in "[\n")


def refuse_unusable_options(path: Path, options: ReadOptions, name: str) -> None:
    """Raise InputError for an option that the format of this name cannot use."""
    for option, users in _USERS.items():
        if name not in users and getattr(options, option) not in (None, (), []):
            what = f"is read as {FORMATS[name]}" if name in FORMATS else "is no file"
            if option in ("header", "sheet", "encoding") or name == "arff":
                raise InputError(f"{path} {what}, so it cannot take {option}= (--{option}).")
            raise InputError(f"{path} {what}, so its labels and columns cannot be chosen.")


def _expected_names(options: ReadOptions) -> list[str]:
    """Return names that the header should have, by which it can be told from a title or data."""
    like, labels = options.like, options.labels
    names = [*options.text, *options.numeric, *filter(None, [options.aspect, options.id])]
    if options.wanted_task in ("aspects", "images"):
        names += ["text", "aspect", *IMAGE_COLUMNS]
    elif like and like.layout:
        names += [column.name for column in like.layout.columns]
    if not isinstance(labels, int):
        names += labels or ()
    return [name for name in names if not name.isdigit()]


def _delimited(path: Path, options: ReadOptions) -> Table:
    layout = options.like and not options.labelled and options.like.layout
    if layout and list(layout.label_columns) == [records.FASTTEXT_LABELS] and not options.header:
        # fastText's rows to be predicted are bare lines, unless the first is a header.
        first = next(read_lines(path, options.encoding), "")
        if "text" not in (plain(cell.strip('" ')) for cell in re.split(f"[{DELIMITERS}]", first)):
            return records.fasttext(path, options)
    if (table := Delimited.find(path, _expected_names(options), options)) is None:
        raise InputError(
            f"{path} is not ARFF, LIBSVM or MATLAB, nor a table with a header and two columns. "
            f"It starts with {next(text_pieces(path, options.encoding), '').lstrip()[:40]!r}."
        )
    return table


OPENERS: dict[str, Callable[[Path, ReadOptions], Table]] = {
    **dict.fromkeys(_DELIMITED, _delimited),
    "parquet": lambda path, options: ParquetTable(path, options.in_blocks),
    "xlsx": lambda path, options: Worksheet(path, _expected_names(options), options),
    "jsonl": records.json_lines,
    "json": records.json_array,
    "fasttext": records.fasttext,
}
