"""The syntax of ARFF and of its dialect KEEL: quoting, the header above @data, and the rows."""

import math
import operator
import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from skewfit.errors import InputError, note
from skewfit.io.text import line_error
from skewfit.models.tabular.columns import name_key

Kind = Literal["numeric", "nominal", "string", "date", "unknown"]

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# An apostrophe inside a bare word, as in don't, opens no quotation.
_FIELD = re.compile(rf"""((?:{_QUOTED}|[^,%'"]|(?<=\w)')*+)(,|%.*|$)""")
_WHOLE_TOKEN = re.compile(r"""[^\s'"%\\](?:[^'"%\\]*[^\s'"%\\])?""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_MISSING = ("?", "<null>")
_KEYWORD = re.compile(r"@(relation|attribute|input|output|data)(?:(?<=put)s)?\s*(.*)", re.I)
_NAME_AND_TYPE = re.compile(rf"({_QUOTED}|[^\s{{]++)\s*(.+)")
_SPACED_NAME_AND_TYPE = re.compile(r"([^'\"{%]*?\S)\s+(\{.*|(?:numeric|real|integer)\b.*)", re.I)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("numeric", "real", "integer", "int", "float", "double"), "numeric"),
    "": "numeric",  # KEEL's range with no type before it.
    "string": "string",
    "date": "date",
}


class Attribute(NamedTuple):
    """One column's declaration."""

    name: str
    kind: Kind
    values: tuple[str, ...] = ()

    @property
    def is_text(self) -> bool:
        """Whether its values are neither numbers nor declared."""
        return self.kind not in ("numeric", "nominal")


class Header(NamedTuple):
    """All that stands above @data. Only KEEL has inputs and outputs."""

    relation: str
    attributes: list[Attribute]
    inputs: list[str]
    outputs: list[str]


class ArffRows(NamedTuple):
    """Rows as numbers: a nominal value or a string is its position in a list, and ? is NaN."""

    codes: Any
    """Sparse, by column, if any row was sparse."""
    lines: Sequence[int]
    strings: list[str]
    """What the codes of the text attributes that were kept stand for."""


def read_header(path: Path, lines: Iterator[tuple[int, str]]) -> Header:
    """Read the declarations, and leave `lines` at the first row."""
    relation = ""
    attributes: dict[str, Attribute] = {}
    roles: dict[str, list[str]] = {"input": [], "output": []}
    for number, line in lines:
        match = _KEYWORD.fullmatch(line)
        keyword, rest = (match[1].lower(), match[2]) if match else ("", "")
        try:
            if keyword == "relation":
                relation = _unquote(rest)
            elif keyword == "attribute":
                attribute = _attribute(rest)
                if attributes.setdefault(attribute.name, attribute) is not attribute:
                    raise ValueError(f"{attribute.name!r} is declared twice.")
            elif keyword in roles:
                roles[keyword] += [_unquote(name) for name in _split_commas(rest) if name]
            elif keyword == "data" and attributes:
                if "," in rest.partition("%")[0]:
                    raise ValueError("the first row must start on a line of its own.")
                return Header(relation, list(attributes.values()), *roles.values())
            else:
                expected = "@attribute or @data" if attributes else "@relation or @attribute"
                raise ValueError(f"expected {expected}, but found {line[:40]!r}.")
        except ValueError as error:
            raise line_error(path, number, str(error)) from None
    raise InputError(f"{path} has a header only: it ends before any @data line.")


def read_rows(
    path: Path,
    lines: Iterable[tuple[int, str]],
    attributes: list[Attribute],
    kept: Collection[int | None],
    exact_names: bool,
) -> ArffRows:
    """Read dense or sparse rows. Of the text attributes, only those in `kept` are stored."""
    parser = _RowParser(attributes, kept, exact_names)
    values, indices = array("d"), array("i")
    ends, line_numbers = [0], []
    every_index = array("i", range(len(attributes)))
    any_sparse = False
    for number, line in lines:
        try:
            if line[0] == "{":
                any_sparse = True
                row_indices, row = parser.sparse(line)
                indices.fromlist(row_indices)
            else:
                row = parser.dense(line)
                indices.extend(every_index)
        except ValueError as error:
            raise line_error(path, number, str(error)) from None
        values.fromlist(row)
        ends.append(len(values))
        line_numbers.append(number)
    for name, count in parser.respelt.items():
        message = f"took {{count}} value(s) of {name!r} for declared ones that are spelt otherwise"
        note(f"{path}: {message}.", count)

    shape, strings = (len(line_numbers), len(attributes)), list(parser.strings)
    if not any_sparse:
        return ArffRows(np.asarray(values).reshape(shape), line_numbers, strings)
    matrix = sparse.csr_array((values, indices, np.array(ends, dtype=np.int32)), shape=shape)
    matrix.eliminate_zeros()
    return ArffRows(matrix.tocsc(), line_numbers, strings)


def _attribute(declaration: str) -> Attribute:
    if not (match := _NAME_AND_TYPE.fullmatch(declaration)):
        raise ValueError("an attribute needs a name and a type.")
    if match[2][0] != "{" and _type_word(match[2]) not in _KINDS:
        match = _SPACED_NAME_AND_TYPE.fullmatch(declaration) or match
    name, kind = _unquote(match[1]), match[2]
    if kind.startswith("{"):
        *values, last = _split_commas(kind[1:])
        if not last.endswith("}"):
            raise ValueError(f"the values of {name!r} have no closing brace.")
        values = [*values, last[:-1].strip()] if values else _split_spaces(last[:-1].strip())
        return Attribute(name, "nominal", tuple(dict.fromkeys(map(_unquote, values))))
    if kind.startswith("%") or _type_word(kind) == "relational":
        raise ValueError(f"{name!r} has the type {kind!r}, not numeric, nominal, string or date.")
    return Attribute(name, _KINDS.get(_type_word(kind), "unknown"))


def _type_word(kind: str) -> str:
    return re.split(r"[\s%\[]", kind, maxsplit=1)[0].lower()


class _RowParser:
    """Turns a row into numbers: as plain tokens if it can, and else with care for quotes."""

    def __init__(
        self, attributes: list[Attribute], kept: Collection[int | None], exact_names: bool
    ) -> None:
        self.strings = {"": 0}
        self.respelt: Counter[str] = Counter()
        self._attributes, self._kept, self._exact_names = attributes, kept, exact_names
        self._codes = [{value: code for code, value in enumerate(a.values)} for a in attributes]
        self._codes_by_key: dict[int, dict[str, int]] = {}
        self._converters = [self._converter(index) for index in range(len(attributes))]

    def dense(self, line: str) -> list[float]:
        tokens, width = line.split(","), len(self._attributes)
        if len(tokens) == width and (row := _plain(self._converters, tokens)):
            return row
        fields = _split_commas(line)
        if len(fields) == 1 < width:
            fields = _split_spaces(fields[0], width)
        elif fields[width:] == [""]:  # A comma at the end of the row.
            fields.pop()
        if len(fields) != width:
            hint = " Is it cut off?" if len(fields) < width else ""
            raise ValueError(f"the row has {len(fields)} values for {width} attributes.{hint}")
        return [self._value(index, field) for index, field in enumerate(fields)]

    def sparse(self, line: str) -> tuple[list[int], list[float]]:
        tokens = line[1:-1].replace(",", " ").split()
        if line[-1] == "}" and len(tokens) == 2 * line.count(",") + 2:
            try:
                indices = self._indices(tokens[::2])
            except ValueError:
                pass
            else:
                if row := _plain([self._converters[index] for index in indices], tokens[1::2]):
                    return indices, row

        *fields, last = _split_commas(line[1:])
        if not last.endswith("}"):
            raise ValueError("the row has no closing brace. Is it cut off?")
        pairs = [field.split(maxsplit=1) for field in (*fields, last[:-1].strip()) if field]
        if any(len(pair) != 2 for pair in pairs):
            raise ValueError("each entry of a sparse row must be an index and a value.")
        indices = self._indices([index for index, _ in pairs])
        return indices, [self._value(i, pair[1]) for i, pair in zip(indices, pairs, strict=True)]

    def _converter(self, index: int) -> Callable[[str], float]:
        """Return the fast way to read a token, which raises if it may be only part of a value."""
        if self._attributes[index].kind == "numeric":
            return float
        if self._attributes[index].kind == "nominal":
            return {
                spelling.format(value): code
                for value, code in self._codes[index].items()
                if value != "?" and _WHOLE_TOKEN.fullmatch(value)
                for spelling in ("{}", " {}", "'{}'", '"{}"')
            }.__getitem__

        def text(token: str) -> float:
            if not _WHOLE_TOKEN.fullmatch(_unquote(token.strip())):
                raise KeyError(token)
            return self._value(index, token.strip())

        return text

    def _indices(self, tokens: list[str]) -> list[int]:
        if tokens and not "".join(tokens).isdecimal():
            odd = next(token for token in tokens if not token.isdecimal())
            raise ValueError(f"{odd!r} is not an attribute's index.")
        indices = list(map(int, tokens))
        if (largest := max(indices, default=0)) >= len(self._attributes):
            raise ValueError(f"index {largest} is beyond the {len(self._attributes)} attributes.")
        if len(set(indices)) < len(indices):
            raise ValueError("an index occurs twice.")
        return indices

    def _value(self, index: int, token: str) -> float:
        attribute = self._attributes[index]
        if attribute.is_text and index not in self._kept:
            return 0.0
        if token == "?" or (token in _MISSING and token not in self._codes[index]):
            return math.nan
        token = _unquote(token)
        if attribute.is_text:
            return self.strings.setdefault(token, len(self.strings))
        if attribute.kind == "nominal":
            code = self._codes[index].get(token)
            return self._respelt_code(index, token) if code is None else code
        if row := _plain([float], [token]):
            return row[0]
        raise ValueError(
            f"{attribute.name!r} is {token!r}, not a finite number. A missing value is ?."
        )

    def _respelt_code(self, index: int, token: str) -> int:
        name, _, values = self._attributes[index]
        if index not in self._codes_by_key:
            by_key = {name_key(value): code for code, value in enumerate(values)}
            # A file that declares both a and A means its spellings.
            is_exact = self._exact_names or len(by_key) < len(values)
            self._codes_by_key[index] = {} if is_exact else by_key
        if (code := self._codes_by_key[index].get(name_key(token))) is None:
            raise ValueError(f"{name!r} is {token!r}, not one of {', '.join(values[:10])}.")
        self.respelt[name] += 1
        return code


def _plain(converters: Sequence[Callable[[str], float]], tokens: list[str]) -> list[float] | None:
    try:
        row = list(map(operator.call, converters, tokens))
    except (KeyError, ValueError):
        return None
    return row if math.isfinite(sum(row)) or all(map(math.isfinite, row)) else None


def _split_commas(text: str) -> list[str]:
    """Split at the commas outside quotes, and drop a comment at the end. Quotes are kept."""
    fields, position = [], 0
    while match := _FIELD.match(text, position):
        fields.append(match[1].strip())
        if match[2] != ",":
            return fields
        position = match.end()
    raise ValueError("a quotation mark is never closed.")


def _split_spaces(text: str, width: int | None = None) -> list[str]:
    """Split at tabs and spaces outside quotes, as Weka does, or at tabs if that gives `width`."""
    fields = re.findall(rf"{_QUOTED}|\S+", text)
    if len(fields) != width and text.count("\t") + 1 == width:
        return [field.strip() for field in text.split("\t")]
    return fields


def _unquote(token: str) -> str:
    if len(token) > 1 and token[0] in "'\"" and token[-1] == token[0]:
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
    return token
