"""A value means what it meant in training, whatever its neighbours and its spelling."""

import numpy as np
import pandas as pd
import pytest

from skewfit import InputError, TableEncoder, load, load_model, save_model
from skewfit.errors import DataWarning
from skewfit.io.reading import ReadOptions
from skewfit.table.reader import read_frame

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

ISO = [str(day.date()) for day in pd.date_range("2023-01-01", periods=30, freq="11D")]
DAY_FIRST = [f"{day:%d/%m/%Y}" for day in pd.to_datetime(ISO)]
BIRTHS = [f"{day:%d/%m/%y}" for day in pd.date_range("1940-01-20", "2004-01-01", periods=30)]
BERLIN = list(map(str, pd.date_range("2024-01-01 09:00", periods=30, freq="11D", tz="CET")))


@pytest.fixture
def trained_on(tmp_path):
    """Give a function that reads new cells as a saved encoder of the training cells does."""

    def train(cells):
        save_model(TableEncoder().fit(pd.DataFrame({"x": cells})), tmp_path / "m")
        options = ReadOptions(like=load_model(tmp_path / "m").schema_, labelled=False)
        return lambda new: read_frame(pd.DataFrame({"x": new}), options).X["x"].tolist()

    return train


def days(*moments):
    return [(pd.Timestamp(moment) - pd.Timestamp(0)) / pd.Timedelta(days=1) for moment in moments]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"price": "2.900", "mass": "1.500 kg"}, [2900, 1.5]),
        ({"price": "2,900", "mass": 2}, [2.9, 2]),
        ({"price": "2.900", "mass": "1.5"}, [2900, 1.5]),
        ({"price": 2.9, "mass": "2 KGs"}, [2.9, 2]),
    ],
)
def test_a_doubtful_number_has_the_decimal_mark_of_its_own_column(row, expected):
    train = pd.DataFrame({"price": ["2.900,50", "17,25"], "mass": ["3 kg", "4.5 kg"]})
    assert TableEncoder(scale=False).fit(train).transform(row).tolist() == [expected]


@pytest.mark.parametrize(
    ("train", "new", "message"),
    [
        (["3 kg", "4.5 kg"], "7 lb", "'x' is in 'lb', but was in 'kg'"),
        (["$3", "$4.50"], "€7", r"'x' is in '€', but was in '\$'"),
        (["3%", "4.5%"], "7 kg", "'x' is in 'kg', but was in '%'"),
    ],
)
def test_another_unit_is_refused_with_both_units(trained_on, train, new, message):
    with pytest.raises(InputError, match=message):
        trained_on(train)([new])


@pytest.mark.parametrize("new", [["45", "7"], [45.0, 7.0], [0.45, 0.07], ["45%", "7"]])
def test_a_percentage_that_lost_its_sign_is_the_same_with_a_warning(trained_on, new):
    with pytest.warns(DataWarning, match="'x' is in %, but . cell.* lack the sign"):
        assert trained_on(["3%", "80%"])(new) == pytest.approx([0.45, 0.07])


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_the_same_in_every_unit_and_as_text(trained_on, unit):
    read = trained_on(pd.to_timedelta([30, 500, 9000], unit="s").as_unit("us"))
    new = pd.to_timedelta([90, 260_364], unit="s").as_unit(unit)
    assert read(new) == read(["0:01:30", "3 days 00:19:24"]) == [90, 260_364]


@pytest.mark.parametrize("train", [ISO, DAY_FIRST, [f"{d[5:7]}/{d[8:]}/{d[:4]}" for d in ISO]])
@pytest.mark.parametrize(
    "new",
    [
        ["04/12/2024", "27/12/2024"],
        ["Wed 04/12/2024", "Fri 27/12/2024"],
        ["04.12.2024", "27.12.2024"],
        ["12/04/2024", "12/27/2024"],
        ["2024/12/04", "27/12/2024"],
    ],
)
def test_rows_that_show_their_order_of_day_and_month_have_it(trained_on, train, new):
    assert trained_on(train)(new) == days("2024-12-04", "2024-12-27")


def test_an_order_that_nothing_settles_is_warned_of(trained_on):
    with pytest.warns(DataWarning, match="month to come before the day in the column 'x'"):
        assert trained_on(ISO)(["04/12/2024"]) == days("2024-04-12")


def test_the_century_of_two_digit_years_is_that_of_training(trained_on):
    assert trained_on(BIRTHS)(["20/01/45", "20/01/03"]) == days("1945-01-20", "2003-01-20")
    assert trained_on(ISO)(["20/01/45"]) == days("2045-01-20")


def test_times_are_on_the_clocks_of_training(trained_on):
    new = ["2024-07-01 09:00", "2024-07-01T07:00:00Z", "2024-07-01 03:00:00-04:00"]
    assert trained_on(BERLIN)(new) == days("2024-07-01 09:00") * 3


def test_a_category_that_pandas_took_for_a_gap_is_found_again():
    encoder = TableEncoder(scale=False).fit(pd.DataFrame({"region": ["NA", "EU", "APAC"] * 4}))
    with pytest.warns(DataWarning, match="in the column 'region' with 'NA'"):
        lost = encoder.transform(pd.DataFrame({"region": [None, "EU"]}))
    np.testing.assert_array_equal(lost, encoder.transform({"region": ["NA", "EU"]}))


@pytest.mark.parametrize("train", [[1, 0, 1], ["yes", "no", "no"], [True, False, True]])
@pytest.mark.parametrize("new", [[1, 0], ["Yes", "NO"], [True, False], ["TRUE", "FALSE"]])
def test_true_is_one_is_yes(trained_on, train, new):
    assert trained_on(train)(new) == [1, 0]


def test_a_code_in_a_formula_is_that_code():
    encoder = TableEncoder(scale=False).fit(pd.DataFrame({"shop": ["0041", "0107"] * 6}))
    assert encoder.transform({"shop": ['="0041"', '="0107"']}).tolist() == [[1, 0], [0, 1]]


def test_a_new_word_in_a_flag_stops_no_batch(trained_on):
    with pytest.warns(DataWarning, match="1 cell.* as missing: 'Pending'"):
        np.testing.assert_array_equal(trained_on(["No"] * 5)(["No", "Pending"]), [0, np.nan])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["140.000", "432", "11.285"], [140_000, 432, 11_285]),
        (["140.000", "432.000", "11.285"], [140, 432, 11.285]),
        (["1.250", "2", "0.5"], [1.25, 2, 0.5]),
    ],
)
def test_whole_numbers_between_semicolons_show_that_points_group(cells, expected, tmp_path):
    rows = [f"{cell};{label}" for cell in cells for label in "ab"]
    (tmp_path / "x.csv").write_text("\n".join(["bill;label", *rows]))
    assert load(tmp_path / "x.csv").X[::2, 0].tolist() == expected
