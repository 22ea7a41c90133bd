import warnings

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.preprocessing import LabelBinarizer

import skewfit
from skewfit.errors import DataWarning


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "rows.svm").write_text(text)
        return skewfit.load(tmp_path / "rows.svm", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1 1:0.5 3:2\n-1\n-1 2:-1e-3\n",
        "# about\n+1 qid:7 1:.5 3:2 # first\n\n-1 qid:7\n-1.0\t2:-1e-3\t",
        "1 3:2 1:0.5\n-1 1:0\n-1 2:-0.001\n",
        "1 0:0.5 2:2\n-1\n-1 1:-1e-3\n",
    ],
)
def test_a_file_loads_as_its_clean_twin(read, text):
    data = read(text)
    assert data.X.toarray().tolist() == [[0.5, 0, 2], [0, 0, 0], [0, -1e-3, 0]]
    assert (data.task, data.y.tolist()) == ("multiclass", [1, -1, -1])


@pytest.mark.parametrize(
    "text", ["0,2 1:1\n 2:1\n1\n", "1, 3 1:1\n2:1\n2\n", "3 2 3\n0,2 0:1\n 1:1\n1\n"]
)
def test_rows_with_no_label_or_no_feature_are_kept(read, text):
    data = read(text)
    assert data.X.toarray().tolist() == [[1, 0], [0, 1], [0, 0]]
    assert data.y.tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0]]


def test_a_row_with_neither_label_nor_feature_comes_back_from_scikit_learn(tmp_path):
    X, y = np.array([[0, 0], [1, 0], [0, 0], [0, 2], [0, 0]]), np.zeros((5, 2), int)
    y[[1, 3]] = [[1, 1], [0, 1]]
    dump_svmlight_file(X, y, str(tmp_path / "f"), multilabel=True)
    with pytest.warns(DataWarning, match="took 3 line.* for rows with neither label nor feature"):
        data = skewfit.load(tmp_path / "f")
    assert (data.X.toarray().tolist(), data.y.tolist()) == (X.tolist(), y.tolist())


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("3 2 2\n0,1 0:1\n\n1 1:1\n\n", [[1, 1], [0, 0], [0, 1]]),
        ("3 2 2\n\n0,1 0:1\n\n1 1:1\n \n", [[1, 1], [0, 1], [0, 0]]),
        ("2 2 2\n0,1 0:1\n\n1 1:1\n", [[1, 1], [0, 1]]),
        ("1 1:1\n \n\n2 1:1\n", [1, 2]),
        ("0,1 0:1\n1 1:1\n\n\n", [[1, 1], [0, 1]]),
    ],
)
def test_a_header_or_the_task_settles_what_a_blank_line_is(read, text, y):
    with warnings.catch_warnings(action="error"):
        assert read(text).y.tolist() == y


def test_an_empty_line_that_may_be_a_row_is_counted(read):
    with pytest.warns(DataWarning, match="skipped 1 empty line"):
        assert len(read("0,1 0:1\n\n1 1:1\n").y) == 2


def test_a_test_file_takes_the_training_files_width_and_base(read):
    from_zero, from_one = read("1 0:1 2:1\n"), read("1 1:1 3:1\n")
    assert read("1 1:5\n", like=from_zero).X.toarray().tolist() == [[0, 5, 0]]
    with pytest.warns(DataWarning, match="ignored 2 column"):
        assert read("1 0:4 1:5 9:6\n", like=from_one).X.toarray().tolist() == [[5, 0, 0]]


def test_a_test_file_takes_the_training_files_labels(read):
    train = read("0,2 1:1\n1 1:1\n")
    with pytest.warns(DataWarning, match="ignored 1 label"):
        assert read("2 1:1\n7 1:1\n", like=train).y.tolist() == [[0, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1:1\n1 1:1 2:", "line 2: expected index:value, but found '2:'"),
        ("1 1:1\n1 1:1 2", "line 2: expected index:value"),
        ("1 1:1\n1 1:2:3", "line 2: expected index:value"),
        ("1 1:1\n\n1 1:one", "line 3: the value in '1:one'"),
        ("1 1:1\n1 1:0,5", "line 2: the value in '1:0,5'"),
        ("1 1:inf", "line 1: the value in '1:inf'"),
        ("1 1:1\n1 2:1 2:3", "line 2: an index occurs twice"),
        ("0.7 1:1", "line 1: the label '0.7'"),
        ("-1 1:1\n1:1", "line 2: the row has no class"),
        ("1 99999999999999:1", "line 1: .* limit of 100,000,000 features"),
        ("1,99999999999 1:1", "limit of 2,000,000,000 entries"),
        ("1 99999999999 2\n0 0:1", "line 1: the limit is"),
        ("2 2 2\n", "header only"),
        ("2 2 2\n0 0:1", "has 1 rows, but its header says 2"),
        ("1 2 2\n0 5:1", "line 2: index 5 is beyond the header's"),
        ("1 2 2\n5 0:1", "line 2: label 5 is beyond the header's"),
    ],
)
@pytest.mark.slow
def test_a_broken_file_gets_its_name_line_and_cause(read, text, message):
    with pytest.raises(skewfit.InputError, match=f"rows.svm.*{message}"):
        read(text)


@pytest.mark.parametrize("seed", [0, 3])
def test_what_scikit_learn_writes_comes_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 9)) * (rng.random((30, 9)) < 0.5)
    y = rng.integers(2, size=(30, 200)) if seed % 2 else rng.integers(-2, 3, size=30)
    dump_svmlight_file(X, y, str(tmp_path / "f"), multilabel=y.ndim == 2, zero_based=seed < 2)
    data = skewfit.load(tmp_path / "f")
    np.testing.assert_allclose(data.X.toarray(), X, rtol=1e-14)
    np.testing.assert_array_equal(data.y, y)
    if y.ndim == 2:  # Labels of too narrow a dtype would not survive scikit-learn.
        np.testing.assert_array_equal(LabelBinarizer().fit_transform(data.y), y)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["libsvm/a7a", "libsvm/letter.scale.t", "formats/yeast_test.svm"])
def test_real_files_agree_with_scikit_learns_reader(mirror, file):
    data = skewfit.load(mirror / file)
    X, y = load_svmlight_file(mirror / file, multilabel=data.task == "multilabel")
    assert (X != data.X).nnz == 0
    assert list(y) == [tuple(row.nonzero()[0]) if row.ndim else row for row in data.y]


@pytest.mark.slow
def test_the_extreme_classification_sample(mirror):
    data = skewfit.load(mirror / "formats/delicious_test.txt")
    assert (data.X.shape, data.y.shape) == ((3185, 500), (3185, 983))
    assert (data.y.sum(axis=1) == 0).any()
