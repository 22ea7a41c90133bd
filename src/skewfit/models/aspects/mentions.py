"""Aspect terms in their sentences, and where each one stands."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skewfit.errors import InputError, note, suggestion
from skewfit.models.arrays import Codes


class Mention(NamedTuple):
    """One occurrence of an aspect term: its sentence, and its character offsets there."""

    text: str
    start: int
    end: int

    @property
    def aspect(self) -> str:
        return self.text[self.start : self.end]


def locate(
    text: Any, aspect: Any, start: Any = None, end: Any = None, ordinal: Any = None
) -> Mention:
    """Find a term by its offsets, or else as a whole word, or else anywhere in the text.

    Without offsets, `ordinal` picks the occurrence, counting from 0. The default is the first.
    """
    for name, value in (("text", text), ("aspect", aspect)):
        if not isinstance(value, str) or not value.strip():
            raise InputError(f"the {name} is {value!r}, where words are needed.")
    if not _is_blank(start):
        first = _whole_number(start, "offset")
        last = first + len(aspect.strip()) if _is_blank(end) else _whole_number(end, "offset")
        held = text[first:last]
        if last > len(text) or (held != aspect and _plain(held) != _plain(aspect)):
            raise InputError(f"offsets {first} to {last} hold {held!r}, not {aspect!r}.")
        return Mention(text, first, last)
    position = 0 if _is_blank(ordinal) else _whole_number(ordinal, "ordinal")
    spans: list[tuple[int, int]] = []
    for spans in _occurrences(text, aspect):
        if position < len(spans):
            return Mention(text, *spans[position])
    if spans:
        raise InputError(
            f"the ordinal is {position}, but it counts from 0, and {aspect!r} occurs "
            f"{len(spans)} time(s) in {text[:80]!r}."
        )
    raise InputError(f"the aspect {aspect!r} is not in its text, {text[:80]!r}.")


def is_ambiguous(text: str, aspect: str, start: Any, ordinal: Any) -> bool:
    """Return whether a term occurs several times, with nothing to say which one is meant."""
    if not (_is_blank(start) and _is_blank(ordinal)):
        return False
    _, words, _, anywhere = _occurrences(text, aspect)
    return len(words or anywhere) > 1


def note_ambiguous(source: object, count: int) -> None:
    """Warn that the first occurrence was taken in `count` rows, if in any."""
    if count:
        note(
            f"{source}: in {{count}} row(s) the aspect term occurs more than once, and the first "
            "was taken. Add a column `start`, or `ordinal` with 0 for the first occurrence.",
            count,
        )


def mentions_in(X: Any) -> list[Mention]:
    """Return the rows of a DataFrame of `text`, `aspect`, and any of `start`, `end`, `ordinal`."""
    _require_columns(X)
    names = ("text", "aspect", "start", "end", "ordinal")
    columns = [X[name].tolist() if name in X else [None] * len(X) for name in names]
    mentions, n_ambiguous = [], 0
    for index, text, aspect, start, end, ordinal in zip(X.index, *columns, strict=True):
        try:
            mentions.append(locate(text, aspect, start, end, ordinal))
        except InputError as error:
            raise InputError(f"Row {index}: {error}") from None
        n_ambiguous += is_ambiguous(text, aspect, start, ordinal)
    note_ambiguous("X", n_ambiguous)
    return mentions


def marked_texts(X: Any) -> dict[str, set[tuple[int, int]]]:
    """Return each distinct text of such a DataFrame, with the offsets of its terms.

    A row with an empty aspect gives a text that has no term.
    """
    _require_columns(X)
    has_term = ~X["aspect"].map(_is_blank).to_numpy(bool)
    marked = {text: set[tuple[int, int]]() for text in X["text"] if isinstance(text, str)}
    for text, start, end in mentions_in(X[has_term]) if has_term.any() else ():
        marked[text].add((start, end))
    return marked


def to_frame(mentions: Iterable[Mention]) -> pd.DataFrame:
    """Return a DataFrame of text, aspect, start and end."""
    rows = [(mention.text, mention.aspect, mention.start, mention.end) for mention in mentions]
    return pd.DataFrame(rows, columns=["text", "aspect", "start", "end"])


def sentence_groups(texts: Iterable[str]) -> Codes:
    """Number the distinct sentences, ignoring case and spacing, and return each text's number.

    The aspects of one sentence are not independent, so they stay on one side of every split.
    """
    return pd.factorize(np.array([" ".join(text.lower().split()) for text in texts], object))[0]


def _require_columns(X: Any) -> None:
    if not isinstance(X, pd.DataFrame):
        raise InputError(f"X must be a DataFrame with text and aspect, not {type(X).__name__}.")
    for name in ("text", "aspect"):
        if name not in X:
            raise InputError(f"X has no column {name!r}.{suggestion(name, map(str, X.columns))}")
    if not len(X):
        raise InputError("X has no rows.")


def _occurrences(text: str, aspect: str) -> Iterator[list[tuple[int, int]]]:
    """Yield the term's spans as a whole word and then anywhere, in its own case and then in any."""
    term = r"\s+".join(map(re.escape, aspect.split()))
    for pattern in (rf"(?<!\w){term}(?!\w)", term):
        for flags in (re.NOFLAG, re.IGNORECASE):
            yield [match.span() for match in re.finditer(pattern, text, flags)]


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else bool(pd.isna(value))


def _whole_number(value: Any, what: str) -> int:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = -1.0
    if number < 0 or not number.is_integer():
        raise InputError(f"the {what} {value!r} is not a whole number from 0.")
    return int(number)


def _plain(words: str) -> list[str]:
    return words.casefold().split()
