"""The body of a request for predictions: its limits, and its rows as the model's columns."""

import json
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from skewfit.errors import CellError, InputError
from skewfit.io.dataset import FRAME
from skewfit.io.reading import Names

MOST_BYTES = 5_000_000
MOST_ROWS = 10_000
MOST_ROWS_WITH_REASONS = 100
MOST_CHARACTERS_WITH_REASONS = 5_000  # In a cell. The work grows as the square of its words.
MOST_PROBABILITIES = 1_000_000
MOST_DEPTH = 4  # The body, its rows, a row, and a list in a cell.
_SHAPE = 'Send JSON such as {"rows": [{"column": "value"}]}, and "reasons": true if you want them.'

Row = dict[str, Any]


class RefusedError(InputError):
    """A request that is refused as a whole, with an HTTP status."""

    def __init__(self, message: str, status: int = HTTPStatus.UNPROCESSABLE_ENTITY) -> None:
        super().__init__(message)
        self.status = status


class MissingColumnError(CellError):
    """A row that lacks one of the model's columns."""


class Query(NamedTuple):
    """What a request asks for."""

    rows: list[Row]
    reasons: bool = False


def parse_query(body: bytes, most_rows: int) -> Query:
    """Return what a body asks for, or raise InputError if it is malformed or beyond a limit."""
    try:
        content = json.loads(body)
    except RecursionError:
        raise RefusedError(f"The body is nested beyond the limit of {MOST_DEPTH} levels.") from None
    except ValueError as error:
        raise RefusedError(f"The body is not JSON: {error}.") from None
    if not (isinstance(content, dict) and {"rows"} <= content.keys() <= set(Query._fields)):
        raise RefusedError(_SHAPE)
    rows, reasons = query = Query(**content)
    if not (isinstance(rows, list) and isinstance(reasons, bool)):
        raise RefusedError(_SHAPE)
    if len(rows) > (limit := min(most_rows, MOST_ROWS_WITH_REASONS) if reasons else most_rows):
        raise RefusedError(
            f"{len(rows):,} rows are beyond the limit of {limit:,}{' with reasons' * reasons}.",
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        )
    for number, row in enumerate(rows, start=1):
        _check_nesting(row, number)
        if reasons:
            _check_lengths(row, number)
    return query


def cells_of(row: Row, number: int, names: Sequence[str]) -> list[Any]:
    """Return a row's value for each name. As in a file, case and padding need not match."""
    if not all(map(row.__contains__, names)):
        keys = list(row)
        places = [*map(Names(FRAME, keys).find, names)]
        if None in places:
            name = names[places.index(None)]
            message = f"Row {number} lacks the column {name!r}. A missing value is null."
            raise MissingColumnError(message, number, name)
        row = {
            name: row[keys[at]] for name, at in zip(names, places, strict=True) if at is not None
        }
    for name in (name for name in names if isinstance(row[name], dict | list)):
        raise CellError(f"Row {number}: the column {name!r} is not a single value.", number, name)
    return [row[name] for name in names]


def _check_nesting(row: Any, number: int) -> None:
    if not isinstance(row, dict):
        raise CellError(f"Row {number} is not an object of columns and their values.", number)
    for name, cell in row.items():
        if isinstance(cell, dict | list):
            items = cell.values() if isinstance(cell, dict) else cell
            if not {dict, list}.isdisjoint(map(type, items)):
                cause = (
                    f"the column {name[:80]!r} is nested beyond the limit of {MOST_DEPTH} levels"
                )
                raise CellError(f"Row {number}: {cause}.", number, name)


def _check_lengths(row: Row, number: int) -> None:
    for name, cell in row.items():
        if isinstance(cell, str) and len(cell) > (limit := MOST_CHARACTERS_WITH_REASONS):
            cause = f"is beyond the limit of {limit:,} characters with reasons"
            raise CellError(f"Row {number}: the column {name[:80]!r} {cause}.", number, name)
