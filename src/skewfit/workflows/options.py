"""The options of `skewfit fit`, which an entry of the pipeline's `own_data` takes too.

It imports nothing slow, so that --help and the check of params.yaml are instant.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Names = list[str] | None
SkipBroken = Annotated[
    bool, Option("--skip-broken", help="Leave out images that are missing or corrupt.")
]
Positive = Annotated[
    str | None,
    Option(metavar="CLASS", help="Which of two classes the goals and scores are about."),
]
MinPrecision = Annotated[
    float | None,
    Option(metavar="P", help="Catch the most at this precision. Of many classes, route."),
]
MinRecall = Annotated[
    float | None, Option(metavar="R", help="Flag the fewest, at this recall or more.")
]
CostRatio = Annotated[
    float | None, Option(metavar="K", help="A miss costs as much as K false alarms.")
]
FlagShare = Annotated[
    float | None, Option(metavar="S", help="Flag this share of the rows, such as 0.05.")
]
BaseRate = Annotated[
    float | None,
    Option(metavar="R", help="The share of positives in use, if the rows have another."),
]


def _columns(help: str) -> object:
    return Option(metavar="COLUMNS", help=help)


def _column(help: str) -> object:
    return Option(metavar="COLUMN", help=help)


def _name(help: str) -> object:
    return Option(metavar="NAME", help=help)


@dataclass(frozen=True)
class FitOptions:
    """All that shapes a model or its score. The fields from `labels` on say how a file is read."""

    test: Annotated[
        Path | None, Option(metavar="FILE", help="Rows to score on. None are then held out.")
    ] = None
    positive: Positive = None
    min_precision: MinPrecision = None
    min_recall: MinRecall = None
    cost_ratio: CostRatio = None
    flag_share: FlagShare = None
    base_rate: BaseRate = None
    increasing: Annotated[Names, _columns("The probability may only rise with these.")] = None
    decreasing: Annotated[Names, _columns("The probability may only fall with these.")] = None
    label_delay: Annotated[
        str | None,
        Option(metavar="SPAN", help="With --time: how long labels take to come, as in 30D."),
    ] = None
    model: Annotated[
        Literal[
            "auto",
            "linear",
            "kernel",
            "mlp",
            "svm",
            "boosted-trees",
            "interaction-trees",
            "extra-trees",
        ],
        Option(help="The one candidate to try. auto blends those that suit the data."),
    ] = "auto"
    set: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE",
            help="An argument of the estimator, or of the candidate that --model names.",
        ),
    ] = None
    encoder: Annotated[
        str | None, _name("For text: a Hugging Face sentence encoder, or its folder.")
    ] = None
    time_budget: Annotated[
        float | None, Option(min=0.001, metavar="SECONDS", help="About the most time to take.")
    ] = None
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N")] = 0
    backbone: Annotated[str, _name("For images: a Hugging Face model, or its folder.")] = (
        "microsoft/resnet-50"
    )
    test_split: Annotated[str | None, _name("The part of an image set to score on.")] = None
    skip_broken: SkipBroken = False

    labels: Annotated[
        Names,
        _columns(
            "The label columns: a,b,c, a pattern such as 'tag_*', N for the first N or -N for the "
            "last N. One column may hold lists such as a;b;c."
        ),
    ] = None
    task: Annotated[
        Literal["multilabel", "multiclass", "aspects", "images"] | None,
        Option(help="The task, where the file leaves it open."),
    ] = None
    text: Annotated[Names, _columns("Columns of free text, or the sentences of aspect terms.")] = (
        None
    )
    aspect: Annotated[str | None, _column("The column of aspect terms.")] = None
    exact_names: Annotated[
        bool, Option("--exact-names", help="Keep spellings such as Yes and yes apart.")
    ] = False
    split: Annotated[str | None, _name("One part of an image set, such as train.")] = None
    id: Annotated[str | None, _column("The column that names the rows.")] = None
    ignore: Annotated[Names, _columns("Columns to leave out.")] = None
    categorical: Annotated[Names, _columns("Columns to one-hot, whatever they look like.")] = None
    numeric: Annotated[
        Names, _columns("Columns of numbers, even if they look like ids or codes.")
    ] = None
    format: Annotated[
        str | None, _name("The format, such as csv, where the content does not tell.")
    ] = None
    header: Annotated[
        bool | None,
        Option("--header/--no-header", help="Whether a table's first row names its columns."),
    ] = None
    encoding: Annotated[str | None, _name("The text encoding, such as cp1252.")] = None
    sheet: Annotated[str | None, _name("The worksheet of a workbook.")] = None
    group: Annotated[
        str | None, _column("Rows that share its value, such as a customer, stay together.")
    ] = None
    time: Annotated[str | None, _column("Dates or numbers. The latest rows give the score.")] = None
    weight: Annotated[str | None, _column("The column of how much each row counts.")] = None
    by: Annotated[
        str | None, _column("Score each of its segments, and name those that are clearly worse.")
    ] = None
