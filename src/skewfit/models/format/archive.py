"""Reading and writing a model file: a ZIP of one JSON tree and the arrays that it refers to."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skewfit.atomic import whole_file
from skewfit.errors import InputError
from skewfit.models.format.kinds import KINDS, VERSION, Stored, stored_form
from skewfit.models.format.upgrades import upgrade

FORMAT = "skewfit"
_TREE = "model.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    # What a constructor raises when it is given the wrong parts.
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    RuntimeError,
    ArithmeticError,
    MemoryError,
)
_TAG = "@kind"
_ARRAY = "array"
# A file may unpack to this many bytes, or to this many times its own size if that is more.
_ALWAYS_ALLOWED_BYTES = 2**25
_MOST_EXPANSION = 30


def write(content: Any, path: Path) -> None:
    """Write a model atomically. The same content gives the same bytes, so DVC sees no change."""
    tree, arrays = _encode(content)
    document = {"format": FORMAT, "version": VERSION, "content": tree}
    with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        text = json.dumps(document, allow_nan=False)
        archive.writestr(zipfile.ZipInfo(_TREE), text, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(_array_name(number), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: Path, builders: Mapping[str, Callable[..., Any]] | None = None) -> Any:
    """Rebuild what a file holds. `builders` replace the usual way to build a kind, by its name."""
    if not path.is_file():
        raise InputError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}.")
    if not is_model_file(path):
        raise InputError(f"{path} is not a skewfit model.")
    try:
        with zipfile.ZipFile(path) as archive:
            _check_sizes(path, archive)
            with archive.open(_TREE) as tree:
                document = json.loads(tree.read(archive.getinfo(_TREE).file_size))
            _check_version(path, document)
            return _decode(document["content"], document["version"], archive, builders or {})
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged or cut off: {error}") from None


def is_model_file(path: Path) -> bool:
    """Return whether a file was written as a model, even if it has since been cut off."""
    with path.open("rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and (_TREE.encode() in start or _lists_a_tree(path))


def _lists_a_tree(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _TREE in archive.namelist()
    except _DAMAGE:
        return False


def _check_sizes(path: Path, archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    # Only for these two methods does zipfile stop at a member's stated size.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("it is compressed in a way that skewfit never writes.")
    limit = max(_ALWAYS_ALLOWED_BYTES, _MOST_EXPANSION * path.stat().st_size)
    if (size := sum(member.file_size for member in members)) > limit:
        raise InputError(
            f"{path} would unpack to {size:,} bytes, beyond the limit of {_MOST_EXPANSION} "
            "times its size."
        )


def _check_version(path: Path, document: Any) -> None:
    if document.get("format") != FORMAT:
        raise InputError(f"{path} is not a skewfit model.")
    if document["version"] > VERSION:
        raise InputError(
            f"{path} is from a newer skewfit: it has format version {document['version']}, "
            f"and this one reads up to {VERSION}. Upgrade skewfit."
        )


def _array(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # Only at its end is a member held to its checksum.
            raise ValueError(f"{name} is longer than its shape.")
    return array


def _array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def _encode(content: Any) -> tuple[Any, list[Any]]:
    """Return the JSON tree, and the arrays that it refers to by number."""
    arrays: list[Any] = []

    def node(value: Any) -> Any:
        cls = type(value)
        if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
            return value
        if cls is list:
            return [node(item) for item in value]
        if cls is dict and _TAG not in value and all(type(key) is str for key in value):
            return {key: node(item) for key, item in value.items()}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays.append(value)
            return {_TAG: _ARRAY, "number": len(arrays) - 1}
        kind, fields = stored_form(value) or _stored_value(value)
        return {_TAG: kind, **node(fields)}

    return node(content), arrays


def _decode(
    tree: Any, version: int, archive: zipfile.ZipFile, builders: Mapping[str, Callable[..., Any]]
) -> Any:
    """Build the objects of a tree, innermost first. Only a kind that is listed can be built."""
    used: set[str] = set()

    def value(node: Any) -> Any:
        if isinstance(node, list):
            return [value(item) for item in node]
        if not isinstance(node, dict):
            return node
        fields = {key: value(item) for key, item in node.items() if key != _TAG}
        if (kind := node.get(_TAG)) is None:
            return fields
        if kind == _ARRAY:
            if (member := _array_name(fields["number"])) in used:
                raise ValueError(f"it names {member} twice, beyond the limit of once for an array.")
            used.add(member)
            return _array(archive, member)
        if not isinstance(current := upgrade(version, Stored(kind, fields)), Stored):
            return current
        kind, fields = current
        if kind in builders:
            return builders[kind](**fields)
        if kind in _VALUES:
            return _VALUES[kind].build(**fields)
        if kind not in KINDS:
            raise ValueError(f"it holds a {kind!r}, which this skewfit does not know.")
        return KINDS[kind].build(fields)

    return value(tree)


def _stored_value(value: Any) -> Stored:
    for kind, codec in _VALUES.items():
        if isinstance(value, codec.type):
            return Stored(kind, codec.split(value))
    raise InputError(f"A {type(value).__name__} cannot be saved: a model file holds no code.")


def _split_sparse(matrix: Any) -> dict[str, Any]:
    matrix = sparse.csr_array(matrix)
    parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
    return parts | {"shape": list(matrix.shape)}


def _sparse(data: Any, indices: Any, indptr: Any, shape: list[int]) -> Any:
    matrix = sparse.csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format()  # SciPy's products trust the indices.
    return matrix


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


class _Value(NamedTuple):
    """A type of Python, NumPy, SciPy or pandas that JSON has no form for."""

    type: Any
    split: Callable[[Any], dict[str, Any]]
    build: Callable[..., Any]


_VALUES = {
    "value.scalar": _Value(np.generic, lambda v: {"array": np.array(v)}, lambda array: array[()]),
    "value.float": _Value(float, lambda v: {"text": repr(v)}, lambda text: float(text)),
    "value.tuple": _Value(tuple, lambda v: {"items": list(v)}, lambda items: tuple(items)),
    "value.range": _Value(
        range, lambda v: {"bounds": [v.start, v.stop, v.step]}, lambda bounds: range(*bounds)
    ),
    "value.mapping": _Value(
        Mapping,
        lambda v: {"keys": list(v), "values": list(v.values())},
        lambda keys, values: dict(zip(keys, values, strict=True)),
    ),
    "value.path": _Value(os.PathLike, lambda v: {"text": os.fspath(v)}, lambda text: Path(text)),
    "value.objects": _Value(
        np.ndarray, lambda v: {"items": v.tolist()}, lambda items: np.array(items, dtype=object)
    ),
    "value.sparse": _Value(sparse.sparray | sparse.spmatrix, _split_sparse, _sparse),
    "value.frame": _Value(
        pd.DataFrame,
        lambda v: {"columns": v.to_dict("list")},
        lambda columns: pd.DataFrame(columns),
    ),
    "value.random_state": _Value(
        np.random.RandomState, lambda v: {"state": v.get_state()}, _random_state
    ),
}
