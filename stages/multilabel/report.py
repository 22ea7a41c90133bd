"""The Micro-AUC study's tables, plots and DVC metrics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, median

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skewfit.report.figure import COLOURS, MARKERS, WIDTH, panels, save
from skewfit.report.table import Row, write_csv
from stages.common import REPORTS, Metrics, read_json, results_path, run_step, write_metrics
from stages.multilabel import tables
from stages.multilabel.params import MultilabelParams
from stages.multilabel.tables import (
    LINEAR,
    NONLINEAR,
    Family,
    Results,
    best_published,
    chosen_by_validation,
    published_cell,
)
from stages.publishing import MICRO_AUC_PAPER, scope, write_study

_CLOSE = 0.01
_INTRODUCTION = f"""\
When a row can have several labels and most of them are rare, which training loss best ranks the \
true labels above the false ones? Micro-AUC measures that ranking: 1 is perfect, and 0.5 is \
chance. This study repeats the experiments of {MICRO_AUC_PAPER}. It compares the usual \
*univariate* loss with a *reweighted* and a *pairwise* one, by cross-validation. A model is \
trained by the *paper* recipe, for a fixed number of epochs, or by ours until it has *converged*."""
_FIGURES = {
    "against_published.png": "Our Micro-AUC, minus the best published figure",
    "micro_auc.png": "Micro-AUC against imbalance, with a marker for each data set and loss. "
    "Labels get rarer to the right.",
    "bounds.png": "The generalisation bounds against imbalance, with a marker for each data set "
    "and loss. A bound above the dotted line says nothing.",
}


def report() -> None:
    study = MultilabelParams.read().multilabel
    # A data set that was taken off the list leaves its files, so the params say what to read.
    parts = {
        part: {name: read_json(results_path("multilabel", name, part)) for name in study.datasets}
        for part in ("imbalance", "scores", "bounds")
    }
    results = Results.gather(
        **parts, folds=study.folds, confidence=study.confidence, delta=study.delta
    )
    _write_report(results, REPORTS / "multilabel")
    write_metrics("multilabel", *_metrics(results))
    print(f"The Micro-AUC results are in {(REPORTS / 'multilabel' / 'README.md').absolute()}")


def _write_report(results: Results, folder: Path) -> None:
    summary = tables.summary(results)
    if compared := [row for row in summary.rows if row["published"]]:
        _plot_against_published(compared, folder / "against_published.png")
    _plot_micro_auc(results, folder / "micro_auc.png")
    if results.bounds:
        _plot_bounds(results, folder / "bounds.png")
    write_study(
        folder,
        "Ranking rare labels",
        results.datasets,
        _findings(results),
        [
            summary,
            tables.linear(results),
            tables.nonlinear(results),
            tables.statistics(results),
            tables.bounds(results),
            tables.every_score(results),
        ],
        {file: caption for file, caption in _FIGURES.items() if (folder / file).exists()},
        headline=_headline(results),
        introduction=_INTRODUCTION,
    )
    counts = [
        {"dataset": dataset, "label": label, "positives": count}
        for dataset, stats in results.imbalance.items()
        for label, count in stats["label_counts"].items()
    ]
    write_csv(folder / "label_counts.csv", list(counts[0]), counts)


def _metrics(results: Results) -> tuple[Metrics, Metrics]:
    """Return each run's test Micro-AUC, and its validation Micro-AUC if it holds rows out.

    Where there are both, they belong to the same models: those that validation chose.
    """
    test: Metrics = {dataset: {} for dataset in results.datasets}
    validation: Metrics = {dataset: {} for dataset in results.datasets}
    for row in results.scores:
        dataset, name = row["dataset"], f"{row['recipe']}-{row['model']}-{row['loss']}"
        test[dataset][name] = fmean(row["fold_validated_micro_auc"] or row["fold_micro_auc"])
        if row["fold_validation"]:
            validation[dataset][name] = fmean(row["fold_validation"])
    return test, validation


def _headline(results: Results) -> str:
    scores = [
        chosen_by_validation(rivals)
        if (rivals := results.select(dataset=dataset, recipe="converged"))
        else fmean(row["micro_auc"] for row in results.select(dataset=dataset))
        for dataset in results.datasets
    ]
    prior = fmean(stats["prior"] for stats in results.imbalance.values())
    return (
        f"{scope(results.datasets)}, skewfit ranks the labels of unseen rows with a Micro-AUC of "
        f"**{fmean(scores):.3f}**, against {prior:.3f} for ranking them by how common they are."
    )


def _findings(results: Results) -> Iterator[str]:
    for family in (LINEAR, NONLINEAR):
        yield from _against_published(results, family)
    for recipe in ("converged", "paper"):
        yield from _spread_of_losses(results, recipe)
    for family in (LINEAR, NONLINEAR):
        yield from _reproduction(results, family)
    if results.bounds:
        vacuous = sum(row["bound"] > 1 for row in results.bounds)
        yield f"{vacuous} of the {len(results.bounds)} bounds are above 1, and so say nothing."


def _against_published(results: Results, family: Family) -> Iterator[str]:
    leads = {
        dataset: max(row["micro_auc"] for row in rows) - theirs
        for dataset in results.datasets
        if (rows := results.converged(dataset, family))
        and (theirs := best_published(dataset, family))
    }
    if leads:
        worst, best = min(leads, key=leads.__getitem__), max(leads, key=leads.__getitem__)
        yield (
            f"Our best converged {family.name} model is above the best published figure on "
            f"{sum(lead > 0 for lead in leads.values())} of {len(leads)} sets. The difference runs "
            f"from {leads[worst]:+.4f} ({worst}) to {leads[best]:+.4f} ({best})."
        )


def _spread_of_losses(results: Results, recipe: str) -> Iterator[str]:
    spreads = {}
    for dataset in results.datasets:
        rows = results.select(dataset=dataset, recipe=recipe, model="linear")
        if len(aucs := [row["micro_auc"] for row in rows]) > 1:
            spreads[dataset] = max(aucs) - min(aucs)
    if spreads:
        widest = max(spreads, key=spreads.__getitem__)
        training = "as in the paper" if recipe == "paper" else "to convergence"
        yield (
            f"Trained {training}, the linear model's best and worst losses differ in Micro-AUC by "
            f"at most {spreads[widest]:.4f} ({widest})."
        )


def _reproduction(results: Results, family: Family) -> Iterator[str]:
    """Say how far our run of the paper's recipe is from the published cells."""
    gaps = {
        f"{row['dataset']} {row['loss']}": row["micro_auc"] - cell[0]
        for row in results.select(recipe="paper", model=family.models[0])
        if (cell := published_cell(family.table, row["dataset"], row["loss"]))
    }
    if gaps:
        far = [f"{cell} ({gap:+.3f})" for cell, gap in gaps.items() if abs(gap) > _CLOSE]
        yield (
            f"Our run of the paper's recipe is a median of {median(map(abs, gaps.values())):.4f} "
            f"from the {len(gaps)} published cells of the paper's "
            f"[Table {family.table[-1]}]({family.table}.md), whose notes say why. "
            f"It is over {_CLOSE} away on: {', '.join(far) or 'none'}."
        )


