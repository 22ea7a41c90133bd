"""`MicroAUCClassifier`: its arguments, the checks of its input, and prediction."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special
from sklearn.model_selection import check_cv
from sklearn.utils import Tags
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import validate_data

from skewfit.classifier import Classifier
from skewfit.evaluation.decisions import DecisionRule
from skewfit.evaluation.folds import HeldOut, SharedFolds, Split, splits_of
from skewfit.evaluation.labels import (
    class_vector,
    matrix_or_classes,
    positive_mask,
    weights_and_groups,
)
from skewfit.evaluation.memory import SeenRows
from skewfit.evaluation.metrics import micro_auc
from skewfit.evaluation.target import Target
from skewfit.microauc import BASES, LOSSES
from skewfit.models.arrays import Mask, Matrix, canonical, rows_of
from skewfit.models.tabular.calibration import Sigmoid
from skewfit.models.tabular.scaling import Standardiser
from skewfit.models.tabular.scorers import Scorer
from skewfit.progress import Verbosity
from skewfit.table.frames import named_or_array

if TYPE_CHECKING:
    from torch import nn

_AUTO = StrOptions({"auto"})
_POSITIVE = Interval(Real, 0, None, closed="neither")
_COUNT = Interval(Integral, 1, None, closed="left")
_FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": np.float64}
_BLOCK_ENTRIES = 2**24


@dataclass(kw_only=True, eq=False, repr=False)
class MicroAUCClassifier(Classifier):
    """A multi-label, multi-class or binary classifier that maximises Micro-AUC.

    Micro-AUC is the share of positive-negative pairs, across the whole label matrix, in which the
    positive entry has the higher score. The classifier chooses its own weight decay on validation
    folds of the training rows, refits on all of them, and calibrates its probabilities. A linear
    or kernel model also learns on the folds how far to raise the scores of rare labels.

    Parameters
    ----------
    loss : {"pairwise", "reweighted", "univariate"}, default="pairwise"
        The surrogate that training minimises. "pairwise" compares every positive entry with every
        negative one. "reweighted" scores each entry alone, and gives all the positives the same
        total weight as all the negatives. "univariate" gives every entry the same weight, as
        logistic regression does.
    model : {"linear", "kernel", "mlp"} or torch.nn.Module, default="linear"
        The scoring function: linear, a kernel model, a perceptron with two hidden layers, or
        a module of your own. A module maps a float batch of shape (n, n_features) to scores of
        shape (n, n_labels), with one column for two classes. It is copied before training.
    weight_decay : "auto" or float, default="auto"
        The strength of regularisation: λ in loss + λ/2·‖W‖², or AdamW's `weight_decay` for a
        network. "auto" chooses it on the validation folds.
    base : {"logistic", "hinge"}, default="logistic"
        The penalty on a margin t, inside the loss: log₂(1 + e⁻ᵗ) or max(0, 1 − t).
    recipe : {"converged", "paper"}, default="converged"
        How to train. "converged" uses L-BFGS for the linear and kernel models, and AdamW with early
        stopping for networks. "paper" uses the paper's SGD, and has no kernel model.
    scale : {"auto", "standard"} or None, default="auto"
        How to scale the features. "auto" standardises in a way that one outlier cannot break, and
        does not magnify rare features. It leaves sparse rows of unit length, such as TF-IDF, as
        they are, and gives a linear model the ranks of skewed columns if those validate better.
        "standard" gives every feature unit variance, and None keeps their scales.
    cv : "auto", int, splitter, list or None, default="auto"
        The number of validation folds, which choose the settings and calibrate the probabilities.
        Copies of a row share a fold. "auto" cuts five folds and uses one to five of them, fewer for
        large data. None holds nothing out: it needs a fixed `weight_decay`, and calibrates on the
        training rows. A scikit-learn splitter, or a list of (train, validation) row numbers, gives
        splits of your own.
    gamma : "auto" or float, default="auto"
        γ in the Gaussian kernel exp(−γ·‖x − x′‖²), on scaled rows. "auto" takes the Laplace kernel
        exp(−γ·‖x − x′‖) instead, on the scaled columns and their ranks, and chooses its γ on the
        validation folds. Only the kernel model uses it.
    n_landmarks : int, default=2000
        The most training rows that the kernel model keeps. It is exact up to this many rows, and
        uses Nyström's approximation beyond.
    n_hidden : int, default=100
        The number of units in each of the MLP's two hidden layers.
    learning_rate : "auto" or float, default="auto"
        The step size of AdamW or SGD. "auto" is 0.01 for the MLP, 0.003 for a module of your own,
        and 0.1 in the paper's recipe.
    batch_size : int, default=256
        The most rows in a step of AdamW or SGD.
    max_iter : int, default=200
        The most L-BFGS steps for one weight decay, the most rounds of AdamW, or the exact number of
        epochs of SGD. A round is as many whole epochs as make at least 20 steps.
    tol : float, default=5e-4
        L-BFGS stops when a step lowers the objective by less than this share of its value.
    device : str, default="auto"
        Where to train: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one and the fit
        is large enough to gain. The fitted model always predicts on the CPU.
    verbose : "auto" or bool, default="auto"
        Whether to show a progress bar. "auto" shows one on a terminal, after two seconds.
    random_state : int, RandomState or None, default=None
        Seeds the folds, the landmarks and a network's training. An int makes the fit repeatable.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,) or (n_labels,)
        The sorted classes, or the column numbers of a label matrix.
    weight_decay_ : float
        The weight decay of the final fit.
    validation_score_ : float
        The mean Micro-AUC on the validation folds, or NaN if `cv` is None. It chose the settings,
        so it is a little optimistic.
    threshold_ : float
        The probability above which `predict` gives a label, or the second of two classes. For a
        label matrix it maximises micro-F1. For two classes it maximises the rarer one's F1 if that
        class has at most a quarter of the rows, and is 0.5 otherwise.
    n_iter_ : int
        The steps, rounds or epochs of the final fit, counted as for `max_iter`.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a DataFrame whose column names are all strings.

    References
    ----------
    "Matrix-wise Class Imbalance Matters: On the Generalization of Micro-AUC in Multi-label
    Learning", Sections 3 and 5, and Appendix C.1.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from skewfit import MicroAUCClassifier
    >>> X, y = make_multilabel_classification(n_samples=400, n_classes=5, random_state=0)
    >>> model = MicroAUCClassifier(random_state=0).fit(X[:300], y[:300])
    >>> model.score(X[300:], y[300:]) > 0.8
    True
    >>> model.predict_proba(X[300:]).shape
    (100, 5)
    >>> bool((model.predict(X) == (model.decision_function(X) > 0)).all())
    True
    """

    loss: str = "pairwise"
    model: "str | nn.Module" = "linear"
    weight_decay: float | str = "auto"
    base: str = "logistic"
    recipe: str = "converged"
    scale: str | None = "auto"
    cv: Any = "auto"
    gamma: float | str = "auto"
    n_landmarks: int = 2000
    n_hidden: int = 100
    learning_rate: float | str = "auto"
    batch_size: int = 256
    max_iter: int = 200
    tol: float = 5e-4
    device: str = "auto"
    verbose: Verbosity = "auto"
    random_state: Any = None

    scaler_: Standardiser = field(init=False)
    scorer_: Scorer = field(init=False)
    sigmoid_: Sigmoid = field(init=False)
    rule_: DecisionRule = field(init=False)

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "loss": [StrOptions(set(LOSSES))],
        "model": [StrOptions({"linear", "kernel", "mlp"}), HasMethods(["forward", "state_dict"])],
        "weight_decay": [_AUTO, Interval(Real, 0, None, closed="left")],
        "base": [StrOptions(set(BASES))],
        "recipe": [StrOptions({"converged", "paper"})],
        "scale": [StrOptions({"auto", "standard"}), None],
        "cv": [
            _AUTO,
            Interval(Integral, 2, None, closed="left"),
            HasMethods(["split", "get_n_splits"]),
            list,
            tuple,
            None,
        ],
        "gamma": [_AUTO, _POSITIVE],
        "n_landmarks": [_COUNT],
        "n_hidden": [_COUNT],
        "learning_rate": [_AUTO, _POSITIVE],
        "batch_size": [_COUNT],
        "max_iter": [_COUNT],
        "tol": [_POSITIVE],
        "device": [str],
        "verbose": [_AUTO, "verbose"],
        "random_state": ["random_state"],
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the settings, train on all rows, and calibrate.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. Every value must be finite.
        y : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
            A label matrix coded as 0/1, ±1 or bool, or one class for each row. Convert lists of
            label names with scikit-learn's `MultiLabelBinarizer` first.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as two copies of the row, and one of 0 leaves it out.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as one customer's, share a validation fold.

        Returns
        -------
        self : MicroAUCClassifier
            The fitted classifier.
        """
        self._fit(X, y, sample_weight, groups=groups)
        return self

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        folds: SharedFolds | None = None,
        groups: Any = None,
    ) -> Any:
        """Fit, and if each row's fold is given, return the `HeldOut` probabilities on those."""
        from skewfit.microauc.fitting import LabelledRows, fit_attributes  # It imports numba.

        self._validate_params()
        if self.cv is None and self.weight_decay == "auto":
            raise ValueError("weight_decay='auto' needs validation splits: set it, or set cv.")
        if self.recipe == "paper" and self.model == "kernel":
            raise ValueError("The paper has no recipe for a kernel model. Use recipe='converged'.")
        X, y = validate_data(
            self, named_or_array(X), matrix_or_classes(y), multi_output=True, **_FEATURES
        )
        weights, group_numbers = weights_and_groups(X, sample_weight, groups)
        X, y = canonical(X), canonical(y)
        splits = self._given_splits(X, y, groups) if folds is None else splits_of(folds.of_rows)
        if len(kept := np.flatnonzero(weights)) < len(weights):
            X, y, weights = X[kept], y[kept], weights[kept]
            splits = splits and [
                Split(*(np.isin(kept, side).nonzero()[0] for side in s)) for s in splits
            ]
        target = Target.of(y, weights)
        mask = _score_columns(y, target)
        strata = mask.sum(axis=1) if y.ndim == 2 else target.encode(y)
        limits = (folds.least_used, folds.deadline) if folds else (1, math.inf)
        labelled = LabelledRows(X, target, mask, strata, weights, group_numbers, splits, *limits)
        attributes, rows, scores = fit_attributes(self, labelled)
        seen = None if folds else SeenRows.of_features(X)  # A blend keeps its own.
        self._keep(target_=target, seen_=seen, **attributes)
        if folds is None:
            return None
        return HeldOut(kept[rows], self.rule_.corrected(self._calibrated(scores)))

    def _given_splits(self, X: Any, y: Any, groups: Any) -> list[Split] | None:
        if self.cv is None or isinstance(self.cv, str | Integral):
            return None
        return [Split(*sides) for sides in check_cv(self.cv).split(X, y, groups)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the Micro-AUC on the given rows.

        Most classifiers return accuracy here. With this one, a grid search maximises Micro-AUC.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.
        y : {array-like, sparse matrix} of shape (n_samples, n_labels) or (n_samples,)
            Their true labels or classes.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        score : float
            Between 0 and 1, and 0.5 for random scores. For two classes it is the ROC-AUC.
        """
        scores = self.decision_function(X)
        return micro_auc(
            self._encode(y), scores.reshape(len(scores), -1), sample_weight=sample_weight
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def threshold_(self) -> float:
        return self.rule_.threshold

    @threshold_.setter
    def threshold_(self, probability: float) -> None:
        self.rule_ = self.rule_.at_threshold(probability)

    @property
    def _means(self) -> Matrix:
        return self.scaler_.mean

    def _encode(self, y: Any) -> Mask:
        """Return targets as a boolean matrix, with a column for each of the model's scores."""
        is_matrix = self.target_.task == "multilabel"
        return _score_columns(matrix_or_classes(y) if is_matrix else class_vector(y), self.target_)

    def _margins(self, features: Any) -> Matrix:
        scores = self._scores(features)
        scores -= self.sigmoid_.score_at(self.threshold_)
        return scores[:, 0] if self.target_.task == "binary" else scores

    def _probabilities(self, features: Any) -> Matrix:
        return self._calibrated(self._scores(features))

    def _calibrated(self, scores: Matrix) -> Matrix:
        if self.target_.task == "multiclass":
            return self.sigmoid_.normalised(scores)
        logits = self.sigmoid_.logits(scores)
        if self.target_.task == "binary":
            logits = np.hstack([-logits, logits])
        return special.expit(logits)

    def _scores(self, X: Any) -> Matrix:
        """Return the model's raw scores, before the threshold is moved to zero."""
        scores = np.empty((X.shape[0], 1 if self.target_.task == "binary" else len(self.classes_)))
        size = max(_BLOCK_ENTRIES // scores.shape[1] // 4, 1024)
        for start in range(0, len(scores), size):
            rows = self.scaler_.transform(rows_of(X, slice(start, start + size)))
            scores[start : start + size] = self.scorer_.score(rows)
        return scores


def _score_columns(y: Any, target: Target) -> Mask:
    """Return a column for each label or class, or just one for the second of two classes."""
    if target.task == "multilabel":
        return positive_mask(y)
    return y[:, None] == (target.classes[1:] if target.task == "binary" else target.classes)
