"""An entry of `own_data` as the job of `skewfit fit` that it stands for."""

from dataclasses import replace

from skewfit.workflows.fit import FileFit
from stages.own.files import read_entry
from stages.params import Shared


def job_of(name: str) -> FileFit:
    """Return an entry's job. It saves a model that misses its goal, for the verdict to judge."""
    params = Shared.read()
    path, options = read_entry(name, params.seed)
    settings = [f"device={params.device}", *(options.set or ())]
    return FileFit(path, replace(options, set=settings), requires_goal=False)
