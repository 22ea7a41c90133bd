"""The pairwise logistic loss in Triton, with static shapes and no host synchronization.

The method is that of pair_sums.py: summarize the scores as weighted points on a line, and sum over
the pairs of points by running sums. Four kernels do that for each model of a stack.

1. `accumulate_masses` spreads each score over the four grid nodes around it. A score outside the
   grid is an outlier, and becomes a point itself.
2. `collect_points` lists the occupied nodes and the outliers in ascending order.
3. `sweep_points` computes the loss, and its derivative at each point.
4. `interpolate_gradient` maps those derivatives back to the scores.

Only the trip counts of loops inside the kernels depend on the data. Masses are integers, so the
order of the atomic additions does not affect the result.
"""

import math
from functools import cache

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from skewfit.microauc import pair_sums

_CELLS_PER_UNIT = tl.constexpr(pair_sums.CELLS_PER_UNIT)
_GRID_RADIUS = tl.constexpr(1024)
_N_CELLS = tl.constexpr(2 * _GRID_RADIUS.value * pair_sums.CELLS_PER_UNIT)
_N_NODES = tl.constexpr(_N_CELLS.value + 3)
_UNDERFLOW_MARGIN = tl.constexpr(750)  # exp(−750) is 0 in float64.
_N_POWERS = tl.constexpr(16)  # The series' terms, padded to a power of two.
_LOG2_E = tl.constexpr(math.log2(math.e))
_BLOCK_SIZE = tl.constexpr(1024)
_CHUNK_SIZE = tl.constexpr(32)

# Each model has int64 counters at these offsets. All start at 0, so the lowest occupied cell is
# stored as its distance from the end of the grid.
_NEGATIVE_MASS = tl.constexpr(0)
_POSITIVE_MASS = tl.constexpr(1)
_POINT_COUNT = tl.constexpr(2)
_CELLS_TO_END = tl.constexpr(3)
_CELL_STOP = tl.constexpr(4)
_N_COUNTERS = tl.constexpr(8)

# Replicas of the mass table reduce contention between atomic additions.
_ENTRIES_PER_REPLICA = 2**17
_MAX_REPLICAS = 16


def compute_pairwise_logistic_risk(
    scores: Tensor, mask: Tensor, weights: Tensor, mass_scale: float
) -> tuple[Tensor, Tensor]:
    """Return each model's loss in float64, and its gradient with respect to `scores`.

    `scores` and `mask` have shape (n_models, n_rows, n_labels). `weights` has shape
    (n_models, n_rows), and is at most 1. A weight times `mass_scale` is an entry's integer mass.
    """
    n_models, n_rows, n_labels = scores.shape
    n_entries = n_rows * n_labels
    n_replicas = min(triton.cdiv(n_entries, _ENTRIES_PER_REPLICA), _MAX_REPLICAS)
    scores = scores.contiguous()
    mask = mask.contiguous()
    inputs = (scores, mask, weights.contiguous())
    sizes = (n_entries, n_rows)
    overlap = (
        scores.where(mask, math.inf).amin(dim=(1, 2)),
        scores.masked_fill(mask, -math.inf).amax(dim=(1, 2)),
    )

    counters = scores.new_zeros((n_models, _N_COUNTERS.value), dtype=torch.int64)
    cell_masses = counters.new_zeros((n_models, n_replicas, 2, _N_CELLS.value, 4))
    node_masses = counters.new_empty((n_models, 2, _N_NODES.value))
    # A point is identified by its node's index, or by _N_NODES plus its entry's index.
    point_ids = counters.new_empty((n_models, _N_NODES.value + n_entries))
    node_derivatives = scores.new_zeros((n_models, 2, _N_NODES.value))
    gradient = torch.empty_like(scores)
    values = scores.new_empty(n_models, dtype=torch.float64)
    series = _get_series_coefficients(scores.device)

    entry_grid = (triton.cdiv(n_entries, _BLOCK_SIZE.value), n_models)
    accumulate_masses[entry_grid](
        *inputs, *overlap, counters, cell_masses, point_ids, gradient, *sizes, n_replicas,
        mass_scale, num_warps=8,
    )  # fmt: skip
    collect_points[(n_models,)](
        scores, counters, cell_masses, node_masses, point_ids, n_entries, n_replicas, num_warps=16
    )
    sweep_points[(n_models, 2)](
        *inputs, *overlap, counters, node_masses, point_ids, series, node_derivatives, gradient,
        values, *sizes, mass_scale, num_warps=8,
    )  # fmt: skip
    interpolate_gradient[entry_grid](*inputs, *overlap, node_derivatives, gradient, *sizes)
    return values, gradient


