"""Score one data set's models on its test rows, and compute their margin bounds."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from skewfit.evaluation.metrics import Counts, macro_f1
from skewfit.svm.bounds import margin_bound
from stages.common import results_path, run_step, write_json
from stages.prepared import read_part
from stages.svm.params import SvmParams
from stages.svm.train import load_models


def evaluate(dataset: str) -> None:
    """Write each model's test scores, and what the tuned model's subproblems chose."""
    study = SvmParams.read().svm
    train, test = read_part(dataset, "train"), read_part(dataset, "test")
    runs: list[dict[str, Any]] = []
    choices: list[dict[str, Any]] = []
    for method in ("subproblems", *study.methods):
        for model, seconds, k in load_models(dataset, method):
            predicted = model.predict(test.X)
            runs.append(
                {
                    "method": method,
                    "k": getattr(model, "n_subproblems_", None),
                    "in_tables": k in (None, study.per_dataset[dataset].k),
                    "accuracy": accuracy_score(test.y, predicted),
                    "macro_f1": float(macro_f1(Counts.of(test.y, predicted).summed())),
                    "seconds": seconds,
                    "backend": model.backend_,
                }
            )
            if method == "tuned":
                choices = model.subproblems_.replace(np.nan, None).to_dict("records")
    shape = {
        "training_rows": len(train.y),
        "test_rows": len(test.y),
        "features": train.X.shape[1],
        "classes": len(train.label_names),
    }
    ((commonest, _),) = Counter(train.y.tolist()).most_common(1)
    write_json(
        results_path("svm", dataset, "scores"),
        {
            "shape": shape,
            "majority": float(np.mean(test.y == commonest)),
            "runs": runs,
            "choices": choices,
        },
    )


def bounds(dataset: str) -> None:
    """Write the margin bound of the single SVM and of the subproblems."""
    study, train = SvmParams.read().svm, read_part(dataset, "train")
    records = []
    for method in ("single", "subproblems") if "single" in study.methods else ("subproblems",):
        for model, _, k in load_models(dataset, method):
            if k in (None, study.per_dataset[dataset].k):
                bound = margin_bound(model, train.X, train.y, delta=study.delta)
                records.append({"method": method, **asdict(bound), "bound": bound.total})
    write_json(results_path("svm", dataset, "bounds"), records)


if __name__ == "__main__":
    run_step(evaluate, bounds)
