"""The "torch" back end: kernel matrices on a device, and batches of SVMs solved by Triton."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch

from skewfit.device import cuda_device, get_free_memory, gpu_turn, has_triton, resolve_device
from skewfit.models.arrays import Codes, Matrix
from skewfit.models.tabular.svm import Dual
from skewfit.svm.backends import SolverTask, iteration_limit
from skewfit.svm.backends.native import Native
from skewfit.svm.backends.task_batch import (
    MemoryEstimate,
    TaskBatch,
    compute_kernel_matrices,
    estimate_memory,
)
from skewfit.svm.setting import Setting

_MEMORY_FRACTION = 0.6
_MAX_HOST_MATRIX_BYTES = 2**32

# A batch is sized by the free memory, so only one thread uses the device at a time.
_DEVICE_LOCK = threading.RLock()


@dataclass(frozen=True)
class TorchSolver:
    max_iter: int | None
    requested_device: str
    name = "torch"

    @property
    def device(self) -> torch.device:
        """The device on this machine, which may be a worker that has no GPU."""
        return resolve_device(cuda_device(self.requested_device, required=False) or "cpu")

    @property
    def supports_batches(self) -> bool:
        return has_triton(self.device)

    def has_memory_for(self, y: Codes) -> bool:
        """Return whether `solve` can train on rows with the classes `y`."""
        limit = _MEMORY_FRACTION * get_free_memory(self.device)
        if not self.supports_batches:
            limit = min(limit, _MAX_HOST_MATRIX_BYTES)
        return estimate_memory(y, n_rows=len(y), n_models=1).total < limit

    def solve(
        self,
        X: Any,
        y: Codes,
        weights: Matrix,
        setting: Setting,
        tolerance: float,
        n_threads: int,
    ) -> Dual:
        """Train one SVM. Without Triton, the native solver runs on the device's kernel matrix."""
        max_iter = iteration_limit(self.max_iter, len(y))
        task = SolverTask(X, y, setting.C * weights[None], setting, tolerance, max_iter)
        with _lock_device(self.device):
            if self.supports_batches:
                return TaskBatch([task], self.device).get_dual(0)
            matrix = compute_kernel_matrices([task], self.device)[1][0].numpy(force=True)
        path = Native().path(
            matrix, y, weights[None], setting.loss, [setting.C], tolerance, max_iter, n_threads
        )
        return next(path)[0]

    @contextmanager
    def open_queue(self, groups: Sequence[Sequence[SolverTask]]) -> Iterator["TaskQueue"]:
        """Reserve the device, and yield a queue that solves `groups` in shared launches."""
        with _lock_device(self.device):
            queue = TaskQueue(groups, self.device)
            try:
                yield queue
            finally:
                queue.release_batch()


class TaskQueue:
    """Groups of tasks, divided into batches that fit the free memory.

    A batch is built when one of its results is first requested, and it replaces the previous one.
    A group is never divided, so the results of its tasks can be requested in any order.
    """

    def __init__(self, groups: Sequence[Sequence[SolverTask]], device: torch.device) -> None:
        self._device = device
        self._batches: list[list[SolverTask]] = [[]]
        self._locations: dict[SolverTask, tuple[int, int]] = {}
        self._current: tuple[int, TaskBatch] | None = None

        limit = _MEMORY_FRACTION * get_free_memory(device)
        batch_memory = MemoryEstimate()
        for group in groups:
            estimates = (estimate_memory(t.y, t.X.shape[0], len(t.costs)) for t in group)
            group_memory = reduce(MemoryEstimate.combine, estimates)
            if group_memory.total > limit or not all(task.is_solvable for task in group):
                continue
            batch_memory = batch_memory.combine(group_memory)
            if batch_memory.total > limit:
                self._batches.append([])
                batch_memory = group_memory
            for task in group:
                self._locations[task] = len(self._batches) - 1, len(self._batches[-1])
                self._batches[-1].append(task)

    def __contains__(self, task: SolverTask) -> bool:
        """Return whether the task is queued. It is not if it is unsolvable or too large."""
        return task in self._locations

    def get_dual(self, task: SolverTask) -> Dual:
        """Return the solution of a task that has one model."""
        batch, index = self._load_batch(task)
        return batch.get_dual(index)

    def compute_margins(
        self, task: SolverTask, models: range, n_classes: int
    ) -> tuple[list[Matrix], bool]:
        """Return the margins of all rows of `task.X` for each model, and whether all converged."""
        batch, index = self._load_batch(task)
        return batch.compute_margins(index, models, n_classes)

    def release_batch(self) -> None:
        self._current = None

    def _load_batch(self, task: SolverTask) -> tuple[TaskBatch, int]:
        batch_index, task_index = self._locations[task]
        if self._current is None or self._current[0] != batch_index:
            self.release_batch()
            self._current = batch_index, TaskBatch(self._batches[batch_index], self._device)
        return self._current[1], task_index


@contextmanager
def _lock_device(device: torch.device) -> Iterator[None]:
    with _DEVICE_LOCK, gpu_turn(str(device)):
        yield
