"""What the retraining job decides, on exports that are sound and on those that are not."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from PIL import Image
from sklearn.metrics import average_precision_score

import skewfit
from flows import commands
from skewfit.catalogue.sources import obtain
from skewfit.cli import app
from skewfit.workflows.options import FitOptions
from stages.own.params import OwnData
from tests.pipeline.jobs import PLACES, claims, findings, retrain
from tests.pretrained_folders import save_backbone

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")]

OLD, NEW = claims(6), claims(6, 10)
BOTH = pd.concat([OLD, NEW], ignore_index=True)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(commands, "add_to_cache", lambda _: None)  # test_retraining.py runs DVC.


@pytest.fixture
def first():
    assert retrain(OLD, time="filed").verdict == "first model"
    return PLACES.current.read_bytes()


def with_new(**columns):
    return pd.concat([OLD, NEW.assign(**columns)], ignore_index=True)


def test_an_entry_takes_every_option_of_fit_but_those_for_its_output():
    flags = {p.opts[0] for p in typer.main.get_command(app).commands["fit"].params}
    keys = {f"--{key.replace('_', '-')}" for key in OwnData.model_fields}
    assert flags - keys == {"file", "--output", "--report", "--json"}
    assert keys - flags == {"--path", "--train", "--score"}
    assert dataclasses.asdict(OwnData(path="a").fit_options()) == dataclasses.asdict(FitOptions())


def test_the_challenger_and_its_predictions_are_those_of_fit_and_predict(cli):
    NEW.drop(columns="fraud").to_csv("today.csv", index=False)
    options = {"time": "filed", "label_delay": "10D", "min_recall": 0.8, "increasing": "amount"}
    options |= {"weight": "policy_months", "by": "channel", "seed": 3, "positive": "yes"}
    row = retrain(OLD, model="auto", score="today.csv", **options)
    words = [word for key in options for word in (f"--{key.replace('_', '-')}", options[key])]
    printed = json.loads(
        cli("fit", "mine.csv", "--labels", "fraud", "--json", *map(str, words)).out
    )
    assert row.score == pytest.approx(printed["average_precision"])
    assert PLACES.scored.read_text() == cli("predict", "mine.skewfit", "today.csv").out


def test_the_comparison_is_what_scikit_learn_makes_of_two_models_on_the_latest_new_rows(first):
    old = skewfit.load_model(PLACES.current)
    row = retrain(BOTH.sample(frac=1, random_state=0), time="filed")
    assert (row.new_rows, row.compared_rows) == (800, 400)

    before, held = claims(8), claims(8, 10)
    X = before.drop(columns=["claim_id", "filed", "fraud"])
    replay = skewfit.AutoClassifier(models=["linear"], random_state=0)
    replay.fit(X, before["fraud"], times=before["filed"])
    scores = [
        average_precision_score(held["fraud"] == "yes", model.predict_proba(held)[:, 1])
        for model in (replay, old)
    ]
    assert [row.compared_score, row.current_score] == pytest.approx(scores, abs=2e-3)
    assert row.difference_low < row.difference < row.difference_high


@pytest.mark.parametrize(
    ("table", "options", "verdict", "reason"),
    [
        (BOTH[:1230], {}, "too few new rows", "30 row(s) are new"),
        (with_new(fraud="no"), {}, "too few new rows", "800 row(s) are new"),
        (with_new(fraud=NEW["fraud"][::-1].to_numpy()), {}, "no skill shown", "labels are wrong"),
        (BOTH, {"ignore": ["amount", "earlier_claims"]}, "worse", "interval of -"),
        (BOTH[:1600], {"ignore": "amount"}, "too few new rows", "may be far worse"),
        (BOTH, {"min_precision": 0.999}, "misses its goal", "the goal is 0.999"),
        (BOTH.drop(columns="amount"), {}, "fails the check", "'amount'"),
        (NEW[:500], {}, "fails the check", "only 500 rows"),
        (with_new(amount=None), {}, "fails the check", "'amount' are empty"),
        (with_new(fraud=NEW["fraud"].replace("yes", "Fraud")), {}, "fails the check", "'Fraud'"),
        (with_new(refund=(NEW["fraud"] == "yes") * 9), {}, "fails the check", "'refund' now give"),
    ],
)
def test_a_challenger_that_is_not_shown_sound_is_kept_but_not_promoted(
    first, table, options, verdict, reason
):
    row = retrain(table, time="filed", **options)
    assert (row.version, row.verdict) == (2, verdict)
    assert reason in row.reason
    assert row.status != "promoted"
    assert PLACES.current.read_bytes() == first
    assert f"Verdict: {verdict}" in (PLACES.versions / "2/page.html").read_text()


def test_a_better_procedure_wins_and_a_worse_one_can_be_forced():
    retrain(OLD, ignore="amount")
    assert retrain(BOTH).verdict == "better"
    row = retrain(BOTH, force=True, ignore="amount")
    assert (row.status, row.verdict) == ("promoted", "too few new rows")
    assert PLACES.current.read_bytes() == PLACES.challenger.read_bytes()


def test_the_first_model_is_promoted_though_it_misses_its_goal_or_has_a_telling_column():
    def telling(table):
        return table.assign(flag=(table["fraud"] == "yes") * 5 + table["earlier_claims"] / 10)

    row = retrain(OLD, min_precision=0.999)
    assert (row.status, "misses its goal" in row.reason) == ("promoted", True)
    shutil.rmtree(PLACES.home)
    retrain(telling(OLD))
    assert retrain(telling(BOTH)).status == "promoted"


@pytest.mark.parametrize(
    "export",
    [
        lambda table: table.assign(amount=table["amount"] + len(table)),
        lambda table: table.drop(columns="claim_id").assign(**{f"extra{len(table)}": 1.5}),
        lambda table: table.assign(claim_id=np.arange(len(table)))[::-1].assign(
            claim_id=np.arange(len(table))
        ),
    ],
    ids=["corrected values", "no id and another column", "ids that count the rows"],
)
def test_a_row_that_was_trained_on_is_never_new(export):
    retrain(export(OLD).drop(columns="extra1200", errors="ignore"))
    new = np.zeros(len(BOTH), bool)
    retrain(table := export(BOTH))
    new[np.load(PLACES.work / "check/new-rows.npy")] = True
    np.testing.assert_array_equal(new, table["filed"] > OLD["filed"].max())


def test_where_rows_repeat_by_chance_the_added_ones_are_new():
    few = BOTH[["channel", "fraud"]].assign(many=BOTH["earlier_claims"] > 1)
    retrain(few[:1200])
    assert retrain(few).new_rows == 800


def test_drift_is_named_and_stops_nothing(first):
    row = retrain(with_new(channel="web"), time="filed")
    assert "'channel' is" in findings().drift[0]
    assert row.status == "promoted"
    assert PLACES.current.read_bytes() == PLACES.challenger.read_bytes() != first


def test_a_challenger_that_cannot_score_the_file_is_not_promoted(first):
    OLD.to_csv("today.csv", index=False)
    retrain(BOTH.assign(age=np.arange(2000) % 47), time="filed", score="today.csv")
    assert PLACES.current.read_bytes() == first


def test_texts_with_several_labels_may_gain_one():
    rng, words = np.random.default_rng(0), np.array(["refund", "crash", "<b>late", "login"])
    tags = [rng.choice(words[: 3 + (row >= 300)], 2, replace=False) for row in range(600)]
    texts = [f"my {a} and {b} were noted on day {rng.integers(1e6)} again" for a, b in tags]
    table = pd.DataFrame({"text": texts, "tags": map(";".join, tags)})
    retrain(table[:300], labels="tags")
    row = retrain(table, labels="tags")
    assert (row.metric, row.verdict) == ("Micro-AUC", "better")
    assert "<b>late" not in PLACES.page.read_text()


@pytest.mark.parametrize(("n_rows", "status"), [(4, "promoted"), (100, "rejected")])
def test_only_a_class_that_was_common_may_not_vanish(n_rows, status):
    table = BOTH.assign(fraud=pd.qcut(BOTH["amount"], 3, ["low", "usual", "high"]).astype(str))
    retrain(pd.concat([table[:n_rows].assign(fraud="odd"), table[n_rows:1200]]))
    assert retrain(table[n_rows:]).status == status


def test_aspect_terms_are_compared_and_scored():
    obtain("reviews", Path("reviews"))
    parts = [skewfit.load(f"reviews/reviews-{part}.xml") for part in ("test", "train")]
    old, new = (part.X.assign(polarity=part.y) for part in parts)
    new[["text", "aspect"]][:5].to_csv("today.csv", index=False)
    entry = {"labels": "polarity", "model": "auto", "set": {"n_trials": 0}, "score": "today.csv"}
    retrain(old, **entry)
    row = retrain(pd.concat([old, new]), **entry)
    assert (row.metric, row.new_rows) == ("accuracy", len(new))
    assert row.compared_rows == pytest.approx(len(new) / 2, rel=0.2)
    assert len(pd.read_csv(PLACES.scored)) == 5


def test_images_are_compared_and_scored():
    def photograph(folder, numbers):
        for number in numbers:
            pixels = np.random.default_rng(number).integers(80, size=(32, 32, 3), dtype=np.uint8)
            pixels[..., 0] += np.uint8(150 * (is_red := number % 3 == 0))
            (place := Path(folder, "red" if is_red else "grey")).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(place / f"{number}.png")

    settings = {"embedding_size": 8, "hidden_sizes": [16, 64], "depths": [1, 1]}
    save_backbone(Path("backbone"), "resnet", **settings)
    photograph("today", range(900, 904))
    entry = {"path": "photos", "backbone": "backbone", "model": "linear", "score": "today"}
    for numbers in (range(60), range(60, 140)):
        photograph("photos", numbers)
        row = retrain(**entry)
    assert (row.status, row.new_rows, row.compared_rows) == ("promoted", 80, 40)
    assert sorted(pd.read_csv(PLACES.scored)["prediction"]) == ["grey", "grey", "red", "red"]
