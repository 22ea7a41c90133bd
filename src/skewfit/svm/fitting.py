"""One fit of `ContextSVC`, step by step: prepare the rows, plan, train, and calibrate."""

from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skewfit.errors import InputError
from skewfit.evaluation.calibration import (
    best_macro_f1_threshold,
    even_odds_threshold,
    fit_calibration,
    has_signal,
)
from skewfit.evaluation.decisions import rule_at_margin
from skewfit.evaluation.folds import DistinctRows, HeldOut, SharedFolds, class_folds, merge_copies
from skewfit.evaluation.target import Target
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.calibration import Calibration
from skewfit.models.tabular.kernels import RADIAL_KERNELS
from skewfit.models.tabular.scaling import Scaler, project
from skewfit.models.tabular.svm import Machine
from skewfit.progress import Progress
from skewfit.scaling import fit_scaler, transform_in_threads
from skewfit.svm.backends import Backend, choose_backend
from skewfit.svm.metric_learning import can_learn_from
from skewfit.svm.partition import candidate_layouts, layout_by_size
from skewfit.svm.paths import PathSearch
from skewfit.svm.scheduling import FitJob, train_svms
from skewfit.svm.setting import Search, Setting, default_gamma, gamma_for
from skewfit.svm.subproblem import Subproblem
from skewfit.svm.training import Training
from skewfit.svm.trials import Outcome, Scorer, Trials, search_was_sampled
from skewfit.svm.tuner import Plan, Tuner
from skewfit.workers import draw_seed, thread_count

_N_FOLDS = 3
_DEFAULT_C = 3.0
_TPE_TRIALS = 50
_TPE_TRIALS_AFTER_PATHS = 15
_TOLERANCE_AFTER_PATHS = 0.02  # Far less than the next C on the path would change a margin by.


class FitArguments(NamedTuple):
    """The arguments of `ContextSVC.fit`, checked, with classes and groups numbered from 0."""

    X: Any
    target: Target
    y: Codes
    sample_weights: Matrix
    class_weights: Matrix
    groups: Codes | None
    centres: Matrix | None
    folds: SharedFolds | None = None


class _Margins(NamedTuple):
    """The validation rows, with their classes, weights and out-of-fold margins."""

    rows: Codes
    truth: Codes
    weights: Matrix
    margins: Matrix


