"""Fit the extractor that finds one data set's terms for one model."""

from pathlib import Path

from skewfit.aspects.extractor import AspectExtractor
from skewfit.models.format import archive
from stages.aspects.params import AspectParams
from stages.common import MODELS, run_step
from stages.prepared import read_part


def extractor_path(dataset: str, model: str) -> Path:
    return MODELS / dataset / "terms" / f"{model}.skewfit"


def extract(dataset: str, model: str) -> None:
    """Fit and store an extractor, which uses the model's encoder if that has one."""
    params = AspectParams.read()
    encoder = params.aspects.per_model[model].features.encoder
    extractor = AspectExtractor(encoder=encoder, device=params.device)
    archive.write(extractor.fit(read_part(dataset, "train")), extractor_path(dataset, model))


if __name__ == "__main__":
    run_step(extract)
