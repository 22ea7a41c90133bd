"""The commands that work on a user's file. Each imports what it needs, so --help is instant."""

import json
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skewfit.atomic import whole_file
from skewfit.cli import options
from skewfit.errors import notes_added_up, recorded_notes
from skewfit.workflows.options import (
    BaseRate,
    FitOptions,
    SkipBroken,
)

if TYPE_CHECKING:
    from skewfit.io.dataset import Dataset
    from skewfit.io.reading import ReadOptions


@options.reads(*options.CONTENT, *options.COLUMNS, *options.FORMAT)
def stats(
    reading: "ReadOptions",
    file: options.File,
    as_json: options.AsJson = False,
) -> None:
    """Show what a file holds, and how imbalanced its labels are.

    \b
    Examples:
      skewfit stats yeast.arff
      skewfit stats tickets.csv --labels 'tag_*' --json
    """
    from skewfit.loading.files import load_blocks
    from skewfit.report.contents import contents_text, figures, imbalance_text, label_counts

    with notes_added_up():
        (data,) = load_blocks(file, reading)
    if as_json:
        typer.echo(json.dumps(figures(data) | {"label_counts": label_counts(data)}))
    else:
        typer.echo(f"{contents_text(file, reading, data)}\n{imbalance_text(data)}")


@options.fits
def fit(
    given: FitOptions,
    file: options.File,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="The default is FILE's name.skewfit."),
    ] = None,
    report: options.Report = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit a model to a file, score it on held-out rows, and save it.

    Without --test, a fifth of the rows give the score, and the saved model is then fitted on all.

    \b
    Examples:
      skewfit fit yeast.arff
      skewfit fit tickets.csv --labels tags -o tickets.skewfit
      skewfit fit claims.csv --group customer --min-precision 0.8 --report claims.html
      skewfit fit a7a --test a7a.t --model svm --set n_trials=10
      skewfit fit VOCdevkit --split train --test-split val
    """
    from skewfit.models.format import archive
    from skewfit.report.contents import contents_text
    from skewfit.report.evaluation import Evaluation
    from skewfit.workflows.fit import FileFit

    stem = file.resolve().name.partition(".")[0].lstrip("-")
    output = output or Path(f"{stem or 'model'}.skewfit")
    options.require_model_path(output, file, given.test)
    options.require_page(report, file, given.test, output)

    def describe(raw: "Dataset") -> None:
        typer.echo(contents_text(file, job.reading, raw) + "\n", err=as_json)

    job = FileFit(file, given, on_read=describe)
    with recorded_notes() as warnings:
        fitted, data, scored, method = result = job.run()
    archive.write(fitted, output)

    about = {"test_rows": len(scored.data.y), "scored_by": method, "model": str(output)}
    about |= {"estimator": fitted.description, "features": len(fitted.input_schema.feature_names)}
    options.show(Evaluation.of_fit(result, output.name, warnings), as_json, report, **about)
    saved = f"\nSaved {output}: {fitted.description}, fitted on {len(data.y):,} rows."
    typer.echo(saved, err=as_json)


@options.reads(*options.CONTENT, *options.FORMAT, "group", "weight", "by")
def evaluate(
    reading: "ReadOptions",
    model: options.Model,
    file: options.File,
    skip_broken: SkipBroken = False,
    against: Annotated[
        Path | None, typer.Option(metavar="OLD", help="A model to compare with, on the same rows.")
    ] = None,
    base_rate: BaseRate = None,
    flag_top: options.FlagTop = None,
    amount: options.Amount = None,
    review_cost: options.ReviewCost = None,
    report: options.Report = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a saved model on a labelled file.

    Rows that the model was fitted on are left out, as are those of the one to compare with.

    \b
    Examples:
      skewfit evaluate tickets.skewfit last-month.csv
      skewfit evaluate new.skewfit last-month.csv --against old.skewfit --report check.html
      skewfit evaluate claims.skewfit last-month.csv --by region --amount claimed --review-cost 40
    """
    from skewfit.report import evaluation
    from skewfit.workflows.inputs import File

    options.require_page(report, model, file, against)
    found = evaluation.evaluate(
        model,
        File(file, reading, skip_broken),
        against=against,
        base_rate=base_rate,
        flag_top=flag_top,
        amount=amount,
        review_cost=review_cost,
    )
    options.show(found, as_json, report)


@options.reads(*options.CONTENT, *options.FORMAT, "id")
def predict(
    reading: "ReadOptions",
    model: options.Model,
    file: options.File,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A .csv, .tsv or .parquet file. The default is CSV on standard output.",
        ),
    ] = None,
    skip_broken: SkipBroken = False,
    top_k: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="K", help="Give the K likeliest labels, not all probabilities."
        ),
    ] = None,
    flag_top: options.FlagTop = None,
    amount: options.Amount = None,
    review_cost: options.ReviewCost = None,
) -> None:
    """Predict a file's rows, in their order. The file needs no labels.

    Each row gets its id, its prediction, and the probability of each label or class. An aspect
    model also takes raw reviews, and gives a row for each term that it finds in them.

    \b
    Examples:
      skewfit predict tickets.skewfit new.csv -o tagged.csv
      skewfit predict claims.skewfit today.csv --flag-top 200 -o queue.csv
      skewfit predict restaurant.skewfit reviews.txt -o terms.csv
    """
    from skewfit.evaluation.triage import triage_for
    from skewfit.report.predictions import write_predictions
    from skewfit.workflows.inputs import File, load_classifier
    from skewfit.workflows.predict import predict_file

    if output:
        options.require_writable(output, model, file)
    fitted = load_classifier(model)
    triage = triage_for(fitted.target_, fitted.rule_, flag_top, amount is not None, review_cost)
    reading = replace(reading, metadata={} if amount is None else {"amount": amount})
    frames = predict_file(fitted, File(file, reading, skip_broken), top_k, triage)
    with notes_added_up(), whole_file(output) if output else nullcontext(sys.stdout.buffer) as out:
        write_predictions(frames, out, output.suffix.lower() if output else ".csv")
        out.flush()
    if output:
        typer.echo(f"The predictions are in {output}.", err=True)
