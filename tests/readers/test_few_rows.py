"""The shortcut for a few rows gives what the whole reader does, or leaves the rows to it."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from skewfit.io.reading import ReadOptions
from skewfit.models.tabular.columns import Category, Date, Layout, Number, Text
from skewfit.models.tabular.schema import Schema
from skewfit.table.few_rows import read_few_rows
from skewfit.table.reader import read_frame

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

GAPS = [None, np.nan, pd.NA, pd.NaT]
NUMBERS = [0, 1, -1, 7, 1.0, -0.0, 2.5, 1e-7, 123456789, 2**53 + 1, 10**400, np.inf, True, False]
WORDS = ["", " ", "?", "NA", "nan", "Oslo", " Oslo\u00a0", "\x1cb\u200b", "\ud800", "水", "a b"]
SPELT = ["yes", " No ", "T", "-1", "1,0", "1.000", "1,234", "$5", "5 kg", "2024-02-30", "3/4/2024"]
DAYS = ["2024-02-29", "2024-02-29T23:30:00+02:00", datetime.date(1969, 7, 20)]
DAYS += [pd.Timestamp("2024-02-29 12:00:00.7", tz=zone) for zone in (None, "Asia/Tokyo")]
ODD = [np.float32(0.1), np.int8(1), Decimal("1.5"), b"x", [1], {"a": 1}]
CELLS = [*GAPS, *NUMBERS, *WORDS, *SPELT, *DAYS, *ODD]
TYPES = ["float32", "Int64", "boolean", "category", "str", "Sparse[float]", "int64[pyarrow]"]


def columns():
    """Yield each cell alone and beside others, as objects and in the type that pandas picks."""
    pairs = np.random.default_rng(0).integers(len(CELLS), size=(60, 2))
    for cells in [*([cell] for cell in CELLS), *([CELLS[a], CELLS[b]] for a, b in pairs)]:
        yield (column := pd.Series(cells, dtype=object))
        if not any(cell is WORDS[8] or cell is NUMBERS[10] for cell in cells):  # pandas refuses.
            yield column.infer_objects()
    yield from (pd.Series([1, None, 0]).astype(kind) for kind in TYPES)


def schema_of(*columns):
    return Schema("multiclass", [], [], layout=Layout(columns))


@pytest.mark.parametrize(
    "column",
    [Number("x"), Number("x", is_flag=True), Category("x"), Text("x"), Date("x", day_first=True)],
    ids=["number", "flag", "category", "text", "date"],
)
def test_every_cell_is_read_as_the_whole_reader_reads_it(column):
    like, n_taken = schema_of(column), 0
    for at, cells in enumerate(columns()):
        frame = pd.DataFrame({" x": cells, "other": [0.5, "a", True][at % 3]})
        if quick := read_few_rows(frame, like):
            whole = read_frame(frame, ReadOptions(like=like, labelled=False)).X["x"]
            pd.testing.assert_series_equal(
                pd.Series(quick.X["x"], dtype=whole.dtype, name="x"), whole, check_exact=True
            )
            n_taken += 1
    assert n_taken > 25


@pytest.mark.parametrize("names", [["x", "x"], ["x", " x"], ["X", "y"], ["y", "z"]])
def test_names_that_need_thought_are_left_to_the_whole_reader(names):
    assert read_few_rows(pd.DataFrame([[1, 2]], columns=names), schema_of(Number("x"))) is None
