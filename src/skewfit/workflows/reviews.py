"""What the commands do with raw reviews: find their terms, classify those, and summarise them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skewfit.aspects.estimator import AspectSentimentClassifier
from skewfit.aspects.extractor import AspectExtractor, room_for
from skewfit.aspects.scoring import term_scores
from skewfit.aspects.summary import Summary
from skewfit.classifier import Classifier, Predictions
from skewfit.errors import InputError, as_input_error
from skewfit.evaluation.memory import SeenRows
from skewfit.evaluation.scores import Score
from skewfit.io.dataset import FRAME, Dataset
from skewfit.io.frames import FrameTable
from skewfit.io.reading import ReadOptions, batches
from skewfit.loading.files import read_blocks
from skewfit.loading.reviews import Reviews, open_reviews, table_reviews
from skewfit.models.arrays import Matrix
from skewfit.models.aspects.mentions import mentions_in
from skewfit.models.aspects.tokens import Term
from skewfit.progress import progress_bar
from skewfit.table.features import schema_of
from skewfit.workflows.predict import distinct_names, prediction_columns


class _Block(NamedTuple):
    """Some reviews, their terms, and the terms' probabilities."""

    ids: Sequence[str | int]
    texts: Sequence[str]
    terms: list[Term]
    probabilities: Matrix


def fit_aspects(model: Classifier, data: Dataset) -> AspectSentimentClassifier:
    """Fit an aspect classifier to a file's rows, and an extractor of terms to the same rows."""
    with as_input_error():
        return with_term_extractor(aspect_model(model).fit(data.X, data.y), data)


def with_term_extractor(
    model: AspectSentimentClassifier, data: Dataset
) -> AspectSentimentClassifier:
    """Give a fitted classifier the schema of some rows, and an extractor learnt from them."""
    extractor = AspectExtractor(encoder=model.encoder, device=model.device, verbose=model.verbose)
    model.term_extractor_, model.schema_ = extractor.fit(data), schema_of(data)
    model.seen_ = SeenRows.of(data)
    return model


def extraction_scores(model: Classifier, data: Dataset) -> dict[str, Score]:
    """Return the scores of finding the rows' terms, if it is a model that finds any."""
    extractor = aspect_model(model).term_extractor_
    return term_scores(extractor, model, data) if extractor else {}


def predict_reviews(
    model: Classifier, path: Path, options: ReadOptions, top_k: int | None
) -> Iterator[pd.DataFrame] | None:
    """Return a row for each term of raw reviews, in blocks, or None if the file names its terms."""
    if (reviews := open_reviews(path, options)) is None:
        return None
    blocks = _raw_blocks(model, path, reviews)
    return (_rows(model, block, reviews.id_name, top_k) for block in blocks)


def count_mentions(model: Classifier, source: Path | pd.DataFrame, options: ReadOptions) -> Summary:
    """Count what some reviews say of each aspect. If they name their terms, those are taken."""
    summary = Summary(aspect_model(model).class_names)
    if isinstance(source, Path):
        path, reviews = source, open_reviews(source, options)
    else:
        path, reviews = FRAME, table_reviews(FrameTable(source), options)
    blocks = _raw_blocks(model, path, reviews) if reviews else _named_blocks(model, source, options)
    for block in blocks:
        summary.add(block.ids, block.terms, block.probabilities)
    return summary


def aspect_model(model: Classifier) -> AspectSentimentClassifier:
    """Return the model, or raise InputError if it is of another kind."""
    if not isinstance(model, AspectSentimentClassifier):
        raise InputError(f"The model is {type(model).__name__}, not an aspect-sentiment model.")
    return model


def _raw_blocks(model: Classifier, path: Path, reviews: Reviews) -> Iterator[_Block]:
    if (extractor := aspect_model(model).term_extractor_) is None:
        raise InputError(
            f"{path} lacks a column: 'aspect'. Name it with --aspect. This model cannot find the "
            "terms itself, as one that `skewfit fit` saves now can."
        )
    is_empty = True
    with progress_bar("Reading", None, " reviews", "auto") as progress:
        for rows in batches(reviews.rows, lambda row: room_for(row[1])):
            ids, texts = zip(*rows, strict=True)
            if is_empty:
                extractor._note_novelty(texts)
            yield _classified(model, ids, texts, extractor._find(texts))
            is_empty = False
            progress.update(len(rows))
    if is_empty:
        raise InputError(f"{path} has no review.")


def _named_blocks(
    model: Classifier, source: Path | pd.DataFrame, options: ReadOptions
) -> Iterator[_Block]:
    options, n_texts = replace(options, task="aspects", labelled=False, in_blocks=True), 0
    for data in read_blocks(source, options):
        owners, texts = data.X["text"].factorize()
        firsts = np.unique(owners, return_index=True)[1]
        ids = data.ids.values[firsts] if data.ids else n_texts + 1 + np.arange(len(texts))
        terms = [Term(o, 0, m) for o, m in zip(owners.tolist(), mentions_in(data.X), strict=True)]
        yield _classified(model, ids.tolist(), texts, terms)
        n_texts += len(texts)


def _classified(
    model: Classifier, ids: Sequence[Any], texts: Sequence[str], terms: list[Term]
) -> _Block:
    if not terms:
        return _Block(ids, texts, terms, np.empty((0, len(model.classes_))))
    return _Block(ids, texts, terms, model._probabilities([term.mention for term in terms]))


def _rows(model: Classifier, block: _Block, id_name: str, top_k: int | None) -> pd.DataFrame:
    """Return a row for each term, and one with no aspect for each review that has none."""
    classes, chances = model.classes_.astype(str), block.probabilities
    predictions = Predictions(classes[chances.argmax(axis=1)], chances, is_calibrated=True)
    starts, ends = np.reshape([term.span for term in block.terms], (-1, 2)).T
    columns = [
        ("aspect", np.array([term.mention.aspect for term in block.terms], dtype=str)),
        ("start", pd.array(starts, "Int64")),
        ("end", pd.array(ends, "Int64")),
        *prediction_columns(predictions, classes, top_k),
    ]
    names, values = zip(*columns, strict=True)
    owners = np.array([term.owner for term in block.terms], dtype=np.intp)
    found = pd.DataFrame(dict(enumerate(values)), index=owners)
    rows = pd.DataFrame({"id": block.ids, "text": block.texts}).join(found)
    rows = rows.fillna(dict.fromkeys(found.select_dtypes(exclude="number"), ""))
    return rows.set_axis(distinct_names([id_name, "text", *names]), axis=1).reset_index(drop=True)
