"""The flows of an entry of `own_data`: retrain and promote, or go back to the model before."""

from pathlib import Path
from typing import Any, NamedTuple

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.events import emit_event
from prefect.states import Completed

from flows import commands, runs
from flows.job_summary import summarise_job
from flows.registry import Registry
from flows.tasks import Cores, Outcome, bring_up_to_date
from stages.common import sha256
from stages.own.records import SCORED, Check, Scoring, Version, version_of
from stages.validate import Params


class Decision(NamedTuple):
    """What a run did about the current model, and why."""

    headline: str
    reason: str = ""
    judged: Version | None = None
    """The model that this run has added to the history, or has promoted."""


@flow(name="skewfit-retrain")
@runs.cancellable
def retrain(name: str | None = None, force: bool | None = False, cores: Cores | None = None) -> Any:
    """Fit a challenger to the data as it is now, and promote it unless there is a reason not to.

    Args:
        name: The entry of own_data in params.yaml. The default is the deployment's.
        force: Promote the challenger whatever the verdict.
        cores: The most cores to use, or -1 for all. The default is flows.cores in params.yaml.
    """
    with runs.turn() as saved:
        params, registry = _opened(name := name or saved.get("name", ""))
        cores = cores or saved.get("cores")
        stages = ["own_page", "own_preview"] if params.own_data[name].score else ["own_page"]
        outcome = bring_up_to_date([f"{stage}@{name}" for stage in stages], params, cores)
        decision = decide(registry, outcome, bool(force or saved.get("force")))
        return _conclude(registry, params, decision, outcome, cores)


@flow(name="skewfit-rollback")
@runs.cancellable
def rollback(name: str) -> Any:
    """Restore the model that was current before this one, and score with it."""
    with runs.turn():
        params, registry = _opened(name)
        restored, dropped = registry.roll_back()
        headline = f"Rolled back from version {dropped.version} to {restored.version}."
        _emit("model.rolled-back", name, headline)
        return _conclude(registry, params, Decision(headline), Outcome(), None)


@task(cache_policy=NO_CACHE, task_run_name="promote or keep")
def decide(registry: Registry, outcome: Outcome, force: bool) -> Decision:
    """Keep a new challenger, and act on the verdict."""
    places, current = registry.places, registry.current
    kept = f"Kept version {current.version}" if current else "There is no model yet"
    if f"own_page@{places.name}" not in outcome.done:
        return Decision(f"{kept}: the retraining failed.")
    row, preview = Version.read(places.work), f"own_preview@{places.name}"
    known = version_of(registry.history, row.model_hash)
    if known and known == current:
        return Decision(f"{kept}: its data and options have not changed.")
    if force or (row.status == "promoted" and not known):
        if current and preview in outcome.causes:
            return Decision(f"{kept}: the challenger cannot score the file that `score` names.")
        scored = places.scored_by("challenger") / SCORED if preview in outcome.done else None
        registry.promote(known or registry.keep_challenger(row), scored)
        how, promoted = "Promoted" if row.status == "promoted" else "Forced", registry.current
        assert promoted
        headline = f"{how} version {promoted.version}. Verdict: {row.verdict}."
        return Decision(headline, row.reason, promoted)

    outcome.causes.pop(preview, None)  # A model that is not promoted need not score the file.
    if known:
        headline = f"{kept}: the data and options are those of version {known.version}."
        return Decision(headline, f"That version was {known.status}. {known.reason}")
    registry.record(row := registry.keep_challenger(row))
    return Decision(f"{kept}. Verdict on version {row.version}: {row.verdict}.", row.reason, row)


def _opened(name: str) -> tuple[Params, Registry]:
    params = Params.read(whole=True)
    params.require_entry(name)
    (registry := Registry(name)).settle(get_run_logger().warning)
    return params, registry


def _conclude(
    registry: Registry, params: Params, decision: Decision, outcome: Outcome, cores: int | None
) -> Any:
    """Score with the current model, publish the events and the summary, and end the run."""
    places, judged, name = registry.places, decision.judged, registry.places.name
    said = " ".join(filter(None, [decision.headline, decision.reason]))
    if judged:
        _emit(f"challenger.{judged.status}", name, said, **judged.model_dump())
    scoring, has_new_scores = None, False
    if params.own_data[name].score and (folder := _predictions(registry, params, outcome, cores)):
        scoring, has_new_scores = Scoring.read(folder), registry.publish(folder / SCORED)
    drift = {
        "the new training rows": Check.read(places.work).drift if judged else [],
        "the rows to score": scoring.drift if scoring else [],
    }
    alarms = [f"Drift in {rows}: {'; '.join(found)}." for rows, found in drift.items() if found]
    if alarms and (judged or has_new_scores):
        _emit("drift.detected", name, " ".join(alarms))
    remarks = [decision.reason, outcome.failure, *alarms]
    summarise_job(registry, decision.headline, remarks, judged, scoring)
    if outcome.causes:
        raise commands.FailedError(f"{outcome.failure} {decision.headline}")
    where = f"The current model is {places.current.absolute()}"
    return Completed(message=said, data="\n".join([said, *alarms, where]))


def _predictions(
    registry: Registry, params: Params, outcome: Outcome, cores: int | None
) -> Path | None:
    """Return the folder of the current model's predictions. If that fails, `outcome` has why."""
    places, current = registry.places, registry.current
    if not current:
        return None
    if (
        f"own_preview@{places.name}" in outcome.done
        and sha256(places.challenger) == current.model_hash
    ):
        return places.scored_by("challenger")
    scoring = bring_up_to_date([stage := f"own_score@{places.name}"], params, cores)
    outcome.causes |= scoring.causes
    return places.scored_by("current") if stage in scoring.done else None


def _emit(event: str, name: str, message: str, **details: Any) -> None:
    resource = {"prefect.resource.id": f"skewfit.model.{name}", "prefect.resource.name": name}
    emit_event(f"skewfit.{event}", resource, payload={"message": message} | details)
