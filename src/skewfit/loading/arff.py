"""ARFF as Weka, MULAN, MEKA and KEEL write it: which attributes are labels, ids and features."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skewfit.errors import InputError, note, some_of
from skewfit.io.arff import ArffRows, Attribute, Header, read_header, read_rows
from skewfit.io.dataset import LABEL_DTYPE, Dataset, Ids, class_names, no_labels
from skewfit.io.reading import CLASS_NAMES, Names, ReadOptions, plain
from skewfit.io.text import content_lines, line_error, read_lines, read_text, require_room
from skewfit.models.tabular.columns import name_key
from skewfit.models.tabular.schema import Numbered, Schema
from skewfit.table.labels import class_key, merge_spellings

_TRUTH = {"1": 1, "+1": 1, "true": 1, "yes": 1, "0": 0, "-1": 0, "false": 0, "no": 0}
_ID_NAME = re.compile(r"(.* )?id|(row|instance|record|case) ?(number|num|no|id)?|index|no|nr|#")
_ENOUGH_ROWS = 10  # In fewer, a measurement may count up by chance.
_GIVE_LABELS = "--labels (labels= in Python)"


def read_arff(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    """Read a file, whole or in blocks. A missing feature value comes back as NaN."""
    if options.categorical:
        raise InputError(f"{path} is ARFF, so it declares for itself which attributes are nominal.")
    lines = content_lines(read_lines(path, options.encoding), comment="%")
    header = read_header(path, lines)
    attributes, like = header.attributes, options.like
    names = Names(path, [attribute.name for attribute in attributes])
    targets: list[int] | None = None
    for block in options.blocks(lines, lambda line: len(line[1])):
        if targets is None:
            targets = _find_labels(path, header, names, options) if options.labelled else []
            identity = _id_attribute(names, attributes, targets, options)
            unused = set() if like else _unused(path, header, names, targets, options)
        rows = read_rows(path, block, attributes, {identity, *targets}, options.exact_names)
        others = {*targets, *unused, *([identity] if options.id or like else [])}
        counters = [] if like else _row_counters(path, rows, attributes, others, names, options)
        X, feature_names = _features(path, rows.codes, attributes, {*others, *counters}, options)
        data = Dataset(X, no_labels(X.shape[0]), "multiclass", feature_names, [])
        for index in [identity] if identity is not None else counters[:1]:
            data = replace(data, ids=_ids(rows, attributes[index], index))
        yield _with_labels(path, data, rows, attributes, targets, options) if targets else data
    if targets is None:
        raise InputError(f"{path} has a header only: there are no rows after @data.")


def _find_labels(path: Path, header: Header, names: Names, options: ReadOptions) -> list[int]:
    """Go by the caller, `like`, a MULAN XML, MEKA's -C, KEEL's @outputs, or else a guess."""
    if options.labels is not None:
        return names.labels(options.labels)
    if options.like and (found := _labels_like(path, header.attributes, names, options.like)):
        return found
    if xml := xml_beside(path):
        listed = _names_in(xml)
        return sorted({names.require(name, f"a label of {xml}") for name in listed})
    if meka := re.search(r"(?:^|[\s:])-C\s+(-?\d{1,18})", header.relation):
        return names.labels(int(meka[1]))
    if outputs := _listed(names, header.outputs):
        return outputs
    inputs = set(_listed(names, header.inputs))
    if inputs and (rest := [i for i in range(len(header.attributes)) if i not in inputs]):
        return rest
    return [_guess_class(path, header.attributes)]


def _labels_like(path: Path, attributes: list[Attribute], names: Names, like: Schema) -> list[int]:
    """Return the attributes that hold the training data's labels, or [] if that is unclear."""
    if like.task == "multilabel" and not isinstance(like.label_names, Numbered):
        return [names.require(name, "a label") for name in like.label_names]
    if isinstance(like.feature_names, Numbered) and len(like.feature_names) > len(attributes):
        return []
    known = {*like.feature_names, *(name.rpartition("=")[0] for name in like.feature_names)}
    taken = {names.find(name) for name in (*known, like.id_name) if name}
    others = [i for i, attribute in enumerate(attributes) if not (attribute.is_text or i in taken)]
    if len(others) == (len(like.label_names) if like.task == "multilabel" else 1):
        return others
    if like.task != "multiclass":
        return []
    classes = set(map(class_key, like.label_names))
    alike = [i for i in others if set(map(class_key, attributes[i].values)) == classes]
    if len(alike) > 1:
        raise InputError(f"{path} has several attributes that could be the class. Give --labels.")
    return alike


