import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import accuracy_score, average_precision_score, f1_score, roc_auc_score

from skewfit import micro_auc
from skewfit.evaluation.metrics import Counts, curve_areas, macro_auc, macro_f1, micro_f1


def sample(seed, decimals=1, shape=(40, 7)):
    rng = np.random.default_rng(seed)
    y = rng.random(shape) < rng.uniform(0.2, 0.8)
    return y, np.round(y + rng.normal(size=shape), decimals)


@pytest.mark.parametrize("decimals", [-2, 0, 1, 9])
@pytest.mark.parametrize("seed", range(5))
def test_aucs_equal_scikit_learns(seed, decimals):
    y, scores = sample(seed, decimals)
    assert micro_auc(y, scores) == pytest.approx(roc_auc_score(y, scores, average="micro"), 1e-12)
    assert macro_auc(y, scores) == pytest.approx(roc_auc_score(y, scores), 1e-12)


def test_ties_can_count_as_errors():
    y, scores = sample(0, decimals=0)
    assert micro_auc(y, scores, ties="error") == (scores[y][:, None] > scores[~y]).mean()


def test_every_coding_gives_the_same_and_leaves_the_scores_alone():
    y, scores = sample(0)
    before = scores.copy()
    codings = (y.astype(float), 2 * y - 1, y.tolist(), sparse.csr_array(y), sparse.coo_matrix(y))
    assert {micro_auc(coded, scores) for coded in codings} == {micro_auc(y, scores)}
    np.testing.assert_array_equal(scores, before)


def test_a_label_with_no_positive_leaves_both_aucs_defined():
    y, scores = sample(0)
    y[:, 0] = False
    assert micro_auc(y, scores) == pytest.approx(roc_auc_score(y.ravel(), scores.ravel()))
    assert macro_auc(y, scores) == pytest.approx(roc_auc_score(y[:, 1:], scores[:, 1:]))


@pytest.mark.parametrize(
    ("y", "scores", "message"),
    [
        ([0, 0], [1, 2], "no positive"),
        ([1, 1], [1, 2], "no negative"),
        ([0, 2], [1, 2], "0/1"),
        ([0, 1], [1, np.nan], "NaN"),
        ([0, 1], [1, 2, 3], "shape"),
    ],
)
def test_bad_input_is_refused(y, scores, message):
    with pytest.raises(ValueError, match=message):
        micro_auc(y, scores)


def test_f1_leaves_out_a_label_that_is_neither_true_nor_predicted():
    y, scores = sample(0)
    y[:, :2], scores[:, 0] = False, -1
    weights = np.random.default_rng(0).random(len(y))
    totals = Counts.of(y, scores > 0).summed(weights)
    for average, ours in (("micro", micro_f1), ("macro", macro_f1)):
        options = {"average": average, "zero_division": np.nan, "sample_weight": weights}
        assert ours(totals) == pytest.approx(f1_score(y, scores > 0, **options))


def test_the_counts_of_classes_give_scikit_learns_accuracy_and_macro_f1():
    rng = np.random.default_rng(0)
    truth, predicted = rng.choice(["a", "b", "c"], 60), rng.choice(["b", "c", "d"], 60)
    totals = Counts.of(truth, predicted).summed()
    assert micro_f1(totals) == pytest.approx(accuracy_score(truth, predicted))
    assert macro_f1(totals) == pytest.approx(f1_score(truth, predicted, average="macro"))


@pytest.mark.parametrize("decimals", [0, 9])
def test_weighted_curve_areas_equal_scikit_learns(decimals):
    y, scores = sample(0, decimals, shape=60)
    weights = np.random.default_rng(0).random((3, 60))
    expected = [
        [metric(y, scores, sample_weight=row) for row in weights]
        for metric in (average_precision_score, roc_auc_score)
    ]
    np.testing.assert_allclose(curve_areas(y, scores, weights), expected)


@pytest.mark.parametrize("least", [0, 0.5])
def test_weighted_micro_auc_is_scikit_learns(least):
    rng = np.random.default_rng(0)
    y, weights = rng.random((80, 4)) < 0.2, least + rng.integers(3, size=80)
    scores = np.round(y + rng.normal(size=y.shape), 1)
    expected = roc_auc_score(y, scores, average="micro", sample_weight=weights)
    assert micro_auc(y, scores, sample_weight=weights) == pytest.approx(expected)
