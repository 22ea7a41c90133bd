"""Time `skewfit serve` on loopback beside a FastAPI service of LightGBM, and the ONNX export.

It needs the `benchmarks` and `onnx` extras.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import psutil
from fastapi import FastAPI, Request, Response

import skewfit
from benchmarks.measure import median_seconds, report, run_parts, timed
from benchmarks.predicting import SETS, fitted, lightgbm_pipeline
from skewfit.errors import without_notes
from skewfit.serving.export.checked import checked_export

_SERVE = [Path(sys.executable).with_name("skewfit"), "serve"]
_PEER = [sys.executable, "-m", "uvicorn", "--factory", "--no-access-log", "benchmarks.serving:peer"]
_ROUNDS, _REQUESTS = 5, 600
_BATCH_ROWS = 20_000


def requests() -> None:
    """Send single rows from one client and from eight, to each server in turn."""
    for name in SETS:
        bodies = _bodies(name)
        with _model_file(name) as model:
            joblib.dump(lightgbm_pipeline(fitted(name)[0]), pipeline := model.with_name("peer"))
            with (
                _server([*_SERVE, model]) as ours,
                _server(_PEER, PIPELINE=str(pipeline)) as theirs,
            ):
                for n_clients in (1, 8):
                    load = partial(_load, bodies=bodies, n_clients=n_clients)
                    rounds = [[load(ours.port), load(theirs.port)] for _ in range(_ROUNDS + 1)][1:]
                    rates, tails = zip(*map(_rate_and_tail, zip(*rounds, strict=True)), strict=True)
                    what = f"{name}, {n_clients} client(s)"
                    detail = "{:,.0f}, {:,.0f}".format(*rates)
                    report(f"{what}, requests a second over the peer's", np.divide(*rates), detail)
                    detail = "{:.2f} ms, {:.2f} ms".format(*tails)
                    report(f"{what}, 99th percentile over the peer's", np.divide(*tails), detail)


def memory() -> None:
    """Compare the server's resident memory after 5,000 requests with that after 100,000 more."""
    bodies, sizes = _bodies(SETS[0]), []
    with _model_file(SETS[0]) as model, _server([*_SERVE, model]) as server:
        for count in (5_000, 100_000):
            _latencies(server.port, bodies, count)
            sizes.append(psutil.Process(server.pid).memory_info().rss / 1e6)
    report("Memory after, over before", sizes[1] / sizes[0], "{:.1f} MB, {:.1f} MB".format(*sizes))


def exported() -> None:
    """Time onnxruntime on one row and on 20,000, beside the same model in Python."""
    for name in SETS[:-1]:
        task, model = fitted(name)
        session = onnxruntime.InferenceSession(content := checked_export(model).content)
        for n_rows, repeats in ((1, 200), (_BATCH_ROWS, 1)):
            rows = task.X_test.sample(n_rows, replace=True, random_state=0)
            feeds = {given.name: _typed(rows[given.name], given) for given in session.get_inputs()}
            calls = partial(session.run, None, feeds), partial(model.predict_proba, rows)
            error = np.abs(calls[0]()[0] - calls[1]()).max()
            ours, theirs = median_seconds(*calls, rounds=5, repeats=repeats)
            detail = f"{1e3 * ours:.2f} ms, {1e3 * theirs:.2f} ms; within {error:.0e}"
            detail += f"; {len(content) / 1e6:.1f} MB"
            report(
                f"{name}, ONNX's time for {n_rows:,} row(s) over Python's", ours / theirs, detail
            )


def peer() -> FastAPI:
    """Return the quickest plain service of a pipeline: it checks nothing, and uses no thread."""
    app, pipeline = FastAPI(), joblib.load(os.environ["PIPELINE"])
    classes = [*map(str, pipeline.classes_)]

    @app.post("/predict")
    async def predict(request: Request) -> Response:
        frame = pd.DataFrame((await request.json())["rows"])
        rows = [
            {
                "prediction": classes[own.argmax()],
                "probabilities": dict(zip(classes, own.tolist(), strict=True)),
            }
            for own in pipeline.predict_proba(frame)
        ]
        return Response(json.dumps({"rows": rows}), media_type="application/json")

    return app


class _Server(subprocess.Popen[bytes]):
    port: int


@contextmanager
def _server(command: list[Any], **variables: str) -> Iterator[_Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with _Server(words, env=os.environ | variables, stderr=subprocess.DEVNULL) as server:
        server.port = port
        try:
            while server.poll() is None and not _is_listening(port):
                time.sleep(0.1)
            yield server
        finally:
            server.terminate()


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@contextmanager
def _model_file(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        skewfit.save_model(fitted(name)[1], path := Path(folder, "model.skewfit"))
        yield path


def _bodies(name: str) -> list[bytes]:
    """Return a request for each test row. The peer needs NaN for a number, and null for a word."""
    rows = fitted(name)[0].X_test[:2_000]
    words = rows.select_dtypes(exclude="number").astype(object)
    rows = rows.assign(**words.where(words.notna(), None))
    return [json.dumps({"rows": [row]}).encode() for row in rows.to_dict("records")]


def _load(port: int, bodies: list[bytes], n_clients: int) -> tuple[float, Any]:
    """Return the seconds that some clients take over a round, and each request's."""
    shares = [bodies[at::n_clients] for at in range(n_clients)]
    send = partial(_latencies, port, count=_REQUESTS // n_clients)
    with ThreadPoolExecutor(n_clients) as clients:
        return timed(lambda: np.concatenate([*clients.map(send, shares)]))


def _latencies(port: int, bodies: list[bytes], count: int) -> list[float]:
    connection = HTTPConnection("127.0.0.1", port)

    def send(body: bytes) -> None:
        connection.request("POST", "/predict", body)
        response = connection.getresponse()
        if (text := response.read()) and response.status != 200:
            raise RuntimeError(text)

    return [timed(partial(send, body))[0] for body in islice(cycle(bodies), count)]


def _rate_and_tail(rounds: Any) -> tuple[float, float]:
    """Return the requests a second, and the 99th percentile in milliseconds."""
    seconds, latencies = zip(*rounds, strict=True)
    return np.size(latencies) / sum(seconds), 1e3 * float(np.quantile(latencies, 0.99))


def _typed(cells: pd.Series, given: Any) -> Any:
    if given.type == "tensor(string)":
        return cells.astype(object).fillna("").map(str).to_numpy(object)
    return cells.to_numpy(np.float64)


if __name__ == "__main__":
    with without_notes():
        run_parts(requests, memory, exported)
