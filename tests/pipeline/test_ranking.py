"""A sweep of the multi-label paper recipe, whose tables choose a weight decay on test folds."""

import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_multilabel_classification
from sklearn.metrics import roc_auc_score

import skewfit
from flows.points import lay_out
from flows.ranking import read_point, write_sweep
from skewfit.workspace import create_workspace
from stages.common import read_json, results_path, write_json
from stages.multilabel import data, evaluate, report, train
from stages.own.files import copy
from stages.params import read_params
from stages.prepared import read_fold, write_fold

DECAYS = (0.0001, 0.3, 3.0)


@pytest.fixture
def points(tmp_path, monkeypatch):
    """Three trained points, by folder."""
    create_workspace(tmp_path, "demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "_write_report", lambda *_: None)  # The plots take seconds.
    X, y = make_multilabel_classification(160, 30, random_state=0)
    table = pd.DataFrame(X).add_prefix("x").join(pd.DataFrame(y).add_prefix("tag"))
    table.to_csv("tags.csv", index=False)
    params = read_params() | {"own_data": {"tags": {"path": "tags.csv", "labels": "tag*"}}}
    sgd = {"weight_decays": list(DECAYS), "learning_rate": 0.1, "epochs": 5, "batch_size": 64}
    params["multilabel"] |= {"datasets": ["tags"], "losses": ["pairwise"], "folds": 2}
    params["multilabel"] |= {"recipes": {"paper": {"linear": sgd}}, "per_dataset": {"tags": {}}}
    points = {}
    for epochs in (2, 6, 18):
        settings = {"multilabel.recipes.paper.linear.epochs": epochs}
        points[folder := lay_out(params, settings, ["multilabel"], tmp_path / "cache")] = settings
        with contextlib.chdir(folder):
            copy("tags")
            data.prepare("tags")
            data.statistics("tags")
            train.train("tags", "pairwise")
            write_json(results_path("multilabel", "tags", "bounds"), [])
    return points


def rank(points):
    """The sweep's rows, and the run that the paper's table shows for each point."""
    in_table = []
    for folder in points:
        with contextlib.chdir(folder):
            evaluate.evaluate("tags")
            report.report()
            in_table.append(read_json(results_path("multilabel", "tags", "scores"))[0]["run"])
    scored = [read_point(folder, settings, ["multilabel"]) for folder, settings in points.items()]
    return write_sweep(scored, Path("reports/sweep")).rows, in_table


def chosen_by_validation(fold):
    folder = Path("data/processed/models/tags/pairwise")
    models = [skewfit.load_model(folder / f"paper-linear-{d}-fold{fold}.skewfit") for d in DECAYS]
    model, test = max(models, key=lambda model: model.validation_score_), read_fold("tags", fold)[1]
    scores = model.decision_function(test.X)
    return model.validation_score_, roc_auc_score(test.y, scores, average="micro")


@pytest.mark.slow
def test_shuffled_test_labels_change_no_rank(points):
    rows, in_table = rank(points)
    assert [row["rank"] for row in rows] == [1, 2, 3]
    for row in rows:
        with contextlib.chdir(Path("data/sweep") / row["point"]):
            expected = np.mean([chosen_by_validation(fold) for fold in range(2)], axis=0)
            assert (row["validation"], row["test"]) == pytest.approx(tuple(expected), abs=1e-5)
            for fold in range(2):
                training, test = read_fold("tags", fold)
                shuffled = np.random.default_rng(fold).permutation(test.y.ravel())
                write_fold("tags", fold, training, replace(test, y=shuffled.reshape(test.y.shape)))

    shuffled_rows, shuffled_in_table = rank(points)
    assert shuffled_in_table != in_table  # The table keeps the paper's protocol.
    for before, after in zip(rows, shuffled_rows, strict=True):
        assert after["test"] < before["test"]
        assert after | {"test": None} == before | {"test": None}
