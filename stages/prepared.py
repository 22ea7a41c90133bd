"""Prepared data sets, which the stages hand on as Parquet with one row for each row of data.

Dense features are the list column `values`. Sparse ones have `indices` beside it. `y` is the class,
or the list of the positive labels. Aspect terms and images keep their own columns. A sentence with
no term, or a term with no polarity, has no `y`.
The task and the names are JSON in the file's metadata.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from skewfit.io.dataset import LABEL_DTYPE, Dataset
from skewfit.loading.aspects import AspectDataset
from stages.common import INTERIM


class Fold(NamedTuple):
    """The two sides of one fold of cross-validation."""

    train: Dataset
    test: Dataset


def write_part(dataset: str, role: str, data: Dataset) -> None:
    """Store a data set's "train" or "test" rows."""
    write_parquet(data, INTERIM / dataset / f"{role}.parquet")


def read_part(dataset: str, role: str) -> Dataset:
    """Return a data set's "train" or "test" rows."""
    return read_parquet(INTERIM / dataset / f"{role}.parquet")


def write_fold(dataset: str, fold: int, train: Dataset, test: Dataset) -> None:
    write_part(dataset, f"train-{fold}", train)
    write_part(dataset, f"test-{fold}", test)


def read_fold(dataset: str, fold: int) -> Fold:
    return Fold(read_part(dataset, f"train-{fold}"), read_part(dataset, f"test-{fold}"))


def write_parquet(data: Dataset, path: Path) -> None:
    if isinstance(data, AspectDataset):
        columns = {name: pa.array(data.terms[name]) for name in data.feature_names}
    elif data.task == "images":
        columns = {"path": pa.array(data.X)}
    elif sparse.issparse(data.X):
        columns = {
            "indices": _lists(data.X.indptr, data.X.indices),
            "values": _lists(data.X.indptr, data.X.data),
        }
    else:
        columns = {"values": _lists(np.arange(len(data.X) + 1) * data.X.shape[1], data.X.ravel())}
    if data.y.ndim == 2:
        positives = sparse.csr_array(data.y)
        columns["y"] = _lists(positives.indptr, positives.indices)
    elif isinstance(data, AspectDataset):
        columns["y"] = pa.array(data.y.tolist() + [None] * len(data.unrated))
    else:
        columns["y"] = pa.array(data.y)
    about = {"task": data.task, "features": [*data.feature_names], "labels": [*data.label_names]}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata={"skewfit": json.dumps(about)}), path)


def read_parquet(path: Path) -> Dataset:
    table = pq.ParquetFile(path).read()
    about = json.loads(table.schema.metadata[b"skewfit"])
    if about["task"] == "aspects":
        terms, y = table.select(about["features"]).to_pandas(), table["y"].drop_null().to_pylist()
        names = about["features"], about["labels"]
        return AspectDataset(
            terms[: len(y)], np.array(y), "aspects", *names, unrated=terms[len(y) :]
        )
    if about["task"] == "images":
        X = np.array(table["path"].to_pylist(), dtype=object)
    else:
        X = _matrix(table, len(about["features"]))
    if about["task"] in ("multilabel", "images"):
        starts, labels = _flat(table["y"])
        y = np.zeros((len(table), len(about["labels"])), dtype=LABEL_DTYPE)
        y[np.repeat(np.arange(len(table)), np.diff(starts)), labels] = 1
    else:
        y = np.array(table["y"].to_pylist())
    return Dataset(X, y, about["task"], about["features"], about["labels"])


def _matrix(table: pa.Table, width: int) -> Any:
    starts, values = _flat(table["values"])
    if "indices" not in table.column_names:
        return values.reshape(len(table), width)
    X = sparse.csr_array((values, _flat(table["indices"])[1], starts), shape=(len(table), width))
    X.indices, X.indptr = sparse.safely_cast_index_arrays(X, np.int32)
    return X


def _lists(starts: Any, values: Any) -> pa.Array:
    return pa.LargeListArray.from_arrays(starts.astype(np.int64), values)


def _flat(column: pa.ChunkedArray) -> tuple[Any, Any]:
    lists = column.combine_chunks()
    return np.array(lists.offsets), np.array(lists.values)
