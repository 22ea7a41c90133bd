"""The colours, layout and file settings that all plots share."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

# Okabe and Ito's colours stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")
MARKERS = ("o", "s", "^", "D")
WIDTH = 6.4
"""The inches across a figure whose text can still be read once it is shrunk to fit a phone."""


@contextmanager
def panels(path: Path, titles: Sequence[str], x_label: str, y_label: str) -> Iterator[list[Axes]]:
    """Yield axes in two columns with a logarithmic x scale, then add one legend and save them."""
    n_rows, n_columns = math.ceil(len(titles) / 2), min(len(titles), 2)
    figure = Figure(figsize=(WIDTH, 2.4 * n_rows + 1), layout="constrained")
    axes = [figure.add_subplot(n_rows, n_columns, place + 1) for place in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set(title=title, xlabel=x_label, xscale="log")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    for panel in axes[::2]:
        panel.set_ylabel(y_label)
    yield axes
    entries = {
        label: handle
        for panel in axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=4, frameon=False)
    save(figure, path)


def save(figure: Figure, path: Path) -> None:
    """Write a figure as an image, without matplotlib's version in its metadata."""
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=150, metadata={"Software": None})
