"""The candidates that have been fitted so far, by which the next is judged worth its time."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from skewfit.auto.candidates import Candidate
from skewfit.auto.folding import N_FOLDS, FoldedRows
from skewfit.auto.members import FittedCandidate, Resources
from skewfit.auto.weights import blend_weights
from skewfit.evaluation.folds import HeldOut, Validation
from skewfit.models.arrays import Matrix
from skewfit.progress import Progress

_SAFETY = 1.5  # A further candidate may take this many times as long as the slowest so far.
_LEAST_COVER = 0.9


@dataclass
class Contest:
    """Fits candidates one after another. `deadline` is on the monotonic clock."""

    rows: FoldedRows
    n_jobs: int | None
    device: str
    deadline: float
    progress: Progress
    names: list[str] = field(default_factory=list)
    fits: list[FittedCandidate] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    _families: list[int] = field(default_factory=list)

    def enter(self, candidate: Candidate, share: float, stacks: bool = False) -> None:
        """Fit a candidate in a share of the time that is left. The first is always fitted.

        If it `stacks`, later trees get its probabilities as features.
        """
        if not self.fits or self._seconds_left >= min(self.seconds):
            rows = replace(self.rows, min_folds=N_FOLDS) if stacks else self.rows
            self._add(candidate, *self._fit(candidate, rows, share))
        if stacks:
            self.rows = self.rows.with_text_scores(self.fits[-1].held_out)

    def enter_in_spare_time(self, candidate: Candidate) -> None:
        """Fit a further candidate, if there is time and it is likely to pay."""
        has_time = self._seconds_left > _SAFETY * max(self.seconds)
        if has_time and (candidate.repeats is None or self._has_weight(candidate.repeats)):
            fit, seconds = self._fit(candidate, self.rows, 1.0)
            # One that had time only for a sample would leave fewer rows to validate all on.
            if len(self.validation(fit.held_out).y) >= _LEAST_COVER * len(self.validation().y):
                self._add(candidate, fit, seconds)

    def validation(self, *more: HeldOut) -> Validation:
        """Return the rows that all have predicted out of fold, with each one's probabilities."""
        return self.rows.validation([*(fit.held_out for fit in self.fits), *more])

    def shares(self) -> Matrix:
        """Return each candidate's weight in the blend.

        Repeats of one candidate share its weight equally. Apart, the luckiest would get it all.
        """
        means = self._family_means()
        each = (validation := self.validation()).probabilities
        return (
            blend_weights(validation._replace(probabilities=np.tensordot(means, each, 1))) @ means
        )

    @property
    def _seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def _fit(
        self, candidate: Candidate, rows: FoldedRows, share: float
    ) -> tuple[FittedCandidate, float]:
        began, allowed = time.monotonic(), share * self._seconds_left
        self.progress.set_postfix_str(candidate.name, refresh=False)
        given = Resources(allowed, candidate.most_rows, self.n_jobs, self.device, self._pays)
        return candidate.fit(rows, given), time.monotonic() - began

    def _add(self, candidate: Candidate, fit: FittedCandidate, seconds: float) -> None:
        first = self.names.index(candidate.repeats) if candidate.repeats else len(self.names)
        self._families.append(first)
        self.names.append(candidate.name)
        self.fits.append(fit)
        self.seconds.append(seconds)
        self.progress.update()

    def _family_means(self) -> Matrix:
        """Return the matrix that averages each candidate with its repeats."""
        families = np.unique(self._families)[:, None] == self._families
        return families / families.sum(axis=1, keepdims=True)

    def _has_weight(self, name: str) -> bool:
        return name in self.names and self.shares()[self.names.index(name)] > 0

    def _pays(self, held_out: HeldOut) -> bool:
        return blend_weights(self.validation(held_out))[-1] > 0
