"""The paper's Figures 2 and 3."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text

from skewfit.report.figure import COLOURS, MARKERS, WIDTH, panels, save
from stages.aspects.tables import Results

_PANELS = 3
_CLASS_COLOURS = {"negative": COLOURS[1], "neutral": "#777777", "positive": COLOURS[0]}
_LINE_CHARACTERS = 64
_ASPECT_COLOUR = "#F0E442"


def decision_regions(results: Results, path: Path) -> None:
    """Plot the largest subproblems' test rows, in the plane of the class margins."""
    figure = Figure(figsize=(WIDTH, 2.5 * len(results.datasets) + 0.6), layout="constrained")
    grid = figure.subplots(len(results.datasets), _PANELS, squeeze=False)
    for axes, (dataset, details) in zip(grid, results.details.items(), strict=True):
        parts = zip(details["choices"], details["points"], strict=True)
        largest = sorted(parts, key=lambda part: -len(part[1]["truth"]))
        for panel in axes:
            panel.set_axis_off()
        for panel, (choice, points) in zip(axes, largest, strict=False):
            panel.set_title(
                f"{dataset}:\n{', '.join(choice['terms'].split(', ')[:2])}",
                size=10,
                parse_math=False,
            )
            _regions(panel, details["classes"], points)
    entries = grid[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False)
    save(figure, path)


def _regions(panel: Axes, classes: list[str], points: dict[str, Any]) -> None:
    """Draw one subproblem. Each class has a direction, and is predicted in the wedge around it."""
    wedge = 2 * np.pi / len(classes)
    angles = np.pi / 2 + wedge * (1 - np.arange(len(classes)))
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    places = np.reshape(points["margins"], (-1, len(classes))) @ directions
    reach = 1.1 * np.abs(places).max(initial=1)
    for code, name in enumerate(classes):
        colour = _CLASS_COLOURS.get(name) or colormaps["tab10"](code % 10)
        arc = angles[code] + np.linspace(-wedge, wedge, 9) / 2
        rim = 2 * reach * np.column_stack([np.cos(arc), np.sin(arc)])
        region = np.vstack([[0, 0], rim]).T
        panel.fill(*region, color=colour, alpha=0.13, linewidth=0, label=f"predicted {name}")
        x, y = places[np.equal(points["truth"], code)].T
        marker = MARKERS[code % len(MARKERS)]
        panel.scatter(x, y, s=16, color=colour, marker=marker, label=f"truly {name}")
    panel.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")


def word_weights(results: Results, path: Path) -> None:
    """Shade words blue if they support a prediction and red if not. The aspect is yellow."""
    rows = [
        (name, row) for name, details in results.details.items() for row in details["explained"]
    ]
    longest = max(row["words"][-1]["end"] for _, row in rows)
    figure = Figure(figsize=(WIDTH * max(longest / _LINE_CHARACTERS, 1), 0.65 * len(rows) + 0.5))
    panel = figure.add_axes((0.01, 0, 0.98, 1), ylim=(len(rows) + 0.3, -0.4))
    panel.set_axis_off()
    for line, (dataset, row) in enumerate(rows):
        panel.text(
            0.01, line, f"{dataset} model: {row['label']}", color="#555555", parse_math=False
        )
        last: Text = panel.text(0, line + 0.3, " ")
        largest = max(abs(word["weight"]) for word in row["words"]) or 1
        for word in row["words"]:
            shade = _shade(word["weight"] / largest)
            box = {"facecolor": _ASPECT_COLOUR if word["in_aspect"] else shade, "lw": 0, "pad": 2}
            last = panel.annotate(
                word["word"],
                (1, line + 0.3),
                xycoords=(last, "data"),
                xytext=(5, 0),
                textcoords="offset points",
                va="center",
                bbox=box,
                parse_math=False,
            )
    key = {"the term": _ASPECT_COLOUR, "for the prediction": _shade(1), "against it": _shade(-1)}
    patches = [Patch(color=colour, label=name) for name, colour in key.items()]
    figure.legend(handles=patches, loc="lower center", ncols=3, frameon=False)
    save(figure, path)


def _shade(weight: float) -> Any:
    return colormaps["RdBu"](0.5 + 0.3 * weight)


def accuracy_against_k(results: Results, path: Path) -> None:
    curves = {"accuracy": "with fallback on the global SVM", "without_fallback": "without"}
    with panels(path, results.datasets, "subproblems, k", "test accuracy, %") as axes:
        for panel, sweep in zip(axes, results.against_k.values(), strict=True):
            for (key, label), colour, marker in zip(curves.items(), COLOURS, MARKERS, strict=False):
                k, values = [row["k"] for row in sweep], [100 * row[key] for row in sweep]
                panel.plot(k, values, color=colour, marker=marker, label=label)


def time_against_k(results: Results, path: Path) -> None:
    with panels(path, results.datasets, "subproblems, k", "seconds to search and fit") as axes:
        for panel, (whole, *sweep) in zip(axes, results.against_k.values(), strict=True):
            k, seconds = [row["k"] for row in sweep], [row["seconds"] for row in sweep]
            panel.plot(k, seconds, "o-", color=COLOURS[0], label="subproblems")
            panel.axhline(whole["seconds"], color=COLOURS[1], linestyle="--", label="global SVM")
            panel.set_ylim(bottom=0)


def speed_and_size(results: Results, path: Path) -> None:
    dataset = results.datasets[0]
    runs = [
        r for r in results.labelled_runs() if r["dataset"] == dataset and "rows_per_second" in r
    ]
    figure = Figure(figsize=(WIDTH, 0.9 * len(runs) + 1.4), layout="constrained")
    titles = {"rows_per_second": "rows a second, in batches of 16", "parameters": "parameters"}
    for panel, (key, title) in zip(figure.subplots(2), titles.items(), strict=True):
        values = [run[key] for run in runs]
        bars = panel.barh(range(len(runs)), values, color=COLOURS[0])
        panel.bar_label(bars, fmt="{:,.0f}", padding=3, size=9)
        panel.set(
            xlabel=f"{dataset}: {title}", xscale="log", xlim=(min(values) / 3, 8 * max(values))
        )
        panel.set_yticks(
            range(len(runs)), [f"{run['name']}\n{run['uses']}" for run in runs], size=9
        )
        panel.set_ylim(len(runs) - 0.5, -0.5)
        panel.tick_params(which="minor", labelbottom=False)  # They collide on a short axis.
        panel.spines[["top", "right"]].set_visible(False)
    save(figure, path)
