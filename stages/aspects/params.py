"""The schema of the `aspects` section of params.yaml."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stages.params import Auto, Count, Listed, Name, Probability, Section, Shared, require_known


class Features(Section):
    parser: str | None = None
    vectors: str | None = None
    encoder: str | None = None


class Training(Section):
    fine_tune: bool = False
    epochs: Count = 3


class Model(Section):
    features: Features
    training: Training

    @model_validator(mode="after")
    def _has_an_encoder_to_tune(self) -> Self:
        if self.training.fine_tune and not self.features.encoder:
            raise ValueError("training.fine_tune needs features.encoder")
        return self


class Search(Section):
    n_subproblems: Auto | Count
    n_trials: Auto | Annotated[int, Field(ge=0)]
    metric: Literal["auto", "accuracy", "macro_f1"]


class Sweep(Section):
    model: Name
    k: list[Annotated[int, Field(ge=2)]]
    trials_on_test: int = Field(ge=0)


class Encoder(Section):
    encoder: str
    epochs: Count


class Example(Section):
    text: str
    aspect: str

    @model_validator(mode="after")
    def _is_in_the_text(self) -> Self:
        if not self.aspect.strip() or self.aspect not in self.text:
            from skewfit.models.aspects.mentions import locate  # It imports pandas.

            locate(self.text, self.aspect)
        return self


class Aspects(Section):
    datasets: Listed[str]
    lexicons: Listed[str]
    own_lexicons: dict[Name, str]
    search: Search
    confidence: Probability
    models: Listed[Name]
    per_model: dict[Name, Model]
    sweep: Sweep
    multiple_encoders: list[Name]
    per_encoder: dict[Name, Encoder]
    extra_data: dict[str, str] = Field(default_factory=dict)
    examples: list[Example] = Field(min_length=1)

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        require_known(self.models, list(self.per_model), "model")
        require_known([self.sweep.model], self.models, "model")
        require_known(self.multiple_encoders, list(self.per_encoder), "encoder")
        require_known([*self.extra_data, *self.extra_data.values()], self.datasets, "data set")
        if twice := set(self.lexicons) & set(self.own_lexicons):
            raise ValueError(f"own_lexicons needs another name than {twice.pop()!r}")
        return self


class AspectParams(Shared):
    aspects: Aspects
