"""The kernel model of Section 5: a linear model in the space of a radial kernel.

With every training row as a landmark the model is exact, by the representer theorem. With fewer it
is Nyström's approximation, whose features span the kernel's functions at the landmarks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skewfit.evaluation.folds import Split
from skewfit.microauc.devices import Array, library, like, on_host, placed, product, zeros
from skewfit.microauc.lbfgs import flat_dot
from skewfit.microauc.linear import PathChoice, refit, search_path
from skewfit.microauc.problem import Fit, Problem
from skewfit.microauc.rows import DenseRows, Rows, SparseRows
from skewfit.microauc.spaces import FeatureSpace, RowSpace, Space, Spectrum
from skewfit.models.arrays import Codes
from skewfit.models.tabular.kernels import Kernel, finish
from skewfit.models.tabular.scorers import KernelScorer
from skewfit.scaling import fit_ranks

_BLOCK_ROWS = 4096
_SMALLEST_EIGENVALUE = 1e-7  # Relative to the largest. Below it, float32 features are noise.
_FIRST_GAMMA = 1.5  # Over the typical distance between rows.
_GAMMA_RATIO = 2.5
_GAMMA_STEPS = 3
_FEWEST_RARE_ENTRIES = 50  # On each side of a split, for the landmarks alone to choose the width.
_WORTHWHILE_GAIN = 5e-4

Expansion = Callable[[Array], tuple[Array, Array]]
"""It turns a point of a space into the landmarks' coefficients and the bias."""


@dataclass(frozen=True)
class _Candidate:
    """One kernel, with its space and the weight decay that suited it best."""

    kernel: Kernel
    space: Space
    expand: Expansion
    choice: PathChoice


def fit_kernel(problem: Problem, gamma: float | None, n_landmarks: int) -> Fit:
    """Fit a Gaussian kernel model with the given γ, or else a Laplace one of the best width.

    The Laplace kernel also sees the ranks of dense columns, which no heavy tail can distort.
    """
    ranks = None
    if gamma is None and isinstance(problem.rows, DenseRows):
        ranks = fit_ranks(values := problem.rows.values)
        problem = replace(problem, rows=DenseRows(ranks.beside(values), problem.rows.n_threads))
    drawn = _draw_landmarks(problem, n_landmarks)
    host_landmarks = problem.rows[drawn]
    problem = replace(problem, rows=problem.rows.to(problem.device, "float64"))
    landmarks = problem.rows[drawn]
    closeness = _closeness(landmarks, landmarks)
    closeness[np.diag_indices(len(drawn))] = 0
    attempt = partial(_try_kernel, problem, landmarks, closeness)
    if gamma is None:
        distance = (2 * float(problem.rows.squared_norms().mean())) ** 0.5 or 1.0
        # Nyström's features cost far more to build than the exact model on the landmarks does.
        sample = _on_landmarks(problem, landmarks, drawn)
        on_sample = partial(_try_kernel, sample, landmarks, closeness)
        best = _search_widths(on_sample, _FIRST_GAMMA / distance, problem)
        if sample is not problem:
            best = attempt(best.kernel, 0)
    else:
        best = attempt(Kernel("rbf", gamma, degree=0, coef0=0.0), 0)

    minimum, choice = refit(problem, best.space, best.choice), best.choice
    coefficients, bias = map(on_host, best.expand(minimum.point))
    stored = (
        host_landmarks.matrix if isinstance(host_landmarks, SparseRows) else host_landmarks.dense()
    )
    scorer = KernelScorer(stored, best.kernel.gamma, coefficients, bias, best.kernel.name, ranks)
    return Fit(scorer, choice.weight_decay, choice.validation, minimum.n_iter, minimum.converged)


def _draw_landmarks(problem: Problem, n_landmarks: int) -> Codes:
    """Draw rows without replacement, each with a chance in proportion to its weight."""
    waits = np.random.default_rng(problem.seed).exponential(size=len(problem.rows))
    if problem.labels.weights is not None:
        waits /= problem.labels.weights
    return np.sort(waits.argsort()[:n_landmarks])


