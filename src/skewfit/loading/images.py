"""Sets of images: finding their files, and reading labels from a table or from folders' names."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skewfit.errors import InputError, note, some_of
from skewfit.io.cells import Sheet, Table, is_among
from skewfit.io.dataset import LABEL_DTYPE, Dataset, Ids, no_labels
from skewfit.io.delimited import Delimited
from skewfit.io.formats import IMAGE_COLUMNS, IMAGE_SUFFIXES, is_photograph
from skewfit.io.reading import Names, ReadOptions, plain
from skewfit.io.text import require_room
from skewfit.table.labels import merge_spellings, read_labels, unlabelled_rows
from skewfit.table.numbers import parse_flags

# These name the image only where a table is already known to list images.
_OTHER_IMAGE_COLUMNS = ("image_id", "imageid", "image_file", "filepath", "file_path", "img", "id")
_LABEL_COLUMNS = ("labels", "tags", "classes", "label", "class", "class_name", "label_name")
_SPLITS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_PROBED = 10


def labelled_images(source: Path, paths: Sequence[Any], y: Any, names: Sequence[str]) -> Dataset:
    """Return a data set of images and their 0/1 matrix, which must not be empty."""
    if not (len(paths) and names):
        raise InputError(f"{source} lists no {'label' if len(paths) else 'image'}.")
    X = np.array([str(path) for path in paths], dtype=object)
    return Dataset(X, np.asarray(y, dtype=LABEL_DTYPE), "images", ["path"], list(names))


def unlabelled_images(source: Path, paths: Sequence[Path], ids: Ids | None = None) -> Dataset:
    """Return a data set of images that are only to be predicted."""
    if not paths:
        raise InputError(f"{source} has no image.")
    X = np.array([str(path) for path in paths], dtype=object)
    return Dataset(X, no_labels(len(X)), "images", ["path"], [], ids)


def label_matrix(source: Path, shown: Sequence[Collection[Any]], labels: Sequence[Any]) -> Any:
    """Return the 0/1 matrix of the labels that each image shows."""
    require_room(source, len(shown), len(labels), "labels")
    columns = {label: column for column, label in enumerate(labels)}
    y = np.zeros((len(shown), len(labels)), dtype=LABEL_DTYPE)
    for row, present in enumerate(shown):
        y[row, [columns[label] for label in present]] = 1
    return y


def with_one_spelling(source: Path, data: Dataset, options: ReadOptions) -> Dataset:
    """Merge the labels that have the same name, in the training data's spelling if there is any."""
    counts: Counter[str] = Counter()
    for name, count in zip(data.label_names, data.y.sum(axis=0).tolist(), strict=True):
        counts[name] += count
    if twice := [repr(name) for name, n in Counter(data.label_names).items() if n > 1]:
        note(f"{source}: merged the categories that share the name(s) {some_of(twice)}.")
    merged = merge_spellings(str(source), counts, options)
    codes, names = pd.factorize(np.array([merged[name] for name in data.label_names], object))
    y = data.y if len(names) == len(codes) else _any_in_group(data.y.T, codes).T
    return replace(data, y=np.ascontiguousarray(y), label_names=list(names))


def split_key(name: str) -> str:
    """Return train, val or test for any usual spelling of them, and else the name in lower case."""
    return _SPLITS.get(name.lower(), name.lower())


def require_split(source: Path, split: str, known: Collection[str]) -> str:
    """Return the known split that `split` names, or raise InputError."""
    if split in known:
        return split
    if alike := sorted(name for name in known if split_key(name) == split_key(split)):
        return alike[0]
    choices = f"It has {some_of(sorted(known))}." if known else "It is not divided."
    raise InputError(f"{source} has no split {split!r}. {choices}")


def photographs_in(folder: Path) -> list[Path]:
    """Return the images in a folder and in all below it."""
    return sorted(filter(is_photograph, folder.rglob("*")))


def subfolders(folder: Path) -> list[Path]:
    """Return the folders in a folder, without those that tools leave behind."""
    parts = sorted(part for part in folder.iterdir() if part.is_dir())
    return [part for part in parts if not re.match(r"\.|__MACOSX$", part.name)]


