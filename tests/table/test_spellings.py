"""Numbers, times and missing values as each program writes them."""

import numpy as np
import pandas as pd
import pytest

from skewfit import InputError, load
from skewfit.errors import DataWarning
from skewfit.io.reading import ReadOptions
from skewfit.table.reader import read_frame

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

MARKERS = [".", ".a", r"\N", "(null)", "#DIV/0!", "#VALUE!", "#N/A", "<NA>"]


def read(cells):
    return read_frame(pd.DataFrame({"x": cells}), ReadOptions(labelled=False)).X["x"].to_numpy()


@pytest.mark.parametrize(
    "numbers",
    [
        {"$-": 0, "$ -": 0, "$12.50": 12.5, "($3.00)": -3},
        {"743.17-": -743.17, "1,200.00-": -1200, "8.5": 8.5},
        {"R$ 1.234,50": 1234.5, "R$ 7,00": 7},
        {"CHF 1'200.50": 1200.5, "CHF -4.00": -4},
        {"12,5 kr": 12.5, "1 200,00 kr": 1200},
        {"₹1,23,456.5": 123_456.5, "₹12": 12},
        {"$56.7M": 56.7e6, "$900K": 9e5, "$1.2B": 1.2e9, "$3 million": 3e6},
        {"1.5k": 1500, "2M": 2e6, "40": 40},
        {"14:05:09": 50_709, "00:00:01": 1, "2:05 PM": 50_700, "12:30 am": 1800},
        {"3 days 00:19:24": 260_364, "-1 days +23:00:00": -3600, "1 day, 0:00:02": 86_402},
        {"1h 30m": 5400, "PT2M5S": 125, "45s": 45},
        {"1:02:03": 3723, "59:30": 3570},
    ],
    ids=lambda numbers: next(iter(numbers)),
)
def test_numbers_and_times_are_read_however_they_are_written(numbers):
    np.testing.assert_allclose(read(list(numbers)), list(numbers.values()))


@pytest.mark.parametrize(
    "spelling",
    ["%d%b%Y:%H:%M:%S", "%d/%b/%Y:%H:%M:%S +0000", "%d-%b-%y %I.%M.%S %p", "%Y-%m-%d-%H.%M.%S"],
)
def test_an_exported_timestamp_is_a_date(spelling):
    moments = pd.date_range("2024-01-01 12:34:56", periods=20, freq="101h")
    expected = (moments - pd.Timestamp(0)) / pd.Timedelta(days=1)
    np.testing.assert_allclose(read(moments.strftime(spelling).str.upper()), expected, rtol=1e-12)


@pytest.mark.parametrize("marker", MARKERS)
def test_a_marker_is_missing_among_numbers_categories_and_classes(marker):
    np.testing.assert_array_equal(read(["1.5", marker, "7"]), [1.5, np.nan, 7])
    assert pd.isna(read(["Oslo", marker, "Rome"])).tolist() == [False, True, False]
    data = load(pd.DataFrame({"x": [0.5, 7, 2, 9], "label": ["a", "b", marker, "a"]}))
    assert data.y.tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("low", "high"), [("<1", ">20"), ("less than 1", "more than 20"), ("under 1", "21+")]
)
def test_bands_keep_their_order_among_numbers(low, high):
    with pytest.warns(DataWarning, match="6 cell.* of the column 'x' as numbers"):
        values = read([low, *map(str, range(1, 21)), high] * 3)[:22]
    assert values[1:-1].tolist() == list(range(1, 21))
    assert (np.diff(values) > 0).all()


def test_a_word_that_recurs_among_numbers_is_missing():
    with pytest.warns(DataWarning, match="3 cell.* as missing: 'unknown'"):
        assert np.isnan(read([*map(str, np.arange(80) / 4), *["unknown"] * 3])).sum() == 3


def test_one_message_names_every_column_with_a_stray_word():
    numbers = [*map(str, np.arange(40) / 4)]
    frame = pd.DataFrame({"a": [*numbers, "oops"], "b": "1.5", "c": ["what", *numbers]})
    with pytest.raises(InputError, match=r"'oops'.*The column\(s\) 'c' have faults too"):
        read_frame(frame, ReadOptions(labelled=False))


def test_a_column_called_id_with_three_values_is_a_category():
    data = load(pd.DataFrame({"ID": [1, 2, 3] * 10, "label": ["a", "b"] * 15}))
    assert (data.X.shape, data.ids) == ((30, 3), None)


def test_one_class_with_a_slash_makes_no_list():
    grades = ["U", "A", "S"] * 333 + ["U/A"]
    data = load(pd.DataFrame({"x": np.arange(1000) / 7, "grade": grades}), labels="grade")
    assert data.y.tolist() == grades


def test_classes_that_are_flags_match_in_any_spelling():
    train = load(pd.DataFrame({"x": [0.5, 2, 7], "label": ["yes", "no", "no"]}))
    for spelling in (["TRUE", "FALSE"], [1, 0]):
        new = pd.DataFrame({"x": [0.5, 2], "label": spelling})
        assert load(new, like=train).y.tolist() == ["yes", "no"]
