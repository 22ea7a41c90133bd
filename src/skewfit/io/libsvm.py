"""LIBSVM text, with its multi-label and Extreme Classification Repository variants."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, repeat, tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from skewfit.errors import InputError, note
from skewfit.io.dataset import LABEL_DTYPE, Dataset, class_names, no_labels
from skewfit.io.reading import ReadOptions, batches
from skewfit.io.text import MAX_FEATURES, content_lines, line_error, read_lines, require_room
from skewfit.models.tabular.schema import Numbered, Schema

_HEADER = re.compile(r"(\d{1,18})\s+(\d{1,18})\s+(\d{1,18})", re.ASCII)
_ROW = re.compile(
    r"""(?: ( [^\s:,]++ (?: \s*+,\s*+ [^\s:,]++ )*+ ) (?: \s++ | $ ) )?  # labels
        (?: qid:\S++\s*+ )?
        ( (?: \d++:[^\s:]++\s*+ )*+ )                                    # features""",
    re.VERBOSE | re.ASCII,
)
_PLAIN_ROW = r"^[-+.0-9]+(,[0-9]+)*( [0-9]+:[-+.0-9eE]+)+$"
_NUMBERS = re.compile(r"[-+.,\d\s]*")
_TELLING_LINES = 5
_BATCH_ROWS = 500


class _Unseen(NamedTuple):
    """The feature indices and labels that the training data lacks, gathered over all blocks."""

    columns: set[int]
    labels: set[int]


@dataclass(frozen=True)
class _Rows:
    """Each row's line number, and the text of its labels and of its features."""

    path: Path
    numbers: list[int]
    labels: list[str]
    features: list[str]

    def error(self, row: Any, cause: str) -> InputError:
        return line_error(self.path, self.numbers[row], cause)


def looks_like_libsvm(text: str) -> bool:
    """Return whether the text has an index:value anywhere near its start, or is only a header."""
    return bool(re.search(r"(^|\s)\d+:\S", text[:65536]) or _HEADER.fullmatch(text.strip()))


def starts_as_libsvm(text: str) -> bool:
    """Return whether one of the first lines is a LIBSVM row or header."""
    for _, line in islice(content_lines(text, comment="#"), _TELLING_LINES):
        match = _ROW.match(line)
        if _HEADER.fullmatch(line) or (match and match[2] and _NUMBERS.fullmatch(match[1] or "")):
            return True
    return False


