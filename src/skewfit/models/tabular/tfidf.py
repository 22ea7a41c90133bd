"""Counting the words and character n-grams of texts, and weighting the counts as TF-IDF."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, repeat
from typing import Any

import numpy as np
from scipy import sparse

Vocabulary = dict[str, int]

_NGRAM_LENGTHS = (2, 3, 4, 5)


def open_vocabulary() -> Vocabulary:
    """Return a vocabulary that gives the next number to each new token that is counted."""
    return defaultdict(count().__next__)


def count_tokens(documents: Iterable[Iterable[str]], vocabulary: Vocabulary) -> sparse.csr_array:
    """Return documents × tokens. A token that a closed vocabulary lacks is not counted."""
    is_open, columns, ends = isinstance(vocabulary, defaultdict), list[int](), [0]
    for tokens in documents:
        columns += (
            map(vocabulary.__getitem__, tokens)
            if is_open
            else map(vocabulary.get, tokens, repeat(-1))
        )
        ends.append(len(columns))
    found = np.array(columns, dtype=np.int32)
    known = np.flatnonzero(found >= 0)
    parts = np.ones(len(known)), found[known], known.searchsorted(ends).astype(np.int32)
    counts = sparse.csr_array(parts, (len(ends) - 1, len(vocabulary)))
    counts.sum_duplicates()
    return counts


def count_ngrams(texts: Sequence[str], vocabulary: Vocabulary) -> sparse.csr_array:
    """Return texts × character n-grams within words. Each distinct word is cut up only once."""
    words = open_vocabulary()
    by_word = count_tokens(map(split_at_spaces, texts), words)
    return by_word @ count_tokens(map(ngrams_of, words), vocabulary)


def tf_idf(counts: sparse.csr_array, idf: Any) -> sparse.csr_array:
    """Return (1 + log count) × idf, with each row scaled to unit length."""
    weighted = counts.sorted_indices()  # The order of a sum changes its last digit.
    weighted.data = (1 + np.log(weighted.data)) * idf[weighted.indices]
    rows = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
    weighted.data /= np.sqrt(np.bincount(rows, weighted.data**2))[rows]
    return weighted


def split_at_spaces(text: str) -> list[str]:
    """Return the stretches of a text that n-grams stay within: its words with their punctuation."""
    return unicodedata.normalize("NFC", text).lower().split()


def ngrams_of(word: str) -> Iterator[str]:
    """Yield a word's character n-grams, with a space for each of its ends."""
    padded = f" {word} "
    return (padded[i : i + n] for n in _NGRAM_LENGTHS for i in range(len(padded) - n + 1))
