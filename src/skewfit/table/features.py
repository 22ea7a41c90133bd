"""Turning typed columns into features, by what is learnt from the training rows.

That is each column's categories, vocabularies or parts of a date. A `Schema` holds them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skewfit.errors import InputError, note, some_of
from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Matrix, canonical
from skewfit.models.networks.pretrained import pinned
from skewfit.models.tabular.columns import DATE_PARTS, Category, Date, Layout, Text, name_key
from skewfit.models.tabular.schema import Schema
from skewfit.models.tabular.tfidf import (
    Vocabulary,
    count_ngrams,
    count_tokens,
    open_vocabulary,
    tf_idf,
)
from skewfit.table.labels import with_labels_of
from skewfit.table.origins import quantiles_of

_ALWAYS_KEPT_CATEGORIES, _MOST_CATEGORIES = 1_000, 100_000
_LOST_BY_PANDAS = ["NA", "N/A", "n/a", "None", "NULL", "null", "NaN", "nan"]
_MOST_TERMS = 50_000
_LONGEST_TEXT_FOR_NGRAMS = 400  # Characters, on average. Longer texts have words enough.
_PAIR_WEIGHT_IN_LONG_TEXT = 0.4  # There the many word pairs would drown out the words.


def fit_transform(raw: Dataset, encoder: str | None = None) -> Dataset:
    """Learn from training rows, and return their features. A missing number stays NaN.

    `encoder` names a sentence encoder for the text columns. `schema_of` the result holds what was
    learnt.
    """
    if encoder and not (raw.layout and raw.layout.has_text):
        raise InputError(
            f"{raw.source} has no column of text for the encoder. Name one with text= (--text)."
        )
    if not raw.layout:
        return raw
    columns, blocks = [], []
    for column in raw.layout.columns:
        cells, block = raw.X[column.name], None
        if isinstance(column, Category):
            column = _fit_categories(raw.source, column, cells)
        elif isinstance(column, Date):
            varies = pd.DataFrame(replace(column, parts=DATE_PARTS).transform(cells)).nunique() > 1
            column = replace(column, parts=list(compress(DATE_PARTS, varies)))
        elif isinstance(column, Text):
            encoder = encoder and pinned(encoder)
            column, block = _fit_text(replace(column, encoder=encoder), cells.tolist())
        columns.append(column)
        blocks.append(column.transform(cells) if block is None else block)
    layout = replace(raw.layout, columns=columns)
    return _with_features(raw, layout, layout.joined(blocks), layout.feature_names)


def transform(raw: Dataset, like: Schema) -> Dataset:
    """Encode rows as the training rows were, and learn nothing from them."""
    if raw.task != like.task:
        raise InputError(f"{raw.source} does not have the labels of the training data.")
    if raw.task == "images":
        return with_labels_of(raw, like.label_names) if raw.y.ndim == 2 and raw.y.size else raw
    if raw.layout and like.layout:
        layout = replace(raw.layout, columns=like.layout.columns)
        raw = _with_features(raw, layout, like.layout.transform(raw.X), like.feature_names)
    elif raw.layout:
        X = _with_missing_categories(raw.layout, raw.X)
        raw = _with_features(raw, raw.layout, X, raw.layout.feature_names)
    data = _align(raw, like)
    return data if like.means is None else imputed(data, like.means)


def imputed(data: Dataset, means: Matrix | None = None) -> Dataset:
    """Fill each NaN with its column's mean, which is that of these rows if none is given."""
    is_sparse = sparse.issparse(data.X)
    if not (
        _has_features(data) and (missing := np.isnan(data.X.data if is_sparse else data.X)).any()
    ):
        return data
    X = data.X.copy()
    values, columns = (X.data, X.indices[missing]) if is_sparse else (X, missing.nonzero()[1])
    if means is None:
        values[missing] = 0
        n_known = X.shape[0] - np.bincount(columns, minlength=X.shape[1])
        means = X.sum(axis=0) / n_known.clip(min=1)
    values[missing] = means[columns]
    names = some_of([repr(data.feature_names[column]) for column in np.unique(columns)])
    message = f"imputed {{count}} missing value(s) of {names} with the mean"
    note(f"{data.source}: {message}.", len(columns))
    return replace(data, X=X)


def schema_of(data: Dataset) -> Schema:
    """Return what was learnt from a data set, so that other rows can be read and encoded alike."""
    return Schema(
        data.task,
        data.feature_names,
        data.label_names,
        has_label_matrix=data.y.ndim == 2,
        means=data.X.mean(axis=0) if _has_features(data) else None,
        id_name=data.ids.name if data.ids else None,
        layout=data.layout,
        backbone=data.backbone,
        metadata={role: column.name for role, column in data.metadata.items()},
        quantiles=quantiles_of(data) if _has_features(data) else None,
    )


def _fit_categories(source: Path, column: Category, cells: pd.Series) -> Category:
    """Keep the commonest categories, each under its commonest spelling."""
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if not column.exact:
        spellings = counts.index.to_series()
        usual = spellings.groupby(spellings.map(name_key)).transform("first")
        if len(odd := usual[usual != spellings]):
            note(
                f"{source}: merged {{count}} cell(s) of the column {column.name!r} with another "
                f"spelling, such as {odd.index[0]!r} with {odd.iloc[0]!r}. "
                "exact_names=True (--exact-names) keeps them apart.",
                counts[odd.index].sum(),
            )
            counts = counts.groupby(usual).sum().sort_values(ascending=False, kind="stable")
    most = np.clip((counts > 1).sum(), _ALWAYS_KEPT_CATEGORIES, _MOST_CATEGORIES)
    # pandas turns a value such as NA into a gap, so where training has no gaps, one is that value.
    lost = counts.index[:most].intersection(_LOST_BY_PANDAS)
    fill = lost[0] if len(lost) == 1 and cells.notna().all() else ""
    return replace(column, values=sorted(counts.index[:most]), fill=fill)


