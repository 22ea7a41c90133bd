"""Turning SVM tasks into one batch of two-class problems on a device, and reading the results."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skewfit.interrupts import check_stop
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.device_kernels import (
    DeviceRows,
    compute_class_margins,
    iter_basis_blocks,
    upload_array,
)
from skewfit.models.tabular.kernels import finish
from skewfit.models.tabular.svm import Dual, expand_margins
from skewfit.svm.backends import SolverTask
from skewfit.svm.backends.dual_problems import DualProblems, build_problems

_BYTES_PER_COEFFICIENT = 16 * 8  # A problem's state, and the temporary arrays of a round.
_BLOCK_ENTRIES = 2**24


class MemoryEstimate(NamedTuple):
    """The device memory that some tasks need in one batch."""

    matrix_bytes: int = 0
    n_problems: int = 0
    max_problem_size: int = 0

    @property
    def total(self) -> int:
        return self.matrix_bytes + _BYTES_PER_COEFFICIENT * self.n_problems * self.max_problem_size

    def combine(self, other: "MemoryEstimate") -> "MemoryEstimate":
        return MemoryEstimate(
            matrix_bytes=self.matrix_bytes + other.matrix_bytes,
            n_problems=self.n_problems + other.n_problems,
            max_problem_size=max(self.max_problem_size, other.max_problem_size),
        )


def estimate_memory(y: Codes, n_rows: int, n_models: int) -> MemoryEstimate:
    """Estimate the memory of a task with the training classes `y`, and `n_rows` rows in all."""
    counts = np.bincount(y)
    return MemoryEstimate(
        matrix_bytes=4 * n_rows * len(y),
        n_problems=n_models * math.comb(int(np.count_nonzero(counts)), 2),
        max_problem_size=int(np.sort(counts)[-2:].sum()),
    )


def compute_kernel_matrices(
    tasks: Sequence[SolverTask], device: torch.device
) -> tuple[Tensor, list[Tensor]]:
    """Return a float32 buffer, and a view into it for each task: all rows × training rows."""
    shapes = [(task.X.shape[0], len(task.y)) for task in tasks]
    sizes = [math.prod(shape) for shape in shapes]
    buffer = torch.empty(sum(sizes), dtype=torch.float32, device=device)
    matrices = [part.view(shape) for part, shape in zip(buffer.split(sizes), shapes, strict=True)]

    def get_basis_key(index: int) -> tuple[int, int, bool]:
        task = tasks[index]
        return id(task.X), len(task.y), task.setting.kernel_function.is_radial

    # Kernels on the same rows share the matrix product.
    ordered = sorted(range(len(tasks)), key=get_basis_key)
    for (_, n_training, is_radial), group in groupby(ordered, key=get_basis_key):
        indices = list(group)
        rows = DeviceRows.upload(tasks[indices[0]].X, device)
        for block_rows, basis in iter_basis_blocks(rows, rows.take_first(n_training), is_radial):
            for index in indices:
                block = matrices[index][block_rows].copy_(basis)
                block.copy_(finish(tasks[index].setting.kernel_function, block, torch))
    return buffer, matrices


class _TaskLayout(NamedTuple):
    """A task's classes, and the index of its first problem. Problems go by model, then by pair."""

    classes: Codes
    class_counts: Codes
    first: Codes
    """The first class of each pair, as an index into `classes`."""
    second: Codes
    problem_start: int

    def get_problems(self, models: range) -> slice:
        n_pairs = len(self.first)
        return slice(
            self.problem_start + models.start * n_pairs, self.problem_start + models.stop * n_pairs
        )


