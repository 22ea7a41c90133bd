"""What a table's label columns say, and how they are found."""

import warnings

import numpy as np
import pandas as pd
import pytest

from skewfit import InputError
from skewfit.errors import DataWarning
from skewfit.loading.files import load

pytestmark = pytest.mark.filterwarnings("error::skewfit.errors.DataWarning")

Y = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]]
SHOWN = ["a", "b", "c", "ab", "bc"]


@pytest.fixture
def read(tmp_path):
    """Load a label column from a CSV, or from Parquet if its cells are lists."""

    def read(cells, name="label", **options):
        frame = pd.DataFrame({"x": np.arange(len(cells)) + 0.5, name: list(cells)})
        if any(isinstance(cell, list) for cell in cells):
            frame.to_parquet(tmp_path / "t")
        else:
            frame.to_csv(tmp_path / "t", index=False)
        return load(tmp_path / "t", **options)

    return read


def printed(form, item, separator):
    return [form.replace("…", separator.join(item.replace("…", n) for n in row)) for row in SHOWN]


@pytest.mark.parametrize(
    "cells",
    [
        *(printed("…", "…", mark) for mark in (";", " | ", ", ", "\n", "\u3001")),
        *(
            printed("[…]", item, mark)
            for item in ("…", "'…'", '"…"')
            for mark in (", ", " ", "\n ")
        ),
        printed("(…,)", "'…'", ", "),
        printed("{…}", "…", ","),
        printed("[…]", "u'…'", ", "),
        printed("[…]", "np.str_('…')", ", "),
        printed("[…, None]", "'…'", ", "),
        printed("[…]", "\u2018…\u2019", ", "),
        printed("array([…], dtype='<U1')", "'…'", ", "),
        printed("frozenset({…})", "'…'", ", "),
        printed("WrappedArray(…)", "…", ", "),
        printed("{…, 'd': 0}", "'…': 1", ", "),
        printed("…", "<…>", ""),
        printed("|…|", "…", "|"),
        printed("…", "'…'", ", "),
        ["a", "b", "c", 'c("a", "b")', 'c("b", "c")'],
        [list(row) for row in SHOWN],
    ],
    ids=lambda cells: repr(cells[-1]),
)
def test_a_list_of_labels_may_be_printed_in_any_way(read, cells):
    data = read(cells)
    assert (data.y.tolist(), data.label_names) == (Y, ["a", "b", "c"])
    assert read(cells[3:], like=data).y.tolist() == Y[3:]


@pytest.mark.parametrize("mark", [" ", "/", " + "])
def test_words_that_also_stand_alone_are_a_list_with_a_note(read, mark):
    cells = printed("…", "…", mark)
    with pytest.warns(DataWarning, match=r"'label': read 2 value.* task='multiclass'"):
        data = read(cells)
    assert (data.y.tolist(), data.label_names) == (Y, ["a", "b", "c"])
    assert read(cells[3:], like=data).y.tolist() == Y[3:]
    assert read(cells, task="multiclass").y.tolist() == cells


def test_words_that_never_stand_alone_are_a_list_if_they_combine_freely_or_on_request(read):
    skies = ["clear", "haze"]
    cells = [f"{sky} {rest}" for sky in skies for rest in ("a", "b", "a b", "a c", "b c", "a b c")]
    with pytest.warns(DataWarning, match="as lists"):
        assert read(cells).label_names == ["a", "b", "c", "clear", "haze"]
    with pytest.warns(DataWarning, match="as lists"):
        assert read(["a b", "c d"], task="multilabel").label_names == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    "classes",
    [
        ["R&amp;D", "Sales"],
        ["Food, drink", "Travel"],
        ["good", "very good", "bad", "very bad"],
        ["[deleted]", "kept"],
        ["[0, 10]", "(10, 20]"],
        ["(none)", "(some)"],
        ["TCP/IP", "UDP"],
        ["'-1'", "'1'"],
        ["C", "C++", "C#"],
    ],
)
def test_a_class_may_have_a_separator_or_brackets_in_its_name(read, classes):
    data = read(classes)
    assert (data.task, data.y.tolist()) == ("multiclass", classes)


