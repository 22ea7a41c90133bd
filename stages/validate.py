"""All of params.yaml, with the checks that span its sections, and the stage that runs them."""

import copy
import math
from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, field_validator, model_validator

from skewfit.catalogue.demo import DEMOS
from skewfit.catalogue.entries import catalogue
from skewfit.catalogue.sources import lexicon_names, names_of_kind
from skewfit.errors import InputError
from stages.aspects.params import AspectParams
from stages.common import INTERIM, PARAMS, RESULTS, run_step, write_json
from stages.comparison.params import TABLES, TEXTS, ComparisonParams
from stages.images.params import ImageParams
from stages.multilabel.params import MultilabelParams
from stages.own.params import OwnDataParams
from stages.params import Listed, Section, require_known
from stages.svm.params import SvmParams

Study = Literal["multilabel", "svm", "aspects", "images", "comparison"]
STUDIES: tuple[Study, ...] = get_args(Study)
MAX_POINTS = 1_000
_NO_EFFECT = ("flows", "sweep", "studies", "n_jobs", "dask_scheduler")
_FOLDERS_IN_USE = ("features", "lexicons")  # In data/interim, beside those of the data sets.


def valid_cores(cores: int) -> int:
    if cores < 1 and cores != -1:
        raise ValueError("give a number of cores, or -1 for all")
    return cores


class Flows(Section):
    """The `flows` section: cores, the UI's port and the schedules."""

    cores: Annotated[int, AfterValidator(valid_cores)] = -1
    port: int = Field(default=4200, ge=1, lt=2**16)
    timezone: str = "UTC"
    schedules: dict[str, str | None] = Field(default_factory=dict)


class Sweep(Section):
    """The `sweep` section: a list of values for each dotted key."""

    studies: list[Study] = Field(default_factory=list)
    grid: dict[str, Any] = Field(default_factory=dict)

    @field_validator("grid")
    @classmethod
    def _flat_lists(cls, grid: dict[str, Any]) -> dict[str, list[Any]]:
        listed, grid = _flattened(grid), {}
        for key, values in listed:
            if key in grid:
                raise ValueError(f"{key} is given twice")
            if not (isinstance(values, list) and values):
                raise ValueError(f"{key} needs a list of values, not {values!r}")
            if key.partition(".")[0] in _NO_EFFECT:
                raise ValueError(f"{key} changes no result, so it cannot be swept")
            grid[key] = [value for i, value in enumerate(values) if value not in values[:i]]
        if (n_points := math.prod(map(len, grid.values()))) > MAX_POINTS:
            raise ValueError(f"its {n_points:,} points are beyond the limit of {MAX_POINTS:,}")
        return grid

    def points(self) -> list[dict[str, Any]]:
        """Return every combination of the grid's values."""
        combinations = product(*self.grid.values()) if self.grid else ()
        return [dict(zip(self.grid, values, strict=True)) for values in combinations]


class Params(OwnDataParams):
    """The whole of params.yaml, in a workspace that has no studies."""

    studies: list[Study] = Field(default_factory=list)
    flows: Flows = Flows()
    sweep: Sweep = Sweep()

    @classmethod
    def parse(cls, content: dict[str, Any], source: str = str(PARAMS)) -> Self:
        """Validate the params, and then each point of their sweep."""
        if cls is Params and content.keys() & {"studies", *STUDIES}:
            return StudyParams.parse(content, source)  # type: ignore[return-value]
        params = super().parse(content, source)
        for point in params.sweep.points():
            place = f"{source}: the sweep's point {point}"
            try:
                changed = with_settings(content | {"sweep": {}}, point)
            except ValueError as error:
                raise InputError(f"{place}: {error}") from None
            super().parse(changed, place)
        return params

    @model_validator(mode="after")
    def _known_deployments(self) -> Self:
        studies = ["pipeline", *STUDIES] if self.studies else []
        known = [*studies, "sweep", *self.own_data]
        require_known(self.flows.schedules, known, "deployment in flows.schedules")
        return self


class StudyParams(Params, MultilabelParams, SvmParams, AspectParams, ImageParams, ComparisonParams):
    """The whole of params.yaml, with the studies."""

    studies: Listed[Study]

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        own, study, svm = list(self.own_data), self.multilabel, self.svm
        for name in {*DEMOS, *catalogue(), *_FOLDERS_IN_USE}.intersection(own):
            raise ValueError(f"own_data needs another name than {name!r}, which is taken.")
        for names, kind in (
            ([*study.datasets, *study.per_dataset], "multilabel"),
            ([*svm.datasets, *svm.per_dataset], "multiclass"),
            (self.aspects.datasets, "aspects"),
            (self.images.plan.datasets, "images"),
        ):
            require_known(names, names_of_kind(kind) + own, "data set")
        _require_entries(study.datasets, study.per_dataset, "multilabel.per_dataset")
        _require_entries(study.losses, study.per_loss, "multilabel.per_loss")
        _require_entries(svm.datasets, svm.per_dataset, "svm.per_dataset")
        require_known(self.aspects.lexicons, lexicon_names(), "lexicon")
        require_known(self.images.label_sets, names_of_kind("image-labels"), "label set")
        compared = [entry.source for entry in self.comparison.datasets.values()]
        require_known(compared, [*TABLES, *TEXTS, *names_of_kind("multilabel")], "data set")
        return self


def validate() -> None:
    """Check params.yaml, before any other stage starts work."""
    params = Params.read(whole=True)
    # The content never changes, so a valid edit makes nothing stale by this route.
    write_json(INTERIM / "params-valid.json", True)
    # DVC cannot watch the optional `comparison` key, so its report watches this file.
    named = params.comparison.datasets if isinstance(params, StudyParams) else ()
    write_json(RESULTS / "comparison" / "datasets.json", [*params.own_data, *named])


def with_settings(params: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of the params, with a new value for each dotted key."""
    params = copy.deepcopy(params)
    for key, value in settings.items():
        *path, last = key.split(".")
        section = params
        for step in path:
            if section.get(step) is None:
                section[step] = {}
            if not isinstance(section := section[step], dict):
                raise ValueError(f"{key} cannot be set, as {step} has no keys")
        section[last] = copy.deepcopy(value)
    return params


def _flattened(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _require_entries(names: list[str], entries: dict[str, Any], place: str) -> None:
    # DVC can watch a key only if it exists.
    for name in names:
        if name not in entries:
            raise ValueError(f"{place} needs an entry for {name!r}.")


if __name__ == "__main__":
    run_step(validate)
