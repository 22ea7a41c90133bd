"""Score one image set's models on its test images."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from skewfit.evaluation.intervals import micro_auc_interval
from skewfit.evaluation.labels import imbalance
from skewfit.evaluation.metrics import micro_auc
from skewfit.io.dataset import Dataset
from skewfit.microauc.estimator import MicroAUCClassifier
from skewfit.models.format import archive
from skewfit.models.networks.images import TrainedNetwork
from stages.common import INTERIM, MODELS, results_path, run_step, write_json
from stages.images.params import ImageParams
from stages.prepared import read_part

_Scored = Iterator[tuple[dict[str, Any], Any]]


def evaluate(dataset: str) -> None:
    """Write each model's test Micro-AUC, and that of ranking by label frequency alone."""
    params = ImageParams.read()
    train, test = read_part(dataset, "train"), read_part(dataset, "test")
    runs = []
    for record, scores in (*_networks(params, dataset, test), *_heads(params, dataset)):
        interval = micro_auc_interval(test.y, scores, confidence=params.images.confidence)
        runs.append(record | interval._asdict())
    stats = imbalance(np.vstack([train.y, test.y]))
    about = {
        "training_rows": len(train.y),
        "test_rows": len(test.y),
        "rows": len(train.y) + len(test.y),
        "labels": test.y.shape[1],
        "prior": micro_auc(test.y, np.broadcast_to(train.y.mean(axis=0), test.y.shape)),
        **{name: getattr(stats, name) for name in ("imb1", "imb2", "imb3")},
    }
    write_json(results_path("images", dataset, "scores"), {"about": about, "runs": runs})


def _networks(params: ImageParams, dataset: str, test: Dataset) -> _Scored:
    for name, loss in product(params.images.networks, params.images.losses):
        model: TrainedNetwork = archive.read(MODELS / dataset / f"{name}-{loss}.skewfit")
        record = {"weight_decay": model.weight_decay, "validation": model.validation}
        scores = model.decision_function(test.X, device=params.device, n_jobs=params.n_jobs)
        yield {"model": name, "loss": loss} | record, scores


def _heads(params: ImageParams, dataset: str) -> _Scored:
    for name in params.images.backbones:
        X = np.load(INTERIM / "features" / dataset / name / "test.npy")
        for loss in params.images.losses:
            model: MicroAUCClassifier = archive.read(MODELS / dataset / name / f"{loss}.skewfit")
            record = {"weight_decay": model.weight_decay_, "validation": model.validation_score_}
            yield {"model": name, "loss": loss} | record, model.decision_function(X)


if __name__ == "__main__":
    run_step(evaluate)
