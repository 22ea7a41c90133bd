"""`python -m flows run` with a Prefect server of its own, and how it waits for DVC."""

import json
import os
import re
import select
import socket
from pathlib import Path

import pytest
from filelock import FileLock, Timeout

from flows import commands, lock_files
from flows.deployments import serve_all
from skewfit import InputError
from stages.validate import Flows, Params

pytestmark = pytest.mark.slow

DOWNLOAD = "python -m stages.data download"
BOUNDS = "def bounds(dataset: str) -> None:"
FAILS_ONCE = "if test ! -e tried; then touch tried; exit 1; fi;"


def states(output):
    return dict(re.findall(r"Task run '(.+?)' - Finished in state (\w+)", output))


@pytest.fixture
def proxy():
    """The variables that name a proxy on loopback, to which nothing may connect."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        yield {"http_proxy": address, "https_proxy": address, "no_proxy": "", "NO_PROXY": ""}
        assert not select.select([listener], [], [], 0)[0]


def test_a_run_waits_its_turn_sees_edits_to_code_and_fails_by_the_name_of_a_stage(
    small, until, proxy
):
    small.replace("dvc.yaml", DOWNLOAD, f"{FAILS_ONCE} {DOWNLOAD}")
    small.replace("stages/svm/evaluate.py", BOUNDS, f"{BOUNDS}\n    exit('no bound today')")
    small.replace("stages/svm/train.py", "import time", "import time  # A comment.")
    small.edit(lambda params: params["svm"].update(validated=["single"]))
    small.replace("dvc.yaml", "\nstages:\n", "\nstages:\n  own: {cmd: touch own, outs: [own]}\n")
    (gate := small.gate("touch own")).shut()
    turn = FileLock(small / ".prefect/workspace.lock")
    turn.acquire()
    with (
        small.background("dvc", "repro", "own") as plain,
        small.background("python", "-m", "flows", "run", **proxy) as run,
    ):
        until(lambda: gate.holds_a_stage() and "Another run is at work" in run.said())
        turn.release()
        until(lambda: f"Another DVC command, process {plain.pid}," in run.said())
        gate.open()
        assert plain.wait() == 0
        until(lambda: "Beginning flow run" in run.said())
        with pytest.raises(Timeout):
            turn.acquire(blocking=False)
        assert run.wait() == 1
    said = run.said()
    assert said.splitlines()[-1].startswith("error: svm_bounds@wine failed: no bound today.")
    assert "'svm_bounds@wine' - no bound today" in said
    assert "Traceback" not in said
    assert states(said).items() >= {
        ("svm_download@wine", "Completed"),
        ("svm_validate@wine-single", "Completed"),
        ("svm_train@wine-single", "Cached"),
        ("svm_evaluate@wine", "Completed"),
        ("svm_bounds@wine", "Failed"),
    }
    assert small.stale("--with-deps", "index") <= {"svm_bounds@wine", "svm_report", "index"}


def test_a_run_starts_after_an_interrupted_dvc_and_ctrl_c_cancels_it_quietly(small, until):
    (small / lock_files.PATH_LOCKS).write_text("")  # As Ctrl-C leaves it, if DVC was writing it.
    # Like any Python that is still importing, this one does not catch Ctrl-C.
    own = "python -c 'import time; print(6 * 7); time.sleep(600)'"
    small.replace("dvc.yaml", "\nstages:\n", f"\nstages:\n  own:\n    cmd: {own}\n")
    with small.background("python", "-m", "flows", "run") as run:
        until(lambda: "'own' - 42" in run.said() or run.poll() is not None)
        assert run.poll() is None
        run.ctrl_c()
        assert run.wait(60) == 130
    assert "Traceback" not in run.said()
    assert states(run.said())["own"] == "Cancelled"
    assert re.findall(r"Flow run .* Finished in state (\w+)", run.said()) == ["Cancelled"]


def test_a_run_after_dvc_was_stopped_while_writing_its_lock_file_trains_nothing_again(small):
    whole = (small / "dvc.lock").read_text()
    (small / "dvc.lock").write_text(half := whole[: whole.index("outs:") + 3])
    done = small.run("python", "-m", "flows", "run")
    said = done.stdout + done.stderr
    assert "DVC cannot read dvc.lock" in said
    assert (small / lock_files.DAMAGED).read_text() == half
    assert states(said)["svm_train@wine-single"] == "Cached"
    assert not small.stale("--with-deps", "index")


@pytest.mark.parametrize(("length", "kept"), [(0, False), (5, False), (10, False), (None, True)])
def test_only_a_lock_file_that_is_cut_short_is_set_aside(tmp_path, monkeypatch, length, kept):
    text = (Path(__file__).parents[2] / "dvc.lock").read_text()[:length]
    monkeypatch.chdir(tmp_path)
    lock_files.STAGE_LOCK.write_text(text)
    lock_files.set_aside_if_damaged(print)
    assert lock_files.STAGE_LOCK.exists() == kept
    assert (lock_files.STAGE_LOCK if kept else lock_files.DAMAGED).read_text() == text


def test_a_faults_traceback_is_passed_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = []
    with commands.workspace_turn(print):
        assert commands.run_python("-c", "1 / 0", on_line=lines.append) == 1
    assert lines[0].startswith("Traceback")
    assert lines[-1].startswith("ZeroDivisionError")


def test_a_bad_schedule_is_refused_by_name():
    with pytest.raises(InputError, match=r"flows\.schedules\.svm: .*cron"):
        serve_all(Params.model_construct(flows=Flows(schedules={"svm": "every day"})), "")


def test_a_command_that_meets_another_dvcs_lock_waits_but_not_for_a_lock_left_behind(
    at, tmp_path, monkeypatch, until
):
    def note(line):
        lines.append(line)
        if "Waiting for it to end" in line:
            gate.open()

    project, lines = at(tmp_path / "project"), []
    (project / ".dvc").mkdir(parents=True)
    (project / ".dvc/config").write_text(
        "[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n"
    )
    (project / "dvc.yaml").write_text("stages:\n  only: {cmd: touch done, outs: [done]}\n")
    (gate := project.gate("touch done")).shut()
    monkeypatch.chdir(project.folder)
    with project.background("dvc", "repro") as plain:
        until(gate.holds_a_stage)
        assert commands.repro("only", on_line=note, cores=1) == 0
        assert plain.wait() == 0
    assert not any(map(commands.ran_a_stage, lines))

    # After a power cut, a process that is no DVC may have the number of one that held a lock.
    holder = {"pid": os.getpid(), "cmd": "dvc repro"}
    lock_files.PATH_LOCKS.write_text(json.dumps({"write": {str(project / "done"): holder}}))
    assert commands.repro("only", on_line=note, cores=1)
    assert "you can manually remove" in lines[-1]
