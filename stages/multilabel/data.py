"""Cut a multi-label data set into folds, and measure its imbalance."""

from collections.abc import Iterator
from dataclasses import asdict
from statistics import fmean

import numpy as np

from skewfit.catalogue.sources import load_parts
from skewfit.errors import InputError
from skewfit.evaluation.labels import imbalance
from skewfit.evaluation.metrics import micro_auc
from skewfit.io.dataset import Dataset
from stages.common import results_path, run_step, write_json
from stages.data import files_of, own_raw_rows
from stages.multilabel.params import MultilabelParams
from stages.own.files import is_own
from stages.prepared import read_fold, write_fold


def prepare(dataset: str) -> None:
    """Store each fold's training and test rows."""
    params = MultilabelParams.read()
    for fold, parts in enumerate(_folds(dataset, params.multilabel.folds, params.seed)):
        write_fold(dataset, fold, *parts)


def statistics(dataset: str) -> None:
    """Count a data set's rows, features and labels, and measure how rare the labels are.

    "prior" is the Micro-AUC of ranking by each label's frequency in training, over the folds.
    """
    folds = range(MultilabelParams.read().multilabel.folds)
    train, test = read_fold(dataset, 0)
    stats = imbalance(np.vstack([train.y, test.y]))
    write_json(
        results_path("multilabel", dataset, "imbalance"),
        {
            "rows": len(train.y) + len(test.y),
            "features": len(train.feature_names),
            "labels": len(train.label_names),
            "prior": fmean(_prior(*read_fold(dataset, fold)) for fold in folds),
            **asdict(stats),
            "label_counts": dict(zip(train.label_names, stats.label_counts.tolist(), strict=True)),
        },
    )


def _prior(train: Dataset, test: Dataset) -> float:
    return micro_auc(test.y, np.broadcast_to(train.y.mean(axis=0), test.y.shape))


def _folds(dataset: str, n_folds: int, seed: int) -> Iterator[tuple[Dataset, Dataset]]:
    """Yield each fold. A user's table gets its vocabulary and means from that fold's training."""
    from sklearn.model_selection import KFold  # These are slow to import.

    from skewfit.loading.files import encode_split

    if is_raw := is_own(dataset):
        data = own_raw_rows(dataset, "multilabel")
    else:
        data = load_parts(dataset, files_of(dataset))["data"]
    if n_folds > len(data.y):
        raise InputError(f"multilabel.folds is more than the {len(data.y)} rows of {dataset}.")
    # Some files are sorted by label, so the rows must be shuffled.
    for train, test in KFold(n_folds, shuffle=True, random_state=seed).split(data.y):
        yield encode_split(data, train, test) if is_raw else (data.take(train), data.take(test))


if __name__ == "__main__":
    run_step(prepare, statistics)
