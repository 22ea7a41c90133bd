"""What the job's stages find, and the history in which a flow keeps it."""

import csv
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ValidationError

from skewfit.errors import InputError
from stages.common import read_json, write_json
from stages.own.places import Places
from stages.params import describe

FEWEST_ROWS, FEWEST_POSITIVES = 30, 10
"""What two models must be compared on, for a verdict."""
SCORED = "scored.csv"
NEW_ROWS = "check/new-rows.npy"
REPORT = "fit/report.html"
KEYS = "check/keys.npy"
"""The file of the keys by which a later export's rows are known to have been trained on."""


class Record(BaseModel):
    """What one stage finds, as a JSON file in the job's folder."""

    file: ClassVar[str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / cls.file))

    def write(self, folder: Path) -> None:
        write_json(folder / self.file, self.model_dump())


class Check(Record):
    """The data, as it stands beside the current model."""

    file = "check/findings.json"

    data_hash: str
    rows: int
    new_rows: int | None = None
    current_hash: str | None = None
    failures: list[str] = []
    drift: list[str] = []
    telling_columns: list[str] = []
    """Those that predict the label well by themselves, and so are no news in a later check."""


class Fit(Record):
    """The challenger, by the scores that `skewfit fit` prints."""

    file = "fit/findings.json"

    members: str
    scored_rows: int
    scores: dict[str, dict[str, float]]
    """The most telling comes first."""
    metric: str | None
    """What that one is called."""
    validation: float | None
    alert_rate: float
    missed_goal: str | None

    @property
    def test_metrics(self) -> dict[str, float]:
        return {key: score["estimate"] for key, score in self.scores.items()}

    @property
    def validation_metrics(self) -> dict[str, float]:
        """The score that the model was chosen by, under the name of the main one."""
        return {} if self.validation is None else dict.fromkeys([*self.scores][:1], self.validation)


class Comparison(Record):
    """The challenger's procedure and the current model, on rows that neither was trained on."""

    file = "comparison.json"

    verdict: Literal["better", "no clear difference", "worse", "too few new rows", "no skill shown"]
    reason: str
    rows: int | None = None
    main: dict[str, Any] = {}
    """The row of the comparison's table that decides."""
    grid: dict[str, Any] | None = None

    @classmethod
    def of_too_few(cls, n_new: int) -> Self:
        reason = (
            f"{n_new:,} row(s) are new. To tell which model is better takes about "
            f"{2 * FEWEST_ROWS}, and among them {2 * FEWEST_POSITIVES} that are not of the "
            "commonest class."
        )
        return cls(verdict="too few new rows", reason=reason)


class Scoring(Record):
    """One model's predictions for the file that `score` names."""

    file = "findings.json"

    rows: int = 0
    drift: list[str] = []


class Version(Record):
    """A model that was fitted, and the verdict on it. The history has a row for each."""

    file = "verdict.json"

    version: int | None = None
    date: str | None = None
    status: Literal["promoted", "rejected", "deferred", "rolled back"]
    verdict: str
    metric: str | None = None
    score: float | None = None
    score_low: float | None = None
    score_high: float | None = None
    alert_rate: float | None = None
    rows: int | None = None
    new_rows: int | None = None
    compared_rows: int | None = None
    compared_score: float | None = None
    current_score: float | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    reason: str
    data_hash: str | None = None
    model_hash: str


def read_history(places: Places) -> list[Version]:
    """Return every model that a flow has recorded, from the first."""
    if not places.history.exists():
        return []
    try:
        with places.history.open(encoding="utf-8-sig", newline="") as file:
            return [
                Version.model_validate({key: cell for key, cell in row.items() if cell})
                for row in csv.DictReader(file)
            ]
    except (ValidationError, UnicodeError) as error:
        fault = describe(error) if isinstance(error, ValidationError) else error
        raise InputError(
            f"{places.history} has been changed, and cannot be read: {fault}"
        ) from None


def version_of(history: list[Version], model_hash: str) -> Version | None:
    """Return a model's row of the history, if it has one."""
    return next((row for row in history if row.model_hash == model_hash), None)
