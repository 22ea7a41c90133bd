"""Exporting a model, and proving on made-up rows that the file predicts as the model does."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from skewfit.classifier import Classifier
from skewfit.errors import InputError
from skewfit.models.tabular.columns import Column, Date
from skewfit.serving.export.classifiers import onnx_model
from skewfit.serving.inputs import input_columns, kind_of, made_up_cells, predict_cells
from skewfit.table.dates import on_clocks_of

TOLERANCE = 1e-3
_MOST_BYTES = 2**31 - 1  # The limit of Protocol Buffers.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 1_000, 50, 2_000_000
_NEAR_A_THRESHOLD = 0.01  # The share of the rows whose decision rounding may change.


class Export(NamedTuple):
    """An ONNX file, and how it did on made-up rows."""

    content: bytes
    inputs: dict[str, list[str]]
    """The inputs' names, by the form that they take."""
    n_rows: int
    error: float
    """The largest difference from the model's probabilities."""


def checked_export(model: Classifier) -> Export:
    """Return a model as ONNX, or raise InputError if that does not predict as the model does."""
    built, columns = onnx_model(model), input_columns(model)
    if sum(len(constant.raw_data) for constant in built.graph.initializer) > _MOST_BYTES:
        raise InputError("The model is beyond ONNX's limit of 2 GB. Use `skewfit serve`.")
    content = built.SerializeToString()
    n_rows = int(np.clip(_MOST_CELLS // len(columns), _FEWEST_ROWS, _MOST_ROWS))
    cells, feeds, inputs = made_up_cells(model, n_rows), {}, defaultdict(list)
    for column, declared in zip(columns, built.graph.input, strict=True):
        feeds[declared.name] = _as_input(column, cells[column.name])
        inputs[declared.doc_string].append(declared.name)
        if isinstance(column, Date) and column.zone:
            cells[column.name] = on_clocks_of(column.zone, cells[column.name])

    scores, predicted, *_ = onnxruntime.InferenceSession(content).run(None, feeds)
    expected = predict_cells(model, cells)
    error = float(np.abs(scores - expected.scores).max())
    differ = predicted.astype(str) != expected.predicted.astype(str)
    if not (error <= TOLERANCE and differ.mean() <= _NEAR_A_THRESHOLD):
        raise InputError(
            f"Nothing was written, since on made-up rows the export is up to {error:.2g} from the "
            f"model, and {differ.mean():.1%} of its decisions differ. Use `skewfit serve`."
        )
    return Export(content, inputs, n_rows, error)


def _as_input(column: Column, cells: Any) -> Any:
    kind = kind_of(column)
    if kind == "flag":
        return np.select([cells == 1, cells == 0], ["true", "false"], "").astype(object)
    if kind == "category":
        return np.array([cell or "" for cell in cells], dtype=object)
    return cells * 86_400 if kind == "date" else cells
