import os
import shutil
import socket
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import pytest
import torch

# skewfit is imported where it is used, as the CUDA tests run with few of its dependencies.
_MIRROR = Path(os.environ.get("SKEWFIT_MIRROR") or "no-mirror").resolve()
_SLOW_EXAMPLES = ("image_features", "AutoClassifier", "AspectSentimentClassifier")

# Triton reads this when it is imported. Its interpreter runs kernels on CPU tensors.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_addoption(parser):
    parser.addoption("--cuda-device", help="Run the CUDA tests on this device, which may be cpu.")


def pytest_itemcollected(item):
    """Let `-k cuda` select every test that runs on a GPU where there is one."""
    if {"triton_device", "batch_device", "physical_gpu"} & set(getattr(item, "fixturenames", ())):
        item.extra_keyword_matches.add("cuda")
    if "physical_gpu" in getattr(item, "fixturenames", ()):
        item.extra_keyword_matches.add("physical_gpu")


def pytest_collection_modifyitems(items):
    for item in items:
        if isinstance(item, pytest.DoctestItem) and item.name.endswith(_SLOW_EXAMPLES):
            item.add_marker(pytest.mark.slow)
    # The slowest start first, so that neither process is left to finish alone.
    items.sort(key=lambda item: item.path.parent.name != "pipeline")


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    # The tests' matrices are tiny, and threads only wait for one another.
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _private_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("SKEWFIT_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.delenv("SKEWFIT_MIRROR", raising=False)


@pytest.fixture(scope="session")
def mirror():
    if not _MIRROR.is_dir():
        pytest.skip("needs the real data: set SKEWFIT_MIRROR to a folder that mirrors it")
    return _MIRROR


@pytest.fixture(scope="session")
def real_data(mirror):
    from skewfit.catalogue.sources import load_parts

    def read(name):
        folder = mirror / "multilabel" / name
        return load_parts(name, folder if folder.is_dir() else mirror / "libsvm")

    return read


@pytest.fixture
def cuda(request):
    if device := request.config.getoption("cuda_device"):
        return device
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return "cuda"


@pytest.fixture
def physical_gpu():
    """For tests that `--cuda-device=cpu` cannot run."""
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return "cuda"


@pytest.fixture
def triton_device(monkeypatch):
    """The GPU, or else the CPU with Triton's interpreter."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        return "cuda"
    for module in ("microauc.device_risks", "svm.backends.torch_solver"):
        monkeypatch.setattr(f"skewfit.{module}.has_triton", lambda _: True)
    return "cpu"


@pytest.fixture
def batch_device(triton_device, monkeypatch):
    """The GPU, or else the CPU with a compiled equivalent of the SMO kernel."""
    if triton_device == "cpu":
        from tests.reference_smo import optimize_working_sets

        target = "skewfit.svm.backends.triton_smo.optimize_working_sets"
        monkeypatch.setattr(target, optimize_working_sets)
    return triton_device


@pytest.fixture
def skip_kernel_launches(monkeypatch):
    """Makes the loss's Triton launches no-ops, so that the code around them runs on meta."""
    pytest.importorskip("triton")
    from skewfit.microauc import device_risks, triton_pair_sums

    monkeypatch.setattr(device_risks, "has_triton", lambda _: True)
    monkeypatch.setattr(type(triton_pair_sums.sweep_points), "run", lambda *_, **__: None)


@pytest.fixture
def pretend_gpu():
    """Makes torch report a GPU, on which nothing can run, until `undo` is called."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("skewfit.device._has_cuda_driver", lambda: True)
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        yield patch


@pytest.fixture
def default_float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run `skewfit` in this process, and give what it printed."""
    from skewfit.cli import main

    def run(*words, expect=0):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["skewfit", *map(str, words)])
            patch.setattr(warnings, "formatwarning", warnings.formatwarning)
            with pytest.raises(SystemExit) as exit:
                main()
        printed = capsys.readouterr()
        assert exit.value.code == expect, printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    return find


@pytest.fixture
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in (
        *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
        *("disable-background-networking", "disable-component-update", "window-size=1400,1000"),
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *["no-sandbox"] * (os.geteuid() == 0),  # Chromium does not start as root without it.
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


@pytest.fixture
def dask(tmp_path_factory, free_port):
    """A real scheduler and two worker processes on loopback, in a folder with no workspace."""
    distributed = pytest.importorskip("distributed")
    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address = f"tcp://127.0.0.1:{port}"

    def start(*words):
        command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        with (folder / "log").open("a") as log:
            return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    scheduler = start("scheduler", "--port", str(port))
    workers = {
        name: start("worker", address, "--name", name, "--nthreads", "1", "--no-nanny")
        for name in ("first", "second")
    }
    try:
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield Cluster(address, client, workers)
    finally:
        for process in (*workers.values(), scheduler):
            process.kill()
            process.wait()


class Cluster(NamedTuple):
    address: str
    client: Any
    workers: dict[str, subprocess.Popen]

    def kill_a_busy_worker(self, seconds=180):
        """Waits until one has been given a task of the product's, and gives its name."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for worker, tasks in self.client.processing().items():
                if tasks:
                    name = self.client.scheduler_info()["workers"][worker]["name"]
                    self.workers[name].kill()
                    return name
            time.sleep(0.02)
        return None
