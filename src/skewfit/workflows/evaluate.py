"""Scoring a fitted model on labelled rows, and warning where those scores cannot be trusted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skewfit.classifier import Classifier, predict_encoded
from skewfit.errors import InputError, note, some_of, without_notes
from skewfit.evaluation.corrections import weights_at_base_rate
from skewfit.evaluation.decisions import Rates
from skewfit.evaluation.drift import Change, Drift
from skewfit.evaluation.outcomes import dependent_rows
from skewfit.evaluation.scores import Score, Scorecard
from skewfit.evaluation.target import rarer_of
from skewfit.evaluation.triage import Triage
from skewfit.io.dataset import Dataset
from skewfit.loading.aspects import AspectDataset
from skewfit.models.arrays import Codes, Mask, Matrix

_FEW_POSITIVES = 10


class Use(NamedTuple):
    """How a model is to be used, where the scored rows and its own threshold do not show that."""

    base_rate: float | None = None
    triage: Triage | None = None

    @classmethod
    def of(cls, model: Classifier) -> "Use":
        """Return the use that a model was fitted for."""
        return cls(model.rule_.base_rate if model.rule_ else None)


class Outputs(NamedTuple):
    """What a model says of some rows, with a column for each label or class."""

    predicted: Mask
    ranking: Matrix
    is_calibrated: bool
    is_sure: Mask | None
    term_scores: Mapping[str, Score] = {}
    """For an aspect model, how well it finds the terms of the rows' sentences."""

    @classmethod
    def joined(cls, parts: Sequence["Outputs"]) -> "Outputs":
        """Join the outputs of several splits. Aspects, which have term scores, have only one."""
        predicted, ranking, _, is_sure, _ = zip(*parts, strict=True)
        return parts[0]._replace(
            predicted=np.vstack(predicted),
            ranking=np.vstack(ranking),
            is_sure=None if any(own is None for own in is_sure) else np.concatenate(is_sure),
        )


class Assessment(NamedTuple):
    """Scored rows, and what they show of a model."""

    data: Dataset
    card: Scorecard
    scores: dict[str, Score]
    """The card's scores, and for aspects those of finding the terms."""
    use: Use
    drift: Sequence[Change] = ()
    rows: Codes | None = None
    """The scored rows' positions among those that were read, unless they are all of them."""
    periods: Sequence[Codes] = ()
    """The scored rows of each period, where each was predicted by a model of the time before it."""
    old: Scorecard | None = None
    """Another model's predictions for the same rows."""
    shows_memory: bool = False
    """Whether all the rows were trained on, so that the scores support no verdict."""


def assess_beside(
    model: Classifier,
    against: Classifier | None,
    read: Callable[[Classifier], Dataset],
    use: Use,
) -> Assessment:
    """Score a fitted model, and any older one, on the rows that neither has seen.

    `read` gives the labelled rows as a model encodes them.
    """
    data = read(model)
    if not against:
        return assess_unseen(model, data, use)
    with without_notes():  # They would mostly repeat those for the first model.
        old_data = read(against)
    if len(old_data.y) != len(data.y):
        raise InputError(f"The two models read other rows or labels from {data.source}.")
    new = assess_unseen(model, data, use, _seen_by(against, old_data))
    if new.shows_memory:
        return new
    old_data = old_data if new.rows is None else old_data.take(new.rows)
    with without_notes():
        return new._replace(old=_triaged(_beside(new.card, against, old_data), new.data, use))


def assess_unseen(
    model: Classifier, data: Dataset, use: Use, seen_by_old: Mask | None = None
) -> Assessment:
    """Score a model on encoded rows, less those that it or an older one was trained on."""
    is_seen, whose = _seen_by(model, data), "the model"
    if seen_by_old is not None:
        is_seen, whose = is_seen | seen_by_old, "either model"
    if not is_seen.any():
        return assess_rows(model, data, use)
    what = f"{is_seen.sum():,} row(s)"
    if is_seen.all():
        note(
            f"{data.source}: all {what} were used to train {whose}. The scores show its memory "
            "and not its skill, so there is no verdict. Give it new rows."
        )
        return assess_rows(model, data, use)._replace(shows_memory=True)
    note(f"{data.source}: left out {what} that were used to train {whose}.")
    rows = np.flatnonzero(~is_seen)
    return assess_rows(model, data.take(rows), use)._replace(rows=rows)


