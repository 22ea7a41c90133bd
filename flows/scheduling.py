"""Which stages start when, within a budget of cores. It knows nothing of Prefect or DVC."""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import TopologicalSorter

from joblib import cpu_count

Graph = Mapping[str, set[str]]


def core_budget(cores: int) -> int:
    """Return the number of cores to share out, where -1 means all of them."""
    return cores if cores > 0 else cpu_count()


def needed_for(graph: Graph, targets: Iterable[str]) -> Graph:
    """Return the part of a graph that some stages need, themselves included."""
    needed, unseen = {}, list(targets)
    while unseen:
        if (stage := unseen.pop()) not in needed:
            needed[stage] = graph[stage]
            unseen += graph[stage]
    return {stage: needed[stage] for stage in graph if stage in needed}


class Schedule:
    """Hands out stages and cores. A stage that fails holds back only what is downstream of it."""

    def __init__(self, graph: Graph, stale: set[str], cores: int, n_jobs: int) -> None:
        self._graph, self._stale, self._free = graph, set(stale), cores
        self._least = min(max(n_jobs, 1), cores)
        self._sorter = TopologicalSorter(graph)
        self._sorter.prepare()
        self._waiting: list[str] = []
        self._held: dict[str, int] = {}
        self._changed: set[str] = set()

    def start(self) -> Iterator[tuple[str, int]]:
        """Yield the stages that can start now, each with its cores. One that is fresh gets none."""
        for stage in self._sorter.get_ready():
            if stage in self._stale or self._graph[stage] & self._changed:
                self._waiting.append(stage)
            else:
                yield stage, 0
        while self._waiting and self._free >= self._least:
            cores = max(self._free // len(self._waiting), self._least)
            stage = self._waiting.pop(0)
            self._held[stage] = cores
            self._free -= cores
            yield stage, cores

    def refresh(self, stale: set[str]) -> None:
        """Take a newer list of stale stages, which allows for all that have finished."""
        self._stale, self._changed = set(stale), set()

    def finish(self, stage: str, succeeded: bool) -> None:
        """Take a stage's cores back. If it succeeded, the stages that wait for it may start."""
        if stage in self._held:
            self._free += self._held.pop(stage)
            self._changed.add(stage)  # Even DVC's cache may have given it other outputs.
        if succeeded:
            self._sorter.done(stage)
