"""A row's prediction depends on its own values, and not on their spelling or on other rows."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skewfit import AutoClassifier, load
from skewfit.errors import DataWarning

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")]

TABLES = Path(os.environ.get("SKEWFIT_TABLES") or "no-tables")


def continental(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,")).removesuffix(",00")


# Training has each column's first spelling.
SPELLINGS = {
    "price": [continental, float, lambda number: f"€ {continental(number)}"],
    "change": [str, float, lambda n: f"{-n}-" if n < 0 else n, lambda n: f"({-n})" if n < 0 else n],
    "usage": [lambda share: f"{share:.0%}", lambda share: f"{100 * share:.1f} %"],
    "paid": [bool, int, lambda flag: "yes" if flag else "No", lambda flag: str(flag).upper()],
    "shop": [str, lambda code: f'="{code}"', lambda code: f" {code} "],
    "city": [str, str.upper],
    "born": [*(f"{{:{form}}}".format for form in ("%d/%m/%y", "%F", "%d.%m.%Y", "%d %B %Y"))],
    "placed": [
        str,
        pd.Timestamp,
        lambda moment: moment.tz_localize(None),
        lambda moment: moment.tz_convert("UTC").isoformat(),
    ],
    "wait": [pd.Timedelta, str, lambda span: span.as_unit("ms"), pd.Timedelta.isoformat],
}


@pytest.fixture(scope="module")
def values():
    rng, n_rows = np.random.default_rng(0), 300
    start = pd.Timestamp("2024-01-01", tz="Europe/Berlin")
    frame = pd.DataFrame(
        {
            "price": rng.integers(1000, 9000, n_rows) + rng.choice([0, 0.5], n_rows),
            "change": rng.normal(size=n_rows).round(2),
            "usage": rng.integers(100, size=n_rows) / 100,
            "paid": rng.random(n_rows) < 0.5,
            "shop": rng.choice(["0041", "0107", "2200"], n_rows),
            "city": rng.choice(["Oslo", "Rome", "NA"], n_rows),
            "born": pd.Timestamp("1940") + pd.to_timedelta(rng.integers(23_000, size=n_rows), "D"),
            "placed": start + pd.to_timedelta(rng.integers(500_000, size=n_rows), "min"),
            "wait": pd.to_timedelta(rng.integers(200_000, size=n_rows), "s"),
        }
    )
    risk = frame.rank(pct=True).sum(axis=1)
    return frame, np.where(risk > risk.quantile(0.8), "late", "ok")


def spelt(frame, choose):
    return pd.DataFrame({name: [*map(choose(SPELLINGS[name]), frame[name])] for name in frame})


@pytest.fixture(scope="module")
def fitted(values):
    clean = spelt(values[0], lambda spellings: spellings[0])
    model = AutoClassifier(models=["linear", "boosted trees"], n_jobs=1).fit(clean, values[1])
    assert len(model.schema_.layout.columns) == len(SPELLINGS)
    return model, model.predict_proba(clean)


@pytest.mark.parametrize("seed", range(40))
def test_any_rows_in_any_order_and_spelling_get_the_same_predictions(
    values, fitted, seed, tmp_path
):
    (model, expected), rng = fitted, np.random.default_rng(seed)
    rows = rng.permutation(len(expected))[: rng.choice([1, 2, 5, 60])]
    new = spelt(values[0].iloc[rows], rng.choice)[rng.permutation(list(SPELLINGS))]
    # A stored number has no decimal mark, but in a file it would have the wrong one.
    new.assign(price=values[0]["price"].iloc[rows].map(continental).to_numpy()).to_csv(
        tmp_path / "new.csv", index=False
    )
    from_file = load(tmp_path / "new.csv", like=model, labels=False).X
    for form in (new, new.to_dict("records"), from_file):
        np.testing.assert_allclose(model.predict_proba(form), expected[rows], atol=1e-6)


def test_python_warns_of_drift_as_the_commands_do(values, fitted):
    new = spelt(values[0], lambda spellings: spellings[0]).assign(change=50)
    for method in (fitted[0].predict, fitted[0].predict_proba):
        with pytest.warns(DataWarning, match="'change'"):
            method(new)


def test_classes_are_tidied_as_a_file_s_are(values):
    y = np.array(["Yes", "No", "No", "yes ", "Yes", r"\N"] * 50)
    with pytest.warns(DataWarning, match="left out 50 row"):
        model = AutoClassifier(models="linear").fit(values[0], y)
    assert model.classes_.tolist() == ["No", "Yes"]


def test_numbers_near_overflow_are_learnt_from():
    y = np.arange(60) % 3 == 0
    X = pd.DataFrame({"huge": np.where(y, 1.7e308, -1.7e308), "other": np.arange(60) % 7 / 2})
    for rows in (X, X.to_numpy()):
        assert AutoClassifier().fit(rows, y).predict(rows).tolist() == y.tolist()


@pytest.mark.parametrize("path", sorted(TABLES.rglob("*.csv*")), ids=lambda path: path.name)
def test_a_real_table_fits_and_predicts_with_no_options(path):
    frame = pd.read_csv(path, dtype=str, keep_default_na=False).sample(frac=1, random_state=0)
    X, y = frame.drop(columns="label"), frame["label"].to_numpy()
    model = AutoClassifier(n_jobs=1).fit(X[:400], y[:400])
    chances, some = model.predict_proba(X[400:3000]), slice(410, 400, -3)
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(X[some]), chances[10:0:-3], atol=1e-4)
