"""Timing, peak memory, and the line that reports a ratio."""

import argparse
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return the seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def median_seconds(*rivals: Callable[[], Any], rounds: int, repeats: int = 1) -> list[float]:
    """Return each rival's median time. They take turns, so that a slow spell hits them alike."""
    for rival in rivals:
        rival()  # Compilation and first-use costs are not what is compared.
    times: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds):
        for rival, record in zip(rivals, times, strict=True):
            record.extend(timed(rival)[0] for _ in range(repeats))
    return [statistics.median(record) for record in times]


def in_fresh_process(work: Callable[[], Any]) -> tuple[Any, float]:
    """Run the work in a new process, and return its result and peak resident memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work).result()


def declining(*_: Any) -> None:
    """Stand in for a fast path, and leave all its work to the general one."""


def report(what: str, ratio: float, detail: str) -> None:
    print(f"{what}: {ratio:,.2f}×  ({detail})", flush=True)


def run_parts(*parts: Callable[[], None]) -> None:
    """Run the parts that the command line names, or else all of them."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(by_name)}")
    names = parser.parse_args().parts or list(by_name)
    if unknown := set(names) - set(by_name):
        parser.error(f"unknown part {unknown.pop()!r}")
    for name in names:
        by_name[name]()


def _with_peak(work: Callable[[], Any]) -> tuple[Any, float]:
    result = work()
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage also counts the peak of the parent process.
        return result, int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    unit = 1 if sys.platform == "darwin" else 1024
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
