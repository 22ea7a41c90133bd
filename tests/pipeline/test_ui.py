"""The flows behind `python -m flows ui`. The tests share one workspace and one real server."""

import base64
import csv
import io
import re
import signal
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from operator import attrgetter, methodcaller

import numpy as np
import psutil
import pytest
import requests
import yaml
from PIL import Image
from selenium.common import StaleElementReferenceException
from sklearn.svm import SVC

from skewfit.evaluation.folds import hold_out
from stages.common import read_json
from stages.prepared import read_parquet
from tests.pipeline.served import ENDED, Served

pytestmark = pytest.mark.slow

# What the UI's schedule dialog and its form for a custom run send when they are left alone.
UNTOUCHED = {"studies": None, "cores": None}
DAILY = {"interval": 86_400, "timezone": "UTC"}
YEARLY = "0 3 1 1 *"
OWN_STAGES = """
stages:
  quick: {cmd: touch quick, outs: [quick], always_changed: true}
  next: {cmd: touch next, outs: [next], deps: [quick]}
  slow: {cmd: touch slow, outs: [slow], always_changed: true}
"""


@pytest.fixture(scope="module")
def served(small_original, tmp_path_factory, free_port, until):
    small = small_original.copy(tmp_path_factory.mktemp("ui"))
    schedules = dict.fromkeys(["pipeline", "images", "aspects", "comparison"], YEARLY)
    small.edit(lambda params: params["flows"].update(schedules=schedules))
    small.replace("dvc.yaml", "\nstages:\n", OWN_STAGES)
    served = Served(small, free_port(), until)
    served.quick, served.slow, served.bounds = map(
        small.gate, ["touch quick", "touch slow", "python -m stages.svm.evaluate bounds"]
    )
    with served.stack:
        yield served


@pytest.fixture
def ui(served):
    if not served.is_up():
        served.start()
    yield served
    for gate in (served.quick, served.slow, served.bounds):
        gate.open()


def states(tasks):
    return {(task["name"], task["state_name"]) for task in tasks}


def test_a_studys_schedule_runs_that_study_once_for_its_backlog_and_leaves_one_summary(ui):
    schedule = ui.add_schedule("svm", DAILY, UNTOUCHED)
    ui.fall_behind(backlog := ui.until(lambda: ui.runs("svm", "SCHEDULED")))
    (run,) = ui.until(lambda: [r for r in ui.left_of(backlog) if r["state_type"] in ENDED])
    assert len(backlog) > 1 == len(ui.left_of(backlog))
    assert (run["state_type"], run["parameters"]) == ("COMPLETED", UNTOUCHED)
    ui.change_schedule("DELETE", schedule)

    tasks = {task["name"]: task for task in ui.tasks(run, "svm_report")}
    assert not {"index", "slow"} & tasks.keys()
    assert tasks["svm_train@wine-single"]["state_name"] == "Cached"
    upstream = {link["id"] for link in tasks["svm_report"]["task_inputs"]["wait_for"]}
    assert upstream >= {tasks[n]["id"] for n in ("code", "svm_bounds@wine", "svm_evaluate@wine")}

    (summary,) = [artifact["data"] for artifact in ui.of(run, "artifacts")]
    contents = read_json(ui.workspace / "reports/svm/contents.json")
    assert all(text in summary for text in (contents["headline"], *contents["findings"]))
    figures = re.findall(r"data:image/png;base64,([^)]+)", summary)
    assert [Image.open(io.BytesIO(base64.b64decode(figure))).size for figure in figures] == [
        Image.open(ui.workspace / "reports/svm" / file).size for file in contents["figures"]
    ]
    links = re.findall(r"\]\((?!data:)([^)]+)\)", summary)
    assert links
    left = (ui.workspace / "reports/index.html").read_bytes()
    (ui.workspace / "reports/index.html").write_text("A later run's.")
    for link in links:
        assert requests.get(ui.address + link, timeout=60).content == left
    assert ui.of(run, "artifacts")[0]["key"] == "summary-svm"


def linked(ui, run, words):
    (summary,) = [artifact for artifact in ui.of(run, "artifacts") if artifact["key"]]
    answer = requests.get(
        ui.address + re.search(rf"\[{words}\]\((.+?)\)", summary["data"])[1], timeout=60
    )
    assert answer.ok
    return answer.content


