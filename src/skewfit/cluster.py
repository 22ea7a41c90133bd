"""Sending work to a Dask cluster. It needs the `cluster` extra."""

import hashlib
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from joblib import parallel_config

from skewfit.errors import InputError, require_extra

_PATIENCE_SECONDS = 30
_CHECK_SECONDS = 1
_NUMERICAL_LIBRARIES = ("hyperopt", "numpy", "scikit-learn", "scipy", "torch")


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send joblib's tasks to a scheduler within the block. With no address they stay here."""
    if address is None:
        yield
        return
    with connect(address) as client, parallel_config("dask", client=client):
        yield


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Yield a client, once the scheduler has a worker and all of its workers run our code."""
    distributed = require_extra("distributed", "cluster")
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client, warnings.catch_warnings():
        # The scheduler holds each task's data, so that it can give the task to another worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        _require_a_worker(client)
        _require_same_code(client)
        yield client


def results_on(client: Any, tasks: Sequence[Callable[[], Any]]) -> Iterator[Any]:
    """Yield the tasks' results in order. If one fails, those that have not started are dropped.

    joblib's own back end waits for ever on a task whose worker has died.
    """
    # Each task carries its data. Scattered, that would sit on one worker and be lost with it.
    futures = [client.submit(task, pure=False, priority=-n) for n, task in enumerate(tasks)]
    try:
        for future in futures:
            yield result_of(client, future)
    finally:
        for future in futures:
            future.release()


def result_of(client: Any, future: Any) -> Any:
    """Wait for a task's result, and raise InputError once the cluster can no longer give it."""
    distributed = require_extra("distributed", "cluster")
    try:
        while not future.done():
            with suppress(TimeoutError):
                distributed.wait(future, timeout=_CHECK_SECONDS)
            if not future.done():
                _require_a_worker(client)
        return future.result()
    except distributed.KilledWorker as error:
        raise InputError(
            f"A task killed each Dask worker that ran it, last {error.last_worker.address}. "
            "It may need more memory than they have. See that worker's log."
        ) from None
    except CancelledError as error:
        raise InputError(f"The Dask scheduler has gone, or cancelled a task: {error}") from None


def fingerprint() -> str:
    """Return a digest of the library's source, and of the versions that it computes with."""
    releases = (version(name).partition("+")[0] for name in _NUMERICAL_LIBRARIES)
    digest, home = hashlib.sha256(" ".join(releases).encode()), Path(__file__).parent
    for file in sorted(home.rglob("*.py")):
        if "_workspace" not in file.relative_to(home).parts:
            digest.update(file.read_text(encoding="utf-8").encode())
    return digest.hexdigest()


def run_python(folder: str, *words: str) -> int:
    """Run a worker's Python in a folder, as a Dask task, and return its exit code.

    Dask cannot interrupt a task. So this one stops its own processes once nobody waits for it.
    If the worker dies, the process can tell by the end of its input.
    """
    if not Path(folder).is_dir():
        raise InputError(f"A Dask worker cannot see {folder}. Put it on storage that all share.")
    worker = require_extra("distributed", "cluster").get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    with subprocess.Popen([sys.executable, *words], cwd=folder, stdin=subprocess.PIPE) as process:
        while task.state != "cancelled":
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_CHECK_SECONDS)
        terminate_family(process.pid)
        return process.wait()


def terminate_family(pid: int) -> None:
    """Stop a process and all its descendants, since DVC would leave its stage running."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        for member in [parent := psutil.Process(pid), *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.terminate()


def _require_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
    except TimeoutError:
        raise InputError(
            f"The Dask scheduler at {client.scheduler.address} has no worker."
        ) from None


def _require_same_code(client: Any) -> None:
    """Refuse a worker with other code, whose results DVC would store as those of ours."""
    ours = fingerprint()
    for worker, theirs in client.run(fingerprint, on_error="return").items():
        gone = isinstance(theirs, OSError)
        if theirs != ours and not gone:
            libraries = ", ".join(_NUMERICAL_LIBRARIES)
            raise InputError(f"The Dask worker {worker} needs the same skewfit, {libraries}.")
