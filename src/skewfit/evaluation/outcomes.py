"""Preparing labelled rows to be judged: their labels, metadata, and which depend on each other."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skewfit.errors import InputError, note
from skewfit.evaluation.folds import copy_groups
from skewfit.evaluation.labels import class_vector, positive_mask
from skewfit.io.cells import Sheet
from skewfit.io.dataset import FRAME, LABEL_DTYPE, Dataset, Ids
from skewfit.io.frames import FrameTable
from skewfit.io.reading import Names, ReadOptions
from skewfit.models.arrays import Codes
from skewfit.models.tabular.columns import Category
from skewfit.models.tabular.schema import Schema
from skewfit.table.frames import as_frame
from skewfit.table.labels import tidied_classes
from skewfit.table.metadata import read_metadata


def with_outcomes(
    data: Dataset, schema: Schema, X: Any, y: Any, columns: Mapping[str, Any]
) -> Dataset:
    """Return the encoded rows of X with their labels, less any that have none or weigh 0.

    `columns` has metadata by role: a value for each row, the name of a column of X, or None. Those
    of the training file are used where X has them, as in a file.
    """
    frame = pd.DataFrame() if (table := as_frame(X)) is None else table
    names = Names(FRAME, list(map(str, frame.columns)))

    def values_of(given: Any, role: str) -> Any:
        if isinstance(given, str):
            return frame.iloc[:, names.require(given, f"the {role} column")]
        if (n_given := np.shape(given)[0]) != len(data.y):
            raise InputError(f"X has {len(data.y):,} rows, but there are {n_given:,} {role}s.")
        return given

    known = {role: name for role, name in schema.metadata.items() if names.find(name) is not None}
    given = known | {role: values for role, values in columns.items() if values is not None}
    metadata = {role: _read(values_of(own, role), role) for role, own in given.items()}
    y = values_of(y, "label")
    if data.layout and isinstance(name := getattr(y, "name", None), str):
        data = replace(data, layout=replace(data.layout, label_columns=[name]))
    y, is_known = (_label_matrix if schema.has_label_matrix else _classes)(y, schema)
    data = replace(data, y=y, metadata=metadata)
    return without_weightless(data if np.all(is_known) else data.take(np.flatnonzero(is_known)))


def without_weightless(data: Dataset) -> Dataset:
    """Leave out the rows of weight 0."""
    if not (weights := data.weights).any():
        raise InputError(f"{data.source}: every row has a weight of 0.")
    if weights.all():
        return data
    note(f"{data.source}: left out {{count}} row(s) of weight 0.", np.sum(weights == 0))
    return data.take(np.flatnonzero(weights))


def dependent_rows(data: Dataset) -> Codes:
    """Return a number that rows share if they are copies, or are about the same sentence."""
    if data.task == "images":
        return np.arange(len(data.y))
    return copy_groups(data.X) if data.groups is None else data.groups


def _read(values: Any, role: str) -> Ids:
    name = getattr(values, "name", None)
    table = FrameTable(pd.Series(values).to_frame(name if isinstance(name, str) else role), ())
    return read_metadata(table, Sheet.joined(list(table.sheets())), 0, role, None)


def _classes(y: Any, schema: Schema) -> tuple[Any, Any]:
    """Return the classes as the model spells them, and which are known."""
    y, is_known = tidied_classes(class_vector(y), ReadOptions(exact_names=True))
    names, written = np.array([*schema.label_names], object), y.astype(str).astype(object)
    places = Category("y", schema.label_names).positions(written)
    return np.where(places < 0, written, names[places]), is_known


def _label_matrix(y: Any, schema: Schema) -> tuple[Any, bool]:
    """Return a label matrix whose columns are in the model's order, by any names that they have."""
    wanted = list(schema.label_names)
    if (frame := as_frame(y)) is not None:
        frame = frame.rename(columns=str)
        y = (frame[wanted] if set(wanted) <= set(frame) else frame).to_numpy(np.float64)
    if np.shape(y)[1:] != (len(wanted),):
        raise InputError(f"y must be a matrix with a column for each of {len(wanted):,} labels.")
    return positive_mask(y if sparse.issparse(y) else np.asarray(y)).astype(LABEL_DTYPE), True
