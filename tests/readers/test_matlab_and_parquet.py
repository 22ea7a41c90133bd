import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

import skewfit
from skewfit.errors import DataWarning
from skewfit.io.dataset import Dataset
from skewfit.loading.files import load
from stages.prepared import read_parquet, write_parquet

X = np.array([[0.1, 0], [0, 2], [0, 0], [3, 4]])
Y = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0, 1]])


@pytest.mark.parametrize(
    ("stored", "target"),
    [
        *((np.asarray, target) for target in (Y, Y.T, 2 * Y - 1)),
        *((sparse.csc_array, target) for target in (2.0 * Y.T - 1, sparse.csc_array(Y))),
    ],
)
def test_matlab_targets_in_any_coding_and_orientation(tmp_path, stored, target):
    savemat(tmp_path / "f.mat", {"data": stored(X), "target": target})
    data = skewfit.load(tmp_path / "f.mat")
    assert sparse.issparse(data.X) == (stored is sparse.csc_array)
    np.testing.assert_array_equal(sparse.csr_array(data.X).toarray(), X)
    np.testing.assert_array_equal(data.y, Y)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"data": X, "notes": Y}, "no variable for its labels: .* It has: data, notes"),
        ({"data": X, "target": Y[:3]}, "has 4 rows"),
        ({"data": X, "target": 2 * Y}, "must hold 0 and 1"),
        ({"data": X * 1j, "target": Y}, "matrix of real numbers"),
        ({"data": {"a": X}, "target": Y}, "matrix of real numbers"),
        ({"data": "text", "target": Y}, "matrix of real numbers"),
        ({"data": np.where(X == 2, np.inf, X), "target": Y}, "row 2, column 2"),
    ],
)
def test_a_bad_matlab_file_is_explained(tmp_path, variables, message):
    savemat(tmp_path / "f.mat", variables)
    with pytest.raises(skewfit.InputError, match=message):
        skewfit.load(tmp_path / "f.mat")


@pytest.mark.parametrize(
    "names", [("X", "y"), ("fea", "gnd"), ("Features", "Labels"), ("Xtr", "Ytr")]
)
def test_matlab_variables_have_any_usual_name(tmp_path, names):
    variables = dict(zip(names, (X, [0, 1, 1, 0]), strict=True))
    savemat(tmp_path / "f.mat", {"about": {"by": "me"}, **variables}, do_compression=True)
    data = skewfit.load(tmp_path / "f.mat")
    assert (data.X.tolist(), data.y.tolist()) == (X.tolist(), [0, 1, 1, 0])


@pytest.mark.parametrize("dtype", [object, str], ids=["cells", "characters"])
def test_matlab_classes_may_be_words(tmp_path, dtype):
    savemat(tmp_path / "f.mat", {"X": X, "y": np.array(["ok", "fraud", "ok", "ok"], dtype)})
    assert skewfit.load(tmp_path / "f.mat").y.tolist() == ["ok", "fraud", "ok", "ok"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"X": X.T, "y": Y}, "took the 4 columns of `X` for its rows"),
        ({"data": X, "X": 2 * X, "target": Y}, "took `data` for the features, and not `X`"),
        (
            {
                "train_data": X[:3],
                "train_target": Y[:3],
                "test_data": X[3:],
                "test_target": Y[3:].T,
            },
            r"joined the rows of `train_data` \(3\) and `test_data` \(1\)",
        ),
    ],
)
def test_a_guess_about_matlab_variables_is_told(tmp_path, variables, message):
    savemat(tmp_path / "f.mat", variables)
    with pytest.warns(DataWarning, match=message):
        data = skewfit.load(tmp_path / "f.mat")
    assert (data.X.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())


@pytest.mark.parametrize("compressed", [False, True])
def test_a_matlab_file_that_is_cut_anywhere_is_explained(tmp_path, compressed):
    path = tmp_path / "f.mat"
    savemat(path, {"data": X, "target": Y}, do_compression=compressed)
    whole = path.read_bytes()
    for size in range(10, len(whole) - 10, 7):
        path.write_bytes(whole[:size])
        with pytest.raises(skewfit.InputError):
            load(path)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("y", [Y, np.array([5, -1, 5, 5]), np.array(["a", "b", "a", "é"])])
def test_parquet_gives_back_what_it_was_given(tmp_path, stored, y):
    task = "multilabel" if y.ndim == 2 else "multiclass"
    write_parquet(Dataset(stored(X), y, task, ["u", "v"], ["p", "q", "r"]), tmp_path / "f")
    data = read_parquet(tmp_path / "f")
    assert type(data.X) is type(stored(X))
    np.testing.assert_array_equal(sparse.csr_array(data.X).toarray(), X)
    np.testing.assert_array_equal(data.y, y)
    assert (data.task, data.feature_names, data.label_names) == (task, ["u", "v"], ["p", "q", "r"])
