"""Which rows of a table are data, and what each column is taken for."""

import warnings

import numpy as np
import pandas as pd
import pytest

from skewfit import InputError
from skewfit.errors import DataWarning
from skewfit.io import reading, text
from skewfit.io.reading import ReadOptions
from skewfit.loading.files import load
from skewfit.loading.readers import read as read_raw
from skewfit.models.tabular.columns import Category, Number, Text, moments_of

N = 30
ROWS = np.arange(N)


@pytest.fixture
def read(tmp_path):
    """Return a file's raw rows, and its notes as one string."""

    def read(content, **options):
        (tmp_path / "t").write_text(content, encoding="utf-8")
        with warnings.catch_warnings(record=True, action="always") as notes:
            (data,) = read_raw(tmp_path / "t", ReadOptions(**options))
        return data, "\n".join(str(note.message) for note in notes)

    return read


def with_column(cells, name="c"):
    rows = np.arange(len(cells))
    frame = pd.DataFrame({name: list(cells), "x": rows / 7, "label": rows % 2})
    return frame.to_csv(index=False)


def lines(*columns, mark=","):
    return "".join(mark.join(map(str, cells)) + "\n" for cells in zip(*columns, strict=True))


def cycle(*values, n_rows=N):
    return [values[row % len(values)] for row in range(n_rows)]


SIZES = (ROWS * 7 % 11 / 4).tolist()
CLASSES = cycle("keep", "toss")
SENTENCES = [f"the parcel came {row} days late" for row in ROWS]


@pytest.mark.parametrize(
    "content",
    [
        lines(cycle("red", "blue", "green"), CLASSES),
        lines(CLASSES, SENTENCES, mark="\t"),
        lines(CLASSES, ["Ok", *SENTENCES[1:]], mark="\t"),
        lines([f"{chr(97 + row % 26) * (2 + row // 26)}_eco" for row in ROWS], SIZES, CLASSES),
        lines(SIZES, SIZES[::-1], SIZES, ["rare", *CLASSES[1:]]),
        lines([f"2024-01-{row + 1:02}" for row in ROWS], SIZES, CLASSES),
        lines(["?", *SIZES[1:]], CLASSES),
        lines(cycle(0, 5), cycle(1, 0, 3), cycle(2, 4), CLASSES),
    ],
)
def test_a_first_row_that_looks_like_the_others_is_data(read, content):
    data, notes = read(content)
    assert (len(data.y), "has no header" in notes) == (N, True)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("colour,verdict", [cycle("red", "blue"), CLASSES]),
        ("What did you think of it,Mood", [SENTENCES, CLASSES]),
        ("2019,2020,verdict", [2000 + ROWS * 7 % 30, 2030 - ROWS * 7 % 30, CLASSES]),
        ("400,402,404,406,verdict", [SIZES] * 4 + [CLASSES]),
        ("0,1,2", [SIZES, SIZES, cycle(0, 1)]),
        (",0,1", [ROWS, SIZES, cycle(0, 1)]),
        ("bread,milk,label", [cycle("bread", ""), cycle("", "milk", "milk"), CLASSES]),
    ],
)
def test_a_first_row_that_differs_is_the_header(read, header, columns):
    data, notes = read(f"{header}\n{lines(*columns)}")
    assert (len(data.y), "has no header" in notes) == (N, False)


def test_the_header_option_settles_the_first_row(read):
    content = lines(ROWS / 4, CLASSES)
    data, notes = read(content, header=True, labels=-1)
    assert (len(data.y), data.feature_names, notes) == (N - 1, ["0.0"], "")
    data, notes = read("colour,verdict\nred,keep\nblue,toss\n", header=False, labels=-1)
    assert (data.y.tolist(), notes) == (["verdict", "keep", "toss"], "")


@pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")
@pytest.mark.parametrize(
    ("train", "new"),
    [
        (lines(cycle("red", "blue", "green"), cycle("S", "L"), CLASSES), "red,S\n"),
        (lines(CLASSES, SENTENCES, mark="\t"), "the parcel, alas, came late\n"),
    ],
)
def test_rows_to_predict_need_no_header_if_the_training_file_had_none(tmp_path, train, new):
    (tmp_path / "train").write_text(train)
    (tmp_path / "new").write_text(new)
    X = load(tmp_path / "new", like=load(tmp_path / "train"), labels=False).X
    assert (X.shape[0], X.sum() > 0) == (1, True)


def test_a_repeated_header_is_no_row(read):
    part = "size,label\n" + lines(SIZES, CLASSES)
    data, notes = read(part + "\ufeff" + part + part.replace("size,label", "Size, LABEL"))
    assert (data.X["size"].tolist(), data.label_names) == (SIZES * 3, ["keep", "toss"])
    assert "left out 2 row(s) that repeat the header" in notes


@pytest.mark.parametrize("first", [0, 3, 250])
@pytest.mark.parametrize(
    "odd",
    [
        ['"it leaks', "plain", 'about 12"'],
        ['"it leaks', 'about 12"'],
        ['"never closed'],
        ['"Great" is the word', 'a "fine" one', '"'],
    ],
)
def test_a_stray_quote_anywhere_in_a_tsv_is_text(read, odd, first):
    bodies = cycle(*SENTENCES, n_rows=300)
    bodies[first : first + len(odd)] = odd
    classes = cycle("keep", "toss", n_rows=300)
    for content in (
        "body\tlabel\n" + lines(bodies, classes, mark="\t"),
        "label\tbody\n" + lines(classes, bodies, mark="\t"),
    ):
        assert read(content)[0].X["body"].tolist() == bodies


@pytest.mark.parametrize("mark", ["\t", ","])
def test_a_quoted_cell_may_span_lines_and_blocks(read, monkeypatch, mark):
    monkeypatch.setattr(text, "_CHUNK", 16)
    monkeypatch.setattr(reading, "BLOCK_ROWS", 1)
    bodies = ["one line of words here", 'if a:\n\treturn "b"', "two\n\nparagraphs, and\ta tab"] * 2
    content = pd.DataFrame({"label": list("ababab"), "body": bodies}).to_csv(sep=mark, index=False)
    assert read(content, text=["body"])[0].X["body"].tolist() == bodies
    with pytest.raises(InputError, match="line 14: it has 1 cells"):
        read(content + "a\n")


def test_a_csv_cell_that_seems_to_hold_rows_gets_a_warning(read):
    data, notes = read('body,label\nfine,a\n"it leaks,b\nplain,a\nabout 12",b\n', text=["body"])
    assert (len(data.y), "line 3: 1 quoted cell(s) hold lines" in notes) == (2, True)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("n", ROWS),
        ("n", ROWS + 1.0),
        ("RowNumber", ROWS * 3 + 500),
        ("S.No.", ROWS[::-1]),
        ("customer_id", ROWS * 2.0),
        ("Unnamed: 0", ROWS % 15),
        ("", ROWS % 15),
        ("n", np.delete(np.arange(1000, 1200), [5, 50])),
        ("n", np.random.default_rng(0).permutation(200)),
    ],
)
def test_a_column_that_counts_the_rows_is_no_feature(read, name, cells):
    data, notes = read(with_column(cells, name))
    name = name or "row"
    assert (data.feature_names, data.ids.name, f"{name} (" in notes) == (["x"], name, True)
    data, notes = read(with_column(cells, name), numeric=[name])
    assert (data.X[name].tolist(), notes) == (cells.tolist(), "")


