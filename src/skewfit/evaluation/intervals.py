"""Confidence intervals for test scores: by the jackknife, the bootstrap, or the binomial.

The entries of one row are not independent, so all treat whole rows, or groups of rows, as units.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special, stats

from skewfit.evaluation.metrics import Counts, checked_pair
from skewfit.models.arrays import Codes, Mask, Matrix

_RESAMPLES = 1_000
_MOST_BUCKETS = 2_000
_UNSEEN_ERROR = 0.1  # The share of its pairs that one more positive row is taken to misorder.


class Interval(NamedTuple):
    """A score with its confidence interval, as `micro_auc_interval` returns it.

    It is a named tuple, so it can be unpacked.

    Attributes
    ----------
    estimate : float
        The score on the given rows.
    low : float
        The lower end of the interval.
    high : float
        The upper end of the interval.

    Examples
    --------
    >>> from skewfit import micro_auc_interval
    >>> micro_auc_interval([1, 0, 0], [3, 2, 1])  # One positive row is no evidence.
    Interval(estimate=1.0, low=0.0, high=1.0)
    """

    estimate: float
    low: float
    high: float


class Jackknife(NamedTuple):
    """Micro-AUC on some rows, and its estimated variance."""

    estimate: float
    variance: float
    rows: int
    """The effective sample size: the number of rows that hold the rarer kind of entry."""


def micro_auc_interval(y_true: Any, scores: Any, *, confidence: float = 0.95) -> Interval:
    """Compute Micro-AUC, with a confidence interval for its value on new rows from the same source.

    The rows must be independent of each other, and must have played no part in fitting the model.

    Parameters
    ----------
    y_true : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
        The true labels of held-out rows, coded as 0/1, ±1 or bool.
    scores : array-like of the same shape
        Finite scores or probabilities. Higher means more likely.
    confidence : float, default=0.95
        How often, between 0 and 1, the interval should contain the true value.

    Returns
    -------
    Interval
        `estimate`, `low` and `high`. The interval is 0 to 1 if only one row has a positive entry,
        or only one has a negative entry.

    Notes
    -----
    The variance comes from the jackknife that leaves out one row at a time, and the interval is
    symmetric on the logit scale.

    Examples
    --------
    >>> import numpy as np
    >>> from skewfit import micro_auc_interval
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random((500, 8)) < 0.1
    >>> estimate, low, high = micro_auc_interval(y, y + rng.normal(size=y.shape))
    >>> low < estimate < high < low + 0.1
    True
    """
    return mean_interval([jackknife(y_true, scores)], confidence)


def mean_interval(folds: Sequence[Jackknife], confidence: float) -> Interval:
    """Return the interval for the mean Micro-AUC of fixed models, each scored on its own rows."""
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must lie between 0 and 1, not {confidence}.")
    estimate = float(np.mean([fold.estimate for fold in folds]))
    error = np.sqrt(sum(fold.variance for fold in folds)) / len(folds)
    rows = sum(fold.rows for fold in folds)
    if not np.isfinite(error):
        return Interval(estimate, 0.0, 1.0)
    if error == 0:
        return _narrowest_interval(estimate, rows, confidence)
    # A few misordered positives make most of the variance, and a sample may have missed them.
    error = np.hypot(error, _UNSEEN_ERROR / rows)
    # On the logit scale the interval stays inside (0, 1) and leans away from the nearer end.
    logit_error = error / (estimate * (1 - estimate))
    half_width = stats.t.ppf((1 + confidence) / 2, rows - 1) * logit_error
    low, high = special.expit(special.logit(estimate) + np.array([-half_width, half_width]))
    return Interval(estimate, float(low), float(high))


def jackknife(y_true: Any, scores: Any) -> Jackknife:
    """Return Micro-AUC, and its variance as estimated by leaving out each row in turn."""
    mask, scores = checked_pair(y_true, scores)
    n_rows = len(mask)
    mask, scores = mask.reshape(n_rows, -1), scores.reshape(n_rows, -1)
    positives, negatives = mask.sum(axis=1), (~mask).sum(axis=1)

    # For each entry, the number of correctly ordered pairs that it is part of.
    wins = np.empty(mask.shape)
    wins[mask] = _count_below(scores[mask], scores[~mask])
    wins[~mask] = positives.sum() - _count_below(scores[~mask], scores[mask])
    total_wins = wins[mask].sum()
    # A pair inside a row was counted at both of its ends. Mann-Whitney's U counts those pairs.
    ranks = stats.rankdata(scores, axis=1)
    own_wins = ranks.sum(axis=1, where=mask, dtype=np.float64) - positives * (positives + 1) / 2

    estimate = float(total_wins / (positives.sum() * negatives.sum()))
    rows = int(min(np.count_nonzero(positives), np.count_nonzero(negatives)))
    if rows < 2:
        return Jackknife(estimate, float("inf"), rows)
    pairs_left = (positives.sum() - positives) * (negatives.sum() - negatives)
    replicates = (total_wins - wins.sum(axis=1) + own_wins) / pairs_left
    return Jackknife(estimate, float((n_rows - 1) * replicates.var()), rows)


def _count_below(values: NDArray[Any], others: NDArray[Any]) -> NDArray[np.float64]:
    """Return how many of `others` lie below each value. A tie counts half."""
    order, others = np.argsort(values), np.sort(others)
    ascending = values[order]
    counts = np.empty(values.size)
    counts[order] = others.searchsorted(ascending, "left") + others.searchsorted(ascending, "right")
    return counts / 2


def bootstrap_weights(
    n_units: int, n_resamples: int, seed: Any, *, bayesian: bool = False
) -> Matrix:
    """Return how much each unit counts in each resample, as resamples × units.

    The Bayesian bootstrap has no weight of zero, so it never loses a class's only row.
    """
    rng = np.random.default_rng(seed)
    if bayesian:
        return rng.standard_exponential((n_resamples, n_units))
    return rng.multinomial(n_units, np.full(n_units, 1 / n_units), n_resamples).astype(np.float64)


class Buckets:
    """Weighted rows, dealt into buckets that are independent of each other.

    A bucket is a group of rows. Beyond 2,000 groups, they are dealt at random into that many
    buckets, so that the cost of resampling stops growing.
    """

    def __init__(self, groups: Codes, weights: Matrix | None = None, seed: int = 0) -> None:
        self._rng, groups = np.random.default_rng(seed), np.unique(groups, return_inverse=True)[1]
        self._groups, n_groups = groups, int(groups.max()) + 1
        self._size = min(n_groups, _MOST_BUCKETS)
        self._bucket = (self._rng.permutation(n_groups) % self._size)[groups]
        self.weights = np.ones(len(groups)) if weights is None else weights

    def sums(self, values: Any) -> Any:
        """Return each bucket's weighted sum of its rows of `values`."""
        rows = np.arange(len(self._bucket))
        return sparse.csr_array((self.weights, (self._bucket, rows))) @ values

    def histograms(self, bins: Codes, n_bins: int, chosen: Mask) -> Matrix:
        """Return the weight of the chosen entries of a matrix, as buckets × bins."""
        rows = chosen.nonzero()[0]
        places = self._bucket[rows] * n_bins + bins[chosen]
        totals: Any = np.bincount(places, self.weights[rows], self._size * n_bins)
        return totals.reshape(-1, n_bins)

    def resampled(self, sums: Any) -> Matrix:
        """Add up the buckets' sums: first as they are, and then in each bootstrap resample."""
        return self._draws @ sums

    def tilt(self, truth: Mask) -> float:
        """Return the mean weight of a matrix's positive entries over that of its others."""
        if truth.all() or not truth.any():
            return 1.0
        counts = truth.sum(axis=1)
        on, off = (np.average(self.weights, weights=n) for n in (counts, truth.shape[1] - counts))
        return float(on / off)

    def count_groups(self, rows: Any = slice(None)) -> int:
        """Return the number of groups that some rows are in."""
        return len(np.unique(self._groups[rows]))

    @cached_property
    def _draws(self) -> Matrix:
        drawn = bootstrap_weights(self._size, _RESAMPLES, self._rng)
        return np.vstack([np.ones(self._size), drawn])


