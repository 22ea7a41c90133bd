"""Parquet, as one file or as a folder of the parts that Spark, Dask or Arrow writes."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from skewfit.errors import InputError, note
from skewfit.io.cells import TEXT, Cells, Sheet, is_list
from skewfit.io.frames import TypedTable, from_arrow, is_nested
from skewfit.io.reading import BLOCK_ROWS, Expansion
from skewfit.io.text import on_disk, read_bytes, require_room

MAGIC = b"PAR1"
_WHOLE_ROWS = 2**20
_DELTA_ROWS = 64  # A string may be stored as a change to the one before, and so cost nothing.
_DOCUMENTS = re.compile(r"[._].*|readme.*|licen[cs]e.*|.*\.(md|json|crc)", re.IGNORECASE)
_SPLIT = re.compile(r"(?<![a-z])(train|test|val|dev)(ing|id|idation)?(?![a-z])")


def parts_in(folder: Path) -> list[Path]:
    """Return the Parquet files of a folder that holds nothing else, in their numbers' order."""
    if (folder / "_delta_log").exists():
        raise InputError(
            f"{folder} is a Delta Lake table, whose files still hold its deleted rows. Export it "
            "first, as with deltalake.DeltaTable(folder).to_pandas().to_parquet(file)."
        )
    parts, folders = [], [folder]
    while folders:
        for path in folders.pop().iterdir():
            if _DOCUMENTS.fullmatch(path.name):
                continue
            if path.is_dir() and "=" in path.name and not path.is_symlink():
                folders.append(path)
            elif path.is_file() and (path.suffix == ".parquet" or _has_magic(path)):
                parts.append(path)
            else:
                return []
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


class ParquetTable(TypedTable):
    """A Parquet file, or a folder of parts whose `column=value` folders give further columns."""

    def __init__(self, path: Path, in_blocks: bool = False) -> None:
        self._parts = parts_in(path) if path.is_dir() else [path]
        self._batch_rows = BLOCK_ROWS if in_blocks else _WHOLE_ROWS
        if not self._parts:
            raise InputError(f"{path} is not a folder of Parquet files only.")
        splits = {found[1] for p in self._parts if (found := _SPLIT.search(p.name.lower()))}
        if len(splits) > 1:
            raise InputError(
                f"{path} holds files for {' and '.join(sorted(splits))}. Give one of the files, "
                "or a folder with the parts of one split."
            )
        with _reporting_damage(self._parts[0]):
            schema = pq.ParquetFile(_source(self._parts[0])).schema_arrow
            kinds = {field.name: from_arrow(pa.nulls(0, field.type)) for field in schema}
        self.list_columns = {name.strip() for name, cells in kinds.items() if is_list(cells)}
        self.index_columns, self.category_columns = _marked_by_pandas(schema)
        folders = [name for name in _partition(path, self._parts[0]) if name not in kinds]
        self._stored = [*schema.names, *folders]
        super().__init__(path, [name.strip() for name in self._stored])
        self.refuse_repeats(self.names)
        if path.is_dir():
            note(f"{path}: joined its {len(self._parts):,} Parquet file(s) into one table.")

    def _padded_sheets(self) -> Iterator[Sheet]:
        size = sum(on_disk(part).stat().st_size for part in self._parts)
        expansion, done = Expansion(self.path, size), 0
        for part in self._parts:
            with _reporting_damage(part):
                for n_rows, columns in self._batches(part, expansion):
                    rows = np.arange(done + 1, (done := done + n_rows) + 1)
                    require_room(self.path, done, len(columns), "columns")
                    yield Sheet(self.path, self.names, columns, rows, self.unit)

    def _batches(self, part: Path, expansion: Expansion) -> Iterator[tuple[int, list[Cells]]]:
        file = pq.ParquetFile(source := _source(part))
        schema, metadata, folders = file.schema_arrow, file.metadata, _partition(self.path, part)
        if odd := {*schema.names, *folders}.symmetric_difference(self._stored):
            raise InputError(f"{part} and {self._parts[0].name} differ in the column {min(odd)!r}.")
        wanted = [field.name for field in schema if not is_nested(field.type)]
        expansion.add(8 * metadata.num_rows * len(self._stored))
        coded, batch_rows = _inspect(metadata, wanted, expansion, self._batch_rows)
        if coded:  # Repeated strings stay in their dictionary until their size is known.
            file = pq.ParquetFile(source, metadata=metadata, read_dictionary=coded)
        # Arrow cannot join the dictionaries of two row groups inside a list.
        for group in range(metadata.num_row_groups):
            for batch in file.iter_batches(batch_rows, [group], wanted):
                batch.validate(full=True)
                expansion.add(sum(map(_text_bytes, batch.columns)))
                found = dict(zip(batch.schema.names, map(from_arrow, batch.columns), strict=True))
                for name, value in folders.items():
                    found.setdefault(name, pa.repeat(pa.scalar(value, TEXT), len(batch)))
                if len(batch):
                    unread = pa.nulls(len(batch))
                    yield len(batch), [found.get(name, unread) for name in self._stored]


def _inspect(
    metadata: Any, wanted: list[str], expansion: Expansion, batch_rows: int
) -> tuple[list[int], int]:
    """Count what the footer says that the columns hold, before any is read.

    Return the columns of strings that have a dictionary, and how many rows to read at a time.
    """
    coded, deltas, names = set(), set(), set(wanted)
    paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for index, path in enumerate(paths[: group.num_columns]):
            chunk = group.column(index)
            if path in names or path.rsplit(".", 2)[0] in names:
                items = chunk.num_values - min(group.num_rows, metadata.num_rows)
                expansion.add(8 * max(items, 0) + max(chunk.total_uncompressed_size, 0))
                if any(encoding.endswith("_BYTE_ARRAY") for encoding in chunk.encodings):
                    deltas.add(index)
                elif chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                    coded.add(index)
    return sorted(coded - deltas), _DELTA_ROWS if deltas else batch_rows


def _text_bytes(array: Any) -> int:
    if hasattr(array.type, "list_size") or isinstance(array, pa.ListArray | pa.LargeListArray):
        return _text_bytes(array.flatten())
    values = array.dictionary if pa.types.is_dictionary(array.type) else array
    if values.type not in (pa.string(), TEXT):
        return 0
    lengths = pc.binary_length(values)
    return pc.sum(lengths if values is array else lengths.take(array.indices)).as_py() or 0


def _has_magic(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == MAGIC


def _source(path: Path) -> Any:
    return path if path.is_file() and _has_magic(path) else pa.BufferReader(read_bytes(path))


def _partition(folder: Path, part: Path) -> dict[str, str]:
    pairs = (name.partition("=") for name in part.relative_to(folder).parts[:-1])
    null = "__HIVE_DEFAULT_PARTITION__"
    return {unquote(name): "" if value == null else unquote(value) for name, _, value in pairs}


def _marked_by_pandas(schema: Any) -> tuple[list[str], list[str]]:
    """Return the columns that pandas wrote from an index, and those that it wrote as categories."""
    try:
        about = json.loads(schema.metadata[b"pandas"])
        categories = [
            c["field_name"] for c in about["columns"] if c["pandas_type"] == "categorical"
        ]
        return [name for name in about["index_columns"] if isinstance(name, str)], categories
    except (TypeError, KeyError, ValueError, RecursionError):
        return [], []


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path} is not Parquet, or is damaged or cut off: {error}") from None
