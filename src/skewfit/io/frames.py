"""Typed columns as cells: Arrow arrays, Python values, and the DataFrames that hold either."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skewfit.io.cells import TEXT, Cells, Sheet, Table, is_list, is_number, trimmed
from skewfit.io.dataset import FRAME

_LISTS = (list, tuple, set, frozenset, np.ndarray)
_NESTED = (dict, bytes, bytearray)


class TypedTable(Table):
    """A table whose format stores types, so that numbers never become text."""

    unit = "row"

    def sheets(self) -> Iterator[Sheet]:
        for sheet in self._padded_sheets():
            yield replace(sheet, columns=list(map(trimmed, sheet.columns)))


class FrameTable(TypedTable):
    """A DataFrame. Its index is left out, but for the levels that `wanted` names."""

    def __init__(self, frame: pd.DataFrame, wanted: Collection[str] = ()) -> None:
        levels = [name for name in frame.index.names if name in wanted and name not in frame]
        columns = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
        super().__init__(FRAME, [encodable(str(name)).strip() for name, _ in columns])
        cells = [_from_pandas(values) for _, values in columns]
        self._sheet = Sheet(FRAME, self.names, cells, np.arange(1, len(frame) + 1), self.unit)
        self.list_columns = {n for n, some in zip(self.names, cells, strict=True) if is_list(some)}
        self.index_columns = levels
        kinds = (values.dtype for _, values in columns)
        self.category_columns = {
            n for n, kind in zip(self.names, kinds, strict=True) if kind == "category"
        }

    def _padded_sheets(self) -> Iterator[Sheet]:
        if len(self._sheet):
            yield self._sheet


def is_nested(kind: Any) -> bool:
    """Return whether an Arrow type holds records, bytes or lists of lists, which are not read."""
    if _is_list(kind):
        return _is_list(kind.value_type) or is_nested(kind.value_type)
    if pa.types.is_dictionary(kind):
        return is_nested(kind.value_type)
    if _is_uuid(kind):
        return False
    if isinstance(kind, pa.BaseExtensionType):
        return is_nested(kind.storage_type)
    return pa.types.is_nested(kind) or "binary" in str(kind)


def from_arrow(array: Any) -> Cells:
    """Return an Arrow array of any type as cells, with their padding."""
    kind = array.type
    if is_nested(kind):
        return pa.nulls(len(array))
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array(map(from_arrow, array.chunks or [pa.array([], kind)]))
    if isinstance(kind, pa.BaseExtensionType):
        return from_arrow(array.storage)
    if pa.types.is_dictionary(kind):
        cells = from_arrow(array.dictionary).take(array.indices)
        return cells.fill_null("") if cells.type == TEXT else cells
    if _is_uuid(kind):
        return from_values([value and uuid.UUID(bytes=value) for value in array.to_pylist()])
    if _is_list(kind):
        lists = array.cast(pa.large_list(kind.value_type))
        lengths = np.asarray(lists.value_lengths().fill_null(0))
        offsets, items = np.append(0, lengths.cumsum()), trimmed(from_arrow(lists.flatten()))
        return pa.LargeListArray.from_arrays(offsets, items, mask=lists.is_null())
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    is_typed = is_number(array) or pa.types.is_duration(kind)
    return array if is_typed else array.cast(TEXT).fill_null("")


def from_values(values: Sequence[Any]) -> Cells:
    """Return Python values of any types as cells. Among lists, a single value is a list of one."""
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, _NESTED) for kind in kinds):
        return pa.nulls(len(values))
    if any(issubclass(kind, _LISTS) for kind in kinds):
        return _from_lists(values)
    if kinds and kinds <= {int, float}:
        try:
            numbers = pa.array(values, from_pandas=True)
            return numbers.cast(pa.float64()) if numbers.null_count == len(values) else numbers
        except (pa.ArrowException, OverflowError):  # An integer too long for 64 bits.
            pass
    spelt = [value if type(value) is str else spell(value) for value in values]
    try:
        return pa.array(spelt, TEXT)
    except UnicodeError:
        return pa.array(map(encodable, spelt), TEXT)


def spell(value: Any) -> str:
    """Return a single Python value as a CSV would have it."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None or pd.isna(value) is True else str(value)


def _from_lists(values: Sequence[Any]) -> Cells:
    def items_of(value: Any) -> Collection[Any]:
        if isinstance(value, np.ndarray):
            return np.atleast_1d(value).tolist()
        if isinstance(value, set | frozenset):
            return sorted(value, key=str)
        return value if isinstance(value, _LISTS) else [value] * bool(spell(value))

    lists = list(map(items_of, values))
    items = [item for some in lists for item in some]
    if any(issubclass(kind, _LISTS + _NESTED) for kind in set(map(type, items))):
        return pa.nulls(len(values))
    offsets = np.cumsum([0, *map(len, lists)])
    missing = pa.array([not isinstance(value, _LISTS) and not spell(value) for value in values])
    return pa.LargeListArray.from_arrays(offsets, trimmed(from_values(items)), mask=missing)


def _from_pandas(values: Any) -> Cells:
    kind = values.dtype
    if isinstance(kind, pd.SparseDtype):
        return _from_pandas(pd.Series(np.asarray(values)))
    # Arrow would store a period or an interval as its parts, and guesses at mixed objects.
    inner = kind.categories.dtype if isinstance(kind, pd.CategoricalDtype) else kind
    if isinstance(inner, pd.PeriodDtype | pd.IntervalDtype) or inner == np.dtype(object):
        return from_values(values.tolist())
    try:
        return from_arrow(pa.array(values, from_pandas=True))
    except (pa.ArrowException, TypeError, UnicodeError):
        return from_values(values.tolist())


def _is_list(kind: Any) -> bool:
    kinds = pa.types
    return kinds.is_list(kind) or kinds.is_large_list(kind) or kinds.is_fixed_size_list(kind)


def _is_uuid(kind: Any) -> bool:
    return kind == pa.binary(16)


def encodable(text: str) -> str:
    """Replace any half of a surrogate pair, which JSON may hold and UTF-8 may not."""
    return text.encode(errors="replace").decode()
