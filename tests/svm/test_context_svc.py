import pickle
import uuid
from functools import partial

import numba
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_classification, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from skewfit import ContextSVC, InputError, workers
from skewfit.models.tabular.svm import Machine
from skewfit.svm import partition, subproblem, trials, tuner
from skewfit.svm.backends import train_machine


def untuned(**settings):
    return ContextSVC(**{"n_trials": 0, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X[::2], y[::2], X[1::2], y[1::2]


def test_one_untuned_subproblem_is_svc(digits):
    X, y, X_test, _ = digits
    settings = {"kernel": "rbf", "C": 5, "gamma": 1e-3}
    ours = untuned(n_subproblems=1, scale=None, **settings)
    assert (
        np.mean(ours.fit(X, y).predict(X_test) == SVC(**settings).fit(X, y).predict(X_test)) > 0.995
    )
    expected = SVC(**settings).fit(X, y > 4).decision_function(X_test)
    np.testing.assert_allclose(ours.fit(X, y > 4).decision_function(X_test), expected, atol=0.005)


def test_each_row_gets_the_svc_of_its_nearest_centre(digits):
    X, y, X_test, _ = digits
    model = untuned(n_subproblems=4, overlap=0, scale=None, C=5, gamma=1e-3).fit(X, y > 4)
    owner, sent = (((Z[:, None] - model.centres_) ** 2).sum(2).argmin(1) for Z in (X, X_test))
    for index in range(4):
        svc = SVC(C=5, gamma=1e-3).fit(X[owner == index], y[owner == index] > 4)
        rows = X_test[sent == index]
        np.testing.assert_allclose(
            model.decision_function(rows), svc.decision_function(rows), atol=0.005
        )


def test_it_learns_k_where_subproblems_help():
    rng = np.random.default_rng(0)
    X, blob = make_blobs(1600, centers=[[0, 0], [0, 20], [20, 0], [20, 20]], random_state=0)
    y = np.where(blob % 3 == 0, X[:, 0] % 20 < 10, X[:, 1] % 20 > 10) ^ (rng.random(1600) < 0.02)
    model = ContextSVC(kernel="linear", n_trials=4, random_state=0).fit(X[:800], y[:800])
    assert model.n_subproblems_ >= 4
    assert model.score(X[800:], y[800:]) > 0.9
    table = model.subproblems_
    assert table["rows"].sum() == 800
    assert model.validation_loss_ == pytest.approx(table["rows"] @ table["validation_loss"] / 800)


def test_on_noise_subproblems_keep_the_shared_setting_as_there_is_no_evidence_against_it():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.integers(2, size=300)
    table = ContextSVC(n_subproblems=3, n_trials=6, random_state=0).fit(X, y).subproblems_
    assert table["trials"].tolist() == [6] * 3
    assert table["C"].nunique() == 1


def test_the_search_on_a_sample_is_adjusted_on_all_rows(monkeypatch):
    monkeypatch.setattr(trials, "MOST_TRAINING_ROWS", 60)
    monkeypatch.setattr(tuner, "Trials", partial(trials.Trials, most_rows=60))
    X = np.random.default_rng(0).uniform(0, 4, size=(3000, 2))
    y = X.astype(int).sum(axis=1) % 2
    scores = [
        ContextSVC(n_subproblems=1, n_trials=n, random_state=0)
        .fit(X[:1500], y[:1500])
        .score(X[1500:], y[1500:])
        for n in (0, 1)
    ]
    assert scores[1] > scores[0] + 0.05


def test_macro_f1_can_be_the_metric():
    X, y = make_classification(3600, 6, weights=[0.93], class_sep=0.4, flip_y=0.03, random_state=1)
    model = ContextSVC(n_subproblems=1, n_trials=20, metric="macro_f1", random_state=0)
    f1 = [
        f1_score(y[600:], m.fit(X[:600], y[:600]).predict(X[600:]), average="macro")
        for m in (untuned(), model)
    ]
    assert f1[1] > f1[0]


@pytest.mark.parametrize(
    "options", [{}, pytest.param({"n_subproblems": 3, "n_trials": 15}, marks=pytest.mark.slow)]
)
def test_results_do_not_depend_on_n_jobs(digits, options):
    X, y, X_test, _ = digits
    first, second = (
        ContextSVC(n_jobs=n_jobs, random_state=0, **options).fit(X[:300], y[:300] % 3)
        for n_jobs in (1, 3)
    )
    pd.testing.assert_frame_equal(first.subproblems_, second.subproblems_)
    np.testing.assert_array_equal(first.decision_function(X_test), second.decision_function(X_test))


def most_threads(kind):
    pools = threadpoolctl.threadpool_info()
    return max(pool["num_threads"] for pool in pools if pool["user_api"] == kind)


@pytest.fixture
def several_threads():
    """Lift the limit of one thread that the tests run under, so that a missing guard shows."""
    with threadpoolctl.threadpool_limits(2):
        assert most_threads("blas") == most_threads("openmp") == 2
        yield


def test_workers_start_no_threads_of_their_own(digits, monkeypatch, several_threads):
    seen = []

    def spied(function):
        return lambda *arguments: seen.append(most_threads("blas")) or function(*arguments)

    monkeypatch.setattr(subproblem, "train_machine", spied(train_machine))
    monkeypatch.setattr(Machine, "margins", spied(Machine.margins))
    untuned(n_subproblems=2, n_jobs=2).fit(*digits[:2]).predict(digits[2])
    assert seen == [1] * 4
    assert most_threads("blas") == 2


def test_a_task_from_another_process_starts_no_threads_either(several_threads):
    limits = workers._run(lambda: [most_threads("blas"), most_threads("openmp")], uuid.uuid4())
    assert limits == [1, 1]


def test_a_time_budget_ends_the_search(digits):
    X, y, X_test, y_test = digits
    model = ContextSVC(n_subproblems=2, n_trials=None, time_budget=0.3, random_state=0).fit(X, y)
    assert model.score(X_test, y_test) > 0.9


def test_it_scales_by_default():
    X, y = make_moons(600, noise=0.15, random_state=0)
    X = X * [1e-4, 1e4] + [0, 1e9]
    assert untuned().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95
    assert untuned(scale=None).fit(X[:300], y[:300]).score(X[300:], y[300:]) < 0.9


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_dense_and_sparse_input_agree(digits, kernel):
    X, y = np.hstack([digits[0][:200], np.zeros((200, 400))]), digits[1][:200]
    dense, stored = (
        untuned(n_subproblems=1, kernel=kernel).fit(Z, y) for Z in (X, sparse.csr_array(X))
    )
    assert sparse.issparse(stored.machines_[0].vectors)
    np.testing.assert_allclose(stored.decision_function(X), dense.decision_function(X), atol=0.01)


def test_repeated_sparse_entries_add_up_and_the_users_matrix_is_left_alone():
    X, y = sparse.random_array((60, 300), density=0.03, format="csr", rng=0), np.arange(60) % 2
    halves = sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)
    found, expected = (untuned().fit(Z, y).decision_function(Z) for Z in (halves, X))
    np.testing.assert_allclose(found, expected)
    assert halves.nnz == 2 * X.nnz


@pytest.mark.slow
def test_wide_sparse_input_stays_sparse():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    columns = np.column_stack([y, rng.integers(2, 2_000_000, size=(2000, 3))])
    X = sparse.csr_array((np.ones(8000), columns.ravel(), np.arange(0, 8001, 4)))  # 32 GB dense
    model = untuned(n_subproblems=2, feature_share=0.5).fit(X[:1500], y[:1500])
    assert model.score(X[1500:], y[1500:]) > 0.95


@pytest.mark.parametrize("weights", [[0.9, 0.1], [0.6, 0.3, 0.1]])
def test_probabilities_are_calibrated_and_agree_with_predict(weights):
    X, y = make_classification(
        6000,
        8,
        n_informative=5,
        n_classes=len(weights),
        weights=weights,
        flip_y=0.05,
        random_state=0,
    )
    model = untuned(n_subproblems=2, probability=True).fit(X[:2000], y[:2000])
    probabilities = model.predict_proba(X[2000:])
    np.testing.assert_array_equal(probabilities.argmax(axis=1), model.predict(X[2000:]))
    errors = (probabilities - np.eye(len(weights))[y[2000:]]).ravel()
    assert (
        np.abs(np.bincount((probabilities.ravel() * 10).astype(int), errors)).sum() / errors.size
        < 0.04
    )
    assert not hasattr(untuned(), "predict_proba")


@pytest.mark.parametrize("n_trials", [0, 5, "auto"])
class TestAwkwardData:
    def test_a_subproblem_with_one_class_predicts_it(self, n_trials):
        X, y = make_blobs(90, centers=[[0, 0], [50, 0], [0, 50]], random_state=0)
        model = untuned(n_subproblems=3, n_trials=n_trials).fit(X, y)
        assert model.subproblems_["backend"].tolist() == ["constant"] * 3
        assert model.score(X, y) == 1

    def test_more_subproblems_than_distinct_rows(self, n_trials):
        X, y = np.tile([[0.0], [1], [2]], (4, 1)), np.tile(["a", "b", "a"], 4)
        model = untuned(n_subproblems=50, n_trials=n_trials).fit(X, y)
        assert (model.n_subproblems_, model.predict(X).tolist()) == (3, y.tolist())

    def test_a_class_with_one_row(self, n_trials, digits):
        X, y = digits[0][:120], (digits[1][:120] % 4).astype(str)
        y[0] = "lonely"
        model = untuned(n_subproblems=2, n_trials=n_trials, probability=True, balance=True)
        assert model.fit(X, y).score(X, y) > 0.9
        np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)

    def test_two_rows_or_constant_features(self, n_trials):
        model = untuned(n_trials=n_trials, probability=True)
        assert model.fit([[0], [1]], [0, 1]).predict([[0], [1]]).tolist() == [0, 1]
        assert model.fit(np.ones((9, 2)), [0, 1, 1] * 3).predict([[1, 1]]) == 1


