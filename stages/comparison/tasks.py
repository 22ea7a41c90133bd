"""The data sets of the comparison, each as raw training rows and test rows.

pandas reads the tables and texts, so that skewfit and its peers start from the same DataFrame.
"""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd
from sklearn.model_selection import train_test_split

from skewfit.catalogue.sources import load_parts
from stages.comparison.recipes import RECIPES

TRAINING_SHARE = 0.6
_MOST_TEST_ROWS = 20_000


class Task(NamedTuple):
    """Training and test rows. For a table, y has the classes as `Recipe.rows_in` gives them."""

    kind: Literal["table", "text", "labels"]
    X: Any
    X_test: Any
    y: Any
    y_test: Any


def read_task(name: str, folder: Path, seed: int = 0, most_rows: int | None = None) -> Task:
    """Read a set of the catalogue from the folder that `obtain` has filled.

    A text set has a test file. Of the others, 60 % train, but no more than `most_rows`.
    """
    if name in _TEXTS:
        return text_task(*_TEXTS[name](folder))
    if name in RECIPES:
        X, y = RECIPES[name].rows_in(folder)
    else:
        data = load_parts(name, folder)["data"]
        X, y = data.X, data.y
    size, is_table = min(int(TRAINING_SHARE * len(y)), most_rows or len(y)), y.ndim == 1
    sizes = {"train_size": size, "test_size": min(len(y) - size, _MOST_TEST_ROWS)}
    parts = train_test_split(X, y, **sizes, stratify=y if is_table else None, random_state=seed)
    return Task("table" if is_table else "labels", *parts)


def text_task(train: pd.DataFrame, test: pd.DataFrame) -> Task:
    """Return the task of two tables that have a column `text`, and one of 0 and 1 for each label.

    Labels that no training row has are left out.
    """
    labels = [name for name in train.columns.drop("text") if train[name].any()]
    y, y_test = (part.reindex(columns=labels, fill_value=0).to_numpy(int) for part in (train, test))
    return Task("text", train[["text"]], test[["text"]], y, y_test)


def with_label_columns(frame: pd.DataFrame, separator: str) -> pd.DataFrame:
    """Turn a table's column of `labels` into one column for each label."""
    return frame[["text"]].join(frame["labels"].str.get_dummies(separator).add_prefix("is "))


def _goemotions(folder: Path) -> list[pd.DataFrame]:
    options: dict[str, Any] = {"sep": "\t", "names": ["text", "labels", "id"], "dtype": str}
    files = (folder / f"{part}.tsv" for part in ("train", "test"))
    return [with_label_columns(pd.read_csv(file, **options), ",") for file in files]


def _disaster(folder: Path) -> list[pd.DataFrame]:
    # The catalogue has no training file, so the validation file trains.
    files = (folder / f"disaster_response_{part}.csv" for part in ("validation", "test"))
    return [
        (frame.loc[:, "related":"direct_report"] == 1).assign(text=frame["message"])
        for frame in map(pd.read_csv, files)
    ]


_TEXTS = {"text/goemotions": _goemotions, "text/disaster": _disaster}
