"""A saved model takes raw rows, from many threads, and loads no training code."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skewfit import (
    AutoClassifier,
    ContextSVC,
    InputError,
    MicroAUCClassifier,
    load,
    load_model,
    save_model,
)
from skewfit.models.tabular.scorers import Perceptron

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")]

FIXTURES = Path(__file__).with_name("fixtures")
KINDS = ["blend", "labels", "text", "linear", "kernel", "svm"]
QUICK = {"weight_decay": 0.01, "cv": None}


def orders(n_rows, seed):
    rng, words = np.random.default_rng(seed), ["please", "ring", "the", "bell", "at", "noon"]
    frame = pd.DataFrame(
        {
            "weight": rng.normal(size=n_rows),
            "stock": rng.normal(size=n_rows),
            "paid": rng.choice(["yes", "no"], n_rows),
            "city": rng.choice(["Oslo", "Rome", "Lima"], n_rows),
            "day": rng.choice(pd.date_range("2024-01-01", periods=700), n_rows),
            "note": [" ".join(rng.choice(words, 6)) for _ in range(n_rows)],
        }
    )
    is_late = frame["weight"] * frame["stock"] + (frame["city"] == "Oslo") > 1
    return frame, np.where(is_late, "late", "ok")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model of each kind, and new rows with gaps, a new category and an extra column."""
    folder, (frame, y) = tmp_path_factory.mktemp("serving"), orders(150, seed=0)
    table, train = frame.drop(columns="note"), load(frame.drop(columns="day").assign(label=y))
    labels = np.column_stack([frame["weight"] * frame["stock"] > k / 10 for k in range(10)])
    for name, rows, targets in (("blend", table, y), ("labels", table, labels), ("text", frame, y)):
        save_model(AutoClassifier(n_jobs=1).fit(rows, targets), folder / name)
    for name, model in (
        ("linear", MicroAUCClassifier(**QUICK)),
        ("kernel", MicroAUCClassifier(model="kernel", gamma=0.1, **QUICK)),
        ("svm", ContextSVC(n_trials=0, n_subproblems=2, probability=True)),
    ):
        save_model(model.fit(train.X, y), folder / name, like=train)
    new = orders(250, seed=1)[0].iloc[:, ::-1].assign(extra=1)
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.1)
    new.replace("Lima", "Kyiv").to_csv(folder / "new.csv", index=False)
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_raw_rows_are_scored_as_their_file_is_alone_together_and_in_threads(folder, kind):
    model, new = load_model(folder / kind), pd.read_csv(folder / "new.csv")
    features = load(folder / "new.csv", like=model, labels=False).X
    expected = model.predict_proba(features)
    np.testing.assert_allclose(model.predict_proba(new), expected, atol=1e-6)
    np.testing.assert_array_equal(model.predict(new), model.predict(features))

    model = load_model(folder / kind)  # Its caches are still to be filled.
    parts = [*(slice(at, at + 1) for at in range(40)), *[slice(0, 30), slice(0, 250)] * 6]
    frames = [pd.DataFrame(new[rows].to_dict("records")) for rows in parts]
    with threadpool_limits(2, "blas"):
        before = threadpool_info(), list(warnings.filters)
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(model.predict_proba, frames))
        assert (threadpool_info(), warnings.filters) == before
    for rows, probabilities in zip(parts, found, strict=True):
        np.testing.assert_allclose(probabilities, expected[rows], atol=1e-6)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(new), model.predict(new)
    )


@pytest.mark.parametrize("kind", ["blend", "svm"])
def test_rows_that_cannot_be_scored_are_refused_by_name(folder, kind):
    model, new = load_model(folder / kind), pd.read_csv(folder / "new.csv")[:2]
    for rows, cause in (
        (new.drop(columns="city"), "lacks a feature of the training data: 'city'"),
        (new.assign(weight=[1, "heavy"]), "row 2: the column 'weight' is 'heavy'"),
        (new.assign(weight=np.inf), "row 1: .* not a finite number"),
        (new[:0], "has no rows"),
    ):
        with pytest.raises(InputError, match=cause):
            model.predict_proba(rows)