def resampled_metric(metric: Callable[[Counts], Any], counts: Counts, buckets: Buckets) -> Matrix:
    """Return a metric of the rows as they are, followed by its value in each resample."""
    return metric(Counts(*(buckets.resampled(buckets.sums(part)) for part in counts)))


def percentile_interval(values: Matrix, n_units: int, confidence: float = 0.95) -> Interval:
    """Return the first value, with the interval that the resampled values after it give."""
    tail = (1 - confidence) / 2
    low, high = np.nanquantile(values[1:], [tail, 1 - tail]).clip(0).tolist()
    least = _narrowest_interval(float(values[0]), n_units, confidence)
    return Interval(least.estimate, min(low, least.low), max(high, least.high))


def skewed_interval(values: Matrix, n_units: int) -> Interval:
    """Return PR-AUC or macro-F1, which is the first value, with a 95 % interval from the rest.

    With a rare class those scores are biased, and their resamples again, so percentiles alone cover
    too seldom. The interval also takes in the one that is centred on the logit scale.
    """
    estimate, low, high = percentile_interval(values, n_units)
    if not 0 < estimate < 1:
        return Interval(estimate, low, high)
    error = np.nanstd(values[1:]) / (estimate * (1 - estimate))
    reach = special.stdtrit(max(n_units - 1, 1), 0.975) * error
    ends = special.expit(special.logit(estimate) + np.array([-reach, reach])).tolist()
    return Interval(estimate, min(low, ends[0]), max(high, ends[1]))


