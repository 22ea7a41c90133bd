"""Comparisons: the number of subproblems, choosing on test, many encoders, and extra data."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skewfit.aspects.balancing import metric_for
from skewfit.aspects.pooling import pooled
from skewfit.aspects.training import Trainer, cluster_terms, training_data, with_shared
from skewfit.cluster import on_cluster
from skewfit.models.arrays import Codes
from skewfit.models.aspects.mentions import Mention
from skewfit.models.aspects.sentiment import Extracted
from skewfit.models.format import archive
from skewfit.models.tabular.svm import group_by, route
from skewfit.progress import progress_bar
from skewfit.svm.partition import Partition
from skewfit.svm.setting import Search, Setting
from skewfit.svm.subproblem import Subproblem
from skewfit.svm.tpe import TpeSearch, run_searches
from skewfit.svm.tpe_space import SearchSpace
from skewfit.svm.trials import Trials
from skewfit.workers import draw_seed, run_all, single_threaded
from stages.aspects.evaluate import rows_per_second, scores_with_intervals
from stages.aspects.params import AspectParams
from stages.aspects.train import features_path, new_classifier, read_lexicons, read_terms
from stages.common import results_path, run_step, write_json
from stages.prepared import read_part

_TEST_FOLD = -1


def sweep(dataset: str) -> None:
    """Score the subproblem SVMs at each k, and once more as if the test rows could choose."""
    params = AspectParams.read()
    study, search, seed = params.aspects, params.aspects.search, draw_seed(params.seed)
    train, test = read_terms(dataset, "train"), read_terms(dataset, "test")
    extractor, rows = archive.read(features_path(dataset, study.sweep.model))
    test_rows = extractor.transform(test.mentions, params.device)
    data = training_data(
        rows.features, train.codes, len(train.classes), train.mentions, seed, device=params.device
    )

    def at(k: int) -> dict[str, Any]:
        start = time.perf_counter()
        partition = cluster_terms(rows.embeddings, k, seed)
        verdicts = trainer.judge(partition)
        fitted = trainer.ensemble(partition, verdicts)
        record = {
            "k": k,
            "seconds": time.perf_counter() - start,
            "own_svms": len(fitted.own_svms),
        }
        strict = trainer.ensemble(partition, [v._replace(has_own_svm=k > 1) for v in verdicts])
        for key, ensemble in (("accuracy", fitted), ("without_fallback", strict)):
            record[key] = (ensemble.margins(test_rows).argmax(axis=1) == test.codes).mean()
        return record

    with (
        on_cluster(params.dask_scheduler),
        single_threaded(),
        progress_bar("Sweeping", None, " fits", "auto") as progress,
    ):
        trainer = Trainer(
            data, metric_for(search.metric, data), search.n_trials, params.n_jobs, progress
        )
        against_k = [at(1)]
        against_k += map(at, sorted(set(study.sweep.k)))
        runs = []
        if n_trials := study.sweep.trials_on_test:
            partition = cluster_terms(rows.embeddings, search.n_subproblems, seed)
            predicted = chosen_on_test(trainer, partition, test_rows, test.codes, n_trials)
            scores = scores_with_intervals(
                test.codes, predicted, test.mentions, study.confidence, params.seed
            )
            runs.append({"method": "on_test", **scores})
    write_json(results_path("aspects", dataset, "sweep"), {"against_k": against_k, "runs": runs})


def encoders(dataset: str, name: str) -> None:
    """Compare one fine-tuned encoder with one for each subproblem."""
    from skewfit.aspects.fine_tuning import fine_tune_encoder  # It imports torch.

    params = AspectParams.read()
    study, own, seed = params.aspects, params.aspects.per_encoder[name], draw_seed(params.seed)
    train, test = read_terms(dataset, "train"), read_terms(dataset, "test")
    extractor, rows = archive.read(features_path(dataset, study.sweep.model))
    partition = cluster_terms(rows.embeddings, study.search.n_subproblems, seed)
    embeddings = extractor.transform(test.mentions, params.device).embeddings
    fine_tune = partial(
        fine_tune_encoder,
        own.encoder,
        n_classes=len(train.classes),
        epochs=own.epochs,
        device=params.device,
        seed=seed,
        verbose="auto",
    )
    score = partial(
        scores_with_intervals,
        test.codes,
        mentions=test.mentions,
        confidence=study.confidence,
        seed=params.seed,
    )

    whole = fine_tune(train.mentions, train.codes)
    predict = partial(whole.probabilities, device=params.device)
    each, n_parameters = one_encoder_each(
        fine_tune, train.mentions, train.codes, partition, test.mentions, embeddings, params.device
    )
    runs = [
        {
            "method": "pair",
            **score(predict(test.mentions).argmax(axis=1)),
            "parameters": whole.count_parameters(),
            "rows_per_second": rows_per_second(predict, test.mentions),
        },
        {"method": "multiple", **score(each), "parameters": n_parameters},
    ]
    write_json(results_path("aspects", dataset, f"encoders-{name}"), {"runs": runs})


def extra_data(dataset: str, extra: str) -> None:
    """Score the main model once more, after training it on another set's sentences as well."""
    params, test = AspectParams.read(), read_terms(dataset, "test")
    study, held_out = params.aspects, read_part(dataset, "test")
    rows = pooled(read_part(dataset, "train"), read_part(extra, "train"), held_out)
    model = new_classifier(params, study.sweep.model).set_params(lexicons=read_lexicons(study))
    with on_cluster(params.dask_scheduler):
        predicted = model.fit(*rows).predict(held_out.X)
    codes = np.array([test.classes.index(name) for name in predicted])
    scores = scores_with_intervals(test.codes, codes, test.mentions, study.confidence, params.seed)
    write_json(results_path("aspects", dataset, "extra-data"), scores)


