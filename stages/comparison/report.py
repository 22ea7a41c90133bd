"""The comparison's tables, figures and DVC metrics."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from statistics import fmean

from skewfit.report.table import Column, Row, Table
from stages.common import REPORTS, Metrics, read_json, results_path, run_step, write_metrics
from stages.comparison.params import ComparisonParams
from stages.comparison.plots import score_against_time
from stages.publishing import scope, write_study

_TITLES = {
    "table": "Tables with a rare class",
    "text": "Labelled text",
    "labels": "Rows with several labels",
}
_NOUNS = {"table": "tables", "text": "sets of text", "labels": "multi-label sets"}
_LEADING = [Column("data set", "{dataset}"), Column("model", "{model}")]
_ROWS = Column("rows", "{rows:,d}")
_INTRODUCTION = """\
How good is the model that `skewfit fit` gives with no options, beside what a practitioner would \
otherwise try? This study fits `AutoClassifier` and well-known peers to the same rows, and scores \
them on rows that none has seen. It also fits that model to each of your own files. It follows no \
paper."""
_METRICS = {
    "pr_auc": "PR-AUC",
    "average_precision": "PR-AUC",
    "roc_auc": "ROC-AUC",
    "log_loss": "log loss",
    "brier": "Brier",
    "micro_auc": "Micro-AUC",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
}
_NAMED = """\
Every model is fitted to the same training rows, which **rows** counts, and scored once on the \
others. **seconds** is the time to fit, which grows if other stages run meanwhile."""
_MEANS = """\
These are the points of the figures. Each is a mean over the sets that all the models ran on. A \
set that is listed at several sizes counts once: with the most peers, and then at its largest."""
_OWN = """\
These are the scores that `skewfit fit` prints, on **rows** that the model had not seen. The \
**baseline** ignores the features. Each model is in `data/processed/default`."""


def report() -> None:
    params = ComparisonParams.read()
    runs = {name: _read(name, "named") for name in params.comparison.datasets}
    own = [row for name in params.own_data for row in _read(name, "own")]
    sources = dict.fromkeys(entry.source for entry in params.comparison.datasets.values())
    largest = _largest_by_kind(list(runs.values()))
    means = {kind: _means(of_kind) for kind, of_kind in largest.items()}
    headline, *findings = _findings(largest, own)
    tables = [_table(kind, list(runs.values())) for kind in _TITLES]
    write_study(
        REPORTS / "comparison",
        "The default model beside its peers",
        [*params.own_data, *sources],
        findings,
        [_own_table(own), _means_table(means), *tables],
        dict(_draw(kind, rows) for kind, rows in means.items()),
        headline=headline,
        introduction=_INTRODUCTION,
    )
    test: Metrics = defaultdict(dict)
    validation: Metrics = defaultdict(dict)
    scored = [(row, row["model"], row[_main_metric(row)]) for run in runs.values() for row in run]
    for row, key, score in scored + [(row, row["metric"], row["estimate"]) for row in own]:
        test[row["dataset"]][key] = score
        if row.get("validation") is not None:
            validation[row["dataset"]][key] = row["validation"]
    write_metrics("comparison", test, validation)


def _read(dataset: str, name: str) -> list[Row]:
    return read_json(results_path("comparison", dataset, name))


def _main_metric(row: Row) -> str:
    return "pr_auc" if row["kind"] == "table" else "micro_auc"


def _largest_by_kind(runs: list[list[Row]]) -> dict[str, list[list[Row]]]:
    """Return the runs of each kind of data. A source that ran at several sizes counts once."""
    ordered = sorted(runs, key=lambda run: (len(run), run[0]["rows"]))
    by_source = {run[0]["source"]: run for run in ordered}
    by_kind = {kind: [r for r in by_source.values() if r[0]["kind"] == kind] for kind in _TITLES}
    return {kind: of_kind for kind, of_kind in by_kind.items() if of_kind}


def _means(runs: list[list[Row]]) -> list[Row]:
    """Return each model's mean score and seconds, over the runs that leave out no model."""
    whole = [run for run in runs if len(run) == max(map(len, runs))]
    key = _main_metric(whole[0][0])
    return [
        {
            "model": rows[0]["model"],
            "metric": _METRICS[key],
            "score": fmean(row[key] for row in rows),
            "seconds": fmean(row["seconds"] for row in rows),
            "sets": len(rows),
            "datasets": sorted(row["dataset"] for row in rows),
        }
        for rows in zip(*whole, strict=True)
    ]


