"""Sequential minimal optimisation (SMO) of an SVM's dual problem, compiled by numba.

With β = y·α, the problem for one pair of classes is to minimise ½ βᵀ(K + R)β − yᵀβ, such that
Σβ = 0 and each β lies in its box. The hinge has a box of C times the row's weight, and R = 0. The
squared hinge has an open box, and the ridge R = 1 / (2·C·weight). A row of weight 0 has the box
[0, 0], which is how one kernel matrix serves every fold.

The steps are LIBSVM's (Fan, Chen & Lin 2005). Their loops are in float32 and free of branches, so
that they compile to vector instructions. numba's cache follows only the file that a function is
in, so all the compiled code is here.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir

from skewfit.compiling import compiled, inner, intrinsic, is_raised

LINEAR, RBF, LAPLACE, POLY, SIGMOID = range(5)

_compiled, _inner = compiled(fastmath=True), inner(fastmath=True)
_allocating = inner(allocates=True, fastmath=True)

_ZERO = np.float32(0)
_ONE = np.float32(1)
_HUGE = np.float32(1e30)
_LEAST_CURVATURE = np.float32(1e-9)
_LEAST_EXPONENT = np.float32(-40)  # Smaller values lead to subnormal floats, which are slow.
_BLOCK = 32
_FEWEST_STEPS_BEFORE_SHRINKING = 1_000
_MOST_ACTIVE_ROWS = 4_000


class Formula(NamedTuple):
    """A kernel, in the form that compiled code can read."""

    kind: int
    gamma: float
    degree: int
    coef0: float


class Compressed(NamedTuple):
    """The arrays of a CSR or CSC matrix."""

    starts: Any
    indices: Any
    values: Any


class Source(NamedTuple):
    """Where kernel rows come from: `matrix`, or if that is empty, the features."""

    matrix: Any
    diagonal: Any
    formula: Formula
    dense: Any
    """The dense features, columns × rows."""
    by_row: Compressed
    by_column: Compressed
    squared_norms: Any
    stop: Any = None
    """Once this flag is raised, the solver returns at once, with a meaningless solution."""


class Solutions(NamedTuple):
    """One solution for each fold, in LIBSVM's layout. Each is the start of the next solve."""

    coefficients: Any
    """β, as folds × rival classes × rows."""
    outputs: Any
    """Kβ, in the same shape."""
    intercepts: Any
    """Folds × pairs."""
    converged: Any
    """Folds × pairs."""


class _Cache(NamedTuple):
    """The kernel rows of one pair of classes. The oldest makes way for a new one."""

    ranges: tuple[int, int, int]
    """Where the first class starts, its number of rows, and where the second starts."""
    rows: Any
    slot_of: Any
    row_in: Any
    next_slot: Any
    sums: Any
    basis: Any


class _Problem(NamedTuple):
    beta: Any
    low: Any
    high: Any
    residual: Any
    """y − (K + R)β, the negative gradient. It and the arrays after it are in float32."""
    ridge: Any
    diagonal: Any
    no_rise: Any
    """Huge where β is at the top of its box, and otherwise 0. `no_fall` is for the bottom."""
    no_fall: Any
    scratch: Any


