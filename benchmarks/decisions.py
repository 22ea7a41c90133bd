"""How often `AutoClassifier`'s promises hold on new rows, and its PR-AUC's interval is right."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold

from benchmarks.defaults import TABLES, tasks_of
from benchmarks.measure import run_parts
from skewfit import AutoClassifier, InputError
from skewfit.errors import without_notes
from skewfit.evaluation.curves import Curve, exact_areas
from skewfit.evaluation.intervals import Buckets, skewed_interval
from skewfit.models.arrays import Matrix

_RUNS = 50
_SAMPLES = 1_000
_RECALL = 0.8


class Rows(NamedTuple):
    """Simulated rows, each one's chance of being positive, and any `groups` or `times`."""

    frame: pd.DataFrame
    chances: Matrix
    metadata: Mapping[str, Any] = MappingProxyType({})


def plain() -> None:
    """2,000 rows of six numbers and a small category."""

    def draw(rng: np.random.Generator, is_new: bool) -> Rows:
        numbers = _numbers(rng, 30_000 if is_new else 2_000, 6)
        shops = rng.integers(12, size=len(numbers))
        logits = 2 * numbers.n0 + 1.5 * numbers.n1 * numbers.n2 + (shops % 3 == 0) - 4.4
        return Rows(numbers.assign(shop=pd.Categorical(shops)), special.expit(logits))

    _simulate(draw, precision=0.6)


def categories() -> None:
    """2,000 rows with a weak signal, and a useless column of 30 values."""

    def draw(rng: np.random.Generator, is_new: bool) -> Rows:
        numbers = _numbers(rng, 30_000 if is_new else 2_000, 2)
        shops = pd.Categorical(rng.integers(30, size=len(numbers)))
        return Rows(numbers.assign(shop=shops), special.expit(0.7 * numbers.n0 - 1.5))

    _simulate(draw, precision=0.35)


def rare() -> None:
    """200,000 rows, of which about 100 are positive."""

    def draw(rng: np.random.Generator, is_new: bool) -> Rows:
        numbers = _numbers(rng, 500_000 if is_new else 200_000, 4)
        return Rows(numbers, special.expit(4 * numbers.n0 + 2 * numbers.n1 - 15.9))

    _simulate(draw, precision=0.4, n_runs=20)


def groups() -> None:
    """500 customers with six similar rows each, and a risk of their own that no column shows."""

    def draw(rng: np.random.Generator, is_new: bool) -> Rows:
        customers = np.arange(30_000) if is_new else np.arange(500).repeat(6)
        traits = _numbers(rng, len(customers), 5).iloc[customers].reset_index(drop=True)
        logits = 2 * traits.n0 + 2 * traits.pop("n4") - 3
        frame = traits + 0.1 * _numbers(rng, len(customers), 4)
        return Rows(frame, special.expit(logits), {"groups": customers})

    _simulate(draw, precision=0.5)


def times() -> None:
    """5,000 rows of 500 days, in which the odds fall to a seventh. New rows are of the next 20."""

    def draw(rng: np.random.Generator, is_new: bool) -> Rows:
        days = rng.integers(500, 520, 30_000) if is_new else rng.integers(500, size=5_000)
        numbers = _numbers(rng, len(days), 4)
        logits = 2 * numbers.n0 + numbers.n1 - 1.5 - 2 * days / 500
        return Rows(numbers, special.expit(logits), {"times": days})

    _simulate(draw, precision=0.6)


def routing() -> None:
    """4,000 rows of eight unequal classes, routed at a precision of 0.9."""

    def draw(rng: np.random.Generator, n_rows: int) -> tuple[Matrix, Any]:
        X = rng.normal(size=(n_rows, 8))
        return X, (X * np.linspace(8, 3, 8) + rng.gumbel(size=X.shape)).argmax(axis=1)

    _simulate_each(draw, precision=0.9)


def labels() -> None:
    """4,000 rows of four labels, from clear to weak, at a precision of 0.7."""

    def draw(rng: np.random.Generator, n_rows: int) -> tuple[Matrix, Any]:
        X = rng.normal(size=(n_rows, 4))
        return X, (X * [8, 6, 3, 2] + rng.logistic(size=X.shape) > [2, 6, 3, 2]) * 1

    _simulate_each(draw, precision=0.7)


def base_rate() -> None:
    """Fit to a balanced sample of each table's training rows, and predict the rows left out."""
    for name, task in tasks_of(TABLES):
        ratios, is_positive = [], np.asarray(task.y, dtype=bool)
        for train, left_out in StratifiedKFold(3, shuffle=True, random_state=0).split(
            task.X, task.y
        ):
            order = np.random.default_rng(0).permutation(train)
            sample = pd.Series(order).groupby(is_positive[order]).head(is_positive[train].sum())
            model = AutoClassifier(base_rate=is_positive[train].mean(), verbose=False)
            with without_notes():
                model.fit(task.X.iloc[sample], is_positive[sample])
                chances = model.predict_proba(task.X.iloc[left_out])[:, 1]
            ratios.append(chances.mean() / is_positive[left_out].mean())
        print(f"{name}: mean probability over the true rate is {np.mean(ratios):.2f}", flush=True)


