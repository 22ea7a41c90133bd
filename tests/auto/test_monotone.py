import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import average_precision_score

import skewfit
from skewfit.errors import InputError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")]

MONOTONE = {"debt": 1, "income": -1}


def loans(n_rows, seed, wiggle=0.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["debt", "income", "a", "b"])
    logits = 1.5 * frame.debt - frame.income + 1.5 * frame.a * frame.b - 3
    is_bad = rng.random(n_rows) < special.expit(logits + wiggle * np.sin(3 * frame.debt))
    return frame.assign(shop=rng.choice(list("xyz"), n_rows)), np.where(is_bad, "bad", "good")


def steps(predict, frame, column):
    grid = np.r_[-1e6, np.linspace(-5, 5, 101), 1e6]
    return np.diff([predict(frame.assign(**{column: value})) for value in grid], axis=0)


@pytest.mark.parametrize("monotone", [MONOTONE, {"debt": 1, "income": 1}], ids=["true", "false"])
def test_the_probability_never_turns_back_though_the_rows_do(monotone, tmp_path):
    frame, y = loans(1500, 0, wiggle=2.0)
    frame.loc[::9, "income"] = np.nan
    model = skewfit.AutoClassifier(monotone=monotone).fit(frame, y)
    assert set(model.leaderboard_["candidate"]) == {"linear", "boosted trees", "monotone MLP"}
    skewfit.save_model(model, tmp_path / "m.skewfit")
    model = skewfit.load_model(tmp_path / "m.skewfit").with_threshold(base_rate=0.01)
    for column, sign in monotone.items():
        rises = sign * steps(lambda rows: model.predict_proba(rows)[:, 0], frame[:25], column)
        assert rises.min() >= 0
    assert steps(lambda rows: model.predict_proba(rows)[:, 0], frame[:25], "debt").max() > 0.01


@pytest.mark.parametrize("name", ["linear", "boosted trees"])
def test_each_candidate_keeps_a_constraint_that_the_rows_go_against(name):
    frame, y = loans(800, 0)
    model = skewfit.AutoClassifier(models=name, monotone={"income": 1}).fit(frame, y)
    assert steps(lambda rows: model.predict_proba(rows)[:, 0], frame[:25], "income").min() >= 0


def test_a_true_constraint_costs_no_more_than_a_hundredth():
    (frame, y), (new, truth) = loans(2500, 0), loans(30_000, 1)
    free, bound = (
        average_precision_score(truth == "bad", model.fit(frame, y).predict_proba(new)[:, 0])
        for model in (skewfit.AutoClassifier(), skewfit.AutoClassifier(monotone=MONOTONE))
    )
    assert bound >= free - 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"dept": 1}}, "dept"),
        ({"monotone": {"shop": 1}}, "needs numbers"),
        ({"monotone": {"debt": 2}}, "1 to rise"),
        ({"monotone": {"debt": 1, "de*": -1}}, "both rise and fall"),
        ({"monotone": MONOTONE, "models": "svm"}, "cannot promise"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        skewfit.AutoClassifier(**options).fit(*loans(200, 0))
