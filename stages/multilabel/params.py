"""The schema of the `multilabel` section of params.yaml."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, ValidationError, field_validator, model_validator

from stages.params import (
    Auto,
    Count,
    Listed,
    NonNegative,
    Positive,
    Probability,
    Section,
    Shared,
    describe,
    require_known,
)

Loss = Literal["pairwise", "univariate", "reweighted"]


class Converged(Section):
    """Arguments of MicroAUCClassifier. One that is left out keeps the library's default."""

    weight_decay: Auto | NonNegative = "auto"
    scale: Literal["auto", "standard"] | None = "auto"
    cv: Auto | Annotated[int, Field(ge=2)] = "auto"
    max_iter: Count | None = None


class Linear(Converged):
    tol: Positive | None = None


class Kernel(Linear):
    gamma: Auto | Positive = "auto"
    n_landmarks: Count | None = None


class Mlp(Converged):
    n_hidden: Count | None = None
    learning_rate: Auto | Positive = "auto"
    batch_size: Count | None = None


class Sgd(Section):
    """The paper's recipe: SGD for a fixed number of epochs, once for each weight decay."""

    weight_decays: Listed[NonNegative]
    learning_rate: Positive
    epochs: Count
    batch_size: Count
    cv: Auto | Annotated[int, Field(ge=2)] | None = None


class ConvergedModels(Section):
    linear: Linear | None = None
    kernel: Kernel | None = None
    mlp: Mlp | None = None


class PaperModels(Section):
    linear: Sgd | None = None
    mlp: Sgd | None = None


class Recipes(Section):
    converged: ConvergedModels = ConvergedModels()
    paper: PaperModels = PaperModels()

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if all(settings is None for _, models in self for _, settings in models):
            raise ValueError("no model is switched on")
        return self


class PerLoss(Section):
    base: Literal["logistic", "hinge"]


class Multilabel(Section):
    datasets: Listed[str]
    losses: Listed[str]
    folds: int = Field(ge=2)
    confidence: Probability
    delta: Probability
    recipes: Recipes
    per_loss: dict[str, PerLoss]
    per_dataset: dict[str, dict[str, Any]]

    @field_validator("losses", "per_loss")
    @classmethod
    def _known_losses(cls, losses: Any) -> Any:
        require_known(losses, list(get_args(Loss)), "loss")
        return losses

    @model_validator(mode="after")
    def _valid_overrides(self) -> Self:
        for dataset in self.per_dataset:
            try:
                self.recipes_for(dataset)
            except ValidationError as error:
                raise ValueError(f"per_dataset.{dataset}: {describe(error)}") from None
        return self

    def recipes_for(self, dataset: str) -> Recipes:
        """Return `recipes`, with the changes that `per_dataset` has for one data set."""
        shared = self.recipes.model_dump(exclude_unset=True)
        return Recipes.model_validate(_merged(shared, self.per_dataset[dataset]))


class MultilabelParams(Shared):
    multilabel: Multilabel


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
