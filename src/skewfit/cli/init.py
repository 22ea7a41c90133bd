"""`skewfit init`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from skewfit.cli import options
from skewfit.errors import InputError
from skewfit.workflows.options import FitOptions
from skewfit.workspace import create_job, create_workspace, update_workspace

_PRETRAINED = ("encoder", "backbone")


@options.fits
def init(
    given: FitOptions,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to lay it out.")],
    suite: Annotated[
        Literal["demo", "paper"] | None,
        typer.Option(help="Which studies to start from. The default is demo."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace pipeline files and params that differ.")
    ] = False,
    update: Annotated[
        bool,
        typer.Option(
            "--update", help="Fit a workspace to this installation, and keep its params.yaml."
        ),
    ] = False,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Labelled rows to retrain on, in place of any studies."),
    ] = None,
    score: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --data: rows to predict at each run.")
    ] = None,
) -> None:
    """Lay out a workspace: for a retraining job on your own data, or for the studies.

    With --data, it takes the options of `skewfit fit`.

    \b
    Examples:
      skewfit init nightly --data claims.csv --labels fraud --time filed --score today.csv
      skewfit init study --suite paper && cd study && dvc repro
      skewfit init . --update
    """
    defaults = vars(FitOptions()) | {"score": None}
    entry: dict[str, Any] = vars(given) | {"score": score}
    chosen = {key: value for key, value in entry.items() if value != defaults[key]}
    if data and (suite or update):
        raise InputError("--data lays out a new job, so it excludes --suite and --update.")
    if chosen and not data:
        raise InputError(f"--{min(chosen).replace('_', '-')} needs --data.")
    if data:
        _require_usable(data, given, score)
        chosen |= {k: Path(v) for k, v in chosen.items() if k in _PRETRAINED and Path(v).is_dir()}
        name = create_job(folder, {"path": data} | chosen, overwrite=force)
        typer.echo(f"The job is ready. Run `python -m flows retrain {name}` in {folder.absolute()}")
    elif update:
        update_workspace(folder, overwrite=force)
        typer.echo(f"{folder} now runs this skewfit. Its params.yaml is as it was.")
    else:
        create_workspace(folder, suite := suite or "demo", overwrite=force)
        typer.echo(f"The {suite} suite is ready. Run `dvc repro` in {folder.absolute()}")


def _require_usable(data: Path, given: FitOptions, score: Path | None) -> None:
    """Read the data and show what it holds, so that a mistake is found now and not at night."""
    from skewfit.loading.files import read_raw
    from skewfit.report.contents import contents_text
    from skewfit.workflows.choosing import estimator_for, require_learnable, settings_of
    from skewfit.workflows.reading import reading_of

    for path in (data, given.test, score):
        if path and not path.exists():
            raise InputError(f"{path} does not exist.")
    require_learnable(raw := read_raw(data, reading := reading_of(given)))
    estimator_for(raw.task, given, settings_of(given))
    typer.echo(contents_text(data, reading, raw) + "\n")
