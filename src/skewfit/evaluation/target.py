"""What a classifier predicts: its task, its classes, and which of those are positive or rare."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from skewfit.errors import InputError, note, some_of
from skewfit.evaluation.labels import positive_mask, require_both_kinds
from skewfit.models.arrays import Mask, Matrix

_RARE_RATIO = 3
_EVEN_RATIO = 2
_TIED_RATIO = 1.2
_AFFIRMATIVE = ("1", "1.0", "+1", "yes", "y", "true")


@dataclass(frozen=True, eq=False)
class Target:
    """The classes or labels of the training rows."""

    classes: NDArray[Any]
    """The sorted classes, or the column numbers of a label matrix."""
    label_coding: NDArray[Any] | None
    """The values with which a label matrix says no and yes. None for classes."""
    shares: Matrix | None
    """Each one's share of the training rows by weight, or as stated. Older files may lack it."""
    positive: int | None
    """The position of the class to be found, if there are two."""

    @classmethod
    def of(cls, y: Any, weights: Matrix | None = None) -> Self:
        """Describe classes or a label matrix."""
        if y.ndim == 2:
            require_both_kinds(mask := positive_mask(y))
            coding = np.array([-1 if y.min() == -1 else 0, 1]).astype(y.dtype)
            totals = mask.sum(axis=0) if weights is None else np.einsum("i,ij->j", weights, mask)
            total = len(mask) if weights is None else weights.sum()
            classes, shares, names = np.arange(y.shape[1]), totals / total, []
        else:
            classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
            if len(classes) < 2:
                raise InputError("y has only one class, so there is nothing to tell apart.")
            totals = np.bincount(codes, weights)
            coding, shares, names = None, totals / totals.sum(), classes.tolist()
        usual = _usual_positive(names, counts, shares) if len(names) == 2 else None
        return cls(classes, coding, shares, usual)

    def with_positive(self, positive: Any) -> Self:
        """Return the target with this positive class, or its name as text. None changes nothing."""
        if positive is None:
            return self
        names = [] if self.task == "multilabel" else self.classes.tolist()
        matches = [at for at, name in enumerate(names) if positive in (name, str(name))]
        if len(names) != 2 or not matches:
            given = some_of([*map(repr, names)]) or "a label matrix"
            raise InputError(
                f"positive={positive!r} must be one of two classes, but y has {given}."
            )
        return replace(self, positive=matches[0])

    def at_base_rate(self, rate: float | None) -> Self:
        """Return the target with this share of positives. None changes nothing."""
        if rate is None:
            return self
        if not 0 < rate < 1:
            raise InputError(f"base_rate must be between 0 and 1, such as 0.02, not {rate:g}.")
        self.require_two_classes("base_rate")
        return replace(self, shares=np.where(np.arange(2) == self.positive, rate, 1 - rate))

    def require_two_classes(self, option: str) -> None:
        """Raise InputError unless there are two classes, as an option needs."""
        if self.task != "binary":
            found = "a label matrix" if self.task == "multilabel" else len(self.classes)
            raise InputError(f"{option} needs two classes, and not {found}.")

    def check_positive(self, option: str, *, is_vital: bool = False) -> None:
        """Say which of two classes an option is taken to be about, unless a name or rarity tells.

        If they are all but tied and the option `is_vital`, a guess is refused.
        """
        if self.positive is None or _is_affirmative(name := str(self.classes[self.positive])):
            return
        ratio = 1 if self.shares is None else self.shares.max() / self.shares[self.positive]
        hint = "Name yours with positive= (--positive)."
        if is_vital and ratio < _TIED_RATIO:
            raise InputError(f"Neither class is clearly the rarer, so {option} fits either. {hint}")
        if ratio <= _EVEN_RATIO:
            note(
                f"The classes are nearly even, and {option} is applied to the rarer, {name!r}. "
                + hint
            )

    @property
    def task(self) -> Literal["binary", "multiclass", "multilabel"]:
        if self.label_coding is not None:
            return "multilabel"
        return "binary" if len(self.classes) == 2 else "multiclass"

    @property
    def coding(self) -> NDArray[Any]:
        """What each class code, or each 0 and 1 of a label matrix, is written as."""
        return self.classes if self.label_coding is None else self.label_coding

    @property
    def is_rare(self) -> Mask:
        """Which classes are rare: those that the commonest outweighs three times or more."""
        assert self.shares is not None
        return _RARE_RATIO * self.shares <= self.shares.max() + 1e-12

    @property
    def flagged_columns(self) -> slice | list[int] | None:
        """The probabilities that a threshold applies to: every label's, or the positive class's."""
        if self.task == "multilabel":
            return slice(None)
        return None if self.positive is None else [self.positive]

    def as_mask(self, predicted: Any) -> Mask:
        """Return predictions as rows × classes or labels."""
        return predicted == 1 if predicted.ndim == 2 else predicted[:, None] == self.classes

    def encode(self, y: Any) -> Any:
        """Return the training rows' class codes, or their label matrix as booleans."""
        return positive_mask(y) if self.task == "multilabel" else self.classes.searchsorted(y)


def _is_affirmative(name: Any) -> bool:
    """Return whether a class is called 1, yes or true."""
    return str(name).strip().lower() in _AFFIRMATIVE


def _usual_positive(names: list[Any], counts: NDArray[Any], shares: Matrix) -> int:
    """Return the rarer of two classes, unless the other says yes and is not clearly the norm.

    Classes that are nearly even would otherwise swap places from one month's file to the next.
    """
    rarer = rarer_of(counts)
    other = 1 - rarer
    is_common = counts[other] > _EVEN_RATIO * counts[rarer] and shares[other] >= shares[rarer]
    says_yes = _is_affirmative(names[other]) and not _is_affirmative(names[rarer])
    return other if says_yes and not is_common else rarer


def rarer_of(counts: NDArray[Any]) -> int:
    """Return the position of the rarer of two classes, which in a tie is the second."""
    return int(counts[1] <= counts[0])
