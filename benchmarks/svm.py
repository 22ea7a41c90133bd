"""ContextSVC beside scikit-learn's SVC, ThunderSVM and scikit-learn-intelex.

It needs the `thundersvm` and `benchmarks` extras.
"""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler, normalize

from benchmarks.measure import in_fresh_process, median_seconds, report, run_parts, timed
from skewfit import ContextSVC
from skewfit.catalogue.sources import fetch_parts

_SETTING: dict[str, Any] = {"kernel": "rbf", "C": 5, "gamma": 10}
_PEERS = {
    "scikit-learn": ("sklearn.svm", {"cache_size": 1000}),
    "thundersvm-cpu": ("thundersvm", {}),
    "scikit-learn-intelex": ("sklearnex.svm", {"cache_size": 1000}),
}
_TEST_ROWS = 30_000
_GRID_ROWS = 6_000


def tuned() -> None:
    """Time the defaults, search included, against a 3 × 3 grid search and its refit."""
    totals = dict.fromkeys(("ours", "scikit-learn", "scikit-learn-intelex"), 0.0)
    for name in ("a7a", "cod-rna", "letter", "pendigits"):
        train, test = fetch_parts(name).values()
        X, X_test, model = train.X.toarray(), test.X.toarray(), ContextSVC(random_state=0)
        (ours,) = median_seconds(partial(model.fit, X, train.y), rounds=3)
        totals["ours"] += ours
        print(f"{name}: {ours:.2f} s, test accuracy {model.score(X_test, test.y):.2%}")
        if not np.isin(X, (0, 1)).all():  # Standardising would magnify rare 0/1 features.
            scaler = StandardScaler().fit(X)
            X, X_test = scaler.transform(X), scaler.transform(X_test)
        some = np.random.default_rng(0).permutation(len(test.y))[:_TEST_ROWS]
        for peer in list(totals)[1:]:
            _grid_search(peer, X[:: len(X) // 600], train.y[:: len(X) // 600])  # Start its workers.
            seconds, svc = timed(partial(_grid_search, peer, X, train.y))
            totals[peer] += seconds
            detail = f"{seconds:.1f} s, test accuracy {svc.score(X_test[some], test.y[some]):.2%}"
            report(f"  speed-up over a grid on {peer}", seconds / ours, detail)
    ours = totals.pop("ours")
    for peer, seconds in totals.items():
        report(f"All four, speed-up over {peer}", seconds / ours, f"{ours:.1f} s, {seconds:.0f} s")


def fixed() -> None:
    """Time fitting and predicting at one fixed setting, on rows of unit length.

    Our time includes clustering. All are given dense rows, which suit the peers.
    """
    for name, k in (("a7a", 10), ("cod-rna", 30), ("letter", 10)):
        train, test = fetch_parts(name).values()
        some = np.random.default_rng(0).permutation(len(test.y))[:_TEST_ROWS]
        X, X_test = normalize(train.X).toarray(), normalize(test.X[some]).toarray()
        peers = {}
        for peer, (module, options) in _PEERS.items():
            svc = import_module(module).SVC(**_SETTING, **options)
            svc.fit(X[:: len(X) // 300], train.y[:: len(X) // 300])  # Load its libraries first.
            peers[peer] = timed(partial(svc.fit, X, train.y))
        fastest = min(peers, key=lambda peer: peers[peer][0])
        peer_fit, svc = peers[fastest]

        model = ContextSVC(n_subproblems=k, n_trials=0, scale=None, random_state=0, **_SETTING)
        (fit,) = median_seconds(partial(model.fit, X, train.y), rounds=5)
        predict, peer_predict = median_seconds(
            partial(model.predict, X_test), partial(svc.predict, X_test), rounds=3
        )
        ours, theirs = (np.mean(m.predict(X_test) == test.y[some]) for m in (model, svc))
        others = ", ".join(f"{peer} {seconds:.1f} s" for peer, (seconds, _) in peers.items())
        report(
            f"{name}, k = {k}: fit, speed-up over {fastest}",
            peer_fit / fit,
            f"{fit:.2f} s; {others}",
        )
        detail = f"{predict:.2f} s against {peer_predict:.2f} s; "
        detail += f"accuracy {ours:.2%} against {theirs:.2%}"
        report("  predict", peer_predict / predict, detail)


def scale() -> None:
    """Compare the default fit's time and memory on 100,000 and a million rows of 20 features."""
    runs = [in_fresh_process(partial(_large_fit, rows)) for rows in (100_000, 1_000_000)]
    ((few_seconds, _), few_gb), ((seconds, accuracy), gb) = runs
    detail = f"{few_seconds:.1f} s to {seconds:.1f} s; accuracy {accuracy:.1%}"
    report("100,000 to 1,000,000 rows, time", seconds / few_seconds, detail)
    report("100,000 to 1,000,000 rows, peak memory", gb / few_gb, f"{few_gb:.1f} GB to {gb:.1f} GB")


def _grid_search(peer: str, X: Any, y: Any) -> Any:
    module, options = _PEERS[peer]
    svc = import_module(module).SVC(**options)
    grid = {"C": [1, 10, 100], "gamma": np.array([0.3, 1, 3]) / X.var(axis=0).sum()}
    rows = np.random.default_rng(0).permutation(len(y))[:_GRID_ROWS]
    search = GridSearchCV(svc, grid, cv=3, n_jobs=-1, refit=False).fit(X[rows], y[rows])
    return svc.set_params(**search.best_params_).fit(X, y)


def _large_fit(n_rows: int) -> tuple[float, float]:
    X, y = make_classification(n_rows + 10_000, 20, n_informative=10, random_state=0)
    model = ContextSVC(verbose=False, random_state=0).fit(X[:100], y[:100])  # Load the solver.
    seconds, _ = timed(partial(model.fit, X[:n_rows], y[:n_rows]))
    return seconds, model.score(X[n_rows:], y[n_rows:])


if __name__ == "__main__":
    run_parts(tuned, fixed, scale)
