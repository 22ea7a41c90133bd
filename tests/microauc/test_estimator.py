import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.datasets import load_iris, make_circles, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

from skewfit import InputError, MicroAUCClassifier, save_model
from skewfit.evaluation.folds import SharedFolds

LOSSES = ["pairwise", "univariate", "reweighted"]
MODELS = ["linear", *(pytest.param(name, marks=pytest.mark.slow) for name in ("kernel", "mlp"))]
SMALL_MLP = {"model": "mlp", "weight_decay": 0.3, "n_hidden": 32}


def quick(**settings):
    return MicroAUCClassifier(**{"cv": 2, "random_state": 0, "device": "cpu"} | settings)


def family(model):
    return SMALL_MLP if model == "mlp" else {"model": model}


@pytest.fixture(scope="module")
def fit_once(tagged):
    @cache
    def fit(model, loss="pairwise"):
        return quick(**family(model), loss=loss, cv=3).fit(*tagged[:2])

    return fit


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("loss", LOSSES)
def test_it_learns_and_survives_pickling(tagged, fit_once, model, loss):
    *_, X_test, y_test = tagged
    fitted = fit_once(model, loss)
    assert fitted.score(X_test, y_test) > 0.87
    restored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(restored.predict_proba(X_test), fitted.predict_proba(X_test))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("loss", LOSSES)
def test_probabilities_are_calibrated_on_new_rows(tagged, fit_once, model, loss):
    *_, X_test, y_test = tagged
    probabilities = fit_once(model, loss).predict_proba(X_test).ravel()
    bins = (probabilities * 10).astype(int)
    error = np.abs(np.bincount(bins, probabilities - y_test.ravel())).sum() / y_test.size
    assert error < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("model", ["linear", "kernel", "mlp"])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_it_learns_with_the_hinge_base(tagged, model, loss):
    X, y, X_test, y_test = tagged
    fixed = {"linear": {}, "kernel": {"gamma": 0.02}, "mlp": {"max_iter": 8, "cv": None}}[model]
    fitted = quick(**family(model), **fixed, loss=loss, base="hinge").fit(X, y)
    assert fitted.score(X_test, y_test) > 0.87


def test_the_score_is_scikit_learns_micro_auc_of_the_probabilities(tagged, fit_once):
    *_, X_test, y_test = tagged
    fitted = fit_once("linear")
    probabilities = fitted.predict_proba(X_test)
    expected = roc_auc_score(y_test, probabilities, average="micro")
    assert fitted.score(X_test, y_test) == pytest.approx(expected)
    np.testing.assert_array_equal(fitted.predict(X_test), probabilities > fitted.threshold_)


@pytest.mark.slow
def test_the_chosen_weight_decay_validates_as_well_as_any_on_a_grid(tagged):
    X, y = (part[:120] for part in tagged[:2])
    grid = [quick(weight_decay=10.0**power).fit(X, y).validation_score_ for power in range(-6, 1)]
    assert max(grid[0], grid[-1]) < max(grid) - 0.01, "The best should lie inside the grid."
    assert quick().fit(X, y).validation_score_ > max(grid) - 0.003


@pytest.mark.slow
@pytest.mark.parametrize("n_landmarks", [400, 300])
def test_the_kernel_narrows_to_fit_a_fine_pattern(n_landmarks):
    X = np.random.default_rng(0).uniform(0, 5, (900, 2))
    y = X.astype(int).sum(axis=1) % 2  # A chessboard of 25 squares.
    assert (
        quick(model="kernel", n_landmarks=n_landmarks).fit(X[:400], y[:400]).score(X[400:], y[400:])
        > 0.9
    )


