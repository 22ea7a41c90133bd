"""A fitted tagger of aspect terms: the features of each token, and a CRF's weights for them."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from skewfit.models.arrays import Codes, Mask, Matrix
from skewfit.models.aspects.crf import Posterior
from skewfit.models.aspects.tokens import Sentences, Term
from skewfit.models.aspects.words import stem

Keys = NDArray[np.uint64]
"""Features, each as a 64-bit hash."""

UNSEEN, NEVER_IN_A_TERM, SELDOM_IN_A_TERM, OFTEN_IN_A_TERM = range(4)
"""What the training text shows of a word. Each is refined by `GRADES` finer levels."""
GRADES = 4

_OPINION = 4
_LONGEST_WORD = 50
_SPELLINGS = ("word", "stem", "shape", "first3", "last1", "last2", "last3", "last4")
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Lookup:
    """A small whole number for each of some keys. Any other key has 0."""

    keys: Keys
    values: NDArray[np.uint8]

    def __call__(self, keys: Keys) -> Keys:
        return np.append(self.values, 0)[self._index.get_indexer(keys)].astype(np.uint64)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.keys)


@dataclass(frozen=True)
class WordClasses:
    """What is known of words before any training: which are function words, and which opinions."""

    function_words: Lookup
    opinions: Lookup

    def are_content(self, sentences: Sentences, spelt: Mapping[str, Keys]) -> Mask:
        """Return which tokens are words that say what a text is about."""
        is_word = np.array([token.isalpha() for token in sentences.tokens], dtype=bool)
        return is_word & (self.function_words(spelt["word"]) + self.opinions(spelt["word"]) == 0)

    def attributes(self, spelt: Mapping[str, Keys], usage: Mapping[str, Keys]) -> dict[str, Keys]:
        """Return all that a template can name, given the tokens' spellings and usage.

        A token's `kind` stands in for its part of speech: a function word is itself, and any
        other word is an opinion, or else is described by how it was used in training.
        """
        word, opinion = spelt["word"], self.opinions(spelt["word"])
        kind = np.where(opinion, _OPINION, usage["stem"] // GRADES)
        kind = np.where(self.function_words(word), word, kind)
        used = {f"{name}_usage": levels for name, levels in usage.items()}
        return {**spelt, **used, "opinion": opinion, "kind": kind}


@dataclass(frozen=True)
class TermTagger:
    """Finds aspect terms with a linear-chain CRF."""

    templates: list[str]
    classes: WordClasses
    usage: dict[str, Lookup]
    """How often each word, stem and pair of stems was part of a term in training, as a level."""
    features: Keys
    weights: Matrix
    """Features × tags."""
    transitions: Matrix
    threshold: float
    """The probability above which a span is a term."""
    encoder: str | None
    state_weights: Matrix | None
    """The encoder's dimensions × tags, and last a row of intercepts."""
    usual_novelty: float | None
    """The `novelty` of one part of the training text to the rest. An older model file lacks it."""

    def find(self, texts: Sequence[str], device: str) -> list[Term]:
        """Return the terms of the texts, in order."""
        if not len(sentences := Sentences(texts)):
            return []
        spelt = spellings(sentences)
        usage = {name: levels(spelt[name]) for name, levels in self.usage.items()}
        keys = feature_keys(sentences, self.classes.attributes(spelt, usage), self.templates)
        emissions = indicators(keys, self._index) @ self.weights
        if self.encoder and self.state_weights is not None:
            from skewfit.models.networks.sentences import token_states  # It imports torch.

            for tokens, states in token_states(self.encoder, sentences, device, verbose=False):
                emissions[tokens] += states @ self.state_weights[:-1] + self.state_weights[-1]
        posterior = Posterior(emissions, self.transitions, sentences.steps)
        return sentences.terms(posterior.spans(self.threshold))

    def novelty(self, texts: Sequence[str]) -> tuple[float, int]:
        """Return the share of the texts' content words that training lacked, and their number."""
        if not len(sentences := Sentences(texts)):
            return 0.0, 0
        spelt = spellings(sentences)
        levels = self.usage["stem"](spelt["stem"])[self.classes.are_content(sentences, spelt)]
        return np.count_nonzero(levels == UNSEEN) / max(len(levels), 1), len(levels)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.features)


def spellings(sentences: Sentences) -> dict[str, Keys]:
    """Return each token's word, stem, shape and affixes, and its stem with the next, by name."""
    codes, distinct = pd.factorize(np.array(sentences.tokens, dtype=object))
    table = np.array(list(map(_spelling, distinct)), dtype=np.uint64).T
    spelt = dict(zip(_SPELLINGS, table[:, codes], strict=True))
    following = np.roll(spelt["stem"] * (sentences.position > 0), -1)
    return spelt | {"pair": spelt["stem"] * _MIXER + following}


def feature_keys(
    sentences: Sentences, attributes: Mapping[str, Keys], templates: list[str]
) -> Keys:
    """Return tokens × templates. "word-1 shape+0" joins the last word with this token's shape."""
    tokens, places = np.arange(len(sentences)), dict[int, Codes]()
    padded = {name: np.append(values, ~np.uint64(0)) for name, values in attributes.items()}

    def at(offset: int) -> Codes:
        """Return each token's neighbour, or -1 if that is beyond its sentence."""
        if offset not in places:
            other = (tokens + offset).clip(0, len(tokens) - 1)
            is_there = sentences.position[other] == sentences.position + offset
            places[offset] = np.where(is_there, other, -1)
        return places[offset]

    keys = np.empty((len(templates), len(tokens)), np.uint64)
    for number, (key, template) in enumerate(zip(keys, templates, strict=True), start=1):
        key[:] = number
        for part in template.split():
            key *= _MIXER
            key += padded[part[:-2]][at(int(part[-2:]))]
    return keys.T


def indicators(keys: Keys, known: pd.Index) -> sparse.csr_array:
    """Return which of the known features each token has."""
    columns = known.get_indexer(keys.ravel()).reshape(keys.shape)
    found = columns >= 0
    starts = np.append(0, found.sum(axis=1).cumsum())
    ones = np.ones(starts[-1], np.float32)
    return sparse.csr_array((ones, columns[found], starts), shape=(len(keys), len(known)))


def key_of(word: str) -> int:
    """Return a word's hash, which is the same in every process."""
    return zlib.crc32(word.encode(errors="replace"))


@lru_cache(2**16)
def _spelling(token: str) -> tuple[int, ...]:
    """Return a hash of each of a token's `_SPELLINGS`."""
    word = token.lower()
    shape = re.sub(r"\d+", "9", re.sub(r"[^\W\dA-Z]+", "a", re.sub("[A-Z]+", "A", token)))
    values = (
        word,
        stem(word[:_LONGEST_WORD]),
        shape,
        word[:3],
        word[-1:],
        word[-2:],
        word[-3:],
        word[-4:],
    )
    return tuple(map(key_of, values))
