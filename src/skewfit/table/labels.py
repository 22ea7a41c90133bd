"""What a table's label columns say: a class, a list of labels, or a flag for each label."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from skewfit.errors import InputError, note, some_of
from skewfit.io.cells import (
    NESTED,
    NO_CLASS,
    TEXT,
    Sheet,
    as_text,
    factorise,
    fits,
    is_among,
    is_list,
    trimmed,
)
from skewfit.io.dataset import LABEL_DTYPE, Dataset, class_names
from skewfit.io.reading import LIST_NAMES, ReadOptions, plain
from skewfit.io.text import require_room
from skewfit.models.tabular.columns import FALSE, TRUE, flag_spellings, name_key
from skewfit.models.tabular.schema import Task
from skewfit.table.lists import Key, has_separator, split_lists
from skewfit.table.numbers import parse_flags, parse_numbers

_FEW_LISTS = 0.03  # A class such as U/A may have a separator in it.
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})")
_FLAGS = {"1": 1, "true": 1, "0": 0, "false": 0, "-1": 0}


class ParsedLabels(NamedTuple):
    y: Any
    task: Task
    names: Sequence[str]


class _LabelColumn(NamedTuple):
    """One label column, by its distinct values."""

    values: list[str]
    codes: NDArray[np.intp]
    lists: list[list[str]] | None
    """Each value's items, or None if the values are classes."""
    is_guess: bool
    missing: NDArray[np.bool_]
    """The values that say that the label is not known."""


def read_labels(
    sheet: Sheet, positions: list[int], options: ReadOptions, holds_lists: bool = False
) -> ParsedLabels:
    """Read label columns, and raise InputError at a row whose label is not known.

    `holds_lists` says that the file itself stores the one label column as lists. For the task
    "images", one column gives a matrix too, even if it holds one class a row.
    """
    if _are_flags(sheet, positions, options):
        y = np.column_stack([_flags(sheet, position) for position in positions])
        return ParsedLabels(y, "multilabel", [sheet.names[position] for position in positions])
    (position,) = positions
    column = _parse(sheet, position, options, holds_lists)
    what = "a class" if column.lists is None else "its labels"
    sheet.refuse(position, column.missing[column.codes], f"but every row needs {what}.")
    if column.lists is None:
        return _classes(sheet, position, column, options)
    y, names = _by_position(sheet, position, column, options) or _by_name(
        sheet, position, column, options
    )
    return ParsedLabels(y, "multilabel", names)


def unlabelled_rows(
    sheet: Sheet, positions: list[int], options: ReadOptions, holds_lists: bool = False
) -> NDArray[np.bool_]:
    """Return the rows whose label is not known. An empty list of labels is known."""
    if not _are_flags(sheet, positions, options):
        column = _parse(sheet, positions[0], options, holds_lists)
        return column.missing[column.codes] | sheet.blank_rows()
    flags = [_flag_values(sheet, position) for position in positions]
    gaps = np.array([np.isnan(values) & ~stray for values, stray in flags])
    # In a column that has no 0, an empty cell may mean 0. Reading the column refuses it.
    has_zeros = np.array([(values == 0).any() for values, _ in flags])
    return gaps[has_zeros].any(axis=0) | (gaps.all(axis=0) & has_zeros.any())


def class_key(name: str) -> str:
    """Return what all spellings of a class have in common. A last full stop does not count."""
    return name_key(name.removesuffix(".") or name)


def merge_spellings(where: str, counts: Mapping[str, int], options: ReadOptions) -> dict[str, str]:
    """Map each name to its spelling in the training data, or else to its commonest, and say so.

    `counts` has the rows of each name, and `where` starts the note.
    """
    if options.exact_names:
        return {name: name for name in counts}
    known = set(options.like.label_names) if options.like else set()
    by_use = [*sorted(known), *sorted(counts, key=lambda name: (-counts[name], name))]
    chosen = {class_key(name): name for name in reversed(by_use)}
    merged = {name: name if name in known else chosen[class_key(name)] for name in counts}
    if changed := sorted(name for name in counts if merged[name] != name):
        pairs = some_of([f"{name!r} as {merged[name]!r}" for name in changed])
        note(
            f"{where}: read {pairs}, in {{count}} row(s). "
            "exact_names=True (--exact-names) keeps such spellings apart.",
            sum(counts[name] for name in changed),
        )
    return merged


def tidied_classes(y: Any, options: ReadOptions) -> tuple[Any, NDArray[np.bool_]]:
    """Return classes that were given in Python as a file's would be read, and which are known."""
    if y.ndim == 2 or not isinstance(y[0], str):
        return y, np.ones(len(y), dtype=bool)
    names, codes, counts = np.unique(y.astype(str), return_inverse=True, return_counts=True)
    is_known = ~is_among(trimmed(pa.array(names, TEXT)), NO_CLASS)
    is_known |= 2 * counts[~is_known].sum() >= len(y)
    if n_unknown := counts[~is_known].sum():
        note("y: left out {count} row(s) with no label.", n_unknown)
    n_rows = dict(zip(names[is_known].tolist(), counts[is_known], strict=True))
    merged = merge_spellings("y", n_rows, options)
    classes = np.array([merged.get(name, name) for name in names.tolist()], y.dtype)
    return classes[codes], is_known[codes]


