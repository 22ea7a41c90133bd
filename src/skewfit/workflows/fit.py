"""Fitting a model to a file: read, split, fit, score, and fit again on all rows."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from skewfit.auto.estimator import AutoClassifier
from skewfit.classifier import Classifier
from skewfit.errors import InputError, as_input_error, held_notes, note, without_notes
from skewfit.evaluation.decisions import UnreachableGoalError
from skewfit.evaluation.folds import Split
from skewfit.interrupts import shared_stop
from skewfit.io.dataset import Dataset
from skewfit.io.reading import ReadOptions
from skewfit.loading.files import load_blocks, read_raw
from skewfit.models.arrays import Codes
from skewfit.models.networks.pretrained import pinned
from skewfit.table.features import schema_of, transform
from skewfit.workers import single_threaded
from skewfit.workflows.choosing import estimator_for, name_or_folder, require_learnable, settings_of
from skewfit.workflows.evaluate import (
    Assessment,
    Outputs,
    Use,
    assess,
    assess_unseen,
    outputs_of,
)
from skewfit.workflows.inputs import schema_for, usable_rows, with_image_features
from skewfit.workflows.options import FitOptions
from skewfit.workflows.reading import reading_of
from skewfit.workflows.splitting import Method, note_copies, note_overlap, plan_scoring

_MOST_CELLS_IN_TWO_THREADS = 1_000_000


class FitResult(NamedTuple):
    """A fitted model, the raw rows that it was fitted on, and how it was scored."""

    model: Classifier
    data: Dataset
    assessment: Assessment
    method: Method


@dataclass(frozen=True)
class FileFit:
    """The steps and options of `skewfit fit`."""

    path: Path
    options: FitOptions
    requires_goal: bool = True
    """If not, a precision that cannot be promised gets a warning and the nearest threshold."""
    on_read: Callable[[Dataset], object] = field(default=lambda _: None)
    """It is shown the file's rows before any training starts."""
    began: float = field(default_factory=time.monotonic)

    @property
    def reading(self) -> ReadOptions:
        return reading_of(self.options)

    def run(self) -> FitResult:
        """Fit a model on all the rows, and score it on test rows or else on held-out ones."""
        given = self.options
        if given.test_split and not (given.split or given.test):
            raise InputError("--test-split needs --split, or its rows would be trained on as well.")
        if not (given.test or given.test_split):
            return self._scored_on_held_out_rows()
        if given.label_delay:
            raise InputError(
                "--label-delay leaves a gap before held-out rows, so it excludes --test."
            )
        return self._scored_on(given.test or self.path)

    def read(self) -> tuple[Dataset, Classifier]:
        """Return the file's typed rows, and the unfitted estimator for them."""
        settings, raw = settings_of(self.options), read_raw(self.path, self.reading)
        estimator = estimator_for(raw.task, self.options, settings)
        if raw.task == "images":
            from skewfit.vision.pretrained import read_backbone  # It imports torch.

            backbone = pinned(name_or_folder(self.options.backbone))
            read_backbone(backbone)  # Refuse it before decoding any image.
        raw = usable_rows(raw, self.options.skip_broken)
        self.on_read(raw)
        require_learnable(raw)
        if raw.task == "images":
            raw = with_image_features(raw, backbone, estimator.get_params()["device"])
        return raw, estimator

    def read_for(self, model: Classifier) -> Dataset:
        """Return the same rows as another model encodes them. Images are still their paths."""
        like = schema_for(model, self.path, self.reading)
        (data,) = load_blocks(self.path, replace(self.reading, like=like))
        return usable_rows(data, self.options.skip_broken)

    def replay(
        self, estimator: Classifier, raw: Dataset, rows: Codes, share_of_time: float = 1.0
    ) -> Classifier:
        """Fit a copy of the estimator on some of the rows, as it would be on them all."""
        model = clone(estimator)
        with without_notes():  # The whole file gives its own, and decides if the goal is met.
            if isinstance(model, AutoClassifier):
                with as_input_error():  # A part may have another rarer class than the whole.
                    whole = model._target_for(raw.y, raw.weights)
                model.positive = None if whole.positive is None else whole.classes[whole.positive]
            return replace(self, requires_goal=False)._fit(model, raw.take(rows), share_of_time)

    def _scored_on_held_out_rows(self) -> FitResult:
        """Score on rows from which nothing is learnt, and then fit on them all."""
        raw, estimator = self.read()
        method, splits = plan_scoring(raw, self.options.seed, self.options.label_delay)
        if _suits_two_threads(estimator, raw):
            # The limits are set once for both, or one fit would lift them under the other.
            with single_threaded(), ThreadPoolExecutor(1) as pool, shared_stop() as run:
                quiet = clone(estimator).set_params(verbose=False)
                scoring = pool.submit(run, lambda: self._predict_splits(quiet, raw, splits))
                model = self._fit(estimator, raw)
                parts, notes = scoring.result()
        else:
            parts, notes = self._predict_splits(estimator, raw, splits)
            model = self._fit(estimator, raw)
        for message, count in notes.items():
            note(message, count)

        rows = np.concatenate([split.validation for split in splits])
        with without_notes():
            scored = transform(raw.take(rows), model.input_schema)
        assessment = assess(model, scored, Outputs.joined(parts), Use.of(model))
        if method == "latest rows":
            sizes = [len(split.validation) for split in splits]
            by_period = np.split(np.arange(len(rows)), np.cumsum(sizes)[:-1])
            assessment = assessment._replace(periods=by_period)
        return FitResult(model, raw, assessment._replace(rows=rows), method)

    def _scored_on(self, test_path: Path) -> FitResult:
        """Fit on all the rows, and score on those of another file or split."""
        raw, estimator = self.read()
        # A table's label columns are known by name now, wherever the other file has them.
        labels, split = None if raw.layout else self.reading.labels, self.options.test_split
        options = replace(self.reading, like=schema_of(raw), labels=labels, split=split)
        test = read_raw(test_path, replace(options, metadata={}, task=None))
        test = usable_rows(test, self.options.skip_broken)
        note_overlap(raw, test)
        model = self._fit(estimator, raw)
        test = with_image_features(transform(test, model.input_schema), model.input_schema.backbone)
        return FitResult(model, raw, assess_unseen(model, test, Use.of(model)), "test file")

    def _predict_splits(
        self, estimator: Classifier, raw: Dataset, splits: list[Split]
    ) -> tuple[list[Outputs], Counter[str]]:
        """Fit on each split's training rows alone, and predict its other rows.

        The notes are held back, and returned with their counts added up.
        """
        sizes, parts = [len(split.train) for split in splits] + [len(raw.y)], []
        with held_notes() as notes:
            for number, split in enumerate(splits):
                model = self.replay(
                    estimator, raw, split.train, sizes[number] / sum(sizes[number:])
                )
                with without_notes():
                    test = transform(raw.take(split.validation), model.input_schema)
                if raw.metadata.keys() & {"group", "time"}:  # Otherwise copies stay on one side.
                    note_copies(model, test)
                parts.append(outputs_of(model, test, raw.label_names))
        return parts, notes

    def _fit(self, model: Classifier, raw: Dataset, share_of_time: float = 1.0) -> Classifier:
        """Call the estimator's `fit`, with a share of what is left of any time budget."""
        if not isinstance(model, AutoClassifier):
            from skewfit.workflows.reviews import fit_aspects  # It imports NLTK.

            return fit_aspects(model, raw)
        if budget := model.time_budget:
            model.time_budget = share_of_time * max(self.began + budget - time.monotonic(), 1e-3)
        columns = {role: column.values for role, column in raw.metadata.items()}
        weights, groups, times = map(columns.get, ("weight", "group", "time"))
        try:
            with as_input_error():
                model.fit(raw, raw.y, weights, groups=groups, times=times)
        except UnreachableGoalError as error:
            if self.requires_goal:
                raise
            note(str(error))
        return model.set_params(time_budget=budget)


def _suits_two_threads(estimator: Classifier, raw: Dataset) -> bool:
    """Return whether to score and to fit at once. A small table's fit leaves cores idle."""
    return (
        isinstance(estimator, AutoClassifier)
        and (estimator.n_jobs, estimator.time_budget, estimator.models) == (-1, None, None)
        and not (raw.layout and raw.layout.has_text)
        and raw.X.size + raw.y.size <= _MOST_CELLS_IN_TWO_THREADS
    )
