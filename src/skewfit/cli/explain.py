"""`skewfit explain`: the reasons behind a model's scores for a file, or for one aspect term."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skewfit.atomic import whole_file
from skewfit.cli import options
from skewfit.errors import InputError

if TYPE_CHECKING:
    from skewfit.classifier import Classifier
    from skewfit.io.reading import ReadOptions


@options.reads("labels", "id", *options.FORMAT)
def explain(
    reading: "ReadOptions",
    model: options.Model,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Rows to explain. They need no labels.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A .csv, .tsv or .parquet file for the reasons of every row.",
        ),
    ] = None,
    wanted: Annotated[
        list[str] | None,
        typer.Option("--row", metavar="ID", help="A row to explain: its id, or its number from 1."),
    ] = None,
    sentence: Annotated[
        str | None, typer.Option("--text", help="For an aspect model: the sentence.")
    ] = None,
    term: Annotated[str | None, typer.Option("--aspect", help="The term in it.")] = None,
    start: Annotated[
        int | None, typer.Option(metavar="N", help="The term's offset, if it occurs twice.")
    ] = None,
    report: options.Report = None,
    as_json: options.AsJson = False,
) -> None:
    """Show which columns or words matter to a model, and the main reasons for each row.

    A row is explained for the positive class, if there are two, and otherwise for its prediction.
    An aspect model takes one sentence in the place of FILE.

    \b
    Examples:
      skewfit explain orders.skewfit new.csv
      skewfit explain orders.skewfit new.csv -o reasons.csv
      skewfit explain reviews.skewfit --text "Fine soup, rude staff." --aspect staff
    """
    from skewfit.report import explanation
    from skewfit.report.predictions import write_predictions
    from skewfit.workflows.inputs import File, load_classifier

    if file is None:
        if sentence is None or term is None or output or wanted or report:
            raise InputError("Give a FILE of rows, or for an aspect model --text and --aspect.")
        _explain_term(load_classifier(model), sentence, term, start, as_json)
        return
    if (sentence, term, start) != (None, None, None):
        raise InputError("Give either a FILE of rows, or --text and --aspect.")
    if output:
        options.require_writable(output, model, file)
    options.require_page(report, model, file, output)
    found = explanation.explain(model, File(file, reading), wanted or ("all" if output else None))
    if output:
        with whole_file(output) as out:
            write_predictions([found.by_row.copy()], out, output.suffix.lower())
    options.show(found, as_json, report)
    if output:
        typer.echo(f"The rows' reasons are in {output}.", err=True)
    elif not (wanted or as_json) and found.by_row["row"].nunique() > explanation.SHOWN_ROWS:
        hint = "--row picks others, and -o writes the reasons for all."
        typer.echo(f"\nThese are the likeliest rows. {hint}", err=True)


def _explain_term(
    model: "Classifier", sentence: str, term: str, start: int | None, as_json: bool
) -> None:
    """Print a term's predicted class, and how far its margin falls without each word."""
    from skewfit.report.terminal import with_bar
    from skewfit.workflows.reviews import aspect_model

    words = aspect_model(model).explain(sentence, term, start=start)
    if as_json:
        typer.echo(
            json.dumps({"label": str(words.attrs["label"]), "words": words.to_dict("records")})
        )
        return
    typer.echo(f"{term}: {words.attrs['label']}\n")
    width, largest = words["word"].str.len().max(), words["weight"].abs().max() or 1
    for word, in_aspect, weight in words[["word", "in_aspect", "weight"]].itertuples(index=False):
        figure = "(the aspect)" if in_aspect else with_bar(weight, largest)
        typer.echo(f"  {word:{width}}  {figure}".rstrip())
