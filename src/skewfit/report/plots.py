"""The points of the curves on an evaluation's page."""

import numpy as np

from skewfit.evaluation.scores import Scorecard

_CALIBRATION_BINS = 10
_FEWEST_IN_A_BIN = 5


def precision_recall(card: Scorecard) -> list[tuple[float, float]]:
    """Return the corners of the curve, which holds each precision up to its recall."""
    curve = card.curve()
    recall = np.append(0, curve.recall[0]).repeat(2)[1:-1]
    return list(zip(recall.tolist(), curve.precision[0].repeat(2).tolist(), strict=True))


def calibration(card: Scorecard) -> list[tuple[float, float]]:
    """Return the mean probability in each tenth of its range, and how often it came true there."""
    at = slice(None) if card.flagged_columns is None else card.flagged_columns
    chances, truth = card.ranking[:, at], card.truth[:, at]
    bins = (chances * _CALIBRATION_BINS).astype(np.intp).clip(max=_CALIBRATION_BINS - 1).ravel()
    kept = np.bincount(bins) >= _FEWEST_IN_A_BIN
    total, said, found = (
        np.bincount(bins, (card.weights[:, None] * values).ravel())[kept]
        for values in (np.ones_like(truth), chances, truth)
    )
    return list(zip((said / total).tolist(), (found / total).tolist(), strict=True))
