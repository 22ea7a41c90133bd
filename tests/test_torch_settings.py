"""Fits neither depend on torch's global state nor change it."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.datasets import make_multilabel_classification
from torch import nn

from skewfit import ContextSVC, MicroAUCClassifier
from skewfit.randomness import OwnGenerator

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = make_multilabel_classification(120, 12, random_state=0)
NETWORK = {"weight_decay": 0.3, "cv": None, "max_iter": 3}


class Noisy(nn.Linear):
    def forward(self, rows):
        return super().forward(rows + torch.randn_like(rows) if self.training else rows)


def scores(model, rows=X, **settings):
    estimator = MicroAUCClassifier(model=model, n_hidden=16, device="cpu", random_state=0)
    return estimator.set_params(**settings).fit(rows, Y).decision_function(rows)


def test_an_own_generator_draws_what_the_seeded_global_one_would():
    def draw():
        network = nn.Sequential(nn.Conv1d(2, 3, 2), nn.Dropout(0.4), nn.Linear(4, 9))
        nn.init.kaiming_normal_(network[0].weight)
        return network(torch.ones(2, 5))

    with torch.random.fork_rng([]):
        state = torch.manual_seed(7).get_state()
        with OwnGenerator(7):
            ours = draw()
        assert torch.equal(torch.get_rng_state(), state)
        torch.testing.assert_close(ours, draw(), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mlp", Noisy(12, 5)], ids=["mlp", "own module"])
def test_seeded_fits_in_two_threads_equal_a_fit_alone(model):
    fit = partial(scores, model, **NETWORK)
    with ThreadPoolExecutor(2) as pool:
        together = [pool.submit(fit) for _ in range(4)]
    for future in together:
        np.testing.assert_allclose(future.result(), fit(), atol=1e-5)


@pytest.mark.slow
def test_a_fit_shares_no_random_numbers_with_the_users_own_thread():
    drawn = []
    with ThreadPoolExecutor(1) as pool, torch.random.fork_rng([]):
        torch.manual_seed(1)
        future = pool.submit(scores, "mlp", **NETWORK)
        while not future.done():
            drawn.append(torch.rand(1).item())
        torch.manual_seed(1)
        assert drawn == [torch.rand(1).item() for _ in drawn]
    np.testing.assert_allclose(future.result(), scores("mlp", **NETWORK), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["mlp", Noisy(12, 5)], ids=["mlp", "own module"])
def test_a_fit_on_the_cpu_seeds_no_gpu(model, monkeypatch):
    seeds = []
    for name in ("manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, seeds.append)
    scores(model, **NETWORK)
    assert not seeds


@pytest.mark.slow
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "settings",
    [
        {"model": "linear"},
        {"model": "linear", "loss": "reweighted", "base": "hinge"},
        {"model": "linear", "recipe": "paper", **NETWORK},
        {"model": "kernel"},
        {"model": "mlp", **NETWORK},
        {"model": nn.Linear(12, 5), **NETWORK},
    ],
    ids=["linear", "hinge", "paper", "kernel", "mlp", "own module"],
)
def test_the_default_dtype_changes_no_fit(settings, stored, request):
    expected = scores(rows=stored(X), **settings)
    request.getfixturevalue("default_float64")
    np.testing.assert_allclose(scores(rows=stored(X), **settings), expected, atol=1e-4)


@pytest.mark.slow
def test_the_default_dtype_changes_no_svm(request):
    model = ContextSVC(backend="torch", n_trials=0, device="cpu")
    expected = model.fit(X, Y[:, 0]).decision_function(X)
    request.getfixturevalue("default_float64")
    np.testing.assert_array_equal(model.fit(X, Y[:, 0]).decision_function(X), expected)