def with_labels_of(data: Dataset, names: Sequence[str]) -> Dataset:
    """Return the data with the training data's labels, matched by name. An absent one is all 0."""
    columns = {name: column for column, name in enumerate(data.label_names)}
    if not columns.keys() & set(names):
        raise InputError(f"{data.source} does not have the labels of the training data.")
    if unseen := sorted(map(repr, columns.keys() - set(names))):
        what = f"{len(unseen)} label(s) that the training data lacks"
        note(f"{data.source}: ignored {what}: {some_of(unseen)}.")
    y = np.pad(data.y, ((0, 0), (0, 1)))[:, [columns.get(name, -1) for name in names]]
    return replace(data, y=y, label_names=names)


def _are_flags(sheet: Sheet, positions: list[int], options: ReadOptions) -> bool:
    like = options.like
    if len(positions) > 1 or not like or like.task == "multiclass":
        return len(positions) > 1
    return list(like.label_names) == [sheet.names[positions[0]]]


def _flag_values(sheet: Sheet, position: int) -> tuple[Any, Any]:
    values, stray, *_ = parse_flags(sheet.columns[position])
    if np.isnan(values).any() and not (values == 0).any():  # A column of yes and none.
        values[is_among(sheet.text(position), ("none",))] = 0
    return values, stray


def _flags(sheet: Sheet, position: int) -> Any:
    values, _ = _flag_values(sheet, position)
    sheet.refuse(position, np.isnan(values), "but a label must be 0/1, ±1, true/false or yes/no.")
    return values.astype(LABEL_DTYPE)


def _parse(sheet: Sheet, position: int, options: ReadOptions, holds_lists: bool) -> _LabelColumn:
    cells, name, task = sheet.columns[position], sheet.names[position], options.wanted_task
    if cells.type == NESTED:
        raise InputError(f"{sheet.path}: the column {name!r} holds records or bytes, not labels.")
    if is_list(cells) and task != "multiclass":
        return _stored_lists(cells)
    distinct, codes = factorise(as_text(cells) if is_list(cells) else cells)
    values, found = distinct.to_pylist(), None
    known = options.like.label_names if options.like else ()
    missing = is_among(distinct, NO_CLASS) & [value not in known for value in values]
    if task != "multiclass":
        key: Key = str if options.exact_names else cache(class_key)
        usable = ["" if gap else value for value, gap in zip(values, missing, strict=True)]
        found = split_lists(
            usable,
            key,
            known=known,
            is_expected=holds_lists or task is not None or plain(name) in LIST_NAMES,
            is_asked=holds_lists or task == "multilabel",
        )
        if found and found.is_guess and not task:
            several = np.array([len(items) > 1 for items in found.items])
            found = None if several[codes].mean() < _FEW_LISTS else found
        if not found and task == "images":
            return _LabelColumn(
                values, codes, [[v] * bool(v) for v in usable], False, missing & False
            )
    if found:
        nested = fits(distinct, r"""^\[\s*(\[|\{\s*['"])""")
        sheet.refuse(position, nested[codes], "but labels cannot be lists inside a list.")
        return _LabelColumn(values, codes, *found, missing & ~is_among(distinct, ("",)))
    # Among numbers or flags, as R and databases write them, these cannot be classes.
    gaps = is_among(distinct, ("na", "null"))
    others = distinct.filter(~(missing | gaps))
    if (fits(others, r"^[-+]?[\d.]+$") | is_among(others, TRUE + FALSE)).all():
        missing = missing | gaps
    return _LabelColumn(values, codes, None, False, missing)


def _stored_lists(cells: Any) -> _LabelColumn:
    """Keep each item of a Parquet or JSON list whole."""
    items = as_text(pc.list_flatten(cells)).to_pylist()
    ends = np.cumsum(np.asarray(pc.list_value_length(cells).fill_null(0))).tolist()
    places: dict[tuple[str, ...], int] = {}
    codes = [
        places.setdefault(tuple(items[start:end]), len(places))
        for start, end in zip([0, *ends], ends, strict=False)
    ]
    lists = [list(filter(None, some)) for some in places]
    missing = np.zeros(len(lists), dtype=bool)
    return _LabelColumn(list(map(";".join, lists)), np.array(codes, np.intp), lists, False, missing)


