"""The aspect study's tables, which set what it measured beside what the paper published."""

from dataclasses import dataclass
from typing import Any

from skewfit.report.table import Column, Row, Table, columns_by_key
from stages.publishing import published

_METHODS = {
    "single": "single SVM",
    "subproblems": "subproblem SVMs",
    "pair": "pair classifier",
    "combined": "subproblem SVMs and pair classifier",
    "multiple": "a pair classifier for each subproblem",
    "on_test": "CHOSEN ON TEST: subproblem SVMs",
}
_DATASET = Column("data set", "{dataset}")
_MODEL = [_DATASET, Column("model", "{name}"), Column("uses", "{uses}")]
_CLASSES = ("positive", "negative", "neutral")
_METRICS = {"accuracy": "accuracy", "macro_f1": "macro-F1"}
_COUNTERPARTS = {"single": "single SVM", "subproblems": "multiple SVMs", "on_test": "multiple SVMs"}
_ENCODER_COUNTERPARTS = {"pair": "BERT-SPC", "multiple": "multiple BERTs"}
_NOTES = """\
Each of our rows is one run. Its {confidence:.0%} interval resamples the test sentences, and does \
not cover another seed. The lexicons are {lexicons}."""
_PUBLISHED = "**published** is the paper's figure. Its pair classifiers are BERT-base."
_EXTRA_DATA = """\
**with extra data** is the accuracy / macro-F1 after training on another set's sentences too, \
without those that this set also has. It cannot be compared with the published figures."""
_EXTRACTION = """\
A term is right only if both its ends are. For joint F1 its polarity must be right too, and terms \
that are labelled conflict do not count. The test sentences include those that have no term."""
_ON_TEST = """\
**CHOSEN ON TEST** is no result. There, each subproblem keeps the best of {trials} trials by its \
score on the test rows, as the authors' released code does with up to 2,000. It shows how much \
that protocol adds. Every other row of ours chooses on the training rows alone."""


@dataclass(frozen=True)
class Results:
    """What the study measured on all of its data sets, with the settings that the notes quote."""

    counts: list[Row]
    runs: list[Row]
    extraction: list[Row]
    extra_data: dict[str, Row]
    """For some data sets, another `set`, and the main model's scores when it trains on both."""
    against_k: dict[str, list[Row]]
    details: dict[str, Any]
    """For each data set, the main model's subproblems, test margins and explanations."""
    main_model: str
    lexicons: list[str]
    trials_on_test: int
    confidence: float

    @property
    def datasets(self) -> list[str]:
        return list(self.details)

    def labelled_runs(self) -> list[Row]:
        """Return the runs, each with its name in the tables and the features that it uses."""
        return [run | {"name": _METHODS[run["method"]], "uses": _uses(run)} for run in self.runs]


def _uses(run: Row) -> str:
    encoder = str(run.get("encoder") or "").rpartition("/")[2]
    if run["method"] in ("pair", "multiple"):
        return f"fine-tuned {encoder}"
    state = "frozen and fine-tuned" if run["method"] == "combined" else "frozen"
    parts = ("lexicons", run["parser"] and "parser", run["vectors"] and "word vectors")
    return ", ".join(filter(None, [*parts, encoder and f"{state} {encoder}"]))


def quality(results: Results) -> Table:
    rows = []
    for run in results.labelled_runs():
        counterparts = _COUNTERPARTS if run["model"] == results.main_model else {}
        theirs = _printed((counterparts | _ENCODER_COUNTERPARTS).get(run["method"]), run["dataset"])
        percents = {key: 100 * run[key] for key in run if key.startswith(tuple(_METRICS))}
        extra = results.extra_data.get(run["dataset"])
        if extra and (run["model"], run["method"]) == (results.main_model, "subproblems"):
            percents |= {f"extra_{key}": 100 * extra[key] for key in _METRICS}
            percents["extra_set"] = extra["set"]
        rows.append(run | percents | theirs)
    columns = list(_MODEL)
    for key, header in _METRICS.items():
        columns.append(_with_interval(header, key))
        columns.append(Column("published", f"{{published_{key}:.2f}}", note=_PUBLISHED))
    both = "{extra_accuracy:.2f} / {extra_macro_f1:.2f}, with {extra_set}"
    columns.append(Column("with extra data", both, note=_EXTRA_DATA))
    notes = _NOTES.format(confidence=results.confidence, lexicons=", ".join(results.lexicons))
    if results.trials_on_test:
        notes += "\n\n" + _ON_TEST.format(trials=results.trials_on_test)
    title = "Accuracy and macro-F1 of each sentiment model, in percent"
    return Table("table5", title, columns, rows, notes, in_paper="Table 5")


