"""SMO in Triton, with one thread block for each dual problem.

smo.py states the problem and the steps. Here a block keeps one problem's working set in registers,
and reads kernel rows from a matrix that problems can share. It solves for the change of β in
float32. β and the residuals stay in float64, so rounding errors do not accumulate over launches.
"""

from typing import TYPE_CHECKING

import torch
import triton
import triton.language as tl
from torch import Tensor

if TYPE_CHECKING:
    from skewfit.svm.backends.dual_problems import DualProblems

_MIN_CURVATURE = tl.constexpr(1e-9)
_COLUMN_TILE = tl.constexpr(128)
_ROW_TILE = tl.constexpr(32)
_MIN_BLOCK_SIZE = 256
_ROWS_PER_WARP = 256


def optimize_working_sets(
    problems: "DualProblems", working_sets: Tensor, tolerances: Tensor, step_limits: Tensor
) -> None:
    """Take SMO steps on each problem's working set, and update `problems` in place.

    `working_sets` has a row of distinct column indices for each problem. A problem stops when the
    KKT violation in its working set is below its tolerance, or at its step limit.
    """
    n_problems, set_size = working_sets.shape
    n_columns = problems.beta.shape[1]
    # Powers of four limit the number of variants that Triton compiles.
    block_size = _MIN_BLOCK_SIZE
    while block_size < set_size:
        block_size *= 4
    set_rows = problems.rows.gather(1, working_sets)
    changed_rows = torch.empty_like(set_rows)
    changes = problems.beta.new_empty(working_sets.shape)
    change_counts = torch.empty_like(problems.step_counts)
    matrices = (problems.kernel_values, problems.matrix_offsets, problems.matrix_strides)
    with torch.cuda.device_of(working_sets):
        run_smo[(n_problems,)](
            *matrices, working_sets, set_rows, problems.lower, problems.upper, problems.ridge,
            problems.beta, problems.residuals, problems.step_counts, tolerances, step_limits,
            changed_rows, changes, change_counts, n_columns, set_size,
            BLOCK_SIZE=block_size, num_warps=block_size // _ROWS_PER_WARP,
        )  # fmt: skip
        update_residuals[(n_problems, triton.cdiv(n_columns, _COLUMN_TILE.value))](
            *matrices, problems.rows, problems.residuals, changed_rows, changes, change_counts,
            n_columns, set_size,
        )  # fmt: skip


@triton.jit
def _find_near_maximum(values: tl.tensor, lane: tl.tensor, BLOCK_SIZE: tl.constexpr) -> tl.tensor:
    """Return the lane of the maximum, within a relative error of BLOCK_SIZE / 2²³.

    The lane replaces the value's lowest bits, so that one integer reduction is enough.
    """
    bits = values.to(tl.int32, bitcast=True)
    ordered_bits = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return tl.max((ordered_bits & -BLOCK_SIZE) | lane) & (BLOCK_SIZE - 1)