def chosen_on_test(
    trainer: Trainer, partition: Partition, test: Extracted, truth: Codes, n_trials: int
) -> Codes:
    """Predict the test rows with the trial of each subproblem that scores best on those rows.

    This is the authors' protocol. Its score is a maximum over noise, and estimates nothing.
    """
    train, n_train = trainer.data, len(trainer.data.y)
    test_owner = np.empty_like(truth)
    for index, rows in enumerate(route(test.embeddings, partition.centres)):
        test_owner[rows] = index
    data = replace(
        train,
        X=train.X.above(test.features),
        y=np.concatenate([train.y, truth]),
        weights=np.ones(n_train + len(truth)),
        fold=np.concatenate([train.fold, np.full(len(truth), _TEST_FOLD)]),
    )
    owner = np.concatenate([partition.owner, test_owner])
    joined = replace(partition, owner=owner, members=group_by(owner, len(partition)))
    margins = trainer.global_svm.margins(test.features, train.n_classes)
    shared = np.vstack([trainer.held_out, margins])
    parts = Subproblem.each(with_shared(data, shared, {_TEST_FOLD: shared}), joined)
    start, search = trainer.local_start, replace(trainer.search, n_trials=n_trials)
    predicted = margins.argmax(axis=1)

    tasks = [partial(_best_trial, parts[index], start, search) for index in np.unique(test_owner)]
    for rows, best in run_all(tasks, [1] * len(tasks), trainer.n_jobs, trainer.progress.update):
        if best is not None:
            predicted[rows - n_train] = best.argmax(axis=1)
    return predicted


def _best_trial(part: Subproblem, start: Setting, search: Search) -> tuple[Codes, Any]:
    trials = Trials(part, search.metric, folds=[_TEST_FOLD])
    tpe_search = TpeSearch(trials, SearchSpace(start, search), [part.data.seed, part.index])
    run_searches([tpe_search])
    return trials.rows, min(tpe_search.history.values(), key=lambda outcome: outcome.loss).margins


def one_encoder_each(
    fine_tune: Callable[[list[Mention], Codes], Any],
    train: Sequence[Mention],
    y: Codes,
    partition: Partition,
    test: Sequence[Mention],
    test_embeddings: Any,
    device: str,
) -> tuple[Codes, int]:
    """Predict the test rows as the "multiple BERTs" do, with a classifier for each subproblem.

    Each is dropped once it has predicted, so their total size is returned as well.
    """
    predicted, n_parameters = np.empty(len(test), dtype=np.intp), 0
    for own, routed in zip(
        partition.members, route(test_embeddings, partition.centres), strict=True
    ):
        classifier = fine_tune([train[row] for row in own], y[own])
        n_parameters += classifier.count_parameters()
        if len(routed):
            mentions = [test[row] for row in routed]
            predicted[routed] = classifier.probabilities(mentions, device).argmax(axis=1)
    return predicted, n_parameters


if __name__ == "__main__":
    run_step(sweep, encoders, extra_data)
