import gzip
import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.io import arff

import skewfit
from skewfit.errors import DataWarning

HEADER = """@relation 'café: -C -2'
@attribute größe numeric
@attribute 'it\\'s big' real
@attribute a {0,1}
@attribute b {0,1}
@data
"""
CLEAN = HEADER + "1.5,0,1,0\n0,-2,1,1\n0,0,0,0\n"
X, Y = [[1.5, 0], [0, -2], [0, 0]], [[1, 0], [1, 1], [0, 0]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="mes données.arff", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return skewfit.load(path, **options)

    return read


def dense(data):
    return (data.X.toarray() if sparse.issparse(data.X) else data.X).tolist()


TWINS = {
    "clean": CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "comments and blanks": "% hi\n" + CLEAN.replace("\n", "\n\n % note, {it's}\n"),
    "trailing comments": HEADER + "1.5,0,1,0 % one\n0,-2,1,1\n0,0,0,0%three, it's\n",
    "upper case": CLEAN.replace("@attribute", "@ATTRIBUTE")
    .replace("real", "REAL")
    .replace("@d", "@D"),
    "padded": CLEAN.replace(",", " , ").replace("{", "{ ").replace("}", " }"),
    "tabs": HEADER + "1.5\t0\t1\t0\n0\t-2\t1\t1\n0 0 0 0\n",
    "trailing commas": HEADER + "1.5,0,1,0,\n0,-2,1,1,\n0,0,0,0,\n",
    "values without commas": CLEAN.replace("{0,1}", "{0 1}"),
    "other type": CLEAN.replace("'it\\'s big' real", '"it\'s big" double'),
    "quoted": HEADER + "'1.5',0,\"1\",0\n0,-2,'1',1\n0,0,0,0\n",
    "sparse": HEADER + "{0 1.5,2 1}\n{1 -2,2 1,3 1}\n{}\n",
    "sparse, padded": HEADER + "{ 2 '1', 0 1.5 }\n{1 -2, 2 1, 3 1} % two\n{ }\n",
    "mixed": HEADER + "1.5,0,1,0\n{1 -2,2 1,3 1}\n{}\n",
}


@pytest.mark.filterwarnings("ignore:.*not UTF-8")
@pytest.mark.parametrize("name", TWINS)
def test_a_file_loads_as_its_clean_twin(read, name):
    data = read(TWINS[name])
    assert (dense(data), data.y.tolist(), data.task) == (X, Y, "multilabel")
    assert (data.feature_names, data.label_names) == (["größe", "it's big"], ["a", "b"])
    assert sparse.issparse(data.X) == name.startswith(("sparse", "mixed"))


BROKEN = {
    "": "is empty",
    HEADER: "header only",
    HEADER.replace("@data\n", ""): "header only",
    HEADER + "1,2,1,0\n1,2": "line 8: the row has 2 values for 4 attributes. Is it cut off",
    HEADER + "{0 1,2": "line 7: the row has no closing brace",
    HEADER + "1,oops,1,0": "line 7: \"it's big\" is 'oops', not a finite number",
    HEADER + "inf,0,1,0": "line 7: 'größe' is 'inf'",
    HEADER + "1,0,2,0": "line 7: 'a' is '2', not one of 0, 1",
    HEADER + "1,0,?,0": "line 7: the label 'a' is missing",
    HEADER.rstrip() + " 1,0,1,0\n1,0,1,0": "line 6: the first row must start on a line",
    HEADER + "{4 1}": "line 7: index 4 is beyond",
    HEADER + "{-1 1}": "line 7: '-1' is not an attribute's index",
    HEADER + "{0 1,0 2}": "line 7: an index occurs twice",
    HEADER + "'1,0,1,0": "line 7: a quotation mark",
    CLEAN.replace("real", "relational"): "line 3: .* has the type",
    CLEAN.replace("attribute b", "attribute a"): "line 5: 'a' is declared twice",
    CLEAN.replace(": -C -2", ""): "--labels",
    CLEAN.replace("-C -2", "-C 9"): "cannot have 9 labels",
    bytes(range(256)): "binary data",
    gzip.compress(CLEAN.encode(), mtime=0)[:-12]: "cut off",
}


@pytest.mark.parametrize(("content", "message"), BROKEN.items(), ids=BROKEN.values())
@pytest.mark.slow
def test_a_broken_file_gets_its_name_line_and_cause(read, content, message):
    with pytest.raises(skewfit.InputError, match=f"données.arff.*{message}"):
        read(content)


def test_a_folder_a_missing_file_and_another_format_are_named(read, tmp_path):
    with pytest.raises(skewfit.InputError, match="is a folder"):
        skewfit.load(tmp_path)
    with pytest.raises(skewfit.InputError, match="does not exist"):
        skewfit.load(tmp_path / "absent.arff")
    with pytest.raises(skewfit.InputError, match="not ARFF, LIBSVM or MATLAB"):
        read("Dear reader,", "letter.txt")


WEATHER = """@relation weather
@attribute id string
@attribute sky {sun,'rain, heavy'}
@attribute wind {1,0}
@attribute heat numeric
@attribute class {no,yes}
@data
"""


@pytest.mark.filterwarnings("ignore:.*left out")
def test_a_value_left_out_of_a_sparse_row_is_the_first_declared(read):
    data = read(WEATHER + "{0 'a b'}\n{1 'rain, heavy',2 0,3 7,4 yes}\n")
    assert data.feature_names == ["sky=sun", "sky=rain, heavy", "wind", "heat"]
    assert dense(data) == [[1, 0, 1, 0], [0, 1, 0, 7]]
    assert (data.task, data.y.tolist()) == ("multiclass", ["no", "yes"])


def test_missing_values_are_imputed_from_the_training_rows(read):
    with pytest.warns(DataWarning) as notes:
        train = read(WEATHER + "a,sun,1,10,no\nb,sun,0,20,yes\nc,sun,0,?,yes\n")
    assert train.X[2, 3] == 15
    assert "left out 1 attribute(s) of text: 'id'" in str(notes[0].message)
    assert "imputed 1 missing" in str(notes[1].message)
    with pytest.warns(DataWarning):
        test = read(WEATHER + "d,?,1,?,no\ne,sun,1,99,no\n", like=train)
    assert dense(test)[0] == [1, 0, 1, 15]


def test_like_matches_columns_and_labels_by_name(read):
    lines = HEADER.splitlines()
    shuffled = "\n".join(["@relation other", *lines[4:0:-1], "@data", "0,1,0,1.5"])
    test = read(shuffled, like=read(CLEAN))
    assert (dense(test), test.y.tolist()) == (X[:1], Y[:1])
    with pytest.raises(skewfit.InputError, match="lacks the feature 'größe'"):
        read(CLEAN.replace("größe", "size"), like=read(CLEAN))


SCATTERED = (
    "@relation r\n@attribute a {0,1}\n@attribute f numeric\n@attribute b {0,1}\n@data\n1,5,0\n"
)


@pytest.mark.parametrize("name", ["x.arff", "x-train.arff", "X_test.arff"])
def test_a_mulan_xml_names_the_labels(read, tmp_path, name):
    (tmp_path / "x.xml").write_text(
        '<labels xmlns="http://mulan.sourceforge.net/labels">'
        '<label name="b"><label name="a"/></label></labels>'
    )
    data = read(SCATTERED, name)
    assert (dense(data), data.y.tolist(), data.label_names) == ([[5]], [[1, 0]], ["a", "b"])


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ('<labels><label name="c"/></labels>', "lacks a label of .*x.xml: 'c'"),
        ("<labels><label", "not well-formed"),
        ('<!DOCTYPE l [<!ENTITY e "a">]><labels><label name="&e;"/></labels>', "entities"),
    ],
)
def test_a_bad_xml_is_refused(read, tmp_path, xml, message):
    (tmp_path / "x.xml").write_text(xml)
    with pytest.raises(skewfit.InputError, match=message):
        read(SCATTERED, "x.arff")


