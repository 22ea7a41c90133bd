"""Fitted maps from a model's scores to probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from skewfit.models.arrays import Matrix

NEARLY_ZERO = 1e-15


@dataclass(frozen=True)
class Sigmoid:
    """Platt's scaling: P(positive) = σ(slope · score + intercept)."""

    slope: float
    intercept: float

    def logits(self, scores: Matrix) -> Matrix:
        """Return the log-odds of each score."""
        return self.slope * scores + self.intercept

    def normalised(self, scores: Matrix) -> Matrix:
        """Return each class's probability against the rest, divided by its row's sum."""
        return special.softmax(special.log_expit(self.logits(scores)), axis=1)

    def probability_at(self, score: float) -> float:
        """Return a score's probability. It is never exactly 0 or 1, so `score_at` can invert it."""
        return float(special.expit(np.clip(self.slope * score + self.intercept, -30, 30)))

    def score_at(self, probability: float) -> float:
        """Return the score that has this probability."""
        return float((special.logit(probability) - self.intercept) / self.slope)


@dataclass(frozen=True)
class Calibration:
    """A rising, piecewise linear map from a margin to a logit, followed by a softmax.

    Since it always rises, probabilities keep the order of the margins.
    """

    knots: Matrix
    slopes: Matrix
    intercept: float
    """The log-odds of the second of two classes at a margin of zero. It is 0 for more classes."""

    def probabilities(self, margins: Matrix) -> Matrix:
        """Return the probabilities for margins, both of shape rows × classes."""
        logits = segment_lengths(margins, self.knots) @ self.slopes
        logits[:, -1] += self.intercept
        return special.softmax(logits, axis=1)

    def probability_at(self, margin: float) -> float:
        """Return the probability of the second of two classes at a margin."""
        return float(self.probabilities(np.array([[-margin, margin]]))[0, 1])


@dataclass(frozen=True)
class Recalibration:
    """A correction of probabilities: their logits are multiplied by a slope, and then shifted."""

    slope: float
    intercepts: Matrix
    """One for each class or label."""
    has_classes: bool

    def __call__(self, probabilities: Matrix) -> Matrix:
        logits = self.slope * self.logits(probabilities) + self.intercepts
        return special.softmax(logits, axis=1) if self.has_classes else special.expit(logits)

    def then(self, other: "Recalibration") -> "Recalibration":
        """Return the one correction that does this and then another."""
        intercepts = other.slope * self.intercepts + other.intercepts
        return Recalibration(other.slope * self.slope, intercepts, self.has_classes)

    def logits(self, probabilities: Matrix) -> Matrix:
        """Return the log-probabilities of classes, or the log-odds of labels."""
        chances = probabilities.astype(np.float64).clip(NEARLY_ZERO, 1 - NEARLY_ZERO)
        return np.log(chances) if self.has_classes else special.logit(chances)


def segment_lengths(margins: Matrix, knots: Matrix) -> Matrix:
    """Split the way from zero to each margin at the knots, and return each piece's signed length.

    The result is rows × classes × segments, so its product with the slopes is the logits.
    """
    if margins.shape[1] == 2:  # The first margin is minus the second, so only the second is used.
        margins = margins * [0, 1]
    lows, highs = np.append(-np.inf, knots), np.append(knots, np.inf)
    return margins[..., None].clip(lows, highs) - np.clip(0, lows, highs)
