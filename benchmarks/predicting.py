"""Time a saved model on one raw row and on a batch, and `skewfit predict` as a whole process.

It needs the `benchmarks` extra.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import skewfit
from benchmarks.measure import declining, median_seconds, report, run_parts
from skewfit.catalogue.sources import obtain
from skewfit.errors import without_notes
from stages.comparison.tasks import Task, read_task

SETS = ("tables/adult", "tables/thyroid", "tables/credit", "tables/mammography", "text/disaster")
_TRAINING_ROWS = 6_000
_NEW_ROWS = 100
_BATCH_ROWS = 20_000


def row() -> None:
    """Time `predict_proba` on DataFrames of one row, beside a `ColumnTransformer` with LightGBM."""
    for name in SETS:
        task, model = fitted(name)
        rows = [task.X_test[at : at + 1].copy() for at in range(_NEW_ROWS)]
        with tempfile.TemporaryDirectory() as folder:
            skewfit.save_model(model, file := Path(folder, "model.skewfit"))
            rivals = skewfit.load_model(file), lightgbm_pipeline(task)
        calls = (partial(_next_row, rival.predict_proba, cycle(rows)) for rival in rivals)
        ours, theirs = median_seconds(*calls, rounds=5, repeats=_NEW_ROWS)
        members = ", ".join(member.name for member in model.members_)
        detail = f"{1e3 * ours:.2f} ms, {1e3 * theirs:.2f} ms; {members}"
        report(f"{name}, time for one row over LightGBM's", ours / theirs, detail)


def batch() -> None:
    """Time `predict_proba` on 20,000 rows beside the same pipeline, both on all cores."""
    for name in SETS[:-1]:
        task, model = fitted(name)
        rows = task.X_test.sample(_BATCH_ROWS, replace=True, random_state=0)
        rivals = model, lightgbm_pipeline(task).set_params(lgbmclassifier__n_jobs=-1)
        ours, theirs = median_seconds(*(partial(r.predict_proba, rows) for r in rivals), rounds=5)
        members = ", ".join(member.name for member in model.members_)
        detail = f"{ours:.3f} s, {theirs:.3f} s; {members}"
        report(f"{name}, time for a batch over LightGBM's", ours / theirs, detail)


def shortcut() -> None:
    """Time one row through the whole table reader, beside the shortcut for a few plain rows."""
    for name in SETS:
        task, model = fitted(name)
        rows = cycle([task.X_test[at : at + 1].copy() for at in range(_NEW_ROWS)])
        call = partial(_next_row, model.predict_proba, rows)
        whole = mock.patch("skewfit.table.frames.read_few_rows", declining)(call)
        quick, slow = median_seconds(call, whole, rounds=5, repeats=_NEW_ROWS)
        detail = f"{1e3 * slow:.2f} ms, {1e3 * quick:.2f} ms"
        report(f"{name}, time for one row without the shortcut", slow / quick, detail)


def process() -> None:
    """Time `skewfit predict` on 100 rows, beside a Python that imports pandas and scikit-learn."""
    for name in (SETS[0], SETS[-1]):
        task, model = fitted(name)
        with tempfile.TemporaryDirectory() as folder:
            skewfit.save_model(model, Path(folder, "model.skewfit"))
            task.X_test[:_NEW_ROWS].to_csv(Path(folder, "new.csv"), index=False)
            run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
            command = [Path(sys.executable).with_name("skewfit"), "predict", "model.skewfit"]
            ours, theirs = median_seconds(
                partial(run, [*command, "new.csv"]),
                partial(run, [sys.executable, "-c", "import pandas, sklearn.svm"]),
                rounds=5,
            )
        detail = f"{ours:.2f} s, {theirs:.2f} s"
        report(f"{name}, time for the process over the imports'", ours / theirs, detail)


@cache
def fitted(name: str) -> tuple[Task, Any]:
    """Return a data set, and the default model of its training rows."""
    with tempfile.TemporaryDirectory() as folder:
        obtain(name, Path(folder))
        task = read_task(name, Path(folder), most_rows=_TRAINING_ROWS)
    task = task._replace(X=task.X.add_prefix("the "), X_test=task.X_test.add_prefix("the "))
    return task, skewfit.AutoClassifier(verbose=False).fit(task.X, task.y)


def lightgbm_pipeline(task: Task) -> Any:
    """Fit the default 100 trees on one thread, which is the quickest for one row.

    Of a text's many labels it learns only the first.
    """
    words, y = list(task.X.select_dtypes(exclude="number")), task.y
    step = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), words
    if task.kind == "text":
        step, y = (TfidfVectorizer(), words[0]), y[:, 0]
    columns = ColumnTransformer([("words", *step)], remainder="passthrough")
    return make_pipeline(columns, LGBMClassifier(n_jobs=1, verbose=-1)).fit(task.X, y)


def _next_row(predict: Callable[[Any], Any], rows: Iterator[pd.DataFrame]) -> None:
    predict(next(rows))


if __name__ == "__main__":
    with without_notes():
        run_parts(row, batch, shortcut, process)