def test_the_row_names_that_r_writes_are_no_feature(read):
    data, _ = read('"x" "label"\n' + lines([f'"{n + 1}"' for n in ROWS], SIZES, CLASSES, mark=" "))
    assert (data.X.to_dict("list"), data.y.tolist()) == ({"x": SIZES}, CLASSES)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (ROWS + 20, ROWS + 20),
        (cycle("72 kg", "80.5kg", "NA", "64"), cycle(72, 80.5, np.nan, 64)),
        (cycle("1 year", "2 years"), cycle(1, 2)),
        (cycle("3 rooms", "1 room"), cycle(3, 1)),
        (cycle("USD 1,200.50", "USD 3"), cycle(1200.5, 3)),
        (cycle("007.5", "010.0"), cycle(7.5, 10)),
        (cycle("1e2", "1E3", "$1"), cycle(100, 1000, 1)),
        (cycle("0", "10", "0.5"), cycle(0, 10, 0.5)),
        (cycle("yes", "no", "None"), cycle(1, 0, np.nan)),
    ],
)
def test_a_number_may_count_up_or_have_a_unit(read, cells, values):
    np.testing.assert_array_equal(read(with_column(cells))[0].X["c"], values)


def test_a_one_hot_column_with_the_name_of_an_index_is_a_feature(read):
    assert read(with_column(ROWS % 2, "level_0"))[0].feature_names == ["level_0", "x"]


def test_two_tabs_are_an_empty_cell_unless_that_makes_the_rows_uneven(read):
    content = "a\tb\tlabel\n" + "1.5\t2\t0\n" * 20
    assert np.isnan(read(content + "3\t\t1\n")[0].X["b"].iloc[-1])
    assert read(content + "3\t\t4\t1\n")[0].X["b"].iloc[-1] == 4


def test_a_very_long_run_of_digits_does_not_stall_the_reader(read):
    with pytest.raises(InputError, match="line 2: the column 'c' is '1111"):
        read(with_column(["1" * 100_000 + "x", 1, 2, 3]))


def test_a_dropped_unit_is_noted(read):
    assert "30 cell(s) of the column 'c' as numbers of 'kg'" in read(with_column(cycle("7 kg")))[1]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (cycle("90210", "02134", "00501"), "leading zeros"),
        (cycle("7013", "7026", "7039", "AB/7052"), "codes with letters"),
        (cycle("250.01", "428", "V57", "414"), "codes with letters"),
        (cycle("2", "4", "more"), "mixed with words"),
        (cycle("yes", "none"), ""),
        (cycle("9th", "11th"), ""),
        (cycle("72 kg", "150 lb"), ""),
        (cycle("May", "June"), ""),
        (cycle("กรุงเทพมหานคร", "พระนครศรีอยุธยาและสุราษฎร์ธานี"), ""),
    ],
)
def test_codes_and_short_words_are_categories(read, cells, reason):
    data, notes = read(with_column(cells))
    assert (data.layout.columns[0], data.X["c"].tolist()) == (Category("c"), cells)
    assert reason in notes if reason else not notes


def test_codes_that_all_differ_are_ids(read):
    for cells in (
        [f"{n * 13:05}" for n in ROWS],
        [f"{'' if n % 4 else 'AB/'}{n * 13}" for n in ROWS],
    ):
        assert read(with_column(cells))[0].ids.values.tolist() == cells


@pytest.mark.parametrize("stray", ["three", "1O", "12a", "#oops"])
def test_one_stray_cell_among_numbers_is_still_an_error(read, stray):
    with pytest.raises(InputError, match=f"line 31: the column 'c' is '{stray}', not a number"):
        read(with_column([*(ROWS[1:] % 7), stray]))


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%Y.%m.%d", "%Y%m%d", "%Y-%m-%dT%H:%M:%S.%fZ"),
        *("%Y-%m-%d %H:%M:%S+01:00", "%m/%d/%Y %I:%M %p", "%Y-%m-%d %H:%M:%S UTC", "%B %d, %Y"),
        *("%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %Y", "%dth of %B %Y", "%A, %B %d, %Y at %I:%M %p"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S +0000 %Y", "%a %b %d %H:%M:%S PDT %Y"),
        *("%d. März %Y", "%d de febrero de %Y", "%Y年%m月%d日", "%b. %d, %Y"),
    ],
)
def test_a_date_in_any_common_spelling_is_read_or_left_out(read, form):
    days = pd.date_range("2024-01-03 09:05", periods=N, freq="11D")
    data, notes = read(with_column(days.strftime(form)))
    if any(word in form for word in ("März", "febrero", "PDT")):  # No parser reads these.
        assert (data.feature_names, "c (dates)" in notes) == (["x"], True)
    else:
        assert moments_of(data.X["c"].to_numpy()).month.tolist() == days.month.tolist()


