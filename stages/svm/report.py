"""The SVM study's tables, plots and DVC metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from skewfit.report.figure import COLOURS, panels
from skewfit.report.table import Column, Row, Table, columns_by_key
from stages.common import REPORTS, read_json, results_path, run_step, write_metrics
from stages.publishing import SVM_PAPER, published, scope, write_study
from stages.svm.params import SvmParams

_DATASET = Column("data set", "{dataset}")
_PAPERS_METHODS = {
    "single": "single",
    "bagging": "bagging",
    "adaboost": "AdaBoost",
    "subproblems": "subproblems",
}
_SCALES = {"unit": "rows of unit length", "auto": "standardised features", None: "unscaled rows"}
_INTRODUCTION = f"""\
One support vector machine (SVM) is slow to train on many rows. Is it quicker, and as accurate, to \
cluster the rows into k *subproblems* and fit an SVM to each? This study repeats the experiments \
of {SVM_PAPER}. It compares subproblems with a single SVM and with ensembles, all at one *fixed \
setting*, and with the *tuned* model that skewfit chooses by itself. Scores are on test rows that \
no model has seen."""
_NOTES = {
    "subproblems": """\
**subproblems** and the methods before it share the fixed setting: an RBF kernel, γ = {gamma:g}, \
C = {C:g} and {scale}.""",
    "published_subproblems": """\
**published** is the paper's figure for the method to its left. The paper does not give its k, its \
split of each set, or the size of its ensembles.""",
    "bagging": "**bagging** has {bagging} SVMs.",
    "adaboost": "**AdaBoost** has up to {adaboost} SVMs. We rescale its weights to a mean of 1.",
    "published_adaboost": """\
Left summing to 1, boosting's weights divide C by the number of rows, which may explain the \
paper's low AdaBoost figures.""",
    "tuned": "**tuned** is `ContextSVC` with its own scaling and search, on the training rows.",
    "tpe": "**TPE** is `ContextSVC` with the paper's search, on the training rows.",
    "grid": "**grid** is scikit-learn's SVC, scaled and grid-searched on the training rows.",
}
_TIME_NOTES = {
    "published_subproblems": """\
The **published** times are from a 12-core Xeon, so compare the ratios along a row and not the \
seconds.""",
    "adaboost": "**AdaBoost** can use only one core.",
}
_CAVEATS = """\
The terms are those of the paper's Theorem 2.1 at δ = {delta}, and the test error is what they \
bound. A bound above 1 says nothing.

- The theorem has a weight vector for each class, and our SVMs one for each pair. We take \
w_y = Σ_j w_yj / K, which is exact for two classes. The bias is the weight of a constant feature.
- Λ is measured on the fitted model, whereas the theorem fixes it before seeing the data.
- The theorem charges each class only for its largest subproblem, and nothing for their number. \
Pieces that are fitted independently can match more labellings than one, so the smaller \
complexity term is no proof that subproblems generalise better."""


@dataclass(frozen=True)
class Results:
    """What the study measured on all of its data sets, with the settings that the notes quote."""

    shapes: dict[str, Row]
    majority: float
    """The mean accuracy of always answering a data set's most common class."""
    runs: list[Row]
    choices: list[Row]
    bounds: list[Row]
    fixed: Row
    delta: float

    @classmethod
    def gather(
        cls, scores: dict[str, Any], bounds: dict[str, list[Row]], fixed: Row, delta: float
    ) -> "Results":
        """Join the results of separate data sets."""

        def flat(by_dataset: dict[str, list[Row]]) -> list[Row]:
            return [{"dataset": name} | row for name, rows in by_dataset.items() for row in rows]

        runs = [
            run | {f"percent_{key}": 100 * run[key] for key in ("accuracy", "macro_f1")}
            for run in flat({name: scored["runs"] for name, scored in scores.items()})
        ]
        shapes = {name: scored["shape"] for name, scored in scores.items()}
        choices = flat({name: scored["choices"] for name, scored in scores.items()})
        majority = fmean(scored["majority"] for scored in scores.values())
        return cls(shapes, majority, runs, choices, flat(bounds), fixed, delta)

    @property
    def datasets(self) -> list[str]:
        return list(self.shapes)

    def methods(self, dataset: str) -> dict[str, Row]:
        """Return the run that the tables show for each method."""
        return {r["method"]: r for r in self.runs if r["dataset"] == dataset and r["in_tables"]}

    def sweep(self) -> list[Row]:
        """Return the runs of the subproblems, one for each data set and k."""
        return [run for run in self.runs if run["method"] == "subproblems"]


