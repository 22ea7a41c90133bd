import io
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import skewfit
from skewfit.catalogue.sources import BUNDLED, fetch_parts, obtain
from skewfit.workflows.fit import FileFit
from skewfit.workflows.options import FitOptions

pytestmark = pytest.mark.slow

REVIEWS = [
    "We came at six. The soup was wonderful! The waiter was terrible, sadly.",
    "Never again.",
    "The <b>bold</b> soup was awful.\nThe Soup was cold, and the staff were lovely.",
]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    obtain("reviews", folder := tmp_path_factory.mktemp("reviews"))
    options = FitOptions(test=folder / "reviews-test.xml", set=["n_trials=0"])
    outcome = FileFit(folder / "reviews-train.xml", options).run()
    skewfit.save_model(outcome.model, folder / "model")
    return folder, outcome


@pytest.fixture
def model(fitted):
    pd.DataFrame({"review_id": ["a", "b", "c"], "stars": 3, "body": REVIEWS}).to_csv(
        "new.csv", index=False
    )
    return fitted[0] / "model"


def rows_of(printed):
    return pd.read_csv(io.StringIO(printed.out), keep_default_na=False, dtype=str)


def test_terms_and_terms_with_polarity_are_scored(fitted, cli):
    folder, (model, *_) = fitted
    test = skewfit.load(folder / "reviews-test.xml")
    found = model.term_extractor_.predict(test.terms["text"].unique())
    found, truth = found.assign(y=model.predict(found)), test.X.assign(y=test.y)
    scores = json.loads(
        cli("evaluate", folder / "model", folder / "reviews-test.xml", "--json").out
    )
    for name, columns in (("term_f1", list(test.X)), ("joint_f1", list(truth))):
        f1 = 2 * len(found.merge(truth, on=columns)) / (len(found) + len(truth))
        assert scores[name] == fitted[1].assessment.scores[name].estimate == pytest.approx(f1)
    held_out = cli("fit", folder / "reviews-train.xml", "--set", "n_trials=0").out
    assert 0.4 < float(re.search(r"term F1 +(\S+)", held_out)[1]) < 0.97


def test_each_term_of_a_review_gets_a_row_and_so_does_a_review_with_none(model, cli):
    rows = rows_of(cli("predict", model, "new.csv"))
    names = "review_id text aspect start end prediction negative neutral positive"
    assert list(rows) == names.split()
    assert rows[["review_id", "aspect", "prediction"]][:3].to_numpy().tolist() == [
        ["a", "soup", "positive"],
        ["a", "waiter", "negative"],
        ["b", "", ""],
    ]
    for row in rows[rows["aspect"] != ""].itertuples():
        assert row.text[int(row.start) : int(row.end)] == row.aspect
    likeliest = rows_of(cli("predict", model, "new.csv", "--top-k", 1))
    assert likeliest["top_1"].equals(rows["prediction"])


def test_blocks_with_and_without_terms_make_one_parquet_file(model, cli, monkeypatch):
    Path("new.txt").write_text(f"{REVIEWS[1]}\n\n{REVIEWS[0]}\n{REVIEWS[1]}\n")
    monkeypatch.setattr("skewfit.io.reading.BLOCK_ROWS", 1)
    cli("predict", model, "new.txt", "-o", "out.parquet")
    rows = pd.read_parquet("out.parquet")[["id", "aspect"]].to_numpy().tolist()
    assert rows == [[1, ""], [3, "soup"], [3, "waiter"], [4, ""]]


def test_the_summary_counts_what_predict_finds(model, cli):
    rows = rows_of(cli("predict", model, "new.csv"))
    summary = json.loads(cli("summarise", model, "new.csv", "--json", "--report", "s.html").out)
    soup, own = summary["aspects"][0], rows[rows["aspect"].str.lower() == "soup"]
    assert (summary["reviews"], summary["mentions"]) == (3, (rows["aspect"] != "").sum())
    assert (soup["aspect"], Counter(soup["counts"])) == ("soup", Counter(own["prediction"]))
    assert soup["quotations"]["positive"] == {"text": "The soup was wonderful!", "id": "a"}
    assert re.search(r"for: +The soup was wonderful!", cli("summarise", model, "new.csv").out)


