"""Generated features, text that trees see through a score, and what a time budget buys."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import skewfit
from skewfit import AutoClassifier
from skewfit.auto import generating
from skewfit.auto.folding import FoldedRows, TrainingRows
from skewfit.evaluation.target import Target

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")


def categories(rng, n_rows, n_columns, n_values):
    codes = rng.integers(n_values, size=(n_rows, n_columns))
    return codes, pd.DataFrame(codes).add_prefix("column ").map("value {}".format)


def test_a_cells_statistics_know_neither_the_rows_fold_nor_the_held_out_one():
    rng = np.random.default_rng(0)
    keys, y, weights = rng.integers(12, size=(200, 2)), rng.integers(2, size=200), rng.random(200)
    keys[:, 1] += 100
    X = np.arange(200.0)[:, None]
    rows = FoldedRows.of(TrainingRows(X, y, weights, None, None, None, Target.of(y)), 0)
    found = generating._Cells(keys, rows, np.array([1])).out_of_fold(2)
    for row in range(200):
        known = rows.weights * ~np.isin(rows.folds, [rows.folds[row], 2])
        same = known * (keys[:, 1] == keys[row, 1])
        mean = same @ (rows.y - np.average(rows.y, weights=known)) / (same.sum() + 3)
        np.testing.assert_allclose(found[row, 2:], [same.sum() / known.sum(), mean], atol=1e-6)


@pytest.mark.slow
def test_interaction_trees_learn_pairs_of_categories_and_the_reasons_name_those_columns(tmp_path):
    rng = np.random.default_rng(0)
    codes, frame = categories(rng, 5_000, 4, 20)
    y = (rng.random((20, 20)) < 0.2)[codes[:, 1], codes[:, 3]]
    model, alone = (
        AutoClassifier(models=m).fit(frame[:3_000], y[:3_000])
        for m in ("interaction trees", "boosted trees")
    )
    skewfit.save_model(model, tmp_path / "m")
    new = frame[3_000:]
    ours, theirs = (m.predict_proba(new)[:, 1] for m in (skewfit.load_model(tmp_path / "m"), alone))
    assert log_loss(y[3_000:], ours) < log_loss(y[3_000:], theirs) / 3
    np.testing.assert_array_equal(ours, model.predict_proba(new)[:, 1])
    reasons = skewfit.explain(model, new[:200]).overall
    assert set(reasons["column"][:2]) == {"column 1", "column 3"}


@pytest.mark.slow
def test_interaction_trees_follow_a_ratio_and_take_zeros_gaps_and_new_values():
    X = np.exp(2 * np.random.default_rng(0).normal(size=(2_500, 4)))
    y = np.abs(X[:, 0] / X[:, 2] - 2) < 0.7
    ours, plain = (
        AutoClassifier(models=f"{kind} trees").fit(X[:500], y[:500])
        for kind in ("interaction", "boosted")
    )
    losses = [log_loss(y[500:], model.predict_proba(X[500:])) for model in (ours, plain)]
    assert losses[0] < losses[1] / 2
    odd = np.array([[0, 0, 0, 0], [np.nan] * 4, [1e300, -1e300, 0, 1]])
    np.testing.assert_allclose(ours.predict_proba(odd).sum(axis=1), 1)


@pytest.mark.slow
def test_the_search_for_crosses_finds_nothing_in_noise():
    rng, areas = np.random.default_rng(0), []
    for _ in range(8):
        frame, y = categories(rng, 600, 20, 4)[1], rng.random(600) < 0.15
        validation = AutoClassifier(models="interaction trees").fit(frame, y).rule_.validation
        areas.append(roc_auc_score(validation.y, validation.probabilities[:, -1]))
    assert np.mean(areas) < 0.54


@pytest.mark.slow
def test_trees_see_text_through_the_linear_models_score(tmp_path):
    rng = np.random.default_rng(0)
    is_angry, age = rng.random(1_500) < 0.5, rng.normal(size=1_500)
    words = rng.choice([f"word{n}" for n in range(300)], (1_500, 6))
    texts = [
        f"{' '.join(own)} {'awful' if angry else 'fine'}"
        for own, angry in zip(words, is_angry, strict=True)
    ]
    frame, y = pd.DataFrame({"note": texts, "age": age}), is_angry & (np.abs(age) > 0.7)
    skewfit.save_model(AutoClassifier().fit(frame[:1_000], y[:1_000]), tmp_path / "m")
    chances = skewfit.load_model(tmp_path / "m").predict_proba(frame[1_000:])
    assert log_loss(y[1_000:], chances) < 0.06


@pytest.mark.slow
def test_a_budget_buys_further_candidates_unless_the_models_are_named():
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X[:, 0] * X[:, 1] > 0.3
    usual, more, named = (
        set(AutoClassifier(**options).fit(X, y).leaderboard_["candidate"])
        for options in ({}, {"time_budget": 3_000}, {"time_budget": 3_000, "models": ["svm"]})
    )
    assert usual | {"MLP", "deep trees"} < more
    assert named == {"SVM"}
    assert list(AutoClassifier(time_budget=1e-6).fit(X, y).leaderboard_["candidate"]) == ["linear"]


@pytest.mark.slow
def test_fitting_a_table_of_classes_or_labels_imports_no_torch():
    program = """
import sys, numpy as np, skewfit
X = np.random.default_rng(0).normal(size=(80, 10))
for y in (X[:, 0] > 1, X > 0.5):
    skewfit.AutoClassifier().fit(X, y).predict(X)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