def read_libsvm(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    """Read a file, whole or in blocks. The features are sparse."""
    (text,) = tee(read_lines(path, options.encoding), 1)
    header, header_line = _header(path, copy(text), options.labelled)
    n_rows, unseen = 0, _Unseen(set(), set())
    lines = _row_lines(text, header_line, partial(_blank_rows, path, options, header, header_line))
    for block in options.blocks(lines, lambda line: len(line[1])):
        rows = _split_lines(path, block)
        n_rows += len(rows.numbers)
        yield _dataset(rows, header, options, unseen)
    if not n_rows:
        raise InputError(f"{path} has a header only, and no rows.")
    if header and header[0] != n_rows:
        raise InputError(f"{path} has {n_rows} rows, but its header says {header[0]}.")
    for what, numbers in zip(("column", "label"), unseen, strict=True):
        if numbers:
            note(f"{path}: ignored {{count}} {what}(s) that the training data lacks.", len(numbers))


def _header(path: Path, text: Iterable[str], labelled: bool) -> tuple[tuple[int, ...], int]:
    """Return the counts of rows, features and labels, and their line. With none, () and 0."""
    number, line = next(content_lines(text, comment="#"), (0, ""))
    if not (match := _HEADER.fullmatch(line.partition("#")[0].rstrip())):
        return (), 0
    n_rows, n_features, n_labels = map(int, match.groups())
    if n_features > MAX_FEATURES:
        raise line_error(path, number, f"the limit is {MAX_FEATURES:,} features.")
    if labelled:
        require_room(path, n_rows, n_labels, "labels")
    return (n_rows, n_features, n_labels), number


def _row_lines(
    text: Iterable[str], header_line: int, find_blank_rows: Callable[[], set[int]]
) -> Iterator[tuple[int, str]]:
    """Yield each row's line number and stripped text."""
    blank_rows = cache(find_blank_rows)  # It reads the file again, so only if a line is blank.
    for number, line in islice(enumerate(text, start=1), header_line, None):
        line = line.strip()
        if not line.startswith("#") and (line or number in blank_rows()):
            yield number, line


def _blank_rows(
    path: Path, options: ReadOptions, header: tuple[int, ...], header_line: int
) -> set[int]:
    """Return the numbers of the blank lines that are rows with neither label nor feature.

    Programs write such a row as a space, or as an empty line. The header's count settles it, if
    there is one. Where every row has a class, a blank line is only a blank line.
    """
    spaced: list[int] = []
    empty: list[int] = []
    n_rows, last, may_lack_labels = 0, 0, options.wanted_task == "multilabel"
    lines = enumerate(read_lines(path, options.encoding), start=1)
    for number, line in islice(lines, header_line, None):
        if not (words := line.split(maxsplit=1)):
            (spaced if line else empty).append(number)
        elif words[0][0] != "#":
            n_rows, last = n_rows + 1, number
            may_lack_labels = may_lack_labels or "," in words[0] or ":" in words[0]
    inner = [number for number in empty if number < last]
    if header:
        n_blank = header[0] - n_rows
        if n_blank == len(spaced):
            return set(spaced)
        return set((spaced + empty)[:n_blank] if n_blank >= len(spaced + inner) else ())
    if not may_lack_labels or (options.labelled and options.wanted_task == "multiclass"):
        return set()
    if spaced:
        what = "{count} line(s) of only spaces for rows with neither label nor feature"
        note(f"{path}: took {what}. To skip such a line, leave it empty.", len(spaced))
    if inner:
        advice = "If one is a row with neither label nor feature, put a space on it"
        note(f"{path}: skipped {{count}} empty line(s). {advice}.", len(inner))
    return set(spaced)


def _dataset(
    rows: _Rows, header: tuple[int, ...], options: ReadOptions, unseen: _Unseen
) -> Dataset:
    X, base = _features(rows, header, options.like, unseen.columns)
    names = Numbered(range(base, base + X.shape[1]))
    if not options.labelled:
        return Dataset(X, no_labels(X.shape[0]), "multiclass", names, [])
    distinct = dict.fromkeys(rows.labels)
    several = bool(header) or any("," in labels or not labels for labels in distinct)
    if options.wanted_task == "multilabel" or (several and not options.wanted_task):
        y, label_names = _label_matrix(rows, header, options.like, unseen.labels)
        return Dataset(X, y, "multilabel", names, label_names)
    classes = {label: _integer(rows, label, label) for label in distinct}
    y = np.fromiter(map(classes.__getitem__, rows.labels), np.int64)
    return Dataset(X, y, "multiclass", names, class_names(y))


def _split_lines(path: Path, lines: Iterable[tuple[int, str]]) -> _Rows:
    """Split each row into its labels and its features."""
    rows, lines = _Rows(path, [], [], []), iter(lines)
    while batch := list(islice(lines, _BATCH_ROWS)):
        numbers, texts = zip(*batch, strict=True)
        rows.numbers.extend(numbers)
        # Arrow finds the plain rows, many times faster than `re` can take one apart.
        plain = pc.match_substring_regex(pa.array(texts, pa.large_string()), _PLAIN_ROW)
        for (number, line), is_plain in zip(batch, np.asarray(plain).tolist(), strict=True):
            labels, _, features = line.partition(" ") if is_plain else _parts(path, number, line)
            rows.labels.append(labels)
            rows.features.append(features)
    return rows


def _parts(path: Path, number: int, line: str) -> tuple[str, str, str]:
    """Return an unusual row's labels, a space and its features, as `str.partition` would."""
    line = line.partition("#")[0].rstrip()
    match = _ROW.match(line)
    if not match or match.end() < len(line):
        rest = line[match.end() if match else 0 :][:30]
        cause = f"expected index:value, but found {rest!r}. Is the row cut off?"
        raise line_error(path, number, cause)
    return match[1] or "", " ", match[2]


def _features(
    rows: _Rows, header: tuple[int, ...], like: Schema | None, unseen: set[int]
) -> tuple[Any, int]:
    """Return the feature matrix, and the index of its first column."""
    counts = list(map(str.count, rows.features, repeat(":")))
    row_of = np.repeat(np.arange(len(counts)), counts)
    indices, values = _pairs(rows).T
    if (huge := indices > MAX_FEATURES).any():
        cause = f"index {indices[huge][0]:.0f} is beyond the limit of {MAX_FEATURES:,} features."
        raise rows.error(row_of[huge.argmax()], cause)
    indices, largest = indices.astype(np.int32), int(indices.max(initial=0))

    if like is not None and isinstance(like.feature_names, Numbered):
        base, width = like.feature_names.numbers.start, len(like.feature_names)
    elif header:
        base, width = int(largest == header[1] and indices.all()), header[1]
    else:
        base = int(indices.all())
        width = largest + 1 - base
    if not width:
        raise InputError(f"{rows.path} has no feature in any row.")
    known = (indices >= base) & (indices < base + width)
    if not known.all():
        if like is None:
            cause = f"index {indices[~known][0]} is beyond the header's {width} features."
            raise rows.error(row_of[known.argmin()], cause)
        unseen.update(np.unique(indices[~known]).tolist())
        indices, values, row_of = indices[known], values[known], row_of[known]

    starts = row_of.searchsorted(np.arange(len(counts) + 1)).astype(np.int32)
    X = sparse.csr_array((values.copy(), indices - base, starts), (len(counts), width))
    X.sum_duplicates()
    if X.nnz < len(values):
        repeats = np.bincount(row_of, minlength=len(counts)) > np.diff(X.indptr)
        raise rows.error(repeats.argmax(), "an index occurs twice.")
    X.eliminate_zeros()
    return X, base


def _pairs(rows: _Rows) -> NDArray[np.float64]:
    """Return every index and its value, in two columns."""
    parts, done = [], 0
    for batch in batches(rows.features, len):
        if (pairs := _numbers(batch)) is None:
            row = next(i for i, features in enumerate(batch) if _numbers([features]) is None)
            odd = next(pair for pair in batch[row].split() if _numbers([pair]) is None)
            raise rows.error(done + row, f"the value in {odd!r} is not a finite number.")
        parts.append(pairs)
        done += len(batch)
    return np.concatenate(parts)


def _numbers(features: list[str]) -> NDArray[np.float64] | None:
    text = " ".join(features).replace(":", " ").strip()
    words = pc.ascii_split_whitespace(pa.array([text] if text else [], pa.large_string())).flatten()
    try:
        pairs = words.cast(pa.float64()).to_numpy().reshape(-1, 2)
    except ValueError:
        return None
    return pairs if np.isfinite(pairs).all() else None


def _label_matrix(
    rows: _Rows, header: tuple[int, ...], like: Schema | None, unseen: set[int]
) -> tuple[NDArray[Any], Numbered]:
    entries = [
        (row, _integer(rows, labels, label))
        for row, labels in enumerate(rows.labels)
        if labels
        for label in labels.split(",")
    ]
    row_of, ids = np.array(entries, dtype=np.int64).reshape(-1, 2).T
    if (ids < 0).any():
        row = next((row for row, labels in enumerate(rows.labels) if not labels), None)
        if row is not None and not any("," in labels for labels in rows.labels):
            raise rows.error(row, "the row has no class.")
        raise rows.error(row_of[ids.argmin()], "a label of a multi-label row cannot be negative.")

    if like is not None and isinstance(like.label_names, Numbered):
        numbers = like.label_names.numbers
    elif header:
        base = int(ids.all() and ids.max(initial=0) == header[2])
        numbers = range(base, base + header[2])
    else:
        numbers = range(int(ids.all()), int(ids.max(initial=0)) + 1)
    require_room(rows.path, len(rows.labels), numbers.stop - numbers.start, "labels")
    known = (ids >= numbers.start) & (ids < numbers.stop)
    if not known.all():
        if like is None:
            cause = f"label {ids[~known][0]} is beyond the header's {len(numbers)} labels."
            raise rows.error(row_of[known.argmin()], cause)
        unseen.update(ids[~known].tolist())
    y = np.zeros((len(rows.labels), len(numbers)), dtype=LABEL_DTYPE)
    y[row_of[known], ids[known] - numbers.start] = 1
    return y, Numbered(numbers)


def _integer(rows: _Rows, labels: str, label: str) -> int:
    """Return one label as a number. An error finds its row by `labels`, the row's whole list."""
    try:
        number = float(label)
    except ValueError:
        number = math.nan
    if not (number.is_integer() and abs(number) < 2**53):
        cause = f"the label {label!r} is not one whole number."
        raise rows.error(rows.labels.index(labels), cause)
    return int(number)
