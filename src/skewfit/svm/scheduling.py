"""Running one step for many subproblems: in batches on a GPU, or as parallel tasks on CPUs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from skewfit.models.arrays import Matrix
from skewfit.models.tabular.svm import Machine
from skewfit.svm.backends import SolverTask, build_machine
from skewfit.svm.setting import Setting
from skewfit.svm.subproblem import Subproblem
from skewfit.workers import in_threads, run_all, thread_count

Result = TypeVar("Result")

_MAX_BATCH_VALUES = 2**27  # A batch's rows are copied on the host, so their size is limited.


class FitJob(NamedTuple):
    """One SVM to train, on all rows of a subproblem or without one fold."""

    part: Subproblem
    setting: Setting
    held_out_fold: int | None = None


def run_jobs(
    step: Callable[[Sequence[FitJob]], list[Result]],
    jobs: Sequence[FitJob],
    n_jobs: int | None,
    on_done: Callable[[], object],
) -> list[Result]:
    """Return the result of `step` for each job.

    With a batch solver, `step` gets many jobs in one call. Otherwise each job is a joblib task.
    """
    if not (jobs and jobs[0].part.data.backend.batch_solver):
        tasks = [partial(step, [job]) for job in jobs]
        sizes = [len(job.part.members) for job in jobs]
        return [result for (result,) in run_all(tasks, sizes, n_jobs, on_done)]
    results = []
    for batch in _split_jobs(jobs):
        for result in step(batch):
            results.append(result)
            on_done()
    return results


def train_svms(
    jobs: Sequence[FitJob], n_jobs: int | None, on_done: Callable[[], object]
) -> list[Machine]:
    """Return each job's SVM."""
    return run_jobs(partial(_train_batch, thread_count(n_jobs), len(jobs)), jobs, n_jobs, on_done)


def validate_svms(
    jobs: Sequence[FitJob], n_jobs: int | None, on_done: Callable[[], object]
) -> list[Matrix]:
    """Return the margins of each job's held-out rows."""
    return run_jobs(partial(_validate_batch, thread_count(n_jobs)), jobs, n_jobs, on_done)


def _train_batch(n_threads: int, job_count: int, jobs: Sequence[FitJob]) -> list[Machine]:
    machines = {}
    if solver := jobs[0].part.data.backend.batch_solver:
        tasks = _build_tasks(jobs, n_threads)
        with solver.open_queue([[task] for task in tasks]) as queue:
            for index, ((part, setting, _), task) in enumerate(zip(jobs, tasks, strict=True)):
                if task in queue:
                    dual = queue.get_dual(task)
                    columns = part.columns(setting)
                    machines[index] = build_machine(task.X, dual, setting, columns, solver.name)
    threads_per_job = max(n_threads // job_count, 1)
    return [
        machines.get(index) or part.train(setting, n_threads=threads_per_job)
        for index, (part, setting, _) in enumerate(jobs)
    ]


def _validate_batch(n_threads: int, jobs: Sequence[FitJob]) -> list[Matrix]:
    margins = {}
    data = jobs[0].part.data
    if solver := data.backend.batch_solver:
        tasks = _build_tasks(jobs, n_threads)
        with solver.open_queue([[task] for task in tasks]) as queue:
            for index, task in enumerate(tasks):
                if task in queue:
                    (all_margins,), _ = queue.compute_margins(task, range(1), data.n_classes)
                    margins[index] = all_margins[len(task.y) :]
    for index, (part, setting, fold) in enumerate(jobs):
        if index not in margins:
            assert fold is not None
            margins[index] = part.margins_on_fold(setting, fold)
    return [margins[index] for index in range(len(jobs))]


def _build_tasks(jobs: Sequence[FitJob], n_threads: int) -> list[SolverTask]:
    builders = [partial(part.build_task, setting, fold) for part, setting, fold in jobs]
    return list(in_threads(builders, n_threads))


def _split_jobs(jobs: Sequence[FitJob]) -> Iterator[list[FitJob]]:
    """Yield runs of jobs whose rows hold about `_MAX_BATCH_VALUES` feature values."""
    X = jobs[0].part.data.X
    value_counts = [len(job.part.members) * X.size // X.shape[0] for job in jobs]
    batch_indices = np.cumsum(value_counts) // _MAX_BATCH_VALUES
    for batch_index in np.unique(batch_indices):
        yield [jobs[index] for index in np.flatnonzero(batch_indices == batch_index).tolist()]
