"""Adding another set's sentences to the rows that an aspect model is trained on."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skewfit.io.dataset import Dataset
from skewfit.models.arrays import Matrix

_EXTRA_WEIGHT = 0.3


def pooled(train: Any, extra: Dataset, test: Any) -> tuple[pd.DataFrame, NDArray[Any], Matrix]:
    """Return X, y and the weights of the training rows, and then of the new rows of `extra`.

    A sentence is not new if `train` or `test` has it, whatever its case, spacing and punctuation.
    MAMS and SemEval's Restaurant set come from the same reviews, and so share some. The new rows
    are weighted to the training rows' mix of classes, which they would otherwise shift.
    """
    known = pd.concat([_letters(train.terms), _letters(test.terms)])
    is_added = ~_letters(extra.X).isin(known).to_numpy() & np.isin(extra.y, train.y)
    own, added = pd.Series(train.y), pd.Series(extra.y[is_added])
    ratios = own.value_counts(normalize=True) / added.value_counts(normalize=True)
    return (
        pd.concat([train.X, extra.X[is_added]], ignore_index=True),
        np.concatenate([train.y, extra.y[is_added]]),
        np.append(np.ones(len(own)), _EXTRA_WEIGHT * ratios[added].to_numpy()),
    )


def _letters(terms: pd.DataFrame) -> pd.Series:
    return terms["text"].map(lambda text: "".join(filter(str.isalnum, text.casefold())))
