"""The SVMs to compare with. The ensembles share our solver and kernel code, so times are fair."""

from functools import partial
from typing import Any, Self

import numpy as np
from joblib import parallel_config
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.svm import SVC

from skewfit.device import cuda_device
from skewfit.evaluation.target import Target
from skewfit.models.tabular.kernels import Kernel
from skewfit.scaling import fit_scaler
from skewfit.svm.backends import choose_backend, train_machine
from skewfit.svm.backends.libsvm import dual_of
from skewfit.svm.baselines import PairwiseVote, VotingEnsemble
from skewfit.svm.setting import Setting, default_gamma
from skewfit.workers import single_threaded


class SingleSVC(ClassifierMixin, BaseEstimator):
    """One RBF SVM on scaled rows, in the form that scikit-learn's ensembles can hold."""

    def __init__(
        self, *, C: float, gamma: float, backend: str, device: str, random_state: Any = None
    ) -> None:
        self.C = C
        self.gamma = gamma
        self.backend = backend
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        backend = choose_backend(self.backend, self.device, None, len(y))
        rows, weights = np.arange(len(y)), np.ones(len(y))
        if sample_weight is not None:
            shares = sample_weight / sample_weight.sum()
            if self.backend != "thundersvm":
                # Boosting's weights sum to 1. Left so, they would divide C by the number of rows.
                rows = np.flatnonzero(shares)
                weights = len(y) * shares[rows]
            else:
                rows = np.random.default_rng(self.random_state).choice(rows, len(y), p=shares)
        setting = Setting("rbf", self.C, self.gamma)
        self.machine_ = train_machine(backend, X[rows], codes[rows], weights, setting)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        device = cuda_device(self.device, required=False)
        return self.classes_[self.machine_.margins(X, len(self.classes_), device).argmax(axis=1)]


def fit_ensemble(
    X: Any,
    y: Any,
    *,
    kind: str,
    n_estimators: int,
    C: float,
    gamma: float,
    scale: str | None = None,
    backend: str = "auto",
    device: str = "auto",
    n_jobs: int | None = -1,
    random_state: int | None = None,
) -> VotingEnsemble:
    """Fit SVMs by "bagging", or by "adaboost" (SAMME, which stops if an SVM makes no error)."""
    single = SingleSVC(C=C, gamma=gamma, backend=backend, device=device)
    build = partial(BaggingClassifier, n_jobs=n_jobs) if kind == "bagging" else AdaBoostClassifier
    ensemble = build(single, n_estimators=n_estimators, random_state=random_state)
    scaler = fit_scaler(X, scale)
    with single_threaded(), parallel_config(backend="threading"):
        ensemble.fit(scaler.transform(X), y)
    machines = [member.machine_ for member in ensemble.estimators_]
    votes = getattr(ensemble, "estimator_weights_", np.ones(n_estimators))
    arguments = {"kind": kind, "C": C, "gamma": gamma, "device": device}
    return VotingEnsemble(
        arguments, X.shape[1], Target.of(y), scaler, machines, votes, machines[0].backend
    )


def fit_grid(
    X: Any,
    y: Any,
    *,
    C: list[float],
    gamma: list[float],
    max_rows: int,
    n_jobs: int,
    random_state: int,
) -> PairwiseVote:
    """Fit scikit-learn's SVC as a careful user would: scaled, and tuned by a grid search.

    The grid is scored on a third of at most `max_rows` rows, and the best is refitted on all.
    `gamma` is in multiples of one over the total variance.
    """
    scaler, n_features = fit_scaler(X, "auto"), X.shape[1]
    X, third = scaler.transform(X), min(len(y), max_rows) // 3
    search = GridSearchCV(
        SVC(cache_size=1000),
        {"C": C, "gamma": np.multiply(gamma, default_gamma(X))},
        cv=ShuffleSplit(1, test_size=third, train_size=2 * third, random_state=random_state),
        n_jobs=n_jobs,
    )
    if sparse.issparse(X):
        X.indices, X.indptr = sparse.safely_cast_index_arrays(X, np.int32)
    with single_threaded(), parallel_config(backend="threading"):
        svc = search.fit(X, y).best_estimator_
    kernel, arguments = Kernel("rbf", float(svc.gamma), 3, 0.0), {"C": C, "gamma": gamma}
    return PairwiseVote(
        arguments, n_features, Target.of(y), scaler, kernel, dual_of(svc), X[svc.support_]
    )
