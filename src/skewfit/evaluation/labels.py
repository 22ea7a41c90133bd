"""Checks of the targets that users pass, and statistics of how imbalanced they are."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skewfit.errors import InputError
from skewfit.models.arrays import Mask

CODING_ERROR = "Targets must be coded as 0/1, as -1/+1 or as bool."
_LISTS_ERROR = (
    "y has several values for each row, but is not a matrix of 0s and 1s. If they are label names, "
    "convert them with sklearn.preprocessing.MultiLabelBinarizer().fit_transform(y), and if they "
    "are 0s and 1s, with numpy.stack(y). MicroAUCClassifier can learn from the result."
)


def class_vector(y: Any) -> NDArray[Any]:
    """Return one class for each row, as a 1-D NumPy array of the classes' own type.

    pandas' nullable integers and booleans stay integers and booleans, where scikit-learn would make
    floats of them. A missing class, or a list of labels in place of a class, raises InputError.
    """
    # Imported here, so that the losses and the metrics do not wait for scikit-learn.
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import column_or_1d

    classes = column_or_1d(_plain_array(y.toarray() if sparse.issparse(y) else y), warn=True)
    check_classification_targets(classes)
    return classes


def matrix_or_classes(y: Any) -> Any:
    """Return y as a label matrix if it has several columns, and otherwise as a `class_vector`."""
    y = y if sparse.issparse(y) else _plain_array(y)
    return y if y.ndim == 2 and y.shape[1] > 1 else class_vector(y)


def weights_and_groups(X: Any, sample_weight: Any, groups: Any) -> tuple[Any, Any]:
    """Check these arguments of a `fit`. Return every row's weight, and the groups numbered from 0.

    A row of weight 0 is to be left out, and has no entry among the groups.
    """
    import pandas as pd
    from sklearn.utils import check_consistent_length, column_or_1d
    from sklearn.utils.validation import _check_sample_weight

    weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if groups is not None:
        check_consistent_length(X, groups := column_or_1d(groups))
        groups = pd.factorize(groups[weights > 0], use_na_sentinel=False)[0]
    return weights, groups


def _plain_array(y: Any) -> NDArray[Any]:
    """Convert dense targets to an array, and refuse missing values and lists of labels."""
    import pandas as pd

    # A list is read as objects first: NumPy fails on ragged ones, and would turn NaN into "nan".
    is_array = hasattr(y, "__array__")
    values = np.asarray(y, dtype=None if is_array else object)
    if values.ndim == 0:
        return values
    if values.dtype.kind in "fO" and (missing := pd.isna(values)).any():
        kind = "class" if values.size == len(values) else "value for a label"
        raise InputError(
            f"y has no {kind} at position {np.argwhere(missing)[0, 0]} (it is NaN or None). "
            "Leave out such rows, or fill them in."
        )
    if values.dtype == object:
        types = set(map(type, values.flat))
        if any(issubclass(cls, list | tuple | set | frozenset | np.ndarray) for cls in types):
            raise InputError(_LISTS_ERROR)
        is_text = [issubclass(cls, str) for cls in types]
        if not (is_array and any(is_text)):
            values = np.array(values.tolist())
        elif not all(is_text):
            raise InputError("y mixes text with other values. Convert it with y.astype(str).")
    if values.dtype.kind in "OU" and values.size > len(values):
        raise InputError(_LISTS_ERROR)
    return values


def positive_mask(labels: Any) -> Mask:
    """Return a dense mask of the positive entries of a dense or sparse 0/1, ±1 or bool array."""
    if sparse.issparse(labels):
        stored = sparse.coo_array(labels, copy=True)
        stored.sum_duplicates()
        positive = positive_mask(stored.data)
        mask = np.zeros(stored.shape, dtype=bool)
        mask[tuple(axis[positive] for axis in stored.coords)] = True
        return mask

    labels = np.asarray(labels)
    if labels.dtype == bool:
        return labels
    mask = labels == 1
    n_other = labels.size - np.count_nonzero(mask)
    if not any(np.count_nonzero(labels == negative) == n_other for negative in (0, -1)):
        raise ValueError(CODING_ERROR)
    return mask


def require_both_kinds(mask: Mask) -> None:
    """Raise ValueError unless there is a positive and a negative entry for Micro-AUC to compare."""
    n_positive = np.count_nonzero(mask)
    if n_positive in (0, mask.size):
        kind = "negative" if n_positive else "positive"
        raise ValueError(
            f"The labels have no {kind} entry (only one class), so Micro-AUC is undefined."
        )


@dataclass(frozen=True, eq=False)
class Imbalance:
    """The imbalance statistics of a label matrix, as `imbalance` returns them.

    Attributes
    ----------
    tau : float
        τ, the share of all entries that are of the rarer kind, positive or negative. It is 0.5
        for a balanced matrix, and near 0 for a very imbalanced one.
    imb1 : float
        √(1/τ). The bounds for the pairwise and reweighted losses grow in proportion to it.
    imb2 : float
        1/τ.
    imb3 : float
        (1/τ)·√(1/τ). The bound for the univariate loss grows in proportion to it.
    cardinality : float
        The mean number of labels on a row.
    density : float
        The share of all entries that are positive.
    label_counts : ndarray of shape (n_labels,)
        The number of positive rows for each label.

    Examples
    --------
    >>> from skewfit import imbalance
    >>> stats = imbalance([[1, 1, 0, 0], [0, 1, 0, 0]])
    >>> stats.cardinality, stats.density, stats.label_counts
    (1.5, 0.375, array([1, 2, 0, 0]))
    """

    tau: float
    imb1: float
    imb2: float
    imb3: float
    cardinality: float
    density: float
    label_counts: NDArray[np.int64] = field(repr=False)


def imbalance(y: Any) -> Imbalance:
    """Measure how imbalanced a label matrix is, over all of its entries together.

    Parameters
    ----------
    y : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
        A label matrix coded as 0/1, ±1 or bool, or a vector of classes. Two classes count as one
        label, and more classes count as one label each.

    Returns
    -------
    Imbalance
        τ, the three measures that follow from it, and the labels' counts.

    Raises
    ------
    ValueError
        If the entries are all positive or all negative, or are coded in another way.

    References
    ----------
    "Matrix-wise Class Imbalance Matters: On the Generalization of Micro-AUC in Multi-label
    Learning", Definition 1.

    Examples
    --------
    >>> from skewfit import imbalance
    >>> stats = imbalance([[1, 0, 0, 0], [0, 1, 0, 0]])
    >>> stats.tau, stats.imb1, stats.imb2, stats.imb3
    (0.25, 2.0, 4.0, 8.0)
    """
    y = y if sparse.issparse(y) else _plain_array(y)
    if y.ndim == 1:
        classes, codes = np.unique(y, return_inverse=True)
        mask = codes[:, None] == (np.arange(len(classes)) if len(classes) > 2 else 1)
    elif y.ndim == 2:
        mask = positive_mask(y)
    else:
        raise ValueError(f"y must be a label matrix or a vector of classes, not {y.ndim}-D.")
    require_both_kinds(mask)
    counts = mask.sum(axis=0)
    n_positive = int(counts.sum())
    tau = min(n_positive, mask.size - n_positive) / mask.size
    return Imbalance(
        tau=tau,
        imb1=math.sqrt(1 / tau),
        imb2=1 / tau,
        imb3=(1 / tau) ** 1.5,
        cardinality=n_positive / len(mask),
        density=n_positive / mask.size,
        label_counts=counts,
    )
