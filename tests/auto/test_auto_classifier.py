import itertools
import pickle
import re
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import skewfit
from skewfit import AutoClassifier, InputError, MicroAUCClassifier
from skewfit.auto.folding import FoldedRows, TrainingRows
from skewfit.evaluation.folds import HeldOut
from skewfit.evaluation.target import Target
from skewfit.models.tabular.scorers import Perceptron
from skewfit.workers import draw_seed

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")


def orders(n_rows, seed):
    """Raw rows, and their true probabilities, which depend on a curve, a gap and a category."""
    rng = np.random.default_rng(seed)
    shop, size = rng.integers(60, size=n_rows), rng.normal(size=n_rows)
    age = np.where(rng.random(n_rows) < 0.2, np.nan, rng.lognormal(size=n_rows))
    chances = 1 / (1 + np.exp(5 - 1.5 * size**2 - 2 * np.isnan(age) - 2 * (shop % 4 == 0)))
    frame = pd.DataFrame({"size": size, "age": age, "shop": [f"shop-{n}" for n in shop]})
    return frame, np.where(rng.random(n_rows) < chances, "late", "ok"), chances


@pytest.fixture(scope="module")
def fitted():
    return AutoClassifier().fit(*orders(1200, 0)[:2])


@pytest.mark.slow
def test_the_blend_is_near_the_true_probabilities_and_finds_the_rare_class(fitted):
    frame, y, chances = orders(5000, 1)
    found = fitted.predict_proba(frame)[:, 0]
    best = average_precision_score(y == "late", chances)
    assert average_precision_score(y == "late", found) > best - 0.06
    assert found.mean() == pytest.approx(chances.mean(), abs=0.02)
    predicted = fitted.predict(frame)
    assert fitted.threshold_ > 0.5
    assert ((predicted == "ok") == (1 - found > fitted.threshold_)).all()
    assert ((predicted == "ok") == (fitted.decision_function(frame) > 0)).all()


@pytest.mark.slow
def test_the_leaderboard_shows_every_candidate_and_a_useless_one_is_dropped(fitted):
    board = fitted.leaderboard_.set_index("candidate")
    assert set(board.index) == {
        "linear",
        "boosted trees",
        "SVM",
        "interaction trees",
        "extra trees",
    }
    assert board["weight"].sum() == pytest.approx(1)
    assert (board.index[-1], board["weight"].iloc[-1]) == ("linear", 0)
    assert "linear" not in [member.name for member in fitted.members_]


@pytest.mark.slow
def test_a_saved_blend_predicts_the_same_from_raw_rows_and_from_loaded_ones(fitted, tmp_path):
    frame = orders(50, 1)[0]
    frame.loc[0, "shop"] = "new"
    expected = fitted.predict_proba(frame)
    skewfit.save_model(fitted, tmp_path / "m")
    again = skewfit.load_model(tmp_path / "m")
    assert vars(again).keys() == vars(fitted).keys()
    pd.testing.assert_frame_equal(again.leaderboard_, fitted.leaderboard_)
    for rows in (frame[["shop", "age", "size"]], skewfit.load(frame, like=again, labels=False).X):
        np.testing.assert_array_equal(again.predict_proba(rows), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(again)).predict_proba(frame), expected)
    with pytest.raises(InputError, match="'age'"):
        again.predict(frame.drop(columns="age"))


@pytest.mark.slow
def test_a_label_matrix_keeps_its_coding_and_gets_a_threshold_for_each_label():
    rng = np.random.default_rng(0)
    X = rng.lognormal(sigma=2, size=(900, 4))
    y = np.log(X[:, :3]) + rng.normal(size=(900, 3)) > [0, 2, 4]
    model = AutoClassifier().fit(sparse.csr_array(X[:300]), 2 * y[:300] - 1)
    assert set(model.leaderboard_["candidate"]) == {"linear", "kernel", "extra trees"}
    assert model.score(X[300:], y[300:]) > 0.92
    predicted = model.predict(X[300:])
    assert (predicted == 2 * (model.predict_proba(X[300:]) > model.label_thresholds_) - 1).all()
    assert (predicted == 1).any(axis=0).all()


