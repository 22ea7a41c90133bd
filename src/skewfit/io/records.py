"""Tables that come a record at a time: JSON Lines, a JSON array, and fastText's labelled lines."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from skewfit.errors import InputError
from skewfit.io.cells import Sheet
from skewfit.io.frames import TypedTable, from_values
from skewfit.io.reading import Expansion, ReadOptions, batches
from skewfit.io.text import line_error, read_lines, read_text

FASTTEXT_LABELS = "__label__"
"""The prefix of a label in fastText, and the name of the column that its labels make."""
MAX_DEPTH = 100

_LABEL = re.compile(rf"(?<!\S){FASTTEXT_LABELS}(\S+?),?(?:\s+,)?(?:\s+|$)")
_Records = Iterable[tuple[int, dict[str, Any]]]


class Records(TypedTable):
    """Records as a table, with a column for each key that any of them has."""

    def __init__(
        self, path: Path, records: Callable[[], _Records], in_blocks: bool, unit: str = "line"
    ) -> None:
        # The keys are known only after a whole pass. In blocks, a second pass saves the memory.
        held = None if in_blocks else list(records())
        self._records, self.unit = (records if held is None else lambda: held), unit
        keys: dict[str, Any] = {}
        lists, n_rows, n_values = set[str](), 0, 0
        for _, record in self._records():
            keys.update(record)
            n_rows, n_values = n_rows + 1, n_values + len(record)
            if list in map(type, record.values()):
                lists.update(key for key, value in record.items() if type(value) is list)
        if not keys:
            raise InputError(f"{path} has no record with a value.")
        are_nested = [type(value) in (list, dict) for value in keys.values()]
        if n_rows == 1 and (all(are_nested) or type(keys.get("data")) is list):
            raise InputError(
                f"{path} is one JSON object, and not a record for each row. "
                "pandas writes those with to_json(orient='records')."
            )
        # Records that each have keys of their own would make a table that is nearly all empty.
        Expansion(path, n_values).add(8 * n_rows * len(keys))
        self._keys = list(keys)
        names = {key: key.encode(errors="replace").decode().strip() for key in keys}
        self.list_columns = {names[key] for key in lists}
        super().__init__(path, list(names.values()))

    def _padded_sheets(self) -> Iterator[Sheet]:
        for batch in batches(self._records(), lambda _: len(self._keys)):
            lines, records = zip(*batch, strict=True)
            columns = [from_values([record.get(key) for record in records]) for key in self._keys]
            yield Sheet(self.path, self.names, columns, np.array(lines), self.unit)


def json_lines(path: Path, options: ReadOptions) -> Records:
    """Read a file with a JSON object on each line."""

    def records() -> _Records:
        for number, line in enumerate(read_lines(path, options.encoding), start=1):
            if line := line.strip().removeprefix("\ufeff"):
                yield number, _record(path, "line", number, _parse(path, line, number))

    return Records(path, records, options.in_blocks)


def json_array(path: Path, options: ReadOptions) -> Records:
    """Read a JSON array of objects."""
    found = _parse(path, read_text(path, options.encoding), 1)
    if not isinstance(found, list):
        raise InputError(f"{path} is JSON, but not an array of records.")
    records = [(row, _record(path, "row", row, value)) for row, value in enumerate(found, start=1)]
    return Records(path, lambda: records, False, "row")


def looks_like_fasttext(opening: str) -> bool:
    """Return whether the first line has fastText's labels, or most of the first lines do."""
    lines = opening[:65536].split("\n")[:10]
    if re.match(rf"{FASTTEXT_LABELS}[^\s,;|]*[,;|]\S", opening):  # A cell of a CSV.
        return False
    # A line above those with labels is a table's header, if it has a delimiter as they do.
    has_header = any(mark in lines[0] for mark in "\t,;|")
    labelled = [bool(_LABEL.search(line)) for line in lines]
    return labelled[0] or (not has_header and 2 * sum(labelled) > len(lines))


def fasttext(path: Path, options: ReadOptions) -> Records:
    """Read lines of text with `__label__name` words, as a column of text and one of labels.

    The labels are classes unless some line has several. With `like`, the columns take its names.
    """
    text, labels, task = "text", FASTTEXT_LABELS, options.wanted_task
    if layout := options.like and options.like.layout:
        if len(layout.columns) == 1 and layout.has_text:
            text = layout.columns[0].name
        if len(layout.label_columns) == 1:
            labels = layout.label_columns[0]

    def lines() -> Iterator[tuple[int, str, list[str]]]:
        for number, line in enumerate(read_lines(path, options.encoding), start=1):
            if line.strip():
                yield number, _LABEL.sub("", line), list(dict.fromkeys(_LABEL.findall(line)))

    as_lists = task == "multilabel" or any(len(names) > 1 for *_, names in lines())

    def records() -> _Records:
        for number, words, names in lines():
            if len(names) > 1 and task == "multiclass" and options.labelled:
                raise line_error(path, number, f"it has {len(names)} labels, and not one class.")
            yield number, {text: words, labels: names if as_lists else "".join(names)}

    return Records(path, records, options.in_blocks)


def _parse(path: Path, text: str, line: int) -> Any:
    try:
        value = json.loads(text)
        if text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value):
            raise RecursionError
    except RecursionError:
        cause = f"the JSON is nested deeper than the limit of {MAX_DEPTH} levels."
        raise line_error(path, line, cause) from None
    except json.JSONDecodeError as error:
        cause = f"the JSON is broken or cut off: {error.msg.removesuffix(' at')}."
        raise line_error(path, line + error.lineno - 1, cause) from None
    except ValueError:
        raise line_error(path, line, "the JSON has a number with too many digits.") from None
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value] if type(value) in (list, dict) else []
    for _ in range(MAX_DEPTH):
        inside = (outer.values() if type(outer) is dict else outer for outer in level)
        if not (level := [v for values in inside for v in values if type(v) in (list, dict)]):
            return False
    return True


def _record(path: Path, unit: str, number: int, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        cause = 'expected a record such as {"text": "...", "label": "a"}.'
        raise InputError(f"{path}, {unit} {number}: {cause}")
    return value
