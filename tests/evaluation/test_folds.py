import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, StratifiedKFold

from skewfit.evaluation.folds import assign_folds, class_folds, hold_out, splits_of

SEEDS = range(20)


def classes(*counts):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))


def count_table(folds, y):
    """Return the number of rows of each class in each fold, as folds × classes."""
    table = np.zeros((folds.max() + 1, y.max() + 1), dtype=int)
    np.add.at(table, (folds, y), 1)
    return table


@pytest.mark.parametrize("divide", [assign_folds, class_folds])
@pytest.mark.parametrize("n_folds", [2, 5, 7])
def test_folds_are_as_even_as_scikit_learns(divide, n_folds):
    y = classes(83, 7, 31)
    theirs = np.empty_like(y)
    for fold, (_, rows) in enumerate(StratifiedKFold(n_folds).split(y, y)):
        theirs[rows] = fold
    ours, expected = count_table(divide(y, n_folds, 0), y), count_table(theirs, y)
    np.testing.assert_array_equal(np.sort(ours, axis=0), np.sort(expected, axis=0))
    np.testing.assert_array_equal(np.sort(ours.sum(axis=1)), np.sort(expected.sum(axis=1)))


@pytest.mark.parametrize("divide", [assign_folds, class_folds])
def test_the_seed_decides_the_folds(divide):
    y = classes(30, 10)
    np.testing.assert_array_equal(divide(y, 5, 1), divide(y, 5, 1))
    assert (divide(y, 5, 1) != divide(y, 5, 2)).any()


def test_a_group_stays_in_one_fold_and_a_rare_class_reaches_every_fold():
    names = np.repeat([f"patient {number}" for number in range(40)], 3)
    y = np.zeros(120, dtype=int)
    y[[0, 30, 60, 90, 117]] = 1  # One row in each of five groups.
    for seed in SEEDS:
        folds = class_folds(y, 5, seed, names)
        assert len(set(zip(names, folds, strict=True))) == 40
        assert count_table(folds, y).tolist() == [[23, 1]] * 5


def test_splits_are_scikit_learns_for_the_same_folds():
    folds = np.array([2, 0, 0, 3, 2, 3, 0])  # Fold 1 is empty.
    for ours, theirs in zip(splits_of(folds), PredefinedSplit(folds).split(), strict=True):
        assert [side.tolist() for side in ours] == [side.tolist() for side in theirs]


@pytest.mark.parametrize("share", [0.1, 0.2, 0.3, 0.5])
def test_holding_out_takes_the_share_of_each_class_to_within_a_row(share):
    codes = classes(83, 7, 31)
    for seed in SEEDS:
        train, held = hold_out(np.array(["x", "y", "z"])[codes], share, seed)
        assert sorted([*train, *held]) == list(range(121))
        assert abs(len(held) - share * 121) < 1
        assert (abs(np.bincount(codes[held], minlength=3) - share * np.bincount(codes)) < 1).all()


def test_every_row_is_equally_likely_to_be_held_out():
    y = classes(11, 4, 5)
    held = np.concatenate([hold_out(y, 0.3, seed).validation for seed in range(1000)])
    np.testing.assert_allclose(np.bincount(held, minlength=20) / 1000, 0.3, atol=0.05)
    assert len({tuple(hold_out(y, 0.3, seed).validation) for seed in SEEDS}) > 15


def test_holding_out_keeps_groups_whole_and_leaves_every_class_a_training_row():
    groups = np.arange(60) // 3
    y = (groups % 2).astype(int)
    y[0], y[3:6] = 2, 3  # One class has a single row, and another a single group.
    for seed in SEEDS:
        train, held = hold_out(y, 0.5, seed, groups)
        assert not set(groups[train]) & set(groups[held])
        assert set(y[train]) == {0, 1, 2, 3}
        assert 24 <= len(held) <= 30


@pytest.mark.parametrize("negative", [0, -1])
def test_holding_out_takes_the_share_of_a_rare_label(negative):
    y = np.random.default_rng(0).random((200, 3)) < [0.6, 0.4, 0]
    y[:10, 2] = True
    for seed in SEEDS:
        held = hold_out(np.where(y, 1, negative), 0.3, seed).validation
        assert (len(held), y[held, 2].sum()) == (60, 3)
