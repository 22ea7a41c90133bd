"""A report or a database's export loads as its clean twin does."""

import io
import signal
import struct
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

import skewfit
from skewfit import InputError
from skewfit.errors import DataWarning
from skewfit.loading.files import load

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

CLEAN = pd.DataFrame(
    {
        "region": np.repeat(["north", "south", "east"], 8),
        "age": 20 + np.arange(24) * 7 % 31,
        "spend": np.arange(24) * 37 % 50 / 4,
        "label": ["ok", "ok", "late"] * 8,
    }
)
HEADER, *ROWS = CLEAN.to_csv(index=False).splitlines()


def assert_loads_as(path, frame):
    found, expected = skewfit.load(path), skewfit.load(frame)
    assert list(found.feature_names) == list(expected.feature_names)
    np.testing.assert_array_equal(found.X, expected.X)
    assert found.y.tolist() == expected.y.tolist()


def written(tmp_path, *lines, encoding="utf-8"):
    (tmp_path / "f.csv").write_text("\n".join(lines) + "\n", encoding)
    return tmp_path / "f.csv"


def workbook(tmp_path, rows, merges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    book.save(tmp_path / "f.xlsx")
    return tmp_path / "f.xlsx"


@pytest.mark.parametrize(
    "footer",
    [["(24 rows)"], ["", "Source: sales system", "Printed on 3 May 2024"], ["End of report,,,"]],
)
def test_a_footer_is_left_out_and_counted(tmp_path, footer):
    with pytest.warns(DataWarning, match=f"left out {sum(map(bool, footer))} row.* as its footer"):
        assert_loads_as(written(tmp_path, HEADER, *ROWS, *footer), CLEAN)


@pytest.mark.parametrize("last", ["north", "north,31", "north,31,2.5"])
def test_a_file_that_is_cut_off_is_no_footer(tmp_path, last):
    with pytest.raises(InputError, match=r"line 26: it has . cells, not 4. Is it cut off"):
        skewfit.load(written(tmp_path, HEADER, *ROWS, last))


def test_the_questions_under_the_header_of_a_survey_are_no_row(tmp_path):
    questions = "Where do you live?,How old are you?,What do you spend?,Did you pay on time?"
    assert_loads_as(written(tmp_path, HEADER, questions, *ROWS), CLEAN)


def test_a_row_of_merged_group_titles_is_not_the_header(tmp_path):
    rows = [["Customer", None, "Account", None], list(CLEAN), *CLEAN.to_numpy().tolist()]
    assert_loads_as(workbook(tmp_path, rows, ["A1:B1", "C1:D1"]), CLEAN)


def test_cells_that_are_merged_down_a_column_each_have_the_value(tmp_path):
    rows = [list(CLEAN), *CLEAN.to_numpy().tolist()]
    assert_loads_as(workbook(tmp_path, rows, ["A2:A9", "A10:A17", "A18:A25"]), CLEAN)


def test_reading_workbooks_in_threads_leaves_warnings_on(tmp_path):
    path = workbook(tmp_path, [list(CLEAN), *CLEAN.to_numpy().tolist() * 20], [])
    with warnings.catch_warnings(record=True, action="always") as caught:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(load, [path] * 8))
        warnings.warn("still heard", stacklevel=1)
    assert "still heard" in [str(warning.message) for warning in caught]


def test_a_backslash_may_escape_a_quotation_mark(tmp_path):
    frame = CLEAN.assign(region=CLEAN["region"].replace("east", 'the "far", east'))
    rows = [row.replace("east", r'"the \"far\", east"') for row in ROWS]
    assert_loads_as(written(tmp_path, HEADER, *rows), frame)


def test_a_column_that_a_join_repeated_counts_once(tmp_path):
    lines = [f"{line.split(',')[0]},{line}" for line in (HEADER, *ROWS)]
    assert_loads_as(written(tmp_path, *lines), CLEAN)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Казань", "Пермь", "вовремя", "просрочен"]),
        ("cp932", ["東京都", "大阪府", "北海道", "正常です", "延滞あり"]),
        ("cp1252", ["north", "south", "café", "ok", "late"]),
        ("cp1252", ["north", "south", "£ shop", "ok", "late"]),
    ],
)
def test_words_in_a_legacy_encoding_are_not_garbled(tmp_path, encoding, words):
    frame = CLEAN.replace(["north", "south", "east", "ok", "late"], words)
    lines = frame.to_csv(index=False).splitlines()
    assert_loads_as(written(tmp_path, *lines, encoding=encoding), frame)


def test_a_delta_lake_table_is_refused_with_the_way_to_export_it(tmp_path):
    (tmp_path / "t" / "_delta_log").mkdir(parents=True)
    CLEAN.to_parquet(tmp_path / "t" / "part-0.parquet")
    with pytest.raises(InputError, match=r"Delta Lake table.*to_parquet"):
        skewfit.load(tmp_path / "t")


def test_a_matlab_object_beside_the_data_is_ignored(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    savemat(content := io.BytesIO(), {"X": np.eye(4), "y": [[1], [2], [1], [2]]})
    names = b"".join(element(1, name) for name in (b"comment", b"MCOS", b"string"))
    opaque = element(14, element(6, struct.pack("<II", 17, 0)) + names + element(14, b""))
    (tmp_path / "f.mat").write_bytes(content.getvalue() + opaque)
    assert skewfit.load(tmp_path / "f.mat").y.tolist() == [1, 2, 1, 2]


def test_a_cell_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("skewfit.io.delimited._LONGEST_CELL", 1000)
    with pytest.raises(InputError, match="limit of 1,000 characters"):
        skewfit.load(written(tmp_path, HEADER, *ROWS, "x" * 1001 + ",1,2,ok"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "content", [CLEAN.to_csv(index=False).encode(), CLEAN.to_parquet()], ids=len
)
def test_a_dash_reads_standard_input(content):
    command = [sys.executable, "-c", "from skewfit.cli import main; main()", "stats", "-", "--json"]
    assert b'"rows": 24' in subprocess.run(command, input=content, capture_output=True).stdout


@pytest.mark.slow
def test_sigterm_leaves_no_half_written_file(tmp_path):
    program = (
        "import os, pathlib, time; from skewfit.atomic import whole_file\n"
        "with whole_file(pathlib.Path('out.csv')): os.kill(os.getpid(), 15); time.sleep(60)"
    )
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path)
    assert (ended.returncode, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])
