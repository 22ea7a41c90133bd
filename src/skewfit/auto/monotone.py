"""Monotone constraints: the features with which the probability may only rise, or only fall."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skewfit.errors import InputError
from skewfit.evaluation.target import Target
from skewfit.io.dataset import Dataset
from skewfit.io.reading import Names
from skewfit.models.arrays import Codes
from skewfit.models.tabular.columns import Number
from skewfit.table.origins import Origins


def feature_directions(
    monotone: Mapping[Any, int] | None, data: Dataset, target: Target
) -> Codes | None:
    """Return 1 or -1 for each feature with which the second class must rise or fall, and else 0.

    `monotone` is about the positive class, and its keys are columns' names or patterns.
    """
    if not monotone:
        return None
    target.require_two_classes("monotone")
    origins, directions = Origins(data), np.zeros(data.X.shape[1], np.intp)
    names = Names(data.source, [origins[place].name for place in range(len(origins))])
    for key, direction in monotone.items():
        if direction not in (1, 0, -1):
            raise InputError(
                f"monotone gives {key!r} {direction!r}. Give 1 to rise, or -1 to fall."
            )
        for place in names.matching([str(key)], "a feature for monotone"):
            column, at = origins[place], origins.features(place)
            if not isinstance(column, Number):
                raise InputError(
                    f"monotone needs numbers, and {column.name!r} is read as a "
                    f"{type(column).__name__.lower()}. numeric= (--numeric) may change that."
                )
            if (directions[at] * direction < 0).any():
                raise InputError(f"The probability cannot both rise and fall with {column.name!r}.")
            directions[at] = direction
    return directions if target.positive == 1 else -directions
