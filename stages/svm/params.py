"""The schema of the `svm` section of params.yaml."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from stages.params import (
    Auto,
    Count,
    Listed,
    NonNegative,
    Positive,
    Probability,
    Section,
    Shared,
    require_known,
)

Kernel = Literal["auto", "rbf", "laplace", "linear", "poly", "sigmoid"]


class Fixed(Section):
    """The one RBF setting that the untuned methods share."""

    scale: Literal["auto", "unit"] | None
    C: Positive
    gamma: Positive


class Ensemble(Section):
    n_estimators: Count


class Subproblems(Section):
    overlap: Auto | NonNegative


class Tuned(Section):
    """Arguments of ContextSVC."""

    n_trials: Auto | Count
    metric: Literal["auto", "accuracy", "macro_f1", "ranking"]
    time_budget: Positive | None = None
    n_subproblems: Auto | Count | Listed[Count] = "auto"
    kernel: Kernel = "auto"
    loss: Literal["auto", "hinge", "squared_hinge"] = "auto"
    class_weight: Literal["balanced"] | None = None
    overlap: Auto | NonNegative = "auto"
    balance: Auto | bool = "auto"
    feature_share: Auto | Annotated[float, Field(gt=0, le=1)] = "auto"


class Grid(Section):
    C: Listed[Positive]
    gamma: Listed[Positive]
    max_rows: int = Field(ge=100)


class PerMethod(Section):
    single: Section
    bagging: Ensemble
    adaboost: Ensemble
    subproblems: Subproblems
    tuned: Tuned
    tpe: Tuned = Tuned(n_trials=50, metric="accuracy")
    grid: Grid


class PerDataset(Section):
    k: Count


class Svm(Section):
    datasets: Listed[str]
    methods: Listed[str]
    validated: list[str]
    backend: Literal["auto", "native", "torch", "libsvm", "thundersvm"]
    fixed: Fixed
    sweep_k: list[Count]
    delta: Probability
    per_method: PerMethod
    per_dataset: dict[str, PerDataset]

    @field_validator("methods")
    @classmethod
    def _known_methods(cls, methods: list[str]) -> list[str]:
        if "subproblems" in methods:
            raise ValueError("subproblems always run, so list only the methods to compare with")
        require_known(methods, [m for m in PerMethod.model_fields if m != "subproblems"], "method")
        return methods

    @model_validator(mode="after")
    def _validates_what_it_runs(self) -> Self:
        require_known(self.validated, ["subproblems", *self.methods], "method to validate")
        return self


class SvmParams(Shared):
    svm: Svm