def _seen_by(model: Classifier, data: Dataset) -> Mask:
    return model.seen_.among(data) if model.seen_ else np.zeros(len(data.y), dtype=bool)


def assess_rows(model: Classifier, data: Dataset, use: Use) -> Assessment:
    """Score a fitted model on encoded rows, and say what has drifted."""
    outputs, target = outputs_of(model, data, _names(model, data)), model.target_
    card = (assessment := assess(model, data, outputs, use)).card
    if use.base_rate and 0 < (share := card.truth[:, card.positive].mean()) < 1:
        target = target.at_base_rate(share)  # The columns are counted with no weights.
    (drift := Drift(model.schema_, target, model.rule_)).add(data)
    order = pd.Index(card.names).get_indexer(model.class_names) if card.has_classes else slice(None)
    n_rows, *by_class = (_scorecard(model, data, outputs, use) if use.triage else card).rates
    drift.add_rates(Rates(n_rows, *(shares[order] for shares in by_class)))
    return assessment._replace(drift=drift.note_changes())


def outputs_of(model: Classifier, data: Dataset, names: Sequence[str]) -> Outputs:
    """Predict encoded rows. Of the classes in `names`, one that the model lacks is never given."""
    predicted, scores, is_calibrated, is_sure = predict_encoded(model, data.X)
    if predicted.ndim == 2:
        return Outputs(predicted == 1, scores, is_calibrated, is_sure)
    by_class = pd.DataFrame(scores, columns=model.class_names)
    scores = by_class.reindex(columns=list(names), fill_value=0.0).to_numpy(np.float64)
    outputs = Outputs(_one_hot(predicted, names), scores, is_calibrated, is_sure)
    if not isinstance(data, AspectDataset):
        return outputs
    from skewfit.workflows.reviews import extraction_scores  # It imports NLTK.

    return outputs._replace(term_scores=extraction_scores(model, data))


def assess(model: Classifier, data: Dataset, outputs: Outputs, use: Use) -> Assessment:
    """Set predictions beside the truth, and warn of all that limits what the scores can show."""
    card = _triaged(_scorecard(model, data, outputs, use), data, use)
    scores = dict(card.scores)
    if card.has_classes:
        _note_scarce_classes(card)
    elif card.truth.sum() < _FEW_POSITIVES:
        note("Only {count} positive(s) stand behind the scores.", card.truth.sum())
    if not beats_its_baseline(scores):
        note(
            "On the scored rows, the model is not clearly better than its baseline, which "
            "ignores the features. Do not rely on it."
        )
    return Assessment(data, card, {**scores, **outputs.term_scores}, use)


def _triaged(card: Scorecard, data: Dataset, use: Use) -> Scorecard:
    """Return a card whose rows are flagged by the triage, if there is one."""
    if not use.triage or card.positive is None:
        return card
    flags = use.triage.flags(card.ranking[:, card.positive], data.amounts)
    given = np.where(flags, card.positive, 1 - card.positive)
    return replace(card, predicted=given[:, None] == np.arange(len(card.names)))


def _beside(new: Scorecard, model: Classifier, data: Dataset) -> Scorecard:
    """Score another model on the same rows, with the same weights, groups and positive class.

    It never gives a class or a label that was added since. One that was dropped is not scored.
    """
    old = _scorecard(model, data, outputs_of(model, data, _names(model, data)), Use())
    places = pd.Index(new.names).get_indexer(old.names)
    is_shared, order = places >= 0, places[places >= 0]
    if old.has_classes != new.has_classes or old.truth[:, ~is_shared].any() or not len(order):
        raise InputError(
            "The two models do not predict the same labels, so they cannot be compared."
        )
    if not np.array_equal(old.truth[:, is_shared], new.truth[:, order]):
        raise InputError(f"The two models read other rows or labels from {data.source}.")
    own: Any = {"predicted": np.zeros_like(new.predicted), "ranking": np.zeros_like(new.ranking)}
    own["predicted"][:, order] = old.predicted[:, is_shared]
    own["ranking"][:, order] = old.ranking[:, is_shared]
    return replace(new, **own, is_calibrated=old.is_calibrated, is_sure=old.is_sure)


