"""Check an entry's data against the current model: its columns and labels, drift, and leaks."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skewfit.classifier import Classifier
from skewfit.errors import InputError, some_of, without_notes
from skewfit.evaluation.leaks import suspect_columns
from skewfit.evaluation.memory import row_keys
from skewfit.io.dataset import Dataset
from skewfit.loading.files import read_raw
from skewfit.models.arrays import Codes
from skewfit.workflows.evaluate import Use, assess_rows
from skewfit.workflows.fit import FileFit
from skewfit.workflows.inputs import load_classifier, usable_rows, with_image_features
from stages.common import checksums, run_step, sha256
from stages.own.job import job_of
from stages.own.places import Places
from stages.own.records import FEWEST_POSITIVES, KEYS, NEW_ROWS, Check, read_history, version_of

_FEWEST_ROWS = 30  # That can show drift, an empty column or a leak.
_LEAST_SHARE_OF_ROWS = 0.5
# Far under the skill of a leak, so that chance cannot lift a column from here to there.
_TELLING_SKILL = 0.5


def check(name: str) -> None:
    """Find the rows that are new to the current model, and all that is amiss with the data."""
    job, places = job_of(name), Places(name)
    with without_notes():  # The fit gives them.
        raw = usable_rows(read_raw(job.path, job.reading), job.options.skip_broken)
        keys, new = row_keys(raw), np.arange(0)
        found = Check(
            data_hash=_hash_of(job.path),
            rows=len(keys),
            telling_columns=list(_suspects(raw, least_skill=_TELLING_SKILL)),
        )
        if places.current.exists():
            found.current_hash = sha256(places.current)
            current = load_classifier(places.current)
            before, old_keys = _kept(places, found.current_hash)
            try:
                new, found.drift = _new_rows(job, current, ~np.isin(keys, old_keys))
                found.new_rows = len(new)
                found.failures = [*_losses(raw, new, current, before), *_leaks(raw, new, before)]
            except InputError as error:
                found.failures = [f"The current model cannot read the data. {error}"]
    found.write(places.work)
    np.save(places.work / KEYS, keys)
    np.save(places.work / NEW_ROWS, new[:0] if found.failures else new)  # Those to compare on.
    print(f"{found.rows:,} rows" + f", of which {len(new):,} are new" * bool(found.new_rows))
    for finding in (*found.failures, *(f"Drift: {change}." for change in found.drift)):
        print(finding)


def _kept(places: Places, model_hash: str) -> tuple[Check | None, np.ndarray]:
    """Return the check and the keys of the current model's data. One put there by hand has none."""
    row = version_of(read_history(places), model_hash)
    if not (row and (folder := places.versions / str(row.version)).joinpath(KEYS).exists()):
        return None, np.zeros(0, np.uint64)
    return Check.read(folder), np.load(folder / KEYS)


def _new_rows(
    job: FileFit, current: Classifier, has_new_key: np.ndarray
) -> tuple[Codes, list[str]]:
    """Return the rows that the model knows by neither key nor content, and their drift."""
    data, new = job.read_for(current), np.flatnonzero(has_new_key)
    if len(data.y) != len(has_new_key):
        raise InputError(
            f"It finds {len(data.y):,} rows with labels, and not {len(has_new_key):,}."
        )
    if not len(new):
        return new, []
    data = with_image_features(data.take(new), current.input_schema.backbone)
    if current.seen_:
        unseen = np.flatnonzero(~current.seen_.among(data))
        data, new = data.take(unseen), new[unseen]
    changes = assess_rows(current, data, Use.of(current)).drift if len(new) >= _FEWEST_ROWS else ()
    return new, [change.description for change in changes]


def _losses(raw: Dataset, new: Codes, current: Classifier, before: Check | None) -> Iterator[str]:
    """Yield a sentence for each thing that the current model's data had, and this lacks."""
    names, known = list(raw.label_names), list(current.output_names)
    if before and len(raw.y) < _LEAST_SHARE_OF_ROWS * before.rows:
        yield f"There are only {len(raw.y):,} rows, where the current model had {before.rows:,}."
    shares = current.target_.shares
    expected = len(raw.y) * (np.ones(len(known)) if shares is None else shares)
    usual = [name for name, count in zip(known, expected, strict=True) if count >= FEWEST_POSITIVES]
    if lost := [repr(name) for name in usual if name not in names]:
        yield f"No row has the label(s) {some_of(lost)} any more."
    elif current.target_.task == "binary" and len(names) > 2:
        added = [repr(name) for name in names if name not in known]
        yield f"There were two classes, and now there is also {some_of(added)}."
    if raw.layout and _FEWEST_ROWS <= len(new) <= len(raw.y) - _FEWEST_ROWS:
        is_filled = raw.X.notna() & (raw.X != "")
        was_filled = is_filled.drop(index=is_filled.index[new]).mean() > 0.5
        if emptied := [repr(c) for c in raw.X.columns[was_filled & ~is_filled.iloc[new].any()]]:
            yield f"The column(s) {some_of(emptied)} are empty in all {len(new):,} new rows."


def _leaks(raw: Dataset, new: Codes, before: Check | None) -> Iterator[str]:
    """Yield a sentence for each column that has begun to give the label away."""
    suspects = _suspects(raw) | (_suspects(raw.take(new)) if len(new) >= _FEWEST_ROWS else {})
    known = before.telling_columns if before else ()
    if leaks := [repr(column) for column in suspects if column not in known]:
        yield (
            f"The column(s) {some_of(leaks)} now give the label away. If one is known only after "
            "the outcome, name it in `ignore`."
        )


def _suspects(raw: Dataset, **options: float) -> dict[str, str]:
    return {} if raw.task in ("aspects", "images") else suspect_columns(raw, **options)


def _hash_of(path: Path) -> str:
    """Return a file's SHA-256, or one for all the files of a folder."""
    first, *others = checksums("", path).values()
    return hashlib.sha256("".join([first, *others]).encode()).hexdigest() if others else first


if __name__ == "__main__":
    run_step(check)
