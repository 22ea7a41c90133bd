import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve

from skewfit.evaluation.calibration import (
    best_f1_threshold,
    best_macro_f1_threshold,
    even_odds_threshold,
    fit_calibration,
    fit_sigmoid,
    label_thresholds,
)


def two_classes(n):
    """Return margins, classes, and the true probability of the rarer class."""
    rng = np.random.default_rng(0)
    margin = rng.normal(size=n)
    chance = special.expit(2 * margin - 3)
    return np.column_stack([-margin, margin]), (rng.random(n) < chance).astype(int), chance


@pytest.mark.parametrize("n", [20_000, 80_000], ids=["whole", "subsampled"])
def test_the_sigmoid_is_logistic_regression_on_the_scores(n):
    margins, y, _ = two_classes(n)
    scores = 5 * margins[:, 1:] + 7
    ours, theirs = fit_sigmoid(y[:, None] == 1, scores), LogisticRegression(C=1e9).fit(scores, y)
    expected = theirs.coef_.item(), theirs.intercept_.item()
    assert (ours.slope, ours.intercept) == pytest.approx(expected, rel=0.01)


def test_the_threshold_is_the_one_with_the_best_f1():
    rng = np.random.default_rng(0)
    y = rng.random((200, 5)) < 0.1
    scores = np.round(y + rng.normal(size=y.shape), 1)
    precision, recall, _ = precision_recall_curve(y.ravel(), scores.ravel())
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    predicted = scores > best_f1_threshold(y, scores)
    assert f1_score(y, predicted, average="micro") == pytest.approx(best)


def test_a_threshold_for_each_label_raises_macro_f1_and_keeps_micro_f1():
    rng = np.random.default_rng(0)
    chances = special.expit(1.5 * rng.normal(size=(12_000, 20)) - np.linspace(1, 6, 20))
    y = rng.random(chances.shape) < chances
    thresholds = label_thresholds(y[:1_000], chances[:1_000])
    macro, micro = (
        [f1_score(y[1_000:], chances[1_000:] > cut, average=average) for cut in thresholds]
        for average in ("macro", "micro")
    )
    assert macro[1] > macro[0] + 0.01
    assert micro[1] > micro[0] - 0.005


def test_calibrated_margins_give_the_true_probabilities():
    margins, y, chance = two_classes(10_000)
    calibration = fit_calibration(margins, y, np.ones(len(y)))
    assert np.abs(calibration.probabilities(margins)[:, 1] - chance).mean() < 0.01
    even = even_odds_threshold(calibration)
    assert even == pytest.approx(1.5, abs=0.1)
    np.testing.assert_allclose(calibration.probabilities(np.array([[-even, even]])), 0.5)


def test_keeping_the_boundary_leaves_even_odds_at_zero():
    margins, y, _ = two_classes(500)
    calibration = fit_calibration(margins, y, np.ones(len(y)), keep_boundary=True)
    np.testing.assert_allclose(calibration.probabilities(np.zeros((1, 2))), 0.5)


def test_the_macro_f1_threshold_does_about_as_well_as_the_best_in_hindsight():
    margins, y, _ = two_classes(10_000)
    weights = np.ones(len(y))
    probabilities = fit_calibration(margins, y, weights).probabilities(margins)
    chosen = best_macro_f1_threshold(margins[:, 1], probabilities, weights)
    cuts = [chosen, *np.linspace(0, 2, 21)]
    ours, *others = (f1_score(y, margins[:, 1] > cut, average="macro") for cut in cuts)
    assert ours > max(others) - 0.005


def test_the_sigmoid_and_the_threshold_count_a_weight_as_so_many_copies():
    margins, y, _ = two_classes(3_000)
    mask, scores, weights = y[:, None] == 1, margins[:, 1:], 1 + 3 * y + np.arange(3_000) % 2
    copies = mask.repeat(weights, axis=0), scores.repeat(weights, axis=0)
    assert best_f1_threshold(mask, scores, weights) == best_f1_threshold(*copies)
    ours, expected = fit_sigmoid(mask, scores, weights), fit_sigmoid(*copies)
    assert vars(ours) == pytest.approx(vars(expected), abs=0.02)
