"""The rows that an estimator is given in Python, as a typed table or as features."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_integer_dtype, is_list_like, is_numeric_dtype
from scipy import sparse

from skewfit.errors import InputError, note
from skewfit.io.dataset import FRAME
from skewfit.io.reading import ReadOptions
from skewfit.models.arrays import canonical
from skewfit.models.tabular.schema import Numbered, Schema
from skewfit.table.features import transform
from skewfit.table.few_rows import read_few_rows
from skewfit.table.reader import read_frame


@runtime_checkable
class _ArrowStream(Protocol):
    """Columns that Arrow can take over, such as those of polars."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def as_frame(X: Any) -> pd.DataFrame | None:
    """Return rows whose columns have names as a pandas DataFrame, or None for an array.

    They may be a frame of pandas, polars or Arrow, a dict, a list of dicts, or a Series.
    """
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return None
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, pd.Series):
        is_column = isinstance(X.name, str) and X.index.inferred_type != "string"
        return X.to_frame() if is_column else pd.DataFrame([X.to_dict()])
    if isinstance(X, Mapping):
        return pd.DataFrame(dict(X) if all(map(is_list_like, X.values())) else [X])
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return pd.DataFrame(list(X))
    if isinstance(X, _ArrowStream) and pa.types.is_struct((rows := pa.chunked_array(X)).type):
        return pa.Table.from_struct_array(rows).to_pandas()
    return None


def named_or_array(X: Any) -> Any:
    """Return a table as a pandas DataFrame, and anything else as it is."""
    return X if (frame := as_frame(X)) is None else frame


def frame_features(frame: pd.DataFrame, schema: Schema) -> Any:
    """Return the features that the same rows would have in a file."""
    if holds_features(frame, schema):
        if isinstance(schema.feature_names, Numbered) and not is_integer_dtype(frame.columns):
            note(f"The model has no column names, so those of {FRAME} are taken in their order.")
        return frame
    if not len(frame):
        raise InputError(f"{FRAME} has no rows.")
    options = ReadOptions(like=schema, labelled=False)
    return transform(read_few_rows(frame, schema) or read_frame(frame, options), schema).X


def plain_columns(frame: pd.DataFrame, names: Any) -> pd.DataFrame | None:
    """Return these columns if all are there and hold only numbers or booleans, and else None."""
    if not set(names) <= set(frame):
        return None
    frame = frame[names]
    is_plain = all(map(is_numeric_dtype, frame.dtypes)) and frame.notna().all(axis=None)
    return frame if is_plain and len(frame) else None


def checked_features(X: Any, width: int, model: object, *, allow_nan: bool = True) -> Any:
    """Return features in float64, or raise InputError unless the model can score them."""
    is_plain = type(X) in (np.ndarray, sparse.csr_array) and X.dtype == np.float64
    if not (is_plain and X.ndim == 2 and X.shape[0]):
        from sklearn.utils import check_array  # Slow to import, and slower than scoring a row.

        X = check_array(X, accept_sparse="csr", dtype=np.float64, ensure_all_finite=False)
    values, name = X.data if sparse.issparse(X) else X, type(model).__name__
    if X.shape[1] != width:
        raise InputError(
            f"X has {X.shape[1]} features, but {name} is expecting {width} features as input."
        )
    if np.isinf(values).any() if allow_nan else not np.isfinite(values).all():
        raise InputError(f"X holds {'' if allow_nan else 'NaN or '}infinity, which {name} refuses.")
    return canonical(X)


def holds_features(frame: pd.DataFrame, schema: Schema) -> bool:
    """Return whether a DataFrame stands for an array, whose columns count by their position."""
    features, has_numbers = schema.feature_names, is_integer_dtype(frame.columns)
    if schema.task == "images":
        return True
    if isinstance(features, Numbered):
        names = set(map(str, frame.columns.tolist()))
        # Among numbered columns, nothing tells which one is a label or an id.
        return not names.issuperset(features) or (has_numbers and len(names) > len(features))
    if frame.shape[1] != len(features):
        return False
    columns = [column.name for column in schema.layout.columns] if schema.layout else features
    if has_numbers:
        return not any(map(str.isdecimal, columns))
    return frame.columns.tolist() == list(features) != list(columns)
