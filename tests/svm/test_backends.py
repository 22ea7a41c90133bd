import builtins
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from skewfit import ContextSVC, InputError
from skewfit.evaluation.target import Target
from skewfit.models.arrays import Features
from skewfit.models.tabular import device_kernels
from skewfit.models.tabular.kernels import kernel_times
from skewfit.svm import backends
from skewfit.svm.backends import (
    choose_backend,
    kernel_diagonal,
    libsvm,
    native,
    torch_solver,
    train_machine,
)
from skewfit.svm.fitting import FitArguments, SVMFit
from skewfit.svm.setting import KERNELS, LOSSES, Setting

SETTING = Setting("rbf", C=2.0, gamma=0.02, degree=2, coef0=0.1)
SLOW_TORCH = pytest.param("torch", marks=pytest.mark.slow)


def in_groups(X):
    return Features(sparse.csr_array(X[:, :5]), X[:, 5:], {})


STORAGE = [np.asarray, sparse.csr_array, in_groups]


@pytest.fixture(params=["native", SLOW_TORCH, "torch on cuda"])
def ours(request):
    """The arguments that choose one of our own solvers."""
    device = request.getfixturevalue("batch_device") if "cuda" in request.param else "cpu"
    return {"backend": request.param.split()[0], "device": device}


def backend_of(backend, device="cpu"):
    return choose_backend(backend, None if device == "cpu" else device, None, 0)


def reference_kernel(setting, X):
    if setting.kernel == "laplace":
        return np.exp(-setting.gamma * cdist(X, X))
    parameters = {"gamma": setting.gamma, "degree": setting.degree, "coef0": setting.coef0}
    return pairwise_kernels(X, metric=setting.kernel, filter_params=True, **parameters)


def libsvms_decisions(setting, X, y, weights):
    """For each pair of classes. The squared hinge is a hard margin with a ridge on the kernel."""
    K = reference_kernel(setting, X)
    svc = SVC(kernel="precomputed", C=setting.C, tol=1e-6, decision_function_shape="ovo")
    if setting.loss == "hinge":
        svc.fit(K, y, sample_weight=weights)
    else:
        svc.set_params(C=1e9).fit(K + np.diag(0.5 / (setting.C * weights)), y)
    return svc.decision_function(K).reshape(len(X), -1) * (-1 if len(svc.classes_) == 2 else 1)


def decisions(machine, X):
    weights = machine.dual.pair_weights()
    return kernel_times(machine.kernel, X, machine.vectors, weights) + machine.dual.intercepts


@pytest.fixture
def thundersvm():
    return pytest.importorskip("thundersvm", reason="needs the thundersvm extra, on Linux x86-64")


def problem(n_classes):
    X, y = make_classification(200, 12, n_informative=6, n_classes=n_classes, random_state=0)
    return X * (np.abs(X) > 0.5), 3 * y + 1


