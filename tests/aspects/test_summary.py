import numpy as np
import pytest
from scipy.stats import binomtest

from skewfit.aspects.grouping import group_terms, term_key
from skewfit.aspects.summary import Summary
from skewfit.models.aspects.mentions import locate
from skewfit.models.aspects.tokens import Term


def add(summary, *rows):
    """Add a block of reviews, given each term's review, sentence, words and chance of "good"."""
    terms = [Term(owner, 0, locate(text, aspect)) for owner, text, aspect, _ in rows]
    chances = np.array([(1 - row[3], row[3]) for row in rows])
    summary.add(range(rows[-1][0] + 1), terms, chances)


@pytest.mark.parametrize(
    ("common", "rare", "is_same"),
    [
        ("battery", "Batteries", True),
        ("crème brûlée", "creme brulee", True),
        ("menu", "menus", True),
        ("keyboard", "keybaord", True),
        ("pizza", "thin crust pizza", True),
        ("waiter", "water", False),
        ("butter", "batter", False),
        ("rice", "price", False),
        ("wine", "glass of wine", False),
        ("windows 7", "windows 8", False),
    ],
)
def test_only_terms_that_mean_the_same_are_grouped(common, rare, is_same):
    is_grouped = term_key(common) == term_key(rare) or (
        group_terms({rare: 1, common: 9})[rare] == common
    )
    assert is_grouped == is_same


def test_the_interval_is_wilsons_and_a_review_counts_once():
    once, twice = Summary(["bad", "good"]), Summary(["bad", "good"])
    rows = [(owner, "tea", "tea", float(owner < 7)) for owner in range(10)]
    add(once, *rows)
    add(twice, *sorted(rows * 2))
    expected = binomtest(7, 10).proportion_ci(method="wilson")
    assert once.aspects()[0].shares["good"] == pytest.approx((7, 0.7, *expected))
    assert twice.aspects()[0].shares["good"] == pytest.approx((14, 0.7, *expected))


def test_the_quotation_is_sure_and_neither_a_fragment_nor_a_ramble():
    summary, best = Summary(["bad", "good"]), "The tea was fresh and very good."
    others = [("Tea!", 0.99), ("The tea was well enough, I suppose.", 0.6), ("tea " * 90, 0.99)]
    add(summary, *((0, text, "tea", chance) for text, chance in others), (1, best, "tea", 0.9))
    assert summary.aspects()[0].quotes == {"good": (best, 1)}


def test_nothing_is_quoted_that_the_model_is_unsure_of():
    add(summary := Summary(["bad", "good"]), (0, "Dessert was also to die for!", "Dessert", 0.2))
    assert summary.aspects()[0].quotes == {}


def test_endless_new_terms_take_no_more_memory_and_leave_the_common_ones_exact(monkeypatch):
    monkeypatch.setattr("skewfit.aspects.summary._MOST_TERMS", 10)
    summary = Summary(["bad", "good"])
    for block in range(30):
        names = ["tea", "tea", *(f"dish {block}{letter}" for letter in "abc")]
        add(summary, *((0, name, name, 1.0) for name in names))
    first, *others = summary.aspects()
    assert (first.name, first.mentions, summary.n_mentions) == ("tea", 60, 150)
    assert len(others) < 10
