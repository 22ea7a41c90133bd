"""The warnings about columns that give the label away, and about rows that have changed."""

import json

import numpy as np
import pandas as pd
import pytest

import skewfit
from skewfit.errors import DataWarning
from tests.cli.claims import LINEAR, claims, fit, warnings_of

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")


@pytest.mark.parametrize(
    "leak",
    [
        lambda y, rng: y + rng.normal(0, 0.1, len(y)),
        lambda y, rng: np.where(y, rng.choice(["refunded", "denied"], len(y)), "paid"),
        lambda y, rng: np.where(y, rng.normal(size=len(y)), np.nan),
        lambda y, rng: np.where(y, 0, rng.normal(size=len(y))),
    ],
)
def test_only_a_column_that_gives_the_label_away_is_named(cli, leak):
    frame = claims(1000)
    frame.insert(0, "status", leak(frame["label"] == "fraud", np.random.default_rng(1)))
    frame.to_csv("x.csv", index=False)
    assert "perfectly by itself: 'status'." in warnings_of(cli, "fit", "x.csv", *LINEAR)
    assert not warnings_of(cli, "fit", "x.csv", "--ignore", "status", *LINEAR)


@pytest.mark.parametrize("command", ["evaluate", "predict"])
def test_only_the_columns_that_have_drifted_are_named(cli, command):
    fit(cli, claims(1000), *LINEAR)
    new = claims(400, 1)
    for rows, named in (
        (new, None),
        (new[:3], None),
        (new.assign(age=new["age"] + 1), "'age' is"),
        (new.assign(city=new["city"].replace("Lima", "Kyiv")), "'city' is"),
        (new.assign(amount=new["amount"].mask(new.index < 150)), "'amount' is missing in 38%"),
        (new.assign(age=new["age"].clip(upper=1.2)), "'age' is over 1."),
    ):
        rows.to_csv("new.csv", index=False)
        said = warnings_of(cli, command, "x.skewfit", "new.csv")
        assert "drifted" not in said if named is None else f"training rows: {named}" in said
        assert named is None or "1 column(s) have drifted" in said


def test_a_column_that_is_filled_in_for_most_positives_alone_is_named_in_python_too():
    frame, rng = claims(1000), np.random.default_rng(1)
    y = frame.pop("label")
    frame["refund"] = np.where((y == "fraud") & (rng.random(1000) < 0.7), rng.random(1000), np.nan)
    with pytest.warns(DataWarning, match="is filled in tells the class of many rows: 'refund'"):
        skewfit.AutoClassifier(models="linear").fit(frame, y)


@pytest.mark.parametrize(
    ("name", "step", "said"),
    [
        ("policy", 3, "left out 1 column(s): policy"),
        ("PolicyNumber", 500, "left out 1 column(s): PolicyNumber"),
        ("policy", 500, "serial number, and yet predicts it: 'policy'"),
    ],
)
def test_a_sampled_serial_number_is_left_out_or_named(cli, name, step, said):
    frame, rng = claims(1000), np.random.default_rng(1)
    order = ((frame["label"] == "fraud") + 2 * rng.random(1000)).rank().astype(int) - 1
    frame.insert(0, name, np.sort(rng.choice(1000 * step, 1000, replace=False))[order] + 70_000)
    frame.to_csv("x.csv", index=False)
    assert said in warnings_of(cli, "fit", "x.csv", *LINEAR)


def test_near_copies_ask_for_a_group(cli):
    rng, customers = np.random.default_rng(0), np.arange(600) // 3
    frame = pd.DataFrame(rng.normal(size=(200, 8))[customers] + rng.normal(0, 0.02, (600, 8)))
    frame = frame.add_prefix("x").assign(customer=customers, label=(customers % 5 == 0) * 1)
    frame.to_csv("x.csv", index=False)
    assert "near-copy" in warnings_of(cli, "fit", "x.csv", "--ignore", "customer", *LINEAR)
    assert "near-copy" not in warnings_of(cli, "fit", "x.csv", "--group", "customer", *LINEAR)


def test_a_base_rate_that_moves_with_a_date_asks_for_the_time(cli):
    days = pd.date_range("2020-01-01", periods=1500)
    claims(1500).assign(day=days).to_csv("steady.csv", index=False)
    claims(1500, offset=np.linspace(5, 1, 1500)).assign(day=days).to_csv("x.csv", index=False)
    assert "(--time)" in warnings_of(cli, "fit", "x.csv", *LINEAR)
    assert not warnings_of(cli, "fit", "x.csv", "--time", "day", *LINEAR)
    assert not warnings_of(cli, "fit", "steady.csv", *LINEAR)


def test_a_change_in_the_rates_is_given_in_figures(cli):
    fit(cli, claims(2000), *LINEAR)
    (new := claims(2000, 1, offset=1.5)).to_csv("new.csv", index=False)
    found = json.loads(cli("evaluate", "x.skewfit", "new.csv", "--json").out)
    assert found["drifted"] == []
    assert f"the base rate is {np.mean(new['label'] == 'fraud'):.0%} (was 1" in found["drift"][0]

    new.assign(amount=new["amount"].clip(upper=1)).to_csv("new.csv", index=False)
    said = warnings_of(cli, "predict", "x.skewfit", "new.csv")
    assert "for 'fraud', the mean probability is" in said
    assert "the alert rate is" in said
