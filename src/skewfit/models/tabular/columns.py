"""The typed columns of a table. Each holds its conventions, and turns cells into features."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from skewfit.models.arrays import dense, side_by_side
from skewfit.models.tabular.tfidf import count_ngrams, count_tokens, tf_idf

IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_UNSPACED = rf"{IDEOGRAPHS}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}"
TRUE, FALSE = ("true", "yes", "t", "y"), ("false", "no", "f", "n")
_TRUTHS = dict.fromkeys((*TRUE, "1"), True) | dict.fromkeys((*FALSE, "0"), False)
DATE_PARTS = ("date", "month", "day", "weekday", "hour")
_WIDEST_DENSE = 256
_FEW_ENTRIES = 2**12  # Fewer are quicker to write out than to store sparsely.


def name_key(name: str) -> str:
    """Return what all spellings of one class, category or id have in common.

    Letter case, Unicode form and spacing do not count, and nor do zeros after a whole number.
    """
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    key = key[2:-1] if key.startswith('="') and key.endswith('"') else key
    whole = re.fullmatch(r"\+?(-?(?:0|[1-9]\d*))(?:\.0*|,00?)?", key)
    return whole[1] if whole else key


def flag_spellings(names: Sequence[str]) -> dict[str, str]:
    """Map every `name_key` for true or false to one of these names, if they have one of each."""
    flags = [(_TRUTHS[key], name) for name in names if (key := name_key(name)) in _TRUTHS]
    if sorted(truth for truth, _ in flags) != [False, True]:
        return {}
    return {key: dict(flags)[truth] for key, truth in _TRUTHS.items()}


@cache
def _tokeniser(name: str) -> Any:
    """Return the pattern of a word."""
    import regex

    if name == "letters":  # Version 1 of the model file: runs of letters and digits.
        return re.compile(rf"[{IDEOGRAPHS}]|[^\W{IDEOGRAPHS}]{{2,}}")
    # A word with its vowel signs, an emoji, or one syllable of a script that has no spaces.
    return regex.compile(
        rf"(?V1)[\w--[{_UNSPACED}\ufe0f\u200d]]{{2,}}|[{_UNSPACED}]\p{{M}}*"
        r"|[\p{Extended_Pictographic}--[©®™]]"
    )


def moments_of(days: NDArray[np.float64]) -> pd.DatetimeIndex:
    """Return days since 1970 as moments, to the second."""
    return pd.DatetimeIndex((days * 86_400).round().astype("datetime64[s]"))


@dataclass(frozen=True)
class Number:
    """A column that is one feature."""

    name: str
    is_flag: bool = False
    """Whether it is written as true and false, or yes and no."""
    decimal_mark: str | None = None
    """What training wrote. It decides a number such as 2.900, if nothing in the new rows does."""
    unit: str | None = ""
    """Such as kg, % or $. Times are in "s". A model file before version 3 has None."""
    has_words: bool = False
    """Whether training had bands or words among the numbers, so that a new word is no fault."""

    @property
    def feature_names(self) -> Sequence[str]:
        return [self.name]

    @property
    def width(self) -> int:
        return 1

    def transform(self, cells: Any) -> Any:
        return np.asarray(cells, np.float64)[:, None]


@dataclass(frozen=True)
class Category:
    """A one-hot column. A missing or unknown value is all zeros."""

    name: str
    values: Sequence[str] = ()
    fill: str = ""
    """What a missing value is instead: one such as NA, or before version 3 the commonest."""
    exact: bool = False
    """Whether a cell must be spelt as its value is, and not merely have the same `name_key`."""

    @property
    def feature_names(self) -> Sequence[str]:
        return [f"{self.name}={value}" for value in self.values]

    @property
    def width(self) -> int:
        return len(self.values)

    def positions(self, cells: Any) -> NDArray[np.intp]:
        """Return each cell's place among the values, or -1."""
        codes, distinct = pd.factorize(cells)  # A missing value's code is -1.
        return np.array([*map(self._position, [*distinct.tolist(), self.fill])])[codes]

    def transform(self, cells: Any) -> Any:
        columns = self.positions(cells)
        if len(cells) * self.width <= _FEW_ENTRIES:
            return (columns[:, None] == np.arange(self.width)) * 1.0
        rows = np.flatnonzero(columns >= 0)
        places = rows.astype(np.int32), columns[rows].astype(np.int32)
        return sparse.csr_array((np.ones(len(rows)), places), (len(cells), self.width))

    def _position(self, cell: str) -> int:
        if cell in self._by_spelling:
            return self._by_spelling[cell]
        return -1 if self.exact or not cell else self._by_key.get(name_key(cell), -1)

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        return {value: place for place, value in enumerate(self.values)}

    @cached_property
    def _by_key(self) -> dict[str, int]:
        """A code such as 02134 is also found as 2134, which pandas and spreadsheets make of it."""
        keys = {name_key(value): place for value, place in self._by_spelling.items()}
        bare = {key: key.lstrip("0") or "0" for key in keys if key.isdecimal()}
        counts = Counter(bare.values())
        codes = {code: keys[key] for key, code in bare.items() if counts[code] == 1}
        flags = {key: self._by_spelling[name] for key, name in flag_spellings(self.values).items()}
        return flags | codes | keys


