"""Tables that are not CSV: how each format is told, its own features, and its limits."""

import datetime
import decimal
import gzip
import io
import json
import uuid
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skewfit import InputError
from skewfit.errors import DataWarning
from skewfit.io.formats import format_of
from skewfit.io.reading import ReadOptions
from skewfit.loading.files import load
from skewfit.table.reader import read_frame

pytestmark = pytest.mark.filterwarnings("error::skewfit.errors.DataWarning")

FRAME = pd.DataFrame({"size": [1.5, -2, 7], "city": ["Oslo", "Rome", "Oslo"], "label": list("aba")})
X = [[1.5, 1, 0], [-2, 0, 1], [7, 1, 0]]
ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def with_rows(xml):
    """Return a workbook whose sheet has this XML after its rows."""
    with zipfile.ZipFile(io.BytesIO(workbook(data=ROWS))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name, end = "xl/worksheets/sheet1.xml", b"</sheetData>"
    return zipped(members | {name: members[name].replace(end, xml + end)})


def parquet(columns, **options):
    pq.write_table(pa.table(columns), content := io.BytesIO(), **options)
    return content.getvalue()


@pytest.fixture
def write(tmp_path):
    def write(content, name="table"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


CONTENTS = {
    "jsonl": FRAME.to_json(orient="records", lines=True),
    "json": FRAME.to_json(orient="records", indent=2),
    "xlsx": workbook(data=ROWS),
    "parquet": FRAME.to_parquet(),
    "space-delimited": FRAME.to_string(index=False),
}


@pytest.mark.parametrize("name", ["table", "wrong.csv"])
@pytest.mark.parametrize("format", CONTENTS)
def test_a_format_is_told_by_its_content(write, format, name):
    data = load(write(CONTENTS[format], name))
    assert (data.X.tolist(), data.y.tolist()) == (X, list("aba"))
    assert format_of(write(CONTENTS[format])) == format


@pytest.mark.parametrize("format", CONTENTS)
def test_each_format_may_be_zipped_and_serves_the_command_line(write, cli, format):
    path = write(zipped({"inside": CONTENTS[format]}))
    assert json.loads(cli("stats", path, "--json").out)["rows"] == 3


@pytest.mark.parametrize(
    ("content", "format"),
    [
        ('{"images": [], "categories": [], "annotations": []}', "coco"),
        ('{\n "info": {},\n "images": [\n  {"id": 1},\n  {"id": 2}\n ]\n}', "coco"),
        ('{"images": [], "label": "a"}\n{"images": [], "label": "b"}\n', "jsonl"),
        ('{"text": "one record", "label": "a"}', "jsonl"),
        ("[id],[label]\n1,a\n", "csv"),
        ("text\tlabel\nsome words\t__label__a\n", "csv"),
        ("some words __label__a\n", "fasttext"),
        ("1 2 3\n4 5 6\n", "space-delimited"),
        ("time x label\n10:30 1 a\n", "space-delimited"),
        ("2 3 1\n0 1:1\n0 2:1\n", "libsvm"),
    ],
)
def test_formats_that_look_alike_are_told_apart(write, content, format):
    assert format_of(write(content)) == format


@pytest.mark.parametrize(
    "content",
    [
        " size   city  label\n  1.5   Oslo  a\n\n -2\tRome\t\tb\n  7 Oslo a  \n",
        '# size city label\n1.5 "Oslo" a\n-2 "Rome" b\n7 "Oslo" a\n',
        "size city label\n1,5 Oslo a\n-2,0 Rome b\n7,0 Oslo a\n",
    ],
)
def test_spaces_may_be_uneven_or_mixed_with_tabs(write, content):
    assert load(write(content)).X.tolist() == X


def test_json_records_may_differ_in_their_keys_and_types(write):
    records = [
        {"n": 1, "label": "a", "meta": {"source": "web"}},
        {"label": ["a", "b"], "n": "2.5", "ok": True},
        {"n": None, "label": [], "ok": False},
    ]
    for content in (json.dumps(records), "\n\n".join(map(json.dumps, records))):
        with pytest.warns(DataWarning, match=r"meta \(nested\)|imputed"):
            data = load(write(content))
        assert (data.X.tolist(), data.feature_names) == (
            [[1, 0.5], [2.5, 1], [1.75, 0]],
            ["n", "ok"],
        )
        assert data.y.tolist() == [[1, 0], [1, 1], [0, 0]]


def test_fasttext_has_classes_or_labels_and_bare_lines_to_predict(write):
    content = "__label__a , the lid leaks, alas\n__label__b the lid came late\n"
    train = load(write(content))
    assert (train.y.tolist(), train.feature_names[0]) == (["a", "b"], "text: lid")
    several = load(write(content + "the lid __label__b __label__a leaks a lot\n"))
    assert (several.y.tolist(), several.label_names) == ([[1, 0], [0, 1], [1, 1]], ["a", "b"])
    for new in ("the lid leaks, alas\nthe lid came late\n", content):
        assert (load(write(new), like=train, labels=False).X != train.X).nnz == 0
    assert load(write("text,label\nthe lid,b\n"), like=train).y.tolist() == ["b"]
    table = load(write("review,verdict\nthe lid leaks a lot,a\nthe lid came late,b\n"), labels=-1)
    assert load(write(content), like=table).y.tolist() == ["a", "b"]


def test_a_worksheet_is_read_as_its_csv_would_be(write):
    rows = [["Sales"], [], *([None, *row] for row in ROWS), [None], [None, None, None, " "]]
    path = write(workbook(notes=[["Read me"]], data=rows, other=[["x", "label"], [True, 1.0]]))
    with pytest.warns(DataWarning, match=r"read the sheet 'data', of notes, data, other\. sheet="):
        assert load(path).X.tolist() == X
    other = load(path, sheet="Other")
    assert (other.X.tolist(), other.y.tolist()) == ([[1]], [1])
    with pytest.raises(InputError, match=r"no sheet 'last'\. It has notes, data, other"):
        load(path, sheet="last")
    dated = [["day", "label"], *([datetime.datetime(1970, 1, day), "a"] for day in (2, 9))]
    assert load(write(workbook(data=dated))).X.tolist() == [[1, 2], [8, 9]]


def test_a_folder_of_parquet_parts_is_one_table(write, tmp_path):
    write(FRAME[:1].to_parquet(), "parts/part-2.parquet")
    write(FRAME[1:].iloc[:, ::-1].astype({"size": int}).to_parquet(), "parts/part-10.parquet")
    write("", "parts/_SUCCESS")
    FRAME.to_parquet(tmp_path / "hive", partition_cols=["label"])
    with pytest.warns(DataWarning, match="joined its 2 Parquet file"):
        parts, hive = load(tmp_path / "parts"), load(tmp_path / "hive")
    assert (parts.X.tolist(), parts.y.tolist()) == (X, list("aba"))
    assert (hive.X.tolist(), hive.y.tolist()) == ([X[0], X[2], X[1]], list("aab"))
    write(FRAME.assign(more=1).to_parquet(), "parts/part-11.parquet")
    with pytest.warns(DataWarning), pytest.raises(InputError, match="differ in the column 'more'"):
        load(tmp_path / "parts")
    for split in ("train", "test"):
        write(FRAME.to_parquet(), f"splits/{split}-00000.parquet")
    with pytest.raises(InputError, match="files for test and train"):
        load(tmp_path / "splits")


def test_a_uuid_column_in_parquet_gives_ids(write):
    ids = [uuid.UUID(int=number * 7**40) for number in range(3)]
    column = pa.array([value.bytes for value in ids], pa.binary(16))
    for stored in (column, column.cast(pa.uuid())):
        data = load(write(parquet({"id": stored, **FRAME.to_dict("list")})))
        assert (data.ids.values.tolist(), data.X.tolist()) == (list(map(str, ids)), X)


def test_the_index_that_pandas_stores_is_neither_feature_nor_label(write):
    with pytest.warns(DataWarning, match=r"__index_level_0__ \(identifiers\)"):
        data = load(write(FRAME.set_axis([4, 4, 1]).to_parquet()), labels=-1)
    assert (data.X.tolist(), data.y.tolist()) == (X, list("aba"))


def test_a_row_of_nulls_is_predicted_but_not_learnt_from(write):
    path = write(FRAME.reindex([0, 9, 1, 2]).to_parquet(index=False))
    with pytest.warns(DataWarning, match=r"left out 1 row\(s\) with no label"):
        train = load(path)
    with pytest.warns(DataWarning, match=r"imputed|filled"):
        assert load(path, like=train, labels=False).X.tolist() == [X[0], [6.5 / 3, 0, 0], *X[1:]]


def test_a_dataframe_may_have_any_types_and_names():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None, 3], "Int64"),
            ("a", 1): pd.array([True, None, False], "boolean"),
            "mixed": [1, "2.5", None],
            "decimal": [decimal.Decimal("1.5"), pd.NA, 10**30],
            "half": np.array([1, 2, 3], np.float16),
            "sparse": pd.arrays.SparseArray([0, 0, 2.0]),
            "city": pd.Categorical([" Oslo", None, "Rome"]),
            "band": pd.cut([1, 5, 9], [0, 4, 10]),
            "day": pd.date_range("2024", periods=3, tz="UTC"),
            "record": [{"a": 1}, None, b"x"],
            "vector": [np.ones(2) / 3] * 3,
        },
        index=[7, 7, 2],
    )
    with pytest.warns(DataWarning, match=r"record \(nested\), vector \(nested\)"):
        data = read_frame(frame, ReadOptions(labelled=False))
    expected = {
        "0": [1, np.nan, 3],
        "('a', 1)": [1, np.nan, 0],
        "mixed": [1, 2.5, np.nan],
        "decimal": [1.5, np.nan, 1e30],
        "half": [1.0, 2, 3],
        "sparse": [0.0, 0, 2],
        "city": ["Oslo", None, "Rome"],
        "band": ["(0, 4]", "(4, 10]", "(4, 10]"],
        "day": [19_723.0, 19_724, 19_725],
    }
    pd.testing.assert_frame_equal(data.X, pd.DataFrame(expected))


