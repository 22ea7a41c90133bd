"""A Prefect server on loopback, which also serves the workspace's reports.

The server is a process of its own, which ends when the one that started it does. Prefect's
temporary server would fire no schedule, and prints tracebacks as it stops. Prefect reads the
server's address on import, so it is imported only inside functions.
"""

import http.client
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from urllib.parse import quote
from urllib.request import getproxies_environment

from filelock import FileLock, Timeout

from flows import KEPT, STATE
from flows.commands import workspace_turn
from skewfit.atomic import copy_whole
from skewfit.errors import InputError
from stages.common import sha256

_HOST = "127.0.0.1"
_LOG = STATE / "server.log"
_UI_PORT = STATE / "ui.port"
_OWN_API = "SKEWFIT_OWN_API"
_START_SECONDS = 300
_STOP_SECONDS = 20
_QUEUE_SECONDS = 0.3  # For the last events to reach the queues that the server saves as it stops.
_FLUSH_SECONDS: int = 1  # Prefect rounds this down, and at zero its server would spin on a core.
_SETTINGS = {
    # A schedule that is added in the UI would otherwise show no upcoming run for a minute.
    "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": str(_FLUSH_SECONDS),
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": str(_FLUSH_SECONDS),
    # This would fail a run whose pause times out, though the UI's dialog says that it resumes.
    "PREFECT_SERVER_SERVICES_PAUSE_EXPIRATIONS_ENABLED": "false",
}


@contextmanager
def own_server(port: int) -> Iterator[str]:
    """Run the server behind the UI, and yield the UI's address."""
    _bypass_proxy()
    if _ui_is_up():
        raise InputError(f"This workspace's UI is up already, at {_address(_ui_port())}.")
    with _ui_lock():
        _UI_PORT.write_text(str(port))
        with _server(port):
            yield _address(port)


@contextmanager
def some_server() -> Iterator[None]:
    """Report to the user's own server, or to the UI's if that is up, or else to a new one."""
    _bypass_proxy()
    if os.environ.get("PREFECT_API_URL"):
        yield
    elif _ui_is_up():
        _use(_ui_port(), None)
        yield
    else:
        # Two servers should not share the database, so the turn starts before this one does.
        with workspace_turn(print), _server(0):
            try:
                yield
            finally:
                _finish_reporting()


def address_of(file: Path) -> str | None:
    """Return a served file's address in the UI, or None if the server is the user's own."""
    served = file.relative_to(STATE) if file.is_relative_to(KEPT) else file
    return quote(f"/{served.as_posix()}") if _OWN_API in os.environ else None


def link_to(words: str, file: Path) -> str:
    """Return a Markdown link to a served file, or else the words and its path."""
    return (
        f"[{words}]({address})" if (address := address_of(file)) else f"{words} `{file.absolute()}`"
    )


def kept_copy(report: Path) -> Path:
    """Return a copy of a report that no later run will change. Equal reports share one."""
    copy_whole(report, copy := KEPT / sha256(report)[:16] / report.name)
    return copy


def _bypass_proxy() -> None:
    """Keep loopback from any proxy, in this process and those that it starts."""
    proxies = getproxies_environment()
    exempt = proxies.pop("no", "")
    if proxies and exempt != "*":
        os.environ["no_proxy"] = ",".join(filter(None, [exempt, _HOST, "localhost"]))


@contextmanager
def _server(port: int) -> Iterator[None]:
    port = _free(port)
    variables = os.environ | _SETTINGS | {"PREFECT_API_URL": f"{_address(port)}/api"}
    with _LOG.open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "flows.server", str(port)],
            env=variables,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # On Ctrl-C it must outlast the runs that report to it.
        )
    try:
        _use(port, process)
        yield
    finally:
        try:
            process.communicate(timeout=_STOP_SECONDS)  # This closes its input.
        except subprocess.TimeoutExpired:
            process.kill()


def _use(port: int, process: subprocess.Popen[bytes] | None) -> None:
    """Point Prefect at a server, and wait until that answers."""
    os.environ["PREFECT_API_URL"] = os.environ[_OWN_API] = f"{_address(port)}/api"
    import_module("prefect.flow_engine")  # It is slow, so it had best overlap the wait.
    deadline = time.monotonic() + _START_SECONDS
    while not _answers(port):
        if (process and process.poll() is not None) or time.monotonic() > deadline:
            raise InputError(f"The Prefect server did not start. {_LOG.absolute()} may say why.")
        time.sleep(0.2)


def _finish_reporting() -> None:
    """Send the last logs and events. Else Prefect would try for a minute as Python exits."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()
    EventsWorker.drain_all()
    time.sleep(_QUEUE_SECONDS)


def _answers(port: int) -> bool:
    connection = http.client.HTTPConnection(_HOST, port, timeout=5)
    with suppress(OSError, http.client.HTTPException), closing(connection):
        connection.request("GET", "/api/health")
        return connection.getresponse().status == 200
    return False


def _free(port: int) -> int:
    """Return the port if it is free, or any free one for 0."""
    try:
        with socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}. Set flows.port.") from None


def _ui_lock() -> FileLock:
    STATE.mkdir(exist_ok=True)
    return FileLock(STATE / "ui.lock")


def _ui_is_up() -> bool:
    with suppress(Timeout), _ui_lock().acquire(blocking=False):
        return False
    return True


def _ui_port() -> int:
    return int(_UI_PORT.read_text())


def _address(port: int) -> str:
    return f"http://{_HOST}:{port}"


def _serve_until_input_ends(port: int) -> None:
    import uvicorn

    from flows.web import web_app

    app = web_app()
    config = uvicorn.Config(app, _HOST, port, log_level="warning", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True
        time.sleep(_STOP_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    server.run()
    os._exit(0)  # Python would take another second to unload Prefect.


if __name__ == "__main__":
    _serve_until_input_ends(int(sys.argv[1]))