def extraction(results: Results) -> Table:
    rows = [
        row | {"uses": str(row["encoder"] or "no download").rpartition("/")[2]}
        for row in results.extraction
    ]
    columns = [
        _DATASET,
        Column("model", "{model}"),
        Column("its extractor uses", "{uses}"),
        _with_interval("term F1", "term_f1"),
        _with_interval("joint F1", "joint_f1"),
    ]
    title = "Finding the aspect terms of raw sentences, in percent"
    return Table("extraction", title, columns, rows, _EXTRACTION)


def other_published(results: Results) -> Table:
    rows = [
        {"dataset": dataset, "name": name} | printed
        for dataset in results.datasets
        for name in published("svm", "table5")
        if (printed := _printed(name, dataset))
    ]
    columns = [Column(f"published {h}", f"{{published_{key}:.2f}}") for key, h in _METRICS.items()]
    title, notes = "Sentiment scores that the paper reports", "These are from the paper's Table 5."
    return Table("table5_published", title, [*_MODEL[:2], *columns], rows, notes)


def shapes(results: Results) -> Table:
    rows, columns = [], [_DATASET, Column("part", "{part}")]
    for counts in results.counts:
        theirs = published("svm", "table4").get(counts["dataset"], {}).get(counts["part"], ())
        keys = (f"published_{key}" for key in (*_CLASSES, "total"))
        rows.append(counts | dict(zip(keys, theirs, strict=False)))
    for key in (*_CLASSES, "total"):
        columns += [Column(key, f"{{{key}:,d}}"), Column("published", f"{{published_{key}:,d}}")]
    notes = "Terms that are labelled conflict are left out."
    if "restaurant" in results.datasets:
        notes += " The paper counts an earlier release of the Restaurant training file."
    return Table("table4", "Aspect terms of each sentiment", columns, rows, notes, "Table 4")


def costs(results: Results) -> Table:
    columns = [
        *_MODEL,
        Column("rows a second", "{rows_per_second:,.0f}"),
        Column("parameters", "{parameters:,d}"),
    ]
    rows = [run for run in results.labelled_runs() if "parameters" in run]
    notes = (
        "From raw text to scores, in batches of 16. Parameters are all the numbers that a model "
        "keeps: support vectors, lexicons, word vectors and encoders."
    )
    return Table("costs", "Inference speed and model size", columns, rows, notes)


def against_k(results: Results) -> Table:
    rows = [{"dataset": name} | row for name, sweep in results.against_k.items() for row in sweep]
    columns = [
        _DATASET,
        Column("k", "{k:d}"),
        Column("with an SVM of their own", "{own_svms:d}"),
        Column("accuracy", "{accuracy:.2%}"),
        Column("if none may fall back", "{without_fallback:.2%}"),
        Column("seconds", "{seconds:.1f}"),
    ]
    notes = (
        "At k = 1, the time is that of the global SVM's search and fit. At a larger k, it is what "
        "clustering and the subproblems' searches add. These test scores choose nothing."
    )
    return Table(
        "against_k",
        "Sentiment accuracy and time against the number of subproblems",
        columns,
        rows,
        notes,
    )


def choices(results: Results) -> Table:
    rows = [
        {"dataset": name} | row | {"groups": ", ".join(row["groups"])}
        for name, details in results.details.items()
        for row in details["choices"]
    ]
    formats = {
        "terms": "",
        "rows": ":d",
        "own_svm": "",
        **dict.fromkeys(("validation_loss", "global_loss"), ":.3f"),
        "kernel": "",
        **dict.fromkeys(("C", "gamma", "feature_share"), ":.3g"),
        "balance": "",
        "groups": "",
    }
    columns = columns_by_key(formats)
    notes = "A subproblem uses its own SVM only if that clearly beats the global one on its rows."
    return Table(
        "subproblems", "What each sentiment subproblem chose", [_DATASET, *columns], rows, notes
    )


def _with_interval(header: str, key: str) -> Column:
    return Column(header, f"{{{key}:.2f}} ({{{key}_low:.1f}} to {{{key}_high:.1f}})")


def _printed(name: str | None, dataset: str) -> Row:
    figures = published("svm", "table5").get(name or "", {}).get(dataset, ())
    return {f"published_{key}": value for key, value in zip(_METRICS, figures, strict=False)}
