"""`python -m flows ui` in a workspace, with the requests that Prefect's own pages send to it."""

import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import psutil
import requests

ENDED = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


class Served:
    def __init__(self, workspace, port, until):
        self.workspace, self.port, self.until = workspace, port, until
        self.address, self.stack = f"http://127.0.0.1:{port}", ExitStack()
        self.process = None

    def is_up(self):
        return self.process and self.process.poll() is None

    def start(self):
        words = ("python", "-m", "flows", "ui", "--port", str(self.port))
        process = self.process = self.stack.enter_context(self.workspace.background(*words))
        self.until(lambda: "Ctrl-C stops it" in process.said() or process.poll() is not None)
        assert process.poll() is None, process.said()

    def kill(self):
        family = psutil.Process(self.process.pid).children(recursive=True)
        for member in family:
            member.kill()
        self.stack.close()

    def send(self, method, path, content=None):
        answer = requests.request(method, f"{self.address}/api/{path}", json=content, timeout=60)
        assert answer.ok, answer.text
        return answer.json() if answer.content else None

    def find(self, what, **filters):
        found = []
        while page := self.send("POST", f"{what}/filter", filters | {"offset": len(found)}):
            found += page
        return found

    def deployment(self, name):
        return self.find("deployments", deployments={"name": {"any_": [name]}})[0]

    def add_schedule(self, name, schedule, parameters=None):
        entry = {"active": True, "schedule": schedule, "parameters": parameters or {}}
        return self.send("POST", f"deployments/{self.deployment(name)['id']}/schedules", [entry])[0]

    def change_schedule(self, method, schedule, content=None):
        path = f"deployments/{schedule['deployment_id']}/schedules/{schedule['id']}"
        self.send(method, path, content)

    def runs(self, name, *states):
        deployment, wanted = {"name": {"any_": [name]}}, {"state": {"type": {"any_": states}}}
        return self.find("flow_runs", deployments=deployment, flow_runs=wanted)

    def database(self):
        return closing(sqlite3.connect(self.workspace / ".prefect/prefect.db", 60))

    def fall_behind(self, runs):
        """Move upcoming runs into the past, as if the machine had been off."""
        with self.database() as db, db:
            for hours, run in enumerate(runs, 1):
                due = datetime.now(UTC) - timedelta(hours=hours)
                db.execute(
                    "UPDATE flow_run SET expected_start_time = ?1, next_scheduled_start_time = ?1 "
                    "WHERE id = ?2",
                    (f"{due:%F %T.%f}", run["id"]),
                )
                db.execute(
                    "UPDATE flow_run_state SET state_details = "
                    "json_set(state_details, '$.scheduled_time', ?) WHERE flow_run_id = ?",
                    (due.isoformat(), run["id"]),
                )

    def left_of(self, runs):
        return self.find("flow_runs", flow_runs={"id": {"any_": [run["id"] for run in runs]}})

    def run(self, name, /, state="SCHEDULED", **parameters):
        path = f"deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.send("POST", path, {"parameters": parameters, "state": {"type": state}})

    def set_state(self, run, kind, name, **details):
        state = {"type": kind, "name": name, "state_details": details}
        self.send("POST", f"flow_runs/{run['id']}/set_state", {"state": state, "force": True})

    def cancel(self, run):
        self.set_state(run, "CANCELLING", "Cancelling")

    def pause(self, run, seconds=300):
        timeout = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
        self.set_state(run, "PAUSED", "Suspended", pause_timeout=timeout, pause_reschedule=True)
        # The run hears of it by this event, which the server stores after it has sent it.
        heard = {"event": {"name": ["prefect.flow-run.Suspended"]}}
        heard["resource"] = {"id": [f"prefect.flow-run.{run['id']}"]}
        self.until(lambda: self.send("POST", "events/filter", {"filter": heard})["events"])

    def ended(self, run):
        """Wait for a run to end, and return its state."""

        def final():
            state = self.send("GET", f"flow_runs/{run['id']}")["state"]
            return state["type"] in ENDED and state

        return self.until(final)

    def of(self, run, what):
        return self.find(what, flow_runs={"id": {"any_": [run["id"]]}})

    def tasks(self, run, last):
        """Return a run's tasks once one has ended. The server records them some time after."""

        def settled():
            tasks = self.of(run, "task_runs")
            ended = [task["name"] for task in tasks if task["state_type"] in ENDED]
            return last in ended and len(ended) == len(tasks) and tasks

        return self.until(settled, 120)
