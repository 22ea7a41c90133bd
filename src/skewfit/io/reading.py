"""What a reader is asked for, and how the columns that it names are found."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from skewfit.errors import InputError, suggestion
from skewfit.models.tabular.schema import Schema, Task

BLOCK_ROWS = 10_000
_BLOCK_SIZE = 2**22  # Characters, or cells.
_MOST_EXPANSION, _SMALL_TABLE_BYTES = 1_000, 2**28
LIST_NAMES = ("labels", "tags")
CLASS_NAMES = (*LIST_NAMES, "label", "class", "classes", "target")
"""What a column of labels is usually called."""
COLUMN_OPTIONS = ("ignore", "categorical", "numeric", "text")
_THREADS = min(os.cpu_count() or 1, 8)
Row = TypeVar("Row")
Result = TypeVar("Result")


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `load`."""

    like: Schema | None = None
    labels: int | Sequence[str] | None = None
    labelled: bool = True
    """False for rows that are only to be predicted. Any labels that they have are not read."""
    task: Task | None = None
    format: str | None = None
    split: str | None = None
    id: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    text: Sequence[str] = ()
    aspect: str | None = None
    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    exact_names: bool = False
    metadata: Mapping[str, str] = field(default_factory=dict)
    """The names of the columns that give each row's group, time, weight, segment or amount."""
    in_blocks: bool = False
    """Whether a large file should come as several data sets, so that none fills the memory."""

    @property
    def wanted_task(self) -> Task | None:
        return self.like.task if self.like else self.task

    def blocks(self, rows: Iterable[Row], size: Callable[[Row], int]) -> Iterator[Iterable[Row]]:
        """Yield all the rows at once, or a block at a time. With no rows there is no block."""
        rows = iter(rows)
        if self.in_blocks:
            yield from batches(rows, size)
        else:
            yield from (chain([first], rows) for first in rows)


def batches(rows: Iterable[Row], size: Callable[[Row], int]) -> Iterator[list[Row]]:
    """Yield lists of at most `BLOCK_ROWS` rows, and of fewer if their sizes add up to much."""
    batch, total = [], 0
    for row in rows:
        batch.append(row)
        total += size(row)
        if total >= _BLOCK_SIZE or len(batch) == BLOCK_ROWS:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def worked_ahead(
    work: Callable[[Row], Result], items: Iterable[Row]
) -> Iterator[tuple[Row, Result]]:
    """Yield each item with the result of `work`, while threads work on the next few."""
    waiting: deque[tuple[Row, Future[Result]]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            waiting.append((item, pool.submit(work, item)))
            if len(waiting) > _THREADS:
                item, future = waiting.popleft()
                yield item, future.result()
        for item, future in waiting:
            yield item, future.result()


class Expansion:
    """Counts the bytes that a table will take, and refuses a small file that asks for very many."""

    def __init__(self, path: Path, size: int) -> None:
        self._path, self._room = path, max(_SMALL_TABLE_BYTES, _MOST_EXPANSION * size)

    def add(self, n_bytes: int) -> None:
        self._room -= n_bytes
        if self._room < 0:
            raise InputError(
                f"{self._path} expands to more than the limit of {_MOST_EXPANSION:,} times its "
                "size. If you trust it, save it as CSV."
            )


def listed(columns: Any) -> list[Any]:
    """Return an option that gives one column, several or None, as a list."""
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return list(columns)
    return [] if columns is None else [columns]


def plain(name: str) -> str:
    """Return a column's name without what people change: case, padding and Unicode form."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


class Names:
    """Finds columns by name: exactly if it can, and else ignoring case and padding."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._path, self._names = path, names

    def find(self, name: str) -> int | None:
        return self._exact[name] if name in self._exact else self._plain.get(plain(name))

    def require(self, name: str, what: str) -> int:
        if (position := self.find(name)) is None:
            raise InputError(f"{self._path} lacks {what}: {name!r}.{suggestion(name, self._names)}")
        return position

    def matching(self, wanted: Iterable[str], what: str | None) -> list[int]:
        """Return the positions for names, patterns such as tag_*, or lists of them with commas.

        `what` says what a name is for, if one is not found. With None, such a name is skipped.
        """
        positions: list[int] = []
        for name in wanted:
            if self.find(name) is None and "," in name:
                positions += self.matching(filter(None, map(str.strip, name.split(","))), what)
            elif self.find(name) is None and (matches := self._like(name)):
                positions += matches
            elif what or self.find(name) is not None:
                positions.append(self.require(name, what or ""))
        return list(dict.fromkeys(positions))

    def labels(self, labels: int | Sequence[str]) -> list[int]:
        """Return the label columns' positions: by name, or the first N, or with -N the last N."""
        if not isinstance(labels, int):
            return self.matching(labels, "a label")
        if not 0 < abs(labels) < len(self._names):
            raise InputError(
                f"{self._path} cannot have {labels} labels in {len(self._names)} columns."
            )
        positions = list(range(len(self._names)))
        return positions[:labels] if labels > 0 else positions[labels:]

    def _like(self, pattern: str) -> list[int]:
        if not set("*?[").intersection(pattern):
            return []
        return [i for i, name in enumerate(self._names) if fnmatchcase(plain(name), plain(pattern))]

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self._names)}

    @cached_property
    def _plain(self) -> dict[str, int]:
        return {plain(name): position for position, name in enumerate(self._names)}
