"""Learning an aspect model's features from the training text, without its labels."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, compress
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from skewfit.catalogue.sources import BUNDLED, load_lexicon
from skewfit.errors import InputError
from skewfit.io.lexicons import read_vectors
from skewfit.models.arrays import Matrix
from skewfit.models.aspects.mentions import Mention
from skewfit.models.aspects.sentiment import (
    CONTEXT_WINDOW,
    GROUP_WEIGHTS,
    Extracted,
    FeatureExtractor,
    GroupScaling,
    Polarities,
    Vocabulary,
    WordVectors,
    bags_of,
    batch_of,
    encoder_features,
    unit_length,
)
from skewfit.models.aspects.words import Bag, Tokens, words_of
from skewfit.models.networks.pretrained import pinned
from skewfit.progress import Verbosity

_LEXICON_COLUMNS = 64  # Lexicons mostly agree, and every support vector must store its columns.
_LEARNT_DIMENSIONS = 32
_GIVEN_DIMENSIONS = 100
_SMOOTHING = 0.75  # Keeps rare contexts from dominating the mutual information.
_FILE_SUFFIXES = {".txt", ".vec", ".gz", ".bz2", ".xz", ".bin"}
_NUMBER = float | Real  # Testing for a float is far quicker, and lexicons are long.


def fit_extractor(
    mentions: Sequence[Mention],
    lexicons: Sequence[Mapping[str, float]],
    vectors: str | os.PathLike[str] | None,
    parser: str | None,
) -> tuple[FeatureExtractor, Extracted]:
    """Learn a feature extractor, and return it with the features of the training mentions."""
    batch = batch_of(mentions)
    bags = bags_of(batch, parser)
    extractor = FeatureExtractor(
        fit_vocabulary(bags),
        _load_word_vectors(vectors, batch.rows) if vectors else _learn_word_vectors(batch.rows),
        merge_lexicons(lexicons) if lexicons else None,
        parser,
        scalings={},
    )
    embeddings, dense = extractor.dense_groups(batch)
    scalings = {group: _fit_scaling(group, values) for group, values in dense.items()}
    extractor = replace(extractor, scalings=scalings)
    return extractor, Extracted(extractor.assemble(bags, dense), embeddings)


def add_encoder(
    extractor: FeatureExtractor,
    name: str,
    mentions: Sequence[Mention],
    rows: Extracted,
    device: str,
    verbose: Verbosity,
) -> tuple[FeatureExtractor, Extracted]:
    """Return the extractor and its training rows, each with a frozen encoder's features added."""
    name = pinned(name)
    encoded = encoder_features(name, mentions, device, verbose)
    scaling = _fit_scaling("encoder", encoded)
    extractor = replace(extractor, encoder=name, scalings=extractor.scalings | {"encoder": scaling})
    features = rows.features.beside("encoder", scaling.transform(encoded))
    return extractor, rows._replace(features=features)


def fit_vocabulary(bags: dict[str, list[Bag]]) -> Vocabulary:
    """Give each term of each group a column and an inverse document frequency."""
    counts = [Counter(term for bag in group for term in bag) for group in bags.values()]
    offsets = accumulate(map(len, counts), initial=0)
    columns = {
        group: {term: offset + index for index, term in enumerate(count)}
        for group, count, offset in zip(bags, counts, offsets, strict=False)
    }
    frequency = np.array([*(n for count in counts for n in count.values()), 1])
    return Vocabulary(columns, np.sqrt(np.log1p(len(next(iter(bags.values()))) / frequency)))


def load_lexicons(sources: Any) -> list[Mapping[str, float]]:
    """Return the checked lexicons for the estimator's `lexicons` argument."""
    if not isinstance(sources, list | tuple):
        sources = [BUNDLED if sources is None else sources]
    lexicons = [s if isinstance(s, Mapping) else load_lexicon(s) for s in sources]
    for lexicon in lexicons:
        for word, score in lexicon.items():
            if not (isinstance(word, str) and isinstance(score, _NUMBER) and math.isfinite(score)):
                raise InputError(f"A lexicon maps words to numbers, not {word!r} to {score!r}.")
        if not any(lexicon.values()):
            raise InputError("A lexicon has no word with a score.")
    return lexicons


def merge_lexicons(lexicons: Sequence[Mapping[str, float]]) -> Polarities:
    """Put the lexicons in one table, leaving out phrases and scores of 0."""
    rows: dict[str, int] = {}
    words, scores = [], []
    for lexicon in lexicons:
        values = np.fromiter(lexicon.values(), np.float64)
        used = (values != 0) & np.fromiter(map(_is_one_word, lexicon), bool)
        words += [rows.setdefault(w.lower(), len(rows) + 1) for w in compress(lexicon, used)]
        scores.append(values[used] / np.sqrt(np.mean(values**2)))
    places = np.array(words, int), np.arange(len(scores)).repeat(list(map(len, scores)))
    shape = len(rows) + 1, len(lexicons)
    return Polarities(rows, sparse.csr_array((np.concatenate(scores), places), shape=shape))