def test_the_page_keeps_a_review_as_text(model, cli):
    pd.DataFrame({"text": ["<i>Bad</i> tea", "Good <tea>"], "aspect": "tea"}).to_csv("named.csv")
    cli("summarise", model, "named.csv", "--report", "s.html")
    page = Path("s.html").read_text()
    assert "2 mentions" in page
    assert "Good &lt;tea&gt;" in page


def test_python_summarises_as_the_command_does(model, cli):
    found = skewfit.summarise(model, pd.read_csv("new.csv"))
    assert found.to_dict() == json.loads(cli("summarise", model, "new.csv", "--json").out)
    assert skewfit.summarise(model, REVIEWS).aspects.equals(found.aspects)
    assert "<svg" in found._repr_html_()


def test_a_rare_aspect_that_all_dislike_is_shown_and_so_is_the_coverage(model):
    dishes = [f"dish{letter * 3}" for letter in "abcdefghijklmnopqrstuvwxy"]
    rows = [(f"The {dish} was wonderful!", dish) for dish in dishes] * 8
    rows += [("The toilet was terrible.", "toilet")] * 5
    page = skewfit.summarise(model, pd.DataFrame(rows, columns=["text", "aspect"])).to_html()
    assert "Disliked most: toilet (5 of 5)." in page
    assert f"The 21 aspects below cover {(20 * 8 + 5) / len(rows):.0%} of the mentions." in page


def test_a_model_that_finds_no_terms_says_so(model, cli):
    old = Path(__file__).parents[1] / "saving/fixtures/v1"
    assert "cannot find the" in cli("predict", old / "aspects.skewfit", "new.csv", expect=2).err
    assert "not an aspect" in cli("summarise", old / "linear.skewfit", "new.csv", expect=2).err
    skewfit.save_model(skewfit.load_model(model).term_extractor_, "terms")
    assert "only finds terms" in cli("predict", "terms", "new.csv", expect=2).err


def test_raw_reviews_are_predicted_with_no_training_code(model):
    program = "from skewfit.cli import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", program, "predict", model, "new.csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "skewfit.models.aspects.crf" in imported
    assert imported.isdisjoint({"torch", "numba", "skewfit.aspects.tagging"})


def test_a_ready_model_reads_raw_reviews(model, cli, monkeypatch):
    monkeypatch.setattr("skewfit.workflows.ready.fetch_parts", lambda _: fetch_parts("reviews"))
    monkeypatch.setattr("skewfit.workflows.ready.names_of_kind", lambda _: [BUNDLED])
    assert "joint F1" in cli("ready", "laptop").out
    assert "waiter" in cli("summarise", "laptop.skewfit", "new.csv").out
    assert "not a model" in cli("ready", "laptop", "-o", "new.csv", expect=2).err


def test_reviews_of_another_kind_get_a_warning(fitted, cli, recwarn):
    folder, _ = fitted
    clothes = "The bodice puckers at the bust, its zipper snags, and the hem of the skirt frays."
    familiar = skewfit.load(folder / "reviews-test.xml").X["text"]
    pd.DataFrame({"review": familiar}).to_csv("familiar.csv", index=False)
    cli("summarise", folder / "model", "familiar.csv")
    assert not [warning for warning in recwarn if "unlike" in str(warning.message)]
    pd.DataFrame({"review": [f"{clothes} {n}" for n in range(40)]}).to_csv("x.csv", index=False)
    with pytest.warns(UserWarning, match="unlike the training text"):
        cli("summarise", folder / "model", "x.csv")
