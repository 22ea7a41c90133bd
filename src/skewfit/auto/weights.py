"""The weights of a blend's candidates."""

import numpy as np
from scipy import optimize

from skewfit.evaluation.folds import Validation
from skewfit.models.arrays import Matrix

_PULL_TO_EQUAL_WEIGHTS = 5.0  # In units of one row's log loss. It decides where rows are few.
_LEAST_WEIGHT = 0.05


def blend_weights(validation: Validation) -> Matrix:
    """Return the shares of the candidates whose mean probability has the least log loss.

    A candidate with a small share adds nothing that is worth its time to predict, and gets 0.
    """
    (_, y, weights, probabilities), targets = validation, validation.targets
    if y.ndim == 2:
        likelihoods = np.where(targets, probabilities, 1 - probabilities).reshape(
            len(probabilities), -1
        )
        weights = weights.repeat(targets.shape[1])
    else:
        likelihoods = probabilities[:, targets]
    shares, used = np.zeros(len(likelihoods)), np.arange(len(likelihoods))
    while (found := _best_mixture(likelihoods[used], weights)).min() < _LEAST_WEIGHT:
        used = np.delete(used, found.argmin())
    shares[used] = found
    return shares


def _best_mixture(likelihoods: Matrix, weights: Matrix) -> Matrix:
    equal, scale = np.full(len(likelihoods), 1 / len(likelihoods)), weights.sum() or 1

    def log_loss(amounts: Matrix) -> tuple[float, Matrix]:
        shares = amounts / amounts.sum()
        mixture, pull = shares @ likelihoods + 1e-6, _PULL_TO_EQUAL_WEIGHTS * (shares - equal)
        gradient = 2 * pull - likelihoods @ (weights / mixture)
        loss = pull @ (shares - equal) - weights @ np.log(mixture)
        return loss / scale, (gradient - gradient @ shares) / amounts.sum() / scale

    bounds = [(1e-6, None)] * len(equal)
    amounts = optimize.minimize(log_loss, equal, jac=True, bounds=bounds, tol=1e-10).x
    return amounts / amounts.sum()
