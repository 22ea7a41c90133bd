"""The raw columns that a model takes, and rows that are made up to try it on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skewfit.classifier import Classifier, Predictions, predict_encoded
from skewfit.errors import InputError, without_notes
from skewfit.io.dataset import FRAME, Dataset, no_labels
from skewfit.io.reading import Names
from skewfit.io.text import MAX_COLUMNS
from skewfit.models.arrays import Matrix, dense
from skewfit.models.tabular.columns import Category, Column, Date, Layout, Text
from skewfit.table.features import transform
from skewfit.table.reader import columns_of

_MISSING_SHARE = 0.1
_UNSEEN = "a category unseen in training"
_DAYS = (0, 25_000)  # From 1970 to 2038.


def input_columns(model: Classifier) -> Sequence[Column]:
    """Return the columns that every row must have, or raise InputError if rows cannot be given."""
    schema = model.input_schema
    if schema.task == "images":
        raise InputError(
            f"The model reads images with the pretrained network {schema.backbone}, so it can be "
            "neither exported nor served. Use `skewfit predict`."
        )
    if schema.task == "aspects":
        return [Text("text")]
    if not schema.layout and len(schema.feature_names) > MAX_COLUMNS:
        raise InputError(f"The model has more than the limit of {MAX_COLUMNS:,} named columns.")
    return columns_of(schema, Names(FRAME, []))


def kind_of(column: Column) -> str:
    """Return "number", "flag", "category", "date" or "text"."""
    return "flag" if getattr(column, "is_flag", False) else type(column).__name__.lower()


def made_up_cells(model: Classifier, n_rows: int) -> dict[str, Any]:
    """Return typed columns of values like the training rows', some missing and some unseen."""
    schema, rng, cells = model.input_schema, np.random.default_rng(0), {}
    usual, takes_missing = schema.quantiles, model._allows_nan or schema.means is not None
    if usual is None:
        usual = rng.normal(size=(n_rows, len(schema.feature_names)))
        usual += 0 if schema.means is None else schema.means
    for column, features in Layout(input_columns(model)).positions():
        values = _drawn(column, dense(usual[:, features[:1]]), rng, n_rows)
        if takes_missing and not isinstance(column, Text):
            values[rng.random(n_rows) < _MISSING_SHARE] = None
        cells[column.name] = values
    return cells


def predict_cells(model: Classifier, cells: dict[str, Any]) -> Predictions:
    """Predict columns that are already typed, as a reader gives them."""
    schema, y = model.input_schema, no_labels(len(next(iter(cells.values()))))
    raw = Dataset(cells, y, schema.task, list(cells), [], layout=Layout(input_columns(model)))
    with without_notes():
        return predict_encoded(model, transform(raw, schema).X)


def _drawn(column: Column, usual: Matrix, rng: np.random.Generator, n_rows: int) -> Any:
    """Draw a column's values. `usual` has some of its first feature's, if it has a feature."""
    if isinstance(column, Text):
        return rng.choice(np.array(column.terms or [""], dtype=object), n_rows)
    if isinstance(column, Category):
        return rng.choice(np.array([*column.values, _UNSEEN], dtype=object), n_rows)
    if isinstance(column, Date):
        known = usual[np.isfinite(usual)] if "date" in column.parts else np.empty(0)
        days = rng.choice(known, n_rows) if len(known) else rng.uniform(*_DAYS, n_rows)
        return (86_400 * (days + rng.random(n_rows))).round() / 86_400
    values = rng.choice(usual.ravel(), n_rows)
    return 1.0 * (values > 0.5) if column.is_flag else values
