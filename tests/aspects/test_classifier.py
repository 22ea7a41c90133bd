import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold

import skewfit
from skewfit import AspectSentimentClassifier, InputError
from skewfit.aspects import training
from skewfit.models.aspects.mentions import mentions_in
from stages.aspects.evaluate import Parts

MIXED = "The soup was wonderful, but the waiter was rude."


def quick(**settings):
    return AspectSentimentClassifier(**{"n_trials": 0, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def model(reviews):
    return quick(n_trials=4, n_subproblems=3, n_jobs=1).fit(reviews[0].X, reviews[0].y)


def test_it_tells_two_aspects_of_one_sentence_apart(model, frame):
    X = frame((MIXED, "soup"), (MIXED, "waiter"))
    assert model.predict(X).tolist() == ["positive", "negative"]


def test_the_lexicon_helps_on_unseen_sentences(model, reviews):
    train, test = reviews
    bare = quick(lexicons=[]).fit(train.X, train.y)
    assert model.score(test.X, test.y) > bare.score(test.X, test.y) + 0.05 > 0.45


def test_scores_probabilities_and_predictions_agree(model, reviews):
    X = reviews[1].X
    for scores in (model.decision_function(X), model.predict_proba(X)):
        np.testing.assert_array_equal(model.classes_[scores.argmax(axis=1)], model.predict(X))
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_with_two_uneven_classes_probabilities_still_agree_with_predictions(reviews):
    train, test = reviews
    model = quick(n_subproblems=1, lexicons=[]).fit(train.X, train.y == "negative")
    likeliest = model.classes_[model.predict_proba(test.X).argmax(axis=1)]
    np.testing.assert_array_equal(likeliest, model.predict(test.X))


@pytest.mark.slow
def test_it_survives_pickling_and_more_threads(model, reviews):
    train, test = reviews
    threaded = clone(model).set_params(n_jobs=2).fit(train.X, train.y)
    assert threaded.subproblems_.equals(model.subproblems_)
    for other in (threaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(
            other.decision_function(test.X), model.decision_function(test.X)
        )


def test_its_global_part_is_the_model_with_one_subproblem(model, reviews):
    train, test = reviews
    single = clone(model).set_params(n_subproblems=1).fit(train.X, train.y)
    parts = Parts(model, mentions_in(test.X), "cpu")
    np.testing.assert_allclose(parts.single, single.decision_function(test.X))


@pytest.mark.slow
def test_it_works_in_a_grid_search(reviews):
    train = reviews[0]
    search = GridSearchCV(quick(n_subproblems=1), {"lexicons": [[], ["vader"]]}, cv=GroupKFold(3))
    assert search.fit(train.X, train.y, groups=train.X["text"]).best_params_ == {
        "lexicons": ["vader"]
    }


def test_a_users_lexicon_teaches_words_that_training_lacks(frame, tmp_path):
    file = tmp_path / "slang.tsv"
    file.write_text("".join(f"w{n}\t{(-1) ** n}\n" for n in range(30)))
    X, y = frame(*[(f"the tea is w{n}", "tea") for n in range(30)]), np.arange(30) % 2
    for lexicons in ([file], str(file), {f"w{n}": (-1) ** n for n in range(30)}):
        model = quick(lexicons=lexicons).fit(X[:20], y[:20])
        np.testing.assert_array_equal(model.decision_function(X[20:]) > 0, y[20:])


def test_explain_gives_the_drop_in_margin_without_each_word(model, frame):
    words = model.explain(MIXED, "waiter").set_index("word")
    assert words.attrs["label"] == "negative"
    assert words["weight"].idxmax() == "rude"
    assert words.index[words["in_aspect"]].tolist() == ["waiter"]
    for word in ("rude", "wonderful"):
        pair = frame((MIXED, "waiter"), (MIXED.replace(word, ""), "waiter"))
        whole, without = model.decision_function(pair)[:, 0]
        assert words.loc[word, "weight"] == pytest.approx(whole - without)
    assert model.explain(MIXED, "waiter", label="positive").set_index("word")["weight"]["rude"] < 0


@pytest.mark.parametrize(
    ("rows", "y"),
    [
        ([("good tea, bad pie", "tea"), ("good tea, bad pie", "pie")], ["a", "b"]),
        ([("tea", "tea"), ("pie", "pie")], [True, False]),
        ([("tea", "tea")] * 4, [0, 1, 0, 1]),
        (
            [("good tea", "tea"), ("bad tea", "tea"), ("ok tea", "tea"), ("好 茶!", "茶")],
            [1, 2, 3, 1],
        ),
    ],
)
@pytest.mark.slow
def test_tiny_and_odd_data_fits(frame, rows, y):
    model = quick(n_trials=3, n_subproblems=50).fit(frame(*rows), y)
    assert model.n_subproblems_ <= len(rows)
    assert np.isfinite(model.predict_proba(frame(("?!", "?"), *rows))).all()
    assert set(model.predict(frame(*rows))) <= set(y)


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("boolean", "b")])
def test_nullable_classes_keep_their_type(frame, dtype, kind):
    X, y = frame(("good tea", "tea"), ("bad tea", "tea")), pd.Series([1, 0]).astype(dtype)
    predicted = quick().fit(X, y).predict(X)
    assert (predicted.dtype.kind, predicted.tolist()) == (kind, y.tolist())


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, ["a", "a"], "only one class"),
        ({}, ["a", None], "no class at position 1"),
        ({}, [["a", "b"], ["a"]], "MultiLabelBinarizer"),
        ({}, ["a", "b", "a"], "inconsistent numbers"),
        ({"fine_tune": True}, ["a", "b"], "needs an encoder"),
        ({"lexicons": [{"good": "yes"}]}, ["a", "b"], "maps words to numbers"),
        ({"vectors": "missing.txt"}, ["a", "b"], "missing.txt does not exist"),
        ({"n_subproblems": 0}, ["a", "b"], "n_subproblems"),
    ],
)
def test_bad_input_is_refused(frame, settings, y, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(frame(("good tea", "tea"), ("bad tea", "tea")), y)


def test_misuse_after_or_before_fitting_is_refused(model, frame):
    with pytest.raises(NotFittedError):
        quick().predict(frame(("tea", "tea")))
    with pytest.raises(InputError, match="label must be one of"):
        model.explain(MIXED, "soup", label="good")


@pytest.mark.slow
def test_it_loads_only_what_it_needs_and_opens_no_socket(model, tmp_path):
    skewfit.save_model(model, tmp_path / "model")
    program = f"""
import sys, pandas, skewfit
sys.addaudithook(lambda event, _: event == "socket.connect" and sys.exit("it connects"))
X = pandas.DataFrame(dict(text=["good tea", "bad tea"], aspect="tea"))
skewfit.load_model({str(tmp_path / "model")!r}).set_params(device="cpu").predict(X)
print(*sys.modules)
skewfit.AspectSentimentClassifier(device="cpu").fit(X, [1, 0]).predict(X)
print(*sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    predicting, fitting = (set(line.split()) for line in done.stdout.splitlines())
    for_training = {"numba", "skewfit.catalogue", "skewfit.svm", "skewfit.aspects.features"}
    assert for_training & predicting == set()
    assert for_training <= fitting
    assert {"torch", "spacy", "transformers", "hyperopt"} & fitting == set()


@pytest.mark.filterwarnings("ignore:.*conflict")
@pytest.mark.slow
def test_with_vader_alone_it_is_far_above_the_majority_class_on_real_reviews(mirror):
    data = skewfit.load(mirror / "semeval2014/Laptop_Train_v2.xml")
    assert 1 - quick(n_subproblems=1).fit(data.X, data.y).validation_loss_ > 987 / 2313 + 0.25


def test_weights_settle_a_contradiction_and_a_group_shares_a_fold(monkeypatch):
    texts = [f"On day {day} the soup was warm." for day in range(10)] * 2
    X, y = pd.DataFrame({"text": texts, "aspect": "soup"}), ["positive"] * 10 + ["negative"] * 10
    seen, build = [], training.Trainer
    monkeypatch.setattr(
        training, "Trainer", lambda data, *rest: seen.append(data) or build(data, *rest)
    )
    model, groups = AspectSentimentClassifier(n_trials=0, random_state=0), np.arange(20) % 5
    for weights, expected in (([9, 1], "positive"), ([1, 9], "negative")):
        model.fit(X, y, np.repeat(weights, 10), groups=groups)
        assert set(model.predict(X)) == {expected}
    assert len(set(zip(groups, seen[0].fold, strict=True))) == 5
