"""Fit the models that params.yaml asks for, with one loss, on each fold of one data set."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from skewfit.cluster import on_cluster
from skewfit.device import cuda_device, gpu_turn
from skewfit.errors import note
from skewfit.microauc.estimator import MicroAUCClassifier
from skewfit.models.format import archive
from skewfit.progress import progress_bar
from skewfit.workers import run_all, single_threaded
from stages.common import MODELS, run_step
from stages.multilabel.params import MultilabelParams, Sgd
from stages.prepared import read_fold


@dataclass(frozen=True)
class Run:
    """One setting of the estimator, which is fitted once on each fold."""

    dataset: str
    loss: str
    recipe: str
    model: str
    arguments: dict[str, Any]

    @property
    def name(self) -> str:
        suffix = f"-{self.arguments['weight_decay']!r}" if self.recipe == "paper" else ""
        return f"{self.recipe}-{self.model}{suffix}"

    def path(self, fold: int) -> Path:
        return MODELS / self.dataset / self.loss / f"{self.name}-fold{fold}.skewfit"

    def load(self, fold: int) -> Any:
        """Return the fitted estimator, or None if its training diverged."""
        return archive.read(self.path(fold)) if self.path(fold).exists() else None


def list_runs(params: MultilabelParams, dataset: str, loss: str) -> list[Run]:
    """Return a run for each recipe and model. The paper's recipe has one for each weight decay."""
    return [
        Run(dataset, loss, recipe, model, arguments)
        for recipe, models in params.multilabel.recipes_for(dataset)
        for model, settings in models
        if settings is not None
        for arguments in _arguments(settings)
    ]


def train(dataset: str, loss: str) -> None:
    """Fit and store every run on every fold."""
    params = MultilabelParams.read()
    folds = [read_fold(dataset, fold).train for fold in range(params.multilabel.folds)]
    tasks, paths = [], []
    for run in list_runs(params, dataset, loss):
        for fold, data in enumerate(folds):
            model = MicroAUCClassifier(
                loss=loss,
                base=params.multilabel.per_loss[loss].base,
                recipe=run.recipe,
                model=run.model,
                device=params.device,
                verbose=False,
                random_state=params.seed,
                **run.arguments,
            )
            tasks.append(partial(_fit, model, data.X, data.y))
            paths.append(run.path(fold))

    n_jobs = 1 if cuda_device(params.device) else params.n_jobs
    with (
        on_cluster(params.dask_scheduler),
        single_threaded(),
        progress_bar(f"{dataset}, {loss}", len(tasks), " fits", "auto") as progress,
    ):
        models = run_all(tasks, [1] * len(tasks), n_jobs, progress.update, prefer="processes")
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    for path, fitted in zip(paths, models, strict=True):
        if fitted is None:
            note(f"{path.stem} diverged, and is left out.")
        else:
            archive.write(fitted, path)


def _arguments(settings: Any) -> list[dict[str, Any]]:
    if not isinstance(settings, Sgd):
        return [{"scale": settings.scale, **settings.model_dump(exclude_none=True)}]
    shared = settings.model_dump(include={"learning_rate", "batch_size", "cv"})
    shared |= {"max_iter": settings.epochs, "scale": "standard"}
    return [shared | {"weight_decay": decay} for decay in settings.weight_decays]


def _fit(model: MicroAUCClassifier, X: Any, y: Any) -> MicroAUCClassifier | None:
    # It imports numba, and the steps that only score import this module too.
    from skewfit.microauc.descent import DivergenceError

    try:
        with gpu_turn(model.device):
            return model.fit(X, y)
    except DivergenceError:
        return None


if __name__ == "__main__":
    run_step(train)