def _listed(names: Names, listed: list[str]) -> list[int]:
    """Return the attributes of @inputs or @outputs, or [] if they are not all declared."""
    found = [index for index in map(names.find, listed) if index is not None]
    return list(dict.fromkeys(found)) if len(found) == len(listed) else []


def _guess_class(path: Path, attributes: list[Attribute]) -> int:
    """Return the attribute that is called class or the like, or else the last one."""
    last = len(attributes) - 1

    def is_flag_like(index: int, other: int) -> bool:
        values = set(attributes[index].values)
        return other >= 0 and len(values) == 2 and values == set(attributes[other].values)

    # In a bag of words, "class" and "label" are only words among others.
    named = [
        index
        for index, attribute in enumerate(attributes)
        if plain(attribute.name) in CLASS_NAMES
        and (index in (0, last) or attribute.kind == "nominal")
        and not (index < last and is_flag_like(index, index - 1) and is_flag_like(index, index + 1))
    ]
    if named[-1:] == [last]:
        return last
    if len(named) == 1:
        (index,), why = named, "by its name"
    elif (
        not named
        and attributes[last].kind in ("nominal", "unknown")
        and not is_flag_like(last, last - 1)
    ):
        index, why = last, "as it is the last"
    else:
        raise InputError(
            f"{path} does not say which attributes are labels. Put its MULAN XML beside it, or "
            f"give {_GIVE_LABELS}: their names, N for the first N or -N for the last."
        )
    name = attributes[index].name
    note(f"{path}: took the attribute {name!r} for the class, {why}. {_GIVE_LABELS} names another.")
    return index


def xml_beside(path: Path) -> Path | None:
    """Return a file's MULAN XML, if any. x.xml serves x.arff, x.arff.gz, x-train.arff and so on."""
    siblings = {sibling.name.lower(): sibling for sibling in path.parent.iterdir()}
    stem = path.name.lower()
    while stem:
        if xml := siblings.get(f"{stem}.xml"):
            return xml
        stem = re.sub(r"(^|[-_.])[^-_.]*$", "", stem)
    return None


def _names_in(xml: Path) -> list[str]:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        root = ElementTree.fromstring(read_text(xml).lstrip())
    except DefusedXmlException:
        raise InputError(f"{xml} declares entities, which are refused as unsafe.") from None
    except ElementTree.ParseError as error:
        raise InputError(f"{xml} is not well-formed XML: {error}.") from None
    names = [label.get("name", "") for label in root.iterfind(".//{*}label")]
    if not names:
        raise InputError(f"{xml} has no <label name=...> element.")
    return names


def _id_attribute(
    names: Names, attributes: list[Attribute], targets: list[int], options: ReadOptions
) -> int | None:
    """Return the attribute that was named as the id, or else the first string."""
    if options.id is not None:
        return names.require(options.id, "the id attribute")
    if options.like and options.like.id_name:
        return names.find(options.like.id_name)
    strings = (i for i, attribute in enumerate(attributes) if attribute.kind == "string")
    return next((index for index in strings if index not in targets), None)


def _unused(
    path: Path, header: Header, names: Names, targets: list[int], options: ReadOptions
) -> set[int]:
    """Return the attributes that the caller ignores, or that KEEL lists in neither role."""
    ignored = set(names.matching(options.ignore, "an attribute to ignore"))
    if not (inputs := _listed(names, header.inputs)):
        return ignored
    used = {*inputs, *targets, *ignored, *names.matching(options.numeric, "a numeric attribute")}
    if rest := [index for index in range(len(header.attributes)) if index not in used]:
        listing = some_of([repr(header.attributes[index].name) for index in rest])
        note(f"{path}: left out {len(rest)} attribute(s) that @inputs does not list: {listing}.")
    return {*ignored, *rest}


