"""One fit of `MicroAUCClassifier`: standardise the rows, split them, train, and calibrate."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

from skewfit.device import cuda_device, get_free_memory, resolve_device
from skewfit.errors import InputError, note
from skewfit.evaluation.calibration import (
    best_f1_threshold,
    fit_recalibration,
    fit_sigmoid,
    has_signal,
)
from skewfit.evaluation.decisions import DecisionRule
from skewfit.evaluation.folds import (
    DistinctRows,
    Split,
    Validation,
    assign_folds,
    merge_copies,
    row_hashes,
    splits_of,
)
from skewfit.evaluation.target import Target
from skewfit.microauc.descent import Descent, fit_network
from skewfit.microauc.devices import CPU, Device, on_host
from skewfit.microauc.kernel import fit_kernel
from skewfit.microauc.linear import fit_linear
from skewfit.microauc.perceptron import Layers
from skewfit.microauc.problem import Fit, Labels, Problem
from skewfit.microauc.rows import as_rows
from skewfit.models.arrays import Codes, Mask, Matrix, sparse_and_dense, squared_norms
from skewfit.models.tabular.calibration import Sigmoid
from skewfit.models.tabular.kernels import one_blas_thread
from skewfit.models.tabular.scaling import Standardiser
from skewfit.progress import progress_bar
from skewfit.scaling import fit_standardiser
from skewfit.workers import blas_threads, draw_seed

_AUTO_FOLDS = 5
_ENOUGH_ROWS, _ENOUGH_ENTRIES = 800, 500_000
_ENOUGH_RARE_ENTRIES = 400
_WORTH_A_GPU = 10**9  # Multiplications in a step.
_BYTES_PER_SCORE = 48
_BYTES_PER_SORTED_SCORE = 160
_CALIBRATION_ENTRIES = 2**24
_TF_IDF_DENSITY = 0.1


class LabelledRows(NamedTuple):
    """The rows that `fit` was given, less those of weight 0."""

    X: Any
    target: Target
    mask: Mask
    strata: Codes
    weights: Matrix
    groups: Codes | None
    splits: list[Split] | None
    """The caller's own validation splits."""
    least_splits: int
    deadline: float