def _classes(
    sheet: Sheet, position: int, column: _LabelColumn, options: ReadOptions
) -> ParsedLabels:
    """Return whole numbers as integers, and anything else as it is written."""
    name, like, values = sheet.names[position], options.like, column.values
    where = f"{sheet.path}, column {name!r}"
    if not options.wanted_task and (n_rows := _rows_with(column, map(has_separator, values))):
        note(
            f"{where}: took {{count}} value(s) with ';' or '|' for classes, as their parts occur "
            "nowhere else. task='multilabel' (--task) reads them as lists.",
            n_rows,
        )
    known = like.label_names if like else ()
    flags = flag_spellings(known)  # A spreadsheet writes yes back as TRUE, which needs no note.
    values = [value if value in known else flags.get(name_key(value), value) for value in values]
    keys = [name_key(value) for value in values]
    is_whole = all(map(_WHOLE.fullmatch, [*keys, *known]))
    has_twins = len(set(keys)) < len(keys)
    if is_whole and not (has_twins and options.exact_names):
        if has_twins:
            merge_spellings(where, _counts(column, [[value] for value in values]), options)
        y = np.array(list(map(int, keys)), dtype=np.int64)[column.codes]
        return ParsedLabels(
            y, "multiclass", [str(number) for number in sorted(set(map(int, keys)))]
        )
    merged = merge_spellings(where, _counts(column, [[value] for value in values]), options)
    classes = np.array([merged[value] for value in values], dtype=object)
    return ParsedLabels(classes[column.codes], "multiclass", class_names(classes))


def _by_position(
    sheet: Sheet, position: int, column: _LabelColumn, options: ReadOptions
) -> tuple[Any, Sequence[str]] | None:
    """Read lists such as [0, 1, 0] as a flag for each label, or return None if they name labels."""
    assert column.lists is not None
    keys = {item: name_key(item) for items in column.lists for item in items}
    lists = [[keys[item] for item in items] for items in column.lists]
    lengths = np.array(list(map(len, lists)))[column.codes]
    known = options.like.label_names if options.like else ()
    repeats = [len(set(items)) < len(items) for items in lists]
    width = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    is_even = width > 1 and np.isin(lengths, (0, width)).all()
    if not set(keys.values()) <= set(_FLAGS):
        numbers = parse_numbers(pa.array(list(keys), TEXT), ".").values
        are_shares = ((numbers >= 0) & (numbers <= 1)).all()
        if is_even and not np.isnan(numbers).any() and (are_shares or np.mean(repeats) > 0.5):
            expected = "but a number for each label must be 0 or 1."
            odd = np.array([not set(items) <= set(_FLAGS) for items in lists])
            sheet.refuse(position, odd[column.codes], expected)
        return None
    could_be_ids = not (known and set(keys.values()).isdisjoint(map(name_key, known)))
    if not any(repeats) and (not is_even or (known and could_be_ids)):
        return None
    width = len(known) or width
    sheet.refuse(
        position, lengths != width, f"but every row needs a flag for each of {width} labels."
    )
    y = np.array([[_FLAGS[item] for item in items] for items in lists], dtype=LABEL_DTYPE)
    return y[column.codes], known or [f"{sheet.names[position]}_{i}" for i in range(width)]


def _by_name(
    sheet: Sheet, position: int, column: _LabelColumn, options: ReadOptions
) -> tuple[Any, Sequence[str]]:
    assert column.lists is not None
    where = f"{sheet.path}, column {sheet.names[position]!r}"
    if column.is_guess:
        several = [len(items) > 1 for items in column.lists]
        note(
            f"{where}: read {{count}} value(s) such as {column.values[several.index(True)]!r} as "
            "lists of labels. task='multiclass' (--task) keeps them whole.",
            _rows_with(column, several),
        )
    counts = _counts(column, column.lists)
    merged = merge_spellings(where, counts, options)
    names = options.like.label_names if options.like else sorted(set(merged.values()))
    if not names:
        raise InputError(f"{sheet.path} has no label in any row.")
    places = {name: place for place, name in enumerate(names)}
    if unseen := sorted(set(merged.values()).difference(places)):
        note(
            f"{sheet.path}: ignored {len(unseen)} label(s) that the training data lacks: "
            f"{some_of(list(map(repr, unseen)))}."
        )
    require_room(sheet.path, len(sheet), len(names), "labels")
    y = np.zeros((len(column.lists), len(names)), dtype=LABEL_DTYPE)
    for row, items in enumerate(column.lists):
        y[row, [places[merged[item]] for item in items if merged[item] in places]] = 1
    return y[column.codes], names


def _counts(column: _LabelColumn, lists: Sequence[Sequence[str]]) -> Counter[str]:
    """Return the number of rows that have each item."""
    counts: Counter[str] = Counter()
    for items, n_rows in zip(lists, np.bincount(column.codes).tolist(), strict=True):
        for item in set(items):
            counts[item] += n_rows
    return counts


def _rows_with(column: _LabelColumn, chosen: Any) -> int:
    return int(np.fromiter(chosen, dtype=bool)[column.codes].sum())
