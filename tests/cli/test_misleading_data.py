"""Data on which a model or its score could go wrong without a word."""

import json

import numpy as np
import pandas as pd
import pytest

import skewfit
from skewfit.errors import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

MODELS = [
    "svm",
    "linear",
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("auto", "kernel", "mlp")),
]


def rows(n_rows, seed):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, 3)), columns=[*"abc"])
    return frame.assign(label=np.where(frame["a"] + frame["b"] > 0.5, "late", "ok"))


def fit(cli, train, *words, test=None):
    train.to_csv("train.csv", index=False)
    if test is not None:
        test.to_csv("test.csv", index=False)
        words += ("--test", "test.csv")
    return json.loads(cli("fit", "train.csv", "--json", *words).out)


@pytest.mark.parametrize("model", MODELS)
def test_neither_an_outlier_nor_a_column_that_never_varied_spoils_a_model(cli, model):
    train, test = rows(200, 0).assign(fee=0), rows(200, 1).assign(fee=25)
    train.loc[0, ["a", "c"]] = 999_999
    assert fit(cli, train, "--model", model, test=test)["accuracy"] > 0.92


@pytest.mark.parametrize("model", MODELS[:3])
def test_copies_of_rare_rows_do_not_turn_noise_into_a_score(cli, model):
    noise = rows(220, 0).assign(label=["fraud"] * 20 + ["ok"] * 200)
    balanced = pd.concat([noise, *[noise[:20]] * 8]).sample(frac=1, random_state=0)
    with pytest.warns(DataWarning, match="160 row.* are copies of other rows"):
        scored = fit(cli, balanced, "--model", model)
    assert scored["accuracy"] < 0.75
    assert scored["intervals"]["macro_f1"][0] < 0.5


def test_test_rows_that_were_trained_on_are_left_out(cli):
    with pytest.warns(DataWarning, match="test.csv: left out 30 row.* used to train"):
        scored = fit(cli, rows(60, 0), "--model", "svm", test=rows(100, 0)[30:])
    assert scored["test_rows"] == 40


@pytest.mark.parametrize("model", MODELS[:3])
def test_with_no_signal_it_warns_and_predicts_the_commonest_class(cli, model):
    noise = rows(400, 0).assign(label=["spam"] * 60 + ["ham"] * 340)
    with pytest.warns(DataWarning, match="no better than chance"):
        fit(cli, noise, "--model", model)
    new = skewfit.load(rows(300, 1), like=(saved := skewfit.load_model("train.skewfit")))
    assert np.mean(saved.predict(new.X) == "ham") > 0.98


def test_no_score_stands_for_a_class_that_is_not_held_out(cli):
    with pytest.warns(DataWarning, match="too few rows of the class.*'fraud'"):
        scored = fit(cli, rows(100, 0).assign(label=["fraud"] + ["ok"] * 99), "--model", "svm")
    assert not {"macro_f1", "micro_auc"} & scored.keys()


@pytest.mark.parametrize(
    ("filler", "keys", "space"),
    [
        ("the parcel came today box", "good bad", " "),
        ("मेरी आज बहुत कृपया जल्दी", "पानी बिजली", " "),
        ("the parcel came today box", "😍 😡", " "),
        ("กรุณา ตรวจสอบ ของฉัน มาก วันนี้", "น้ำประปา ไฟฟ้า", ""),
    ],
)
def test_one_word_gives_the_class_in_any_script(cli, filler, keys, space):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    words = [rng.permutation([*rng.choice(filler.split(), 6), keys.split()[code]]) for code in y]
    frame = pd.DataFrame({"text": map(space.join, words), "label": y})
    assert fit(cli, frame, "--model", "linear")["accuracy"] == 1