def test_a_duplicate_runs_and_a_missing_file_or_page_fails_only_what_needs_it(ui):
    gone = {"path": "data/wine.csv", "score": "gone.csv"}
    ui.workspace.edit(lambda params: params["own_data"].update(other=gone))
    (ui.workspace / "reports/index.html").unlink()
    original = ui.deployment("wine")
    copy = {key: original[key] for key in ("flow_id", "entrypoint", "parameter_openapi_schema")}
    ui.send("POST", "deployments/", copy | {"name": "copy", "parameters": {"name": "other"}})
    state = ui.ended(run := ui.run("copy", name=None, force=None, cores=None))
    assert state["name"] == "Failed"
    assert re.search("gone.csv does not exist. Promoted version 1", state["message"])
    assert (
        linked(ui, run, "its file") == (ui.workspace / "models/other/current.skewfit").read_bytes()
    )
    assert b"Verdict: first model" in linked(ui, run, "its page")

    assert ui.ended(run := ui.run("svm", **UNTOUCHED))["name"] == "Completed"
    assert b'id="svm"' in linked(ui, run, "Open the report")
    ui.workspace.edit(lambda params: params["own_data"].pop("other"))
    ui.send("DELETE", f"deployments/{ui.deployment('copy')['id']}")


def test_a_pause_that_times_out_resumes(ui):
    ui.slow.shut()
    run = ui.run("pipeline", **UNTOUCHED)
    ui.until(ui.slow.holds_a_stage)
    ui.pause(run, seconds=3)
    ui.slow.open()
    assert ui.ended(run)["name"] == "Completed"


def test_a_paused_stage_finishes_and_a_cancelled_one_stops_and_neither_has_failed(ui):
    ui.quick.shut()
    ui.slow.shut()
    run = ui.run("pipeline", studies=None, cores=4)
    ui.until(lambda: ui.quick.holds_a_stage() and ui.slow.holds_a_stage())
    ui.pause(run)
    ui.quick.open()
    ui.until(lambda: "nothing more will start" in ui.process.said())
    assert ui.slow.holds_a_stage()
    ui.slow.open()
    paused = states(ui.tasks(run, "slow"))
    assert paused >= {("quick", "Completed"), ("slow", "Completed")}
    assert "next" not in dict(paused)

    ui.slow.shut()
    ui.send("POST", f"flow_runs/{run['id']}/resume")
    ui.until(ui.slow.holds_a_stage)
    ui.cancel(run)
    assert ui.ended(run)["name"] == "Cancelled"
    assert not ui.slow.holds_a_stage()
    ui.until(lambda: ("slow", "Cancelled") in states(ui.tasks(run, "slow")), 120)
    assert {state for _, state in states(ui.tasks(run, "slow"))} <= {
        "Cached",
        "Completed",
        "Cancelled",
    }


def test_a_run_that_hears_ctrl_c_before_the_ui_does_is_cancelled_quietly(ui):
    ui.slow.shut()
    run = ui.run("pipeline", **UNTOUCHED)
    ui.until(ui.slow.holds_a_stage)
    children = psutil.Process(ui.process.pid).children()
    (process,) = [c for c in children if c.environ().get("PREFECT__FLOW_RUN_ID") == run["id"]]
    process.send_signal(signal.SIGINT)
    process.wait(60)
    assert ui.ended(run)["name"] == "Cancelled"
    assert not ui.slow.holds_a_stage()
    assert "Traceback" not in ui.process.said()


def test_a_form_that_is_sent_during_another_write_waits_and_takes_effect_once(ui):
    with ThreadPoolExecutor() as pool, ui.database() as db, db:
        db.execute("BEGIN IMMEDIATE")
        submitted = pool.submit(ui.run, "comparison", state="PENDING", cores=7)
        saved = pool.submit(ui.add_schedule, "multilabel", {"cron": YEARLY}, UNTOUCHED)
        wait([submitted, saved], timeout=3)
    run, schedule = submitted.result(), saved.result()
    runs, schedules = ui.runs("comparison", "PENDING"), ui.deployment("multilabel")["schedules"]
    assert [(r["id"], r["parameters"]["cores"]) for r in runs] == [(run["id"], 7)]
    assert [s["id"] for s in schedules] == [schedule["id"]]
    ui.send("DELETE", f"flow_runs/{run['id']}")
    ui.change_schedule("DELETE", schedule)


def ranking(workspace):
    with (workspace / "reports/sweep/sweep.csv").open() as file:
        return list(csv.DictReader(file))


def robustly_scaled(train, other):
    """What docs/svm.md says of `scale="auto"`, a column at a time."""
    median, spreads = np.quantile(train, 0.5, axis=0, method="lower"), []
    for sizes in np.abs(train - median).T:
        sizes = sizes[sizes > 0]
        spreads.append(
            np.sqrt(np.mean(sizes.clip(max=np.quantile(sizes, 0.98, method="lower")) ** 2))
        )
    for z in ((train - median) / spreads, (other - median) / spreads):
        yield z.clip(-4, 4) + np.sign(z) * np.log1p((np.abs(z) - 4).clip(min=0))


