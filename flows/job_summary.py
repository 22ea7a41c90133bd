"""A retraining run's artifact in Prefect's UI: the verdict, the links, and the history's plot."""

import io
from collections.abc import Iterator, Sequence

from flows.registry import PAGE, Registry
from flows.server import link_to
from flows.summary import figure, publish
from skewfit.report.table import Column, Table, for_markdown
from stages.own.places import MODEL
from stages.own.records import Scoring, Version

_MOST_LISTED = 10
_MOST_PLOTTED = 60
_CAPTION = """\
A filled point was promoted, and a line is a 95% interval. Each score and alert rate is from that \
version's own held-out rows, so versions can be compared only by the gain, for which both models \
were scored on the same rows."""
_COLUMNS = [
    Column("version", "{version:d}"),
    Column("date", "{day}"),
    Column("verdict", "{verdict}"),
    Column("status", "{status}"),
]


def summarise_job(
    registry: Registry,
    headline: str,
    remarks: Sequence[str],
    judged: Version | None,
    scoring: Scoring | None,
) -> None:
    """Publish what a run decided. `judged` is the version that it has fitted or promoted."""
    name, history = registry.places.name, registry.history
    rows = [row.model_dump() | {"day": (row.date or "")[:10]} for row in reversed(history)]
    plotted = [row for row in history if row.score is not None][-_MOST_PLOTTED:]
    table = Table("history", "", _COLUMNS, rows[:_MOST_LISTED])
    publish(
        f"retrain-{name}",
        for_markdown(f"{name}: {headline}"),
        f"## {for_markdown(headline)}",
        *map(for_markdown, remarks),
        "\n".join(f"- {line}" for line in _links(registry, judged, scoring)),
        *([figure(_plot(plotted), "history"), _CAPTION] if plotted else ()),
        table.markdown() if rows else "",
    )


def _links(registry: Registry, judged: Version | None, scoring: Scoring | None) -> Iterator[str]:
    shown = {"The current model": registry.current}
    if judged != registry.current:
        shown["The challenger"] = judged
    for role, row in shown.items():
        if row:
            files = {"its file": MODEL, "its page": PAGE}
            paths = {words: registry.folder_of(row) / file for words, file in files.items()}
            links = [link_to(words, path) for words, path in paths.items() if path.exists()]
            yield f"{role} is version {row.version}: {', '.join(links)}"
    if scoring:
        yield f"The current model scored {scoring.rows:,} rows, into `{registry.places.scored}`"


def _plot(rows: Sequence[Version]) -> io.BytesIO:
    """Draw each version's score, its gain over the model that was current, and its alert rate."""
    from matplotlib.figure import Figure  # Serving the flow needs no matplotlib.
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    from skewfit.report.figure import COLOURS, WIDTH

    series = {
        rows[-1].metric: [(row.score, row.score_low, row.score_high) for row in rows],
        "gain": [(row.difference, row.difference_low, row.difference_high) for row in rows],
        "alert rate": [(row.alert_rate,) * 3 for row in rows],
    }
    drawing = Figure(figsize=(WIDTH, 4.8))
    panels = drawing.subplots(
        3, sharex=True, gridspec_kw={"left": 0.14, "right": 0.98, "top": 0.98}
    )
    for panel, (title, points), colour in zip(panels, series.items(), COLOURS, strict=False):
        for row, (value, low, high) in zip(rows, points, strict=True):
            if value is not None:
                face = colour if row.status in ("promoted", "rolled back") else "white"
                panel.plot([row.version] * 2, [low, high], color=colour)
                panel.plot(row.version, value, "o", color=colour, markerfacecolor=face)
        panel.set_ylabel(title)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    panels[1].axhline(0, color="grey", linewidth=0.8)
    panels[2].set(xlabel="version", ylim=(0, 1.2 * panels[2].get_ylim()[1]))
    panels[2].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    panels[2].yaxis.set_major_formatter(PercentFormatter(1))
    drawing.savefig(content := io.BytesIO(), dpi=120)
    return content
