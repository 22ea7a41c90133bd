"""Writing a study's folder of results and its metrics, and looking up the papers' own figures."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from skewfit.catalogue.demo import DEMOS
from skewfit.catalogue.entries import catalogue
from skewfit.report.table import Table, write_markdown
from stages.page import CONTENTS, write_page
from stages.params import read_params

MICRO_AUC_PAPER = (
    "[*Matrix-wise Class Imbalance Matters: On the Generalization of Micro-AUC in Multi-label "
    "Learning*](https://openreview.net/search?term=Matrix-wise+Class+Imbalance+Matters)"
)
SVM_PAPER = (
    "Wen et al., [*Enhancing SVMs with Problem Context Aware Pipeline*]"
    "(https://doi.org/10.1145/3447548.3467291) (KDD 2021)"
)


def write_study(
    folder: Path,
    title: str,
    datasets: Sequence[str],
    findings: Iterable[str],
    tables: Sequence[Table],
    figures: dict[str, str],
    *,
    headline: str = "",
    introduction: str = "",
) -> None:
    """Write the tables, a README with the first of them and the figures, and the page anew.

    `headline` is one plain sentence with a score and its baseline. `introduction` gives the study's
    question and its paper. Both are Markdown. `figures` has a caption for each file's name.
    """
    notice, findings = _demo_notice(datasets), list(findings)
    tables = [table for table in tables if table.rows]
    for table in tables:
        table.write(folder, notice)
    write_markdown(
        folder / "README.md",
        f"# {title}",
        introduction,
        notice,
        headline,
        _bullets(findings),
        *(f"## {first.title}\n\n{first.markdown()}\n\n## Tables" for first in tables[:1]),
        _bullets(
            f"[{t.title}]({t.name}.md) ([CSV]({t.name}.csv), [LaTeX]({t.name}.tex))" for t in tables
        ),
        "## Figures" if figures else "",
        *(f"![{caption}]({file})" for file, caption in figures.items()),
        "## Data",
        _bullets(f"{name}: {_credit(name)}" for name in datasets),
    )
    contents = {
        "title": title,
        "date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
        "headline": headline,
        "introduction": introduction,
        "notice": notice,
        "findings": findings,
        "tables": [
            {"name": t.name, "title": t.title, "notes": t.caption(), **t.grid()._asdict()}
            for t in tables
        ],
        "figures": figures,
        "credits": {name: _credit(name) for name in datasets},
    }
    (folder / CONTENTS).write_text(json.dumps(contents) + "\n", encoding="utf-8")
    if folder.name in read_params()["studies"]:  # This run may stop short of the `index` stage.
        write_page(is_partial=True)


def scope(datasets: Sequence[str], noun: str = "data sets") -> str:
    """Return the words that open a headline about the mean over these data sets."""
    return f"On {datasets[0]}" if len(datasets) == 1 else f"Averaged over {len(datasets)} {noun}"


def published(paper: str, table: str) -> dict[str, Any]:
    """Return the figures of one of a paper's tables, by data set."""
    return _published_figures()[paper][table]


def _demo_notice(datasets: Sequence[str]) -> str:
    demos = [name for name in datasets if name in DEMOS or _is_the_example(name)]
    if not demos:
        return ""
    return (
        f"**Demo data: {', '.join(demos)}.** These figures show that the pipeline works. "
        "They are not benchmark results, and have no published counterpart."
    )


def _credit(name: str) -> str:
    if name in DEMOS:
        return DEMOS[name].description
    if _is_the_example(name):
        return "invented insurance claims."
    source = catalogue().get(name)
    return source.credit if source else "Your own data."


def _is_the_example(name: str) -> bool:
    return read_params().get("own_data", {}).get(name, {}).get("path") == "examples/claims.csv"


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


@cache
def _published_figures() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("published.yaml").read_text(encoding="utf-8"))
