"""`evaluate`, and its result: all that a colleague needs to judge a model."""

import datetime
import os
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skewfit.classifier import Classifier
from skewfit.errors import recorded_notes, without_notes
from skewfit.evaluation.segments import Segment, score_segments
from skewfit.evaluation.triage import triage_for
from skewfit.io.dataset import FRAME, Dataset
from skewfit.reasons.effects import has_reasons
from skewfit.report import plots, sentences
from skewfit.report import scores as tables
from skewfit.report.contents import contents, figures
from skewfit.report.explanation import Explanation
from skewfit.report.mistakes import mistake_table
from skewfit.report.page import Result, plain_values
from skewfit.report.table import Table
from skewfit.report.terminal import paragraphs, table_text
from skewfit.workflows.evaluate import Assessment, Use, assess_beside
from skewfit.workflows.inputs import as_file, labelled_rows, load_classifier

if TYPE_CHECKING:
    from skewfit.workflows.fit import FitResult

_MEANINGS = {
    "micro_auc": "How often a true label is ranked above a false one. 1 is perfect.",
    "average_precision": "The precision, averaged over all thresholds. 1 is perfect.",
    "precision": "The share of what is flagged that is right.",
    "recall": "The share of the real cases that is caught.",
    "roc_auc": "How often a real case is ranked above another row. Chance gives 0.5.",
    "brier": "The mean squared error of the probabilities. Lower is better.",
    "accuracy": "The share of rows that get the right class. It flatters where one is rare.",
    "micro_f1": "The harmonic mean of precision and recall, over all labels together.",
    "macro_f1": "The harmonic mean of precision and recall, averaged so rare ones count fully.",
    "routed": "The share of the rows that need no person.",
    "term_f1": "How well the terms are found, to the exact letter.",
    "joint_f1": "How well the terms are found with the right polarity too.",
}


