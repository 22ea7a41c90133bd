from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.tree import ExtraTreeRegressor

from skewfit.auto import boosting, extra_trees
from skewfit.evaluation.folds import Split, splits_of
from skewfit.models.tabular import trees
from skewfit.models.tabular.trees import Forest


@pytest.fixture(scope="module")
def rows():
    """Rows whose classes depend on a number, and on whether another is missing."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 4)).astype(np.float32).astype(float)
    X[rng.random(X.shape) < [0.1, 0.3, 0, 0]] = np.nan
    return X, (X[:, 0] + rng.normal(size=900) > 0.5) + np.isnan(X[:, 1]) * 1


def boost(X, y, weights=None, n_folds=3, seconds=np.inf, n_threads=1):
    splits, weights = (
        splits_of(np.arange(len(y)) % n_folds),
        np.ones(len(y)) if weights is None else weights,
    )
    options = {"seed": 0, "n_threads": n_threads, "seconds": seconds}
    return boosting.fit_boosted_trees(X, y, weights, splits, **options)[:2]


@pytest.mark.slow
@pytest.mark.parametrize("n_classes", [2, 3])
def test_with_no_sampling_the_boosted_trees_are_scikit_learns(rows, n_classes, monkeypatch):
    X, y = rows[0].round(1).astype(np.float32).astype(float), rows[1].clip(max=n_classes - 1)
    rules = boosting.Rules(
        0.1, 6, 10, 2.0, row_share=1.0, n_features=4, directions=np.zeros(4, int)
    )
    monkeypatch.setattr(boosting, "_rules", lambda *_: rules)
    weights, everything = np.random.default_rng(0).uniform(0.5, 2, 900), np.arange(900)
    options = {"seed": 0, "n_threads": 1, "seconds": np.inf}
    forest, held_out, _ = boosting.fit_boosted_trees(
        X, y, weights, [Split(everything, everything)], (), boosting.Style(most_steps=1), **options
    )
    peer = HistGradientBoostingClassifier(
        max_iter=10, max_leaf_nodes=6, min_samples_leaf=10, l2_regularization=2
    ).fit(X, y, weights)
    # With more classes, ours updates the probabilities after each tree, and not each round.
    tolerance = 1e-6 if n_classes == 2 else 0.06
    np.testing.assert_allclose(forest.predict_proba(X), peer.predict_proba(X), atol=tolerance)
    np.testing.assert_allclose(forest.predict_proba(X), held_out.probabilities)


@pytest.mark.slow
def test_a_forest_predicts_alike_for_few_rows_and_many_and_on_any_number_of_threads(rows):
    X, y = rows
    forest, _ = boost(X, y)
    new = np.where(np.arange(900)[:, None] % 9, X, np.nan)  # Gaps where training had none.
    np.testing.assert_allclose(forest.predict_proba(new)[:40], forest.predict_proba(new[:40]))
    np.testing.assert_array_equal(boost(X, y, n_threads=2)[0].values, forest.values)


@pytest.mark.slow
def test_boosting_stops_on_noise_or_when_time_is_up_and_scores_rows_out_of_fold(rows):
    X, y = rows[0], np.random.default_rng(1).integers(2, size=900)
    forest, held_out = boost(X, y)
    assert len(forest.roots) <= 60
    assert roc_auc_score(y[held_out.rows], held_out.probabilities[:, 1]) < 0.56
    assert len(boost(X, rows[1].clip(max=1), seconds=0)[0].roots) == 30


def test_extra_trees_predict_as_scikit_learns_and_no_row_is_scored_by_its_own_tree(
    rows, monkeypatch
):
    X, targets = rows[0], rows[1][:, None] == np.arange(3)
    monkeypatch.setattr(extra_trees, "_TREES_FOR_CLASSES", 2)
    splits, options = splits_of(np.arange(600) % 2), {"n_threads": 1, "seconds": np.inf}
    forest, held_out = extra_trees.fit_extra_trees(
        X, targets, np.ones(900), splits, seed=0, **options
    )
    peers = [
        ExtraTreeRegressor(max_features="sqrt", random_state=seed).fit(X[train], targets[train])
        for seed, (train, _) in enumerate(splits)
    ]
    np.testing.assert_allclose(forest.predict_proba(X), np.mean([p.predict(X) for p in peers], 0))
    expected = [peer.predict(X[held]) for peer, (_, held) in zip(peers, splits, strict=True)]
    np.testing.assert_allclose(held_out.probabilities, np.vstack(expected))


def test_extra_trees_stop_after_a_probe_that_does_not_pay(rows):
    X, targets = rows[0][:90], rows[1][:90, None] == np.arange(3)
    fit = partial(
        extra_trees.fit_extra_trees, X, targets, np.ones(90), splits_of(np.arange(90) % 5)
    )
    options = {"seed": 0, "n_threads": 1, "seconds": np.inf}
    assert [len(fit((), lambda _, v=v: v, **options)[0].roots) for v in (False, True)] == [30, 100]


def test_small_trees_give_the_sums_that_following_each_row_does(rows, monkeypatch):
    X, y = rows
    forest, new = boost(X, y)[0], np.where(np.arange(900)[:, None] % 9, X, np.nan)
    assert trees._SmallTrees.suit(forest)
    quick = forest.predict_proba(new)
    monkeypatch.setattr(trees._SmallTrees, "suit", lambda _: False)
    np.testing.assert_allclose(replace(forest).predict_proba(new), quick)


def test_a_stored_tree_with_a_loop_is_refused():
    one = np.zeros(1, int)
    with pytest.raises(ValueError, match="loop"):
        Forest(
            one, one, np.zeros(1), one > 0, np.zeros((1, 2), int), np.zeros((1, 1)), one, "identity"
        )
