"""The whole pipeline, or some of its studies, as a Prefect flow."""

from prefect import flow

from flows import commands, runs
from flows.summary import summarise_studies
from flows.tasks import Cores, bring_up_to_date
from stages.common import IN_USE, REPORTS
from stages.validate import STUDIES, Params, Study


@flow(name="skewfit")
@runs.cancellable
def pipeline(studies: list[Study] | None = None, cores: Cores | None = None) -> str:
    """Run whatever is stale.

    Args:
        studies: The studies to run. The default is the deployment's, or else those in params.yaml.
        cores: The most cores to use, or -1 for all. The default is flows.cores in params.yaml.
    """
    with runs.turn() as saved:
        params = Params.read(whole=True)
        studies, cores = studies or saved.get("studies"), cores or saved.get("cores")
        graph = commands.graph()
        # The kept models are in the graph too, but no stage makes them.
        others = (*(f"{study}_" for study in STUDIES if study not in params.studies), f"{IN_USE}/")
        everything = [name for name in graph if not name.startswith(others)]
        targets = [f"{study}_report" for study in studies] if studies else everything
        outcome = bring_up_to_date(targets, params, cores, graph)
        reported = [study for study in STUDIES if f"{study}_report" in outcome.done]
        summarise_studies(studies or ["pipeline"], reported, params.studies, outcome.failure)
    if outcome.causes:
        raise commands.FailedError(f"{outcome.failure} All the stages that finished are kept.")
    whole = "index.html" if params.studies else "own"
    pages = [f"{study}/README.md" for study in studies] if studies else [whole]
    return f"The results are in {', '.join(str((REPORTS / page).absolute()) for page in pages)}"
