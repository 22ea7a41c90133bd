"""`ContextSVC`: its arguments, its input checks and its predictions. fitting.py trains it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import validate_data

from skewfit.classifier import Classifier
from skewfit.device import cuda_device
from skewfit.evaluation.decisions import rule_at_margin
from skewfit.evaluation.folds import SharedFolds
from skewfit.evaluation.labels import class_vector, weights_and_groups
from skewfit.evaluation.memory import SeenRows
from skewfit.evaluation.target import Target
from skewfit.models.arrays import Matrix, canonical
from skewfit.models.tabular.calibration import Calibration
from skewfit.models.tabular.kernels import one_blas_thread
from skewfit.models.tabular.scaling import Scaler
from skewfit.models.tabular.svm import Machine, route
from skewfit.progress import Verbosity, progress_bar
from skewfit.scaling import SCALINGS
from skewfit.svm.backends import BACKENDS
from skewfit.svm.setting import KERNELS, LOSSES, METRICS
from skewfit.table.frames import named_or_array
from skewfit.workers import run_all, single_threaded

_AUTO = StrOptions({"auto"})
_POSITIVE = Interval(Real, 0, None, closed="neither")
_COUNT = Interval(Integral, 1, None, closed="left")
_FEATURES: dict[str, Any] = {
    "accept_sparse": "csr",
    "dtype": np.float64,
    "ensure_all_finite": "allow-nan",
}
_ROWS_PER_TASK = 2_000
_MIN_VECTOR_ENTRIES_FOR_GPU = 500_000  # Support vectors times dense features, in one SVM.
_FEW_ROWS = 16  # Limiting threads would take longer than their products do.


@dataclass(kw_only=True, eq=False, repr=False)
class ContextSVC(Classifier):
    """A support vector classifier that tunes itself, and divides large data into subproblems.

    k-means finds the subproblems, and a new row goes to the SVM of its nearest centre. An argument
    that is left at "auto" is learnt, and one that you give is held fixed. With `n_trials=0` nothing
    is tuned, and "auto" takes the untuned value given below.

    There are two searches. The default one tries rising values of C for RBF and Laplace kernels,
    and learns a distance metric. The paper's uses the tree-structured Parzen estimator (TPE).

    Parameters
    ----------
    n_subproblems : "auto", int or list of int, default="auto"
        The number of k-means clusters, or a list to choose from. If you give either, TPE tunes
        each subproblem. With "auto", the default search divides only large data, and its
        subproblems share one setting. TPE tries 1 to 35. Untuned, there is one for each 4,000 rows.
    n_trials : "auto", int or None, default="auto"
        The number of TPE's trials for the whole problem, and again for each subproblem. "auto"
        selects the default search, or 50 trials if `kernel` is linear, polynomial or sigmoid. 0
        turns tuning off. None runs TPE until `time_budget` is spent.
    time_budget : float or None, default=None
        Roughly the most seconds to search for. Results then depend on the machine's speed.
    metric : {"auto", "accuracy", "macro_f1", "ranking"}, default="auto"
        What the search optimises. "ranking" is the mean of PR-AUC and ROC-AUC. "auto" is "ranking"
        if one class has three times the rows of another, and otherwise "accuracy".
    kernel : {"auto", "rbf", "laplace", "linear", "poly", "sigmoid"}, default="auto"
        The kernel, as in scikit-learn's SVC. "laplace" is exp(−γ‖x − z‖), in the 2-norm. Untuned,
        it is "rbf".
    C : "auto" or float, default="auto"
        The cost of a margin error. Untuned, it is 3.
    gamma : "auto" or float, default="auto"
        The kernel's coefficient. Untuned, it is one over the total variance, or for the Laplace
        kernel one over twice a typical distance.
    degree : "auto" or int, default="auto"
        The polynomial kernel's degree. Untuned, it is 3.
    coef0 : "auto" or float, default="auto"
        The constant in the polynomial and sigmoid kernels. Untuned, it is 0.
    loss : {"auto", "hinge", "squared_hinge"}, default="auto"
        The penalty for a margin error. "auto" is the squared hinge in the default search and when
        TPE optimises ranking, and otherwise the hinge.
    class_weight : None, "balanced" or dict, default=None
        A multiple of C for each class, as in SVC. It moves the boundary between classes, while
        probabilities stay calibrated to their real shares.
    feature_share : "auto" or float, default="auto"
        The share of features that a subproblem keeps, ranked by χ². Only TPE learns it, and
        otherwise "auto" keeps all.
    balance : "auto" or bool, default="auto"
        Whether to even out a subproblem's classes with rows from the others. Only TPE learns it,
        and otherwise "auto" is False.
    overlap : "auto" or float, default="auto"
        How far subproblems overlap. A row also trains the SVM of another centre if that is under
        1 + `overlap` times as far away as its own. It is 0.3 in the default search. Untuned, it is
        0.3 if subproblems average under 200 rows of each class, and otherwise 0.
    scale : {"auto", "unit"} or None, default="auto"
        How to scale X. "auto" standardises each column in a way that resists outliers. In the
        default search it also adds each numeric column's rank, and may learn a metric. "unit"
        scales rows to length one. None only fills in missing values.
    probability : bool, default=False
        Whether to offer `predict_proba`. It costs nothing in the default search, and otherwise up
        to three more fits. The likeliest class is the predicted one, unless `class_weight` or
        `metric="macro_f1"` has moved the boundary between two classes.
    max_iter : "auto" or int, default="auto"
        The limit on the solver's iterations in a final fit. "auto" is 100 per row and a million at
        least. A trial has a far lower limit of its own.
    backend : {"auto", "native", "torch", "libsvm", "thundersvm"}, default="auto"
        The solver. "auto" is torch if `device` names a GPU. Otherwise it is native, but any GPU
        takes the final fits of 10,000 wide rows or more.
    device : str, default="auto"
        Where the torch solver and large predictions run: "auto", "cpu", "cuda" or "cuda:N".
    n_jobs : int or None, default=-1
        The number of threads, or -1 for one on each core. It does not change the result.
    verbose : "auto" or bool, default="auto"
        Whether to show progress. "auto" does so on a terminal, once a fit has taken two seconds.
    random_state : int, RandomState or None, default=None
        The seed of the folds, the samples, the clustering and TPE.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The columns' names. It exists only if X was a DataFrame whose names are all strings.
    n_subproblems_ : int
        The number of subproblems, each of which has an SVM.
    centres_ : ndarray of shape (n_subproblems, n_scaled_features)
        The subproblems' centres, in the scaled features.
    subproblems_ : DataFrame
        A row for each subproblem, with its size, its setting, its validation loss and its solver.
    metric_ : str
        The value of `metric`, with "auto" resolved.
    validation_loss_ : float
        One minus that metric in cross-validation, or NaN if untuned. The search minimised it, so
        it is optimistic.
    threshold_ : float
        For two classes, the SVMs' margin above which the second is predicted. `decision_function`
        has it subtracted already.
    backend_ : str
        The solver of the final fits.
    n_iter_ : int
        The number of settings that were tried, or 1 if untuned.

    References
    ----------
    Wen et al., "Enhancing SVMs with Problem Context Aware Pipeline", KDD 2021.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from skewfit import ContextSVC
    >>> X, y = make_moons(400, noise=0.2, random_state=0)
    >>> model = ContextSVC(probability=True, random_state=0).fit(X[:200], y[:200])
    >>> model.score(X[200:], y[200:]) > 0.9
    True
    >>> model.predict_proba(X[200:]).shape
    (200, 2)
    """

    n_subproblems: int | str | Sequence[int] = "auto"
    n_trials: int | str | None = "auto"
    time_budget: float | None = None
    metric: str = "auto"
    kernel: str = "auto"
    C: float | str = "auto"
    gamma: float | str = "auto"
    degree: int | str = "auto"
    coef0: float | str = "auto"
    loss: str = "auto"
    class_weight: str | Mapping[Any, float] | None = None
    feature_share: float | str = "auto"
    balance: bool | str = "auto"
    overlap: float | str = "auto"
    scale: str | None = "auto"
    probability: bool = False
    max_iter: int | str = "auto"
    backend: str = "auto"
    device: str = "auto"
    n_jobs: int | None = -1
    verbose: Verbosity = "auto"
    random_state: Any = None

    scaler_: Scaler = field(init=False)
    machines_: list[Machine] = field(init=False)
    calibration_: Calibration | None = field(init=False)
    centres_: Matrix = field(init=False)
    boundary_: float = field(init=False)

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_subproblems": [_AUTO, _COUNT, "array-like"],
        "n_trials": [_AUTO, Interval(Integral, 0, None, closed="left"), None],
        "time_budget": [_POSITIVE, None],
        "metric": [StrOptions({"auto", *METRICS})],
        "kernel": [StrOptions({"auto", *KERNELS})],
        "C": [_AUTO, _POSITIVE],
        "gamma": [_AUTO, _POSITIVE],
        "degree": [_AUTO, _COUNT],
        "coef0": [_AUTO, Interval(Real, None, None, closed="neither")],
        "loss": [StrOptions({"auto", *LOSSES})],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "feature_share": [_AUTO, Interval(Real, 0, 1, closed="right")],
        "balance": [_AUTO, "boolean"],
        "overlap": [_AUTO, Interval(Real, 0, None, closed="left")],
        "scale": [StrOptions(set(SCALINGS)), None],
        "probability": ["boolean"],
        "max_iter": [_AUTO, _COUNT],
        "backend": [StrOptions(set(BACKENDS))],
        "device": [str],
        "n_jobs": [Integral, None],
        "verbose": [_AUTO, "verbose"],
        "random_state": ["random_state"],
    }

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, centres: Any = None
    ) -> Self:
        """Search for a setting by cross-validation, and train on all the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The training rows. NaN marks a missing value.
        y : array-like of shape (n_rows,)
            Each row's class.
        sample_weight : array-like of shape (n_rows,), default=None
            Each row's weight. 2 counts as two copies of the row, and 0 leaves it out.
        groups : array-like of shape (n_rows,), default=None
            Each row's group, such as its customer. A group's rows share a validation fold.
        centres : array-like of shape (n_subproblems, n_scaled_features), default=None
            The subproblems' centres, in place of those that k-means would find.

        Returns
        -------
        self : ContextSVC
            The fitted estimator.
        """
        self._fit(X, y, sample_weight, groups=groups, centres=centres)
        return self

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        folds: SharedFolds | None = None,
        groups: Any = None,
        centres: Any = None,
    ) -> Any:
        """Fit, and if each row's fold is given, return the `HeldOut` probabilities on those."""
        # These import numba, which predicting does not need.
        from skewfit.svm.backends.native import announcing_compilation
        from skewfit.svm.fitting import FitArguments, SVMFit

        self._validate_params()
        if self.n_trials is None and self.time_budget is None:
            raise ValueError("n_trials=None needs a time_budget.")
        X, y = validate_data(self, named_or_array(X), class_vector(y), **_FEATURES)
        weights, groups = weights_and_groups(X, sample_weight, groups)
        if not weights.all():
            X, y, weights = (part[weights > 0] for part in (X, y, weights))
        classes = (target := Target.of(y, weights)).classes
        if self.class_weight == "balanced":
            masses = np.bincount(np.searchsorted(classes, y), weights)
            class_weights = masses.mean() / masses
        else:
            class_weights = compute_class_weight(self.class_weight, classes=classes, y=y)
        if not (np.isfinite(class_weights) & (class_weights > 0)).all():
            raise ValueError(f"class_weight must be above 0 for each class: {self.class_weight}.")
        centres = None if centres is None else check_array(centres)
        X, codes = canonical(X), target.encode(y)
        arguments = FitArguments(X, target, codes, weights, class_weights, groups, centres, folds)

        progress = progress_bar("Fitting", None, " fits", self.verbose)
        with progress, announcing_compilation(progress), single_threaded():
            attributes, held_out = SVMFit(self, arguments, progress).run()
        seen = None if folds else SeenRows.of_features(X)  # A blend keeps its own.
        self._keep(target_=target, seen_=seen, **attributes)
        if unfinished := sum(not machine.dual.converged for machine in self.machines_):
            message = f"{unfinished} SVM(s) stopped at max_iter. Raise it, lower C, or scale X."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return held_out

    @property
    def threshold_(self) -> float:
        return self.boundary_

    @threshold_.setter
    def threshold_(self, margin: float) -> None:
        self.boundary_ = margin
        if self.calibration_:
            self.rule_ = rule_at_margin(self.calibration_, margin, self.target_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    @property
    def _has_probabilities(self) -> bool:
        return self.probability

    @property
    def _allows_nan(self) -> bool:
        return self.scaler_.fill is not None  # A version 1 file has no values to fill in.

    def _margins(self, features: Any) -> Matrix:
        margins = self._class_margins(features)
        return margins[:, 1] - self.threshold_ if len(self.classes_) == 2 else margins

    def _probabilities(self, features: Any) -> Matrix:
        if self.calibration_ is None:
            raise ValueError("This model was fitted without probability=True. Fit it again.")
        return self.calibration_.probabilities(self._class_margins(features))

    def _class_margins(self, features: Any) -> Matrix:
        """Return each class's margin against its strongest rival, as rows × classes."""
        X = self.scaler_.transform(features)
        n_classes = len(self.classes_)
        device = self._select_prediction_device(X)
        parts = route(X, self.centres_, device)
        margins = np.empty((X.shape[0], n_classes))
        task_size = X.shape[0] if device else _ROWS_PER_TASK
        jobs = [
            (machine, rows[start : start + task_size])
            for machine, rows in zip(self.machines_, parts, strict=True)
            for start in range(0, len(rows), task_size)
        ]
        if X.shape[0] <= _FEW_ROWS:
            results = [machine.margins(X[rows], n_classes) for machine, rows in jobs]
        else:
            tasks = [partial(machine.margins, X[rows], n_classes, device) for machine, rows in jobs]
            is_parallel = X.shape[0] > _ROWS_PER_TASK and not device
            with one_blas_thread:
                sizes = [len(rows) for _, rows in jobs]
                results = run_all(tasks, sizes, self.n_jobs if is_parallel else 1)
        for (_, rows), result in zip(jobs, results, strict=True):
            margins[rows] = result
        return margins

    def _select_prediction_device(self, X: Any) -> str | None:
        """Return the GPU to predict on, or None. Both compute in float64, so they agree."""
        if X.shape[0] <= _ROWS_PER_TASK:
            return None
        if self.device == "auto":
            n_vectors = max(len(machine.dual.support) for machine in self.machines_)
            if (
                not isinstance(X, np.ndarray)
                or n_vectors * X.shape[1] < _MIN_VECTOR_ENTRIES_FOR_GPU
            ):
                return None
        # A model that was trained on a GPU must still predict where there is none.
        return cuda_device(self.device, required=False)
