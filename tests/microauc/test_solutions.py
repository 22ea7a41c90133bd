"""The solvers' answers, against independent ones."""

import math

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

from skewfit import MicroAUCClassifier, imbalance, micro_auc_bound
from skewfit.losses import ReweightedLoss, UnivariateLoss
from skewfit.microauc import spaces
from skewfit.microauc.bounds import corollary
from skewfit.microauc.losses import LOSS_MODULES
from skewfit.microauc.problem import Labels
from skewfit.microauc.risks import risk_function
from skewfit.microauc.rows import SparseRows
from skewfit.microauc.spaces import LinearObjective, spectrum_of


def exact(**settings):
    fixed = {"weight_decay": 1e-3, "scale": None, "cv": None, "tol": 1e-8, "device": "cpu"}
    return MicroAUCClassifier(**fixed | settings)


def logistic_regressions(X, y, weight_decay, weights):
    C = 1 / (weight_decay * weights.sum() * y.shape[1] * math.log(2))
    return [
        LogisticRegression(C=C, tol=1e-8, max_iter=1000).fit(X, column, weights) for column in y.T
    ]


@pytest.mark.parametrize("shift", [0, 1], ids=["sparse", "dense"])
def test_the_univariate_linear_fit_is_logistic_regression(tagged, shift):
    X, y, weights = tagged[0] + shift, tagged[1], 1 + 2.5 * tagged[1][:, 0]
    expected = [m.decision_function(X) for m in logistic_regressions(X, y, 1e-3, weights)]
    ours = exact(loss="univariate").fit(X, y, weights)._scores(X)
    np.testing.assert_allclose(ours, np.transpose(expected), atol=0.02)


def test_the_fit_to_more_features_than_rows_is_logistic_regression_too():
    rng = np.random.default_rng(0)
    X = sparse.random_array((90, 400), density=0.05, format="csr", rng=rng)
    y, weights = X @ rng.normal(size=(400, 19)) > 1, rng.uniform(0.5, 2, 90)
    expected = [m.decision_function(X) for m in logistic_regressions(X, y, 1e-3, weights)]
    ours = exact(loss="univariate").fit(X, y, weights)._scores(X)
    np.testing.assert_allclose(ours, np.transpose(expected), atol=0.02)


@pytest.mark.parametrize("n_landmarks", [400, 60])
def test_the_laplace_models_norm_and_scores_are_those_that_it_was_trained_for(tagged, n_landmarks):
    # At a minimum, scaling the function changes the loss and the penalty by opposite amounts.
    X, y = tagged[0] + 1, tagged[1]
    model = exact(model="kernel", weight_decay=1e-4, n_landmarks=n_landmarks).fit(X, y)
    scores, bias = torch.tensor(model._scores(X), requires_grad=True), model.scorer_.bias
    LOSS_MODULES["pairwise"]()(scores, y).backward()
    pull = -(scores.grad.numpy() * (scores.detach().numpy() - bias)).sum()
    assert pull == pytest.approx(1e-4 * np.square(model.scorer_.label_norms()).sum(), rel=0.01)


def test_the_exact_kernel_fit_is_logistic_regression_on_the_kernels_root(tagged):
    X, y, *_ = tagged
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.05))
    root = vectors * np.sqrt(values.clip(0))
    peers = logistic_regressions(root, y, 1e-4, np.ones(len(y)))
    ours = exact(loss="univariate", model="kernel", gamma=0.05, weight_decay=1e-4).fit(X, y)
    expected = np.transpose([m.decision_function(root) for m in peers])
    np.testing.assert_allclose(ours._scores(X), expected, atol=0.02)
    norms = [np.linalg.norm(m.coef_) for m in peers]
    np.testing.assert_allclose(ours.scorer_.label_norms(), norms, rtol=0.01)


