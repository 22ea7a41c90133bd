"""The schema of the `images` section of params.yaml."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from stages.params import (
    Count,
    Listed,
    Name,
    NonNegative,
    Positive,
    Probability,
    Section,
    Shared,
    require_known,
)

_LEAST_SIZES = {"resnet34": 32, "vgg11": 32, "small": 8}


class Recipe(Section):
    size: Count
    batch_size: Annotated[int, Field(ge=2)]
    epochs: Count
    learning_rate: Positive
    weight_decays: Listed[NonNegative]


class Plan(Section):
    datasets: Listed[str]
    recipe: Recipe


class Images(Section):
    presets: dict[str, Plan] = Field(default_factory=dict)
    """Only a place for YAML anchors, which `plan` can refer to."""
    plan: Plan
    networks: list[str]
    losses: Listed[Literal["pairwise", "univariate", "reweighted"]]
    base: Literal["logistic", "hinge"]
    backbones: list[Name]
    per_backbone: dict[Name, str]
    label_sets: list[str]
    skip_broken: bool
    nus_wide_photographs: str | None
    confidence: Probability

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        require_known(self.networks, list(_LEAST_SIZES), "network")
        require_known(self.backbones, list(self.per_backbone), "backbone")
        if not (self.networks or self.backbones):
            raise ValueError("list a network or a backbone")
        for network in self.networks:
            if self.plan.recipe.size < _LEAST_SIZES[network]:
                raise ValueError(f"{network} needs a size of {_LEAST_SIZES[network]} or more")
        if "nus-wide" in self.plan.datasets and not self.nus_wide_photographs:
            raise ValueError(
                "NUS-WIDE has no public download: set nus_wide_photographs to your folder"
            )
        return self


class ImageParams(Shared):
    images: Images