def test_a_dataframe_is_told_apart_by_its_task_and_may_have_its_ids_in_its_index():
    assert (
        load(pd.DataFrame([{"text": "a soup", "aspect": "soup", "label": "b"}])).task == "aspects"
    )
    data = load(FRAME.set_axis(pd.Index(list("uvw"), name="order")), id="order")
    assert (data.ids.values.tolist(), data.X.tolist()) == (list("uvw"), X)
    with pytest.raises(InputError, match="the DataFrame, row 2: the column 'size' is 'big'"):
        load(FRAME.assign(size=[1, "big", 2]))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CONTENTS["jsonl"][:-5], {}, "line 3: the JSON is broken or cut off"),
        (CONTENTS["json"][:-15], {}, "line 15: the JSON is broken or cut off"),
        (CONTENTS["jsonl"] + "[1]\n", {}, "line 4: expected a record"),
        ("[[1, 2], [3, 4]]", {}, "row 1: expected a record"),
        (FRAME.to_json(), {}, "one JSON object, and not a record for each row"),
        (CONTENTS["jsonl"].replace("-2.0", '"big"'), {}, "line 2: the column 'size' is 'big'"),
        (workbook(data=[*ROWS, ["big", "Oslo", "a"]]), {}, "row 5: the column 'size' is 'big'"),
        (workbook(data=[]), {}, "no sheet with a header"),
        (with_rows(b"<row"), {}, "not a workbook, or is damaged"),
        (zipped({"a.csv": "x", "b.csv": "y"}), {}, "a ZIP of several files"),
        ("a few words of prose\nand then a few more\n", {}, "nor a table"),
        (CONTENTS["parquet"], {"header": True}, "Parquet, so it cannot take header="),
        (CONTENTS["parquet"], {"encoding": "cp1252"}, "cannot take encoding="),
        (CONTENTS["jsonl"], {"sheet": "a"}, "JSON Lines, so it cannot take sheet="),
        ("1 1:2\n", {"numeric": "1"}, "its labels and columns cannot be chosen"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_broken_file_or_an_unusable_option_is_refused(write, content, options, message):
    with pytest.raises(InputError, match=message):
        load(write(content), **options)


def repeated(value, n_rows):
    return pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int8), [value])


