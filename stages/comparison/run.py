"""Fit the default model beside its peers on a named data set, or list a user's own with them."""

import shutil

from stages.common import COMPARED, DEFAULT_MODELS, results_path, run_step, write_json
from stages.comparison.params import ComparisonParams
from stages.comparison.peers import compare
from stages.comparison.tasks import read_task
from stages.own.places import MODEL, Places
from stages.own.records import Fit


def named(dataset: str) -> None:
    """Score the default model and its peers on an entry of `comparison.datasets`."""
    params = ComparisonParams.read()
    entry = params.comparison.datasets[dataset]
    task = read_task(entry.source, COMPARED / dataset, params.seed, entry.most_rows)
    about = {"dataset": dataset, "source": entry.source, "kind": task.kind, "rows": len(task.y)}
    rows = [about | row for row in compare(task, optional=entry.peers)]
    write_json(results_path("comparison", dataset, "named"), rows)


def own(dataset: str) -> None:
    """Give the study the model and the scores of an entry of `own_data`."""
    (folder := DEFAULT_MODELS / dataset).mkdir(parents=True, exist_ok=True)
    shutil.copyfile((places := Places(dataset)).challenger, folder / MODEL)
    fit = Fit.read(places.work)
    about = {"dataset": dataset, "model": fit.members, "rows": fit.scored_rows}
    rows = [
        about | {"metric": name, "validation": fit.validation_metrics.get(name)} | score
        for name, score in fit.scores.items()
    ]
    write_json(results_path("comparison", dataset, "own"), rows)


if __name__ == "__main__":
    run_step(named, own)
