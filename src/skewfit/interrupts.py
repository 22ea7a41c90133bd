"""Passing Ctrl-C on to threads and compiled loops, which Python raises only in its main thread."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Result = TypeVar("Result")

_POLL_SECONDS = 0.1
_NEVER_RAISED = np.zeros(1, np.uint8)
_THREAD = threading.local()


def stop_flag() -> NDArray[np.uint8]:
    """Return an array of one byte, which becomes 1 once this thread's work is no longer wanted."""
    return getattr(_THREAD, "flag", _NEVER_RAISED)


def check_stop() -> None:
    """Raise KeyboardInterrupt if this thread's work is no longer wanted."""
    if stop_flag()[0]:
        raise KeyboardInterrupt


@contextmanager
def shared_stop() -> Iterator[Callable[[Callable[[], Any]], Any]]:
    """Yield a function by which other threads run tasks, which are stopped if the block raises.

    Inside such a task, the block shares the flag of the outermost one.
    """
    is_outermost = stop_flag() is _NEVER_RAISED
    flag = np.zeros(1, np.uint8) if is_outermost else stop_flag()

    def run(task: Callable[[], Any]) -> Any:
        _THREAD.flag = flag
        check_stop()
        return task()

    try:
        yield run
    except BaseException:
        flag |= is_outermost
        raise


def interruptibly(task: Callable[[], Result]) -> Result:
    """Run a long call into compiled code on another thread, so that Ctrl-C need not wait for it.

    Code that does not read `stop_flag` then runs on unseen, until it or the process ends.
    """
    outcome: Future[Result] = Future()

    def work() -> None:
        try:
            outcome.set_result(run(task))
        except BaseException as error:
            outcome.set_exception(error)

    with shared_stop() as run:
        threading.Thread(target=work, daemon=True).start()
        while not wait([outcome], _POLL_SECONDS).done:
            check_stop()
    check_stop()
    return outcome.result()
