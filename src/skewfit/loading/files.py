"""Loading a file: read its rows, hold some out if asked, and encode them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, get_args

import numpy as np
import pandas as pd

from skewfit.errors import InputError, note, notes_added_up
from skewfit.evaluation.folds import Split, hold_out
from skewfit.evaluation.outcomes import dependent_rows
from skewfit.io.dataset import LABEL_DTYPE, Dataset, class_names
from skewfit.io.reading import COLUMN_OPTIONS, ReadOptions, listed, plain
from skewfit.io.text import require_room
from skewfit.loading.readers import read
from skewfit.models.arrays import Codes
from skewfit.models.tabular.schema import Schema, Task
from skewfit.table.features import fit_transform, imputed, schema_of, transform
from skewfit.table.frames import as_frame
from skewfit.table.metadata import with_metadata_apart

_Source: TypeAlias = Path | pd.DataFrame
_Names = str | Sequence[str]


def load(
    path: Any,
    *,
    like: Any = None,
    labels: int | _Names | None = None,
    task: Task | None = None,
    format: str | None = None,
    split: str | None = None,
    id: str | None = None,
    ignore: _Names = (),
    categorical: _Names = (),
    numeric: _Names = (),
    text: _Names = (),
    aspect: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    exact_names: bool = False,
) -> Dataset:
    """Read a file into features and labels. Its format is told from its content.

    Whatever is guessed, merged, imputed or left out gets a `DataWarning`.

    Parameters
    ----------
    path : str, path or table
        A table, an ARFF, LIBSVM or MATLAB file, aspect terms, or images. It may be compressed.
        A table may also be a frame of pandas, polars or Arrow, or a list of dicts.
    like : Dataset or model, default=None
        The training data, or a model that was saved with it. The result gets its columns, index
        base, categories, vocabularies and labels, and its means fill the gaps. Without it, all
        of those are learnt from these rows.
    labels : str, list of str, int or False, default=None
        The label columns: names, patterns such as "tag_*", N for the first N, or -N for the last
        N. False reads no labels, for rows that are only to be predicted. None finds them.
    task : {"multilabel", "multiclass", "aspects", "images"}, default=None
        The task, where the file leaves it open. A folder of images that each have one label
        gives classes, unless this is "multilabel".
    format : str, default=None
        The format, such as "csv" or "libsvm", where the content does not tell.
    split : str, default=None
        One part of an image set, such as "train". None is all of it, or a folder's training part.
    id : str, default=None
        The column that names the rows, and is no feature.
    ignore : str or list of str, default=()
        Columns to leave out, by name or pattern.
    categorical : str or list of str, default=()
        Columns to one-hot, whatever they look like.
    numeric : str or list of str, default=()
        Columns to read as numbers, even if they look like ids or codes.
    text : str or list of str, default=()
        Columns of free text. For aspect terms, the column of sentences.
    aspect : str, default=None
        The column of aspect terms.
    header : bool, default=None
        Whether a table's first row names its columns. None tells from the rows.
    encoding : str, default=None
        The text encoding, such as "cp1252". None tells from the bytes.
    sheet : str, default=None
        The worksheet to read from a workbook.
    exact_names : bool, default=False
        Whether to keep spellings such as "Yes" and "yes", or 1 and 1.0, apart.

    Returns
    -------
    Dataset
        It has `X`, `y`, `task`, `feature_names`, `label_names` and `ids`.

    Raises
    ------
    InputError
        If the file is broken or ambiguous. The message names the file, the line and the cause.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "orders.csv")
    >>> _ = path.write_text("size,city,label\\n1.5,Oslo,late\\n2.5,Rome,ok\\n")
    >>> data = load(path)
    >>> data.feature_names, data.y.tolist()
    (['size', 'city=Oslo', 'city=Rome'], ['late', 'ok'])
    """
    arguments = dict(locals())
    frame = as_frame(source := arguments.pop("path"))
    options = read_options(**arguments)
    with notes_added_up():
        (data,) = load_blocks(Path(source) if frame is None else frame, options)
    return replace(data, cells=None)  # They would double the memory.


def load_blocks(source: _Source, options: ReadOptions) -> Iterator[Dataset]:
    """Yield a file's encoded rows: all at once, or a block at a time if the options ask."""
    for raw in read_blocks(source, options):
        yield transform(raw, options.like) if options.like else imputed(fit_transform(raw))