@triton.jit(do_not_specialize=["n_columns", "set_size"])
def run_smo(
    kernel_values_ptr: tl.tensor,
    matrix_offsets_ptr: tl.tensor,
    matrix_strides_ptr: tl.tensor,
    working_sets_ptr: tl.tensor,
    set_rows_ptr: tl.tensor,
    lower_ptr: tl.tensor,
    upper_ptr: tl.tensor,
    ridge_ptr: tl.tensor,
    beta_ptr: tl.tensor,
    residuals_ptr: tl.tensor,
    step_counts_ptr: tl.tensor,
    tolerances_ptr: tl.tensor,
    step_limits_ptr: tl.tensor,
    changed_rows_ptr: tl.tensor,
    changes_ptr: tl.tensor,
    change_counts_ptr: tl.tensor,
    n_columns: tl.tensor,
    set_size: tl.tensor,
    BLOCK_SIZE: tl.constexpr,
) -> None:
    """Optimize one problem's working set, and list the coefficients that changed."""
    problem = tl.program_id(0).to(tl.int64)
    step_limit = tl.load(step_limits_ptr + problem)
    if step_limit == 0:
        tl.store(change_counts_ptr + problem, 0)
        return

    tolerance = tl.load(tolerances_ptr + problem).to(tl.float32)
    matrix_ptr = kernel_values_ptr + tl.load(matrix_offsets_ptr + problem)
    stride = tl.load(matrix_strides_ptr + problem)
    set_rows_ptr += problem * set_size
    lane = tl.arange(0, BLOCK_SIZE)
    is_valid = lane < set_size
    rows = tl.load(set_rows_ptr + lane, is_valid, 0)
    slots = problem * n_columns + tl.load(working_sets_ptr + problem * set_size + lane, is_valid, 0)
    beta = tl.load(beta_ptr + slots, is_valid, 0.0)
    max_rise = (tl.load(upper_ptr + slots, is_valid, 0.0) - beta).to(tl.float32)
    max_fall = (beta - tl.load(lower_ptr + slots, is_valid, 0.0)).to(tl.float32)
    ridge = tl.load(ridge_ptr + slots, is_valid, 0.0).to(tl.float32)
    diagonal = tl.load(matrix_ptr + rows * (stride + 1)) + ridge
    # Only differences of residuals matter. Near the optimum, centering leaves them more digits.
    exact_residual = tl.load(residuals_ptr + slots, is_valid, 0.0)
    center = tl.max(tl.where(max_rise > 0, exact_residual, -float("inf")))
    residual = (exact_residual - center).to(tl.float32)
    change = tl.zeros((BLOCK_SIZE,), tl.float32)

    n_steps = tl.zeros((), tl.int64)
    is_running = step_limit > 0
    while is_running:
        # Row i has the highest residual among the coefficients that can rise.
        rising_residual = tl.where(max_rise > 0, residual, -float("inf"))
        i = _find_near_maximum(rising_residual, lane, BLOCK_SIZE)
        is_i = lane == i
        row_i = tl.load(set_rows_ptr + tl.minimum(i, set_size - 1))
        kernel_i = tl.load(matrix_ptr + row_i * stride + rows)
        residual_i = tl.sum(tl.where(is_i, rising_residual, 0.0))
        diagonal_i = tl.sum(tl.where(is_i, diagonal, 0.0))

        # Row j gains most by falling (second-order selection, Fan, Chen & Lin 2005).
        violation = tl.where(max_fall > 0, tl.maximum(residual_i - residual, 0.0), 0.0)
        max_violation = tl.max(violation)
        newton_step = violation / tl.maximum(diagonal_i + diagonal - 2 * kernel_i, _MIN_CURVATURE)
        j = _find_near_maximum(violation * newton_step, lane, BLOCK_SIZE)
        is_j = lane == j
        row_j = tl.load(set_rows_ptr + tl.minimum(j, set_size - 1))
        kernel_j = tl.load(matrix_ptr + row_j * stride + rows)
        max_step = tl.where(is_i, max_rise, float("inf"))
        step = tl.min(tl.where(is_j, tl.minimum(newton_step, max_fall), max_step))

        is_violated = max_violation >= tolerance
        step = tl.where(is_violated, step, 0.0)
        move = tl.where(is_i, step, 0.0) - tl.where(is_j, step, 0.0)
        change += move
        max_rise -= move
        max_fall += move
        residual -= step * (kernel_i - kernel_j) + move * ridge
        n_steps += 1
        is_running = is_violated & (n_steps < step_limit)

    # Apply the change in float64. A coefficient that reached a bound lands on it exactly.
    slots = problem * n_columns + tl.load(working_sets_ptr + problem * set_size + lane, is_valid, 0)
    old_beta = tl.load(beta_ptr + slots, is_valid, 0.0)
    lower = tl.load(lower_ptr + slots, is_valid, 0.0)
    upper = tl.load(upper_ptr + slots, is_valid, 0.0)
    new_beta = tl.where(max_rise == 0, upper, tl.where(max_fall == 0, lower, old_beta + change))
    # The coefficient furthest from its bounds absorbs the rounding error, which keeps Σβ = 0.
    slack = tl.minimum(max_rise, max_fall)
    is_absorbing = (lane == _find_near_maximum(slack, lane, BLOCK_SIZE)) & (slack > 0)
    new_beta -= tl.where(is_absorbing, tl.sum(new_beta - old_beta), 0.0)
    new_beta = tl.minimum(tl.maximum(new_beta, lower), upper)

    exact_change = new_beta - old_beta
    is_changed = exact_change != 0
    ridge_term = tl.load(ridge_ptr + slots, is_changed, 0.0) * exact_change
    new_residual = tl.load(residuals_ptr + slots, is_changed, 0.0) - ridge_term
    tl.debug_barrier()
    tl.store(beta_ptr + slots, new_beta, is_changed)
    tl.store(residuals_ptr + slots, new_residual, is_changed)
    ranks = problem * set_size + tl.cumsum(is_changed.to(tl.int32), 0) - 1
    tl.store(changed_rows_ptr + ranks, rows, is_changed)
    tl.store(changes_ptr + ranks, exact_change, is_changed)
    tl.store(change_counts_ptr + problem, tl.sum(is_changed.to(tl.int64)))
    tl.atomic_add(step_counts_ptr + problem, n_steps, sem="relaxed")


@triton.jit(do_not_specialize=["n_columns", "set_size"])
def update_residuals(
    kernel_values_ptr: tl.tensor,
    matrix_offsets_ptr: tl.tensor,
    matrix_strides_ptr: tl.tensor,
    rows_ptr: tl.tensor,
    residuals_ptr: tl.tensor,
    changed_rows_ptr: tl.tensor,
    changes_ptr: tl.tensor,
    change_counts_ptr: tl.tensor,
    n_columns: tl.tensor,
    set_size: tl.tensor,
) -> None:
    """Subtract K times the change of β from one tile of a problem's residuals, in float64."""
    problem = tl.program_id(0).to(tl.int64)
    change_count = tl.load(change_counts_ptr + problem)
    if change_count == 0:
        return

    matrix_ptr = kernel_values_ptr + tl.load(matrix_offsets_ptr + problem)
    stride = tl.load(matrix_strides_ptr + problem)
    column = tl.program_id(1) * _COLUMN_TILE + tl.arange(0, _COLUMN_TILE)
    is_valid = column < n_columns
    slots = problem * n_columns + column
    rows = tl.load(rows_ptr + slots, is_valid, 0)
    products = tl.zeros((_ROW_TILE, _COLUMN_TILE), tl.float64)
    start = tl.zeros((), tl.int64)
    while start < change_count:
        rank = start + tl.arange(0, _ROW_TILE)
        changed_rows = tl.load(changed_rows_ptr + problem * set_size + rank, rank < change_count, 0)
        changes = tl.load(changes_ptr + problem * set_size + rank, rank < change_count, 0.0)
        tile = tl.load(matrix_ptr + changed_rows[:, None] * stride + rows[None, :])
        products += changes[:, None] * tile
        start += _ROW_TILE
    residuals = tl.load(residuals_ptr + slots, is_valid) - tl.sum(products, 0)
    tl.debug_barrier()
    tl.store(residuals_ptr + slots, residuals, is_valid)
