"""A fork server, through which the stages of one `dvc repro` import each library only once.

The first stage starts the server, which ends with DVC. For each stage, the server imports the
script and forks. The fork does the work, so no stage sees another's state. The process that DVC
started lends the fork its standard streams, and exits with its status.
"""

import gc
import hashlib
import json
import os
import runpy
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil

_STAGE = "DVC_STAGE"
_SWITCH = "SKEWFIT_FORK"
_STREAMS = (0, 1, 2)
_POLL_SECONDS = 0.02
# Slow imports that a script makes only as it runs. torch's optimisers import `_dynamo`.
_LATE_IMPORTS = {
    "stages.data": ("skewfit.loading", "sklearn.datasets"),
    "stages.multilabel.train": ("skewfit.microauc.fitting",),
    "stages.images.train": ("torch._dynamo",),
}


def hand_over(words: list[str]) -> None:
    """Have a fork run the module and arguments in `words`, and exit with its status.

    It returns if this process must do the work itself.
    """
    if not (_can_fork(words[0]) and (dvc := _dvc_process())):
        return
    address = _address(dvc)
    with suppress(OSError), socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)  # It fails if an earlier stage has started the server.
        listener.listen()
        _start_server(listener, dvc)
    with socket.socket(socket.AF_UNIX) as server:
        if server.connect_ex(address) or not _is_this_user(server):
            return
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the fork, which then ends.
        with suppress(ConnectionError):
            socket.send_fds(server, [json.dumps([os.environ[_STAGE], words]).encode()], _STREAMS)
            if status := server.recv(1):
                sys.exit(status[0])
    sys.exit("error: the process that runs the stages was stopped.")


def serve(descriptor: int, dvc_id: int) -> None:
    """Run a fork for each stage that connects to a listening socket, until DVC ends."""
    with socket.socket(fileno=descriptor) as listener:
        words = _fork_for_each_stage(listener, psutil.Process(dvc_id))
    if words:
        sys.argv = words
        sys.modules.pop(words[0], None)  # runpy warns of a module that is already imported.
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)


def _can_fork(module: str) -> bool:
    # Neither macOS's system libraries nor CUDA survive a fork.
    if sys.platform != "linux" or shutil.which("nvidia-smi") or os.environ.get(_SWITCH) == "0":
        return False
    # A script that does not end in `run_step` may do its work as it is imported.
    script = Path(*module.split(".")).with_suffix(".py")
    return script.is_file() and b'"__main__":\n    run_step(' in script.read_bytes()


def _dvc_process() -> psutil.Process | None:
    """Return the DVC that runs this stage, if one does. A shell may stand between the two."""
    with suppress(psutil.Error, KeyError):
        for parent in psutil.Process().parents():
            if parent.environ().get(_STAGE) != os.environ[_STAGE]:
                return parent
    return None


def _address(dvc: psutil.Process) -> str:
    """Return an abstract socket's name, which only stages with the same surroundings share."""
    variables = sorted((os.environ | {_STAGE: "", "SHLVL": ""}).items())
    surroundings = ascii((dvc.pid, sys.executable, Path.cwd(), variables))
    return f"\0skewfit-{hashlib.sha256(surroundings.encode()).hexdigest()}"


def _is_this_user(peer: socket.socket) -> bool:
    credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return struct.unpack("iII", credentials)[1] == os.getuid()


def _start_server(listener: socket.socket, dvc: psutil.Process) -> None:
    code = f"from stages.forking import serve; serve({listener.fileno()}, {dvc.pid})"
    variables = os.environ | {_SWITCH: "0"}  # It runs one stage at a time, so none may call it.
    subprocess.Popen([sys.executable, "-c", code], pass_fds=[listener.fileno()], env=variables)


def _fork_for_each_stage(listener: socket.socket, dvc: psutil.Process) -> list[str] | None:
    """Return a stage's words in each fork, and None in the server once the run is over."""
    with suppress(KeyboardInterrupt, ConnectionError):
        while dvc.is_running():
            if not select.select([listener], [], [], _POLL_SECONDS)[0]:
                continue
            with listener.accept()[0] as client:
                if not (words := _prepare(client)):
                    continue
                if not (fork := os.fork()):
                    return words
                on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
                status = _exit_status(psutil.Process(fork), client)
                signal.signal(signal.SIGINT, on_interrupt)
                _use_streams([os.open(os.devnull, os.O_RDWR) for _ in _STREAMS])
                client.send(bytes([status]))
    return None


def _prepare(client: socket.socket) -> list[str] | None:
    """Take on a client's streams, import what its script needs, and return its words."""
    if not _is_this_user(client):
        return None
    request, streams, *_ = socket.recv_fds(client, 2**16, len(_STREAMS))
    if not request:
        return None
    os.environ[_STAGE], words = json.loads(request)
    _use_streams(streams)
    gc.disable()  # Collections would take a fifth of the time, and find next to nothing.
    with suppress(Exception):  # The fork meets the same error, and reports it.
        for name in (words[0], *_LATE_IMPORTS.get(words[0], ())):
            import_module(name)
    gc.freeze()
    gc.enable()
    sys.stdout.flush()
    return words


def _use_streams(descriptors: list[int]) -> None:
    for descriptor, stream in zip(descriptors, _STREAMS, strict=True):
        os.dup2(descriptor, stream)
        os.close(descriptor)


def _exit_status(fork: psutil.Process, client: socket.socket) -> int:
    """Wait for a fork, and return its status as a shell would. Kill it if its client has gone."""
    while not (ended := os.waitpid(fork.pid, os.WNOHANG))[0]:
        if select.select([client], [], [], _POLL_SECONDS)[0]:
            for member in (*fork.children(recursive=True), fork):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code
