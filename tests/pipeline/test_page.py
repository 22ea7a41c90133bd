"""reports/index.html. test_repro.py opens a whole one in a browser."""

import json
import re
from pathlib import Path

import pytest

from skewfit.report.table import Column, Table
from stages.common import PROVENANCE, REPORTS, checksums, write_json
from stages.page import CONTENTS, PAGE, write_page
from stages.publishing import write_study


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Publish one of the two listed studies, and return the page."""
    monkeypatch.chdir(tmp_path)
    Path("params.yaml").write_text("studies: [svm, images]\nseed: <kbd>")

    def publish(study, headline="", introduction="", tables=(), findings=()):
        about = {"headline": headline, "introduction": introduction}
        write_study(REPORTS / study, "<s>", ["<em>"], findings, tables, {}, **about)
        return PAGE.read_text()

    return publish


def record(study):
    about = {"checksums": {"<data>": "0"}, "versions": {}, "hardware": {}}
    write_json(PROVENANCE / f"{study}.json", about | {"report": checksums(study, REPORTS / study)})


def test_odd_names_stay_text(publish):
    columns = [Column("<u>", "{name}"), Column("more", "{name}"), Column("n", "{n:d}")]
    table = Table("t", "<i>", columns, [{"name": '"><b>a|b', "n": 1}], "<script>")
    page = publish("svm", "<dfn>", "<var>", [table], ["<q> [t](t.md)"])
    for tag in ("i", "u", "b", "script", "s", "em", "q", "kbd", "dfn", "var"):
        assert f"<{tag}>" not in page
        assert f"&lt;{tag}&gt;" in page
    assert '<a href="#svm-t">t</a>' in page


def test_only_an_introduction_links_to_another_site(publish):
    page = publish("svm", "[a](//a.invalid) ![b](//b.invalid)", "[paper](https://c.invalid)")
    assert re.findall(r'(?:href|src)="([^#"]+\.invalid)"', page) == ["https://c.invalid"]


def test_a_study_refreshes_the_page_and_names_those_that_have_not_run(publish):
    assert "Not run yet: images." in publish("svm", "Old score.")
    publish("images", "Other score.")
    page = publish("svm", "New score.")
    assert ["New score" in page, "Other score" in page, "Old score" in page] == [True, True, False]
    assert "Only part of the pipeline ran" in page
    assert "Not run yet" not in page


def test_the_provenance_of_earlier_results_is_not_shown_with_new_ones(publish):
    for study in ("svm", "images"):
        publish(study)
        record(study)
    write_page(is_partial=False)
    assert PAGE.read_text().count("&lt;data&gt;") == 2
    assert "Only part" not in PAGE.read_text()
    assert publish("svm", "New score.").count("&lt;data&gt;") == 1


def test_a_study_from_the_first_release_counts_as_not_run(publish):
    write_json(REPORTS / "images" / CONTENTS, {"title": "Images", "figures": {}})
    assert "Not run yet: images." in publish("svm")


def test_a_study_that_is_not_listed_leaves_the_page_alone(publish):
    assert publish("svm") == publish("aspects", "Unlisted.")


@pytest.mark.slow
def test_a_run_of_one_study_refreshes_the_page_even_if_dvc_has_its_results(small):
    def shown():
        page = (small / "reports/index.html").read_text()
        score = json.loads((small / "reports/metrics/svm.json").read_text())["wine"]["subproblems"]
        assert f"<strong>{score:.1%}</strong>" in page
        return score, "Only part of the pipeline ran" in page

    before, _ = shown()
    small.replace("params.yaml", "gamma: 0.05", "gamma: 30")
    small.repro("svm_report")
    assert shown() < (before - 0.3, True)
    small.replace("params.yaml", "gamma: 30", "gamma: 0.05")
    assert small.repro("svm_report") == {"svm_report"}
    assert shown() == (before, True)
    small.repro("index")
    assert shown() == (before, False)
