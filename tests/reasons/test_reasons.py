from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.datasets import dump_svmlight_file

from skewfit import AutoClassifier, ContextSVC, MicroAUCClassifier, load, load_model, save_model
from skewfit.classifier import Classifier
from skewfit.errors import DataWarning
from skewfit.evaluation.decisions import DecisionRule
from skewfit.evaluation.target import Target
from skewfit.io.dataset import Dataset
from skewfit.io.reading import ReadOptions
from skewfit.models.tabular.schema import Numbered
from skewfit.reasons.effects import reasons_for
from skewfit.reasons.shapley import parts_of, reference_rows, shapley_values
from skewfit.table.features import fit_transform, schema_of
from skewfit.table.origins import N_QUANTILES, Origins, split_by_word
from skewfit.table.reader import read_frame
from skewfit.workflows.inputs import unlabelled_rows

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")


def encoded(frame):
    data = fit_transform(read_frame(frame, ReadOptions(labelled=False)))
    return data, schema_of(data)


def numbers(X):
    X = np.asarray(X, dtype=float)
    return Dataset(X, np.arange(len(X)) % 2, "multiclass", Numbered(range(X.shape[1])), ["0", "1"])


class Formula(Classifier):
    """A model whose log-odds are a known function of the features."""

    _allows_nan = True

    def __init__(self, log_odds, schema):
        self.log_odds, self.schema_, self.rule_ = log_odds, schema, DecisionRule()
        self.target_ = Target.of(np.array(["no", "no", "yes"]))
        self.n_features_in_ = len(schema.feature_names)

    def _margins(self, features):
        return self.log_odds(features)

    def _probabilities(self, features):
        return special.expit(self.log_odds(features)[:, None] * [-1, 1])


def by_name(overall, name="direction"):
    return dict(
        zip(
            overall["word"].where(overall["word"] != "", overall["column"]),
            overall[name],
            strict=True,
        )
    )


@pytest.fixture(scope="module")
def orders():
    """Late orders are heavy, from Oslo, or have no courier's rating. Nothing else counts."""
    rng, n_rows = np.random.default_rng(0), 700
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=n_rows),
            "weight": rng.normal(10, 2, n_rows),
            "colour": rng.choice(["red", "green", "blue"], n_rows),
            "city": rng.choice(["Oslo", "Rome", "Lima", "Kyiv"], n_rows),
            "stock": rng.normal(size=n_rows),
        }
    )
    odds = 1.2 * (frame["weight"] - 10) + 3 * (frame["city"] == "Oslo") - 2 * frame["stock"] - 4
    return frame, np.where(rng.random(n_rows) < special.expit(odds), "late", "ok")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_effects_are_near_exact_shapley_values_and_add_up(form):
    def score(X):
        return 2 * X[:, 0] + X[:, 1] * X[:, 2] + np.where(np.isnan(X[:, 3]), 3, 0)

    X = np.random.default_rng(0).normal(size=(300, 5)).round()
    X[::5, 3] = np.nan
    data = replace(numbers(X), X=form(X))
    origins = Origins(data)
    references = reference_rows(schema_of(data).quantiles, origins)
    parts = parts_of(data, origins, references)
    found = np.zeros(X.shape)
    effects = shapley_values(lambda X, _: score(X.toarray())[:, None], parts, origins, references)
    found[parts.rows, parts.columns] = effects[:, 0]

    exact, orders = np.zeros(X.shape), list(permutations(range(4)))
    for start in references.toarray():
        for order in orders:
            now = np.tile(start, (len(X), 1))
            for column in order:
                before, now[:, column] = score(now), X[:, column]
                exact[:, column] += (score(now) - before) / len(orders) / references.shape[0]
    np.testing.assert_allclose(found[:, [0, 3, 4]], exact[:, [0, 3, 4]], atol=1e-12)
    np.testing.assert_allclose(found.sum(axis=1), exact.sum(axis=1), atol=1e-12)
    assert np.corrcoef(found[:, 1], exact[:, 1])[0, 1] > 0.98


