import random

import pytest

from flows.scheduling import Schedule, needed_for


def ancestors(graph, stage):
    return {stage}.union(*(ancestors(graph, other) for other in graph[stage]))


@pytest.mark.parametrize("seed", range(25))
def test_stages_start_in_order_within_the_budget_and_only_a_failure_holds_any_back(seed):
    rng = random.Random(seed)
    graph = {f"s{i}": {f"s{j}" for j in range(i) if rng.random() < 0.2} for i in range(12)}
    stale, broken = set(rng.sample(list(graph), 4)), rng.choice([None, *graph])
    budget, n_jobs = rng.randint(1, 5), rng.choice([-1, 1, 2])
    schedule, running, done, granted = Schedule(graph, stale, budget, n_jobs), {}, set(), {}
    while True:
        for stage, cores in schedule.start():
            assert graph[stage] <= done
            running[stage] = granted[stage] = cores
        assert sum(running.values()) <= budget
        if not running:
            break
        del running[stage := rng.choice(list(running))]
        schedule.finish(stage, stage != broken)
        done |= {stage} - {broken}
    assert done == {stage for stage in graph if broken not in ancestors(graph, stage)}
    assert all(bool(cores) == bool(ancestors(graph, s) & stale) for s, cores in granted.items())
    assert set(needed_for(graph, ["s11"])) == ancestors(graph, "s11")


def test_independent_stages_share_the_cores_and_a_lone_one_gets_them_all():
    graph = {"a": set(), "b": set(), "c": {"a", "b"}}
    schedule = Schedule(graph, {"a", "b"}, cores=4, n_jobs=-1)
    assert dict(schedule.start()) == {"a": 2, "b": 2}
    schedule.finish("a", True)
    schedule.finish("b", True)
    assert dict(schedule.start()) == {"c": 4}
