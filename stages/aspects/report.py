"""The aspect-sentiment study's tables, plots and DVC metrics."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from stages.aspects import plots, tables
from stages.aspects.params import AspectParams, Aspects
from stages.aspects.tables import Results
from stages.common import REPORTS, Metrics, read_json, results_path, run_step, write_metrics
from stages.prepared import read_part
from stages.publishing import SVM_PAPER, scope, write_study

_INTRODUCTION = f"""\
A review can praise one thing and fault another. Given a sentence and a term in it, such as \
"soup", is the writer positive, negative or neutral about that term? This study repeats the case \
study of {SVM_PAPER}. It clusters the terms into k *subproblems*, and asks whether an SVM for each \
does better than one *global* SVM."""
_FIGURES = {
    plots.decision_regions: "Test terms of the largest subproblems, in the plane of the class "
    "margins. A term is classified correctly if it lies in the region of its own colour. After the "
    "paper's Figure 2.",
    plots.word_weights: "The words behind a prediction. After the paper's Figure 2.",
    plots.accuracy_against_k: "Accuracy against the number of subproblems. After the paper's "
    "Figure 3.",
    plots.time_against_k: "Training time against the number of subproblems. After the paper's "
    "Figure 3.",
    plots.speed_and_size: "Inference speed and model size. After the paper's Figure 3.",
}


def report() -> None:
    study = AspectParams.read().aspects
    results = Results(
        counts=[_counts(dataset, role) for dataset in study.datasets for role in ("train", "test")],
        runs=[row for dataset in study.datasets for row in _runs(study, dataset)],
        extraction=[_extraction(study, d, name) for d in study.datasets for name in study.models],
        extra_data={d: _read(d, "extra-data") | {"set": e} for d, e in study.extra_data.items()},
        against_k={d: _read(d, "sweep")["against_k"] for d in study.datasets},
        details={d: _read(d, f"model-{study.sweep.model}") for d in study.datasets},
        main_model=study.sweep.model,
        lexicons=[*study.lexicons, *study.own_lexicons],
        trials_on_test=study.sweep.trials_on_test,
        confidence=study.confidence,
    )
    _write_report(results, REPORTS / "aspects")
    write_metrics("aspects", _metrics(results, "accuracy"), _metrics(results, "validation"))
    print(f"The aspect-sentiment results are in {(REPORTS / 'aspects' / 'README.md').absolute()}")


def _counts(dataset: str, role: str) -> dict[str, Any]:
    y = read_part(dataset, role).y.tolist()
    return {"dataset": dataset, "part": role, "total": len(y), **Counter(y)}


def _read(dataset: str, name: str) -> Any:
    return read_json(results_path("aspects", dataset, name))


def _runs(study: Aspects, dataset: str) -> list[dict[str, Any]]:
    features = {name: study.per_model[name].features.model_dump() for name in study.models}
    sources = [(f"model-{name}", name, features[name]) for name in study.models]
    sources += [
        (f"encoders-{name}", name, {"encoder": study.per_encoder[name].encoder})
        for name in study.multiple_encoders
    ]
    sources.append(("sweep", study.sweep.model, features[study.sweep.model]))
    return [
        {"dataset": dataset, "model": name} | uses | row
        for file, name, uses in sources
        for row in _read(dataset, file)["runs"]
    ]


def _extraction(study: Aspects, dataset: str, model: str) -> dict[str, Any]:
    row = {"dataset": dataset, "model": model, "encoder": study.per_model[model].features.encoder}
    for key, score in _read(dataset, f"model-{model}")["extraction"].items():
        row[key] = 100 * score["estimate"]
        row |= {f"{key}_{end}": 100 * score[end] for end in ("low", "high")}
    return row


def _write_report(results: Results, folder: Path) -> None:
    for plot in _FIGURES:
        plot(results, folder / f"{plot.__name__}.png")
    builders = (
        tables.quality,
        tables.extraction,
        tables.other_published,
        tables.shapes,
        tables.costs,
        tables.against_k,
        tables.choices,
    )
    write_study(
        folder,
        "Aspect-term sentiment",
        results.datasets,
        _findings(results),
        [build(results) for build in builders],
        {f"{plot.__name__}.png": caption for plot, caption in _FIGURES.items()},
        headline=_headline(results),
        introduction=_INTRODUCTION,
    )


def _headline(results: Results) -> str:
    accuracy = fmean(
        run["accuracy"]
        for run in results.runs
        if (run["model"], run["method"]) == (results.main_model, "subproblems")
    )
    majority = fmean(map(_majority_accuracy, results.datasets))
    return (
        f"{scope(results.datasets)}, skewfit's SVMs get the sentiment of **{accuracy:.1%}** of the "
        f"test terms right, against {majority:.1%} for always guessing the most common one."
    )


def _majority_accuracy(dataset: str) -> float:
    train, test = (Counter(read_part(dataset, role).y.tolist()) for role in ("train", "test"))
    return test[train.most_common(1)[0][0]] / test.total()


def _metrics(results: Results, key: str) -> Metrics:
    """Return one score of each run that has it. Only the subproblem SVMs have a "validation"."""
    return {
        dataset: {
            f"{run['model']}-{run['method']}": run[key]
            for run in results.runs
            if run["dataset"] == dataset and key in run and run["method"] != "on_test"
        }
        for dataset in results.datasets
    }


def _findings(results: Results) -> Iterator[str]:
    for dataset, details in results.details.items():
        main = {
            run["method"]: run["accuracy"]
            for run in results.runs
            if (run["dataset"], run["model"]) == (dataset, results.main_model)
        }
        own = sum(choice["own_svm"] for choice in details["choices"])
        finding = (
            f"{dataset}: {own} of {len(details['choices'])} subproblems clearly beat the global "
            f"SVM in validation. Test accuracy is {main['subproblems']:.2%}, and "
            f"{main['single']:.2%} for that SVM alone."
        )
        if "on_test" in main:
            gain = 100 * (main["on_test"] - main["subproblems"])
            finding += f" Choosing on the test rows would seem to add {gain:.1f} points."
        yield finding


if __name__ == "__main__":
    run_step(report)
