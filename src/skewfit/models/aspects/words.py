"""Tokenising the text around an aspect term, and describing it by bags of weighted terms.

Each word gets its stem, whether it is negated, and its distance from the aspect. A spaCy parser,
if one is named, adds terms from the dependency tree.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any
from unicodedata import normalize

import numpy as np
from nltk.stem.snowball import EnglishStemmer
from nltk.tokenize import RegexpTokenizer

from skewfit.errors import InputError, require_extra
from skewfit.models.arrays import Matrix
from skewfit.models.aspects.mentions import Mention

Bag = dict[str, float]
"""Terms, each with its weight."""
AFFIRMED, JUST_NEGATED, NEGATED = range(3)
"""A word's negation: none, directly after a negator, or later within a negator's reach."""

stem = lru_cache(2**17)(EnglishStemmer().stem)

_TOKENISER = RegexpTokenizer(r"\w+(?:['-]\w+)*|[:;]-?[()DdPp](?!\w)|\.{2,}|-{2,}|[^\w\s]")
_REACH = 60  # Words on each side. The rest of a long review says nothing about this aspect.
_NEGATION_REACH = 5
_NEGATORS = {
    *("not", "no", "never", "nothing", "none", "nobody", "nowhere", "neither", "nor", "without"),
    *("hardly", "barely", "cannot", "aint", "arent", "cant", "couldnt", "didnt", "doesnt", "dont"),
    *("hadnt", "hasnt", "havent", "isnt", "shouldnt", "wasnt", "werent", "wont", "wouldnt"),
}
_CONTRASTS = {
    *("but", "however", "although", "though", "yet"),
    *("whereas", "while", "except", "despite"),
}
_STOPS = {".", ";", "!", "?", "...", "..", "--"}
_PAUSES = {",", ":", "(", ")", "-"}
# The penalty, in words, that crossing each of these adds to a distance.
_BARRIERS = (
    dict.fromkeys(_CONTRASTS, 6)
    | dict.fromkeys(_STOPS, 4)
    | dict.fromkeys(_PAUSES, 2)
    | dict.fromkeys(("and", "because", "so", "when", "if"), 1)
)
_CLAUSE_ENDS = _CONTRASTS | _STOPS | _PAUSES
_HALVING_DISTANCE = 4  # A term's weight halves at this distance from the aspect.
_BIGRAM_WEIGHT = 0.7
_WEIGHTS_BY_STEPS = (1.0, 0.8, 0.4)  # For words one, two and three steps away in the parse tree.


@dataclass(frozen=True)
class Tokens:
    """The words of one mention, and how each relates to the aspect term."""

    mention: Mention
    words: list[str]
    stems: list[str]
    marked: list[str]
    """The stems, with a mark on those that are negated."""
    first: int
    last: int
    """The aspect is words[first:last]."""
    negation: list[int]
    distance: list[int]
    """Each word's distance from the aspect in words, plus a penalty for each clause end crossed."""
    clause: range
    """The indices of the words in the aspect's clause."""

    @classmethod
    def of(cls, mention: Mention) -> "Tokens":
        """Tokenise a mention, keeping only the words within reach of its aspect."""
        # Tokenise the three parts separately, as a term may lie within a word: "batterylife".
        before = words_of(mention.text[: mention.start])[-_REACH:]
        aspect, after = words_of(mention.aspect), words_of(mention.text[mention.end :])[:_REACH]
        words, first, last = before + aspect + after, len(before), len(before) + len(aspect)
        stems, negation = list(map(stem, words)), _negation(words)
        return cls(
            mention,
            words,
            stems,
            [s + "¬" if state else s for s, state in zip(stems, negation, strict=True)],
            first,
            last,
            negation,
            _distances(before[::-1])[::-1] + [0] * len(aspect) + _distances(after),
            range(first - _clause_length(before[::-1]), last + _clause_length(after)),
        )


def words_of(text: str) -> list[str]:
    """Return a text's words and punctuation, in lower case."""
    return _TOKENISER.tokenize(_plain_quotes(normalize("NFC", text.lower())))


def word_spans(mention: Mention) -> Iterator[tuple[str, int, int, bool]]:
    """Yield each word as it is written, with its offsets and whether it is in the aspect."""
    edges = (0, mention.start, mention.end, len(mention.text))
    for part, (offset, stop) in enumerate(pairwise(edges)):
        piece = mention.text[offset:stop]
        for start, end in _TOKENISER.span_tokenize(_plain_quotes(piece)):
            yield piece[start:end], offset + start, offset + end, part == 1


def _plain_quotes(text: str) -> str:
    return text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _negation(words: list[str]) -> list[int]:
    """Return each word's negation. A clause's end, "and" or "not only" ends a negator's reach."""
    states, since = [], _NEGATION_REACH
    for word in words:
        if word in _CLAUSE_ENDS or word == "and" or (word == "only" and since == 0):
            since = _NEGATION_REACH
        states.append(AFFIRMED if since >= _NEGATION_REACH else NEGATED if since else JUST_NEGATED)
        since = 0 if word in _NEGATORS or word.endswith("n't") else since + 1
    return states


def _distances(outwards: list[str]) -> list[int]:
    """Return each word's distance, for words in order going away from the aspect."""
    distances, reached = [], 0
    for word in outwards:
        distances.append(reached + 1)
        reached += 1 + _BARRIERS.get(word, 0)
    return distances