def _plot_against_published(summary: Sequence[Row], path: Path) -> None:
    """Plot our model that validation chose, minus the best of the paper's three losses."""
    datasets = list(dict.fromkeys(row["dataset"] for row in summary))
    figure = Figure(figsize=(WIDTH, 0.36 * len(datasets) + 1.3), layout="constrained")
    panel = figure.subplots()
    for family, colour, shift in zip((LINEAR, NONLINEAR), COLOURS, (-0.2, 0.2), strict=False):
        rows = [row for row in summary if row["model"] in family.models]
        places = [datasets.index(row["dataset"]) + shift for row in rows]
        leads = [100 * (row["by_validation"] - row["published"]) for row in rows]
        bars = panel.barh(places, leads, 0.38, color=colour, label=family.name)
        panel.bar_label(bars, fmt="{:+.2f}", size=8.5, padding=2)
    panel.axvline(0, color="black", linewidth=0.8)
    panel.set_yticks(range(len(datasets)), datasets)
    panel.invert_yaxis()
    panel.set_title("Held-out Micro-AUC, minus the paper's best figure", loc="left")
    panel.set_xlabel("percentage points")
    panel.margins(x=0.12, y=0.015)
    panel.spines[["top", "right"]].set_visible(False)
    title = "our model, chosen by validation"
    figure.legend(title=title, loc="outside lower center", ncols=2, frameon=False)
    save(figure, path)


def _plot_micro_auc(results: Results, path: Path) -> None:
    with _by_run(results, results.scores, "micro_auc", "held-out Micro-AUC", path) as axes:
        aucs = [row["micro_auc"] for row in results.scores]
        for panel in axes:
            panel.set_ylim(min(aucs) - 0.01, max(aucs) + 0.01)


def _plot_bounds(results: Results, path: Path) -> None:
    with _by_run(results, results.bounds, "bound", "bound on 1 − Micro-AUC", path) as axes:
        totals = [1, *(row["bound"] for row in results.bounds)]
        for panel in axes:
            panel.set(yscale="log", ylim=(min(totals) / 2, max(totals) * 2))
            panel.axhline(1, color="grey", linestyle=":", label="trivial bound")


@contextmanager
def _by_run(
    results: Results, rows: list[Row], key: str, y_label: str, path: Path
) -> Iterator[list[Axes]]:
    """Draw a panel for each model and recipe, with a marker for each data set and loss."""
    runs = sorted({(row["model"], row["recipe"]) for row in rows})
    titles = [f"{model}, {recipe} recipe" for model, recipe in runs]
    with panels(path, titles, "imbalance, 1/τ", y_label) as axes:
        for panel, run in zip(axes, runs, strict=True):
            for loss, colour, marker in zip(results.losses, COLOURS, MARKERS, strict=False):
                shown = [r for r in rows if (r["model"], r["recipe"], r["loss"]) == (*run, loss)]
                x, y = [row["inverse_tau"] for row in shown], [row[key] for row in shown]
                panel.plot(x, y, marker, color=colour, fillstyle="none", mew=1.4, label=loss)
        yield axes


if __name__ == "__main__":
    run_step(report)