@pytest.mark.parametrize("stored", STORAGE)
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_matrices_equal_scikit_learns(name, stored):
    X, _ = problem(2)
    setting = replace(SETTING, kernel=name)
    kernel, expected = setting.kernel_function, reference_kernel(setting, X)
    compiled = native.kernel_matrix(kernel, stored(X), stored(X), np.float64)
    np.testing.assert_allclose(compiled, expected, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(kernel_diagonal(kernel, stored(X)), expected.diagonal())
    product = kernel_times(kernel, stored(X[:9]), stored(X), X)
    np.testing.assert_allclose(product, expected[:9] @ X, atol=1e-7)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("stored", STORAGE)
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_products_in_torch_equal_scikit_learns(name, stored, device, monkeypatch, request):
    if device == "cuda":
        device = request.getfixturevalue("cuda")
    monkeypatch.setattr(device_kernels, "_BLOCK_ENTRIES", 2000)
    X, setting = problem(2)[0], replace(SETTING, kernel=name)
    blocks = device_kernels.iter_kernel_products(
        setting.kernel_function, stored(X), stored(X), X, device
    )
    product = torch.cat(list(blocks)).cpu()
    np.testing.assert_allclose(product, reference_kernel(setting, X) @ X, atol=1e-7)


@pytest.mark.parametrize(
    "solver", ["native", "native matrix", SLOW_TORCH, "libsvm", "libsvm loops", "thundersvm"]
)
@pytest.mark.parametrize("stored", STORAGE[:2])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", KERNELS)
def test_every_solver_finds_svcs_decision_values(
    name, n_classes, stored, solver, monkeypatch, request, capfd
):
    if solver == "thundersvm":
        request.getfixturevalue("thundersvm")
        if name == "laplace":
            pytest.skip("ThunderSVM has no Laplace kernel")
    if name == "sigmoid" and n_classes > 2 and not solver.startswith("libsvm"):
        pytest.skip("this kernel matrix is indefinite, so solvers stop at different optima")
    monkeypatch.setattr(native, "_product_is_faster", lambda _: solver == "native matrix")
    monkeypatch.setattr(libsvm, "_product_is_faster", lambda *_: solver == "libsvm")
    (X, y), setting, weights = problem(n_classes), replace(SETTING, kernel=name), np.ones(200)
    machine = train_machine(backend_of(solver.split()[0]), stored(X), y, weights, setting)
    expected = libsvms_decisions(setting, X, y, weights)
    np.testing.assert_allclose(decisions(machine, stored(X)), expected, atol=0.02)
    assert machine.backend == solver.split()[0]
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_at_any_fixed_setting_our_solvers_give_libsvms_decision_values(ours, kernel, weighted):
    for seed, C in enumerate(np.geomspace(0.01, 20, 8)):
        rng = np.random.default_rng([seed, weighted])
        n_rows, n_features = rng.integers([10, 1], [200, 13])
        X = rng.normal(rng.normal(size=n_features), size=(n_rows, n_features))
        scores = np.sin(X) @ rng.normal(size=n_features) + rng.normal(size=n_rows)
        y = scores < np.quantile(scores, rng.uniform(0.05, 0.5))
        weights = rng.uniform(0.1, 3, n_rows) if weighted else None
        gamma = rng.uniform(0.1, 3) / n_features
        setting = {"kernel": kernel, "C": C, "gamma": gamma, "degree": 2, "coef0": 1.0}
        model = ContextSVC(n_trials=0, scale=None, **setting, **ours).fit(X, y, weights)
        svc = SVC(tol=1e-4, **setting).fit(X, y, sample_weight=weights)
        np.testing.assert_allclose(
            model.decision_function(X), svc.decision_function(X), atol=0.02, err_msg=f"{seed=}"
        )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_path_equals_separate_fits_for_each_fold_and_c(n_classes, loss):
    X, y = problem(n_classes)
    X, y, Cs = X[y.argsort()], np.sort(y), [0.1, 1.0, 10.0]
    weights = np.random.default_rng(0).uniform(0.5, 2, 200) * (np.arange(200) % 3 != [[0], [1]])
    K = reference_kernel(SETTING, X)
    path = backend_of("native").for_search.path(
        K.astype(np.float32), y, weights, loss, Cs, 1e-3, 10**6
    )
    for C, duals in zip(Cs, path, strict=True):
        for own, dual in zip(weights, duals, strict=True):
            used, setting = own > 0, replace(SETTING, C=C, loss=loss)
            assert not dual.coefficients[:, ~used].any()
            expected = libsvms_decisions(setting, X[used], y[used], own[used])
            np.testing.assert_allclose(dual.weigh(K[used]) + dual.intercepts, expected, atol=0.02)


def test_a_fold_that_lacks_a_class_predicts_the_other():
    y, K = np.array([0, 0, 1, 1]), np.eye(4, dtype=np.float32)
    weights = np.array([y == 0, y == 1], dtype=float)
    (duals,) = backend_of("native").for_search.path(K, y, weights, "hinge", [1.0], 1e-3, 1000)
    winners = [dual.margins(dual.weigh(K), 2).argmax(axis=1).tolist() for dual in duals]
    assert winners == [[0] * 4, [1] * 4]


@pytest.mark.parametrize("stored", STORAGE)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.slow
def test_a_long_fit_with_room_for_only_a_few_kernel_rows_is_still_exact(monkeypatch, loss, stored):
    X, y = make_classification(1200, 8, n_informative=5, flip_y=0.02, random_state=0)
    setting, weights = replace(SETTING, C=100.0, loss=loss), np.ones(len(y))
    monkeypatch.setattr(native, "_MEMORY_ENTRIES", 3 * len(y))
    machine = train_machine(backend_of("native"), stored(X), y, weights, setting)
    expected = libsvms_decisions(setting, X, y, weights)
    np.testing.assert_allclose(decisions(machine, stored(X)), expected, atol=0.02)


def test_a_large_offset_costs_no_precision(ours):
    X, y = problem(2)
    model = ContextSVC(n_trials=0, scale=None, C=10, gamma=0.05, **ours).fit(X + 1e9, y)
    expected = SVC(C=10, gamma=0.05).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X + 1e9), expected, atol=0.02)


