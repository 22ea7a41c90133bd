"""MATLAB files with a matrix of features and a matrix or vector of labels."""

import io
import math
import re
import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import loadmat, whosmat
from scipy.io.matlab import matfile_version

from skewfit.errors import InputError, note
from skewfit.io.dataset import LABEL_DTYPE, Dataset, class_names, no_labels
from skewfit.io.text import MAX_BYTES, MAX_FEATURES, require_room
from skewfit.models.tabular.schema import Numbered

_FEATURE_NAMES = ("data", "x", "features", "feature", "fea", "feats", "inputs", "instances")
_LABEL_NAMES = ("target", "targets", "y", "labels", "label", "gnd", "class", "classes")
_PART = re.compile(r"(?:train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?|trn?|te|tst)")
_Pairs = list[tuple[str, str | None]]

# The numbers of the MAT-file format.
_HEADER_BYTES, _LONGEST_HEADING = 128, 4096
_MATRIX, _COMPRESSED = 14, 15
_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _SPARSE, _OBJECT, _PLAIN_CLASSES = 1, 5, 17, range(4, 16)


def read_matlab(path: Path, content: bytes, labelled: bool) -> Dataset:
    """Read a MATLAB file up to version 7.2. A missing feature value comes back as NaN."""
    try:
        pairs, variables = _load(path, content, labelled)
    except InputError:
        raise
    except NotImplementedError:
        raise InputError(f"{path} is a MATLAB 7.3 file. Save it again with -v7.") from None
    except Exception as error:  # SciPy's reader raises many kinds.
        raise InputError(f"{path} is a damaged or cut-off MATLAB file: {error}.") from None

    blocks, targets = zip(*(_part(path, variables, *pair) for pair in pairs), strict=True)
    if len(pairs) > 1:
        if len({(X.shape[1], y.shape[1]) for X, y in zip(blocks, targets, strict=True)}) > 1:
            raise InputError(f"{path}: its parts' features or labels do not match.")
        sizes = (f"`{name}` ({len(y):,})" for (name, _), y in zip(pairs, targets, strict=True))
        note(f"{path}: joined the rows of {' and '.join(sizes)}.")
    is_sparse = any(map(sparse.issparse, blocks))
    X = sparse.vstack(list(map(sparse.csr_array, blocks))) if is_sparse else np.vstack(blocks)
    features = Numbered(range(1, X.shape[1] + 1))
    if not labelled:
        return Dataset(X, no_labels(X.shape[0]), "multiclass", features, [])

    target = np.vstack(targets)
    if target.dtype.kind == "U":
        return Dataset(X, target[:, 0], "multiclass", features, class_names(target))
    if target.shape[1] == 1 and (np.abs(target) < 2**53).all() and (target % 1 == 0).all():
        y = target[:, 0].astype(np.int64)
        return Dataset(X, y, "multiclass", features, class_names(y))
    if not any(np.isin(target, (negative, 1)).all() for negative in (0, -1)):
        raise InputError(f"{path}: `{pairs[0][1]}` must hold 0 and 1, -1 and +1, or classes.")
    y = np.ascontiguousarray(target == 1, dtype=LABEL_DTYPE)
    return Dataset(X, y, "multilabel", features, Numbered(range(1, y.shape[1] + 1)))


def _variable_names(path: Path, names: list[str], labelled: bool) -> _Pairs:
    """Return the features' and the labels' variable, for the whole or else for each part."""
    parts: dict[str, dict[str, str]] = {"": {}}
    for name in names:
        word = name.lower().replace("_", "")
        for role in _FEATURE_NAMES + _LABEL_NAMES:
            part = word.removeprefix(role) if word.startswith(role) else word.removesuffix(role)
            if part != word and (not part or _PART.fullmatch(part)):
                parts.setdefault(part, {}).setdefault(role, name)

    def choose(found: dict[str, str], roles: tuple[str, ...], what: str) -> str:
        if not (options := [found[role] for role in roles if role in found]):
            raise InputError(
                f"{path} has no variable for its {what}: one of {', '.join(roles)}. "
                f"It has: {', '.join(names) or 'none'}."
            )
        if len(options) > 1:
            note(f"{path}: took `{options[0]}` for the {what}, and not `{options[1]}`.")
        return options[0]

    usable = [found for found in parts.values() if found.keys() & set(_FEATURE_NAMES)]
    return [
        (
            choose(found, _FEATURE_NAMES, "features"),
            choose(found, _LABEL_NAMES, "labels") if labelled else None,
        )
        for found in (usable if usable and usable[0] is not parts[""] else [parts[""]])
    ]


def _part(path: Path, variables: dict[str, Any], name: str, labels: str | None) -> tuple[Any, Any]:
    """Return the features and the labels, each with a row for each instance."""
    X = _numbers(path, variables[name], name)
    X = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else X.astype(np.float64)
    rows, columns = (abs(X) == np.inf).nonzero()
    if len(rows):
        where = f"row {rows[0] + 1}, column {columns[0] + 1}"
        raise InputError(f"{path}: `{name}` is infinite in {where}.")
    if labels is None:
        return X, no_labels(X.shape[0])

    target = _strings(variables[labels])
    if target is None:
        target = _numbers(path, variables[labels], labels)
        require_room(path, target.shape[0], target.shape[1], "labels")
        target = target.toarray() if sparse.issparse(target) else target
    if X.shape[0] not in target.shape:
        if X.shape[1] != max(target.shape):
            cause = f"`{name}` has {X.shape[0]} rows, but `{labels}` is {target.shape}"
            raise InputError(f"{path}: {cause}.")
        note(f"{path}: took the {X.shape[1]:,} columns of `{name}` for its rows.")
        X = X.T
    return X, target if len(target) == X.shape[0] else target.T


