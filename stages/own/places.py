"""Where the job of one entry of `own_data` keeps its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stages.common import IN_USE, INTERIM, RAW, REPORTS

Role = Literal["current", "challenger"]
MODEL = "model.skewfit"


@dataclass(frozen=True)
class Places:
    """The stages write under `work`. Only a flow writes under `home`."""

    name: str

    @property
    def home(self) -> Path:
        return IN_USE / self.name

    @property
    def current(self) -> Path:
        return self.home / "current.skewfit"

    @property
    def scored(self) -> Path:
        return self.home / "scored.csv"

    @property
    def history(self) -> Path:
        return self.home / "history.csv"

    @property
    def versions(self) -> Path:
        return self.home / "versions"

    @property
    def copies(self) -> Path:
        return RAW / self.name / "own"

    @property
    def links(self) -> Path:
        return INTERIM / "own.links" / self.name  # No data set can have a dot in its name.

    @property
    def work(self) -> Path:
        return Path("data/processed/own", self.name)

    @property
    def challenger(self) -> Path:
        return self.work / "fit" / MODEL

    @property
    def page(self) -> Path:
        return REPORTS / "own" / f"{self.name}.html"

    @property
    def metrics_name(self) -> str:
        return f"own/{self.name}"

    def scored_by(self, role: Role) -> Path:
        """Return the folder of one model's predictions for the file that `score` names."""
        return self.work / f"scored-by-{role}"
