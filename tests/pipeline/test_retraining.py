"""The guide's commands, and then what may befall the job that they leave. All of it is real."""

import os
import random
import re
import shlex
import shutil
import signal
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import yaml

import skewfit
from stages.common import read_json, sha256

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")]

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/retraining.md").read_text(encoding="utf-8")
RETRAIN = ("python", "-m", "flows", "retrain", "claims")
CURRENT = "models/claims/current.skewfit"


@pytest.fixture(scope="module")
def job(at, tmp_path_factory):
    """The workspace after the guide. Each test leaves it fit for the next."""
    place = at(tmp_path_factory.mktemp("a guide"))
    shutil.copytree(ROOT / "examples", place / "examples")
    for line in "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)).splitlines():
        if line.startswith("cd "):
            place = at(place / shlex.split(line)[1])
        else:
            place.run("sh", "-c", line)
    return place


def history(job):
    return pd.read_csv(job / "models/claims/history.csv")


def assert_scored_by_the_current_model(job):
    today = pd.read_csv(job / "../exports/claims-open.csv")
    expected = skewfit.load_model(job / CURRENT).predict_proba(today)[:, 1]
    assert pd.read_csv(job / "models/claims/scored.csv")["yes"].to_numpy() == pytest.approx(
        expected, abs=1e-5
    )


def export(job, months):
    job.run("python", "../exports/claims.py", str(months))


def test_the_guide_gives_what_it_says(job):
    rows = history(job)
    assert rows["status"].tolist() == ["promoted", "rolled back"]
    assert rows["data_hash"][1] == sha256(job / "../exports/claims.csv")
    assert sha256(job / CURRENT) == rows["model_hash"][0]
    assert_scored_by_the_current_model(job)
    assert set(re.findall(r"`(\w+)`", GUIDE)) >= set(rows.columns)
    assert "linear" in job.run("dvc", "exp", "show", "--csv").stdout
    assert "svm" not in (job / "dvc.yaml").read_text()
    with closing(sqlite3.connect(job / ".prefect/prefect.db")) as database:
        events = database.execute("SELECT event FROM events WHERE event LIKE 'skewfit%'").fetchall()
        states = database.execute("SELECT DISTINCT state_type FROM task_run").fetchall()
    promoted, rolled_back = ("skewfit.challenger.promoted",), ("skewfit.model.rolled-back",)
    assert sorted(events) == [promoted, promoted, rolled_back]
    assert states == [("COMPLETED",)]


def test_dvc_repro_reruns_only_what_changed_and_leaves_the_models_alone(job):
    before = {path: path.read_bytes() for path in (job / "models/claims").glob("*.*")}
    job.repro()
    assert not job.repro()
    today = job / "../exports/claims-open.csv"
    today.write_text(today.read_text().replace(",web,", ",phone,"))
    assert job.repro() == {"own_score@claims", "own_preview@claims"}
    assert {path: path.read_bytes() for path in before} == before


def test_a_broken_export_fails_with_its_cause_and_todays_rows_are_still_scored(job):
    before, data = (job / CURRENT).read_bytes(), job / "../exports/claims.csv"
    export(job, 16)
    data.write_text(data.read_text() + "C9,2026-05-01,web,lots,1,1,no\n")
    said = job.run(*RETRAIN, expect=1).stderr.splitlines()[-1]
    assert re.search("line 3202: the column 'amount' is 'lots'.* Kept version 1", said)
    assert (job / CURRENT).read_bytes() == before
    assert_scored_by_the_current_model(job)


def test_after_kills_at_random_moments_the_model_is_whole_and_the_job_goes_on(job):
    moments = random.Random()
    for months in (17, 18):
        export(job, months)
        with job.background(*RETRAIN) as run:
            while "Beginning flow run" not in run.said():
                assert run.poll() is None
                time.sleep(0.1)
            time.sleep(delay := moments.uniform(0, 14))
            os.killpg(run.pid, signal.SIGKILL)
        assert skewfit.load_model(job / CURRENT).classes_.tolist() == ["no", "yes"], delay
    (job / "models/claims/versions.dvc").write_text("outs:\n- md5: 9b")  # As a kill may leave it.
    export(job, 22)
    assert "Promoted version" in job.run(*RETRAIN).stdout
    assert sha256(job / CURRENT) == history(job)["model_hash"].iloc[-1]
    assert_scored_by_the_current_model(job)


def test_a_clone_pulls_every_version_and_restores_the_current_one(job, at):
    job.run("sh", "-c", "dvc push && git add --all && git commit --message More")
    job.run("git", "clone", ".", "../clone")
    (clone := at(job / "../clone")).run("skewfit", "init", ".", "--update")
    assert (clone / "dvc.yaml").read_bytes() == (job / "dvc.yaml").read_bytes()
    clone.run("dvc", "pull")
    said = clone.run(*RETRAIN)
    assert "have not changed" in said.stdout
    assert "Running stage 'own_fit" not in said.stderr
    assert sha256(clone / CURRENT) == sha256(job / CURRENT)
    for row in history(clone).itertuples():
        assert (
            sha256(clone / f"models/claims/versions/{row.version}/model.skewfit") == row.model_hash
        )


def test_a_sweep_ranks_an_entrys_options_by_validation(job):
    grid = {"own_data.claims.ignore": ["amount", "channel"], "own_data.claims.model": ["linear"]}
    job.edit(lambda params: params["sweep"].update(grid=grid))
    before = sha256(job / CURRENT)
    job.run("python", "-m", "flows", "sweep")
    ranked = pd.read_csv(job / "reports/sweep/sweep.csv")
    assert ranked["own_data.claims.ignore"].tolist() == ["channel", "amount"]
    for row in ranked.itertuples():
        point = job / "data/sweep" / row.point
        model = skewfit.load_model(point / "data/processed/own/claims/fit/model.skewfit")
        assert row.validation == pytest.approx(model.validation_score_, abs=1e-4)
        test = read_json(point / "reports/metrics/own/claims.json")["claims"]["average_precision"]
        assert row.test == pytest.approx(test, abs=1e-4)
    assert sha256(job / CURRENT) == before


@pytest.fixture
def cli(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return cli


def test_init_writes_the_options_that_it_is_given(cli):
    shutil.copy(ROOT / "examples/claims.csv", "my claims.v2.csv")
    words = ("--labels", "fraud", "--positive", "yes", "--ignore", "channel", "--min-recall", "0.8")
    assert "retrain my-claims" in cli("init", ".", "--data", "my claims.v2.csv", *words).out
    assert yaml.safe_load(Path("params.yaml").read_text())["own_data"]["my-claims"] == {
        "path": "my claims.v2.csv",
        "labels": "fraud",
        "positive": "yes",
        "ignore": "channel",
        "min_recall": 0.8,
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--data gone.csv", "gone.csv does not exist"),
        ("--data claims.csv --labels fruad", "Did you mean 'fraud'"),
        ("--data claims.csv --labels fraud --score gone.csv", "gone.csv does not exist"),
        ("--data claims.csv --suite paper", "excludes --suite"),
        ("--labels fraud", "--labels needs --data"),
    ],
)
def test_init_refuses_a_mistake_before_it_writes_anything(cli, words, message):
    shutil.copy(ROOT / "examples/claims.csv", ".")
    assert message in cli("init", "job", *words.split(), expect=2).err
    assert not Path("job").exists()
