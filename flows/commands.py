"""Running DVC through its command line, one flow at a time, and stopping all that it starts."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from flows import STATE, lock_files

_THREAD_LIMITS = ("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_GRACE_SECONDS = 5
_NOTICE_SECONDS = 1
# DVC can wait for the project's lock, but never for a path's.
_DVC = ("-m", "dvc", "--wait-for-lock")
_BLOCKER = re.compile(r"\s+\(PID (\d+)\): ")
_TRACEBACK = "Traceback (most recent call last)"
# DVC's advice after every stage, which would bury what the stage itself says.
_CHATTER = re.compile(
    r"\s*$|> |To track the changes|To enable auto|\s+(git add|dvc config)|Use `dvc push`"
    r"|(Updating|Generating) lock file|Data and pipelines are up to date|Having any troubles"
)

# The system frees it when its holder dies, and one process may take it twice.
_LOCK = FileLock(STATE / "workspace.lock", thread_local=False)
_running: set[subprocess.Popen[str]] = set()
_ended = threading.Event()


class FailedError(Exception):
    """A stage or a point failed. Its own output has said why."""


class StoppedError(Exception):
    """A command was cut short or never started, because its run has been stopped."""


@contextmanager
def workspace_turn(say: Callable[[str], object]) -> Iterator[None]:
    """Wait until no other flow or DVC is at work in this workspace, and keep other flows out."""
    STATE.mkdir(exist_ok=True)
    _ended.clear()
    try:
        _LOCK.acquire(blocking=False)
    except Timeout:
        say("Another run is at work in this workspace. Waiting for it to end.")
        _LOCK.acquire(poll_interval=0.5)
    try:
        _wait_for_dvc(lock_files.path_holders(), say)
        lock_files.set_aside_if_damaged(say)
        yield
    finally:
        _LOCK.release()


def run_python(
    *words: str, on_line: Callable[[str], object], cores: int | None = None, folder: Path = Path()
) -> int:
    """Run this environment's Python, pass each line of its output on, and return its exit code."""
    raise_if_stopped()
    # Stages call `python`, which must be this one even if the environment is not activated.
    variables = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    variables |= {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
    variables |= dict.fromkeys(_THREAD_LIMITS if cores else (), str(cores))
    if (mirror := os.environ.get("SKEWFIT_MIRROR")) and Path(mirror).is_dir():
        variables["SKEWFIT_MIRROR"] = str(Path(mirror).absolute())
    with subprocess.Popen(
        [sys.executable, *words],
        cwd=folder,
        env=os.environ | variables,
        stdin=subprocess.PIPE,  # Its end tells the child that this process has died.
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        _running.add(process)
        try:
            raise_if_stopped()  # A stop that came just now has not seen this process.
            for line in process.stdout or ():
                if _TRACEBACK in line:  # So Python answers Ctrl-C while it is still importing.
                    raise_if_stopped(_NOTICE_SECONDS)
                on_line(line.rstrip())
            if code := process.wait():
                raise_if_stopped(_NOTICE_SECONDS)
            return code
        finally:
            _stop(process)


@contextmanager
def supervised() -> Iterator[None]:
    """Stop every process that a task started when the block ends, and let no retry start one."""
    try:
        yield
    finally:
        _ended.set()
        _stop(*_running.copy())


def raise_if_stopped(within: float = 0) -> None:
    """Raise StoppedError if the run has ended, or ends within some seconds.

    Ctrl-C reaches every process at once, so a child may react to it before the run does.
    """
    if _ended.wait(within):
        raise StoppedError


def repro(*words: str, on_line: Callable[[str], object], cores: int) -> int:
    """Run `dvc repro` on some cores, and return its exit code."""
    return _dvc("repro", *words, on_line=on_line, cores=cores)


def ran_a_stage(line: str) -> bool:
    """Return whether a line of DVC's output says that it ran a stage's command."""
    return line.startswith("Running stage")


def is_worth_logging(line: str) -> bool:
    """Return whether a line of DVC's output is more than its routine advice."""
    return not _CHATTER.match(line)


def graph() -> dict[str, set[str]]:
    """Return each stage, with the stages that it waits for."""
    upstream: dict[str, set[str]] = {}
    for line in _ask("dag", "--dot").splitlines():
        if names := re.findall(r'"([^"]+)"', line):
            upstream.setdefault(names[0], set())
            upstream.setdefault(names[-1], set()).update(names[:-1])
    return upstream


def stale_stages(targets: Sequence[str]) -> set[str] | None:
    """Return what is stale of all that some stages need. More may be so when that has run.

    It is None if DVC cannot tell, as when a stage depends on a link to a file that is missing.
    """
    with suppress(FailedError):
        return set(json.loads(_ask("status", "--json", "--with-deps", *targets).splitlines()[-1]))
    return None


def add_to_cache(path: Path) -> None:
    """Have DVC track a folder, or a new part of one that it tracks, and leave the files as is."""
    _ask("add", "--no-relink", str(path))


def cache_folder() -> Path:
    return Path(_ask("cache", "dir").splitlines()[-1])


def _ask(*words: str) -> str:
    lines: list[str] = []
    if _dvc(*words, on_line=lines.append):
        raise FailedError(f"`dvc {' '.join(words)}` failed: {' '.join(lines).strip()}")
    return "\n".join(lines)


def _dvc(*words: str, on_line: Callable[[str], object], cores: int | None = None) -> int:
    """Run DVC and return its exit code. If another DVC holds a path, run again after that one."""
    blockers: set[str] = set()
    waited_for: set[str] = set()

    def read(line: str) -> None:
        if blocker := _BLOCKER.match(line):
            blockers.add(blocker[1])
        on_line(line)

    while (code := run_python(*_DVC, *words, on_line=read, cores=cores)) and blockers > waited_for:
        _wait_for_dvc(blockers - waited_for, on_line)
        waited_for |= blockers
    return code


def _wait_for_dvc(pids: set[str], say: Callable[[str], object]) -> None:
    for pid in filter(_is_dvc, pids):
        say(f"Another DVC command, process {pid}, is at work here. Waiting for it to end.")
        while _is_dvc(pid):
            time.sleep(0.5)
            raise_if_stopped()


def _is_dvc(pid: str) -> bool:
    """Return whether a process is DVC. After a power cut, another may have a holder's number."""
    with suppress(psutil.Error):
        return any("dvc" in Path(word).parts[-2:] for word in psutil.Process(int(pid)).cmdline())
    return False


def _stop(*processes: subprocess.Popen[str]) -> None:
    """Stop processes with their descendants, since DVC would leave its stage running.

    After Ctrl-C, DVC is already rewriting its lock files, so it first gets time to end by itself.
    """
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
        if process.poll() is None:
            from skewfit.cluster import terminate_family  # It loads NumPy, unlike --help.

            terminate_family(process.pid)
        _running.discard(process)
