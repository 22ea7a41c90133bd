import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union

import skewfit
from skewfit.errors import DataWarning
from skewfit.io import text
from skewfit.loading.files import load

CLEAN = "size,café,a,b\n1.5,red,1,0\n-2,blue,1,1\n1000,red,0,0\n"
X, Y = [[1.5, 0, 1], [-2, 1, 0], [1000, 0, 1]], [[1, 0], [1, 1], [0, 0]]

pytestmark = pytest.mark.filterwarnings(
    "error::skewfit.errors.DataWarning", "ignore:.* is not UTF-8:skewfit.errors.DataWarning"
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="mes données.csv", **options):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame):
            content.to_parquet(path := tmp_path / "rows.parquet")
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return skewfit.load(path, **options)

    return read


def column(*cells, mark=","):
    rows = (f'"{cell}"{mark}{"ab"[row % 2]}' for row, cell in enumerate(cells))
    return "\n".join([f"x{mark}label", *rows])


@pytest.mark.parametrize("name", ["mes données.csv", pytest.param("bare", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace("b,\n", "b\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",red", ', "red"'),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
        CLEAN.replace("1.5", '"1,5"'),
        CLEAN.replace("1000", '"1,000"'),
        CLEAN.replace("1000", "1 000").replace("-2", "−2"),
        CLEAN.replace("1000", "$1e3").replace("-2", "(2)").replace("1.5", "150%"),
        CLEAN.replace(",1,0", ",yes,No").replace(",1,1", ",TRUE,+1").replace(",0,0", ",-1,0.0"),
        "Sales, by colour\n\n" + CLEAN,
        "Report,,,\nMade on Monday,,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        *(CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "latin-1")),
        gzip.compress(CLEAN.encode(), mtime=0),
        *(module.compress(CLEAN.encode()) for module in (bz2, lzma)),
    ],
)
def test_an_ordinary_file_equals_its_clean_twin(tmp_path, content, name):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    data = load(tmp_path / name, labels=["a", "b"])
    assert (data.X.tolist(), data.y.tolist(), data.task) == (X, Y, "multilabel")
    assert data.feature_names == ["size", "café=blue", "café=red"]


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_character_or_newline_may_straddle_the_chunks_that_are_read(read, monkeypatch, encoding):
    for size in range(6, 24):
        monkeypatch.setattr(text, "_CHUNK", size)
        content = CLEAN.replace("\n", "\r\n")
        assert read(content.encode(encoding), labels=-2).feature_names[1] == "café=blue"
        with pytest.raises(skewfit.InputError, match="line 4: it has 2 cells"):
            read(content[:-6].encode(encoding), labels=-2)


def test_parquet_equals_its_csv(read):
    frame = pd.DataFrame({"size": [1.5, -2, 1000], "café": pd.Categorical(["red", "blue", "red"])})
    flags = read(frame.assign(a=[True, True, False], b=[0, 1, 0]), labels="a,b")
    lists = read(frame.assign(kinds=[["a"], ["b", "a"], []]), labels="kinds")
    for data in (flags, lists):
        assert (data.X.tolist(), data.y.tolist(), data.label_names) == (X, Y, ["a", "b"])
    with pytest.raises(
        skewfit.InputError, match=r"row 2: the column 'size' is 'inf', not a finite"
    ):
        read(frame.assign(size=[1, np.inf, 2], label=[0, 1, 0]))
    with pytest.raises(skewfit.InputError, match="damaged or cut off"):
        read(frame.to_parquet()[:-20], "cut.parquet")


@pytest.mark.parametrize(
    "cells",
    [("a", "a;b", ""), ("a", "b | a", ""), ("a", "a, b", ""), ("['a']", "['a', 'b']", "[]")],
)
def test_labels_may_be_one_column_of_lists(read, cells):
    data = read("x,tags\n" + "".join(f'{row},"{cell}"\n' for row, cell in enumerate(cells)))
    assert (data.y.tolist(), data.label_names) == (Y, ["a", "b"])


@pytest.mark.parametrize("labels", [-2, "A, B", ["a", "b"], "[ab]"])
def test_labels_are_named_in_several_ways(read, labels):
    assert read(CLEAN, labels=labels).y.tolist() == Y


def test_a_class_column_is_found_by_its_name_or_its_place_and_keeps_its_spelling(read):
    assert read("Class,x\n007,1\nNone,2\n").y.tolist() == ["007", "None"]
    with pytest.warns(DataWarning, match="guessed that the column 'quality' has the labels"):
        assert read("x,quality\n0.5,3\n0.7,+4.0\n").y.tolist() == [3, 4]
    with pytest.warns(DataWarning, match="no header|guessed"):
        data = read("5.1,setosa\n4.9,setosa\n6.2,virginica\n6.0,virginica\n")
    assert (data.X[0, 0], data.y[0], len(data.y)) == (5.1, "setosa", 4)


def test_the_task_can_be_settled(read):
    assert read("x,label\n1,a\n2,b\n", task="multilabel").y.tolist() == [[1, 0], [0, 1]]
    assert read("x,a,b\n1,1,0\n2,0,1\n", labels=-2, task="multiclass").y.tolist() == ["a", "b"]
    reviews = "text,aspect,label\nfine soup,soup,good\nbad soup,soup,bad\n"
    assert (read(reviews).task, read(reviews, task="multiclass").task) == ("aspects", "multiclass")
    assert read("file,x,label\na.txt,1,a\nb.txt,2,b\n").task == "multiclass"
    assert read("1 1:2\n2 1:3\n", format="libsvm").X.shape == (2, 1)


def test_empty_cells_are_imputed_from_the_training_rows_and_columns_are_matched_by_name(read):
    with pytest.warns(DataWarning, match="imputed 1 missing"):
        train = read("n,colour,ok,label\n1,red,yes,a\nNA,red,no,b\n5,blue,no,a\n3,,no,b\n")
    assert train.X.tolist() == [[1, 0, 1, 1], [3, 0, 1, 0], [5, 1, 0, 0], [3, 0, 0, 0]]
    with pytest.warns(DataWarning) as notes:
        test = read("Label, OK ,new,COLOUR,N\nb,true,7,green,\na,0,7,blue,9\n", like=train)
    assert (test.X.tolist(), test.y.tolist()) == ([[3, 0, 0, 1], [9, 1, 0, 0]], ["b", "a"])
    assert len(notes) == 3
    with pytest.raises(skewfit.InputError, match="lacks a feature of the training data: 'ok'"):
        read("n,colour\n1,red\n", like=train, labels=False)


def test_free_text_becomes_scikit_learns_tf_idf(read):
    documents = [
        "the cat sat on the mat",
        'the "dog", it\nsat on the cat',
        "a dog ate the mat today",
    ]
    train = read(pd.DataFrame({"body": documents, "label": list("aba")}).to_csv(index=False))
    peer = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2),
    )
    np.testing.assert_allclose(train.X.toarray(), peer.fit_transform(documents).toarray())
    test = read('body\n"the new, odd cat"\n', like=train, labels=False)
    np.testing.assert_allclose(test.X.toarray(), peer.transform(["the new, odd cat"]).toarray())