def test_predicting_loads_no_training_code_and_no_compiler(folder):
    members = load_model(folder / "labels").members_
    assert any(isinstance(getattr(m.model, "scorer_", None), Perceptron) for m in members)
    script = f"""
import sys, pandas, skewfit, skewfit.cli
for kind in {KINDS}:
    skewfit.load_model(kind).predict_proba(pandas.read_csv("new.csv"))
    for command in (["predict", "-o", "out.csv"], ["explain", "--row", "1"])[: 1 + (kind == "svm")]:
        skewfit.cli.app([*command, kind, "new.csv"], standalone_mode=False)
sys.exit(" ".join({{"torch", "hyperopt", "prefect", "numba"}} & {{*sys.modules}}) or None)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_a_model_of_version_1_takes_raw_rows():
    model, file = load_model(FIXTURES / "v1/table.skewfit"), FIXTURES / "v1/table.csv"
    expected = model.predict_proba(load(file, like=model).X)
    np.testing.assert_allclose(model.predict_proba(pd.read_csv(file).iloc[:, ::-1]), expected)


def saved_and_loaded(folder, X, y, like=None):
    save_model(MicroAUCClassifier(**QUICK).fit(X, y), folder / "m", like=like)
    return load_model(folder / "m")


def test_a_model_saved_without_like_finds_its_columns_by_name(tmp_path):
    frame, y = orders(60, seed=0)
    model = saved_and_loaded(tmp_path, numbers := frame[["weight", "stock"]], y)
    expected = MicroAUCClassifier(**QUICK).fit(numbers.to_numpy(), y).predict_proba(numbers.values)
    np.testing.assert_allclose(model.predict_proba(frame.iloc[:, ::-1]), expected, atol=1e-4)
    with pytest.raises(InputError, match="'new weight'"):  # It is now fitted on other columns.
        model.fit(numbers.add_prefix("new "), y).predict(frame)


def test_the_columns_of_a_file_with_no_header_are_found_as_pandas_numbers_them(tmp_path):
    frame, y = orders(60, seed=0)
    file = tmp_path / "bare.csv"
    frame[["weight", "stock"]].assign(y=1 * (y == "ok")).to_csv(file, header=False, index=False)
    train, rows = load(file), pd.read_csv(file, header=None)
    model = saved_and_loaded(tmp_path, train.X, train.y, train)
    for new in (rows, rows[[1, 0]]):
        np.testing.assert_allclose(model.predict_proba(new), model.predict_proba(train.X))


def test_a_model_of_an_arff_file_takes_its_attributes_as_columns(tmp_path):
    frame, y = orders(60, seed=0)
    frame = frame[["weight", "paid", "city"]].assign(label=y)
    frame.loc[::7, ["weight", "city"]] = None
    kinds = ["weight real", "paid {no,yes}", "city {Oslo,Rome,Lima}", "label {late,ok}"]
    header = "".join(["@relation r\n", *(f"@attribute {kind}\n" for kind in kinds), "@data\n"])
    (tmp_path / "x.arff").write_text(header + frame.to_csv(header=False, index=False, na_rep="?"))
    train = load(tmp_path / "x.arff")
    model = saved_and_loaded(tmp_path, train.X, train.y, train)
    expected = model.predict_proba(train.X)
    np.testing.assert_allclose(model.predict_proba(frame.iloc[:, ::-1]), expected)


def test_codes_are_found_after_pandas_has_dropped_their_leading_zeros(tmp_path):
    file = tmp_path / "codes.csv"
    file.write_text("zip,label\n" + "02134,a\n90210,b\n00501,b\n" * 5)
    train = load(file, categorical="zip")
    model = saved_and_loaded(tmp_path, train.X, train.y, train)
    np.testing.assert_allclose(model.predict_proba(pd.read_csv(file)), model.predict_proba(train.X))
