"""The fork server, under a real DVC. test_repro.py trains models through it."""

import json
import shutil
import sys

import psutil
import pytest
import yaml

from skewfit.workspace import create_workspace

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux" or shutil.which("nvidia-smi"), reason="no forks"),
]

SCRIPT = """
import json, os, pathlib, time
from skewfit.errors import InputError
from stages.common import run_step
import stages.mine_state as state

def work(name):
    state.seen.append(name)
    about = {"pid": os.getpid(), "importer": state.importer, "seen": state.seen}
    pathlib.Path(name).write_text(json.dumps(about | {"mine": os.environ.get("MINE")}))
    print("This is", name, flush=True)
    if name == "bad":
        raise InputError("It is bad.")
    try:
        time.sleep(300 * (name == "slow"))
    finally:
        pathlib.Path("tidied").touch()

if __name__ == "__main__":
    run_step(work)
"""


@pytest.fixture
def pipeline(at, tmp_path):
    """Lay out a workspace whose stages are these commands, in order."""
    workspace = at(tmp_path / "study")
    create_workspace(workspace.folder, "demo")
    (workspace / "stages/mine.py").write_text(SCRIPT)
    (workspace / "stages/mine_state.py").write_text("import os\nimporter, seen = os.getpid(), []")

    def pipeline(*commands):
        stages = {f"s{number}": {"cmd": command} for number, command in enumerate(commands)}
        (workspace / "dvc.yaml").write_text(yaml.safe_dump({"stages": stages}))
        return workspace

    return pipeline


def read(workspace, name):
    return json.loads((workspace / name).read_text())


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_stages_share_imports_but_keep_their_own_state_output_and_status(pipeline, until):
    run = "python -m stages.mine"
    workspace = pipeline(
        *(f"{run} a", f"{run} b > b.txt", f"MINE=1 {run} c", f"SKEWFIT_FORK=0 {run} d"),
        *("python -m stages.bare", f"{run} bad"),
    )
    (workspace / "stages/bare.py").write_text("print('No guard.')")
    done = workspace.run("dvc", "repro", expect=255)
    a, b, c, d = (read(workspace, name) for name in "abcd")
    assert a["importer"] == b["importer"] not in (a["pid"], b["pid"], c["importer"])
    assert (b["seen"], c["mine"], d["importer"]) == (["b"], "1", d["pid"])
    assert (workspace / "b.txt").read_text() == "This is b\n"
    assert [done.stdout.count(s) for s in ("This is a", "This is b\n", "No guard.")] == [1, 0, 1]
    assert done.stderr.startswith("error: It is bad.")
    assert "exited with 2" in done.stderr
    until(lambda: has_ended(a["importer"]) and has_ended(c["importer"]), 30)


@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
def test_stopping_a_stage_stops_its_fork_and_the_server(pipeline, until, how):
    workspace = pipeline("python -m stages.mine a", "rm tidied", "python -m stages.mine slow")
    with workspace.background("dvc", "repro") as dvc:
        until(lambda: "This is slow" in dvc.said())
        if how == "kill":
            psutil.Process(dvc.pid).children(recursive=True)[-1].kill()
        else:
            dvc.ctrl_c()
        assert dvc.wait(60)
        slow = read(workspace, "slow")
        until(lambda: has_ended(slow["pid"]) and has_ended(slow["importer"]), 30)
        assert (workspace / "tidied").exists() == (how == "Ctrl-C")
        assert "Traceback" not in dvc.said()