@pytest.fixture
def sentence_encoder():
    """A small encoder's name. Only a failure to fetch it skips a test."""
    hub, name = pytest.importorskip("huggingface_hub"), "sentence-transformers/all-MiniLM-L6-v2"
    try:
        hub.hf_hub_download(name, "config.json")
    except OSError as error:
        pytest.skip(f"needs a model from the hub: {error}")
    return name


@pytest.mark.slow
def test_a_sentence_encoder_sees_each_row_once_and_knows_words_that_training_lacks(
    monkeypatch, sentence_encoder
):
    from skewfit.models.networks import sentences

    seen, encode = [], sentences._mean_states
    monkeypatch.setattr(sentences, "_mean_states", lambda n, t: seen.extend(t) or encode(n, t))
    kinds = {
        "pet": ["dog", "cat", "rabbit", "hamster", "puppy", "kitten", "parrot"],
        "car": ["truck", "van", "bus", "taxi", "jeep", "lorry", "sedan"],
    }
    rows = [
        (f"{who} saw the {word} today", kind, place < 5)
        for who, (kind, words) in itertools.product(("we", "she", "they"), kinds.items())
        for place, word in enumerate(words)
    ]
    frame = pd.DataFrame(rows, columns=["text", "kind", "trains"])
    train, new = frame[frame["trains"]], frame[~frame["trains"]]
    model = AutoClassifier(encoder=sentence_encoder).fit(train[["text"]], train["kind"])
    assert roc_auc_score(new["kind"] == "pet", model.decision_function(new[["text"]])) == 1
    model.predict(frame[["text"]])
    assert sorted(seen) == sorted(frame["text"])


def folded(X, y, weights=None, groups=None):
    weights = np.ones(len(y)) if weights is None else weights
    return FoldedRows.of(
        TrainingRows(X, y, weights, groups, None, None, Target.of(y)), draw_seed(0)
    )


