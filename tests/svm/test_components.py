import math
from dataclasses import replace

import numpy as np
import pytest
from hyperopt.pyll.stochastic import sample
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.metrics import accuracy_score, average_precision_score, f1_score, roc_auc_score
from sklearn.svm import SVC

from skewfit import ContextSVC, margin_bound
from skewfit.evaluation.folds import class_folds, merge_copies
from skewfit.progress import Progress
from skewfit.svm.backends import choose_backend
from skewfit.svm.metric_learning import learn_metrics
from skewfit.svm.partition import Partition, find_centres
from skewfit.svm.scheduling import FitJob
from skewfit.svm.setting import Search, Setting
from skewfit.svm.subproblem import Subproblem, borrow, chi_squared
from skewfit.svm.tpe_space import build_search_space, build_setting
from skewfit.svm.training import Training
from skewfit.svm.trials import Outcome, Scorer, Trials, smoothest_of_the_best
from skewfit.svm.tuner import Tuner, tune_subproblems
from stages.svm.baselines import SingleSVC, fit_ensemble, fit_grid

START = Setting("rbf", C=1.0, gamma=0.5)


def training(X, y):
    fold, backend = class_folds(y, 3, 0), choose_backend("native", None, None, 0)
    return Training(X, y, y.max() + 1, np.ones(len(y)), fold, backend, seed=0)


def divided(X, y, centres, overlap=0.0):
    partition = Partition.around(X, np.array(centres, dtype=float), overlap)
    return Subproblem.each(training(X, y), partition)


@pytest.fixture
def noisy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(450, 2))
    return X, (X[:, 0] * X[:, 1] + rng.normal(size=450) / 2 > 0.5).astype(int)


def test_members_and_overlap_rows_are_those_that_the_distances_say(noisy):
    X, _ = noisy
    partition = Partition.around(X, find_centres(X, 4, seed=0), overlap=0.15)
    distances = cdist(X, partition.centres)
    for index in range(4):
        own = distances.argmin(axis=1) == index
        near = distances[:, index] < 1.15 * distances.min(axis=1)
        assert set(partition.members[index]) == set(np.flatnonzero(own))
        assert set(partition.overlap_rows[index]) == set(np.flatnonzero(near & ~own))


def test_overlap_rows_are_limited_in_many_dimensions():
    X = np.random.default_rng(0).normal(size=(300, 200))
    partition = Partition.around(X, find_centres(X, 5, seed=0), overlap=0.5)
    assert all(
        0 < len(g) <= 1.2 * len(m)
        for g, m in zip(partition.overlap_rows, partition.members, strict=True)
    )


def test_balancing_evens_the_classes_from_other_subproblems_alike():
    owner = np.repeat([0, 0, 0, 1, 2], [2000, 10, 5, 5, 500])
    y = np.repeat([0, 1, 2, 1, 1], [2000, 10, 5, 5, 500])
    held = np.flatnonzero(owner == 0)
    drawn = borrow(y, owner, 0, held, np.random.default_rng(0))
    assert np.bincount(y[np.concatenate([held, drawn])]).tolist() == [2000] * 3
    assert np.bincount(owner[drawn[y[drawn] == 1]]) / 1990 == pytest.approx([0, 0.5, 0.5], abs=0.05)


def test_chi_squared_equals_scipys():
    expected = stats.chi2_contingency([[12, 18], [8, 62]], correction=False).statistic
    assert chi_squared(np.array([12, 20]), 20, np.array([30, 100]), 100) == pytest.approx(
        [expected, 0]
    )


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_ranking_keeps_telling_features_whether_dense_or_sparse(stored):
    rng = np.random.default_rng(0)
    side = np.arange(400) % 2
    never_zero = 100 - 50 * side + rng.random(400)
    typical, anywhere = rng.random(400) < 0.6 - 0.5 * side, rng.random(400) < 0.3
    X = np.column_stack([side, anywhere, typical, 5 + rng.random(400), never_zero])
    part = divided(stored(X), side, [[0, 0, 0, 5, 100], [0, 0, 0, 5, 50]])[0]
    assert part.columns(replace(START, feature_share=0.4)).tolist() == [2, 4]
    most = part.columns(replace(START, feature_share=0.8))
    assert most.tolist() == [1, 2, 3, 4]  # The first is constant here.