def stages_run(workspace):
    logs = (log.read_text() for log in (workspace / "data/sweep").glob("*/log.txt"))
    return [
        line.split("'")[1] for log in logs for line in log.splitlines() if "Running stage" in line
    ]


def test_a_stopped_sweep_leaves_nothing_training_and_resumes_reuses_work_and_ranks(ui, dask):
    small, grid = ui.workspace, "svm.fixed.gamma: [30, 0.05]\nsvm: {per_dataset.wine.k: [1]}"
    small.edit(lambda params: params["sweep"].update(grid=yaml.safe_load(grid)))
    before = {name: (small / name).read_bytes() for name in ("params.yaml", "dvc.lock")}
    with small.background("python", "-m", "flows", "sweep") as local:
        ui.until(lambda: stages_run(small).count("validate") == 2 or local.poll() is not None)
        ui.bounds.shut()
        local.ctrl_c()  # In its second point.
        assert local.wait(60) == 130
    assert ui.address in local.said()
    assert "Traceback" not in local.said()
    assert {name: (small / name).read_bytes() for name in before} == before
    ran = stages_run(small)
    assert ran.count("svm_report") == 1
    for log in (small / "data/sweep").glob("*/log.txt"):
        log.unlink()
        for name in (".dvc/tmp/rwlock", "dvc.lock"):
            (log.parent / name).write_text("")  # As a DVC that is killed may leave it.

    small.edit(lambda params: params.update(dask_scheduler=dask.address, sweep={}))
    run = ui.run("sweep", grid=grid, **UNTOUCHED)
    ui.until(lambda: stages_run(small))
    assert dask.kill_a_busy_worker()
    ui.until(ui.bounds.holds_a_stage)
    ui.cancel(run)
    assert ui.ended(run)["name"] == "Cancelled"
    ui.until(lambda: not ui.bounds.holds_a_stage(), 60)
    second = "svm.fixed.gamma=0.05, svm.per_dataset.wine.k=1"
    assert (second, "Cancelled") in states(ui.tasks(run, second))
    ran += stages_run(small)

    ui.bounds.open()
    run = ui.run("sweep", grid=yaml.safe_load(grid), **UNTOUCHED)
    assert ui.ended(run)["name"] == "Completed"
    small.edit(lambda params: params.update(dask_scheduler=None))
    ran += stages_run(small)
    assert not {"code", "svm_prepare@wine"}.intersection(ran)
    assert ran.count("svm_cluster@wine") == 1  # The points share their k.
    assert ran.count("svm_train@wine-single") == 1  # The workspace has the other gamma's.
    assert (small / "dvc.lock").read_bytes() == before["dvc.lock"]

    rows, data = ranking(small), read_parquet(small / "data/interim/wine/train.parquet")
    assert [(row["rank"], row["svm.fixed.gamma"]) for row in rows] == [("1", "0.05"), ("2", "30")]
    train, held_out = map(data.take, hold_out(data.y, 1 / 3, 0, data.groups))
    X, X_held_out = robustly_scaled(train.X, held_out.X)
    for row in rows:
        peer = SVC(C=5, gamma=float(row["svm.fixed.gamma"])).fit(X, train.y)
        accuracy = peer.score(X_held_out, held_out.y)
        assert float(row["validation"]) == pytest.approx(accuracy, abs=1e-4)
    assert (small / "reports/sweep/sweep.png").stat().st_size > 5_000
    (summary,) = ui.of(run, "artifacts")
    assert "| 1 | svm.fixed.gamma = 0.05, " in summary["data"]


