"""A run's one artifact in Prefect's UI: the findings, the figures and a link to the report.

It has no wide table, which the UI would print over its side panel.
"""

import base64
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image
from prefect.artifacts import create_markdown_artifact
from prefect.utilities.slugify import slugify

from flows.server import address_of, kept_copy, link_to
from skewfit.report.table import Column, Table, for_markdown
from stages.common import REPORTS, read_json
from stages.page import CONTENTS, PAGE, write_page

_TABLE_LINK = re.compile(r"\[([^\[\]]*)\]\(([\w-]+)\.md\)")
_MOST_RANKED = 10


def summarise_studies(
    asked: Sequence[str], studies: Sequence[str], on_page: Sequence[str], failure: str
) -> None:
    """Publish what some studies found, and why any stage failed. `asked` gives the key."""
    if not studies:
        return
    page = None
    if set(studies) & set(on_page):
        if not PAGE.exists():  # Only a report that runs writes it, and these were all cached.
            write_page(is_partial=True)
        page = kept_copy(PAGE)
    publish(
        "-".join(["summary", *asked]),
        f"The results of {', '.join(studies)}",
        f"**{link_to('Open the report', page)}**, as this run left it." if page else "",
        f"**{for_markdown(failure)}**" if failure else "",
        *(
            part
            for study in studies
            for part in _section(study, page if study in on_page else None)
        ),
    )


def summarise_sweep(ranking: Table, folder: Path) -> None:
    """Publish the best points of a sweep, each with all its settings in one cell."""
    rank, *settings, validation, test, _ = ranking.columns
    rows = [
        row | {"settings": ", ".join(f"{key.header} = {key.cell(row)}" for key in settings)}
        for row in ranking.rows[:_MOST_RANKED]
    ]
    columns = [rank, Column("settings", "{settings}"), validation, test]
    words = f"Download the table of all {len(ranking.rows)} point(s)"
    publish(
        "sweep-summary",
        ranking.title,
        f"**{link_to(words, kept_copy(folder / 'sweep.csv'))}**",
        replace(ranking, columns=columns, rows=rows).markdown(),
        figure(folder / "sweep.png", "sweep"),
    )


def _section(study: str, kept_page: Path | None) -> Iterator[str]:
    contents, page = read_json(REPORTS / study / CONTENTS), kept_page and address_of(kept_page)

    def relinked(text: str) -> str:
        """Point a link to a table at its place on the page, or else keep only its words."""
        return _TABLE_LINK.sub(rf"[\1]({page}#{study}-\2)" if page else r"\1", text)

    yield f"## {contents['title']}"
    yield relinked(contents["headline"])
    yield relinked(contents["notice"])
    yield "\n".join(f"- {relinked(finding)}" for finding in contents["findings"])
    for file, caption in contents["figures"].items():
        yield figure(REPORTS / study / file, Path(file).stem)
        yield caption
    yield f"[All the tables]({page}#{study})" if page else f"The tables are in `{REPORTS / study}`."


def figure(source: Path | io.BytesIO, name: str) -> str:
    """Embed a figure, since a later run may redraw it. A palette makes it a third of the size."""
    content = io.BytesIO()
    with Image.open(source) as image:
        image.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(content, "PNG")
    return f"![{name}](data:image/png;base64,{base64.b64encode(content.getvalue()).decode()})"


def publish(key: str, description: str, *paragraphs: str) -> None:
    """Give the run an artifact. The UI lists those of one key as versions of each other."""
    create_markdown_artifact("\n\n".join(filter(None, paragraphs)), slugify(key), description)