def test_a_fit_that_stops_early_says_so(ours):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        ContextSVC(n_trials=0, max_iter=3, **ours).fit(*problem(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "libsvm", "loss": "squared_hinge"}, "has no loss='squared_hinge'"),
        ({"backend": "thundersvm", "kernel": "laplace"}, "has no kernel='laplace'"),
        ({"backend": "thundersvm", "class_weight": {1: 0.5}}, "only whole numbers as weights"),
    ],
)
def test_what_a_back_end_cannot_solve_is_refused(options, message, request):
    if options["backend"] == "thundersvm":
        request.getfixturevalue("thundersvm")
    with pytest.raises(InputError, match=message):
        ContextSVC(**options).fit(*problem(2))


@pytest.mark.slow
def test_thundersvm_agrees_with_libsvm_through_the_estimator(thundersvm):
    X, digits = load_digits(return_X_y=True)
    y = np.array(["zero", "one", "two"])[digits % 3]
    ours, theirs = (
        ContextSVC(n_subproblems=3, n_trials=0, probability=True, backend=name, random_state=0)
        for name in ("libsvm", "thundersvm")
    )
    expected = ours.fit(X[:400], y[:400]).predict_proba(X[400:])
    np.testing.assert_allclose(
        theirs.fit(X[:400], y[:400]).predict_proba(X[400:]), expected, atol=0.02
    )
    assert (ours.backend_, theirs.backend_) == ("libsvm", "thundersvm")


@pytest.mark.parametrize("n_trials", ["auto", 4])
@pytest.mark.parametrize("name", ["libsvm", "thundersvm"])
@pytest.mark.slow
def test_the_other_back_ends_fit_what_the_search_chose(name, n_trials, request):
    if name == "thundersvm":
        request.getfixturevalue("thundersvm")
    X, y = (np.concatenate([part, part[:20]]) for part in problem(2))
    model = ContextSVC(n_subproblems=2, n_trials=n_trials, backend=name, random_state=0).fit(X, y)
    assert max(model.validation_loss_, 1 - model.score(X, y)) < 0.35
    assert set(model.subproblems_["backend"]) == {name}


@pytest.mark.parametrize(
    ("device", "shape", "has_triton", "expected"),
    [
        ("cpu", (10**6, 60), True, "native"),
        ("auto", (100, 60), True, "native"),
        ("auto", (10**6, 8), True, "native"),
        ("auto", (10**6, 60), True, "torch"),
        ("cuda", (100, 8), True, "torch"),
        ("cuda", (20_000, 8), False, "native"),
        ("cuda", (20_000, 60), False, "torch"),
    ],
    ids=["cpu", "small", "narrow", "wide", "named", "narrow without triton", "wide without triton"],
)
def test_auto_backend_selects_solver(device, shape, has_triton, expected, pretend_gpu):
    pretend_gpu.setattr(torch_solver, "get_free_memory", lambda _: 10**11)
    pretend_gpu.setattr(torch_solver, "has_triton", lambda _: has_triton)
    X = np.ones((min(shape[0], 20_000), shape[1]))
    backend = choose_backend("auto", device, None, shape[0])
    assert backend.solver_for(X, np.arange(len(X)) % 2).name == expected
    assert (backend.batch_solver is not None) == (device == "cuda" and has_triton)


