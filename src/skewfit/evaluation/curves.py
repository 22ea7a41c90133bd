"""What each threshold on a score would flag: precision, recall, and the areas under the curves."""

from functools import cached_property

import numpy as np

from skewfit.evaluation.intervals import Buckets, precision_intervals, proportion_intervals
from skewfit.evaluation.metrics import SortedScores, areas_under, micro_auc
from skewfit.models.arrays import Mask, Matrix

_MOST_CUTS = 400


class Curve:
    """The positive entries, and all entries, that score at least each of some falling cuts.

    `truth` and `scores` are rows × labels, and all labels are pooled. By default the cuts are the
    scores of up to 400 positives, since a threshold between two of those gains nothing.
    """

    def __init__(
        self, truth: Mask, scores: Matrix, buckets: Buckets, cuts: Matrix | None = None
    ) -> None:
        self._truth, self._scores, self._buckets = truth, scores, buckets
        if cuts is None:
            cuts = np.quantile(scores[truth], np.linspace(0, 1, _MOST_CUTS), method="nearest")
        rising = np.unique(cuts)
        self.cuts = rising[::-1]
        # The scores above a cut and those equal to it get a bin each, which keeps ties exact.
        bins = 2 * len(rising) - rising.searchsorted(scores) - rising.searchsorted(scores, "right")
        n_bins, everything = 2 * len(rising) + 1, np.ones_like(truth)
        self._hits, self._flagged = (
            buckets.histograms(bins, n_bins, kind).cumsum(axis=1) for kind in (truth, everything)
        )
        self.n_caught, self.n_flagged = (
            np.bincount(own, minlength=n_bins).cumsum()[1::2] for own in (bins[truth], bins.ravel())
        )

    @cached_property
    def precision(self) -> Matrix:
        """The estimates, the lower ends and the upper ends, with a column for each cut."""
        hits, flagged = self._hits[:, 1::2], self._flagged[:, 1::2]
        return precision_intervals(hits, flagged, self.n_flagged, self._buckets.tilt(self._truth))

    @cached_property
    def recall(self) -> Matrix:
        """The estimates, the lower ends and the upper ends, with a column for each cut."""
        return proportion_intervals(self._hits[:, 1::2], self._hits[:, -1:], self._truth.sum())

    def resampled_areas(self) -> tuple[Matrix, Matrix]:
        """Return PR-AUC and ROC-AUC, each followed by its value in every bootstrap resample."""
        with np.errstate(invalid="ignore"):  # A resample may have no positive.
            binned = areas_under(*map(self._buckets.resampled, (self._hits, self._flagged)))
        exact = exact_areas(self._truth, self._scores, self._buckets.weights)
        pr, roc = (
            (own - own[0] + area).clip(0, 1) for own, area in zip(binned, exact, strict=True)
        )
        return pr, roc


def exact_areas(truth: Mask, scores: Matrix, weights: Matrix) -> tuple[float, float]:
    """Return the PR-AUC (average precision) and the ROC-AUC of all entries, with row weights."""
    positives, everything = (SortedScores(scores, k, weights) for k in (truth, np.ones_like(truth)))
    cuts, gained = positives.distinct()
    hits, flagged = (kind.total - kind.weight_below(cuts) for kind in (positives, everything))
    average_precision = min(float(gained @ (hits / flagged) / positives.total), 1.0)
    return average_precision, micro_auc(truth, scores, sample_weight=weights)
