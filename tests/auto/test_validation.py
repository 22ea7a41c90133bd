"""What the blend's validation shows must hold for the fitted model on new rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

from skewfit import AutoClassifier
from skewfit.auto.folding import FoldedRows, TrainingRows
from skewfit.evaluation.folds import short_periods
from skewfit.evaluation.target import Target
from skewfit.models.tabular.columns import Category, Layout
from skewfit.table.views import compact_view

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")


def test_target_means_know_neither_their_rows_fold_nor_the_held_out_one():
    shops, folds = np.arange(300) % 30, np.arange(300) // 60
    X, y = np.eye(30)[shops], np.random.default_rng(0).random(300) < 0.3
    layout = Layout([Category("shop", [str(n) for n in range(30)])])
    means = compact_view(X, layout, np.column_stack([y, ~y]), np.ones(300), folds).means
    for held_out in (0, 3):
        known = (folds != folds[0]) & (folds != held_out)
        same = y[known & (shops == shops[0])]
        expected = (same.sum() - len(same) * y[known].mean()) / (len(same) + 10 * known.mean())
        assert means[held_out][0, -1] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("models", [None, "extra trees"])
def test_validation_finds_no_signal_in_coin_flips_with_a_category(models):
    rng, scores = np.random.default_rng(0), []
    for _ in range(6):
        frame = pd.DataFrame({"shop": pd.Categorical(rng.integers(26, size=400))})
        frame["noise"], y = rng.normal(size=400), np.arange(400) % 2
        scores.append(AutoClassifier(models=models).fit(frame, y).leaderboard_["score"].max())
    assert np.mean(scores) < 0.55


def test_a_sample_keeps_every_rare_row_and_weights_the_rest():
    y = (np.arange(20_000) % 400 == 0) * 1
    X, ones = np.arange(20_000.0)[:, None], np.ones(20_000)
    rows = FoldedRows.of(TrainingRows(X, y, ones, None, None, None, Target.of(y)), 0)
    at, weights = rows.sample(1000)
    assert (rows.y[at].sum(), len(at)) == (50, pytest.approx(1050, abs=5))
    assert np.average(rows.y[at], weights=weights) == pytest.approx(y.mean())


@pytest.mark.slow
def test_a_threshold_rests_on_all_of_a_very_rare_class():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 120_000, 2))
    y = rng.random(len(X)) < special.expit(5 * X[:, 0] - 17)
    model = AutoClassifier(min_precision=0.4).fit(X, y)
    assert model.rule_.validation.y.sum() == y.sum() < 120
    assert special.expit(5 * new[model.predict(new), 0] - 17).mean() > 0.4


@pytest.mark.slow
def test_rows_of_one_time_do_not_validate_each_other():
    """Each day has its own label, so only a model that has seen the day can know it."""
    rng = np.random.default_rng(0)
    days = rng.permutation(np.arange(900) // 15)
    X, y = np.column_stack([days + rng.random(900) / 2]), (rng.random(60) < 0.4)[days]
    assert AutoClassifier().fit(X, y).validation_score_ > 0.9
    times = pd.to_datetime(days, unit="D")
    assert AutoClassifier().fit(X, y, times=times).validation_score_ < 0.7


def test_a_period_is_unbroken_and_short_in_both_rows_and_time():
    times = np.append(np.linspace(0, 1, 9_000), np.linspace(2, 100, 1_000))
    by_period = pd.Series(times).groupby(found := short_periods(times))
    assert (np.diff(found) >= 0).all()
    assert by_period.size().max() <= 100
    assert (by_period.max() - by_period.min()).max() <= 1


@pytest.mark.slow
@pytest.mark.parametrize("trend", [-3, 3])
def test_with_times_the_model_suits_the_latest_rows_and_ranks_as_well(trend):
    rng = np.random.default_rng(0)
    times = np.append(rng.random(4000), 0.9 + rng.random(8000) / 10)
    X = rng.normal(size=(len(times), 3))
    chances = special.expit(X[:, 0] + X[:, 1] * X[:, 2] + trend * (times - 0.5) - 1)
    y = rng.random(len(X)) < chances
    plain, timed = (
        AutoClassifier().fit(X[:4000], y[:4000], times=given).predict_proba(X[4000:])[:, 1]
        for given in (None, times[:4000])
    )
    assert abs(timed.mean() - y[4000:].mean()) < 0.05 < abs(plain.mean() - y[4000:].mean())
    assert roc_auc_score(y[4000:], timed) > roc_auc_score(y[4000:], plain) - 0.01


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 4, None])
@pytest.mark.parametrize("times", [np.arange(60), np.arange(60) // 30, np.zeros(60)])
def test_few_times_and_classes_that_come_in_runs_still_give_a_model(n_classes, times):
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = X > 0.5 if n_classes is None else np.arange(60) * n_classes // 60
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert np.isfinite(AutoClassifier().fit(X, y, times=times).predict_proba(X)).all()


@pytest.mark.slow
def test_an_svm_with_a_learnt_metric_validates_on_more_folds_than_its_search():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 12))
    y = X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=6000) > 0
    model = AutoClassifier(models="svm").fit(X, y, times=np.arange(6000))
    assert model.members_[0].model.scaler_.projection is not None
    assert model.validation_score_ > 0.85