def test_large_data_is_always_divided():
    assert partition._counts("auto", 16_000, tuned=True) == [1, 2, 4, 8, 16, 35]
    assert min(partition._counts("auto", 10**6, tuned=True)) > 35
    assert partition._counts("auto", 10**6, tuned=False) == [250]


def test_given_centres_are_used(digits):
    X, y, *_ = digits
    np.testing.assert_array_equal(untuned(scale=None).fit(X, y, centres=X[:3]).centres_, X[:3])


def test_it_survives_pickling_and_works_in_a_grid_search(digits):
    X, y, X_test, _ = digits
    search = GridSearchCV(untuned(n_subproblems=2), {"gamma": [10, 0.02]}, cv=2).fit(X, y)
    assert search.best_params_ == {"gamma": 0.02}
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(restored.predict(X_test), search.predict(X_test))


def test_progress_and_an_unfinished_fit_are_shown(digits, capsys):
    with pytest.warns(ConvergenceWarning, match="2 SVM.* max_iter"):
        untuned(n_subproblems=2, max_iter=3, verbose=True).fit(*digits[:2])
    assert "Fitting" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_subproblems": 0}, "n_subproblems"),
        ({"n_subproblems": [2, 0]}, "n_subproblems"),
        ({"kernel": "polynomial"}, "'kernel' parameter"),
        ({"n_trials": None}, "needs a time_budget"),
        ({"kernel": "poly", "gamma": 1e20}, "overflows"),
        ({"class_weight": {0: 0}}, "above 0"),
        ({"device": "cuda:99"}, "no device"),
    ],
)
def test_bad_settings_are_refused(digits, settings, message):
    with pytest.raises(ValueError, match=message):
        untuned(**settings).fit(*digits[:2])


