"""Score one data set's models on their test folds, and compute their generalisation bounds."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np

from skewfit.errors import InputError
from skewfit.evaluation.intervals import jackknife, mean_interval
from skewfit.evaluation.labels import positive_mask
from skewfit.evaluation.metrics import Counts, macro_auc, macro_f1, micro_auc, micro_f1
from skewfit.io.dataset import Dataset
from skewfit.microauc.estimator import MicroAUCClassifier
from stages.common import read_json, results_path, run_step, write_json
from stages.multilabel.params import MultilabelParams
from stages.multilabel.train import Run, list_runs
from stages.prepared import read_fold


def evaluate(dataset: str) -> None:
    """Write one record for each loss, recipe and model."""
    params = MultilabelParams.read()
    study = params.multilabel
    tests = [read_fold(dataset, fold).test for fold in range(study.folds)]
    records = []
    for loss in study.losses:
        runs = list_runs(params, dataset, loss)
        for (recipe, model), rivals in groupby(runs, lambda run: (run.recipe, run.model)):
            fitted = _finished(list(rivals), study.folds)
            name = _best_on_test(fitted, tests)
            records.append(
                {"loss": loss, "recipe": recipe, "model": model, "run": name}
                | _mean_scores(fitted[name], tests, study.confidence)
                | {"fold_weight_decay": [each.weight_decay_ for each in fitted[name]]}
                | _chosen_by_validation(fitted, tests)
            )
    write_json(results_path("multilabel", dataset, "scores"), records)


def bounds(dataset: str) -> None:
    """Write the terms of each linear and kernel model's bound, as means over the folds."""
    from skewfit.microauc.bounds import micro_auc_bound  # It imports torch.

    params = MultilabelParams.read()
    study = params.multilabel
    folds = [read_fold(dataset, fold).train for fold in range(study.folds)]
    records = []
    for scored in read_json(results_path("multilabel", dataset, "scores")):
        if scored["model"] == "mlp":
            continue
        (run,) = (r for r in list_runs(params, dataset, scored["loss"]) if r.name == scored["run"])
        terms = [
            asdict(micro_auc_bound(run.load(fold), data.X, data.y, delta=study.delta))
            for fold, data in enumerate(folds)
        ]
        means = _means(terms)
        about = {key: scored[key] for key in ("loss", "recipe", "model", "risk")}
        records.append(about | means | {"bound": sum(means.values())})
    write_json(results_path("multilabel", dataset, "bounds"), records)


def _finished(rivals: list[Run], n_folds: int) -> dict[str, list[MicroAUCClassifier]]:
    """Return each fold's model by the name of its run, for the runs that diverged on no fold."""
    loaded = {run.name: [run.load(fold) for fold in range(n_folds)] for run in rivals}
    finished = {name: models for name, models in loaded.items() if None not in models}
    if not finished:
        raise InputError(f"{rivals[0].name} diverged on {rivals[0].dataset}. Lower learning_rate.")
    return finished


def _best_on_test(fitted: dict[str, list[MicroAUCClassifier]], tests: Sequence[Dataset]) -> str:
    """Choose a weight decay as the paper does, by its test folds. This is for the tables alone."""

    def total(name: str) -> float:
        pairs = zip(fitted[name], tests, strict=True)
        return sum(model.score(test.X, test.y) for model, test in pairs)

    return max(fitted, key=total) if len(fitted) > 1 else next(iter(fitted))


def _chosen_by_validation(
    fitted: dict[str, list[MicroAUCClassifier]], tests: Sequence[Dataset]
) -> dict[str, list[float] | None]:
    """Return each fold's best validation score, and the test score of the model that has it.

    Each fold chooses alone, since the other folds train on its test rows.
    """
    by_fold = list(zip(*fitted.values(), strict=True))
    if by_fold[0][0].cv is None:
        return {"fold_validation": None, "fold_validated_micro_auc": None}
    chosen = [max(rivals, key=lambda model: model.validation_score_) for rivals in by_fold]
    return {
        "fold_validation": [model.validation_score_ for model in chosen],
        "fold_validated_micro_auc": [
            model.score(test.X, test.y) for model, test in zip(chosen, tests, strict=True)
        ],
    }


def _mean_scores(
    models: Sequence[MicroAUCClassifier], tests: Sequence[Dataset], confidence: float
) -> dict[str, Any]:
    """Return the mean over the folds of each metric, with an interval for Micro-AUC."""
    jackknives, per_fold = [], []
    for model, test in zip(models, tests, strict=True):
        mask, scores = positive_mask(test.y), model.decision_function(test.X)
        totals = Counts.of(mask, scores > 0).summed()
        jackknives.append(jackknife(mask, scores))
        per_fold.append(
            {
                "macro_auc": macro_auc(mask, scores),
                "risk": 1 - micro_auc(mask, scores, ties="error"),
                "micro_f1": micro_f1(totals),
                "macro_f1": macro_f1(totals),
            }
        )
    aucs = [fold.estimate for fold in jackknives]
    mean, low, high = mean_interval(jackknives, confidence)
    return {
        "micro_auc": mean,
        "std": float(np.std(aucs)),
        "low": low,
        "high": high,
        "fold_micro_auc": aucs,
        **_means(per_fold),
    }


def _means(per_fold: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([fold[name] for fold in per_fold])) for name in per_fold[0]}


if __name__ == "__main__":
    run_step(evaluate, bounds)