@pytest.mark.slow
def test_a_loaded_linear_or_kernel_model_predicts_without_torch_or_numba(
    tagged, fit_once, tmp_path
):
    X = tagged[0]
    np.save(tmp_path / "X.npy", X)
    for model in ("linear", "kernel"):
        save_model(fit_once(model), tmp_path / f"{model}.skewfit")
    script = (
        "import sys, numpy, skewfit\n"
        "for name in ('linear', 'kernel'):\n"
        "    model = skewfit.load_model(f'{sys.argv[1]}/{name}.skewfit')\n"
        "    scores = model.predict_proba(numpy.load(f'{sys.argv[1]}/X.npy'))\n"
        "    numpy.save(f'{sys.argv[1]}/{name}.npy', scores)\n"
        "print(sorted({'torch', 'numba'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path]).strip() == b"[]"
    for model in ("linear", "kernel"):
        expected = fit_once(model).predict_proba(X)
        np.testing.assert_allclose(np.load(tmp_path / f"{model}.npy"), expected)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_the_papers_recipe_learns(tagged, model):
    X, y, X_test, y_test = tagged
    fitted = quick(model=model, recipe="paper", max_iter=30, cv=5 if model == "linear" else 2).fit(
        X, y
    )
    assert fitted.score(X_test, y_test) > 0.87
    assert fitted.n_iter_ == 30


@pytest.mark.parametrize("model", MODELS)
def test_it_trains_on_cuda(cuda, tagged, model):
    X, y, X_test, y_test = tagged
    for rows in (sparse.csr_array(X), X + 1):
        assert quick(model=model, device=cuda).fit(rows, y).validation_score_ > 0.8
    assert quick(model=model, device=cuda).fit(X, y).score(X_test, y_test) > 0.87


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"n_landmarks": 40}, {"model": "mlp", "n_hidden": 32}])
def test_nonlinear_models_learn_what_a_line_cannot(settings):
    X, y = make_circles(600, noise=0.08, factor=0.5, random_state=0)
    fitted = quick(**{"model": "kernel"} | settings).fit(X[:300], y[:300])
    assert fitted.score(X[300:], y[300:]) > 0.98


@pytest.mark.parametrize("model", ["linear", "kernel"])
def test_dense_sparse_and_frames_agree_even_with_a_huge_offset(tagged, model):
    X, y, *_ = tagged
    X = np.hstack([X + (np.arange(30) < 12), 1e9 + y[:, :1] + X[:, :1]])
    scores = [
        quick(model=model, weight_decay=1e-3, gamma=0.02, tol=1e-7).fit(rows, y).predict_proba(rows)
        for rows in (X, sparse.csr_array(X), sparse.csc_matrix(X), pd.DataFrame(X))
    ]
    for other in scores[1:]:
        np.testing.assert_allclose(other, scores[0], atol=0.01)


@pytest.mark.parametrize("model", MODELS)
def test_sparse_input_is_never_made_dense(model):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    columns = np.where(rng.random(3000) < 0.9, y, rng.integers(2, 10**6, size=3000))
    X = sparse.csr_array((np.ones(3000), (np.arange(3000), columns)), (3000, 10**6))  # 24 GB dense
    fitted = quick(
        model=model, weight_decay=1e-3, gamma=0.5, n_landmarks=50, n_hidden=4, max_iter=1
    )
    with pytest.warns(ConvergenceWarning):
        assert fitted.fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("names", [("common", "rare"), ("usual", "odd")])
def test_a_rare_class_is_still_predicted(names):
    X, codes = make_classification(4000, weights=[0.97], flip_y=0, class_sep=0.6, random_state=0)
    y = np.array(names)[codes]
    fitted = quick().fit(X[:2000], y[:2000])
    most_probable = fitted.classes_[fitted.predict_proba(X[2000:]).argmax(axis=1)]
    f1 = [
        f1_score(y[2000:], p, pos_label=names[1]) for p in (fitted.predict(X[2000:]), most_probable)
    ]
    assert f1[0] > f1[1]


@pytest.mark.parametrize("model", MODELS)
def test_weights_decide_between_rows_that_disagree_in_training_and_calibration(model):
    X = np.random.default_rng(0).normal(size=(300, 2)).repeat(2, axis=0)
    y = np.arange(600) % 2
    weights = np.where(y == (X[:, 0] > 0), 9.0, 1.0)
    probabilities = quick(**family(model)).fit(X, y, weights).predict_proba([[1, 0], [-1, 0]])
    np.testing.assert_allclose(probabilities[:, 1], [0.9, 0.1], atol=0.06)


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_keep_validation_from_rewarding_memory(cv):
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(4)
    X = rng.normal(size=(60, 80))[groups] + rng.normal(size=(240, 80)) / 10
    y, model = rng.integers(2, size=(60, 3))[groups], quick(weight_decay=0.01, cv=3)
    assert model.fit(X, y).validation_score_ > 0.9
    assert model.set_params(cv=cv).fit(X, y, groups=groups).validation_score_ < 0.65


