"""The estimators under scikit-learn's checks and metadata routing, and on joblib's rows."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from skewfit import AutoClassifier, ContextSVC, MicroAUCClassifier, TableEncoder

pytestmark = pytest.mark.slow
X, Y = make_classification(90, 8, flip_y=0.2, random_state=0)
ESTIMATORS = {
    "linear": lambda: MicroAUCClassifier(cv=2, random_state=0),
    "kernel": lambda: MicroAUCClassifier(model="kernel", cv=2, random_state=0),
    "svm": lambda: ContextSVC(random_state=0),
    "libsvm": lambda: ContextSVC(backend="libsvm", n_trials=0, scale=None),
    "auto": AutoClassifier,
}


@parametrize_with_checks(
    [
        AutoClassifier(n_jobs=1),
        MicroAUCClassifier(),
        MicroAUCClassifier(model="kernel", loss="reweighted", weight_decay=1e-3, cv=2),
        MicroAUCClassifier(
            model="mlp", loss="univariate", weight_decay=0.1, n_hidden=16, max_iter=1, cv=None
        ),
        ContextSVC(probability=True),
        ContextSVC(n_trials=3),
        ContextSVC(n_trials=0, n_subproblems=3, probability=True),
        TableEncoder(),
        TableEncoder(scale=False),
    ]
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["linear", "svm", "auto"])
def test_a_pipeline_and_a_search_score_with_metadata_routing(name):
    weights = np.arange(90) % 3
    with config_context(enable_metadata_routing=True):
        model = ESTIMATORS[name]().set_score_request(sample_weight=True)
        pipeline = make_pipeline(FunctionTransformer(), model)
        search = GridSearchCV(pipeline, {}, cv=2, error_score="raise").fit(X, Y)
        score = search.best_estimator_.score(X, Y, sample_weight=weights)
    if name == "linear":
        expected = roc_auc_score(Y, search.decision_function(X), sample_weight=weights)
    else:
        expected = accuracy_score(Y, search.predict(X), sample_weight=weights)
    assert score == pytest.approx(expected)
    assert search.best_score_ > 0.6


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_read_only_sparse_matrix_may_have_unsorted_indices(name):
    flipped = sparse.csr_matrix(X[:, ::-1])
    odd = sparse.csr_matrix((flipped.data, 7 - flipped.indices, flipped.indptr), X.shape)
    for part in (odd.data, odd.indices, odd.indptr):
        part.flags.writeable = False
    expected = ESTIMATORS[name]().fit(sparse.csr_matrix(X), Y).predict(sparse.csr_matrix(X))
    np.testing.assert_array_equal(ESTIMATORS[name]().fit(odd, Y).predict(odd), expected)
