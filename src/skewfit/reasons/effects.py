"""Why a model scores rows as it does, in terms of the user's own columns and words."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from skewfit.classifier import Classifier, predict_encoded
from skewfit.errors import InputError, note
from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Codes, Mask, Matrix
from skewfit.models.tabular.schema import Task
from skewfit.progress import progress_bar
from skewfit.reasons.directions import direction_of, written_values
from skewfit.reasons.shapley import parts_of, reference_rows, shapley_values
from skewfit.table.origins import Origins, quantiles_of

REASONS_PER_ROW = 5
_MOST_OVERALL = 50
_BY_ROW = ["row", "label", "probability", "column", "word", "value", "effect"]
_EFFECTS = {
    "row": int,
    "label": str,
    "probability": float,
    "place": int,
    "word": str,
    "effect": float,
}
_LEADING_ROWS = 10
_FEWEST_ROWS, _MOST_ROWS = 30, 1_000
_SCORED_VARIANTS = 50_000  # About how many rows the model scores for a sample.
_EMBEDDED_VARIANTS = 2_000
_BLOCK_ROWS = 250
_NO_EFFECT = 1e-9
_LEAST_CHANCE = 1e-9


class Reasons(NamedTuple):
    """What matters to a model overall, and the main reasons for some rows.

    An effect is a change in log-odds, or in the margin of an SVM that has no probabilities.
    """

    overall: pd.DataFrame
    """column, word, importance and direction, by falling importance, which is the mean size of the
    effect. `word` is empty for a whole column."""
    by_row: pd.DataFrame
    """row (its position), label, probability, column, word, value (as text) and effect. Each row
    and label has its strongest reasons first."""


def reasons_for(model: Classifier, data: Dataset, rows: Any = None) -> Reasons:
    """Return the columns and words that matter overall, and the main reasons for some rows.

    A row is explained for the positive class, if there are two, and otherwise for its prediction.

    Parameters
    ----------
    model : estimator
        A fitted model of tables or text.
    data : Dataset
        Encoded rows, as `load_blocks` or `transform` gives them. They need no labels.
    rows : array-like of int, default=None
        The positions of the rows to explain, in the order wanted. None takes the sample that
        `overall` rests on, with the likeliest rows first. That is all rows, if they are few.
    """
    explainer = _Explainer(model, data)
    effects = pd.concat(explainer.effects(explainer.sample()), ignore_index=True)
    if rows is None:
        return Reasons(explainer.overall(effects), explainer.main_reasons(effects))
    rows = pd.unique(np.asarray(rows, dtype=np.intp))
    blocks = chain(
        [effects[effects["row"].isin(rows)]], explainer.effects(np.setdiff1d(rows, effects["row"]))
    )
    by_row = pd.concat(map(explainer.main_reasons, blocks))
    order = pd.Index(rows).get_indexer(by_row["row"]).argsort(kind="stable")
    return Reasons(explainer.overall(effects), by_row.iloc[order].reset_index(drop=True))


def row_reasons(model: Classifier, data: Dataset) -> pd.DataFrame:
    """Return `Reasons.by_row` for every row, without working out what matters overall."""
    explainer = _Explainer(model, data)
    return pd.concat(map(explainer.main_reasons, explainer.effects(np.arange(len(data.y)))))


class _Explainer:
    """Works out the effects of the columns and words of a data set's rows on one model."""

    def __init__(self, model: Classifier, data: Dataset) -> None:
        require_features(data.task)
        if not has_reasons(data):
            raise InputError("Reasons name a text's words, so give the raw rows and not features.")
        self._model, self._data, self._origins = model, data, Origins(data)
        self._quantiles = model.input_schema.quantiles
        if self._quantiles is None:
            self._quantiles = quantiles_of(data)
            if len(self._origins) > len(self._origins.texts):
                note(
                    "The model does not record its training data's usual values, so each row is "
                    "compared with the other rows of this file."
                )
        self._references = reference_rows(self._quantiles, self._origins)
        is_matrix = data.task == "multilabel"
        self._labels = np.array([*map(str, data.label_names if is_matrix else model.classes_)])
        self._positive = model.target_.positive

    def sample(self) -> Codes:
        """Return as many rows as take a few seconds to explain, the likeliest first.

        Of two classes, about as many rows are drawn for the positive one as for the other.
        """
        X, rng = self._data.X, np.random.default_rng(0)
        starts = range(0, X.shape[0], size := 20 * _BLOCK_ROWS)
        blocks = (label_scores(self._model, X[start : start + size]) for start in starts)
        positive = self._positive
        best = np.hstack([b.max(axis=1) if positive is None else b[:, positive] for b in blocks])
        order = np.argsort(-best, kind="stable")
        if (size := self._sample_size()) >= len(order):
            return order
        chances = np.ones(len(order))
        if positive is not None:
            chances = (likely := special.expit(best[order])) / likely.mean() + 1
        drawn = rng.choice(len(order), size, replace=False, p=chances / chances.sum())
        return order[np.union1d(np.arange(_LEADING_ROWS), drawn)]

    def effects(self, rows: Codes) -> Iterator[pd.DataFrame]:
        """Yield the effect of every column and word of these rows, a block of rows at a time."""
        with progress_bar("Explaining", len(rows), " rows", "auto") as progress:
            for block in np.split(rows, range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS)):
                yield self._effects(block)
                progress.update(len(block))

    def main_reasons(self, effects: pd.DataFrame) -> pd.DataFrame:
        """Return the strongest effects for each row and label, in the user's terms."""
        cases = effects.groupby(["row", "label"], sort=False).ngroup()
        ranked = effects.iloc[np.lexsort((-effects["effect"].abs(), cases))]
        ranked = ranked[ranked["effect"].abs() > _NO_EFFECT]
        main = ranked.groupby(["row", "label"]).head(REASONS_PER_ROW).reset_index(drop=True)
        names, values = np.full((2, len(main)), "", dtype=object)
        for place, at in main.groupby("place").indices.items():
            names[at] = self._origins[place].name
            values[at] = written_values(self._data, self._origins, place, main["row"].values[at])
        text = dict.fromkeys(["label", "column", "word", "value"], "str")
        return main.assign(column=names, value=values)[_BY_ROW].astype(text)

    def overall(self, effects: pd.DataFrame) -> pd.DataFrame:
        """Return the columns and words with the largest mean effect, and their directions."""
        n_cases = len(effects[["row", "label"]].drop_duplicates())
        if len(self._origins) > 1:  # A text as a whole, to weigh it against the other columns.
            words = effects[effects["word"] != ""].groupby(["row", "label", "place"])
            effects = pd.concat([effects, words["effect"].sum().reset_index().assign(word="")])
        groups = effects.assign(size=effects["effect"].abs()).groupby(["place", "word"])
        importances = (groups["size"].sum() / n_cases).nlargest(_MOST_OVERALL)
        found = []
        for (place, word), importance in importances[importances > _NO_EFFECT].items():
            own = groups.get_group((place, word))
            direction = direction_of(own, self._data, self._origins, self._quantiles)
            found.append((self._origins[place].name, word, importance, direction))
        return pd.DataFrame(found, columns=["column", "word", "importance", "direction"])

    def _effects(self, rows: Codes) -> pd.DataFrame:
        data = self._data.take(rows)
        if not len(rows) or not len(
            (parts := parts_of(data, self._origins, self._references)).rows
        ):
            return pd.DataFrame(columns=list(_EFFECTS)).astype(_EFFECTS)
        scores = label_scores(self._model, data.X)
        labels, is_explained = self._explained_labels(data.X, scores)

        def score(X: Any, of_rows: Codes) -> Matrix:
            X = X if sparse.issparse(data.X) else X.toarray()
            return np.take_along_axis(label_scores(self._model, X), labels[of_rows], axis=1)

        effects = shapley_values(score, parts, self._origins, self._references)
        part, rank = np.nonzero(is_explained[parts.rows])
        row, label = parts.rows[part], labels[parts.rows[part], rank]
        chances = special.expit(scores[row, label]) if self._model.rule_ else np.nan
        values = (rows[row], self._labels[label], chances, parts.columns[part], parts.words[part])
        return pd.DataFrame(dict(zip(_EFFECTS, (*values, effects[part, rank]), strict=True)))

    def _explained_labels(self, X: Any, scores: Matrix) -> tuple[Codes, Mask]:
        """Return each row's likeliest labels, and which of them are to be explained."""
        if self._positive is not None:
            return np.full((len(scores), 1), self._positive), np.ones((len(scores), 1), dtype=bool)
        wanted = np.zeros(scores.shape, dtype=bool)
        if self._data.task == "multilabel":
            wanted = predict_encoded(self._model, X).predicted == 1
        counts = wanted.sum(axis=1, keepdims=True).clip(min=1)
        labels = np.lexsort((-scores, ~wanted))[:, : counts.max()]
        return labels, np.arange(counts.max()) < counts

    def _sample_size(self) -> int:
        origins, n_rows = self._origins, self._data.X.shape[0]
        some = self._data.take(np.linspace(0, n_rows - 1, _FEWEST_ROWS).astype(np.intp))
        n_parts = max(len(parts_of(some, origins, self._references).rows) / _FEWEST_ROWS, 1)
        size = _SCORED_VARIANTS / (n_parts * self._references.shape[0])
        if any(getattr(origins[place], "encoder", None) for place in origins.texts):
            size = min(size, _EMBEDDED_VARIANTS / n_parts)
        return int(np.clip(size, _FEWEST_ROWS, _MOST_ROWS))


def label_scores(model: Classifier, X: Any) -> Matrix:
    """Return the log-odds of each label for some features, or failing those the margins."""
    _, scores, is_calibrated, _ = predict_encoded(model, X)
    return special.logit(scores.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)) if is_calibrated else scores


def has_reasons(data: Dataset) -> bool:
    """Return whether rows have columns or words to give as reasons."""
    lacks_text = data.layout and data.layout.has_text and data.cells is None
    return data.task in ("multilabel", "multiclass") and not lacks_text


def require_features(task: Task) -> None:
    """Raise InputError for a task whose rows have no columns to give as reasons."""
    if task == "aspects":
        raise InputError(
            "An aspect model explains one sentence. Give --text and --aspect, or use its method."
        )
    if task == "images":
        raise InputError("An image model has no columns or words to give as reasons.")