def _on_landmarks(problem: Problem, landmarks: Rows, drawn: Codes) -> Problem:
    """Return the problem on the landmark rows, or the whole one if those are all or too few."""
    labels = problem.labels[drawn]
    splits = [Split(*(np.isin(drawn, side).nonzero()[0] for side in s)) for s in problem.splits]
    masks = [labels.mask[side] for split in splits for side in split]
    fewest = min((min(mask.sum(), (~mask).sum()) for mask in masks), default=0)
    if len(drawn) == len(problem.rows) or fewest < _FEWEST_RARE_ENTRIES:
        return problem
    return replace(problem, rows=landmarks, labels=labels, splits=splits)


def _search_widths(
    attempt: Callable[[Kernel, int], _Candidate], gamma: float, problem: Problem
) -> _Candidate:
    """Narrow or widen a Laplace kernel for as long as validation improves."""
    best = first = attempt(Kernel("laplace", gamma, degree=0, coef0=0.0), 0)
    for factor in (_GAMMA_RATIO, 1 / _GAMMA_RATIO) if problem.splits else ():
        for _ in range(0 if problem.is_late else _GAMMA_STEPS):
            kernel = replace(best.kernel, gamma=best.kernel.gamma * factor)
            trial = attempt(kernel, best.choice.nearby_start)
            gain = trial.choice.validation.micro_auc - best.choice.validation.micro_auc
            if gain < _WORTHWHILE_GAIN:
                break
            best = trial
        if best is not first:
            break
    return best


def _try_kernel(
    problem: Problem, landmarks: Rows, closeness: Array, kernel: Kernel, first_step: int
) -> _Candidate:
    """Build one kernel's space, and search for its weight decay from a step of the path."""
    gram = finish(kernel, 1 * closeness, library(problem.device))
    if len(landmarks) == len(problem.rows):
        space, expand = _exact_space(problem, gram)
    else:
        space, expand = _nystrom_space(problem, gram, landmarks, kernel)
    return _Candidate(kernel, space, expand, search_path(problem, space, first_step))


def _exact_space(problem: Problem, gram: Array) -> tuple[Space, Expansion]:
    means = gram.mean(0)
    gram -= means
    gram -= means[:, None] - means.mean()
    centred = placed(gram, problem.device, "float32")
    # The eigenvalues' sum is the trace, and the sum of their squares is that of the entries'.
    trace = float(gram.trace())
    power = flat_dot(gram, gram) / trace / len(gram) if trace > 0 else 1.0

    def expand(point: Array) -> tuple[Array, Array]:
        coefficients = like(means, point[0, :-1])
        coefficients -= coefficients.mean(0)
        return coefficients, point[0, -1] - means @ coefficients

    times = partial(product, centred, n_threads=problem.rows.n_threads)
    return RowSpace(problem, times, power), expand


def _nystrom_space(
    problem: Problem, gram: Array, landmarks: Rows, kernel: Kernel
) -> tuple[Space, Expansion]:
    device, n_threads = problem.device, problem.rows.n_threads
    eigenvalues, eigenvectors = library(device).linalg.eigh(gram)
    kept = eigenvalues > _SMALLEST_EIGENVALUE * eigenvalues[-1]
    projection = eigenvectors[:, kept] / eigenvalues[kept] ** 0.5
    right = placed(projection, device, "float32")
    values = zeros((len(problem.rows), right.shape[1]), device)
    for start in range(0, len(values), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block = like(
            right, finish(kernel, _closeness(problem.rows[rows], landmarks), library(device))
        )
        values[rows] = product(block, right, n_threads)
    values -= (mean := values.mean(0))
    features = DenseRows(values, n_threads)
    spectrum = Spectrum(features.column_power(), None)  # The features are about orthogonal.

    def expand(point: Array) -> tuple[Array, Array]:
        return projection @ like(projection, point[:-1]), point[-1] - mean @ point[:-1]

    return FeatureSpace(problem, features, spectrum), expand


def _closeness(rows: Rows, landmarks: Rows) -> Array:
    """Return −‖x − z‖² for each row x and landmark z."""
    closeness = 2 * rows.inner_products(landmarks)
    closeness -= rows.squared_norms()[:, None]
    closeness -= landmarks.squared_norms()
    return library(rows.device).clip(closeness, None, 0, out=closeness)
