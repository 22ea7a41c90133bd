"""A grid of settings as a Prefect flow, with a task for each point."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Semaphore
from typing import Annotated, Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed
from pydantic import WithJsonSchema
from ruamel.yaml import YAML, YAMLError

from flows import commands, runs
from flows.points import LOG, lay_out
from flows.scheduling import core_budget
from flows.summary import summarise_sweep
from flows.tasks import Cores, cause_in
from skewfit import cluster
from skewfit.errors import InputError
from stages.common import REPORTS
from stages.own.places import Places
from stages.params import read_params
from stages.validate import STUDIES, Params, Study

# The UI has a box for text, and an editor for a value of no type, but nothing for a dict.
Grid = Annotated[
    str | dict[str, Any] | None,
    WithJsonSchema({"anyOf": [{"title": "Text", "type": "string"}, {"title": "JSON"}]}),
]

_GRID_FIELD = "This run's grid"


@flow(name="skewfit-sweep")
@runs.cancellable
def sweep(
    grid: Grid = "",
    studies: list[Study] | None = None,
    cores: Cores | None = None,
) -> str:
    """Run every combination of some settings, and rank them by validation score.

    Args:
        grid: Empty for the grid in params.yaml, or a line for each setting, such as
            svm.fixed.C: [1, 5]
        studies: The studies to run. The default is sweep.studies, or what the grid moves.
        cores: The most cores to use, or -1 for all. The default is flows.cores in params.yaml.
    """
    from flows.ranking import read_point, write_sweep  # Serving the flow needs no matplotlib.

    with runs.turn() as saved:
        studies, cores = studies or saved.get("studies"), cores or saved.get("cores")
        params = with_grid(content := read_params(), grid or saved.get("grid"))
        if not (grid_points := params.sweep.points()):
            raise InputError("sweep.grid in params.yaml lists no setting.")
        studies, entries = (studies, []) if studies else _moved(params)
        targets = {study: f"{study}_report" for study in studies}
        targets |= {Places(name).metrics_name: f"own_fit@{name}" for name in entries}
        cache, budget = commands.cache_folder(), core_budget(cores or params.flows.cores)
        points = {lay_out(content, settings, studies, cache): settings for settings in grid_points}
        succeeded = _run(points, list(targets.values()), params, budget)

        results = [
            read_point(folder, settings, list(targets) if folder in succeeded else [])
            for folder, settings in points.items()
        ]
        table = write_sweep(results, REPORTS / "sweep")
        summarise_sweep(table, REPORTS / "sweep")
    if failed := [folder / LOG for folder in points if folder not in succeeded]:
        cause = cause_in(failed[0].read_text(encoding="utf-8").splitlines())
        logs = ", ".join(map(str, failed))
        raise commands.FailedError(
            f"{len(failed)} point(s) failed, the first thus: {cause} See {logs}."
        )
    if not any("validation" in row for row in table.rows):
        raise commands.FailedError("No model here has a validation score to rank the points by.")
    return f"{table.markdown()}\n\nThe results are in {(REPORTS / 'sweep/README.md').absolute()}"


@task(cache_policy=NO_CACHE, task_run_name="{name}")
@runs.cancellable
def point(name: str, folder: Path, run: Callable[[], int]) -> Any:
    """Run one point of the sweep, and copy its log to Prefect's."""
    get_run_logger().info("Its log is %s", folder / LOG)
    code = run()
    lines = (folder / LOG).read_text(encoding="utf-8").splitlines()
    said = [line for line in lines if commands.is_worth_logging(line) and "skipping" not in line]
    if said:
        get_run_logger().info("%s", "\n".join(said))
    if code:
        raise commands.FailedError(cause_in(lines))
    return None if any(map(commands.ran_a_stage, lines)) else Completed(name="Cached")


def with_grid(content: dict[str, Any], grid: Grid) -> Params:
    """Validate the params, with any grid that a run was given in place of their own.

    A grid in text is YAML, of which JSON is a part. A fault in it is blamed on it.
    """
    if isinstance(grid, str):
        try:
            grid = YAML(typ="safe", pure=True).load(grid)  # Unlike PyYAML, it refuses a repeat.
        except YAMLError as error:
            fault = str(error).replace('in "<unicode string>", ', "").partition("To suppress")[0]
            raise InputError(f"{_GRID_FIELD} cannot be read: {fault}") from None
    if grid in (None, {}):
        return Params.parse(content)
    if not isinstance(grid, dict):
        raise InputError(f"{_GRID_FIELD} needs lines such as `svm.fixed.C: [1, 5]`, not {grid!r}.")
    Params.parse(content | {"sweep": {}})
    return Params.parse(content | {"sweep": {"grid": grid}}, _GRID_FIELD)


def _moved(params: Params) -> tuple[list[Study], list[str]]:
    """Return the studies and the entries of `own_data` to run.

    They are `sweep.studies`, or else those that the grid's keys name, or else all.
    """
    if params.sweep.studies:
        return params.sweep.studies, []
    keys = [f"{key}." for key in params.sweep.grid]
    studies = [study for study in STUDIES if any(key.startswith(f"{study}.") for key in keys)]
    entries = [n for n in params.own_data if any(key.startswith(f"own_data.{n}.") for key in keys)]
    if studies or entries:
        return studies, entries
    return params.studies, [] if params.studies else list(params.own_data)


def _run(points: dict[Path, Any], targets: list[str], params: Params, budget: int) -> set[Path]:
    """Run the points, and return those that succeeded.

    The first runs alone, so that the rest find the stages that they share in DVC's cache.
    """
    first, *rest = points
    futures: dict[Path, Any] = {}
    with ExitStack() as stack:
        client = params.dask_scheduler and stack.enter_context(
            cluster.connect(params.dask_scheduler)
        )
        # The tasks must know that they are stopped before they lose their client.
        stack.enter_context(commands.supervised())
        stack.enter_context(runs.finishing_if_paused(futures.values()))
        for batch in filter(None, ([first], rest)):
            if client:
                lanes, cores = sum(client.nthreads().values()), 1
            else:
                lanes = min(max(budget // max(params.n_jobs, 1), 1), len(batch))
                cores = budget // lanes
            words = ("-m", "flows.points", str(cores), *targets)
            free = Semaphore(max(lanes, 1))
            for folder in batch:
                free.acquire()
                name = ", ".join(f"{key}={value}" for key, value in points[folder].items())
                futures[folder] = point.submit(
                    name, folder, partial(_execute, client, folder, words)
                )
                futures[folder].add_done_callback(lambda _, free=free: free.release())
            for folder in batch:
                futures[folder].wait()
    return {folder for folder, future in futures.items() if future.state.is_completed()}


def _execute(client: Any, folder: Path, words: tuple[str, ...]) -> int:
    if not client:
        return commands.run_python(*words, on_line=print, folder=folder)
    try:
        future = client.submit(cluster.run_python, str(folder.absolute()), *words, pure=False)
        return cluster.result_of(client, future)
    finally:
        commands.raise_if_stopped()
