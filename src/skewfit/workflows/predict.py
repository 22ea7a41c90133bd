"""Predicting a file's rows, a block at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skewfit.classifier import Classifier, Predictions, predict_encoded
from skewfit.evaluation.drift import Change, Drift
from skewfit.evaluation.target import Target
from skewfit.evaluation.triage import Triage
from skewfit.io.dataset import Dataset
from skewfit.loading.files import load_blocks
from skewfit.models.arrays import Matrix
from skewfit.models.tabular.schema import Schema
from skewfit.progress import progress_bar
from skewfit.workflows.inputs import File, schema_for, with_image_features, without_broken_images

_BLOCK_ENTRIES = 2**22


class _Block(NamedTuple):
    """Some rows: the columns that tell them apart, their predictions, and any amounts."""

    lead: dict[str, Any]
    predictions: Predictions
    amounts: Matrix | None


def predict_file(
    model: Classifier,
    file: File,
    top_k: int | None = None,
    triage: Triage | None = None,
    on_drift: Callable[[list[Change]], object] = lambda _: None,
) -> Iterator[pd.DataFrame]:
    """Yield the predictions for a file, a block of rows at a time, and then warn of any drift.

    With `top_k`, so many of each row's likeliest labels take the place of all the probabilities.
    """
    path, options = file.path, replace(file.options, labelled=False)
    schema = schema_for(model, path, options)
    if schema.task == "aspects":
        from skewfit.workflows.reviews import predict_reviews  # It imports NLTK.

        if (frames := predict_reviews(model, path, options, top_k)) is not None:
            yield from frames
            return
    names = np.array([*(schema.label_names if schema.has_label_matrix else model.class_names)], "O")
    drift = Drift(model.schema_, model.target_, model.rule_)
    blocks: Iterable[_Block] = _predicted_blocks(
        model, file._replace(options=options), schema, drift
    )
    for lead, predictions, amounts in _triaged(blocks, model.target_, triage) if triage else blocks:
        columns = [*lead.items(), *prediction_columns(predictions, names, top_k)]
        if amounts is not None:
            columns += [("expected_loss", predictions.scores[:, model.target_.positive] * amounts)]
        headers = distinct_names(name for name, _ in columns)
        yield pd.DataFrame({h: values for h, (_, values) in zip(headers, columns, strict=True)})
    on_drift(drift.note_changes())


def _predicted_blocks(
    model: Classifier, file: File, schema: Schema, drift: Drift
) -> Iterator[_Block]:
    size = _BLOCK_ENTRIES // len(model.classes_) + 1
    options = replace(file.options, like=schema, labels=None, in_blocks=True)
    with progress_bar("Predicting", None, " rows", "auto") as progress:
        for block in load_blocks(file.path, options):
            drift.add(block)
            data = without_broken_images(block, file.skip_broken)
            X, lead = with_image_features(data, schema.backbone).X, _lead_columns(data)
            for rows in (slice(start, start + size) for start in range(0, X.shape[0], size)):
                predictions = predict_encoded(model, X[rows])
                drift.add_predictions(predictions.predicted, predictions.scores, data.weights[rows])
                amounts = None if data.amounts is None else data.amounts[rows]
                yield _Block({name: own[rows] for name, own in lead.items()}, predictions, amounts)
            progress.update(len(block.y))


def _lead_columns(data: Dataset) -> dict[str, Any]:
    lead = {data.ids.name: data.ids.values} if data.ids else {}
    if data.task == "aspects":
        return lead | {name: data.X[name].to_numpy() for name in ("text", "aspect")}
    return {"image": data.X} if data.task == "images" and not lead else lead


def _triaged(blocks: Iterable[_Block], target: Target, triage: Triage) -> Iterator[_Block]:
    """Yield the blocks with the triage's predictions. The top rows are known only at the end."""
    at = target.positive
    assert at is not None
    for batch in [list(blocks)] if triage.flag_top else ([block] for block in blocks):
        if not batch:
            return
        chances = np.concatenate([block.predictions.scores[:, at] for block in batch])
        amounts = [block.amounts for block in batch if block.amounts is not None]
        flags = triage.flags(chances, np.concatenate(amounts) if amounts else None)
        ends = np.cumsum([len(block.predictions.scores) for block in batch])
        for block, own in zip(batch, np.split(flags, ends[:-1]), strict=True):
            predicted = target.classes[np.where(own, at, 1 - at)]
            yield block._replace(predictions=block.predictions._replace(predicted=predicted))


def prediction_columns(
    predictions: Predictions, names: Any, top_k: int | None
) -> Iterator[tuple[str, Any]]:
    """Yield the prediction, and then all the probabilities or else the `top_k` likeliest labels."""
    predicted, scores, is_calibrated, is_sure = predictions
    if predicted.ndim == 2:
        predicted = np.array([";".join(names[row]) for row in predicted == 1], dtype=object)
    # A nullable type leaves an unsure row's cell empty, and whole numbers whole.
    yield (
        "prediction",
        predicted if is_sure is None else pd.Series(pd.array(predicted)).where(is_sure),
    )
    if not top_k:
        yield from zip(names, scores.T.astype(np.float32), strict=True) if is_calibrated else ()
        return
    for rank, labels in enumerate(np.argsort(-scores, kind="stable")[:, :top_k].T, start=1):
        yield f"top_{rank}", names[labels]
        if is_calibrated:
            chances = scores[np.arange(len(labels)), labels]
            yield f"top_{rank}_probability", chances.astype(np.float32)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Return the names without repeats, as a label may be called "id" or "prediction"."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
