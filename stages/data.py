"""Fetch a data set into data/raw, and prepare it or a user's own files for a study.

The readers are slow to import, so only the steps that read a file import them.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from skewfit.catalogue.demo import DEMOS
from skewfit.catalogue.entries import catalogue
from skewfit.catalogue.sources import load_lexicon, load_parts, obtain
from skewfit.errors import InputError
from stages.common import COMPARED, INTERIM, RAW, run_step, write_json
from stages.own.files import is_own, read_entry
from stages.params import read_params

if TYPE_CHECKING:
    from skewfit.io.dataset import Dataset
    from skewfit.models.tabular.schema import Schema, Task

_TEST_SHARE = 0.25


def download(dataset: str) -> None:
    """Fetch a named data set. For a user's own, write a note, since DVC needs an output."""
    folder = RAW / dataset / "fetched"
    if dataset in DEMOS or dataset in catalogue():
        obtain(dataset, folder)
    else:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "README").write_text("Nothing to fetch: this set is in own_data.\n")


def download_compared(dataset: str, source: str) -> None:
    """Fetch an entry of `comparison.datasets`, apart from any copy that another study has."""
    obtain(source, COMPARED / dataset)


def prepare(dataset: str, task: "Task") -> None:
    """Read a data set's training and test rows, and store them as Parquet."""
    from stages.prepared import write_part

    parts = own_parts(dataset, task) if is_own(dataset) else load_parts(dataset, files_of(dataset))
    for role, data in parts.items():
        write_part(dataset, role, data)


def lexicon(name: str) -> None:
    """Store a named lexicon, or an entry of `aspects.own_lexicons`, as JSON."""
    source = read_params()["aspects"]["own_lexicons"].get(name, name)
    write_json(INTERIM / "lexicons" / f"{name}.json", load_lexicon(source))


def files_of(dataset: str) -> Path:
    """Return the folder of a data set's raw files, whether they were fetched or copied."""
    return RAW / dataset / ("own/files" if is_own(dataset) else "fetched")


def own_parts(dataset: str, task: "Task") -> dict[str, "Dataset"]:
    """Read a user's "train" and "test" rows. With no test file, some rows are held out."""
    from skewfit.loading.files import encode_split, split_rows
    from skewfit.table.features import fit_transform, imputed, schema_of, transform

    raw = _own_part(dataset, task)
    if _has_test_rows(dataset):
        like = schema_of(train := imputed(fit_transform(raw)))
        test = transform(_own_part(dataset, task, like), like)
    else:
        train, test = encode_split(raw, *split_rows(raw, _TEST_SHARE, seed=0))
    if task == "aspects" and (unknown := set(test.y) - set(train.y)):
        raise InputError(
            f"The test rows of {dataset} have the class {min(unknown)!r}, which training lacks."
        )
    return {"train": train, "test": test}


def own_raw_rows(dataset: str, task: "Task") -> "Dataset":
    """Return all the rows of a user's table, before anything is learnt from them."""
    import numpy as np
    import pandas as pd

    from skewfit.io.dataset import concatenate
    from skewfit.table.features import fit_transform, imputed, schema_of, transform

    first = _own_part(dataset, task)
    if not _has_test_rows(dataset):
        return first
    # Reading the second file like the first gives it the same columns and labels.
    second = _own_part(dataset, task, like := schema_of(imputed(fit_transform(first))))
    if first.layout:
        X = pd.concat([first.X, second.X], ignore_index=True)
        pooled = replace(first, X=X, y=np.concatenate([first.y, second.y]), ids=None)
    else:
        is_alike = second.feature_names == first.feature_names
        pooled = concatenate([first, second if is_alike else transform(second, like)])
    return replace(pooled, metadata={})


def _has_test_rows(dataset: str) -> bool:
    _, options = read_entry(dataset)
    return bool(options.test or options.test_split)


def _own_part(dataset: str, task: "Task", like: "Schema | None" = None) -> "Dataset":
    """Read a user's raw training rows, or with `like` the test rows."""
    from skewfit.loading.files import read_raw, with_label_matrix
    from skewfit.workflows.reading import reading_of

    path, options = read_entry(dataset)
    if like:
        path, options = options.test or path, replace(options, split=options.test_split)
    raw = read_raw(path, replace(reading_of(options), like=like, task=task))
    return with_label_matrix(raw) if task == "images" else raw


if __name__ == "__main__":
    run_step(download, download_compared, prepare, lexicon)