def report() -> None:
    study = SvmParams.read().svm
    scores, bounds = (
        {name: read_json(results_path("svm", name, part)) for name in study.datasets}
        for part in ("scores", "bounds")
    )
    fixed = study.fixed.model_dump()
    fixed |= {
        name: getattr(study.per_method, name).n_estimators for name in ("bagging", "adaboost")
    }
    results = Results.gather(scores, bounds, fixed, study.delta)
    _write_report(results, REPORTS / "svm")
    test = {
        name: {method: run["accuracy"] for method, run in results.methods(name).items()}
        for name in study.datasets
    }
    validation = {
        name: {m: read_json(results_path("svm", name, f"validation-{m}")) for m in study.validated}
        for name in study.datasets
    }
    write_metrics("svm", test, validation)
    print(f"The SVM results are in {(REPORTS / 'svm' / 'README.md').absolute()}")


def _write_report(results: Results, folder: Path) -> None:
    accuracy, time = "accuracy_against_k.png", "time_against_k.png"
    _plot_against_k(results, "percent_accuracy", "test accuracy, %", folder / accuracy)
    _plot_against_k(results, "seconds", "seconds to cluster and fit", folder / time)
    write_study(
        folder,
        "Context-aware SVMs",
        results.datasets,
        _findings(results),
        [
            _quality_table(results),
            _times_table(results),
            _shapes_table(results),
            _bounds_table(results),
            _choices_table(results),
            _against_k_table(results),
        ],
        {
            accuracy: "Test accuracy against the number of subproblems, at the fixed setting.",
            time: "Training time against the number of subproblems, at the fixed setting.",
        },
        headline=_headline(results),
        introduction=_INTRODUCTION,
    )


def _headline(results: Results) -> str:
    runs = [results.methods(dataset) for dataset in results.datasets]
    accuracy = {method: fmean(each[method]["accuracy"] for each in runs) for method in runs[0]}
    ours = "tuned" if "tuned" in accuracy else "subproblems"
    single = f"{accuracy['single']:.1%} for one untuned SVM and " if "single" in accuracy else ""
    return (
        f"{scope(results.datasets)}, skewfit's SVM gets **{accuracy[ours]:.1%}** of the test rows "
        f"right, against {single}{results.majority:.1%} for always guessing the most common class."
    )


def _findings(results: Results) -> Iterator[str]:
    for dataset in results.datasets:
        runs, sentences = results.methods(dataset), []
        if (single := runs.get("single")) and (parts := runs.get("subproblems")):
            sentences.append(
                f"At the fixed setting, {parts['k']} subproblems fit "
                f"{single['seconds'] / parts['seconds']:.1f}× as fast as one SVM, and change its "
                f"accuracy by {100 * (parts['accuracy'] - single['accuracy']):+.2f} points."
            )
        if tuned := runs.get("tuned"):
            sentences.append(
                f"The tuned model chose k = {tuned['k']}, and scores {tuned['accuracy']:.2%}."
            )
            if grid := runs.get("grid"):
                sentences.append(f"A grid-searched SVC scores {grid['accuracy']:.2%}.")
        if sentences:
            yield f"{dataset}: {' '.join(sentences)}"


def _shapes_table(results: Results) -> Table:
    keys = ("training_rows", "test_rows", "features", "classes")
    rows, columns = [], [_DATASET]
    for dataset, shape in results.shapes.items():
        theirs = published("svm", "table1").get(dataset, [None] * len(keys))
        printed = {f"published_{key}": value for key, value in zip(keys, theirs, strict=True)}
        rows.append({"dataset": dataset} | shape | printed)
    for key in keys:
        columns.append(Column(key.replace("_", " "), f"{{{key}:,d}}"))
        columns.append(Column("published", f"{{published_{key}:,d}}"))
    notes = "Features are those of the training file. One that only the test file has is ignored."
    return Table("table1", "Size of the SVMs' data", columns, rows, notes, in_paper="Table 1")


