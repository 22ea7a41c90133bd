from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

from skewfit.evaluation.curves import Curve
from skewfit.evaluation.folds import cross_validation, hold_out_latest, periods
from skewfit.evaluation.intervals import Buckets, proportion_intervals
from skewfit.evaluation.scores import Scorecard


def two_classes(rng, n_rows, n_groups=None, weights=None):
    """Rows of one group are nearly copies. The probabilities have ties."""
    groups = np.arange(n_rows) % (n_groups or n_rows)
    chances = special.expit(2 * rng.normal(size=n_rows)[groups] - 2.5).round(2)
    y = rng.random(n_rows)[groups] < chances
    truth, ranking = np.column_stack([~y, y]), np.column_stack([1 - chances, chances])
    predicted = np.column_stack([chances <= 0.3, chances > 0.3])
    weights = np.ones(n_rows) if weights is None else weights
    shares = np.array([0.8, 0.2])
    return Scorecard(
        ["no", "yes"], truth, predicted, ranking, True, True, 1, shares, weights, groups
    )


def expected_scores(y, chances, flagged, weights, **pooled):
    return {
        "average_precision": metrics.average_precision_score(
            y, chances, sample_weight=weights, **pooled
        ),
        "roc_auc": metrics.roc_auc_score(y, chances, sample_weight=weights, **pooled),
        "precision": metrics.precision_score(y, flagged, sample_weight=weights, **pooled),
        "recall": metrics.recall_score(y, flagged, sample_weight=weights, **pooled),
        "brier": metrics.mean_squared_error(y, chances, sample_weight=weights),
    }


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_scores_of_a_rare_class_are_scikit_learns(is_weighted):
    rng = np.random.default_rng(0)
    card = two_classes(rng, 5000, weights=rng.exponential(size=5000) if is_weighted else None)
    y, chances, flagged = (part[:, 1] for part in (card.truth, card.ranking, card.predicted))
    expected = expected_scores(y, chances, flagged, card.weights)
    expected["macro_f1"] = metrics.f1_score(y, flagged, average="macro", sample_weight=card.weights)
    assert {name: card.scores[name].estimate for name in expected} == pytest.approx(expected)
    assert next(iter(card.scores)) == "average_precision"
    assert card.scores["average_precision"].baseline == pytest.approx(
        np.average(y, weights=card.weights)
    )
    assert card.per_label.loc["yes", "recall"] == pytest.approx(expected["recall"])
    np.testing.assert_array_equal(card.confusion, metrics.confusion_matrix(y, flagged))


def test_the_pooled_and_each_labels_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    chances, weights = rng.beta(1, 4, (900, 5)), rng.exponential(size=900)
    y, flagged = rng.random(chances.shape) < chances, chances > 0.3
    y[:, 4] = False
    shares, rows = y.mean(axis=0), np.arange(900)
    card = Scorecard([*"abcde"], y, flagged, chances, True, False, None, shares, weights, rows)
    expected = expected_scores(y, chances, flagged, weights, average="micro")
    assert {name: card.scores[name].estimate for name in expected} == pytest.approx(expected)
    each = metrics.average_precision_score(
        y[:, :4], chances[:, :4], average=None, sample_weight=weights
    )
    np.testing.assert_allclose(card.per_label["average_precision"], [*each, np.nan])
    assert card.per_label["support"].tolist() == y.sum(axis=0).tolist()


def test_a_curve_counts_what_each_cut_flags():
    card = two_classes(np.random.default_rng(0), 300)
    y, chances = card.truth[:, 1:], card.ranking[:, 1:]
    curve = Curve(y, chances, Buckets(card.groups))
    for at, cut in enumerate(curve.cuts):
        assert curve.n_flagged[at] == np.sum(chances >= cut)
        assert curve.precision[0, at] == pytest.approx(y[chances >= cut].mean())
        assert curve.recall[0, at] == pytest.approx(np.mean(chances[y] >= cut))


@pytest.mark.parametrize("n_hits", [0, 3, 150, 200])
def test_independent_rows_get_the_binomial_interval(n_hits):
    hits = (np.arange(200) < n_hits)[:, None] * 1.0
    _, *ends = proportion_intervals(hits, np.ones((200, 1)), 200)[:, 0]
    assert ends == pytest.approx(stats.binomtest(n_hits, 200).proportion_ci(), abs=1e-6)


@pytest.mark.slow
def test_intervals_cover_the_truth_though_rows_come_in_groups():
    rng = np.random.default_rng(0)
    card = two_classes(rng, 400_000)
    truth = expected_scores(card.truth[:, 1], card.ranking[:, 1], card.predicted[:, 1], None)
    runs = [two_classes(rng, 1500, n_groups=300).scores for _ in range(60)]
    for name, value in truth.items():
        assert np.mean([run[name].low <= value <= run[name].high for run in runs]) >= 0.88, name


def test_a_paired_interval_shows_a_difference_that_separate_ones_cannot():
    rng = np.random.default_rng(0)
    good = two_classes(rng, 1500)
    worse = replace(good, ranking=(good.ranking + rng.normal(0, 0.05, (1500, 1))).clip(0, 1))
    assert good.scores["roc_auc"].low < worse.scores["roc_auc"].high
    difference, low, _ = good.minus(worse)["roc_auc"]
    assert 0 < low < difference
    assert set(good.minus(good).values()) == {(0, 0, 0)}


def test_cross_validation_scores_each_group_once_and_keeps_every_class_in_training():
    y, groups = np.array([0] * 40 + [1] * 9 + [2]), np.append(np.arange(49) // 2, 99)
    splits = cross_validation(y, 5, 0, groups)
    assert sorted(np.concatenate([split.validation for split in splits])) == [*range(49)]
    assert not any(set(groups[train]) & set(groups[held]) for train, held in splits)


def test_equal_times_stay_together():
    times = np.random.default_rng(0).integers(30, size=500) * 1.0
    train, held = hold_out_latest(times, 0.2)
    assert times[train].max() < times[held].min()
    assert 85 < len(held) < 115
    parts = periods(times, 5)
    assert all(times[parts == part].max() < times[parts == part + 1].min() for part in range(4))
