"""Reading params.yaml, and the sections that belong to no one study."""

from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from skewfit.errors import InputError, suggestion
from stages.common import PARAMS

Item = TypeVar("Item")


def _distinct(items: list[Item]) -> list[Item]:
    if len(set(items)) < len(items):
        raise ValueError("an entry is listed twice")
    return items


Auto = Literal["auto"]
Name = Annotated[str, Field(pattern=r"^\w[\w-]*$")]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Listed = Annotated[list[Item], Field(min_length=1), AfterValidator(_distinct)]


class Section(BaseModel):
    """A mapping in params.yaml. An unknown key is refused, with the nearest known one as a hint."""

    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, content: Any) -> Any:
        if isinstance(content, dict):
            require_known(content, list(cls.model_fields), "key")
        return content


class Shared(Section):
    """The top-level keys that every step may use. A subclass adds the sections that it needs."""

    seed: int = Field(ge=0, lt=2**32)
    device: str = Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    n_jobs: int
    dask_scheduler: Annotated[str, Field(pattern=r":\d+$")] | None = None

    @field_validator("n_jobs")
    @classmethod
    def _not_zero(cls, n_jobs: int) -> int:
        if n_jobs == 0:
            raise ValueError("give a number of processes, or -1 for all cores")
        return n_jobs

    @classmethod
    def read(cls, *, whole: bool = False) -> Self:
        """Parse the sections that this class names. With `whole`, there may be no others."""
        content = read_params()
        if not whole:
            content = {key: content[key] for key in content if key in cls.model_fields}
        return cls.parse(content)

    @classmethod
    def parse(cls, content: dict[str, Any], source: str = str(PARAMS)) -> Self:
        """Validate params, or raise InputError with `source` at the start of its message."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{source}: {describe(error)}") from None


def read_params() -> dict[str, Any]:
    """Return the content of params.yaml, which is not yet validated."""
    try:
        content = yaml.safe_load(PARAMS.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        raise InputError(f"{PARAMS} cannot be read: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{PARAMS} holds no settings.")
    return content


def require_known(names: Any, valid: list[str], what: str) -> None:
    """Raise ValueError for the first name that is not valid. `what` says what the names are."""
    for name in names:
        if name not in valid:
            hint = suggestion(str(name), valid) or f" Choose from {', '.join(valid)}."
            raise ValueError(f"unknown {what} {name!r}.{hint}")


def describe(error: ValidationError) -> str:
    """Return one line for each setting at fault. The members of a union share a line."""
    faults: dict[str, list[str]] = {}
    for fault in error.errors():
        keys = [key for key in map(str, fault["loc"]) if key.isidentifier() or key.isdigit()]
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] not in ("value_error", "missing"):
            message += f", not {fault['input']!r}"
        faults.setdefault(".".join(keys), []).append(message)
    return "\n".join(
        f"{place}: {'; or '.join(messages)}".removeprefix(": ")
        for place, messages in faults.items()
    )
