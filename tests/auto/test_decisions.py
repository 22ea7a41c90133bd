import re

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.metrics import (
    average_precision_score,
    f1_score,
    precision_score,
    recall_score,
)

import skewfit
from skewfit.errors import DataWarning, InputError
from skewfit.evaluation.corrections import with_validation
from skewfit.evaluation.decisions import DecisionRule, Goal
from skewfit.evaluation.folds import Validation
from skewfit.evaluation.goals import with_goal
from skewfit.evaluation.target import Target


def draw(rng, n_rows, strength=2.5):
    X = rng.normal(size=(n_rows, 3))
    chances = special.expit(strength * X[:, 0] + X[:, 1] - 4)
    return X, (rng.random(n_rows) < chances) * 1, chances


def rule_for(goal, y, probabilities, groups=None):
    validation = Validation(np.arange(len(y)), y, np.ones(len(y)), probabilities)
    rule = with_validation(DecisionRule(), validation, groups)
    return with_goal(rule, Target.of(y), goal, lambda: True)


def threshold_for(goal, y, chances, groups=None):
    return rule_for(goal, y, np.column_stack([1 - chances, chances]), groups).point._asdict()


@pytest.mark.parametrize("goal", [Goal("min_precision", 0.6), Goal("min_recall", 0.8)])
@pytest.mark.parametrize("copies", [1, 4])
def test_a_promise_holds_on_new_rows_in_nine_runs_of_ten(goal, copies):
    rng, found = np.random.default_rng(0), []
    *_, new = draw(rng, 100_000)
    for _ in range(60):
        _, y, chances = draw(rng, 1500)
        groups = np.arange(1500).repeat(copies)
        decision = threshold_for(goal, y[groups], chances[groups], groups)
        assert decision["promised"] >= goal.value
        flagged = new[new > decision["threshold"]]
        found.append(flagged.mean() if goal.name == "min_precision" else flagged.sum() / new.sum())
    assert np.mean(np.array(found) >= goal.value) >= 0.9
    assert np.mean(found) < goal.value + 0.12  # It is not kept by being far too strict.


