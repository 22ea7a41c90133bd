"""The schema of `own_data`: an entry's files, and the options of `skewfit fit`."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import ConfigDict, Field, create_model, field_validator, model_validator

from skewfit.errors import InputError, suggestion
from skewfit.workflows.options import FitOptions, Names
from stages.common import PARAMS
from stages.params import Name, Section, Shared

_FIELDS: dict[str, Any] = {
    field.name: (*get_args(field.type), field.default) for field in fields(FitOptions)
}
_Options: Any = create_model(  # type: ignore[call-overload]
    "_Options",
    __base__=Section,
    **{
        name: (kind, Field(default, ge=option.min, le=option.max))
        for name, (kind, option, default) in _FIELDS.items()
    },
)


class OwnData(_Options):
    """An entry of `own_data`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: Path
    train: str | None = None
    score: Path | None = None

    @field_validator(*(name for name in _FIELDS if _FIELDS[name][0] == Names), mode="before")
    @classmethod
    def _as_words(cls, given: Any) -> Any:
        """Take one column for a list of one, and a mapping for the NAME=VALUE of `set`."""
        if isinstance(given, dict):
            return [f"{name}={json.dumps(value)}" for name, value in given.items()]
        return [given] if isinstance(given, str | int) else given

    @field_validator("positive", mode="before")
    @classmethod
    def _as_written(cls, given: Any) -> Any:
        if isinstance(given, bool):
            raise ValueError("put the class in quotes, as YAML reads yes and TRUE as one value")
        return given

    @model_validator(mode="after")
    def _train_is_in_a_folder(self) -> Self:
        if self.train and self.path.is_file():
            raise ValueError("train names a file in the folder that path gives")
        return self

    @property
    def other_test_file(self) -> Path | None:
        """The test rows, unless they are in the folder that `path` gives."""
        return None if self.train else self.test

    def fit_options(self) -> FitOptions:
        return FitOptions(**self.model_dump(include=set(_FIELDS)))


class OwnDataParams(Shared):
    own_data: dict[Name, OwnData]

    def require_entry(self, name: str) -> None:
        if name not in self.own_data:
            hint = (
                suggestion(name, self.own_data) or f" It has: {', '.join(self.own_data) or 'none'}."
            )
            raise InputError(f"{PARAMS} has no entry {name!r} under own_data.{hint}")
