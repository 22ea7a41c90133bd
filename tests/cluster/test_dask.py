import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest
from joblib import Parallel, delayed
from sklearn.datasets import load_digits

from skewfit import AspectSentimentClassifier, ContextSVC, InputError, cluster
from skewfit.catalogue.sources import load_parts, obtain
from skewfit.cluster import on_cluster
from skewfit.device import gpu_turn
from skewfit.workers import run_all
from stages.multilabel import train

pytestmark = pytest.mark.slow


def test_searches_on_a_cluster_equal_the_local_ones_even_if_a_worker_is_killed(dask, tmp_path):
    obtain("reviews", tmp_path)
    reviews, (X, y) = load_parts("reviews", tmp_path)["train"], load_digits(return_X_y=True)

    def fit():
        aspects = AspectSentimentClassifier(n_subproblems=3, n_trials=4, random_state=0)
        svm = ContextSVC(n_subproblems=4, n_trials=8, probability=True, random_state=0)
        return aspects.fit(reviews.X, reviews.y), svm.fit(X[:600], y[:600])

    with on_cluster(dask.address), ThreadPoolExecutor() as pool:
        assert set(run_all([os.getpid] * 8, [1] * 8, 1)) <= {w.pid for w in dask.workers.values()}
        whole = fit()
        killed = pool.submit(dask.kill_a_busy_worker)
        shaken = fit()
    assert killed.result()
    for rows, local, *others in zip((reviews.X, X), fit(), whole, shaken, strict=True):
        for remote in others:
            pd.testing.assert_frame_equal(remote.subproblems_, local.subproblems_)
            np.testing.assert_array_equal(remote.predict_proba(rows), local.predict_proba(rows))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cluster, "_NUMERICAL_LIBRARIES", ("numpy",))
        with pytest.raises(InputError, match="needs the same skewfit"), on_cluster(dask.address):
            pass


def test_an_address_with_no_scheduler_gets_a_clear_error():
    config = pytest.importorskip("dask.config")
    with socket.socket() as held, config.set({"distributed.comm.timeouts.connect": "1s"}):
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler answers"), on_cluster(address):
            pass


@pytest.mark.parametrize(("allowed", "message"), [(0, "killed each Dask worker"), (3, "no worker")])
def test_a_task_that_kills_its_workers_fails_by_name(allowed, message, request, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", str(allowed))
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 1)
    address = request.getfixturevalue("dask").address
    with on_cluster(address), pytest.raises(InputError, match=message):
        run_all([partial(os._exit, 1)], [1], 1)


def test_a_program_and_its_children_stop_when_their_client_has_gone(dask, tmp_path):
    child = "import os, time; os.mkdir(str(os.getpid())); time.sleep(99)"
    program = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    with cluster.connect(dask.address) as client:
        exited = client.submit(cluster.run_python, str(tmp_path), "-c", "exit(3)")
        assert cluster.result_of(client, exited) == 3
        running = client.submit(cluster.run_python, str(tmp_path), "-c", program)
        while not (running.done() or any(tmp_path.iterdir())):
            time.sleep(0.05)
        process = psutil.Process(int(next(tmp_path.iterdir()).name))
    deadline = time.monotonic() + 20
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                process.kill()
                pytest.fail("It is still running.")
            time.sleep(0.05)


def test_a_fit_that_is_itself_a_task_can_use_the_cluster(dask):
    fits = [delayed(run_all)([os.getpid] * 2, [1, 1], 2) for _ in range(3)]
    with on_cluster(dask.address):
        assert set(np.ravel(Parallel()(fits))) <= {worker.pid for worker in dask.workers.values()}


def test_fits_take_turns_at_one_gpu_but_not_at_the_cpu(pretend_gpu, tmp_path):
    pretend_gpu.setattr("tempfile.tempdir", str(tmp_path))
    pretend_gpu.setattr("torch.cuda.get_device_properties", lambda _: SimpleNamespace(uuid="a"))

    def fit(device):
        return train._fit(SimpleNamespace(device=device, fit=lambda X, y: device), None, None)

    with ThreadPoolExecutor() as pool:
        with gpu_turn("auto"):
            waiting = pool.submit(fit, "cuda:0")
            assert pool.submit(fit, "cpu").result() == "cpu"
            assert not wait([waiting], timeout=0.3).done
        assert waiting.result() == "cuda:0"
