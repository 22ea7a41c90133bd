"""A shortcut through the table reader for a few rows of plain values, as a service gets them.

Through Arrow and pandas, one row takes several times as long. So numbers and strings that
need no parsing are passed on as they are. Flags and dates go to the reader's own parsers, and any
other cell sends the whole DataFrame to the reader.
"""

import math
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skewfit.io.cells import NO_VALUE, TEXT
from skewfit.io.dataset import FRAME, Dataset, no_labels
from skewfit.io.frames import from_values, spell
from skewfit.io.reading import Names
from skewfit.models.tabular.columns import Category, Column, Date, Layout, Text
from skewfit.models.tabular.schema import Schema
from skewfit.table.dates import days_of, is_self_evident
from skewfit.table.numbers import parse_flags
from skewfit.table.reader import columns_of, numbered_as_in

_MOST_ROWS = 200


def read_few_rows(frame: pd.DataFrame, like: Schema) -> Dataset | None:
    """Return what `read_frame` would, with X as a dict and no ids, or None if that is needed."""
    if not 0 < len(frame) <= _MOST_ROWS:
        return None
    names = [str(name).strip() for name in numbered_as_in(like, frame).columns.tolist()]
    cells = dict(zip(names, frame.to_numpy(object).T.tolist(), strict=True))
    if len(cells) < len(names):
        return None
    layout = like.layout or Layout(columns_of(like, Names(FRAME, names)))
    try:
        X = {column.name: _values(column, cells[column.name]) for column in layout.columns}
    except (KeyError, ValueError, OverflowError):
        return None
    return Dataset(X, no_labels(len(frame)), like.task, list(X), [], layout=layout)


def _values(column: Column, cells: list[Any]) -> Any:
    """Return a column's floats or strings. Raise ValueError if a cell needs the whole reader."""
    if isinstance(column, Text):
        return np.array([*map(_text, cells)], dtype=object)
    if isinstance(column, Category):
        return np.array([text or None for text in map(_text, cells)], dtype=object)
    if isinstance(column, Date):
        texts = [spell(cell) if isinstance(cell, date) else _text(cell) for cell in cells]
        days = days_of(dates := pa.array(texts, TEXT), column)
        if np.isnan(days).sum() > texts.count("") or not is_self_evident(dates, column):
            raise ValueError(texts)
        return days
    if column.unit == "%":
        raise ValueError(cells)
    if column.is_flag:
        texts = [*map(_text, cells)]
        return np.array([*map(_flags(frozenset(texts)).get, texts)])
    return np.array([*map(_number, cells)], dtype=np.float64)


def _is_missing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or cell is pd.NaT or (type(cell) is float and cell != cell)


def _text(cell: Any) -> str:
    if type(cell) is str:
        cell = cell.encode().decode().strip()  # Half of a surrogate pair raises a ValueError.
        if cell.startswith('="') or (cell and cell.lower() in NO_VALUE):
            raise ValueError(cell)
        return cell
    # Arrow and Python write fractions and very large numbers differently.
    if _is_missing(cell) or (
        type(cell) in (int, bool, float) and abs(cell) < 1e6 and cell % 1 == 0
    ):
        return spell(cell)
    raise ValueError(cell)


def _number(cell: Any) -> float:
    if type(cell) in (float, int) and not math.isinf(cell):
        return cell
    if _is_missing(cell):
        return math.nan
    raise ValueError(cell)


@lru_cache(256)
def _flags(spellings: frozenset[str]) -> dict[str, float]:
    flags = parse_flags(from_values([*spellings]))
    if flags.stray.any():
        raise ValueError(spellings)
    return dict(zip(spellings, flags.values.tolist(), strict=True))