def _numbers(path: Path, matrix: Any, name: str) -> Any:
    if np.ndim(matrix) != 2 or matrix.dtype.kind not in "fiub" or 0 in matrix.shape:
        raise _not_numbers(path, name)
    return matrix


def _not_numbers(path: Path, name: str) -> InputError:
    return InputError(f"{path}: `{name}` must be a matrix of real numbers, and not empty.")


def _strings(variable: Any) -> Any:
    """Return a character matrix or a cell array of strings as a column, or else None."""
    if not isinstance(variable, np.ndarray) or variable.dtype.kind not in "UO" or not variable.size:
        return None
    cells = [np.ravel(cell) for cell in variable.ravel()]
    if not all(cell.dtype.kind == "U" and cell.size == 1 for cell in cells):
        return None
    return np.array([[cell[0].strip()] for cell in cells])


def _load(path: Path, content: bytes, labelled: bool) -> tuple[_Pairs, dict[str, Any]]:
    """Return the names of the variables to use, and their values. No other is loaded."""
    if matfile_version(io.BytesIO(content))[0] != 1:  # SciPy reads version 4, and refuses 7.3.
        variables = loadmat(io.BytesIO(content), spmatrix=False)
        return _variable_names(path, list(variables), labelled), variables
    header = content[:_HEADER_BYTES]
    order = "<" if header.endswith(b"IM") else ">"
    stored = {
        _name_of(header, element, order): element
        for element in _inflated(path, memoryview(content)[_HEADER_BYTES:], order)
    }
    pairs = _variable_names(path, list(stored), labelled)
    wanted = {name: stored[name] for pair in pairs for name in pair if name}
    for name, element in wanted.items():
        _check_matrix(path, name, element, order)
    variables = loadmat(io.BytesIO(b"".join([header, *wanted.values()])), spmatrix=False)
    for matrix in filter(sparse.issparse, variables.values()):
        matrix.check_format(full_check=True)
        if (np.diff(matrix.indptr) < 0).any():  # That check skips a matrix with no entry.
            raise ValueError("a sparse matrix's columns are out of order")
    return pairs, variables


def _name_of(header: bytes, variable: memoryview, order: str) -> str:
    """Return a variable's name. SciPy cannot list an object, such as a string or a table."""
    if struct.unpack_from(f"{order}I", variable, 16)[0] & 0xFF != _OBJECT:
        return whosmat(io.BytesIO(header + variable[:_LONGEST_HEADING]))[0][0]
    _, (_, name) = islice(_elements(variable[8:], order), 2)
    return bytes(name[4 if len(name) == 8 else 8 :]).rstrip(b"\0").decode("latin-1")


def _inflated(path: Path, content: memoryview, order: str) -> Iterator[memoryview]:
    """Yield each variable's bytes, decompressed within the limit."""
    room = MAX_BYTES
    for kind, element in _elements(content, order):
        if kind == _COMPRESSED:
            inflater = zlib.decompressobj()
            tag = inflater.decompress(element[8:], 8)
            size = struct.unpack(f"{order}II", tag)[1]
            if (room := room - size) < 0:
                raise InputError(f"{path} holds more than the limit of {MAX_BYTES:,} bytes.")
            element = memoryview(tag + inflater.decompress(inflater.unconsumed_tail, size + 1))
            if not inflater.eof:
                raise ValueError("a compressed variable does not end where it should")
        yield element


def _check_matrix(path: Path, name: str, matrix: memoryview, order: str) -> None:
    """Raise unless a variable has just the parts that its class calls for.

    SciPy trusts them, and a damaged one crashes the interpreter.
    """
    (_, flags), (_, sizes), _, *parts = _elements(matrix[8:], order)
    (word,) = struct.unpack_from(f"{order}I", flags, 8)
    kind, is_complex = word & 0xFF, word & 0x800
    if is_complex or kind not in (_CELL, *_PLAIN_CLASSES):
        raise _not_numbers(path, name)
    (n_bytes,) = struct.unpack_from(f"{order}I", sizes, 4)
    shape = struct.unpack_from(f"{order}{n_bytes // 4}i", sizes, 8)
    if max(shape) > MAX_FEATURES:
        raise InputError(f"{path}: `{name}` is longer than the limit of {MAX_FEATURES:,}.")
    n_parts = math.prod(shape) if kind == _CELL else 3 if kind == _SPARSE else 1
    types = {_MATRIX} if kind == _CELL else _DATA_TYPES
    is_whole = len(flags) == 16 and len(shape) > 1 and min(shape) >= 0 and len(parts) == n_parts
    if not is_whole or any(part_type not in types for part_type, _ in parts):
        raise ValueError(f"`{name}` does not have the parts of a matrix")
    for _, part in parts if kind == _CELL else ():
        _check_matrix(path, name, part, order)


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield the type of each data element, and its bytes from its tag on."""
    start = 0
    while start < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, start)
        if kind >> 16:  # A small element has its size, and its data, in the tag.
            kind, size = kind & 0xFFFF, 0
        if start + 8 + size > len(content):
            raise ValueError("an element ends early")
        end = start + 8 + size + (0 if kind == _COMPRESSED else -size % 8)
        yield kind, content[start:end]
        start = end
