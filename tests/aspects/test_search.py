from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import accuracy_score, f1_score
from sklearn.svm import SVC

from skewfit.aspects.features import fit_extractor
from skewfit.aspects.training import Trainer, cluster_terms, training_data, with_shared
from skewfit.catalogue.sources import load_lexicon
from skewfit.models.arrays import Features
from skewfit.models.aspects.mentions import Mention, mentions_in
from skewfit.models.aspects.sentiment import SHARED, Extracted
from skewfit.progress import Progress
from skewfit.svm import trials as engine
from skewfit.svm.backends import choose_backend
from skewfit.svm.setting import Setting
from skewfit.svm.subproblem import Subproblem
from stages.aspects.comparisons import chosen_on_test
from stages.aspects.evaluate import scores_with_intervals


def trainer_of(data, n_trials=0):
    return Trainer(data, "accuracy", n_trials, 1, Progress())


@pytest.fixture(scope="module")
def problem(reviews):
    mentions = mentions_in(reviews[0].X)
    _, rows = fit_extractor(mentions, [load_lexicon("vader")], None, None)
    y = np.unique(reviews[0].y, return_inverse=True)[1]
    data = training_data(rows.features, y, 3, mentions, 0)
    return data, cluster_terms(rows.embeddings, 3, 0)