class TaskBatch:
    """Solves all models and class pairs of some tasks together.

    Rounds run only until the requested result is ready, so a search that stops early does not
    wait for the slow fits that it no longer needs.
    """

    def __init__(self, tasks: Sequence[SolverTask], device: torch.device) -> None:
        self._layouts = []
        n_problems = 0
        for task in tasks:
            counts = np.bincount(task.y)
            classes = np.flatnonzero(counts)
            first, second = np.triu_indices(len(classes), k=1)
            self._layouts.append(_TaskLayout(classes, counts[classes], first, second, n_problems))
            n_problems += len(task.costs) * len(first)
        buffer, self._matrices = compute_kernel_matrices(tasks, device)
        self._problems = self._build_problems(tasks, buffer)
        self._is_finished = np.zeros(n_problems, bool)
        self._is_optimal = np.zeros(n_problems, bool)
        self._intercepts: Tensor | None = None

    def get_dual(self, index: int) -> Dual:
        """Return the solution of the first model of task `index`."""
        layout = self._layouts[index]
        problems = layout.get_problems(range(1))
        intercepts = self._solve(problems).numpy(force=True)
        beta = self._problems.beta[problems].numpy(force=True)
        rows = self._problems.rows[problems].numpy(force=True)

        pairs, columns = beta.nonzero()
        values = beta[pairs, columns]
        rivals = np.where(values > 0, layout.second[pairs] - 1, layout.first[pairs])
        n_rows = layout.class_counts.sum()
        coefficients = np.zeros((len(layout.classes) - 1, n_rows))
        coefficients[rivals, rows[pairs, columns]] = values
        return Dual(
            classes=layout.classes,
            support=np.arange(n_rows),
            n_support=layout.class_counts,
            coefficients=coefficients,
            intercepts=intercepts,
            converged=bool(self._is_optimal[problems].all()),
        )

    def compute_margins(
        self, index: int, models: range, n_classes: int
    ) -> tuple[list[Matrix], bool]:
        """Return all rows' margins for some models of task `index`, and whether all converged."""
        layout = self._layouts[index]
        matrix = self._matrices[index]
        problems = layout.get_problems(models)
        intercepts = self._solve(problems)
        beta = self._problems.beta[problems]
        weights = beta.new_zeros(len(beta), matrix.shape[1])
        weights.scatter_add_(1, self._problems.rows[problems].long(), beta)

        blocks = []
        for block in matrix.split(max(_BLOCK_ENTRIES // max(weights.shape), 1)):
            decisions = torch.addmm(intercepts[:, None], weights, block.double().T)
            by_model = decisions.view(len(models), -1, len(block))
            blocks.append(compute_class_margins(by_model, len(layout.classes)))
        margins = torch.cat(blocks, dim=-1).numpy(force=True)
        expanded = [expand_margins(present, layout.classes, n_classes) for present in margins]
        return expanded, bool(self._is_optimal[problems].all())

    def _solve(self, problems: slice) -> Tensor:
        """Run rounds until `problems` are finished, and return their intercepts."""
        while not self._is_finished[problems].all():
            check_stop()
            self._problems.run_round()
            status = torch.stack(self._problems.check_optimality())
            self._is_optimal, self._is_finished = status.numpy(force=True)
            self._intercepts = None
        if self._intercepts is None:
            self._intercepts = self._problems.compute_intercepts()
        return self._intercepts[problems]

    def _build_problems(self, tasks: Sequence[SolverTask], buffer: Tensor) -> DualProblems:
        """Describe each problem by a few numbers on the host, and expand them on the device."""
        tables = []
        cost_offset = 0
        for task, layout, matrix in zip(tasks, self._layouts, self._matrices, strict=True):
            n_models, n_training = task.costs.shape
            class_starts = layout.class_counts.cumsum() - layout.class_counts
            fields = np.broadcast_arrays(
                class_starts[layout.first],
                layout.class_counts[layout.first],
                class_starts[layout.second],
                layout.class_counts[layout.second],
                cost_offset + n_training * np.arange(n_models)[:, None],
                int(matrix.storage_offset()),
                n_training,
                task.setting.loss == "squared_hinge",
                task.max_iter,
            )
            tables.append(np.reshape(fields, (len(fields), -1)))
            cost_offset += task.costs.size
        table = np.hstack(tables)
        max_size = int((table[1] + table[3]).max())
        problem_counts = [part.shape[1] for part in tables]
        tolerances = np.repeat([task.tolerance for task in tasks], problem_counts)

        device = buffer.device
        device_table = upload_array(table, device)
        first_starts, first_counts, second_starts, second_counts = device_table[:4, :, None]
        cost_offsets, matrix_offsets, matrix_strides, is_squared, step_limits = device_table[4:]
        columns = torch.arange(max_size, device=device)
        is_first = columns < first_counts
        is_padding = columns >= first_counts + second_counts
        rows = columns + torch.where(is_first, first_starts, second_starts - first_counts)
        rows.masked_fill_(is_padding, 0)
        all_costs = upload_array(np.concatenate([task.costs.ravel() for task in tasks]), device)
        return build_problems(
            kernel_values=buffer,
            matrix_offsets=matrix_offsets,
            matrix_strides=matrix_strides,
            rows=rows,
            signs=2 * is_first.double() - 1,
            costs=all_costs[cost_offsets[:, None] + rows].double().masked_fill(is_padding, 0),
            is_squared=is_squared.bool(),
            tolerances=upload_array(tolerances, device),
            step_limits=step_limits,
        )