def test_quantiles_follow_numbers_categories_and_gaps():
    size = np.append(np.arange(300) / 3, [np.nan] * 100)
    _, schema = encoded(
        pd.DataFrame({"size": size, "city": ["Oslo", "Rome", "Rome", "Rome"] * 100})
    )
    found, n_known = schema.quantiles.toarray(), 3 * N_QUANTILES // 4
    levels = (np.arange(n_known) + 0.5) / n_known
    np.testing.assert_allclose(found[:n_known, 0], np.nanquantile(size, levels), atol=0.34)
    assert np.isnan(found[n_known:, 0]).all()
    assert found[:, 1:].mean(axis=0).tolist() == [0.25, 0.75]


def test_directions_name_the_shape_of_each_effect():
    rng, n_rows = np.random.default_rng(0), 300
    frame = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=["up", "down", "u", "gap", "a", "b"])
    frame.loc[::4, "gap"] = np.nan
    frame["paid"] = rng.choice(["yes", "no"], n_rows)
    frame["city"] = rng.choice(["Lima", "Oslo", "Rome"], n_rows)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, n_rows), "D")
    frame["unused"] = rng.normal(size=n_rows)
    data, schema = encoded(frame)

    def log_odds(X):
        x = dict(zip(schema.feature_names, X.T, strict=True))
        shapes = x["up"] - x["down"] + np.abs(x["u"]) + np.isnan(x["gap"]) + x["a"] * x["b"]
        return (shapes - x["paid"] + x["city=Oslo"] - x["city=Rome"] + (x["day: weekday"] == 6)) / 2

    overall, by_row = reasons_for(Formula(log_odds, schema), data)
    found = by_name(overall)
    assert found["up"] == "'yes' is likelier with high values, and less likely with low values"
    assert found["down"] == "'yes' is likelier with low values, and less likely with high values"
    assert found["u"].endswith("values, and less likely with middling values")
    assert found["gap"].startswith("'yes' is likelier with a missing value,")
    assert found["a"] == "it makes 'yes' likelier in some rows, and less likely in others"
    assert found["paid"] == "'yes' is likelier with no, and less likely with yes"
    assert found["city"] == "'yes' is likelier with 'Oslo', and less likely with 'Rome'"
    assert found["day"].startswith("'yes' is likelier with Sunday")
    assert "unused" not in found
    for row, column, value in by_row[["row", "column", "value"]].head(100).itertuples(index=False):
        cell = frame.loc[row, column]
        if isinstance(cell, float):
            assert float(value or "nan") == pytest.approx(cell, nan_ok=True)
        else:
            assert value == str(cell).removesuffix(" 00:00:00")


def test_a_row_has_the_same_reasons_alone_as_among_others():
    data = numbers(np.random.default_rng(0).normal(size=(60, 4)))
    model = Formula(lambda X: np.tanh(X.prod(axis=1) + X[:, 0]), schema_of(data))
    together = reasons_for(model, data, [40, 7]).by_row
    assert together["row"].tolist() == [40] * 4 + [7] * 4
    alone = reasons_for(model, data.take(np.array([7]))).by_row
    np.testing.assert_allclose(alone["effect"], together["effect"][4:])
    assert reasons_for(model, data, []).by_row.empty


def test_a_model_that_records_no_quantiles_is_compared_with_the_file():
    data = numbers(np.random.default_rng(0).normal(size=(60, 2)))
    model = Formula(lambda X: X[:, 1], replace(schema_of(data), quantiles=None))
    with pytest.warns(DataWarning, match="compared with the other rows"):
        assert reasons_for(model, data).overall["column"].tolist() == ["1"]


