"""Scoring the challenger's procedure and the current model on new rows that neither has seen.

The challenger itself has seen every row. So its procedure is replayed without half of the new ones.
"""

import numpy as np

from skewfit.classifier import Classifier
from skewfit.errors import without_notes
from skewfit.evaluation.folds import hold_out, hold_out_latest
from skewfit.evaluation.outcomes import dependent_rows
from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Codes
from skewfit.report.scores import comparison_table
from skewfit.report.table import Row, Table
from skewfit.table.features import transform
from skewfit.workflows.evaluate import Assessment, Use, assess_beside, beats_its_baseline
from skewfit.workflows.inputs import load_classifier, with_image_features
from stages.own.job import job_of
from stages.own.places import Places
from stages.own.records import FEWEST_POSITIVES, FEWEST_ROWS, Comparison

_HELD_OUT_SHARE = 0.5
_TOLERATED_LOSS = 0.25  # Of the current model's lead over the baseline.


def replayed_comparison(name: str, new: Codes) -> Comparison:
    """Return both models' scores, their paired difference, and what that shows."""
    with without_notes():  # The fit and the check give them.
        assessment = _replayed(name, new)
    table = assessment and comparison_table(assessment)
    if assessment and table and table.rows:
        return _judged(assessment, table)
    return Comparison.of_too_few(len(new))


def _replayed(name: str, new: Codes) -> Assessment | None:
    """Score a replay and the current model on the held-out new rows, if those are enough."""
    job, current = job_of(name), load_classifier(Places(name).current)
    raw, estimator = job.read()
    held = new[_held_out(raw.take(new), job.options.seed)]
    if not _are_enough(raw.y[held]):
        return None
    replay = job.replay(estimator, raw, np.setdiff1d(np.arange(len(raw.y)), held))

    def read(model: Classifier) -> Dataset:
        if model is replay:
            return transform(raw.take(held), replay.input_schema)
        return with_image_features(job.read_for(model).take(held), model.input_schema.backbone)

    found = assess_beside(replay, current, read, Use.of(replay))
    return found if _are_enough(found.data.y) else None


def _held_out(new: Dataset, seed: int) -> Codes:
    """Return the later half of the new rows, or else a half that parts no group and no copies."""
    if "time" in new.metadata:
        latest = hold_out_latest(new.metadata["time"].values, _HELD_OUT_SHARE).validation
        if _are_enough(new.y[latest]):
            return latest
    return hold_out(new.y, _HELD_OUT_SHARE, seed, dependent_rows(new)).validation


def _are_enough(y: np.ndarray) -> bool:
    counts = np.unique(y, return_counts=True)[1]
    return len(y) >= FEWEST_ROWS and counts.sum() - counts.max() >= FEWEST_POSITIVES


def _judged(assessment: Assessment, table: Table) -> Comparison:
    main, n_rows = table.rows[0], len(assessment.data.y)
    verdict = main["verdict"]
    reason = (
        f"On {n_rows:,} new rows that neither was trained on, the challenger's {main['name']} is "
        f"{main['new']:.3f} and the current model's {main['old']:.3f}. The difference has a 95% "
        f"interval of {main['low']:+.3f} to {main['high']:+.3f}."
    )
    # If the new labels are wrong, both models fail alike, and so show no difference.
    if verdict != "worse" and not beats_its_baseline(assessment.scores):
        verdict = "no skill shown"
        reason += (
            " But there the challenger is not clearly better than ignoring the features: the rows "
            "are too few, or their labels are wrong."
        )
    elif verdict == "no clear difference" and _may_be_far_worse(main, assessment):
        verdict = "too few new rows"
        reason += " The challenger may be far worse, and only more rows can tell."
    grid = table.grid()._asdict()
    return Comparison(verdict=verdict, reason=reason, rows=n_rows, main=main, grid=grid)


def _may_be_far_worse(main: Row, assessment: Assessment) -> bool:
    """Return whether the challenger is behind, and may have lost much of the current's skill."""
    lead = main["old"] - assessment.scores[main["score"]].baseline
    return main["difference"] < 0 and main["low"] < -_TOLERATED_LOSS * lead
