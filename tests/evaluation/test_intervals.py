import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.decisions import interval_coverage
from skewfit import micro_auc_interval
from skewfit.evaluation.intervals import (
    bootstrap_interval,
    bootstrap_weights,
    jackknife,
    mean_interval,
)
from skewfit.evaluation.metrics import Counts, macro_f1, micro_f1


def dependent_rows(rng, n_rows, n_labels, density, lift, row_noise):
    """A row's scores share an offset, so its entries are far from independent."""
    y = rng.random((n_rows, n_labels)) < density
    scores = lift * y + rng.normal(size=y.shape) + row_noise * rng.normal(size=(n_rows, 1))
    return y, scores, stats.norm.cdf(lift / np.sqrt(2 + 2 * row_noise**2))


def test_the_jackknife_equals_leaving_out_each_row_in_turn():
    y, scores, _ = dependent_rows(np.random.default_rng(1), 40, 7, 0.4, 1.0, 0.5)
    scores = scores.round(1)
    replicates = [
        roc_auc_score(np.delete(y, row, 0), np.delete(scores, row, 0), average="micro")
        for row in range(len(y))
    ]
    assert jackknife(y, scores).variance == pytest.approx((len(y) - 1) * np.var(replicates))


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting", [(150, 30, 0.1, 3.0, 2.0), (100, 5, 0.3, 1.0, 0.0), (400, 1, 0.1, 2.0, 0.0)]
)
def test_the_interval_covers_the_true_value_95_times_in_100(setting):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(1000):
        y, scores, truth = dependent_rows(rng, *setting)
        interval = micro_auc_interval(y, scores)
        covered.append(interval.low <= truth <= interval.high)
    assert 0.925 <= np.mean(covered) <= 0.975


@pytest.mark.slow
def test_the_interval_for_a_mean_over_folds_covers_it_as_often():
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(400):
        folds = [dependent_rows(rng, 100, 10, 0.2, lift, 1.0) for lift in (1.0, 1.5, 2.0)]
        interval = mean_interval([jackknife(y, scores) for y, scores, _ in folds], 0.95)
        covered.append(interval.low <= np.mean([truth for *_, truth in folds]) <= interval.high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_little_evidence_gives_a_wide_interval():
    assert micro_auc_interval([1, 0, 0], [3, 2, 1]) == (1, 0, 1)
    assert micro_auc_interval([1, 1, 1, 0, 0, 0], [6, 5, 4, 3, 2, 1]).low < 0.5


def test_a_confidence_that_is_not_a_share_is_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        micro_auc_interval([1, 0], [2, 1], confidence=95)


def accuracy_counts(n_right, n_rows, copies=1):
    predicted = (np.arange(n_rows) < n_right).astype(int).repeat(copies)
    return Counts.of(np.ones_like(predicted), predicted)


@pytest.mark.parametrize("confidence", [0.8, 0.95])
@pytest.mark.parametrize("n_rows", [400, 6000], ids=["rows", "buckets"])
def test_the_bootstrap_of_accuracy_gives_the_binomial_quantiles(n_rows, confidence):
    counts = accuracy_counts(0.7 * n_rows, n_rows)
    estimate, *ends = bootstrap_interval(micro_f1, counts, confidence=confidence)
    expected = np.divide(stats.binom.interval(confidence, n_rows, 0.7), n_rows)
    assert estimate == pytest.approx(0.7)
    assert ends == pytest.approx(expected, abs=0.07 * np.ptp(expected))


def test_the_bootstrap_of_macro_f1_agrees_with_scipys():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 300, p=[0.7, 0.2, 0.1])
    predicted = np.where(rng.random(300) < 0.6, truth, rng.choice(3, 300))

    def plain_macro_f1(truth, predicted, axis):
        sides = [(truth == code, predicted == code) for code in range(3)]
        return sum(2 * (t & p).sum(axis) / (t.sum(axis) + p.sum(axis)) for t, p in sides) / 3

    options = {"paired": True, "method": "percentile", "n_resamples": 4000, "rng": rng}
    expected = stats.bootstrap((truth, predicted), plain_macro_f1, **options).confidence_interval
    _, *ends = bootstrap_interval(macro_f1, Counts.of(truth, predicted))
    assert ends == pytest.approx(list(expected), abs=0.07 * np.ptp(expected))


def test_copies_of_a_row_in_one_group_add_no_certainty():
    grouped = bootstrap_interval(micro_f1, accuracy_counts(70, 100, 9), np.arange(100).repeat(9))
    assert grouped == pytest.approx(bootstrap_interval(micro_f1, accuracy_counts(70, 100)))


@pytest.mark.parametrize("n_right", [0, 20])
def test_a_score_that_never_varies_gets_the_exact_binomial_interval(n_right):
    _, *ends = bootstrap_interval(micro_f1, accuracy_counts(n_right, 20))
    assert ends == pytest.approx(list(stats.binomtest(n_right, 20).proportion_ci()))


@pytest.mark.parametrize("bayesian", [False, True])
def test_bootstrap_weights_give_the_standard_error_of_a_mean(bayesian):
    values = np.random.default_rng(0).normal(size=200)
    weights = bootstrap_weights(200, 2000, 0, bayesian=bayesian)
    means = weights @ values / weights.sum(axis=1)
    assert means.std() == pytest.approx(stats.sem(values), rel=0.05)
    assert weights.all() == bayesian


@pytest.mark.slow
@pytest.mark.parametrize("case", [{}, {"share": 0.03}, {"is_weighted": True}, {"group_size": 3}])
def test_the_interval_of_pr_auc_covers_the_truth(case):
    assert 0.93 <= interval_coverage(400, 0.7, **case) < 0.995


def test_the_interval_covers_a_high_auc_though_few_positives_are_misordered():
    rng, y, separation = (
        np.random.default_rng(0),
        np.arange(360) < 60,
        2**0.5 * stats.norm.ppf(0.98),
    )
    found = [micro_auc_interval(y, separation * y + rng.normal(size=360)) for _ in range(1500)]
    assert 0.94 < np.mean([low <= 0.98 <= high for _, low, high in found]) < 0.975