class SVMFit:
    """One run of `ContextSVC.fit`. `options` is the estimator, which is only read."""

    def __init__(self, options: Any, arguments: FitArguments, progress: Progress) -> None:
        self.options, self.arguments, self.progress = options, arguments, progress
        names = [field.name for field in fields(Setting) if hasattr(options, field.name)]
        self.fixed = {n: getattr(options, n) for n in names if getattr(options, n) != "auto"}
        self.tuned = options.n_trials != 0
        self.by_paths = options.n_trials == "auto" and options.kernel in ("auto", *RADIAL_KERNELS)
        # Unless the user divides the rows, subproblems only serve to make large data quick.
        self.by_size = isinstance(options.n_subproblems, str) and arguments.centres is None
        self.scaler, self.data, self.distinct = self._prepare()
        self.metric, self.search = self._search_options()

    def run(self) -> tuple[dict[str, Any], HeldOut | None]:
        """Return the learnt attributes by name, and any out-of-fold probabilities."""
        plan, held_out = self._plan()
        machines = self._train(plan)
        table = self._table(plan, machines)

        needs_threshold = self.metric != self.search.metric
        # The search trains on a sample, which would make the SVM look weak beside other models.
        if (shared := self.arguments.folds) and search_was_sampled(self.data):
            held_out = None
        if held_out is None and (self.options.probability or needs_threshold):
            rows, (margins,) = self._tuner().held_out_margins(
                [plan], shared.least_used if shared else 1
            )
            held_out = _Margins(rows, self.data.y[rows], self.data.weights[rows], margins)
        calibration, threshold = self._calibrate(held_out) if held_out else (None, 0.0)
        if held_out and needs_threshold:
            moved = held_out.margins + np.array([threshold, -threshold])
            scorer = Scorer(self.metric, held_out.truth, held_out.weights)
            table["validation_loss"] = scorer.loss(moved)

        solvers = set(table["backend"]) - {"constant"}
        n_trials = table["trials"][0] if self.by_paths and self.by_size else table["trials"].sum()
        attributes = {
            "scaler_": self.scaler,
            "machines_": machines,
            "calibration_": (offered := calibration if self.options.probability else None),
            "rule_": offered and rule_at_margin(offered, threshold, self.arguments.target),
            "boundary_": threshold,
            "metric_": self.metric,
            "centres_": plan.partition.centres,
            "n_subproblems_": len(table),
            "subproblems_": table,
            "validation_loss_": float(np.average(table["validation_loss"], weights=table["rows"])),
            "n_iter_": max(int(n_trials), 1),
            "backend_": "+".join(sorted(solvers))
            or self.data.backend.solver_for(self.data.X[:1], self.data.y[:1]).name,
        }
        if not (held_out and calibration):
            return attributes, None
        rows = self.distinct.rows[held_out.rows]
        return attributes, HeldOut(rows, calibration.probabilities(held_out.margins))

    @property
    def _may_learn_a_metric(self) -> bool:
        """Whether a metric may be learnt. It would change what a fixed γ or centre means."""
        k = self.options.n_subproblems
        is_undivided = self.by_size or (np.isscalar(k) and k == 1)
        fixes_features = self.fixed.keys() & {"gamma", "feature_share"}
        is_free = self.arguments.centres is None and not fixes_features
        return self.by_paths and self.options.scale == "auto" and is_undivided and is_free

    def _prepare(self) -> tuple[Scaler, Training, DistinctRows]:
        """Return the scaler, the distinct rows with their folds, and where those came from."""
        X, _, y, sample_weights, class_weights, groups, centres, folds = self.arguments
        backend, seed = self._backend(), draw_seed(self.options.random_state)
        distinct = merge_copies(X, y, sample_weights, folds.of_rows if folds else groups)
        X, y = X[distinct.rows], y[distinct.rows]
        fold = class_folds(y, _N_FOLDS, seed, distinct.groups) if folds is None else distinct.groups
        if not fold.any():
            if groups is not None and (self.tuned or self.options.probability):
                raise InputError("groups has only one value, so no rows are left to validate on.")
            fold = np.arange(len(y)) % _N_FOLDS

        n_threads = thread_count(self.options.n_jobs)
        scaler = fit_scaler(
            X, self.options.scale, ranks=self._may_learn_a_metric, n_threads=n_threads
        )
        scaled = transform_in_threads(scaler, X, n_threads)
        if centres is not None and centres.shape[1] != scaled.shape[1]:
            raise ValueError(f"centres must have {scaled.shape[1]} columns, as the scaled X has.")
        weights, unscaled = distinct.weights * class_weights[y], partial(scaler.filled, X)
        data = Training(scaled, y, len(class_weights), weights, fold, backend, seed, unscaled)
        return scaler, data, distinct

    def _search_options(self) -> tuple[str, Search]:
        """Return the metric that the model is for, and the options of the search."""
        metric, n_trials = self.options.metric, self.options.n_trials
        is_rare = Target.of(self.data.y).is_rare.any()  # Copies of a row add nothing to rank by.
        if metric == "auto":
            metric = "ranking" if is_rare else "accuracy"
        # With a rare class, macro-F1 is best served by tuning for ranking, and then the threshold.
        by_ranking = metric == "macro_f1" and self.tuned and is_rare and self.data.n_classes == 2
        if n_trials == "auto":
            n_trials = _TPE_TRIALS_AFTER_PATHS if self.by_paths else _TPE_TRIALS
        gamma, seconds = default_gamma(self.data.X), self.options.time_budget
        return metric, Search(
            "ranking" if by_ranking else metric, self.fixed, gamma, n_trials, seconds
        )

    def _backend(self) -> Backend:
        """Return the solvers, or raise InputError if they cannot solve what was asked for."""
        options, arguments = self.options, self.arguments
        max_iter = None if isinstance(options.max_iter, str) else options.max_iter
        backend = choose_backend(options.backend, options.device, max_iter, len(arguments.y))
        for name, known in (("kernel", backend.kernels), ("loss", backend.losses)):
            if self.fixed.get(name, known[0]) not in known:
                raise InputError(
                    f"backend={options.backend!r} has no {name}={self.fixed[name]!r}. "
                    "Use backend='native'."
                )
        weights = arguments.sample_weights * arguments.class_weights[arguments.y]
        if options.backend == "thundersvm" and (weights % 1).any():
            raise InputError(
                "ThunderSVM takes only whole numbers as weights. Use backend='native'."
            )
        return replace(backend, tolerance=_TOLERANCE_AFTER_PATHS) if self.by_paths else backend

    def _start(self) -> Setting:
        """Return the setting that is used untuned, and that a search starts from."""
        kernel = self.fixed.get("kernel", "rbf")
        # The squared hinge keeps learning from the rows beyond the boundary, so it ranks better.
        squared = self.by_paths or (self.search.metric == "ranking" and self.tuned)
        has_squared = "squared_hinge" in self.data.backend.losses
        loss = "squared_hinge" if squared and has_squared else "hinge"
        gamma = gamma_for(kernel, self.search.default_gamma)
        return replace(Setting(kernel, _DEFAULT_C, gamma, loss=loss), **self.fixed)

    def _plan(self) -> tuple[Plan, _Margins | None]:
        """Return the subproblems with their settings, and out-of-fold margins if any are known."""
        options, start, tuner = self.options, self._start(), self._tuner()
        layouts = partial(
            candidate_layouts,
            n_subproblems=options.n_subproblems,
            overlap=options.overlap,
            centres=self.arguments.centres,
            tuned=self.tuned,
        )
        if not self.tuned:
            return Plan.alike(layouts(self.data)[0], Outcome(start)), None
        if not self.by_paths:
            choices = layouts(self.data)
            return tuner.divide(tuner.shared_by_tpe(start, choices[0]), choices), None

        shared, held_out = self._shared_by_paths(start)
        if self.by_size:
            return Plan.alike(layout_by_size(self.data, options.overlap), shared), held_out
        plan = tuner.divide(shared, layouts(self.data))
        return plan, held_out if len(plan.partition) == 1 else None

    def _shared_by_paths(self, start: Setting) -> tuple[Outcome, _Margins | None]:
        """Run the default search, and store a learnt distance metric if it validates better."""
        n_threads = thread_count(self.options.n_jobs)
        paths = PathSearch(self.search, n_threads, self.progress.update)
        trials = Trials(Subproblem.whole(self.data), self.search.metric)
        if self._may_learn_a_metric and can_learn_from(self.data.X):
            shared, projection, by_fold = paths.run_with_metrics(trials, start)
            self.scaler = replace(self.scaler, projection=projection)
            self.data = replace(
                self.data, X=project(self.data.X, projection), features_without=by_fold
            )
        else:
            shared = paths.run(trials, start)
        if shared.margins is None:
            return shared, None
        return shared, _Margins(
            trials.rows, trials.scorer.truth, trials.scorer.weights, shared.margins
        )

    def _train(self, plan: Plan) -> list[Machine]:
        parts = Subproblem.each(self.data, plan.partition)
        jobs = [
            FitJob(part, outcome.setting)
            for part, outcome in zip(parts, plan.outcomes, strict=True)
        ]
        return train_svms(jobs, self.options.n_jobs, self.progress.update)

    def _tuner(self) -> Tuner:
        return Tuner(self.data, self.search, self.options.n_jobs, self.progress)

    def _calibrate(self, held_out: _Margins) -> tuple[Calibration, float]:
        """Return the calibration, and the margin above which the second of two classes wins."""
        _, truth, weights, margins = held_out
        # Class weights move the boundary. Probabilities must keep the classes' real shares.
        weights = weights / self.arguments.class_weights[truth]
        calibration = fit_calibration(margins, truth, weights)
        if not calibration.intercept or self.options.class_weight is not None:
            return calibration, 0.0
        if self.metric == "macro_f1" and has_signal(truth == 1, margins[:, 1]):
            probabilities = calibration.probabilities(margins)
            return calibration, best_macro_f1_threshold(margins[:, 1], probabilities, weights)
        return calibration, even_odds_threshold(calibration)

    def _table(self, plan: Plan, machines: list[Machine]) -> pd.DataFrame:
        """Return `subproblems_`. Its counts include the copies that were merged."""
        columns = plan.partition.members, plan.partition.overlap_rows, plan.outcomes, machines
        return pd.DataFrame(
            {
                "rows": int(self.distinct.copies[members].sum()),
                "overlap_rows": int(self.distinct.copies[overlap].sum()),
                "classes": len(machine.dual.classes),
                **outcome.setting.described(),
                "support_vectors": len(machine.dual.support),
                "validation_loss": outcome.loss,
                "trials": outcome.n_trials,
                "backend": machine.backend,
            }
            for members, overlap, outcome, machine in zip(*columns, strict=True)
        )
