"""The arguments that several commands share."""

import inspect
import json
import os
from collections.abc import Callable, Collection
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skewfit.errors import InputError
from skewfit.workflows.options import FitOptions

if TYPE_CHECKING:
    from skewfit.io.reading import ReadOptions
    from skewfit.report.page import Result

File = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="A table, ARFF, LIBSVM, MATLAB, aspect terms, or images."),
]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` saved.")]
Report = Annotated[
    Path | None, typer.Option(metavar="PAGE.html", help="Write one page with all the findings.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
FlagTop = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Flag exactly the N likeliest rows.")
]
Amount = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="What a row loses if it is a missed positive.")
]
ReviewCost = Annotated[
    float | None,
    typer.Option(metavar="C", help="With --amount: flag the rows whose expected loss is above C."),
]

FORMAT = ("format", "header", "encoding", "sheet")
CONTENT = ("labels", "task", "text", "aspect", "exact_names", "split")
COLUMNS = ("id", "ignore", "categorical", "numeric")
_OPTIONS = inspect.signature(FitOptions).parameters

Command = Callable[..., None]


def reads(*names: str) -> Callable[[Command], Command]:
    """Give a command these options for reading its file, gathered in its argument `reading`."""
    return _gathering("reading", names, _read_options)


def fits(command: Command) -> Command:
    """Give a command all of `FitOptions`, gathered in its argument `given`."""
    return _gathering("given", _OPTIONS, FitOptions)(command)


def _gathering(
    argument: str, names: Collection[str], gather: Callable[..., Any]
) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(**arguments: Any) -> None:
            gathered = gather(**{name: arguments.pop(name) for name in names})
            command(**arguments, **{argument: gathered})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != argument]
        parameters = own + [_OPTIONS[name] for name in names]
        # Typer builds the command line from the signature.
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_options

    return decorate


def _read_options(**given: Any) -> "ReadOptions":
    from skewfit.workflows.reading import reading_of  # It imports pandas.

    return reading_of(FitOptions(**given))


def show(result: "Result", as_json: bool, report: Path | None, **more: Any) -> None:
    """Print a result as text, or as JSON with any more keys, and write its page if asked."""
    typer.echo(json.dumps(result.to_dict() | more) if as_json else result)
    if report:
        result.to_html(report)
        typer.echo(f"The report is in {report}.", err=True)


def require_writable(output: Path, *inputs: Path | None, flag: str = "-o") -> None:
    """Raise InputError if the output cannot be written, before any training starts."""
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give {flag} a file's name.")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input. Give {flag} another name.")
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(output if output.exists() else folder, os.W_OK)):
        raise InputError(f"{output} cannot be written.")


def require_model_path(output: Path, *inputs: Path | None) -> None:
    """Raise InputError if a model cannot be written there, or would replace some other file."""
    from skewfit.models.format import archive

    require_writable(output, *inputs)
    if output.is_file() and output.stat().st_size and not archive.is_model_file(output):
        raise InputError(f"{output} is not a model, so it is not replaced. Give -o another name.")


def require_page(page: Path | None, *others: Path | None) -> None:
    """Raise InputError unless --report, if it is given, names an HTML file that can be written."""
    if page is None:
        return
    require_writable(page, *others, flag="--report")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report writes a web page, so its name must end in .html, not {page}.")
    if any(other and other.resolve() == page.resolve() for other in others):
        raise InputError(f"{page} is also the model's file. Give --report another name.")