def _quality_table(results: Results) -> Table:
    rows = [
        _by_method(results, dataset, f"percent_{key}", key) | {"metric": name}
        for key, name in (("accuracy", "accuracy"), ("macro_f1", "macro-F1"))
        for dataset in results.datasets
    ]
    fixed = results.fixed | {"scale": _SCALES[results.fixed["scale"]]}
    notes = {key: note.format(**fixed) for key, note in _NOTES.items()}
    columns = [Column("metric", "{metric}"), _DATASET, *_method_columns(notes)]
    title = "Accuracy and macro-F1 of each SVM method, in percent"
    return Table("table2", title, columns, rows, in_paper="Table 2")


def _times_table(results: Results) -> Table:
    return Table(
        "table3",
        "Seconds to train each SVM method",
        [_DATASET, *_method_columns(_TIME_NOTES), Column("back end", "{backends}")],
        [_by_method(results, dataset, "seconds", "seconds") for dataset in results.datasets],
        "One run each, with scaling, clustering and any search included, on up to `n_jobs` cores.",
        in_paper="Table 3",
    )


def _bounds_table(results: Results) -> Table:
    rows = [
        row | {"error": 1 - results.methods(row["dataset"])[row["method"]]["accuracy"]}
        for row in results.bounds
    ]
    terms = [
        Column(key, f"{{{key}:.3f}}") for key in ("slack", "complexity", "confidence", "bound")
    ]
    columns = [_DATASET, Column("method", "{method}"), *terms, Column("test error", "{error:.3f}")]
    notes = _CAVEATS.format(delta=results.delta)
    return Table("bounds", "The margin bound, beside the test error", columns, rows, notes)


def _choices_table(results: Results) -> Table:
    formats = {
        **dict.fromkeys(("rows", "overlap_rows", "classes"), ":d"),
        "kernel": "",
        "loss": "",
        **dict.fromkeys(("C", "gamma", "degree", "coef0", "feature_share"), ":.3g"),
        "balance": "",
        "support_vectors": ":d",
        "validation_loss": ":.4f",
    }
    columns = columns_by_key(formats)
    title = "What each subproblem of the tuned model chose"
    return Table("subproblems", title, [_DATASET, *columns], results.choices)


def _against_k_table(results: Results) -> Table:
    columns = [
        _DATASET,
        Column("k", "{k:d}"),
        Column("accuracy, %", "{percent_accuracy:.2f}"),
        Column("seconds", "{seconds:.2f}"),
    ]
    notes = "At the fixed setting. These test scores choose nothing."
    return Table(
        "against_k",
        "Accuracy and time against the number of subproblems",
        columns,
        results.sweep(),
        notes,
    )


def _method_columns(notes: dict[str, str]) -> list[Column]:
    headers: dict[str, str] = {}
    for method, header in _PAPERS_METHODS.items():
        headers |= {method: header, f"published_{method}": "published"}
    headers |= {"tuned": "tuned", "tpe": "TPE", "grid": "grid"}
    return [Column(headers[key], f"{{{key}:.2f}}", note=notes.get(key, "")) for key in headers]


def _by_method(results: Results, dataset: str, ours: str, theirs: str) -> Row:
    runs, printed = results.methods(dataset), published("svm", theirs).get(dataset, {})
    return (
        {"dataset": dataset, "backends": ", ".join(sorted({r["backend"] for r in runs.values()}))}
        | {method: run[ours] for method, run in runs.items()}
        | {f"published_{method}": printed.get(method) for method in runs}
    )


def _plot_against_k(results: Results, key: str, label: str, path: Path) -> None:
    with panels(path, results.datasets, "subproblems, k", label) as axes:
        for panel, dataset in zip(axes, results.datasets, strict=True):
            sweep = [run for run in results.sweep() if run["dataset"] == dataset]
            k, values = [run["k"] for run in sweep], [run[key] for run in sweep]
            panel.plot(k, values, "o-", color=COLOURS[0], label="subproblems")
            if single := results.methods(dataset).get("single"):
                panel.axhline(single[key], color=COLOURS[1], linestyle="--", label="single SVM")
            if key == "seconds":
                panel.set_ylim(bottom=0)


if __name__ == "__main__":
    run_step(report)