def test_a_cost_ratio_gives_bayes_threshold_though_the_probabilities_are_too_sure():
    _, y, chances = draw(np.random.default_rng(0), 20_000)
    decision = threshold_for(Goal("cost_ratio", 9), y, special.expit(2 * special.logit(chances)))
    assert special.expit(special.logit(decision["threshold"]) / 2) == pytest.approx(0.1, abs=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("rare", ["fraud", "theft"])  # Before and after the other class.
def test_the_estimator_keeps_a_precision_and_stores_its_threshold(rare, tmp_path):
    rng = np.random.default_rng(0)
    (X, y, _), (new, truth, _) = draw(rng, 1500), draw(rng, 20_000)
    model = skewfit.AutoClassifier(min_precision=0.75).fit(X, np.where(y, rare, "honest"))
    skewfit.save_model(model, tmp_path / "m")
    loaded = skewfit.load_model(tmp_path / "m")
    flagged = loaded.predict(new) == rare
    assert loaded.decision_ == model.decision_
    assert precision_score(truth, flagged) >= 0.75
    assert recall_score(truth, flagged) > 0.15
    chances = loaded.predict_proba(new)[:, list(loaded.classes_).index(rare)]
    np.testing.assert_array_equal(flagged, chances > loaded.decision_["threshold"])


@pytest.mark.slow
def test_the_best_precision_that_a_refusal_names_can_be_had():
    X, y, _ = draw(np.random.default_rng(0), 800, strength=1.5)
    with pytest.raises(InputError, match=r"0\.99 cannot be reached") as refusal:
        skewfit.AutoClassifier(min_precision=0.99).fit(X, y)
    best = float(re.search(r"that can is (0\.\d\d)", str(refusal.value))[1])
    assert skewfit.AutoClassifier(min_precision=best).fit(X, y).decision_["promised"] >= best
    with pytest.warns(DataWarning, match="too few positive rows to promise a recall of 0.99"):
        skewfit.AutoClassifier(min_recall=0.99).fit(X, y)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"min_precision": 80}, {}, "between 0 and 1"),
        ({"cost_ratio": 0}, {}, "above 0"),
        ({"min_recall": 0.5, "cost_ratio": 2}, {}, "Give one"),
        ({"min_recall": 0.5}, {}, "not 3 classes"),
        ({"positive": 1}, {}, "one of two classes, but y has 0, 1, 2"),
        ({}, {"times": range(6), "groups": range(6)}, "Give one"),
        ({}, {"times": [*"abcdef"]}, "a date or a number"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_training(options, arguments, message):
    with pytest.raises(InputError, match=message):
        skewfit.AutoClassifier(**options).fit(np.eye(6), [0, 1, 2] * 2, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize(("positive", "flagged"), [(None, "fraud"), ("honest", "honest")])
def test_the_goal_and_the_leaderboard_are_about_the_positive_class(positive, flagged):
    X, y, _ = draw(np.random.default_rng(0), 1500)
    y = np.where(y, "fraud", "honest")
    model = skewfit.AutoClassifier(models="linear", positive=positive, min_recall=0.7).fit(X, y)
    assert 0.7 < recall_score(y, model.predict(X), pos_label=flagged) < 0.85
    chances = model.predict_proba(X)[:, list(model.classes_).index(flagged)]
    expected = average_precision_score(y == flagged, chances)
    assert model.leaderboard_["score"][0] == pytest.approx(expected, abs=0.03)


def test_a_goals_figures_are_those_that_scikit_learn_counts():
    _, y, chances = draw(np.random.default_rng(0), 1000)
    point = threshold_for(Goal("min_recall", 0.7), y, chances)
    flagged = chances > point["threshold"]
    expected = precision_score(y, flagged), recall_score(y, flagged), flagged.mean()
    assert (point["precision"], point["recall"], point["share"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("counts", "weights", "expected"),
    [
        ({0: 700, 1: 710}, (1, 1), 1),
        ({False: 500, True: 1000}, (1, 1), True),
        ({"No": 700, "Yes": 710}, (1, 1), "Yes"),
        ({0: 100, 1: 900}, (1, 1), 0),
        ({0: 100, 1: 900}, (50, 1), 1),
        ({"fraud": 700, "normal": 710}, (1, 1), "fraud"),
        ({"no": 900, "yes": 100}, (1, 50), "yes"),
    ],
)
def test_the_positive_class_says_yes_unless_that_is_the_norm(counts, weights, expected):
    y, weights = (np.repeat(list(values), list(counts.values())) for values in (counts, weights))
    target = Target.of(y, weights)
    assert target.classes[target.positive] == expected


def test_a_goal_for_one_of_two_even_and_neutral_classes_says_which():
    X = np.random.default_rng(0).normal(size=(201, 2))
    y = np.where(X.sum(axis=1).argsort().argsort() < 100, "left", "right")
    with pytest.warns(DataWarning, match="applied to the rarer, 'left'"):
        skewfit.AutoClassifier(models="linear", min_recall=0.5).fit(X, y)


@pytest.mark.slow
def test_rare_classes_of_many_are_given_more_often_than_they_are_likeliest():
    rng = np.random.default_rng(0)
    y = rng.choice(5, 23_000, p=[0.7, 0.2, 0.04, 0.03, 0.03])
    X = 1.5 * np.eye(5)[y] + rng.normal(size=(len(y), 5))
    model = skewfit.AutoClassifier(models="linear").fit(X[:3000], y[:3000])
    X, y = X[3000:], y[3000:]
    given, likeliest = model.predict(X), model.predict_proba(X).argmax(axis=1)
    assert f1_score(y, given, average="macro") > f1_score(y, likeliest, average="macro") + 0.015
    assert np.mean(given == y) > np.mean(likeliest == y) - 0.02
    np.testing.assert_array_equal(given, model.decision_function(X).argmax(axis=1))


@pytest.mark.slow
@pytest.mark.parametrize("model", [skewfit.AutoClassifier(), skewfit.MicroAUCClassifier()])
def test_among_many_classes_the_confidence_is_the_accuracy(model):
    rng = np.random.default_rng(0)
    y = rng.integers(120, size=9000)
    X = sparse.csr_array(
        rng.random((9000, 1200)) < 0.004 + 0.25 * (np.arange(1200) // 10 == y[:, None]), dtype=float
    )
    chances = model.set_params(random_state=0).fit(X[:4000], y[:4000]).predict_proba(X[4000:])
    accuracy = np.mean(chances.argmax(axis=1) == y[4000:])
    assert chances.max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)