def _clause_length(outwards: list[str]) -> int:
    return next((i for i, word in enumerate(outwards) if word in _CLAUSE_ENDS), len(outwards))


class Batch:
    """The words of many mentions laid end to end, so that NumPy can work on all at once."""

    def __init__(self, rows: Sequence[Tokens]) -> None:
        self.rows = rows
        self.words = [word for row in rows for word in row.words]
        self.lengths = np.array([len(row.words) for row in rows])
        self._starts = self.lengths.cumsum() - self.lengths
        self.negation = _joined(row.negation for row in rows)
        self.distance = _joined(row.distance for row in rows)

        position = np.arange(len(self.words)) - self._starts.repeat(self.lengths)
        edges = np.array([(row.first, row.last, row.clause.start, row.clause.stop) for row in rows])
        first, last, opening, closing = edges.repeat(self.lengths, axis=0).T
        self.before, self.after = position < first, position >= last
        self.in_aspect = self.distance == 0
        self.in_clause = (opening <= position) & (position < closing)

    def nearness(self, reach: float) -> Matrix:
        """Return each word's weight exp(−distance / reach), or 0 for a word of the aspect."""
        return np.exp(-self.distance / reach) * ~self.in_aspect

    def sum(self, weights: np.ndarray, values: Matrix) -> Matrix:
        """Return, for each mention, the weighted sum of its words' values."""
        return np.add.reduceat(weights[:, None] * values, self._starts)

    def max(self, weights: np.ndarray, values: Matrix) -> Matrix:
        """Return, for each mention, the largest of its words' weighted values."""
        return np.maximum.reduceat(weights[:, None] * values, self._starts)


def _joined(lists: Iterable[list[int]]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(lists), dtype=np.intp)


def surface_terms(tokens: Tokens) -> Bag:
    """Return the words and word pairs, weighted by their nearness to the aspect.

    The aspect is replaced by "_", so that "good _" is the same term for every aspect.
    """
    stems = [*tokens.marked[: tokens.first], "_", *tokens.marked[tokens.last :]]
    distances = [*tokens.distance[: tokens.first], 0, *tokens.distance[tokens.last :]]
    bag: Bag = {}
    # From the far to the near, so that a repeated term keeps its largest weight.
    for index in sorted(range(len(stems)), key=distances.__getitem__, reverse=True):
        if index != tokens.first:
            weight = 1 / (1 + distances[index] / _HALVING_DISTANCE)
            left = index if index < tokens.first else index - 1
            bag[stems[index]] = weight
            bag[f"{stems[left]} {stems[left + 1]}"] = _BIGRAM_WEIGHT * weight
    return bag


def clause_terms(tokens: Tokens) -> Bag:
    """Return the aspect's own words, its two neighbours, and the rest of its clause."""
    stems, first, last = tokens.marked, tokens.first, tokens.last
    terms = [
        *stems[tokens.clause.start : first],
        *stems[last : tokens.clause.stop],
        *(f"aspect {stem}" for stem in stems[first:last]),
        f"after {stems[first - 1] if first else ''}",
        f"before {stems[last] if last < len(stems) else ''}",
    ]
    return dict.fromkeys(terms, 1.0)


def sentence_terms(tokens: Tokens) -> Bag:
    """Return all the words, with equal weights."""
    return dict.fromkeys(tokens.marked, 1.0)


def parse_contexts(parser: str, mentions: Sequence[Mention]) -> list[Bag]:
    """Return each mention's terms from the dependency parse of the named spaCy model."""
    texts = list(dict.fromkeys(mention.text for mention in mentions))
    parses = dict(zip(texts, _load_parser(parser).pipe(texts), strict=True))
    return [_parse_terms(parses[mention.text], mention) for mention in mentions]


def _parse_terms(parse: Any, mention: Mention) -> Bag:
    """Return the words within three steps of the aspect, and the nearest ones' relations to it."""
    frontier = list(parse.char_span(mention.start, mention.end, alignment_mode="expand") or ())
    seen = set(frontier)
    bag: Bag = {}
    for steps, weight in enumerate(_WEIGHTS_BY_STEPS):
        links = [(word.head, f"{word.dep_} of") for word in frontier]
        links += [(child, child.dep_) for word in frontier for child in word.children]
        frontier = []
        for word, relation in links:
            if word in seen or word.is_punct or word.is_space:
                continue
            seen.add(word)
            frontier.append(word)
            term = stem(word.lower_) + "¬" * _is_negated(word)
            bag.setdefault(f"near {term}", weight)
            if steps == 0:
                bag[f"{relation} {term}"] = bag[f"{relation} a {word.pos_}"] = weight
    return bag


def _is_negated(word: Any) -> bool:
    governors = (word, word.head) if word.dep_ in ("acomp", "attr", "dobj") else (word,)
    return any(child.dep_ == "neg" for governor in governors for child in governor.children)


@cache
def _load_parser(parser: str) -> Any:
    try:
        pipeline = require_extra("spacy", "parser").load(parser, exclude=["ner", "lemmatizer"])
    except OSError:
        raise InputError(
            f"spaCy has no model {parser!r}. Give its folder, "
            f"or install it: python -m spacy download {parser}"
        ) from None
    if "parser" not in pipeline.pipe_names:
        raise InputError(f"The spaCy model {parser!r} has no dependency parser.")
    return pipeline
