import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

import skewfit
from tests.serving.orders import orders, targets


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Fits a quick model to some rows, and gives its file."""

    def save(frame=None, task="binary", models=("linear",), **arguments):
        frame = orders(400) if frame is None else frame
        model = skewfit.AutoClassifier(models=list(models), n_jobs=1, **arguments)
        path = tmp_path_factory.mktemp("served") / "orders.skewfit"
        skewfit.save_model(model.fit(frame, targets(orders(len(frame)), task)), path)
        return path

    return save


@pytest.fixture
def server(tmp_path, free_port):
    """Starts `skewfit serve` on loopback, and gives a client. Its output is in server.log."""
    processes = []

    def start(*words):
        command = [Path(sys.executable).with_name("skewfit"), "serve", *words]
        with (tmp_path / "server.log").open("w") as log:
            port = free_port()
            processes.append(
                subprocess.Popen([*command, "--port", str(port)], stderr=log, stdout=log)
            )
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        client.process = processes[-1]
        while processes[-1].poll() is None:
            try:
                client.get("/health")
                return client
            except httpx.TransportError:
                time.sleep(0.1)
        pytest.fail((tmp_path / "server.log").read_text())

    yield start
    for process in processes:
        process.terminate()
        process.wait(60)