def _draw(kind: str, means: list[Row]) -> tuple[str, str]:
    """Draw one kind of data's figure, and return its file's name and its caption."""
    file, metric, names = f"{kind}_against_time.png", means[0]["metric"], means[0]["datasets"]
    title = f"{_TITLES[kind]}: " + (f"mean of {len(names)} data sets" if names[1:] else names[0])
    score_against_time(means, title, f"test {metric}", REPORTS / "comparison" / file)
    return file, (
        f"{metric} against the time to fit, {'averaged over' if names[1:] else 'on'} "
        f"{', '.join(names)}. Higher and further left is better."
    )


def _findings(runs: dict[str, list[list[Row]]], own: list[Row]) -> Iterator[str]:
    """Yield a sentence for each of the user's files, and then for each kind of named data."""
    for dataset, rows in groupby(own, lambda row: row["dataset"]):
        row = next(rows)
        yield (
            f"On {dataset}, the default model's {_METRICS.get(row['metric'], row['metric'])} is "
            f"**{row['estimate']:.3f}**, against {row['baseline']:.3f} for ignoring the features."
        )
    yield from map(_against_peers, runs.values())
    yield from filter(None, map(_where_peers_lead, runs.values()))
    if not runs and not own:
        yield "params.yaml lists nothing under `comparison.datasets` or `own_data`."


def _against_peers(runs: list[list[Row]]) -> str:
    """Compare the default model, which is the first row of each run, with the best other one."""
    key = _main_metric(runs[0][0])
    ours = fmean(rows[0][key] for rows in runs)
    best = [max(rows[1:], key=lambda row: row[key]) for rows in runs]
    peer = f"its best peer ({best[0]['model']})" if len(runs) == 1 else "the best peer on each"
    return (
        f"{scope([row['dataset'] for row in best], _NOUNS[best[0]['kind']])}, the default model's "
        f"{_METRICS[key]} is **{ours:.3f}**, against {fmean(row[key] for row in best):.3f} for "
        f"{peer}."
    )


def _where_peers_lead(runs: list[list[Row]]) -> str:
    """Name each set on which a peer is ahead, from the widest gap. There may be none."""
    key = _main_metric(runs[0][0])
    best = [max(rows, key=lambda row: row[key]) for rows in runs]
    gaps = [(row[key] - rows[0][key], row) for row, rows in zip(best, runs, strict=True)]
    leads = [
        f"{row['dataset']} ({row['model']}, by {gap:.4f})"
        for gap, row in sorted(gaps, key=lambda pair: -pair[0])
        if gap > 0
    ]
    where = f"{len(leads)} of the {_NOUNS[best[0]['kind']]}"
    return f"A peer is ahead on {where}: {'; '.join(leads)}." if leads else ""


def _table(kind: str, runs: list[list[Row]]) -> Table:
    rows = [row for run in runs for row in run if row["kind"] == kind]
    scores = [
        Column(name, f"{{{key}:.4f}}") for key, name in _METRICS.items() if rows and key in rows[0]
    ]
    columns = [*_LEADING, *scores, Column("seconds", "{seconds:.1f}"), _ROWS]
    return Table(kind, _TITLES[kind], columns, rows, _NAMED)


def _means_table(means: dict[str, list[Row]]) -> Table:
    columns = [
        Column("model", "{model}"),
        Column("score", "{score:.4f}"),
        Column("seconds", "{seconds:.2f}"),
        Column("metric", "{metric}"),
        Column("data", "{data}"),
        Column("sets", "{sets:d}"),
    ]
    rows = [row | {"data": _NOUNS[kind]} for kind in means for row in means[kind]]
    return Table("means", "Each model's mean score and time to fit", columns, rows, _MEANS)


def _own_table(rows: list[Row]) -> Table:
    columns = [
        *_LEADING,
        Column("metric", "{metric}"),
        Column("score", "{estimate:.4f}"),
        Column("95 % interval", "{low:.4f} to {high:.4f}"),
        Column("baseline", "{baseline:.4f}"),
        _ROWS,
    ]
    return Table("own", "Your own data", columns, rows, _OWN)


if __name__ == "__main__":
    run_step(report)