def test_the_pairwise_fit_is_where_the_all_pairs_gradient_vanishes(tagged):
    X, y = (torch.tensor(part[:150]) for part in tagged[:2])
    scorer = exact().fit(X.numpy(), y.numpy()).scorer_
    weights, bias = (
        torch.tensor(part).double().requires_grad_() for part in (scorer.weights, scorer.bias)
    )
    scores = (X - X.mean(dim=0)) @ weights + bias
    risk = torch.nn.functional.softplus(scores[y == 0] - scores[y == 1][:, None]).mean()
    (risk / math.log(2) + 1e-3 / 2 * weights.square().sum()).backward()
    assert max(weights.grad.abs().max(), bias.grad.abs().max()) < 1e-4


@pytest.mark.parametrize("base", ["logistic", "hinge"])
@pytest.mark.parametrize("loss", LOSS_MODULES)
@pytest.mark.parametrize("spread", [0.1, 100])
def test_recomputed_blocks_give_the_whole_matrixs_value_and_gradient(
    tagged, monkeypatch, loss, base, spread
):
    monkeypatch.setattr(spaces, "_BLOCK_ENTRIES", 700)
    monkeypatch.setattr(spaces, "_KEPT_ENTRIES", 0)
    X, y, *_ = tagged
    scaled = X / X.std(axis=0)
    rows = SparseRows(sparse.csr_array(scaled), scaled.mean(axis=0))
    point = spread * np.random.default_rng(0).normal(size=(31, 6))
    value, gradient = LinearObjective(
        rows, Labels(y == 1), risk_function(loss, base), spectrum_of(rows)
    )(point)

    point, gradient = torch.as_tensor(point).requires_grad_(), torch.as_tensor(gradient)
    scores = torch.tensor(StandardScaler().fit_transform(X)) @ point[:-1] + point[-1]
    expected = LOSS_MODULES[loss](base)(scores, y)
    expected.backward()
    assert value == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(gradient, point.grad, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("loss", LOSS_MODULES)
def test_the_bound_follows_the_papers_equations(tagged, loss):
    X, y, *_ = tagged
    model = exact(loss=loss).fit(X, y)
    W = np.vstack([model.scorer_.weights, model.scorer_.bias]).astype(float)
    features = np.hstack([X - X.mean(axis=0), np.ones((len(X), 1))])
    r, tau, rho = np.linalg.norm(features, axis=1).max(), imbalance(y).tau, 1 / math.log(2)
    margin = r * np.linalg.norm(W, axis=0).max() * (2 if loss == "pairwise" else 1)
    risk = LOSS_MODULES[loss]()(torch.tensor(features @ W), y).item()
    second = rho * r * np.linalg.norm(W) / math.sqrt(y.size) * math.sqrt(1 / tau)
    third = math.log2(1 + math.exp(margin)) * math.sqrt(math.log(40) / (2 * y.size) / tau)
    expected = {
        "pairwise": (risk, 4 * second, 3 * third),
        "univariate": (risk / tau, 2 * second / tau, 3 * third / tau),
        "reweighted": (risk, 4 * second, 6 * third),
    }[loss]
    bound = micro_auc_bound(model, X, y)
    assert (bound.empirical, bound.complexity, bound.confidence) == pytest.approx(expected, 1e-5)
    assert bound.total == pytest.approx(sum(expected), 1e-5)


def test_corollary_1_on_balanced_labels_the_univariate_losses_coincide():
    scores = torch.randn(50, 4, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    y = torch.arange(200).view(50, 4) % 2
    u1, u2 = UnivariateLoss()(scores, y).item(), ReweightedLoss()(scores, y).item()
    assert u2 == pytest.approx(2 * u1)
    shared = dict(lipschitz=1.4, radius=2, norm=3, worst_loss=5, n_entries=200, tau=0.5, delta=0.05)  # noqa: C408
    first, second = (
        corollary("univariate", risk=u1, **shared),
        corollary("reweighted", risk=u2, **shared),
    )
    assert first.total == pytest.approx(second.total)
    assert second.confidence == pytest.approx(6 * 5 * math.sqrt(math.log(40) / 200))


def test_a_network_has_no_bound(tagged):
    X, y, *_ = tagged
    with pytest.raises(ValueError, match="linear and kernel"):
        micro_auc_bound(exact(model="mlp", max_iter=1).fit(X, y), X, y)
