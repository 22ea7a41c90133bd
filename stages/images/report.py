"""The image study's tables and DVC metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from skewfit.catalogue.entries import catalogue
from skewfit.report.table import Column, Row, Table
from stages.common import REPORTS, Metrics, read_json, results_path, run_step, write_metrics
from stages.images.params import ImageParams
from stages.publishing import MICRO_AUC_PAPER, published, scope, write_study

_DATASET = Column("data set", "{dataset}")
_LOSSES = ("pairwise", "univariate", "reweighted")
_STATISTICS = ("rows", "labels", "imb1", "imb2", "imb3")
_TABLES = {
    "resnet34": ("table5", "Micro-AUC with ResNet-34"),
    "vgg11": ("table8", "Micro-AUC with VGG-11"),
    "small": ("small", "Micro-AUC with a small network"),
}
_IN_PAPER = {"table5": "Table 5", "table8": "Table 8"}
_INTRODUCTION = f"""\
Do the losses for rare labels also help a neural network to say which of several things a picture \
shows? This study follows the image experiments of {MICRO_AUC_PAPER}. It trains a model with each \
loss, and scores it by Micro-AUC on test images: 1 is perfect, and 0.5 is chance."""
_FULL_SIZE = {"size": 300, "batch_size": 256, "epochs": 40}
_FROM_SCRATCH = """\
One run from random weights, at {size} × {size} pixels: {epochs} epochs of SGD in batches of \
{batch_size}, at a learning rate of {learning_rate:g}, with the {base} base loss. It trains on \
seven tenths of the training images, and the rest choose its weight decay from {decays}."""
_REDUCED = """\
**Full-size results are not measured.** The published figures are for the whole sets, at 300 × 300 \
pixels for 40 epochs, and cannot be compared with these."""
_PRETRAINED = """\
`MicroAUCClassifier` on the frozen features of {name}, at 224 × 224 pixels. Its weight decay is \
chosen on the training images. The backbone has learnt from other images, which the paper's \
networks had not."""
_COLUMNS = """\
Intervals are at {confidence:.0%}, over the test images. **label frequencies** ranks by how common \
each label is in training, and never looks at an image."""


@dataclass(frozen=True)
class Results:
    """What the study measured on all of its data sets, with the settings that the notes quote."""

    label_sets: dict[str, Row]
    scores: dict[str, Any]
    networks: list[str]
    backbones: dict[str, str]
    recipe: Row
    confidence: float


def report() -> None:
    study = ImageParams.read().images
    results = Results(
        label_sets={name: _read(name, "imbalance") for name in study.label_sets},
        scores={name: _read(name, "scores") for name in study.plan.datasets},
        networks=study.networks,
        backbones={name: study.per_backbone[name] for name in study.backbones},
        recipe=study.plan.recipe.model_dump() | {"base": study.base},
        confidence=study.confidence,
    )
    _write_report(results, REPORTS / "images")
    write_metrics("images", _metrics(results, "estimate"), _metrics(results, "validation"))
    print(f"The image results are in {(REPORTS / 'images' / 'README.md').absolute()}")


def _read(dataset: str, name: str) -> Any:
    return read_json(results_path("images", dataset, name))


def _write_report(results: Results, folder: Path) -> None:
    decays = ", ".join(f"{decay:g}" for decay in results.recipe["weight_decays"])
    method = _FROM_SCRATCH.format(**results.recipe, decays=decays)
    tables = [_scores(results, network, *_TABLES[network], method) for network in results.networks]
    tables += [
        _scores(results, key, key, f"Micro-AUC on pretrained {name}", _PRETRAINED.format(name=name))
        for key, name in results.backbones.items()
    ]
    tables += [_statistics(results), _choices(results)]
    names = list(dict.fromkeys([*results.scores, *results.label_sets]))
    write_study(
        folder,
        "Labelling images",
        names,
        _findings(results),
        tables,
        {},
        headline=_headline(results),
        introduction=_INTRODUCTION,
    )


def _headline(results: Results) -> str:
    sets = results.scores.values()
    chosen = [max(scored["runs"], key=lambda run: run["validation"]) for scored in sets]
    return (
        f"{scope(list(results.scores))}, skewfit ranks the labels of test images with a Micro-AUC "
        f"of **{fmean(run['estimate'] for run in chosen):.3f}**, against "
        f"{fmean(scored['about']['prior'] for scored in sets):.3f} for ranking them by how common "
        "they are."
    )