def test_a_tsv_may_have_bare_quotation_marks_and_a_very_long_cell(read):
    content = f'body\tlabel\n"Great" is the word here\ta\n{"the word " * 30_000}\tb\n'
    assert read(content, "reviews.tsv").y.tolist() == ["a", "b"]


def test_a_row_of_totals_is_left_out_but_a_category_of_that_name_is_not(read):
    with pytest.warns(DataWarning, match="line 5: left out the row of totals"):
        assert read(CLEAN + "Total,,2,1\n", labels=-2).y.tolist() == Y
    assert read("loss,label\ntotal,a\npartial,b\ntotal,c\n").y.tolist() == ["a", "b", "c"]


def test_a_comma_makes_a_list_only_if_its_parts_stand_alone(read):
    assert read('x,label\n1,"a, b"\n2,a\n').task == "multilabel"
    assert read('x,label\n1,"Food, drink"\n2,Travel\n').task == "multiclass"
    assert read("x,tags\n1,a\n2,b\n3,\n").y.tolist() == [[1, 0], [0, 1], [0, 0]]


def test_a_row_number_beside_an_id_is_no_feature_either(read):
    with pytest.warns(DataWarning, match=r"row \(identifiers\)"):
        data = read(",id,x,label\n0,a7,1,p\n1,b9,2,q\n")
    assert (data.ids.name, data.feature_names) == ("id", ["x"])


