"""The fitted baselines of the SVM study, which predict by a vote."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from skewfit.classifier import Classifier
from skewfit.device import cuda_device
from skewfit.evaluation.target import Target
from skewfit.models.arrays import Matrix
from skewfit.models.tabular.kernels import Kernel, kernel_times
from skewfit.models.tabular.scaling import Scaler
from skewfit.models.tabular.svm import Dual, Machine


@dataclass(eq=False)
class _Voting(Classifier):
    """SVMs whose votes for each class are its margin. They give no probabilities."""

    arguments: dict[str, Any]
    n_features_in_: int
    target_: Target
    scaler_: Scaler
    _has_probabilities = False
    _allows_nan = True

    @abstractmethod
    def _votes(self, X: Any) -> Matrix: ...

    def _margins(self, features: Any) -> Matrix:
        votes = self._votes(self.scaler_.transform(features))
        return votes[:, 1] - votes[:, 0] if self.target_.task == "binary" else votes


@dataclass(eq=False)
class VotingEnsemble(_Voting):
    """Bagged or boosted SVMs, each with a weighted vote."""

    machines_: list[Machine]
    votes_: Matrix
    backend_: str

    def _votes(self, X: Any) -> Matrix:
        device = cuda_device(self.arguments["device"], required=False)
        rows, tally = np.arange(X.shape[0]), np.zeros((X.shape[0], len(self.classes_)))
        # Boosting may have stopped before it used all of its votes.
        for machine, vote in zip(self.machines_, self.votes_, strict=False):
            tally[rows, machine.margins(X, len(self.classes_), device).argmax(axis=1)] += vote
        return tally


@dataclass(eq=False)
class PairwiseVote(_Voting):
    """A fitted scikit-learn SVC, in which each pair of classes has a vote."""

    kernel_: Kernel
    dual_: Dual
    vectors_: Any
    backend_ = "libsvm"

    def _votes(self, X: Any) -> Matrix:
        decisions = kernel_times(self.kernel_, X, self.vectors_, self.dual_.pair_weights())
        winners = np.where(decisions + self.dual_.intercepts > 0, *self.dual_.pairs)
        return (
            np.column_stack([(winners == c).sum(axis=1) for c in range(len(self.classes_))]) * 1.0
        )