def fit_attributes(options: Any, labelled: LabelledRows) -> tuple[dict[str, Any], Codes, Matrix]:
    """Return what the estimator learns by attribute, and its validation rows with their scores.

    `options` is the estimator itself.
    """
    seed = draw_seed(options.random_state)
    distinct, splits = _distinct_rows(labelled, options.cv, seed)
    X, weights = labelled.X[distinct.rows], distinct.weights / distinct.weights.mean()
    labels = Labels(labelled.mask[distinct.rows], weights if np.ptp(weights) else None)
    if splits is not None:
        least = labelled.least_splits if options.cv == "auto" else len(splits)
        splits = _usable_splits(labels.mask, splits, least)
    scaler = _fit_scaler(X, options.scale, labels.weights)
    features = as_rows(scaler.transform(X), blas_threads())
    progress = progress_bar("Fitting", None, " steps", options.verbose)
    with progress, one_blas_thread, np.errstate(all="ignore"):
        problem = Problem(
            rows=features,
            labels=labels,
            splits=splits or [],
            loss=options.loss,
            base=options.base,
            weight_decay=_unless_auto(options.weight_decay),
            max_iter=options.max_iter,
            tol=options.tol,
            device=_device_for(options, X, labels.mask.shape[1], len(splits or [])),
            seed=seed,
            progress=progress,
            deadline=labelled.deadline,
        )
        fit = _train(options, problem)
    scaler = replace(scaler, ranks=fit.ranks)
    if not fit.converged:
        message = f"Training had not converged after max_iter={options.max_iter}. Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)

    if splits:
        rows = np.concatenate([split.validation for split in splits])
        scores = np.concatenate([on_host(part) for part in fit.validation.scores])
    else:
        rows = np.arange(0, len(weights), labels.mask.size // _CALIBRATION_ENTRIES + 1)
        scores = fit.scorer.score(scaler.transform(X[rows]))
    scored = labels[rows]
    sigmoid = fit_sigmoid(scored.mask, scores, scored.weights)
    threshold, recalibration = _threshold(labelled.target, scored, scores, sigmoid), None
    if splits and labelled.target.task == "multiclass":
        # One sigmoid for each class leaves too much probability spread over the wrong ones.
        y, chances = scored.mask.argmax(axis=1), sigmoid.normalised(scores)
        recalibration = fit_recalibration(Validation(rows, y, weights[rows], chances))
    attributes = {
        "scaler_": scaler,
        "scorer_": fit.scorer,
        "sigmoid_": sigmoid,
        "rule_": DecisionRule(threshold, recalibration=recalibration),
        "n_iter_": max(fit.n_iter, 1),
        "weight_decay_": fit.weight_decay,
        "validation_score_": fit.validation.micro_auc,
    }
    return attributes, distinct.rows[rows], scores


def _distinct_rows(
    labelled: LabelledRows, cv: Any, seed: int
) -> tuple[DistinctRows, list[Split] | None]:
    """Merge the copies of each row, and return what is left with its splits, if there are any."""
    X, _, mask, strata, weights, groups, splits, *_ = labelled
    targets = np.packbits(mask, axis=1)
    if splits is not None:  # Copies merge only if every split treats them alike.
        sides = np.zeros((len(mask), len(splits), 2))
        for number, (train, validation) in enumerate(splits):
            sides[train, number, 0] = sides[validation, number, 1] = 1
        roles = row_hashes(sides.reshape(len(mask), -1)).view(np.intp)
        distinct = merge_copies(X, targets, weights, roles)
        return distinct, [
            Split(*map(np.flatnonzero, both)) for both in sides[distinct.rows].transpose(1, 2, 0)
        ]

    distinct = merge_copies(X, targets, weights, groups)
    if cv is None:
        return distinct, None
    if groups is not None and not np.ptp(groups):
        raise InputError("groups has only one value, so no rows are left to validate on.")
    n_folds = _AUTO_FOLDS if cv == "auto" else cv
    return distinct, splits_of(assign_folds(strata[distinct.rows], n_folds, seed, distinct.groups))


def _fit_scaler(X: Any, scaling: str | None, weights: Matrix | None) -> Standardiser:
    if scaling == "auto" and _is_tf_idf(X):
        scaling = None
    scaler = fit_standardiser(X, scaling)
    if scaling != "standard" or weights is None:
        return scaler
    moments = StandardScaler(with_mean=False).fit(X, sample_weight=weights)
    return replace(scaler, mean=moments.mean_, scale=moments.scale_)


def _is_tf_idf(X: Any) -> bool:
    """Return whether the rows are mostly zeros and have unit length, unless they are empty.

    Such columns are already weighted, and standardising them would undo that.
    """
    lengths = squared_norms(*sparse_and_dense(X))
    is_sparse = (X != 0).sum() < _TF_IDF_DENSITY * X.shape[0] * X.shape[1]
    return bool(is_sparse and np.allclose(lengths[lengths > 0], 1, atol=1e-3))


def _usable_splits(mask: Mask, splits: list[Split], least: int) -> list[Split]:
    """Return at least so many splits, and more if it takes more to give enough entries to score.

    A split is left out if either side lacks a positive or a negative entry. If none is left, the
    rows are too few to hold any out, and they validate themselves.
    """
    counts, rows = mask.sum(axis=1), np.arange(len(mask))
    rare_entries = min(counts.sum(), mask.size - counts.sum())
    enough_rows = min(_ENOUGH_ROWS, _ENOUGH_ENTRIES / mask.shape[1])
    share = max(enough_rows / len(mask), _ENOUGH_RARE_ENTRIES / rare_entries)
    usable = [
        split
        for split in splits
        if all(0 < counts[side].sum() < len(side) * mask.shape[1] for side in split)
    ]
    return usable[: max(math.ceil(share * len(splits)), least)] or [Split(rows, rows)]


def _device_for(options: Any, X: Any, n_labels: int, n_splits: int) -> Device:
    """Return where to train. "auto" takes a GPU only if each step is large enough to gain."""
    if not isinstance(options.model, str):
        return resolve_device(options.device)
    n_rows, width = X.shape[0], X.size / X.shape[0]
    if options.model == "kernel":
        work = n_rows * min(n_rows, options.n_landmarks) * n_labels
    elif options.model == "mlp":
        work = options.batch_size * options.n_hidden * (width + options.n_hidden + n_labels)
    else:
        work = (options.batch_size if options.recipe == "paper" else n_rows) * width * n_labels
    gpu = (work >= _WORTH_A_GPU or options.device != "auto") and cuda_device(options.device)
    if not gpu:
        return CPU
    device = resolve_device(gpu)
    if options.model == "mlp" or options.recipe == "paper":
        return device
    # On a device, L-BFGS holds every split's whole score matrix. The CPU reads it in blocks.
    is_sorted = options.loss == "pairwise" and options.base == "hinge"
    entry_bytes = _BYTES_PER_SORTED_SCORE if is_sorted else _BYTES_PER_SCORE
    required_bytes = entry_bytes * n_rows * n_labels * max(n_splits, 1)
    if required_bytes < get_free_memory(device):
        return device
    if options.device != "auto":
        note(
            f"Training needs about {required_bytes / 2**30:.1f} GiB, which is more than "
            f"device={options.device!r} has free. It runs on the CPU instead."
        )
    return CPU


def _train(options: Any, problem: Problem) -> Fit:
    model, is_papers = options.model, options.recipe == "paper"
    if model == "kernel":
        return fit_kernel(problem, _unless_auto(options.gamma), options.n_landmarks)
    if model == "linear" and not is_papers:
        return fit_linear(problem, may_rank=options.scale == "auto")

    usual_rate = 0.1 if is_papers else 0.01 if model == "mlp" else 0.003
    settings = is_papers, _unless_auto(options.learning_rate) or usual_rate, options.batch_size
    if isinstance(model, str):
        hidden = [options.n_hidden] * 2 if model == "mlp" else []
        descent = Descent(partial(Layers, hidden), *settings)
        if problem.device != CPU:
            from skewfit.microauc.stacked_perceptron import enable_stacking  # It imports torch.

            descent = enable_stacking(descent, problem, hidden)
        return fit_network(problem, descent)
    from skewfit.microauc.modules import UserNetwork  # These import torch.
    from skewfit.randomness import global_seed

    with global_seed(problem.seed, problem.device):
        return fit_network(problem, Descent(partial(UserNetwork, model), *settings))


def _threshold(target: Target, labels: Labels, scores: Matrix, sigmoid: Sigmoid) -> float:
    """Return the probability that gives the best F1 for the labels or a rare class, else 0.5."""
    mask, weights = labels.mask, labels.weights
    if target.task == "multilabel":
        return sigmoid.probability_at(best_f1_threshold(mask, scores, weights))
    has_rare_class = target.task == "binary" and target.is_rare.any()
    if not (has_rare_class and has_signal(mask[:, 0], scores[:, 0])):
        return 0.5
    if target.is_rare[1]:
        return sigmoid.probability_at(best_f1_threshold(mask, scores, weights))
    return sigmoid.probability_at(-best_f1_threshold(~mask, -scores, weights))


def _unless_auto(setting: float | str) -> float | None:
    return None if isinstance(setting, str) else float(setting)