def monotone() -> None:
    """The PR-AUC that two true constraints cost, in five simulations of 2,000 rows."""
    shapes: dict[str, Callable[[pd.DataFrame], Any]] = {
        "linear": lambda X: 1.5 * X.n0 - X.n1 + 0.7 * X.n2 - 3.5,
        "curved": lambda X: 2 * np.tanh(2 * X.n0) - np.exp(X.n1 / 1.5) + np.sin(2 * X.n2) - 2,
        "steps": lambda X: 2 * (X.n0 > 0.5) - 1.5 * (X.n1 > 0) + 0.7 * X.n2**2 - 3.5,
        "others interact": lambda X: 1.5 * X.n0 - X.n1 + 1.5 * X.n2 * X.n3 - 4,
        "they interact": lambda X: X.n0 * (1 + X.n2.abs()) - X.n1 + np.sin(2 * X.n3) - 4,
    }
    for name, logits in shapes.items():
        rng, areas = np.random.default_rng(1), []
        for _ in range(5):
            y = rng.logistic(size=len(X := _numbers(rng, 32_000, 6))) < logits(X)
            for constraints in (None, {"n0": 1, "n1": -1}):
                model = AutoClassifier(monotone=constraints, verbose=False).fit(X[:2000], y[:2000])
                areas.append(average_precision_score(y[2000:], model.predict_proba(X[2000:])[:, 1]))
        free, bound = np.reshape(areas, (-1, 2)).mean(axis=0)
        print(f"{name}: PR-AUC {free:.3f} free, and {bound:.3f} monotone", flush=True)


def intervals() -> None:
    """The share of 95 % intervals that cover the true PR-AUC."""
    cases: dict[str, dict[str, Any]] = {
        "300 rows, 10 % positive": {},
        "300 rows, 3 % positive": {"share": 0.03},
        "2,000 rows, 1 % positive": {"n_rows": 2_000, "share": 0.01},
        "300 weighted rows": {"is_weighted": True},
        "300 rows in groups of three": {"group_size": 3},
    }
    for name, case in cases.items():
        found = [interval_coverage(_SAMPLES, separation, **case) for separation in (0.7, 1.5, 2.5)]
        print(f"{name}, for a weak, a fair and a strong model: {np.round(found, 3).tolist()}")


def interval_coverage(
    n_samples: int,
    separation: float,
    n_rows: int = 300,
    share: float = 0.1,
    is_weighted: bool = False,
    group_size: int = 1,
) -> float:
    """Return how often the interval covers the PR-AUC of a million rows of the same source."""
    rng, covered = np.random.default_rng(0), list[bool]()

    def draw(n: int) -> tuple[Any, Matrix, Matrix, Any]:
        units = np.arange(n) // group_size
        truth, shared = (rng.random(n) < share)[units], rng.normal(size=n)[units]
        scores = separation * truth + 0.8 * shared + 0.6 * rng.normal(size=n)
        weights = rng.exponential(size=n) if is_weighted else np.ones(n)
        return truth[:, None], scores[:, None], weights, units

    true_area, _ = exact_areas(*draw(1_000_000)[:3])
    while len(covered) < n_samples:
        truth, scores, weights, units = draw(n_rows)
        if truth.any():
            buckets = Buckets(units, weights)
            areas, _ = Curve(truth, scores, buckets).resampled_areas()
            _, low, high = skewed_interval(areas, buckets.count_groups(truth[:, 0]))
            covered.append(low <= true_area <= high)
    return float(np.mean(covered))


def _simulate(
    draw: Callable[[np.random.Generator, bool], Rows], precision: float, n_runs: int = _RUNS
) -> None:
    """Fit to new samples in turn, and judge each threshold by new rows' true probabilities."""
    for goal, value in (("min_precision", precision), ("min_recall", _RECALL)):
        rng, achieved = np.random.default_rng(0), []
        options: dict[str, Any] = {goal: value, "verbose": False}
        for _ in range(n_runs):
            (frame, chances, metadata), new = draw(rng, False), draw(rng, True)
            y = rng.random(len(frame)) < chances
            try:
                with without_notes():
                    model = AutoClassifier(**options).fit(frame, y, **metadata)
            except InputError:  # It promised nothing.
                continue
            caught = new.chances[model.predict(new.frame)]
            total = len(caught) if goal == "min_precision" else new.chances.sum()
            achieved.append(caught.sum() / total)
        print(
            f"{goal} of {value}: kept in {sum(a >= value for a in achieved)} of the "
            f"{len(achieved)} runs that promised it, of {n_runs}. The mean was "
            f"{np.mean(achieved):.3f}, and the least {min(achieved):.3f}.",
            flush=True,
        )


def _simulate_each(
    draw: Callable[[np.random.Generator, int], tuple[Matrix, Any]], precision: float
) -> None:
    """Count the runs that keep a precision on new rows: overall, and for each class or label."""
    rng, kept, shares = np.random.default_rng(0), [], []
    X, y = draw(rng, 30_000)
    for _ in range(_RUNS):
        with without_notes():
            model = AutoClassifier(min_precision=precision, verbose=False).fit(*draw(rng, 4_000))
            flags = model.target_.as_mask(model.predict(X)) & model.is_sure(X)[:, None]
        hits, counts = (flags & model.target_.as_mask(y)).sum(axis=0), flags.sum(axis=0)
        kept.append(np.r_[hits.sum(), hits] >= precision * np.r_[counts.sum(), counts])
        shares.append(flags.any(axis=1).mean())
    overall, *each = np.sum(kept, axis=0).tolist()
    print(
        f"min_precision of {precision}: kept in {overall} of {_RUNS} runs, and by each in {each}. "
        f"{np.mean(shares):.0%} of the rows were flagged or routed.",
        flush=True,
    )


def _numbers(rng: np.random.Generator, n_rows: int, n_columns: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("n")


if __name__ == "__main__":
    run_parts(
        plain, categories, rare, groups, times, routing, labels, base_rate, monotone, intervals
    )
