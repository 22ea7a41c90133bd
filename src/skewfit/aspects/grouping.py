"""Grouping the aspect terms that mean the same: forms of one word, slips of spelling, and kinds."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

from skewfit.models.aspects.words import stem

_DETERMINERS = {"a", "an", "the", "my", "our", "their", "its", "this"}
_LINKS = {"of", "with", "for", "in", "on", "and", "to"}  # The last word is then not the head.
_COMMONER = 2  # A term joins its last word only if that has this many times its mentions.
_LETTERS_FOR_A_SLIP = 6  # One more letter turns "water" into "waiter".
_LETTERS_FOR_A_WRONG_ONE = 8  # One other letter turns "batter" into "butter".
_LONGEST_SLIP = 30


@lru_cache(2**14)
def term_key(term: str) -> str:
    """Return what all forms of a term share, whatever their case, accents, spacing and ending.

    >>> term_key("the Wait-Staffs") == term_key("waitstaff")
    True
    """
    return stem("".join(_words(term))) or term


def group_terms(counts: Mapping[str, int]) -> dict[str, str]:
    """Return, for each term, the commonest term of its group. No two may share a `term_key`.

    >>> group_terms({"pizza": 9, "ambience": 3, "cheese pizza": 2, "ambiance": 1})
    {'pizza': 'pizza', 'ambience': 'ambience', 'cheese pizza': 'pizza', 'ambiance': 'ambience'}
    """
    groups: dict[str, str] = {}
    by_key: dict[str, str] = {}
    by_shortening: dict[str, list[str]] = defaultdict(list)

    def neighbours(term: str) -> Iterator[str | None]:
        """Yield the commoner terms that this one may mean."""
        key, words = term_key(term), _words(term)
        # The stemmer keeps the s of "menus".
        yield by_key.get(key.removesuffix("s")) or by_key.get(f"{key}s")
        for shortened in _shortenings(term):
            yield from (other for other in by_shortening[shortened] if _is_a_slip(term, other))
        if len(words) > 1 and _LINKS.isdisjoint(words):
            head = by_key.get(term_key(words[-1]))
            yield head if head and counts[head] >= _COMMONER * counts[term] else None

    for term in sorted(counts, key=lambda term: -counts[term]):
        nearest = next(filter(None, neighbours(term)), None)
        groups[term], by_key[term_key(term)] = groups[nearest] if nearest else term, term
        for shortened in _shortenings(term):
            by_shortening[shortened].append(term)
    return groups


def _words(term: str) -> list[str]:
    bare = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", term.casefold()))
    first, *others = re.findall(r"\w+", bare) or [""]
    return others if others and first in _DETERMINERS else [first, *others]


def _shortenings(term: str) -> list[str]:
    """Return a term's letters, whole and without each in turn. Two near spellings share one."""
    letters = "".join(_words(term))
    if not (letters.isalpha() and _LETTERS_FOR_A_SLIP <= len(letters) <= _LONGEST_SLIP):
        return []
    return [letters, *(letters[:i] + letters[i + 1 :] for i in range(1, len(letters)))]


def _is_a_slip(term: str, other: str) -> bool:
    """Return whether two near spellings differ by a letter left out or moved, or are both long."""
    first, second = "".join(_words(term)), "".join(_words(other))
    is_replaced = len(first) == len(second) and sorted(first) != sorted(second)
    return not is_replaced or len(first) >= _LETTERS_FOR_A_WRONG_ONE
