"""How each table of the catalogue becomes rows and classes, read by pandas for all the peers."""

from collections.abc import Callable, Sequence
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

_FEWEST_ROWS_OF_A_CLASS = 10

_csv = partial(pd.read_csv, na_values="?", skipinitialspace=True)
_headless, _tsv = partial(_csv, header=None), partial(_csv, sep="\t")
_from_r = partial(_csv, index_col="rownames")


def _arff(path: Path, skip: int = 0) -> pd.DataFrame:
    rows = path.read_text(encoding="utf-8").partition("@data")[2]
    return _headless(StringIO(rows), skiprows=1 + skip, comment="%")


class Recipe(NamedTuple):
    """How to read a table, and which of its columns to predict."""

    read: Callable[[Path], pd.DataFrame] = _csv
    label: str | None = None
    """None means the last column that is used."""
    unused: Sequence[Any] = ()
    """The columns that are ids, or that leak."""
    positive: Sequence[str] = ()
    """The values to tell from all others, or none to keep each class."""

    def rows_in(self, folder: Path) -> tuple[pd.DataFrame, Any]:
        """Return the features, and the classes numbered from the commonest. Two are a mask."""
        frame = pd.concat(map(self.read, sorted(folder.iterdir())), ignore_index=True)
        X = frame.drop(columns=list(self.unused)).rename(columns=str)
        labels = X.pop(self.label or X.columns[-1]).dropna().astype(str).str.rstrip(".")
        labels = labels.isin(self.positive) if self.positive else labels
        counts = labels.value_counts()
        classes = counts.index[counts >= _FEWEST_ROWS_OF_A_CLASS]
        labels = labels[labels.isin(classes)]
        y = classes.get_indexer(labels)
        return X.loc[labels.index], y == 1 if len(classes) == 2 else y


_BY_NAME = {
    "abalone19": Recipe(positive=["19"]),
    "accident_severity": Recipe(
        label="MAX_SEV_IR",
        unused=["INJURY_CRASH", "NO_INJ_I", "PRPTYDMG_CRASH", "FATALITIES", "STRATUM_R"],
    ),
    "adult": Recipe(_headless),
    # Its numbers are all codes.
    "amazon_access": Recipe(lambda path: "c" + _csv(path, dtype=str), "ACTION"),
    "anneal": Recipe(),
    "bank": Recipe(
        partial(_csv, sep=";"), unused=["duration", "picked_up_call", "extra_info", "year"]
    ),
    "bankruptcy": Recipe(partial(_arff, skip=1)),
    "coil2000": Recipe(_tsv),
    "covertype_20k": Recipe(_headless),
    "credit": Recipe(unused=["ID"]),
    "credit_g": Recipe(partial(_csv, quotechar="'")),
    "email_spam": Recipe(_from_r, "spam"),
    "fetal_ctg": Recipe(
        unused=[
            *("FileName", "Date", "SegFile", "b", "e", "LBE"),
            *("A", "B", "C", "D", "E", "AD", "DE", "LD", "FS", "SUSP", "CLASS"),
        ]
    ),
    "hmda_denial": Recipe(_from_r, "deny"),
    "hmeq": Recipe(label="BAD"),
    "hpc_jobs": Recipe(_from_r),
    "hr_job_change": Recipe(unused=["enrollee_id"]),
    "lending_club": Recipe(_from_r),
    "letter_z": Recipe(positive=["Z"]),
    "mammography": Recipe(_headless),
    "mi_complications": Recipe(_headless, unused=[0, *range(112, 123)]),
    "mlc_churn": Recipe(_from_r),
    "motorcycle_claims": Recipe(_from_r, unused=["skadkost"], positive=["1", "2"]),
    "oil_spill": Recipe(_headless, unused=[0]),
    "remote_work": Recipe(_from_r, "Remote"),
    "resume_callback": Recipe(_from_r, "received_callback", ["job_ad_id"]),
    "seismic_bumps": Recipe(),
    "shoppers": Recipe(),
    "shuttle": Recipe(_tsv),
    "thyroid": Recipe(_arff),
}
RECIPES = {f"tables/{name}": recipe for name, recipe in _BY_NAME.items()}
