"""Every estimator matches a table's columns by name, whichever library holds the table."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import config_context
from sklearn.metrics import average_precision_score

import skewfit
from skewfit import AutoClassifier, ContextSVC, InputError, MicroAUCClassifier, TableEncoder
from skewfit.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

TABLES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "Arrow batch": pa.RecordBatch.from_pandas,
    "dicts": lambda frame: frame.to_dict("records"),
    "dict of lists": lambda frame: frame.to_dict("list"),
}
ESTIMATORS = {
    "auto": lambda: AutoClassifier(models=["linear"]),
    "linear": lambda: MicroAUCClassifier(weight_decay=0.01, cv=None),
    "svm": lambda: ContextSVC(n_trials=0),
}
ROWS = pd.DataFrame(np.random.default_rng(0).normal([0, 50], size=(80, 2)), columns=["a", "b"])
Y = np.where(ROWS["a"] > 0.5, "late", "ok")


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_columns_are_matched_by_name_and_a_missing_one_is_named(estimator, table):
    expected = estimator().fit(ROWS.to_numpy(), Y).decision_function(ROWS.to_numpy())
    model = estimator().fit(table(ROWS), pl.Series(Y))
    shuffled = ROWS[["b", "a"]].assign(extra="x")
    np.testing.assert_allclose(model.decision_function(table(shuffled)), expected, atol=1e-4)
    with pytest.raises(InputError, match="lacks a feature of the training data: 'a'"):
        model.predict(table(ROWS[["b"]].assign(c=1)))


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_the_booleans_of_get_dummies_are_numbers(estimator):
    frame = ROWS.join(pd.get_dummies(Y))
    assert (estimator().fit(frame, Y).predict(frame.iloc[:, ::-1]) == Y).all()


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_a_dict_or_a_series_is_one_row(estimator):
    model = estimator().fit(ROWS, Y)
    for row in (ROWS.iloc[3, ::-1], ROWS.iloc[3, ::-1].to_dict()):
        np.testing.assert_allclose(
            model.decision_function(row), model.decision_function(ROWS)[[3]], 1e-5
        )


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_a_model_with_no_names_says_that_it_goes_by_position(estimator):
    model = estimator().fit(ROWS.to_numpy(), Y)
    with pytest.warns(DataWarning, match="taken in their order"):
        assert (model.predict(pl.from_pandas(ROWS)) == model.predict(ROWS.to_numpy())).all()


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_kind_of_column_is_encoded_alike(table):
    frame = pd.DataFrame(
        {
            "count": [1, None, 3, 4],
            "paid": [True, False, True, True],
            "city": pd.Categorical(["Oslo", None, "Rome", "Oslo"]),
            "day": pd.date_range("2024-01-01", periods=4, tz="Europe/Oslo"),
            "note": [f"it came {word} this time" for word in ("late", "soon") * 2],
        }
    )
    expected = TableEncoder(sparse_output=False).fit_transform(frame)
    encoder = TableEncoder(sparse_output=False).fit(table(frame))
    np.testing.assert_array_equal(encoder.transform(table(frame.iloc[:, ::-1])), expected)


@pytest.mark.slow
@pytest.mark.parametrize("table", [pl.from_pandas, TABLES["dicts"]])
def test_the_aspect_models_take_other_tables_too(table):
    frame = pd.DataFrame({"aspect": "soup", "text": ["Lovely soup.", "Awful soup."] * 3})
    model = skewfit.AspectSentimentClassifier(n_trials=0).fit(table(frame), ["good", "bad"] * 3)
    assert model.predict(table(frame[:2])).tolist() == ["good", "bad"]
    extractor = skewfit.AspectExtractor().fit(table(frame))
    assert extractor.predict(table(frame[:2]))["aspect"].tolist() == ["soup", "soup"]


@pytest.mark.slow
def test_integer_codes_of_the_category_dtype_are_categories(tmp_path):
    rng = np.random.default_rng(0)
    shops = rng.integers(20, size=2000)
    chances = np.where(shops % 3 == 0, 0.5, 0.02)
    frame, y = pd.DataFrame({"shop": pd.Categorical(shops)}), rng.random(2000) < chances
    model = AutoClassifier(models="linear").fit(frame[:1000], y[:1000])
    found = model.predict_proba({"shop": shops[1000:]})[:, 1]
    best = average_precision_score(y[1000:], chances[1000:])
    assert average_precision_score(y[1000:], found) > best - 0.05
    frame.assign(label=y).to_parquet(tmp_path / "t")
    assert skewfit.load(tmp_path / "t").feature_names == model.schema_.feature_names


def test_free_text_stays_text_in_the_category_dtype():
    notes = pd.Categorical([f"parcel {number} came very late" for number in range(30)])
    assert "note: late" in TableEncoder().fit({"note": notes}).get_feature_names_out()


def test_the_columns_of_an_array_may_be_given_by_number():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=60), rng.choice([3, 7], 60), rng.normal(size=60)])
    encoder = TableEncoder(categorical=1, ignore=[0], scale=False).fit(X)
    assert encoder.get_feature_names_out().tolist() == ["1=3", "1=7", "2"]
    np.testing.assert_array_equal(encoder.transform(X)[:, 1:], np.c_[X[:, 1] == 7, X[:, 2]])
    # The features are as many as the columns, and must not be taken for them.
    model = AutoClassifier(categorical=[1], ignore=0, models="linear").fit(X, X[:, 1] == 7)
    assert model.score(X, X[:, 1] == 7) == 1


def test_the_encoder_gives_a_dataframe_on_request_and_a_blend_is_not_affected():
    frame = ROWS.assign(note=np.where(Y == "ok", "it came on time", "it came very late"))[::-1]
    encoder = TableEncoder().set_output(transform="pandas")
    features = encoder.fit_transform(frame)
    assert features.index.equals(frame.index)
    assert list(features) == list(encoder.get_feature_names_out())
    np.testing.assert_array_equal(features, TableEncoder().fit_transform(frame).toarray())
    with config_context(transform_output="pandas"):
        assert AutoClassifier(models="linear").fit(frame, Y[::-1]).score(frame, Y[::-1]) == 1
