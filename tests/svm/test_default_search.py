"""What `ContextSVC()` gives with no options, on the kinds of table that people have."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss, f1_score, recall_score
from sklearn.svm import SVC

from skewfit import ContextSVC, InputError, load_model, save_model
from skewfit.scaling import fit_scaler
from skewfit.svm import partition


def fitted(X, y, sample_weight=None, groups=None, **options):
    return ContextSVC(random_state=0, **options).fit(X, y, sample_weight, groups=groups)


@pytest.fixture(scope="module")
def rare():
    """Rows whose true probabilities are known. One in ten is positive, and few are sure to be."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(11_500, 5))
    chances = special.expit(X[:, 0] + 0.5 * X[:, 1] - 2.7)
    y = (rng.random(len(X)) < chances).astype(int)
    return X[:1500], y[:1500], X[1500:], y[1500:], chances[1500:]


@pytest.fixture(scope="module")
def default(rare):
    return fitted(*rare[:2])


@pytest.fixture(scope="module")
def balanced(rare):
    return fitted(*rare[:2], class_weight="balanced", probability=True)


@pytest.fixture(scope="module")
def with_probabilities(rare):
    return fitted(*rare[:2], probability=True)


@pytest.fixture(scope="module")
def by_tpe(rare):
    return fitted(*rare[:2], n_trials=20, probability=True)


@pytest.mark.slow
def test_it_learns_which_of_many_columns_matter():
    X = np.random.default_rng(0).normal(size=(2000, 20))
    y = X[:, 0] ** 2 + X[:, 1] ** 2 > 1.4
    plain = max(SVC(C=C).fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) for C in (1, 10, 100))
    assert fitted(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > plain + 0.05


def test_on_noise_the_metric_does_not_flatter_validation_and_the_commonest_class_is_predicted():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 60)), rng.random(900) < 0.3
    model = fitted(X[:400], y[:400], metric="accuracy", probability=True)
    assert model.validation_loss_ > y[:400].mean() - 0.03
    assert model.predict(X[400:]).mean() < 0.05
    assert model.predict_proba(X[400:])[:, 1].mean() == pytest.approx(y[:400].mean(), abs=0.03)


@pytest.mark.parametrize(
    "name", ["with_probabilities", "balanced", pytest.param("by_tpe", marks=pytest.mark.slow)]
)
def test_probabilities_are_near_the_truth_and_keep_the_order_of_the_margins(rare, name, request):
    model, (*_, X_test, y_test, chances) = request.getfixturevalue(name), rare
    probabilities = model.predict_proba(X_test)[:, 1]
    assert model.metric_ == "ranking"
    assert (np.diff(probabilities[model.decision_function(X_test).argsort()]) > 0).all()
    assert brier_score_loss(y_test, probabilities) < 1.03 * brier_score_loss(y_test, chances)
    best = average_precision_score(y_test, chances)
    assert average_precision_score(y_test, probabilities) > best - 0.03


def test_asking_for_probabilities_changes_no_prediction_and_the_likeliest_class_wins(
    rare, default, with_probabilities
):
    likeliest = with_probabilities.predict_proba(rare[2]).argmax(axis=1)
    assert likeliest.any()
    np.testing.assert_array_equal(default.predict(rare[2]), likeliest)


@pytest.mark.slow
def test_macro_f1_gets_nearly_the_best_threshold(rare):
    X, y, X_test, y_test, chances = rare
    best = max(f1_score(y_test, chances > cut, average="macro") for cut in np.arange(1, 20) / 40)
    model = fitted(X, y, metric="macro_f1")
    found = f1_score(y_test, model.predict(X_test), average="macro")
    assert found > best - 0.015
    assert 1 - model.validation_loss_ == pytest.approx(found, abs=0.05)


def test_class_weights_are_svcs_and_raise_the_recall(rare, balanced):
    X, y, X_test, y_test, _ = rare
    setting = {"C": 1, "gamma": 0.1, "class_weight": "balanced"}
    ours = fitted(X, y, n_trials=0, scale=None, **setting).decision_function(X)
    np.testing.assert_allclose(ours, SVC(**setting).fit(X, y).decision_function(X), atol=0.02)
    peer = LogisticRegression(class_weight="balanced").fit(X, y)
    recalls = [recall_score(y_test, m.predict(X_test)) for m in (balanced, peer)]
    assert recalls[0] == pytest.approx(recalls[1], abs=0.08)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.slow
def test_the_unit_of_the_weights_does_not_matter(rare, default, scale):
    X, y, X_test = *rare[:2], rare[2][:1000]
    weighted = fitted(X, y, np.full(len(y), scale)).decision_function(X_test)
    np.testing.assert_allclose(weighted, default.decision_function(X_test), atol=0.03)


