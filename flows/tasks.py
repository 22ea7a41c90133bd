"""Running part of the DVC graph, with a Prefect task for each stage. DVC keeps the cache."""

import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Annotated, Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed
from pydantic import AfterValidator, Field

from flows import commands, runs
from flows.scheduling import Graph, Schedule, core_budget, needed_for
from skewfit.errors import InputError
from stages.validate import Params, valid_cores

Cores = Annotated[int, Field(ge=-1), AfterValidator(valid_cores)]

_DOWNLOADS = re.compile(r"(\w+_download|aspects_lexicon|images_imbalance)@")
_RETRY_SECONDS = [2.0, 10.0]
# It follows `code`, and all the rest follow it. Only then can DVC tell what an edit made stale.
_GATE = "validate"
_MISSING = re.compile(r"ERROR: .*No such file or directory: '(.+)'")


@dataclass
class Outcome:
    """The stages that are up to date, and why each of those that failed did."""

    done: set[str] = field(default_factory=set)
    causes: dict[str, str] = field(default_factory=dict)

    @property
    def failure(self) -> str:
        """A sentence on each cause, with the stages that it stopped."""
        stages = defaultdict(list)
        for name, cause in self.causes.items():
            stages[cause].append(name)
        return " ".join(f"{', '.join(stages[c])} failed: {c.rstrip('.')}." for c in stages)


def bring_up_to_date(
    targets: list[str], params: Params, cores: int | None, graph: Graph | None = None
) -> Outcome:
    """Run some stages and all that they need. One that fails holds back only those that need it."""
    with ThreadPoolExecutor() as pool:
        stale = pool.submit(commands.stale_stages, targets)
        graph = graph or commands.graph()
    if missing := set(targets) - graph.keys():
        raise InputError(
            f"dvc.yaml has no stage {min(missing)}. Studies need their sections in params.yaml, "
            "and then `skewfit init . --update`."
        )
    graph, budget = needed_for(graph, targets), core_budget(cores or params.flows.cores)
    schedule = Schedule(graph, _or_all(stale.result(), graph), budget, params.n_jobs)
    return _run(graph, schedule, targets)


def _or_all(stale: set[str] | None, graph: Graph) -> set[str]:
    """If DVC cannot tell what is stale, try every stage, so that only those at fault fail."""
    return set(graph) if stale is None else stale


@task(cache_policy=NO_CACHE, task_run_name="{name}")
@runs.cancellable
def stage(name: str, cores: int) -> Any:
    """Bring one stage up to date. One that is known to be fresh has no cores, and skips DVC."""
    logger, lines = get_run_logger(), []

    def log(line: str) -> None:
        if commands.is_worth_logging(line):
            lines.append(line)
            logger.info("%s", line)

    if cores and commands.repro("--single-item", name, on_line=log, cores=cores):
        raise commands.FailedError(cause_in(lines))
    return None if any(map(commands.ran_a_stage, lines)) else Completed(name="Cached")


def cause_in(lines: list[str]) -> str:
    """Return why a stage failed: a missing file, its own error, or else the last that was said."""
    if missing := _MISSING.search(text := "\n".join(lines)):
        path = Path(missing[1]).resolve()  # DVC may know only a link to it.
        return f"{path} does not exist."
    own, _, of_dvc = text.partition("\nERROR: ")
    if "\nerror: " in own:
        return " ".join(own.rpartition("\nerror: ")[2].split())
    said = [line for line in own.splitlines() if not commands.ran_a_stage(line)]
    return ". DVC ".join(line.rstrip(".") for line in [*said[-1:], *of_dvc.splitlines()[:1]])


def _run(graph: Graph, schedule: Schedule, targets: list[str]) -> Outcome:
    """Submit each stage when the schedule allows."""
    futures: dict[str, Any] = {}
    granted: dict[str, int] = {}
    outcome = Outcome()
    finished: SimpleQueue[str] = SimpleQueue()
    with runs.finishing_if_paused(futures.values()):
        while True:
            for name, cores in schedule.start():
                granted[name] = cores
                delays = _RETRY_SECONDS if _DOWNLOADS.match(name) else []
                named: Any = stage.with_options(
                    name=name.partition("@")[0],
                    retries=len(delays),
                    retry_delay_seconds=delays or 0,
                )
                # They are all done by now, but the UI draws its graph from these.
                upstream = [futures[other] for other in graph[name]]
                futures[name] = named.submit(name, cores, wait_for=upstream)
                futures[name].add_done_callback(lambda _, name=name: finished.put(name))
            if len(outcome.done) + len(outcome.causes) == len(futures):
                return outcome
            futures[name := finished.get()].wait()
            if succeeded := futures[name].state.is_completed():
                outcome.done.add(name)
            else:
                outcome.causes[name] = futures[name].state.message.split("FailedError: ", 1)[-1]
            schedule.finish(name, succeeded)
            if name == _GATE and succeeded and granted[name]:
                schedule.refresh(_or_all(commands.stale_stages(targets), graph))
