"""`AutoClassifier` with no options, beside its peers on tables, text and label matrices.

It needs the `benchmarks` extra, and `encoder` needs `encoders` too.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, log_loss
from sklearn.model_selection import StratifiedKFold

from benchmarks.measure import in_fresh_process, median_seconds, report, run_parts, timed
from skewfit import AutoClassifier, TableEncoder
from skewfit.catalogue.entries import catalogue
from skewfit.catalogue.sources import obtain
from skewfit.workers import thread_count
from stages.comparison.params import TEXTS
from stages.comparison.peers import DEFAULT, compare
from stages.comparison.tasks import Task, read_task, text_task, with_label_columns

# The comparison study has more, but these have two classes and enough rows of the rare one.
_NAMES = ("adult", "bank", "bankruptcy", "credit", "mammography", "shoppers", "thyroid")
TABLES = [f"tables/{name}" for name in _NAMES]
_LIGHTGBM = "LightGBM, cross-validated"
_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def small() -> None:
    """Train on 60 % of each table, but at most 6,000 rows."""
    _against_lightgbm(_run(tasks_of(TABLES, most_rows=6_000)))


def full() -> None:
    """Train on 60 % of each table."""
    _against_lightgbm(_run(tasks_of(TABLES)))


def text() -> None:
    """Train on each text set. Reuters has no public address, so it needs a mirror."""
    tasks = list(tasks_of(TEXTS))
    if (folder := Path(os.environ.get("SKEWFIT_MIRROR", ""), "text/reuters")).is_dir():
        frames = (pd.read_csv(folder / f"{part}.csv").fillna("") for part in ("train", "test"))
        tasks.append(("text/reuters", text_task(*(with_label_columns(f, ";") for f in frames))))
    _run(tasks)


def encoder() -> None:
    """Add a sentence encoder, on the smallest text set."""
    _run(tasks_of(["text/disaster"]), _ENCODER)


def labels() -> None:
    """Train on 60 % of each of the Micro-AUC paper's ten sets."""
    _run(tasks_of(name for name, source in catalogue().items() if source.kind == "multilabel"))


def scale() -> None:
    """Fit 100,000 and a million simulated rows of 50 mixed columns."""
    (small, _), (large, memory) = (in_fresh_process(partial(_fit, n)) for n in (10**5, 10**6))
    detail = f"{large:.0f} s against {small:.0f} s, and {memory:.1f} GB at the peak"
    report("Time for a million rows over that for 100,000", large / small, detail)


def budget() -> None:
    """Fit the whole adult table within several budgets."""
    ((_, task),) = tasks_of(["tables/adult"])
    AutoClassifier(verbose=False).fit(task.X[:300], task.y[:300])  # Load its libraries first.
    for seconds in (2, 5, 15):
        model = AutoClassifier(time_budget=seconds, verbose=False)
        taken, _ = timed(partial(model.fit, task.X, task.y))
        report(f"Time over a budget of {seconds} s", taken / seconds, f"{taken:.1f} s")


def spare() -> None:
    """Compare the default with a budget of a minute, on at most 6,000 rows of each table."""
    results = []
    for _, task in tasks_of(TABLES, most_rows=6_000):
        for budget in (None, 60):
            model = AutoClassifier(time_budget=budget, verbose=False)
            seconds, _ = timed(partial(model.fit, task.X, task.y))
            chances = model.predict_proba(task.X_test)[:, 1]
            area = average_precision_score(task.y_test, chances)
            results.append([area, np.log(log_loss(task.y_test, chances)), seconds])
    (area, loss, seconds), more = np.reshape(results, (-1, 2, 3)).mean(axis=0)
    detail = f"PR-AUC {area:.4f} to {more[0]:.4f}; {seconds:.1f} s to {more[2]:.1f} s"
    report("Log loss with a budget over that without", np.exp(more[1] - loss), detail)


def busy() -> None:
    """Fit emotions alone, and beside one busy process on each core. Sharing alone explains 2×."""
    ((_, task),) = tasks_of(["emotions"])
    fit = partial(AutoClassifier(verbose=False).fit, task.X, task.y)
    (alone,), spin = median_seconds(fit, rounds=5), [sys.executable, "-c", "while True: pass"]
    with ExitStack() as others:
        for _ in range(thread_count(-1)):
            others.callback(others.enter_context(subprocess.Popen(spin)).kill)
        (shared,) = median_seconds(fit, rounds=5)
    report("Time on busy cores over idle ones", shared / alone, f"{shared:.2f} s, {alone:.2f} s")


