"""Groups, times, weights, few positives, goals and comparisons."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import skewfit
from skewfit.errors import DataWarning
from tests.cli.claims import LINEAR, SVM, claims, fit

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")


def test_weighted_scores_describe_the_rarer_class_and_evaluate_repeats_them(cli):
    test = claims(500, 1).assign(w=np.arange(500) % 4)
    test.to_csv("test.csv", index=False)
    fitted = fit(cli, claims(400).assign(w=1), "--test", "test.csv", "--weight", "w", *LINEAR)
    test.drop(columns="w").to_csv("new.csv", index=False)
    predicted = pd.read_csv(io.StringIO(cli("predict", "x.skewfit", "new.csv").out))
    y, flagged = test["label"] == "fraud", predicted["prediction"] == "fraud"
    for name, metric, ours in (
        ("average_precision", metrics.average_precision_score, predicted["fraud"]),
        ("roc_auc", metrics.roc_auc_score, predicted["fraud"]),
        ("brier", metrics.brier_score_loss, predicted["fraud"]),
        ("precision", metrics.precision_score, flagged),
        ("recall", metrics.recall_score, flagged),
    ):
        assert fitted[name] == pytest.approx(metric(y, ours, sample_weight=test["w"]), rel=1e-5)
    assert fitted["per_label"]["fraud"]["support"] == np.sum(y & (test["w"] > 0))
    assert fitted["confusion"]["honest"]["fraud"] == np.sum(~y & flagged & (test["w"] > 0))
    assert flagged.equals(predicted["fraud"] > fitted["threshold"])
    again = json.loads(cli("evaluate", "x.skewfit", "test.csv", "--json").out)
    assert again["intervals"] == fitted["intervals"]


@pytest.mark.parametrize("model", [LINEAR, pytest.param((), marks=pytest.mark.slow)])
def test_weights_steer_the_training(cli, model):
    x = np.random.default_rng(0).normal(size=300)
    is_trusted = np.arange(300) < 100
    frame = pd.DataFrame(
        {"x": x, "w": np.where(is_trusted, 50, 0.5), "label": (x > 0) == is_trusted}
    )
    assert fit(cli, frame, "--weight", "w", *model)["roc_auc"] > 0.9


@pytest.mark.parametrize("model", [SVM, pytest.param((), marks=pytest.mark.slow)])
def test_a_customer_is_not_scored_by_a_model_that_knows_them(cli, model):
    rng, customers = np.random.default_rng(0), np.arange(600) // 6
    frame = pd.DataFrame(rng.normal(size=(100, 12))[customers] + rng.normal(0, 0.01, (600, 12)))
    frame = frame.add_prefix("x").assign(customer=customers + 7, label=(customers % 2))
    assert fit(cli, frame, "--ignore", "customer", *model)["roc_auc"] > 0.9
    with pytest.warns(DataWarning, match="not clearly better than its baseline"):
        grouped = fit(cli, frame, "--group", "customer", *model)
    assert (grouped["features"], grouped["test_rows"]) == (12, 120)
    low, high = grouped["intervals"]["roc_auc"]
    assert high - low > 0.35  # That of 20 customers, and not of 120 rows.
    if not model:
        assert skewfit.load_model("x.skewfit").validation_score_ < 0.75


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y", "%Y%m%d"])
def test_the_latest_rows_are_scored_by_a_model_of_the_earlier(cli, spelling):
    frame = claims(500, offset=0).assign(
        day=pd.date_range("2024-01-01", periods=500).strftime(spelling)
    )
    frame.loc[400:, "amount"] *= -1
    scored = fit(cli, frame.sample(frac=1, random_state=0), "--time", "day", *LINEAR)
    assert (scored["test_rows"], scored["scored_by"]) == (100, "latest rows")
    assert scored["periods"][0]["from"] == "2025-02-04"
    assert scored["roc_auc"] < 0.25


@pytest.mark.parametrize(("delay", "is_known"), [((), True), (("--label-delay", "150D"), False)])
def test_each_period_is_scored_by_a_model_of_the_labels_known_by_then(cli, delay, is_known):
    """The label turns on a city that first occurs in the latest fifth."""
    frame = claims(600, offset=0).assign(day=pd.date_range("2024-01-01", periods=600), amount=0)
    frame.loc[480:, "city"] = np.where(frame["label"][480:] == "fraud", "Kyiv", "Bern")
    first, *_, last = fit(cli, frame, "--time", "day", *delay, *LINEAR)["periods"]
    assert (first["rows"], last["to"]) == (40, "2025-08-22")
    assert first["average_precision"] < 0.8
    assert (last["average_precision"] > 0.9) == is_known


def test_a_goal_is_for_the_class_that_says_yes_though_it_is_a_little_commoner(cli):
    frame = claims(1410)
    frame["label"] = (frame["amount"] + frame.pop("age")).rank().gt(700).astype(int)
    assert fit(cli, frame, "--min-recall", 0.9, *LINEAR)["positive_class"] == "1"
    flagged = skewfit.load_model("x.skewfit").predict(frame[["amount", "city"]]).astype(int)
    assert flagged[frame["label"] == 1].mean() > 0.9
    assert fit(cli, frame, "--positive", "0", *LINEAR)["positive_class"] == "0"


def test_the_brier_baseline_gives_every_row_the_training_share(cli):
    fit(cli, train := claims(500), *LINEAR)
    (test := claims(500, 1, offset=0)).to_csv("test.csv", index=False)
    found = json.loads(cli("evaluate", "x.skewfit", "test.csv", "--json").out)["baseline"]["brier"]
    shares = np.full(500, np.mean(train["label"] == "fraud"))
    assert found == pytest.approx(metrics.brier_score_loss(test["label"] == "fraud", shares))


def test_an_arff_attribute_can_be_the_group(cli):
    sites = [f"s{number}" for number in range(10)]
    header = f"@relation r\n@attribute site {{{','.join(sites)}}}\n@attribute x real\n"
    rows = "".join(f"{sites[n % 10]},{n},{'pq'[n > 100]}\n" for n in range(200))
    Path("x.arff").write_text(f"{header}@attribute class {{p,q}}\n@data\n{rows}")
    scored = json.loads(cli("fit", "x.arff", "--group", "site", "--json", *LINEAR).out)
    assert (scored["features"], scored["test_rows"]) == (1, 40)
    assert len(cli("predict", "x.skewfit", "x.arff").out.splitlines()) == 201


def test_few_positives_are_all_scored_by_cross_validation(cli):
    frame = claims(300, offset=4.5)
    scored = fit(cli, frame, *LINEAR)
    assert (scored["scored_by"], scored["test_rows"]) == ("cross-validation", 300)
    assert scored["per_label"]["fraud"]["support"] == np.sum(frame["label"] == "fraud") < 20


def test_no_perfect_score_is_given_without_a_positive(cli):
    frame = claims(300)
    fit(cli, frame, *LINEAR)
    frame[frame["amount"] < -0.5].assign(label="honest").to_csv("calm.csv", index=False)
    said = cli("evaluate", "x.skewfit", "calm.csv").out
    assert "cannot be known" in said
    assert "1.000" not in said
    scored = json.loads(cli("evaluate", "x.skewfit", "calm.csv", "--json").out)
    assert (scored["accuracy"], scored["intervals"]) == (None, {})


@pytest.mark.parametrize("model", ["linear", "svm", "auto"])
@pytest.mark.slow
@pytest.mark.parametrize(("name", "value"), [("precision", 0.6), ("recall", 0.85)])
def test_a_goal_is_stored_printed_and_checked(cli, model, name, value):
    claims(2500).to_csv("x.csv", index=False)
    claims(5000, 1).to_csv("test.csv", index=False)
    said = cli("fit", "x.csv", "--test", "test.csv", f"--min-{name}", value, "--model", model).out
    assert f"chosen for a {name} of at least {value}" in said
    assert "meets the goal" in said
    scored = json.loads(cli("evaluate", "x.skewfit", "test.csv", "--json").out)
    assert value <= scored[name] < value + 0.2
    assert scored["threshold"] == pytest.approx(scored["decision"]["threshold"])


def test_two_models_are_compared_on_the_same_rows(cli):
    fit(cli, claims(500), "-o", "old", "--ignore", "amount", *LINEAR)
    fit(cli, claims(500), *LINEAR)
    claims(500, 1).to_csv("test.csv", index=False)
    old = json.loads(cli("evaluate", "old", "test.csv", "--json").out)
    new = json.loads(cli("evaluate", "x.skewfit", "test.csv", "--against", "old", "--json").out)
    gain = new["against"]["average_precision"]
    assert gain["difference"] == pytest.approx(new["average_precision"] - old["average_precision"])
    assert 0 < gain["interval"][0] < gain["difference"] < gain["interval"][1]
    assert "worse" in cli("evaluate", "old", "test.csv", "--against", "x.skewfit").out


@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "x.jsonl"])
def test_rows_that_either_model_was_trained_on_are_left_out(cli, name):
    rows = claims(900).round(6)
    fit(cli, rows[:300], "-o", "old", *LINEAR)
    fit(cli, rows[200:600], *LINEAR)
    mixed = rows.sample(frac=1, random_state=0).iloc[:, ::-1]
    mixed.to_csv("x.csv", index=False)
    mixed.to_parquet("x.parquet", index=False)
    mixed.to_json("x.jsonl", orient="records", lines=True)
    rows[600:].to_csv("new.csv", index=False)
    with pytest.warns(DataWarning, match="left out 600 row.* used to train either model"):
        found = json.loads(cli("evaluate", "x.skewfit", name, "--against", "old", "--json").out)
    clean = json.loads(cli("evaluate", "x.skewfit", "new.csv", "--json").out)
    assert found["average_precision"] == pytest.approx(clean["average_precision"])


def test_training_rows_alone_give_no_verdict(cli):
    fit(cli, claims(300, 1), "-o", "old", *LINEAR)
    fit(cli, claims(600), "--min-recall", 0.5, *LINEAR)
    with pytest.warns(DataWarning, match="all 600 row.* no verdict"):
        said = cli("evaluate", "x.skewfit", "x.csv", "--against", "old").out
    assert not any(verdict in said for verdict in ("the goal", "better", "worse", "difference"))


def test_new_rows_that_equal_training_rows_by_chance_are_scored(cli):
    fit(cli, claims(1000).round(1), *LINEAR)
    claims(1000, 1).round(1).to_csv("new.csv", index=False)
    assert json.loads(cli("evaluate", "x.skewfit", "new.csv", "--json").out)["rows"] == 1000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--group", "citty"], "Did you mean 'city'"),
        (["--group", "label", "--labels", "label"], "cannot be a label"),
        (["--group", "city", "--time", "age"], "Give one"),
        (["--group", "one"], "'one' has one value"),
        (["--time", "one"], "'one' has one value"),
        (["--label-delay", "30D"], "needs --time"),
        (["--time", "age", "--label-delay", "30D"], "holds numbers"),
        (["--positive", "fraudd"], "must be one of two classes"),
        (["--time", "city"], "line 2: the column 'city'"),
        (["--weight", "age"], "not a weight of 0 or more"),
        (["--min-precision", "80"], "between 0 and 1"),
        (["--min-precision", "0.99"], "The best that can is 0."),
        (["--report", "x.csv"], "also an input"),
        (["--report", "page.pdf"], "must end in .html"),
    ],
)
def test_what_cannot_be_done_gets_one_message_and_no_file(cli, words, message):
    claims(200, offset=0).assign(one=1).to_csv("x.csv", index=False)
    assert message in cli("fit", "x.csv", *words, *LINEAR, expect=2).err.splitlines()[-1]
    assert [path.name for path in Path().iterdir()] == ["x.csv"]
