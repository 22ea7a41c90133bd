"""Fits work in a locked-down container and in a forked child, and stop at Ctrl-C."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

import skewfit

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs POSIX")]

LOSS = """
import torch
from skewfit.losses import PairwiseLoss
print(round(PairwiseLoss()(torch.zeros(2, 2), torch.eye(2)).item(), 4))
"""


def python(code, **variables):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_loss_compiles_where_no_folder_can_be_written(tmp_path):
    # Files stand where the folders would be made, since permissions do not bind root.
    skipped = shutil.ignore_patterns("__pycache__")
    library = shutil.copytree(Path(skewfit.__file__).parent, tmp_path / "skewfit", ignore=skipped)
    (home := library / "microauc/__pycache__").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    assert python(LOSS, PYTHONPATH=str(tmp_path), **places) == "1.0"


def test_a_loss_compiles_when_the_disk_is_full_and_mends_a_damaged_cache(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert python(full + LOSS, NUMBA_CACHE_DIR=str(tmp_path)) == "1.0"
    assert python(LOSS, NUMBA_CACHE_DIR=str(tmp_path)) == "1.0"
    indexes = list(tmp_path.rglob("*.nbi"))
    assert indexes
    for index in indexes:
        index.write_bytes(b"")
    assert python(LOSS, NUMBA_CACHE_DIR=str(tmp_path)) == "1.0"
    assert all(index.stat().st_size for index in indexes)


@pytest.mark.parametrize(
    "model",
    [
        "AutoClassifier()",
        "MicroAUCClassifier(model=torch.nn.Linear(200, 1), max_iter=2, random_state=0)",
        "ContextSVC(backend='torch', n_trials=0, n_subproblems=2, n_jobs=1, random_state=0)",
    ],
)
def test_a_forked_child_of_a_process_that_has_fitted_fits_the_same(model):
    code = f"""
        import multiprocessing, numpy, torch
        from sklearn.datasets import make_classification
        from skewfit import *

        X, y = make_classification(600, 200, random_state=0)

        def fit():
            torch.manual_seed(0)
            return {model}.fit(X, y).predict(X)

        expected = fit()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(numpy.mean(pool.apply_async(fit).get(90) == expected) > 0.99)
    """
    assert python(code, OMP_NUM_THREADS="2") == "True"


@pytest.mark.parametrize(
    ("arguments", "n_rows"),
    [
        ("n_subproblems=1", 6000),
        ("n_subproblems=2, n_jobs=2", 6000),
        ("n_subproblems=2, n_jobs=2, backend='libsvm'", 6000),
        ("n_subproblems=2, n_jobs=2, backend='torch'", 2000),
    ],
)
def test_ctrl_c_ends_a_solve_that_would_take_hours(arguments, n_rows):
    code = f"""
        import signal, numpy
        from skewfit import ContextSVC

        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = numpy.random.default_rng(0)
        X, y = rng.normal(size=({n_rows}, 4)), rng.integers(0, 2, {n_rows})
        model = ContextSVC(n_trials=0, gamma=0.1, max_iter=10**12, {arguments})
        model.set_params(C=1).fit(X[:50], y[:50])
        try:
            print("solving", flush=True)
            model.set_params(C=1e12).fit(X, y)
        except KeyboardInterrupt:
            print(model.set_params(C=1).fit(X[:50], y[:50]).n_features_in_)
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "solving\n"
            began = (used := psutil.Process(child.pid).cpu_times)().user
            while used().user < began + 1.5:
                with pytest.raises(subprocess.TimeoutExpired):
                    child.wait(0.1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "4\n"
        finally:
            child.kill()