def _names(model: Classifier, data: Dataset) -> list[str]:
    """Return the names of the model's classes or labels. If it has none, the rows give them."""
    return list(data.label_names if data.y.ndim == 2 else model.input_schema.label_names)


def _scorecard(model: Classifier, data: Dataset, outputs: Outputs, use: Use) -> Scorecard:
    names, target = _names(model, data), model.target_.at_base_rate(use.base_rate)
    predicted, ranking, is_calibrated, is_sure, _ = outputs
    weights: Matrix = data.weights
    shares, positive, truth = target.shares, target.positive, data.y == 1
    if data.y.ndim == 2 and (truth.all() or not truth.any()):
        raise InputError("The rows to score need a label that is on and one that is off.")
    if data.y.ndim == 1:
        classes = data.y.astype(str)
        if (is_unknown := ~np.isin(classes, names)).all():
            raise InputError(f"No row has one of the model's classes, which are {some_of(names)}.")
        if is_unknown.any():
            message = "{count} row(s) have a class unseen in training, and count as errors."
            note(message, is_unknown.sum())
        unknown = np.unique(classes[is_unknown]).tolist()
        names, padding = names + unknown, ((0, 0), (0, len(unknown)))
        predicted, ranking = np.pad(predicted, padding), np.pad(ranking, padding)
        truth, places = _one_hot(classes, names), _one_hot(model.classes_, names)
        if positive is not None:
            positive = rarer_of(places @ truth.sum(axis=0)) if shares is None else positive
            positive = int(places[positive].argmax())
        shares = None if shares is None else shares @ places
    if use.base_rate:
        weights = weights_at_base_rate(truth[:, positive], weights, use.base_rate)
    return Scorecard(
        names=names,
        truth=truth,
        predicted=predicted,
        ranking=ranking,
        is_calibrated=is_calibrated,
        has_classes=data.y.ndim == 1,
        positive=positive,
        frequencies=truth.mean(axis=0) if shares is None else shares,
        weights=weights,
        groups=dependent_rows(data),
        is_sure=is_sure,
    )


def _one_hot(classes: Any, names: Sequence[str]) -> Mask:
    return pd.Index(list(names)).get_indexer(classes.astype(str))[:, None] == np.arange(len(names))


def _note_scarce_classes(card: Scorecard) -> None:
    counts = card.truth.sum(axis=0)
    if absent := [repr(name) for name, count in zip(card.names, counts, strict=True) if not count]:
        is_telling = np.count_nonzero(counts) > 1
        result = "no score covers them" if is_telling else "how good the model is cannot be known"
        note(
            f"There are too few rows of the class(es) {some_of(absent)}: "
            f"none is among the scored rows, so {result}."
        )
    elif card.positive is not None and counts[card.positive] < _FEW_POSITIVES:
        note(
            f"Only {{count}} row(s) of {card.names[card.positive]!r} stand behind the scores, "
            "so go by their intervals.",
            counts[card.positive],
        )


def beats_its_baseline(scores: dict[str, Score]) -> bool:
    """Return whether an interval shows skill. PR-AUC and macro-F1 are no test: noise lifts them."""
    if "roc_auc" in scores:
        return scores["roc_auc"].low > scores["roc_auc"].baseline
    if "macro_f1" not in scores:
        return True  # It cannot be known, as another warning says.
    accuracy, brier = scores["accuracy"], scores.get("brier")
    return accuracy.low > accuracy.baseline or bool(brier and brier.high < brier.baseline)
