"""Choosing the rows of a file that give its score: a fifth, the latest, or each fold in turn."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from skewfit.classifier import Classifier
from skewfit.errors import InputError, note
from skewfit.evaluation.folds import Split, cross_validation, hold_out_latest, periods
from skewfit.evaluation.outcomes import dependent_rows
from skewfit.evaluation.target import Target
from skewfit.io.dataset import Dataset
from skewfit.loading.files import split_rows

HELD_OUT_SHARE = 0.2
_N_CUT_OFFS = 3
_ENOUGH_POSITIVES = 20
_ENOUGH_OF_ANY_CLASS = 5
_MOST_ROWS_FOR_A_TAIL = 2_000  # Among more, a tiny class is usual, and not worth five fits.

Method = Literal["held-out rows", "latest rows", "cross-validation", "test file"]


class ScoringPlan(NamedTuple):
    """The splits whose validation rows together give the score."""

    method: Method
    splits: list[Split]


def plan_scoring(raw: Dataset, seed: int, label_delay: str | None = None) -> ScoringPlan:
    """Hold out a fifth of the rows, or more of them if a fifth would have too few positives."""
    path = raw.source
    if "time" in raw.metadata:
        return ScoringPlan("latest rows", _replay(raw, label_delay))
    if label_delay:
        raise InputError("--label-delay needs --time.")
    if "group" in raw.metadata and not dependent_rows(raw).any():
        raise InputError(
            f"{path}: {raw.metadata['group'].name!r} has one value, so it cannot split."
        )
    try:
        split = split_rows(raw, HELD_OUT_SHARE, seed)
    except InputError:  # A fifth of a few groups can be none.
        split = Split(np.arange(len(raw.y)), np.arange(0))
    if raw.task == "aspects" or _has_enough(raw.y, split):
        splits = [split]
    else:
        splits = cross_validation(raw.y, round(1 / HELD_OUT_SHARE), seed, dependent_rows(raw))
    if not splits or not len(splits[0].validation):
        raise InputError(f"{path} has too few rows to hold some out. Give a file of test rows.")
    return ScoringPlan("cross-validation" if len(splits) > 1 else "held-out rows", splits)


def note_copies(model: Classifier, test: Dataset) -> None:
    """Warn of the encoded test rows that are copies of a model's training rows."""
    if model.seen_ and (n_copies := model.seen_.copies(test).sum()):
        note(
            f"{test.source}: {{count}} row(s) are copies of training rows. Duplicates across a "
            "split may flatter the score.",
            n_copies,
        )


def note_overlap(train: Dataset, test: Dataset) -> None:
    """Warn of the test rows that share a group with a training row, or come before one."""
    for role in ("group", "time"):
        if role in train.metadata and role in test.metadata:
            (name, known), (_, scored) = train.metadata[role], test.metadata[role]
            if role == "time" and scored.dtype != known.dtype:
                raise InputError(f"{name!r} has dates in one file, and numbers in the other.")
            shared = pd.Index(scored).isin(known) if role == "group" else scored < known.max()
            how = f"share their {name!r} with" if role == "group" else "are earlier than"
            if shared.any():
                note(
                    f"{test.source}: {{count}} row(s) {how} a training row, and may flatter the "
                    "score.",
                    shared.sum(),
                )


def _replay(raw: Dataset, label_delay: str | None) -> list[Split]:
    """Cut the latest rows into periods. Each is scored by a model of what was known before it."""
    (name, times), latest = raw.metadata["time"], _latest(raw).validation
    delay, numbers = _delay_of(label_delay or "0", name, times), periods(times[latest], _N_CUT_OFFS)
    splits = [
        Split(np.flatnonzero(times + delay < times[period].min()), period)
        for period in (latest[numbers == number] for number in np.unique(numbers))
    ]
    if len(np.unique(raw.y[splits[0].train])) < 2:
        known = " whose labels are known in time" if label_delay else ""
        raise InputError(
            f"{raw.source}: by {name!r}, the earlier rows{known} have fewer than two classes, so "
            "no model of them can be scored on the latest."
        )
    return splits


def _delay_of(text: str, name: str, times: Any) -> Any:
    """Return --label-delay in the units of a column of times. For dates, a number means days."""
    are_dates, number = times.dtype.kind == "M", pd.to_numeric(text, errors="coerce")
    if not are_dates and 0 <= number < np.inf:
        return number
    delay = pd.to_timedelta(text if np.isnan(number) else f"{text}D", errors="coerce")
    if are_dates and delay >= pd.Timedelta(0):
        return delay.to_timedelta64().astype("timedelta64[ms]")
    form = "dates, so give a span such as 30D" if are_dates else "numbers, so give a number"
    raise InputError(f"--label-delay cannot be {text!r}. {name!r} holds {form}.")


def _latest(raw: Dataset) -> Split:
    path, (name, times) = raw.source, raw.metadata["time"]
    split = hold_out_latest(times, HELD_OUT_SHARE)
    if not len(split.validation):
        raise InputError(f"{path}: {name!r} has one value, so no rows are later than others.")
    if not _has_enough(raw.y, split):
        wider = hold_out_latest(times, 2 * HELD_OUT_SHARE)
        split = wider if len(np.unique(raw.y[wider.train])) == len(np.unique(raw.y)) else split
    return split


def _has_enough(y: np.ndarray, split: Split) -> bool:
    """Return whether the held-out rows have enough positives for their scores to mean much."""
    if y.ndim == 2:
        return bool(y[split.validation].sum() >= _ENOUGH_POSITIVES)
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    held_out = np.bincount(codes[split.validation], minlength=len(counts))
    if len(counts) > 2 and len(y) > _MOST_ROWS_FOR_A_TAIL:
        return bool(np.sort(held_out)[:-1].sum() >= _ENOUGH_POSITIVES)
    is_rare = len(counts) == 2 and Target.of(y).is_rare
    needed = np.where(is_rare, _ENOUGH_POSITIVES, _ENOUGH_OF_ANY_CLASS)
    # A class of one row always trains, so no split can score it.
    return bool(held_out.any() and (held_out >= needed)[counts > 1].all())