def _metrics(results: Results, key: str) -> Metrics:
    """Return each run's Micro-AUC: its "estimate" on the test images, or its "validation"."""
    return {
        dataset: {f"{run['model']}-{run['loss']}": run[key] for run in scored["runs"]}
        for dataset, scored in results.scores.items()
    }


def _findings(results: Results) -> Iterator[str]:
    for dataset, scored in results.scores.items():
        spans = []
        for model in (*results.networks, *results.backbones):
            own = [run["estimate"] for run in scored["runs"] if run["model"] == model]
            spans.append(f"{results.backbones.get(model, model)} {min(own):.3f} to {max(own):.3f}")
        yield (
            f"{dataset}: label frequencies alone score {scored['about']['prior']:.3f}. "
            f"Over the losses, the scores are: {'; '.join(spans)}."
        )


def _scores(results: Results, model: str, name: str, title: str, method: str) -> Table:
    printed = published("micro_auc", name) if name in _IN_PAPER else {}
    rows = []
    for dataset, scored in results.scores.items():
        row = {"dataset": dataset} | scored["about"]
        for run in (run for run in scored["runs"] if run["model"] == model):
            row |= {f"{run['loss']}_{key}": run[key] for key in ("estimate", "low", "high")}
        theirs = printed.get(_counterpart(dataset), {})
        rows.append(row | {f"published_{loss}": value for loss, value in theirs.items()})
    columns = [_DATASET]
    for loss in _LOSSES:
        cell = f"{{{loss}_estimate:.4f}} ({{{loss}_low:.3f}} to {{{loss}_high:.3f}})"
        columns += [Column(loss, cell), Column("published, full size", f"{{published_{loss}:.4f}}")]
    columns += [
        Column("label frequencies", "{prior:.4f}"),
        Column("training / test images", "{training_rows:,d} / {test_rows:,d}"),
    ]
    notes = [method, _COLUMNS.format(confidence=results.confidence)]
    notes += [f"{dataset} is {about}" for dataset in results.scores if (about := _about(dataset))]
    whole = all(dataset == _counterpart(dataset) for dataset in results.scores)
    if printed and not (whole and _FULL_SIZE.items() <= results.recipe.items()):
        notes.append(_REDUCED)
    return Table(name, title, columns, rows, "\n\n".join(notes), _IN_PAPER.get(name, ""))


def _statistics(results: Results) -> Table:
    measured = results.label_sets | {name: s["about"] for name, s in results.scores.items()}
    rows = []
    for name, row in measured.items():
        whole = name in results.label_sets or name == _counterpart(name)
        theirs = published("micro_auc", "table4").get(_counterpart(name), ()) if whole else ()
        printed = {f"published_{k}": v for k, v in zip(_STATISTICS, theirs, strict=False)}
        rows.append({"dataset": name, "source": _about(name) or None} | row | printed)
    columns = [_DATASET, Column("images", "{rows:,d}"), Column("published", "{published_rows:,d}")]
    columns.append(Column("labels", "{labels:d}"))
    cut = "The **published** figures are sometimes truncated where ours are rounded."
    for key, header in (("imb1", "Imb1"), ("imb2", "Imb2 = 1/τ"), ("imb3", "Imb3")):
        columns += [
            Column(header, f"{{{key}:.2f}}"),
            Column("published", f"{{published_{key}:.1f}}", note=cut),
        ]
    columns.append(Column("source", "{source}"))
    notes = "τ is the share of the rarer kind of entry. Imb1 = √(1/τ), and Imb3 = Imb1·Imb2."
    return Table(
        "table4", "Size and imbalance of the image sets", columns, rows, notes, in_paper="Table 4"
    )


def _choices(results: Results) -> Table:
    rows = [{"dataset": name} | run for name, s in results.scores.items() for run in s["runs"]]
    columns = [_DATASET, Column("model", "{model}"), Column("loss", "{loss}")]
    columns.append(Column("weight decay", "{weight_decay:.3g}"))
    columns += [Column("validation", "{validation:.4f}"), Column("test", "{estimate:.4f}")]
    return Table(
        "choices", "The weight decay that validation chose for each image model", columns, rows
    )


def _counterpart(dataset: str) -> str:
    return catalogue()[dataset].counterpart if dataset in catalogue() else ""


def _about(dataset: str) -> str:
    return catalogue()[dataset].about if dataset in catalogue() else ""


if __name__ == "__main__":
    run_step(report)
