"""Summarising what reviews say of each aspect, in memory that does not grow with their number."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from statistics import NormalDist
from typing import NamedTuple

from skewfit.aspects.grouping import group_terms, term_key
from skewfit.models.arrays import Matrix
from skewfit.models.aspects.tokens import Term

_MOST_TERMS = 20_000  # Beyond this, the rarer half is forgotten.
_SPELLINGS_SHOWN = 10
_Z = NormalDist().inv_cdf(0.975)
_QUOTE_CHARACTERS = (25, 140)
_SURE_ENOUGH = 0.9  # The least probability of a polarity, for its sentence to be quoted.


class Share(NamedTuple):
    """How many mentions have a polarity, and their share with its 95 % interval."""

    mentions: int
    share: float
    low: float
    high: float


class Quote(NamedTuple):
    """A sentence, and the id of its review."""

    text: str
    id: str | int


class Aspect(NamedTuple):
    """What the reviews say of one group of terms."""

    name: str
    terms: list[str]
    """Its commonest spellings, in lower case."""
    mentions: int
    shares: dict[str, Share]
    quotes: dict[str, Quote]
    """A sentence for each polarity, if the model is sure of any."""


@dataclass
class _Tally:
    """The mentions of one term, or of a group of them."""

    spellings: Counter[str] = field(default_factory=Counter)
    polarities: Counter[int] = field(default_factory=Counter)
    quotes: dict[int, tuple[float, Quote]] = field(default_factory=dict)
    n_reviews: int = 0
    last_review: int = -1

    @property
    def size(self) -> int:
        return self.polarities.total()

    @property
    def name(self) -> str:
        return self.spellings.most_common(1)[0][0]

    def offer(self, polarity: int, merit: float, quote: Quote) -> None:
        if polarity not in self.quotes or merit > self.quotes[polarity][0]:
            self.quotes[polarity] = merit, quote

    def absorb(self, other: "_Tally") -> None:
        self.spellings.update(other.spellings)
        self.polarities.update(other.polarities)
        self.n_reviews += other.n_reviews
        for polarity, (merit, quote) in other.quotes.items():
            self.offer(polarity, merit, quote)


class Summary:
    """Counts the polarities of mentions as they come, and then groups and ranks their terms."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes, self.n_reviews, self.n_mentions = list(classes), 0, 0
        self._tallies: dict[str, _Tally] = {}

    def add(
        self,
        ids: Sequence[str | int],
        terms: Sequence[Term],
        probabilities: Matrix,
    ) -> None:
        """Count a block of reviews, given their ids, their terms and the terms' probabilities."""
        outcomes = probabilities.argmax(axis=1).tolist(), probabilities.max(axis=1).tolist()
        for (owner, _, mention), polarity, chance in zip(terms, *outcomes, strict=True):
            spelling = " ".join(mention.aspect.lower().split())
            if (tally := self._tallies.get(key := term_key(spelling))) is None:
                tally = self._tallies[key] = _Tally()
            tally.spellings[spelling] += 1
            tally.polarities[polarity] += 1
            tally.n_reviews += tally.last_review != self.n_reviews + owner
            tally.last_review = self.n_reviews + owner
            if chance >= _SURE_ENOUGH:
                merit = chance * _readability(mention.text)
                tally.offer(polarity, merit, Quote(mention.text, ids[owner]))
        self.n_reviews += len(ids)
        self.n_mentions += len(terms)
        if len(self._tallies) > _MOST_TERMS:
            kept = nlargest(_MOST_TERMS // 2, self._tallies.items(), key=lambda item: item[1].size)
            self._tallies = dict(kept)

    def aspects(self) -> list[Aspect]:
        """Return the groups of terms, those that are mentioned most first."""
        tallies = {tally.name: tally for tally in self._tallies.values()}
        groups: dict[str, _Tally] = defaultdict(_Tally)
        for term, name in group_terms({name: t.size for name, t in tallies.items()}).items():
            groups[name].absorb(tallies[term])
        ranked = sorted(groups, key=lambda name: (-groups[name].size, name))
        return [self._aspect(name, groups[name]) for name in ranked]

    def _aspect(self, name: str, tally: _Tally) -> Aspect:
        shares, quotes = {}, {}
        for code, polarity in enumerate(self.classes):
            share = (count := tally.polarities[code]) / tally.size
            # One review's mentions of a term mostly agree, so they count as one observation.
            shares[polarity] = Share(count, share, *wilson_interval(share, tally.n_reviews))
            if code in tally.quotes:
                quotes[polarity] = tally.quotes[code][1]
        terms = [spelling for spelling, _ in tally.spellings.most_common(_SPELLINGS_SHOWN)]
        return Aspect(name, terms, tally.size, shares, quotes)


def wilson_interval(share: float, n: int) -> tuple[float, float]:
    """Return Wilson's 95 % interval for a share of n independent observations."""
    pull = _Z**2 / n
    centre, reach = share + pull / 2, math.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)


def _readability(sentence: str) -> float:
    """Return 1 for a sentence of a good length to quote, and less for a fragment or a ramble."""
    shortest, longest = _QUOTE_CHARACTERS
    return min(len(sentence) / shortest, longest / len(sentence), 1.0)
