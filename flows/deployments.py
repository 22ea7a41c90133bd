"""The deployments that the UI offers, and their schedules.

Prefect's database has the last word, so that what a user does in the UI lasts. An entry of
`flows.schedules` is applied only when it differs from the one that was last applied.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import DeploymentFilter, FlowFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.states import Cancelled, Crashed
from prefect.types.entrypoint import EntrypointType
from prefect.variables import Variable
from pydantic import ValidationError

from flows import STATE
from flows.pipeline import pipeline
from flows.retrain import retrain
from flows.runs import close_runs, due_runs, resume_overdue
from flows.sweep import sweep
from skewfit.errors import InputError
from stages.params import describe
from stages.validate import STUDIES, Flows, Params

_FLOWS = {flow.name: flow for flow in (pipeline, retrain, sweep)}
_APPLIED = "schedules-applied-from-params"
_SLUG = "params-yaml"
_SERVING = STATE / "ui.serving"  # Only a kill or a power cut leaves it behind.
_POLL_SECONDS = 2

# The runner would say this at every poll while a run waits for another.
logging.getLogger("prefect.runner").addFilter(lambda record: "at capacity" not in str(record.msg))


class _Offer(NamedTuple):
    """A deployment to create, if the database does not have it yet."""

    flow: Any
    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None


def serve_all(params: Params, address: str) -> None:
    """Offer each job, each study and the sweep in the UI, and start their runs until Ctrl-C."""
    listed, offers = _listed_schedules(params.flows), list(_offers(params))
    # Runs take turns in the workspace anyway, and a limit lets the rest wait without a process.
    runner = Runner(limit=1, query_seconds=_POLL_SECONDS, pause_on_shutdown=False)
    record: Any = Variable.get(_APPLIED)
    applied = {name: CronSchedule(**entry) for name, entry in (record or {}).items()}
    with get_client(sync_client=True) as client:
        # The first release paused every deployment as it stopped, and kept no record.
        deployments = [_serve(client, runner, offer, unpause=record is None) for offer in offers]
        deployments += _serve_others(client, runner, deployments)
        scheduled = {own.name: own for own in reversed(deployments)}  # The first of a name has it.
        for deployment in deployments:
            name = deployment.name
            close_runs(deployment.id, partial(Crashed, message="`ui` was killed."))
            if listed.get(name) != applied.get(name) and scheduled[name] is deployment:
                _apply(client, deployment, listed.get(name))
            _clear_backlog(client, client.read_deployment(deployment.id), _SERVING.exists())
    Variable.set(_APPLIED, {name: s.model_dump() for name, s in listed.items()}, overwrite=True)

    _SERVING.touch()
    print(f"The Prefect UI is at {address} and Ctrl-C stops it.", flush=True)
    threading.Thread(target=_follow_the_ui, args=(runner, deployments), daemon=True).start()
    with suppress(KeyboardInterrupt):
        asyncio.run(runner.start())
    for deployment in deployments:  # On Ctrl-C, the runner ends a run before that can say so.
        close_runs(deployment.id, partial(Cancelled, message="`ui` was stopped."))
    _SERVING.unlink(missing_ok=True)


def _offers(params: Params) -> Iterator[_Offer]:
    if params.studies:
        yield _Offer(pipeline, "pipeline", "Run whatever is stale. It promotes no model.")
        for study in STUDIES:
            purpose = f"Run whatever is stale in the {study} study."
            yield _Offer(pipeline, study, purpose, {"studies": [study]})
    yield _Offer(sweep, "sweep", "Run every combination of some settings, and rank them.")
    for name in params.own_data:
        purpose = "Fit a challenger, promote it unless there is a reason not to, and score."
        yield _Offer(retrain, name, purpose, {"name": name})


def _follow_the_ui(runner: Runner, served: list[DeploymentResponse]) -> None:
    """Serve each deployment that is duplicated in the UI, and resume each pause that times out."""
    while True:
        time.sleep(_POLL_SECONDS)
        # The next round makes up for a request that fails.
        with suppress(Exception), get_client(sync_client=True) as client:
            served += _serve_others(client, runner, served)
            resume_overdue([deployment.id for deployment in served])


def _serve_others(
    client: SyncPrefectClient, runner: Runner, served: list[DeploymentResponse]
) -> list[DeploymentResponse]:
    """Serve the rest of our flows' deployments, unless they are for a worker of the user's own."""
    others = DeploymentFilter.model_validate({"id": {"not_any_": [own.id for own in served]}})
    ours = FlowFilter.model_validate({"name": {"any_": list(_FLOWS)}})
    return [
        _serve(client, runner, _Offer(_FLOWS[client.read_flow(own.flow_id).name], own.name))
        for own in client.read_deployments(flow_filter=ours, deployment_filter=others)
        if not own.work_pool_name
    ]


def _listed_schedules(settings: Flows) -> dict[str, CronSchedule]:
    listed = {}
    for name, cron in settings.schedules.items():
        try:
            if cron:
                listed[name] = CronSchedule(cron=cron, timezone=settings.timezone)
        except ValidationError as error:
            fault = describe(error)[:200]
            raise InputError(f"params.yaml: flows.schedules.{name}: {fault}") from None
    return listed


def _serve(
    client: SyncPrefectClient, runner: Runner, offered: _Offer, unpause: bool = False
) -> DeploymentResponse:
    """Create a deployment, or point it at today's code and leave the rest as the user has it."""
    flow, name, description, parameters = offered
    full_name = f"{flow.name}/{name}"
    try:
        paused = client.read_deployment_by_name(full_name).paused and not unpause
    except ObjectNotFound:
        paused = False
    offer = flow.to_deployment(
        name,
        parameters=parameters,
        paused=paused,
        description=description,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    # Prefect creates a deployment from all the fields, but updates only those that count as set.
    offer.model_fields_set.intersection_update({"entrypoint", "version", "paused"})
    runner.add_deployment(offer)
    return client.read_deployment_by_name(full_name)


def _apply(
    client: SyncPrefectClient, deployment: DeploymentResponse, schedule: CronSchedule | None
) -> None:
    """Replace the schedule that params.yaml gave a deployment, and keep those from the UI."""
    for old in deployment.schedules:
        if old.slug == _SLUG or old.schedule == schedule:
            client.delete_deployment_schedule(deployment.id, old.id)
    if not schedule:
        print(f"{deployment.name}: params.yaml no longer gives a schedule, so that one is removed.")
        return
    active: list[Any] = [(schedule, True)]
    client.create_deployment_schedules(deployment.id, active, slug=_SLUG)
    print(
        f'{deployment.name}: applied the schedule "{schedule.cron}" ({schedule.timezone}) from '
        f"params.yaml.{' The deployment is switched off in the UI.' if deployment.paused else ''}"
    )


def _clear_backlog(client: SyncPrefectClient, deployment: DeploymentResponse, killed: bool) -> None:
    """Drop the runs that fell due while nothing served them.

    After a kill, each schedule that is still active keeps its last.
    """
    missed = sorted(due_runs(deployment.id), key=lambda run: run.expected_start_time or 0)
    last = {run.created_by and run.created_by.id: run for run in missed}
    active = [s.id for s in deployment.schedules if s.active and killed and not deployment.paused]
    kept = [last[schedule] for schedule in active if schedule in last]
    for run in missed:
        if run not in kept:
            client.delete_flow_run(run.id)
    if missed:
        fate = "The last is made up now." if kept else "None is made up."
        print(f"{deployment.name}: {len(missed)} scheduled run(s) were missed. {fate}")