def test_ids_are_no_features(read):
    rows = [
        f"{row:03},k{row},2026-01-{row + 1:02},{row % 3},{row / 7},{row % 2}" for row in range(12)
    ]
    content = "\n".join(["customerId,code,day,zip,x,label", *rows])
    with pytest.warns(DataWarning, match=r"left out .* code \(identifiers\)"):
        data = read(content)
    assert (data.feature_names, data.ids.name, data.ids.values[1]) == (
        ["day: date", "day: day", "day: weekday", "zip", "x"],
        "customerId",
        "001",
    )
    data = read(content, id="code", ignore=["customerId", "d*"], categorical="zip")
    assert (data.feature_names, data.ids.values[1]) == (["zip=0", "zip=1", "zip=2", "x"], "k1")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b,label\n", {}, "header only"),
        (b"\x00\x01\x02\x03" * 9, {}, "binary"),
        (b"\xd0\xcf\x11\xe0" + bytes(9), {}, "Save it as .xlsx or as CSV"),
        (CLEAN[:-5], {"labels": -2}, "line 4: it has 2 cells, not 4. Is it cut off"),
        ("a,b,label\n1,2\n3,4\n5,6\n", {}, "line 2: it has 2 cells, not 3"),
        ("a,label\n1,2,x\n3,4,y\n5,6,x\n", {}, "line 2: it has 3 cells, not 2"),
        ('x,label\n1,a\n2,"b\n3,a\n', {}, "line 3: the CSV is broken or cut off"),
        ("x,x,label\n1,2,a\n", {}, "line 1: two columns are named 'x'"),
        (column(1, 2, "three", 4), {}, "line 4: the column 'x' is 'three', not a number"),
        (column(1, "-inf"), {}, "line 3: the column 'x' is '-inf', not a finite number"),
        (column("1,5", "1e999", mark=";"), {}, "line 3: the column 'x' is '1e999', not a finite"),
        (column("1,234", 5), {}, "line 2: .* its comma may mean two things"),
        (column("1.5", "2.5", "3,5"), {}, "line 4: the column 'x' is '3,5', not a number"),
        ("x,label\n1,a\n2,\n", {}, "line 3: the column 'label' is empty"),
        (CLEAN, {}, "does not say which columns are labels. Give --labels"),
        ("x,price\n1,2.5\n2,3.5\n", {}, "Give --labels"),
        (CLEAN, {"labels": ["a", "cafe"]}, "lacks a label: 'cafe'. Did you mean 'café'"),
        (CLEAN, {"labels": ["a", "size"]}, "line 2: the column 'size' is '1.5', but a label must"),
        (CLEAN, {"labels": 4}, "cannot have 4 labels"),
        (CLEAN, {"labels": -2, "task": "multiclass"}, "row 2 has 2 labels"),
        (CLEAN, {"labels": -2, "task": "aspects"}, "lacks a column: 'aspect'"),
        (CLEAN, {"format": "xls"}, "The format must be one of"),
    ],
)
def test_a_broken_or_ambiguous_table_is_refused_by_its_line(read, content, options, message):
    with pytest.raises(skewfit.InputError, match=message):
        read(content, **options)


@pytest.mark.slow
def test_a_file_past_a_limit_is_refused(read, tmp_path, monkeypatch):
    with pytest.raises(skewfit.InputError, match="limit of 100,000 columns"):
        read(",".join(f"c{i}" for i in range(100_001)) + "\n" + "1," * 100_000 + "1\n")
    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(text.MAX_BYTES + 1)
    with pytest.raises(skewfit.InputError, match="limit of 4,294,967,296 bytes"):
        skewfit.load(tmp_path / "huge.csv")
    monkeypatch.setattr(text, "MAX_BYTES", 2**21)
    with pytest.raises(skewfit.InputError, match="more than the limit"):
        read(gzip.compress(CLEAN.encode() + b"\n" * 2**22), labels=-2)