def test_the_caller_can_name_the_labels(read):
    assert read(SCATTERED, labels=["b", "a"]).y.tolist() == [[0, 1]]
    assert read(CLEAN.replace(": -C -2", ""), labels=-2).y.tolist() == Y


@pytest.mark.parametrize("seed", range(2))
def test_random_tables_survive_both_row_formats(read, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=(20, 3))
    X = rng.normal(size=(20, 8)) * 10.0 ** rng.integers(-30, 30, 8) * (rng.random((20, 8)) < 0.4)
    header = ["@relation 'r -C 3'", *(f"@attribute y{i} {{0,1}}" for i in range(3))]
    header += [*(f"@attribute x{i} numeric" for i in range(8)), "@data"]
    rows = [a + b for a, b in zip(y.tolist(), X.tolist(), strict=True)]
    for lines in (
        [",".join(map(str, row)) for row in rows],
        ["{" + ",".join(f"{i} {v}" for i, v in enumerate(row) if v) + "}" for row in rows],
    ):
        data = read("\n".join(header + lines))
        assert (dense(data), data.y.tolist()) == (X.tolist(), y.tolist())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "labels"),
    [("formats/Music.arff", np.s_[:6]), ("multilabel/emotions/emotions.arff", np.s_[-6:])],
)
def test_real_files_agree_with_scipys_reader(mirror, file, labels):
    table = np.array(arff.loadarff(mirror / file)[0].tolist(), dtype=object).astype(float)
    data = skewfit.load(mirror / file)
    np.testing.assert_array_equal(data.y, table[:, labels])
    np.testing.assert_array_equal(data.X, np.delete(table, labels, axis=1))


