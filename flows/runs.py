"""What every flow's run does about its turn, its deployment, and being paused or cancelled."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import wraps
from typing import Any
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.client.schemas.responses import DeploymentResponse
from prefect.context import FlowRunContext
from prefect.exceptions import CancelledRun, Pause
from prefect.futures import PrefectFuture
from prefect.states import Cancelled, Scheduled

from flows import commands
from skewfit.errors import InputError
from stages.validate import STUDIES

_SELF_EVIDENT = (commands.FailedError, InputError, OSError, KeyboardInterrupt, CancelledRun)
_UNDER_WAY = (StateType.PENDING, StateType.RUNNING, StateType.CANCELLING)


def _without_needless_traceback(record: logging.LogRecord) -> bool:
    """Drop the traceback of Ctrl-C, and of an error whose message says it all."""
    if record.exc_info and isinstance(record.exc_info[1], _SELF_EVIDENT):
        record.exc_info = None
    return True


for _logger in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
    logging.getLogger(_logger).addFilter(_without_needless_traceback)


@contextmanager
def turn() -> Iterator[dict[str, Any]]:
    """Take the workspace for the current run, and yield the parameters of its deployment.

    A flow needs those because the UI's schedule dialog saves a null over each one that it is not
    given.
    """
    with commands.workspace_turn(get_run_logger().info), commands.supervised():
        run = FlowRunContext.get().flow_run  # type: ignore[union-attr]
        if not (run and run.deployment_id):
            yield {}
            return
        with get_client(sync_client=True) as client:
            deployment = client.read_deployment(run.deployment_id)
            repeats = [r for r in due_runs(run.deployment_id) if _given(r) == _given(run)]
            for repeat in repeats:
                client.delete_flow_run(repeat.id)
        if repeats:
            get_run_logger().info("This run stands for %d more that were due.", len(repeats))
        own_study = {"studies": [deployment.name]} if deployment.name in STUDIES else {}
        yield {"name": deployment.name} | _given(deployment) | own_study


def runs_of(deployments: list[UUID], *states: StateType) -> list[FlowRun]:
    """Return all the runs of some deployments that are in some states."""
    wanted = FlowRunFilter.model_validate(
        {"deployment_id": {"any_": deployments}, "state": {"type": {"any_": states}}}
    )
    found: list[FlowRun] = []
    with get_client(sync_client=True) as client:
        while page := client.read_flow_runs(flow_run_filter=wanted, offset=len(found)):
            found += page
    return found


def due_runs(deployment: UUID) -> list[FlowRun]:
    """Return the runs that a deployment's schedules have asked for by now, and that still wait."""
    now = datetime.now(UTC)
    return [
        run
        for run in runs_of([deployment], StateType.SCHEDULED)
        if run.auto_scheduled and not run.run_count and (run.expected_start_time or now) <= now
    ]


def close_runs(deployment: UUID, ending: Callable[[], State]) -> None:
    """Give a final state to a deployment's runs and tasks that no process is left to finish."""
    unfinished = TaskRunFilter.model_validate({"state": {"type": {"any_": _UNDER_WAY}}})
    with get_client(sync_client=True) as client:
        for run in runs_of([deployment], *_UNDER_WAY):
            own = FlowRunFilter.model_validate({"id": {"any_": [run.id]}})
            for task in client.read_task_runs(flow_run_filter=own, task_run_filter=unfinished):
                client.set_task_run_state(task.id, ending(), force=True)
            client.set_flow_run_state(run.id, ending(), force=True)


def resume_overdue(deployments: list[UUID]) -> None:
    """Resume the runs whose pause has timed out. Prefect's own resume would refuse them."""
    for run in runs_of(deployments, StateType.PAUSED):
        timeout = run.state and run.state.state_details.pause_timeout
        if timeout and timeout <= datetime.now(UTC):
            with get_client(sync_client=True) as client:
                client.set_flow_run_state(run.id, Scheduled(name="Resuming"), force=True)


def cancellable(work: Callable[..., Any]) -> Callable[..., Any]:
    """Make a flow or a task end as Cancelled, and not as Crashed or Failed, when it is stopped."""

    @wraps(work)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        try:
            return work(*args, **kwargs)
        except (commands.StoppedError, KeyboardInterrupt):
            return Cancelled(message="The run was stopped.")

    return wrapped


@contextmanager
def finishing_if_paused(futures: Iterable[PrefectFuture[Any]]) -> Iterator[None]:
    """Let the tasks that are under way finish if the run is paused, so that no work is lost."""
    try:
        yield
    except Pause:
        get_run_logger().info("Paused. What is under way will finish, and nothing more will start.")
        for future in futures:
            with suppress(Pause):
                future.wait()
        raise


def _given(owner: FlowRun | DeploymentResponse) -> dict[str, Any]:
    return {name: value for name, value in owner.parameters.items() if value}
