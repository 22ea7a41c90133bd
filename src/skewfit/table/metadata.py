"""Metadata columns: each row's group, time, weight, segment and amount."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skewfit.errors import InputError
from skewfit.io.cells import Sheet, Table, factorise, is_among
from skewfit.io.dataset import Dataset, Ids
from skewfit.io.reading import Names, ReadOptions
from skewfit.models.tabular.columns import Category, Column, Date, Number, name_key
from skewfit.table.dates import date_column, parse_dates
from skewfit.table.kinds import are_compact_dates, kind_of
from skewfit.table.numbers import parse_numbers
from skewfit.table.values import read_column

ALSO_FEATURES = ("segment", "amount")
"""The roles that only the scores and decisions use, so that their columns may be features."""
_MILLISECONDS_IN_A_DAY = 86_400_000


def find_metadata(names: Names, options: ReadOptions) -> dict[str, int]:
    """Return the columns' positions by role. Those of the training file are used if present."""
    remembered = options.like.metadata if options.like and options.labelled else {}
    found = {role: names.find(name) for role, name in remembered.items()}
    given = {r: names.require(name, f"the {r} column") for r, name in options.metadata.items()}
    return {role: at for role, at in found.items() if at is not None} | given


def read_metadata(
    table: Table,
    sheet: Sheet,
    position: int,
    role: str,
    mark: str | None,
    feature: tuple[Column, Any] | None = None,
) -> Ids:
    """Read a table's column in a role. `feature` has its kind and values, if it is one too."""
    if role == "segment":
        return Ids(sheet.names[position], _segments(table, sheet, position, mark, feature))
    if role == "amount":
        if not (feature and isinstance(feature[0], Number)):
            feature = read_column(sheet, position, Number(sheet.names[position]), mark, False)
        sheet.refuse(position, np.isnan(feature[1]), "but every row needs an amount.")
        return Ids(sheet.names[position], feature[1])
    if role == "group":
        cells = sheet.text(position)
        sheet.refuse(position, is_among(cells, ("",)), "but every row needs a group.")
        distinct, codes = factorise(cells)
        keys = np.array([name_key(cell) for cell in distinct.to_pylist()], dtype=object)
        return Ids(sheet.names[position], keys[codes])
    values, stray, ambiguous, *_ = parse_numbers(sheet.columns[position], mark)
    sheet.refuse(position, ambiguous, "and its comma may mean two things.")
    may_be_dates = role == "time" and (stray.any() or are_compact_dates(np.nan_to_num(values)))
    if dates := may_be_dates and date_column(sheet, position):
        _, values = parse_dates(sheet, position, dates)
    if role == "time":
        sheet.refuse(position, ~np.isfinite(values), "but every row needs a date or a number.")
    else:
        sheet.refuse(position, ~np.isfinite(values) | (values < 0), "not a weight of 0 or more.")
    return Ids(sheet.names[position], _as_moments(values) if dates else values)


def _segments(
    table: Table, sheet: Sheet, position: int, mark: str | None, feature: tuple[Column, Any] | None
) -> Any:
    """Return a column's numbers or dates, or else its text. A missing one is NaN or NaT."""
    kind = feature[0] if feature else kind_of(sheet, position, table, mark).column
    if not (isinstance(kind, Date) or (isinstance(kind, Number) and not kind.is_flag)):
        _, text = read_column(sheet, position, Category(sheet.names[position]), mark, False)
        return text.to_numpy(object)
    _, values = feature or read_column(sheet, position, kind, mark, False)
    return _as_moments(values) if isinstance(kind, Date) else values


def _as_moments(days: Any) -> Any:
    return (days * _MILLISECONDS_IN_A_DAY).round().astype("datetime64[ms]")


def with_metadata_apart(data: Dataset, options: ReadOptions) -> Dataset:
    """Take the columns out of data that is no table, such as ARFF, whose features have names."""
    path = data.source
    if data.layout or not (options.metadata or (options.like and options.like.metadata)):
        return data
    if data.task not in ("multilabel", "multiclass") or not isinstance(data.feature_names, list):
        role = next(iter(options.metadata), "metadata")
        raise InputError(f"{path} is no table of named features, so it has no {role} column.")
    owners = np.array([name.partition("=")[0] for name in data.feature_names], dtype=object)
    names = [*dict.fromkeys(owners), *([data.ids.name] if data.ids else [])]
    metadata = {}
    for role, position in find_metadata(Names(path, names), options).items():
        name = names[position]
        values = _values_of(data, owners == name)
        is_number = values.dtype.kind == "f" and np.isfinite(values).all()
        is_usable = is_number and (role != "weight" or values.min() >= 0)
        if not (is_usable or role in ("group", "segment")):
            raise InputError(f"{path}: {name!r} does not give every row a number as its {role}.")
        metadata[role] = Ids(name, values)
    apart = [column.name for role, column in metadata.items() if role not in ALSO_FEATURES]
    kept = np.flatnonzero(~np.isin(owners, apart))
    features = [data.feature_names[position] for position in kept]
    return replace(data, X=data.X[:, kept], feature_names=features, metadata=metadata)


def _values_of(data: Dataset, features: Any) -> Any:
    """Return a number's values, a one-hot category's names, or with no features the ids."""
    if data.ids and not features.any():
        return data.ids.values
    block = data.X[:, np.flatnonzero(features)]
    block = block.toarray() if sparse.issparse(block) else block
    names = [data.feature_names[at].partition("=")[2] for at in np.flatnonzero(features).tolist()]
    return block[:, 0] if len(names) == 1 else np.array(names, object)[block.argmax(axis=1)]
