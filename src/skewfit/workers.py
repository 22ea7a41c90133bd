"""Running independent fits in parallel, one thread each, in this process or through joblib."""

import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Literal

from joblib import Parallel, delayed
from joblib.parallel import ThreadingBackend, get_active_backend
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from threadpoolctl import ThreadpoolController

from skewfit.cluster import results_on
from skewfit.interrupts import check_stop, shared_stop

_THIS_PROCESS = uuid.uuid4()
# Thread limits and warning filters belong to a whole process, so a worker runs one task at a time.
_PROCESS_LOCK = threading.RLock()


@contextmanager
def single_threaded(controller: ThreadpoolController | None = None) -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread, so that `n_jobs` alone decides the parallelism.

    It also hides three of scikit-learn's warnings: that LIBSVM stopped early, which the solution
    records, and that a small sample has many classes or few distinct rows.
    """
    with (controller or _controller()).limit(limits=1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solver terminated early", ConvergenceWarning)
        warnings.filterwarnings("ignore", "Number of distinct clusters", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes", UserWarning)
        yield


def run_all(
    tasks: Sequence[Callable[[], Any]],
    sizes: Sequence[int],
    n_jobs: int | None,
    on_done: Callable[[], object] = lambda: None,
    prefer: Literal["threads", "processes"] = "threads",
) -> list[Any]:
    """Run the tasks, and return their results in order.

    The largest start first, so that none is left to run alone. Threads are the default, because
    the solvers and BLAS release the GIL and threads share the data.
    """
    order = sorted(range(len(tasks)), key=lambda index: -sizes[index])
    calls = [partial(_run, tasks[index], _THIS_PROCESS) for index in order]
    n_jobs = n_jobs if len(tasks) > 1 else 1
    backend = get_active_backend(prefer=prefer)[0]
    if isinstance(backend, ThreadingBackend):
        finished = in_threads(calls, thread_count(n_jobs))
    elif type(backend).__name__ == "DaskDistributedBackend":
        finished = _on_dask(backend, calls)
    else:
        parallel = Parallel(n_jobs, prefer=prefer, return_as="generator", batch_size=1)
        finished = parallel(delayed(call)() for call in calls)
    results = {}
    for result, index in zip(finished, order, strict=True):
        results[index] = result
        on_done()
    return [results[index] for index in range(len(tasks))]


def in_threads(tasks: Sequence[Callable[[], Any]], n_threads: int) -> Iterator[Any]:
    """Yield the tasks' results in order. It avoids joblib, whose polling adds 10 ms to a call."""
    if min(n_threads, len(tasks)) <= 1:
        for task in tasks:
            check_stop()
            yield task()
        return
    with ThreadPoolExecutor(n_threads) as pool, shared_stop() as run:
        yield from pool.map(run, tasks)


def thread_count(n_jobs: int | None) -> int:
    """Return how many threads `n_jobs` stands for on this machine, whatever joblib's back end."""
    configured = get_active_backend()[1] or 1
    return ThreadingBackend().effective_n_jobs(configured if n_jobs is None else n_jobs)


def blas_threads() -> int:
    """Return how many threads BLAS may use now, within any CPU quota of a container."""
    limits = [library["num_threads"] for library in _controller().select(user_api="blas").info()]
    return min([thread_count(-1), *limits])


def draw_seed(random_state: Any) -> int:
    """Return one seed for all the tasks of a fit, so that their order changes no result."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def _on_dask(backend: Any, tasks: Sequence[Callable[[], Any]]) -> Iterator[Any]:
    # A caller that is itself a Dask task frees its worker's thread while it waits.
    with backend.retrieval_context():
        yield from results_on(backend.client, tasks)


def _run(task: Callable[[], Any], caller: uuid.UUID) -> Any:
    """Run a task. In a worker process, first set the limits that the caller has in its own."""
    if caller == _THIS_PROCESS:
        return task()
    # The controller is new, because unpickling the task may have loaded a library.
    with _PROCESS_LOCK, single_threaded(ThreadpoolController()):
        return task()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()  # Finding the libraries takes milliseconds, so do it once.