def test_in_a_browser_the_forms_send_what_these_tests_do_and_the_summary_opens_the_report(
    ui, browser
):
    def use(path, action):
        """Act on the last element at a path, and find it again if the page has just redrawn it."""
        for _ in range(10):
            element = ui.until(lambda: browser.find_elements("xpath", path), 120)[-1]
            with suppress(StaleElementReferenceException):
                return action(element)
        pytest.fail(f"The page keeps redrawing {path}")

    def click(*texts):
        for text in texts:
            path = f"//*[self::button or self::a or @role][normalize-space()='{text}']"
            use(path, methodcaller("click"))

    browser.get(f"{ui.address}/v2/deployments/deployment/{ui.deployment('sweep')['id']}")
    click("Run", "Custom run")
    use("//textarea", methodcaller("send_keys", "svm.fixed.c: [1, 5]"))
    click("Submit")
    # Leaving the page any sooner could abort the form's request.
    (run,) = ui.until(lambda: ui.runs("sweep", "FAILED"))
    assert run["parameters"] == UNTOUCHED | {"grid": "svm.fixed.c: [1, 5]"}
    assert re.search("This run's grid: .*Did you mean 'C'", run["state"]["message"])

    browser.get(f"{ui.address}/v2/deployments/deployment/{ui.deployment('svm')['id']}")
    click("Schedule")
    # The dialog shows its Save button before it has loaded the parameters.
    ui.until(lambda: use("//*[@role='dialog']//label[contains(., 'cores')]", attrgetter("text")))
    click("Save")
    (schedule,) = ui.until(lambda: ui.deployment("svm")["schedules"], 60)
    assert schedule["parameters"] == UNTOUCHED
    ui.change_schedule("DELETE", schedule)

    run = (ui.runs("svm", "COMPLETED") or [ui.run("svm", **UNTOUCHED)])[0]
    (summary,) = ui.until(lambda: ui.of(run, "artifacts"))
    browser.get(f"{ui.address}/v2/artifacts/artifact/{summary['id']}")
    figure = "//*[@data-testid='markdown-display']//img"
    ui.until(lambda: use(figure, methodcaller("get_property", "naturalWidth")), 60)
    click("Open the report")
    assert ui.until(lambda: browser.find_elements("id", "svm"), 120)
    assert browser.current_url.endswith("/index.html")


def test_after_a_kill_the_schedules_are_as_left_one_missed_run_starts_and_ctrl_c_ends_it(ui):
    def schedules():
        return {
            deployment["name"]: [
                s["schedule"].get("cron", "daily") for s in deployment["schedules"]
            ]
            for deployment in ui.find("deployments")
        }

    def only_schedule(name):
        return ui.deployment(name)["schedules"][0]

    assert "is up already" in ui.workspace.run("python", "-m", "flows", "ui", expect=2).stderr
    ui.change_schedule("DELETE", only_schedule("pipeline"))
    ui.change_schedule("PATCH", only_schedule("images"), {"schedule": {"cron": "0 4 1 1 *"}})
    ui.send("POST", f"deployments/{ui.deployment('images')['id']}/pause_deployment")
    ui.send("PATCH", f"deployments/{ui.deployment('pipeline')['id']}", {"parameters": {"cores": 3}})
    for name in ("pipeline", "multilabel"):
        ui.add_schedule(name, DAILY, UNTOUCHED)
    ui.add_schedule("aspects", {"cron": "0 5 1 1 *"})
    missed = ui.until(lambda: ui.runs("pipeline", "SCHEDULED"))
    cut_off = ui.run("svm", state="RUNNING")
    ui.kill()

    ui.fall_behind(missed)
    listed = {"pipeline": YEARLY, "images": YEARLY, "aspects": "0 6 1 1 *", "sweep": YEARLY}
    ui.workspace.edit(lambda params: params["flows"].update(schedules=listed))
    ui.workspace.edit(lambda params: params["own_data"].update(lost={"path": "gone.csv"}))
    ui.slow.shut()
    ui.start()
    assert {name: sorted(crons) for name, crons in schedules().items()} == {
        "pipeline": ["daily"],
        "multilabel": ["daily"],
        "svm": [],
        "aspects": ["0 5 1 1 *", "0 6 1 1 *"],
        "images": ["0 4 1 1 *"],
        "comparison": [],
        "sweep": [YEARLY],
        "wine": [],
        "lost": [],
    }
    assert [entry["name"] for entry in ui.find("deployments") if entry["paused"]] == ["images"]
    assert ui.deployment("pipeline")["parameters"] == {"cores": 3}
    assert ui.process.said().splitlines()[:4] == [
        f"pipeline: {len(missed)} scheduled run(s) were missed. The last is made up now.",
        'aspects: applied the schedule "0 6 1 1 *" (UTC) from params.yaml.',
        "comparison: params.yaml no longer gives a schedule, so that one is removed.",
        f'sweep: applied the schedule "{YEARLY}" (UTC) from params.yaml.',
    ]
    assert len(missed) > 1 == len(ui.left_of(missed))
    assert ui.ended(cut_off)["name"] == "Crashed"

    ui.until(ui.slow.holds_a_stage)
    (run,) = ui.left_of(missed)
    ui.until(lambda: ("slow", "Running") in states(ui.of(run, "task_runs")))
    family = psutil.Process(ui.process.pid).children(recursive=True)
    ui.process.ctrl_c()
    assert ui.process.wait(60) == 0
    assert not psutil.wait_procs(family, 30)[1]
    assert "Traceback" not in ui.process.said()
    ui.start()
    assert ui.ended(run)["name"] == "Cancelled"
    assert ("slow", "Cancelled") in states(ui.of(run, "task_runs"))
