"""What a file holds: its task, the roles of its columns, and how imbalanced its labels are."""

from pathlib import Path
from typing import Any

import numpy as np

from skewfit.errors import some_of
from skewfit.evaluation.labels import imbalance
from skewfit.io.dataset import Dataset
from skewfit.io.formats import FORMATS, format_of
from skewfit.io.reading import ReadOptions
from skewfit.models.tabular.columns import Category, Date, Number, Text
from skewfit.report.terminal import both_ends


def contents(data: Dataset) -> tuple[str, dict[str, str]]:
    """Return a phrase on the task and its sizes, and what each column was taken for."""
    sizes = [f"{len(data.y):,} rows"]
    if data.layout:
        sizes.append(f"{len(data.layout.columns):,} columns")
    elif data.task in ("multilabel", "multiclass"):
        sizes.append(f"{len(data.feature_names):,} features")
    outputs = "labels" if data.y.ndim == 2 else "classes"
    sizes.append(f"{len(data.label_names):,} {outputs}")
    roles = {"id": [data.ids.name] if data.ids else []}
    roles |= {role: [column.name] for role, column in data.metadata.items()}
    if data.layout:
        kinds = {"numbers": Number, "categories": Category, "dates": Date, "text, as TF-IDF": Text}
        roles["labels from"] = list(data.layout.label_columns)
        roles |= {what: data.layout.names_of(kind) for what, kind in kinds.items()}
    else:
        roles[outputs] = list(data.label_names)
    described = {role: some_of(names) for role, names in roles.items() if names}
    task = "two-class" if len(data.label_names) == 2 else "multi-class"
    task = ("multi-label" if data.y.ndim == 2 else task) + " images" * (data.task == "images")
    task = "aspect sentiment" if data.task == "aspects" else task
    return f"{task}, with {', '.join(sizes)}", described


def contents_text(path: Path, reading: ReadOptions, data: Dataset) -> str:
    """Return lines on what a file was taken for, and each of its columns."""
    format = reading.format or format_of(path, reading.encoding)
    task, roles = contents(data)
    lines = [f"{path} is {FORMATS[format]}: {task}", *(f"  {r}: {c}" for r, c in roles.items())]
    return "\n".join(lines)


def imbalance_text(data: Dataset) -> str:
    """Return the imbalance statistics, and the counts of the commonest and rarest labels."""
    found, counts, lines = figures(data), label_counts(data), list[str]()
    if "tau" in found:
        line = "τ = {tau:.4g}, Imb1 = {imb1:.2f}, Imb2 = {imb2:.2f}, Imb3 = {imb3:.2f}"
        lines += ["", line.format(**found)]
    if "cardinality" in found:
        lines += [f"A row has {found['cardinality']:.2f} labels on average."]
    rows = [f"{count:>10,}{count / len(data.y):>8.1%}  {name}" for name, count in counts.items()]
    return "\n".join([*lines, "", f"{'rows':>10}{'share':>8}", *both_ends(rows)])


def label_counts(data: Dataset) -> dict[str, int]:
    """Return the number of rows that have each label or class, the commonest first."""
    if data.y.ndim == 2:
        pairs = zip(data.label_names, data.y.sum(axis=0).tolist(), strict=True)
    else:
        classes, counts = np.unique(data.y, return_counts=True)
        pairs = zip(map(str, classes), counts.tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))


def figures(data: Dataset) -> dict[str, Any]:
    """Return the data's sizes, and its imbalance if it has a label matrix or two classes."""
    found = {"task": data.task, "rows": len(data.y), "features": len(data.feature_names)}
    found["labels"] = len(data.label_names)
    has_tau = data.y.min() < data.y.max() if data.y.ndim == 2 else len(np.unique(data.y)) == 2
    if has_tau:
        stats = imbalance(data.y)
        names = ("tau", "imb1", "imb2", "imb3", "cardinality", "density")
        found |= {name: getattr(stats, name) for name in names[: 6 if data.y.ndim == 2 else 4]}
    return found