def in_lists(items, n_rows):
    return pa.ListArray.from_arrays(np.linspace(0, len(items), n_rows + 1).astype(np.int32), items)


BOMBS = {
    "deep array": lambda: "[" * 100_000 + "]" * 100_000,
    "deep record": lambda: '{"a":' * 100_000 + "1" + "}" * 100_000,
    "deep line": lambda: '{"a": 1}\n{"a":' + "[" * 101 + "]" * 101 + "}",
    "a key for each record": lambda: "".join(f'{{"k{n}": 1}}\n' for n in range(10_000)),
    "gzipped records": lambda: gzip.compress(b'{"a": 1}\n' * 2**22, 6),
    "null rows": lambda: parquet({"x": pa.nulls(2 * 10**7), "label": pa.nulls(2 * 10**7)}),
    "one long string": lambda: parquet({"x": repeated("a" * 2**19, 10**5)}, store_schema=False),
    "one long item": lambda: parquet(
        {"x": in_lists(repeated("a" * 2**19, 10**5), 10)}, store_schema=False
    ),
    "zipped rows": lambda: with_rows(b"<row/>" * 6_000_000),
    "a far row": lambda: with_rows(b'<row r="999999999999"/>'),
    "far cells": lambda: with_rows(b'<row><c r="XFD5"/></row>' * 5_000),
}


@pytest.mark.slow
@pytest.mark.parametrize("bomb", BOMBS)
def test_a_small_file_that_would_fill_the_memory_is_refused(write, bomb):
    with pytest.raises(InputError, match=r"than the limit of|more than Excel's"):
        load(write(BOMBS[bomb]()))