def booster() -> None:
    """Time the boosted trees beside scikit-learn's, each stopped early on five folds."""
    for name, task in tasks_of(TABLES, most_rows=6_000):
        encoder = TableEncoder(scale=False, sparse_output=False)
        X, X_test = encoder.fit_transform(task.X), encoder.transform(task.X_test)
        ours = AutoClassifier(models="boosted trees", verbose=False)
        seconds = median_seconds(
            partial(ours.fit, X, task.y), partial(_boosters, X, task.y), rounds=1
        )
        theirs = np.mean([peer.decision_function(X_test) for peer in _boosters(X, task.y)], axis=0)
        scores = [
            average_precision_score(task.y_test, s)
            for s in (ours.decision_function(X_test), theirs)
        ]
        detail = "{:.2f} s, {:.2f} s; PR-AUC {:.3f}, {:.3f}".format(*seconds, *scores)
        report(f"{name}, faster than scikit-learn's booster", seconds[1] / seconds[0], detail)


def _boosters(X: Any, y: Any) -> list[HistGradientBoostingClassifier]:
    """Fit one booster to each fold, with the settings that ours has on such tables."""
    trees = {
        "max_leaf_nodes": 10,
        "min_samples_leaf": 5,
        "max_features": 0.6,
        "l2_regularization": 1,
    }
    stopping = {"early_stopping": True, "n_iter_no_change": 40, "tol": 1e-4, "max_iter": 1_500}
    peer = HistGradientBoostingClassifier(learning_rate=0.04, random_state=0, **trees, **stopping)
    X = np.where(np.isnan(X).all(axis=0), 0, X)  # It refuses a column with no value.
    return [
        clone(peer).fit(X[train], y[train], X_val=X[held], y_val=y[held])
        for train, held in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    ]


def tasks_of(names: Iterable[str], most_rows: int | None = None) -> Iterator[tuple[str, Task]]:
    """Yield each named set of the catalogue, split into training and test rows."""
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            obtain(name, Path(folder))
            yield name, read_task(name, Path(folder), most_rows=most_rows)


def _run(tasks: Iterable[tuple[str, Task]], encoder: str | None = None) -> pd.DataFrame:
    results = []
    for name, task in tasks:
        results.append(pd.DataFrame(compare(task, encoder)).set_index("model"))
        print(results[-1].rename_axis(name).round(4).to_string(), flush=True)
    return pd.concat(results)


def _against_lightgbm(results: pd.DataFrame) -> None:
    means = results.groupby("model", sort=False).mean()
    print(means.rename_axis("mean").round(4).to_string())
    ours, peer = means.loc[DEFAULT], means.loc[_LIGHTGBM]
    gaps = results.loc[DEFAULT, "pr_auc"].to_numpy() - results.loc[_LIGHTGBM, "pr_auc"].to_numpy()
    detail = f"PR-AUC {gaps.mean():+.4f} on average and {gaps.min():+.4f} at worst"
    detail += f", Brier {ours['brier'] / peer['brier']:.3f}×"
    report("Time over cross-validated LightGBM's", ours["seconds"] / peer["seconds"], detail)


def _fit(n_rows: int) -> float:
    """Return the seconds to fit 40 numbers, with tails and gaps, and 10 categories of any size."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({f"n{i}": rng.standard_t(2 + i % 5, n_rows) for i in range(40)})
    logits = np.tanh(frame["n0"]) * np.tanh(frame["n1"]) * 2 + np.tanh(frame["n2"]) - 3
    frame.iloc[::7, :5] = np.nan
    for i, n_values in enumerate((2, 3, 4, 5, 8, 12, 20, 50, 500, 5_000)):
        codes = rng.integers(n_values, size=n_rows)
        frame[f"c{i}"] = pd.Categorical.from_codes(codes, [f"v{v}" for v in range(n_values)])
        logits += rng.normal(0, 0.3, n_values)[codes]
    y = logits + rng.logistic(size=n_rows) > 0
    model = AutoClassifier(verbose=False).fit(frame[:300], y[:300])
    return timed(partial(model.fit, frame, y))[0]


if __name__ == "__main__":
    run_parts(small, full, text, encoder, labels, scale, budget, spare, busy, booster)
