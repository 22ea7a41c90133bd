"""The Triton SMO solver against LIBSVM, and the searches that it serves against the CPU's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_classification
from sklearn.metrics import pairwise_distances

from skewfit import ContextSVC
from skewfit.models.tabular import kernels
from skewfit.models.tabular.svm import nearest_centres
from skewfit.svm import scheduling
from skewfit.svm.backends import SolverTask, dual_problems, torch_solver
from skewfit.svm.backends.task_batch import TaskBatch
from skewfit.svm.metric_learning import learn_metrics
from skewfit.svm.partition import find_centres
from skewfit.svm.setting import LOSSES, Setting
from tests.svm.test_backends import libsvms_decisions, reference_kernel

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")
SETTING = Setting("rbf", C=2.0, gamma=0.1, degree=2, coef0=1.0)


def make_task(setting, n_rows=36, n_classes=2, max_iter=10**6):
    X, y = make_classification(n_rows, 6, n_informative=4, n_classes=n_classes, random_state=0)
    order = y.argsort()
    weights = np.random.default_rng(0).uniform(0.5, 2, (1, n_rows))
    return SolverTask(X[order], y[order], setting.C * weights, setting, 1e-3, max_iter)


def assert_equals_libsvm(task, dual):
    actual = dual.weigh(reference_kernel(task.setting, task.X)) + dual.intercepts
    expected = libsvms_decisions(task.setting, task.X, task.y, task.costs[0] / task.setting.C)
    assert dual.converged
    np.testing.assert_allclose(actual, expected, atol=0.01)


@pytest.fixture
def batch_sizes(monkeypatch):
    """The number of tasks in each batch that is built."""
    sizes = []

    def build_batch(tasks, device):
        sizes.append(len(tasks))
        return TaskBatch(tasks, device)

    monkeypatch.setattr(torch_solver, "TaskBatch", build_batch)
    return sizes


@pytest.mark.slow
@pytest.mark.parametrize("working_set_size", [16, 4096])
def test_mixed_batch_equals_libsvm(triton_device, working_set_size, monkeypatch):
    monkeypatch.setattr(dual_problems, "MAX_WORKING_SET_SIZE", working_set_size)
    tasks = [
        make_task(SETTING),
        make_task(replace(SETTING, C=0.01), n_rows=25),
        make_task(replace(SETTING, kernel="laplace", loss="squared_hinge"), n_classes=3),
        make_task(replace(SETTING, kernel="linear", C=0.1), n_rows=20),
        make_task(replace(SETTING, kernel="poly", C=0.1, loss="squared_hinge")),
    ]
    batch = TaskBatch(tasks, torch.device(triton_device))
    for index, task in enumerate(tasks):
        assert_equals_libsvm(task, batch.get_dual(index))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("n_rows", [900, 3000, 5000])
def test_large_cuda_problem_equals_libsvm_and_is_deterministic(physical_gpu, n_rows, loss):
    task = make_task(replace(SETTING, C=10.0, loss=loss), n_rows)
    first, second = (TaskBatch([task], torch.device("cuda")).get_dual(0) for _ in range(2))
    np.testing.assert_array_equal(first.coefficients, second.coefficients)
    assert_equals_libsvm(task, first)


def test_warm_start_needs_fewer_steps(triton_device):
    task = make_task(SETTING)
    wider_task = replace(task, costs=1.02 * task.costs, setting=replace(SETTING, C=2.04))
    warm, cold = (TaskBatch([each], torch.device(triton_device)) for each in (task, wider_task))
    warm.get_dual(0)
    cold.get_dual(0)
    problems = replace(warm._problems, lower=cold._problems.lower, upper=cold._problems.upper)
    problems.step_counts.zero_()
    assert not problems.check_optimality().is_optimal
    problems.run_round()
    assert problems.check_optimality().is_optimal
    assert problems.step_counts < cold._problems.step_counts
    torch.testing.assert_close(problems.beta, cold._problems.beta, rtol=0, atol=0.05)


def test_residuals_are_exact_and_step_limit_is_reported(triton_device):
    task = make_task(replace(SETTING, loss="squared_hinge"), max_iter=5)
    batch = TaskBatch([task], torch.device(triton_device))
    assert not batch.get_dual(0).converged
    problems = batch._problems
    matrix = problems.kernel_values.view(36, 36).double() + problems.ridge[0].diag()
    signs = torch.as_tensor(1.0 - 2 * task.y, device=triton_device)
    assert problems.step_counts == 5
    assert problems.beta.sum().abs() < 1e-12
    expected = signs - problems.beta[0] @ matrix
    torch.testing.assert_close(problems.residuals[0], expected, rtol=0, atol=1e-12)


def test_fold_without_a_class_predicts_the_other_class(triton_device):
    task = make_task(SETTING, n_rows=10)
    task = replace(task, costs=np.array([task.y == 0, task.y == 1], dtype=float))
    batch = TaskBatch([task], torch.device(triton_device))
    margins, converged = batch.compute_margins(0, range(2), n_classes=2)
    assert converged
    assert [each.argmax(axis=1).tolist() for each in margins] == [[0] * 10, [1] * 10]


@pytest.mark.parametrize("loss", LOSSES)
def test_margins_of_each_model_equal_libsvm(batch_device, loss):
    task = make_task(replace(SETTING, loss=loss), n_rows=120)
    is_training = np.arange(120) % 3 != [[0], [1]]
    costs = np.concatenate([C * is_training * task.costs for C in (0.1, 5)])
    batch = TaskBatch([replace(task, costs=costs)], torch.device(batch_device))
    margins, converged = batch.compute_margins(0, range(1, 4), n_classes=2)
    assert converged
    for model_costs, actual in zip(costs[1:], margins, strict=True):
        used = model_costs > 0
        weights = model_costs[used] / SETTING.C
        expected = libsvms_decisions(task.setting, task.X[used], task.y[used], weights)
        np.testing.assert_allclose(actual[used, :1], expected, atol=0.01)


def test_batches_are_sized_by_free_memory(batch_device, batch_sizes, monkeypatch):
    X, y = make_classification(600, 6, random_state=0)
    options = {"n_subproblems": 6, "overlap": 0, "n_trials": 0, "random_state": 0}
    model = ContextSVC(backend="torch", device=batch_device, **options)
    expected = model.fit(X, y).decision_function(X)
    for free_bytes, solver in ((300_000, "torch"), (1_000, "native")):
        monkeypatch.setattr(torch_solver, "get_free_memory", lambda _, free=free_bytes: free)
        np.testing.assert_allclose(model.fit(X, y).decision_function(X), expected, atol=0.01)
        assert model.backend_ == solver
    assert batch_sizes[0] == sum(batch_sizes[1:]) == 6
    assert max(batch_sizes[1:]) < 6


def test_batches_are_limited_by_host_memory(batch_device, batch_sizes, monkeypatch):
    monkeypatch.setattr(scheduling, "_MAX_BATCH_VALUES", 2_000)
    X, y = make_classification(600, 6, random_state=0)
    options = {"n_subproblems": 6, "n_trials": 0, "random_state": 0}
    model = ContextSVC(backend="torch", device=batch_device, **options).fit(X, y)
    assert model.score(X, y) > 0.9
    assert (len(batch_sizes), sum(batch_sizes)) == (2, 6)


@pytest.mark.slow
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_default_search_uses_one_batch_and_matches_cpu(
    batch_device, batch_sizes, n_classes, container
):
    X, y = make_classification(1400, 8, n_informative=5, n_classes=n_classes, random_state=0)
    if container is sparse.csr_array:
        X = sparse.hstack([container(X), sparse.random_array((1400, 400), density=0.002, rng=0)])
        X = container(X)
    expected = ContextSVC(backend="native", random_state=0).fit(X[:400], y[:400])
    model = ContextSVC(backend="torch", device=batch_device, random_state=0).fit(X[:400], y[:400])
    assert model.backend_ == "torch"
    assert len(batch_sizes) == 2  # The search, and the final fit.
    assert model.validation_loss_ == pytest.approx(expected.validation_loss_, abs=0.011)
    assert model.score(X[400:], y[400:]) > expected.score(X[400:], y[400:]) - 0.02


@pytest.mark.slow
def test_tpe_batches_one_trial_of_every_subproblem(batch_device, batch_sizes):
    pytest.importorskip("hyperopt")
    X, y = make_classification(1200, 8, n_informative=5, flip_y=0.1, random_state=0)
    options = {"n_trials": 5, "overlap": 0, "probability": True, "random_state": 0}
    arguments = {"X": X[:450], "y": y[:450], "centres": np.eye(8)[:3]}
    expected = ContextSVC(backend="native", **options).fit(**arguments)
    model = ContextSVC(backend="torch", device=batch_device, **options).fit(**arguments)
    assert batch_sizes == [1] * 5 + [3] * 5 + [3, 9]
    difference = model.predict_proba(X[450:]) - expected.predict_proba(X[450:])
    assert np.abs(difference).mean() < 0.02


@pytest.mark.slow
def test_tpe_result_does_not_depend_on_worker_processes(batch_device):
    pytest.importorskip("hyperopt")
    X, y = make_classification(640, 6, flip_y=0.3, random_state=0)
    options = {"n_subproblems": 9, "overlap": 0, "n_trials": 16, "random_state": 0}
    first, second = (
        ContextSVC(backend="torch", device=batch_device, n_jobs=n_jobs, **options).fit(X, y)
        for n_jobs in (1, 2)
    )
    assert first.n_iter_ >= 8 * 16
    assert first.subproblems_.equals(second.subproblems_)


def test_subproblem_with_one_class_is_constant(batch_device):
    X, y = make_blobs(90, centers=[[0, 0], [20, 20], [21, 20]], random_state=0)
    options = {"n_subproblems": 2, "n_trials": 0, "overlap": 0, "probability": True}
    model = ContextSVC(backend="torch", device=batch_device, **options).fit(X, y)
    assert sorted(model.subproblems_["backend"]) == ["constant", "torch"]


def test_device_kmeans_is_as_good_as_scikit_learn(batch_device):
    X = make_blobs(3000, 5, centers=12, random_state=0)[0] + 1e6
    centers = find_centres(X, 12, 0, batch_device)
    inertia = np.square(pairwise_distances(X - 1e6, centers - 1e6).min(axis=1)).sum()
    assert inertia < 1.2 * KMeans(12, random_state=0).fit(X).inertia_
    np.testing.assert_array_equal(find_centres(X, 12, 0, batch_device), centers)


def test_device_nearest_centers_equal_cpu(batch_device, monkeypatch):
    monkeypatch.setattr(kernels, "_MIN_VALUES_FOR_DEVICE", 0)
    X = np.random.default_rng(0).normal(size=(200, 4))
    indices, distances = nearest_centres(X[9:], X[:9], 3, batch_device)
    all_distances = pairwise_distances(X[9:], X[:9])
    np.testing.assert_array_equal(indices, all_distances.argsort(axis=1)[:, :3])
    np.testing.assert_allclose(distances, np.sort(all_distances, axis=1)[:, :3])


def test_device_metric_learning_equals_cpu(batch_device):
    X, y = make_classification(300, 6, n_informative=4, n_classes=3, random_state=0)
    actual = learn_metrics(X, y, batch_device)
    expected = learn_metrics(X, y)
    np.testing.assert_allclose(actual["diagonal"], expected["diagonal"], rtol=1e-3)
    products = [metrics["full"] @ metrics["full"].T for metrics in (actual, expected)]
    np.testing.assert_allclose(*products, atol=1e-2)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_device_prediction_equals_cpu(batch_device, n_classes, monkeypatch):
    monkeypatch.setattr(kernels, "_MIN_VALUES_FOR_DEVICE", 1)
    X, y = make_classification(300, 8, n_informative=6, n_classes=n_classes, random_state=0)
    model = ContextSVC(n_trials=0, n_subproblems=8, overlap=0, device="cpu", random_state=0)
    expected = model.fit(X, y).decision_function(X + 0.1)
    monkeypatch.setattr(ContextSVC, "_select_prediction_device", lambda *_: batch_device)
    np.testing.assert_allclose(model.decision_function(X + 0.1), expected, atol=1e-9)