def read_options(like: Any = None, labels: Any = None, **options: Any) -> ReadOptions:
    """Check the arguments of `load`, and gather them for the readers."""
    if (task := options.get("task")) not in (None, *get_args(Task)):
        raise InputError(f"task must be one of {', '.join(get_args(Task))}, not {task!r}.")
    if not (labels is None or isinstance(labels, int) or (labels := listed(labels))):
        raise InputError("labels names no column.")
    options |= {name: listed(options.get(name)) for name in COLUMN_OPTIONS}
    return ReadOptions(
        like=None if like is None else schema_like(like),
        labels=None if labels is False else labels,
        labelled=labels is not False,
        **options,
    )


def schema_like(like: Any) -> Schema:
    """Return what was learnt from a loaded data set, or what a model has kept of one."""
    if isinstance(like, Dataset):
        return schema_of(like)
    if (schema := getattr(like, "schema_", None)) is None:
        raise InputError("like must be a data set, or a model that was saved with like=.")
    return schema


def read_raw(source: _Source, options: ReadOptions) -> Dataset:
    """Return all of a file's rows, before anything is learnt from them."""
    with notes_added_up():
        (raw,) = read_blocks(source, options)
    return raw


def read_blocks(source: _Source, options: ReadOptions) -> Iterator[Dataset]:
    """Yield a file's raw rows, with their labels in the form of the task that is wanted."""
    if options.like and options.task not in (None, options.like.task):
        raise InputError(f"The training data is for {options.like.task}, not {options.task}.")
    for raw in read(source, options):
        raw = replace(raw, source=source) if isinstance(source, Path) else raw
        raw = _as_task(with_metadata_apart(raw, options), options)
        yield _with_labels_in_order(raw, options.like.label_names) if options.like else raw


def split_rows(raw: Dataset, share: float, seed: int) -> Split:
    """Choose a share of the raw rows to hold out. Copies of a row stay on one side."""
    groups = dependent_rows(raw)
    if raw.groups is None and (n_copies := len(groups) - groups.max() - 1):
        note(
            f"{raw.source}: {{count}} row(s) are copies of other rows. Copies stay on one side of "
            "every split, so that none is scored by a model that has seen it.",
            n_copies,
        )
    split = hold_out(raw.y, share, seed, groups)
    if not all(map(len, split)):
        raise InputError(f"{raw.source} has too few rows to hold some out. Give a test file.")
    return split


def encode_split(raw: Dataset, train: Codes, test: Codes) -> tuple[Dataset, Dataset]:
    """Encode two sets of raw rows as `load` does, both by what is learnt from the first."""
    first = imputed(fit_transform(raw.take(train)))
    return first, transform(raw.take(test), schema_of(first))


def _with_labels_in_order(raw: Dataset, names: Sequence[str]) -> Dataset:
    """Put a label matrix's columns in the order of `names`, if those are its labels."""
    if raw.y.ndim == 1 or not raw.y.size or list(raw.label_names) == list(names):
        return raw
    found, wanted = ([plain(name) for name in some] for some in (raw.label_names, names))
    if sorted(found) != sorted(set(wanted)):
        return raw
    return replace(raw, y=raw.y[:, pd.Index(found).get_indexer(wanted)], label_names=names)


def _as_task(data: Dataset, options: ReadOptions) -> Dataset:
    """Return the rows with classes or with a label matrix, whichever the task needs."""
    task, has_features = options.wanted_task, ("multilabel", "multiclass")
    if data.task == "images" and task != "aspects":
        if options.like or task in has_features:
            is_matrix = options.like.has_label_matrix if options.like else task == "multilabel"
        else:
            is_matrix = (data.y.sum(axis=1) != 1).any() or data.y.any(axis=0).sum() < 2
        return data if is_matrix or not data.y.size else _with_classes(data)
    if task is None or task == data.task:
        return data
    if not (task in has_features and data.task in has_features):
        raise InputError(f"{data.source} holds data for the task {data.task}, and not for {task}.")
    if data.y.size:
        data = with_label_matrix(data) if task == "multilabel" else _with_classes(data)
    return replace(data, task=task)


def with_label_matrix(data: Dataset) -> Dataset:
    """Turn any classes into a label matrix that has one label in each row."""
    if data.y.ndim == 2:
        return data
    classes, codes = np.unique(data.y, return_inverse=True)
    require_room(data.source, len(codes), len(classes), "labels")
    y = (codes[:, None] == np.arange(len(classes))).astype(LABEL_DTYPE)
    return replace(data, y=y, label_names=class_names(data.y))


def _with_classes(data: Dataset) -> Dataset:
    if (odd := np.flatnonzero(data.y.sum(axis=1) != 1)).size:
        count = data.y[odd[0]].sum()
        raise InputError(f"{data.source}: row {odd[0] + 1} has {count} labels, and not one class.")
    y = np.array(list(data.label_names), dtype=object)[data.y.argmax(axis=1)]
    return replace(data, y=y, label_names=class_names(y))