@cache
def _get_series_coefficients(device: torch.device) -> Tensor:
    """Return the coefficients of u⁰, u¹, … in log(1 + u) and in u / (1 + u), as two rows."""
    coefficients = np.zeros((2, _N_POWERS.value))
    coefficients[:, 1 : 1 + len(pair_sums.LOG_TERMS)] = pair_sums.LOG_TERMS, pair_sums.SLOPE_TERMS
    return torch.tensor(coefficients, device=device)


@triton.jit
def _is_defined(min_positive: tl.tensor, max_negative: tl.tensor) -> tl.tensor:
    """Return whether no score is NaN, and none is infinite on the other class's side."""
    return (min_positive > -float("inf")) & (max_negative < float("inf"))


@triton.jit
def _load_entries(
    scores_ptr: tl.tensor,
    mask_ptr: tl.tensor,
    weights_ptr: tl.tensor,
    model: tl.tensor,
    entry: tl.tensor,
    is_valid: tl.tensor,
    n_entries: tl.tensor,
    n_rows: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return the score, the class and the weight of some of a model's entries."""
    score = tl.load(scores_ptr + model * n_entries + entry, is_valid, 0.0)
    is_positive = tl.load(mask_ptr + model * n_entries + entry, is_valid, 0) != 0
    row = entry // (n_entries // n_rows)
    return score, is_positive, tl.load(weights_ptr + model * n_rows + row, is_valid, 0.0)


@triton.jit
def _classify_entries(
    score: tl.tensor,
    is_positive: tl.tensor,
    weight: tl.tensor,
    min_positive: tl.tensor,
    max_negative: tl.tensor,
) -> tuple[tl.tensor, tl.tensor]:
    """Return which entries are on the grid, and which are outliers. The rest have no loss."""
    margin = tl.where(is_positive, score - max_negative, min_positive - score)
    weight = tl.where(_is_defined(min_positive, max_negative), weight, 0.0)
    has_loss = (margin < _UNDERFLOW_MARGIN) & (weight > 0)
    is_in_range = tl.abs(score) < _GRID_RADIUS
    return has_loss & is_in_range, has_loss & ~is_in_range


@triton.jit
def _locate_scores(score: tl.tensor, is_on_grid: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return each score's cell, and its offset in that cell between 0 and 1."""
    position = tl.where(is_on_grid, score, 0.0) * _CELLS_PER_UNIT
    cell_start = tl.floor(position)
    return cell_start.to(tl.int32) + _N_CELLS // 2, position - cell_start


@triton.jit
def _compute_node_weight(offset: tl.tensor, node: tl.tensor) -> tl.tensor:
    """Return the cubic Lagrange weight of `node`, where nodes 0 to 3 lie at offsets −1 to 2."""
    product = tl.where(node == 0, 1.0, offset + 1) * tl.where(node == 1, 1.0, offset)
    product *= tl.where(node == 2, 1.0, offset - 1) * tl.where(node == 3, 1.0, offset - 2)
    sixths = tl.where((node == 0) | (node == 3), 1, 3) * tl.where(node % 2 == 0, -1, 1)
    return product * sixths * (1 / 6)


@triton.jit
def _load_positions(
    model_scores_ptr: tl.tensor, point_id: tl.tensor, is_valid: tl.tensor
) -> tl.tensor:
    is_node = point_id < _N_NODES
    score = tl.load(model_scores_ptr + point_id - _N_NODES, is_valid & ~is_node, 0.0)
    node_position = (point_id - 1 - _N_CELLS // 2).to(tl.float64) * (1 / _CELLS_PER_UNIT)
    return tl.where(is_node, node_position, score.to(tl.float64))


@triton.jit(do_not_specialize=["n_entries", "n_rows", "n_replicas"])
def accumulate_masses(
    scores_ptr: tl.tensor,
    mask_ptr: tl.tensor,
    weights_ptr: tl.tensor,
    min_positive_ptr: tl.tensor,
    max_negative_ptr: tl.tensor,
    counters_ptr: tl.tensor,
    cell_masses_ptr: tl.tensor,
    point_ids_ptr: tl.tensor,
    gradient_ptr: tl.tensor,
    n_entries: tl.tensor,
    n_rows: tl.tensor,
    n_replicas: tl.tensor,
    mass_scale: tl.tensor,
) -> None:
    """Add one block of entries to the mass table, and append its outliers to the points."""
    block = tl.program_id(0).to(tl.int64)
    model = tl.program_id(1).to(tl.int64)
    counters_ptr += model * _N_COUNTERS
    entry = block * _BLOCK_SIZE + tl.arange(0, _BLOCK_SIZE)
    score, is_positive, weight = _load_entries(
        scores_ptr, mask_ptr, weights_ptr, model, entry, entry < n_entries, n_entries, n_rows
    )
    min_positive = tl.load(min_positive_ptr + model)
    max_negative = tl.load(max_negative_ptr + model)
    is_on_grid, is_outlier = _classify_entries(
        score, is_positive, weight, min_positive, max_negative
    )

    mass = weight * mass_scale
    negative_mass = tl.sum(tl.where(is_positive, 0, mass.to(tl.int64)))
    positive_mass = tl.sum(tl.where(is_positive, mass.to(tl.int64), 0))
    tl.atomic_add(counters_ptr + _NEGATIVE_MASS, negative_mass, sem="relaxed")
    tl.atomic_add(counters_ptr + _POSITIVE_MASS, positive_mass, sem="relaxed")

    cell, offset = _locate_scores(score, is_on_grid)
    cells_to_end = tl.max(tl.where(is_on_grid, -cell + _N_CELLS, 0)).to(tl.int64)
    cell_stop = tl.max(tl.where(is_on_grid, cell + 1, 0)).to(tl.int64)
    tl.atomic_max(counters_ptr + _CELLS_TO_END, cells_to_end, sem="relaxed")
    tl.atomic_max(counters_ptr + _CELL_STOP, cell_stop, sem="relaxed")

    # A cell's four masses are adjacent in memory, so their additions share one transaction.
    node = tl.arange(0, 4)[None, :]
    node_mass = (mass[:, None] * _compute_node_weight(offset[:, None], node)).to(tl.int64)
    table_ptr = cell_masses_ptr + (model * n_replicas + block % n_replicas) * (2 * _N_CELLS * 4)
    slot = tl.where(is_positive, cell + _N_CELLS, cell) * 4
    tl.atomic_add(table_ptr + slot[:, None] + node, node_mass, is_on_grid[:, None], sem="relaxed")

    one = tl.full((_BLOCK_SIZE,), 1, tl.int64)
    rank = tl.atomic_add(counters_ptr + _POINT_COUNT + 0 * one, one, is_outlier, sem="relaxed")
    point_ids_ptr += model * _N_NODES + model * n_entries
    tl.store(point_ids_ptr + rank, entry + _N_NODES, is_outlier)
    tl.store(gradient_ptr + model * n_entries + entry, 0.0, is_outlier)


@triton.jit(do_not_specialize=["n_entries", "n_replicas"])
def collect_points(
    scores_ptr: tl.tensor,
    counters_ptr: tl.tensor,
    cell_masses_ptr: tl.tensor,
    node_masses_ptr: tl.tensor,
    point_ids_ptr: tl.tensor,
    n_entries: tl.tensor,
    n_replicas: tl.tensor,
) -> None:
    """Sum each node's masses, append the occupied nodes to the points, and sort the points."""
    model = tl.program_id(0).to(tl.int64)
    counters_ptr += model * _N_COUNTERS
    node_masses_ptr += model * 2 * _N_NODES
    point_ids_ptr += model * _N_NODES + model * n_entries
    n_outliers = tl.load(counters_ptr + _POINT_COUNT)
    n_points = n_outliers

    start = -tl.load(counters_ptr + _CELLS_TO_END) + _N_CELLS
    stop = tl.load(counters_ptr + _CELL_STOP) + 3
    while start < stop:
        node = start + tl.arange(0, _BLOCK_SIZE)
        node_in_cell = tl.arange(0, 4)[None, :]
        cell = node[:, None] - node_in_cell
        is_valid = (cell >= 0) & (cell < _N_CELLS) & (node[:, None] < stop)
        negative = tl.zeros((_BLOCK_SIZE, 4), tl.int64)
        positive = tl.zeros((_BLOCK_SIZE, 4), tl.int64)
        replica = model * n_replicas
        while replica < (model + 1) * n_replicas:
            table_ptr = cell_masses_ptr + replica * (2 * _N_CELLS * 4)
            negative += tl.load(table_ptr + cell * 4 + node_in_cell, is_valid, 0)
            positive += tl.load(table_ptr + (cell + _N_CELLS) * 4 + node_in_cell, is_valid, 0)
            replica += 1
        # Lagrange weights can cancel, so a node of mass 0 may still be needed for the gradient.
        occupancy = tl.max(((negative != 0) | (positive != 0)).to(tl.int32), 1)
        is_occupied = occupancy > 0
        tl.store(node_masses_ptr + node, tl.sum(negative, 1), is_occupied)
        tl.store(node_masses_ptr + _N_NODES + node, tl.sum(positive, 1), is_occupied)
        tl.store(point_ids_ptr + n_points + tl.cumsum(occupancy, 0) - 1, node, is_occupied)
        n_points += tl.sum(occupancy)
        start += _BLOCK_SIZE

    tl.debug_barrier()
    tl.store(counters_ptr + _POINT_COUNT, n_points)
    if n_outliers > 0:
        _sort_points(scores_ptr + model * n_entries, point_ids_ptr, n_points)


@triton.jit
def _sort_points(
    model_scores_ptr: tl.tensor, point_ids_ptr: tl.tensor, n_points: tl.tensor
) -> None:
    """Sort by position and then by id, with a bitonic network (Batcher 1968) in one block."""
    run_length = tl.full((), 1, tl.int64)
    while run_length < n_points:
        # Merge pairs of sorted runs. The first pass compares mirrored ranks.
        distance = run_length
        while distance > 0:
            partner_bits = tl.where(distance == run_length, 2 * distance - 1, distance)
            start = tl.full((), 0, tl.int64)
            while start + (start & -distance) < n_points:
                pair = start + tl.arange(0, _BLOCK_SIZE)
                left = pair + (pair & -distance)
                right = left ^ partner_bits
                is_valid = right < n_points
                left_id = tl.load(point_ids_ptr + left, is_valid, 0)
                right_id = tl.load(point_ids_ptr + right, is_valid, 0)
                left_position = _load_positions(model_scores_ptr, left_id, is_valid)
                right_position = _load_positions(model_scores_ptr, right_id, is_valid)
                is_inverted = tl.where(
                    left_position == right_position,
                    left_id > right_id,
                    left_position > right_position,
                )
                tl.debug_barrier()
                tl.store(point_ids_ptr + left, right_id, is_valid & is_inverted)
                tl.store(point_ids_ptr + right, left_id, is_valid & is_inverted)
                start += _BLOCK_SIZE
            tl.debug_barrier()
            distance //= 2
        run_length *= 2


@triton.jit(do_not_specialize=["n_entries", "n_rows"])
def sweep_points(
    scores_ptr: tl.tensor,
    mask_ptr: tl.tensor,
    weights_ptr: tl.tensor,
    min_positive_ptr: tl.tensor,
    max_negative_ptr: tl.tensor,
    counters_ptr: tl.tensor,
    node_masses_ptr: tl.tensor,
    point_ids_ptr: tl.tensor,
    series_ptr: tl.tensor,
    node_derivatives_ptr: tl.tensor,
    gradient_ptr: tl.tensor,
    values_ptr: tl.tensor,
    n_entries: tl.tensor,
    n_rows: tl.tensor,
    mass_scale: tl.tensor,
) -> None:
    """Pair each point with the points before it, in ascending or in descending order.

    The leading class is the one that a perfect ranking puts first: the negatives when ascending.
    At a distance t, with u = exp(−t), a pair whose earlier point is of that class has the loss
    log(1 + u) and the derivative u / (1 + u). Otherwise it has t + log(1 + u) and 1 − u / (1 + u).
    Either sweep gives the whole loss, and the two sweeps' derivatives add up.
    """
    model = tl.program_id(0).to(tl.int64)
    is_ascending = tl.program_id(1) == 0
    dtype = scores_ptr.dtype.element_ty
    counters_ptr += model * _N_COUNTERS
    point_ids_ptr += model * _N_NODES + model * n_entries
    n_points = tl.load(counters_ptr + _POINT_COUNT)
    negative_scale = 1 / tl.maximum(tl.load(counters_ptr + _NEGATIVE_MASS), 1).to(tl.float64)
    positive_scale = 1 / tl.maximum(tl.load(counters_ptr + _POSITIVE_MASS), 1).to(tl.float64)
    power = tl.arange(0, _N_POWERS)
    log_series = tl.load(series_ptr + power)
    derivative_series = tl.load(series_ptr + _N_POWERS + power)
    lane = tl.arange(0, _CHUNK_SIZE)
    # A point is paired with itself in both sweeps, so that pair counts half in each.
    pair_weight = tl.where(lane[:, None] == lane[None, :], 0.5, lane[:, None] > lane[None, :])

    # Sums over the earlier chunks, with t measured from the last point of those chunks.
    anchor = tl.zeros((), tl.float64)
    leading_powers = tl.zeros((_N_POWERS,), tl.float64)  # Σ mass · uᵏ
    trailing_powers = tl.zeros((_N_POWERS,), tl.float64)
    trailing_mass = tl.zeros((), tl.float64)
    trailing_distance = tl.zeros((), tl.float64)  # Σ mass · t
    losses = tl.zeros((_CHUNK_SIZE,), tl.float64)

    start = tl.full((), 0, tl.int64)
    while start < n_points:
        # Lanes past the end repeat the last point, with a mass of 0.
        is_valid = start + lane < n_points
        rank = tl.minimum(start + lane, n_points - 1)
        point_id = tl.load(point_ids_ptr + tl.where(is_ascending, rank, n_points - 1 - rank))
        position = _load_positions(scores_ptr + model * n_entries, point_id, point_id >= 0)
        position = tl.where(is_ascending, position, -position)
        is_node = is_valid & (point_id < _N_NODES)
        is_outlier = is_valid & (point_id >= _N_NODES)
        entry = point_id - _N_NODES
        _, is_positive, weight = _load_entries(
            scores_ptr, mask_ptr, weights_ptr, model, entry, is_outlier, n_entries, n_rows
        )
        outlier_mass = (weight * mass_scale).to(tl.int64)
        node_slot = model * 2 * _N_NODES + point_id
        negative = tl.load(node_masses_ptr + node_slot, is_node, 0)
        positive = tl.load(node_masses_ptr + node_slot + _N_NODES, is_node, 0)
        negative_fraction = (negative + tl.where(is_positive, 0, outlier_mass)) * negative_scale
        positive_fraction = (positive + tl.where(is_positive, outlier_mass, 0)) * positive_scale
        leading = tl.where(is_ascending, negative_fraction, positive_fraction)
        trailing = tl.where(is_ascending, positive_fraction, negative_fraction)

        # Pairs inside the chunk are evaluated directly.
        distance = tl.abs(position[:, None] - position[None, :])
        u = _compute_decay(distance, dtype)
        # This form of log(1 + u) keeps its relative accuracy as u goes to 0 (Goldberg 1991).
        rounded_u = (1 + u) - 1
        log_term = u * tl.where(rounded_u == 0, 1.0, tl.log(1 + u) / rounded_u)
        sigmoid = u / (1 + u)
        earlier_leading = pair_weight * leading[None, :]
        earlier_trailing = pair_weight * trailing[None, :]
        pair_losses = trailing[:, None] * earlier_leading * log_term
        pair_losses += leading[:, None] * earlier_trailing * (log_term + distance)
        losses += tl.sum(pair_losses, 1)
        trailing_derivative = tl.sum(earlier_leading * sigmoid, 1)
        leading_derivative = tl.sum(earlier_trailing * (1 - sigmoid), 1)

        # Pairs with earlier chunks come from the running sums, which are 0 in the first chunk.
        to_anchor = tl.abs(position - anchor)
        decay = _compute_decay(to_anchor[:, None] * power[None, :], dtype)
        leading_sums = decay * leading_powers[None, :]
        trailing_sums = decay * trailing_powers[None, :]
        mixed_sums = trailing[:, None] * leading_sums + leading[:, None] * trailing_sums
        losses += tl.sum(mixed_sums * log_series[None, :], 1)
        losses += leading * (trailing_distance + trailing_mass * to_anchor)
        trailing_derivative += tl.sum(leading_sums * derivative_series[None, :], 1)
        leading_derivative += trailing_mass - tl.sum(trailing_sums * derivative_series[None, :], 1)

        # Each sum below has two terms, one from each sweep, so their order does not matter.
        unit = mass_scale * _LOG2_E
        of_negative = tl.where(is_ascending, leading_derivative, trailing_derivative)
        of_positive = tl.where(is_ascending, trailing_derivative, leading_derivative)
        of_negative = (of_negative * negative_scale * unit).to(dtype)
        of_positive = (-of_positive * positive_scale * unit).to(dtype)
        of_outlier = tl.where(is_positive, of_positive, of_negative)
        derivatives_ptr = node_derivatives_ptr + node_slot
        tl.atomic_add(derivatives_ptr, of_negative, is_node, sem="relaxed")
        tl.atomic_add(derivatives_ptr + _N_NODES, of_positive, is_node, sem="relaxed")
        outliers_ptr = gradient_ptr + model * n_entries + entry
        tl.atomic_add(outliers_ptr, of_outlier, is_outlier, sem="relaxed")

        # Move the anchor to the end of this chunk, and add the chunk to the running sums.
        next_anchor = tl.max(position)
        shift = tl.abs(next_anchor - anchor)
        anchor_decay = _compute_decay(shift * power, tl.float64)
        to_next_anchor = next_anchor - position
        decay = _compute_decay(to_next_anchor[:, None] * power[None, :], dtype)
        leading_powers = leading_powers * anchor_decay + tl.sum(leading[:, None] * decay, 0)
        trailing_powers = trailing_powers * anchor_decay + tl.sum(trailing[:, None] * decay, 0)
        trailing_distance += trailing_mass * shift + tl.sum(trailing * to_next_anchor)
        trailing_mass += tl.sum(trailing)
        anchor = next_anchor
        start += _CHUNK_SIZE

    is_defined = _is_defined(tl.load(min_positive_ptr + model), tl.load(max_negative_ptr + model))
    value = tl.where(is_defined, tl.sum(losses) * _LOG2_E, float("nan"))
    tl.store(values_ptr + model, value, is_ascending)


@triton.jit
def _compute_decay(distance: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    """Return exp(−distance) in `dtype`."""
    return tl.exp(-tl.minimum(distance, _UNDERFLOW_MARGIN).to(dtype))


@triton.jit(do_not_specialize=["n_entries", "n_rows"])
def interpolate_gradient(
    scores_ptr: tl.tensor,
    mask_ptr: tl.tensor,
    weights_ptr: tl.tensor,
    min_positive_ptr: tl.tensor,
    max_negative_ptr: tl.tensor,
    node_derivatives_ptr: tl.tensor,
    gradient_ptr: tl.tensor,
    n_entries: tl.tensor,
    n_rows: tl.tensor,
) -> None:
    """Write the gradient of one block of entries. An outlier's derivative is already there."""
    model = tl.program_id(1).to(tl.int64)
    entry = tl.program_id(0).to(tl.int64) * _BLOCK_SIZE + tl.arange(0, _BLOCK_SIZE)
    is_valid = entry < n_entries
    score, is_positive, weight = _load_entries(
        scores_ptr, mask_ptr, weights_ptr, model, entry, is_valid, n_entries, n_rows
    )
    min_positive = tl.load(min_positive_ptr + model)
    max_negative = tl.load(max_negative_ptr + model)
    is_on_grid, is_outlier = _classify_entries(
        score, is_positive, weight, min_positive, max_negative
    )

    gradient_ptr += model * n_entries + entry
    derivative = tl.load(gradient_ptr, is_outlier, 0.0)
    cell, offset = _locate_scores(score, is_on_grid)
    table_ptr = node_derivatives_ptr + (2 * model + is_positive.to(tl.int64)) * _N_NODES
    for node in tl.static_range(4):
        node_derivative = tl.load(table_ptr + cell + node, is_on_grid, 0.0)
        derivative += node_derivative * _compute_node_weight(offset, node)
    is_defined = _is_defined(min_positive, max_negative)
    tl.store(gradient_ptr, tl.where(is_defined, derivative * weight, float("nan")), is_valid)