def _is_one_word(text: str) -> bool:
    # Lexicons from tweets are full of hashtags and handles, and tokenising them all is slow.
    if text.startswith(("#", "@")):
        return len(text) == 1
    return text.isalnum() or len(words_of(text)) == 1


def _learn_word_vectors(rows: Sequence[Tokens]) -> WordVectors:
    """Learn vectors by the SVD of the positive pointwise mutual information of nearby stems."""
    sentences = list(dict.fromkeys(tuple(row.stems) for row in rows))
    counts = Counter(word for words in sentences for word in words)
    vocabulary = [word for word, count in counts.items() if count > 1] or list(counts)
    index = {word: position for position, word in enumerate(vocabulary)}
    entries = [
        (first, second, 1 / gap)
        for known in ([index[w] for w in words if w in index] for words in sentences)
        for gap in range(1, CONTEXT_WINDOW + 1)
        for first, second in zip(known, known[gap:], strict=False)
    ]
    *places, weights = np.reshape(entries, (-1, 3)).T
    pairs = sparse.coo_array((weights, np.array(places, dtype=int)), shape=(len(index),) * 2)
    pairs = (pairs + pairs.T).tocoo()
    totals = pairs.sum(axis=1)
    smoothed = totals**_SMOOTHING
    lift = pairs.data * smoothed.sum() / (totals[pairs.row] * smoothed[pairs.col])
    pairs.data = np.log(lift).clip(min=0)
    axes, strengths, _ = randomized_svd(
        pairs.tocsr(), min(_LEARNT_DIMENSIONS, len(index)), random_state=0
    )
    return _word_vectors(vocabulary, axes * np.sqrt(strengths), stemmed=True)


def _load_word_vectors(source: str | os.PathLike[str], rows: Sequence[Tokens]) -> WordVectors:
    """Read vectors from a text file, or take the word embeddings of a `transformers` model."""
    path = Path(source)
    vectors: Mapping[str, np.ndarray]
    if path.is_file():
        vectors = read_vectors(path, {word for row in rows for word in row.words})
    elif path.suffix in _FILE_SUFFIXES:
        raise InputError(f"{path} does not exist.")
    else:
        vectors = word_embeddings(str(source))
    table = np.array(list(vectors.values()), dtype=np.float64)
    table -= table.mean(axis=0)
    if table.shape[1] > _GIVEN_DIMENSIONS:
        table = table @ np.linalg.eigh(table.T @ table)[1][:, -_GIVEN_DIMENSIONS:]
    return _word_vectors(list(vectors), table, stemmed=False)


def word_embeddings(name: str) -> dict[str, np.ndarray]:
    """Return an encoder's input embedding for each word that is a single token."""
    from skewfit.models.networks.encoders import load_encoder  # It imports torch.

    tokeniser, network = load_encoder(pinned(name))
    table = network.get_input_embeddings().weight.cpu().numpy()
    pieces = tokeniser.batch_decode([[token] for token in range(len(tokeniser))])
    words = list(dict.fromkeys(p.strip().lower() for p in pieces if p.strip().isalpha()))
    encoded = tokeniser([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    return {word: table[ids[0]] for word, ids in zip(words, encoded, strict=True) if len(ids) == 1}


def _word_vectors(words: list[str], table: Matrix, stemmed: bool) -> WordVectors:
    rows = {word: row for row, word in enumerate(words, start=1)}
    return WordVectors(rows, np.vstack([np.zeros(table.shape[1]), unit_length(table)]), stemmed)


def _fit_scaling(group: str, values: Matrix) -> GroupScaling:
    """Standardise a dense group to its weight. Many lexicon columns are reduced by PCA."""
    mean, spread = values.mean(axis=0), values.std(axis=0)
    varies = spread > 1e-9
    factors = (
        varies / np.where(varies, spread, 1) * np.sqrt(GROUP_WEIGHTS[group] / max(varies.sum(), 1))
    )
    if group != "lexicon" or len(factors) <= _LEXICON_COLUMNS:
        return GroupScaling(mean, factors)
    scaled = (values - mean) * factors
    axes = np.linalg.eigh(scaled.T @ scaled)[1][:, -_LEXICON_COLUMNS:]
    return GroupScaling(mean, factors[:, None] * axes)
