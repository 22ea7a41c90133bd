"""The figure of each model's score against its time to fit."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from skewfit.report.figure import COLOURS, WIDTH, save
from skewfit.report.table import Row

_PEER_COLOUR = "#555555"
# Where a label may go, in order of preference: its offset in points, and its alignment.
_PLACES = (
    ((0, 8), "center", "bottom"),
    ((0, -8), "center", "top"),
    ((9, 0), "left", "center"),
    ((-9, 0), "right", "center"),
    ((5, 7), "left", "bottom"),
    ((-5, 7), "right", "bottom"),
    ((5, -7), "left", "top"),
    ((-5, -7), "right", "top"),
)


def score_against_time(means: Sequence[Row], title: str, metric: str, path: Path) -> None:
    """Plot a labelled point for each model. The first is the default, and stands out."""
    figure = Figure(figsize=(WIDTH, 4.2), layout="constrained")
    panel = figure.add_subplot(xscale="log", xlabel="seconds to fit (log scale)", ylabel=metric)
    panel.set_title(title, loc="left", parse_math=False)
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    panel.xaxis.set_major_formatter("{x:g}")
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(alpha=0.25)
    seconds = [row["seconds"] for row in means]
    panel.set(xlim=(min(seconds) / 3, 3 * max(seconds)), ymargin=0.25)
    points = [(row["seconds"], row["score"]) for row in means]
    colours = [COLOURS[0], *[_PEER_COLOUR] * len(means[1:])]
    panel.scatter(seconds, [row["score"] for row in means], s=70, color=colours, zorder=3)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # The labels' places hold only for this layout.
    taken = [Bbox([spot, spot]).padded(7) for spot in panel.transData.transform(points)]
    for row, point, colour in zip(means, points, colours, strict=True):
        name = "skewfit, no options" if row is means[0] else row["model"]
        label = panel.annotate(
            f"{name}\n{row['score']:.3f} in {row['seconds']:.{1 + (row['seconds'] < 1)}f} s",
            point,
            (0, 0),
            textcoords="offset points",
            color=colour,
            weight="bold" if row is means[0] else "normal",
        )
        taken.append(_move_clear(label, panel, taken))
    save(figure, path)


def _move_clear(label: Annotation, panel: Axes, taken: list[Bbox]) -> Bbox:
    """Move a label to the place that overlaps the fewest boxes, and return its own box there."""

    def moved_to(place: tuple[tuple[int, int], str, str]) -> Bbox:
        label.set(position=place[0], ha=place[1], va=place[2])
        return label.get_window_extent()

    def clashes(box: Bbox) -> int:
        return box.count_overlaps(taken) + 4 - panel.bbox.count_contains(box.corners())

    return moved_to(min(_PLACES, key=lambda place: clashes(moved_to(place))))
