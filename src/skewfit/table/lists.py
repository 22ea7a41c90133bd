"""The items of a column of lists, however a language or a tool has printed them."""

import ast
import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

Key = Callable[[str], str]

_CALL = re.compile(
    r"(?:\w+\.)?(?:c|list|tuple|set|frozenset|array|tensor|wrappedarray|arrayseq|seq|vector)"
    r"(\(.*\)|\[.*\])|character(\()0\)",
    re.IGNORECASE | re.DOTALL,
)
_WRAPPED = re.compile(r"\(([\[{].*[\]}])(?:,\s*\w+=[^=]*)*\)", re.DOTALL)
_SCALAR = re.compile(r"\b(?:np|numpy)\.\w+\(('[^']*'|\"[^\"]*\"|[^()]*)\)")
_BETWEEN_STRINGS = re.compile(r"""(?<=[^\s,]['"])[\s;|]+(?=['"])""")  # NumPy prints no commas.
_QUOTES = "'\"\u2018\u2019\u201c\u201d"
_ENTITY = re.compile(r"(&(?:amp|lt|gt|quot|apos|nbsp|[a-zA-Z](?:acute|grave|uml)|#x?\w{1,6}));")
_ANGLED = re.compile(r"(?:<[^<>]+>\s*)+")
_NUMBERS = re.compile(r"\s*(?:(?:[-+]?[\d.]+(?:e[-+]?\d+)?|true|false)(?:\s+|$))*+", re.IGNORECASE)
_NULLS = ("", "None", "null", "NULL", "nan", "NaN")
_HELD = "\x00"  # Stands in for the semicolon of an HTML entity while a value is split.

_STRONG, _COMMA, _SPACE, _NEVER = r"[;|\uff1b]", r"[;|\uff1b,\uff0c\u3001\n]", r"\s+", "(?!)"
_WEAK = (_SPACE, "/", r"\+", "&", "::?", "#")


class Lists(NamedTuple):
    items: list[list[str]]
    """The items of each value."""
    is_guess: bool = False
    """Whether the values might as well have been meant whole."""


def split_lists(
    values: Sequence[str], key: Key, *, known: Collection[str], is_expected: bool, is_asked: bool
) -> Lists | None:
    """Return the items of a column's distinct values, or None if the values are not lists.

    `known` has the labels of the training data, if there is any. With `is_expected` the column's
    name or the task suggests lists, and with `is_asked` the user has said so.
    """
    insides = list(map(_inside, values))
    if _are_bracketed(values, insides, key, is_expected):
        return _split_bracketed(values, insides, key, known)
    if all(_is_quoted(value) and value[-1] in _QUOTES for value in values if value):
        quoted = list(map(_quoted_items, values))
        if max(map(len, quoted)) > 1:
            return Lists(quoted)
    return _split_plain(values, key, known, is_expected, is_asked)


def has_separator(value: str) -> bool:
    """Return whether a value has a semicolon or a bar that is no part of an HTML entity."""
    return len(_split(value, _STRONG)) > 1


def _inside(value: str) -> str | None:
    """Return what a value has between its brackets, or None if it has none around it."""
    if call := _CALL.fullmatch(value):
        value = call[1] or "()"
        value = wrapped[1] if (wrapped := _WRAPPED.fullmatch(value)) else value
    elif _ANGLED.fullmatch(value):
        return "|".join(re.findall("<([^<>]+)>", value))
    return _SCALAR.sub(r"\1", value[1:-1]) if value[:1] + value[-1:] in ("[]", "()", "{}") else None


def _are_bracketed(
    values: Sequence[str], insides: Sequence[str | None], key: Key, is_expected: bool
) -> bool:
    """Tell lists from classes such as "[deleted]", "(none)" or the interval "[0, 10]"."""
    pairs = list(zip(values, insides, strict=True))
    bracketed = [(value, inside) for value, inside in pairs if inside is not None]
    bare = {key(value) for value, inside in pairs if inside is None and value}
    if not bracketed:
        return False
    if not bare:
        return is_expected or any(v[0] == "[" or re.search("[,;|'\" ]|^$", i) for v, i in bracketed)
    parts = (part for _, inside in bracketed for part in _split(inside, _COMMA))
    is_plain_list = any(_is_quoted(inside) or not inside.strip() for _, inside in bracketed)
    return is_plain_list or not bare.isdisjoint(map(key, parts))