def test_no_borrowed_row_trains_the_fold_that_it_scores(noisy):
    for part in divided(*noisy, [[-1, 0], [1, 0]], overlap=0.5):
        for fold in range(3):
            rows = part.training_rows(balance=True, without_fold=fold)
            assert set(rows) - set(part.members)
            assert fold not in part.data.fold[rows]


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_a_trial_predicts_what_svc_does_on_the_same_folds(noisy, kernel):
    X, y = noisy
    part = divided(X, y, [[-1, 0], [1, 0]])[0]
    setting = Setting(kernel, 2.0, 0.3, 2, 0.2, feature_share=0.5, balance=True)
    X, trials = X[:, part.columns(setting)], Trials(part, "accuracy")
    predicted = trials.score(setting).margins.argmax(axis=1)
    assert sorted(trials.rows) == part.members.tolist()
    for fold in range(3):
        rows, own = part.training_rows(True, without_fold=fold), part.data.fold[trials.rows] == fold
        svc = SVC(kernel=kernel, C=2, gamma=0.3, degree=2, coef0=0.2).fit(X[rows], y[rows])
        assert np.mean(predicted[own] == svc.predict(X[trials.rows[own]])) > 0.95


def test_a_trial_with_a_huge_c_is_cut_short(noisy):
    outcome = Trials(divided(*noisy, [[0, 0]])[0], "accuracy").score(Setting("rbf", 2.0**40, 0.5))
    assert (outcome.loss, outcome.margins) == (1, None)


def test_a_sample_keeps_the_rare_class_and_its_weights_restore_the_shares():
    y = np.repeat([0, 1, 2], [9000, 900, 20])
    data = training(np.zeros((len(y), 1)), y)
    rows, weights = data.sample(np.arange(len(y)), 1000)
    assert len(rows) == pytest.approx(1000, abs=3)
    assert np.count_nonzero(y[rows] == 2) == 20
    assert np.bincount(y[rows], weights) / len(rows) == pytest.approx(np.bincount(y) / len(y))


def test_folds_keep_groups_whole_and_share_out_the_rare_class():
    groups, y = np.arange(600) // 4, np.isin(np.arange(600), np.arange(9) * 40).astype(int)
    fold = class_folds(y, 3, 0, groups)
    assert (fold.reshape(-1, 4) == fold[::4, None]).all()
    assert np.bincount(fold[y == 1]).tolist() == [3, 3, 3]


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_copies_are_merged_as_numpy_would(stored):
    rng = np.random.default_rng(0)
    X, y = rng.integers(-2, 3, size=(3000, 4)).astype(float), rng.integers(2, size=3000)
    merged = merge_copies(stored(X), y, np.full(3000, 0.5), None)
    expected, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    found = np.column_stack([X, y])[merged.rows]
    order = np.lexsort(found.T[::-1])
    np.testing.assert_array_equal(found[order], expected)
    np.testing.assert_array_equal(merged.weights[order], counts / 2)
    assert len(set(merged.groups)) == len(np.unique(X, axis=0))


def test_a_learnt_metric_finds_the_features_and_the_direction_that_matter():
    X = np.random.default_rng(0).normal(size=(800, 10))
    metrics = learn_metrics(X, (np.abs(X[:, 2] - X[:, 7]) > 1).astype(int))
    assert set(np.argsort(metrics["diagonal"])[-2:]) == {2, 7}
    longest = np.linalg.svd(metrics["full"])[0][:, 0]
    assert abs(longest[2] - longest[7]) / 2**0.5 > 0.95


