"""Writing reports/index.html, which shows every study, from the studies' folders of results."""

import base64
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock
from markdown_it import MarkdownIt
from markupsafe import Markup

from skewfit.atomic import whole_file
from skewfit.report.page import templates
from stages.common import INTERIM, PROVENANCE, REPORTS, checksums, read_json
from stages.params import read_params

PAGE = REPORTS / "index.html"
CONTENTS = "contents.json"
"""The file that repeats a study's findings, tables and figures for the page."""

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable("image")


def write_page(*, is_partial: bool) -> None:
    """Write the page for the studies that params.yaml lists.

    It `is_partial` after a run of one study, when the others may be out of date or missing.
    """
    params = read_params()
    names = params["studies"]
    # Where and when the work ran changes no result, so those settings are left out.
    shown = {key: params[key] for key in ("seed", "device", "own_data", *names) if key in params}
    text = yaml.safe_dump(shown, sort_keys=False, default_flow_style=None, allow_unicode=True)
    environment = templates(Path(__file__).parent)
    environment.filters["prose"] = _prose
    with FileLock(INTERIM / "page.lock"), whole_file(PAGE) as file:  # Studies may end together.
        studies = {name: study for name in names if (study := _read_study(name, is_partial))}
        page = environment.get_template("index.jinja").render(
            studies=list(studies.values()),
            missing=[name for name in names if name not in studies],
            setups=_by_setup(studies),
            params=text,
            is_partial=is_partial,
        )
        file.write(page.encode(errors="replace"))


def _read_study(name: str, may_be_missing: bool) -> dict[str, Any] | None:
    """Return a study's contents, with their provenance if it was recorded for these very files."""
    folder, recorded = REPORTS / name, PROVENANCE / f"{name}.json"
    try:
        study = read_json(folder / CONTENTS)
        pictures = {file: _embedded(folder / file) for file in study["figures"]}
        record = read_json(recorded) if recorded.exists() else {}
        provenance = record if record.get("report") == checksums(name, folder) else None
        day = study["date"].partition(" ")[0]
    except (OSError, ValueError, KeyError):  # It has not run, is running, or is a past release's.
        if may_be_missing:
            return None
        raise
    return study | {"name": name, "day": day, "pictures": pictures, "provenance": provenance}


def _by_setup(studies: dict[str, Any]) -> list[list[Any]]:
    """Group the studies that ran on the same hardware and versions."""
    setups: dict[str, list[Any]] = {}
    for study in studies.values():
        if record := study["provenance"]:
            setups.setdefault(repr((record["versions"], record["hardware"])), []).append(study)
    return list(setups.values())


def _prose(text: str, study: str, *, links_out: bool = False) -> Markup:
    """Render Markdown. A link to a table leads to its place on the page.

    Other links are dropped unless `links_out`, since most text can quote a user's data.
    """
    tokens = _MARKDOWN.parse(text)
    for token in (child for block in tokens for child in block.children or ()):
        if token.type == "link_open" and not links_out:
            target = str(token.attrs.pop("href"))
            if target.endswith(".md"):
                token.attrs["href"] = f"#{study}-{target.removesuffix('.md')}"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _embedded(picture: Path) -> str:
    return "data:image/png;base64," + base64.b64encode(picture.read_bytes()).decode()
