"""The schema of the `comparison` section of params.yaml, which may be left out."""

from typing import Literal

from pydantic import Field

from skewfit.catalogue.sources import names_of_kind
from stages.own.params import OwnDataParams
from stages.params import Name, Section

TABLES = names_of_kind("table")
TEXTS = ["text/goemotions", "text/disaster"]


class Compared(Section):
    """A named data set, how many of its rows to train on, and any optional peers for a table."""

    source: str
    most_rows: int | None = Field(default=None, ge=100)
    peers: list[Literal["CatBoost", "AutoGluon"]] = Field(default_factory=list)


class Comparison(Section):
    datasets: dict[Name, Compared] = Field(default_factory=dict)


class ComparisonParams(OwnDataParams):
    comparison: Comparison = Comparison()
