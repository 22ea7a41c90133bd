"""From a table's cells to its labels, its ids, and columns that are ready to be encoded."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pandas.api.types import is_integer_dtype

from skewfit.errors import InputError, note, some_of
from skewfit.io.cells import NESTED, Cells, Sheet, Table, is_among, is_text
from skewfit.io.dataset import Dataset, Ids, no_labels
from skewfit.io.frames import FrameTable
from skewfit.io.reading import Names, ReadOptions, plain
from skewfit.models.tabular.columns import FALSE, TRUE, Category, Column, Layout, Number, Text
from skewfit.models.tabular.schema import Schema
from skewfit.table.kinds import IDENTIFIERS, ROW_NUMBERS, Kind, is_id, kind_of
from skewfit.table.labels import ParsedLabels, read_labels, unlabelled_rows
from skewfit.table.metadata import ALSO_FEATURES, find_metadata, read_metadata
from skewfit.table.numbers import decimal_mark
from skewfit.table.roles import find_labels
from skewfit.table.values import read_column

_OVERRIDE = "numeric=, categorical= or text= (--numeric, --categorical, --text)"


def read_table(table: Table, options: ReadOptions) -> Iterator[Dataset]:
    """Yield the rows with X as a DataFrame of floats and strings, and each column's kind.

    Nothing is learnt from them. In blocks, the first block decides the kinds for all.
    """
    data, layout = None, None
    for sheet in _blocks(table, options):
        if block := _read(table, _with_named_columns(table, sheet), options, layout):
            data, layout = block, block.layout
            options = replace(options, id=data.ids.name if data.ids else None)
            yield data
    if data is None:
        raise InputError(f"{table.path} has a header only, and no rows that can be used.")


def read_frame(frame: pd.DataFrame, options: ReadOptions) -> Dataset:
    """Read a DataFrame as its Parquet file would be read."""
    (data,) = read_table(frame_table(frame, options), replace(options, in_blocks=False))
    return data


def frame_table(frame: pd.DataFrame, options: ReadOptions) -> Table:
    """Return a DataFrame as a table, with any levels of its index that `options` names."""
    like = options.like
    features = [column.name for column in like.layout.columns] if like and like.layout else []
    ids = [name for name in (options.id, like.id_name if like else None) if name]
    return FrameTable(numbered_as_in(like, frame), {*ids, *features})


def numbered_as_in(like: Schema | None, frame: pd.DataFrame) -> pd.DataFrame:
    """Number a DataFrame's columns from 1, if they are those of a training file with no header.

    pandas numbers the columns of such a file from 0, so each would be taken for its neighbour.
    """
    if not (like and like.layout and is_integer_dtype(frame.columns) and 0 in frame.columns):
        return frame
    labels = like.layout.label_columns
    names = [*labels, like.id_name or "1", *(column.name for column in like.layout.columns)]
    is_from_one = labels and all(name.isdecimal() and name != "0" for name in names)
    return frame.set_axis(frame.columns + 1, axis=1) if is_from_one else frame


def _blocks(table: Table, options: ReadOptions) -> Iterator[Sheet]:
    if options.in_blocks:
        for sheet in table.sheets():
            for rows in options.blocks(range(len(sheet)), lambda _: len(table.names)):
                assert isinstance(rows, list)
                yield sheet.take(slice(rows[0], rows[-1] + 1))
    elif sheets := list(table.sheets()):
        yield Sheet.joined(sheets)


def _with_named_columns(table: Table, sheet: Sheet) -> Sheet:
    """Name the columns that have no name, but drop those that a line's last delimiter makes.

    A column that a join has repeated counts once.
    """
    kept: dict[str, Cells] = {}
    for position, (name, cells) in enumerate(zip(sheet.names, sheet.columns, strict=True)):
        if not name and pc.any(pc.not_equal(sheet.text(position), "")).as_py():
            name = f"column {position + 1}" if position or "row" in sheet.names else "row"
            while name in sheet.names:
                name += "'"
        if name in kept and not (cells.equals(kept[name]) or is_id(sheet, position, table)):
            table.refuse_repeats([name])
        if name:
            kept.setdefault(name, cells)
    return replace(sheet, names=list(kept), columns=list(kept.values()))


def _read(
    table: Table, sheet: Sheet, options: ReadOptions, earlier: Layout | None
) -> Dataset | None:
    """Read one block, or return None if none of its rows can be used."""
    names, like = Names(sheet.path, sheet.names), options.like
    known = earlier.columns if earlier else like and columns_of(like, names)
    columns = {names.require(c.name, "a feature of the training data"): c for c in known or ()}
    ignored = [] if like else names.matching(options.ignore, "a column to ignore")
    metadata = find_metadata(names, options)
    ignored += [at for role, at in metadata.items() if like or role not in ALSO_FEATURES]
    forced = {} if known else _forced_columns(sheet, options)
    targets = _given_labels(table, sheet, options, earlier)
    identity = _find_id(table, sheet, options, {*columns, *targets, *ignored, *forced})
    for role in (role for role, position in metadata.items() if position in targets):
        raise InputError(f"{sheet.path}: the {role} column cannot be a label as well.")
    taken = {*columns, *ignored} | ({identity} if identity is not None else set())
    if options.labelled and not targets:
        targets = find_labels(table, sheet, options, taken)
    rest = [i for i in range(len(sheet.names)) if i not in taken and i not in targets]
    sheet.prepare_numbers(columns or rest)
    numeric = [*(columns or rest), *metadata.values()]
    mark = decimal_mark(sheet, numeric, table.has_semicolons)

    if not known:
        kinds = {i: forced.get(i) or kind_of(sheet, i, table, mark) for i in rest}
        # An id that only its name gave away is reported with the other columns that are left out.
        if identity is not None and not options.id and plain(sheet.names[identity]) != "id":
            kinds = dict(sorted({**kinds, identity: Kind(None, IDENTIFIERS)}.items()))
        columns, unique = _features(sheet, kinds)
        identity = unique if identity is None else identity
    elif like and options.labelled and rest and not earlier:
        note(
            f"{sheet.path}: ignored {len(rest)} column(s) that the training data lacks: "
            f"{some_of([sheet.names[position] for position in rest])}."
        )

    labels = ParsedLabels(no_labels(len(sheet)), options.wanted_task or "multiclass", [])
    positions = None
    if options.labelled:
        is_list = sheet.names[targets[0]] in table.list_columns
        if (is_kept := _labelled_rows(sheet, targets, options, is_list)) is not None:
            sheet, positions = sheet.take(is_kept), np.flatnonzero(is_kept)
        if not len(sheet):
            return None
        labels = read_labels(sheet, targets, options, is_list)
    if options.exact_names:
        columns |= {i: replace(c, exact=True) for i, c in columns.items() if type(c) is Category}
    read = _read_columns(table, sheet, columns, mark, is_fitted=bool(known))
    X = pd.DataFrame({column.name: values for column, values in read}, copy=False)
    layout = Layout([column for column, _ in read], [sheet.names[at] for at in targets])
    ids = None
    if identity is not None:
        ids = Ids(sheet.names[identity], np.array(sheet.text(identity).to_pylist(), dtype=object))
    features = dict(zip(columns, read, strict=True))
    by_role = {
        role: read_metadata(table, sheet, at, role, mark, features.get(at))
        for role, at in metadata.items()
    }
    data = Dataset(X, labels.y, labels.task, list(X.columns), labels.names, ids, layout, by_role)
    return replace(data, positions=positions)


def columns_of(like: Schema, names: Names) -> Sequence[Column]:
    """Return the training data's columns. ARFF's one-hot features are called "attribute=value"."""
    if like.layout:
        return like.layout.columns
    values: dict[str, list[str]] = {}
    for feature in like.feature_names:
        name, _, value = (
            feature.partition("=") if names.find(feature) is None else (feature, "", "")
        )
        values.setdefault(name, []).append(value)
    return [Category(name, some) if any(some) else Number(name) for name, some in values.items()]


def _forced_columns(sheet: Sheet, options: ReadOptions) -> dict[int, Kind]:
    """Return the kinds that the options set."""
    names, forced = Names(sheet.path, sheet.names), dict[int, Kind]()
    for option, kind in (("numeric", Number), ("categorical", Category), ("text", Text)):
        for position in names.matching(getattr(options, option), f"a {option} column"):
            name, cells = sheet.names[position], sheet.columns[position]
            if position in forced:
                raise InputError(f"{sheet.path}: the column {name!r} is given two kinds.")
            if cells.type == NESTED:
                raise InputError(f"{sheet.path}: the column {name!r} holds records or bytes.")
            is_flag = kind is Number and is_text(cells) and is_among(cells, TRUE + FALSE).any()
            forced[position] = Kind(Number(name, is_flag=True) if is_flag else kind(name))
    return forced


def _given_labels(
    table: Table, sheet: Sheet, options: ReadOptions, earlier: Layout | None
) -> list[int]:
    wanted = earlier.label_columns if earlier else options.labels
    if not options.labelled or wanted is None:
        return []
    if not isinstance(wanted, int):
        return Names(sheet.path, sheet.names).labels(wanted)
    # pandas stores its index after the columns that the user knows of.
    counted = [
        position
        for position, name in enumerate(sheet.names)
        if name not in table.index_columns and sheet.columns[position].type != NESTED
    ]
    return [counted[i] for i in Names(sheet.path, [sheet.names[i] for i in counted]).labels(wanted)]


def _find_id(
    table: Table, sheet: Sheet, options: ReadOptions, taken: Collection[int]
) -> int | None:
    names = Names(sheet.path, sheet.names)
    if options.id is not None:
        return names.require(options.id, "the id column")
    remembered = options.like and options.like.id_name
    if remembered and (position := names.find(remembered)) is not None:
        return position
    free = (position for position in range(len(sheet.names)) if position not in taken)
    found = [position for position in free if is_id(sheet, position, table)]
    # A column that says it is an id comes before one that numbers the rows.
    return min(found, key=lambda i: not sheet.names[i].lower().endswith("id"), default=None)


def _features(sheet: Sheet, kinds: dict[int, Kind]) -> tuple[dict[int, Column], int | None]:
    """Return the features, and the first column that only tells the rows apart. Note the rest."""
    if not any(kind.column for kind in kinds.values()):
        for position in (i for i, kind in kinds.items() if kind.reason == ROW_NUMBERS):
            kinds[position] = Kind(Number(name := sheet.names[position]))
            note(f"{sheet.path}: the column {name!r} only counts the rows, but no other is left.")
    columns = {position: kind.column for position, kind in kinds.items() if kind.column}
    odd = {i: f"{sheet.names[i]} ({kind.reason})" for i, kind in kinds.items() if kind.reason}
    if left_out := [what for position, what in odd.items() if position not in columns]:
        note(
            f"{sheet.path}: left out {len(left_out)} column(s): {', '.join(left_out)}. "
            f"To keep one, name it with {_OVERRIDE}."
        )
    if codes := [what for position, what in odd.items() if position in columns]:
        note(
            f"{sheet.path}: read {len(codes)} column(s) as categories: {', '.join(codes)}. "
            "If one holds numbers, name it with numeric= (--numeric)."
        )
    if not columns:
        raise InputError(f"{sheet.path} has no feature beside its labels.")
    unique = (i for i, kind in kinds.items() if kind.reason in (IDENTIFIERS, ROW_NUMBERS))
    return columns, next(unique, None)


def _labelled_rows(sheet: Sheet, targets: list[int], options: ReadOptions, is_list: bool) -> Any:
    """Return which rows have a label, or None to keep all, as when those without are the more."""
    unlabelled = unlabelled_rows(sheet, targets, options, is_list)
    count = int(unlabelled.sum())
    if not count or (2 * count >= len(sheet) and not options.in_blocks):
        return None  # Reading the labels names the first such row.
    names = some_of([repr(sheet.names[position]) for position in targets])
    note(f"{sheet.path}: left out {{count}} row(s) with no label in {names}.", count)
    return ~unlabelled


def _read_columns(
    table: Table, sheet: Sheet, columns: dict[int, Column], mark: str | None, is_fitted: bool
) -> list[tuple[Column, Any]]:
    """Return each column with its values, or raise one InputError for all that are at fault."""
    learnt = {i: c.decimal_mark for i, c in columns.items() if isinstance(c, Number)}
    marks = {None: mark} | {
        # Only the columns that shared a mark in training can show that it has changed.
        own: decimal_mark(sheet, [i for i in learnt if learnt[i] == own], table.has_semicolons, own)
        for own in set(learnt.values()) - {None}
    }
    read, faults = [], {}
    for position, column in columns.items():
        try:
            read.append(
                read_column(sheet, position, column, marks[learnt.get(position)], is_fitted)
            )
        except InputError as error:
            faults[repr(column.name)] = error
    if faults:
        (_, first), *others = faults.items()
        if others:
            names = some_of([name for name, _ in others], 30)
            first.args = (f"{first} The column(s) {names} have faults too.",)
        raise first
    return read