def bootstrap_interval(
    metric: Callable[[Counts], Any],
    counts: Counts,
    groups: Codes | None = None,
    *,
    confidence: float = 0.95,
    seed: int = 0,
) -> Interval:
    """Return a metric, with a percentile interval from resampling rows, or whole groups of rows."""
    buckets = Buckets(np.arange(counts.hits.shape[0]) if groups is None else groups, seed=seed)
    values = resampled_metric(metric, counts, buckets)
    return percentile_interval(values, buckets.count_groups(), confidence)


def proportion_intervals(hits: Matrix, totals: Matrix, n_entries: Any) -> Matrix:
    """Return proportions, and the lower and upper ends of their 95 % Clopper-Pearson intervals.

    `hits` and `totals` are buckets × proportions. The sample size is `n_entries`, or less where
    the buckets differ more than independent entries of equal weight would.
    """
    total = totals.sum(axis=0).clip(min=1e-100)
    shares = (hits.sum(axis=0) / total).clip(0, 1)
    variance = ((hits - shares * totals) ** 2).sum(axis=0) / total**2
    n_buckets = total**2 / (totals**2).sum(axis=0).clip(min=1e-100)
    varies = shares * (1 - shares) > 1e-12
    size = np.where(varies, shares * (1 - shares) / variance.clip(min=1e-100), n_buckets)
    # The variance is itself estimated, and from few buckets only roughly.
    size *= (special.ndtri(0.975) / special.stdtrit(n_buckets.clip(min=2) - 1, 0.975)) ** 2
    size = np.minimum(np.maximum(size, n_buckets), n_entries)
    successes, failures = shares * size, (1 - shares) * size
    low = np.nan_to_num(special.betaincinv(successes, failures + 1, 0.025), nan=0) * (shares > 0)
    high = np.where(failures > 1e-9, special.betaincinv(successes + 1, failures, 0.975), 1)
    return np.array([shares, low, high])


def precision_intervals(hits: Matrix, flagged: Matrix, n_flagged: Any, tilt: float) -> Matrix:
    """Return `proportion_intervals` of precision, where a hit weighs `tilt` times a false alarm.

    A sample may miss every one of a few heavy false alarms. So the interval is found for equal
    weights, and its odds are then scaled.
    """
    level = proportion_intervals(hits / tilt, hits / tilt + (flagged - hits), n_flagged)
    return tilt * level / (tilt * level + (1 - level))


def _narrowest_interval(estimate: float, n_units: int, confidence: float) -> Interval:
    """Return the narrowest interval that a sample of this size can support.

    Resampling finds no variation in a perfect score. Yet a small share of the population could be
    quite different, and have missed the sample by chance.
    """
    seen = ((1 - confidence) / 2) ** (1 / n_units)
    return Interval(estimate, estimate * seen, 1 - (1 - estimate) * seen)