def _fit_text(column: Text, texts: list[str]) -> tuple[Text, Any]:
    """Return a text column with its vocabularies, and the texts' features."""
    is_long = np.mean(list(map(len, texts))) > _LONGEST_TEXT_FOR_NGRAMS
    pair_weight = _PAIR_WEIGHT_IN_LONG_TEXT if is_long else 1.0
    count_terms = partial(count_tokens, map(column.terms_in, texts))
    terms, idf, block = _fit_tf_idf(count_terms, pair_weight)
    column, blocks = replace(column, terms=terms, idf=idf), [block]
    if not is_long:
        ngrams, idf, block = _fit_tf_idf(partial(count_ngrams, texts))
        column, blocks = replace(column, ngrams=ngrams, ngram_idf=idf), [*blocks, block]
    X = column.with_embeddings(texts, blocks)
    return replace(column, encoder_width=X.shape[1] - len(column.terms) - len(column.ngrams)), X


def _fit_tf_idf(
    count: Callable[[Vocabulary], Any], pair_weight: float = 1.0
) -> tuple[list[str], Any, Any]:
    """Keep the commonest tokens that occur in two rows, or failing that in one.

    Return them in order, their smoothed inverse document frequencies, and the rows' TF-IDF.
    """
    counts = count(vocabulary := open_vocabulary())
    tokens, n_rows = list(vocabulary), np.bincount(counts.indices, minlength=len(vocabulary))
    common = np.flatnonzero(n_rows >= min(n_rows.max(initial=0), 2)).tolist()
    kept = np.array(sorted(common, key=tokens.__getitem__), dtype=np.intp)
    if len(kept) > _MOST_TERMS:
        kept = kept[np.sort((-counts.sum(axis=0)[kept]).argsort()[:_MOST_TERMS])]
    idf = np.log((1 + counts.shape[0]) / (1 + n_rows[kept])) + 1
    idf *= np.where([" " in tokens[index] for index in kept], pair_weight, 1)
    return [tokens[index] for index in kept], idf, tf_idf(counts[:, kept], idf)


def _with_missing_categories(layout: Layout, cells: Any) -> Any:
    """Return a table's features as ARFF has them, where a missing category is all NaN."""
    X = layout.transform(cells)
    for column, at in layout.positions():
        if (
            isinstance(column, Category)
            and (rows := np.flatnonzero(pd.isna(cells[column.name]))).size
        ):
            places = rows.repeat(len(at)), np.tile(at, len(rows))
            X = X + sparse.csr_array((np.full(len(places[0]), np.nan), places), X.shape)
    return X


def _with_features(raw: Dataset, layout: Layout, X: Any, names: Sequence[str]) -> Dataset:
    """Put a table's features in the place of its columns, and note what they cannot hold."""
    if not X.shape[1]:
        raise InputError(f"{raw.source} has no feature beside its labels.")
    for column in layout.columns:
        if isinstance(column, Category):
            _note_odd_categories(raw.source, column, raw.X[column.name])
    return replace(raw, X=canonical(X), feature_names=names, layout=layout, cells=raw.X)


def _note_odd_categories(source: Path, column: Category, cells: Any) -> None:
    where, missing = f"in the column {column.name!r}", np.asarray(pd.isna(cells))
    if column.fill and (n_empty := missing.sum()):
        note(f"{source}: imputed {{count}} missing value(s) {where} with {column.fill!r}.", n_empty)
    if n_unknown := np.count_nonzero((column.positions(cells) < 0) & ~missing):
        note(
            f"{source}: {{count}} cell(s) {where} are rare or new, and count as no category.",
            n_unknown,
        )


def _align(data: Dataset, like: Schema) -> Dataset:
    """Put the features in the order of the training data, matching them by name."""
    source = data.source
    if like.task == "multilabel" and data.y.size and data.y.shape[1] != len(like.label_names):
        raise InputError(f"{source} does not have the labels of the training data.")
    X = data.X
    if data.feature_names is not like.feature_names and data.feature_names != like.feature_names:
        positions = {name: index for index, name in enumerate(data.feature_names)}
        nominal = {name.rpartition("=")[0] for name in positions} - {""}
        for name in like.feature_names:
            if name not in positions and name.rpartition("=")[0] not in nominal:
                raise InputError(f"{source} lacks the feature {name!r} of the training data.")
        if data.y.size and (unseen := len(set(positions) - set(like.feature_names))):
            note(f"{source}: ignored {unseen} column(s) that the training data lacks.")
        # A nominal value that this file does not declare takes the column of zeros at the end.
        zeros = np.zeros((X.shape[0], 1))
        X = sparse.hstack([X, zeros], format="csr") if sparse.issparse(X) else np.hstack([X, zeros])
        X = X[:, [positions.get(name, len(positions)) for name in like.feature_names]]
    return replace(data, X=X, feature_names=like.feature_names, label_names=like.label_names)


def _has_features(data: Dataset) -> bool:
    return data.task in ("multilabel", "multiclass") and not isinstance(data.X, pd.DataFrame)