@_compiled
def solve_pairs(
    source: Source,
    class_starts: Any,
    pairs: Any,
    costs: Any,
    squared: bool,
    growth: float,
    tolerance: float,
    max_iter: int,
    memory: Any,
    solutions: Solutions,
) -> None:
    """Solve some pairs of classes for every fold, and update `solutions` in place.

    The rows are sorted by class. Each row of `pairs` holds a pair's number and its two classes.
    `costs` is C times the weights, as folds × rows, and `growth` is C over the previous C.
    `memory` is float32 space for kernel rows, at least two of them.
    """
    for p in range(len(pairs)):
        pair, a, b = pairs[p, 0], pairs[p, 1], pairs[p, 2]
        start_a, start_b = class_starts[a], class_starts[b]
        n_a, n_b = class_starts[a + 1] - start_a, class_starts[b + 1] - start_b
        n = n_a + n_b
        # With two classes, a whole matrix is its own cache.
        whole, n_slots = len(source.matrix) == n, min(n, len(memory) // n)
        rows = source.matrix if whole else memory[: n_slots * n].reshape(n_slots, n)
        cache, problem = _new_cache((start_a, n_a, start_b), rows, whole), _new_problem(n)

        for fold in range(len(costs)):
            coefficients, outputs = solutions.coefficients[fold], solutions.outputs[fold]
            for t in range(n):
                row, rival, sign = (
                    (start_a + t, b - 1, 1) if t < n_a else (start_b + t - n_a, a, -1)
                )
                cost = costs[fold, row]
                limit = sign * (1e30 if squared and cost > 0 else cost)
                problem.low[t], problem.high[t] = min(limit, 0.0), max(limit, 0.0)
                problem.ridge[t] = 0.5 / cost if squared and cost > 0 else 0.0
                problem.diagonal[t] = source.diagonal[row] + problem.ridge[t]
                problem.beta[t] = coefficients[rival, row]
                problem.residual[t] = outputs[rival, row]
            _warm_start(problem, n_a, squared, growth)
            solutions.converged[fold, pair] = _solve(source, cache, problem, tolerance, max_iter)
            solutions.intercepts[fold, pair] = _intercept(problem)
            for t in range(n):
                row, rival, sign = (
                    (start_a + t, b - 1, 1) if t < n_a else (start_b + t - n_a, a, -1)
                )
                coefficients[rival, row] = beta = problem.beta[t]
                outputs[rival, row] = sign - problem.residual[t] - problem.ridge[t] * beta


@_compiled
def apply_kernel(formula: Formula, basis: Any, out: Any) -> None:
    """Fill `out` with the kernel of `basis`, which is −‖x − z‖² for a radial one and else x·z."""
    gamma, coef0 = np.float32(formula.gamma), np.float32(formula.coef0)
    if formula.kind == RBF:
        for t in range(len(out)):
            out[t] = _exp(-gamma * _max(-basis[t], _ZERO))
    elif formula.kind == LAPLACE:
        for t in range(len(out)):
            out[t] = _exp(-gamma * np.sqrt(_max(-basis[t], _ZERO)))
    elif formula.kind == SIGMOID:
        for t in range(len(out)):
            value = gamma * basis[t] + coef0
            fall = _exp(np.float32(-2) * abs(value))
            out[t] = np.copysign((_ONE - fall) / (_ONE + fall), value)
    elif formula.kind == POLY:
        for t in range(len(out)):
            out[t] = 1
        for _ in range(formula.degree):
            for t in range(len(out)):
                out[t] *= gamma * basis[t] + coef0
    else:
        for t in range(len(out)):
            out[t] = basis[t]


@intrinsic
def _max(_: Any, first: Any, second: Any) -> Any:
    """Return the larger of two float32 values. A loop that reduces by `max` does not vectorise."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        single = arguments[0].type
        larger = builder.module.declare_intrinsic(
            "llvm.maxnum", [single], ir.FunctionType(single, [single, single])
        )
        return builder.call(larger, arguments, fastmath=("fast",))

    return numba.float32(numba.float32, numba.float32), generate


@_inner
def _exp(x: Any) -> Any:
    """Return eˣ for x ≤ 0, as a power of two times a Taylor series. libm's does not vectorise."""
    x = _max(x, _LEAST_EXPONENT)
    power = np.int32(x * np.float32(1.4426950409) - np.float32(0.5))
    rest = x - np.float32(power) * np.float32(0.6931471806)
    series = np.float32(1 / 120) + rest * np.float32(1 / 720)
    series = np.float32(1 / 6) + rest * (np.float32(1 / 24) + rest * series)
    series = _ONE + rest * (_ONE + rest * (np.float32(1 / 2) + rest * series))
    return series * np.int32((power + 127) << 23).view(np.float32)


@_allocating
def _new_cache(ranges: tuple[int, int, int], rows: Any, filled: bool) -> _Cache:
    n_slots, n = rows.shape
    slot_of, row_in = np.empty(n, np.int64), np.empty(n_slots + 1, np.int64)
    for t in range(n):
        slot_of[t] = t if filled else -1
    for slot in range(n_slots):
        row_in[slot] = -1
    row_in[n_slots] = 0
    sums, basis = np.empty(n), np.empty(n, np.float32)
    return _Cache(ranges, rows, slot_of, row_in[:n_slots], row_in[n_slots:], sums, basis)


@_allocating
def _new_problem(n: int) -> _Problem:
    wide, rest = np.empty((3, n)), np.empty((6, n), np.float32)
    return _Problem(wide[0], wide[1], wide[2], rest[0], rest[1], rest[2], rest[3], rest[4], rest[5])


@_inner
def _warm_start(problem: _Problem, n_positive: int, squared: bool, growth: float) -> None:
    """Scale the last solution to suit the new C, and turn its Kβ into the residual."""
    beta, outputs = problem.beta, problem.residual
    total, curvature, n_support, n_bounded = 0.0, 0.0, 0, 0
    for t in range(len(beta)):
        total += abs(beta[t])
        curvature += beta[t] * (outputs[t] + problem.ridge[t] * beta[t])
        n_support += beta[t] != 0
        n_bounded += abs(beta[t]) * growth > 0.999999 * (problem.high[t] - problem.low[t]) > 0
    if squared:  # The best multiple of the last solution.
        scale = total / curvature if curvature > 0 else 1.0
    else:  # Support vectors at their bound mostly stay there, and the others mostly stay put.
        scale = growth if 2 * n_bounded > n_support or growth < 1 else 1.0
    for t in range(len(beta)):
        _move(problem, t, scale * beta[t])
        sign = 1.0 if t < n_positive else -1.0
        problem.residual[t] = sign - scale * outputs[t] - problem.ridge[t] * beta[t]


@_inner
def _move(problem: _Problem, t: int, beta: float) -> None:
    """Set one coefficient. Within rounding of a bound, it is put on that bound."""
    low, high, rounding = problem.low[t], problem.high[t], 1e-12 * abs(problem.beta[t] + beta)
    at_top, at_bottom = beta >= high - rounding, beta <= low + rounding
    problem.beta[t] = high if at_top else low if at_bottom else beta
    problem.no_rise[t] = _HUGE if at_top else _ZERO
    problem.no_fall[t] = _HUGE if at_bottom else _ZERO


@_allocating
def _solve(
    source: Source, cache: _Cache, problem: _Problem, tolerance: float, max_iter: int
) -> bool:
    """Solve one problem with shrinking, and return whether it converged.

    Most rows soon settle at a bound. The others are then solved as a small problem of their own,
    and a few steps on all rows either confirm its solution or bring some rows back.
    """
    n = len(problem.beta)
    left, stretch, active = (
        max_iter,
        max(n // 3, _FEWEST_STEPS_BEFORE_SHRINKING),
        np.empty(n, np.int64),
    )
    while left > 0:
        steps, converged = _descend(source, cache, problem, tolerance, min(stretch, left))
        if converged:
            return True
        left -= steps
        top, bottom = _extremes(problem)
        size: Any = np.int64(0)  # For a literal 0, numba would compile its callees twice.
        for t in range(n):
            residual, active[size] = problem.residual[t], t
            size += residual - problem.no_rise[t] > bottom or residual + problem.no_fall[t] < top
        if size > min(0.4 * n, _MOST_ACTIVE_ROWS):
            continue

        small, matrix = _new_problem(size), np.empty((size, size), np.float32)
        for s in range(size):
            t = active[s]
            small.low[s], small.high[s] = problem.low[t], problem.high[t]
            small.ridge[s], small.diagonal[s] = problem.ridge[t], problem.diagonal[t]
            small.beta[s], small.residual[s] = problem.beta[t], problem.residual[t]
            _move(small, s, problem.beta[t])
            row = cache.rows[_slot(source, cache, t, t)]
            for other in range(size):
                matrix[s, other] = row[np.uint64(active[other])]
        gathered = _new_cache(cache.ranges, matrix, size > 0)
        left -= _descend(source, gathered, small, max(tolerance, (top - bottom) / 20), left)[0]
        for s in range(size):
            t = active[s]
            change = np.float32(small.beta[s] - problem.beta[t])
            if change != 0:
                row, residuals = cache.rows[_slot(source, cache, t, t)], problem.residual
                for other in range(n):
                    residuals[other] -= change * row[other]
                _move(problem, t, small.beta[s])
        for s in range(size):  # These gathered less rounding than the sums above.
            problem.residual[active[s]] = small.residual[s]
        stretch = size // 4 + 10
    return False


@_inner
def _descend(
    source: Source, cache: _Cache, problem: _Problem, tolerance: float, max_steps: int
) -> tuple[int, bool]:
    """Take SMO steps. Return their number, and whether the optimality conditions now hold."""
    residual, diagonal, scratch = problem.residual, problem.diagonal, problem.scratch
    no_rise, no_fall, n = problem.no_rise, problem.no_fall, len(problem.beta)
    top = -_HUGE
    for t in range(n):
        scratch[t] = value = residual[t] - no_rise[t]
        top = _max(top, value)

    for step in range(max_steps):
        if top < -_HUGE / 2 or is_raised(source.stop):
            return step, True
        # The row that most wants to rise, and then the partner that gains most by falling.
        i = _position(scratch, top)
        slot = cache.slot_of[i] if cache.slot_of[i] >= 0 else _slot(source, cache, i, i)
        row_i, diagonal_i = cache.rows[slot], diagonal[i]
        gap, best = _ZERO, _ZERO
        for t in range(n):
            slope = _max(top - residual[t] - no_fall[t], _ZERO)
            curvature = _max(diagonal_i + diagonal[t] - row_i[t] - row_i[t], _LEAST_CURVATURE)
            scratch[t] = gain = slope * slope / curvature
            gap, best = _max(gap, slope), _max(best, gain)
        if gap < tolerance:
            return step, True
        j = _position(scratch, best)
        slot = cache.slot_of[j] if cache.slot_of[j] >= 0 else _slot(source, cache, j, i)
        row_j = cache.rows[slot]

        curvature = _max(diagonal_i + diagonal[j] - row_i[j] - row_i[j], _LEAST_CURVATURE)
        room = min(problem.high[i] - problem.beta[i], problem.beta[j] - problem.low[j])
        size = min(np.float64((top - residual[j]) / curvature), room)
        _move(problem, i, problem.beta[i] + size)
        _move(problem, j, problem.beta[j] - size)
        change, top = np.float32(size), -_HUGE
        residual[i] -= change * problem.ridge[i]
        residual[j] += change * problem.ridge[j]
        for t in range(n):
            residual[t] = value = residual[t] - change * (row_i[t] - row_j[t])
            scratch[t] = value = value - no_rise[t]
            top = _max(top, value)
    return max_steps, False


@_inner
def _position(values: Any, largest: Any) -> int:
    """Return the last place of the largest value, as LIBSVM does.

    An arg-max in one pass would not vectorise, but a test of a whole block does.
    """
    end = len(values)
    while end > _BLOCK:
        found = False
        for t in range(_BLOCK):
            found |= values[np.uint64(end - _BLOCK + t)] >= largest
        if found:
            break
        end -= _BLOCK
    while end > 1 and values[end - 1] < largest:
        end -= 1
    return end - 1


@_inner
def _extremes(problem: _Problem) -> tuple[Any, Any]:
    """Return the highest residual that can rise, and the lowest that can fall."""
    top, depth = -_HUGE, -_HUGE
    for t in range(len(problem.beta)):
        top = _max(top, problem.residual[t] - problem.no_rise[t])
        depth = _max(depth, -problem.residual[t] - problem.no_fall[t])
    return top, -depth


@_inner
def _intercept(problem: _Problem) -> float:
    """Return the mean residual of the rows inside their boxes, or else the middle of its range."""
    total, count = 0.0, 0
    for t in range(len(problem.beta)):
        if problem.low[t] < problem.beta[t] < problem.high[t]:
            total, count = total + problem.residual[t], count + 1
    if count:
        return total / count
    top, bottom = _extremes(problem)
    has_top, has_bottom = top > -_HUGE / 2, bottom < _HUGE / 2
    # A fold may lack one of the classes, and then the other one wins.
    return (top + bottom) / 2 if has_top and has_bottom else 1.0 * has_top - 1.0 * has_bottom


@_inner
def _slot(source: Source, cache: _Cache, t: int, in_use: int) -> int:
    """Return where the cache has the kernel row of t, computing it if need be. `in_use` stays."""
    if cache.slot_of[t] < 0:
        slot = cache.next_slot[0] % len(cache.rows)
        if cache.row_in[slot] == in_use:
            slot = (slot + 1) % len(cache.rows)
        if cache.row_in[slot] >= 0:
            cache.slot_of[cache.row_in[slot]] = -1
        cache.slot_of[t], cache.row_in[slot], cache.next_slot[0] = slot, t, slot + 1
        start_a, n_a, start_b = cache.ranges
        row = start_a + t if t < n_a else start_b + t - n_a
        _fill(source, row, start_a, cache, cache.rows[slot][:n_a])
        _fill(source, row, start_b, cache, cache.rows[slot][n_a:])
    return cache.slot_of[t]


@_inner
def _fill(source: Source, row: int, start: int, cache: _Cache, out: Any) -> None:
    """Fill `out` with the kernel between one row and those from `start` on."""
    n, stop = len(out), start + len(out)
    if is_raised(source.stop):
        return
    if len(source.matrix):
        stored = source.matrix[row][start:stop]
        for t in range(n):
            out[t] = stored[t]
        return

    # The sums are in float64, because a distance is a small difference of large products.
    radial = source.formula.kind == RBF or source.formula.kind == LAPLACE
    share, norms = -0.5 if radial else 0.0, source.squared_norms[start:stop]
    own, sums, basis = source.squared_norms[row], cache.sums[:n], cache.basis[:n]
    for t in range(n):
        sums[t] = share * (norms[t] + own)
    _add_dense_products(source.dense, row, start, sums)
    by_row, by_column = source.by_row, source.by_column
    for entry in range(by_row.starts[row], by_row.starts[row + 1]):
        column, value = by_row.indices[entry], by_row.values[entry]
        for other in range(by_column.starts[column], by_column.starts[column + 1]):
            position = np.uint64(by_column.indices[other] - start)  # A negative one wraps round.
            if position < np.uint64(n):
                sums[position] += value * by_column.values[other]
    factor = 2.0 if radial else 1.0
    for t in range(n):
        basis[t] = factor * sums[t]
    apply_kernel(source.formula, basis, out)


@_inner
def _add_dense_products(dense: Any, row: int, start: int, sums: Any) -> None:
    """Add one row's products with those from `start` on, four non-zero columns at a time."""
    column: Any = np.int64(0)
    stop, last = start + len(sums), len(dense) - 1
    while column <= last:
        a, x_a = _next_non_zero(dense, row, column)
        b, x_b = _next_non_zero(dense, row, a + 1)
        c, x_c = _next_non_zero(dense, row, b + 1)
        d, x_d = _next_non_zero(dense, row, c + 1)
        z_a, z_b = dense[min(a, last)][start:stop], dense[min(b, last)][start:stop]
        z_c, z_d = dense[min(c, last)][start:stop], dense[min(d, last)][start:stop]
        for t in range(len(sums)):
            sums[t] += x_a * z_a[t] + x_b * z_b[t] + x_c * z_c[t] + x_d * z_d[t]
        column = d + 1


@_inner
def _next_non_zero(dense: Any, row: int, column: int) -> tuple[int, float]:
    while column < len(dense) and dense[column, row] == 0:
        column += 1
    return column, np.float64(dense[column, row]) if column < len(dense) else 0.0
