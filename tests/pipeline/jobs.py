"""A retraining job whose stages run in this process, and the exports that it is given."""

import shutil
import warnings
from contextlib import suppress
from pathlib import Path

import pandas as pd
import yaml

from examples.claims import month
from flows.registry import Registry
from flows.retrain import decide
from flows.tasks import Outcome
from skewfit.errors import DataWarning, InputError
from stages.own import check, compare, files, fit, page, score
from stages.own.places import Places
from stages.own.records import Check

PLACES = Places("mine")


def claims(*months):
    return pd.concat(map(month, range(*months)), ignore_index=True)


def write_entry(**entry):
    params = {"seed": 0, "device": "cpu", "n_jobs": 1, "own_data": {"mine": entry}}
    Path("params.yaml").write_text(yaml.safe_dump(params))


def run_stages():
    shutil.rmtree("data", ignore_errors=True)
    outcome = Outcome({"own_page@mine"})
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        for step in (files.link, files.copy, check.check, fit.fit, compare.compare, page.page):
            step("mine")
        outcome.causes["own_preview@mine"] = "it failed"
        with suppress(InputError):
            score.score("mine", "challenger")
            del outcome.causes["own_preview@mine"]
    if (PLACES.scored_by("challenger") / "scored.csv").exists() and not outcome.causes:
        outcome.done.add("own_preview@mine")
    return outcome


def retrain(table=None, force=False, **entry):
    """Export a table, run the job, and return the history's last row."""
    if table is not None:
        table.to_csv("mine.csv", index=False)
        entry = {"path": "mine.csv", "labels": "fraud", "model": "linear"} | entry
    write_entry(**entry)
    (registry := Registry("mine")).settle(print)
    decide.fn(registry, run_stages(), force)
    return registry.history[-1]


def findings():
    return Check.read(PLACES.work)