def test_a_semicolon_makes_a_list_only_if_its_parts_occur_elsewhere(read):
    with pytest.warns(DataWarning, match="took 1 value.* for classes"):
        assert read(["mild; treated", "severe"]).label_names == ["mild; treated", "severe"]
    with pytest.warns(DataWarning, match="as lists"):
        assert read(["a;b", "b;c"]).label_names == ["a", "b", "c"]
    assert read(["R&amp;D;Sales", "Sales"]).label_names == ["R&amp;D", "Sales"]


@pytest.mark.parametrize(
    "cells",
    [
        [["Food, drink", "a;b"], ["a;b", None], []],
        ["['Food, drink', 'a;b']", '["a;b", null]', "[]"],
        ['{"Food, drink","a;b"}', '{"a;b",NULL}', "{}"],
    ],
)
def test_the_items_of_a_list_stay_whole(read, cells):
    data = read(cells)
    assert (data.label_names, data.y.tolist()) == (["Food, drink", "a;b"], [[1, 1], [0, 1], [0, 0]])


def test_an_item_may_have_spaces_or_escapes(read):
    assert read(["[Film noir, War]", "[War]"]).label_names == ["Film noir", "War"]
    assert read([r'["caf\u00e9", "it\"s"]', '["it\'s"]']).label_names == ["café", 'it"s', "it's"]


@pytest.mark.parametrize(
    "write",
    [
        list,
        lambda row: [float(flag) for flag in row],
        lambda row: [bool(flag) for flag in row],
        str,
        lambda row: str(tuple(row)),
        lambda row: str(np.array(row, dtype=float)),
        lambda row: str(np.array(row, dtype=bool)),
        lambda row: f"tensor({row})",
        *(lambda row, mark=mark: mark.join(map(str, row)) for mark in " ,;"),
    ],
)
def test_a_list_of_flags_has_a_label_for_each_position(read, write):
    data = read([write(row) for row in Y])
    assert (data.y.tolist(), data.label_names) == (Y, ["label_0", "label_1", "label_2"])
    assert read([write([0, 0, 0])], like=data).y.tolist() == [[0, 0, 0]]


def test_a_list_of_numbers_names_its_labels(read):
    data = read(["[0]", "[1]", "[2]", "[0 1]", "[1 2]"])
    assert (data.y.tolist(), data.label_names) == (Y, ["0", "1", "2"])
    assert read(["[0 1]"], like=data).y.tolist() == [[1, 1, 0]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[0, 1, 0]", "[1, 0, 0]", "[0, 0]"], "line 4: .* a flag for each of 3 labels"),
        (["[0.2, 0.8]", "[1.0, 0.0]"], "line 2: .* must be 0 or 1"),
        (["[{'a': 1}]", "[{'b': 2}]"], "line 2: .* lists inside a list"),
        ([[{"a": 1}], [{"a": 2}]], "holds records or bytes"),
    ],
)
def test_a_list_that_is_neither_names_nor_flags_is_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


def test_spellings_of_one_class_are_merged_into_the_commonest(read):
    cells = ["Café", "café", "cafe\u0301", "café", "tea", "tea."]
    with pytest.warns(DataWarning, match="'Café' as 'café', .* 'tea.' as 'tea', in 3 row"):
        assert read(cells).y.tolist() == ["café"] * 4 + ["tea"] * 2
    assert read(cells, exact_names=True).y.tolist() == cells
    with pytest.warns(DataWarning, match="'1.0' as '1', in 1 row"):
        assert read(["1", "1.0", "2"]).y.tolist() == [1, 1, 2]
    with pytest.warns(DataWarning, match="'A' as 'a'"):
        assert read(["a;b", "A", "a"]).y.tolist() == [[1, 1], [1, 0], [1, 0]]