@pytest.mark.parametrize(
    ("words", "gap"),
    [
        (["पानी", "बिजली", "किराया", "आज"], " "),
        (["น้ำประปา", "ไฟฟ้า", "ค่าเช่า", "ด่วน"], ""),
        (["水道", "電気", "家賃", "至急"], ""),
        (["😍", "😡", "😢", "👍"], ""),
        (["2024-01-05 was", "a", "fine", "day"], " "),
    ],
)
def test_sentences_in_any_script_are_text(read, words, gap):
    cells = [gap.join(words[n // 4**place % 4] for place in (3, 2, 1, 0)) for n in ROWS]
    assert isinstance(read(with_column(cells))[0].layout.columns[0], Text)


def test_options_override_every_guess_of_a_kind(read):
    frame = pd.DataFrame({"id": ROWS, "zip": cycle("01", "02"), "day": cycle("2024-01-05")})
    content = frame.assign(word=CLASSES, ok=cycle("yes", "no"), label=CLASSES).to_csv(index=False)
    data, notes = read(content, numeric=["id,zip", "ok"], categorical=["day"], text=["w*"])
    assert [type(c) for c in data.layout.columns] == [Number, Number, Category, Text, Number]
    assert (data.X["zip"].tolist(), data.X["ok"].tolist(), notes) == (cycle(1, 2), cycle(1, 0), "")
    with pytest.raises(InputError, match="'zip' is given two kinds"):
        read(content, numeric=["zip"], text=["zip"])
    with pytest.raises(InputError, match="line 2: the column 'word' is 'keep', not a number"):
        read(content, numeric=["word"])


def test_in_blocks_the_first_block_decides_each_columns_kind(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_ROWS", 2)
    (tmp_path / "t").write_text(with_column(["red", "blue", "1", "2"]))
    blocks = read_raw(tmp_path / "t", ReadOptions(in_blocks=True))
    assert [block.X["c"].tolist() for block in blocks] == [["red", "blue"], ["1", "2"]]


@pytest.mark.parametrize("size", [2**10, 2**22])
def test_a_long_file_keeps_what_its_first_rows_do_not_show(read, monkeypatch, size):
    """Columns that start as plain numbers are converted while the text is parsed."""
    monkeypatch.setattr(text, "_CHUNK", size)
    monkeypatch.setattr(reading, "_BLOCK_SIZE", size)
    x, zips = cycle("0.50", "NA", "12.25", n_rows=300), cycle("90210", "10001", n_rows=299)
    prices = [*cycle("5", "7", n_rows=299), "$1"]
    content = "x,zip,price,label\n" + lines(x, [*zips, "00501"], prices, cycle(0, 1, n_rows=300))
    data, _ = read(content + "\n\n")
    np.testing.assert_array_equal(data.X["x"], cycle(0.5, np.nan, 12.25, n_rows=300))
    assert (data.X["zip"].tolist(), data.X["price"].iloc[-1]) == ([*zips, "00501"], 1)
    assert read(content, categorical=["x"])[0].X["x"].tolist() == x
    with pytest.raises(InputError, match="line 304: the column 'x' is 'big', not a number"):
        read(content + "\n\nbig,1,1,1\n")


def test_empty_rows_are_counted_when_predicting(tmp_path):
    (tmp_path / "t").write_text("a,b\n1,2\n,\n3,4\n")
    with pytest.warns(DataWarning, match=r"left out 1 row\(s\) with every cell empty"):
        assert len(load(tmp_path / "t", labels=False).X) == 2
