"""The commands for a team's capacity, amounts at risk, down-sampled rows, routing and segments."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import skewfit
from tests.cli.claims import LINEAR, claims, fit

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")


@pytest.fixture
def new(cli):
    """New claims in new.csv, with a value that is no feature, and a model in x.skewfit."""
    fit(cli, claims(2000), *LINEAR)
    frame = claims(3000, seed=1)
    frame.insert(0, "value", np.random.default_rng(0).exponential(500, len(frame)).round(2))
    frame.to_csv("new.csv", index=False)
    return frame


def predicted(cli, *words, model="x.skewfit"):
    return pd.read_csv(io.StringIO(cli("predict", model, "new.csv", *words).out))


def evaluated(cli, *words, model="x.skewfit"):
    return json.loads(cli("evaluate", model, "new.csv", "--json", *words).out)


def test_threshold_writes_the_model_that_python_gives(cli, new):
    found = json.loads(
        cli("threshold", "x.skewfit", "--min-recall", 0.9, "-o", "y.skewfit", "--json").out
    )
    expected = skewfit.load_model("x.skewfit").with_threshold(min_recall=0.9)
    assert found["decision"] == expected.decision_
    assert (
        predicted(cli, model="y.skewfit")["prediction"].tolist() == expected.predict(new).tolist()
    )
    cli("threshold", "y.skewfit", "new.csv", "--flag-share", 0.1, "-o", "y.skewfit")
    flags = predicted(cli, model="y.skewfit")["prediction"] == "fraud"
    assert flags.sum() == pytest.approx(300, abs=1)


def test_a_refused_goal_leaves_the_model_as_it_was(cli, new):
    before = Path("x.skewfit").read_bytes()
    for words, message in {(): "Give a goal", ("--min-precision", 0.9999): "cannot be"}.items():
        assert message in cli("threshold", "x.skewfit", *words, "-o", "x.skewfit", expect=2).err
    assert Path("x.skewfit").read_bytes() == before


def test_the_top_rows_are_exactly_the_likeliest_across_blocks(cli, new):
    pd.concat([new] * 8).to_csv("new.csv", index=False)  # Each row ties with seven others.
    scored = predicted(cli, "--flag-top", 100)
    flags = scored["prediction"] == "fraud"
    assert flags.sum() == 100
    assert scored["fraud"][flags].min() >= scored["fraud"][~flags].max()
    found = evaluated(cli, "--flag-top", 100)
    caught = (np.tile(new["label"], 8)[flags] == "fraud").sum()
    assert (found["flagged"], found["caught"], found["precision"]) == (100, caught, caught / 100)


def test_rows_are_flagged_by_their_expected_loss(cli, new):
    words = "--amount", "value", "--review-cost", 50
    scored, found = predicted(cli, *words), evaluated(cli, *words)
    np.testing.assert_allclose(scored["expected_loss"], scored["fraud"] * new["value"], rtol=1e-5)
    flags, is_fraud = scored["prediction"] == "fraud", new["label"] == "fraud"
    assert flags.equals(scored["expected_loss"] > 50)
    assert found["recall"] == pytest.approx(recall_score(is_fraud, flags))
    assert found["amount_saved"] == pytest.approx(
        new["value"][flags & is_fraud].sum() - 50 * flags.sum()
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--amount", "value"), "needs review_cost"),
        (("--review-cost", 5), "needs amount"),
        (("--amount", "worth", "--review-cost", 5), "worth"),
        (("--amount", "city", "--review-cost", 5), "city"),
    ],
)
@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_an_amount_that_cannot_be_used_is_named(cli, new, command, words, message):
    assert message in cli(command, "x.skewfit", "new.csv", *words, expect=2).err


def test_the_printed_precision_of_a_balanced_file_is_that_in_use(cli, new):
    frame, rate = claims(12_000), (new["label"] == "fraud").mean()
    sample = frame.groupby("label").head((frame["label"] == "fraud").sum())
    found = fit(cli, sample, *LINEAR, "--base-rate", rate, "--positive", "fraud")
    scored = predicted(cli)
    real = precision_score(new["label"], scored["prediction"], pos_label="fraud")
    assert found["intervals"]["precision"][0] < real < found["intervals"]["precision"][1] < 0.75
    assert scored["fraud"].mean() == pytest.approx(rate, rel=0.1)


def test_increasing_and_decreasing_are_monotone(cli):
    fit(cli, claims(400), *LINEAR, "--increasing", "amount", "--decreasing", "age")
    assert skewfit.load_model("x.skewfit").monotone == {"amount": 1, "age": -1}


@pytest.mark.parametrize("names", [["cards", "loans", "other"], [1, 2, 3]])
def test_an_unsure_row_gets_an_empty_prediction(cli, names):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(X := rng.normal(size=(3000, 3)), columns=list("abc"))
    frame["label"] = np.array(names)[(3 * X + rng.gumbel(size=X.shape)).argmax(axis=1)]
    (new := frame[2000:]).to_csv("new.csv", index=False)
    fit(cli, frame[:2000], *LINEAR, "--min-precision", 0.9)
    is_sure = skewfit.load_model("x.skewfit").is_sure(new)
    cli("predict", "x.skewfit", "new.csv", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet")["prediction"].notna().tolist() == is_sure.tolist()
    cells = [line.split(",")[0] for line in cli("predict", "x.skewfit", "new.csv").out.split()[1:]]
    assert set(cells) == {"", *map(str, names)}
    found, truth = evaluated(cli), new["label"].astype(str)
    assert found["routed"] == pytest.approx(is_sure.mean())
    assert found["precision"] == pytest.approx((truth == cells)[is_sure].mean())
    for name, own in found["per_label"].items():
        assert own["routed"] == pytest.approx(is_sure[truth == name].mean())
    assert "right if routed" in cli("evaluate", "x.skewfit", "new.csv").out


def test_each_segment_has_its_own_scores_and_a_broken_one_is_named(cli, new):
    is_broken = new["city"] == "Lima"
    new.loc[is_broken, "amount"] = np.random.default_rng(0).normal(size=is_broken.sum())
    new.loc[:199, "city"] = None
    new.to_csv("new.csv", index=False)
    found, scored = evaluated(cli, "--by", "city"), predicted(cli)
    assert found["worse_segments"] == ["Lima"]
    for name, own in scored.groupby(new["city"].fillna("(missing)")):
        segment, is_fraud = found["segments"][name], new["label"][own.index] == "fraud"
        assert segment["rows"] == len(own)
        assert segment["roc_auc"] == pytest.approx(roc_auc_score(is_fraud, own["fraud"]))
        assert segment["alert_rate"] == pytest.approx((own["prediction"] == "fraud").mean())
        error = own["fraud"].mean() - is_fraud.mean()
        assert segment["calibration_error"] == pytest.approx(error, abs=1e-6)
    assert "clearly worse for 'Lima'" in cli("evaluate", "x.skewfit", "new.csv", "--by", "city").out


def test_random_segments_are_seldom_called_worse(cli, new):
    model, rng = skewfit.load_model("x.skewfit"), np.random.default_rng(0)
    found = [
        skewfit.evaluate(model, new, new["label"], by=rng.integers(6, size=len(new))).to_dict()
        for _ in range(30)
    ]
    assert sum(bool(own["worse_segments"]) for own in found) <= 3


@pytest.mark.parametrize("column", ["value", "day"])
def test_many_numbers_or_dates_make_five_bands(cli, new, column):
    new.assign(day=pd.date_range("2020-01-01", periods=len(new))).to_csv("new.csv", index=False)
    segments = evaluated(cli, "--by", column)["segments"]
    assert [own["rows"] for own in segments.values()] == pytest.approx([600] * 5, abs=2)
    assert column == "value" or next(iter(segments)) == "2020-01-01 to 2021-08-22"


def test_python_returns_what_the_commands_print(cli, new):
    cli("threshold", "x.skewfit", "--min-recall", 0.9, "-o", "y.skewfit")
    model, old = map(skewfit.load_model, ("x.skewfit", "y.skewfit"))
    X, y = pd.read_csv("new.csv", float_precision="round_trip"), new["label"]
    found = skewfit.evaluate(model, X.drop(columns="label"), y, against=old, by="city")
    assert found.to_dict() == evaluated(cli, "--against", "y.skewfit", "--by", "city")
    assert found.scores.loc["recall", "estimate"] == pytest.approx(
        recall_score(y, model.predict(X), pos_label="fraud")
    )
    for name in ("per_label", "confusion", "thresholds", "comparison", "segments", "mistakes"):
        assert len(pd.DataFrame.copy(getattr(found, name))) > 1
    assert (
        cli("evaluate", "x.skewfit", "new.csv").out
        == f"{skewfit.evaluate('x.skewfit', 'new.csv')}\n"
    )

    new[:40].to_csv("few.csv", index=False)
    reasons = skewfit.explain(model, X[:40])
    assert reasons.to_dict() == json.loads(cli("explain", "x.skewfit", "few.csv", "--json").out)
    for result in (found, reasons):
        assert result.to_html("page.html") == Path("page.html").read_text(encoding="utf-8")
        assert "<svg" in result._repr_html_()
        assert "<html" not in result._repr_html_()
