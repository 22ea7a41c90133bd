"""The points of a sweep, ranked by validation. Their test scores choose nothing."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from skewfit.report.figure import COLOURS, MARKERS, save
from skewfit.report.table import Column, Row, Table, write_markdown
from stages.common import Metrics, metrics_paths, read_json

_MOST_PLOTTED = 40
_NOTES = """\
A score is the mean over the data sets of {studies}, and over the models that have a validation \
score. It is Micro-AUC for labels and accuracy for classes, or the default model's PR-AUC for two. \
Validation uses training rows alone, and decides the rank. The test score is that of the same \
models: choosing by it would make it flatter the winner."""
_ALL_TIED = (
    "**Every point has the same validation score**, so these settings moved no validated model."
)


@dataclass(frozen=True)
class Point:
    """One combination of settings, with its scores."""

    name: str
    settings: Mapping[str, Any]
    validation: Mapping[str, Metrics]
    """By study. It is empty if the point failed."""
    test: Mapping[str, Metrics]


def read_point(folder: Path, settings: Mapping[str, Any], studies: Sequence[str]) -> Point:
    """Return the scores that some studies left in a point's folder."""
    test, validation = (
        {study: read_json(folder / metrics_paths(study)[side]) for study in studies}
        for side in (0, 1)
    )
    return Point(folder.name, settings, validation, test)


def write_sweep(points: Sequence[Point], folder: Path) -> Table:
    """Write the table of the points in order of rank, with a plot, and return that table."""
    keys = list(points[0].settings)
    rows = sorted(map(_row, points), key=lambda row: -row.get("validation", -1))
    scored = [row for row in rows if "validation" in row]
    for row in scored:
        row["rank"] = 1 + sum(other["validation"] > row["validation"] for other in scored)
    columns = [
        Column("rank", "{rank:d}"),
        *(Column(key, f"{{setting{i}}}", csv_header=key) for i, key in enumerate(keys)),
        Column("validation", "{validation:.4f}"),
        Column("test", "{test:.4f}"),
        Column("point", "{point}"),
    ]
    studies = dict.fromkeys(study for point in points for study in point.validation)
    notes = [_NOTES.format(studies=", ".join(studies))]
    if len(scored) > 1 and scored[-1]["rank"] == 1:
        notes.append(_ALL_TIED)
    if failed := [point.name for point in points if not point.validation]:
        notes.append(f"These points failed: {', '.join(failed)}.")
    table = Table(
        "sweep", "The sweep, ranked by validation score", columns, rows, "\n\n".join(notes)
    )
    table.write(folder)
    _plot(scored[:_MOST_PLOTTED], keys, folder / "sweep.png")
    picture = "![Each point's scores](sweep.png)"
    write_markdown(folder / "README.md", f"# {table.title}", table.markdown(), picture)
    return table


def _row(point: Point) -> Row:
    """Return a point's settings, and its mean scores over the models that were validated."""
    row: Row = {"point": point.name}
    for index, value in enumerate(point.settings.values()):
        row[f"setting{index}"] = value if isinstance(value, str) else json.dumps(value)
    validated = {
        study: runs
        for study, by_dataset in point.validation.items()
        if (runs := [(dataset, run) for dataset, scores in by_dataset.items() for run in scores])
    }
    for key, metrics in (
        (("validation", point.validation), ("test", point.test)) if validated else ()
    ):
        row[key] = fmean(
            fmean(metrics[study][dataset][run] for dataset, run in runs)
            for study, runs in validated.items()
        )
    return row


def _plot(rows: Sequence[Row], keys: Sequence[str], path: Path) -> None:
    figure = Figure(figsize=(9, 1.6 + 0.32 * len(rows)), layout="constrained")
    panel, places = figure.subplots(), range(len(rows))
    for key, colour, marker, fill in zip(
        ("validation", "test"), COLOURS, MARKERS, ("full", "none"), strict=False
    ):
        panel.plot(
            [row[key] for row in rows], places, marker, color=colour, fillstyle=fill, label=key
        )
    names = [", ".join(row[f"setting{i}"] for i in range(len(keys)))[:60] for row in rows]
    panel.set_yticks(places, names, parse_math=False)
    panel.set(xlabel="score", ylim=(len(rows) - 0.4, -0.6))
    panel.set_title(", ".join(keys), size=10, loc="left", wrap=True)
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    save(figure, path)
