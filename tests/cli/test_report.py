from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import skewfit
from tests.cli.claims import LINEAR, claims, fit

pytestmark = pytest.mark.filterwarnings("ignore::skewfit.errors.DataWarning")

MARKUP = "<script>alert(1)</script> & {x} <b"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())


@pytest.mark.slow
def test_a_fits_page_has_every_part_and_keeps_text_as_text(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": [f"<i>{row}" for row in range(700)], MARKUP: rng.normal(size=700)})
    is_rare = 2 * frame[MARKUP] + rng.logistic(size=700) > 2.5
    frame = frame.assign(label=np.where(is_rare, "<img src=x>", "ok"))
    frame.loc[0, "label"] = ""
    frame.to_csv("x.csv", index=False)
    with pytest.warns(UserWarning, match="no label"):
        cli("fit", "x.csv", "--cost-ratio", 5, "--report", "out/page.html")
    page = Page("out/page.html")
    assert not {"script", "img", "i", "b"} & set(page.tags)
    assert page.addresses == ["data:,"]
    assert page.tags.count("svg") == 2
    parts = {"Warnings", "Scores", "Thresholds", "Leaderboard", "Reasons", "The worst mistakes"}
    assert parts | {MARKUP, "<img src=x>", "Confusion counts"} <= set(page.texts)
    assert any("left out 1 row(s) with no label" in text for text in page.texts)
    assert sum(text.endswith("(saved)") for text in page.texts) == 1


@pytest.mark.slow
def test_an_evaluations_page_shows_the_mislabelled_text(cli, tickets):
    tickets[:150].to_csv("x.csv", index=False)
    cli("fit", "x.csv", "--model", "linear")
    test = tickets[150:].copy()
    test.loc[150, ["body", "tags"]] = f"password reset locked {MARKUP}", "billing"
    test.to_csv("test.csv", index=False)
    cli("evaluate", "x.skewfit", "test.csv", "--against", "x.skewfit", "--report", "page.html")
    texts = Page("page.html").texts
    assert "no clear difference" in texts
    mistakes = texts[texts.index("The worst mistakes") :]
    assert {"0150", f"password reset locked {MARKUP}"} <= set(mistakes)


@pytest.mark.parametrize("n_classes", [1, 3])
def test_a_page_is_written_where_no_threshold_applies(cli, n_classes):
    frame = pd.DataFrame({"x": np.arange(90) / 7, "label": np.repeat([*"abc"], 30)})
    frame.to_csv("x.csv", index=False)
    frame[: 30 * n_classes].to_csv("test.csv", index=False)
    cli("fit", "x.csv", "--test", "test.csv", "--model", "svm", "--report", "page.html")
    texts = Page("page.html").texts
    assert "Thresholds" not in texts
    assert any("cannot be known" in text for text in texts) == (n_classes == 1)


def test_a_comparison_opens_with_the_better_model_and_shows_no_folder(cli, tmp_path):
    fit(cli, claims(800), *LINEAR, "--ignore", "amount", "-o", tmp_path / "old.skewfit")
    fit(cli, claims(800), *LINEAR, "-o", tmp_path / "new.skewfit")
    claims(800, seed=1, offset=1).to_csv("later.csv", index=False)
    paths = [tmp_path / name for name in ("old.skewfit", "later.csv", "new.skewfit")]
    cli("evaluate", *paths[:2], "--against", paths[2], "--report", "page.html")
    texts = [text for text in Page("page.html").texts if text]
    verdict, headline = texts[texts.index("Report on old.skewfit", 1) + 1 :][:2]
    assert verdict.startswith("new.skewfit is better than old.skewfit")
    assert "whose 'label' is 'fraud'" in headline or "flags nothing" in headline
    assert not any(tmp_path.name in text or "log-odds" in text for text in texts)


def test_a_mistake_has_its_row_in_the_file_though_some_weights_are_0(cli):
    fit(cli, claims(800), *LINEAR)
    frame = claims(300, seed=1).assign(w=np.arange(300) % 3)
    frame.loc[250, ["amount", "label"]] = 6, "honest"
    frame.to_csv("later.csv", index=False)
    found = skewfit.evaluate("x.skewfit", "later.csv", sample_weight="w")
    rows = found.mistakes["row"].astype(int)
    assert rows[0] == 251
    assert frame["label"][rows - 1].tolist() == found.mistakes["truth"].tolist()
    assert "rows of later.csv" in found.to_html()
    assert "are unweighted" in found.to_html()


def test_many_classes_give_their_most_confused_pairs(cli):
    y = np.arange(1200) % 12
    X = np.eye(12)[np.where(y == 7, 3, y)] + np.random.default_rng(0).normal(0, 0.1, (1200, 12))
    model = skewfit.MicroAUCClassifier(weight_decay=0.001).fit(X[:600], y[:600])
    found = skewfit.evaluate(model, X[600:], y[600:])
    first = str(found).split("The most confused pairs:")[1].splitlines()[2].split()
    assert set(first[:2]) == {"3", "7"}
    assert int(first[2]) == found.confusion.loc[first[0], first[1]]


def test_a_label_mistake_has_its_text_and_what_was_missed_and_added(cli, tickets):
    tickets[:150].to_csv("x.csv", index=False)
    cli("fit", "x.csv", *LINEAR)
    tickets.loc[199, ["body", "tags"]] = "invoice refund charge payment", "login"
    mistakes = skewfit.evaluate("x.skewfit", tickets[150:]).mistakes.set_index("id")
    assert mistakes.loc["0199"].iloc[:3].to_dict() == {
        "body": "invoice refund charge payment",
        "missed": "login",
        "added": "billing",
    }
