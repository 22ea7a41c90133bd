"""Cluster one data set, and fit and validate each method on its training rows."""

import time
from typing import Any, NamedTuple

import numpy as np

from skewfit.cluster import on_cluster
from skewfit.evaluation.folds import hold_out
from skewfit.io.dataset import Dataset
from skewfit.models.format import archive
from skewfit.scaling import fit_scaler
from skewfit.svm.estimator import ContextSVC
from skewfit.svm.partition import find_centres
from skewfit.workers import single_threaded
from stages.common import INTERIM, MODELS, read_json, results_path, run_step, write_json
from stages.prepared import read_part
from stages.svm.baselines import fit_ensemble, fit_grid
from stages.svm.params import PerMethod, SvmParams

_TUNED = ("tuned", "tpe", "grid")


class Fitted(NamedTuple):
    """A model, with the time that it took to fit."""

    model: Any
    seconds: float
    k: int | None = None
    """The number of subproblems that was asked for, where a method has a model for each."""


def cluster(dataset: str) -> None:
    """Find and store the centres of the subproblems, for each k."""
    params = SvmParams.read()
    X = read_part(dataset, "train").X
    X = fit_scaler(X, params.svm.fixed.scale).transform(X)
    centres: dict[str, Any] = {}
    seconds = []
    with single_threaded():
        for k in sorted({*params.svm.sweep_k, params.svm.per_dataset[dataset].k}):
            start = time.perf_counter()
            centres[str(k)] = find_centres(X, k, params.seed)
            seconds.append(time.perf_counter() - start)
    (MODELS / dataset).mkdir(parents=True, exist_ok=True)
    np.savez(MODELS / dataset / "centres.npz", **centres, seconds=seconds)


def fixed() -> None:
    """Write the part of `svm.fixed` that each method uses, so that the others need not rerun."""
    setting = SvmParams.read().svm.fixed.model_dump()
    for method in PerMethod.model_fields:
        write_json(INTERIM / "svm.fixed" / f"{method}.json", {} if method in _TUNED else setting)


def train(dataset: str, method: str) -> None:
    """Fit, time and store one method's model. "subproblems" has one for each k."""
    params, data = SvmParams.read(), read_part(dataset, "train")
    folder, listing = MODELS / dataset / method, {}
    clusterings = _load_clusterings(dataset) if method == "subproblems" else {None: (None, 0.0)}
    _load_the_solver()
    with on_cluster(params.dask_scheduler):
        for k, (centres, seconds) in clusterings.items():
            start = time.perf_counter()
            model = _fit(params, method, data, centres=centres)
            name = "model.skewfit" if k is None else f"k{k}.skewfit"
            listing[name] = {"seconds": seconds + time.perf_counter() - start, "k": k}
            archive.write(model, folder / name)
    write_json(folder / "fits.json", listing)


def validate(dataset: str, method: str) -> None:
    """Score a method on a third of the training rows, after fitting it to the rest."""
    params, data = SvmParams.read(), read_part(dataset, "train")
    train, held_out = map(data.take, hold_out(data.y, 1 / 3, params.seed, data.groups))
    k = params.svm.per_dataset[dataset].k if method == "subproblems" else 1
    with on_cluster(params.dask_scheduler):
        model = _fit(params, method, train, k)
    accuracy = model.score(held_out.X, held_out.y)
    write_json(results_path("svm", dataset, f"validation-{method}"), accuracy)


def load_models(dataset: str, method: str) -> list[Fitted]:
    """Return the models that `train` stored."""
    folder = MODELS / dataset / method
    listing = read_json(folder / "fits.json")
    return [Fitted(archive.read(folder / name), **about) for name, about in listing.items()]


def _load_clusterings(dataset: str) -> dict[int | None, tuple[Any, float]]:
    """Return each k's centres, and the seconds that they took to find."""
    with np.load(MODELS / dataset / "centres.npz") as stored:
        arrays = dict(stored)
    seconds = arrays.pop("seconds").tolist()
    return {int(k): (arrays[k], spent) for k, spent in zip(arrays, seconds, strict=True)}


def _load_the_solver() -> None:
    """Fit two rows, so that no method's time includes loading or compiling the solver."""
    ContextSVC(device="cpu", verbose=False).fit([[0], [1]], [0, 1])


def _fit(params: SvmParams, method: str, data: Dataset, k: int = 1, centres: Any = None) -> Any:
    """Fit the model behind a method's name. `k` or `centres` divides it at the fixed setting."""
    own = getattr(params.svm.per_method, method).model_dump()
    own |= {"n_jobs": params.n_jobs, "random_state": params.seed}
    if method == "grid":
        return fit_grid(data.X, data.y, **own)
    own |= {"backend": params.svm.backend, "device": params.device}
    if method in _TUNED:
        return ContextSVC(**own).fit(data.X, data.y)
    own |= params.svm.fixed.model_dump()
    if method in ("bagging", "adaboost"):
        return fit_ensemble(data.X, data.y, kind=method, **own)
    model = ContextSVC(n_subproblems=k, n_trials=0, kernel="rbf", **own)
    return model.fit(data.X, data.y, centres=centres)


if __name__ == "__main__":
    run_step(cluster, fixed, train, validate)
