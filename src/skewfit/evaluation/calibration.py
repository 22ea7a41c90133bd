"""Fitting probabilities and decision thresholds to out-of-fold scores.

A label matrix gets one `Sigmoid` for all its labels. An SVM's class margins get a `Calibration`.
Probabilities that are too timid, or out of date, get a `Recalibration`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from skewfit.errors import note
from skewfit.evaluation.folds import Validation
from skewfit.evaluation.metrics import SortedScores, micro_auc
from skewfit.models.arrays import Codes, Mask, Matrix
from skewfit.models.tabular.calibration import Calibration, Recalibration, Sigmoid, segment_lengths

_SAMPLE = 50_000  # The most positives, and the most negatives, that a sigmoid is fitted to.
_CLEAR_SIGNAL = 2.3  # Standard errors, which chance exceeds once in a hundred times.
_COUNT_POWER = 0.15  # A higher one buys more macro-F1 with micro-F1.
_THRESHOLD_RANGE = (1e-6, 0.999)
_LEAST_SLOPE = 1e-6
_SLOPE_RANGE = (0.02, 50.0)  # Per standard deviation of the margins.
_STIFFNESS = 2.0  # The weight of a penalty that keeps a map near the plainest.
_FEWEST_ROWS_OF_A_CLASS = 8
_WRONG_LABELS = 1e-4  # The chance that is allowed for one, so that it cannot sway a fit.
_PULL_TO_ACCURACY = 5.0
_LOG_TEMPERATURE_RANGE = (-1.5, 2.0)


def fit_sigmoid(mask: Mask, scores: NDArray[Any], row_weights: Matrix | None = None) -> Sigmoid:
    """Fit Platt's scaling to a matrix of scores, given which of its entries are positive."""
    values, targets, weights, totals = [], [], [], []
    for positive in (True, False):
        kind = SortedScores(scores, mask == positive, row_weights)
        n, size = len(kind.values), min(len(kind.values), _SAMPLE)
        # Each point stands for the scores that are nearest to it.
        points = np.unique(kind.values[((np.arange(size) + 0.5) * n / size).astype(np.intp)])
        below = kind.weight_below(points[:-1] + np.diff(points) / 2, "right")
        values.append(points.astype(np.float64))
        # Platt's soft targets keep the slope finite when the scores separate the classes.
        targets.append(np.full(len(points), (n + 1 if positive else 1) / (n + 2)))
        weights.append(np.diff(below, prepend=0, append=kind.total))
        totals.append(kind.total)
    x, target, weight = map(np.concatenate, (values, targets, weights))
    weight /= min(totals)
    centre, spread = x.mean(), x.std() or 1.0
    x = (x - centre) / spread

    def log_loss(line: NDArray[np.float64]) -> tuple[float, list[float]]:
        logits = line[0] * x + line[1]
        residual = weight * (special.expit(logits) - target)
        value = (weight * (np.logaddexp(0, logits) - target * logits)).sum()
        return value, [(residual * x).sum(), residual.sum()]

    start = [1.0, np.log(totals[0] / totals[1])]
    bounds = [(_LEAST_SLOPE, None), (None, None)]
    slope, intercept = optimize.minimize(log_loss, start, jac=True, bounds=bounds).x
    return Sigmoid(float(slope / spread), float(intercept - slope * centre / spread))


def best_f1_threshold(mask: Mask, scores: NDArray[Any], weights: Matrix | None = None) -> float:
    """Return the score above which predicting "positive" gives the highest micro-F1."""
    positives, everything = (SortedScores(scores, k, weights) for k in (mask, np.ones_like(mask)))
    cuts = positives.values
    hits, flagged = (kind.total - kind.weight_below(cuts) for kind in (positives, everything))
    lowest_kept = cuts[np.argmax(hits / (positives.total + flagged))]
    n_below = everything.values.searchsorted(lowest_kept)
    highest_dropped = everything.values[n_below - 1] if n_below else lowest_kept - 1
    return (float(lowest_kept) + float(highest_dropped)) / 2


def fit_calibration(
    margins: Matrix, truth: Codes, weights: Matrix, *, keep_boundary: bool = False
) -> Calibration:
    """Fit a map from out-of-fold margins, of shape rows × classes, to probabilities.

    With `keep_boundary`, a margin of zero still means even odds. That always holds for more than
    two classes, and when a class has too few rows to justify moving the boundary.
    """
    (n, n_classes), shares = margins.shape, weights / weights.sum()
    too_few = np.bincount(truth, minlength=2).min() < _FEWEST_ROWS_OF_A_CLASS
    knots, intercept_limit = np.zeros(1), 0.0
    if n_classes == 2 and not (keep_boundary or too_few):
        balanced = shares / np.bincount(truth, shares)[truth]
        thirds = [1 / 3, 2 / 3]
        knots = np.quantile(margins[:, 1], thirds, weights=balanced, method="inverted_cdf")
        intercept_limit = np.inf
    segments, spread = segment_lengths(margins, knots), margins[:, -1].std() or 1.0
    # Soft targets, as in Platt's method, keep the slopes finite when no row is wrong.
    targets = (n * (truth[:, None] == np.arange(n_classes)) + 1) / (n + n_classes)

    def log_loss(parameters: Matrix) -> tuple[float, Matrix]:
        slopes, logits = np.exp(parameters[1:]), np.zeros(n_classes)
        logits[-1], deviations = parameters[0], parameters[1:] - parameters[1:].mean()
        logs = special.log_softmax(logits + segments @ slopes, axis=1)
        errors = n * shares[:, None] * (np.exp(logs) - targets)
        gradient = slopes * np.tensordot(errors, segments, 2) + _STIFFNESS * deviations
        loss = _STIFFNESS * deviations @ deviations / 2 - n * shares @ (targets * logs).sum(axis=1)
        return loss, np.append(errors[:, -1].sum(), gradient)

    limits = np.log(np.divide(_SLOPE_RANGE, spread))
    bounds = [(-intercept_limit, intercept_limit)] + [limits] * (len(knots) + 1)
    start = [0.0] + [np.log(2 / spread)] * (len(knots) + 1)
    found = optimize.minimize(log_loss, start, jac=True, bounds=bounds, method="L-BFGS-B").x
    return Calibration(knots, np.exp(found[1:]), float(found[0]))


