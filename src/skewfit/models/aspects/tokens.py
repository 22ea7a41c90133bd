"""Splitting whole reviews into sentences, and those into tokens that keep their offsets."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skewfit.models.arrays import Codes
from skewfit.models.aspects.mentions import Mention
from skewfit.models.tabular.svm import group_by

_TOKEN = re.compile(r"([\w\u0300-\u036f]+|\S)")
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_ABBREVIATIONS = ("mr", "mrs", "ms", "dr", "st", "ave", "vs", "oz", "lb", "lbs", "approx", "[a-z]")
_SENTENCE_END = re.compile(
    r"\n|[!?。]+[\"'”’)]*(?=[\s\w])"  # noqa: RUF001
    + r"|\."
    + "".join(rf"(?<!\b(?i:{word})\.)" for word in _ABBREVIATIONS)
    + r"(?:(?<!\.\.)[\"'”’)]*(?=\s)|(?=\s*[A-Z][a-z ]))"  # noqa: RUF001
)
_LONGEST_SENTENCE = 100  # Tokens. Text with no punctuation is cut there.


class Term(NamedTuple):
    """An aspect term in one sentence of one of several texts."""

    owner: int
    """The position of its text."""
    offset: int
    """Where its sentence starts in that text."""
    mention: Mention

    @property
    def span(self) -> tuple[int, int]:
        """Its offsets in the whole text."""
        return self.offset + self.mention.start, self.offset + self.mention.end


class Sentences:
    """The tokens of many texts laid end to end, so that NumPy can work on all at once.

    Offsets count from the start of `joined`, which has each text on a line of its own.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self.joined = "\n".join(texts)
        self.text_starts = np.cumsum([0, *(len(text) + 1 for text in texts)])
        plain = _LINE_BREAK.sub(lambda tag: "\n" * len(tag[0]), self.joined)
        pieces = _TOKEN.split(plain)  # Spaces and tokens, by turns.
        edges = np.fromiter(map(len, pieces), np.intp, len(pieces)).cumsum()
        self.tokens, self.starts, self.ends = pieces[1::2], edges[:-1:2], edges[1::2]

        breaks = [0, *(match.end() for match in _SENTENCE_END.finditer(plain))]
        opening = self.starts.searchsorted(breaks)
        first = opening[np.searchsorted(breaks, self.starts, "right") - 1]
        self.position = (np.arange(len(self.tokens)) - first) % _LONGEST_SENTENCE
        """Each token's place in its sentence, from 0."""
        self.sentence = np.cumsum(self.position == 0) - 1
        """The number of each token's sentence."""

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        """The offsets of each sentence."""
        opens = self.position == 0
        starts, ends = self.starts[opens], self.ends[np.roll(opens, -1)]
        return list(zip(starts.tolist(), ends.tolist(), strict=True))

    @cached_property
    def steps(self) -> list[Codes]:
        """The tokens that are first in their sentences, then those that are second, and so on."""
        return group_by(self.position, self.position.max() + 1)

    def terms(self, spans: Sequence[tuple[int, int]]) -> list[Term]:
        """Return the terms that these pairs of a first and a last token make."""
        first, last = np.array(spans, dtype=np.intp).reshape(-1, 2).T
        owners = self.text_starts.searchsorted(self.starts[first], "right") - 1
        columns = (
            self.text_starts[owners],
            self.sentence[first],
            self.starts[first],
            self.ends[last],
        )
        terms = []
        for owner, origin, sentence, start, end in np.column_stack([owners, *columns]).tolist():
            opening, closing = self.spans[sentence]
            mention = Mention(self.joined[opening:closing], start - opening, end - opening)
            terms.append(Term(owner, opening - origin, mention))
        return terms