def test_a_test_file_takes_the_training_files_spellings(read):
    with pytest.warns(DataWarning, match="'<=50K.' as '<=50K', '>50k.' as '>50K', in 2 row"):
        assert read(["<=50K.", ">50k."], like=read(["<=50K", ">50K"])).y.tolist() == [
            "<=50K",
            ">50K",
        ]
    with pytest.warns(DataWarning, match="'1.0' as '1'"):
        assert read(["1.0"], like=read(["1", "other"])).y.tolist() == ["1"]
    with pytest.warns(DataWarning, match="'B' as 'b'"):
        assert read(["B"], like=read(["a;b", "a"])).y.tolist() == [[0, 1]]
    letters = read(["a", "A"], exact_names=True)
    assert read(["A", "a"], like=letters).y.tolist() == ["A", "a"]


@pytest.mark.parametrize(
    ("cells", "y"),
    [
        (["a", "", "b", "?", "a"], ["a", "b", "a"]),
        (["0", "NA", "1", "", "0"], [0, 1, 0]),
        (["a", "?", "a;b", "nan", ""], [[1, 0], [1, 1], [0, 0]]),
    ],
)
def test_a_few_unlabelled_rows_are_left_out_and_counted(read, cells, y):
    with pytest.warns(DataWarning, match=r"left out 2 row\(s\) with no label in 'label'"):
        data = read(cells)
    assert (data.y.tolist(), data.X.ravel().tolist()) == (y, [0.5, 2.5, 4.5])


def test_a_gap_among_flags_is_an_unknown_label_unless_it_may_mean_no():
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5], "a": [1, 0, None], "b": ["yes", "none", "yes"]})
    with pytest.warns(DataWarning, match="left out 1 row"):
        assert load(frame, labels=-2).y.tolist() == [[1, 1], [0, 0]]
    with pytest.raises(InputError, match="row 3: the column 'a' is empty"):
        load(frame.assign(a=[1, 1, None]), labels=-2)


ROWS = np.arange(24)
COLUMNS = {
    "number": ROWS / 7,
    "count": ROWS % 5,
    "word": np.array(["keep", "toss"])[ROWS % 2],
    "yes": np.array(["no", "yes", "yes"])[ROWS % 3],
    "one": ROWS % 2,
    "text": [f"the parcel number {row} came late" for row in ROWS],
}


def table(**kinds):
    return pd.DataFrame({name: COLUMNS[kind] for name, kind in kinds.items()})


@pytest.mark.parametrize(
    ("frame", "label"),
    [
        (table(width="number", verdict="word"), "verdict"),
        (table(age="number", member="yes", left="one"), "left"),
        (table(age="number", member="one", churned="one"), "churned"),
        (table(u="number", v="count", w="number", smoker="one", stroke="one"), "stroke"),
        (table(outcome="word", width="number", dents="count"), "outcome"),
        (table(verdict="word", review="text"), "verdict"),
    ],
)
def test_a_guessed_label_column_is_named_in_a_warning(frame, label):
    with pytest.warns(DataWarning, match=f"guessed that the column '{label}' .* labels="):
        assert load(frame).layout.label_columns == [label]
    with warnings.catch_warnings(action="error"):
        load(frame, labels=label)


@pytest.mark.parametrize(
    "frame",
    [
        table(review="text", red="one", blue="one"),
        table(u="number", v="count", w="number", tag_a="one", tag_b="one"),
        table(u="number", v="number", red="one", green="one", blue="one"),
        table(review="text", label_a="one", label_b="one"),
        table(sex="word", age="count", price="number"),
    ],
)
def test_no_label_is_guessed_among_several_flags_or_before_a_measurement(frame):
    with pytest.raises(InputError, match="Give --labels"):
        load(frame)


def test_label_columns_in_another_order_are_matched_by_name(tmp_path):
    (tmp_path / "old.csv").write_text("x,tag_a,tag_b\n0.5,1,0\n1.5,0,1\n")
    (tmp_path / "new.csv").write_text("x,tag_b,tag_a\n0.5,0,1\n1.5,1,1\n")
    train = load(tmp_path / "old.csv", labels="tag_*")
    assert load(tmp_path / "new.csv", labels="tag_*", like=train).y.tolist() == [[1, 0], [1, 1]]