@pytest.mark.parametrize("n_trials", [0, "auto"])
def test_an_outlier_and_a_column_that_never_varied_do_no_harm(n_trials):
    X = np.random.default_rng(0).normal(size=(600, 3)) * [1, 1, 0]
    y = X[:, 0] > 0.3
    X[0, 0], X[300:, 2] = 999_999, 25
    assert fitted(X[:300], y[:300], n_trials=n_trials).score(X[300:], y[300:]) > 0.95


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_a_gap_is_filled_and_can_itself_tell_the_class(stored, tmp_path):
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(600, 3)), np.zeros((600, 300))])
    y = rng.random(600) < 0.2
    X[y, 0], X[:, 1], X[300::7, 2] = np.nan, np.nan, np.nan
    model = fitted(stored(X[:300]), y[:300])
    assert model.score(stored(X[300:]), y[300:]) > 0.98
    save_model(model, tmp_path / "model")
    np.testing.assert_array_equal(
        load_model(tmp_path / "model").decision_function(X), model.decision_function(X)
    )
    with pytest.raises(ValueError, match="infinity"):
        model.predict(np.full((1, 303), np.inf))


def test_scaling_is_the_same_for_dense_and_sparse_rows():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, size=(200, 300)) * (rng.random((200, 300)) < 0.03)
    X[:, :2], X[::9, 1] = rng.normal(50, size=(200, 2)), np.nan
    stored = sparse.csr_array(X)
    found = fit_scaler(stored, "auto").transform(stored).toarray()
    np.testing.assert_allclose(found, fit_scaler(X, "auto").transform(X), atol=1e-12)
    assert found[:, 0].std() == pytest.approx(1, abs=0.1)


def test_a_customers_rows_cannot_validate_each_other():
    rng = np.random.default_rng(0)
    customer = np.arange(600) // 6
    X = rng.normal(size=(100, 5))[customer] + rng.normal(size=(600, 5)) / 100
    y, names = rng.integers(2, size=100)[customer], pd.Series(customer).map("c{}".format)
    assert fitted(X, y).validation_loss_ < 0.05
    assert fitted(X, y, groups=names).validation_loss_ > 0.3
    with pytest.raises(InputError, match="only one value"):
        fitted(X, y, groups=np.zeros(600))


def test_copies_of_the_rare_rows_cannot_validate_each_other():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 5)), np.arange(400) < 40
    rows = np.concatenate([np.arange(400), np.arange(320) % 40])
    assert fitted(X[rows], y[rows], metric="accuracy").validation_loss_ > 0.3


def test_randomly_oversampled_rows_are_not_memorised():
    X, y = make_classification(
        4600, 10, n_informative=4, weights=[0.94], class_sep=0.9, flip_y=0.02, random_state=0
    )
    X, y, X_test, y_test = X[:600], y[:600], X[600:], y[600:]
    # As imbalanced-learn's RandomOverSampler does: copy rare rows until the classes are even.
    copies = np.random.default_rng(0).choice(np.flatnonzero(y), len(y) - 2 * y.sum())
    rows = np.append(np.arange(len(y)), copies)
    ours, peer = (
        recall_score(y_test, model.predict(X_test), average=None)
        for model in (fitted(X[rows], y[rows]), LogisticRegression().fit(X[rows], y[rows]))
    )
    assert (ours > peer).all()
    assert ours[1] > 0.7


def test_a_table_of_a_few_categories_is_learnt_by_heart():
    X = np.random.default_rng(0).integers(2, size=(400, 2))
    y = X[:, 0] ^ X[:, 1]
    assert fitted(X, y, probability=True).predict_proba(X)[np.arange(400), y].min() > 0.9


@pytest.mark.slow
def test_large_data_is_fitted_in_overlapping_subproblems_at_little_cost_in_accuracy(monkeypatch):
    X, y = make_classification(6000, 6, n_informative=4, random_state=0)
    whole = fitted(X[:3000], y[:3000])
    monkeypatch.setattr(partition, "_MOST_ROWS_IN_A_PAIR", 1000)
    monkeypatch.setattr(partition, "_ROWS_IN_EACH", 500)
    divided = fitted(X[:3000], y[:3000])
    assert (whole.n_subproblems_, divided.n_subproblems_) == (1, 6)
    assert divided.subproblems_["overlap_rows"].min() > 0
    assert divided.score(X[3000:], y[3000:]) > whole.score(X[3000:], y[3000:]) - 0.01


def test_subproblems_that_the_user_asks_for_are_each_tuned(rare):
    table = fitted(rare[0][:200], rare[1][:200], n_subproblems=2).subproblems_
    assert table["trials"].tolist() == [15, 15]


def test_what_the_user_fixes_stays_fixed(rare):
    setting = {"kernel": "laplace", "C": 2.0, "gamma": 0.3, "loss": "hinge"}
    assert fitted(*rare[:2], **setting).subproblems_.loc[0, list(setting)].to_dict() == setting


def test_a_spent_time_budget_skips_the_later_kernels(rare, default):
    assert 0 < fitted(*rare[:2], time_budget=1e-6).n_iter_ < default.n_iter_


@pytest.mark.slow
def test_fitting_loads_neither_torch_nor_hyperopt_and_predicting_no_compiler(default, tmp_path):
    save_model(default, tmp_path / "model")
    program = f"""
import sys, numpy, skewfit
X = numpy.random.default_rng(0).random((40, 5))
model = skewfit.load_model({str(tmp_path / "model")!r}).set_params(device="cpu")
model.predict(X)
print(*{{"numba"}} & {{*sys.modules}}, end="")
model.fit(X, X[:, 0] > 0.5)
print(*{{"torch", "hyperopt"}} & {{*sys.modules}}, end="")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
