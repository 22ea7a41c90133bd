"""Extract one data set's features, and fit one model to them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skewfit.aspects.estimator import AspectSentimentClassifier
from skewfit.aspects.features import add_encoder, fit_extractor
from skewfit.cluster import on_cluster
from skewfit.models.aspects.mentions import Mention, mentions_in
from skewfit.models.format import archive
from stages.aspects.params import AspectParams, Aspects
from stages.common import INTERIM, MODELS, read_json, run_step
from stages.prepared import read_part


class Terms(NamedTuple):
    """Aspect terms, with the number of each one's class among `classes`."""

    mentions: list[Mention]
    codes: Any
    classes: list[str]


def read_terms(dataset: str, role: str) -> Terms:
    """Return a data set's "train" or "test" rows, in the form that the method's parts take."""
    data = read_part(dataset, role)
    classes = list(data.label_names)
    return Terms(mentions_in(data.X), np.array([classes.index(name) for name in data.y]), classes)


def features_path(dataset: str, model: str) -> Path:
    return INTERIM / "features" / dataset / f"{model}.skewfit"


def model_path(dataset: str, model: str) -> Path:
    return MODELS / dataset / f"{model}.skewfit"


def read_lexicons(study: Aspects) -> list[Any]:
    """Return the study's lexicons, as their stages stored them."""
    names = (*study.lexicons, *study.own_lexicons)
    return [read_json(INTERIM / "lexicons" / f"{name}.json") for name in names]


def new_classifier(params: AspectParams, model: str) -> AspectSentimentClassifier:
    """Return the unfitted classifier for an entry of `per_model`."""
    study, own = params.aspects, params.aspects.per_model[model]
    return AspectSentimentClassifier(
        lexicons=[*study.lexicons, *study.own_lexicons.values()],
        **own.features.model_dump(),
        **own.training.model_dump(),
        **study.search.model_dump(),
        device=params.device,
        n_jobs=params.n_jobs,
        random_state=params.seed,
    )


def features(dataset: str, model: str) -> None:
    """Fit a model's feature extractor, and store it with the training rows' features."""
    params, mentions = AspectParams.read(), read_terms(dataset, "train").mentions
    own, lexicons = params.aspects.per_model[model].features, read_lexicons(params.aspects)
    extractor, rows = fit_extractor(mentions, lexicons, own.vectors, own.parser)
    if own.encoder:
        extractor, rows = add_encoder(extractor, own.encoder, mentions, rows, params.device, "auto")
    archive.write((extractor, rows), features_path(dataset, model))


def train(dataset: str, model: str) -> None:
    """Fit and store a classifier, on the features that were stored for it."""
    params, data = AspectParams.read(), read_part(dataset, "train")
    classifier = new_classifier(params, model)
    with on_cluster(params.dask_scheduler):
        classifier.fit(data.X, data.y, _extracted=archive.read(features_path(dataset, model)))
    archive.write(classifier, model_path(dataset, model))


if __name__ == "__main__":
    run_step(features, train)