def test_held_out_probabilities_belong_to_the_rows_that_they_name(tagged):
    X, y, *_ = tagged
    weights = np.arange(400) % 4
    rows, probabilities = quick()._fit(X, y, weights, SharedFolds(np.arange(400) % 3, 1))
    assert weights[rows].all()
    assert len(rows) > 290
    assert roc_auc_score(y[rows], probabilities, average="micro") > 0.85


@pytest.fixture(scope="module")
def documents():
    """TF-IDF rows with one topic each, where the rarer topics have only a few training rows."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 21) ** 1.5
    topics = rng.choice(20, 1500, p=shares / shares.sum())
    counts = rng.poisson(0.015 + 0.2 * (np.arange(600) // 30 == topics[:, None]))
    return TfidfTransformer().fit_transform(counts), topics[:, None] == np.arange(20)


def test_tf_idf_is_left_unscaled(documents):
    X, y = (part[:300] for part in documents)
    model = quick(weight_decay=1e-4, cv=None)
    assert (model.fit(X, y).scaler_.scale == 1).all()
    assert (model.fit(2 * X, y).scaler_.scale != 1).any()


def test_validation_raises_the_scores_of_rare_labels(documents):
    X, y = documents
    tilted, plain = (quick(weight_decay=1e-4, cv=cv).fit(X[:300], y[:300]) for cv in (3, None))
    assert 1 - tilted.score(X[300:], y[300:]) < 0.7 * (1 - plain.score(X[300:], y[300:]))


def test_heavy_tails_cost_the_kernel_model_little():
    X = np.random.default_rng(0).normal(size=(900, 4))
    y = X[:, 0] * X[:, 1] > 0
    assert (
        quick(model="kernel").fit(np.exp(3 * X[:300]), y[:300]).score(np.exp(3 * X[300:]), y[300:])
        > 0.95
    )


def test_targets_come_back_as_they_were_coded(tagged):
    X, y, *_ = tagged
    expected = quick().fit(X, y).predict(X)
    np.testing.assert_array_equal(quick().fit(X, 2 * y - 1).predict(X), 2 * expected - 1)
    np.testing.assert_array_equal(quick().fit(X, sparse.csr_array(y)).predict(X), expected)
    assert quick().fit(X, pd.DataFrame(y == 1)).predict(X).dtype == bool


@pytest.mark.parametrize(
    ("classes", "dtype"), [([3, 7], "Int64"), ([False, True], "boolean"), (["1", "b"], "string")]
)
def test_nullable_pandas_classes_come_back_in_their_own_type(tagged, classes, dtype):
    X, y, *_ = tagged
    column = pd.Series(np.array(classes)[y[:, 0]], dtype=dtype)
    fitted = quick().fit(X, column)
    assert {repr(value) for value in fitted.predict(X).tolist()} == set(map(repr, classes))
    assert fitted.score(X, column) > 0.87


def test_lists_of_label_names_are_refused_with_advice_that_works(tagged):
    X, y, *_ = tagged
    names = [np.array(list("abcdef"))[row == 1].tolist() for row in y]
    with pytest.raises(InputError, match="MultiLabelBinarizer"):
        quick().fit(X, names)
    assert quick().fit(X, MultiLabelBinarizer().fit_transform(names)).score(X, y) > 0.87


def test_string_classes_and_a_class_with_one_row():
    iris = load_iris()
    y = iris.target_names[iris.target].astype(object)
    y[0] = "lonely"
    fitted = MicroAUCClassifier(random_state=0).fit(iris.data, y)
    assert np.mean(fitted.predict(iris.data) == y) > 0.9
    np.testing.assert_allclose(fitted.predict_proba(iris.data).sum(axis=1), 1)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_empty_label_and_constant_features_do_no_harm(tagged, model):
    X, y, *_ = tagged
    estimator = quick(**family(model), max_iter=3 if model == "mlp" else 200)
    y = y * (np.arange(6) > 0)
    assert not estimator.fit(X, y).predict(X)[:, 0].any()
    assert np.isfinite(estimator.fit(np.ones_like(X), y).predict_proba(X)).all()


def test_it_works_in_a_pipeline_and_a_grid_search(tagged):
    X, y, *_ = tagged
    grid = {"microaucclassifier__weight_decay": [1e3, 1e-3]}
    search = GridSearchCV(make_pipeline(TfidfTransformer(), quick()), grid, cv=2).fit(X, y)
    assert search.best_params_ == {"microaucclassifier__weight_decay": 1e-3}


@pytest.mark.slow
def test_a_module_of_ones_own_is_trained_as_a_copy(tagged):
    X, y, X_test, y_test = tagged
    module = torch.nn.Sequential(
        torch.nn.Linear(30, 32), torch.nn.BatchNorm1d(32), torch.nn.Linear(32, 6)
    )
    before = module[0].weight.clone()
    assert (
        quick(model=module, weight_decay=0.3, cv=None, max_iter=8).fit(X, y).score(X_test, y_test)
        > 0.87
    )
    assert torch.equal(module[0].weight, before)
    with pytest.raises(ValueError, match="5 score"):
        quick(model=module).fit(X, y[:, :5])


def test_pairwise_networks_score_at_a_common_level_wherever_they_start(tagged):
    # One sigmoid is fitted to the folds' networks and applied to the final one, so they must agree.
    X, y, *_ = tagged
    module, scores = torch.nn.Linear(30, 6), []
    for start in (0.0, 5.0):
        torch.nn.init.constant_(module.bias, start)
        fitted = quick(model=module, weight_decay=0.3, cv=None, max_iter=1).fit(X, y)
        scores.append(fitted._scores(X))
    np.testing.assert_allclose(*scores, atol=0.01)


def test_the_seed_alone_decides_the_fit_and_torchs_own_generator_is_spared(tagged):
    X, y, *_ = tagged
    scores = []
    for random_state, torch_seed in [(0, 1), (0, 2), (1, 1)]:
        state = torch.manual_seed(torch_seed).get_state()
        model = quick(**SMALL_MLP, cv=None, max_iter=1, random_state=random_state)
        scores.append(model.fit(X, y).decision_function(X))
        assert torch.equal(torch.get_rng_state(), state)
    np.testing.assert_array_equal(scores[0], scores[1])
    assert not np.allclose(scores[0], scores[2])


@pytest.mark.parametrize("model", MODELS)
def test_it_warns_when_it_has_not_converged(tagged, model):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        quick(**family(model), max_iter=1).fit(*tagged[:2])


def test_progress_goes_to_standard_error_when_asked(tagged, capsys):
    quick().fit(*tagged[:2])
    assert capsys.readouterr() == ("", "")
    quick(verbose=True).fit(*tagged[:2])
    assert "Fitting" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "pairwize"}, "'loss' parameter"),
        ({"weight_decay": -1}, "'weight_decay' parameter"),
        ({"cv": None}, "needs validation"),
        ({"model": "kernel", "recipe": "paper"}, "no recipe"),
        ({"device": "cuda:99"}, "no device"),
        ({"model": "mlp", "recipe": "paper", "learning_rate": 1e12, "max_iter": 9}, "diverged"),
    ],
)
def test_bad_settings_are_refused(tagged, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(*tagged[:2])


def test_labels_that_are_all_alike_are_refused(tagged):
    X, y, *_ = tagged
    with pytest.raises(ValueError, match="no positive"):
        quick().fit(X, 0 * y)


def test_a_linear_model_takes_ranks_where_tails_hide_the_signal_and_not_elsewhere():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(3_000, 8))
    X = np.exp(3 * hidden)
    on_logs = hidden @ rng.normal(size=(8, 3)) + rng.normal(size=(3_000, 3)) > 2
    ranked, plain = (quick(scale=s).fit(X[:1_000], on_logs[:1_000]) for s in ("auto", "standard"))
    assert ranked.score(X[1_000:], on_logs[1_000:]) > plain.score(X[1_000:], on_logs[1_000:]) + 0.1
    X = np.exp(hidden)
    assert quick().fit(X, X.clip(max=5).sum(axis=1) > 15).scaler_.ranks is None
