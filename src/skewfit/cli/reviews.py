"""The commands for raw reviews: `skewfit summarise` and `skewfit ready`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from skewfit.cli import options

if TYPE_CHECKING:
    from skewfit.io.reading import ReadOptions


@options.reads("id", "text", "aspect", *options.FORMAT)
def summarise(
    reading: "ReadOptions",
    model: options.Model,
    reviews: Annotated[
        Path, typer.Argument(metavar="REVIEWS", help="A table of reviews, or one on each line.")
    ],
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Only so many of the commonest aspects."),
    ] = None,
    report: options.Report = None,
    as_json: options.AsJson = False,
) -> None:
    """Show what reviews like and dislike.

    The terms that the model finds are grouped, and ranked by their mentions. Each group gets its
    shares of the polarities with 95 % intervals, and any quotations that the model is sure of.

    \b
    Example:
      skewfit summarise restaurant.skewfit reviews.csv --report summary.html
    """
    from skewfit.report.reviews import summarise as summarise_reviews
    from skewfit.workflows.inputs import File

    options.require_page(report, model, reviews)
    options.show(summarise_reviews(model, File(reviews, reading), top=top), as_json, report)


def ready(
    domain: Annotated[
        Literal["restaurant", "laptop"], typer.Argument(help="What the reviews are about.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="The default is DOMAIN.skewfit."),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A Hugging Face masked language model, or its folder."),
    ] = None,
) -> None:
    """Build a model for raw reviews from public data, so that you need no labels.

    It shows the credit and terms of use of each set before it downloads that. Several are for
    non-commercial use only, and a model holds parts of them.

    \b
    Example:
      skewfit ready restaurant && skewfit summarise restaurant.skewfit reviews.csv
    """
    from skewfit.models.format import archive
    from skewfit.report.evaluation import Evaluation
    from skewfit.workflows.choosing import name_or_folder
    from skewfit.workflows.ready import build_ready_model

    output = output or Path(f"{domain}.skewfit")
    options.require_model_path(output)
    model, assessment = build_ready_model(domain, encoder and name_or_folder(encoder))
    archive.write(model, output)
    typer.echo(Evaluation(model, assessment, f"On the test file of {domain}", [output.name]))
    typer.echo(f"\nSaved {output}. The terms of use above hold for it too.")