def _row_counters(
    path: Path,
    rows: ArffRows,
    attributes: list[Attribute],
    others: Collection[int | None],
    names: Names,
    options: ReadOptions,
) -> list[int]:
    """Return the numeric attributes that only number the rows, and so may leak a sorted class."""
    features = [i for i, a in enumerate(attributes) if not a.is_text and i not in others]
    wanted = names.matching(options.numeric, "a numeric attribute")
    counters = []
    for index in features:
        name, kind, _ = attributes[index]
        is_named = _ID_NAME.fullmatch(plain(re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name)))
        if kind != "numeric" or index in wanted or not (is_named or index == features[0]):
            continue
        column = _column(rows.codes, index)
        counts_up = column[0] in (0, 1) and (np.diff(column) == 1).all()
        is_distinct = (column % 1 == 0).all() and len(np.unique(column)) == len(column)
        is_long = len(column) >= _ENOUGH_ROWS
        if (is_named and is_distinct and len(column) > 1) or (counts_up and is_long and not index):
            counters.append(index)
    if len(counters) == len(features):
        return []
    for index in counters:
        note(
            f"{path}: left out the attribute {attributes[index].name!r}, which only numbers the "
            f"{len(rows.lines):,} rows. --numeric (numeric= in Python) keeps it."
        )
    return counters


def _ids(rows: ArffRows, attribute: Attribute, index: int) -> Ids:
    column, words = _column(rows.codes, index).tolist(), attribute.values or rows.strings
    if attribute.kind == "numeric":
        values = [f"{code:.17g}" for code in column]
    else:
        values = ["" if np.isnan(code) else words[int(code)] for code in column]
    return Ids(attribute.name, np.array(values, dtype=object))


def _features(
    path: Path,
    codes: Any,
    attributes: list[Attribute],
    others: set[int | None],
    options: ReadOptions,
) -> tuple[Any, list[str]]:
    """Return numbers and 0/1 flags as they are, and other nominal attributes one-hot."""
    names: list[str] = []
    order: list[int] = []
    extra: list[Any] = []
    left_out = []
    is_sparse = sparse.issparse(codes)
    if not is_sparse:
        require_room(path, len(codes), sum(len(a.values) for a in attributes), "nominal values")
    as_stored = sparse.csc_array if is_sparse else np.asarray
    for index, attribute in enumerate(attributes):
        if index in others:
            continue
        if attribute.is_text:
            left_out.append(f"{attribute.name!r} ({attribute.kind} type)")
        elif attribute.kind == "numeric" or attribute.values == ("0", "1"):
            names.append(attribute.name)
            order.append(index)
        else:
            column = _column(codes, index)
            is_flag = attribute.values == ("1", "0")
            for code, value in enumerate(attribute.values[:1] if is_flag else attribute.values):
                names.append(attribute.name if is_flag else f"{attribute.name}={value}")
                order.append(len(attributes) + len(extra))
                extra.append(as_stored(np.where(np.isnan(column), np.nan, column == code)[:, None]))
    if left_out and not options.like:
        note(f"{path}: left out {len(left_out)} attribute(s) of text: {some_of(left_out)}.")
    if not names:
        raise InputError(f"{path} has no feature beside its labels.")
    if options.like and not options.exact_names:
        names = _as_in_training(path, names, options.like.feature_names)
    if is_sparse:
        return sparse.hstack([codes, *extra], format="csc")[:, order].tocsr(), names
    return np.hstack([codes, *extra]).take(order, axis=1), names


def _as_in_training(path: Path, names: list[str], known: Sequence[str]) -> list[str]:
    """Return the features' names in the training data's spelling, where it has another."""
    if isinstance(known, Numbered) or not (new := set(names).difference(known)):
        return names

    def key(name: str) -> tuple[str, ...]:
        return tuple(map(name_key, name.split("=")))

    # A name that both files declare is taken, so that no two are merged.
    free = {key(name): name for name in set(known).difference(names)}
    spelt = [free.pop(key(name), name) if name in new else name for name in names]
    if pairs := [f"{a!r} for {b!r}" for a, b in zip(names, spelt, strict=True) if a != b]:
        note(
            f"{path}: matched {len(pairs)} feature name(s) to the training data's spelling, and "
            f"took {some_of(pairs)}. --exact-names keeps them apart."
        )
    return spelt