@dataclass(frozen=True)
class Date:
    """A column of moments, given as days since 1970, whose features are some of `DATE_PARTS`."""

    name: str
    parts: Sequence[str] = ()
    day_first: bool | None = None
    """Whether 03/04/24 is in April, or None if training had no date of that form."""
    last_year: int = 2075
    """The latest that a year of two digits can be."""
    zone: str = ""
    """The time zone whose clocks the moments are by, if training named any."""

    @property
    def feature_names(self) -> Sequence[str]:
        return [f"{self.name}: {part}" for part in self.parts]

    @property
    def width(self) -> int:
        return len(self.parts)

    def transform(self, cells: Any) -> Any:
        moments = moments_of(np.asarray(cells, np.float64))
        every = (cells, moments.month, moments.day, moments.day_of_week, moments.hour)
        columns = [every[DATE_PARTS.index(part)] for part in self.parts]
        return np.array(columns, dtype=np.float64).reshape(-1, len(cells)).T


@dataclass(frozen=True, eq=False)
class Text:
    """Free text, as up to three blocks of features, each of unit length in every row.

    They are TF-IDF of words and word pairs, TF-IDF of character n-grams within words, and a frozen
    sentence encoder's embedding. TF-IDF takes the logarithm of a count.
    """

    name: str
    terms: Sequence[str] = ()
    idf: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    tokeniser: str = "unicode"
    ngrams: Sequence[str] = ()
    ngram_idf: NDArray[np.float64] | None = None
    encoder: str | None = None
    encoder_width: int = 0

    @property
    def feature_names(self) -> Sequence[str]:
        return [
            *(f"{self.name}: {term}" for term in self.terms),
            *(f"{self.name}: '{ngram}'" for ngram in self.ngrams),
            *(f"{self.name}: embedding {number}" for number in range(self.encoder_width)),
        ]

    @property
    def width(self) -> int:
        return len(self.terms) + len(self.ngrams) + self.encoder_width

    def terms_in(self, text: str) -> list[str]:
        """Return a text's words and word pairs, in lower case."""
        words = self.words_in(text)
        return [*words, *map(" ".join, pairwise(words))]

    def words_in(self, text: str) -> list[str]:
        """Return a text's words, in lower case."""
        text = unicodedata.normalize("NFC", text) if self.tokeniser == "unicode" else text
        return _tokeniser(self.tokeniser).findall(text.lower())

    def without(self, word: str, text: str) -> str:
        """Return a text with one of its words left out, wherever it occurs."""
        return _tokeniser(self.tokeniser).sub(lambda at: at[0] * (at[0].lower() != word), text)

    def transform(self, cells: Any) -> Any:
        texts, (terms, ngrams) = cells.tolist(), self.vocabularies
        blocks = [tf_idf(count_tokens(map(self.terms_in, texts), terms), self.idf)]
        if self.ngram_idf is not None:
            blocks.append(tf_idf(count_ngrams(texts, ngrams), self.ngram_idf))
        return self.with_embeddings(texts, blocks)

    def with_embeddings(self, texts: list[str], blocks: list[Any]) -> Any:
        """Join the blocks of TF-IDF, and the texts' embeddings if there is an encoder."""
        if self.encoder:
            from skewfit.models.networks.sentences import embed  # It imports torch.

            blocks = [*blocks, embed(self.encoder, texts)]
        return side_by_side(blocks)

    @cached_property
    def vocabularies(self) -> list[dict[str, int]]:
        """The position of each term, and of each n-gram."""
        return [
            {token: i for i, token in enumerate(tokens)} for tokens in (self.terms, self.ngrams)
        ]


Column = Number | Category | Date | Text


@dataclass(frozen=True)
class Layout:
    """What each column of a table is taken for. A reader gives the kinds, and fitting the rest."""

    columns: Sequence[Column]
    label_columns: Sequence[str] = ()

    @cached_property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names]

    @property
    def has_text(self) -> bool:
        return bool(self.names_of(Text))

    @property
    def verbatim_columns(self) -> list[str]:
        """The names of the columns whose cells must be read exactly as they are written."""
        return [*self.label_columns, *self.names_of(Category), *self.names_of(Text)]

    def names_of(self, kind: type) -> list[str]:
        """Return the names of the columns of one kind."""
        return [column.name for column in self.columns if isinstance(column, kind)]

    def positions(self) -> Iterator[tuple[Column, NDArray[np.intp]]]:
        """Yield each column with the positions of its features."""
        end = 0
        for column in self.columns:
            yield column, np.arange(end, end := end + column.width)

    def transform(self, cells: Any) -> Any:
        """Return the features of columns that are given by name, with NaN for a missing number."""
        return self.joined([column.transform(cells[column.name]) for column in self.columns])

    def joined(self, blocks: list[Any]) -> Any:
        """Put the columns' features side by side. Text or many categories make them sparse."""
        if not self._is_sparse:
            # Stacked as rows, since copying a column into a row-major matrix is much slower.
            return np.concatenate([dense(block).T for block in blocks]).T
        runs = groupby(blocks, sparse.issparse)
        return side_by_side(
            [b for kind, run in runs for b in (run if kind else [np.hstack([*run])])]
        )

    @cached_property
    def _is_sparse(self) -> bool:
        n_values = sum(column.width for column in self.columns if isinstance(column, Category))
        return n_values > _WIDEST_DENSE or self.has_text