def test_the_space_is_conditional_and_respects_what_is_fixed():
    rng = np.random.default_rng(0)
    search = Search("accuracy", {"C": 1.0}, 0.5, 1)
    draws = [sample(build_search_space(START, search), rng) for _ in range(100)]
    assert {draw["svm"]["kernel"]: set(draw["svm"]) - {"kernel"} for draw in draws} == {
        "linear": set(),
        "rbf": {"gamma"},
        "sigmoid": {"gamma", "coef0"},
        "poly": {"gamma", "coef0", "degree"},
    }
    settings = [build_setting(draw, START, search) for draw in draws]
    assert {s.balance for s in settings} == {False, True}
    assert {s.feature_share for s in settings} == {0.25, 0.5, 0.75, 1}
    assert {s.C for s in settings} == {1}


def test_the_search_leaves_a_bad_start_but_only_on_enough_evidence(noisy):
    part = divided(*noisy, [[0, 0]])[0]
    bad = Setting("linear", 1.0, 1.0, 3, 0.0, 1.0, False)
    (tuned,) = tune_subproblems([FitJob(part, bad)], Search("accuracy", {}, 0.5, n_trials=15))
    (unchanged,) = tune_subproblems(
        [FitJob(part, bad)], Search("accuracy", {}, 0.5, n_trials=15, evidence=100)
    )
    assert tuned.setting.kernel in ("rbf", "poly")
    assert (unchanged.setting, unchanged.n_trials) == (bad, 15)
    assert tuned.loss < unchanged.loss - 0.05


@pytest.mark.parametrize(("n_mended", "k"), [(2, 1), (60, 2)])
def test_another_layout_replaces_the_first_only_for_a_clear_gain(noisy, n_mended, k, monkeypatch):
    X, y = noisy
    rows, errors = np.arange(len(y)), (range(100), range(50 + n_mended, 150))
    margins = [np.eye(2)[y ^ np.isin(rows, wrong)] for wrong in errors]
    monkeypatch.setattr(Tuner, "held_out_margins", lambda *_: (rows, margins))
    tuner = Tuner(training(X, y), Search("accuracy", {}, 0.5, 1), 1, Progress())
    layouts = [Partition.around(X, find_centres(X, count, 0), 0) for count in (1, 2)]
    assert len(tuner.divide(Outcome(START), layouts).partition) == k


def test_of_settings_that_tie_the_smoothest_is_chosen():
    scorer, outcomes = Scorer("accuracy", np.zeros(1000, dtype=int), np.ones(1000)), []
    for gamma, wrong in {4.0: range(50), 1.0: range(30, 82), 0.1: range(200)}.items():
        margins = np.eye(2)[np.isin(np.arange(1000), wrong).astype(int)]
        outcomes.append(Outcome(replace(START, gamma=gamma), scorer.loss(margins), 1, margins))
    assert smoothest_of_the_best(scorer, outcomes, Search("accuracy", {}, 1, 1)).setting.gamma == 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_losses_equal_scikit_learns(n_classes):
    rng = np.random.default_rng(0)
    truth, weights = (rng.random(300) ** 3 * n_classes).astype(int), rng.uniform(0.1, 2, 300)
    margins = (np.eye(n_classes)[truth] + rng.normal(size=(300, n_classes))).round(1)  # With ties.
    areas = [
        area(truth == code, margins[:, code], sample_weight=weights)
        for code in ([1] if n_classes == 2 else range(n_classes))
        for area in (average_precision_score, roc_auc_score)
    ]
    expected = {
        "accuracy": accuracy_score(truth, margins.argmax(axis=1), sample_weight=weights),
        "macro_f1": f1_score(truth, margins.argmax(axis=1), average="macro", sample_weight=weights),
        "ranking": np.mean(areas),
    }
    found = {metric: 1 - Scorer(metric, truth, weights).loss(margins) for metric in expected}
    assert found == pytest.approx(expected)


def test_a_small_gain_is_not_clear():
    truth, predicted = np.random.default_rng(0).integers(3, size=(2, 300))
    scorer = Scorer("accuracy", truth, np.ones(300))
    for n_mended, clear in ((2, False), (100, True)):
        mended = np.concatenate([truth[:n_mended], predicted[n_mended:]])
        assert scorer.is_clearly_better(np.eye(3)[mended], np.eye(3)[predicted], 2) == clear