def _split_bracketed(
    values: Sequence[str], insides: Sequence[str | None], key: Key, known: Collection[str]
) -> Lists:
    unquoted = [inside.strip() for inside in insides if inside and not _is_quoted(inside)]
    if any(re.search(r"[,;|]", inside) for inside in unquoted):
        separator = _COMMA
    elif all(map(_NUMBERS.fullmatch, unquoted)):
        separator = _SPACE  # As NumPy prints.
    elif known:
        separator = _best_for(unquoted, key, known, (_COMMA, _SPACE))
    else:
        separator = _SPACE if _are_words_listed(unquoted, _SPACE, key) else _COMMA
    items = []
    for value, inside in zip(values, insides, strict=True):
        if inside is None:
            items.append([value] if value else [])
        elif _is_quoted(inside):
            items.append(_quoted_items(inside))
        else:
            items.append([item for item in _split(inside, separator) if item not in _NULLS])
    return Lists(items)


def _is_quoted(text: str) -> bool:
    return bool(re.search(f"(^|,)\\s*u?[{_QUOTES}].*[{_QUOTES}]", text, re.DOTALL))


def _quoted_items(text: str) -> list[str]:
    """Return the items of a list with its brackets removed. A mapping gives its true keys."""
    text = _BETWEEN_STRINGS.sub(",", text)
    for parse, form in product((json.loads, ast.literal_eval), ("[%s]", "{%s}")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found = parse(form % text)
            items = filter(found.get, found) if isinstance(found, dict) else found
            return [name for item in items if item is not None and (name := str(item).strip())]
    # PostgreSQL quotes only some items, and a word processor curls the quotation marks.
    cells = next(csv.reader([" ".join(text.split())], skipinitialspace=True, escapechar="\\"))
    return [cell.strip(f" {_QUOTES}") for cell in cells if cell not in _NULLS]


def _split_plain(
    values: Sequence[str], key: Key, known: Collection[str], is_expected: bool, is_asked: bool
) -> Lists | None:
    def by(separator: str, is_guess: bool = False) -> Lists:
        return Lists([_split(value, separator) for value in values], is_guess)

    def has(separator: str) -> bool:
        return any(len(_split(value, separator)) > 1 for value in values)

    for separator in (_COMMA, _SPACE):
        if _are_flags((lists := by(separator)).items):
            return lists
    if known:
        return by(_best_for(values, key, known, (_STRONG, _COMMA, *_WEAK)))
    if all(value[:1] + value[-1:] in ("", "||", ";;") for value in values) and any(values):
        return by(_STRONG)
    alone = set(map(key, values))
    for separator in (_STRONG, _COMMA):
        if has(separator):
            lists = by(separator)
            parts = Counter(key(item) for some in lists.items if len(some) > 1 for item in some)
            if is_expected:
                return lists
            if n_alone := len(alone.intersection(parts)):
                are_few = 2 * n_alone <= len(parts) and len(values) > 2
                return by(separator, separator == _COMMA and are_few)
            # A semicolon or a bar is seldom part of a name, so it is enough that the parts recur.
            is_list = separator == _STRONG and max(parts.values()) > 1
            return by(separator, True) if is_list else None
    if is_asked and has(_SPACE):
        return by(_SPACE, not _are_words_listed(values, _SPACE, key))
    for separator in _WEAK:
        if has(separator) and _are_words_listed(values, separator, key):
            return by(separator, True)
    return by(_STRONG) if is_asked or (is_expected and "" in values) else None


def _are_flags(lists: Sequence[Sequence[str]]) -> bool:
    lengths = {len(items) for items in lists if items}
    flags = {item for items in lists for item in items} <= {"0", "1"}
    return flags and len(lengths) == 1 and min(lengths) > 2


def _are_words_listed(values: Sequence[str], separator: str, key: Key) -> bool:
    """Return whether the words also stand alone, or combine as freely as only a list's do."""
    lists = [list(map(key, _split(value, separator))) for value in values]
    alone = {words[0] for words in lists if len(words) == 1}
    several = [words for words in lists if len(words) > 1]
    if 2 * sum(map(alone.issuperset, several)) > len(several):
        return True
    vocabulary = {word for words in lists for word in words}
    lengths = {len(words) for words in lists} - {0}
    return len(lengths) > 2 and len(lists) > 1.5 * len(vocabulary)


def _best_for(
    values: Sequence[str], key: Key, known: Collection[str], separators: Sequence[str]
) -> str:
    """Return the first separator that finds the most known labels, and cuts none of them."""
    keys = set(map(key, known))
    safe = [mark for mark in separators if all(len(_split(name, mark)) < 2 for name in known)]

    def n_read(separator: str) -> int:
        lists = (list(map(key, _split(value, separator))) for value in values)
        # A space may be part of a new label, unless every word is a known one.
        if separator in _WEAK:
            return sum(len(items) for items in lists if keys.issuperset(items))
        return sum(item in keys for items in lists for item in items)

    return max(safe, key=n_read, default=_NEVER)


def _split(value: str, separator: str) -> list[str]:
    parts = re.split(separator, _ENTITY.sub(rf"\1{_HELD}", value) if "&" in value else value)
    return [item for part in parts if (item := part.replace(_HELD, ";").strip())]
