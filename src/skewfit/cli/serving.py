"""`skewfit serve` and `skewfit export`: a model for programs that are not in Python."""

from pathlib import Path
from typing import Annotated

import typer

from skewfit.atomic import whole_file
from skewfit.cli import options
from skewfit.errors import InputError, require_extra, some_of


def serve(
    model: options.Model,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Any but this machine's own needs SKEWFIT_TOKEN set."),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65_535, metavar="N")] = 8000,
    workers: Annotated[
        int, typer.Option(min=1, metavar="N", help="Processes, each of which can use one core.")
    ] = 1,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Allow any address without a token.")
    ] = False,
) -> None:
    """Answer HTTP requests with a model, and take up its file again whenever that is replaced.

    POST /predict takes {"rows": [{COLUMN: VALUE}]}. The page /docs describes the rest.

    \b
    Examples:
      skewfit serve claims.skewfit
      skewfit serve models/claims/current.skewfit --host 0.0.0.0 --workers 4
    """
    from skewfit.serving import server

    server.serve(model, host, port, workers, needs_token=not no_token)


def export(
    model: options.Model,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="OUT.onnx", help="The default is MODEL's name.onnx."
        ),
    ] = None,
) -> None:
    """Write a model of a table as one ONNX file, which runs without Python.

    It holds everything from the raw columns to the decision, and is checked before it is written.

    \b
    Examples:
      skewfit export claims.skewfit -o claims.onnx
    """
    for module in ("onnx", "onnxruntime"):
        require_extra(module, "onnx")
    from skewfit.serving.export.checked import checked_export
    from skewfit.workflows.inputs import load_classifier

    fitted, output = load_classifier(model), output or Path(f"{model.stem}.onnx")
    options.require_writable(output, model)
    if output.suffix.lower() != ".onnx":
        raise InputError(f"The output's name must end in .onnx, not {output}.")
    found = checked_export(fitted)
    with whole_file(output) as file:
        file.write(found.content)
    typer.echo(f"Saved {output}, of {len(found.content) / 1e6:.2g} MB.")
    for form, names in found.inputs.items():
        typer.echo(f"  {form}: {some_of(names, 12)}")
    typer.echo(f"On {found.n_rows:,} made-up rows, it is within {found.error:.0e} of the model.")