@pytest.mark.parametrize(
    ("verbose", "compiles", "n_notices"), [(True, True, 1), (True, False, 0), ("auto", True, 0)]
)
def test_compiling_is_announced_once_wherever_progress_is_shown(
    verbose, compiles, n_notices, monkeypatch, capsys
):
    def compile_and_train(*arguments):
        numba.njit(lambda: 1)()
        return train_machine(*arguments)

    X, y = make_moons(40, random_state=0)
    model = untuned(n_subproblems=2, n_jobs=1).fit(X, y)  # The solver itself is now compiled.
    if compiles:
        monkeypatch.setattr(subproblem, "train_machine", compile_and_train)
    model.set_params(verbose=verbose).fit(X, y)
    assert capsys.readouterr().err.count("Compiling the SVM solver") == n_notices


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("boolean", "b"), ("string", "O")])
def test_nullable_classes_keep_their_type(dtype, kind):
    X, y = make_blobs(20, centers=[[0, 0], [9, 9]], random_state=0)
    y = pd.Series(y).astype(dtype)
    predicted = untuned().fit(X, y).predict(X)
    assert (predicted.dtype.kind, predicted.tolist()) == (kind, y.tolist())


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([["a", "b"], ["b"], ["a"]], "MultiLabelBinarizer"),
        (pd.Series([1, None, 0], dtype="Int64"), "no class at position 1"),
    ],
)
def test_lists_of_labels_and_missing_classes_are_refused_with_advice(y, message):
    with pytest.raises(InputError, match=message):
        untuned().fit(np.eye(3), y)
