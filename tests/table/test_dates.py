import numpy as np
import pandas as pd
import pytest

from skewfit import TableEncoder
from skewfit.errors import DataWarning
from skewfit.io.reading import ReadOptions
from skewfit.table.reader import read_frame

DAYS = pd.Series(pd.date_range("2023-12-25", periods=40, freq="9D"))


def days_of(cells, **options):
    reading = ReadOptions(labelled=False, **options)
    return read_frame(pd.DataFrame({"when": cells, "size": 0.5}), reading).X["when"].to_numpy()


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%B %d, %Y", "%d-%b-%y", "%Y%m%d", None],
)
def test_every_spelling_gives_the_same_days(spelling):
    cells = DAYS.dt.strftime(spelling) if spelling else DAYS
    np.testing.assert_array_equal(days_of(cells), 19_716 + 9 * np.arange(40))


def test_the_order_of_day_and_month_is_kept_for_new_rows():
    encoder = TableEncoder().fit(pd.DataFrame({"when": DAYS.dt.strftime("%d/%m/%Y")}))
    assert "when: weekday" in encoder.get_feature_names_out()
    assert days_of(["03/04/2024", "2024-04-03"], like=encoder.schema_).tolist() == [19_816] * 2


def test_a_guessed_order_and_a_cell_that_is_no_date_are_reported():
    with pytest.warns(DataWarning, match="month to come before the day in the column 'when'"):
        assert days_of(["01/02/1970", "01/03/1970"]).tolist() == [1, 2]
    with pytest.warns(DataWarning, match="1 cell.* of the column 'when' are no date"):
        assert np.isnan(days_of([*DAYS.dt.strftime("%F"), "soon", ""])).sum() == 2