def test_the_bound_of_a_linear_svm_by_hand(noisy):
    X, y = noisy
    y = (X[:, 0] + y > 0.5).astype(int)
    svc = SVC(kernel="linear", C=1).fit(X, y)
    model = ContextSVC(n_subproblems=1, n_trials=0, kernel="linear", C=1, scale=None).fit(X, y)
    slack = np.maximum(1 - (2 * y - 1) * svc.decision_function(X), 0).mean()
    squared_norm = ((svc.coef_**2).sum() + svc.intercept_[0] ** 2) / 2  # Two vectors of w / 2.
    complexity = 8 * math.sqrt(((X**2).sum(axis=1).max() + 1) * squared_norm / 450)
    bound = margin_bound(model, X, y)
    expected = (slack, complexity, math.sqrt(math.log(20) / 900))
    assert (bound.slack, bound.complexity, bound.confidence) == pytest.approx(expected, rel=0.01)


def test_the_bounds_slack_is_that_of_the_model_with_its_threshold(noisy):
    X, y = noisy
    model = ContextSVC(metric="macro_f1", random_state=0).fit(X, y)
    assert abs(model.threshold_) > 0.05
    slack = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0).mean()
    assert margin_bound(model, X, y).slack == pytest.approx(slack)


def test_the_bound_of_subproblems_takes_each_classs_largest_norm():
    X, y = make_blobs(300, centers=3, cluster_std=3, random_state=0)
    X[::2] += 100
    settings = {"kernel": "linear", "C": 0.1}
    model = ContextSVC(n_subproblems=2, n_trials=0, scale=None, **settings).fit(X, y)
    norms = []
    for half in (np.s_[::2], np.s_[1::2]):
        svc = SVC(**settings).fit(X[half], y[half])
        w01, w02, w12 = np.column_stack([svc.coef_, svc.intercept_])
        norms.append((np.array([w01 + w02, w12 - w01, -w02 - w12]) ** 2).sum(axis=1) / 9)
    expected = 12 * math.sqrt(((X**2).sum(axis=1).max() + 1) * np.max(norms, axis=0).sum() / 300)
    assert margin_bound(model, X, y).complexity == pytest.approx(expected, rel=0.02)
    with pytest.raises(ValueError, match="positive definite"):
        margin_bound(ContextSVC(n_trials=0, kernel="sigmoid").fit(X, y), X, y)


def test_the_baselines_predict_what_scikit_learns_do(noisy):
    X, y = noisy
    single = SingleSVC(C=5, gamma=1, backend="native", device="cpu")
    weights = np.random.default_rng(0).integers(3, size=len(y))
    used = weights > 0
    svc = SVC(C=5, gamma=1).fit(X[used], y[used], sample_weight=weights[used] / weights.mean())
    assert np.mean(single.fit(X, y, weights / 1e6).predict(X) == svc.predict(X)) > 0.995
    grid = fit_grid(X, y, C=[1e-4, 5], gamma=[1], max_rows=200, n_jobs=1, random_state=0)
    scaled = grid.scaler_.transform(X)
    best = SVC(C=5, gamma=1 / scaled.var(axis=0).sum()).fit(scaled, y)
    assert (grid.predict(X) == best.predict(scaled)).all()
    for kind, peer in (("bagging", BaggingClassifier), ("adaboost", AdaBoostClassifier)):
        ensemble = fit_ensemble(
            X[:300], y[:300], kind=kind, n_estimators=3, C=5, gamma=1, random_state=0
        )
        assert ensemble.score(X[300:], y[300:]) > 0.75
        theirs = peer(single, n_estimators=3, random_state=0).fit(X[:300], y[:300])
        assert len({tuple(member.predict(X)) for member in theirs.estimators_}) == 3
        assert (ensemble.predict(X) == theirs.predict(X)).all()
