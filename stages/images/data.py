"""Read the image sets' labels, and measure their imbalance."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from skewfit.catalogue.sources import load_labels, load_splits, obtain
from skewfit.errors import InputError
from skewfit.evaluation.labels import imbalance
from skewfit.models.networks.photographs import readable
from stages.common import checksums, results_path, run_step, write_json
from stages.data import files_of, own_parts
from stages.images.params import ImageParams
from stages.own.files import is_own
from stages.prepared import write_part


def prepare(dataset: str) -> None:
    """Store the paths and labels of an image set, once each image is known to open."""
    params = ImageParams.read()
    study, own = params.images, params.images.nus_wide_photographs
    if is_own(dataset):
        parts = own_parts(dataset, "images")
    else:
        parts = load_splits(dataset, files_of(dataset), Path(own) if own else None)
    for role, data in parts.items():
        try:
            kept = readable(data.X, skip=study.skip_broken, n_jobs=params.n_jobs)
        except InputError as error:
            hint = "" if study.skip_broken else "\nTo leave them out, set images.skip_broken."
            raise InputError(f"{error}{hint}") from None
        # Relative paths still hold in another clone of the workspace.
        paths = np.array([os.path.relpath(path) for path in data.X[kept]], dtype=object)
        write_part(dataset, role, replace(data, X=paths, y=data.y[kept]))


def statistics(label_set: str) -> None:
    """Measure the imbalance of a set's labels. Its files are not kept."""
    with tempfile.TemporaryDirectory() as folder:
        obtain(label_set, Path(folder))
        y = load_labels(label_set, Path(folder)).y
        sums = checksums(label_set, Path(folder))
    stats = imbalance(y)
    record = {"rows": len(y), "labels": y.shape[1], "checksums": sums}
    record |= {name: getattr(stats, name) for name in ("imb1", "imb2", "imb3")}
    write_json(results_path("images", label_set, "imbalance"), record)


if __name__ == "__main__":
    run_step(prepare, statistics)
