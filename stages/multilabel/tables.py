"""The Micro-AUC study's tables, which set what it measured beside what the paper published."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from skewfit.report.table import Column, Row, Table
from stages.publishing import published

_DATASET = Column("data set", "{dataset}")
_LOSS = Column("loss", "{loss}")
_RUN = [_DATASET, Column("model", "{model}"), Column("recipe", "{recipe}"), _LOSS]
_INVERSE_TAU = Column(
    "1/τ", "{inverse_tau:.1f}", note="**1/τ** is the imbalance: at 10, one entry in 10 is positive."
)
_PUBLISHED = """\
**published** is the paper's figure. It has none where its all-pairs loss took over a week."""
_RECIPES = {
    "paper": """\
**paper recipe** is our run of Appendix C.1: SGD for a fixed number of epochs. As in the paper, \
its weight decay is the best of its grid *on the reported folds*, which flatters it. The paper \
gives no scaling, momentum, seed or folds, so it cannot match exactly: we standardise, and use \
momentum 0.9.""",
    "converged": """\
**converged** chooses everything inside each training fold. It does not penalise the bias, which \
is what tells a common label from a rare one, and it trains until the objective (for the MLP, the \
validation score) settles. The univariate loss's gradient is smaller by about τ, so on \
imbalanced data a fixed SGD budget tends to leave it furthest from its optimum.""",
}
_PUBLISHED_BOUND = """\
**published** is above 1 throughout the paper. The paper does not say how it measured r, Λ and B, \
so this column is no target."""
_CAVEATS = """\
The terms are those of Corollaries 2 to 4 at δ = {delta}, as means over the folds. The held-out \
risk is what they bound: 1 − Micro-AUC, with a tie counted as an error.

- A bound above 1 says nothing. For a figure to rely on, use the intervals in \
[the table of every run](scores.md).
- The radius r is the largest row norm, and B is the loss at the worst margin that r and the \
weights allow. The bias counts as the weight of a constant feature.
- Λ is the Frobenius norm of the weights. With the per-label norm of Eq. 17, the Cauchy-Schwarz \
step of Lemma B.5.1 loses a factor of up to √K.
- Λ is measured on the fitted model, whereas the theorem fixes it before seeing the data.
- The proof treats the nK entries as independent, though those of one row share their features."""


class Family(NamedTuple):
    """The models of ours that are compared with one of the paper's tables."""

    name: str
    table: str
    models: tuple[str, ...]


LINEAR = Family("linear", "table3", ("linear",))
NONLINEAR = Family("kernel or MLP", "table7", ("mlp", "kernel"))


@dataclass(frozen=True)
class Results:
    """What the study measured on all of its data sets, with the settings that the notes quote."""

    imbalance: dict[str, Row]
    scores: list[Row]
    bounds: list[Row]
    folds: int
    confidence: float
    delta: float

    @classmethod
    def gather(
        cls,
        imbalance: dict[str, Row],
        scores: dict[str, list[Row]],
        bounds: dict[str, list[Row]],
        **settings: Any,
    ) -> "Results":
        """Join the results of separate data sets."""

        def flat(by_dataset: dict[str, list[Row]]) -> list[Row]:
            return [
                {"dataset": dataset, "inverse_tau": imbalance[dataset]["imb2"], **row}
                for dataset, rows in by_dataset.items()
                for row in rows
            ]

        return cls(imbalance, flat(scores), flat(bounds), **settings)

    @property
    def datasets(self) -> list[str]:
        return list(self.imbalance)

    @property
    def losses(self) -> list[str]:
        return list(dict.fromkeys(row["loss"] for row in self.scores))

    def select(self, **wanted: str) -> list[Row]:
        """Return the scores whose fields have these values."""
        return [row for row in self.scores if wanted.items() <= row.items()]

    def converged(self, dataset: str, family: Family) -> list[Row]:
        """Return the scores of a family's models under the converged recipe."""
        rows = self.select(dataset=dataset, recipe="converged")
        return [row for row in rows if row["model"] in family.models]


def published_cell(table: str, dataset: str, loss: str) -> Any:
    """Return the paper's figure, which in Tables 3 and 7 is a mean and a deviation, or None."""
    return published("micro_auc", table).get(dataset, {}).get(loss)


def best_published(dataset: str, family: Family) -> float | None:
    """Return the best Micro-AUC that the paper has for a data set, over its three losses."""
    cells = published("micro_auc", family.table).get(dataset, {}).values()
    return max((cell[0] for cell in cells if cell), default=None)


def chosen_by_validation(rivals: list[Row]) -> float:
    """Return the mean held-out Micro-AUC when each fold takes the run that validates best."""
    return fmean(
        max(rivals, key=lambda row: row["fold_validation"][fold])["fold_micro_auc"][fold]
        for fold in range(len(rivals[0]["fold_micro_auc"]))
    )


def summary(results: Results) -> Table:
    """Compare our best converged model on each data set with the best published one."""
    rows = [
        max(rivals, key=lambda row: row["micro_auc"])
        | {"family": family.name, "published": best_published(dataset, family)}
        | {"by_validation": chosen_by_validation(rivals)}
        for family in (LINEAR, NONLINEAR)
        for dataset in results.datasets
        if (rivals := results.converged(dataset, family))
    ]
    columns = [
        _DATASET,
        Column("kind of model", "{family}"),
        Column(
            "chosen by validation",
            "{by_validation:.4f}",
            note="**chosen by validation** takes, in each fold, the model and loss with the best "
            "score inside the training rows.",
        ),
        Column(
            "best published",
            "{published:.4f}",
            note="**best published** is the maximum over the losses in the paper's Table 3 for the "
            "linear model, and in its Table 7 for the others.",
        ),
        Column(
            "our best",
            "{micro_auc:.4f}",
            note="**our best** is the maximum over our held-out scores, which flatters it.",
        ),
        Column("which is", "{model}, {loss}"),
    ]
    notes = "Mean held-out Micro-AUC of the models that are trained to convergence."
    return Table("summary", "Micro-AUC of the best models", columns, rows, notes)


