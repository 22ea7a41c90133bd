from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from skewfit import InputError
from skewfit.catalogue.sources import obtain
from stages.common import results_path, write_json
from stages.comparison.params import TABLES
from stages.comparison.peers import compare
from stages.comparison.recipes import RECIPES
from stages.comparison.report import report
from stages.comparison.tasks import Task, read_task

# Each set's source, its rows, and each model's score and seconds.
RUNS = {
    "adult": ("tables/adult", 900, {"ours": (0.9, 4), "peer": (0.5, 1)}),
    "adult-small": ("tables/adult", 100, {"ours": (0.1, 1), "peer": (0.1, 1)}),
    "bank": ("tables/bank", 500, {"ours": (0.7, 2), "peer": (0.8, 2)}),
    "yeast": ("yeast", 200, {"ours": (0.8, 3), "peer": (0.7, 1), "trees": (0.6, 2)}),
    "bibtex": ("bibtex", 300, {"ours": (0.9, 9), "peer": (0.9, 9)}),
}


def test_the_means_count_a_source_once_and_compare_models_on_the_same_sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    params = {"seed": 0, "device": "cpu", "n_jobs": 1, "studies": ["comparison"], "own_data": {}}
    params["comparison"] = {"datasets": {name: {"source": RUNS[name][0]} for name in RUNS}}
    Path("params.yaml").write_text(yaml.safe_dump(params))
    for name, (source, rows, models) in RUNS.items():
        kind, metric = ("table", "pr_auc") if "/" in source else ("labels", "micro_auc")
        about = {"dataset": name, "source": source, "kind": kind, "rows": rows}
        run = [
            about | {"model": m, metric: score, "seconds": s} for m, (score, s) in models.items()
        ]
        write_json(results_path("comparison", name, "named"), run)
    report()
    means = pd.read_csv("reports/comparison/means.csv")[["score", "seconds", "sets"]]
    expected = [[0.8, 3, 2], [0.65, 1.5, 2], [0.8, 3, 1], [0.7, 1, 1], [0.6, 2, 1]]
    assert means.to_numpy().tolist() == expected
    page = Path("reports/index.html").read_text()
    assert "2 tables, the default model's PR-AUC is <strong>0.800</strong>, against 0.650" in page
    assert "A peer is ahead on 1 of the tables: bank (peer, by 0.1000)." in page
    assert page.count("data:image/png") == 2


def test_every_table_of_the_catalogue_has_a_recipe():
    assert sorted(RECIPES) == sorted(TABLES)


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
def test_each_table_has_a_rarer_class_and_features(name, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("SKEWFIT_MIRROR", str(mirror))
    obtain(name, tmp_path)
    task = read_task(name, tmp_path)
    counts = np.bincount(task.y)
    assert counts[0] == counts.max() > 1.5 * counts.min() > 0
    assert len(task.X) == len(task.y)


@pytest.mark.slow
def test_every_model_is_scored_on_three_classes_and_an_optional_peer_runs_apart(
    tmp_path, monkeypatch
):
    pytest.importorskip("lightgbm")
    y = np.arange(400) % 3
    X = pd.DataFrame(
        {"size [m]": np.random.default_rng(0).normal(size=400), "kind": np.array([*"abc"])[y]}
    )
    task = Task("table", X[:300], X[300:], y[:300], y[300:])
    # It stands in for CatBoost, and knows nothing.
    (tmp_path / "catboost.py").write_text(
        "class CatBoostClassifier:\n"
        "    def __init__(self, cat_features, **_): assert cat_features == ['kind']\n"
        "    def fit(self, X, y): pass\n"
        "    def predict_proba(self, X): return [[1 / 3] * 3] * len(X)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("SKEWFIT_PEERS", raising=False)
    *others, last = compare(task, optional=["CatBoost"])
    assert [row["pr_auc"] for row in others] == pytest.approx([1] * 4)
    assert (last["model"], last["log_loss"]) == ("CatBoost", pytest.approx(np.log(3)))
    (tmp_path / "catboost.py").write_text("import no_such_library")
    with pytest.raises(InputError, match=r"no_such_library.*SKEWFIT_PEERS"):
        compare(task, optional=["CatBoost"])
