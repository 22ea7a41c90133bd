import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml
from filelock import FileLock
from sklearn.datasets import load_wine

import skewfit
from skewfit.workspace import create_workspace

collect_ignore = ["site"]

IMPORT_PATH = [Path(__file__).with_name("site"), Path(skewfit.__file__).parents[1]]
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("SKEWFIT_MIRROR", "PREFECT_", "PYTHONDONTWRITEBYTECODE"))
} | {
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    "PYTHONPATH": os.pathsep.join(map(str, IMPORT_PATH)),
    **{f"GIT_{role}_NAME": "skewfit" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "skewfit@localhost" for role in ("AUTHOR", "COMMITTER")},
}


class Gate:
    """Holds a stage for as long as a test needs it to be running."""

    def __init__(self, folder):
        self.bar, self.pulse = folder / "bar", folder / "pulse"

    def shut(self):
        self.bar.touch()

    def open(self):
        self.bar.unlink(missing_ok=True)

    def holds_a_stage(self):
        self.pulse.unlink(missing_ok=True)
        time.sleep(1)
        return self.pulse.exists()


class Workspace:
    """A folder in which this environment's programs run as they would for a user with no mirror."""

    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, name):
        return self.folder / name

    def run(self, *words, expect=0, **variables):
        done = subprocess.run(
            words, cwd=self.folder, env=ENVIRONMENT | variables, capture_output=True, text=True
        )
        assert done.returncode == expect, done.stdout + done.stderr
        return done

    @contextmanager
    def background(self, *words, **variables):
        """In a process group of its own, as a terminal would start it. Its output is `said()`."""
        log = self.folder.parent / f"{time.monotonic_ns()}.log"
        with log.open("w") as out:
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env=ENVIRONMENT | {"PYTHONUNBUFFERED": "1"} | variables,
                stdout=out,
                stderr=out,
                process_group=0,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        process.said = log.read_text
        process.ctrl_c = lambda: os.killpg(process.pid, signal.SIGINT)
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(process.said())

    def edit(self, change):
        params = yaml.safe_load((self / "params.yaml").read_text())
        change(params)
        (self / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))

    def replace(self, name, old, new):
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new))

    def gate(self, command):
        """Make a command of dvc.yaml wait while the gate that this returns is shut."""
        gate = Gate(Path(tempfile.mkdtemp(dir=self.folder.parent)))
        wait = f"while test -e '{gate.bar}'; do touch '{gate.pulse}'; sleep 0.1; done;"
        self.replace("dvc.yaml", command, f"{wait} {command}")
        return gate

    def copy(self, folder):
        return Workspace(shutil.copytree(self.folder, folder / "work space", symlinks=True))

    def repro(self, *words, **variables):
        """The stages whose commands ran."""
        said = self.run("dvc", "repro", *words, **variables).stdout
        return set(re.findall("Running stage '(.+)'", said))

    def stale(self, *targets):
        return set(json.loads(self.run("dvc", "status", "--json", *targets).stdout))


@pytest.fixture(scope="session")
def at():
    return Workspace


@pytest.fixture(scope="session")
def until():
    def wait(condition, seconds=400):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.3)
        return result

    return wait


def _build_small(small):
    def one_study(params):
        params |= {"studies": ["svm"], "own_data": {"wine": {"path": "data/wine.csv"}}}
        del params["comparison"]
        params["svm"] |= {"datasets": ["wine"], "methods": ["single"], "sweep_k": []}
        params["svm"] |= {"per_dataset": {"wine": {"k": 2}}}
        params["svm"]["fixed"] = {"scale": "auto", "C": 5, "gamma": 0.05}

    create_workspace(small.folder, "demo", overwrite=True)
    small.edit(one_study)
    (small / "data").mkdir(exist_ok=True)
    load_wine(as_frame=True).frame.to_csv(small / "data/wine.csv", index=False)
    small.repro("index")
    small.run("git", "add", "--all")
    small.run("git", "commit", "--message", "Run")


@pytest.fixture(scope="session")
def small_original(tmp_path_factory):
    """A workspace to copy, which is built once for all the processes of a test run."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    original, built = Workspace(shared / "small work space"), shared / "small.built"
    with FileLock(shared / "small.lock"):
        if not built.exists():
            _build_small(original)
            built.touch()
    return original


@pytest.fixture
def small(small_original, tmp_path):
    """A workspace that is up to date, with one study of a user's own file."""
    return small_original.copy(tmp_path)
