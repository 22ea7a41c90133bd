"""Running the HTTP application under uvicorn, in one process or several."""

import ipaddress
import os
import socket
import sys
import tempfile
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from skewfit.errors import InputError
from skewfit.serving.app import create_app

_TOKEN = "SKEWFIT_TOKEN"
_MODEL = "SKEWFIT_SERVED_MODEL"  # How a worker process learns of the file.
_MOST_CONNECTIONS = 2_000


def serve(path: Path, host: str, port: int, n_workers: int, *, needs_token: bool = True) -> None:
    """Serve a model file until the process is stopped."""
    if needs_token and not (_token() or _is_loopback(host)):
        raise InputError(
            f"Other machines could reach {host or 'every address'}. Set {_TOKEN} to a secret that "
            "clients must send, or give --no-token if something else guards the port."
        )
    # Even with workers, so that a bad file is refused before any of them starts.
    app: FastAPI | str = create_app(path, _token())
    _require_free(host, port)
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    print(f"Serving {path} at {address}. Try it at {address}/docs.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="skewfit-metrics-") as folder:
        if n_workers > 1:
            app = f"{__name__}:{worker_app.__name__}"
            os.environ.update({_MODEL: str(path), "PROMETHEUS_MULTIPROC_DIR": folder})
            os.environ.setdefault("OMP_NUM_THREADS", "1")  # The workers already share the cores.
        uvicorn.run(
            app,
            factory=n_workers > 1,
            host=host,
            port=port,
            workers=n_workers,
            limit_concurrency=_MOST_CONNECTIONS,
            access_log=False,  # A client may put anything in a path.
            ws="none",
        )


def worker_app() -> FastAPI:
    """Return the application of one of several worker processes."""
    return create_app(Path(os.environ[_MODEL]), _token())


def _token() -> str | None:
    return os.environ.get(_TOKEN, "").strip() or None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _require_free(host: str, port: int) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen there: {error.strerror}. Check --host and --port."
        ) from None
