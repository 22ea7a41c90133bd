"""Our own backpropagation and optimisers, against torch's, and each trainer's code for a GPU."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_multilabel_classification
from torch import nn

from skewfit import MicroAUCClassifier, load_model, save_model
from skewfit.evaluation.folds import splits_of
from skewfit.microauc import BASES, LOSSES, perceptron
from skewfit.microauc.descent import Descent, Run
from skewfit.microauc.fitting import _device_for
from skewfit.microauc.problem import Labels, Problem
from skewfit.microauc.rows import DenseRows, SparseRows
from skewfit.microauc.spaces import FeatureSpace, RowSpace, Spectrum
from skewfit.microauc.stacked_objectives import StackedMinimizer
from skewfit.microauc.stacked_perceptron import StackedTrainer
from skewfit.progress import Progress

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = make_multilabel_classification(150, 40, length=6, random_state=0)


def as_module(scorer):
    layers = []
    for ours in scorer.layers:
        layers += [theirs := nn.Linear(*ours.weights.shape), nn.ReLU()]
        theirs.load_state_dict(
            {"weight": torch.tensor(ours.weights.T), "bias": torch.tensor(ours.bias)}
        )
    return nn.Sequential(*layers[:-1])


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("recipe", ["converged", "paper"])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_mlp_trains_as_a_torch_module_of_the_same_weights_does(
    loss, recipe, stored, monkeypatch
):
    monkeypatch.setattr(perceptron, "_DROPOUT", 0.0)
    settings = {"loss": loss, "recipe": recipe, "weight_decay": 0.05, "cv": None, "max_iter": 2}
    settings |= {"n_hidden": 8, "batch_size": 40, "device": "cpu", "random_state": 0}

    def fit(model, rate):
        return MicroAUCClassifier(model=model, learning_rate=rate, **settings).fit(stored(X), Y)

    start, ours = fit("mlp", 1e-12), fit("mlp", 0.01)
    theirs = fit(as_module(start.scorer_), 0.01)
    np.testing.assert_allclose(
        ours._scores(X), theirs._scores(X), atol=2e-3 * ours._scores(X).std()
    )
    assert np.abs(ours._scores(X) - start._scores(X)).max() > 0.01


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"base": "hinge"},
        {"model": "kernel"},
        {"model": "kernel", "n_landmarks": 50},
        {"model": "mlp", "max_iter": 1, "learning_rate": 0.001},
        {"model": "mlp", "recipe": "paper", "max_iter": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_fit_on_tensors_equals_one_on_arrays(device, settings, stored, monkeypatch, request):
    if device == "cuda":
        device = request.getfixturevalue("cuda")
    monkeypatch.setattr(perceptron, "_DROPOUT", 0.0)  # The devices draw different masks.
    if stored is sparse.csr_array:
        monkeypatch.setattr("skewfit.microauc.rows._MAX_DENSIFIED_ENTRIES", 0)
    model = MicroAUCClassifier(weight_decay=0.03, tol=1e-6, cv=2, device="cpu", random_state=0)
    rows, weights = stored(X + (stored is np.asarray)), 1 + Y[:, 0]
    expected = model.set_params(**settings).fit(rows, Y, weights).predict_proba(rows)
    monkeypatch.setattr("skewfit.microauc.fitting._device_for", lambda *_: torch.device(device))
    np.testing.assert_allclose(model.fit(rows, Y, weights).predict_proba(rows), expected, atol=0.02)


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "reweighted"},
        {"model": "kernel", "gamma": 0.01},
        {"model": "mlp", "max_iter": 3, "learning_rate": 0.002, "batch_size": 50},
        {"recipe": "paper", "max_iter": 5, "batch_size": 50},
    ],
    ids=str,
)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_stacked_search_validates_as_sequential_search(device, settings, monkeypatch, request):
    if device == "cuda":
        device = request.getfixturevalue("cuda")
    monkeypatch.setattr(perceptron, "_DROPOUT", 0.0)
    indices = np.arange(150)
    # The first split has fewer batches than the others.
    splits = [(indices[:stop], indices[stop:]) for stop in (50, 91, 100)]
    model = MicroAUCClassifier(cv=splits, tol=1e-6, device="cpu", random_state=0, **settings)
    expected = clone(model).fit(X, Y)
    monkeypatch.setattr("skewfit.microauc.fitting._device_for", lambda *_: torch.device(device))
    model.fit(X, Y)
    assert model.validation_score_ == pytest.approx(expected.validation_score_, abs=1e-3)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=0.02)


@pytest.mark.parametrize("model", ["linear", "kernel", "mlp"])
def test_cuda_fit_is_deterministic(cuda, model):
    estimator = MicroAUCClassifier(model=model, cv=2, max_iter=5, device=cuda, random_state=0)
    first, second = (estimator.fit(X, Y).decision_function(X) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_fit_moves_to_cpu_if_scores_exceed_gpu_memory(pretend_gpu):
    pretend_gpu.setattr("skewfit.microauc.fitting.get_free_memory", lambda _: 1000)
    with pytest.warns(UserWarning, match="runs on the CPU"):
        assert _device_for(MicroAUCClassifier(device="cuda"), X, 5, 1) == "cpu"


def test_auto_leaves_the_gpu_to_fits_that_gain_from_it(pretend_gpu):
    pretend_gpu.setattr("skewfit.microauc.fitting.get_free_memory", lambda _: 10**11)

    def device(n_rows, **settings):
        return str(_device_for(MicroAUCClassifier(**settings), np.empty((n_rows, 100)), 100, 1))

    assert [device(1_000, model=model) for model in ("linear", "kernel", "mlp")] == ["cpu"] * 3
    assert device(10_000, model="kernel") == device(100_000) == device(10, device="cuda") == "cuda"


def test_a_model_that_is_trained_on_cuda_is_saved_for_a_cpu(cuda, tmp_path):
    model = MicroAUCClassifier(model="mlp", weight_decay=0.01, cv=None, max_iter=3, device=cuda)
    save_model(model.fit(X, Y), tmp_path / "model")
    loaded = load_model(tmp_path / "model").set_params(device="cpu")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_sparse_rows_are_densified_only_on_an_accelerator():
    rows = SparseRows(sparse.csr_array(X), X.mean(axis=0))
    assert isinstance(rows.to(torch.device("meta"), "float32"), DenseRows)
    on_cpu = rows.to(torch.device("cpu"), "float64")
    assert isinstance(on_cpu, SparseRows)
    np.testing.assert_allclose(on_cpu.take_dense(torch.arange(len(X))), X - X.mean(axis=0))


def make_meta_problem(loss, base, container):
    rows = SparseRows(sparse.csr_array(X), X.mean(axis=0)) if container == "csr" else DenseRows(X)
    splits = splits_of(np.arange(len(X)) % 3)
    return Problem(
        rows=rows,
        labels=Labels(Y == 1),
        splits=splits,
        loss=loss,
        base=base,
        weight_decay=None,
        max_iter=10,
        tol=1e-3,
        device=torch.device("meta"),
        seed=0,
        progress=Progress(),
        deadline=np.inf,
    )


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.usefixtures("skip_kernel_launches")
class TestStepReadsNoValue:
    """A meta tensor has no values, so a step that would wait for a GPU raises."""

    @pytest.mark.parametrize("is_row_space", [False, True])
    def test_lbfgs_step(self, loss, base, is_row_space, monkeypatch):
        problem = make_meta_problem(loss, base, "dense")
        rows = problem.working_rows()
        monkeypatch.setattr(Spectrum, "typical_power", 1.0)  # It is read once, before any step.
        space = FeatureSpace(problem, rows, Spectrum(rows.column_power(), rows.gram()))
        if is_row_space:
            space = RowSpace(problem, rows.inner_products(rows).matmul, 1.0)
        minimizer = StackedMinimizer(problem, space, [split.train for split in problem.splits])
        optimizer = minimizer.build_optimizer([space.origin()] * 3, [0.1, 0.01], 1e-3, memory=4)
        optimizer.take_step()
        assert optimizer._points.shape == (6, *space.origin().shape)

    @pytest.mark.parametrize("container", ["dense", "csr"])
    @pytest.mark.parametrize("is_papers", [False, True])
    def test_mlp_step(self, loss, base, is_papers, container, monkeypatch):
        monkeypatch.setattr("skewfit.microauc.rows._MAX_DENSIFIED_ENTRIES", 0)
        problem = make_meta_problem(loss, base, container)
        descent = Descent(partial(perceptron.Layers, [8, 8]), is_papers, 0.01, batch_size=50)
        rows = problem.working_rows()
        runs = [Run(problem, descent, rows, split.train, 0.1) for split in problem.splits]
        StackedTrainer(problem, descent, runs).take_step()
        assert all(run.network.weights.is_meta for run in runs)