def _with_labels(
    path: Path,
    data: Dataset,
    rows: ArffRows,
    attributes: list[Attribute],
    targets: list[int],
    options: ReadOptions,
) -> Dataset:
    """Add the labels, and leave out the rows in which one is missing."""
    require_room(path, len(data.y), len(targets), "labels")
    columns = [_column(rows.codes, index) for index in targets]
    known = np.ones(len(data.y), dtype=bool)
    for index, column in zip(targets, columns, strict=True):
        if attributes[index].is_text:
            column[column == 0] = np.nan  # The code of the empty string.
        if count := int((missing := np.isnan(column) & known).sum()):
            name, known = attributes[index].name, known & ~missing
            if 2 * known.sum() < len(known):
                cause = (
                    f"the label {name!r} is missing, and most rows lack a label. Rows that are "
                    "only to be predicted are for `skewfit predict`, or labels=False in Python."
                )
                raise line_error(path, rows.lines[int(missing.argmax())], cause)
            note(f"{path}: left out {{count}} row(s) whose label {name!r} is missing.", count)
    lines = np.asarray(rows.lines)[known]
    if not known.all():
        data, columns = data.take(np.flatnonzero(known)), [column[known] for column in columns]

    first = attributes[targets[0]]
    if len(targets) == 1 and not (options.like and options.like.task == "multilabel"):
        return _with_classes(path, data, first, columns[0], rows.strings, options)
    flags = [
        _as_label(path, attributes[index], column, lines)
        for index, column in zip(targets, columns, strict=True)
    ]
    names = [attributes[index].name for index in targets]
    return replace(data, y=np.column_stack(flags), task="multilabel", label_names=names)


def _with_classes(
    path: Path,
    data: Dataset,
    attribute: Attribute,
    column: NDArray[np.float64],
    strings: list[str],
    options: ReadOptions,
) -> Dataset:
    if attribute.kind == "numeric":
        is_whole = (column % 1 == 0).all() and np.abs(column).max() < 2**53
        if not is_whole and options.labels is None and not options.like:
            raise InputError(
                f"{path}: {attribute.name!r} holds measurements, and not classes. "
                f"Give {_GIVE_LABELS}."
            )
        y = column.astype(np.int64) if is_whole else column
        return replace(data, y=y, label_names=class_names(y))
    values, codes = list(attribute.values or strings), column.astype(np.intp)
    # Classes that the header declares apart, such as a and A, stay apart.
    if not attribute.values or len(set(map(class_key, values))) == len(values):
        counts = {values[code]: n for code, n in enumerate(np.bincount(codes).tolist()) if n}
        merged = merge_spellings(f"{path}, attribute {attribute.name!r}", counts, options)
        values = [merged.get(value, value) for value in values]
    y = np.array(values)[codes]
    return replace(data, y=y, label_names=values if attribute.values else class_names(y))


def _as_label(
    path: Path, attribute: Attribute, column: NDArray[np.float64], line_numbers: Any
) -> NDArray[Any]:
    """Return one label of several as 0 and 1."""
    if attribute.is_text:
        raise InputError(f"{path}: the label {attribute.name!r} must be nominal.")
    if attribute.values:
        if not all(value.lower() in _TRUTH for value in attribute.values):
            raise InputError(
                f"{path}: the label {attribute.name!r} has the values "
                f"{', '.join(attribute.values)}, but a label must be 0/1, true/false or yes/no."
            )
        truths = np.array([_TRUTH[value.lower()] for value in attribute.values], dtype=LABEL_DTYPE)
        return truths[column.astype(np.intp)]
    if (odd := ~np.isin(column, (-1, 0, 1))).any():
        cause = f"the label {attribute.name!r} is {column[odd][0]:g}, not 0 or 1."
        raise line_error(path, line_numbers[odd.argmax()], cause)
    return (column == 1).astype(LABEL_DTYPE)


def _column(codes: Any, index: int) -> NDArray[np.float64]:
    if not sparse.issparse(codes):
        return codes[:, index]
    stored = slice(codes.indptr[index], codes.indptr[index + 1])
    column = np.zeros(codes.shape[0])
    column[codes.indices[stored]] = codes.data[stored]
    return column