def table(declarations, rows):
    header = "".join(f"@attribute {declaration}\n" for declaration in declarations)
    return f"@relation r\n{header}@data\n" + "\n".join(rows)


def test_tabs_may_stand_between_values_that_have_spaces(read):
    rows = ["'light rain'\t1\tyes", "light rain\t2\tno", "'a, b' 3 no"]
    data = read(table(["sky {'light rain','a, b'}", "top heat real", "class {no,yes}"], rows))
    assert data.feature_names == ["sky=light rain", "sky=a, b", "top heat"]
    assert dense(data) == [[1, 0, 1], [1, 0, 2], [0, 1, 3]]


@pytest.mark.parametrize("last", ["shelf {0,5,7}", "shelf numeric"])
def test_the_attribute_called_class_is_the_class_wherever_it_stands(read, last):
    rows = [f"{('keep', 'toss')[i % 2]},{i},5" for i in range(12)]
    with pytest.warns(DataWarning, match="took the attribute 'Class' for the class, by its name"):
        data = read(table(["Class {keep,toss}", "weight numeric", last], rows))
    assert (data.y.tolist(), data.feature_names[0]) == (["keep", "toss"] * 6, "weight")


def test_a_guessed_class_is_named_unless_the_caller_names_it(read):
    content = table(["x numeric", "play {no,yes}"], ["1.5,no"])
    with pytest.warns(DataWarning, match="took the attribute 'play' for the class, as it is"):
        read(content)
    with warnings.catch_warnings(action="error"):
        assert read(content, labels="play").y.tolist() == ["no"]


def test_the_word_class_in_a_bag_of_words_is_not_the_class(read):
    with pytest.raises(skewfit.InputError, match="does not say which attributes are labels"):
        read(table([f"{word} {{0,1}}" for word in ("car", "class", "cup", "tag")], ["{0 1}"]))


def test_an_attribute_of_unknown_type_does_not_stop_a_prediction(read):
    train = read(table(["loud numeric", "class {calm,wild}"], ["1,calm", "3,wild"]))
    content = table(["loud numeric", "mood unknown"], ["1.5,?", "2.5,?"])
    assert dense(read(content, labels=False, like=train)) == [[1.5], [2.5]]
    with pytest.warns(DataWarning, match=r"'mood' \(unknown type"):
        assert dense(read(content, labels=False)) == [[1.5], [2.5]]
    with pytest.raises(skewfit.InputError, match=r"line 5: .*'mood' is missing.*labels=False"):
        read(content)


def test_a_string_attribute_may_be_the_class(read):
    with pytest.warns(DataWarning, match="read 'B' as 'b'"):
        data = read(table(["x real", "class string"], ["1.5,a", "2,b", "3,b", "4,B"]))
    assert (data.y.tolist(), data.label_names, data.ids) == (list("abbb"), ["a", "b"], None)


