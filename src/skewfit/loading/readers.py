"""Handing a file to the reader of its format and task."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from skewfit.errors import InputError
from skewfit.io.cells import Table
from skewfit.io.dataset import FRAME, Dataset
from skewfit.io.formats import FORMATS, OPENERS, format_of, refuse_unusable_options
from skewfit.io.libsvm import read_libsvm
from skewfit.io.matlab import read_matlab
from skewfit.io.reading import ReadOptions
from skewfit.io.text import read_bytes, read_text
from skewfit.loading import aspects
from skewfit.loading.annotations import read_coco, read_image_folder
from skewfit.loading.arff import read_arff
from skewfit.loading.images import lists_images, read_label_table, require_split, unlabelled_images
from skewfit.table.reader import frame_table, read_table


def read(source: Path | pd.DataFrame, options: ReadOptions) -> Iterator[Dataset]:
    """Yield the rows as the file or DataFrame has them: nothing is yet encoded or imputed."""
    if isinstance(source, pd.DataFrame):
        if options.format:
            raise InputError(f"{FRAME} is no file, so it cannot take format= (--format).")
        refuse_unusable_options(path := FRAME, options, "frame")
        blocks = _read_any_table(frame_table(source, options), options)
    else:
        name = options.format or format_of(source, options.encoding)
        if name not in FORMATS:
            raise InputError(f"The format must be one of {', '.join(FORMATS)}, not {name!r}.")
        refuse_unusable_options(path := source, options, name)
        if name in OPENERS:
            blocks = _read_any_table(OPENERS[name](path, options), options)
        else:
            blocks = _READERS[name](path, options)
    for data in blocks:
        if options.split is not None and data.task != "images":
            raise InputError(f"{path} is not an image set, so it has no splits.")
        yield data


def _read_any_table(table: Table, options: ReadOptions) -> Iterator[Dataset]:
    task = options.wanted_task or ("aspects" if options.aspect else None)
    if options.aspect and task != "aspects":
        raise InputError(f"aspect= (--aspect) is for the task aspects, and not for {task}.")
    if task == "aspects" or (task is None and aspects.has_aspects(table)):
        return aspects.read_aspect_table(table, options)
    if task == "images" or (task is None and lists_images(table)):
        return iter([read_label_table(table, options)])
    return read_table(table, options)


def _images(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    if path.is_dir():
        yield read_image_folder(path, options)
    elif options.labelled:
        raise InputError(f"{path} is one image. Give a folder of them, with their labels.")
    else:
        yield unlabelled_images(path, [path])


def _coco(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    if options.split is not None:
        require_split(path, options.split, ())
    yield read_coco(path, read_text(path, options.encoding), options)


_READERS: dict[str, Callable[[Path, ReadOptions], Iterator[Dataset]]] = {
    "arff": read_arff,
    "libsvm": read_libsvm,
    "matlab": lambda path, options: iter([read_matlab(path, read_bytes(path), options.labelled)]),
    "semeval": aspects.read_semeval,
    "three-line": aspects.read_three_lines,
    "coco": _coco,
    "images": _images,
}