def find_images(
    source: Path,
    places: Sequence[Path],
    names: Sequence[str],
    suffix: str = "",
    other_names: Sequence[str] = (),
) -> list[Path]:
    """Return each listed image's file, whatever its extension, in the first place that has some.

    `other_names` has a second name to try for each. An image that is not found keeps its listed
    name, with `suffix` if it has none, so that whatever decodes it can say that it is missing.
    """
    listing = cache(_listing)

    def find(place: Path, name: str) -> Path | None:
        folder, _, file = name.rpartition("/")
        found = listing(place, folder)
        match = found.get(file) or found.get(file.casefold()) or found.get(_stem(file).casefold())
        return match[0] / match[1] if match else None

    def either(place: Path, name: str, other: str) -> Path | None:
        return find(place, name) or (find(place, other) if other else None)

    names = [name.replace("\\", "/") for name in names]
    pairs = list(zip(names, other_names or [""] * len(names), strict=True))
    probes = pairs[:_PROBED] + pairs[:: len(pairs) // _PROBED + 1]
    place = next((p for p in places if any(either(p, *pair) for pair in probes)), places[0])
    paths = [
        either(place, name, other) or place / (name + suffix * (_stem(name) == name))
        for name, other in pairs
    ]
    renamed = [
        f"{path.name!r} for {name!r}"
        for name, path in zip(names, paths, strict=True)
        if _stem(name) != name and not name.endswith(path.name)
    ]
    if renamed:
        message = f"found {{count}} image(s) under another name, such as {renamed[0]}"
        note(f"{source}: {message}.", len(renamed))
    return paths


def _listing(place: Path, subfolder: str) -> dict[str, tuple[Path, str]]:
    """Return a folder's files by name, and its images also in any case and with no extension."""
    folder = place / subfolder
    try:
        with os.scandir(folder) as entries:
            files = sorted((entry.name for entry in entries if entry.is_file()), reverse=True)
    except (OSError, ValueError):
        return {}
    images = [file for file in files if _stem(file) != file]
    by_key = {_stem(file).casefold(): file for file in images}
    by_key |= {file.casefold(): file for file in images} | {file: file for file in files}
    return {key: (folder, file) for key, file in by_key.items()}


def _stem(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in IMAGE_SUFFIXES else name


def read_class_folders(folder: Path, options: ReadOptions) -> Dataset | None:
    """Read a folder that has a folder of images for each label, or return None if it is not one."""
    paths = [path for part in subfolders(folder) for path in sorted(part.iterdir())]
    paths = list(filter(is_photograph, paths))
    names = sorted({path.parent.name for path in paths})
    if len(names) < 2 or {"train", "test", "val"}.intersection(map(split_key, names)):
        return None
    if others := len(photographs_in(folder)) - len(paths):
        note(
            f"{folder}: left out {{count}} image(s) that are not right in a label's folder.", others
        )
    y = label_matrix(folder, [[path.parent.name] for path in paths], names)
    return with_one_spelling(folder, labelled_images(folder, paths, y, names), options)


def label_table_in(folder: Path, options: ReadOptions) -> tuple[Table, ReadOptions] | None:
    """Return a folder's one CSV of images, or the one named after the split, and how to read it."""
    endings = {".csv", ".tsv"}
    files = [f for f in sorted(folder.iterdir()) if endings & set(map(str.lower, f.suffixes))]
    files = [file for file in files if not file.name.startswith(".")]
    named = [f for f in files if split_key(f.name.split(".")[0]) == split_key(options.split or ".")]
    if len(named) == 1:
        files, options = named, replace(options, split=None)
    if len(files) > 1:
        raise InputError(f"{folder} holds {files[0].name} and {files[1].name}. Give one of them.")
    table = Delimited.find(files[0], IMAGE_COLUMNS, options) if files else None
    return (table, options) if table and _image_column(table) is not None else None


def lists_images(table: Table) -> bool:
    """Return whether a table lists images. A column "file" or "path" may as well name documents."""
    if (column := table.column(*IMAGE_COLUMNS)) is None:
        return False
    first = next((cells[column].strip() for _, cells in table.rows()), "")
    if plain(table.names[column]).startswith("image") and not first.isdigit():
        return True
    return _stem(first) != first or _is_an_image(table, first)


def read_label_table(table: Table, options: ReadOptions) -> Dataset:
    """Read a table with a row for each image, or for each box in an image."""
    path, header = table.path, Names(table.path, table.names)
    table.refuse_repeats(table.names)
    if (image := _image_column(table)) is None:
        raise InputError(f"{path} has no column {', '.join(IMAGE_COLUMNS[:4])} or path.")
    if not (sheets := list(table.sheets())):
        raise InputError(f"{path} lists no image.")
    sheet, part = Sheet.joined(sheets), table.column("split")
    sheet.refuse(image, is_among(sheet.text(image), ("",)), "but it must name an image.")
    identity = header.require(options.id, "the id column") if options.id else table.column("id")
    identity = image if identity is None else identity

    y, names = no_labels(len(sheet)), None
    if options.labelled:
        taken = [image, part, identity, *header.matching(options.ignore, "a column to ignore")]
        sheet, y, names = _labels(table, sheet, replace(options, task="images"), image, taken)
    rows = np.arange(len(sheet))
    if options.split is not None:
        parts = [] if part is None else [cell.lower() for cell in sheet.text(part).to_pylist()]
        rows = np.flatnonzero(np.equal(parts, require_split(path, options.split, set(parts))))

    listed = np.array(sheet.text(image).to_pylist(), dtype=object)[rows]
    codes, files = pd.factorize(listed)
    if len(files) < len(rows):
        what = f"{len(rows):,} rows into the {len(files):,} image(s) that they name"
        note(f"{path}: merged {what} in the column {table.names[image]!r}.")
    firsts = rows[np.unique(codes, return_index=True)[1]]
    ids = Ids(table.names[identity], np.array(sheet.text(identity).to_pylist(), object)[firsts])
    paths = find_images(path, _places(path), list(files))
    if names is None:
        return unlabelled_images(path, paths, ids)
    data = labelled_images(path, paths, _any_in_group(y[rows], codes), names)
    return with_one_spelling(path, replace(data, ids=ids), options)


def _image_column(table: Table) -> int | None:
    if (column := table.column(*IMAGE_COLUMNS)) is not None:
        return column
    first = next((cells for _, cells in table.rows()), None)
    others = [i for name in _OTHER_IMAGE_COLUMNS if (i := table.column(name)) is not None]
    return next((i for i in others if first and _is_an_image(table, first[i].strip())), None)


def _is_an_image(table: Table, name: str) -> bool:
    """Return whether a name, with or without its extension, is that of an image by the table."""
    folder, _, file = name.replace("\\", "/").rpartition("/")
    found = (_listing(place, folder).get(_stem(file).casefold()) for place in _places(table.path))
    return any(match and _stem(match[1]) != match[1] for match in found)


def _places(table: Path) -> list[Path]:
    """Return where a table's images may be: train.csv may list those in train/, for example."""
    stem = table.name.split(".")[0]
    names = ("images", "", stem, f"{stem}_images", f"images/{stem}", "Images", "img", "JPEGImages")
    places = [table.parent / name for name in names]
    return places if places[0].is_dir() else places[1:]


def _labels(
    table: Table, sheet: Sheet, options: ReadOptions, image: int, taken: Sequence[int | None]
) -> tuple[Sheet, Any, Sequence[str]]:
    """Return the rows whose labels are known, their 0/1 matrix, and the labels' names."""
    column = table.column(*_LABEL_COLUMNS)
    columns = [i for i, name in enumerate(table.names) if name and i not in taken]
    if options.labels is not None:
        columns = Names(table.path, table.names).labels(options.labels)
        column = columns[0] if len(columns) == 1 else None
    if column is None:
        # Rows of flags are no boxes, so a second one for an image can only contradict the first.
        repeated = pd.Series(sheet.text(image).to_pylist()).duplicated()
        sheet.refuse(image, repeated, "as in an earlier row.")
        return sheet, *_from_flags(sheet, columns)
    is_list = table.names[column] in table.list_columns
    unknown = unlabelled_rows(sheet, [column], options, is_list)
    if 0 < 2 * (count := int(unknown.sum())) <= len(sheet):
        note(f"{table.path}: left out {{count}} row(s) with no {table.names[column]!r}.", count)
        sheet = sheet.take(~unknown)
    labels = read_labels(sheet, [column], options, is_list)
    return sheet, labels.y, labels.names


def _from_flags(sheet: Sheet, columns: list[int]) -> tuple[Any, list[str]]:
    """Read a label from each column of flags. Any other column, such as a caption, is left out."""
    flags, others = {}, []
    for column in columns:
        values, stray, *_ = parse_flags(sheet.columns[column])
        # Among other words, a lone f or n is an initial and not a flag.
        clear = ~np.isnan(values) & ~is_among(sheet.text(column), ("t", "f", "y", "n"))
        if np.isnan(values).all() or (stray.any() and clear.mean() < 0.5):
            others.append(repr(sheet.names[column]))
        else:
            sheet.refuse(column, np.isnan(values), "but a label must be 0/1, true/false or yes/no.")
            flags[sheet.names[column]] = values
    if others:
        note(f"{sheet.path}: left out {len(others)} column(s) without flags: {some_of(others)}.")
    return np.array(list(flags.values()), LABEL_DTYPE).reshape(-1, len(sheet)).T, list(flags)


def _any_in_group(y: Any, groups: Any) -> Any:
    """Return a row for each group, with the labels of all its rows."""
    merged = np.zeros((groups.max() + 1, y.shape[1]), dtype=LABEL_DTYPE)
    rows, columns = y.nonzero()
    merged[groups[rows], columns] = 1
    return merged