def test_torch_solver_ignores_matmul_precision_and_autocast(batch_device, request):
    X, y = problem(2)
    model = ContextSVC(C=100.0, backend="torch", device=batch_device, random_state=0)
    expected = model.fit(X, y).decision_function(X)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("medium")
    with torch.autocast(batch_device):
        np.testing.assert_array_equal(model.fit(X, y).decision_function(X), expected)


@pytest.mark.parametrize(("name", "solver"), [("auto", "native"), ("torch", "torch")])
def test_a_worker_with_no_gpu_trains_what_a_client_with_one_sends(name, solver, pretend_gpu):
    X, y = problem(2)
    arguments = FitArguments(X, Target.of(y // 3), y // 3, np.ones(200), np.ones(2), None, None)
    pretend_gpu.setattr(backends, "_MIN_ROWS_FOR_GPU", 100)
    backend = SVMFit(ContextSVC(backend=name), arguments, None).data.backend
    assert backend.device == "cuda"
    sent = pickle.dumps(backend)
    pretend_gpu.undo()
    backend = pickle.loads(sent)
    assert backend.device == ("cuda" if torch.cuda.is_available() else None)
    if not backend.device:
        assert train_machine(backend, X, y, np.ones(200), SETTING).backend == solver


@pytest.mark.parametrize("stored", STORAGE[:2])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_thundersvm_is_not_misled_by_a_large_offset(thundersvm, kernel, n_classes, stored):
    (X, y), setting, weights = problem(n_classes), replace(SETTING, kernel=kernel), np.ones(200)
    far = stored(X + 10_000 * (np.arange(12) % 2))
    machine = train_machine(backend_of("thundersvm"), far, y, weights, setting)
    expected = libsvms_decisions(setting, X, y, weights)
    np.testing.assert_allclose(decisions(machine, far), expected, atol=0.02)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_thundersvms_intercept_is_right_when_no_coefficient_is_free(thundersvm, n_classes):
    X, y = problem(n_classes)
    y[:60], setting, weights = y.max(), replace(SETTING, C=1e-3), 1.0 + np.arange(200) % 2
    machine = train_machine(backend_of("thundersvm"), X, y, weights, setting)
    expected = libsvms_decisions(setting, X, y, weights)
    np.testing.assert_allclose(decisions(machine, X), expected, atol=0.02)


def test_thundersvm_refuses_rows_that_float32_cannot_tell_apart(thundersvm):
    X, y = problem(2)
    X[::2] += 10_000
    with pytest.raises(InputError, match="float32"):
        train_machine(backend_of("thundersvm"), X, y, np.ones(200), SETTING)


@pytest.mark.parametrize("stored", STORAGE[:2])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("n_empty", [1, 100, 200])
def test_thundersvm_takes_rows_of_zeros(thundersvm, n_empty, kernel, stored):
    (X, y), setting, weights = problem(2), replace(SETTING, kernel=kernel), np.ones(200)
    X[:n_empty], y[:20] = 0, y.max()
    machine = train_machine(backend_of("thundersvm"), stored(X), y, weights, setting)
    expected = libsvms_decisions(setting, X, y, weights)
    np.testing.assert_allclose(decisions(machine, stored(X)), expected, atol=0.02)


@pytest.mark.slow
def test_thundersvm_runs_no_trial_since_it_could_not_be_cut_short(thundersvm, monkeypatch):
    fit, calls = thundersvm.SVC.fit, []
    monkeypatch.setattr(thundersvm.SVC, "fit", lambda *args: calls.append(1) or fit(*args))
    ContextSVC(backend="thundersvm", n_subproblems=1, n_trials=6, random_state=0).fit(*problem(2))
    assert len(calls) == 1


@pytest.mark.parametrize("fault", [ModuleNotFoundError("absent"), OSError("libcusparse.so.9.0")])
def test_a_thundersvm_that_does_not_load_says_how_to_install_it(monkeypatch, fault):
    real_import = builtins.__import__

    def broken(name, *arguments, **options):
        if name == "thundersvm":
            raise fault
        return real_import(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", broken)
    with pytest.raises(ImportError, match="pip install thundersvm-cpu"):
        ContextSVC(backend="thundersvm").fit(*problem(2))
    assert ContextSVC(n_trials=0).fit(*problem(2)).backend_ == "native"