class Evaluation(Result):
    """A model's scores on labelled rows, as `evaluate` returns them.

    It prints as `skewfit evaluate` does, and shows with its plots in a notebook. A table that does
    not apply is None.

    Attributes
    ----------
    scores : DataFrame
        Each score's `estimate`, the `low` and `high` of its 95 % interval, and its `baseline`.
    per_label : DataFrame
        Each label's or class's counts and scores.
    confusion : DataFrame or None
        The rows of each true class, by their predicted class.
    thresholds : DataFrame or None
        What each of some thresholds would flag, catch and miss.
    comparison : DataFrame or None
        With `against`, both models' scores, their difference with its interval, and a verdict.
    segments : DataFrame or None
        With `by`, each segment's scores, alert rate and calibration error with their intervals,
        and those in which it is clearly `worse`.
    mistakes : DataFrame
        The wrong rows that the model was surest of.
    warnings : list of str
        All that limits what the scores can show.
    """

    _template = "model.jinja"

    def __init__(
        self,
        model: Classifier,
        assessment: Assessment,
        heading: str,
        names: Sequence[str],
        warnings: Sequence[str] = (),
        training: Dataset | None = None,
    ) -> None:
        """`names` are those of the model and any older one. `training` has the rows of a fit."""
        self._model, self._assessment, self._card = model, assessment, assessment.card
        self._heading, self._names, self._training = heading, names, training
        self._warnings = warnings

    @classmethod
    def of_fit(cls, fit: "FitResult", name: str, warnings: Sequence[str]) -> "Evaluation":
        """Return what `skewfit fit` shows of a model."""
        heading = sentences.scored_rows(fit.assessment, fit.method)
        return cls(fit.model, fit.assessment, heading, [name], warnings, fit.data)

    @property
    def scores(self) -> pd.DataFrame:
        scores = tables.shown_scores(self._assessment)
        return pd.DataFrame(scores.values(), list(scores), ["estimate", "low", "high", "baseline"])

    @property
    def per_label(self) -> pd.DataFrame:
        return self._card.per_label.copy()

    @property
    def confusion(self) -> pd.DataFrame | None:
        card = self._card
        return pd.DataFrame(card.confusion, card.names, card.names) if card.has_classes else None

    @property
    def thresholds(self) -> pd.DataFrame | None:
        return _frame(tables.threshold_table(self._model, self._assessment), "threshold", "mark")

    @property
    def comparison(self) -> pd.DataFrame | None:
        return _frame(self._comparison, "score", "name")

    @property
    def segments(self) -> pd.DataFrame | None:
        return _frame(tables.segment_table(self._assessment, self._segments), "segment")

    @property
    def mistakes(self) -> pd.DataFrame:
        table = self._mistakes
        headers = [column.header for column in table.columns]
        return pd.DataFrame([list(row.values()) for row in table.rows], columns=headers)

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    def to_dict(self) -> dict[str, Any]:
        assessment, card, model = self._assessment, self._card, self._model
        content = figures(self._training or assessment.data)
        content |= {"accuracy": None} if card.has_classes else {}
        content |= _with_intervals(assessment.scores)
        content["baseline"] = {name: score.baseline for name, score in assessment.scores.items()}
        content["per_label"] = card.per_label.to_dict("index")
        if periods := tables.period_table(assessment):
            content["periods"] = periods.rows
        if (confusion := self.confusion) is not None:
            content["confusion"] = confusion.to_dict("index")
        if card.positive is not None:
            content["positive_class"] = card.names[card.positive]
        if (threshold := tables.threshold_of(model, assessment)) is not None:
            content["threshold"] = np.asarray(threshold).tolist()
        if assessment.use.base_rate:
            content["base_rate"] = assessment.use.base_rate
        if triage := assessment.use.triage:
            content |= triage.outcome(card, assessment.data.amounts)
        elif model.rule_ and model.rule_.goal:
            content["decision"] = model.decision_
        if self._segments:
            content["segments"] = {
                name: {"rows": n_rows, **_with_intervals(scores), "worse": worse}
                for name, n_rows, scores, worse in self._segments
            }
            content["worse_segments"] = [own.name for own in self._segments if own.worse]
        if (old := assessment.old) and self._comparison:
            content["against"] = {
                name: {"old": old.scores[name].estimate, "difference": gain, "interval": interval}
                for name, (gain, *interval) in card.minus(old).items()
            }
            content["verdict"] = next((row["verdict"] for row in self._comparison.rows), None)
        content["drifted"] = [change.column for change in assessment.drift if change.column]
        return plain_values(content | {"drift": [own.description for own in assessment.drift]})

    def __repr__(self) -> str:
        assessment, card = self._assessment, self._card
        unknown = "No row is of a rare class, so the scores cannot be known."
        return paragraphs(
            self._verdict,
            table_text(tables.score_table(assessment), f"{self._heading}:")
            or f"{self._heading}:\n  {unknown}",
            table_text(tables.period_table(assessment)),
            table_text(tables.confusion_table(card) or tables.confused_pair_table(card)),
            table_text(tables.label_table(card), whole=card.is_sure is not None),
            table_text(tables.segment_table(assessment, self._segments), whole=True),
            sentences.weak_segments(self._segments),
            table_text(self._comparison, f"Against {self._names[-1]}:"),
            table_text(tables.leaderboard_table(self._model) if self._training else None),
            "\n".join(sentences.decision(self._model, assessment, with_validation=True)),
        )

    @cached_property
    def _page_values(self) -> dict[str, Any]:
        model, assessment, card = self._model, self._assessment, self._card
        found = [
            tables.score_table(assessment, _MEANINGS),
            self._comparison,
            tables.period_table(assessment),
            tables.confusion_table(card),
            tables.confused_pair_table(card),
            tables.threshold_table(model, assessment),
            tables.label_table(card),
            tables.segment_table(assessment, self._segments),
            tables.leaderboard_table(model),
            *(self._explanation._tables if self._explanation else ()),
            self._mistakes,
        ]
        source = (data := self._training or assessment.data).source
        return {
            "name": self._names[0],
            "model": model,
            "file": source != FRAME and source.name,
            "scored_file": assessment.data.source != FRAME and assessment.data.source.name,
            "today": datetime.date.today(),
            "contents": contents(data),
            "heading": _without_folders(self._heading, source),
            "verdict": self._verdict,
            "headline": sentences.headline(assessment),
            "decision": list(sentences.decision(model, assessment, with_validation=False)),
            "weak_segments": sentences.weak_segments(self._segments),
            "warnings": [
                _without_folders(w, source, assessment.data.source) for w in self.warnings
            ],
            "scores": assessment.scores,
            "is_fit": self._training is not None,
            "is_refitted": self._training is not None and assessment.data.source == source,
            "is_weighted": bool(sentences.weighting(assessment)),
            "has_ids": assessment.data.ids is not None,
            "card": card,
            "tables": {table.name: table.grid() for table in found if table and table.rows},
            "precision_recall": "average_precision" in card.scores and plots.precision_recall(card),
            "calibration": card.is_calibrated and plots.calibration(card),
        }

    @cached_property
    def _comparison(self) -> Table | None:
        return tables.comparison_table(self._assessment)

    @property
    def _verdict(self) -> str:
        rows = self._comparison.rows if self._comparison else ()
        return sentences.verdict(rows[0], *self._names) if rows else ""

    @cached_property
    def _segments(self) -> list[Segment]:
        column = self._assessment.data.metadata.get("segment")
        return score_segments(self._card, column.values) if column else []

    @cached_property
    def _explanation(self) -> Explanation | None:
        with without_notes():
            data = self._assessment.data
            return Explanation(self._model, data) if has_reasons(data) else None

    @cached_property
    def _mistakes(self) -> Table:
        important = self._explanation.overall["column"].unique() if self._explanation else ()
        return mistake_table(self._card, self._assessment.data, list(important))


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    against: Any = None,
    by: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    base_rate: float | None = None,
    flag_top: int | None = None,
    amount: Any = None,
    review_cost: float | None = None,
) -> Evaluation:
    """Score a model on labelled rows, with intervals, baselines and warnings of drift.

    Rows that either model was trained on are left out. `y`, `by`, `sample_weight`, `groups` and
    `amount` each take a value for every row, or the name of a column of X.

    Parameters
    ----------
    model : estimator or path
        A fitted classifier, or its file.
    X : table, array-like, sparse matrix or path
        The rows, as for `predict`, or a file of them.
    y : array-like or str, default=None
        Their classes or label matrix. None finds the training file's label columns in X.
    against : estimator or path, default=None
        An older model to compare with, on the same rows.
    by : array-like or str, default=None
        The segments to score apart, such as regions. Many numbers or dates make five bands.
    sample_weight : array-like or str, default=None
        How much each row counts.
    groups : array-like or str, default=None
        Rows of one group count as dependent, which widens the intervals.
    base_rate : float, default=None
        The share of positives in use, if these rows have another. They are reweighted to it.
    flag_top : int, default=None
        Flag exactly this many rows: the likeliest, or with `amount` the greatest expected losses.
    amount : array-like or str, default=None
        What each row loses if it is a positive that is missed.
    review_cost : float, default=None
        Flag the rows whose probability times `amount` is above this.

    Returns
    -------
    Evaluation
        Its `to_dict` is the command's JSON, and its `to_html` the page.

    Examples
    --------
    >>> import skewfit
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> model = skewfit.ContextSVC(n_trials=0).fit(X[:200], X[:200, 0] > 1)
    >>> found = evaluate(model, X[200:], X[200:, 0] > 1)
    >>> found.to_dict()["roc_auc"] > 0.95, found.scores.columns.tolist()
    (True, ['estimate', 'low', 'high', 'baseline'])
    """
    fitted, old = load_classifier(model), None if against is None else load_classifier(against)
    triage = triage_for(fitted.target_, fitted.rule_, flag_top, amount is not None, review_cost)
    columns = {"weight": sample_weight, "group": groups, "segment": by, "amount": amount}
    read = partial(labelled_rows, X=X, y=y, columns=columns)
    with recorded_notes() as warnings:
        assessment = assess_beside(fitted, old, read, Use(base_rate, triage))
    names, file = _names_of(model, against), as_file(X)
    rows = f"{len(assessment.data.y):,} rows"
    heading = f"{names[0]} on the {rows} of {file.path}" if file else f"On {rows}"
    return Evaluation(
        fitted, assessment, heading + sentences.weighting(assessment), names, warnings
    )


def _names_of(model: Any, against: Any) -> list[str]:
    """Return what to call two models: their files, with no more folders than tell them apart."""
    paths = [Path(given).absolute() if as_file(given) else None for given in (model, against)]
    new, old = paths
    if new and old and new.name == old.name and new != old:
        return [str(path.relative_to(os.path.commonpath([new, old]))) for path in (new, old)]
    return [new.name if new else "this model", old.name if old else "the old model"]


def _without_folders(text: str, *files: Path) -> str:
    """Return a message without the folders of these files, which a page's reader cannot use."""
    folders = {folder for file in files for folder in (file.parent, file.resolve().parent)}
    for folder in sorted((str(own) for own in folders if own.name), key=len, reverse=True):
        text = text.replace(folder + os.sep, "")
    return text


def _with_intervals(scores: dict[str, Any]) -> dict[str, Any]:
    intervals = {name: [score.low, score.high] for name, score in scores.items()}
    return {name: score.estimate for name, score in scores.items()} | {"intervals": intervals}


def _frame(table: Table | None, index: str, *dropped: str) -> pd.DataFrame | None:
    if not (table and table.rows):
        return None
    return pd.DataFrame(table.rows).set_index(index).drop(columns=list(dropped))
