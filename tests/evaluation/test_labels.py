import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from skewfit import InputError, imbalance
from skewfit.evaluation.labels import class_vector, matrix_or_classes
from stages.publishing import published


@pytest.mark.parametrize(
    ("values", "dtype", "kind"),
    [
        ([2**53 + 1, 2**53, 7], "Int64", "i"),  # As floats, the first two would be one class.
        ([3, 1, 3], "UInt8", "u"),
        ([3, 1, 3], "int64[pyarrow]", "i"),
        ([3, 1, 3], "category", "i"),
        ([3, 1, 3], object, "i"),
        ([3.0, 1.0, 3.0], "Float64", "f"),
        ([True, False, True], "boolean", "b"),
        ([True, False, True], "bool[pyarrow]", "b"),
        (["01", "1", "01"], "string", "O"),
        (["a", "b", "a"], "category", "O"),
    ],
)
def test_pandas_classes_keep_their_type(values, dtype, kind):
    column = pd.Series(values, dtype=dtype)
    with pytest.warns(DataConversionWarning):
        from_frame = class_vector(column.to_frame())
    for classes in (class_vector(column), class_vector(column.array), from_frame):
        assert (classes.tolist(), classes.dtype.kind) == (values, kind)


@pytest.mark.parametrize("values", [["a", "bb"], [1, 2], [True, False], (1.0, 2.0)])
def test_a_list_of_classes_becomes_what_numpy_makes_of_it(values):
    np.testing.assert_array_equal(class_vector(values), np.array(values), strict=True)


@pytest.mark.parametrize(
    "y",
    [
        ["a", "b", None],
        ["a", "b", np.nan],
        np.array([0, 1, np.nan]),
        pd.Series([0, 1, None], dtype="Int64"),
        pd.Series([True, False, None], dtype="boolean"),
        pd.Series(["a", "b", None], dtype="string"),
        pd.Series(["a", "b", None], dtype="category"),
    ],
)
def test_a_missing_class_is_named_by_its_position(y):
    with pytest.raises(InputError, match="no class at position 2"):
        class_vector(y)


@pytest.mark.parametrize("check", [class_vector, matrix_or_classes, imbalance])
@pytest.mark.parametrize(
    "y",
    [
        [["cat", "dog"], ["cat"], []],
        [["cat", "dog"], ["cat", "hen"]],
        [{"cat", "dog"}, {"cat"}],
        [(0, 3), (1,)],
        pd.Series([["cat", "dog"], ["cat"]]),
        pd.Series([np.array(["cat"]), np.array(["dog"])]),
    ],
)
def test_lists_of_label_names_are_refused_with_what_to_do(check, y):
    with pytest.raises(InputError, match="MultiLabelBinarizer"):
        check(y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (pd.Series(["a", 1]), "mixes text"),
        ([0.5, 1.2], "continuous"),
        (np.eye(2), "1d array"),
        (None, "1d array"),
    ],
)
def test_what_is_not_a_vector_of_classes_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        class_vector(y)


def test_a_label_matrix_keeps_its_type_and_may_have_no_gap():
    frame = pd.DataFrame([[True, False], [False, True]], dtype="boolean")
    np.testing.assert_array_equal(matrix_or_classes(frame), np.eye(2, dtype=bool), strict=True)
    assert sparse.issparse(matrix_or_classes(sparse.eye_array(2)))
    frame.iloc[1, 0] = None
    with pytest.raises(InputError, match="label at position 1"):
        matrix_or_classes(frame)


def test_tau_counts_the_rarer_kind():
    stats = imbalance([[1, 1, 1, 0], [1, 1, 1, 0]])
    assert (stats.tau, stats.cardinality, stats.density) == (0.25, 3, 0.75)
    assert stats.label_counts.tolist() == [2, 2, 2, 0]
    assert imbalance(["a", "b", "c", "d"]).tau == imbalance(["no", "no", "no", "yes"]).tau == 0.25


@pytest.mark.slow
@pytest.mark.parametrize(("name", "row"), published("micro_auc", "table2").items())
def test_the_real_sets_match_the_papers_table_2(real_data, name, row):
    data = real_data(name)["data"]
    stats = imbalance(data.y)
    ours = [*data.X.shape, data.y.shape[1], stats.imb1, stats.imb2, stats.imb3]
    assert ours == pytest.approx(row, abs=0.1)
