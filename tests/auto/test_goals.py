"""Goals that change with no refit, the base rate in use, and promises for each class or label."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.base import clone
from sklearn.metrics import precision_score, recall_score

import skewfit
from skewfit.errors import DataWarning, InputError
from skewfit.evaluation.decisions import Goal
from skewfit.evaluation.target import Target
from tests.auto.test_decisions import draw, rule_for

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

FIXTURES = Path(__file__).parents[1] / "saving/fixtures"


def linear(**options):
    return skewfit.AutoClassifier(models="linear", **options)


@pytest.fixture(scope="module")
def rows():
    return draw(np.random.default_rng(0), 4000)[:2]


@pytest.fixture(scope="module")
def new():
    return draw(np.random.default_rng(1), 60_000)


@pytest.fixture(scope="module")
def model(rows):
    return linear().fit(*rows)


@pytest.mark.parametrize(
    "goal",
    [
        {"min_precision": 0.6},
        {"min_recall": 0.9},
        {"cost_ratio": 9},
        {"flag_share": 0.03},
        {"min_precision": 0.3, "base_rate": 0.02},
    ],
    ids=str,
)
def test_a_saved_models_new_goal_is_that_of_a_refit(model, rows, new, goal, tmp_path):
    skewfit.save_model(model, tmp_path / "m.skewfit")
    changed = skewfit.load_model(tmp_path / "m.skewfit").with_threshold(**goal)
    skewfit.save_model(changed, tmp_path / "m.skewfit")
    changed, refitted = skewfit.load_model(tmp_path / "m.skewfit"), linear(**goal).fit(*rows)
    assert changed.decision_ == pytest.approx(refitted.decision_)
    np.testing.assert_array_equal(changed.predict(new[0]), refitted.predict(new[0]))
    assert clone(changed).get_params() == refitted.get_params()


def test_the_first_model_is_unchanged_and_one_goal_replaces_another(model, new):
    before = copy.deepcopy(model)
    twice = model.with_threshold(min_recall=0.9, base_rate=0.3).with_threshold(flag_share=0.1)
    assert (twice.min_recall, twice.flag_share, twice.base_rate) == (None, 0.1, 0.3)
    assert model.get_params() == before.get_params()
    np.testing.assert_array_equal(model.predict_proba(new[0]), before.predict_proba(new[0]))
    np.testing.assert_array_equal(model.predict(new[0]), before.predict(new[0]))


@pytest.mark.parametrize("share", [0.02, 0.3])
def test_a_share_of_new_rows_is_flagged(model, new, share):
    flags = model.with_threshold(flag_share=share).predict(new[0])
    assert flags.mean() == pytest.approx(share, rel=0.15)


@pytest.mark.parametrize("names", [["no", "yes"], ["honest", "fraud"]])
def test_a_balanced_sample_follows_the_stated_base_rate(new, names):
    (X, y, _), names = draw(np.random.default_rng(2), 12_000), np.array(names)
    sample = np.r_[np.flatnonzero(y), np.flatnonzero(y == 0)[: y.sum()]]
    model = linear(base_rate=y.mean(), min_precision=0.6, positive=names[1])
    model.fit(X[sample], names[y[sample]])
    chances = model.predict_proba(new[0])[:, model.classes_.tolist().index(names[1])]
    assert np.abs(chances - new[2]).mean() < 0.02
    assert chances.mean() == pytest.approx(new[1].mean(), rel=0.1)
    precision = precision_score(new[1], model.predict(new[0]) == names[1])
    assert 0.6 <= precision == pytest.approx(model.decision_["precision"], abs=0.07)


def test_a_base_rate_needs_to_know_which_of_two_even_classes_it_is_about():
    X = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.raises(InputError, match="positive"):
        linear(base_rate=0.05).fit(X, np.resize(["cat", "dog"], 200))


@pytest.mark.parametrize(
    "estimator",
    [linear(), skewfit.MicroAUCClassifier(), skewfit.ContextSVC(n_trials=0, probability=True)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_recent_rows_recalibrate_a_model_after_the_odds_have_risen(estimator, rows, new):
    rng, X = np.random.default_rng(3), new[0][:23_000]
    y = (rng.random(len(X)) < special.expit(special.logit(new[2][: len(X)]) + 1.5)) * 1
    old = clone(estimator).fit(rows[0][:1500], rows[1][:1500])
    model, X, y = old.with_threshold(X[:3000], y[:3000], min_recall=0.8), X[3000:], y[3000:]
    assert old.predict_proba(X)[:, 1].mean() < 0.7 * y.mean()
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)
    assert 0.8 <= recall_score(y, model.predict(X)) < 0.88
    np.testing.assert_array_equal(model.decision_function(X) > 0, model.predict(X) == 1)


def test_training_rows_choose_no_threshold(rows, new):
    frame, recent = (pd.DataFrame(X, columns=list("abc")) for X in (rows[0], new[0][:1000]))
    model, y = linear().fit(frame, rows[1]), new[1][:1000]
    with pytest.raises(InputError, match="trained on every row"):
        model.with_threshold(frame, rows[1], min_recall=0.8)
    with pytest.warns(DataWarning, match="left out 4,000"):
        mixed = model.with_threshold(pd.concat([frame, recent]), [*rows[1], *y], min_recall=0.8)
    assert mixed.decision_ == model.with_threshold(recent, y, min_recall=0.8).decision_


def test_a_model_of_an_older_release_asks_for_rows_and_then_takes_them():
    old = skewfit.load_model(FIXTURES / "v2/fit-precision.skewfit")
    with pytest.raises(InputError, match=r"older release.*recent labelled rows"):
        old.with_threshold(flag_share=0.2)
    data = skewfit.load(FIXTURES / "v2/claims.csv", like=old)
    flags = old.with_threshold(data.X, data.y, flag_share=0.2).predict(data.X)
    assert np.mean(flags == old.classes_[old.target_.positive]) == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"min_precision": 0.5, "flag_share": 0.1}, "Give one"),
        ({"flag_share": 5}, "between 0 and 1"),
        ({"base_rate": 7}, "base_rate"),
        ({"min_precision": 0.9999}, "cannot be reached"),
        ({"X": np.ones((20, 3))}, "both X and y"),
        ({"X": np.eye(20, 3), "y": np.arange(20) // 17}, "only 3 row"),
    ],
)
def test_a_new_goal_that_cannot_be_had_is_refused(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.with_threshold(**arguments)


def classes(rng, n_rows):
    """Five classes. The probabilities are true, but that they favour the last class."""
    logits = 4 * rng.normal(size=(n_rows, 5))
    truth = special.softmax(logits, axis=1)
    y = (truth.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1)
    return y, special.softmax(logits + 2 * np.eye(5)[-1], axis=1), truth


def test_routed_rows_are_right_overall_and_in_each_class_in_nine_runs_of_ten():
    rng, kept, shares = np.random.default_rng(0), [], []
    y, chances, truth = classes(rng, 50_000)
    for _ in range(40):
        rule = rule_for(Goal("min_precision", 0.9), *classes(rng, 2000)[:2])
        given, is_sure = rule.decide(chances, Target.of(y)), rule.is_sure(chances, Target.of(y))
        right = pd.Series(truth[np.arange(len(y)), given][is_sure])
        kept.append([right.mean(), *right.groupby(given[is_sure]).mean()])
        shares.append(is_sure.mean())
    assert (np.mean(np.array(kept) >= 0.9, axis=0) >= 0.9).all()
    assert np.mean(shares) > 0.5


@pytest.mark.parametrize("goal", [Goal("min_precision", 0.7), Goal("min_recall", 0.8)])
def test_a_weak_label_keeps_the_goal_too_in_nine_runs_of_ten(goal):
    rng, found = np.random.default_rng(0), []

    def labels(n_rows):
        return special.expit(rng.normal(size=(n_rows, 3)) * [6, 6, 2] - [0, 0, 2])

    new = labels(50_000)
    for _ in range(40):
        chances = labels(2000)
        y = rng.random(chances.shape) < chances
        flags = rule_for(goal, y, chances).decide(new, Target.of(y))
        totals = flags if goal.name == "min_precision" else new
        found.append((new * flags).sum(axis=0) / np.maximum(totals.sum(axis=0), 1))
    found = np.array(found)
    assert (np.mean((found >= goal.value) | (found == 0), axis=0) >= 0.9).all()
    assert np.mean(found == 0) < 0.1


def test_only_a_model_that_routes_is_ever_unsure():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    y = (3 * X + np.random.default_rng(1).gumbel(size=X.shape)).argmax(axis=1)
    model = linear().fit(X[:1500], y[:1500])
    router, X, y = model.with_threshold(min_precision=0.9), X[1500:], y[1500:]
    assert model.is_sure(X).all()
    assert (
        np.mean(model.predict(X) == y)
        < 0.85
        < 0.9
        <= np.mean((router.predict(X) == y)[router.is_sure(X)])
    )
    with pytest.raises(InputError, match="min_precision sends the unsure rows"):
        model.with_threshold(min_recall=0.9)