def test_the_words_parts_add_up_to_their_text():
    texts = [
        "Not good, really not!",
        "good food :)",
        "",
        "很好吃 food",
        "really :) 很好吃",
        "goodish",
    ]
    _, schema = encoded(pd.DataFrame({"body": [f"{text} a b c d" for text in texts]}))
    (column,) = schema.layout.columns
    X = column.transform(pd.Series(texts))
    rows, words, parts = split_by_word(column, texts, X)
    sums = np.zeros(X.shape)
    np.add.at(sums, rows, parts.toarray())
    np.testing.assert_allclose(sums, X.toarray())
    assert {"good", ":)", "好", "goodish"} <= set(words)
    own = np.array(schema.feature_names)[parts[[words.index("food")]].indices]
    assert all(name.removeprefix("body: ").strip("' ") in "food" for name in own)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        AutoClassifier(n_jobs=1),
        MicroAUCClassifier(weight_decay=1e-3, cv=None),
        MicroAUCClassifier(model="kernel", weight_decay=1e-3, gamma=0.05, cv=None),
        MicroAUCClassifier(model="mlp", weight_decay=1.0, cv=None, max_iter=5, random_state=0),
        ContextSVC(n_trials=0, C=1),
    ],
    ids=["blend", "linear", "kernel", "mlp", "svm"],
)
def test_every_kind_of_model_gives_the_true_causes(model, orders, tmp_path):
    frame, y = orders
    train = load(frame.assign(label=y))
    model.fit(frame if isinstance(model, AutoClassifier) else train.X, y)
    save_model(model, tmp_path / "m", like=train)
    model = load_model(tmp_path / "m")
    overall, by_row = reasons_for(model, unlabelled_rows(model, frame))
    assert set(overall["column"][:3]) == {"weight", "city", "stock"}
    found = by_name(overall)
    assert found["weight"].startswith("'late' is likelier with high values")
    assert found["stock"].startswith("'late' is likelier with low values")
    assert found["city"].startswith("'late' is likelier with 'Oslo',")
    assert set(by_row["label"]) == {"late"}
    assert (by_row.query("column == 'city' and value == 'Oslo'")["effect"] > 0).mean() > 0.95


@pytest.mark.slow
def test_words_are_given_for_each_label_of_a_text():
    rng, causes = np.random.default_rng(0), {"billing": "refund", "login": "password"}
    filler = ["please", "help", "with", "my", "the", "today", "thanks", "again"]
    y = pd.DataFrame(rng.random((200, 2)) < 0.3, columns=list(causes))
    words = [[*rng.choice(filler, 5), *map(causes.get, y.columns[row])] for row in y.to_numpy()]
    frame = pd.DataFrame({"body": [" ".join(rng.permutation(some)) for some in words]})
    model = AutoClassifier(n_jobs=1).fit(frame, y)
    overall, by_row = reasons_for(model, unlabelled_rows(model, frame))
    assert by_name(overall[:2]) == {
        word: f"{label!r} is likelier with this word" for label, word in causes.items()
    }
    first = by_row[by_row["probability"] > 0.5].groupby(["row", "label"]).head(1)
    assert len(first) == y.to_numpy().sum()
    assert (first["word"] == first["label"].map(causes)).all()


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["arff", "svm"])
def test_many_classes_are_explained_by_the_attributes_of_arff_and_libsvm(tmp_path, ending):
    rng, path = np.random.default_rng(0), tmp_path / f"x.{ending}"
    y, X = rng.integers(3, size=150), rng.normal(size=(150, 3))
    X[:, 0], X[:, 2] = X[:, 0] + 8 * (y == 0), y == 1
    if ending == "svm":
        dump_svmlight_file(X, y, str(path), zero_based=False)
    else:
        header = "@relation r\n@attribute a real\n@attribute b real\n@attribute c {x,y,z}\n"
        rows = [f"{a},{b},{'xy'[int(c)]},{k}\n" for (a, b, c), k in zip(X, y, strict=True)]
        path.write_text(f"{header}@attribute class {{0,1,2}}\n@data\n{''.join(rows)}")
    train = load(path)
    model = MicroAUCClassifier(weight_decay=1e-2, cv=None).fit(train.X, train.y)
    model.schema_ = schema_of(train)
    first = reasons_for(model, unlabelled_rows(model, path)).by_row.groupby("row").head(1)
    assert first["label"].tolist() == y[first["row"]].astype(str).tolist()
    expected = {"svm": ("1", "3", "1"), "arff": ("a", "c", "y")}[ending]
    assert first.query("label == '0'")["column"].mode()[0] == expected[0]
    assert first.query("label == '1'")[["column", "value"]].mode().loc[0].tolist() == [
        *expected[1:]
    ]
