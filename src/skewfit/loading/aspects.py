"""Aspect-sentiment files: SemEval XML, three-line `$T$` files, and tables."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skewfit.errors import InputError, note
from skewfit.io.cells import Table
from skewfit.io.dataset import Dataset, Ids, class_names, no_labels
from skewfit.io.formats import PLACEHOLDER
from skewfit.io.reading import Names, ReadOptions
from skewfit.io.text import content_lines, line_error, read_lines, read_text
from skewfit.models.aspects.mentions import Mention, is_ambiguous, locate, note_ambiguous, to_frame
from skewfit.models.tabular.columns import name_key
from skewfit.table.labels import merge_spellings

_NUMBERED = {"-1": "negative", "0": "neutral", "1": "positive", "+1": "positive"}
_POLARITIES = ("negative", "neutral", "positive", "conflict")
_NO_POLARITY = ("", "?", "nan", "n/a", "#n/a", "<na>")
TEXT_COLUMNS = (
    *("text", "sentence", "review", "review text", "sentence text", "raw text", "tweet"),
    *("comment", "context", "content", "document"),
)
_TERM_COLUMNS = (
    *("aspect", "aspect term", "aspectterm", "aspect-term", "term", "span", "opinion target"),
    *("target term", "target", "entity"),
)
_CLASS_COLUMNS = ("polarity", "sentiment", "label", "class", "aspect polarity", "aspect sentiment")
_START_COLUMNS = ("start", "from", "aspect start", "term start", "span start", "start char")
_END_COLUMNS = ("end", "to", "aspect end", "term end", "span end", "end char")
_TELLING_ROWS = 50


@dataclass(frozen=True, eq=False)
class AspectDataset(Dataset):
    """A file's aspect terms, with the rows that teach where terms are but have no polarity."""

    unrated: pd.DataFrame = field(default_factory=lambda: to_frame([]), repr=False)
    """The terms that are not in X, and with an empty aspect the sentences that have none."""

    @property
    def terms(self) -> pd.DataFrame:
        """All the sentences and all their terms, as `AspectExtractor` learns from them."""
        return pd.concat([self.X, self.unrated], ignore_index=True) if len(self.unrated) else self.X

    def take(self, rows: NDArray[np.intp]) -> Dataset:
        """Return the rows at these positions, with their share of the unrated rows.

        An unrated row goes where its sentence does. Other sentences are dealt out evenly.
        """
        taken, texts = super().take(rows), self.unrated["text"]
        is_apart = ~texts.isin(self.X["text"]).to_numpy()
        codes, sentences = texts[is_apart].factorize()
        kept = texts.isin(taken.X["text"]).to_numpy(copy=True)
        kept[is_apart] = np.isin(codes * len(self.y) // max(len(sentences), 1), rows)
        return replace(taken, unrated=self.unrated[kept])  # type: ignore[call-arg]


class _Row(NamedTuple):
    """One term as the file gives it. A three-line sentence that lacks its `$T$` has no text."""

    line: int
    text: str | None
    aspect: str | None
    start: Any
    end: Any
    polarity: str | None
    ordinal: Any = None
    id: str = ""

    @property
    def is_bare(self) -> bool:
        """Whether it only says that its sentence has no term."""
        has_polarity = (self.polarity or "").strip().lower() not in _NO_POLARITY
        return self.text is not None and self.aspect == "" and not has_polarity


def read_semeval(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    """Read the XML of SemEval 2014, 2015 or 2016."""
    return _blocks(path, _semeval(path, read_text(path, options.encoding)), options, "id")


def unmarked_sentences(path: Path, options: ReadOptions) -> list[tuple[str, str]]:
    """Return the id and text of each sentence of SemEval XML, or nothing if it marks any term."""
    rows = _semeval(path, read_text(path, options.encoding))
    return [(row.id, row.text or "") for row in rows] if all(row.is_bare for row in rows) else []


def read_three_lines(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    """Read a file that has a sentence with `$T$`, its term and its polarity on three lines."""
    lines = list(content_lines(read_lines(path, options.encoding), "\0"))
    return _blocks(path, _three_lines(path, lines, options.labelled), options, None)


def has_aspects(table: Table) -> bool:
    """Return whether a table has `text` and `aspect`, or their like beside a polarity."""
    if None not in (table.column("text"), table.column("aspect")):
        return True
    texts, terms = _possible_texts(table), _found(table, _TERM_COLUMNS)
    return bool(_found(table, _CLASS_COLUMNS) and _telling_pair(table, texts, terms))


def names_terms(table: Table, options: ReadOptions) -> bool:
    """Return whether a table has a column of aspect terms, with or without their polarity."""
    texts = _found(table, options.text) or _possible_texts(table)
    is_named = options.aspect or _found(table, ["aspect", "aspect term"])
    return bool(is_named or _telling_pair(table, texts, _found(table, _TERM_COLUMNS)))


def read_aspect_table(table: Table, options: ReadOptions) -> Iterator[Dataset]:
    """Read a table with a row for each term."""
    header, like = Names(table.path, table.names), options.like
    table.refuse_repeats(table.names)
    text, aspect = _text_and_term(table, header, options)
    polarity = next((i for i in _found(table, _CLASS_COLUMNS) if i not in (text, aspect)), None)
    if options.labels is not None:
        polarity, *others = header.labels(options.labels)
        if others:
            raise InputError(f"{table.path}: an aspect has one class, so name one label column.")
    if polarity is None and options.labelled:
        cause = f"no column is one of {', '.join(_CLASS_COLUMNS[:4])}. Name it with --labels."
        raise table.error(table.header_line, cause)
    identity = table.column((like and like.id_name) or "id", "id")
    identity = header.require(options.id, "the id column") if options.id else identity
    columns = [text, aspect, table.column(*_START_COLUMNS), table.column(*_END_COLUMNS), polarity]
    rows = _table_rows(table, [*columns, table.column("ordinal"), identity])
    id_name = None if identity is None else table.names[identity]
    return _blocks(table.path, rows, options, id_name, table)


def _text_and_term(table: Table, header: Names, options: ReadOptions) -> tuple[int, int]:
    """Return the columns of the sentences and of the terms: as named, or by their usual names."""
    if len(options.text) > 1:
        raise InputError(f"{table.path}: an aspect has one sentence, so name one text column.")
    texts = [header.require(name, "the text column") for name in options.text]
    terms = [header.require(options.aspect, "the aspect column")] if options.aspect else []
    texts = texts or _found(table, ["text"])
    terms = terms or _found(table, ["aspect"])
    if texts and terms:
        return texts[0], terms[0]
    texts, terms = texts or _possible_texts(table), terms or _found(table, _TERM_COLUMNS)
    pair = _telling_pair(table, texts, terms)
    is_named = options.text or _found(table, TEXT_COLUMNS)
    for found, name in ((terms, "aspect"), (pair or is_named, "text")):
        if not found:
            raise InputError(f"{table.path} lacks a column: {name!r}. Name it with --{name}.")
    text, term = pair or (texts[0], terms[0])
    note(
        f"{table.path}: took the column {table.names[text]!r} for the sentences, and "
        f"{table.names[term]!r} for their aspect terms. --text and --aspect name others, and "
        "--task multiclass reads a plain table."
    )
    return text, term


def _found(table: Table, names: Iterable[str]) -> list[int]:
    return [column for column in map(table.column, names) if column is not None]


def _possible_texts(table: Table) -> list[int]:
    """Return the columns with a usual name for sentences, and beside `aspect` all others too."""
    named = _found(table, TEXT_COLUMNS)
    others = range(len(table.names)) if _found(table, ["aspect", "aspect term"]) else ()
    return list(dict.fromkeys([*named, *others]))


def _telling_pair(table: Table, texts: list[int], terms: list[int]) -> tuple[int, int] | None:
    """Return the first two columns of which one has words that stand in the other's text.

    A name alone does not tell: `target` is usually the class, and `term` may be a loan's.
    """
    rows = [cells for _, cells in islice(table.rows(), _TELLING_ROWS)] if texts and terms else []
    for text, term in product(texts, terms):
        pairs = [(name_key(cells[text]), name_key(cells[term])) for cells in rows]
        inside = [
            part in whole and part != whole and any(map(str.isalpha, part))
            for whole, part in pairs
            if part not in ("", "null")
        ]
        if 2 * sum(inside) > len(inside):
            return text, term
    return None


def _table_rows(table: Table, columns: Sequence[int | None]) -> Iterator[_Row]:
    for line, cells in table.rows():
        text, aspect, start, end, polarity, ordinal, name = (
            "" if column is None else cells[column] for column in columns
        )
        # The offsets of a padded cell may count from its first word.
        if re.fullmatch(r"\s*\d{1,9}\s*", start) and not text.startswith(
            aspect.strip(), int(start)
        ):
            text = text.strip()
        yield _Row(line, text, aspect.strip(), start, end, polarity, ordinal, name.strip())


def _blocks(
    path: Path,
    rows: Iterable[_Row],
    options: ReadOptions,
    id_name: str | None,
    table: Table | None = None,
) -> Iterator[Dataset]:
    """Yield the rows that can be used, and then say how many were left out, and why."""
    error = table.error if table else partial(line_error, path)
    dropped: Counter[str] = Counter()
    first_fault, n_faults, n_kept, n_ambiguous = None, 0, 0, 0
    for block in options.blocks(rows, lambda row: len(row.text or "")):
        mentions, kept, unrated = [], [], []
        for row in block:
            if why := _why_left_out(row, options.labelled):
                unrated += _unrated(row)
                if table or not row.is_bare:  # In XML, a sentence is no row.
                    dropped[why] += 1
                if why.startswith("with no") and not row.is_bare:
                    first_fault, n_faults = first_fault or (row.line, why), n_faults + 1
                continue
            try:
                mentions.append(locate(row.text, row.aspect, row.start, row.end, row.ordinal))
            except InputError as cause:
                raise error(row.line, str(cause)) from None
            n_ambiguous += is_ambiguous(str(row.text), str(row.aspect), row.start, row.ordinal)
            kept.append(row)
        if n_kept := n_kept + len(kept):
            if n_faults > n_kept:
                break
            if kept:
                data = _dataset(path, to_frame(mentions), kept, options, id_name)
                yield replace(data, unrated=to_frame(unrated))
    if first_fault and n_faults > n_kept:
        line, why = first_fault
        raise error(line, f"most rows cannot be used, starting with this one {why}.")
    if not n_kept:
        raise InputError(f"{path} has no aspect term{' with a polarity' * bool(dropped)}.")
    if dropped:
        counts = " and ".join(f"{count:,} row(s) {why}" for why, count in dropped.items())
        note(f"{path}: left out {counts}.")
    note_ambiguous(path, n_ambiguous)


def _why_left_out(row: _Row, labelled: bool) -> str | None:
    """Return why a row cannot be used, if so. A reason that starts "with no" is a fault."""
    polarity = (row.polarity or "").strip().lower()
    if row.text is None:
        return f"with no {PLACEHOLDER} in the sentence"
    if row.aspect in (None, "NULL"):
        return "with a NULL target"
    if not row.aspect:
        return "with no aspect term"
    if labelled and polarity == "conflict":
        return "labelled conflict"
    return "with no polarity" if labelled and polarity in _NO_POLARITY else None


def _unrated(row: _Row) -> list[Mention]:
    """Return the term of a row that is left out, or an empty one if its sentence has none."""
    if row.text and (row.is_bare or row.aspect == "NULL"):
        return [Mention(row.text, 0, 0)]
    with suppress(InputError):
        return [locate(row.text, row.aspect, row.start, row.end, row.ordinal)]
    return []


def _dataset(
    path: Path, X: Any, rows: list[_Row], options: ReadOptions, id_name: str | None
) -> AspectDataset:
    y = no_labels(len(rows))
    if options.labelled:
        classes = [str(row.polarity).strip() for row in rows]
        classes = [name.lower() if name.lower() in _POLARITIES else name for name in classes]
        merged = merge_spellings(f"{path}, polarity", Counter(classes), options)
        y = np.array([merged[name] for name in classes])
    names = np.array([row.id for row in rows], dtype=object)
    ids = Ids(id_name, names) if id_name and any(names) else None
    return AspectDataset(X, y, "aspects", list(X.columns), class_names(y), ids)


def _is_polarity(line: str) -> bool:
    return line in _NUMBERED or line.lower() in _POLARITIES


def _three_lines(path: Path, lines: list[tuple[int, str]], labelled: bool) -> Iterator[_Row]:
    # Rows that are only to be predicted may leave out their third lines.
    places = [index for index, (_, line) in enumerate(lines) if PLACEHOLDER in line]
    in_pairs = len(lines) == 2 or any(index % 3 for index in places)
    step = 2 if not labelled and in_pairs and not any(index % 2 for index in places) else 3
    for first in range(0, len(lines), step):
        (number, sentence), *rest = lines[first : first + step]
        if PLACEHOLDER not in sentence and any(PLACEHOLDER in line for _, line in rest):
            raise line_error(path, number, f"expected a sentence with {PLACEHOLDER}.")
        if len(rest) < step - 1:
            raise line_error(path, number, "the file is cut off before this sentence's polarity.")
        (_, aspect), (last, polarity) = rest[0], rest[-1]
        if labelled and not _is_polarity(polarity):
            raise line_error(path, last, f"expected -1, 0, 1 or a polarity, not {polarity[:40]!r}.")
        start = sentence.find(PLACEHOLDER)
        whole = sentence.replace(PLACEHOLDER, aspect) if start >= 0 else None
        yield _Row(number, whole, aspect, start, None, _NUMBERED.get(polarity, polarity))


def _semeval(path: Path, text: str) -> list[_Row]:
    from defusedxml import DefusedXmlException, sax

    handler = _SemevalHandler()
    # The text is decoded already, so the encoding that it declares no longer holds.
    body = re.sub(r"\A(\s*)<\?xml[^>]*\?>", r"\1", text)
    try:
        sax.parseString(body.encode(), handler)
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities, which are refused as unsafe.") from None
    except SAXParseException as error:
        cause = f"the XML is broken or cut off: {error.getMessage()}."
        raise line_error(path, error.getLineNumber() or 1, cause) from None
    return handler.rows


class _SemevalHandler(ContentHandler):
    """Gathers the terms: `aspectTerm term=` in 2014, and `Opinion target=` in 2015 and 2016."""

    _locator: Any

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[_Row] = []
        self._pending: list[_Row] = []
        self._pieces: list[str] = []
        self._in_text, self._sentence = False, ""

    def startElement(self, name: str, attrs: Any) -> None:
        self._in_text = name == "text"
        if name == "sentence":
            self._pending, self._pieces, self._sentence = [], [], attrs.get("id", "")
        elif name in ("aspectTerm", "Opinion"):
            term = attrs.get("term" if name == "aspectTerm" else "target")
            rest = map(attrs.get, ("from", "to", "polarity"))
            self._pending.append(_Row(self._locator.getLineNumber(), "", term, *rest))

    def characters(self, content: str) -> None:
        if self._in_text:
            self._pieces.append(content)

    def endElement(self, name: str) -> None:
        self._in_text = False
        if name == "sentence":
            text = "".join(self._pieces)
            bare = _Row(self._locator.getLineNumber(), "", "", None, None, None)
            rows = self._pending or [bare]
            self.rows += [row._replace(text=text, id=self._sentence) for row in rows]
            self._pending = []