def statistics(results: Results) -> Table:
    keys = ("rows", "features", "labels", "imb1", "imb2", "imb3")
    rows = []
    for dataset, stats in results.imbalance.items():
        theirs = published("micro_auc", "table2").get(dataset, [None] * len(keys))
        printed = {f"published_{key}": value for key, value in zip(keys, theirs, strict=True)}
        rows.append({"dataset": dataset} | stats | printed)
    columns = [_DATASET, *(Column(key, f"{{{key}:d}}") for key in keys[:3])]
    columns += [Column(key, f"{{{key}:.4f}}") for key in ("cardinality", "density")]
    columns.append(Column("τ", "{tau:.4f}"))
    cut = "The **published** figures are sometimes truncated where ours are rounded."
    for key in keys[3:]:
        columns.append(Column(key.title(), f"{{{key}:.2f}}"))
        columns.append(Column(f"published {key.title()}", f"{{published_{key}:.1f}}", note=cut))
    return Table(
        "table2",
        "Size and imbalance of the multi-label data",
        columns,
        rows,
        "Cardinality is the mean number of labels on a row, and density divides it by the number "
        "of labels. τ is the share of the rarer kind of entry. Imb1 = √(1/τ), Imb2 = 1/τ and "
        "Imb3 = Imb1·Imb2. Each label's count is in [label_counts.csv](label_counts.csv).",
        in_paper="Table 2",
    )


def linear(results: Results) -> Table:
    runs = {"paper recipe": ("paper", "linear"), "converged": ("converged", "linear")}
    return _side_by_side(results, LINEAR, "Micro-AUC of the linear model, by loss", runs)


def nonlinear(results: Results) -> Table:
    runs = {
        "MLP, paper recipe": ("paper", "mlp"),
        "MLP, converged": ("converged", "mlp"),
        "kernel, converged": ("converged", "kernel"),
    }
    return _side_by_side(results, NONLINEAR, "Micro-AUC of the MLP and kernel model, by loss", runs)


def _side_by_side(
    results: Results, family: Family, title: str, runs: dict[str, tuple[str, str]]
) -> Table:
    def mean_and_std(header: str, key: str, note: str) -> Column:
        return Column(header, f"{{{key}:.4f}} ± {{{key}_std:.4f}}", note=note)

    rows: dict[tuple[str, str], Row] = {}
    for scored in results.scores:
        if scored["model"] in family.models:
            cell = scored["dataset"], scored["loss"]
            mean, std = published_cell(family.table, *cell) or (None, None)
            row = rows.setdefault(cell, scored | {"published": mean, "published_std": std})
            key = f"{scored['recipe']}_{scored['model']}"
            row |= {key: scored["micro_auc"], f"{key}_std": scored["std"]}
    columns = [_DATASET, _LOSS, mean_and_std("published", "published", _PUBLISHED)]
    columns += [
        mean_and_std(header, "_".join(run), _RECIPES[run[0]]) for header, run in runs.items()
    ]
    notes = f"Mean ± standard deviation over {results.folds} folds."
    in_paper = f"Table {family.table[-1]}"
    return Table(family.table, title, [*columns, _INVERSE_TAU], [*rows.values()], notes, in_paper)


def bounds(results: Results) -> Table:
    rows = [
        row | {"published": published_cell("table6", row["dataset"], row["loss"])}
        if row["model"] == "linear"
        else row
        for row in results.bounds
    ]
    rows.sort(key=lambda row: (results.datasets.index(row["dataset"]), row["model"], row["recipe"]))
    terms = [Column(key, f"{{{key}:.2f}}") for key in ("empirical", "complexity", "confidence")]
    totals = [
        Column("bound", "{bound:.1f}"),
        Column("published", "{published:.1f}", note=_PUBLISHED_BOUND),
    ]
    return Table(
        "table6",
        "Generalisation bounds, beside the held-out risk",
        [*_RUN, *totals, Column("held-out risk", "{risk:.4f}"), *terms, _INVERSE_TAU],
        rows,
        _CAVEATS.format(delta=results.delta),
        in_paper="Table 6",
    )


def every_score(results: Results) -> Table:
    notes = (
        "The interval resamples held-out rows. It covers the mean Micro-AUC of these fitted models "
        "on new rows, and not the variation from one training set to another. Macro-AUC leaves "
        "out a label that has no positive in a fold. Macro-F1 does too, unless it is predicted."
    )
    if results.select(recipe="paper"):
        notes += " The paper recipe has no validation rows, so it fits F1's threshold in training."
    return Table(
        "scores",
        "Every run: intervals, Macro-AUC and F1",
        [
            *_RUN,
            Column("Micro-AUC", "{micro_auc:.4f}"),
            Column(f"{results.confidence:.0%} interval", "{low:.4f} to {high:.4f}"),
            Column("Macro-AUC", "{macro_auc:.4f}"),
            Column("micro-F1", "{micro_f1:.4f}"),
            Column("macro-F1", "{macro_f1:.4f}"),
            Column("weight decay by fold", "{weight_decays}"),
            _INVERSE_TAU,
        ],
        [
            row | {"weight_decays": " ".join(f"{decay:.2g}" for decay in row["fold_weight_decay"])}
            for row in results.scores
        ],
        notes,
    )