def test_copies_merge_into_a_weight_and_a_group_shares_a_fold():
    X, y = np.arange(100.0)[:, None], np.arange(100) % 2
    copied = folded(np.vstack([X, X[:10]]), np.append(y, y[:10]))
    weighted = folded(X, y, weights=1.0 + (X[:, 0] < 10))
    for name in ("X", "weights", "folds"):
        np.testing.assert_array_equal(getattr(copied, name), getattr(weighted, name))
    grouped = folded(X, y, groups=np.arange(100) // 5)
    assert len(set(zip(grouped.X[:, 0] // 5, grouped.folds, strict=True))) == 20


def test_samples_are_nested_and_a_class_with_one_row_is_in_all_of_them():
    rows = folded(np.arange(100.0)[:, None], np.append(np.arange(99) % 2, 2))
    assert 2 in rows.y[rows.sample(10)[0]]
    assert set(rows.sample(10)[0]) < set(rows.sample(40)[0])


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["converged", "paper"])
def test_an_mlp_as_plain_arrays_predicts_what_torch_does(recipe):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 6))
    y = X @ rng.normal(size=(6, 10)) > 1
    mlp = MicroAUCClassifier(model="mlp", recipe=recipe, weight_decay=0.01, random_state=0)
    blend, rows = AutoClassifier(models=[mlp]).fit(X, y), folded(X, y)
    (member,) = blend.members_
    assert isinstance(member.model.scorer_, Perceptron)
    in_torch = clone(mlp).set_params(cv=rows.splits).fit(member.view.transform(rows.X), rows.y)
    expected = in_torch.predict_proba(member.view.transform(X))
    np.testing.assert_allclose(blend.predict_proba(X), expected, atol=1e-5)


class Column(ClassifierMixin, BaseEstimator):
    """It gives one column of a sparse X, which no view changes, as its probabilities."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, self.column], X[:, self.column]])


def test_the_weights_are_those_of_the_mixture_that_made_the_classes():
    rng = np.random.default_rng(0)
    chances = rng.beta(0.3, 0.3, (20_000, 3))
    y = rng.random(20_000) < chances @ [0.7, 0.3, 0]
    model = AutoClassifier(models=[*map(Column, range(3))]).fit(sparse.csr_array(chances), y)
    weights = {member.model.column: member.weight for member in model.members_}
    assert weights == pytest.approx({0: 0.7, 1: 0.3}, abs=0.02)


@pytest.mark.parametrize(("seconds", "largest"), [(0.5, 300), (30, 10_000)])
def test_a_sample_grows_only_as_far_as_the_time_allows(monkeypatch, seconds, largest):
    clock, sizes = [0.0], []

    class Slow(skewfit.ContextSVC):
        def _fit(self, X, y, weights, folds):
            sizes.append(len(y))
            clock[0] += len(y) / 1000
            return HeldOut(np.arange(len(y)), np.full((len(y), 2), 0.5))

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    model = AutoClassifier(models=[Slow()], time_budget=seconds, verbose=False)
    model.fit(np.arange(10_000.0)[:, None], np.arange(10_000) % 2)
    assert sizes[-1] == largest
    assert clock[0] <= seconds


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["linear", "kernel", "mlp", "SVM", "boosted_trees", "interaction-trees", "extra trees"]
)
def test_any_candidate_alone_sees_dates_keeps_a_goal_and_is_saved(name, tmp_path):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400), unit="D")
    frame, y = pd.DataFrame({"day": days}), days.day_of_week == 6
    model = AutoClassifier(models=[name], min_recall=0.8).fit(frame[:300], y[:300])
    skewfit.save_model(model, tmp_path / "m")
    assert [member.name.lower() for member in model.members_] == [re.sub("[_-]", " ", name.lower())]
    assert (
        roc_auc_score(y[300:], skewfit.load_model(tmp_path / "m").decision_function(frame[300:]))
        > 0.95
    )
    assert model.decision_["promised"] >= 0.8


def test_an_estimator_of_ours_keeps_its_arguments_and_is_saved(tmp_path):
    frame, y, _ = orders(200, 0)
    given = skewfit.ContextSVC(n_trials=0, kernel="poly")
    skewfit.save_model(AutoClassifier(models=[given]).fit(frame, y), tmp_path / "m")
    again = skewfit.load_model(tmp_path / "m")
    assert again.members_[0].model.subproblems_["kernel"].tolist() == ["poly"]
    assert again.models[0].get_params() == given.get_params()
    assert not hasattr(given, "classes_")


@pytest.mark.parametrize(
    "other", [LogisticRegression(), LinearSVC(), KNeighborsClassifier(), GaussianNB()]
)
@pytest.mark.parametrize("n_labels", [0, 2])
def test_another_librarys_classifier_may_join_but_is_not_saved(other, n_labels, tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = X[:, :n_labels] > 0.5 if n_labels else np.where(X[:, 0] > 0.5, "late", "ok")
    model = AutoClassifier(models=[other]).fit(sparse.csr_array(X[:200]), y[:200])
    assert model.score(X[200:], y[200:]) > 0.85
    with pytest.raises(InputError, match=f"{type(other).__name__} cannot be saved"):
        skewfit.save_model(model, tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["forest"]}, "not one of linear, kernel"),
        ({"models": []}, "is empty"),
        ({"models": [LinearRegression()]}, "neither a name nor a classifier"),
        ({"models": "boosted trees", "ignore": 0}, "cannot use text"),
        ({"categorical": "sizes"}, "Did you mean 'size'"),
        ({"categorical": [5]}, "column number 5, but X has 2 columns"),
        ({"numeric": "note"}, "categorical= or ignore="),
        ({"encoder": "any", "ignore": "note"}, "Name one with text="),
        ({"device": "gpu"}, "device must be"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    frame = pd.DataFrame({"size": np.arange(8) / 3, "note": "it was all very late"})
    with pytest.raises(InputError, match=message):
        AutoClassifier(**options).fit(frame, [0, 1] * 4)
