"""The way back from features to the user's own columns and words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewfit.io.dataset import Dataset
from skewfit.models.tabular.columns import Category, Column, Layout, Number, Text
from skewfit.models.tabular.schema import Numbered
from skewfit.models.tabular.tfidf import ngrams_of, split_at_spaces

N_QUANTILES = 48
_SAMPLE_ROWS = 2_000


class Origins:
    """The columns of a file, and the features that each of them became.

    Attributes
    ----------
    starts : ndarray of shape (n_columns + 1,)
        Each column's first feature, and at the end the number of features.
    texts : list of int
        The positions of the text columns.
    """

    def __init__(self, data: Dataset) -> None:
        self._names, self._layout = data.feature_names, data.layout or _layout_of(data)
        columns = self._layout.columns if self._layout else []
        widths = [column.width for column in columns]
        self.starts = np.cumsum([0, *widths]) if columns else np.arange(len(self._names) + 1)
        self.texts = [place for place, column in enumerate(columns) if isinstance(column, Text)]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, place: int) -> Column:
        return self._layout.columns[place] if self._layout else Number(self._names[place])

    def of(self, features: Any) -> Any:
        """Return the position of each feature's column."""
        return self.starts.searchsorted(features, side="right") - 1

    def features(self, place: int) -> slice:
        """Return the features of one column."""
        return slice(*self.starts[place : place + 2])


def quantiles_of(data: Dataset) -> sparse.csr_array:
    """Return `N_QUANTILES` rows of features, in which each column runs through its quantiles.

    A category takes a share of them as large as its share of the data, and NaN comes last. Text is
    left empty.
    """
    origins, n_rows = Origins(data), data.X.shape[0]
    sample = np.random.default_rng(0).choice(n_rows, min(n_rows, _SAMPLE_ROWS), replace=False)
    X = sparse.csc_array(data.X[sample])
    ranks = ((np.arange(N_QUANTILES) + 0.5) / N_QUANTILES * len(sample)).astype(np.intp)
    is_single = np.diff(origins.starts) == 1
    is_single[origins.texts] = False
    features = origins.starts[:-1][is_single]
    features = features[np.diff(X.indptr)[features] * 2 * N_QUANTILES >= len(sample)]
    blocks = [(features, np.sort(X[:, features].toarray(), axis=0)[ranks])]
    for place in np.setdiff1d(np.flatnonzero(~is_single), origins.texts):
        features = np.r_[origins.features(place)]
        order = np.argsort(X[:, features] @ np.arange(len(features), 0, -1), kind="stable")
        blocks.append((features, X[:, features][order[ranks]]))
    joined = sparse.hstack([sparse.csr_array(block) for _, block in blocks], format="csr")
    places = np.concatenate([features for features, _ in blocks])[joined.indices]
    shape = (N_QUANTILES, X.shape[1])
    return sparse.csr_array((joined.data, places, joined.indptr), shape).sorted_indices()


class Words(NamedTuple):
    """The distinct words of some texts, and the part of its text's features that each gives."""

    rows: list[int]
    words: list[str]
    features: sparse.csr_array


def split_by_word(column: Text, texts: Sequence[str], X: Any) -> Words:
    """Divide the features of texts among their words, so that the parts add up to the whole.

    A word pair goes half to each of its words, and an n-gram to the word that it was cut from.
    """
    n_counted = len(column.terms) + len(column.ngrams)
    X, found = sparse.csr_array(X), Words([], [], sparse.csr_array((0, 0)))
    places, features, shares = list[int](), list[int](), list[float]()
    for row, text in enumerate(texts):
        owners = defaultdict[int, list[str]](list)
        for feature, words in _owners(column, text):
            owners[feature] += words
        words = sorted({word for some in owners.values() for word in some})
        words = sorted({*words, *column.words_in(text)}) if column.encoder else words
        place_of = {word: len(found.words) + place for place, word in enumerate(words)}
        stored = slice(*X.indptr[row : row + 2])
        for feature, value in zip(X.indices[stored].tolist(), X.data[stored].tolist(), strict=True):
            for word in owners.get(feature, ()):
                places.append(place_of[word])
                features.append(feature)
                shares.append(value / len(owners[feature]))
        found.rows.extend([row] * len(words))
        found.words.extend(words)
    blocks = [sparse.csr_array((shares, (places, features)), (len(found.words), n_counted))]
    if column.encoder_width:
        blocks.append(_embedding_parts(column, texts, found, X[:, n_counted:].toarray()))
    return found._replace(features=sparse.hstack(blocks, format="csr"))


def _owners(column: Text, text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each occurrence of a feature in a text, with the words that it came from."""
    terms, ngrams = column.vocabularies
    yield from ((terms[term], term.split(" ")) for term in column.terms_in(text) if term in terms)
    for stretch in split_at_spaces(text) if ngrams else ():
        words = column.words_in(stretch) or [stretch]
        for ngram in filter(ngrams.__contains__, ngrams_of(stretch)):
            touched = [word for word in words if word in ngram or ngram.strip() in word]
            yield len(terms) + ngrams[ngram], touched or words


def _embedding_parts(column: Text, texts: Sequence[str], found: Words, whole: Any) -> Any:
    """Give each word the change that leaving it out makes, and an equal share of the rest."""
    from skewfit.models.networks.sentences import embed  # It imports torch.

    rows = np.array(found.rows, dtype=np.intp)
    shorter = [
        column.without(word, texts[row]) for row, word in zip(rows, found.words, strict=True)
    ]
    changes = whole[rows] - embed(str(column.encoder), shorter).reshape(-1, whole.shape[1])
    rest = whole.copy()
    np.subtract.at(rest, rows, changes)
    return sparse.csr_array(changes + rest[rows] / np.bincount(rows)[rows, None])


def _layout_of(data: Dataset) -> Layout | None:
    """Return the columns that named features show. ARFF calls one-hot ones "attribute=value"."""
    if isinstance(data.feature_names, Numbered):
        return None
    columns: list[Column] = []
    for name, group in groupby(data.feature_names, lambda feature: feature.partition("=")[0]):
        features = list(group)
        values = [feature.partition("=")[2] for feature in features]
        columns += [Category(name, values)] if len(values) > 1 else [Number(features[0])]
    return Layout(columns)