def test_a_few_rows_with_no_class_are_left_out_and_counted(read):
    content = table(["key string", "x real", "class {a,b}"], ["p,1.5,a", "q,2,?", "r,3,b"])
    with pytest.warns(DataWarning) as notes:
        data = read(content)
    assert "left out 1 row(s) whose label 'class' is missing" in str(notes[-1].message)
    assert (dense(data), data.y.tolist()) == ([[1.5], [3]], ["a", "b"])
    assert data.ids.values.tolist() == ["p", "r"]


def test_classes_and_values_match_the_training_data_in_any_spelling(read):
    train = read(table(["sky {sun,rain}", "class {no,yes}"], ["sun,no", "rain,yes"]))
    content = table(["Sky {RAIN,Sun}", "class {Yes,No.}"], ["RAIN,Yes", "Sun,No."])
    with pytest.warns(DataWarning) as notes:
        test = read(content, like=train)
    assert (dense(test), test.y.tolist()) == ([[0, 1], [1, 0]], ["yes", "no"])
    assert "'No.' as 'no', 'Yes' as 'yes'" in str(notes[-1].message)
    content = table(["sky {sun,rain}", "class {Yes,No}"], ["sun,Yes"])
    assert read(content, like=train, exact_names=True).y.tolist() == ["Yes"]


def test_a_value_matches_its_declaration_in_any_spelling_unless_two_are_declared(read):
    with pytest.warns(DataWarning, match="took 2 value.* of 'class'"):
        assert read(table(["x real", "class {1,b}"], ["5,1.0", "2,B"])).y.tolist() == ["1", "b"]
    assert read(table(["x real", "class {a,A}"], ["5,a", "2,A"])).y.tolist() == ["a", "A"]


@pytest.mark.parametrize(("name", "step"), [("Instance_number", 1), ("n", 1), ("patientID", 7)])
def test_an_attribute_that_numbers_the_rows_is_no_feature(read, name, step):
    rows = [f"{1 + i * step},0.5,{'ab'[i // 6]}" for i in range(12)]
    content = table([f"{name} numeric", "x real", "class {a,b}"], rows)
    with pytest.warns(DataWarning, match=f"'{name}', which only numbers the 12 rows"):
        train = read(content)
    assert (train.feature_names, train.ids.values[0]) == (["x"], "1")
    assert dense(read(content, like=train)) == dense(train)
    assert read(content, numeric=name).feature_names == [name, "x"]


KEEL = """@relation pots
@attribute Width real [0.0, 9.0]
@attribute Kind{ positive , negative }
@attributeDents integer[0,5]
@inputs Width, Dents
@outputs Kind
@data
0.5,   positive, 1
<null>, negative  , 2
1.5, negative, 6
"""


@pytest.mark.parametrize(
    "content",
    [
        KEEL,
        KEEL.replace("@inputs", "@input").replace("@outputs Kind", "@OUTPUT kind"),
        KEEL.replace("@outputs Kind\n", ""),
        KEEL.replace("@inputs Width, Dents\n", "").replace("real ", ""),
    ],
    ids=["whole", "singular", "only inputs", "only outputs"],
)
def test_keel_is_read_as_its_header_says(read, content):
    with pytest.warns(DataWarning, match="imputed 1 missing") as notes:
        data = read(content, "pots.dat")
    assert (dense(data), data.feature_names) == ([[0.5, 1], [1, 2], [1.5, 6]], ["Width", "Dents"])
    assert (data.y.tolist(), len(notes)) == (["positive", "negative", "negative"], 1)


def test_keel_leaves_out_what_is_no_input_and_refuses_regression(read):
    with pytest.warns(DataWarning, match="@inputs does not list: 'Width'"):
        assert read(KEEL.replace("Width, ", "")).feature_names == ["Dents"]
    regression = KEEL.replace("<null>", "1").replace("Width, ", "Kind, ")
    with pytest.raises(skewfit.InputError, match="'Width' holds measurements"):
        read(regression.replace("@outputs Kind", "@outputs Width"))
