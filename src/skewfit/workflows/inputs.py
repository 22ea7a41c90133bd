"""What a model is given, and how rows are read for a model that is already fitted."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skewfit.classifier import Classifier, encoded_rows
from skewfit.errors import InputError, note, without_notes
from skewfit.evaluation.outcomes import with_outcomes, without_weightless
from skewfit.io.dataset import FRAME, Dataset
from skewfit.io.formats import format_of
from skewfit.io.reading import ReadOptions
from skewfit.loading.files import load_blocks, read_blocks
from skewfit.models.tabular.columns import Number
from skewfit.models.tabular.schema import Numbered, Schema
from skewfit.saving import load_model
from skewfit.table.features import fit_transform, imputed, schema_of
from skewfit.table.frames import as_frame


class File(NamedTuple):
    """A file of rows, and how to read it."""

    path: Path
    options: ReadOptions = ReadOptions()
    skip_broken: bool = False


def as_file(X: Any) -> File | None:
    """Return the file that X is or names, or None for rows that are in memory."""
    if isinstance(X, str | os.PathLike):
        return File(Path(X))
    return X if isinstance(X, File) else None


def labelled_rows(model: Classifier, X: Any, y: Any, columns: Mapping[str, Any]) -> Dataset:
    """Return the usable rows of a file, a table or an array, encoded for a model.

    `columns` has metadata by role. With no `y`, X holds the labels, and those name its columns.
    """
    file, frame = as_file(X), as_frame(X)
    if y is not None and not file:
        return with_outcomes(encoded_rows(model, X), model.input_schema, X, y, columns)
    given = {role: name for role, name in columns.items() if name is not None}
    if not (file or frame is not None):
        raise InputError("An array has no labels of its own. Give y.")
    if not all(isinstance(name, str) for name in [*given.values(), "" if y is None else y]):
        raise InputError(
            "A file, or a table with no y, takes columns by name and not their values."
        )
    path, options, skip_broken = file or File(FRAME)
    options = replace(
        options, metadata={**options.metadata, **given}, labels=[y] if y else options.labels
    )
    schema = schema_for(model, path, options) if file else model.input_schema
    (data,) = load_blocks(path if frame is None else frame, replace(options, like=schema))
    return with_image_features(usable_rows(data, skip_broken), schema.backbone)


def unlabelled_rows(model: Classifier, X: Any) -> Dataset:
    """Return the rows of a file, a table or an array, encoded for a model."""
    if (file := as_file(X)) is None:
        return encoded_rows(model, X)
    schema = schema_for(model, file.path, file.options)
    (data,) = load_blocks(
        file.path, replace(file.options, like=schema, labels=None, labelled=False)
    )
    return data


def usable_rows(data: Dataset, skip_broken: bool) -> Dataset:
    """Leave out the rows of weight 0, and with `skip_broken` the images that cannot be read."""
    return without_broken_images(without_weightless(data), skip_broken)


def without_broken_images(data: Dataset, skip: bool) -> Dataset:
    """Raise InputError for an image that cannot be decoded, or with `skip` leave it out."""
    if data.task != "images":
        return data
    from skewfit.models.networks.photographs import readable

    try:
        return data.take(np.flatnonzero(readable(data.X, skip=skip, n_jobs=-1)))
    except InputError as error:
        hint = "" if skip else "\nTo leave them out, give --skip-broken."
        raise InputError(f"{error}{hint}") from None


def with_image_features(data: Dataset, backbone: str | None, device: str = "auto") -> Dataset:
    """Return images with a backbone's features in place of their paths, and other rows as is."""
    if data.task != "images" or data.backbone:
        return data
    if backbone is None:
        raise InputError("This model does not record its backbone. Use it from Python.")
    from skewfit.vision.pretrained import image_features  # It imports torch.

    X = image_features(data.X, backbone, device=device).astype(np.float64)
    return replace(data, X=X, cells=pd.DataFrame({"image": data.X}), backbone=backbone)


def load_classifier(given: Any) -> Classifier:
    """Return a fitted classifier that is given, or open its file."""
    is_file = isinstance(given, str | os.PathLike)
    if isinstance(model := load_model(given) if is_file else given, Classifier):
        model._require_fit()
        return model
    if is_file:
        raise InputError(f"{given} only finds terms, or only scores images. Use it from Python.")
    raise InputError(f"The model must be one of skewfit's classifiers, not {type(model).__name__}.")


def schema_for(model: Classifier, path: Path, options: ReadOptions) -> Schema:
    """Return how to read a file for a model. One with no column names takes them in order."""
    schema = model.input_schema
    if model.schema_ or not isinstance(schema.feature_names, Numbered):
        return schema
    found = _by_position(schema, path, options)
    note(f"The model has no column names, so the columns of {path} are taken in their order.")
    return found


def _by_position(bare: Schema, path: Path, options: ReadOptions) -> Schema:
    """Return a schema that takes the file's own columns, in order, for the model's features."""
    width, n_labels = len(bare.feature_names), len(bare.label_names)
    is_libsvm = (options.format or format_of(path, options.encoding)) == "libsvm"
    for labelled in dict.fromkeys([True, options.labelled]):
        if not (found := _peek(path, replace(options, task=bare.task, labelled=labelled))):
            continue
        features, labels = found.feature_names, found.label_names
        if is_libsvm:  # A file need not reach the last index.
            features, labels = _widened(features, width), _widened(labels, n_labels)
        if labelled and not is_libsvm and not _could_be(labels, bare):
            continue
        if bare.task == "multiclass" or len(labels) != n_labels:
            labels = bare.label_names
        # Which column a category has would depend on the rows that this file happens to hold.
        numeric = not found.layout or all(isinstance(c, Number) for c in found.layout.columns)
        if len(features) == width and numeric:
            return replace(found, feature_names=features, label_names=labels, means=bare.means)
    next(read_blocks(path, replace(options, task=bare.task, in_blocks=True)))  # It may say why.
    raise InputError(
        f"{path} does not have the model's {width:,} numeric features. "
        "To match columns by name, save the model with like=."
    )


def _could_be(labels: Any, bare: Schema) -> bool:
    """Return whether these could be the model's labels, and not a feature too many."""
    if bare.task == "multilabel":
        return len(labels) == len(bare.label_names)
    return not set(labels).isdisjoint(bare.label_names)


def _peek(path: Path, options: ReadOptions) -> Schema | None:
    with suppress(InputError), without_notes():
        first = next(read_blocks(path, replace(options, in_blocks=True)))
        return schema_of(imputed(fit_transform(first)))
    return None


def _widened(names: Any, count: int) -> Any:
    if not isinstance(names, Numbered):
        return names
    return Numbered(range(names.numbers.start, names.numbers.start + count))
