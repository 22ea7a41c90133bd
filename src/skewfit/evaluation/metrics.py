"""Metrics of scores (Micro-AUC, macro-AUC, ROC-AUC and PR-AUC) and of predictions (F1)."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skewfit.evaluation.labels import positive_mask, require_both_kinds, weights_and_groups
from skewfit.models.arrays import Mask, Matrix

_TINY = 1e-300  # As a denominator, it turns 0 / 0 into 0.
_TIE_CREDIT = {"half": 0.5, "error": 0.0}


def micro_auc(
    y_true: Any, scores: Any, *, ties: Literal["half", "error"] = "half", sample_weight: Any = None
) -> float:
    """Compute Micro-AUC: the share of positive-negative pairs in which the positive scores higher.

    The pairs are taken across the whole matrix, so a label with no positive row does no harm. By
    default the result equals scikit-learn's `roc_auc_score(y_true, scores, average="micro")`.

    Parameters
    ----------
    y_true : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
        The true labels, coded as 0/1, ±1 or bool.
    scores : array-like of the same shape
        Finite scores or probabilities. Higher means more likely.
    ties : {"half", "error"}, default="half"
        Whether a tied pair counts as half right, as in scikit-learn, or as wrong, as in the paper.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 2 counts as two copies of the row, and one of 0 leaves it out.

    Returns
    -------
    float
        Between 0 and 1, and about 0.5 for random scores.

    Raises
    ------
    ValueError
        If the labels are all positive or all negative, a score is not finite, or the shapes differ.

    References
    ----------
    "Matrix-wise Class Imbalance Matters: On the Generalization of Micro-AUC in Multi-label
    Learning", Eq. 1.

    Examples
    --------
    >>> from skewfit import micro_auc
    >>> y, scores = [[1, 0], [0, 1]], [[0.9, 0.4], [0.1, 0.4]]
    >>> micro_auc(y, scores)
    0.875
    >>> micro_auc(y, scores, ties="error")
    0.75
    """
    if ties not in _TIE_CREDIT:
        raise ValueError(f"ties must be 'half' or 'error', not {ties!r}.")
    mask, scores = checked_pair(y_true, scores)
    if sample_weight is not None:
        sample_weight, _ = weights_and_groups(scores, sample_weight, None)
        require_both_kinds(mask[sample_weight > 0])
    positives, negatives = (SortedScores(scores, kind, sample_weight) for kind in (mask, ~mask))
    cuts, weights = positives.distinct()
    below, not_above = (weights @ negatives.weight_below(cuts, side) for side in ("left", "right"))
    right = below + _TIE_CREDIT[ties] * (not_above - below)
    return min(float(right / (positives.total * negatives.total)), 1.0)


class SortedScores:
    """The chosen entries of a score matrix in order, each with the weight of its row."""

    def __init__(self, scores: NDArray[Any], chosen: Mask, weights: Matrix | None) -> None:
        self.values = scores[chosen]
        self.values.sort()
        self._least, self._heavier, self._excess = 1.0, self.values[:0], np.zeros(1)
        if weights is not None:
            # Sorting with weights is several times slower, so only the heavier rows do that.
            self._least = float(weights.min())
            rows = weights > self._least
            heavier = scores[rows][chosen[rows]]
            order = heavier.argsort()
            excess = (weights[rows] - self._least)[chosen[rows].nonzero()[0][order]]
            self._heavier, self._excess = heavier[order], np.append(0, excess.cumsum())
        self.total = self._least * len(self.values) + self._excess[-1]

    def weight_below(self, cuts: NDArray[Any], side: Any = "left") -> Matrix:
        """Return the weight of the scores under each cut. The "right" side includes ties."""
        excess = self._excess[self._heavier.searchsorted(cuts, side)]
        return self._least * self.values.searchsorted(cuts, side) + excess

    def distinct(self) -> tuple[NDArray[Any], Matrix]:
        """Return each distinct score, and its total weight."""
        values = self.values[np.append(True, self.values[1:] != self.values[:-1])]
        return values, np.diff(self.weight_below(values, "right"), prepend=0)


def macro_auc(y_true: Any, scores: Any) -> float:
    """Return the mean AUC of the labels that have a positive and a negative row, or NaN if none."""
    mask, scores = checked_pair(y_true, scores)
    per_label = [
        micro_auc(column, column_scores)
        for column, column_scores in zip(mask.T.copy(), scores.T.copy(), strict=True)
        if column.any() and not column.all()
    ]
    return float(np.mean(per_label)) if per_label else float("nan")


def checked_pair(y_true: Any, scores: Any) -> tuple[NDArray[np.bool_], NDArray[Any]]:
    """Return the positive mask and the scores as arrays. Raise ValueError if they have no AUC."""
    mask, scores = positive_mask(y_true), np.asarray(scores)
    if scores.dtype.kind not in "fiu":
        scores = scores.astype(np.float64)
    if mask.shape != scores.shape:
        raise ValueError(f"Labels have shape {mask.shape}, but scores have shape {scores.shape}.")
    require_both_kinds(mask)
    if not np.isfinite(scores).all():
        raise ValueError("Scores contain NaN or infinity.")
    return mask, scores


def curve_areas(is_positive: Any, scores: Matrix, weights: Matrix) -> tuple[Matrix, Matrix]:
    """Return the PR-AUC (average precision) and the ROC-AUC of one label's scores.

    `weights` has a row of sample weights for each resample, and each result has a value for each.
    """
    order = np.argsort(-scores)
    last_of_ties = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    weights = weights[:, order]
    flagged = weights.cumsum(axis=1)[:, last_of_ties]
    hits = (weights * is_positive[order]).cumsum(axis=1)[:, last_of_ties]
    return areas_under(hits, flagged)


def areas_under(hits: Matrix, flagged: Matrix) -> tuple[Matrix, Matrix]:
    """Return PR-AUC and ROC-AUC, from the positives and all rows above each falling threshold.

    Both have a row for each resample, and end with a threshold that flags everything.
    """
    recall, false_alarms = hits / hits[:, -1:], (flagged - hits) / (flagged - hits)[:, -1:]
    gained, passed = (np.diff(curve, axis=1, prepend=0) for curve in (recall, false_alarms))
    precision = hits / flagged.clip(min=_TINY)
    return (gained * precision).sum(axis=1), (passed * (recall - gained / 2)).sum(axis=1)


class Counts(NamedTuple):
    """The counts that F1 is computed from, with a column for each label or class.

    `of` gives a sparse row for each row of data, and `summed` adds those up to totals.
    """

    hits: Any
    """True positives."""
    either: Any
    """True entries plus predicted entries."""

    @classmethod
    def of(cls, truth: Any, predicted: Any) -> "Counts":
        """Compare two boolean label matrices, or two vectors of classes."""
        if np.ndim(truth) == 1:
            classes, codes = np.unique([truth, predicted], return_inverse=True)
            one_hot = sparse.eye_array(len(classes), format="csr")
            truth, predicted = (one_hot[side] for side in codes.reshape(2, -1))
        truth, predicted = (sparse.csr_array(side, dtype=np.float64) for side in (truth, predicted))
        return cls(truth * predicted, truth + predicted)

    def summed(self, weights: Any = None) -> "Counts":
        """Add up the rows. A matrix of weights gives one total for each of its own rows."""
        weights = np.ones(self.hits.shape[0]) if weights is None else weights
        return Counts(weights @ self.hits, weights @ self.either)


def micro_f1(totals: Counts) -> Any:
    """Return the F1 of all entries together. With one class a row, that is the accuracy."""
    return 2 * totals.hits.sum(axis=-1) / totals.either.sum(axis=-1).clip(min=_TINY)


def macro_f1(totals: Counts) -> Any:
    """Return the mean F1 of the labels or classes.

    One that is neither true nor predicted in any row has no F1, and is left out of the mean.
    """
    each = 2 * totals.hits / totals.either.clip(min=_TINY)
    return each.sum(axis=-1) / (totals.either > 0).sum(axis=-1).clip(min=1)


CLASS_METRICS = {"accuracy": micro_f1, "macro_f1": macro_f1}
"""The metrics of predicted classes, by name."""
