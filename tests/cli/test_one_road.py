"""The command line saves the model that Python fits to the same rows."""

import numpy as np
import pandas as pd
import pytest

import skewfit
from skewfit import AutoClassifier, ContextSVC

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")]

OPTIONS = [
    ((), {}),
    (("--min-recall", 0.7), {"min_recall": 0.7}),
    (("--model", "svm", "--cost-ratio", 4), {"models": ["svm"], "cost_ratio": 4}),
    (("--model", "svm", "--set", "n_trials=2"), {"models": [ContextSVC(n_trials=2)]}),
    (("--categorical", "shop", "--ignore", "age"), {"categorical": "shop", "ignore": "age"}),
    (("--exact-names", "--seed", 3), {"exact_names": True, "random_state": 3}),
    (("--set", 'models=["linear", "extra trees"]'), {"models": ["linear", "extra trees"]}),
]
METADATA = [(), ("group",), ("time",), ("weight",), ("group", "weight"), ("time", "weight")]
ARGUMENTS = {"group": "groups", "time": "times", "weight": "sample_weight"}


def drawn(rng, n_rows=300):
    """Rows with some of each kind of column, copies and missing values, and their labels."""
    frame = pd.DataFrame(rng.normal(size=(n_rows, 2)).round(3), columns=["amount", "age"]).assign(
        shop=rng.integers(30, size=n_rows),
        city=rng.choice(["Oslo", "OSLO", "Rome", None], n_rows),
        paid=rng.choice(["yes", "no"], n_rows),
        born=rng.choice(pd.date_range("1990", periods=999).strftime("%d/%m/%Y"), n_rows),
        note=[" ".join(rng.choice(["ab", "cd", "ef", "gh", "ij"], 5)) for _ in range(n_rows)],
    )
    frame = frame.drop(columns=rng.choice(["paid", "born", "note", "note"], 2))
    frame.loc[::11, "age"] = np.nan
    frame["label"] = np.where(2 * frame["amount"] + rng.logistic(size=n_rows) > 2, "fraud", "ok")
    return frame.iloc[rng.integers(n_rows, size=n_rows)].reset_index(drop=True)


@pytest.mark.parametrize("seed", range(2 * len(OPTIONS)))
def test_the_same_rows_and_options_give_the_same_model(cli, seed):
    rng = np.random.default_rng(seed)
    (words, options), roles = OPTIONS[seed % len(OPTIONS)], METADATA[seed % len(METADATA)]
    frame = drawn(rng)
    metadata = {
        "group": rng.integers(40, size=len(frame)),
        "time": pd.to_datetime(rng.integers(500, size=len(frame)), unit="D"),
        "weight": rng.integers(4, size=len(frame)),
    }
    frame.assign(**{role: metadata[role] for role in roles}).to_csv("x.csv", index=False)
    cli("fit", "x.csv", *words, *(word for role in roles for word in (f"--{role}", role)))
    saved = skewfit.load_model("x.skewfit")

    arguments = {ARGUMENTS[role]: metadata[role] for role in roles}
    fitted = AutoClassifier(**options).fit(frame.drop(columns="label"), frame["label"], **arguments)
    np.testing.assert_array_equal(saved.predict_proba(frame), fitted.predict_proba(frame))
    assert (saved.threshold_, saved.description) == (fitted.threshold_, fitted.description)


def test_a_label_matrix_gives_the_same_model_too(cli, tickets):
    tickets.to_csv("x.csv", index=False)
    cli("fit", "x.csv", "--min-precision", 0.8)
    labels = tickets["tags"].str.get_dummies(";").drop(columns="", errors="ignore")
    fitted = AutoClassifier(min_precision=0.8).fit(tickets.drop(columns="tags"), labels)
    saved = skewfit.load_model("x.skewfit")
    np.testing.assert_array_equal(saved.predict_proba(tickets), fitted.predict_proba(tickets))
    assert saved.decision_ == fitted.decision_


def test_a_goal_that_only_the_whole_file_can_promise_is_kept(cli):
    x = np.arange(250) / 7
    pd.DataFrame({"x": x, "label": np.where(np.arange(250) < 40, "a", "b")}).to_csv(
        "x.csv", index=False
    )
    cli("fit", "x.csv", "--model", "linear", "--min-precision", 0.9)
    assert skewfit.load_model("x.skewfit").decision_["promised"] >= 0.9
    with pytest.raises(skewfit.InputError, match="cannot be reached"):
        AutoClassifier(models="linear", min_precision=0.9).fit(x[8:, None], np.arange(8, 250) < 40)


def test_a_threshold_that_is_set_on_an_svm_holds_for_the_commands_too(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    model = ContextSVC(probability=True, random_state=0).fit(
        frame, (frame["a"] + rng.normal(size=200) > 0) * 1
    )
    before, model.threshold_ = model.predict(frame), 0.4
    assert model.predict(frame).sum() < before.sum()
    skewfit.save_model(model, "moved.skewfit")
    frame.to_csv("rows.csv", index=False)
    cli("predict", "moved.skewfit", "rows.csv", "-o", "out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == model.predict(frame).tolist()