def fit_recalibration(validation: Validation, *, shift: bool = False) -> Recalibration:
    """Find the temperature with the least log loss, and with `shift` each class's intercept too.

    Among many classes, a few gross errors would keep all the probabilities timid. So the mean
    confidence is also drawn towards the accuracy (Clarté et al. 2023).
    """
    (_, y, weights, probabilities), targets = validation, validation.targets
    has_classes, (n_rows, n_outputs) = y.ndim == 1, targets.shape
    shares = weights[:, None] / weights.sum()
    logits = Recalibration(1.0, np.zeros(n_outputs), has_classes).logits(probabilities)
    top = probabilities.argmax(axis=1)[:, None] == np.arange(n_outputs)
    accuracy = (n_rows * (shares * (top & targets)).sum() + 1) / (n_rows + 2)
    pull = _PULL_TO_ACCURACY / (accuracy * (1 - accuracy)) if has_classes and n_outputs > 2 else 0

    def built(parameters: Matrix) -> Recalibration:
        intercepts = parameters[1:] if shift else np.zeros(n_outputs)
        return Recalibration(float(np.exp(parameters[0])), intercepts, has_classes)

    def loss(parameters: Matrix) -> tuple[float, Matrix]:
        chances = (candidate := built(parameters))(probabilities)
        right = chances[targets][:, None] if has_classes else np.abs(~targets - chances)
        confidence, prior = shares * chances[top][:, None], _STIFFNESS / n_rows * parameters
        gap = confidence.sum() - accuracy
        value = pull * gap**2 - (shares * np.log(right + _WRONG_LABELS)).sum()
        errors = shares * right / (right + _WRONG_LABELS) * (chances - targets)
        errors += 2 * pull * gap * confidence * (top - chances)
        gradient = np.append(candidate.slope * (errors * logits).sum(), errors.sum(axis=0))
        return value + prior @ parameters / 2, gradient[: len(parameters)] + prior

    start = np.zeros(1 + shift * n_outputs)
    bounds = [_LOG_TEMPERATURE_RANGE] + [(None, None)] * (len(start) - 1)
    return built(optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-9).x)


def even_odds_threshold(calibration: Calibration) -> float:
    """Return the margin at which two classes are equally likely."""
    knots, slopes, intercept = calibration.knots, calibration.slopes, calibration.intercept
    limit = 1 + np.abs(knots).max() + abs(intercept) / slopes.min()  # The answer is within ±limit.
    points = np.sort([-limit, 0, *knots, limit])
    logits = segment_lengths(np.column_stack([-points, points]), knots)[:, 1] @ slopes
    return float(np.interp(-intercept, logits, points))


def best_macro_f1_threshold(scores: Matrix, probabilities: Matrix, weights: Matrix) -> float:
    """Return the score at which to divide two classes for the highest expected macro-F1.

    Expected counts, from the probabilities, are far less noisy than those of a rare class.
    """
    order = np.argsort(scores)
    below = (weights[:, None] * probabilities)[order].cumsum(axis=0)
    above = below[-1] - below
    errors = below[:, 1] + above[:, 0] + 1e-300
    f1_sums = sum(2 * hits / (2 * hits + errors) for hits in (below[:, 0], above[:, 1]))
    cut = int(np.argmax(f1_sums))
    return float(scores[order[cut : cut + 2]].mean())


def label_thresholds(
    mask: Mask, probabilities: Matrix, weights: Matrix | None = None
) -> tuple[float, Matrix]:
    """Return the probability with the best micro-F1, and each label's own threshold around it.

    A rarer label reaches a lower F1, and so gains from a lower threshold (Lipton et al. 2014). Its
    positives are too few to choose one, so it follows a weak power of the label's expected count.
    """
    shared = best_f1_threshold(mask, probabilities, weights) if mask.any() else 0.5
    shared = float(np.clip(shared, *_THRESHOLD_RANGE))
    counts = 1 + len(mask) * np.average(probabilities, axis=0, weights=weights)
    typical = np.exp(np.average(np.log(counts), weights=counts))
    return shared, np.clip(shared * (counts / typical) ** _COUNT_POWER, *_THRESHOLD_RANGE)


def has_signal(is_positive: Mask, *scores: Matrix, optimism: float = 0.0) -> bool:
    """Return whether scores rank two classes clearly better than chance, and warn if they do not.

    Without a signal, the threshold with the best F1 would call almost every row rare. Of
    several models' scores, the best two are averaged, as the best alone is often just lucky.
    `optimism` is how many standard errors a search has added to the scores by choosing on them.
    """
    n_positive, n_rows = np.count_nonzero(is_positive), len(is_positive)
    if n_pairs := n_positive * (n_rows - n_positive):
        standard_error = np.sqrt((n_rows + 1) / (12 * n_pairs))  # Mann and Whitney's, by chance.
        best = sorted(micro_auc(is_positive, own) for own in scores)[-2:]
        if np.mean(best) > 0.5 + (_CLEAR_SIGNAL + optimism) * standard_error:
            return True
    note(
        "In validation, the model tells the two classes apart no better than chance. "
        "It gets no threshold of its own, and predicts the likelier class."
    )
    return False