def test_a_sentences_aspects_share_a_fold(reviews, problem):
    folds = reviews[0].X.assign(fold=problem[0].fold).groupby("text")["fold"]
    assert folds.size().max() > 1
    assert folds.nunique().max() == 1


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_a_machine_is_scikit_learns_svc_on_its_groups(problem, kernel):
    data = replace(problem[0], y=problem[0].y // 2, n_classes=2)
    setting = Setting(kernel, 2.0, 0.1, 2, 0.5, groups=("context", "lexicon"))
    ours = Subproblem.whole(data).margins_on_fold(setting, 0)[:, 1]
    widths = data.X.widths
    context = data.X.terms[:, widths["surface"] :][:, : widths["context"]]
    plain = np.hstack([context.toarray(), data.X.dense[:, widths["similarity"] :]])
    svc, rest = SVC(kernel=kernel, C=2, gamma=0.1, degree=2, coef0=0.5), data.fold != 0
    expected = svc.fit(plain[rest], data.y[rest]).decision_function(plain[~rest])
    np.testing.assert_allclose(ours, expected, atol=5e-3)


@pytest.mark.parametrize("balance", [False, True])
def test_a_trial_is_a_plain_fit_without_the_fold_that_scores_it(problem, balance, monkeypatch):
    monkeypatch.setattr(engine, "_TOLERANCE", 1e-3)
    (data, partition), trainer = problem, trainer_of(problem[0])
    groups = ("surface", "lexicon", SHARED)
    setting = Setting("rbf", 3.0, 0.1, feature_share=0.5, balance=balance, groups=groups)
    part = Subproblem(with_shared(data, trainer.held_out, trainer.nested), partition, 0)
    trials, expected = engine.Trials(part, "accuracy"), np.empty((len(data.y), 3))
    for fold in trials.folds:
        alone = replace(data, X=data.X.beside(SHARED, trainer.nested[fold]))
        margins = Subproblem(alone, partition, 0).margins_on_fold(setting, fold)
        expected[part.validation_rows(fold)] = margins
    assert sorted(trials.rows) == part.members.tolist()
    np.testing.assert_allclose(trials.score(setting).margins, expected[trials.rows], atol=0.02)


def test_rows_outside_the_sample_get_margins_from_it_too(problem):
    data, setting = problem[0], trainer_of(problem[0]).setting
    (margins,) = engine.margins_without(data, setting, [[0]], most_rows=60)
    rows, weights = data.sample(np.arange(len(data.y)), 60)
    sample = replace(data, X=data.X[rows], y=data.y[rows], weights=weights, fold=data.fold[rows])
    machine = Subproblem.whole(sample).train(setting, without_fold=0)
    np.testing.assert_allclose(margins, machine.margins(data.X, 3), atol=0.06)


def test_no_label_of_a_fold_reaches_the_shared_features_that_score_it(problem, monkeypatch):
    monkeypatch.setattr(engine, "_TOLERANCE", 1e-5)  # Other labels reorder the rows.
    data = problem[0]
    scrambled = replace(data, y=np.where(data.fold == 2, (data.y + 1) % 3, data.y))
    before, after = trainer_of(data).nested, trainer_of(scrambled).nested
    np.testing.assert_allclose(before[2], after[2], atol=1e-4)
    assert not np.allclose(before[1], after[1], atol=0.1)


def synthetic(n, seed, signal):
    """Two kinds of term. With `signal`, the rarer kind reverses what the one feature means."""
    rng = np.random.default_rng(seed)
    x, rare = rng.normal(size=(n, 1)), rng.random(n) < 0.3
    y = (x[:, 0] > 0) ^ rare if signal else rng.random(n) < 0.5
    X = Features(sparse.csr_array(rng.random((n, 1)) / 100), x, {"surface": 1, "lexicon": 1})
    return Extracted(X, rare[:, None].astype(float)), y.astype(np.intp)


def fitted_to(rows, y, n_trials=8):
    mentions = [Mention(f"{row}", 0, 1) for row in range(len(y))]
    trainer = trainer_of(training_data(rows.features, y, 2, mentions, 0), n_trials)
    partition = cluster_terms(rows.embeddings, 2, 0)
    return trainer, partition, trainer.ensemble(partition, trainer.judge(partition))


@pytest.mark.parametrize("n_trials", ["auto", 8])
def test_a_subproblem_gets_its_own_svm_where_words_mean_something_else(n_trials):
    *_, ensemble = fitted_to(*synthetic(400, 0, signal=True), n_trials)
    test, truth = synthetic(400, 1, signal=True)
    assert ensemble.centres.argmax() in ensemble.own_svms
    assert np.mean(ensemble.global_svm.margins(test.features, 2).argmax(axis=1) == truth) < 0.75
    assert np.mean(ensemble.margins(test).argmax(axis=1) == truth) > 0.93


@pytest.mark.parametrize("n_trials", ["auto", 4])
def test_batch_solver_trains_the_same_ensemble_as_cpu(batch_device, n_trials):
    rows, y = synthetic(400, 0, signal=True)
    cpu_trainer, partition, expected = fitted_to(rows, y, n_trials)
    backend = choose_backend("torch", batch_device, None, len(y))
    trainer = trainer_of(replace(cpu_trainer.data, backend=backend), n_trials)
    ensemble = trainer.ensemble(partition, trainer.judge(partition))
    assert ensemble.own_svms.keys() == expected.own_svms.keys()
    assert {svm.backend for svm in (ensemble.global_svm, *ensemble.own_svms.values())} == {"torch"}
    assert trainer.global_loss == pytest.approx(cpu_trainer.global_loss, abs=0.02)
    test, y_test = synthetic(400, 1, signal=True)
    assert np.mean(ensemble.margins(test).argmax(axis=1) == y_test) > 0.93


def test_a_subproblem_that_beats_the_global_svm_by_luck_does_not_get_its_own():
    rows, y = synthetic(240, 0, signal=False)
    mentions = [Mention(f"{row}", 0, 1) for row in range(len(y))]
    trainer = trainer_of(training_data(rows.features, y, 2, mentions, 0))
    results = trainer.judge(cluster_terms(np.arange(240.0)[:, None], 6, 0))
    assert any(result.outcome.loss < result.global_loss for result in results)
    assert not any(result.has_own_svm for result in results)


@pytest.mark.slow
def test_on_noise_all_fall_back_while_choosing_on_test_seems_to_learn():
    trainer, partition, ensemble = fitted_to(*synthetic(200, 0, signal=False))
    test, truth = synthetic(40, 1, signal=False)
    assert not ensemble.own_svms
    honest = np.mean(ensemble.margins(test).argmax(axis=1) == truth)
    assert np.mean(chosen_on_test(trainer, partition, test, truth, 40) == truth) > honest + 0.04


def test_the_interval_resamples_sentences_and_not_rows():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=400)
    predicted = np.where(rng.random(400) < 0.7, truth, 0)
    mentions = [Mention(f"{row}", 0, 1) for row in range(400)]
    scores = scores_with_intervals(truth, predicted, mentions, 0.95, 0)
    accuracy = accuracy_score(truth, predicted)
    assert scores["accuracy"] == pytest.approx(accuracy)
    assert scores["macro_f1"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    reach = 1.96 * np.sqrt(accuracy * (1 - accuracy) / 400)
    assert scores["accuracy_high"] - scores["accuracy_low"] == pytest.approx(2 * reach, rel=0.1)
    repeated = scores_with_intervals(
        np.tile(truth, 4), np.tile(predicted, 4), mentions * 4, 0.95, 0
    )
    assert repeated == pytest.approx(scores)
