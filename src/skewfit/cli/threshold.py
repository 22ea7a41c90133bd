"""`skewfit threshold`: a new goal for a saved model, with no refit."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skewfit.cli import options
from skewfit.errors import InputError
from skewfit.workflows.options import (
    BaseRate,
    CostRatio,
    FlagShare,
    MinPrecision,
    MinRecall,
    Positive,
    SkipBroken,
)

if TYPE_CHECKING:
    from skewfit.io.reading import ReadOptions


@options.reads(*options.CONTENT, *options.FORMAT, "group", "weight")
def threshold(
    reading: "ReadOptions",
    model: options.Model,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="NEW", help="The model to write. It may be MODEL."),
    ],
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="Recent labelled rows to recalibrate on."),
    ] = None,
    positive: Positive = None,
    min_precision: MinPrecision = None,
    min_recall: MinRecall = None,
    cost_ratio: CostRatio = None,
    flag_share: FlagShare = None,
    base_rate: BaseRate = None,
    skip_broken: SkipBroken = False,
    as_json: options.AsJson = False,
) -> None:
    """Give a saved model a new goal or base rate, without fitting it again.

    The threshold is chosen on the model's stored validation, or on FILE. With no goal, the model's
    own is kept.

    \b
    Examples:
      skewfit threshold claims.skewfit --min-recall 0.9 -o wide.skewfit
      skewfit threshold claims.skewfit last-month.csv --flag-share 0.05 -o claims.skewfit
    """
    import numpy as np

    from skewfit.evaluation.decisions import GOALS
    from skewfit.models.format import archive
    from skewfit.report import sentences
    from skewfit.workflows.inputs import File, labelled_rows, load_classifier

    goals = dict(zip(GOALS, (min_precision, min_recall, cost_ratio, flag_share), strict=True))
    if all(value is None for value in (file, base_rate, positive, *goals.values())):
        raise InputError("Give a goal such as --min-precision, a --base-rate, or a FILE of rows.")
    options.require_model_path(output, file)
    old = load_classifier(model)
    rows = file and labelled_rows(old, File(file, reading, skip_broken), None, {})
    new = old.with_threshold(rows, rows and rows.y, base_rate=base_rate, positive=positive, **goals)
    archive.write(new, output)

    rule = new.rule_
    assert rule is not None
    target, lines = new.target_, list(sentences.goal(rule))
    found = {"model": str(output), "decision": new.decision_ if rule.goal else None}
    if target.flagged_columns is not None:
        what = "a label" if target.positive is None else repr(new.class_names[target.positive])
        lines.append(sentences.flags_from(what, cut := rule.flags_from(target.positive)))
        found["threshold"] = np.asarray(cut).tolist()
    typer.echo(json.dumps(found) if as_json else "\n".join([*lines, f"Saved {output}."]))
